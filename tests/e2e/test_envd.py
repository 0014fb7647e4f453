"""The envd client, where it has more to do than the contract suite asks."""

import base64
import io
import json
import re
import signal
import tarfile
from pathlib import Path

import pytest
from harness import procs
from harness.client import fails
from mocks.connect import envelope
from mocks.envd import Envd
from mocks.fixtures import settings_of


@pytest.fixture
def remote(e2b):
    return e2b.api.create()


def test_a_command_costs_one_request_on_a_kept_connection(e2b, remote):
    e2b.requests.clear()
    assert [remote.sh(f"echo {n}") for n in range(5)] == [f"{n}\n" for n in range(5)]
    assert [each.path for each in e2b.requests] == ["/process.Process/Start"] * 5
    assert len({each.peer for each in e2b.requests}) <= 2  # a late last chunk costs a connection


def test_the_wrapper_stays_out_of_the_commands_way(remote):
    assert remote.post("/commands/run", cmd="pgrep", args=["-f", "a-word-of-this-test"])["exit_code"] == 1
    assert re.findall(r"(?m)^ABX_\w+", remote.sh("env")) == ["ABX_COMMAND"]
    assert remote.post("/commands/run", cmd="/bin/echo", args=["hi"], env={"PATH": "/none"})["stdout"] == "hi\n"
    assert remote.post("/commands/run", cmd="run", args=["0"])["exit_code"] == 127
    assert remote.run("kill -SEGV $$")["stderr"] == ""


def test_arguments_beyond_one_variables_room_arrive(remote):
    words = [f"it's {n} " + "x" * 1000 for n in range(300)]
    assert remote.post("/commands/run", cmd="printf", args=["%s\n", *words])["stdout"].splitlines() == words


@pytest.mark.parametrize("size", [32768 - 29, 32768 - 28, 32768 - 5, 32767, 32768])
def test_a_mark_that_a_read_cuts_is_still_found(e2b, remote, size):
    """The mock reads nothing until the command is over, so its first read ends inside the mark."""
    script = f"head -c {size - 1} /dev/zero; printf '\\301'; sleep 60 &"
    e2b.sandboxes[remote.id].servers[49983].reads_late = True
    assert base64.b64decode(remote.sh(script, encoding="base64")) == bytes(size - 1) + b"\xc1"


def test_what_only_looks_like_a_mark_is_not_held_for_ever(remote, monkeypatch):
    monkeypatch.setattr(Envd, "second", 0.01)
    remote.write("block", bytes(2047) + b"\xc1")
    stream = remote.stream("cat block; read -r line", stdin=True, encoding="base64")
    while len(stream.decoded()) < 2048:
        next(stream)
    remote.post(f"/processes/{stream.pid}/stdin", data="\n")
    assert stream.finish() == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGUSR1, signal.SIGHUP])
def test_any_signal_reaches_the_command(remote, number):
    stream = remote.stream(f"trap 'exit 9' {int(number)}; echo ready; while sleep 0.05; do :; done").await_text("ready")
    remote.post(f"/processes/{stream.pid}/signal", signal=number)
    assert stream.finish() == 9


def test_a_kill_finds_a_command_that_has_dropped_its_environment(remote):
    script = "sleep 60 & echo $! >child; echo ready; wait"
    stream = remote.stream(f"exec env -i /bin/sh -c '{script}'").await_text("ready")
    remote.delete(f"/processes/{stream.pid}")
    assert stream.finish() == 137
    assert remote.sh("grep -c . /proc/$(cat child)/cmdline 2>/dev/null; true") in ("", "0\n")


def test_a_timeout_is_enforced_while_no_engine_runs(abx, remote):
    remote.stream("echo $$ >pid; echo ready; exec sleep 60", timeout=2).await_text("ready")
    abx.stop(signal.SIGKILL)
    abx.start()
    procs.until(lambda: remote.run("kill -0 $(cat pid)")["exit_code"] != 0)


def test_variables_that_a_shell_would_drop_arrive(remote):
    odd = {"a.b": "it's", "-x": "2", "IFS": ":"}
    lines = remote.post("/commands/run", cmd="env", args=[], env=odd)["stdout"].splitlines()
    assert {f"{name}={value}" for name, value in odd.items()} <= set(lines)


def test_a_command_that_signals_its_own_group_keeps_its_exit_code(remote):
    assert remote.sh('trap "" TERM; kill 0; echo alive') == "alive\n"


def test_a_timeout_is_enforced_when_the_command_kills_its_watchdog(remote):
    script = "for p in $(pgrep -P $PPID); do [ $p = $$ ] || kill -KILL $p; done; echo alone; sleep 60"
    with fails("E3001") as error:
        remote.run(script, timeout=1)
    assert error["stdout"] == "alone\n"


def test_a_signal_to_a_command_whose_output_is_still_unread_is_answered(e2b, remote):
    """The command fills its pipe exactly, so its wrapper cannot write the mark."""
    envd = e2b.sandboxes[remote.id].servers[49983]
    envd.reads_late = True
    stream = remote.stream("head -c 65536 /dev/zero; echo $$ >pid")
    pid_file = envd.machine.home / "pid"
    procs.until(lambda: pid_file.exists() and pid_file.read_text() and not procs.status(int(pid_file.read_text())))
    with fails("E8005", "has ended"):
        remote.post(f"/processes/{stream.pid}/signal", signal=15)


def test_the_list_shows_commands_and_not_their_leftovers(remote):
    remote.sh("sleep 60 &")
    stream = remote.stream("echo ready; sleep 60").await_text("ready")
    wanted = {"pid": stream.pid, "command": "sh -c 'echo ready; sleep 60'", "status": "running"}
    assert remote.get("/processes")["processes"] == [wanted]
    with fails("E8005"):
        remote.delete("/processes/999999")
    with fails("E3002", "stdin"):
        remote.post(f"/processes/{stream.pid}/stdin", data="x")


def test_an_old_envd_is_told_the_user_and_says_what_it_lacks(e2b):
    e2b.envd_version = (0, 2, 0)
    remote = e2b.api.create()
    remote.write("note", b"kept")
    assert remote.sh("cat; cat note; echo $USER") == "keptuser\n"
    stream = remote.stream("cat", stdin=True)
    with fails("E8004", "0.5.2"):
        remote.post(f"/processes/{stream.pid}/stdin", close=True)


def test_a_command_runs_as_the_named_user(remote):
    assert remote.sh("echo $USER", user="root") == "root\n"
    for name in "nobody-here", "root:x":
        with fails("ValueError", name):
            remote.run("true", user=name)


def test_an_upload_keeps_the_mode_and_goes_through_a_symlink(remote):
    remote.sh("echo old >real; chmod 751 real; ln -s real link")
    remote.write("link", b"new")
    assert (
        remote.sh("stat -c '%a %F' real link; cat real; ls -A")
        == "751 regular file\n777 symbolic link\nnewlink\nreal\n"
    )


def test_file_errors_keep_their_kind(remote):
    remote.sh("mkdir -p folder/inner; : >file; ln -s nowhere dangling")
    for path in "folder", "folder/", "file/below", "~":
        with fails("E4000", status=400):
            remote.write(path, b"x")
    for path in "none", "dangling":
        with fails("E4001"):
            remote.read(path)
    with fails("E4000", status=400):
        remote.post("/files/mkdir", path="file")
    with fails("E4000", status=400):
        remote.names("file")
    with fails("E4001"):
        remote.post("/files/move", source="none", destination="other")
    for path in ".", "~", "~/", "folder/..":
        with fails("ValueError"):
            remote.delete("/files", path=path)
    remote.post("/files/mkdir", path="folder")
    assert not remote.exists("file/below")
    assert remote.names(".", depth=2) == ["dangling", "file", "folder", "inner"]


def test_archives_keep_modes_and_links_and_a_bad_one_leaves_nothing(remote):
    remote.sh("mkdir tree; echo hi >tree/run; chmod 775 tree/run; ln -s run tree/link")
    archive = remote.read("tree", "archive")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert sorted(tar.getnames()) == [".", "./link", "./run"]
    remote.write("copy", archive, "archive")
    assert remote.sh("stat -c %a copy/run; readlink copy/link; ls -A copy") == "775\nrun\nlink\nrun\n"
    with fails("E4000", "tar"):
        remote.write("bad", b"no archive" * 200, "archive")
    assert remote.names("bad") == []


def test_the_cli_copies_a_folder_both_ways(abx, e2b):
    (abx.work / "in/deep").mkdir(parents=True)
    (abx.work / "in/deep/leaf").write_text("leaf")
    result = abx.cli(
        "run", "--upload", "in:in", "--download", "out", "--", "cp", "-r", "in", "out", env=settings_of(e2b)
    )
    assert result.returncode == 0, result.stderr
    assert (abx.work / "out/deep/leaf").read_text() == "leaf"


def test_a_watch_hides_an_uploads_draft_and_ends_with_its_folder(remote):
    remote.post("/files/mkdir", path="seen")
    watch = remote.watch("seen")
    remote.write("seen/new", b"x")
    remote.delete("/files", path="seen")
    events = [(event["type"], Path(event["path"]).name) for event in watch]
    assert events == [("created", "new"), ("deleted", "new"), ("deleted", "seen")]


def test_code_gives_pictures_as_files_and_plain_tracebacks(remote):
    code = "class P:\n  def _repr_png_(self): return 'iVBORw=='\n  def __repr__(self): return 'plot'\nP()"
    result = remote.post("/code/run", code=code)
    (figure,) = result["output_files"]
    content = Path(figure["path"]).read_bytes()
    Path(figure["path"]).unlink()
    assert (result["text"], figure["mime_type"], content) == ("plot", "image/png", b"\x89PNG")
    stderr = remote.post("/code/run", code="1 / 0")["stderr"]
    assert "ZeroDivisionError" in stderr and "\x1b" not in stderr and "[0" not in stderr
    assert [each["contextId"] for each in remote.get("/code/contexts")["contexts"]] == ["default"]


def test_code_that_fails_says_how(e2b, remote):
    result = remote.post("/code/run", code="import os; os._exit(1)", mode="default-context")
    assert (result["exit_code"], result["state_lost"]) == (1, True)
    with fails("E8005", "none"):
        remote.post("/code/run", code="1", context_id="none")
    del e2b.sandboxes[remote.id].servers[49999]
    with fails("E8000", "port is not open") as error:
        remote.post("/code/run", code="1", mode="default-context")
    assert "code-interpreter-v1" in error["suggestion"]
    assert not e2b.seen("Process/Start")


@pytest.mark.parametrize(
    ("end", "code"),
    [
        ({"exited": True}, 0),
        ({"status": "exited"}, 0),
        ({"exit_code": 4}, 4),
        ({"status": "exit status 5"}, 5),
        ({"exitCode": -1, "status": "signal: killed"}, 137),
        ({"exitCode": -1, "status": "signal: segmentation fault (core dumped)"}, 139),
        ({}, None),
        ({"exitCode": -1, "error": "lost"}, None),
    ],
    ids=json.dumps,
)
def test_an_end_event_is_never_taken_for_success_by_default(e2b, remote, end, code):
    events = [{"event": {"start": {"pid": 7}}}, {"event": {"end": end}}]
    e2b.misbehave("Start", body=b"".join(map(envelope, events)) + envelope({}, 2))
    if code is None:
        with fails("E3000", "how the process ended"):
            remote.run("true")
    else:
        assert remote.run("true")["exit_code"] == code
