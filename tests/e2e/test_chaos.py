"""Providers and the engine are killed at random under a mixed load."""

import hashlib
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from http.client import IncompleteRead
from pathlib import Path

from harness import procs
from harness.client import ApiError
from harness.faults import BROKEN_LINK, at_rest, size

PROVIDER_KILLS, ENGINE_KILLS = size(20, 1000), size(4, 100)
OUTPUT = "".join(f"{number}\n" for number in range(1, 60001))
SLOW_OUTPUT = "for i in 0 1 2 3 4 5; do seq $((i * 10000 + 1)) $((i * 10000 + 10000)); sleep 0.02; done"
FAILED = object()


class Storm:
    def __init__(self, abx):
        self.abx, self.api = abx, abx.api
        self.is_over = False
        self.engine_turns = 0  # odd while the engine is down
        self.outcomes = Counter()
        self.made = set()

    def attempt(self, action, *args, **kwargs):
        """The result, or FAILED for a typed error or for a link that broke because the engine was killed."""
        turns = self.engine_turns
        try:
            result = action(*args, **kwargs)
        except ApiError as refusal:
            assert refusal.error["code"] == "E8021", refusal.error
            self.outcomes["provider died"] += 1
            return FAILED
        except BROKEN_LINK as error:
            if isinstance(error, IncompleteRead) and error.expected:  # a download has no other way to fail
                self.outcomes["download cut"] += 1
                return FAILED
            if turns == self.engine_turns and turns % 2 == 0:
                raise
            self.outcomes["engine died"] += 1
            procs.until(lambda: self.engine_turns % 2 == 0)
            return FAILED
        self.outcomes["answered"] += 1
        return result

    def insist(self, action, *args, **kwargs):
        while (result := self.attempt(action, *args, **kwargs)) is FAILED:
            continue
        return result

    def create(self, rng):
        key = {"Idempotency-Key": rng.randbytes(8).hex()}
        record = self.insist(self.api.call, "POST", "/sandboxes", {"timeout": 3600}, key)
        self.made.add(record["sandbox_id"])
        return self.api.sandbox(record["sandbox_id"])

    def churn_sandboxes(self, rng):
        while not self.is_over:
            box = self.create(rng)
            assert self.insist(box.sh, "echo $((6 * 7))") == "42\n"
            self.insist(box.delete)

    def rewrite_a_file(self, rng):
        box, stored = self.create(rng), b"first"
        self.insist(box.write, "file", stored)
        while not self.is_over:
            content = rng.randbytes(rng.choice([10, 100_000, 3_000_000]))
            allowed = {content, stored} if self.attempt(box.write, "file", content) is FAILED else {content}
            stored = self.insist(box.read, "file")
            assert stored in allowed
        assert self.insist(box.names, "/home/user") == ["file"]
        self.insist(box.delete)

    def follow_commands(self, rng):
        box = self.create(rng)
        while not self.is_over:
            if (stream := self.attempt(box.stream, SLOW_OUTPUT, timeout=0)) is FAILED:
                continue
            text, last_id = "", None
            while self.attempt(stream.finish) is FAILED:
                text, last_id = text + stream.text(), stream.last_id or last_id
                stream.close()
                stream = self.insist(box.attach, stream.pid, last_id)
                self.outcomes["replayed"] += 1
            assert hashlib.sha256((text + stream.text()).encode()).digest() == hashlib.sha256(OUTPUT.encode()).digest()
        self.insist(box.delete)

    def kill_provider(self):
        [provider] = procs.until(lambda: list(filter(procs.alive, procs.children(self.abx.engine_pid()))))
        with suppress(ProcessLookupError):
            os.kill(provider, signal.SIGKILL)
        procs.until(lambda: not procs.status(provider))

    def kill_engine(self):
        self.engine_turns += 1
        self.abx.stop(signal.SIGKILL)
        self.abx.start()
        self.engine_turns += 1

    def rage(self, rng, workers):
        kills = [self.kill_provider] * PROVIDER_KILLS + [self.kill_engine] * ENGINE_KILLS
        rng.shuffle(kills)
        for kill in kills:
            answered = self.outcomes["answered"]
            procs.until(lambda n=answered: self.outcomes["answered"] > n or any(worker.done() for worker in workers))
            time.sleep(rng.uniform(0, 0.1))
            if not any(worker.done() for worker in workers):
                kill()


def test_nothing_hangs_is_lost_or_is_left_over(abx, api):
    signal.alarm(size(300, 3600))
    before, storm = at_rest(abx), Storm(abx)
    jobs = [storm.churn_sandboxes, storm.rewrite_a_file, storm.follow_commands] * 2
    workers = [procs.background(job, random.Random(seed)) for seed, job in enumerate(jobs)]
    try:
        storm.rage(random.Random(0), workers)
    finally:
        storm.is_over = True
    for worker in workers:
        worker.result()
    print(dict(storm.outcomes))
    assert min(storm.outcomes[name] for name in ("answered", "provider died", "engine died", "replayed")) > 0
    assert api.ids() == []
    assert at_rest(abx) == before
    assert not [path for path in Path("/sys/fs/cgroup").glob("**/abx-*") if path.name[4:] in storm.made]
