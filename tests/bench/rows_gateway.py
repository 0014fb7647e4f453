"""E2B's SDK through the gateway, against the requests to the engine that do the same work."""

import json
from collections.abc import Iterator
from statistics import median

from figures import Figure, Ratio, flatten, interleave, milliseconds
from rig import SOURCES, Rig

COUNT = 10
PAUSE_MS = 50
AS_THE_SDK_RUNS_IT = json.dumps({"cmd": "/bin/bash", "args": ["-l", "-c", "echo hello"]})


def gateway(rig: Rig) -> Iterator[Figure]:
    client = [rig.build / "tests/bench/venv/bin/python", "-B", SOURCES / "gateway_client.py", COUNT]
    with rig.local_engine() as engine:
        sandbox = engine.create()

        def time_sdk() -> list[list[float]]:
            lines = engine.home.run(rig.abx, "e2b", "run", "--provider", "local", "--", *client).splitlines()
            return [[float(word) for word in line.split()] for line in lines]

        def time_engine() -> list[list[float]]:
            jobs = ["create", AS_THE_SDK_RUNS_IT], ["run", sandbox, AS_THE_SDK_RUNS_IT]
            return [engine.home.time(*job, count=COUNT, pause_ms=PAUSE_MS) for job in jobs]

        sides = interleave(4, time_sdk, time_engine)
    for index, work in enumerate(["Create and first command through E2B's Python SDK", "A further command"]):
        ours, peer = (median(flatten([batch[index] for batch in side])) for side in sides)
        yield Ratio(work, "the same over abx's own API", milliseconds, ours, peer, None)
