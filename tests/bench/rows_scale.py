"""Jobs on the local provider at ten times their size, against the same jobs."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from figures import Figure, Ratio, medians, milliseconds
from rig import Rig

FACTOR = 10
TARGET = 1.2 * FACTOR


def timed(job: Callable[[int], object], size: int) -> list[float]:
    start = time.perf_counter()
    job(size)
    return [time.perf_counter() - start]


def scale(rig: Rig) -> Iterator[Figure]:
    with rig.local_engine() as engine:
        routes = f"/sandboxes/{engine.create()}"

        def run(command: str, **fields: object) -> object:
            return engine.call("POST", f"{routes}/commands/run", {"cmd": command, **fields})

        for count in 10_000, 100_000:
            run(f"sh -c 'mkdir {count} && cd {count} && seq {count} | xargs touch'")
        jobs: list[tuple[str, int, Callable[[int], object]]] = [
            ("A JSON body of {:,} members", 50_000, lambda n: run("true", unused=dict.fromkeys(range(n), 0))),
            ("A command with {:,} variables", 2_000, lambda n: run("true", envs={f"V{i}": "x" for i in range(n)})),
            ("A command that prints {:,} bytes", 800_000, lambda n: run(f"head -c {n} /dev/urandom")),
            ("A listing of {:,} files", 10_000, lambda n: engine.call("GET", f"{routes}/files/list?path={n}")),
        ]
        for work, size, job in jobs:
            large, usual = medians(5, partial(timed, job, FACTOR * size), partial(timed, job, size))
            yield Ratio(work.format(FACTOR * size), "a tenth", milliseconds, large, usual, TARGET)
