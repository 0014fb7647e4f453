"""Jobs on the local provider at ten times their size, against the same jobs."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from figures import Figure, Ratio, medians, megabytes, milliseconds
from rig import Engine, Home, Rig, descendants, memory

FACTOR = 10
TARGET = 1.2 * FACTOR

Job = Callable[[Engine, int], object]


def timed(engine: Engine, job: Job, size: int) -> list[float]:
    start = time.perf_counter()
    job(engine, size)
    return [time.perf_counter() - start]


def growth(rig: Rig, home: Home, job: Job, size: int) -> list[float]:
    """In a new engine and provider, since freed memory is used again."""
    with rig.engine(home, rig.serve_abx) as engine:
        engine.call("GET", "/sandboxes")
        pids = [engine.pid, *descendants(engine.pid)]
        before = sum(memory(pid, "status", "VmRSS") for pid in pids)
        job(engine, size)
        return [sum(memory(pid, "status", "VmHWM") for pid in pids) - before]


def jobs_in(routes: str) -> list[tuple[str, int, Job]]:
    def run(engine: Engine, command: str, **fields: object) -> object:
        return engine.call("POST", f"{routes}/commands/run", {"cmd": command, **fields})

    return [
        ("A JSON body of {:,} members", 50_000, lambda e, n: run(e, "true", unused=dict.fromkeys(range(n), 0))),
        ("A command with {:,} variables", 2_000, lambda e, n: run(e, "true", env={f"V{i}": "x" for i in range(n)})),
        ("A command that prints {:,} bytes", 800_000, lambda e, n: run(e, f"head -c {n} /dev/urandom")),
        ("A listing of {:,} files", 10_000, lambda e, n: e.call("GET", f"{routes}/files/list?path={n}")),
    ]


def scale(rig: Rig) -> Iterator[Figure]:
    def compare(rounds: int, measure: Callable[[int], list[float]], size: int) -> tuple[float, float]:
        return medians(rounds, partial(measure, FACTOR * size), partial(measure, size))

    home = rig.home("abx")
    try:
        with rig.engine(home, rig.serve_abx) as engine:
            routes = f"/sandboxes/{engine.call('POST', '/sandboxes', {'timeout': 3600})['sandbox_id']}"
            for count in 10_000, 100_000:
                script = f"sh -c 'mkdir {count} && cd {count} && seq {count} | xargs touch'"
                engine.call("POST", f"{routes}/commands/run", {"cmd": script})
        for work, size, job in jobs_in(routes):
            with rig.engine(home, rig.serve_abx) as engine:
                times = compare(5, partial(timed, engine, job), size)
            yield Ratio(work.format(FACTOR * size), "a tenth", milliseconds, *times, TARGET)
            yield Ratio("Its memory", "a tenth", megabytes, *compare(3, partial(growth, rig, home, job), size), TARGET)
    finally:
        with rig.engine(home, rig.serve_abx) as engine:
            engine.delete_all()
