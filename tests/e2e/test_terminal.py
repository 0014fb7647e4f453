"""The terminal's WebSocket, on `local` and on a plain plugin, and `abx sandbox attach` under tmux."""

import base64
import hashlib
import shlex

import pytest
import websocket
from harness import procs
from harness.client import fails
from harness.procs import background, until
from harness.scripted import FEATURES
from harness.terminal import Terminal

MIB = 1 << 20


def running(box):
    return box.get("/processes")["processes"]


@pytest.mark.each_user
def test_a_shell_has_its_size_and_a_controlling_terminal(box):
    terminal = Terminal(box, cols=100, rows=30)
    terminal.type("echo $(stty size) $TERM $PWD $0 > /dev/tty\n")
    terminal.expect("30 100 xterm-256color /home/user /bin/bash")
    terminal.type("exit 7\n")
    assert terminal.finish() == (1000, "exit 7")


def test_keys_never_overtake_a_resize(box):
    terminal = Terminal(box, shell="/bin/sh")
    for cols in range(50, 80):
        terminal.resize(cols, 20)
        terminal.link.send("stty size\n")
        terminal.expect(f"20 {cols}")


def test_ctrl_c_and_job_control(box):
    terminal = Terminal(box)
    terminal.type("sleep 600\n")
    until(lambda: box.run("pgrep -x sleep")["exit_code"] == 0)
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("fg\n")
    until(lambda: box.run("pgrep -x -r S sleep")["exit_code"] == 0)
    terminal.type("\x03echo status=$?\n")
    terminal.expect("status=130")


def test_a_ping_is_answered(box):
    terminal = Terminal(box, shell="cat")
    terminal.link.ping("there?")
    assert terminal.link.recv_data(control_frame=True) == (websocket.ABNF.OPCODE_PONG, b"there?")


@pytest.mark.parametrize("leave", ["close", "shutdown"])
def test_a_client_that_leaves_ends_the_shell(box, leave):
    terminal = Terminal(box)
    terminal.type("sleep 600\n")
    until(lambda: box.run("pgrep -x sleep")["exit_code"] == 0)
    getattr(terminal.link, leave)()
    until(lambda: box.sh("ps -eo comm=").split() == ["abx-guest", "abx-guest", "sh", "ps"])


def test_the_last_output_comes_before_the_close(box):
    box.write("say", b"#!/bin/sh\nsleep 600 &\nseq 50000\n", mode="755")
    terminal = Terminal(box, shell="./say")
    assert terminal.finish() == (1000, "exit 0")
    assert terminal.screen.split() == [str(n).encode() for n in range(1, 50001)]


def test_a_missing_shell_says_so(box):
    terminal = Terminal(box, shell="/no/shell")
    assert terminal.finish() == (1000, "exit 127")
    assert b"/no/shell: command not found" in terminal.screen


def test_a_client_that_does_not_read_slows_the_program(abx, box):
    box.write("flood", b"#!/bin/sh\nexec yes\n", mode="755")
    before = procs.peak_memory(abx.engine_pid())
    terminal = Terminal(box, shell="./flood")
    [process] = until(lambda: running(box))
    written = procs.settled(lambda: box.sh(f"grep wchar /proc/{process['pid']}/io"))
    assert int(written.split()[1]) < 32 * MIB
    assert procs.peak_memory(abx.engine_pid()) - before < 16 * MIB
    terminal.type("\x03")
    until(lambda: not running(box))


def test_a_program_that_does_not_read_slows_the_client(abx, box):
    script = "#!/bin/sh\nstty raw -echo; echo ready; until [ -e go ]; do sleep .02; done; head -c 24M | sha256sum\n"
    box.write("slow", script.encode(), mode="755")
    before = procs.peak_memory(abx.engine_pid())
    terminal = Terminal(box, shell="./slow")
    terminal.expect("ready")
    block, sent = bytes(range(256)) * 256, []

    def send_all():
        for _ in range(24 * MIB // len(block)):
            sent.append(terminal.type(block))

    sender = background(send_all)
    procs.settled(lambda: len(sent))
    assert not sender.done()
    box.sh("touch go")
    sender.result()
    terminal.expect(hashlib.sha256(block * len(sent)).hexdigest())
    assert procs.peak_memory(abx.engine_pid()) - before < 16 * MIB


def test_a_provider_crash_and_a_kill_close_with_the_reason(abx, box):
    terminal = Terminal(box)
    abx.kill_providers()
    code, reason = terminal.finish()
    assert code == 1011 and "killed by signal 9" in reason
    until(lambda: not running(box))

    terminal = Terminal(box)
    box.delete()
    assert terminal.finish() == (1011, f"the sandbox {box.id} does not exist")


def test_an_engine_stops_with_a_terminal_open(abx):
    engine = abx.start()
    Terminal(abx.api.create()).expect("$")
    kept = Terminal(abx.api.create())
    abx.stop()
    assert until(lambda: engine.poll() is not None) and engine.returncode == 0
    kept.link.shutdown()


def test_refusals_come_before_the_upgrade(api, box, plugin):
    for sandbox, query, status in [
        (api.sandbox("gone"), {}, 404),
        (box, {"cols": 0}, 400),
        (plugin.api.create(), {}, 501),
    ]:
        with pytest.raises(websocket.WebSocketBadStatusException) as refusal:
            Terminal(sandbox, **query)
        assert refusal.value.status_code == status
    with fails("NotFound", "WebSocket", status=404):
        box.get("/terminal")


def test_a_plain_plugin_has_a_terminal_too(abx, api):
    plugin = abx.install(features=[*FEATURES, "pty"])
    plugin.on("pty.open", "notify('pty.output', process_id='t1', data_b64='/2hp'); result = {'process_id': 't1'}")
    plugin.on("pty.write", "notify('pty.output', process_id='t1', data_b64=params['data_b64']); result = {}")
    plugin.on("pty.resize", "result = {}")
    plugin.on("pty.close", "result = {}")
    terminal = Terminal(plugin.api.create(), cols=90)
    terminal.resize(120, 40)
    terminal.link.send('{"type":"not a resize"}')
    while b"}" not in terminal.screen:
        terminal.receive()
    assert terminal.screen == b'\xffhi{"type":"not a resize"}'
    terminal.link.close()
    assert plugin.await_call("pty.close")["params"]["process_id"] == "t1"
    assert (plugin.params("pty.open")["cols"], plugin.params("pty.resize")["cols"]) == (90, 120)
    assert base64.b64decode(plugin.params("pty.write")["data_b64"]).startswith(b"{")


def test_attach_is_a_real_terminal(abx, box):
    def tmux(*args):
        return abx.spawn(["tmux", "-S", abx.work / "tmux", *args], text=True).communicate()[0]

    def await_screen(text):
        until(lambda: text in tmux("capture-pane", "-p"))

    session = (
        f"{shlex.quote(str(abx.program))} sandbox attach {box.id}; echo left=$? $(stty -a | grep -o '.icanon'); cat"
    )
    tmux("new-session", "-d", "-x", "100", "-y", "30", session)
    await_screen("$")
    tmux("send-keys", "stty size", "Enter")
    await_screen("30 100")
    tmux("resize-window", "-x", "70", "-y", "20")
    until(lambda: box.sh("stty -F /dev/pts/0 size") == "20 70\n")

    tmux("send-keys", "vi note", "Enter")
    await_screen("~\n~")
    tmux("send-keys", "ityped in vi", "Escape", ":wq", "Enter")
    until(lambda: box.run("cat note")["stdout"] == "typed in vi\n")
    await_screen("vi note")

    tmux("send-keys", "sleep 600", "Enter")
    until(lambda: box.run("pgrep -x sleep")["exit_code"] == 0)
    tmux("send-keys", "C-z")
    await_screen("Stopped")
    tmux("send-keys", "fg", "Enter")
    until(lambda: box.run("pgrep -x -r S sleep")["exit_code"] == 0)
    tmux("send-keys", "C-c", "exit", "Enter")
    await_screen("left=130 icanon")
    tmux("kill-server")


def test_attach_takes_a_script_and_reports_a_refusal(abx, box):
    result = abx.cli("sandbox", "connect", box.id, input="echo $((6*7)); exit 3\n")
    assert (result.returncode, "42" in result.stdout) == (3, True)
    result = abx.cli("sandbox", "attach", "gone")
    assert (result.returncode, "E2009" in result.stderr) == (4, True)


def test_a_resize_during_a_pause_does_not_end_the_shell(box):
    terminal = Terminal(box)
    terminal.expect("$")
    box.post("/pause")
    terminal.resize(50, 20)
    terminal.type("echo $((6*7))\n")
    terminal.link.ping()
    while terminal.link.recv_data(control_frame=True)[0] != websocket.ABNF.OPCODE_PONG:
        pass
    box.get()
    box.post("/resume")
    terminal.expect("42")
