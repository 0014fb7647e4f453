"""What plain EPP/1 costs: the local provider with its extensions undeclared, against itself with them."""

import json
import os
from collections.abc import Iterator

from figures import Figure, Ratio, medians, milliseconds
from rig import Home, Rig
from rows_local import LOG_LINE, MIB, RUN_TRUE, speed, write_file

PEER = "with extensions"
FILE_SIZE = 4 * MIB  # as base64, it must fit in a line of 8 MiB
TEXT_SIZE = 32 * MIB


def link_plain(rig: Rig, home: Home) -> None:
    folder = rig.folder / "plain"
    folder.mkdir()
    (folder / "abx-provider.toml").write_text(f"""manifest_version = 1
provider = {{ id = "plain", version = "1.0.0" }}
runtime = {{ kind = "exec", command = [{json.dumps(str(rig.build / "libexec/abx/providers/local/abx-local"))}] }}
features = {{ supported = ["sandbox.lifecycle", "exec.run", "exec.stream", "files.rw"] }}
""")
    home.run(rig.abx, "provider", "install", "--link", "--yes", folder)


def plain(rig: Rig) -> Iterator[Figure]:
    noise, text = rig.folder / "noise", rig.folder / "text"
    write_file(noise, os.urandom(MIB), FILE_SIZE)
    write_file(text, LOG_LINE, FILE_SIZE)
    with rig.local_engine() as engine:
        home = engine.home
        link_plain(rig, home)
        ours = "plain:" + engine.call("POST", "/sandboxes", {"connection": {"provider": "plain"}})["sandbox_id"]
        peer = engine.create()

        def compare(job: str, route: str, *args: object, count: int) -> tuple[float, float]:
            return medians(
                5,
                lambda: home.time(job, route.format(ours), *args, count=count),
                lambda: home.time(job, route.format(peer), *args, count=count),
            )

        try:
            seconds = compare("run", "{}", RUN_TRUE, count=200)
            yield Ratio("Plain EPP/1: `commands/run` of `true`", PEER, milliseconds, *seconds, None)
            content = "/sandboxes/{}/files/content?path=file"
            yield speed("Upload 4 MiB", PEER, FILE_SIZE, compare("upload", content, noise, count=5), None)
            yield speed("Download 4 MiB", PEER, FILE_SIZE, compare("download", content, FILE_SIZE, count=5), None)
            for sandbox in ours, peer:
                home.time("upload", content.format(sandbox), text)
            cat = json.dumps({"cmd": "cat", "args": ["file"] * (TEXT_SIZE // FILE_SIZE)})
            seconds = compare("stream", "/sandboxes/{}/commands/stream", cat, TEXT_SIZE, count=1)
            yield speed("32 MiB of text as server-sent events", PEER, TEXT_SIZE, seconds, None)
        finally:
            engine.call("DELETE", f"/sandboxes/{ours}")
