"""The provider opensandbox, against a mock of its server and of execd."""

import os
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from harness.client import fails
from harness.contract import passed_cases
from harness.mock import Handler
from mocks.fixtures import client_of, settings_of
from mocks.opensandbox import JUPYTER_ENTRYPOINT, OpenSandbox

CODE_IMAGE = "opensandbox/code-interpreter:v1.1.0"
AT_ONCE = {"Retry-After": "0"}


@pytest.fixture
def server(api):
    with OpenSandbox() as mock:
        mock.api = client_of(api, mock)
        yield mock


@pytest.fixture
def remote(server):
    box = server.api.create()
    server.requests.clear()
    return box


def newest(server):
    return list(server.sandboxes.values())[-1]


def test_it_keeps_the_contract(abx):
    with OpenSandbox() as mock:
        passed = passed_cases(abx, "opensandbox", settings_of(mock) | {"ABX_OPENSANDBOX_DEFAULT_IMAGE": CODE_IMAGE})
        assert mock.sandboxes == {}
        assert not [each for each in mock.requests if "/direct/" in each.target.path and mock.key in str(each.headers)]
    assert passed >= {
        "test_sandbox_expires_without_engine",
        "test_timeout_kills_the_tree",
        "test_terminal_tells_the_exit_code",
        "test_code_contexts_are_separate",
        "test_checkpoint_keeps_files_and_envs",
    }


def test_the_vendors_sdk_works_against_the_mock(abx, clients):
    script = Path(__file__).with_name("clients") / "opensandbox.mjs"
    with OpenSandbox() as mock:
        process = abx.spawn(["node", script, clients.parent, mock.address, mock.key], text=True)
        stderr = process.communicate()[1]
        assert process.returncode == 0, stderr
        assert mock.seen("POST /command") and not mock.sandboxes and not mock.snapshots


def test_the_vendors_variables_work(abx):
    with OpenSandbox() as mock:
        env = {"OPEN_SANDBOX_DOMAIN": mock.address, "OPEN_SANDBOX_PROTOCOL": "http", "OPEN_SANDBOX_API_KEY": mock.key}
        env |= {"OPEN_SANDBOX_USE_SERVER_PROXY": "1", "ABX_PROVIDER": "opensandbox", "ABX_OPENSANDBOX_BASE_URL": ""}
        result = abx.cli("run", "--", "echo", "hello", env=env)
        assert (result.stdout, result.returncode) == ("hello\n", 0), result.stderr
        assert mock.seen("POST /command")[0].target.path.startswith("/v1/sandboxes/")


def test_settings_shape_the_create(server):
    api = server.api.with_options(
        base_url=server.url + "/v1/",
        image_aliases="one=x, own = registry.test/private:1",
        entrypoint="sh -c 'sleep $X' a\\ b",
        registry_username="me",
        registry_password="pull-secret",
        network_policy='{"defaultAction": "deny"}',
        platform="linux/arm64",
        secure_access=True,
    )
    box = api.create(template="own", cpu=2, memory=1024, gpu="1", metadata={"team": "a"}, envs={"A": "b"}, timeout=90)
    assert newest(server).wish == {
        "image": {"uri": "registry.test/private:1", "auth": {"username": "me", "password": "pull-secret"}},
        "entrypoint": ["sh", "-c", "sleep $X", "a b"],
        "resourceLimits": {"cpu": "2000m", "memory": "1024Mi", "gpu": "1"},
        "networkPolicy": {"defaultAction": "deny"},
        "platform": {"os": "linux", "arch": "arm64"},
        "secureAccess": True,
        "metadata": {"team": "a", "abx.shape": "2000_1024"},
        "env": {"A": "b"},
        "timeout": 90,
    }
    info = box.get()
    assert (info["metadata"], info["memory_mb"]) == ({"team": "a"}, 1024)


@pytest.mark.parametrize(
    ("options", "wish", "code", "words"),
    [
        ({}, {"disk": 1024}, "E8004", "disk"),
        ({}, {"gpu": "A10"}, "E8004", "count"),
        ({}, {"template": "none:1"}, "E2001", "none:1"),
        ({}, {"metadata": {"a": "two words"}}, None, "two words"),
        ({"entrypoint": "sh -c 'x"}, {}, "E8002", "entrypoint"),
        ({"network_policy": "deny"}, {}, "E8002", "network_policy"),
        ({"registry_username": "me"}, {}, "E8002", "registry_password"),
    ],
)
def test_an_impossible_create_names_its_cause(server, options, wish, code, words):
    with fails(code, words):
        server.api.with_options(**options).create(**wish)
    assert server.sandboxes == {}


def test_a_create_that_fails_half_way_is_undone(server):
    server.shortens = False
    with fails(None, '"timeout" under 60 s'):
        server.api.create(timeout=30)
    server.misbehave("/ping", times=999, status=502)
    with fails(None, "waited 1 s for execd", "502") as error:
        server.api.with_options(ready_timeout=1).create()
    assert "use_server_proxy" in error["suggestion"]
    for server.sandbox_outcome, code in ("Failed", "E2000"), ("Pending", "E8022"):
        with fails(code, server.sandbox_outcome, "the mock says so"):
            server.api.with_options(ready_timeout=1).create()
    assert len(server.seen("POST /sandboxes$")) == 4 and server.sandboxes == {}


def test_neither_a_bad_key_nor_a_wrong_address_is_a_missing_sandbox(server, remote):
    stranger = server.api.with_options(api_key="wrong-key").sandbox(remote.id)
    for act in stranger.get, stranger.delete, lambda: stranger.run("true"):
        with fails("E1001"):
            act()
    server.misbehave("DELETE", status=404, body=b'{"detail": "Not Found"}')
    with fails("E8000", "404"):
        remote.delete()
    assert len(server.sandboxes) == 1


def test_a_delete_waits_out_a_conflict(server, remote):
    server.misbehave("DELETE", times=2, status=409)
    remote.delete()
    assert server.sandboxes == {}


@pytest.mark.parametrize(
    ("how", "code"),
    [({"status": 429, "headers": AT_ONCE}, "E2002"), ({"status": 502}, "E8000"), ({"drop": True}, "E5001")],
)
def test_create_and_exec_are_sent_once(server, remote, how, code):
    for pattern, act in ("POST .*/sandboxes$", server.api.create), ("POST .*/command", lambda: remote.run("true")):
        server.misbehave(pattern, **how)
        with fails(code):
            act()
        assert len([each for each in server.requests if each.method == "POST"]) == 1
        server.requests.clear()


@pytest.mark.parametrize("how", ["cut_at", "end_at"])
@pytest.mark.parametrize("where", [b'{"type": "stdout"', b'"text": "#begin'])
def test_a_broken_stream_is_no_success(server, remote, how, where):
    server.misbehave("/command", **{how: where})
    with fails("E5001"):
        remote.run("echo hello")
    assert remote.sh("echo again") == "again\n"


def test_events_may_be_split_anywhere(server, remote):
    server.misbehave("/command", split=7)
    result = remote.run("printf 'a\\r\\n\\nb'; printf c >&2; exit 3")
    assert (result["stdout"], result["stderr"], result["exit_code"]) == ("a\r\n\nb", "c", 3)


def test_an_execd_that_keeps_line_ends_and_sends_sse_fields(server, remote):
    newest(server).execd.is_later = True
    assert remote.sh("seq 1000") == "".join(f"{number + 1}\n" for number in range(1000))


def test_a_page_from_a_proxy_is_no_success_and_no_missing_file(server, remote):
    for status in 200, 404:
        server.misbehave("/command", times=2, status=status, body=b"<html>Sign in</html>")
        for act in lambda: remote.run("true"), lambda: remote.exists("none"):
            with fails(None, "execd"):
                act()


def test_a_paused_sandbox_takes_no_command(server, remote):
    for _ in range(2):
        remote.post("/pause")
    with fails(None, "is paused"):
        remote.run("true")
    assert not server.seen("/command")
    server.misbehave("/resume", drop=True)
    remote.post("/resume")
    assert remote.sh("echo awake") == "awake\n"


def test_a_timeout_goes_by_the_servers_clock(server, remote, monkeypatch):
    monkeypatch.setattr(Handler, "date_time_string", lambda _: formatdate(time.time() + 3600, usegmt=True))
    remote.post("/timeout", timeout=100)
    assert newest(server).expires - time.time() > 3600


def test_execd_expands_no_variable_in_a_path(server, remote):
    content = os.urandom(200_000)
    remote.write("$HOME/${x}", content)
    assert remote.read("$HOME/${x}") == content
    assert (newest(server).machine.home / "$HOME/${x}").read_bytes() == content
    links = [Path(each.query["path"]) for each in server.seen("/files/download")]
    assert len(links) == 1 and not links[0].is_symlink()


def test_a_checkpoint_keeps_the_limits_and_jupyter(server):
    server.api.create(template="code", cpu=2, memory=700).post("/checkpoints", name="kept")
    server.api.create(checkpoint="kept", cpu=1)
    assert newest(server).wish["resourceLimits"] == {"cpu": "1000m", "memory": "700Mi"}
    assert newest(server).wish["entrypoint"] == JUPYTER_ENTRYPOINT


def test_a_failed_snapshot_is_removed(server, remote):
    server.snapshot_outcome = "Failed"
    with fails(None, "the mock says so"):
        remote.post("/checkpoints", name="lost")
    assert server.snapshots == {}


def test_code_needs_jupyter(server, remote):
    for mode in "stateless", "default-context":
        with fails("E3003", "no Jupyter") as error:
            remote.post("/code/run", code="1", mode=mode)
        assert "template code" in error["suggestion"]


def test_code_is_interrupted_at_its_timeout_and_leaves_no_context(server):
    box = server.api.create(template="code")
    box.post("/code/run", code="import time", mode="default-context")
    with fails("E3001"):
        box.post("/code/run", code="time.sleep(99)", mode="default-context", timeout=1)
    assert box.post("/code/run", code="time.__name__", mode="default-context")["text"] == "'time'"
    server.misbehave("POST .*/code$", times=2, end_at=b'{"type": "execution_complete"')
    with fails("E5001"):
        box.post("/code/run", code="1")
    assert list(newest(server).execd.contexts) == ["default"]


@pytest.fixture
def docker_log(abx):
    """Before the engine starts, since providers get its PATH."""
    docker = abx.root / "bin/docker"
    docker.parent.mkdir()
    docker.write_text('#!/bin/sh\necho "$*" >>"$HOME/docker.log"\ncat >/dev/null\n')
    docker.chmod(0o755)
    abx.env["PATH"] = f"{docker.parent}:{abx.env['PATH']}"
    return abx.home / "docker.log"


def test_a_template_is_the_image_that_docker_has_pushed(abx, docker_log, server):
    (abx.work / "Dockerfile").write_text("FROM a\n")
    env = settings_of(server) | {"ABX_OPENSANDBOX_IMAGE_REPOSITORY": "registry.test/boxes"}
    result = abx.cli("provider", "prepare", "--name", "mine", "--dockerfile", "Dockerfile", "--quiet", env=env)
    assert result.returncode == 0, result.stderr
    image = result.stdout.strip()
    assert image.startswith("registry.test/boxes:abx-")
    assert docker_log.read_text() == f"build --tag {image} --file Dockerfile -\npush -- {image}\n"
    server.images.add(image)
    server.api.create(template="mine")
    assert newest(server).wish["image"] == {"uri": image}
    assert abx.cli("template", "rm", "mine", env=env).returncode == 0
    with fails("E2001"):
        server.api.create(template="mine")
