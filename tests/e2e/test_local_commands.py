"""Commands in a `local` sandbox: their output, their input and their end."""

import base64
import hashlib
import random

import pytest
from harness import procs
from harness.client import fails
from harness.procs import MIB, background, until

pytestmark = pytest.mark.each_user

COUNT_SLEEPERS = "cat /proc/[0-9]*/comm 2> /dev/null | grep -c ^sleep || true"
THREE_SLEEPERS = "setsid sleep 600 & (setsid sleep 600 &); echo ready; trap '' TERM; sleep 600"


def sleepers(box):
    return int(box.sh(COUNT_SLEEPERS))


def test_streams_stay_apart(box):
    script = "echo out > /dev/stdout; echo err > /dev/stderr; exit 3"
    result, stream = box.run(script), box.stream(script)
    assert (result["exit_code"], result["stdout"], result["stderr"]) == (3, "out\n", "err\n")
    assert (stream.finish(), stream.text(), stream.text("stderr")) == (3, "out\n", "err\n")
    assert stream.chunks[0] == {"type": "stdout", "data": "", "exit_code": None, "pid": stream.pid, "timestamp": None}
    assert stream.pid > 0


def test_a_split_character_arrives_whole(box):
    stream = box.stream(r"printf 'a\342\202'; read -r _; printf '\254\342\200\250\377\0b\342'", stdin=True)
    stream.await_text("a")
    box.post(f"/processes/{stream.pid}/stdin", data="\n")
    assert (stream.finish(), stream.text()) == (0, "a€\u2028\ufffd\0b\ufffd")


def test_base64_keeps_every_byte(box):
    content = random.Random(1).randbytes(MIB + 1)
    box.write("blob", content)
    stream = box.stream("cat blob; cat blob >&2", encoding="base64")
    assert stream.finish() == 0
    assert stream.decoded() == stream.decoded("stderr") == content
    assert base64.b64decode(box.sh("cat blob", encoding="base64")) == content


def test_the_environment_is_layered(api):
    box = api.create(envs={"A": "sandbox", "B": "sandbox", "LANG": "C"})
    lines = box.post("/commands/run", cmd="env", env={"B": "$(command) 'é'"})["stdout"].splitlines()
    environment = dict(line.split("=", 1) for line in lines)
    assert "/usr/bin" in environment.pop("PATH").split(":")
    user = {"HOME": "/home/user", "USER": "user", "LOGNAME": "user"}
    assert environment == {**user, "LANG": "C", "A": "sandbox", "B": "$(command) 'é'"}


def test_user_folder_and_arguments(box):
    assert box.sh("id -u; pwd; umask").split() == ["1000", "/home/user", "0022"]
    assert box.sh("pwd", cwd="/tmp") == "/tmp\n"
    assert [box.sh("pwd", cwd=folder) for folder in ("~", "~/..")] == ["/home/user\n", "/home\n"]
    words = ["a b", "", "$HOME", "*", "'", "\n"]
    assert box.post("/commands/run", cmd="printf", args=["%s|", *words])["stdout"] == "|".join([*words, ""])
    with fails(None, "/absent"):
        box.run("pwd", cwd="/absent")


def test_a_program_is_found_in_the_commands_path(box):
    box.write("bin/mine", b"#!/bin/sh\necho mine\n", mode="755")
    assert box.post("/commands/run", cmd="mine", env={"PATH": "/home/user/bin"})["stdout"] == "mine\n"


def test_deaths(box):
    assert [box.run(f"kill -{name} $$")["exit_code"] for name in ("KILL", "TERM", "INT", "PIPE")] == [
        137,
        143,
        130,
        141,
    ]
    for program, code in ("no-such-program", 127), ("/etc/passwd", 126):
        result = box.post("/commands/run", cmd=program)
        assert result["exit_code"] == code
        assert program in result["stderr"]


def test_a_background_job_lives_on_and_may_keep_writing(box):
    assert box.sh("mkfifo go; (cat go; head -c 9000000 /dev/zero && touch wrote) & echo done") == "done\n"
    box.sh("echo > go")
    until(lambda: box.exists("wrote"))


def test_a_command_ends_though_its_background_job_never_pauses(box):
    assert box.run("yes >&2 & echo done")["stdout"] == "done\n"


def test_stdin_is_at_its_end_unless_asked_for(box):
    assert box.sh("cat") == ""
    stream = box.stream("sleep 600")
    with fails(None, "stdin"):
        box.post(f"/processes/{stream.pid}/stdin", data="x")


def test_stdin_can_be_written_and_closed(box):
    bulk = random.Random(2).randbytes(20 * MIB)
    stream = box.stream("sha256sum < /dev/stdin", stdin=True)
    route = f"/processes/{stream.pid}/stdin"
    box.post(route, data="é\0")
    box.post(route, data="/wA=", encoding="base64")
    box.call("PUT", route, bulk)
    box.post(route, close=True)
    assert stream.finish() == 0
    assert stream.text().split()[0] == hashlib.sha256("é\0".encode() + b"\xff\0" + bulk).hexdigest()


def test_input_that_is_never_read_is_an_error(box):
    stream = box.stream("head -c 1", stdin=True)
    with fails(None):
        box.call("PUT", f"/processes/{stream.pid}/stdin", bytes(9 * MIB), close="true")
    assert stream.finish() == 0


def test_a_timeout_kills_the_whole_tree_and_keeps_the_output(box):
    box.sh("sleep 600 &")
    stream = box.stream(THREE_SLEEPERS, timeout=2)
    with fails("E3001", status=500) as error:
        box.run(THREE_SLEEPERS, timeout=2)
    with fails("E3001"):
        stream.finish()
    assert error["stdout"] == stream.text() == "ready\n"
    until(lambda: sleepers(box) == 1)


@pytest.mark.parametrize("name", ["KILL", "STOP"])
def test_a_command_that_signals_its_parent_at_once_is_still_reported(box, name):
    for _ in range(50):
        assert box.sh(f"kill -{name} $PPID; echo ran") == "ran\n"


def test_a_command_outlives_its_client_but_not_its_timeout(box):
    box.stream("sleep 600", timeout=1).close()
    lasting = box.stream("read -r _; head -c 9000000 /dev/zero; touch finished", stdin=True, timeout=0)
    lasting.close()
    until(lambda: [process["pid"] for process in box.get("/processes")["processes"]] == [lasting.pid])
    box.post(f"/processes/{lasting.pid}/stdin", data="\n")
    until(lambda: box.exists("finished"))


def test_list_signal_and_kill(box):
    polite, stubborn = box.stream("", cmd="cat", args=["-u"], stdin=True), box.stream(THREE_SLEEPERS)
    until(lambda: sleepers(box) == 3)
    listed = {process["pid"]: process for process in box.get("/processes")["processes"]}
    assert listed[polite.pid] == {"pid": polite.pid, "command": "cat -u", "status": "running"}
    box.post(f"/processes/{polite.pid}/signal")
    box.delete(f"/processes/{stubborn.pid}")
    assert (polite.finish(), stubborn.finish()) == (143, 137)
    until(lambda: sleepers(box) == 0)
    for pid in 1, 99999, "tag":
        with fails(None):
            box.post(f"/processes/{pid}/signal", signal=9)


def test_orphans_are_reaped(box):
    box.sh("for i in 1 2 3; do (true &); setsid true & done")
    until(lambda: "zombie" not in box.run("grep -h ^State /proc/[0-9]*/status")["stdout"])


def test_many_commands_at_once(box):
    runs = [background(box.sh, f"seq {n} 20000") for n in range(24)]
    assert [run.result().split() for run in runs] == [list(map(str, range(n, 20001))) for n in range(24)]


def test_an_ended_command_is_replayed_from_any_event(box):
    live = box.stream("echo one; read -r _; echo two; echo err >&2; exit 4", stdin=True).await_text("one\n")
    middle = live.last_id
    box.post(f"/processes/{live.pid}/stdin", data="\n")
    live.finish()
    for last_id, text in (None, "one\ntwo\n"), (middle, "two\n"):
        replay = box.attach(live.pid, last_id)
        assert (replay.finish(), replay.text(), replay.text("stderr")) == (4, text, "err\n")
    with fails("ValueError", "Last-Event-ID"):
        box.attach(live.pid, "nonsense")
    with fails(None, "99999", status=404):
        box.attach(99999)


def test_replay_reports_what_is_no_longer_kept(box):
    live = box.stream("seq 500000")
    live.finish()
    replay = box.attach(live.pid, encoding="base64")
    gap = next(replay)
    assert (gap["type"], gap["stderr_bytes"], replay.finish()) == ("gap", 0, 0)
    assert 0 < gap["stdout_bytes"] <= len(live.text()) - MIB
    assert replay.decoded() == live.text()[gap["stdout_bytes"] :].encode()


def test_run_keeps_8_mib_and_says_truncated(box):
    for size, truncated in (8 * MIB, False), (8 * MIB + 1, True), (64 * MIB, True):
        result = box.run(f"yes | head -c {size}; echo err >&2; exit 5")
        assert (len(result["stdout"]), result["truncated"]) == (8 * MIB, truncated)
        assert (result["stderr"], result["exit_code"]) == ("err\n", 5)


def test_a_stalled_reader_slows_its_command_and_no_other(abx, box):
    box.sh("touch progress")
    before = procs.peak_memory(abx.engine_pid())
    stream = box.stream(f"for i in $(seq 64); do yes {'x' * 1023} | head -c {MIB}; printf . >> progress; done")
    assert procs.settled(lambda: len(box.read("progress"))) < 32
    assert box.sh("echo free") == "free\n"
    assert sum(len(chunk["data"]) for chunk in stream) == 64 * MIB
    assert procs.peak_memory(abx.engine_pid()) - before < 16 * MIB


def test_an_unread_result_outlasts_later_commands(box):
    stream = box.stream("until [ -e go ]; do sleep .02; done; echo important; exit 3")
    stream.close()
    procs.settled(lambda: box.sh("ls /proc | wc -l"))
    box.sh(f"touch go; while kill -0 {stream.pid} 2> /dev/null; do sleep .02; done")
    for _ in range(80):
        box.run("true")
    replay = box.attach(stream.pid)
    assert (replay.finish(), replay.text()) == (3, "important\n")


def parent_of_a_command(box):
    return box.sh("echo $PPID")


def test_a_reaper_that_serves_again_keeps_nothing_of_the_command_before(box):
    until(lambda: parent_of_a_command(box) == parent_of_a_command(box))
    look = "env | sort; pwd; id; umask; ulimit -a; ls /proc/self/fd; grep Sig[BIP] /proc/self/status"
    before = box.sh(look)
    box.run("umask 0; ulimit -n 9; kill -TERM $PPID; kill -STOP $PPID", env={"LEFT": "over"}, cwd="/tmp")
    assert box.sh(look) == before


def test_a_timeout_spares_the_background_job_of_an_earlier_command(box):
    box.sh("sleep 600 &")
    for _ in range(2):
        with fails("E3001"):
            box.sh("sleep 600", timeout=1)
    until(lambda: sleepers(box) == 1)


def test_commands_go_on_after_one_has_killed_all_that_it_may(box):
    for _ in range(30):
        box.run("kill -9 -1")
        assert box.sh("echo alive") == "alive\n"
