"""Looking at processes, and waiting for conditions."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

PATIENCE_S = int(os.environ.get("ABX_TEST_PATIENCE", "60"))  # lower it to see a hang sooner
MIB = 1 << 20


def until(condition):
    """Poll until condition() is true, and return its value."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition did not hold within {PATIENCE_S} s"
        time.sleep(0.01)
    return value


def settled(measure):
    """The value at which measure() stops changing."""
    history = []

    def steady():
        history.append(measure())
        return history[-30:] == history[-1:] * 30

    until(steady)
    return history[-1]


def background(function, *args, **kwargs):
    """Call function on another thread, and return its future."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *args, **kwargs)
    pool.shutdown(wait=False)
    return future


def status(pid):
    """/proc/PID/status as a dict, which is empty once the process is gone."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return {}
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def arguments(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")[:-1]
    return []


def alive(pid):
    return status(pid).get("State", "Z")[0] not in "ZX"


def peak_memory(pid):
    return int(status(pid)["VmHWM"].split()[0]) * 1024


def all_pids():
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def children(*parents):
    """Zombies are included."""
    return [pid for pid in all_pids() if int(status(pid).get("PPid", -1)) in parents]


def descendants(*parents):
    below = children(*parents) if parents else []
    return below + descendants(*below) if below else []


def descriptors(pid):
    return sorted(int(name) for name in os.listdir(f"/proc/{pid}/fd"))


def kill(pid, signum=signal.SIGKILL):
    """Signal a process, and wait for its end."""
    with suppress(ProcessLookupError):
        os.kill(pid, signum)
    until(lambda: not alive(pid))
