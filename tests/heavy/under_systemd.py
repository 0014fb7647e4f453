"""The package's units, from inside a booted Debian tree with the users alice, bob and carol. `system` runs this."""

import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

UNITS = Path("/etc/systemd/system")
TOKEN = "the-token-of-the-admin"
HAS_CONTROLLERS = Path("/sys/fs/cgroup/memory.stat").exists() and not Path("/run/systemd/container").exists()


def run(*argv, check=True):
    done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 or not check, done
    return done.stdout.strip() if check else done


def as_user(user, *argv, **options):
    return run("runuser", "-u", user, "--", *argv, **options)


def abx(user, *args, **options):
    return as_user(user, "abx", *args, **options)


def until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def show(unit, name):
    return run("systemctl", "show", "--value", "-p", name, unit)


def record(user):
    return json.loads(Path(f"/home/{user}/.abx/engine.json").read_text())


def status_of(port, token):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/v1/health", headers={"Authorization": f"Bearer {token}"})
    return connection.getresponse().status


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    run("systemctl", "daemon-reload")


def journal(unit, **fields):
    matches = [f"{name}={value}" for name, value in {"_SYSTEMD_UNIT": unit, **fields}.items()]
    return [json.loads(line) for line in run("journalctl", "-o", "json", *matches).splitlines()]


def exposure(unit):
    return float(re.search(r"Overall exposure level for \S+ ([\d.]+)", run("systemd-analyze", "security", unit))[1])


@pytest.fixture(autouse=True)
def clean_slate():
    yield
    run("systemctl", "stop", "abx@*.socket", "abx@*.service", "abx-sandboxes@*.service")
    run("sh", "-c", f"rm -rf {UNITS}/abx* /etc/abx /etc/credstore /home/*/.abx")
    run("systemctl", "daemon-reload")
    run("systemctl", "reset-failed")


def test_each_user_has_an_engine_that_their_own_client_finds():
    abx("alice", "list")  # this starts one of her own, which the service must replace
    run("systemctl", "start", "abx@alice", "abx@bob")
    box = abx("alice", "create", "--quiet")
    assert abx("alice", "exec", box, "--", "id", "-u") == "1000"
    assert abx("bob", "exec", box, "--", "true", check=False).returncode != 0
    for user in "alice", "bob":
        assert record(user)["pid"] == int(show(f"abx@{user}", "MainPID"))
    assert status_of(record("alice")["port"], record("bob")["token"]) == 401
    assert as_user("bob", "cat", "/home/alice/.abx/engine.json", check=False).returncode != 0
    entry = until(lambda: journal("abx@alice.service", ABX_EVENT="request", ABX_ROUTE="/sandboxes", ABX_STATUS=201))[0]
    assert (entry["ABX_PROVIDER"], entry["ABX_METHOD"]) == ("local", "POST")


@pytest.mark.parametrize("upheaval", [("systemctl", "restart", "abx@alice"), ("dpkg", "--install", "/abx.deb")])
def test_sandboxes_and_their_commands_live_through(upheaval):
    run("systemctl", "start", "abx@alice")
    box, engine = abx("alice", "create", "--quiet", "--timeout", 3600), record("alice")["pid"]
    script = "echo before; until test -e go; do sleep 0.1; done; echo after"
    pid = abx("alice", "exec", box, "--background", "--quiet", "--", "sh", "-c", script)
    run(*upheaval)
    assert engine != record("alice")["pid"] == int(show("abx@alice", "MainPID"))
    abx("alice", "exec", box, "--", "touch", "go")
    assert abx("alice", "sandbox", "logs", "-f", box, pid) == "before\nafter"
    assert abx("alice", "run", "--", "echo", "new") == "new"


def test_a_stop_drains_and_stopping_the_sandboxes_unit_ends_them_all():
    write("/etc/abx/engine.conf", "ABX_ENGINE_OPTIONS=--drain-timeout 60\n")
    run("systemctl", "start", "abx@alice")
    box = abx("alice", "create", "--quiet")
    connection = HTTPConnection("127.0.0.1", record("alice")["port"])
    body = json.dumps({"cmd": "sleep 2; echo done", "shell": True})
    headers = {"Authorization": f"Bearer {record('alice')['token']}"}
    connection.request("POST", f"/v1/sandboxes/{box}/commands/stream", body, headers)
    stream = connection.getresponse()
    run("systemctl", "stop", "abx@alice")
    assert b"event: end" in stream.read()

    run("systemctl", "stop", "abx-sandboxes@alice")
    assert show("abx-sandboxes@alice", "Result") == "success"
    assert not list(Path("/home/alice/.abx/providers/local/data/sandboxes").iterdir())


def test_the_watchdog_replaces_an_engine_that_hangs():
    write(UNITS / "abx@.service.d/quick.conf", "[Service]\nWatchdogSec=3\nWatchdogSignal=SIGKILL\n")
    run("systemctl", "start", "abx@alice")
    time.sleep(5)
    assert show("abx@alice", "NRestarts") == "0"
    os.kill(record("alice")["pid"], signal.SIGSTOP)
    until(lambda: (show("abx@alice", "NRestarts"), show("abx@alice", "SubState")) == ("1", "running"))
    assert abx("alice", "run", "--", "echo", "back") == "back"


def test_the_engine_comes_back_however_often_it_dies():
    run("systemctl", "start", "abx@alice")
    write(UNITS / "abx@.service.d/quick.conf", "[Service]\nRestartSec=0\n")
    for deaths in range(1, 9):
        os.kill(record("alice")["pid"], signal.SIGKILL)
        until(lambda n=str(deaths): (show("abx@alice", "NRestarts"), show("abx@alice", "SubState")) == (n, "running"))


def test_the_engine_follows_the_sandboxes_unit_and_counts_them_no_more():
    write("/etc/abx/engine.conf", "ABX_ENGINE_OPTIONS=--max-sandboxes 1\n")
    run("systemctl", "start", "abx@alice")
    abx("alice", "create")
    run("systemctl", "restart", "abx-sandboxes@alice")
    until(lambda: show("abx@alice", "SubState") == "running")
    assert abx("alice", "run", "--", "echo", "new") == "new"
    run("systemctl", "stop", "abx-sandboxes@alice")
    assert show("abx@alice", "ActiveState") == "inactive"


def test_the_socket_unit_fixes_the_port_and_a_credential_the_token():
    write("/etc/credstore/abx.alice.token", TOKEN + "\n")
    run("systemctl", "start", "abx@alice")
    run("systemctl", "stop", "abx@alice")
    run("systemctl", "start", "abx@alice.socket", "abx@alice")
    assert status_of(7460, TOKEN) == 200
    assert (record("alice")["port"], record("alice")["token"]) == (7460, TOKEN)
    restart = ThreadPoolExecutor().submit(run, "systemctl", "restart", "abx@alice")
    while not restart.done():
        socket.create_connection(("127.0.0.1", 7460)).close()
        time.sleep(0.01)
    assert (restart.exception(), status_of(7460, TOKEN)) == (None, 200)


def test_the_admins_limits():
    memory = " --max-memory 64" if HAS_CONTROLLERS else ""
    write("/etc/abx/engine.alice.conf", f"ABX_ENGINE_OPTIONS=--max-sandboxes 1{memory}\n")
    run("systemctl", "start", "abx@alice")
    box = abx("alice", "create", "--quiet")
    assert abx("alice", "create", check=False).returncode == 6
    hog = abx("alice", "exec", box, "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=256M", "count=1", check=False)
    assert hog.returncode == (137 if HAS_CONTROLLERS else 0)
    run("systemctl", "restart", "abx@alice")
    assert abx("alice", "exec", box, "--", "echo", "alive") == "alive"


def test_a_checkpoint_and_a_template_work_in_the_hardened_unit():
    run("systemctl", "start", "abx@alice")
    box = abx("alice", "create", "--quiet")
    abx("alice", "exec", box, "--", "sh", "-c", "echo kept >note")
    abx("alice", "checkpoint", "create", box, "saved")
    assert abx("alice", "run", "--checkpoint", "saved", "--", "cat", "note") == "kept"
    as_user("alice", "mkdir", "-p", "/home/alice/root/bin")
    as_user("alice", "cp", "/sbin/ldconfig", "/home/alice/root/bin")  # it is static
    abx("alice", "template", "import", "tiny", "/home/alice/root")
    assert "ldconfig" in abx("alice", "run", "--template", "tiny", "--", "/bin/ldconfig", "--version")
    assert re.search(r"ok +id range", abx("alice", "doctor"))


def test_the_timer_prunes():
    run("systemctl", "start", "abx-prune@alice.timer", "abx-prune@alice.service")
    assert show("abx-prune@alice.timer", "NextElapseUSecRealtime")
    run("systemctl", "stop", "abx-prune@alice.timer")
    assert until(lambda: journal("abx@alice.service", ABX_ROUTE="/prune", ABX_STATUS=200))


class EmptyCloud(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"[]")


def test_the_exposure_scores_and_that_a_cloud_provider_still_works():
    usual = exposure("abx@carol.service")
    write(UNITS / "abx@.service.d/cloud-only.conf", Path("/usr/share/abx/cloud-only.conf").read_text())
    strict = exposure("abx@carol.service")
    print(f"exposure: {usual}, and {strict} with cloud-only.conf")
    assert strict < 2 < usual < 4

    mock = HTTPServer(("127.0.0.1", 0), EmptyCloud)
    threading.Thread(target=mock.serve_forever, daemon=True).start()
    abx("carol", "config", "set", "providers.cubesandbox.base_url", f"http://127.0.0.1:{mock.server_port}")
    run("systemctl", "start", "abx@carol")
    assert abx("carol", "--provider", "cubesandbox", "list") == "No sandboxes found"
    assert "providers/local" in abx("carol", "--provider", "local", "run", "--", "true", check=False).stderr
    assert record("carol")["pid"] == int(show("abx@carol", "MainPID"))


def test_a_purge_leaves_nothing_running_or_enabled():
    run("systemctl", "enable", "--now", "abx@alice.socket", "abx@alice", "abx-prune@alice.timer")
    abx("alice", "create")
    run("dpkg", "--purge", "abx")
    left = run("systemctl", "list-units", "--plain", "--no-legend", "abx*.service"), list(UNITS.glob("*/abx*"))
    run("dpkg", "--install", "/abx.deb")
    assert left == ("", [])


def test_the_user_unit():
    run("systemctl", "start", "user@1001")

    def manage(*args):
        return as_user("bob", "env", "XDG_RUNTIME_DIR=/run/user/1001", "systemctl", "--user", *args)

    manage("start", "abx")
    box = abx("bob", "create", "--quiet", *(["--memory", 64] if HAS_CONTROLLERS else []))
    manage("restart", "abx")
    assert record("bob")["pid"] == int(manage("show", "--value", "-p", "MainPID", "abx"))
    assert abx("bob", "exec", box, "--", "echo", "alive") == "alive"
    manage("start", "abx-prune.service", "abx-prune.timer")
    run("systemctl", "stop", "user@1001")
