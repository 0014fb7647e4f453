"""Pause and resume on `local`: as root with a freezer where the host has one, and otherwise with signals."""

import signal
from pathlib import Path

import pytest
from harness import procs
from harness.client import fails
from harness.procs import until
from harness.terminal import Terminal

pytestmark = pytest.mark.each_user

BUSY_JOBS = """
(while :; do echo >> forking; /bin/true; done) > /dev/null 2>&1 &
setsid python3 -c '
import threading, time
def beat():
    while not time.sleep(0.001):
        open("threaded", "a").write(".")
threading.Thread(target=beat).start()' > /dev/null 2>&1 &
until [ -s forking -a -s threaded ]; do sleep .02; done
"""


def progress(abx, box):
    home = abx.state / "providers/local/data/sandboxes" / box.id / "root/home/user"
    return [Path(home, name).stat().st_size for name in ("forking", "threaded")]


def test_everything_freezes_and_goes_on(abx, api, box):
    box.sh(BUSY_JOBS)
    for _ in range(2):
        box.post("/pause")
        frozen = progress(abx, box)
        box.post("/pause")
        assert (box.get()["status"], box.get("/running"), api.ids(status="paused")) == (
            "paused",
            {"running": False},
            [box.id],
        )
        with fails("ValueError", "is paused", status=400):
            box.run("true")
        abx.stop(signal.SIGKILL)
        abx.start()
        assert procs.settled(lambda: progress(abx, box)) == frozen
        box.post("/resume")
        until(lambda frozen=frozen: all(now > then for now, then in zip(progress(abx, box), frozen, strict=True)))
    assert (box.get()["status"], box.sh("echo back")) == ("running", "back\n")


def test_a_shell_does_not_notice(box):
    stopped = box.stream("kill -STOP $$")
    terminal = Terminal(box)
    terminal.type("sh -c 'touch started; until [ -e go ]; do sleep .02; done'; echo status=$?\n")
    until(lambda: box.exists("started") and box.sh(f"ps -o state= {stopped.pid}") == "T\n")
    for _ in range(5):
        box.post("/pause")
        box.post("/resume")
    box.sh("touch go")
    terminal.expect("status=0")
    assert box.sh(f"ps -o state= {stopped.pid}") == "T\n"


def test_a_paused_sandbox_is_killed_and_expires(abx, api):
    killed, expiring = api.create(), api.create()
    for box in killed, expiring:
        box.post("/pause")
    killed.delete()
    expiring.post("/timeout", timeout=1)
    until(
        lambda: not any((abx.state / "providers/local/data/sandboxes" / box.id).exists() for box in (killed, expiring))
    )
    assert not [path for box in (killed, expiring) for path in Path("/sys/fs/cgroup").glob(f"*/abx-{box.id}")]
    with fails("E2009", "expired"):
        expiring.post("/resume")
