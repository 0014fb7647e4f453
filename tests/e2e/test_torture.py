"""System calls fail, one at a time, and resources run out: each request ends in its answer or an error."""

import json
import os
import random
import resource
import signal
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest
from harness import procs
from harness.client import ApiError, Client, fails
from harness.faults import BROKEN_LINK, HEAVY, at_rest, size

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


def injected(abx):
    """The call that was made to fail, or "" if there were too few."""
    return "".join(line for line in (abx.work / "strace").read_text().splitlines() if "INJECTED" in line)


@contextmanager
def failing(abx, pid, call, nth):
    log = abx.work / "strace"
    inject = f"inject={call}:error={FAULTS[call]}:when={nth}"
    threads = [f"--attach={tid}" for tid in os.listdir(f"/proc/{pid}/task")]
    tracer = abx.spawn(["strace", "-o", log, "-e", f"trace={call}", "-e", inject, *threads])
    if b"attached" not in (said := tracer.stderr.readline()):
        pytest.skip(f"strace cannot attach here: {said}")
    try:
        yield
    finally:
        tracer.terminate()
        tracer.communicate()


def assert_whole_state_files(abx):
    for path in [abx.state / "engine.json", *abx.state.glob("idempotency/*"), *abx.state.glob("roster/*/*")]:
        assert json.loads(path.read_text()), path


@pytest.mark.parametrize("victim", ["engine", "provider"])
def test_each_system_call_fails_in_turn(abx, api, victim):
    signal.alarm(size(300, 3600))
    before, engine, rng, trials = at_rest(abx), abx.engine_pid(), random.Random(0), 0
    for call in FAULTS:
        for nth in count(1) if HEAVY else [rng.randint(1, 3)]:
            key = f"{call}-{nth}"
            if victim == "engine" and call in ("clone", "pipe2"):
                abx.kill_providers()
            with failing(abx, engine if victim == "engine" else procs.children(engine)[0], call, nth):
                try:
                    answers = use_a_sandbox(api, key)
                except (ApiError, *BROKEN_LINK):  # the fault may hit the client's own connection, or cut a download
                    answers = None
                except TimeoutError:
                    pytest.fail(f"{key} hangs: {injected(abx)}")
            assert answers == RIGHT or (answers is None and injected(abx)), key
            if "EPOLL_CTL_DEL" in injected(abx):  # this one cannot really fail, and libmicrohttpd counts on that
                abx.stop(signal.SIGKILL)
                (abx.reports / f"asan.{engine}").unlink(missing_ok=True)
                engine = abx.start().pid
            assert abx.engine_pid() == engine, injected(abx)
            assert_whole_state_files(abx)
            abx.kill_sandboxes()
            assert use_a_sandbox(api, f"after {key}") == RIGHT, key
            if not injected(abx):
                break
            trials += 1
    print(f"{trials} calls of the {victim} failed")
    assert trials > 5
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
