"""System calls fail, one at a time, in the processes that make up a `local` sandbox."""

import os
import random
import signal
import socket
from contextlib import contextmanager
from functools import partial

import pytest
from harness import procs
from harness.client import ApiError
from harness.faults import at_rest, size
from harness.strace import each_fault


def errors(**calls_by_error):
    return {call: error for error, calls in calls_by_error.items() for call in calls.split()}


# With errors that the kernel can really give for them. None can come of reading a pipe or a socket.
KEEPER = errors(
    EAGAIN="clone",
    EMFILE="accept4 openat pidfd_open signalfd4 socket socketpair timerfd_create",
    ENOBUFS="sendmsg",
    ENOLCK="flock",
    ENOMEM="access chdir fchdir getdents64 listen poll unlinkat",
    ENOSPC="bind mkdir mkdirat renameat write",
)
JAIL = errors(
    EMFILE="epoll_create1 open_tree openat signalfd4 socket",
    ENOBUFS="sendmsg",
    ENOMEM="chdir execveat fchdir getdents64 ioctl mount_setattr move_mount newfstatat pivot_root readlink umount2",
    ENOSPC="epoll_ctl mkdir mknodat mount symlink unshare write",
)
GUEST = errors(
    EAGAIN="clone vfork",
    EIO="getdents64 sendfile",
    EMFILE="accept4 memfd_create openat pipe2 socketpair timerfd_create",
    ENOBUFS="sendmsg sendto",
    ENOMEM="access chdir newfstatat poll pread64",
    ENOSPC="epoll_ctl renameat write",
)
OLD, NEW = (random.Random(seed).randbytes(300_000) for seed in (0, 1))
SURVEY = """ls -A / /etc /etc/ssl /dev /home; readlink /bin /dev/fd; cat /etc/passwd; hostname; pwd
    grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp)' /proc/self/status; cut -d ' ' -f 5,6 /proc/self/mountinfo"""


@pytest.fixture(autouse=True)
def more_time(hang_limit):
    signal.alarm(size(300, 3600))


def named(abx, name):
    return [pid for pid in abx.processes() if procs.status(pid).get("Name") == name]


@contextmanager
def next_keeper(abx, strace):
    """Stand in for the nursery once, and start the keeper under strace. Gives the future of its process."""
    data = os.open(abx.state / "providers/local/data", os.O_PATH)
    path, program = f"/proc/self/fd/{data}/abx-keeper", abx.prefix / "libexec/abx/providers/local/abx-keeper"

    def serve():
        with nursery.accept()[0] as link:
            os.unlink(path)
            return abx.spawn([*strace, "--daemonize", program], stdin=link)

    for spare in named(abx, "abx-keeper"):
        procs.kill(spare, signal.SIGTERM)
    with socket.create_server(path, family=socket.AF_UNIX) as nursery:
        nursery.settimeout(procs.PATIENCE_S)
        os.chown(path, abx.uid, -1)
        keeper = procs.background(serve)
        yield keeper
    os.close(data)
    assert keeper.result().wait(procs.PATIENCE_S) >= 0, "the keeper crashed"


def live_through(api, fault, survey):
    """A create leaves one whole sandbox or none. After any later error, the sandbox is still there."""
    box = fault.attempt(api.create)
    if box is not None:
        for step in api.ids, lambda: box.post("/pause"), lambda: box.post("/resume"), lambda: box.sh(SURVEY):
            try:
                answer = step()
            except ApiError as error:
                assert error.error["code"] != "E2009", fault
                answer = step()
            assert step != api.ids or answer == [box.id], fault
        assert answer == survey, fault
        if fault.attempt(box.delete) is None:
            box.delete()
    assert api.ids() == [], fault


def test_in_the_keeper(abx, api, box):
    survey = box.sh(SURVEY)
    box.delete()
    before = at_rest(abx)
    for fault in each_fault(abx, KEEPER):
        with next_keeper(abx, fault.argv):
            live_through(api, fault, survey)
    assert at_rest(abx) == before


def jailed(keeper):
    return [pid for pid in procs.children(keeper) if procs.status(pid).get("NSpid", "").endswith("\t1")]


def test_while_the_sandbox_is_set_up(abx, api, box):
    survey = box.sh(SURVEY)
    box.delete()
    before = at_rest(abx)
    stop_at_clone = ["strace", "--output=/dev/null", f"--inject=clone:delay_exit={procs.PATIENCE_S}s", "--trace=clone"]
    for fault in each_fault(abx, JAIL):
        with next_keeper(abx, stop_at_clone) as keeper:
            life = procs.background(live_through, api, fault, survey)
            keeper = keeper.result(procs.PATIENCE_S).pid
            [child] = procs.until(partial(jailed, keeper))
            with fault.inside(child):
                procs.kill(int(procs.status(keeper)["TracerPid"]))  # which lets the keeper go on
                life.result()
    assert at_rest(abx) == before


def upload(box):
    box.write("file", NEW)
    return True


def follow(box):
    stream = box.stream("cat file; exit 3", encoding="base64")
    return stream.finish(), stream.decoded()


def run(box):
    result = box.run("echo out; pwd >&2")
    return result["exit_code"], result["stdout"], result["stderr"]


@pytest.mark.parametrize(
    ("work", "right"),
    [
        (upload, True),
        (lambda box: box.read("file"), OLD),
        (lambda box: box.names("/home/user"), ["file"]),
        (follow, (3, OLD)),
        (run, (0, "out\n", "/home/user\n")),
    ],
    ids=["upload", "download", "list", "follow", "run"],
)
def test_in_the_guest(abx, box, work, right):
    abx.kill_providers()  # and so the spare sandbox
    procs.until(lambda: len(named(abx, "abx-keeper")) == 1)
    [guest] = jailed(*named(abx, "abx-keeper"))
    for fault in each_fault(abx, GUEST):
        box.write("file", OLD)
        reapers = [f"--attach={pid}" for pid in procs.children(guest)]
        with fault.inside(guest, "--follow-forks", "--detach-on=execve", *reapers):
            answer = fault.attempt(work, box)
        assert answer == right or (answer is None and fault.injected()), fault
        assert box.read("file") in ([OLD] if work != upload else [NEW] if answer else [OLD, NEW]), fault
        procs.until(lambda: box.sh("ls -A") == "file\n" and len(procs.children(guest)) == 1)  # the idle reaper
