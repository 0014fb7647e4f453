"""The process cap, and cpu and memory limits."""

import os
from pathlib import Path

import pytest
from harness import procs
from harness.client import ApiError
from harness.procs import MIB, until

pytestmark = pytest.mark.each_user

FORK_UP_TO_200 = """
import os, time
count = 0
try:
    while count < 200:
        if os.fork() == 0:
            time.sleep(600)
        count += 1
except BlockingIOError:
    pass
print(count, "forked", flush=True)
time.sleep(600)
"""


def create_limited(abx, **limits):
    """A sandbox with these limits, or None after checking the refusal."""
    try:
        return abx.api.create(**limits)
    except ApiError as refusal:
        may_make_cgroups = abx.uid == 0 and any(os.access(p, os.W_OK) for p in Path("/sys/fs/cgroup").glob("cpu*"))
        assert not may_make_cgroups, refusal.error
        assert "cgroup" in refusal.error["message"]
        assert "systemctl --user" in refusal.error["suggestion"]
        assert abx.api.ids() == []
        return None


def test_processes_are_capped_by_default(box):
    assert box.sh("awk '/Max processes/ { print $3, $4 }' /proc/self/limits") == "1024 1024\n"


def test_a_fork_loop_stays_its_own_problem(api):
    capped = api.using(provider_options={"max_processes": 20})
    box, neighbour = capped.create(), capped.create()
    loop = box.stream("", cmd="python3", args=["-S", "-c", FORK_UP_TO_200]).await_text("forked")
    assert 10 <= int(loop.text().split()[0]) < 20
    assert neighbour.sh("echo fine | cat") == "fine\n"
    box.delete(f"/processes/{loop.pid}")
    assert loop.finish() == 137
    assert box.sh("echo fine | cat") == "fine\n"


def test_memory_is_enforced_or_refused(abx, api):
    if box := create_limited(abx, memory=128):
        assert box.get()["memory_mb"] == 128
        fill = "exec python3 -S -c 'b\"x\" * {}'"
        assert box.run(fill.format(16 * MIB))["exit_code"] == 0
        result = box.run(fill.format(400 * MIB))
        assert result["exit_code"] == 137
        assert "memory" in result["stderr"]
        assert "memory" not in box.run("kill -9 $$")["stderr"]


def test_cpu_is_enforced_or_refused_and_its_cgroup_goes(abx, api):
    if box := create_limited(abx, cpu=1):
        assert box.get()["cpu_count"] == 1
        cgroups = list(Path("/sys/fs/cgroup").glob(f"**/*{box.id}*"))
        (folder,) = {file.parent.resolve() for top in cgroups for file in [*top.glob("cpu.max"), *top.glob("cpu.cfs*")]}
        files = [folder / name for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
        quota, period = " ".join(file.read_text() for file in files if file.exists()).split()
        assert quota == period
        box.sh("sleep 600 &")
        until(lambda: any(procs.status(pid).get("Name") == "sleep" for pid in members(folder)))
        box.delete()
        until(lambda: not any(cgroup.exists() for cgroup in cgroups))


def members(cgroup):
    return [pid for file in cgroup.glob("**/cgroup.procs") for pid in file.read_text().split()]


def test_shared_memory_is_bounded(box):
    assert int(box.sh("df -B1 --output=size /dev/shm").split()[1]) == 256 * MIB


def test_a_full_sandbox_can_be_cleared_from_inside(api):
    box = api.using(provider_options={"max_processes": 20}).create()
    box.stream("", cmd="python3", args=["-S", "-c", FORK_UP_TO_200]).await_text("forked")
    assert box.run("/bin/true && /bin/true")["exit_code"] != 0
    box.run("kill -9 -1")
    until(lambda: box.run("echo fine | cat")["stdout"] == "fine\n")


def test_lack_of_memory_never_costs_the_sandbox(abx, api):
    if box := create_limited(abx, memory=32):
        box.run("seq 400000; seq 400000 >&2; for i in $(seq 300); do sleep 1 & done; wait")
        assert "No space" in box.run("head -c 100M /dev/zero > /dev/shm/x")["stderr"]
        assert box.sh("cat /proc/self/oom_score_adj") == "1000\n"
