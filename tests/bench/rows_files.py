"""Small files and large trees on the local provider, against the programs that do the same on the host."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from figures import Figure, Ratio, medians, milliseconds
from rig import BenchError, Rig, program

SMALL = 1024
FOLDERS, FILES_EACH = 100, 100
ENTRIES = FOLDERS * (FILES_EACH + 1)
TAR_PIPE = "`tar -c | tar -x`"


def small(rig: Rig) -> Iterator[Figure]:
    source = rig.folder / "source"
    source.write_bytes(os.urandom(SMALL))
    with rig.local_engine() as engine:
        home, content = engine.home, f"/sandboxes/{engine.create()}/files/content?path=small"
        ours, peer = medians(
            10,
            lambda: home.time("upload", content, source, count=100),
            lambda: home.time("spawn", program("cp"), source, rig.folder / "copy", count=100),
        )
        yield Ratio("Write a file of 1 KiB", "`cp`", milliseconds, ours, peer, 1)
        ours, peer = medians(
            10,
            lambda: home.time("download", content, SMALL, count=100),
            lambda: home.time("spawn", program("cp"), source, os.devnull, count=100),
        )
        yield Ratio("Read it", "`cp`", milliseconds, ours, peer, 1)


def write_tree(top: Path) -> None:
    for folder in (top / f"package{number}" for number in range(FOLDERS)):
        folder.mkdir(parents=True)
        for number in range(FILES_EACH):
            (folder / f"module{number}.py").write_bytes(os.urandom(number * 80))


def tree(rig: Rig) -> Iterator[Figure]:
    source, copy = rig.folder / "source", rig.folder / "copy"
    write_tree(source)
    with rig.local_engine() as engine:
        home, sandbox = engine.home, engine.create()
        files = f"/sandboxes/{sandbox}/files"

        def check_and_remove_copy() -> None:
            if sum(1 for _ in copy.rglob("*")) != ENTRIES:
                raise BenchError("the copy of the tree is not whole")
            shutil.rmtree(copy)

        def tar_pipe() -> list[float]:
            copy.mkdir()
            seconds = home.time("spawn", "/bin/sh", "-c", 'tar -cC "$0" . | tar -xC "$1"', source, copy)
            check_and_remove_copy()
            return seconds

        def upload() -> list[float]:
            seconds = home.time("spawn", rig.abx, "upload", sandbox, source, "tree")
            engine.call("DELETE", f"{files}?path=tree")
            return seconds

        def download() -> list[float]:
            seconds = home.time("spawn", rig.abx, "download", sandbox, "tree", copy)
            check_and_remove_copy()
            return seconds

        yield Ratio("`abx upload` of 10,000 files", TAR_PIPE, milliseconds, *medians(5, upload, tar_pipe), 1.5)
        home.run(rig.abx, "upload", sandbox, source, "tree")
        yield Ratio("`abx download` of them", TAR_PIPE, milliseconds, *medians(5, download, tar_pipe), 1.5)
        ours, peer = medians(
            5,
            lambda: home.time("spawn", rig.abx, "sandbox", "files", "list", sandbox, "--path", "tree", "--recursive"),
            lambda: home.time("spawn", program("find"), source, "-ls"),
        )
        yield Ratio("`abx sandbox files list` of them", "`find -ls`", milliseconds, ours, peer, None)
