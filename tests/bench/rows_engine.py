"""The engine alone, against the Node baseline."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from figures import Figure, Ratio, interleave, medians, megabytes, milliseconds, per_second
from rig import SOURCES, BenchError, Engine, Home, Rig, program, pss

BASELINE = "Node baseline"
ROUTE = "/sandboxes/s1"
CONNECTION = {"provider": "bench", "provider_options": {"token": "0123456789abcdef0123456789abcdef"}}


def serve_baseline(rig: Rig) -> list[str]:
    return [program("node"), str(SOURCES / "baseline.mjs"), str(rig.build / "tests/bench/plugin")]


def install_plugin(rig: Rig, home: Home, name: str = "bench", padding: int = 0) -> None:
    folder = home.folder / name
    folder.mkdir()
    manifest = (SOURCES / "abx-provider.toml").read_text()
    (folder / "abx-provider.toml").write_text(manifest.replace('"bench"', f'"{name}"'))
    with open(shutil.copy(rig.build / "tests/bench/plugin", folder), "ab") as executable:
        executable.write(bytes(padding))
    home.run(rig.abx, "provider", "install", folder, "--yes", "--no-verify")


def load(engine: Engine, port: int = 0) -> dict[str, float]:
    headers = [f"--header={name}: {value}" for name, value in engine.headers.items()]
    options = ["--threads=1", "--connections=64", "--duration=2s", f"--script={SOURCES / 'summary.lua'}"]
    output = engine.home.run(program("wrk"), *options, *headers, f"http://127.0.0.1:{port or engine.port}/v1{ROUTE}")
    summary: dict[str, float] = json.loads(output.splitlines()[-1])
    if summary["errors"]:
        raise BenchError(f"requests failed under load:\n{output}")
    return summary


@contextmanager
def floor_server(rig: Rig, answer: object) -> Iterator[int]:
    """The port of a server that only writes this answer."""
    argv = [str(rig.build / "tests/bench/floor"), json.dumps(answer, separators=(",", ":"))]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(server.stdout.readline() if server.stdout else "")
        finally:
            server.terminate()


def relay(rig: Rig) -> Iterator[Figure]:
    home = rig.home("abx")
    install_plugin(rig, home)
    with rig.engine(home, rig.serve_abx) as abx, rig.engine(rig.home("node"), serve_baseline(rig)) as node:
        for engine in abx, node:
            engine.use(CONNECTION)
        our_answer, peer_answer = abx.call("GET", ROUTE), node.call("GET", ROUTE)
        if our_answer != peer_answer:
            raise BenchError(f"the engines do not do the same work:\n{our_answer}\n{peer_answer}")
        for engine in abx, node:
            load(engine)  # lets Node's compiler warm up
        runs = interleave(5, lambda: load(abx), lambda: load(node))
        our_rate, peer_rate = (median(run["per_second"] for run in side) for side in runs)
        our_p99, peer_p99 = (median(run["p99"] for run in side) for side in runs)

        work = "`GET /sandboxes/:id` through a plugin, 64 connections"
        yield Ratio(work, BASELINE, per_second, our_rate, peer_rate, 3, more_is_better=True)
        yield Ratio("Its 99th percentile latency", BASELINE, milliseconds, our_p99, peer_p99, 0.5)
        yield Ratio("Engine memory (PSS) after that load", BASELINE, megabytes, pss(abx.pid), pss(node.pid), 0.1)

        with floor_server(rig, our_answer) as port:
            runs = interleave(3, lambda: load(abx, port), lambda: load(node))
        floor_rate, peer_rate = (median(run["per_second"] for run in side) for side in runs)
        yield Ratio(
            "Floor, in abx's place: a server that only writes", BASELINE, per_second, floor_rate, peer_rate, None
        )


def start(rig: Rig) -> Iterator[Figure]:
    abx, node = rig.home("abx"), rig.home("node")
    ours, peer = medians(
        8,
        lambda: abx.time("start", *rig.serve_abx, count=4),
        lambda: node.time("start", *serve_baseline(rig), count=4),
    )
    yield Ratio("`abx provider engine serve` to its first answer", BASELINE, milliseconds, ours, peer, 0.125)
