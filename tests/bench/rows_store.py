"""What a full store and a large provider cost a call that starts a provider."""

import base64
import json
import time
from collections.abc import Iterator

from figures import Figure, Ratio, medians, milliseconds
from rig import Home, Rig
from rows_engine import ROUTE, install_plugin


def first_call(rig: Rig, home: Home) -> list[float]:
    """To an engine that has just started, and has read no manifest."""
    with rig.engine(home, rig.serve_abx) as engine:
        connection = json.dumps({"provider": "bench"}).encode()
        engine.headers["X-Abx-Connection"] = base64.urlsafe_b64encode(connection).decode().rstrip("=")
        start = time.perf_counter()
        engine.call("GET", ROUTE)
        return [time.perf_counter() - start]


def store(rig: Rig) -> Iterator[Figure]:
    alone, crowded, large = (rig.home(name) for name in ("alone", "crowded", "large"))
    install_plugin(rig, alone)
    install_plugin(rig, large, padding=100_000_000)
    for name in ["bench", *(f"other-{number}" for number in range(49))]:
        install_plugin(rig, crowded, name)

    ours, peer = medians(40, lambda: first_call(rig, crowded), lambda: first_call(rig, alone))
    yield Ratio("A plugin's first call, 50 plugins installed", "1 installed", milliseconds, ours, peer, 1.2)
    ours, peer = medians(40, lambda: first_call(rig, large), lambda: first_call(rig, alone))
    yield Ratio("The same for a plugin of 100 MB", "a small one", milliseconds, ours, peer, 1.2)
