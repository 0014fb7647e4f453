"""Usage: gateway_client.py COUNT, under `abx e2b run`.

Prints a line of seconds for COUNT creates with a first command through E2B's SDK, then one for further commands.
"""

import sys
import time
from importlib import import_module
from typing import Any

WARM_UP = 3
PAUSE_S = 0.05  # for the provider to build its next spare


def time_command(sandbox: Any) -> float:
    start = time.perf_counter()
    if sandbox.commands.run("echo hello").stdout != "hello\n":
        sys.exit("the SDK did not get the output")
    return time.perf_counter() - start


def time_first_and_second() -> tuple[float, float]:
    sandbox_class = import_module("e2b").Sandbox
    time.sleep(PAUSE_S)
    start = time.perf_counter()
    sandbox = sandbox_class.create()
    time_command(sandbox)
    first = time.perf_counter() - start
    time.sleep(PAUSE_S)
    second = time_command(sandbox)
    sandbox.kill()
    return first, second


if __name__ == "__main__":
    for samples in zip(*[time_first_and_second() for _ in range(WARM_UP + int(sys.argv[1]))][WARM_UP:], strict=True):
        print(*samples)
