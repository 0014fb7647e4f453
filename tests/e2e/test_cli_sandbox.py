"""abx sandbox and its commands."""

import json
import os
import random
import signal
import subprocess
from functools import partial

import pytest
from harness import procs
from harness.scripted import PIPES

allow_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)


def as_json(abx, *args):
    done = abx.cli("--json", *args)
    assert done.returncode == 0, done.stdout
    return json.loads(done.stdout)


def create(abx, *args):
    return abx.cli("create", "--quiet", *args).stdout.strip()


@pytest.fixture
def ref(abx):
    return create(abx)


def test_create_list_info_kill(abx):
    created = as_json(abx, "sandbox", "create", "base", "-t", "90", "-m", "team=a", "-e", "WORD=hi")
    ref = f"local:{created['ID']}"
    assert created == {"ID": created["ID"], "Status": "running", "Template": "base", "URL": "", "provider": "local"}
    assert abx.cli("exec", ref, "--", "printenv", "WORD").stdout == "hi\n"
    info = as_json(abx, "info", ref)
    assert (info["Timeout"], info["Metadata"]) == (90, {"team": "a"})
    assert [line.split() for line in abx.cli("list").stdout.splitlines()][1][:3] == [ref, "base", "running"]

    assert as_json(abx, "kill", ref) == {"status": "success", "message": f"Killed {ref}"}
    assert as_json(abx, "kill", ref)["message"] == f"Nothing to kill: there is no sandbox {ref}"
    assert as_json(abx, "list")["status"] == "success"
    done = abx.cli("info", ref)
    assert (done.returncode, done.stderr[:7]) == (4, "[E2009]")


def test_a_cut_list_says_so_and_killing_all_needs_consent(abx):
    abx.leave_clouds_unconfigured()
    abx.install()
    refs = {create(abx), create(abx), create(abx, "--provider", "demo")}
    assert {f"{row['provider']}:{row['ID']}" for row in as_json(abx, "list", "--all-providers")} == refs
    cut = abx.cli("list", "--limit", "1")
    assert len(cut.stdout.splitlines()) == 2
    assert "raise --limit" in cut.stderr
    assert abx.cli("kill", "--all").returncode == 2
    assert abx.cli("kill", "--all", "--yes").stdout == "Killed 2 sandboxes\n"
    assert [row["provider"] for row in as_json(abx, "list", "--all-providers")] == ["demo"]


def test_limits_reach_the_provider_and_a_failed_upload_leaves_no_sandbox(abx, plugin):
    plugin.on("files.mkdir", "raise Failure(-32000, 'disk \\x1b[31mfull')")
    limits = ["--cpu", "2", "--memory", "512", "--disk", "900", "--gpu", "t4"]
    done = abx.cli("--provider", "demo", "create", *limits, "--upload", ".")
    assert [plugin.params("sandbox.create")[key] for key in ("cpu", "memory", "disk", "gpu")] == [2, 512, 900, "t4"]
    assert done.returncode == 1
    assert "disk full" in done.stderr
    assert plugin.api.ids() == []


def test_pause_and_resume(abx):
    demo = abx.install(features=["sandbox.lifecycle", "sandbox.pause"])
    ref = create(abx, "--provider", "demo")
    for verb in "pause", "resume":
        demo.on(f"sandbox.{verb}", "result = {}")
        assert abx.cli("sandbox", verb, ref).returncode == 0
        assert f"demo:{demo.params(f'sandbox.{verb}')['sandbox_id']}" == ref


def test_exec(abx, ref):
    assert abx.cli("exec", ref, "--cwd", "/tmp", "--", "pwd; cat", input="fed").stdout == "/tmp\nfed"
    assert abx.cli("exec", ref, "-n", "--", "cat", input="fed").stdout == ""
    done = abx.cli("exec", ref, "echo out; echo err >&2; exit 3", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["stdout"], result["stderr"], result["exit_code"]) == (3, "out\n", "err\n", 3)
    assert abx.cli("exec", ref, "--json", "--stream", "--", "echo", "raw").stdout == 'raw\n{\n  "exit_code": 0\n}\n'
    result = as_json(abx, "exec", ref, "--", "head -c 9000000 /dev/zero | tr '\\0' x")
    assert (len(result["stdout"]), result["truncated"]) == (8 * procs.MIB, True)


def test_ctrl_c_kills_the_command_and_spares_the_sandbox(abx, ref):
    command = abx.popen("exec", ref, "--", "echo ready; sleep 60", preexec_fn=allow_sigint)
    command.stdout.readline()
    command.send_signal(signal.SIGINT)
    assert command.wait() == -signal.SIGINT
    procs.until(lambda: all(row["status"] != "running" for row in as_json(abx, "sandbox", "process", "list", ref)))


def test_a_background_command_has_logs_and_takes_signals(abx, ref):
    script = "trap 'echo bye; exit 4' USR1; echo hello; >ready; while :; do sleep 0.01; done"
    pid = as_json(abx, "exec", ref, "--background", "--", script)["pid"]
    procs.until(lambda: abx.api.sandbox(ref).exists("ready"))
    assert [row["pid"] for row in as_json(abx, "sandbox", "process", "list", ref)] == [pid]
    assert abx.cli("sandbox", "logs", ref, pid).stdout == "hello\n"

    follower = abx.popen("sandbox", "logs", "-f", ref, pid)
    assert follower.stdout.readline() == b"hello\n"
    assert abx.cli("sandbox", "process", "signal", ref, pid, "-s", "USR1").returncode == 0
    assert (follower.stdout.read(), follower.wait()) == (b"bye\n", 0)
    ended = as_json(abx, "sandbox", "logs", ref, pid)
    assert (ended["stdout"], ended["exit_code"]) == ("hello\nbye\n", 4)


def test_file_commands(abx, ref):
    def files(verb, *args):
        return as_json(abx, "sandbox", "files", verb, ref, *args)

    odd = "a&b=c +%20?#é.py"
    files("mkdir", "-p", "/tmp/top/deep")
    abx.cli("upload", ref, "-", "/tmp/top/first", input="12345")
    files("mv", "-s", "/tmp/top/first", "-d", f"/tmp/top/deep/{odd}")
    assert files("list", "-p", "/tmp/top/deep") == [{"name": odd, "type": "file", "size": 5}]
    assert files("list", "-p", "/tmp/top", "-r")["entries"] == ["/tmp/top/deep", f"/tmp/top/deep/{odd}"]
    assert files("search", "-p", "/tmp", "--pattern", "*.py")["results"] == [f"/tmp/top/deep/{odd}"]
    assert files("search", "-p", "/tmp", "--pattern", "*.py", "--max-depth", "2")["results"] == []
    assert files("stat", "-p", f"/tmp/top/deep/{odd}")["Size"] == 5
    assert abx.cli("download", ref, f"/tmp/top/deep/{odd}", "-").stdout == "12345"
    files("rm", "-p", "/tmp/top")
    assert abx.cli("sandbox", "files", "stat", ref, "-p", "/tmp/top").returncode == 4


def test_names_cannot_steer_the_terminal(abx, ref):
    abx.cli("exec", ref, "--", "touch", "a\x1b[2J\nb", "漢字")
    table = abx.cli("sandbox", "files", "list", ref).stdout
    assert table == "name  type  size\na b   file  0\n漢字  file  0\n"


@pytest.mark.parametrize("provider", ["local", "plain", "piped"])
def test_a_folder_goes_there_and_back(abx, provider):
    if provider != "local":
        abx.install(provider, extensions=PIPES if provider == "piped" else [])
    ref, tree = create(abx, "--provider", provider), abx.work / "tree"
    (tree / "sub/empty").mkdir(parents=True)
    (tree / "sub/data é").write_bytes(random.randbytes(procs.MIB))
    (tree / "nothing").touch()
    assert abx.cli("upload", ref, "tree", "/tmp/tree").returncode == 0
    assert abx.cli("download", ref, "/tmp/tree", "new/copy").returncode == 0
    assert subprocess.run(["diff", "-r", tree, abx.work / "new/copy"], check=False).returncode == 0


def test_a_file_keeps_its_mode_and_goes_into_a_folder(abx, ref):
    (abx.work / "tool").write_text("#!/bin/sh\necho ran\n")
    (abx.work / "tool").chmod(0o755)
    (abx.work / "private").touch(0o600)
    abx.cli("upload", ref, "tool", "/home/user")
    assert abx.cli("exec", ref, "./tool").stdout == "ran\n"
    for target in "back/", "private":
        abx.cli("download", ref, "tool", target, umask=0o027)
    assert [(abx.work / name).stat().st_mode & 0o777 for name in ("back/tool", "private")] == [0o750, 0o600]

    os.mkfifo(abx.work / "pipe")
    download = abx.popen("download", ref, "tool", "pipe")
    assert (abx.work / "pipe").read_text() == (abx.work / "private").read_text() == "#!/bin/sh\necho ran\n"
    assert download.wait() == 0


def test_a_download_to_a_reader_that_leaves_ends_quietly(abx, ref):
    download = abx.popen("download", ref, "/usr/bin/bash", "-")
    assert download.stdout.read(4) == b"\x7fELF"
    download.stdout.close()
    assert (download.wait(), download.stderr.read()) == (-signal.SIGPIPE, b"")


@pytest.mark.parametrize("ending", ["crash", "ctrl-c"])
def test_a_broken_download_leaves_the_old_file(abx, ending):
    demo = abx.install(extensions=PIPES)
    demo.on("files.stat", "result = {'name': 'file', 'type': 'file'}")
    demo.on("files.download", "out = open_pipes(call)['out']; out.write(b'new'); out.flush(); hold(); os._exit(1)")
    (abx.work / "file").write_text("old")
    download = abx.popen("download", create(abx, "--provider", "demo"), "file", "file", preexec_fn=allow_sigint)
    procs.until(lambda: any(path.read_text() == "new" for path in abx.work.iterdir()))
    if ending == "ctrl-c":
        download.send_signal(signal.SIGINT)
        download.wait()
    demo.release()
    assert download.wait() == (1 if ending == "crash" else -signal.SIGINT)
    assert {path.name: path.read_text() for path in abx.work.iterdir()} == {"file": "old"}


@pytest.mark.parametrize(
    "entries",
    [
        [{"name": "../planted", "type": "file"}],
        [{"name": "..", "type": "dir"}],
        [{"name": "up", "type": "file", "symlink_target": ".."}, {"name": "up", "type": "dir"}],
    ],
)
def test_a_listing_cannot_lead_out_of_the_target(abx, plugin, entries):
    planted = [{"name": "planted", "type": "file"}]
    plugin.on("files.stat", "result = {'name': 'top', 'type': 'dir'}")
    plugin.on("files.list", f"result = {{'entries': {entries} if params['path'] == '/top' else {planted}}}")
    plugin.on("files.read", "result = {'content_b64': 'eA=='}")
    assert abx.cli("download", create(abx, "--provider", "demo"), "/top", "target").returncode == 1
    assert os.listdir(abx.work) == ["target"]
