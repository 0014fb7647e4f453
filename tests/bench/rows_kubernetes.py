"""The kubernetes provider, against kubectl on the same single-node cluster."""

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from figures import Figure, Ratio, medians, milliseconds
from rig import SOURCES, BenchError, Rig, UnavailableError
from rows_local import MIB, speed, write_file

IMAGE = "localhost/base:1"
RUN_TRUE = json.dumps({"cmd": "/bin/true"})


def enter_network(descriptor: int) -> None:
    if ctypes.CDLL(None).setns(descriptor, 0) != 0:
        raise BenchError("cannot enter a network namespace")


@contextmanager
def cluster(rig: Rig, programs: Path) -> Iterator[str]:
    """The kubeconfig of the tests' private cluster, in whose network all that is started meanwhile runs."""
    if os.getuid() != 0 or not programs.exists():
        raise UnavailableError("it needs root, and the programs that ./bootstrap check-heavy-cluster fetches")
    argv = [sys.executable, "-B", "-m", "harness.cluster", str(programs), str(rig.build)]
    tests = SOURCES.parent / "e2e"
    with subprocess.Popen(argv, cwd=tests, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        if process.stdout is None or not (kubeconfig := process.stdout.readline().strip()):
            raise BenchError("the cluster did not start")
        with open("/proc/self/ns/net") as ours, open(f"/proc/{process.pid}/ns/net") as theirs:
            enter_network(theirs.fileno())
            try:
                yield kubeconfig
            finally:
                enter_network(ours.fileno())


def kubernetes(rig: Rig) -> Iterator[Figure]:
    programs, home = rig.build / "tests/heavy/kubernetes/bin", rig.home("abx")
    kubectl, names = programs / "kubectl", (f"peer-{number}" for number in count())
    with cluster(rig, programs) as home.env["KUBECONFIG"], rig.engine(home, rig.serve_abx) as engine:
        engine.use({"provider": "kubernetes", "provider_options": {"base_image": IMAGE}})
        sandbox = engine.create()
        execute = (kubectl, "exec", "--container=sandbox", sandbox)
        ours, peer = medians(
            6,
            lambda: home.time("run", sandbox, RUN_TRUE, count=200),
            lambda: home.time("spawn", *execute, "--", "/bin/true", count=5),
        )
        yield Ratio("`commands/run` of `true`", "`kubectl exec`", milliseconds, ours, peer, 0.05)

        size, source, content = 256 * MIB, rig.folder / "source", f"/sandboxes/{sandbox}/files/content?path=/big"
        write_file(source, os.urandom(MIB), size)

        def time_script(script: str, *words: object) -> list[float]:
            return home.time("spawn", "/bin/sh", "-ec", script, *words)

        # kubectl can report success for input that was cut short.
        store = f"head -c {size} >/peer; stat -c %s /peer"
        upload = (f'[ "$("$@" --stdin -- sh -c "{store}" <"$0")" = {size} ]', source, *execute)
        seconds = medians(3, lambda: home.time("upload", content, source), lambda: time_script(*upload))
        yield speed("Upload 256 MiB", "`head` over it", size, seconds, None)
        download = ('"$0" "$@" -- cat /big >/dev/null', *execute)
        seconds = medians(3, lambda: home.time("download", content, size), lambda: time_script(*download))
        yield speed("Download 256 MiB", "`cat` over it", size, seconds, None)

        tokenless = json.dumps({"spec": {"automountServiceAccountToken": False}})
        start = f"""$0 run $1 --image={IMAGE} --overrides='{tokenless}' >/dev/null
            $0 wait --for=condition=Ready pod/$1 >/dev/null; $0 exec $1 -- /bin/true"""
        ours, peer = medians(6, lambda: home.time("create", RUN_TRUE), lambda: time_script(start, kubectl, next(names)))
        yield Ratio("Create and first command", "`kubectl run`, `wait` and `exec`", milliseconds, ours, peer, None)
