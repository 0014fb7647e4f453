"""`local` under a host that knows only plain EPP/1, with no engine."""

import base64
import json
import subprocess
import tomllib

import pytest
from harness.procs import MIB, until


class Host:
    def __init__(self, abx):
        folder, data = abx.prefix / "libexec/abx/providers/local", abx.work
        self.manifest = tomllib.loads((folder / "abx-provider.toml").read_text())
        program, *args = self.manifest["runtime"]["command"]
        self.child = abx.spawn([folder / program, *args], stdin=subprocess.PIPE, stderr=None)
        self.notifications = []
        self.last_id = 0
        self.scope = {}
        self.hello = self.call("initialize", protocol="epp/1", provider_id="local", config={}, data_dir=str(data))

    def read(self):
        line = self.child.stdout.readline()
        assert len(line) <= 8 * MIB + 1
        message = json.loads(line)
        if "id" not in message:
            self.notifications.append(message)
        return message

    def answer(self, method, **params):
        self.last_id += 1
        request = {"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": self.scope | params}
        self.child.stdin.write(json.dumps(request).encode() + b"\n")
        self.child.stdin.flush()
        while (message := self.read()).get("id") != self.last_id:
            pass
        return message

    def call(self, method, **params):
        return self.answer(method, **params)["result"]

    def finish(self):
        """The exit code and the stdout of the command that was started."""
        until(lambda: self.notifications and self.notifications[-1]["method"] == "exec.exit" or not self.read())
        *output, end = (notification["params"] for notification in self.notifications)
        return end["exit_code"], "".join(chunk["data"] for chunk in output if chunk["stream"] == "stdout")


@pytest.fixture
def host(abx):
    host = Host(abx)
    unset = dict.fromkeys(["cpu", "memory", "disk", "gpu", "request_timeout"])
    record = host.call("sandbox.create", template="base", timeout=300, metadata={}, envs={}, **unset)
    host.scope = {"sandbox_id": record["sandbox_id"]}
    yield host
    host.call("sandbox.kill")
    host.call("shutdown")
    host.child.stdin.close()
    assert host.child.wait() == 0


def shell(script, timeout=60):
    return {"cmd": "sh", "args": ["-c", script], "env": {}, "cwd": "", "user": "", "timeout": timeout}


def test_the_handshake_matches_the_manifest(host):
    assert (host.hello["protocol"], host.hello["operation_contract_version"]) == ("epp/1", 1)
    for table in "features", "extensions":
        # An extension that has no method is the manifest's alone to claim.
        assert set(host.hello[table]) - {"sandbox.volumes"} == set(host.manifest[table]["supported"])
    for consumer in "cli", "python":
        assert sorted(host.hello["operations"][consumer]) == sorted(host.manifest["operations"][consumer])


def test_run(host):
    result = host.call("exec.run", **shell("echo é; echo err >&2; exit 3"))
    assert (result["exit_code"], result["stdout"], result["stderr"]) == (3, "é\n", "err\n")
    assert host.call("exec.run", **shell("head -c 9000000 /dev/zero | tee /dev/stderr"))["truncated"]


def test_start(host):
    assert host.call("exec.start", **shell("yes € | head -n 300000; exit 4"))["process_id"]
    assert host.finish() == (4, "€\n" * 300000)


def test_a_started_command_times_out(host):
    host.call("exec.start", **shell("sleep 600", timeout=1))
    assert host.finish() == (124, "")


def test_files(host):
    encoded = base64.b64encode(bytes(range(256)) * 4096).decode()
    host.call("files.write", path="/new/file", content_b64=encoded)
    assert host.call("files.read", path="/new/file") == {"content_b64": encoded, "size": MIB}
    assert [(entry["name"], entry["size"]) for entry in host.call("files.list", path="/new")["entries"]] == [
        ("file", MIB)
    ]


def test_errors(host):
    host.call("exec.run", **shell("truncate -s 7M large"))
    assert host.answer("files.read", path="large")["error"]["code"] == -32006
    assert host.answer("files.read", path="absent")["error"]["data"]["sdk_code"] == "E4001"
    assert host.answer("files.read", path=7)["error"]["code"] == -32006
    assert host.answer("sandbox.get", sandbox_id="absent")["error"]["code"] == -32002
    assert host.answer("teleport")["error"]["code"] == -32601
