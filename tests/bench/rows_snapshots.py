"""Templates, checkpoints and forks on the local provider."""

import json
import shutil
import time
from collections.abc import Iterator
from functools import partial

from figures import Figure, Ratio, medians, milliseconds
from rig import Engine, Rig, program
from rows_local import MIB, REFILL_MS, settle, write_file

RUN_STATIC_TRUE = json.dumps({"cmd": "/usr/bin/busybox", "args": ["true"]})
FILL = "for d in $(seq 20); do mkdir $d; for f in $(seq 50); do head -c 51200 /dev/urandom >$d/$f; done; done"
FORKS = 10


def template(rig: Rig) -> Iterator[Figure]:
    root = rig.folder / "root"
    (root / "usr/bin").mkdir(parents=True)
    shutil.copy(program("busybox"), root / "usr/bin")
    for number in range(1024):
        write_file(root / f"usr/{number}", b"filler", MIB)

    def time_creates(engine: Engine, name: str) -> list[float]:
        samples = engine.home.time(
            "create", RUN_STATIC_TRUE, json.dumps({"template": name}), count=8, pause_ms=REFILL_MS
        )
        engine.delete_all()
        settle()
        return samples

    with rig.local_engine() as engine:
        engine.home.run(rig.abx, "template", "import", "large", root)
        ours, peer = medians(5, partial(time_creates, engine, "large"), partial(time_creates, engine, "base"))
    yield Ratio("Create and first command, from a 1 GiB template", "from `base`", milliseconds, ours, peer, 1)


def checkpoint(rig: Rig) -> Iterator[Figure]:
    peer_home = rig.home("peer")
    peer_home.run("sh", "-c", f"mkdir tree; cd tree; {FILL}")

    def copy() -> list[float]:
        samples = peer_home.time("spawn", program("cp"), "-a", "tree", "copy")
        shutil.rmtree(peer_home.folder / "copy")
        return samples

    with rig.local_engine() as engine:
        route = f"/sandboxes/{engine.create()}"
        engine.call("POST", f"{route}/commands/run", {"cmd": FILL})

        def save() -> list[float]:
            samples = engine.home.time("post", f"{route}/checkpoints", '{"name": "saved"}', "saved")
            engine.call("DELETE", "/checkpoints/saved")
            return samples

        def fork() -> list[float]:
            start = time.perf_counter()
            copies = engine.call("POST", f"{route}/fork", {"count": FORKS})["sandboxes"]
            seconds = time.perf_counter() - start
            for made in copies:
                engine.call("DELETE", f"/sandboxes/{made['sandbox_id']}")
            settle()
            return [seconds]

        ours, peer = medians(15, save, copy)
        yield Ratio("A checkpoint of 1,000 files, 51 MB", "`cp -a`", milliseconds, ours, peer, None)
        ours, peer = medians(15, fork, copy)
        yield Ratio(f"{FORKS} forks of that sandbox", "one `cp -a`", milliseconds, ours, peer, None)
