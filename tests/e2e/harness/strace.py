"""Making one system call fail."""

import os
import random
from contextlib import contextmanager
from itertools import count

import pytest

from harness.client import ApiError
from harness.faults import BROKEN_LINK, HEAVY


class Fault:
    """The nth of one kind of call fails with error. Each thread and process counts for itself."""

    def __init__(self, abx, call, error, nth):
        self.abx, self.call, self.name, self.log = abx, call, f"{call}-{nth}", abx.work / "strace"
        self.argv = ["strace", "-o", self.log, "-e", f"trace={call}", "-e", f"inject={call}:error={error}:when={nth}"]
        self.log.unlink(missing_ok=True)

    def __repr__(self):
        return f"{self.name}: {self.injected()}"

    def injected(self):
        """The call that was made to fail, or "" if there were too few."""
        return "".join(line for line in self.log.read_text().splitlines() if "INJECTED" in line)

    @contextmanager
    def inside(self, pid, *options):
        threads = [f"--attach={tid}" for tid in os.listdir(f"/proc/{pid}/task")]
        tracer = self.abx.spawn([*self.argv, *options, *threads])
        if b"not permitted" in (said := tracer.stderr.readline()):
            pytest.skip(f"strace cannot attach here: {said}")
        assert b"attached" in said
        try:
            yield
        finally:
            tracer.terminate()
            tracer.communicate()

    def attempt(self, work, *args):
        """What work returns, or None if it ends in an error."""
        try:
            return work(*args)
        except (ApiError, *BROKEN_LINK):  # the fault may hit the client's own connection, or cut a download
            return None
        except TimeoutError:
            pytest.fail(f"it hangs after {self}")


def each_fault(abx, errors, seed=0):
    """At full size, every call of each kind in errors. Otherwise one early call of each."""
    rng, hits = random.Random(seed), 0
    for call, error in errors.items():
        for nth in count(1) if HEAVY else [rng.choice([1, 1, 2, 3])]:
            yield (fault := Fault(abx, call, error, nth))
            if not fault.injected():
                break
            hits += 1
    print(f"{hits} calls failed")
    assert hits > 0
