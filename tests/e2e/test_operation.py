"""What an admin relies on: limits, the log, metrics, status, draining, and systemd's protocols without systemd."""

import json
import re
import shlex
import shutil
import signal
import socket

import pytest
from harness import procs
from harness.client import fails
from harness.procs import background, until

ENGINE = "provider", "engine"
TOKEN = "a-token-of-the-admin"
# What systemd sets to the pid of the service.
AS_SERVICE = ["sh", "-c", 'export SYSTEMD_EXEC_PID=$$ LISTEN_PID=$$; exec "$@" 3<&0 </dev/null', "sh"]


def events(abx, name):
    lines = [line for line in (abx.state / "engine.log").read_text().splitlines() if f" event={name} " in line]
    return [dict(word.split("=", 1) for word in shlex.split(line)) for line in lines]


def metrics(api):
    with api.send("GET", "/metrics") as response:
        lines = response.read().decode().splitlines()
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}


def test_the_count_is_exact_across_providers_restarts_and_a_rush(abx):
    plugin = abx.install()
    abx.start("--max-sandboxes", 5)
    other = plugin.api.create()
    rush = [background(abx.api.create) for _ in range(12)]
    made = [run.result() for run in rush if run.exception() is None]
    assert len(made) == len(abx.api.ids()) == 4

    abx.stop(signal.SIGKILL)
    abx.start("--max-sandboxes", 5)
    with abx.api.send("POST", "/sandboxes") as refusal:
        assert (refusal.status, int(refusal.headers["Retry-After"]) > 0) == (429, True)
    other.delete()
    with fails("ValueError"):
        abx.api.create(memory=1)
    made[0].post("/timeout", timeout=1)
    abx.api.create()
    until(lambda: background(abx.api.create).exception() is None)
    with fails("E2002", "allows 5 sandboxes"):
        abx.api.create()


def test_sandboxes_that_ended_unseen_give_up_their_places(abx):
    plugin = abx.install()
    abx.start("--max-sandboxes", 3)
    plugin.api.create()
    abx.api.create(), abx.api.create()
    abx.stop()
    for pid in abx.processes():  # as a reboot would
        procs.kill(pid)
    abx.start("--max-sandboxes", 3)
    abx.api.create(), abx.api.create()
    plugin.on("sandbox.list", "raise Failure(-32000, 'the backend is down')")
    for api in abx.api, plugin.api:
        with fails("E2002", "allows 3 sandboxes"):
            api.create()


def test_forks_count_too(abx):
    plugin = abx.install(extensions=["sandbox.fork"])
    abx.start("--max-sandboxes", 3)
    with fails("E2002"):
        plugin.api.create().post("/fork", count=3)
    assert not plugin.calls("sandbox.fork")


def test_defaults_and_maxima_of_memory_and_lifetime(abx):
    enforcing, other = abx.install(extensions=["sandbox.memory"]), abx.install("other")
    abx.start("--default-memory", 64, "--max-memory", 128, "--max-lifetime", 100)
    box = enforcing.api.create()
    assert abx.cli("--provider", "other", "create").returncode == 0
    asked = [plugin.calls("sandbox.create")[0]["params"] for plugin in (enforcing, other)]
    assert [(params["memory"], params["timeout"]) for params in asked] == [(64, 100), (None, 100)]
    for excess in {"memory": 129}, {"timeout": 101}:
        with fails("E2002", "this engine allows", status=429):
            enforcing.api.create(**excess)
    enforcing.on("sandbox.set_timeout", "result = {}")
    box.post("/timeout", timeout=30)
    until(lambda: background(box.post, "/timeout", timeout=100).exception() is not None)
    assert abx.cli(*ENGINE, "serve", "--default-memory", 2, "--max-memory", 1).returncode == 2


def test_each_request_and_each_turn_of_a_provider_is_one_line_without_its_contents(abx, plugin):
    box = plugin.api.create(envs={"KEY": "private-body"})
    plugin.on("files.list", "os.write(2, b'private-output'); os._exit(3)")
    with fails("E8021", "private-output"):
        box.names("/private-query")
    box.get("/running")
    abx.api.send("GET", "/private-path").close()
    abx.api.send("GET", "/sandboxes/a%0Aevent=forged%20%22/running").close()
    abx.stop()

    requests = events(abx, "request")
    assert [(line.get("route"), line["status"], line.get("error")) for line in requests] == [
        ("/sandboxes", "201", None),
        ("/sandboxes/:id/files/list", "500", "E8021"),
        ("/sandboxes/:id/running", "200", None),
        (None, "404", "E0000"),
        ("/sandboxes/:id/running", "404", "E2009"),
    ]
    assert (requests[1]["provider"], requests[1]["sandbox"]) == ("demo", box.id)
    assert requests[4]["sandbox"] == 'a event=forged "'
    first, second = map(str, plugin.pids())
    crash = events(abx, "provider_exit")[0]
    assert (crash["pid"], crash["how"], crash["error"]) == (first, "exited with status 3", "E8021")
    assert events(abx, "provider_start")[0]["pid"] == first
    assert [line["pid"] for line in events(abx, "provider_restart")] == [second]
    assert "private" not in (abx.state / "engine.log").read_text()


def test_status_and_metrics_tell_of_each_child(abx, api):
    plugin = abx.install(extensions=["concurrent"])
    plugin.on("sandbox.list", "os.write(2, b'last words'); os._exit(1)")
    with fails("E8021"):
        plugin.api.ids()
    plugin.on("sandbox.list", "hold(); result = usual()")
    waiting = background(plugin.api.ids)
    until(lambda: len(plugin.calls("sandbox.list")) == 2)

    [child] = json.loads(abx.cli(*ENGINE, "status", "--json").stdout)["children"]
    assert (child["provider"], child["pid"], child["open_calls"], child["restarts"]) == ("demo", plugin.pids()[1], 1, 1)
    assert child["memory_bytes"] == pytest.approx(int(procs.status(child["pid"])["VmRSS"].split()[0]) * 1024, rel=0.2)
    assert re.search(rf"demo +{child['pid']} .* MB +1 +1 +\[E8021\].*last words", abx.cli(*ENGINE, "status").stdout)

    values = metrics(api)
    assert values['abx_requests_total{method="GET",route="/sandboxes",status="500"}'] == 1
    assert values['abx_provider_starts_total{provider="demo"}'] == 2
    assert values['abx_provider_failures_total{provider="demo"}'] == values["abx_provider_processes"] == 1
    assert values["abx_requests_open"] == 2
    total = sum(value for name, value in values.items() if name.startswith("abx_requests_total"))
    assert values['abx_request_duration_seconds_bucket{le="+Inf"}'] == total
    plugin.release()
    waiting.result()


def refuses_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.parametrize("ends_in_time", [True, False])
def test_a_stop_waits_for_open_requests_but_not_for_ever(abx, ends_in_time):
    plugin = abx.install()
    engine = abx.start("--drain-timeout", 60 if ends_in_time else 1)
    port = abx.api.record["port"]
    plugin.on("sandbox.list", "hold(); result = usual()")
    waiting = background(plugin.api.ids)
    plugin.await_call("sandbox.list")
    engine.terminate()
    until(lambda: refuses_connections(port))
    if ends_in_time:
        plugin.release()
    assert (waiting.exception() is None, engine.wait()) == (ends_in_time, 0)
    assert events(abx, "engine_stop")[0]["requests_cut"] == str(int(not ends_in_time))


@pytest.mark.parametrize(("text", "good"), [(f"\ufeff{TOKEN}\r\n", True), ("short", False), (f"{TOKEN} two", False)])
def test_a_token_file(abx, text, good):
    (abx.work / "token").write_text(text)
    if good:
        abx.start("--token-file", "token")
        assert (abx.api.record["token"], abx.api.get("/health")["protocol"]) == (TOKEN, "abx-engine/1")
    else:
        done = abx.cli(*ENGINE, "serve", "--token-file", "token")
        assert (done.returncode, "16 to 127" in done.stderr, text in done.stderr) == (2, True, False)


def test_as_a_service_it_takes_over_notifies_and_keeps_the_passed_socket_alive(abx):
    intruder = abx.start()
    (abx.work / "token").write_text(TOKEN)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, socket.create_server(("127.0.0.1", 0)) as port:
        manager.bind(str(abx.work / "notify"))
        env = {"NOTIFY_SOCKET": abx.work / "notify", "WATCHDOG_USEC": 200000, "LISTEN_FDS": 1}
        env["CREDENTIALS_DIRECTORY"] = abx.work
        for _ in range(2):
            abx.start(wrapper=AS_SERVICE, env=env, stdin=port)
            assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
            assert (abx.api.record["port"], abx.api.record["token"]) == (port.getsockname()[1], TOKEN)
            assert abx.api.get("/health")["pid"] != intruder.pid
            abx.stop()
            while manager.recv(99) != b"STOPPING=1":
                continue
    assert intruder.wait() == 0


def test_a_passed_socket_that_is_not_on_loopback_is_refused(abx):
    with socket.socket(socket.AF_UNIX) as elsewhere:
        elsewhere.bind(str(abx.work / "socket"))
        elsewhere.listen()
        engine = abx.spawn([*AS_SERVICE, abx.program, *ENGINE, "serve"], {"LISTEN_FDS": 1}, stdin=elsewhere, text=True)
        assert "only on 127.0.0.1" in engine.communicate()[1]


def test_keepers_come_from_the_nursery_while_it_runs(abx, api):
    data = abx.state / "providers/local/data"
    program = shutil.copytree(abx.prefix / "libexec/abx/providers/local", abx.work / "local") / "abx-nursery"
    nursery = abx.spawn([program, data])
    until((data / "abx-keeper").exists)
    assert abx.spawn([program, data]).wait() == 1
    program.unlink()  # as an upgrade does
    first = api.create()
    assert procs.children(nursery.pid)
    assert procs.descendants(abx.engine_pid()) == procs.children(abx.engine_pid())
    procs.kill(nursery.pid)
    assert [box.sh("echo hi") for box in (first, api.create(), api.create())] == ["hi\n"] * 3
