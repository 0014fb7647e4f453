"""What the rows stand on: private homes, running engines, the stopwatch, and memory readings."""

import base64
import ctypes
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

SOURCES = Path(__file__).resolve().parent
PR_SET_CHILD_SUBREAPER = 36


class BenchError(Exception):
    """A figure could not be taken."""


class UnavailableError(BenchError):
    """A peer that cannot run here. That fails a row only if it was asked for by name."""


def program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise BenchError(f"{name} is not installed; ./bootstrap bench installs it")
    return path


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def memory(pid: int, file: str, field: str) -> int:
    """A field of /proc/PID/FILE, in bytes."""
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))


def pss(pid: int) -> int:
    return memory(pid, "smaps_rollup", "Pss")


def adopt_orphans() -> None:
    """Sandboxes detach from their provider; this keeps them among our descendants, to be measured and ended."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise BenchError("cannot become a subreaper")


def descendants(pid: int) -> list[int]:
    """Those that still run."""
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            state, parent = (stat / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                children.setdefault(int(parent), []).append(int(stat.name))
    found = [pid]
    for ancestor in found:
        found += children.get(ancestor, [])
    return found[1:]


def end_descendants() -> None:
    if not wait_until(lambda: not descendants(os.getpid()), 10):
        for pid in descendants(os.getpid()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()


class Home:
    """A private HOME, and the programs that run with it."""

    def __init__(self, build: Path, folder: Path) -> None:
        self.build = build
        self.folder = folder
        self.abx_home = folder / ".abx"
        self.abx_home.mkdir(mode=0o700, parents=True)
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "ABX_HOME": str(self.abx_home)}

    def run(self, *argv: object) -> str:
        words = [str(word) for word in argv]
        done = subprocess.run(
            words, env=self.env, cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
        )
        if done.returncode != 0:
            raise BenchError(f"{Path(words[0]).name} exited with {done.returncode}: {done.stderr.strip()}")
        return done.stdout

    def time(self, *job: object, count: int = 1, pause_ms: int = 0) -> list[float]:
        """The seconds that each of count runs of a job of stopwatch.c took."""
        return [float(line) for line in self.run(self.build / "tests/bench/stopwatch", count, pause_ms, *job).split()]


class Engine:
    """abx or the Node baseline, running."""

    def __init__(self, home: Home, pid: int) -> None:
        self.home = home
        self.pid = pid
        record = json.loads((home.abx_home / "engine.json").read_text())
        self.port = int(record["port"])
        self.headers = {"Authorization": f"Bearer {record['token']}"}

    def call(self, method: str, route: str, body: object = None) -> Any:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, f"/v1{route}", None if body is None else json.dumps(body), self.headers)
            reply = connection.getresponse()
            answer = json.load(reply)
        if reply.status >= 300:
            raise BenchError(f"{method} {route}: {answer['error']['message']}")
        return answer

    def use(self, connection: object) -> None:
        """Send this connection from now on, from the stopwatch too."""
        encoded = base64.urlsafe_b64encode(json.dumps(connection).encode()).decode()
        self.headers["X-Abx-Connection"] = self.home.env["BENCH_CONNECTION"] = encoded

    def create(self) -> str:
        return str(self.call("POST", "/sandboxes", {})["sandbox_id"])

    def delete_all(self) -> None:
        while sandboxes := self.call("GET", "/sandboxes")["sandboxes"]:
            for sandbox in sandboxes:
                self.call("DELETE", f"/sandboxes/{sandbox['sandbox_id']}")


class Rig:
    """One row's scratch folder."""

    def __init__(self, build: Path, folder: Path) -> None:
        self.build = build
        self.folder = folder
        self.abx = str(build / "bin/abx")
        self.serve_abx = [self.abx, "provider", "engine", "serve"]

    def home(self, name: str) -> Home:
        return Home(self.build, self.folder / name)

    @contextmanager
    def engine(self, home: Home, argv: list[str]) -> Iterator[Engine]:
        log = home.folder / "output"
        with log.open("wb") as output:
            # In its own session, so that after Ctrl-C it is still there to delete its sandboxes.
            process = subprocess.Popen(
                argv, env=home.env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        try:
            if not wait_until((home.abx_home / "engine.json").exists, 10):
                raise BenchError(f"{argv[0]} did not start: {log.read_text()}")
            yield Engine(home, process.pid)
        finally:
            process.terminate()
            process.wait(30)

    @contextmanager
    def local_engine(self) -> Iterator[Engine]:
        with self.engine(self.home("abx"), self.serve_abx) as engine:
            try:
                yield engine
            finally:
                engine.delete_all()


@contextmanager
def rig(build: Path) -> Iterator[Rig]:
    # /var/tmp is on disk even where /tmp is not.
    with tempfile.TemporaryDirectory(prefix="abx-bench-", dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        try:
            yield Rig(build, Path(folder))
        finally:
            end_descendants()
