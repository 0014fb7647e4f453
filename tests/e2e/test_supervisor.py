"""A provider may fail in any way: its open calls get a typed error, and nothing else is harmed."""

import json
import os
import signal
from itertools import pairwise
from pathlib import Path

import pytest
from harness import procs
from harness.client import fails
from harness.procs import MIB, background, until
from harness.scripted import PIPES

SECRET = "hunter2-secret"
LAST_WORDS = f"os.write(2, b'\\x1b[31mlast words {SECRET}\\n')\n"
GRANDCHILD = "if os.fork() == 0: time.sleep(600); os._exit(0)\n"
FAULTS = {
    "exits": ("os._exit(0)", "E8021"),
    "is killed": ("os.kill(os.getpid(), 9)", "E8021"),
    "exits mid-line": ("raw(b'{\"id\":'); os._exit(1)", "E8021"),
    "exits while a child holds its pipes": (GRANDCHILD + "os._exit(1)", "E8021"),
    "closes stdout": ("os.close(1); time.sleep(600)", "E8021"),
    "writes text": ("raw(b'hello\\n')", "E8020"),
    "writes bytes": ('raw(b\'{"a":"\\xff\\0"}\\n\')', "E8020"),
    "writes a batch": ("raw(b'[{}]\\n')", "E8020"),
    "writes an endless line": ("while True: raw(b'x' * 65536)", "E8020"),
}


def with_secret(plugin):
    return plugin.api.using(provider_options={"token": SECRET})


def assert_redacted(abx, error):
    for text in error["message"], error["suggestion"], (abx.state / "engine.log").read_text():
        assert SECRET not in text
        assert "\x1b" not in text


def zombies(abx):
    return [pid for pid in procs.children(abx.engine_pid()) if not procs.alive(pid)]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_its_open_calls_and_no_others(abx, api, fault):
    script, code = FAULTS[fault]
    plugin, other = abx.install(extensions=["concurrent"]), abx.install("other")
    box = with_secret(plugin).create()
    other.on("sandbox.list", "hold(); result = usual()")
    plugin.on("files.stat", "")
    plugin.on("files.list", LAST_WORDS + script)
    bystander, waiting = background(other.api.ids), background(box.exists, "/")
    other.await_call("sandbox.list")
    plugin.await_call("files.stat")

    with fails(code, "last words ***", status=500) as error:
        box.names("/")
    assert_redacted(abx, error)
    with fails(code):
        waiting.result()
    other.release()
    assert bystander.result() == []

    plugin.on("files.list")
    assert box.names("/") == []
    _, restarted = plugin.pids()
    until(lambda: abx.processes() == sorted([abx.engine_pid(), restarted, *other.pids()]) and not zombies(abx))


def test_a_provider_that_closed_stdin_is_replaced(plugin):
    box = plugin.api.create()
    plugin.on("files.stat", "os.close(0); time.sleep(600)")
    background(box.exists, "/")
    plugin.await_call("files.stat")
    with fails("E8021"):
        box.names("/")
    assert box.names("/") == []


def test_a_missed_deadline_fails_that_call_only(abx, api):
    plugin = abx.install(extensions=["concurrent"])
    plugin.on("sandbox.create", LAST_WORDS + "hold(); result = {'sandbox_id': 'late'}")
    with_secret(plugin).ids()
    with fails("E8022", "last words ***", status=500):
        with_secret(plugin).create(request_timeout=1)
    plugin.await_call("$/ping")
    assert with_secret(plugin).ids() == []
    assert len(plugin.pids()) == 1


def test_a_hung_provider_is_cancelled_then_replaced(abx, api):
    plugin = abx.install(runtime="call_timeout_ms = 1000")
    box = plugin.api.create()
    plugin.on("files.stat", "time.sleep(600)")
    plugin.on("files.list", "")
    with fails("E8022"):
        box.names("/")
    assert plugin.await_call("$/cancel")["params"]["id"] == plugin.calls("files.list")[0]["id"]
    with fails("E8022"):
        box.exists("/")
    until(lambda: not procs.alive(plugin.calls("files.stat")[0]["pid"]))
    plugin.on("files.stat")
    assert box.exists("/")


def test_a_provider_that_stops_reading_blocks_no_one(abx, api):
    plugin, other = abx.install(runtime="call_timeout_ms = 1000"), abx.install("other")
    box = plugin.api.create()
    os.kill(plugin.pids()[-1], signal.SIGSTOP)
    stuck = background(box.write, "/a", bytes(2 * MIB))
    assert other.api.create().names("/") == []
    with fails("E8022"):
        stuck.result()
    until(lambda: not procs.alive(plugin.pids()[0]))


def test_a_stderr_flood_is_harmless_and_its_tail_is_kept(abx, plugin):
    box = with_secret(plugin).create()
    before = procs.peak_memory(abx.engine_pid())
    plugin.on("files.list", "for _ in range(400): os.write(2, b'x' * 65536)\nresult = usual()")
    assert box.names("/") == []
    plugin.on("files.list", LAST_WORDS + "os._exit(1)")
    with fails("E8021", "xxx", "last words ***") as error:
        box.names("/")
    assert len(error["message"]) < 1000
    assert procs.peak_memory(abx.engine_pid()) - before < 16 * MIB


def test_a_secret_cut_by_the_tail_is_masked_too(plugin):
    plugin.on("sandbox.list", f"os.write(2, b'{SECRET}' + b'.' * 490); os._exit(1)")
    with fails("E8021", "...") as error:
        with_secret(plugin).ids()
    assert SECRET[-6:] not in error["message"]


@pytest.mark.parametrize("secret", ['Xk9"mQ2\\pL7', "Xk9é'a\"bc", "密码😀\nabc"])
@pytest.mark.parametrize("quote", ["__import__('json').dumps", "repr"])
def test_a_secret_is_masked_whole_when_it_is_printed_with_escapes(plugin, secret, quote):
    plugin.on("sandbox.list", f"raise Failure(-32000, 'bad <' + {quote}({secret!r})[1:-1] + '>')")
    with fails("E8000", "bad <***>"):
        plugin.api.using(provider_options={"token": secret}).ids()


def test_errors_and_logs_are_redacted(abx, plugin):
    text = repr(f"\x1b[2Jbad {SECRET}")
    plugin.on("sandbox.list", f"notify('log', message={text}); raise Failure(-32000, {text}, suggestion={text})")
    with fails("E8000", "bad ***") as error:
        with_secret(plugin).ids()
    assert_redacted(abx, error)


def test_stray_messages_are_dropped(plugin):
    script = """
        for stray in 999999, -1, None, str(call["id"]), [], 2**70:
            send(id=stray, result={"sandboxes": [{"sandbox_id": "wrong"}]})
        for method in "$/opened", "exec.output", "exec.exit", "log", "progress":
            send(method=method, params=7)
            notify(method, id=999999, process_id="nobody")
        raw(b"{}\\r\\n\\n  \\n")
        send(id=call["id"], result={"sandboxes": [{"sandbox_id": "right"}]}, error=None)
        result = {"sandboxes": [{"sandbox_id": "twice"}]}
    """
    plugin.on("sandbox.list", script)
    assert plugin.api.ids() == plugin.api.ids() == ["right"]
    assert len(plugin.pids()) == 1


@pytest.mark.parametrize("excess", [0, 1])
def test_a_line_may_have_8_mib(plugin, excess):
    answer = '(b\'{"id":%d,"result":{"sandboxes":[]}\' % call[\'id\'])'
    plugin.on("sandbox.list", f"raw({answer}.ljust({8 * MIB + excess - 1}) + b'}}\\n')")
    assert plugin.api.send("GET", "/sandboxes").status == (500 if excess else 200)


def test_a_crash_loop_backs_off_and_recovers(abx, plugin):
    plugin.on("initialize", LAST_WORDS + "os._exit(1)")
    for _ in range(6):
        with fails("E8021", "last words ***"):
            with_secret(plugin).ids()
    starts = [call["at"] for call in plugin.calls("initialize")]
    assert len(starts) == 6
    assert max(later - earlier for earlier, later in pairwise(starts)) >= 0.4
    plugin.on("initialize")
    assert with_secret(plugin).ids() == []
    assert not zombies(abx)


def test_a_silent_handshake_times_out(abx, api):
    plugin = abx.install(runtime="startup_timeout_ms = 300")
    plugin.on("initialize", "")
    with fails("E8022"):
        plugin.api.ids()
    until(lambda: procs.children(abx.engine_pid()) == [])


def test_a_missing_program_is_named(plugin):
    manifest = plugin.folder / "abx-provider.toml"
    manifest.write_text(manifest.read_text().replace("/usr/bin/python3", "no-such-program"))
    with fails("E8021", "no-such-program"):
        plugin.api.ids()


def test_a_child_inherits_nothing(abx):
    with open(abx.work / "inherited", "w") as inherited:
        env = {"AWS_SECRET": "x", "ABX_TOKEN": "x", "TERM": "x", "LC_TIME": "C", "WANTED": "engine's"}
        abx.start(env=env, pass_fds=[inherited.fileno()])
    plugin = abx.install(tables="[security]\nenv_passthrough = ['WANTED']")
    plugin.on("initialize", "hold(); result = usual()")
    listing = background(with_secret(plugin).ids)
    pid = plugin.await_call("initialize")["pid"]
    plugin.release()
    listing.result()

    proc = Path(f"/proc/{pid}")
    environment = dict(item.split("=", 1) for item in (proc / "environ").read_text().split("\0")[:-1])
    added = {"ABX_PROVIDER_DATA_DIR": str(plugin.data), "PYTHONDONTWRITEBYTECODE": "1"}
    kept = {name: abx.env[name] for name in ("PATH", "HOME", "LANG")}
    assert environment == {**kept, **added, "LC_TIME": "C", "WANTED": "engine's"}
    assert procs.descriptors(pid) == [0, 1, 2, 3]
    assert (proc / "fd/3").readlink().name == "calls.jsonl"
    assert os.getpgid(pid) != os.getpgid(abx.engine_pid())
    assert (proc / "cwd").readlink() == plugin.data
    assert plugin.data.stat().st_mode & 0o777 == 0o700
    assert int(procs.status(pid)["SigBlk"], 16) == 0


def test_a_callers_environment_replaces_the_engines(abx):
    abx.start(env={"WANTED": "engine's", "ALSO": "engine's"})
    plugin = abx.install(tables="[security]\nenv_passthrough = ['WANTED', 'ALSO']")
    box = plugin.api.using(environment={"WANTED": "caller's", "OTHER": "caller's"}).create()
    assert box.sh("echo $WANTED,$ALSO,$OTHER") == "caller's,,\n"


def test_a_secret_is_only_in_the_handshake(abx, plugin):
    other = abx.install("other")
    with_secret(plugin).create().sh("true")
    other.api.create()
    assert {call["method"] for call in plugin.calls() + other.calls() if SECRET in json.dumps(call)} == {"initialize"}
    assert SECRET not in str(other.calls()) + (abx.state / "engine.log").read_text()
    for pid in abx.processes():
        assert SECRET not in Path(f"/proc/{pid}/cmdline").read_text() + Path(f"/proc/{pid}/environ").read_text()


@pytest.mark.parametrize("signum", [signal.SIGKILL, signal.SIGTERM], ids=["SIGKILL", "SIGTERM"])
def test_no_provider_or_grandchild_outlives_the_engine(abx, plugin, signum):
    stubborn = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)\n" * (signum == signal.SIGKILL)
    plugin.on("sandbox.list", stubborn + GRANDCHILD + "send(id=call['id'], result={'sandboxes': []}); time.sleep(600)")
    plugin.api.ids()
    assert len(procs.children(*plugin.pids())) == 1
    abx.stop(signum)
    until(lambda: abx.processes() == [])


def test_crashes_leak_no_descriptors(abx, api):
    plugin = abx.install(extensions=PIPES)
    plugin.on("exec.pipe", "open_pipes(call, pid=1); os._exit(1)")
    plugin.on("sandbox.connect", "result = params")
    counts = []
    for _ in range(3):
        with fails("E8021"):
            plugin.api.sandbox("s1").run("true")
        counts.append(procs.settled(lambda: len(procs.descriptors(abx.engine_pid()))))
    assert counts[0] == counts[-1]


def test_a_secret_is_masked_in_its_escaped_forms_too(plugin):
    secret = 'first-part"second-part\\\u00e9\nthird-part'
    plugin.on("initialize", "import json; t = params['config']['token']; sys.exit(f'{t!r} {json.dumps(t)}')")
    with fails("E8021", "***") as error:
        plugin.api.using(provider_options={"token": secret}).create()
    assert "part" not in error["message"]


def test_the_longest_idle_provider_process_makes_room(abx, api):
    api.using(provider="local", api_key="first").ids()
    [first] = procs.children(abx.engine_pid())
    for number in range(256):
        assert api.using(provider="local", api_key=f"key-{number}").ids() == []
    until(lambda: len(procs.children(abx.engine_pid())) == 256)
    assert not procs.alive(first)
    assert api.using(provider="local", api_key="first").ids() == []
