"""The engine as a process: discovery, its lock, its log, and when it exits."""

import json
import os
import re
import signal
import socket
import stat
import time

import pytest
from harness import procs
from harness.client import fails
from harness.procs import MIB, until

ENGINE = ("provider", "engine")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_publishes_a_private_record(abx):
    engine = abx.start(umask=0)
    record, health = abx.api.record, abx.api.get("/health")
    assert record.keys() == {"protocol", "pid", "host", "port", "token", "version", "started_at"}
    assert (record["protocol"], record["pid"], record["host"]) == ("abx-engine/1", engine.pid, "127.0.0.1")
    assert len(record["token"]) >= 32
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", record["started_at"])
    assert (abx.state / "engine.lock").read_text() == str(engine.pid)
    assert [mode(abx.state / name) for name in (".", "engine.json", "engine.lock")] == [0o700, 0o600, 0o600]
    assert health.pop("uptime_s") >= 0
    assert health == {"protocol": "abx-engine/1", "version": record["version"], "pid": engine.pid, "sessions": 0}


def test_listens_on_the_chosen_port_of_127_0_0_1_only(abx):
    port = free_port()
    abx.start("--port", port)
    assert abx.api.record["port"] == port
    with open("/proc/net/tcp") as table:
        listeners = [row[1] for row in map(str.split, table) if row[1].endswith(f":{port:04X}") and row[3] == "0A"]
    assert listeners == [f"0100007F:{port:04X}"]


def test_a_taken_port_is_an_error_and_frees_the_lock(abx):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        result = abx.cli(*ENGINE, "serve", "--port", port)
    assert result.returncode != 0
    assert str(port) in result.stderr
    abx.start()


@pytest.mark.parametrize("flag", ["--port=70000", "--idle-timeout=soon", "--idle-timeout=-1"])
def test_a_bad_flag_is_named(abx, flag):
    result = abx.cli(*ENGINE, "serve", flag)
    assert result.returncode == 2
    assert flag.split("=")[0] in result.stderr


def test_abx_home_moves_everything(abx):
    elsewhere = abx.root / "other home"
    engine = abx.popen(*ENGINE, "serve", env={"ABX_HOME": elsewhere})
    until((elsewhere / "engine.json").exists)
    assert not abx.state.exists()
    engine.terminate()
    assert engine.wait() == 0


def test_status_and_stop(abx):
    assert abx.cli(*ENGINE, "status").returncode == 1
    assert abx.cli(*ENGINE, "stop").returncode == 0
    engine = abx.start()
    status = json.loads(abx.cli(*ENGINE, "status", "--json").stdout)
    assert (status["running"], status["pid"]) == (True, engine.pid)
    assert abx.cli(*ENGINE, "stop").returncode == 0
    assert not procs.alive(engine.pid)


@pytest.mark.parametrize("how", ["SIGTERM", "SIGINT", "shutdown"])
def test_stops_cleanly_and_leaves_sandboxes(abx, how):
    engine, plugin = abx.start(), abx.install()
    plugin.api.create()
    if how == "shutdown":
        assert abx.api.post("/shutdown") == {"ok": True}
    else:
        engine.send_signal(signal.Signals[how])
    assert engine.wait() == 0
    assert not (abx.state / "engine.json").exists()
    assert not (abx.state / "engine.lock").exists()
    assert plugin.calls("shutdown")
    assert not plugin.calls("sandbox.kill")
    until(lambda: abx.processes() == [])


def test_twenty_starts_leave_one_engine(abx):
    starts = [abx.popen(*ENGINE, "serve") for _ in range(20)]
    until(lambda: sum(start.poll() is None for start in starts) <= 1)
    assert [start.pid for start in starts if start.returncode != 0] == [abx.api.get("/health")["pid"]]
    assert all(b"running" in b"".join(start.communicate()) for start in starts if start.returncode == 0)


def test_a_killed_engine_does_not_block_the_next(abx):
    abx.start()
    old = abx.api.record
    abx.stop(signal.SIGKILL)
    assert abx.cli(*ENGINE, "status").returncode == 1
    abx.start()
    with fails("E1000", status=401):
        abx.api.call("GET", "/health", None, {"Authorization": f"Bearer {old['token']}"})


@pytest.mark.parametrize("garbled", [False, True])
def test_stale_files_do_not_block_a_start(abx, garbled):
    reused = {"protocol": "abx-engine/1", "pid": os.getpid(), "port": free_port(), "token": "old"}
    abx.state.mkdir()
    (abx.state / "engine.lock").write_text("\0garbage" * 9 if garbled else str(os.getpid()))
    (abx.state / "engine.json").write_text("{" if garbled else json.dumps(reused))
    engine = abx.start()
    assert (abx.state / "engine.lock").read_text() == str(engine.pid)


def test_yields_to_a_healthy_engine_that_holds_no_lock(abx):
    engine = abx.start()
    (abx.state / "engine.lock").unlink()
    assert abx.cli(*ENGINE, "serve").returncode == 0
    assert abx.engine_pid() == engine.pid


def test_the_log_is_capped(abx, plugin):
    for _ in range(1600):  # each request is logged with its sandbox: about 2 MiB in all
        plugin.api.send("GET", f"/sandboxes/{'x' * 2000}/terminal").close()
    sizes = {log.name: log.stat().st_size for log in abx.state.glob("engine.log*")}
    assert sizes.keys() == {"engine.log", "engine.log.1"}
    assert max(sizes.values()) <= MIB


def test_exits_when_idle(abx):
    began = time.monotonic()
    assert abx.popen(*ENGINE, "serve", "--idle-timeout", 1).wait() == 0
    assert time.monotonic() - began >= 1
    assert not (abx.state / "engine.json").exists()


def test_a_request_in_flight_is_not_idleness(abx):
    plugin = abx.install()
    plugin.on("sandbox.list", "time.sleep(3); result = usual()")
    engine = abx.start("--idle-timeout", 2)
    assert plugin.api.ids() == []
    assert plugin.api.get("/health")["pid"] == engine.pid
    assert engine.wait() == 0


def test_an_idle_session_is_closed_and_made_again(abx):
    abx.start("--session-timeout", 1, "--idle-timeout", 0)
    plugin = abx.install()
    box = plugin.api.create()
    until(lambda: abx.api.get("/health")["sessions"] == 0)
    until(lambda: not any(map(procs.alive, plugin.pids())))
    assert not plugin.calls("sandbox.kill")
    assert box.names("/") == []
    assert len(plugin.calls("sandbox.connect")) == 1
