"""Management commands: descriptors, the three routes, `initialize` and the CLI."""

import json
import subprocess

import pytest
from harness import procs
from harness.client import fails
from harness.scripted import COMMANDS, command_table, write_plugin

RUN = "provider.commands.run"
CLOSED = {"type": "object", "additionalProperties": False}


@pytest.fixture
def managed(abx, api):
    plugin = abx.install(tables=COMMANDS)
    plugin.on(RUN, "result = params['input']")
    return plugin


def invoke(plugin, command="volumes.list", **body):
    return plugin.api.post(f"/providers/demo/commands/{command}", **body)


def test_discovery_is_sorted_and_needs_neither_credentials_nor_a_process(abx, api):
    plugin = abx.install(tables="[config.fields.key]\nrequired = true\n" + COMMANDS)
    commands = api.get("/providers/demo/commands")["commands"]
    assert [command["id"] for command in commands] == ["volumes.create", "volumes.delete", "volumes.list"]
    assert api.get("/providers/demo/commands/volumes.create") == commands[0]
    assert commands[0]["effect"] == "write"
    assert commands[0]["input_schema"]["required"] == ["name"]
    assert api.get("/providers/local/commands") == {"commands": []}
    assert procs.children(abx.engine_pid()) == plugin.calls() == []


def test_each_invocation_has_a_process_of_its_own(abx, managed):
    managed.api.create()
    assert invoke(managed) == {}
    assert invoke(managed, "volumes.create", input={"name": "卷"}, confirm=True) == {"name": "卷"}
    assert managed.params(RUN) == {"command": "volumes.create", "input": {"name": "卷"}}
    session, *own = managed.pids()
    assert [call["pid"] for call in managed.calls(RUN)] == own
    assert len(set(own)) == 2
    procs.until(lambda: procs.children(abx.engine_pid()) == [session])
    assert managed.api.get("/health")["sessions"] == 1


def test_the_order_of_checks(api, managed):
    """Each request mends the first of the faults of the one before."""
    other = {"provider": "other"}
    for path, header, body, code, status in [
        ("Bad!/commands/none", other, b"[]", "ValueError", 400),
        ("Bad!/commands/none", other, {"connection": {}, "input": None}, "E8030", 400),
        ("Bad!/commands/none", {}, {"connection": other, "input": None}, "E8030", 400),
        ("Bad!/commands/none", {}, {"input": None}, "E8002", 400),
        ("absent/commands/none", {}, {"input": None}, "E8001", 404),
        ("demo/commands/none", {}, {"input": None}, "E8004", 501),
        ("demo/commands/volumes.create", {}, {"input": None}, "E8012", 400),
        ("demo/commands/volumes.create", {}, {"input": None, "confirm": True}, "E8002", 400),
    ]:
        with fails(code, status=status):
            api.using(**header).call("POST", f"/providers/{path}", body)
    for path in "commands", "commands/volumes.list":
        with fails("E8030"):
            api.using(**other).get(f"/providers/demo/{path}")
    with fails("E8004"):
        api.get("/providers/demo/commands/volumes.list%00")
    assert managed.calls() == []


def test_a_changed_copy_is_refused_before_its_manifest_is_believed(abx, api):
    assert abx.cli("provider", "install", "--yes", write_plugin(abx.work / "demo", tables=COMMANDS)).returncode == 0
    (abx.state / "providers/demo/wire.py").write_text("")
    with fails("E8011"):
        api.get("/providers/demo/commands")
    with fails("E8011"):
        api.post("/providers/demo/commands/none")
    assert "E8011" in abx.cli("provider", "command", "list", "demo").stderr


def test_only_a_literal_true_confirms(managed):
    for confirm in False, None, 1, "true":
        with fails("E8012", "delete"):
            invoke(managed, "volumes.delete", confirm=confirm)
    assert managed.calls() == []


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def test_bad_input_is_named_by_its_place_and_never_quoted(managed):
    for value, fragment in [
        ({}, 'input must have the property "name"'),
        ({"name": ["hunter2"]}, 'input.name must be of the type "string"'),
        ({"name": "a", "hunter2": 1}, "input may have only the properties any, name, size"),
        ({"name": "a", "size": 0}, "input.size must be at least 1"),
        ({"name": "a", "any": [{"__proto__": "hunter2"}]}, "no key named __proto__"),
        ({"name": "a", "any": nested(32)}, "more than 32 levels"),
        ({"name": "a", "any": 10**30}, "64 bits"),
        ({"name": "hunter2" * 150000}, "over 1 MiB"),
    ]:
        with fails("E8002", fragment, status=400) as error:
            invoke(managed, "volumes.create", input=value, confirm=True)
        assert "hunter2" not in json.dumps(error)
    assert managed.calls() == []
    for value in {"name": "a", "any": nested(31)}, {"name": "x" * (procs.MIB - len('{"name":""}'))}:
        assert invoke(managed, "volumes.create", input=value, confirm=True) == value


def test_results(managed):
    for script, expected in ("None", {}), ("[1, 'a']", [1, "a"]), ("False", False):
        managed.on(RUN, f"result = {script}")
        assert invoke(managed) == expected
    managed.on(RUN, "result = {'name': 7}")
    with fails("E8020", "ran, but", "result.name must be of the type"):
        invoke(managed, "volumes.create", input={"name": "a"}, confirm=True)
    managed.on(RUN, "result = {'constructor': 7}")
    with fails("E8020", "no key named"):
        invoke(managed)


def test_secrets_are_masked_and_other_text_is_kept(managed):
    connection = {"provider_options": {"token": "s3cret"}, "api_key": "k3y-k3y"}
    managed.on(RUN, r"result = {'s3cret': ['a s3cret\n\0\x1b[1m', {'key': 'k3y-k3y'}], '': 1.5}")
    assert invoke(managed, connection=connection) == {"***": ["a ***\n\0\x1b[1m", {"key": "***"}], "": 1.5}
    assert managed.params("initialize")["config"] == {"token": "s3cret"}
    managed.on(RUN, "raise Failure(-32001, 'bad s3cret')")
    with fails("E1000", "bad ***"):
        invoke(managed, connection=connection)


@pytest.mark.parametrize(
    ("script", "code"),
    [("os._exit(3)", "E8021"), ("raise Failure(-32002)", "E8005"), ("raise Failure(-32601)", "E8004"), ("", "E8022")],
)
def test_a_failed_command_is_not_repeated(abx, api, script, code):
    plugin = abx.install(tables=COMMANDS, runtime="call_timeout_ms = 1000" if code == "E8022" else "")
    plugin.on(RUN, script)
    with fails(code):
        invoke(plugin)
    procs.until(lambda: not procs.children(abx.engine_pid()))
    assert len(plugin.calls(RUN)) == len(plugin.pids()) == 1


def test_a_hang_up_ends_the_process(abx, managed):
    managed.on(RUN, "")
    with managed.api.begin("POST", "/providers/demo/commands/volumes.list", {"Content-Length": 0}):
        managed.await_call(RUN)
    procs.until(lambda: not procs.children(abx.engine_pid()))
    assert len(managed.calls("shutdown")) == 1


def test_initialize_starts_and_releases_the_provider(abx, api, managed):
    assert api.post("/providers/demo/initialize") == {"provider": "demo", "initialized": True, "version": "1.0.0"}
    procs.until(lambda: not procs.children(abx.engine_pid()))
    assert [call["method"] for call in managed.calls()] == ["initialize", "shutdown"]
    managed.on("initialize", "raise Failure(-32001, 'wrong key')")
    with fails("E1000", "wrong key"):
        api.post("/providers/demo/initialize")
    with fails("E8030"):
        managed.api.post("/providers/local/initialize")


def test_a_bad_descriptor_makes_the_manifest_unusable(abx, api):
    for tables, fragment in [
        (command_table({"id": "a..b"}), '"id" must be'),
        (command_table({"id": "a."}), '"id" must be'),
        (command_table({"id": "a" * 81}), '"id" must be'),
        (command_table({"id": "a"}, {"id": "b"}, {"id": "a"}), "two entries have the id a"),
        (command_table(*({"id": f"a{n}"} for n in range(129))), "more than 128"),
        (command_table({"id": "a", "effect": "maybe"}), '"effect" must be one of'),
        (command_table({"id": "a", "description_zh": " "}), '"description_zh" must not be blank'),
        (command_table({"id": "a", "description": "x" * 65536}), "over 64 KiB"),
        (command_table({"id": "a", "retries": 3}), '"retries" is no key'),
        (command_table({"id": "a", "input_schema": {"type": "object"}}), "additionalProperties = false"),
        (command_table({"id": "a", "output_schema": {"const": nested(15)}}), "more than 16 levels"),
        (
            command_table({"id": "a", "input_schema": {**CLOSED, "properties": {"n": {"pattern": "x"}}}}),
            "line 19: [[commands.entries]]: input_schema.properties.n.pattern is not a supported keyword",
        ),
        (COMMANDS.replace("commands/1", "commands/2"), "provider-commands/1"),
    ]:
        abx.install(tables=tables)
        with fails("E8014", fragment):
            api.get("/providers/demo/commands")


def test_cli_discovery_starts_no_engine(abx):
    abx.install(tables=COMMANDS)
    assert abx.cli("provider", "command", "list", "demo").stdout.split()[3:5] == ["volumes.create", "write"]
    commands = json.loads(abx.cli("provider", "command", "list", "demo", "--json").stdout)
    assert json.loads(abx.cli("provider", "command", "info", "demo", "volumes.list").stdout) == commands[2]
    assert "E8004" in abx.cli("provider", "command", "info", "demo", "none").stderr
    assert abx.engine_pid() is None


def test_cli_run(abx, managed):
    create = ["provider", "command", "run", "demo", "volumes.create"]
    (abx.work / "saved.json").write_bytes(b'\xef\xbb\xbf{\r\n"name": "a"\r\n}\r\n')
    for arguments, status, fragment in [
        (["--input", '{"name": "a"}'], 2, "E8012"),
        (["--yes", "--input", "{name: a}"], 2, "--input: not JSON"),
        (["--yes", "--input", '{"name": 1}'], 2, "input.name must be"),
        (["--yes", "--input-file", "absent.json"], 4, "absent.json"),
        (["--yes", "--input-file", "saved.json", "--input", "{}"], 2, "not both"),
        (["--yes", "--provider", "local"], 2, "E8030"),
    ]:
        done = abx.cli(*create, *arguments)
        assert (done.returncode, fragment in done.stderr) == (status, True), done
    assert managed.calls() == []

    assert json.loads(abx.cli(*create, "--yes", "--input-file", "saved.json").stdout) == {"name": "a"}
    piped = abx.popen(*create, "--yes", "--input-file", "-", stdin=subprocess.PIPE)
    assert json.loads(piped.communicate(json.dumps({"name": "b" * 200000}).encode())[0]) == {"name": "b" * 200000}

    managed.on(RUN, "result = [1, 2]")
    done = abx.cli("provider", "run", "volumes.list", "--opt", "account=me", env={"ABX_PROVIDER": "demo"})
    assert json.loads(done.stdout) == [1, 2]
    assert managed.params("initialize")["config"] == {"account": "me"}
