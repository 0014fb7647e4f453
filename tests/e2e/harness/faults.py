"""What the tests of faults share. ABX_HEAVY=1 gives them their full size."""

import os
from http.client import HTTPException
from pathlib import Path

from harness import procs

HEAVY = os.environ.get("ABX_HEAVY") == "1"
# How a client learns that the engine has gone; a stream that breaks off fails an assertion of the client's.
BROKEN_LINK = (ConnectionError, HTTPException, AssertionError, ValueError)


def size(usual, heavy):
    return heavy if HEAVY else usual


def leftovers(abx):
    """What exists for the sake of sandboxes, calls and clients. The engine and the provider must be running."""
    engine = abx.engine_pid()
    [provider] = procs.children(engine)
    pipes = abx.state / "engine.pipes"
    return {
        "processes": len(abx.processes()),
        "descriptors": (len(procs.descriptors(engine)), len(procs.descriptors(provider))),
        "pipes": len(os.listdir(pipes)) if pipes.exists() else 0,
        "folders": len(os.listdir(abx.state / "providers/local/data/sandboxes")),
        "mounts": [line for line in Path("/proc/self/mounts").read_text().splitlines() if str(abx.root) in line],
    }


def at_rest(abx):
    """The leftovers once one sandbox has been used and deleted, and things have settled."""
    box = abx.api.create()
    box.sh("true")
    box.delete()
    return procs.settled(lambda: leftovers(abx))
