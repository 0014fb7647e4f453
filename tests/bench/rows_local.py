"""The local provider, against the plainest way to do the same work without abx."""

import json
import os
import resource
import time
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from statistics import median, quantiles

from figures import Ceiling, Figure, Ratio, medians, megabytes_per_second, microseconds, milliseconds
from rig import BenchError, Engine, Home, Rig, descendants, memory, program, pss, wait_until

MIB = 1 << 20
TRUE = "/usr/bin/true"
RUN_TRUE = json.dumps({"cmd": TRUE})
PIPE = "`cat FILE | cat`"
LOG_LINE = b'2026-01-01T00:00:00Z INFO compiled "src/module.c" in 12 ms, with 0 warnings\n'
CROWD = 1000
STREAMS = 2000
# Long enough for the provider to make its next spare sandbox.
REFILL_MS = 60


def bubblewrap(home: Home) -> list[str]:
    """The namespaces and mounts of a local sandbox."""
    argv = [program("bwrap"), "--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--new-session"]
    argv += ["--cap-drop", "ALL", "--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev", "/dev", "--dir", "/tmp"]
    for name in "bin", "sbin", "lib", "lib64":
        argv += ["--symlink", f"usr/{name}", f"/{name}"]
    for name in "ld.so.cache", "alternatives":
        argv += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    return [*argv, "--bind", str(home.folder), "/home/user", "--chdir", "/home/user", TRUE]


def settle() -> None:
    """The kernel takes namespaces down in the background; that must not fall into the next turn."""
    time.sleep(0.25)


def time_creates(engine: Engine, peer_home: Home, count: int, pause_ms: int) -> tuple[float, float]:
    def ours() -> list[float]:
        samples = engine.home.time("create", RUN_TRUE, count=count, pause_ms=pause_ms)
        engine.delete_all()
        settle()
        return samples

    def peer() -> list[float]:
        samples = peer_home.time("spawn", *bubblewrap(peer_home), count=count, pause_ms=pause_ms)
        settle()
        return samples

    return medians(5, ours, peer)


def create(rig: Rig) -> Iterator[Figure]:
    peer_home = rig.home("peer")
    with rig.local_engine() as engine:
        engine.create()
        ours, peer = time_creates(engine, peer_home, 8, REFILL_MS)
        yield Ratio("Create and first command, with a spare ready", "bubblewrap", milliseconds, ours, peer, 0.5)
        ours, peer = time_creates(engine, peer_home, 30, 0)
        yield Ratio("The same, back to back", "bubblewrap", milliseconds, ours, peer, 1.2)


def command(rig: Rig) -> Iterator[Figure]:
    with rig.local_engine() as engine:
        sandbox = engine.create()
        ours, peer = medians(
            20,
            lambda: engine.home.time("run", sandbox, RUN_TRUE, count=100),
            lambda: engine.home.time("spawn", TRUE, count=100),
        )
    yield Ratio("`commands/run` of `true`", "`posix_spawn` and wait", milliseconds, ours, peer, 2)


def terminal(rig: Rig) -> Iterator[Figure]:
    with rig.local_engine() as engine:
        route = f"/sandboxes/{engine.create()}/terminal?shell=/usr/bin/cat"
        ours, peer = medians(
            6, lambda: engine.home.time("echo", route, count=500), lambda: engine.home.time("bare-echo", count=500)
        )
    yield Ratio("A key's echo over the WebSocket", "a bare terminal", microseconds, ours, peer, None)


def write_file(path: Path, pattern: bytes, size: int) -> None:
    block = (pattern * (MIB // len(pattern) + 1))[:MIB]
    with path.open("wb") as file:
        file.writelines(block for _ in range(size // MIB))
        file.flush()
        os.fsync(file.fileno())


def time_pipe(home: Home, source: Path, destination: Path = Path(os.devnull)) -> list[float]:
    return home.time("spawn", "/bin/sh", "-c", 'cat "$0" | cat >"$1"', source, destination)


def speed(work: str, peer_name: str, size: int, seconds: tuple[float, float], target: float | None) -> Ratio:
    ours, peer = seconds
    return Ratio(work, peer_name, megabytes_per_second, size / ours, size / peer, target, more_is_better=True)


def files(rig: Rig) -> Iterator[Figure]:
    size = 1024 * MIB
    source, copy = rig.folder / "source", rig.folder / "copy"
    write_file(source, os.urandom(MIB), size)
    with rig.local_engine() as engine:
        home, routes = engine.home, f"/sandboxes/{engine.create()}/files"
        content = f"{routes}/content?path=big"
        resident = memory(engine.pid, "status", "VmRSS")

        # Each side deletes its file at once, so that it is not written back during the other's turn.
        def upload() -> list[float]:
            seconds = home.time("upload", content, source)
            if engine.call("GET", f"{routes}/info?path=big")["size"] != size:
                raise BenchError("the uploaded file has the wrong size")
            engine.call("DELETE", f"{routes}?path=big")
            return seconds

        def pipe_to_disk() -> list[float]:
            seconds = time_pipe(home, source, copy)
            copy.unlink()
            return seconds

        yield speed("Upload 1 GiB", "`cat FILE | cat >COPY`", size, medians(5, upload, pipe_to_disk), 1)
        home.time("upload", content, source)
        os.sync()
        seconds = medians(5, lambda: home.time("download", content, size), lambda: time_pipe(home, source))
        yield speed("Download 1 GiB", PIPE, size, seconds, 1)
        yield Ceiling("Engine growth (peak RSS) over both", memory(engine.pid, "status", "VmHWM") - resident, 16e6)


def stream(rig: Rig) -> Iterator[Figure]:
    size = 256 * MIB
    source = rig.folder / "source"
    write_file(source, LOG_LINE, size)
    with rig.local_engine() as engine:
        home, routes = engine.home, f"/sandboxes/{engine.create()}"
        home.time("upload", f"{routes}/files/content?path=text", source)
        os.sync()
        job = ("stream", f"{routes}/commands/stream", json.dumps({"cmd": "cat text"}), size)
        seconds = medians(5, lambda: home.time(*job), lambda: time_pipe(home, source))
    yield speed("256 MiB of text as server-sent events", PIPE, size, seconds, 0.4)


def stalled(rig: Rig) -> Iterator[Figure]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with rig.local_engine() as engine:
        routes = f"/sandboxes/{engine.create()}"

        def open_stream(method: str, route: str, command: str | None = None) -> HTTPResponse:
            connection = HTTPConnection("127.0.0.1", engine.port)
            body = command and json.dumps({"cmd": command, "timeout": 0})
            connection.request(method, f"/v1{routes}{route}", body, engine.headers)
            if (response := connection.getresponse()).status != 200:
                raise BenchError(f"{route}: {response.read()!r}")
            return response

        def time_requests() -> list[float]:
            settle()
            return engine.home.time("post", f"{routes}/connect", "{}", '"running"', count=10_000)

        idle = time_requests()
        streams = [open_stream("POST", "/commands/stream", "sleep 600")]
        pid = engine.call("GET", f"{routes}/processes")["processes"][0]["pid"]
        streams += [open_stream("GET", f"/processes/{pid}/stream") for _ in range(STREAMS - 1)]
        streams.append(open_stream("POST", "/commands/stream", "yes"))
        busy = time_requests()
        for response in streams:
            response.close()
        idle += time_requests()
    ours, peer = (quantiles(samples, n=100)[-1] for samples in (busy, idle))
    yield Ratio(f"A request's p99 beside {STREAMS:,} streams and a stalled flood", "idle", milliseconds, ours, peer, 3)


def crowd(rig: Rig) -> Iterator[Figure]:
    def total_pss() -> int:
        settle()
        return sum(map(pss, descendants(os.getpid())))

    with rig.local_engine() as engine:
        sandbox = engine.create()

        def time_commands() -> list[float]:
            settle()
            return engine.home.time("run", sandbox, RUN_TRUE, count=1500)

        alone = time_commands()
        pss_alone, processes_alone = total_pss(), len(descendants(os.getpid()))
        others = [engine.create() for _ in range(CROWD)]
        yield Ceiling(f"Memory (PSS) of each of {CROWD:,} idle sandboxes", (total_pss() - pss_alone) / CROWD, 0.5e6)
        crowded = time_commands() + time_commands()
        for other in others:
            engine.call("DELETE", f"/sandboxes/{other}")
        if not wait_until(lambda: len(descendants(os.getpid())) <= processes_alone, 60):
            raise BenchError("deleted sandboxes left processes behind")
        time.sleep(2)  # as settle(), for a thousand network namespaces
        alone += time_commands()
    yield Ratio("A command among them", "the same, alone", milliseconds, median(crowded), median(alone), 1.2)
