"""System calls fail, one at a time, and resources run out: each request ends in its answer or an error."""

import json
import os
import random
import resource
import signal
from pathlib import Path

import pytest
from harness import procs
from harness.client import Client, fails
from harness.faults import at_rest, size
from harness.strace import each_fault

# With the errors that the kernel can really give for them.
FAULTS = {
    "accept4": "EMFILE",
    "clone": "EAGAIN",
    "clone3": "EAGAIN",
    "connect": "ENOMEM",
    "epoll_ctl": "ENOSPC",
    "mkdir": "ENOSPC",
    "mkdirat": "ENOSPC",
    "mknodat": "ENOSPC",
    "newfstatat": "ENOMEM",
    "openat": "EMFILE",
    "pipe2": "EMFILE",
    "read": "EIO",
    "recvfrom": "ECONNRESET",
    "renameat": "ENOSPC",
    "sendmsg": "ENOBUFS",
    "sendto": "ENOBUFS",
    "socket": "EMFILE",
    "socketpair": "EMFILE",
    "splice": "ENOMEM",
    "symlink": "ENOSPC",
    "write": "ENOSPC",
    "writev": "ENOMEM",
}
CONTENT = random.Random(0).randbytes(300_000)


def use_a_sandbox(api, key):
    """The main paths. Whatever is answered must be right."""
    box = api.sandbox(api.call("POST", "/sandboxes", {}, {"Idempotency-Key": key})["sandbox_id"])
    box.write("file", CONTENT)
    stream = box.stream("wc -c <file")
    answers = box.read("file"), box.names("/home/user"), stream.finish(), stream.text(), box.run("echo hi")["stdout"]
    box.delete()
    return answers


RIGHT = CONTENT, ["file"], 0, "300000\n", "hi\n"


def assert_whole_state_files(abx):
    for path in [abx.state / "engine.json", *abx.state.glob("idempotency/*"), *abx.state.glob("roster/*/*")]:
        assert json.loads(path.read_text()), path


@pytest.mark.parametrize("victim", ["engine", "provider"])
def test_each_system_call_fails_in_turn(abx, api, victim):
    signal.alarm(size(300, 3600))
    before, engine = at_rest(abx), abx.engine_pid()
    for fault in each_fault(abx, FAULTS):
        if victim == "engine" and fault.call in ("clone", "pipe2"):
            abx.kill_providers()
        with fault.inside(engine if victim == "engine" else procs.children(engine)[0]):
            answers = fault.attempt(use_a_sandbox, api, fault.name)
        assert answers == RIGHT or (answers is None and fault.injected()), fault
        if "EPOLL_CTL_DEL" in fault.injected():  # this one cannot really fail, and libmicrohttpd counts on that
            abx.stop(signal.SIGKILL)
            (abx.reports / f"asan.{engine}").unlink(missing_ok=True)
            engine = abx.start().pid
        assert abx.engine_pid() == engine, fault
        assert_whole_state_files(abx)
        abx.kill_sandboxes()
        assert use_a_sandbox(api, f"after {fault.name}") == RIGHT, fault
    assert at_rest(abx) == before


def test_the_engine_runs_out_of_descriptors_and_recovers(abx, api):
    before, engine = at_rest(abx), abx.engine_pid()
    limits = resource.prlimit(engine, resource.RLIMIT_NOFILE)
    box = api.create()
    resource.prlimit(engine, resource.RLIMIT_NOFILE, (len(procs.descriptors(engine)) + 30, limits[1]))
    streams = []
    with fails(None):
        while True:
            streams.append(box.stream("sleep 600"))
    idle = [api.begin("POST", "/sandboxes", {"Content-Length": 9}) for _ in range(40)]
    with fails("E2002", "no room for another connection", status=429):
        api.get("/health")
    for holder in idle + streams:
        holder.close()
    procs.until(lambda: procs.background(api.get, "/health").exception() is None)
    assert box.sh("echo well") == "well\n"
    box.delete()
    assert at_rest(abx) == before


def test_a_full_disk_is_an_error_that_costs_nothing_stored(abx):
    abx.state.mkdir()
    mount = 'mount -t tmpfs -o size=2m,mode=700 disk "$HOME/.abx" && exec "$@"'
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() != 0 else [])]
    engine = abx.spawn([*unshare, "sh", "-c", mount, "sh", abx.program, "provider", "engine", "serve"])
    assert b"listening" in engine.stdout.readline()
    abx.state = Path(f"/proc/{engine.pid}/root{abx.state}")  # only the engine sees that disk
    abx.api = api = Client(abx.state / "engine.json")

    box = api.create()
    box.write("file", b"old")
    with fails("E4000", "No space left"):
        box.write("file", bytes(3 * procs.MIB))
    assert box.run("cat /dev/zero >filler")["exit_code"] != 0
    with fails(None, "No space left"):
        api.call("POST", "/sandboxes", {}, {"Idempotency-Key": "key"})
    box.post("/timeout", timeout=600)
    assert_whole_state_files(abx)
    assert (box.read("file"), api.ids()) == (b"old", [box.id])
    box.delete()
    assert use_a_sandbox(api, "key") == RIGHT
