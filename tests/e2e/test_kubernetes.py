"""The kubernetes provider, against a mock of the API server. tests/heavy/test_kubernetes.py has a real cluster."""

import base64
import json
import os
import socket

import pytest
from harness import procs
from harness.client import fails
from harness.contract import passed_cases
from harness.kube_mock import NAMESPACE, TOKEN, KubeMock
from harness.mock import certify

KUBECONFIG = """\
apiVersion: v1
clusters:
- cluster: {cluster}
  name: test
contexts:
- context:
    cluster: test
    namespace: {namespace}
    user: me
  name: test
current-context: test
preferences: {{}}
users:
- name: me
  user: {user}
"""

PLUGIN = """\
#!/bin/sh
echo "$1 $GREETING $KUBERNETES_EXEC_INFO" >>"$0.calls"
[ -e "$0.answer" ] || { echo 'the login has expired' >&2; exit 1; }
cat "$0.answer"
"""


@pytest.fixture
def mock(abx):
    with KubeMock(abx) as server:
        abx.env["ABX_PROVIDER"] = "kubernetes"
        write_config(server)
        yield server


@pytest.fixture
def api(abx, mock):
    abx.start()
    return abx.api.using(provider="kubernetes")


def write_config(mock, user=None, namespace=NAMESPACE, **changes):
    """In a key of the cluster, _ stands for -."""
    cluster = {"server": mock.url, "certificate_authority": str(mock.pem)} | changes
    sections = {"cluster": {key.replace("_", "-"): value for key, value in cluster.items()}}
    sections["user"] = user or {"token": TOKEN}
    path = mock.abx.home / ".kube/config"
    path.parent.mkdir(exist_ok=True)
    path.write_text(KUBECONFIG.format(namespace=namespace, **{key: json.dumps(v) for key, v in sections.items()}))
    return path


def install_plugin(mock, **status):
    plugin = mock.abx.home / ".kube/login"
    plugin.write_text(PLUGIN)
    plugin.chmod(0o755)
    if status:
        plugin.with_suffix(".answer").write_text(json.dumps({"kind": "ExecCredential", "status": status}))
    entry = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login", "args": ["two words"]}
    write_config(mock, {"exec": entry | {"env": [{"name": "GREETING", "value": "hi"}], "provideClusterInfo": True}})
    return plugin.with_suffix(".calls")


def test_it_keeps_the_whole_contract(abx, mock):
    assert len(passed_cases(abx, "kubernetes", {})) >= 70
    assert mock.pods == {}


def test_certificates_work_inline_and_as_files_beside_the_kubeconfig(abx, api, mock):
    inline = base64.encodebytes(mock.pem.read_bytes()).decode()
    user = {"client-certificate-data": inline, "client-key-data": inline}
    write_config(mock, user, certificate_authority=None, certificate_authority_data=inline)
    assert api.ids() == []
    beside = os.path.relpath(mock.pem, abx.home / ".kube")
    write_config(mock, {"client-certificate": beside, "client-key": beside}, certificate_authority=beside)
    assert api.ids() == []
    assert not any("Authorization" in request.headers for request in mock.requests)


def test_the_server_is_verified_as_the_kubeconfig_says(abx, api, mock):
    by_address = f"https://{mock.address}"
    for changes in {"server": by_address}, {"certificate_authority": str(certify(abx.root, "other"))}:
        write_config(mock, **changes)
        with fails("E5000", "certificate"):
            api.ids()
    assert mock.requests == []
    write_config(mock, server=by_address, tls_server_name="localhost")
    assert api.ids() == []
    write_config(mock, server=by_address, certificate_authority=None, insecure_skip_tls_verify=True)
    assert api.ids() == []


def test_a_token_file_is_read_anew_and_a_bad_token_is_never_shown(abx, api, mock):
    write_config(mock, {"tokenFile": "token", "token": "overruled"})
    (abx.home / ".kube/token").write_text("stale-t0ken\n")
    mock.misbehave("selfsubjectreviews", status=401, message="stale-t0ken is bad")
    with fails("E1000", "401: *** is bad"):
        api.ids()
    (abx.home / ".kube/token").write_text(TOKEN + "\r\n")
    assert api.ids() == []


def test_a_plugin_runs_once_until_its_token_is_refused_or_expires(api, mock):
    calls = install_plugin(mock)
    with fails("E1004", "login", "the login has expired"):
        api.ids()
    calls.unlink()
    install_plugin(mock, token=TOKEN, expirationTimestamp="2999-01-01T00:00:00Z")
    assert [listing.result() for listing in [procs.background(api.ids) for _ in range(4)]] == [[]] * 4
    request = json.loads(calls.read_text().removeprefix("two words hi "))
    assert (request["spec"]["interactive"], request["spec"]["cluster"]["server"]) == (False, mock.url)

    mock.users = {"renewed": "me"}
    install_plugin(mock, token="renewed", expirationTimestamp="2999-01-01T00:00:00Z")
    assert api.ids() == []
    assert len(calls.read_text().splitlines()) == 2

    mock.users = {}
    pem = mock.pem.read_text()
    install_plugin(mock, clientCertificateData=pem, clientKeyData=pem, expirationTimestamp="2001-01-01T00:00:00Z")
    assert api.ids() == []
    assert len(calls.read_text().splitlines()) == 4


def test_several_files_merge_and_the_first_definition_wins(abx, mock):
    first, second = abx.work / "first", abx.work / "second"
    first.write_bytes(
        f"\ufeff# mine\r\nshared: &shared {{cluster: test, user: me}}\r\ncurrent-context: mine\r\ncontexts:\r\n"
        f"- {{name: mine, context: {{<<: *shared, namespace: {NAMESPACE}}}}}\r\nclusters:\r\n".encode()
    )
    second.write_text(json.dumps({"users": [{"name": "me", "user": {"token": TOKEN}}]}, indent="\t"))
    last = write_config(mock, {"token": "overruled"}, namespace="another")
    abx.env["KUBECONFIG"] = f"{first}:{abx.work}/missing::{second}:{last}"
    assert abx.cli("sandbox", "list").returncode == 0
    refused = abx.cli("sandbox", "list", "--opt", "context=test").stderr
    assert 'cannot list in "another"' in refused and "rbac.yaml" in refused
    assert abx.cli("sandbox", "list", "--opt", "context=test", "--opt", f"namespace={NAMESPACE}").returncode == 0


def test_inside_a_pod_its_service_account_is_used(abx, mock):
    (abx.home / ".kube/config").unlink()
    abx.env |= {"KUBERNETES_SERVICE_HOST": "localhost", "KUBERNETES_SERVICE_PORT": mock.address.split(":")[1]}
    mount = f"""mount -t tmpfs tmpfs /var/run; folder=/var/run/secrets/kubernetes.io/serviceaccount; mkdir -p $folder
        cp {mock.pem} $folder/ca.crt; printf {TOKEN} >$folder/token; printf {NAMESPACE} >$folder/namespace
        exec "$@" """
    abx.start(wrapper=["unshare", "-rm", "sh", "-ec", mount, "sh"])
    assert abx.api.using(provider="kubernetes").ids() == []
    with fails("E1003", "there is no kubeconfig at /mistyped"):
        abx.api.using(provider="kubernetes", provider_options={"kubeconfig": "/mistyped"}).ids()


def test_a_bad_kubeconfig_names_its_fault(api, mock):
    path = write_config(mock)
    good = path.read_text()
    endless = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))
    for text, fault in [
        (good.replace("  name: test", "\tname: test"), f"{path}: line 4"),
        ("just words", "not a YAML mapping"),
        (endless, "too large"),
        ("a: &a [*a]", "too deep"),
        ("", "names no context"),
        (good.replace("user: me", "user: you"), 'no user "you"'),
        (good.replace("https://", ""), "must start with http"),
        (good.replace('{"token"', '{"auth-provider": {"name": "gcp"}, "token"'), '"auth-provider"'),
        (good.replace('{"token"', '{"as": "someone", "token"'), '"as"'),
        (good.replace('{"token"', '{"client-key-data": "?", "token"'), "client-key-data is not base64"),
        (good.replace('{"token"', '{"exec": {"apiVersion": "v1", "command": "no-such"}, "x"'), "no-such: cannot run"),
    ]:
        path.write_text(text)
        with fails(None, fault):
            api.ids()
    with fails("E8002", "is relative"):
        api.using(provider_options={"kubeconfig": "config"}).ids()
    assert mock.requests == []


def test_an_error_of_the_cluster_is_never_an_absent_sandbox(api, mock):
    mock.misbehave("GET .*/pods/", status=404, body=b"<html>not here</html>")
    with fails("E8000", "not here"):
        api.sandbox("abx-gone").get()
    with fails("E2009", NAMESPACE):
        api.sandbox("abx-gone").get()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        write_config(mock, server=f"https://127.0.0.1:{closed.getsockname()[1]}")
        with fails("E5000", "cannot reach the cluster"):
            api.sandbox("abx-gone").delete()


def test_a_failed_create_gives_the_reason_is_not_repeated_and_leaves_nothing(api, mock):
    mock.misbehave("POST .*/pods$", drop=True)
    with fails("E5001"):
        api.create()
    assert (len(mock.seen("POST .*/pods$")), mock.pods) == (1, {})

    mock.misbehave("POST .*/pods$", status=403, message='pods "x" is forbidden: exceeded quota: small')
    with fails("E2002", "exceeded quota"):
        api.create()
    mock.misbehave("/exec", times=99, status=403, message='User "me" cannot get resource "pods/exec"')
    with fails("E1000", "cannot copy the guest", "pods/exec"):
        api.create()
    mock.unschedulable = "0/3 nodes are available: 3 Insufficient cpu."
    with fails("E2002", mock.unschedulable):
        api.using(provider_options={"pending_timeout": 1}).create()
    assert mock.pods == {}


def test_a_create_does_not_wait_for_the_kubelets_word(api, mock):
    mock.status_lags = True
    box = api.create()
    assert (box.sh("echo up"), mock.pods[box.id]["status"]["phase"]) == ("up\n", "Pending")


def test_the_pod_is_confined_and_holds_no_variable(api, mock):
    options = {"image_pull_secrets": "one, two", "runtime_class": "gvisor", "node_selector": "pool=a"}
    box = api.using(provider_options=options | {"tolerations": "spot"}).create(envs={"KEY": "s3cret"})
    assert box.sh("echo $KEY") == "s3cret\n"
    assert not any(b"s3cret" in request.body or "s3cret" in request.target.query for request in mock.requests)
    spec = mock.pods[box.id]["spec"]
    assert (spec["automountServiceAccountToken"], spec["enableServiceLinks"]) == (False, False)
    assert (spec["imagePullSecrets"], spec["runtimeClassName"]) == ([{"name": "one"}, {"name": "two"}], "gvisor")
    assert (spec["nodeSelector"]["pool"], spec["tolerations"]) == ("a", [{"operator": "Exists", "key": "spot"}])
    assert spec["containers"][0]["volumeMounts"] == [{"name": "guest", "mountPath": "/.abx", "readOnly": True}]
    assert spec["containers"][0]["securityContext"]["capabilities"] == {"drop": ["NET_RAW", "MKNOD"]}


def test_a_command_survives_a_restart_of_the_api_server(api, mock):
    box = api.create()
    stream = box.stream("echo before; until [ -e go ]; do sleep 0.02; done; echo after").await_text("before")
    mock.hang_up()
    procs.until(lambda: [each.query["command"] for each in mock.seen("/exec")].count("bridge") == 2)
    box.write("go", b"")
    assert (stream.finish(), stream.text()) == (0, "before\nafter\n")


def test_prune_takes_only_this_users_ended_pods(abx, api, mock):
    theirs = api.using(provider_options={"owner": "someone else"})
    alive, ended, foreign = api.create(metadata={"job": "a b/c"}), api.create(timeout=1), theirs.create(timeout=1)
    procs.until(lambda: {mock.pods[box.id]["status"]["phase"] for box in (ended, foreign)} == {"Failed"})
    assert api.ids() == [alive.id]
    assert ended.id in abx.cli("prune", "--dry-run").stdout
    assert len(mock.pods) == 3
    assert abx.cli("prune").returncode == 0
    assert set(mock.pods) == {alive.id, foreign.id}
    assert alive.get()["metadata"] == {"job": "a b/c"}
