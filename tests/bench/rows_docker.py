"""The docker provider, against the docker command on the same daemon."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from figures import Figure, Ratio, medians, milliseconds
from rig import SOURCES, BenchError, Home, Rig, UnavailableError
from rows_local import MIB, speed, write_file

DOCKER = "/usr/bin/docker"
IMAGE = "localhost/busybox:1"
RUN_TRUE = json.dumps({"cmd": "/bin/true"})
PEER_RUN = (DOCKER, "run", "--network", "none", "--log-driver", "none")


@contextmanager
def daemon() -> Iterator[str]:
    """The address of the tests' private daemon."""
    if os.getuid() != 0 or not shutil.which("dockerd", path="/usr/sbin:/usr/bin"):
        raise UnavailableError("it needs root, and the packages docker.io and busybox-static")
    argv = [sys.executable, "-B", str(SOURCES.parent / "e2e/harness/dockerd.py")]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        if process.stdout is None or not (host := process.stdout.readline().strip()):
            raise BenchError("dockerd did not start")
        yield host


def remove_containers(home: Home) -> None:
    if containers := home.run(DOCKER, "ps", "--all", "--quiet").split():
        home.run(DOCKER, "rm", "--force", *containers)


def docker(rig: Rig) -> Iterator[Figure]:
    with daemon() as host:
        home = rig.home("abx")
        home.env["DOCKER_HOST"] = host
        with rig.engine(home, rig.serve_abx) as engine:
            engine.use({"provider": "docker", "provider_options": {"base_image": IMAGE}})
            engine.create()
            ours, peer = medians(
                4,
                lambda: home.time("create", RUN_TRUE, count=3),
                lambda: home.time("spawn", *PEER_RUN, IMAGE, "/bin/true", count=3),
            )
            yield Ratio("Create and first command", "`docker run`", milliseconds, ours, peer, None)
            remove_containers(home)

            sandbox = engine.create()
            routes, container = f"/sandboxes/{sandbox}", f"abx-{sandbox}"
            ours, peer = medians(
                6,
                lambda: home.time("run", sandbox, RUN_TRUE, count=200),
                lambda: home.time("spawn", DOCKER, "exec", container, "/bin/true", count=5),
            )
            yield Ratio("`commands/run` of `true`", "`docker exec`", milliseconds, ours, peer, 0.05)

            names = (f"saved-{number}" for number in count())
            ours, peer = medians(
                6,
                lambda: home.time("post", f"{routes}/checkpoints", json.dumps({"name": next(names)}), '"name"'),
                lambda: home.time("spawn", DOCKER, "commit", container, next(names)),
            )
            yield Ratio("A checkpoint", "`docker commit`", milliseconds, ours, peer, None)
            script = f'{" ".join(PEER_RUN)} --entrypoint /bin/true "$({DOCKER} commit {container})"'
            ours, peer = medians(
                6,
                lambda: home.time("post", f"{routes}/fork", "{}", '"sandbox_id"'),
                lambda: home.time("spawn", "/bin/sh", "-c", script),
            )
            yield Ratio("A fork", "`docker commit` and `run`", milliseconds, ours, peer, None)

            size, source, content = 256 * MIB, rig.folder / "source", f"{routes}/files/content?path=/big"
            write_file(source, os.urandom(MIB), size)
            seconds = medians(
                3,
                lambda: home.time("upload", content, source),
                lambda: home.time("spawn", DOCKER, "cp", source, f"{container}:/big"),
            )
            yield speed("Upload 256 MiB", "`docker cp`", size, seconds, None)
            seconds = medians(
                3,
                lambda: home.time("download", content, size),
                lambda: home.time("spawn", "/bin/sh", "-c", f"{DOCKER} cp {container}:/big - >/dev/null"),
            )
            yield speed("Download 256 MiB", "`docker cp`", size, seconds, None)
