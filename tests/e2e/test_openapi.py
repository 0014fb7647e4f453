"""doc/openapi.yaml against the engine's route tables, and against its answers."""

import re
import signal
import subprocess
from pathlib import Path

from harness.scripted import COMMANDS, SNAPSHOTS

HERE = Path(__file__).resolve().parent
TOP = HERE.parents[1]
REFERENCE = TOP / "doc/openapi.yaml"


def documented_routes():
    routes = set()
    for line in REFERENCE.read_text().splitlines():
        if match := re.fullmatch(r"  (/\S+):", line):
            path = match[1]
        elif match := re.fullmatch(r"    (get|put|post|delete|patch|head):", line):
            routes.add(f"{match[1].upper()} {path}")
    return routes


def test_the_reference_has_exactly_the_engines_routes():
    sources = "".join(source.read_text() for source in (TOP / "engine/api").glob("*.c"))
    tables = "".join(re.findall(r"struct route \w+\[\] = \{(.*?)\n\};", sources, re.DOTALL))
    rows = re.findall(r'\{ "([A-Z]+)",\s+"(/[^"]*)"', tables)
    assert len(rows) == tables.count("ROUTE_") > 0, "a row is written in a way that this test cannot read"
    assert documented_routes() == {method + " " + re.sub(r":(\w+)", r"{\1}", path) for method, path in rows}


def test_schemathesis_finds_no_server_error_and_no_answer_off_its_schema(abx, api, clients):
    signal.alarm(600)  # thousands of requests need more than the usual hang limit
    abx.install(tables=COMMANDS, extensions=SNAPSHOTS).on("provider.commands.run", "result = []")
    log = abx.work / "answers"
    argv = [clients / "schemathesis", "--config-file", HERE / "clients/schemathesis.toml", "run", REFERENCE]
    argv += ["--url", f"http://127.0.0.1:{api.record['port']}/v1"]
    argv += ["--header", f"Authorization: Bearer {api.record['token']}"]
    env = {"SCHEMATHESIS_HOOKS": "clients.fuzz_hooks", "PYTHONPATH": HERE, "PYTHONDONTWRITEBYTECODE": 1}
    fuzzer = abx.spawn(argv, env={**env, "FUZZ_LOG": log}, stderr=subprocess.STDOUT, text=True)
    print(fuzzer.communicate()[0])
    assert fuzzer.returncode == 0

    answers = [line.rsplit(" ", 1) for line in log.read_text().splitlines()]
    succeeded = {route for route, status in answers if status.startswith("2")}
    assert documented_routes() - succeeded == {"POST /shutdown", "GET /sandboxes/{id}/terminal"}
