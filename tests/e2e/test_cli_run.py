"""abx run."""

import json
import os
import pty
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import procs

STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
SEQUENCE = "".join(f"{n}\n" for n in range(1, 100001)).encode()


def default_signals():
    """A test run in the background of a shell inherits SIGINT ignored."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def crash(abx, victim):
    engine = abx.engine_pid()
    (provider,) = procs.children(engine)
    procs.kill(engine if victim == "engine" else provider)


@pytest.mark.each_user
def test_streams_are_exact_and_the_sandbox_goes(abx):
    data = random.randbytes(5 * procs.MIB)
    done = abx.cli("run", "--", "sh", "-c", r"cat; printf '\377\0' >&2; exit 7", input=data)
    assert (done.returncode, done.stderr) == (7, b"\xff\0")
    assert done.stdout == data
    assert abx.api.ids() == []


@pytest.mark.parametrize(
    ("words", "output"),
    [
        (["echo a | tr a b"], "b\n"),
        (["printf %s- 'a b' $HOME"], "a b-$HOME-"),
        (["printf", "%s-", "a | b", "", "--json", "--"], "a | b----json----"),
    ],
)
def test_one_word_is_a_command_line_and_several_are_an_argv(abx, words, output):
    assert abx.cli("run", "--", *words).stdout == output


def test_input_may_pause_and_need_not_be_read(abx):
    run = abx.popen("run", "--", "sh", "-c", "read a; echo $a; read b; echo $b", stdin=subprocess.PIPE, bufsize=0)
    for line in b"one\n", b"two\n":
        procs.settled(run.poll)
        run.stdin.write(line)
        assert run.stdout.readline() == line
    assert run.wait() == 0

    endless = abx.spawn(["yes"])
    done = abx.cli("run", "--", "sh", "-c", "head -n1; exec <&-; sleep 0.2; echo end", stdin=endless.stdout)
    assert (done.returncode, done.stdout, done.stderr) == (0, "y\nend\n", "")


def test_a_background_job_leaves_the_terminal_alone(abx):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"for the shell\n")
    script = 'abx run -- sleep 0.2 & wait $!; echo "status $?"; read line; echo "$line"'
    shell = abx.spawn(["setsid", "--ctty", "bash", "-mc", script], stdin=terminal, stderr=terminal)
    assert shell.communicate(timeout=procs.PATIENCE_S)[0] == b"status 0\nfor the shell\n"
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_signal_deletes_the_sandbox_even_while_stdout_is_blocked(abx, number):
    run = abx.popen("run", "--", "yes", preexec_fn=default_signals)
    run.stdout.readline()
    procs.settled(Path(f"/proc/{run.pid}/io").read_text)
    run.send_signal(number)
    run.send_signal(number)
    assert (run.wait(), run.stderr.read()) == (-number, b"")
    assert abx.api.ids() == []


@pytest.mark.parametrize("method", ["sandbox.create", "files.write"])
def test_a_signal_during_set_up_deletes_the_sandbox(abx, plugin, method):
    plugin.on(method, "hold(); result = usual()")
    (abx.work / "file").touch()
    run = abx.popen("--provider", "demo", "run", "-u", "file", "--", "true", preexec_fn=default_signals)
    plugin.await_call(method)
    run.send_signal(signal.SIGINT)
    plugin.release()
    assert run.wait() == -signal.SIGINT
    assert len(plugin.calls("sandbox.kill")) == 1
    assert plugin.calls("exec.start") == []


def test_a_signal_does_not_wait_for_a_slow_create(abx, plugin):
    plugin.on("sandbox.create", "hold(); result = usual()")
    run = abx.popen("--provider", "demo", "run", "--", "true", preexec_fn=default_signals)
    plugin.await_call("sandbox.create")
    run.terminate()
    assert run.wait() == -signal.SIGTERM
    plugin.release()
    plugin.await_call("sandbox.kill")


def test_a_closed_stdout_ends_it_quietly(abx):
    run = abx.popen("run", "--download", "made", "--", "touch made; yes")
    run.stdout.readline()
    run.stdout.close()
    assert (run.wait(), run.stderr.read()) == (141, b"")
    assert (abx.work / "made").exists()
    assert abx.api.ids() == []


def test_a_full_disk_is_an_error(abx):
    with open("/dev/full", "w") as full:
        done = abx.cli("run", "--", "echo", "hi", stdout=full)
    assert done.returncode == 1
    assert "cannot write to stdout: No space left" in done.stderr


def test_the_lease_is_renewed_while_stdout_is_blocked_and_lapses_after_sigkill(abx, api):
    run = abx.popen("run", "--lease", "2", "--", "yes")
    run.stdout.readline()
    box, ends = api.sandbox(*api.ids()), set()
    procs.until(lambda: ends.add(box.get()["end_at"]) or len(ends) > 2)
    run.kill()
    procs.until(lambda: api.ids() == [])


def test_uploads_and_downloads_surround_a_command_that_times_out(abx):
    (abx.work / "project/lib").mkdir(parents=True)
    for name in "project/lib/a", "b:c", "d":
        (abx.work / name).write_text(f"{name}\n")
    script = "mkdir out; cat lib/a b:c /tmp/e | tee out/all > all; echo more >> lib/a && echo $WORD; sleep 60"
    flags = ["-u", "project", "-u", "b:c", "-u", "d:/tmp/e", "-d", "absent", "-d", "out", "-d", "/home/user/all"]
    done = abx.cli("run", *flags, "-e", "WORD=a=b", "--timeout", "1", "--", script)
    assert (done.returncode, done.stdout) == (5, "a=b\n")
    assert "[E3001]" in done.stderr
    assert "download absent" in done.stderr
    assert (abx.work / "out/all").read_text() == (abx.work / "all").read_text() == "project/lib/a\nb:c\nd\n"
    assert abx.api.ids() == []


def test_a_missing_path_is_a_failure(abx):
    assert abx.cli("run", "--upload", "absent", "--", "true").returncode == 4
    assert abx.engine_pid() is None
    assert abx.cli("run", "--download", "absent", "--", "true").returncode == 4
    assert abx.cli("run", "--download", "absent", "--", "exit 9;").returncode == 9


def test_a_download_never_follows_a_symlink_from_an_earlier_one(abx):
    (abx.home / "canary").mkdir()
    abx.cli("run", "-d", ".", "--", "ln", "-s", abx.home / "canary", "out")
    done = abx.cli("run", "-d", "out", "--", "mkdir out && touch out/planted")
    assert done.returncode == 1
    assert "a symlink has that name" in done.stderr
    assert list((abx.home / "canary").iterdir()) == []


def test_keep_leaves_it_for_an_hour(abx):
    done = abx.cli("run", "--keep", "--json", "--", "echo hi | tee note")
    result = json.loads(done.stdout)
    assert (result["stdout"], result["exit_code"]) == ("hi\n", 0)
    assert re.findall(r"local:(\S+)", done.stderr) == [result["sandbox_id"]]
    box = abx.api.sandbox(result["sandbox_id"])
    assert box.read("note") == b"hi\n"
    assert box.get()["timeout"] >= 3600


@pytest.mark.parametrize("victim", ["engine", "provider"])
def test_output_and_input_go_on_after_a_crash(abx, victim):
    script = "echo once >> runs; seq 50000; read line; seq 50001 100000; cat runs >&2; exit $line"
    run = abx.popen("run", "--", script, stdin=subprocess.PIPE)
    start = run.stdout.read(1000)
    crash(abx, victim)
    start += run.stdout.read(SEQUENCE.index(b"50001") - len(start))
    procs.until(lambda: (abx.state / "engine.log").read_text().count("start provider=local") > 1)
    run.stdin.write(b"3\n")
    run.stdin.close()
    assert start + run.stdout.read() == SEQUENCE
    assert (run.wait(), run.stderr.read()) == (3, b"once\n")
    assert abx.api.ids() == []


@pytest.mark.parametrize("victim", ["engine", "provider"])
def test_input_lost_in_a_crash_stops_the_command_without_an_end_of_file(abx, victim):
    script = "head -c 9000000 >/dev/null; echo fed; cat >/dev/null; echo whole"
    with open("/dev/zero") as zeros:
        run = abx.popen("run", "--", script, stdin=zeros)
    run.stdout.readline()
    crash(abx, victim)
    assert (run.wait(), run.stdout.read()) == (1, b"")
    assert b"stdin could not be forwarded whole" in run.stderr.read()
    assert abx.api.ids() == []


def test_output_lost_in_a_crash_is_reported(abx, api):
    run = abx.popen("run", "--", "echo ready; until [ -e go ]; do sleep 0.01; done; head -c 3000000 /dev/zero; >done")
    run.stdout.readline()
    run.send_signal(signal.SIGSTOP)
    abx.stop(signal.SIGKILL)
    abx.start()
    box = api.sandbox(*api.ids())
    box.write("go", b"")
    procs.until(lambda: box.exists("done"))
    run.send_signal(signal.SIGCONT)
    received = len(run.stdout.read())
    assert run.wait() == 1
    assert f"output is missing here: {3000000 - received} bytes of stdout".encode() in run.stderr.read()


@pytest.mark.parametrize("features", [["exec.run"], ["exec.run", "exec.stream"]])
def test_a_plain_provider_runs_it_and_unsent_input_is_mentioned(abx, features):
    demo = abx.install(features=["sandbox.lifecycle", *features])
    done = abx.cli("--provider", "demo", "run", "--", "cat; echo hi; exit 3", input="data")
    assert (done.returncode, done.stdout) == (3, "hi\n")
    assert "cannot forward stdin" in done.stderr
    assert abx.cli("--provider", "demo", "run", "--", "true").stderr == ""
    assert demo.api.ids() == []


def test_a_command_is_never_run_again(abx, plugin):
    plugin.on("exec.start", "os._exit(1)")
    done = abx.cli("--provider", "demo", "run", "--", "true")
    assert (done.returncode, done.stderr[:7]) == (1, "[E8021]")
    assert len(plugin.calls("exec.start")) == 1
    assert plugin.api.ids() == []


def test_several_lines_are_several_commands(abx):
    assert abx.cli("run", "--", "echo a\necho b").stdout == "a\nb\n"


def test_one_unreadable_file_costs_no_other(abx):
    done = abx.cli("run", "--download", "out", "--", "mkdir out; cd out; echo 1 > a; touch b; chmod 0 b; echo 3 > c")
    assert (done.returncode, "[E4002]" in done.stderr, "cannot read b" in done.stderr) == (1, True, True)
    assert {path.name: path.read_text() for path in (abx.work / "out").iterdir()} == {"a": "1\n", "c": "3\n"}
    [kept] = abx.api.ids()
    assert kept in done.stderr
