"""`local` on a host with cgroup v2 only. These tests rearrange the whole cgroup tree: only `boot` may run them."""

import os
from pathlib import Path

import pytest
from harness import procs
from harness.client import fails

TOP = Path("/sys/fs/cgroup")
USER = 65534
SERVICE = "system.slice/abx.service"
MANAGER = "user.slice/user-65534.slice/user@65534.service"

# The shapes that systemd makes: (who runs abx, the cgroup that it starts in, the cgroup that is delegated to it).
ALLOWED = {
    "root without an init system": (0, ".", None),
    "root in a login session": (0, "user.slice/user-0.slice/session-1.scope", None),
    "user below a delegated service": (USER, f"{SERVICE}/main", SERVICE),
    "user under a user manager": (USER, f"{MANAGER}/app.slice/terminal.scope", MANAGER),
}
REFUSED = {
    "user in a login session": (USER, "user.slice/user-65534.slice/session-2.scope", None),
    # A cgroup that holds processes cannot hand controllers down, and the one above it is not the user's.
    "user at the top of a delegated service": (USER, SERVICE, SERVICE),
}


def hosts(shapes):
    return pytest.mark.parametrize(("uid", "start_in", "delegated"), shapes.values(), ids=shapes.keys())


def cgroups():
    return {path.parent for path in TOP.glob("*/**/cgroup.procs")}


def limited():
    """The cgroups that have a limit on memory or CPU."""
    limits = [*TOP.glob("**/memory.max"), *TOP.glob("**/cpu.max")]
    return {path.parent for path in limits if not path.read_text().startswith("max")}


def join(cgroup):
    (cgroup / "cgroup.procs").write_text("0")


def delegate(cgroup, uid):
    for name in ".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads":
        os.chown(cgroup / name, uid, uid)
    for below in filter(Path.is_dir, cgroup.iterdir()):
        for path in below, *below.rglob("*"):
            os.chown(path, uid, uid)


@pytest.fixture
def home_cgroup(uid, start_in, delegated):
    assert "cgroup_no_v1=all" in Path("/proc/cmdline").read_text()
    assert not cgroups()
    cgroup = TOP
    for name in Path(start_in).parts:
        (cgroup / "cgroup.subtree_control").write_text("+cpu +memory +pids")
        cgroup /= name
        cgroup.mkdir()
    if delegated:
        delegate(TOP / delegated, uid)
    yield cgroup
    procs.until(lambda: not any("populated 1" in (path / "cgroup.events").read_text() for path in cgroups()))
    for path in sorted(cgroups(), reverse=True):
        path.rmdir()
    (TOP / "cgroup.subtree_control").write_text("-cpu -memory -pids")


@pytest.fixture
def api(home_cgroup, abx, start_in):
    """A client of an engine that started in its place in the tree, beside a shell unless it is a service."""
    join(home_cgroup)
    try:
        if not start_in.startswith(SERVICE):
            abx.spawn(["sleep", "600"])
        abx.start()
    finally:
        join(TOP)
    return abx.api


@hosts(ALLOWED | REFUSED)
def test_a_command_runs(api, abx):
    result = abx.cli("run", "--", "python3", "-c", "import os; print(6 * 7, os.getuid())")
    assert (result.returncode, result.stdout) == (0, "42 1000\n"), result.stderr


@hosts(ALLOWED)
def test_memory_is_enforced_and_the_cgroup_goes_with_the_sandbox(api):
    box = api.create(memory=64)
    [cgroup] = limited()
    assert box.run("dd if=/dev/zero of=/dev/null bs=16M count=1")["exit_code"] == 0

    result = box.run("exec dd if=/dev/zero of=/dev/null bs=256M count=1")
    assert result["exit_code"] == 137
    assert "memory" in result["stderr"]
    assert box.sh("echo alive") == "alive\n"

    box.delete()
    procs.until(lambda: not cgroup.exists())


@hosts(ALLOWED)
def test_cpu_is_enforced_and_the_cgroup_goes_at_expiry(api):
    def cores_used(box):
        script = "TIMEFORMAT=%P; time { timeout 3 yes >/dev/null & timeout 3 yes >/dev/null; wait; }"
        return float(box.post("/commands/run", cmd="bash", args=["-c", script])["stderr"]) / 100

    assert cores_used(api.create()) > 1.3
    box = api.create(cpu=1)
    [cgroup] = limited()
    assert 0.5 < cores_used(box) < 1.15

    box.post("/timeout", timeout=1)
    procs.until(lambda: not cgroup.exists())


@hosts(REFUSED)
@pytest.mark.parametrize("limit", [{"memory": 64}, {"cpu": 1}], ids=["memory", "cpu"])
def test_a_limit_that_cannot_be_enforced_is_refused_with_the_remedy(api, limit):
    before = cgroups()
    with fails("E8004", "cgroup") as error:
        api.create(**limit)
    assert "systemctl --user" in error["suggestion"]
    assert api.ids() == []
    assert cgroups() == before
