"""A call of an MCP tool, against the request to the engine that does the same work."""

import json
import subprocess
import time
from collections.abc import Iterator

from figures import Figure, Ratio, medians, milliseconds
from rig import BenchError, Rig

CALLS = 100


def time_calls(server: subprocess.Popen[bytes], tool: str, arguments: object, expected: str) -> list[float]:
    assert server.stdin and server.stdout
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    line, seconds = json.dumps(request).encode() + b"\n", []
    for _ in range(CALLS):
        start = time.perf_counter()
        server.stdin.write(line)
        server.stdin.flush()
        answer = server.stdout.readline()
        seconds.append(time.perf_counter() - start)
        if json.loads(answer)["result"]["content"] != [{"type": "text", "text": expected}]:
            raise BenchError(f"{tool} answered {answer!r}")
    return seconds


def mcp(rig: Rig) -> Iterator[Figure]:
    pipe = subprocess.PIPE
    with (
        rig.local_engine() as engine,
        subprocess.Popen([rig.abx, "mcp", "start"], env=engine.home.env, stdin=pipe, stdout=pipe) as server,
    ):
        route = f"/sandboxes/{engine.create()}/commands/run"
        body = json.dumps({"cmd": "bash", "args": ["-c", "true"]})
        ours, peer = medians(
            6,
            lambda: time_calls(server, "run_command", {"command": "true"}, "[exit code 0]"),
            lambda: engine.home.time("post", route, body, '"exit_code":0', count=CALLS),
        )
        yield Ratio("MCP's `run_command` of `true`", "`commands/run` of `bash -c true`", milliseconds, ours, peer, None)
