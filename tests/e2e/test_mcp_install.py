"""abx mcp install."""

import json
import os
import random
import subprocess

import pytest

ENTRY = """"abx": {
  "type": "stdio",
  "command": "PROGRAM",
  "args": ["mcp","start"]
}"""


def install(abx, *args, target="vscode", **options):
    done = abx.cli("mcp", "install", "--target", target, *args, **options)
    assert done.returncode == 0, done.stderr
    return done


def entry(abx, indent, step="  "):
    return ENTRY.replace("  ", step).replace("\n", "\n" + indent).replace("PROGRAM", str(abx.program))


@pytest.mark.parametrize(
    ("target", "env", "place", "key"),
    [
        ("claude", {}, "home/.claude.json", "mcpServers"),
        ("claude", {"CLAUDE_CONFIG_DIR": "c"}, "work/c/.claude.json", "mcpServers"),
        ("cursor", {}, "home/.cursor/mcp.json", "mcpServers"),
        ("vscode", {}, "home/.config/Code/User/mcp.json", "servers"),
        ("vscode", {"XDG_CONFIG_HOME": "x"}, "work/x/Code/User/mcp.json", "servers"),
    ],
)
def test_each_client_gets_an_entry_that_starts_the_server(abx, target, env, place, key):
    install(abx, "--folder", ".", "--provider", "local", target=target, env=env | {"ABX_HOME": "state"})
    server = json.loads((abx.root / place).read_text())[key]["abx"]
    assert (server["env"], (abx.root / place).stat().st_mode & 0o777) == ({"ABX_HOME": f"{abx.work}/state"}, 0o600)
    process = abx.spawn([server["command"], *server["args"]], cwd="/", stdin=subprocess.PIPE, env={"PATH": "/none"})
    answer = json.loads(process.communicate(b'{"id":1,"method":"initialize"}')[0])
    assert f"folder {abx.work}." in answer["result"]["instructions"]


@pytest.mark.parametrize(
    ("before", "after", "indent", "step"),
    [
        ("", '{\n  "servers": {\n    @\n  }\n}\n', "    ", "  "),
        ("// none", '// none\n{\n  "servers": {\n    @\n  }\n}\n', "    ", "  "),
        (
            '{"z":1e999,"a":123456789012345678901234567890,"é":"\\/\\ud800"}',
            '{"z":1e999,"a":123456789012345678901234567890,"é":"\\/\\ud800",\n  "servers": {\n    @\n  }\n}',
            "    ",
            "  ",
        ),
        (
            '{\n\t"servers": {\n\t\t"a": {"url": "http://a/*"} // }, "abx"\n\t\t/* "b": {}, */\n\t},\n}\n',
            '{\n\t"servers": {\n\t\t"a": {"url": "http://a/*"}, // }, "abx"\n\t\t/* "b": {}, */\n\t\t@\n\t},\n}\n',
            "\t\t",
            "\t",
        ),
        (
            '{\n    "servers": {\n        "a": [1,],\n    },\n    "x": {"servers": {}}\n}',
            '{\n    "servers": {\n        "a": [1,],\n        @,\n    },\n    "x": {"servers": {}}\n}',
            "        ",
            "    ",
        ),
        ('{"servers":{},"s\\u0065rvers":{}}', '{"servers":{},"s\\u0065rvers":{\n  @\n}}', "  ", "  "),
    ],
)
def test_every_other_byte_stays(abx, before, after, indent, step):
    file = abx.work / "mcp.json"
    after = after.replace("@", entry(abx, indent, step))
    for mark, line_end in [("", "\n"), ("\ufeff", "\r\n" if "\n" in before else "\n")]:
        file.write_bytes((mark + before.replace("\n", line_end)).encode())
        for _ in "first", "again":
            install(abx, "--file", file)
            assert file.read_bytes().decode() == mark + after.replace("\n", line_end)


def test_an_entry_keeps_what_the_user_added(abx):
    file = abx.work / "mcp.json"
    before = '{"servers": {"abx": {"env": {"A": "b"}, "args": [/* old */], "command": "abx" /* c */, "type": 1}}}'
    file.write_text(before)
    install(abx, "--file", file, "--folder", "${workspaceFolder}", "--network", "internet", "--allow", "10.0.0.1")
    args = '["mcp","start","--network","internet","--allow","10.0.0.1","--folder","${workspaceFolder}"]'
    after = before.replace("[/* old */]", args).replace('"abx" /', f'"{abx.program}" /').replace("1}", '"stdio"}')
    assert file.read_text() == after


def test_any_json_keeps_its_meaning(abx):
    dice, file = random.Random(9), abx.work / "mcp.json"

    def members(depth):
        keys = dice.sample(["a", "abx ", "//", '"}', "\\", "é", "server"], dice.randrange(4))
        return {key: dice.choice([members(depth - 1), [None, -1.5e30, key]]) if depth else True for key in keys}

    for _ in range(25):
        before = members(2) | dice.choice([{}, {"servers": members(1)}]) | members(1)
        file.write_text(json.dumps(before, indent=dice.choice([None, 0, 1, "\t"]), ensure_ascii=dice.random() < 0.5))
        install(abx, "--file", file)
        before.setdefault("servers", {}).update(json.loads("{" + entry(abx, "") + "}"))
        assert json.dumps(json.loads(file.read_text())) == json.dumps(before)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n"a": 1\n"b": 2}', "line 3: a comma"),
        (b'{"servers": {"a": {}', "line 1: the text ends too early"),
        (b'{"a": "b\n}', "string is not closed"),
        (b"{'a': 1}", "double quotes"),
        (b"{} /* open", "more after"),
        (b"[]", "an object is expected"),
        (b'{\n"servers": []}', "line 2: an object is expected"),
        (b'{"a":' + b"[" * 99999, "too deep"),
        ("{}".encode("utf-16"), "UTF-16"),
    ],
    ids=range(9),
)
def test_a_broken_file_is_left_alone(abx, content, cause):
    file = abx.work / "mcp.json"
    file.write_bytes(content)
    done = abx.cli("mcp", "install", "--target", "vscode", "--file", file)
    assert (done.returncode, file.read_bytes(), list(abx.work.iterdir())) == (2, content, [file])
    assert f"{file}: " in done.stderr and cause in done.stderr


def test_the_file_stays_the_same_file(abx):
    real, link, twin = (abx.work / name for name in ("real", "link", "twin"))
    link.symlink_to(real)
    assert "symlink" in abx.cli("mcp", "install", "--target", "cursor", "--file", link).stderr
    for hard_linked in False, True:
        real.write_text("{}")
        real.chmod(0o664)
        owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), os.getgid())
        os.chown(real, *owner)
        if hard_linked:
            twin.hardlink_to(real)
        install(abx, "--file", link)
        assert link.is_symlink() and "abx" in json.loads(real.read_text())["servers"]
        assert (real.stat().st_mode & 0o777, real.stat().st_uid, real.stat().st_gid) == (0o664, *owner)
    assert twin.read_text() == real.read_text()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--target", "emacs"], "claude, cursor or vscode"),
        (["--target", "claude", "--folder", "missing"], "cannot find missing"),
        (["--target", "claude", "--provider", "missing"], "E8001"),
        (["--target", "claude", "--opt", "api_key=k"], "secret"),
    ],
)
def test_an_entry_that_would_be_wrong_is_not_written(abx, args, cause):
    assert cause in abx.cli("mcp", "install", *args).stderr
    assert not (abx.home / ".claude.json").exists()
