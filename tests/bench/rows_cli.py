"""The abx command itself, whose every use starts a process."""

import os
from collections.abc import Iterator

from figures import Figure, Ratio, medians, milliseconds
from rig import Rig
from rows_local import MIB, PIPE, REFILL_MS, TRUE, bubblewrap

OUTPUT_BYTES = 64 * MIB


def cli(rig: Rig) -> Iterator[Figure]:
    peer_home = rig.home("peer")
    with rig.local_engine() as engine:
        home, sandbox = engine.home, engine.create()
        ours, peer = medians(
            5,
            lambda: home.time("spawn", rig.abx, "run", "--", TRUE, count=10, pause_ms=REFILL_MS),
            lambda: peer_home.time("spawn", *bubblewrap(peer_home), count=10, pause_ms=REFILL_MS),
        )
        yield Ratio("`abx run` of `true`", "bubblewrap", milliseconds, ours, peer, None)
        ours, peer = medians(
            5,
            lambda: home.time("spawn", rig.abx, "exec", sandbox, "--", TRUE, count=20),
            lambda: home.time("spawn", rig.abx, "--complete", "none", count=20),
        )
        yield Ratio("`abx exec` of `true`", "starting abx to do nothing", milliseconds, ours, peer, None)

        (home.folder / "noise").write_bytes(os.urandom(OUTPUT_BYTES))
        home.run(rig.abx, "upload", sandbox, "noise", "noise")

        def time_output(*argv: str) -> list[float]:
            return home.time("spawn", "/bin/bash", "-o", "pipefail", "-c", '"$@" | cat >/dev/null', "-", *argv)

        ours, peer = medians(
            5, lambda: time_output(rig.abx, "exec", sandbox, "--", "cat", "noise"), lambda: time_output("cat", "noise")
        )
        yield Ratio("`abx exec` of `cat` on 64 MiB of random bytes", PIPE, milliseconds, ours, peer, None)
