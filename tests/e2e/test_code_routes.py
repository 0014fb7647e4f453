"""What the engine and the CLI do with code, whatever runs it."""

import json

import pytest
from harness.client import fails

BAD_RUNS = [
    ({}, "code"),
    ({"code": 1}, "code"),
    ({"code": "", "language": ""}, "language"),
    ({"code": "", "timeout": 0}, "timeout"),
    ({"code": "", "envs": {"A": 1}}, "envs"),
    ({"code": "", "mode": "other"}, "mode"),
    ({"code": "", "context_id": ""}, "context_id"),
    ({"code": "", "context_id": "a", "mode": "default-context"}, "context_id"),
    ({"code": "", "cwd": "/"}, "cwd"),
]


def test_refusals_come_before_any_call(abx, api):
    plugin = abx.install(extensions=["code.default-context.execute"])
    box = plugin.api.sandbox("s1")
    for body, field in [*BAD_RUNS, ({"code": "", "connection": {"provider": "demo"}}, "connection")]:
        with fails("ValueError", field, status=400):
            box.post("/code/run", **body)
    for method, path, body, operation in [
        ("POST", "/run", {"code": "1"}, "code.execute"),
        ("POST", "/run", {"code": "1", "context_id": "a"}, "code.context.execute"),
        ("POST", "/contexts", {}, "code.context.create"),
        ("GET", "/contexts", None, "code.context.list"),
        ("POST", "/contexts/a/restart", None, "code.context.restart"),
        ("DELETE", "/contexts/a", None, "code.context.delete"),
    ]:
        with fails("E8004", operation, status=501):
            box.call(method, f"/code{path}", body)
    assert plugin.calls() == []


def test_null_means_the_default(box):
    nulls = dict.fromkeys(["language", "timeout", "envs", "context_id", "mode"])
    assert box.post("/code/run", code="6 * 7", **nulls)["text"] == "42"
    with box.send("POST", "/code/contexts") as response:
        assert (response.status, json.load(response)["language"]) == (201, "python")


@pytest.fixture
def code(abx, box):
    return lambda *args, **options: abx.cli("sandbox", "code", box.id, *args, **options)


def test_cli_prints_output_then_the_value(code):
    assert code("print(1); 1").stdout == "1\n1\n"
    assert code("print(1)").stdout == "1\n"
    assert code("-e", "A=b", input="import os\nos.environ['A']").stdout == "'b'\n"
    assert json.loads(code("--json", "6 * 7").stdout)["text"] == "42"
    done = code("-l", "bash", "echo a; echo b >&2; exit 9")
    assert (done.returncode, done.stdout, done.stderr) == (9, "a\n", "b\n")


def test_cli_reads_files_as_they_are_saved(abx, code):
    (abx.work / "a.sh").write_bytes(b"\xef\xbb\xbfif true; then\r\n  echo $((6*7))\r\nfi\r\n")
    (abx.work / "b.py").write_bytes(b"\xef\xbb\xbfif True:\r\n  print(42)\r\n")
    (abx.work / "c.py").write_bytes("print('é')".encode("latin-1"))
    assert [code("-f", name).stdout for name in ("a.sh", "b.py")] == ["42\n", "42\n"]
    assert "c.py is not UTF-8" in code("-f", "c.py").stderr
    assert (code("-f", "none.py").returncode, code("-f", "b.py", "1").returncode) == (4, 2)


def test_cli_keeps_the_output_of_a_timeout(code):
    args = "-l", "bash", "-t", "1", "echo so far; sleep 99"
    done = code(*args)
    assert (done.returncode, done.stdout, "E3001" in done.stderr) == (5, "so far\n", True)
    assert json.loads(code("--json", *args).stdout)["stdout"] == "so far\n"


def test_cli_contexts(abx, box, code):
    def context(verb, *args):
        done = abx.cli("sandbox", "context", verb, box.id, *args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    named = context("create", "-l", "bash").strip()
    code("-c", named, "x=1")
    code("-c", "default", "x = 2")
    assert [code("-c", named, "echo $x").stdout, code("-c", "default", "x").stdout] == ["1\n", "2\n"]
    context("restart", named)
    assert code("-c", named, "echo $x").stdout == "\n"
    context("delete", "default-python")
    assert context("list").split()[-3:] == [named, "bash", "0"]
