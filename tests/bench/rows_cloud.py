"""A cloud provider's command through the engine, against the vendor's own SDK."""

import ctypes
import json
import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from urllib.parse import urlsplit

from figures import Figure, Ratio, flatten, interleave, microseconds
from rig import SOURCES, BenchError, Engine, Rig, descendants, program

KEY = "e2b_" + "0" * 40
COUNT = 1000


@contextmanager
def instant_server(script: str) -> Iterator[str]:
    with subprocess.Popen([program("node"), SOURCES / script], stdout=subprocess.PIPE) as server:
        try:
            if server.stdout is None or not (port := server.stdout.readline()):
                raise BenchError("the instant server did not start")
            yield f"http://127.0.0.1:{int(port)}"
        finally:
            server.terminate()


def cpu_seconds(pids: list[int]) -> float:
    """Of these processes, and of our own children that have ended."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    total = ended.ru_utime + ended.ru_stime
    for pid in pids:
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
            raise BenchError(f"process {pid} has no clock")
        total += time.clock_gettime(clock.value)
    return total


def time_ours(engine: Engine, body: str) -> list[float]:
    """As e2b_peer.py gives them."""
    pids = [engine.pid, *descendants(engine.pid)]
    start = cpu_seconds(pids)
    samples = engine.home.time("post", "/sandboxes/one/commands/run", body, '"stdout":"hello\\n"', count=COUNT)
    return [(cpu_seconds(pids) - start) / COUNT, *samples]


def figures_of(batches: list[list[float]]) -> tuple[float, float]:
    """The time and the CPU time of one command."""
    return median(flatten([batch[1:] for batch in batches])), median(batch[0] for batch in batches)


def compare(
    rig: Rig, provider: str, options: dict[str, str], route: str, sdk: str, run_sdk: Callable[[], str]
) -> Iterator[Figure]:
    """The server has the sandbox "one", and takes a command at the route. run_sdk gives what e2b_peer.py prints."""
    hops = [rig.build / "tests/bench/hops", urlsplit(options["base_url"]).port, route, COUNT]
    floors = []
    with rig.engine(rig.home("abx"), rig.serve_abx) as engine:
        connection = {"provider": provider, "provider_options": options}
        engine.call("POST", "/sandboxes", {"connection": connection})
        body = json.dumps({"cmd": "echo hello", "connection": connection})

        def time_ours_and_floor() -> list[float]:
            floors.append([float(word) for word in engine.home.run(*hops).split()])
            return time_ours(engine, body)

        time_ours(engine, body)
        batches = interleave(4, time_ours_and_floor, lambda: [float(word) for word in run_sdk().split()])
    (our_time, our_cpu), (peer_time, peer_cpu), (least_time, least_cpu) = map(figures_of, [*batches, floors])
    yield Ratio(f"`{provider}`: `commands/run` against an instant server", sdk, microseconds, our_time, peer_time, 0.5)
    yield Ratio("Floor, in abx's place: the same hops, empty", sdk, microseconds, least_time, peer_time, None)
    yield Ratio("CPU time of client, engine and provider", sdk, microseconds, our_cpu, peer_cpu, 0.5)
    yield Ratio("Floor of that", sdk, microseconds, least_cpu, peer_cpu, None)


def cloud(rig: Rig) -> Iterator[Figure]:
    home, peer = rig.home("peer"), [rig.build / "tests/bench/venv/bin/python", SOURCES / "e2b_peer.py"]
    with instant_server("instant_e2b.mjs") as url:
        options = {"api_key": KEY, "base_url": url, "sandbox_url": url}
        route, sdk = "/process.Process/Start", "E2B's Python SDK"
        yield from compare(rig, "e2b", options, route, sdk, lambda: home.run(*peer, url, KEY, COUNT))


def opensandbox(rig: Rig) -> Iterator[Figure]:
    home, peer = rig.home("peer"), [program("node"), SOURCES / "opensandbox_peer.mjs", rig.build / "tests/bench/npm"]
    with instant_server("instant_opensandbox.mjs") as url:
        sdk = "OpenSandbox's JavaScript SDK"
        yield from compare(rig, "opensandbox", {"base_url": url}, "/command", sdk, lambda: home.run(*peer, url, COUNT))


def shell_cloud(rig: Rig, provider: str, options: dict[str, str], route: str, sdk: str) -> Iterator[Figure]:
    home, peer = rig.home("peer"), [program("node"), SOURCES / "shell_clouds_peer.mjs", rig.build / "tests/bench/npm"]
    with instant_server("instant_shell_clouds.mjs") as url:
        options = options | {"base_url": url}
        yield from compare(rig, provider, options, route, sdk, lambda: home.run(*peer, provider, url, COUNT))


def daytona(rig: Rig) -> Iterator[Figure]:
    return shell_cloud(rig, "daytona", {"api_key": KEY}, "/toolbox/one/process/execute", "Daytona's JavaScript SDK")


def vercel(rig: Rig) -> Iterator[Figure]:
    options = {"token": KEY, "team_id": "t", "project_id": "p"}
    return shell_cloud(rig, "vercel", options, "/v2/sandboxes/sessions/s/cmd", "Vercel's JavaScript SDK")
