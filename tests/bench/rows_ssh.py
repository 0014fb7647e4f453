"""The ssh provider, against ssh itself over a shared connection to the same sshd."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from figures import Figure, Ratio, medians, milliseconds
from rig import SOURCES, BenchError, Engine, Home, Rig, program, wait_until
from rows_local import MIB, RUN_TRUE, TRUE, speed, write_file

PEER = "multiplexed `ssh`"


@contextmanager
def sshd(rig: Rig) -> Iterator[Path]:
    """Gives the client's configuration."""
    if not Path("/usr/sbin/sshd").exists():
        raise BenchError("sshd is not installed; .ci/peers installs it without starting it")
    rig.folder.chmod(0o711)
    argv = [sys.executable, str(SOURCES.parent / "e2e/harness/sshd.py"), str(rig.folder)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        if server.stdout is None or not (config := server.stdout.readline().strip()):
            raise BenchError("sshd did not start")
        yield Path(config)


def compare(engine: Engine, peer_home: Home, client: list[str], source: Path) -> Iterator[Figure]:
    home, sandbox, size = engine.home, engine.create(), source.stat().st_size
    content = f"/sandboxes/{sandbox}/files/content?path=big"
    ours, peer = medians(
        10,
        lambda: home.time("run", sandbox, RUN_TRUE, count=50),
        lambda: peer_home.time("spawn", *client, TRUE, count=10),
    )
    yield Ratio("`commands/run` of `true`", PEER, milliseconds, ours, peer, 1)

    def time_peer(redirection: str, command: str) -> list[float]:
        return peer_home.time("spawn", "/bin/sh", "-c", f'"$@" {redirection}', source, *client, command)

    seconds = medians(3, lambda: home.time("upload", content, source), lambda: time_peer('<"$0"', "cat >big"))
    yield speed("Upload 256 MiB", "`cat` over it", size, seconds, None)
    seconds = medians(3, lambda: home.time("download", content, size), lambda: time_peer(">/dev/null", "cat big"))
    yield speed("Download 256 MiB", "`cat` over it", size, seconds, None)


def ssh(rig: Rig) -> Iterator[Figure]:
    source, control, peer_home = rig.folder / "source", rig.folder / "control", rig.home("peer")
    write_file(source, os.urandom(MIB), 256 * MIB)
    with sshd(rig) as config, rig.local_engine() as engine:
        engine.use({"provider": "ssh", "provider_options": {"host": "machine", "ssh_config": str(config)}})
        client = [program("ssh"), "-F", str(config), "-S", str(control), "machine"]
        with subprocess.Popen([*client, "-MN"], env=peer_home.env) as master:
            try:
                if not wait_until(control.exists, 10):
                    raise BenchError("ssh did not log in")
                yield from compare(engine, peer_home, client, source)
            finally:
                master.terminate()
