"""The docker provider, against a real daemon."""

import json
import os
import random
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from harness import procs
from harness.client import fails
from harness.dockerd import BASE, BUSYBOX, TLS_HOST, Dockerd, busybox_files, tar_of
from harness.island import FIXTURES, with_addresses
from harness.origins import make_certificate
from harness.tasks import run_tasks

REGISTRY = Path(__file__).parents[1] / "fixtures/docker/registry.py"


@pytest.fixture(scope="module")
def dockerd(root_with_peers, certificate):
    with Dockerd(certificate=certificate) as daemon:
        yield daemon


@pytest.fixture
def api(abx, dockerd):
    abx.env |= {"ABX_PROVIDER": "docker", "DOCKER_HOST": dockerd.host, "ABX_DOCKER_BASE_IMAGE": BASE}
    abx.start()
    yield abx.api.using(provider="docker", provider_options={"base_image": BASE})
    for name in dockerd.containers():
        dockerd.call("DELETE", f"/containers/{name}", force=1)


def with_options(api, **options):
    return api.using(provider_options=api.connection["provider_options"] | options)


def ok(abx, *args, **options):
    done = abx.cli(*args, **options)
    assert done.returncode == 0, done
    return done.stdout.strip()


def running(pids, argument):
    return [pid for pid in pids if procs.arguments(pid)[1:] == [argument]]


def tethers(abx):
    return running(abx.processes(), "tether")


def fetch(endpoint, path, headers=None):
    link = HTTPConnection(urlsplit(endpoint["url"]).netloc, timeout=procs.PATIENCE_S)
    link.request("GET", path, headers=endpoint["headers"] if headers is None else headers)
    with link.getresponse() as response:
        return response.status, response.read()


def test_it_keeps_the_whole_contract(abx, api, dockerd):
    suite = abx.popen("provider", "test", "docker", "--strict", "--json", "--patience=60")
    report = json.loads(suite.communicate()[0])
    assert [result for result in report["results"] if result["outcome"] in ("failed", "unmet")] == []
    assert report["passed"] >= 70
    procs.until(lambda: dockerd.containers() == [])


def test_an_image_needs_nothing_not_even_a_shell_or_users(api, dockerd):
    dockerd.import_image("bare", {"echo": BUSYBOX.read_bytes()}, "USER 4711", 'ENTRYPOINT ["/missing"]')
    box = api.create(template="bare")
    assert box.post("/commands/run", cmd="/echo", args=["hi"])["stdout"] == "hi\n"
    assert box.post("/commands/run", cmd="sh", args=["-c", "true"])["exit_code"] == 127
    box.write("/dev/shm/note", b"kept")
    assert box.read("/dev/shm/note") == b"kept"
    with fails("E4002"):
        box.write("/note", b"only root may")


def test_commands_get_the_images_user_folder_and_environment(api, dockerd):
    dockerd.import_image("app", busybox_files(), "USER app", "WORKDIR /tmp", "ENV A=image", "ENV B=image")
    box = api.create(template="app", envs={"B": "sandbox"})
    assert box.sh("id; pwd; echo $HOME $A $B").split("\n")[:3] == [
        *("uid=1000(app) gid=1001(app) groups=50(staff)", "/tmp", "/home/app image sandbox")
    ]
    assert box.sh("id -u; echo $HOME; echo out >/dev/stdout", user="root") == "0\n/root\nout\n"
    assert box.sh("id -u; id -g", user="77:staff") == "77\n50\n"
    box.write("here", b"1")
    box.write("~/there", b"2")
    assert box.sh("stat -c %U /tmp/here /home/app/there") == "app\napp\n"
    with fails(None, 'no user "nobody"'):
        box.run("true", user="nobody")


def test_root_in_the_sandbox_cannot_command_replace_or_end_the_guest(api):
    box = api.create()
    # A request of the link, on a channel of the stream.
    request = b'{"method":"sandbox.pause"}'
    frame = bytes([1, 4, 0, 0]) + len(request).to_bytes(4, "little") + request
    header = [kind.to_bytes(4, "little") + (1).to_bytes(4, "little") for kind in (0, 1)]
    box.write("frames", header[0] + bytes(4) + header[1] + len(frame).to_bytes(4, "little") + frame)
    assert "abx-mux 1" in box.sh("(cat frames; sleep 0.3) | /.abx/abx-guest bridge | strings")
    assert "Read-only" in box.run("rm /.abx/abx-guest")["stderr"]
    assert box.sh("for name in TERM ALRM KILL STOP; do kill -$name 1; done; echo alive") == "alive\n"
    assert box.sh("echo not paused") == "not paused\n"


def test_a_command_goes_on_without_a_gap_or_a_second_run_when_the_stream_breaks(abx, api):
    box = api.create()
    assert box.sh("echo ran >>runs; echo before; kill -9 -1; echo after; cat runs") == "before\nafter\nran\n"
    stream = box.stream("seq 20000; until [ -e go ]; do sleep 0.02; done; seq 20001 40000; exit 3")
    stream.await_text("20000\n")
    procs.kill(*tethers(abx))
    box.write("go", b"")
    assert stream.finish() == 3
    assert stream.text().split() == [str(number + 1) for number in range(40000)]


def test_replay_and_port_urls_outlive_the_engine_and_the_stream(abx, api, dockerd):
    box = api.create()
    content = random.randbytes(3 << 20)
    box.write("big", content)
    box.sh("httpd -p 127.0.0.1:8080")
    endpoint = box.get("/ports/8080/url")
    stream = box.stream("echo one; until [ -e go ]; do sleep 0.02; done; echo two").await_text("one")
    abx.stop(9)
    assert fetch(endpoint, "/big") == (200, content)
    assert fetch(endpoint, "/big", {})[0] == 401

    abx.start()
    procs.kill(*running(procs.descendants(dockerd.process.pid), "bridge"))
    box.sh("touch go")
    again = box.attach(stream.pid, stream.last_id)
    assert (again.finish(), again.text()) == (0, "two\n")
    assert box.get("/ports/8080/url") == endpoint
    assert fetch(endpoint, "/big") == (200, content)
    box.delete()
    procs.until(lambda: not tethers(abx))


def test_a_paused_sandbox_runs_nothing_and_still_expires_without_abx(abx, api, dockerd):
    box = api.create()
    box.sh("while :; do :; done >/dev/null 2>&1 &")
    box.post("/pause")
    assert api.ids(status="paused") == [box.id]
    with fails(None, "paused", status=400):
        box.sh("true")
    busy = [pid for pid in procs.descendants(dockerd.process.pid) if procs.status(pid).get("Name") == "sh"]
    assert [procs.status(pid)["State"][0] for pid in busy] == ["T"]

    box.post("/timeout", timeout=1)
    for pid in abx.processes():
        procs.kill(pid)
    procs.until(lambda: dockerd.containers() == [])
    abx.start()
    with fails("E2009", "expired"):
        box.sh("true")


def test_limits_reach_the_kernel_and_the_network_is_off(api):
    box = with_options(api, max_processes=50).create(cpu=1, memory=64)
    limits = box.sh("cd /sys/fs/cgroup; cat cpu.max memory.max pids.max || cat cpu/*quota_us mem*/*y.limit* pids/*.max")
    assert {"100000", str(64 << 20), "50"} <= set(limits.split())
    assert box.sh("ip route; ip -6 route; ip -o link | grep -c UP") == "1\n"
    with fails("E8004", "disk"):
        api.create(disk=1024)


PUBLIC = ["11.0.0.1", "2a00:7::1", "64:ff9b::11.0.0.1"]
PRIVATE = ["10.1.2.3", "10.53.0.1", "100.64.0.1", "fd00:7::1", "64:ff9b::10.1.2.3", "64:ff9b::12.0.0.2"]
HOST = ["12.0.0.2", "2a00:8::2", "10.9.9.9"]


@pytest.fixture
def world(abx, dockerd):
    """Servers on the daemon's host, and in a namespace behind it that stands for all other machines."""
    holder = abx.spawn([*dockerd.network, "unshare", "--net", "sh", "-c", "echo; exec sleep infinity"])
    holder.stdout.readline()
    sides = [dockerd.network, ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]]
    subprocess.run([*sides[0], "ip", "link", "add", "wire", "type", "veth", "peer", "wire", "netns", str(holder.pid)])
    for end, addresses in enumerate([HOST, PUBLIC + PRIVATE]):
        script = f"""
            echo 0 >/proc/sys/net/ipv6/conf/wire/accept_dad; ip link set lo up; ip link set wire up
            ip address add 192.168.9.{end + 1}/24 dev wire; ip address add fd00:9::{end + 1}/64 dev wire
            ip route add default via 192.168.9.{2 - end}; ip route add default via fd00:9::{2 - end}
            {with_addresses(addresses)}"""
        subprocess.run([*sides[end], "sh", "-ec", script], check=True)
        assert abx.spawn([*sides[end], sys.executable, FIXTURES / "servers.py", abx.work, *addresses]).stdout.readline()


def reached(box):
    """The addresses and ports at which an echo answers."""
    targets = [f"{address},{port}" for address in PUBLIC + PRIVATE + HOST for port in (7001, 7002)]
    script = "for t in $TARGETS; do nc -w 20 ${t%,*} ${t#*,} -e true && echo $t & done; wait"
    return set(box.sh(script, env={"TARGETS": " ".join(targets)}).split())


def both_ports(addresses):
    return {f"{address},{port}" for address in addresses for port in (7001, 7002)}


def test_network_and_allow_decide_what_is_reached(api, dockerd, world):
    free = with_options(api, network="unrestricted").create()
    procs.until(lambda: reached(free) == both_ports(PUBLIC + PRIVATE + HOST))
    allow = "10.1.2.0/24:7001,[fd00:7::1]:7002,12.0.0.2"
    allowed = {"10.1.2.3,7001", "fd00:7::1,7002", *both_ports(["12.0.0.2"])}
    assert reached(with_options(api, allow=allow).create()) == allowed

    box = with_options(api, network="internet").create()
    assert reached(box) == both_ports(PUBLIC)
    assert "11.0.0.1" in box.sh("nslookup -type=a example.test")
    assert "not permitted" in box.run("nslookup example.test 10.1.2.3 2>&1")["stdout"]
    assert box.run("ip link set eth0 down")["exit_code"] != 0

    box.sh("httpd -p 80; nc 127.0.0.1 80 -e true")
    address = dockerd.call("GET", f"/containers/abx-{box.id}/json")["NetworkSettings"]["IPAddress"]
    assert free.run(f"nc -w 1 {address} 80 -e true")["exit_code"] != 0
    assert len(dockerd.containers()) == 3


def test_it_sees_and_touches_only_its_own_containers(abx, api, dockerd):
    box = api.create(metadata={"job": "a"})
    labels = dockerd.call("GET", f"/containers/abx-{box.id}/json")["Config"]["Labels"]
    other_id = "a" * 20
    foreign = {f"abx-{other_id}": labels | {"abx.owner": "b" * 20, "abx.id": other_id}, "copy": labels, "plain": {}}
    for name, its_labels in foreign.items():
        config = {"Image": BASE, "Cmd": ["sleep", "999"], "Labels": its_labels}
        dockerd.call("POST", "/containers/create", config, name=name)
    dockerd.call("POST", f"/containers/abx-{other_id}/start")

    assert [(info["sandbox_id"], info["timeout"]) for info in api.get("/sandboxes")["sandboxes"]] == [(box.id, 300)]
    for name in other_id, "copy", "plain":
        with fails("E2009"):
            api.sandbox(name).sh("true")
        api.sandbox(name).delete()
    ok(abx, "kill", "--all", "--yes")
    assert sorted(dockerd.containers()) == sorted(foreign)


def test_a_missing_image_is_pulled_and_credentials_go_only_to_their_registry(abx, api, dockerd):
    layer = abx.work / "layer.tar"
    layer.write_bytes(tar_of(busybox_files() | {"origin": b"the registry"}))
    registry = abx.spawn([*dockerd.network, sys.executable, REGISTRY, layer, "me:s3cret-w0rd"], text=True)
    port, other_port = registry.stdout.readline().split()
    host = f"127.0.0.1:{port}"
    login = with_options(api, registry=host, registry_username="me", registry_password="s3cret-w0rd")

    with fails(None, "cannot pull") as error:
        api.create(template=f"{host}/private/tool")
    assert "registry_password" in error["suggestion"]
    with fails(None, "cannot pull"):
        login.create(template=f"127.0.0.1:{other_port}/private/tool")
    with fails("E2001", "manifest"):
        login.create(template=f"{host}/private/tool:2")
    assert login.create(template=f"{host}/private/tool").read("/origin") == b"the registry"
    registry.kill()
    assert set(registry.stdout.read().split()) == {port}


def test_another_architecture_is_refused_with_the_remedy(abx, api, dockerd):
    config = {"architecture": "s390x", "os": "linux", "rootfs": {"type": "layers"}}
    manifest = [{"Config": "config.json", "RepoTags": ["mainframe:latest"], "Layers": []}]
    saved = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    dockerd.call("POST", "/images/load", tar_of(saved))
    with fails("E8004", "mainframe", "s390x") as error:
        api.create(template="mainframe")
    assert "guest=PATH" in error["suggestion"]
    with fails("E8002", "not a Linux program"):
        with_options(api, guest=str(REGISTRY)).create()
    assert dockerd.containers() == []


def test_the_guest_is_copied_again_after_its_volume_was_pruned(api, dockerd):
    api.create().delete()
    dockerd.call("POST", "/volumes/prune")
    assert dockerd.volumes() == []
    assert api.create().sh("echo back") == "back\n"
    assert len(dockerd.containers()) == 1


def test_checkpoints_and_forks_keep_files_user_envs_and_limits_and_prune_takes_only_leftovers(abx, api, dockerd):
    dockerd.import_image("app", busybox_files(), "USER app")
    images = set(dockerd.images())
    box = api.create(template="app", envs={"A": "kept"}, memory=64)
    box.write("note", b"saved")
    ok(abx, "checkpoint", "create", box.id, "first")
    box.write("note", b"forked")
    fork = api.sandbox(ok(abx, "sandbox", "fork", box.id, "--quiet").removeprefix("docker:"))
    box.delete()
    restored = api.create(checkpoint="first")
    ok(abx, "checkpoint", "rm", "first")
    for copy, note in (fork, "forked"), (restored, "saved"):
        assert copy.sh("echo $USER $A $(cat note)") == f"app kept {note}\n"
        assert dockerd.call("GET", f"/containers/abx-{copy.id}/json")["HostConfig"]["Memory"] == 64 << 20
    with fails(None, status=404):
        api.create(checkpoint="first")

    owner = {"abx.owner": dockerd.call("GET", f"/containers/abx-{fork.id}/json")["Config"]["Labels"]["abx.owner"]}
    for name, labels in ("abx-guest-old", owner), ("abx-guest-theirs", {"abx.owner": "b" * 20}):
        dockerd.call("POST", "/volumes/create", {"Name": name, "Labels": labels})
    fork.delete()
    assert len(set(dockerd.images()) - images) == 1
    assert [row["ID"] for row in json.loads(ok(abx, "prune", "--dry-run", "--json"))] == ["abx-guest-old"]
    assert "abx-guest-old" in dockerd.volumes()
    ok(abx, "prune")
    assert restored.read("note") == b"saved"
    assert len(set(dockerd.images()) - images) == 1
    dockerd.call("DELETE", f"/containers/abx-{restored.id}", force=1)
    procs.until(lambda: dockerd.containers() == [])
    assert "abx-deleted" in ok(abx, "prune")
    assert set(dockerd.images()) == images
    assert {"abx-guest-old", "abx-guest-theirs"} & set(dockerd.volumes()) == {"abx-guest-theirs"}


def test_what_would_lose_a_volumes_files_is_refused(abx, api, dockerd):
    dockerd.import_image("database", busybox_files(), "VOLUME /data")
    box, images = api.create(template="database"), dockerd.images()
    for route, body in ("/checkpoints", {"name": "c"}), ("/templates", {"name": "t"}), ("/fork", {}):
        with fails("E8004", "VOLUME /data"):
            box.post(route, **body)
    assert sorted(dockerd.images()) == sorted(images)

    (abx.work / "Dockerfile").write_text("FROM scratch\nCOPY --from=database / /\n")
    ok(abx, "provider", "prepare", "--name", "flat", "--dockerfile", "Dockerfile")
    box = api.create(template="flat")
    box.sh("mkdir -p /data; echo kept >/data/db")
    assert api.sandbox(box.post("/fork")["sandboxes"][0]["sandbox_id"]).sh("cat /data/db") == "kept\n"


def test_a_template_is_stale_once_its_image_is_replaced(abx, api, dockerd):
    dockerd.import_image("moving", busybox_files())
    ok(abx, "provider", "prepare", "--from", "moving")
    assert "is up to date" in ok(abx, "provider", "prepare")
    dockerd.import_image("moving", busybox_files(), "ENV A=new")
    assert "base is stale" in abx.cli("provider", "doctor").stdout
    assert "is prepared" in ok(abx, "provider", "prepare")
    assert api.create().sh("echo $A") == "new\n"


def test_prepare_bakes_a_script_or_a_dockerfile(abx, api):
    (abx.work / "setup.sh").write_text("echo baked >/by-script\n")
    (abx.work / "data").write_text("copied\n")
    dockerfile = abx.work / "Dockerfile"
    dockerfile.write_text(f"FROM {BASE}\nCOPY data /\nENV A=built\n")
    ok(abx, "provider", "prepare", "--script", "setup.sh")
    ok(abx, "provider", "prepare", "--name", "built", "--dockerfile", "Dockerfile")
    assert api.create().sh("cat /by-script") == "baked\n"

    dockerfile.write_text(f"FROM {BASE}\nRUN echo the-$((6 * 7))-reason; false\n")
    failed = abx.cli("provider", "prepare", "--name", "built", "--dockerfile", "Dockerfile")
    assert failed.returncode != 0 and "the-42-reason" in failed.stderr
    box = api.create(template="built")
    ok(abx, "template", "rm", "built")
    assert box.sh("echo $A; cat /data") == "built\ncopied\n"


def test_a_daemon_behind_tls_is_verified_and_carries_the_stream(abx, dockerd, certificate):
    for folder, pem in ("good", certificate), ("bad", make_certificate(abx.work)):
        (abx.work / folder).mkdir()
        for name in "ca", "cert", "key":
            (abx.work / folder / f"{name}.pem").write_bytes(pem.read_bytes())

    def run(folder, content):
        env = {"DOCKER_HOST": TLS_HOST, "DOCKER_TLS_VERIFY": 1, "DOCKER_CERT_PATH": abx.work / folder}
        argv = [*dockerd.network, abx.program, "run", "--template", BASE, "--", "cat"]
        return abx.spawn(argv, env | {"ABX_PROVIDER": "docker"}, stdin=subprocess.PIPE).communicate(content)

    content = random.randbytes(3 << 20)
    assert run("good", content) == (content, b"")
    assert b"certificate" in run("bad", b"")[1]


def test_tasks_run_at_once(abx, api, dockerd):
    run_tasks(abx, int(os.environ.get("ABX_TEST_TASKS", "8")))
    assert dockerd.containers() == []


def test_a_daemon_that_cannot_be_reached_is_named(abx):
    done = abx.cli("create", env={"ABX_PROVIDER": "docker"})
    assert done.returncode != 0
    assert abx.env["DOCKER_HOST"] in done.stderr and "Start Docker" in done.stderr
    done = abx.cli("create", "--opt", "host=ssh://me@there", env={"ABX_PROVIDER": "docker"})
    assert "forward its socket" in done.stderr
