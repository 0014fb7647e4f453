"""The local provider, against what people would use in its place."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from statistics import median

import rows_docker
from figures import Figure, Ratio, medians, milliseconds, per_second
from rig import BenchError, Engine, Home, Rig, program, wait_until
from rows_local import REFILL_MS, RUN_TRUE, TRUE, bubblewrap, settle

AT_ONCE, LANES, CYCLES = 100, 4, 100
SWEREX_HEADERS = {"X-API-Key": "bench", "Content-Type": "application/json"}


def crun(home: Home) -> list[str]:
    """The namespaces and mounts of a local sandbox, which also has no cgroup unless it is given limits."""
    root = home.folder / "rootfs"
    root.mkdir()
    for name in "bin", "sbin", "lib", "lib64":
        (root / name).symlink_to(f"usr/{name}")
    home.run(program("crun"), "spec", "--rootless")
    spec = json.loads((home.folder / "config.json").read_text())
    spec["process"] |= {"terminal": False, "args": [TRUE]}
    spec["mounts"] = [mount for mount in spec["mounts"] if not mount["destination"].startswith("/sys")]
    spec["mounts"].append({"destination": "/usr", "source": "/usr", "type": "bind", "options": ["rbind", "ro"]})
    spec["linux"]["namespaces"] = [
        {"type": kind} for kind in ["user", "mount", "pid", "network", "ipc", "uts", "cgroup"]
    ]
    (home.folder / "config.json").write_text(json.dumps(spec))
    return [program("crun"), f"--root={home.folder}/state", "--cgroup-manager=disabled", "run", "bench"]


def time_crun(home: Home, argv: list[str]) -> list[float]:
    """crun refuses a host that mounts both versions of cgroups, so it runs where one is hidden."""
    hide = 'umount --quiet /sys/fs/cgroup/unified; exec "$@"'
    stopwatch = home.build / "tests/bench/stopwatch", 4, REFILL_MS, "spawn"
    return [float(word) for word in home.run("unshare", "--mount", "sh", "-c", hide, "sh", *stopwatch, *argv).split()]


def srt(rig: Rig, home: Home) -> list[str]:
    settings = {
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
    }
    (home.folder / ".srt-settings.json").write_text(json.dumps(settings))
    return [program("node"), str(rig.build / "tests/bench/peers/npm/node_modules/.bin/srt"), TRUE]


def time_posts(port: int, path: str, headers: dict[str, str], body: object, count: int) -> list[float]:
    seconds = []
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for _ in range(count):
            start = time.perf_counter()
            connection.request("POST", path, json.dumps(body).encode(), headers)
            answer = json.load(connection.getresponse())
            seconds.append(time.perf_counter() - start)
            if answer.get("exit_code") != 0:
                raise BenchError(f"{path} answered {answer}")
    return seconds


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def swerex(rig: Rig, home: Home) -> Iterator[Callable[[int], list[float]]]:
    """Its server, with no container around it. Gives a way to time commands."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    argv = [str(rig.build / "tests/bench/peers/venv/bin/swerex-remote"), "--host=127.0.0.1", f"--port={port}"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen([*argv, "--auth-token=bench"], env=home.env, stdout=quiet, stderr=quiet) as server:
        try:
            if not wait_until(lambda: listens(port), 30):
                raise BenchError("SWE-ReX did not start")
            yield lambda count: time_posts(port, "/execute", SWEREX_HEADERS, {"command": [TRUE]}, count)
        finally:
            server.terminate()


def medians_in_turn(measures: dict[str, Callable[[], list[float]]]) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in measures}
    for name in [*measures] * 5:
        settle()
        samples[name] += measures[name]()
    return {name: median(seconds) for name, seconds in samples.items()}


def peers(rig: Rig) -> Iterator[Figure]:
    home = rig.home("peer")

    def timer(*argv: object) -> Callable[[], list[float]]:
        return lambda: home.time("spawn", *argv, count=4, pause_ms=REFILL_MS)

    def start_swerex() -> list[float]:
        start = time.perf_counter()
        with swerex(rig, home) as run:
            run(1)
            return [time.perf_counter() - start]

    def over_http() -> list[float]:
        seconds = engine.home.time("create", RUN_TRUE, count=4, pause_ms=REFILL_MS)
        engine.delete_all()
        return seconds

    with rig.local_engine() as engine, rows_docker.daemon() as host:
        home.env["DOCKER_HOST"] = host
        ours = {
            "A command in a new sandbox, over HTTP": over_http,
            "The same by `abx run`, deleting included": lambda: engine.home.time(
                "spawn", rig.abx, "run", "--", TRUE, count=4, pause_ms=REFILL_MS
            ),
        }
        theirs: dict[str, Callable[[], list[float]]] = {
            "bubblewrap": timer(*bubblewrap(home)),
            "crun": partial(time_crun, home, crun(home)),
            "`srt`": timer(*srt(rig, home)),
            "`docker run --rm`": timer(*rows_docker.PEER_RUN, "--rm", rows_docker.IMAGE, "/bin/true"),
            "SWE-ReX, not isolated": start_swerex,
        }
        seconds = medians_in_turn(ours | theirs)
        http, cli = ours
        for name in theirs:
            yield Ratio(http, name, milliseconds, seconds[http], seconds[name], None)
        yield Ratio(cli, "bubblewrap", milliseconds, seconds[cli], seconds["bubblewrap"], None)

        route = f"/v1/sandboxes/{engine.create()}/commands/run"
        with swerex(rig, home) as run:
            pair = medians(
                5, lambda: time_posts(engine.port, route, engine.headers, {"cmd": TRUE}, 100), lambda: run(100)
            )
        yield Ratio("A further command, from Python", "SWE-ReX, not isolated", milliseconds, *pair, None)


def time_together(home: Home, lanes: int, count: int, *job: object) -> list[float]:
    """Until each of the lanes has done the job count times."""
    script = f'seq {lanes} | xargs -P {lanes} -I % "$@" >{os.devnull}'
    return home.time("spawn", "/bin/sh", "-c", script, "sh", home.build / "tests/bench/stopwatch", count, 0, *job)


def compare_together(engine: Engine, peer_home: Home, lanes: int, count: int, job: str) -> tuple[float, float]:
    def ours() -> list[float]:
        settle()
        seconds = time_together(engine.home, lanes, count, job, RUN_TRUE)
        engine.delete_all()
        return seconds

    def peer() -> list[float]:
        settle()
        return time_together(peer_home, lanes, count, "spawn", *bubblewrap(peer_home))

    return medians(3, ours, peer)


def churn(rig: Rig) -> Iterator[Figure]:
    peer_home = rig.home("peer")
    with rig.local_engine() as engine:
        engine.create()
        ours, peer = (
            LANES * CYCLES / seconds for seconds in compare_together(engine, peer_home, LANES, CYCLES, "cycle")
        )
        yield Ratio("Create, command and delete, sustained", "bubblewrap", per_second, ours, peer, None)
        pair = compare_together(engine, peer_home, AT_ONCE, 1, "create")
        yield Ratio(f"{AT_ONCE} creates and first commands at once", "bubblewrap", milliseconds, *pair, None)
