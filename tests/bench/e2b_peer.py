"""Usage: e2b_peer.py URL KEY COUNT

Runs a command through E2B's SDK, and prints the CPU seconds of one run, then the seconds that each of COUNT runs took.
"""

import sys
import time
from importlib import import_module
from typing import Any

WARM_UP = 50


def time_run(sandbox: Any) -> float:
    start = time.perf_counter()
    if sandbox.commands.run("echo hello").stdout != "hello\n":
        sys.exit("the SDK did not get the output")
    return time.perf_counter() - start


def main(url: str, key: str, count: str) -> None:
    sandbox = import_module("e2b").Sandbox.create(api_key=key, api_url=url, sandbox_url=url, domain="sandbox.test")
    for _ in range(WARM_UP):
        time_run(sandbox)
    start = time.process_time()
    samples = [time_run(sandbox) for _ in range(int(count))]
    print((time.process_time() - start) / len(samples), *samples)


if __name__ == "__main__":
    main(*sys.argv[1:])
