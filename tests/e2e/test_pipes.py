"""The byte pipes, against a provider that is not built on libepp and that may lie."""

import os
import random
import shutil
import signal
from http.client import IncompleteRead
from pathlib import Path

import pytest
from harness.client import ApiError, fails
from harness.procs import MIB, background, settled, status, until
from harness.scripted import PIPES


@pytest.fixture
def piped(abx, api):
    return abx.install(extensions=PIPES)


@pytest.fixture
def box(piped):
    return piped.api.create()


def pipe_paths(piped):
    return [Path(path) for call in piped.calls() for path in call["params"].get("pipes", {}).values()]


@pytest.mark.parametrize("size", [0, 1, 9 * MIB])
def test_a_file_round_trips(piped, box, size):
    content = random.Random(size).randbytes(size)
    box.write("/a", content)
    assert box.read("/a") == content
    assert piped.calls("files.download")
    assert not any(path.exists() for path in pipe_paths(piped))


def test_a_command_round_trips(box):
    stream = box.stream("echo out; echo err >&2; exit 3")
    assert (stream.pid, stream.finish(), stream.text(), stream.text("stderr")) == (7, 3, "out\n", "err\n")


def test_only_pipes_that_are_vouched_closed_are_used_again(piped, box):
    for _ in range(2):
        box.sh("true")
    assert len(set(pipe_paths(piped))) == 4
    piped.on("exec.pipe", "result = {'exit_code': 0, 'bytes': emit(open_pipes(call, pid=7)) | {'closed': True}}")
    for _ in range(2):
        box.sh("true")
    assert len(set(pipe_paths(piped))) == 6
    shutil.rmtree(pipe_paths(piped)[0].parent)
    box.sh("true")


def test_pipes_are_private_and_go_when_the_call_is_refused(piped, box):
    piped.on("files.download", "hold(); raise Failure(-32002, sdk_code='E4001')")
    download = background(box.read, "/a")
    piped.await_call("files.download")
    (path,) = pipe_paths(piped)
    assert path.is_fifo()
    assert path.parent.stat().st_mode & 0o077 == 0
    piped.release()
    with fails("E4001", status=404):
        download.result()
    until(lambda: not path.exists())


def test_the_folder_of_pipes_goes_with_the_engine(abx, piped, box):
    box.sh("true")
    abx.stop()
    assert not pipe_paths(piped)[0].parent.exists()


@pytest.mark.parametrize(
    "script",
    [
        "emit(open_pipes(call), out=b'half'); result = {'bytes': {'out': 8}}",
        "emit(open_pipes(call), out=b'half'); result = {'bytes': {'out': 2}}",
        "emit(open_pipes(call), out=b'half'); result = {}",
        "result = {'bytes': emit(open_pipes(call, size=8), out=b'half')}",
        "result = {'bytes': emit(open_pipes(call, size=2), out=b'half')}",
        "emit(open_pipes(call, size=4), out=b'half'); raise Failure(-32000)",
        "emit(open_pipes(call), out=b'half'); os._exit(1)",
        "result = {'bytes': {'out': 4}}",
    ],
    ids=["over", "under", "no count", "size over", "size under", "error", "crash", "never opened"],
)
def test_a_broken_download_never_looks_complete(piped, box, script):
    piped.on("files.download", script)
    with pytest.raises((IncompleteRead, ConnectionError, ApiError)):
        box.read("/a")
    assert box.get("/running") == {"running": True}


def test_a_command_with_a_wrong_count_fails(piped, box):
    piped.on("exec.pipe", "emit(open_pipes(call, pid=1)); result = {'exit_code': 0, 'bytes': {'out': 0, 'err': 5}}")
    with fails("E8020"):
        box.run("")
    with fails("E8020"):
        box.stream("").finish()


def test_output_before_an_error_is_delivered(piped, box):
    piped.on("exec.pipe", "emit(open_pipes(call, pid=1), out=b'so far'); raise Failure(-32000, sdk_code='E3001')")
    stream = box.stream("")
    with fails("E3001"):
        stream.finish()
    assert stream.text() == "so far"


def test_a_command_ends_at_its_answer_though_a_pipe_stays_open(piped, box):
    script = """
        pipes = open_pipes(call, pid=1)
        os.dup(pipes["out"].fileno())
        result = {"exit_code": 0, "bytes": emit(pipes, out=b"all")}
    """
    piped.on("exec.pipe", script)
    assert box.sh("") == "all"


@pytest.mark.parametrize(
    "framing", [{"Content-Length": 9 * MIB}, {"Transfer-Encoding": "chunked"}], ids=["sized", "chunked"]
)
def test_a_broken_upload_is_cancelled_not_sent(abx, piped, box, framing):
    with box.begin("PUT", "/files/content", framing, path="/a") as sock:
        sock.sendall(b"900000\r\n" + bytes(MIB))
        upload = piped.await_call("files.upload")
        settled(lambda: status(abx.engine_pid())["voluntary_ctxt_switches"])
        os.kill(abx.engine_pid(), signal.SIGSTOP)  # so that it finds the last bytes and the hang-up together
        sock.sendall(b"last")
    os.kill(abx.engine_pid(), signal.SIGCONT)
    assert piped.await_call("$/cancel")["params"] == {"id": upload["id"]}
    assert not piped.calls("$/sent")
    assert not box.exists("/a")


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("raise Failure(-32000, sdk_code='E4002')", "E4002"),
        ("open_pipes(call)['in'].close(); raise Failure(-32000, sdk_code='E4002')", "E4002"),
        ("open_pipes(call)['in'].close(); result = {}", "E8020"),
        ("open_pipes(call); os._exit(1)", "E8021"),
    ],
    ids=["refused", "failed", "early success", "crash"],
)
def test_an_upload_that_is_not_read_fails(piped, box, script, code):
    piped.on("files.upload", script)
    with fails(code):
        box.write("/a", bytes(9 * MIB))


def test_a_reader_that_hangs_up_cancels_the_call(piped, box):
    piped.on("exec.pipe", "pipes = open_pipes(call, pid=1); hold()")
    box.stream("").close()
    assert piped.await_call("$/cancel")["params"] == {"id": piped.calls("exec.pipe")[0]["id"]}
