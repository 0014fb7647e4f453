"""The E2B gateway and the MCP server on other providers than `local`: a real Docker, and mocks of clouds."""

import pytest
from harness import procs
from harness.dockerd import BASE, Dockerd
from harness.gateway import FILES, SIZE, serve
from harness.mcp import Mcp
from mocks.fixtures import settings_of
from mocks.opensandbox import OpenSandbox


@pytest.fixture(scope="module")
def dockerd(root_with_peers):
    with Dockerd() as daemon:
        yield daemon


@pytest.fixture(params=[pytest.param("docker", marks=pytest.mark.peer), "e2b"])
def left_over(request, abx):
    """Choose a provider. Calling this gives what its backend holds."""
    if request.param == "e2b":
        mock = request.getfixturevalue("e2b")
        abx.env |= settings_of(mock)
        return lambda: list(mock.sandboxes)
    daemon = request.getfixturevalue("dockerd")
    abx.env |= {"ABX_PROVIDER": "docker", "DOCKER_HOST": daemon.host, "ABX_DOCKER_BASE_IMAGE": BASE}
    return daemon.containers


@pytest.fixture(params=["e2b", "opensandbox"])
def with_jupyter(request, abx, api):
    if request.param == "e2b":
        abx.env |= settings_of(request.getfixturevalue("e2b"))
        yield request.param
    else:
        with OpenSandbox() as mock:
            abx.env |= settings_of(mock) | {"ABX_OPENSANDBOX_DEFAULT_IMAGE": "opensandbox/code-interpreter:v1.1.0"}
            yield request.param


def test_the_gateway(abx, left_over):
    _, door = serve(abx)
    box = door.create()
    status, [written] = box.call("POST", "/files", b"text", path="d/é")
    assert (status, box.sh(f"cat {written['path']}")) == (200, "text")
    assert [entry["name"] for entry in box.unary(FILES + "ListDir", path="d")[1]["entries"]] == ["é"]
    terminal = box.start("stty size; exit 5", pty=SIZE)
    assert (terminal.finish(), terminal.output("pty")) == (5, b"17 91\r\n")
    assert [door.call("POST", f"/sandboxes/{box.id}/{verb}")[0] for verb in ("pause", "connect")] == [204, 201]
    assert box.call("GET", "/files", path="d/é") == (200, b"text")
    assert [door.call("DELETE", f"/sandboxes/{box.id}")[0] for _ in range(2)] == [204, 404]
    procs.until(lambda: left_over() == [])


def test_the_mcp_server(abx, left_over):
    (abx.work / "in").write_bytes(b"\0\xff")
    mcp = Mcp(abx, "--folder", ".")
    mcp.text("upload_file", local_path="in", remote_path="d/é")
    assert mcp.refusal("run_command", command="cat é é >out; echo $A; exit 3", cwd="~/d", env={"A": "b"}) == (
        "b\n[exit code 3]"
    )
    mcp.text("download_file", remote_path="d/out")
    assert (abx.work / "out").read_bytes() == b"\0\xff" * 2
    task = mcp.record("start_task", command="exec sleep 987")["task_id"]
    assert mcp.text("cancel_task", task_id=task) == "[cancelled]"
    assert (len(left_over()), mcp.close()) == (1, 0)
    procs.until(lambda: left_over() == [])


def test_the_gateway_with_a_lesser_user_and_busybox(abx, dockerd):
    _, door = serve(abx, "--provider", "docker", "--template", BASE, env={"DOCKER_HOST": dockerd.host})
    box = door.create()
    app = box.acting_as("app")
    assert app.call("POST", "/files", b"text", path="d/a")[1][0]["path"] == "/home/app/d/a"
    assert [entry["owner"] for entry in app.unary(FILES + "ListDir", path="d")[1]["entries"]] == ["app"]
    assert app.call("GET", "/files", path="d/a") == (200, b"text")
    assert app.call("POST", "/files", b"x", path="/etc/a")[0] == 403
    terminal = app.start("true", pty=SIZE)
    assert terminal.finish() == "unimplemented" and "util-linux" in terminal.error["message"]
    door.call("DELETE", f"/sandboxes/{box.id}")
    procs.until(lambda: dockerd.containers() == [])


def test_the_gateway_runs_code_in_a_cloud(abx, with_jupyter):
    box = serve(abx)[1].create()
    assert box.execute("6 * 7")[1]["text"] == "42"
    *_, output, error, _ = box.execute("1 / 0")
    if with_jupyter == "e2b":
        assert (error["name"], error["value"]) == ("ZeroDivisionError", "division by zero")
    else:
        assert error["name"] == "ExitCode" and "ZeroDivisionError" in output["text"]


def test_cancelled_code_in_a_cloud_keeps_its_variables(abx, with_jupyter):
    mcp = Mcp(abx)
    call = mcp.start("run_code", code="import time; x = 1; open('begun', 'w').close(); time.sleep(999)", timeout=999)
    procs.until(lambda: not mcp.call("read_file", path="begun").failed)
    mcp.cancel(call)
    procs.until(lambda: mcp.call("run_code", code="x").text == "[value]\n1")
    assert mcp.close() == 0
