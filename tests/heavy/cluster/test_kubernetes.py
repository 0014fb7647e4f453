"""The kubernetes provider on a real cluster, with the rights of the manifest that abx installs."""

import base64
import json
import os
import subprocess
import sys
import threading
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from harness import procs
from harness.abx import Abx
from harness.client import fails
from harness.cluster import BASE, NODE_ADDRESS, Cluster
from harness.contract import passed_cases
from harness.dockerd import BUSYBOX, busybox_files, tar_of
from harness.island import FIXTURES, with_addresses
from harness.tasks import run_tasks

REGISTRY = FIXTURES.parent / "docker/registry.py"
PUBLIC, NAME_SERVER = "11.0.0.1", "10.96.0.10"
ADDRESSES = [PUBLIC, "10.1.2.3", "100.64.0.1", NODE_ADDRESS]


@pytest.fixture(autouse=True)
def hang_limit():
    """None: some of these take minutes, and each wait has a limit of its own."""


@pytest.fixture(scope="module")
def cluster(prefix):
    if os.getuid() != 0:
        pytest.skip("a Kubernetes node needs root")
    with Cluster(os.environ["ABX_KUBERNETES_PROGRAMS"], prefix) as started:
        started.run("sh", "-ec", with_addresses([*ADDRESSES[:-1], NAME_SERVER]))
        yield started


@pytest.fixture
def security():
    return "privileged"


@pytest.fixture
def namespace(cluster, security):
    made = cluster.add_namespace(security)
    yield made
    made.clear()


@pytest.fixture
def api(abx, namespace):
    abx.env |= {"ABX_PROVIDER": "kubernetes", "KUBECONFIG": namespace.kubeconfig, "ABX_KUBERNETES_BASE_IMAGE": BASE}
    abx.start()
    return abx.api.using(provider="kubernetes", provider_options={"base_image": BASE})


@pytest.fixture
def servers(abx, cluster):
    """Echoes and a name server, at addresses of the node."""
    assert abx.spawn([sys.executable, FIXTURES / "servers.py", abx.work, *ADDRESSES, NAME_SERVER]).stdout.readline()


def enforce(namespace, stop):
    """A stand-in for a network plugin that enforces the egress of policies, where it is by address and TCP."""
    while not stop.wait(0.1):
        rules, pods = [], namespace.pods()
        for spec in (policy["spec"] for policy in namespace.policies()):
            if pod := pods.get(spec["podSelector"]["matchLabels"]["abx/sandbox"]):
                source = f"ip saddr {pod['status']['podIP']}"
                for rule in spec.get("egress", []):
                    block = rule["to"][0].get("ipBlock", {"cidr": "::/0"})
                    holes = "".join(f" ip daddr != {hole}" for hole in block.get("except", []))
                    ports = "".join(f" tcp dport {port['port']}" for port in rule.get("ports", [])[:1])
                    rules += [f"{source} ip daddr {block['cidr']}{holes}{ports} accept"] * ("." in block["cidr"])
                rules.append(f"{source} drop")
        chain = "chain c { type filter hook input priority 0\n" + "\n".join(rules) + "\n}"
        subprocess.run(["nft", "-f-"], input=f"flush ruleset\ntable ip t {{\n{chain}\n}}", text=True, check=True)


@pytest.fixture
def enforcer(namespace):
    stop = threading.Event()
    running = procs.background(enforce, namespace, stop)
    yield
    stop.set()
    running.result()
    subprocess.run(["nft", "flush", "ruleset"], check=True)


def reached(box):
    targets = " ".join(f"{address},{port}" for address in ADDRESSES for port in (7001, 7002))
    return set(box.sh(f"for t in {targets}; do nc -w 2 ${{t%,*}} ${{t#*,}} -e true && echo $t & done; wait").split())


def check_reach(api):
    """Returns the sandbox that has the internet."""
    wishes = [{"network": "unrestricted"}, {}, {"allow": "10.1.2.0/24:7001,10.88.0.1"}, {"network": "internet"}]
    boxes = [made.result() for made in [procs.background(api.with_options(**wish).create) for wish in wishes]]
    assert len(reached(boxes[0])) == 2 * len(ADDRESSES)
    assert reached(boxes[1]) == set()
    assert reached(boxes[2]) == {"10.1.2.3,7001", "10.88.0.1,7001", "10.88.0.1,7002"}
    assert reached(boxes[3]) == {f"{PUBLIC},7001", f"{PUBLIC},7002"}
    assert boxes[1].run("ip link set eth0 down")["exit_code"] != 0
    return boxes[3]


def test_it_keeps_the_whole_contract(abx, api, namespace):
    assert len(passed_cases(abx, "kubernetes", {})) >= 70
    assert namespace.pods() == {}


def test_a_hundred_tasks_run_at_once(abx, api, namespace):
    run_tasks(abx, 100)
    assert namespace.pods() == {}


def test_a_pod_fences_itself_on_a_network_plugin_that_enforces_nothing(api, namespace, servers):
    assert PUBLIC in check_reach(api).sh("nslookup -type=a example.test")
    assert namespace.policies() == []


@pytest.mark.parametrize("security", ["baseline"])
def test_otherwise_it_gets_a_policy_that_goes_with_it(api, namespace, servers, enforcer):
    check_reach(api).delete()
    procs.until(lambda: len(namespace.policies()) == 2)


@pytest.mark.parametrize("security", ["baseline"])
def test_a_policy_that_is_not_enforced_or_is_widened_is_refused(api, cluster, namespace):
    with fails("E8004", "cannot be shown to enforce", f"{NODE_ADDRESS} 10250"):
        api.create()
    for name, operator in ("another-app", "NotIn"), ("wide", "In"):
        test = {"key": "app.kubernetes.io/managed-by", "operator": operator, "values": ["abx"]}
        spec = {"podSelector": {"matchExpressions": [test]}, "egress": [{}]}
        cluster.call("POST", namespace.policies_path, {"metadata": {"name": name}, "spec": spec})
    with fails("E8004", "the NetworkPolicy wide lets sandboxes out"):
        api.create()
    assert namespace.pods() == {}


@pytest.mark.parametrize("security", ["restricted"])
def test_a_restricted_namespace_takes_run_as_user(abx, api, enforcer):
    with fails(None, "violates PodSecurity") as error:
        api.create()
    assert "run_as_user" in error["suggestion"] and "run_as_user" in abx.cli("doctor").stdout
    box = api.with_options(run_as_user=4711).create()
    assert box.sh("id -u; touch file; cd; ls; grep CapBnd /proc/self/status").split() == [
        "4711",
        "file",
        "CapBnd:",
        "0" * 16,
    ]


def test_an_image_needs_no_shell_and_keeps_its_settings(api, cluster):
    files = {"app/busybox": BUSYBOX.read_bytes(), "app/env": "busybox", "app/pwd": "busybox", "app/id": "busybox"}
    settings = {"Env": ["PATH=/app", "A=image"], "WorkingDir": "/app", "User": "4711", "Entrypoint": ["/missing"]}
    cluster.import_image(["localhost/bare:1"], files, **settings)
    box = api.create(template="localhost/bare:1", envs={"B": "request"})
    said = "".join(box.post("/commands/run", cmd=program)["stdout"] for program in ("env", "pwd", "id"))
    assert {"A=image", "B=request", "/app", "uid=4711"} <= set(said.split())


def test_a_sandbox_has_no_token_and_cannot_replace_its_guest(api):
    box = api.create(cpu=1, memory=64)
    assert not box.exists("/var/run/secrets")
    assert "Read-only" in box.run("rm /.abx/abx-guest")["stderr"]
    assert box.sh("grep -e ^NoNewPrivs -e ^Seccomp: /proc/self/status").split()[1::2] == ["1", "2"]
    limits = box.sh("cd /sys/fs/cgroup; cat cpu.max memory.max || cat cpu/*quota_us memory/memory.limit_in_bytes")
    assert {"100000", str(64 << 20)} <= set(limits.split())


def test_another_engine_picks_a_sandbox_up(abx, api, namespace, prefix):
    box = api.create(metadata={"job": "é/1"}, envs={"A": "kept"}, timeout=600)
    box.sh("echo page >index.html; httpd -p 8080")
    box.post("/pause")
    other = Abx(prefix, os.getuid())
    try:
        other.start()
        elsewhere = other.api.using(provider="kubernetes", provider_options={"kubeconfig": str(namespace.kubeconfig)})
        (info,) = elsewhere.get("/sandboxes")["sandboxes"]
        assert (info["status"], info["metadata"], info["timeout"]) == ("paused", {"job": "é/1"}, 600)
        same = elsewhere.sandbox(box.id)
        same.post("/resume")
        assert same.sh("echo $A") == "kept\n"
        endpoint = same.get("/ports/8080/url")
        link = HTTPConnection(urlsplit(endpoint["url"]).netloc)
        link.request("GET", "/", headers=endpoint["headers"])
        assert link.getresponse().read() == b"page\n"
    finally:
        other.close()


def test_a_pod_that_cannot_start_is_reported_with_the_clusters_reason(api, cluster, namespace):
    hasty = api.with_options(pending_timeout=2)
    cluster.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", {"metadata": {"name": "lacking"}, "handler": "lacking"})
    with fails("E2002", "cannot schedule", "Insufficient cpu"):
        hasty.create(cpu=4000)
    with fails("E2001", "ErrImagePull", "connection refused"):
        hasty.create(template="127.0.0.1:1/none")
    with fails(None, "helper image", "connection refused"):
        api.with_options(helper_image="127.0.0.1:1/none").create()
    with fails(None, 'RuntimeClass "unknown" not found'):
        api.with_options(runtime_class="unknown").create()
    with fails(None, "FailedCreatePodSandBox", "lacking"):
        hasty.with_options(runtime_class="lacking").create()
    assert namespace.pods() == {}


def test_another_architecture_is_refused_with_the_remedy(abx, api, prefix):
    guest = bytearray((prefix / "libexec/abx/providers/local/abx-guest").read_bytes())
    guest[18] = 22  # e_machine: s390x
    (abx.work / "guest").write_bytes(guest)
    with fails("E8004", "the node node", "s390x") as error:
        api.with_options(guest=str(abx.work / "guest")).create()
    assert "guest=PATH" in error["suggestion"]


def test_a_private_image_is_pulled_with_its_secret(abx, api, cluster, namespace):
    (abx.work / "layer.tar").write_bytes(tar_of(busybox_files() | {"origin": b"the registry"}))
    registry = abx.spawn([sys.executable, REGISTRY, abx.work / "layer.tar", "me:w0rd"], text=True)
    host = f"127.0.0.1:{registry.stdout.readline().split()[0]}"
    logins = json.dumps({"auths": {host: {"auth": base64.b64encode(b"me:w0rd").decode()}}})
    secret = {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": logins}}
    cluster.call("POST", f"{namespace.path}/secrets", secret | {"metadata": {"name": "login"}})
    with fails("E2001", "cannot pull"):
        api.create(template=f"{host}/private/tool")
    box = api.with_options(image_pull_secrets="login").create(template=f"{host}/private/tool")
    assert box.read("/origin") == b"the registry"


def test_a_sandbox_that_outgrows_its_disk_ends_and_says_why(api, namespace):
    box = api.create(disk=16)
    box.sh("head -c 40000000 /dev/zero >/large")
    procs.until(lambda: namespace.pods()[box.id]["status"]["phase"] in ("Failed", "Succeeded"))
    with fails("E2009", "Evicted", "ephemeral"):
        box.sh("true")


def test_only_its_own_pods_are_seen_and_pruned(abx, api, cluster, namespace):
    stranger = {"containers": [{"name": "main", "image": BASE, "command": ["false"]}], "restartPolicy": "Never"}
    stranger["automountServiceAccountToken"] = False
    cluster.call("POST", f"{namespace.path}/pods", {"metadata": {"name": "abx-stranger"}, "spec": stranger})
    admin = api.with_options(kubeconfig=str(cluster.root / "admin.yaml"), namespace=namespace.name)
    ended, theirs, alive = api.create(timeout=1), admin.create(timeout=1), api.create()
    procs.until(lambda: [pod["status"]["phase"] for pod in namespace.pods().values()].count("Failed") == 3)
    assert api.ids() == [alive.id]
    api.sandbox("abx-stranger").delete()
    assert ended.id in abx.cli("prune").stdout
    assert set(namespace.pods()) == {"abx-stranger", theirs.id, alive.id}


def test_the_doctor_names_a_right_that_is_lacking(abx, api, cluster, namespace):
    assert "the namespace accepts" in abx.cli("doctor").stdout
    change = json.dumps([{"op": "remove", "path": "/rules/1"}])
    cluster.kubectl("patch", "role", "abx", f"--namespace={namespace.name}", "--type=json", f"--patch={change}")
    procs.until(lambda: "may not: get pods/exec, create pods/exec" in abx.cli("doctor").stdout)
    assert namespace.pods() == {}
