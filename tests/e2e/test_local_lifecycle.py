"""A `local` sandbox from creation to its end, through crashes and restarts."""

import os
import shutil
import signal
from datetime import datetime

import pytest
from harness import procs
from harness.client import fails
from harness.procs import background, until

pytestmark = pytest.mark.each_user

# A background job that answers each line written to ./ask with a line in ./answer.
ECHO_JOB = "mkfifo ask answer; (while read -r line < ask; do echo $line > answer; done) > /dev/null 2>&1 &"
ASK_JOB = "echo alive > ask; cat answer"


def in_storage(abx, storage):
    return abx.api.using(provider_options={"storage": str(storage)})


def holds_marker(storage):
    return any("marker" in files for _, _, files in os.walk(storage))


def test_create_list_info_and_kill(api):
    first, second = api.create(timeout=1000, metadata={"k": "é"}), api.create()
    info = first.get()
    assert (info["template"], info["status"], info["metadata"]) == ("base", "running", {"k": "é"})
    lifetime = datetime.fromisoformat(info["end_at"]) - datetime.fromisoformat(info["started_at"])
    assert round(lifetime.total_seconds()) == info["timeout"] == 1000
    assert first.post("/connect")["info"] == info
    assert first.get("/running") == {"running": True}
    assert sorted(api.ids()) == sorted([first.id, second.id])
    assert (len(api.ids(limit=1)), api.ids(status="paused")) == (1, [])

    assert first.delete() == first.delete() == {"ok": True}
    assert api.ids() == [second.id]
    with fails("E2009", first.id, status=404):
        first.run("true")


def test_an_id_is_never_a_path(api, box):
    for sandbox_id in "absent", "..", ".", f"../sandboxes/{box.id}", f"{box.id}/", "x" * 5000:
        assert api.sandbox(sandbox_id).send("GET").status in (400, 404)
        api.sandbox(sandbox_id).send("DELETE").close()
    assert box.sh("echo intact") == "intact\n"


def test_many_at_once(api):
    def live(number):
        box = api.create(envs={"N": str(number)})
        output = box.sh("echo $N")
        box.delete()
        return output

    lives = [background(live, number) for number in range(12)]
    assert [life.result() for life in lives] == [f"{number}\n" for number in range(12)]
    assert api.ids() == []


def test_kill_ends_its_processes_and_streams_and_reclaims_storage(abx, api):
    storage = abx.root / "storage with a long name" / ("x" * 120)
    box = in_storage(abx, storage).create()
    box.sh("mkdir -p a/b; echo x > a/b/marker; chmod 0 a/b a; setsid sleep 600 &")
    stream = box.stream("echo $$ > marker; echo ready; exec sleep 600").await_text("ready")
    assert holds_marker(storage)
    sleepers = [pid for pid in abx.processes() if procs.status(pid).get("Name") == "sleep"]
    assert sleepers
    box.delete()
    assert not any(map(procs.alive, sleepers))
    with fails("E2009"):
        stream.finish()
    until(lambda: not list(storage.glob(f"{box.id}*")))
    assert not holds_marker(storage)


@pytest.mark.parametrize("victim", ["provider", "engine", "engine, gently"])
def test_a_sandbox_survives_the_end_of_the(abx, box, victim):
    box.write("file", b"kept")
    box.sh(ECHO_JOB)
    command = box.stream("echo before; read -r line; echo $line", stdin=True).await_text("before\n")
    if victim == "provider":
        abx.kill_providers()
        with fails("E8021"):
            command.finish()
    else:
        abx.stop(signal.SIGKILL if victim == "engine" else signal.SIGTERM)
        abx.start()

    assert abx.api.ids() == [box.id]
    assert (box.read("file"), box.sh(ASK_JOB)) == (b"kept", "alive\n")
    box.post(f"/processes/{command.pid}/stdin", data="after\n")
    rest = box.attach(command.pid, command.last_id)
    assert (rest.finish(), rest.text()) == (0, "after\n")


def test_any_child_serves_any_sandbox(abx, api):
    box = in_storage(abx, abx.root / "storage").create()
    box.write("file", b"shared")
    other = api.using(provider_options={"max_processes": 99})
    assert other.ids() == [box.id]
    assert other.sandbox(box.id).read("file") == b"shared"
    other.sandbox(box.id).delete()
    with fails("E2009"):
        box.get()


def test_it_expires_with_no_engine_and_says_so_later(abx, api):
    storage = abx.root / "storage"
    box = in_storage(abx, storage).create()
    box.sh("touch marker; sleep 600 &")
    assert holds_marker(storage)
    box.post("/timeout", timeout=2)
    abx.stop(signal.SIGKILL)
    until(lambda: abx.processes() == [])
    assert not holds_marker(storage)
    abx.start()
    with fails("E2009", "expired", status=404):
        box.run("true")
    assert api.ids() == []


def test_a_new_timeout_replaces_the_old(api):
    extended = api.create(timeout=2)
    extended.post("/timeout", timeout=600)
    doomed = api.create(timeout=2)
    with fails("E2009", "expired"):
        doomed.run("sleep 600")
    assert extended.sh("echo alive") == "alive\n"
    assert extended.get()["timeout"] >= 600


def test_a_sandbox_whose_keeper_is_killed_is_gone(abx, api):
    storage = abx.root / "storage"
    box = in_storage(abx, storage).create()
    box.sh("touch marker; sleep 600 &")
    for pid in abx.processes():
        if "keeper" in procs.status(pid).get("Name", ""):
            procs.kill(pid)
    until(lambda: all(procs.status(pid).get("Name") != "sleep" for pid in abx.processes()))
    with fails("E2009"):
        box.get("/running")
    assert api.ids() == []
    until(lambda: not holds_marker(storage))


def test_what_cannot_be_honoured_is_refused_and_leaves_nothing(abx, api):
    (abx.work / "file").touch()
    for options, body, word in [
        ({}, {"disk": 100}, "disk"),
        ({}, {"gpu": "any"}, "gpu"),
        ({}, {"template": "exotic"}, "exotic"),
        ({}, {"volume_mounts": {"/data": "volume"}}, "volume_mounts"),
        ({"network": "open"}, {}, "network"),
        ({"storage": "relative"}, {}, "storage"),
        ({"storage": f"{abx.work}/file/below"}, {}, f"{abx.work}/file"),
        ({"max_processes": 0}, {}, "max_processes"),
    ]:
        with fails(None, word):
            api.using(provider_options=options).create(**body)
    assert api.ids() == []
    assert not list(abx.state.glob("providers/local/data/sandboxes/*"))


def test_forbidden_user_namespaces_fail_with_the_cause_and_the_fix(abx):
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    as_user = ["unshare", "--user", "--map-user=1000", "--map-group=1000", "--keep-caps"]
    abx.start(wrapper=[*as_user, "sh", "-c", forbid, "sh", "setpriv", "--ambient-caps=-all", "--inh-caps=-all"])
    with fails("E2000", "user namespace") as error:
        abx.api.create()
    assert "max_user_namespaces" in error["suggestion"]
    assert abx.api.ids() == []
    assert not list(abx.state.glob("providers/local/data/sandboxes/*"))


def test_cleaning_the_storage_does_not_spoil_the_next_sandbox(abx, api):
    client = in_storage(abx, abx.work / "storage")
    for folder in abx.work / "storage", abx.state / "providers":
        client.create().delete()
        until(lambda: list((abx.work / "storage").glob("*/root/etc/ssl")))
        shutil.rmtree(folder)
        box = client.create()
        assert box.sh("echo whole") == "whole\n"
        box.delete()
