"""Usage: jupyter_peer.py COUNT CODE VALUE

Runs CODE in a warm Jupyter kernel over Unix sockets, and prints the seconds that each of COUNT runs took.
"""

import sys
import time
from importlib import import_module
from typing import Any

WARM_UP = 20


def time_run(client: Any, code: str, value: str) -> float:
    messages: list[Any] = []
    start = time.perf_counter()
    client.execute_interactive(code, store_history=False, allow_stdin=False, output_hook=messages.append)
    seconds = time.perf_counter() - start
    if not any(message["content"].get("data") == {"text/plain": value} for message in messages):
        sys.exit(f"Jupyter did not answer {value}")
    return seconds


def main(count: str, code: str, value: str) -> None:
    manager = import_module("jupyter_client").KernelManager(transport="ipc")
    manager.start_kernel(stdout=sys.stderr)
    try:
        client = manager.blocking_client()
        client.start_channels()
        client.wait_for_ready(60)
        print(*[time_run(client, code, value) for _ in range(WARM_UP + int(count))][WARM_UP:])
    finally:
        manager.shutdown_kernel(now=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
