"""What hosting an AgentBox package costs, against a plugin in Node.js that speaks EPP/1 itself."""

import os
import shutil
from collections.abc import Iterator

from figures import Figure, Ratio, medians, milliseconds
from rig import SOURCES, Rig
from rows_local import MIB, RUN_TRUE, speed, write_file

PEER = "the Node.js example"
PACKAGE = SOURCES.parent / "fixtures/javascript/agentbox-provider-folders"
FILE_SIZE = 4 * MIB  # the most that the peer takes


def agentbox(rig: Rig) -> Iterator[Figure]:
    noise = rig.folder / "noise"
    write_file(noise, os.urandom(MIB), FILE_SIZE)
    with rig.local_engine() as engine:
        home = engine.home
        home.run(rig.abx, "plugin", "add", "--yes", shutil.copytree(PACKAGE, rig.folder / "package"))
        home.run(rig.abx, "provider", "new", "peer", "--lang", "node")
        home.run(rig.abx, "provider", "install", "--yes", "./peer")
        ours, peer = (
            f"{name}:" + engine.call("POST", "/sandboxes", {"connection": {"provider": name}})["sandbox_id"]
            for name in ("folders", "peer")
        )

        def compare(job: str, route: str, *args: object) -> tuple[float, float]:
            return medians(
                5,
                lambda: home.time(job, route.format(ours), *args, count=5),
                lambda: home.time(job, route.format(peer), *args, count=5),
            )

        try:
            seconds = compare("run", "{}", RUN_TRUE)
            yield Ratio("An AgentBox package: `commands/run` of `true`", PEER, milliseconds, *seconds, None)
            content = "/sandboxes/{}/files/content?path=file"
            yield speed("Upload 4 MiB", PEER, FILE_SIZE, compare("upload", content, noise), None)
            yield speed("Download 4 MiB", PEER, FILE_SIZE, compare("download", content, FILE_SIZE), None)
        finally:
            for sandbox in ours, peer:
                engine.call("DELETE", f"/sandboxes/{sandbox}")
