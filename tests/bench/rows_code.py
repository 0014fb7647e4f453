"""code/run on the local provider, against Python with no sandbox and no HTTP."""

import json
from collections.abc import Iterator

from figures import Figure, Ratio, medians, milliseconds
from rig import SOURCES, Rig

PYTHON = "/usr/bin/python3"
CODE, VALUE = "6 * 7", "42"


def code(rig: Rig) -> Iterator[Figure]:
    peer_home = rig.home("peer")
    with rig.local_engine() as engine:
        route = f"/sandboxes/{engine.create()}/code/run"

        def time_runs(mode: str, count: int) -> list[float]:
            body = json.dumps({"code": CODE, "mode": mode})
            return engine.home.time("post", route, body, f'"text":"{VALUE}"', count=count)

        def time_jupyter() -> list[float]:
            return [
                float(word) for word in peer_home.run(PYTHON, SOURCES / "jupyter_peer.py", 200, CODE, VALUE).split()
            ]

        time_runs("default-context", 20)
        ours, peer = medians(4, lambda: time_runs("default-context", 200), time_jupyter)
        yield Ratio("`code/run` of `6 * 7` in a warm context", "a warm Jupyter kernel", milliseconds, ours, peer, 0.25)
        ours, peer = medians(
            6, lambda: time_runs("stateless", 10), lambda: peer_home.time("spawn", PYTHON, "-c", CODE, count=10)
        )
        yield Ratio("The same, stateless", "`python3 -c`", milliseconds, ours, peer, 1.5)
