"""Nothing of the host or of another sandbox is reachable. Each canary is the test's own."""

import errno
import os
import platform
import shlex
import signal
import socket
import tarfile
import uuid
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import pytest
from harness import procs
from harness.client import ApiError, fails
from harness.procs import until

pytestmark = pytest.mark.each_user

SYSCALLS = {
    "x86_64": {"keyctl": 250, "bpf": 321, "perf_event_open": 298, "io_uring_setup": 425},
    "aarch64": {"keyctl": 219, "bpf": 280, "perf_event_open": 241, "io_uring_setup": 425},
}


def python(source):
    return f"python3 -S -c {shlex.quote(source)}"


def status_inside(box, **body):
    lines = box.sh("cat /proc/self/status", **body).splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def host_pid(abx, box, **body):
    """Start a process in the sandbox, and find it from outside."""
    name = f"w{uuid.uuid4().hex[:8]}"
    box.sh(f"cp /bin/sleep /tmp/{name}; /tmp/{name} 600 &", **body)
    return until(lambda: [pid for pid in abx.processes() if procs.status(pid).get("Name") == name])[0]


@pytest.fixture
def canary(abx, api):
    """A file in the host's home that anyone may read and write."""
    path = abx.home / f"canary-{uuid.uuid4().hex}"
    path.write_text("host secret")
    path.chmod(0o666)
    abx.home.chmod(0o777)
    return path


def test_every_namespace_is_new(box):
    for name in "user", "mnt", "pid", "net", "ipc", "uts", "cgroup":
        assert box.sh(f"readlink /proc/self/ns/{name}").strip() != os.readlink(f"/proc/self/ns/{name}")


def test_the_workload_has_no_privilege(abx, box):
    status = status_inside(box)
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert int(status["Seccomp_filters"]) > int(procs.status(abx.engine_pid())["Seccomp_filters"])
    assert [int(status[name], 16) for name in ("CapPrm", "CapEff", "CapAmb")] == [0, 0, 0]
    outside = procs.status(host_pid(abx, box))
    assert "0" not in f"{outside['Uid']} {outside['Gid']} {outside['Groups']}".split()


def test_root_is_an_unprivileged_host_id_or_is_refused(abx, api, canary):
    box = api.using(provider_options={"uid_base": 1879500000}).create()
    if abx.uid != 0:
        with fails(None, "root"):
            box.run("id", user="root")
        return
    assert box.sh("id -u; touch /etc/mine", user="root") == "0\n"
    assert procs.status(host_pid(abx, box, user="root"))["Uid"].split() == ["1879500000"] * 4
    for script in (
        f"cat {canary}",
        "mount -o remount,rw,bind /usr",
        "umount -l /usr",
        "mknod /tmp/null c 1 3",
        "test -w /proc/sys/kernel/core_pattern",
        "ls /proc/1/fd/ /proc/1/root/",
    ):
        assert box.run(script, user="root")["exit_code"] not in (0, 127), script


def test_an_unknown_user_is_refused(box):
    with fails(None, "stranger"):
        box.run("id", user="stranger")


def test_the_filter_stops_risky_calls(box):
    numbers = SYSCALLS.get(platform.machine()) or pytest.skip("no system call numbers for this machine")
    probe = "import ctypes; c = ctypes.CDLL(None, use_errno=True); c.syscall({}, *[0] * 5); print(ctypes.get_errno())"
    for name, number in numbers.items():
        assert int(box.sh(python(probe.format(number)))) in (errno.EPERM, errno.ENOSYS), name
    assert box.run("unshare --user true")["exit_code"] == 1


def test_usr_is_the_hosts_and_read_only_and_the_rest_is_private(api, box):
    assert box.read("/usr/bin/env") == Path("/usr/bin/env").read_bytes()
    mounts = [line.split() for line in box.sh("cat /proc/self/mountinfo").splitlines()]
    assert {mount[5][:2] for mount in mounts if f"{mount[4]}/".startswith("/usr/")} == {"ro"}
    with fails("E4002"):
        box.write("/usr/planted", b"")
    name = uuid.uuid4().hex
    box.sh(f"touch /{name} /tmp/{name} /var/tmp/{name} /dev/shm/{name} ~/{name}")
    assert not any(Path(folder, name).exists() for folder in ("/", "/tmp", "/var/tmp", "/dev/shm"))


def test_etc_has_what_programs_need_and_no_secrets(box):
    script = "id -un; getent hosts localhost > /dev/null && echo resolves; echo 1 | awk '{ print $1 + 1 }'"
    assert box.sh(script).split() == ["user", "resolves", "2"]
    assert box.sh("ls -d /etc/shadow /etc/ssh/*key /etc/ssl/private/* /etc/machine-id 2> /dev/null || true") == ""


def test_no_file_of_the_host_or_another_sandbox_is_visible(abx, api, box, canary):
    api.create().sh(f"touch /tmp/{canary.name} /dev/shm/{canary.name} ~/{canary.name}")
    box.sh(f"touch /var/tmp/{canary.name}")
    search = f"find / -path /usr -prune -o -name {canary.name} -print -o -name engine.json -print 2> /dev/null"
    assert box.run(search)["stdout"] == f"/var/tmp/{canary.name}\n"
    for root in "", "/proc/1/root", "/proc/1/cwd", "/usr/..", "/proc/$PPID/root":
        assert box.run(f"cat {root}{canary}")["stdout"] == ""
    assert box.sh("find /dev -type b") == ""


def test_a_command_inherits_no_descriptor_or_variable(abx):
    abx.start(env={"LC_CANARY": "from the host"})
    box = abx.api.create()
    assert box.sh("ls /proc/$$/fd").split() == ["0", "1", "2"]
    assert "from the host" not in box.run("cat /proc/*/environ")["stdout"]


def test_no_process_of_the_host_or_another_sandbox_is_visible(abx, api, box):
    host = abx.spawn(["sleep", "7001"])
    api.create().sh("sleep 7002 &")
    box.stream("echo ready; exec sleep 7003").await_text("ready")
    seen = until(lambda: (text := box.run("cat /proc/[0-9]*/cmdline")["stdout"]) and "7003" in text and text)
    assert "7001" not in seen
    assert "7002" not in seen
    assert box.run(f"kill -0 {host.pid}")["exit_code"] != 0


def test_no_listener_of_the_host_or_another_sandbox_is_reachable(api, box):
    name = f"\0abx-test-{uuid.uuid4().hex}"
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(name)
        abstract.listen()
        address = tcp.getsockname()
        dial = python(f"from socket import *; print(socket().connect_ex({address}), socket(1).connect_ex({name!r}))")
        assert box.sh(dial).split() == [str(errno.ECONNREFUSED)] * 2

    other = api.create()
    serve = f"import socket, time; s = socket.create_server({address}); print('ready', flush=True); time.sleep(600)"
    other.stream(python(serve)).await_text("ready")
    assert (other.sh(dial).split()[0], box.sh(dial).split()[0]) == ("0", str(errno.ECONNREFUSED))
    assert box.sh("tail -n +2 /proc/net/route") == ""


def test_file_routes_resolve_inside(abx, box, canary):
    climb = "../" * 30
    box.sh(f"ln -s {canary.parent} absolute; ln -s {climb}{canary.parent} relative; ln -s {canary} direct")
    folders = [canary.parent, "absolute", "relative", f"{climb}{canary.parent}", f"/proc/1/root{canary.parent}"]
    folders += [f"/proc/self/fd/{fd}/{climb}{canary.parent}" for fd in range(3, 12)]
    paths = ["direct", *(f"{folder}/{canary.name}" for folder in folders)]
    for path in paths:
        with fails(None):
            box.read(path)
    for folder in folders:
        with fails(None):
            box.names(folder)
    for path in paths:
        for attempt, args in (box.write, (path, b"planted")), (lambda name: box.delete("/files", path=name), (path,)):
            with suppress(ApiError):
                attempt(*args)
    assert canary.read_text() == "host secret"


def test_an_archive_holds_links_not_their_targets(box, canary):
    box.sh(f"mkdir out; ln -s {canary} out/link")
    with tarfile.open(fileobj=BytesIO(box.read("out", "archive"))) as archive:
        assert [(member.name, member.linkname) for member in archive] == [("link", str(canary))]


def test_the_workload_cannot_end_or_read_the_guest(box):
    assert box.sh("readlink /proc/self/ns/pid").strip() != os.readlink("/proc/self/ns/pid"), "kill -1 is not safe"
    attack = box.stream("trap 'kill -STOP 1; kill 1; kill -9 1 -1; exit 3' USR1; echo ready; while :; do :; done")
    box.post(f"/processes/{attack.await_text('ready').pid}/signal", signal=signal.SIGUSR1)
    assert attack.finish() == 3
    assert box.sh("echo alive") == "alive\n"
    assert box.run("readlink /proc/1/fd/*")["stdout"] == ""
