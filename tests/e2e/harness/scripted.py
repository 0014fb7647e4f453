"""Setting up and watching the scripted provider of tests/fixtures."""

import json
import shutil
import textwrap
from pathlib import Path

from harness.procs import until

SOURCE = Path(__file__).resolve().parents[2] / "fixtures" / "scripted"
PYTHON = "/usr/bin/python3"
FEATURES = ["sandbox.lifecycle", "sandbox.timeout", "exec.run", "exec.stream", "process.manage", "files.rw"]
PIPES = ["concurrent", "exec.pipe", "files.pipe"]
SNAPSHOTS = ["concurrent", "checkpoints", "templates", "template.build"]
OPERATIONS = ["sandbox.create", "sandbox.get", "sandbox.list", "sandbox.delete", "exec.run", "exec.stream"]


def toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml_value(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(toml_value, value)) + "]" if isinstance(value, list) else json.dumps(value)


def command_table(*entries):
    """A manifest's [commands]. Each entry holds what differs from a read that takes nothing and may answer anything."""
    usual = {"description": "Does it", "description_zh": "执行", "effect": "read", "idempotent": True}
    usual |= {"input_schema": {"type": "object", "additionalProperties": False}, "output_schema": {}}
    return f'[commands]\nprotocol = "provider-commands/1"\nentries = {toml_value([usual | entry for entry in entries])}'


VOLUME = {
    "type": "object",
    "additionalProperties": False,
    "required": ["name"],
    "properties": {"name": {"type": "string"}, "size": {"type": "integer", "minimum": 1}, "any": True},
}
COMMANDS = command_table(
    {"id": "volumes.list"},
    {"id": "volumes.create", "effect": "write", "input_schema": VOLUME, "output_schema": VOLUME},
    {"id": "volumes.delete", "effect": "delete"},
)


def write_plugin(folder, name="demo", features=FEATURES, extensions=(), contract=False, runtime="", tables=""):
    """Write a provider's folder. runtime is more TOML for [runtime], and tables is more for the manifest's end."""
    shutil.copytree(SOURCE, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    folder.chmod(0o755)
    handshake = {"protocol": "epp/1", "features": features, "extensions": extensions}
    if contract:
        handshake |= {"operation_contract_version": 1, "operations": {"cli": OPERATIONS, "python": OPERATIONS}}
        tables += f"\n[operations]\ncli = {OPERATIONS}\npython = {OPERATIONS}"
    (folder / "handshake.json").write_text(json.dumps(handshake))
    (folder / "abx-provider.toml").write_text(f"""manifest_version = 1
{"operation_contract_version = 1" if contract else ""}
[provider]
id = "{name}"
version = "1.0.0"
[runtime]
kind = "exec"
command = ["{PYTHON}", "-S", "./provider.py"]
{runtime}
[features]
supported = {list(features)}
[extensions]
supported = {list(extensions)}
[config.fields.token]
secret = true
[config.fields.account]
{tables}
""")
    return folder


class Plugin:
    """An installed copy of the scripted provider. api is a client whose connection names it."""

    def __init__(self, folder, data, api):
        self.folder, self.data, self.api = folder, data, api

    def on(self, method, script=None):
        """Run this Python in place of the method from now on; provider.py lists its names. None takes it back."""
        path = self.folder / f"on-{method.replace('/', '')}"
        if script is None:
            path.unlink()
        else:
            (self.folder / "draft").write_text(textwrap.dedent(script))
            (self.folder / "draft").rename(path)

    def calls(self, method=None):
        """The messages that the provider has read, each with the `pid` of its reader and the time `at`."""
        log = self.data / "calls.jsonl"
        calls = map(json.loads, log.read_text().split("\n")[:-1] if log.exists() else [])
        return [call for call in calls if method in (None, call.get("method"))]

    def await_call(self, method, count=1):
        return until(lambda: self.calls(method)[count - 1 :])[0]

    def params(self, method):
        return self.calls(method)[-1]["params"]

    def pids(self):
        return [call["pid"] for call in self.calls("initialize")]

    def release(self):
        """Let every script that waits in hold() go on."""
        (self.data / "released").touch()
