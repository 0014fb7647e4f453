"""abx mcp start."""

import base64
import os
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import procs
from harness.mcp import Mcp

PNG = b"\x89PNG\r\n\x1a\n"
VERSION = "io.modelcontextprotocol/protocolVersion"
CUT = re.compile(r"\n\[\.\.\. (\d+) of (\d+) bytes are left out here \.\.\.\]\n")


@pytest.fixture
def serve(abx):
    """Start servers. Each has to end well, so that the sanitizers look for leaks."""
    servers = []

    def start(*args, **options):
        servers.append(Mcp(abx, *args, **options))
        return servers[-1]

    yield start
    assert all(server.close() == 0 for server in servers if server.process.poll() is None)


@pytest.fixture
def mcp(serve):
    return serve()


def sleepers(abx):
    return [pid for pid in abx.processes() if procs.arguments(pid)[:2] == ["sleep", "987"]]


def test_both_kinds_of_revision_are_served_without_an_engine(abx, mcp):
    for asked, agreed in [("2024-11-05",) * 2, ("2025-06-18",) * 2, ("1999", "2025-11-25")]:
        result = mcp.ask("initialize", protocolVersion=asked)["result"]
        assert (result["protocolVersion"], result["capabilities"]) == (agreed, {"tools": {}})
    mcp.notify("notifications/initialized")
    assert mcp.ask("ping")["result"] == {}
    assert mcp.ask("server/discover", _meta={VERSION: "2026-07-28"})["result"]["supportedVersions"] == ["2026-07-28"]
    assert mcp.ask("tools/list", _meta={VERSION: "2026-07-28"})["result"]["resultType"] == "complete"
    error = mcp.ask("tools/list", _meta={VERSION: "2099-01-01"})["error"]
    assert (error["code"], error["data"]) == (-32022, {"supported": ["2026-07-28"], "requested": "2099-01-01"})
    assert abx.engine_pid() is None


def test_tools_have_schemas_and_hints(abx, serve):
    tools = {tool["name"]: tool for tool in serve("--folder", abx.work).ask("tools/list")["result"]["tools"]}
    reading = sorted(name for name in tools if name.startswith(("get_", "list_", "read_", "verify_")))
    assert (len(tools), len(reading)) == (18, 7)
    assert sorted(name for name in tools if tools[name]["annotations"]["readOnlyHint"]) == reading
    harmless = {name for name in tools if not tools[name]["annotations"]["destructiveHint"]}
    assert harmless == {*reading, "create_sandbox"}
    assert tools["run_code"]["inputSchema"]["required"] == ["code"]
    assert tools["run_command"]["inputSchema"]["required"] == ["command"]

    plain = serve()
    listed = {tool["name"] for tool in plain.ask("tools/list")["result"]["tools"]}
    assert tools.keys() - listed == {"upload_file", "download_file"}
    assert "--folder" in plain.refusal("upload_file", local_path=".")


def test_bad_messages_are_refused_and_the_server_goes_on(abx, mcp):
    for line, code in [
        (b"{", -32700),
        (b'{"method":"\xff"}', -32700),
        (b"[]", -32600),
        (b'{"id":{},"method":"ping"}', -32600),
        (b"x" * (65 * procs.MIB), -32600),
    ]:
        mcp.write(line + b"\n\r\n")
        assert mcp.reply(None)["error"]["code"] == code
    assert mcp.ask("resources/list")["error"]["code"] == -32601
    assert mcp.ask("tools/call", name="fly")["error"]["code"] == -32602
    assert mcp.ask("tools/call", name="run_code", arguments=[])["error"]["code"] == -32602
    assert "only the properties command, " in mcp.refusal("run_command", cmd="true")
    assert "arguments.timeout" in mcp.refusal("run_command", command="true", timeout="5")
    assert "has no sandbox" in mcp.refusal("kill_sandbox")
    mcp.cancel(999)
    mcp.write(b'{"id":5,"result":{}}\n{"jsonrpc":"2.0","id":"\xc3\xa9","method":"ping"}\r\n')
    assert mcp.reply("é")["result"] == {}
    assert (mcp.unclaimed, abx.engine_pid()) == ({}, None)


def test_commands(mcp):
    assert mcp.text("run_command", command="echo $A {1..2}; pwd", env={"A": "é"}, cwd="/tmp", timeout=None) == (
        "é 1 2\n/tmp\n[exit code 0]"
    )
    assert mcp.text("run_command", command="echo $0", env={"PATH": "/no/bash"}) == "/bin/sh\n[exit code 0]"
    script = "cat\nprintf 'a\\377'; echo b >&2\nexit 3"
    assert mcp.refusal("run_command", command=script) == "a\ufffd\n[stderr]\nb\n[exit code 3]"
    late = mcp.refusal("run_command", command="echo so far; sleep 987", timeout=1)
    assert late.startswith("so far\n\n[E3001]") and "start_task" in late
    assert "write_file" in mcp.refusal("run_command", command="#" * 200000)
    assert "NUL" in mcp.refusal("run_command", command="true\0; false")
    assert "programs: bash python3" in mcp.text("verify_sandbox")


def test_long_output_keeps_its_ends_and_says_what_is_missing(serve):
    mcp, dice = serve("--max-output", 101), random.Random(1)
    for size in [0, 33, 34, 35, 36, 500, *(dice.randrange(30, 70) for _ in range(12))]:
        whole = "".join(dice.choice("aé€😀") for _ in range(size)) + "\n"
        shown = mcp.text("run_command", command='printf %s "$T"', env={"T": whole}).removesuffix("[exit code 0]")
        if len(whole.encode()) <= 101:
            assert shown == whole
            continue
        head, missing, total, tail = CUT.split(shown)
        assert whole.startswith(head) and whole.endswith(tail)
        assert 95 <= len((head + tail).encode()) == int(total) - int(missing) <= 101
        assert int(total) == len(whole.encode())
    endless = mcp.text("run_command", command="echo first; head -c 20000000 /dev/zero; echo last")
    assert re.fullmatch(r"first\n\0+\n\[.* of 20000011 bytes .*\]\n\0+last\n\[exit code 0\]", endless)
    assert len(CUT.findall(mcp.text("run_code", code="print('o' * 999); 'v' * 999"))) == 2
    assert mcp.text("run_code", code="print('o' * 9000000, 'last')").endswith("o last\n")


def test_code_keeps_its_variables_and_its_order(mcp):
    calls = [mcp.start("run_code", code=code) for code in ["x = 0", *["x += 1; print('x'); x"] * 20]]
    assert [mcp.result(call).text for call in calls] == ["[exit code 0]", *(f"x\n[value]\n{n}" for n in range(1, 21))]
    assert mcp.refusal("run_code", code="1 / 0").endswith("ZeroDivisionError: division by zero\n[exit code 1]")
    assert mcp.text("run_code", code="echo $A", language="bash", env={"A": "b"}) == "b\n"
    late = mcp.refusal("run_code", code="print('so far', flush=True)\nwhile True: pass", timeout=1)
    assert late.startswith("so far\n") and "[E3001]" in late


def test_figures_are_images(mcp):
    if mcp.call("run_code", code="import matplotlib.pyplot as plt", timeout=55).failed:
        pytest.skip("python3-matplotlib is not installed")
    result = mcp.call("run_code", code="for _ in range(11): plt.figure(figsize=(1, 1))", timeout=55)
    images = [block for block in result.content if block["type"] == "image"]
    assert [(image["mimeType"], base64.b64decode(image["data"])[:8]) for image in images] == [("image/png", PNG)] * 10
    (path,) = re.findall(r"not shown: (.*)\]", result.text)
    assert mcp.call("read_file", path=path).content[0]["mimeType"] == "image/png"


def test_calls_run_at_once_in_one_sandbox(abx, mcp):
    barrier = "touch /tmp/at.$$; until set -- /tmp/at.*; [ $# = 8 ]; do sleep 0.05; done"
    calls = [mcp.start("run_command", command=barrier) for _ in range(8)]
    calls += [mcp.start("list_files", path="/tmp") for _ in range(200)]
    assert not any(mcp.result(call).failed for call in calls)
    assert len(abx.api.ids()) == 1


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("run_command", {"command": "trap '' INT TERM; setsid sleep 987 & sleep 987"}),
        ("run_code", {"code": "import os; os.system('sleep 987 | sleep 987')", "timeout": 999}),
    ],
)
def test_cancelling_stops_the_work_and_gets_no_answer(abx, mcp, tool, arguments):
    mcp.text("run_code", code="x = 1")
    call = mcp.start(tool, **arguments)
    procs.until(lambda: len(sleepers(abx)) == 2)
    mcp.cancel(call)
    procs.until(lambda: not sleepers(abx))
    assert mcp.text("run_code", code="x") == "[value]\n1"
    assert (mcp.close(), mcp.unclaimed, mcp.process.stdout.read()) == (0, {}, b"")


@pytest.mark.parametrize("handler", ["signal.SIG_IGN", "lambda *_: os._exit(1)"])
def test_the_next_result_tells_when_cancelling_has_cost_the_variables(abx, mcp, handler):
    code = f"import os, signal, subprocess; signal.signal(2, {handler}); subprocess.run(['sleep', '987'])"
    call = mcp.start("run_code", code=code, timeout=999)
    procs.until(lambda: sleepers(abx))
    mcp.cancel(call)
    assert ["lost its state" in mcp.text("run_code", code="1") for _ in range(2)] == [True, False]
    assert not sleepers(abx)


def test_cancelling_code_that_waits_spares_the_code_that_runs(mcp):
    running = mcp.start("run_code", code="import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)\nx = 1")
    mcp.cancel(mcp.start("run_code", code="x = 2"))
    mcp.text("write_file", path="go", content="")
    assert not mcp.result(running).failed
    assert mcp.text("run_code", code="x") == "[value]\n1"


def test_tasks(abx, mcp):
    script = r"printf 'one \303'; until [ -e go ]; do sleep 0.02; done; printf '\251\n'; exit 4"
    task = mcp.record("start_task", command=script)["task_id"]
    procs.until(lambda: mcp.text("get_task", task_id=task) == "one \n[running]")
    assert mcp.text("get_task", task_id=task) == "[running]"
    waiting = mcp.start("get_task", task_id=task, wait=50)
    mcp.text("write_file", path="go", content="")
    assert mcp.result(waiting).text == "é\n[exit code 4]"
    assert mcp.refusal("cancel_task", task_id=task) == "[exit code 4]"

    task = mcp.record("start_task", command="setsid sleep 987 & sleep 987")["task_id"]
    procs.until(lambda: len(sleepers(abx)) == 2)
    assert mcp.text("cancel_task", task_id=task) == "[cancelled]"
    procs.until(lambda: not sleepers(abx))
    assert "no task" in mcp.refusal("get_task", task_id="task-9")
    assert "E2009" in mcp.refusal("start_task", command="true", sandbox_id="missing")


def test_files(serve):
    mcp = serve("--max-output", 100)
    text = "a\0€" * 60
    assert mcp.text("write_file", path="a b/é?.txt", content=text) == "Wrote 300 bytes to a b/é?.txt"
    parts, offset = [], 1
    while offset is not None:
        part, *notes = mcp.call("read_file", path="a b/é?.txt", offset=offset).texts
        parts.append(part)
        offset = int(re.search(r"has 300 bytes.* offset (\d+)", notes[0])[1]) if notes else None
    assert ("".join(parts), len(parts)) == (text[1:], 3)

    mcp.text("write_file", path="raw", content="/wA=", encoding="base64")
    assert mcp.text("read_file", path="raw", encoding="base64") == "/wA="
    assert "not UTF-8" in mcp.call("read_file", path="raw").texts[1]
    assert "not base64" in mcp.refusal("write_file", path="raw", content="?", encoding="base64")
    assert mcp.text("read_file", path="raw", offset=2) == "[the file ends before this offset]"
    assert "E4001" in mcp.refusal("read_file", path="missing")
    mcp.text("write_file", path="/tmp/big.png", content=base64.b64encode(PNG * procs.MIB).decode(), encoding="base64")
    assert "over 3 MiB" in mcp.refusal("read_file", path="/tmp/big.png")

    mcp.text("run_command", command="ln -s raw link; mkdir /tmp/many; touch /tmp/many/{1..50}")
    assert mcp.text("list_files") == "/home/user/a b/\n/home/user/link -> raw\n/home/user/raw (2 bytes)\n"
    assert "[cut: 4 of 50 entries" in mcp.text("list_files", path="/tmp/many")


def test_files_and_folders_pass_through_the_shared_folder(abx, serve):
    data = random.randbytes(2 * procs.MIB)
    (abx.work / "in/deep").mkdir(parents=True)
    (abx.work / "in/deep/data").write_bytes(data)
    (abx.work / "-").write_text("dash")
    mcp = serve("--folder", ".")
    mcp.text("upload_file", local_path="in")
    mcp.text("upload_file", local_path=str(abx.work / "-"), remote_path="in/")
    mcp.text("download_file", remote_path="in", local_path="new/out")
    mcp.text("download_file", remote_path="in/deep/data")
    mcp.text("download_file", remote_path="in/deep/data", local_path="new")
    mcp.text("download_file", remote_path="in/deep/data", local_path="other/name")
    for path in "new/out/deep/data", "data", "new/data", "other/name":
        assert (abx.work / path).read_bytes() == data
    assert (abx.work / "new/out/-").read_text() == "dash"


def test_nothing_leads_out_of_the_shared_folder(abx, serve):
    shared, outside = abx.work / "shared", abx.work / "shared-not"
    for folder in shared, outside:
        folder.mkdir()
    (outside / "secret").write_text("secret")
    (shared / "out").symlink_to(outside)
    (shared / "link").symlink_to(outside / "secret")
    os.mkfifo(shared / "pipe")
    mcp = serve("--folder", shared)
    mcp.text("run_command", command=f"mkdir -p d/out e; echo x | tee x d/out/secret; ln -s {outside} e/planted")
    mcp.text("download_file", remote_path="e", local_path=".")
    for path in ["..", "../shared-not/secret", "a/../../x", f"{outside}/secret", f"{shared}/../x", "/", "link", "out"]:
        assert "E4002" in mcp.refusal("upload_file", local_path=path)
        assert "E4002" in mcp.refusal("download_file", remote_path="x", local_path=path)
    for path in "out/secret", "out/new/x", "planted/secret":
        assert "symlink" in mcp.refusal("upload_file", local_path=path)
        assert "symlink" in mcp.refusal("download_file", remote_path="x", local_path=path)
    mcp.refusal("download_file", remote_path="d", local_path=".")
    mcp.refusal("download_file", remote_path="d/..")
    assert "neither" in mcp.refusal("upload_file", local_path="pipe")
    mcp.text("upload_file", local_path=".", remote_path="all")
    assert mcp.refusal("run_command", command="grep -rx secret all") == "[exit code 1]"
    assert sorted(abx.work.iterdir()) == [shared, outside]
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"secret": "secret"}


@pytest.mark.parametrize("end", ["stdin", "stdout", signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_only_its_own_sandboxes_go_when_it_ends(abx, box, serve, end):
    mcp = serve(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    kept = mcp.record("start_task", command="sleep 987")["sandbox_id"]
    assert "end_at" in mcp.record("retain_sandbox", timeout=100)
    mcp.text("create_sandbox")
    mcp.text("create_sandbox")
    mcp.text("run_command", command="true", sandbox_id=f"local:{box.id}")
    mcp.start("run_command", command="sleep 987")
    procs.until(lambda: len(sleepers(abx)) == 2)
    if end == "stdin":
        mcp.close()
    elif end == "stdout":
        mcp.process.stdout.close()
        mcp.send("ping")
    else:
        mcp.process.send_signal(end)
    assert mcp.process.wait(procs.PATIENCE_S) == (0 if isinstance(end, str) else -end)
    assert sorted(abx.api.ids()) == sorted([box.id, kept])
    procs.until(lambda: len(sleepers(abx)) == 1)


def test_a_sandbox_lives_as_long_as_the_server_and_little_longer(abx, serve):
    mcp = serve("--lease", 2)
    mcp.text("run_command", command="sleep 3")
    mcp.process.kill()
    mcp.process.wait()
    procs.until(lambda: abx.api.ids() == [])


def test_sandboxes_come_and_go(abx, box, serve):
    (abx.work / "seed").write_text("seed ")
    mcp = serve("--env", "A=b", "--upload", "seed")
    assert mcp.text("run_command", command="cat seed; echo $A; touch mark") == "seed b\n[exit code 0]"
    first, second = mcp.record("get_sandbox")["sandbox_id"], mcp.record("create_sandbox")["sandbox_id"]
    listed = mcp.record("list_sandboxes")["sandboxes"]
    assert [(each["sandbox_id"], "end_at" in each) for each in listed] == [(first, False), (second, False)]
    assert "mark" not in mcp.text("list_files")
    assert mcp.text("kill_sandbox") == f"Killed {second}"
    assert "E2009" in mcp.refusal("kill_sandbox", sandbox_id=second)
    assert "E2001" in mcp.refusal("create_sandbox", template="missing")

    abx.stop(signal.SIGKILL)
    assert "mark" in mcp.text("list_files")
    mcp.text("set_sandbox_timeout", timeout=1)
    procs.until(lambda: abx.api.ids() == [box.id])
    assert "are lost" in mcp.refusal("list_files")
    assert "mark" not in mcp.text("list_files")
    assert "code.default-context.execute" in mcp.record("get_capabilities")["capabilities"]


def test_a_plain_provider(plugin, serve):
    mcp = serve("--provider", "demo")
    assert mcp.text("run_command", command="true").endswith("[exit code 0]")
    assert "run_command instead" in mcp.refusal("run_code", code="1")
    assert (mcp.close(), len(plugin.calls("sandbox.kill"))) == (0, 1)


def test_a_fault_at_the_start_stays_off_stdout(abx):
    done = abx.cli("mcp", "start", "--json", "--folder", "missing")
    assert (done.returncode, done.stdout) == (2, "")
    assert "--folder missing: No such file" in done.stderr


def test_the_official_sdk(abx, clients):
    script = Path(__file__).parent / "clients/mcp_session.py"
    session = abx.spawn([clients / "python", script, abx.program, abx.work], stderr=subprocess.STDOUT, text=True)
    assert session.communicate(timeout=120)[0] == "2026-07-28\n2025-11-25\n"
    assert (session.returncode, abx.api.ids()) == (0, [])
