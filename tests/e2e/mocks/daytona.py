"""Daytona's control plane and toolbox, from their OpenAPI files and the behaviour of the daemon 0.190."""

import json
import os
import signal
import subprocess
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from harness import procs, websocket
from harness.mock import Refusal, Reply, route
from harness.openapi import load_spec

from mocks.shells import Log, ShellCloud, Terminal, blocks_of, page

TOOLBOX = "/toolbox/{id}"
MARKERS = {"stdout": b"\1\1\1", "stderr": b"\2\2\2"}
NEXT_STATE = {"creating": "started", "starting": "started", "stopping": "stopped", "pausing": "paused"}


def in_minutes(minutes):
    return (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()


def family_of(leader):
    """Its process group and its descendants."""
    rows = [line.split() for line in subprocess.check_output(["ps", "-eo", "pid=,ppid=,pgid="]).splitlines()]
    found = {leader} | {int(pid) for pid, _, group in rows if int(group) == leader}
    while more := {int(pid) for pid, parent, _ in rows if int(parent) in found} - found:
        found |= more
    return found


class Daytona(ShellCloud):
    provider = "daytona"

    def __init__(self):
        super().__init__(load_spec("daytona/api.json"))
        self.toolbox_spec = load_spec("daytona/toolbox.json")
        self.options = {"api_key": self.token, "base_url": self.url}
        self.sandbox_class, self.captures_running = "container", True
        self.sessions, self.terminals = {}, {}

    def error(self, refusal):
        body = {"statusCode": refusal.status, "message": refusal.message, "path": "/", "timestamp": in_minutes(0)}
        return Reply(refusal.status, body, refusal.headers)

    def dispatch(self, request):
        self.check_token(request)
        return super().dispatch(request)

    def spec_for(self, request):
        if not request.path.startswith("/toolbox/"):
            return self.spec
        request.path = "/" + request.path.split("/", 3)[3]
        return self.toolbox_spec

    def find(self, id):
        for sandbox in list(self.sandboxes.values()):
            if id in (sandbox["record"]["id"], sandbox["record"]["name"]):
                return sandbox
        raise Refusal(404, f"Sandbox with ID or name {id} not found")

    def machine(self, id):
        if (sandbox := self.find(id))["record"]["state"] != "started":
            raise Refusal(400, "Is the Sandbox started?")
        return sandbox["machine"]

    @route("POST", "/sandbox")
    def create(self, request):
        wish, id = request.json, str(uuid.uuid4())
        if (name := wish.get("snapshot")) and name not in self.snapshots:
            raise Refusal(400, f"Snapshot {name} not found. Did you add it through the Daytona Dashboard?")
        if "buildInfo" not in wish and {"cpu", "gpu", "memory", "disk"} & set(wish):
            raise Refusal(400, "Cannot specify Sandbox resources when using a snapshot")
        record = {"name": id, "user": "daytona", "env": {}, "labels": {}, "public": False, "target": "us"}
        record |= {"cpu": 1, "gpu": 0, "memory": 1, "disk": 3, "snapshot": "daytona-small", "networkBlockAll": False}
        record |= {key: value for key, value in wish.items() if key in record}
        record |= {"id": id, "organizationId": "org", "state": "creating"}
        record |= {"sandboxClass": self.sandbox_class, "toolboxProxyUrl": f"{self.url}/toolbox"}
        record |= {"createdAt": in_minutes(0)}
        if wish.get("ttlMinutes"):
            record["autoDestroyAt"] = in_minutes(wish["ttlMinutes"])
        machine = self.boot(record["env"], name and self.snapshots[name]["files"])
        self.sandboxes[id] = {"record": record, "machine": machine}
        return record

    @route("GET", "/sandbox/{id}")
    def get(self, request, id):
        record = self.find(id)["record"]
        record["state"] = NEXT_STATE.get(record["state"], record["state"])
        return record

    @route("GET", "/sandbox")
    def list_sandboxes(self, request):
        items, cursor = page([each["record"] for each in list(self.sandboxes.values())], request)
        return {"items": items, "nextCursor": cursor}

    @route("DELETE", "/sandbox/{id}")
    def delete(self, request, id):
        sandbox = self.sandboxes.pop(self.find(id)["record"]["id"])
        sandbox["machine"].stop()
        return sandbox["record"] | {"state": "destroying", "desiredState": "destroyed"}

    def move(self, id, before, state):
        if (record := self.find(id)["record"])["state"] not in before:
            raise Refusal(409, "Sandbox state change in progress")
        record["state"] = state
        return record

    @route("POST", "/sandbox/{id}/start")
    def start(self, request, id):
        return self.move(id, ["stopped", "paused"], "starting")

    @route("POST", "/sandbox/{id}/stop")
    def stop(self, request, id):
        machine = self.machine(id)
        procs.until(lambda: not machine.signal_all(signal.SIGKILL))
        return self.move(id, ["started"], "stopping")

    @route("POST", "/sandbox/{id}/pause")
    def pause(self, request, id):
        if self.sandbox_class != "linux-vm":
            raise Refusal(400, "Pausing is not supported for this sandbox class")
        return self.move(id, ["started"], "pausing")

    @route("POST", "/sandbox/{id}/ttl/{minutes}")
    def set_ttl(self, request, id, minutes):
        (record := self.find(id)["record"])["autoDestroyAt"] = in_minutes(int(minutes))
        return record

    @route("GET", "/sandbox/{id}/ports/{port}/preview-url")
    def preview(self, request, id, port):
        return {"sandboxId": self.find(id)["record"]["id"], "url": f"https://{port}-{id}.daytona.test", "token": "seen"}

    @route("POST", "/sandbox/{id}/snapshot")
    def capture(self, request, id):
        sandbox, name = self.find(id), request.json["name"]
        if sandbox["record"]["state"] != "stopped" and not self.captures_running:
            raise Refusal(400, "Sandbox must be stopped to create a snapshot")
        record = {"id": str(uuid.uuid4()), "name": name, "state": "active", "general": False, "entrypoint": []}
        record |= dict.fromkeys(["size", "cpu", "gpu", "mem", "disk"], 1) | {"errorReason": None}
        record |= dict.fromkeys(["createdAt", "updatedAt", "lastUsedAt"], in_minutes(0)) | {"sourceSandboxId": id}
        self.snapshots[name] = {"record": record, "files": self.copy(sandbox["machine"]), "unseen": True}
        return sandbox["record"]

    @route("GET", "/snapshots/{name}")
    def get_snapshot(self, request, name):
        if name not in self.snapshots or self.snapshots[name].pop("unseen", False):
            raise Refusal(404, f"Snapshot {name} not found")
        return self.snapshots[name]["record"]

    @route("GET", "/snapshots")
    def list_snapshots(self, request):
        items, number = [each["record"] for each in list(self.snapshots.values())], int(request.query.get("page", 1))
        return {"items": items[number - 1 : number], "total": len(items), "page": number, "totalPages": len(items)}

    @route("DELETE", "/snapshots/{id}")
    def delete_snapshot(self, request, id):
        for name, snapshot in list(self.snapshots.items()):
            if snapshot["record"]["id"] == id:
                del self.snapshots[name]
                return Reply()
        raise Refusal(404, f"Snapshot {id} not found")

    @route("POST", TOOLBOX + "/process/execute")
    def execute(self, request, id):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        shell = self.machine(id).spawn(["bash"], request.json.get("envs", {}), **pipes)
        output = shell.communicate(request.json["command"].encode())[0]
        return {"exitCode": shell.returncode, "result": output.decode(errors="replace")}

    def session(self, id, session):
        self.machine(id)
        if (id, session) not in self.sessions:
            raise Refusal(404, "session not found")
        return self.sessions[id, session]

    @route("POST", TOOLBOX + "/process/session")
    def open_session(self, request, id):
        self.machine(id)
        self.sessions[id, request.json["sessionId"]] = {}
        return Reply(201)

    @route("DELETE", TOOLBOX + "/process/session/{session}")
    def close_session(self, request, id, session):
        for log in self.session(id, session).values():
            for pid in family_of(log.process.pid) if log.process.poll() is None else []:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            with suppress(ProcessLookupError):
                os.killpg(log.process.pid, signal.SIGKILL)
        del self.sessions[id, session]
        return Reply(204)

    @route("POST", TOOLBOX + "/process/session/{session}/exec")
    def run_in_session(self, request, id, session):
        assert request.json["runAsync"]
        commands, command = self.session(id, session), str(uuid.uuid4())
        script = self.machine(id).root / command
        script.write_text(request.json["command"] + "\nexit\n")
        commands[command] = Log(self.machine(id), ["bash", script], {}, by_lines=True)
        return Reply(202, {"cmdId": command})

    @route("GET", TOOLBOX + "/process/session/{session}/command/{command}/logs")
    def follow(self, request, id, session, command):
        log = self.session(id, session)[command]
        splits = request.headers["X-Daytona-SDK-Version"] or request.headers["X-Daytona-Split-Output"] == "true"
        with websocket.accept(request, request.headers["Sec-WebSocket-Protocol"]) as socket:
            for stream, lines in log.follow():
                marker = MARKERS[stream] if splits else b""
                text = b"".join(marker + line for line in lines.splitlines(keepends=True))
                for piece in text[:2], text[2:]:
                    socket.send(websocket.BINARY, piece)
            socket.close()

    @route("POST", TOOLBOX + "/process/pty")
    def open_terminal(self, request, id):
        wish = request.json
        self.terminals[wish["id"]] = Terminal(self.machine(id), ["sh"], wish.get("envs", {}), wish)
        return Reply(201, {"sessionId": wish["id"]})

    @route("GET", TOOLBOX + "/process/pty/{name}/connect")
    def attach(self, request, id, name):
        with websocket.accept(request) as socket:

            def say_exit(code):
                socket.send(websocket.CLOSE, (1000).to_bytes(2) + json.dumps({"exitCode": code}).encode())

            socket.send(websocket.TEXT, b'{"type":"control","status":"connected"}')
            self.terminals[name].serve(socket, say_exit, self.problems.append)

    @route("POST", TOOLBOX + "/process/pty/{name}/resize")
    def resize(self, request, id, name):
        self.terminals[name].resize(request.json)
        return Reply()

    @route("DELETE", TOOLBOX + "/process/pty/{name}")
    def close_terminal(self, request, id, name):
        self.terminals.pop(name).kill()
        return Reply()

    @route("POST", TOOLBOX + "/files/upload-v2")
    def upload(self, request, id):
        content, path = b"".join(request.blocks), self.machine(id).resolve(request.query["path"])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return {"name": path.name, "path": str(path), "type": "file"}

    @route("GET", TOOLBOX + "/files/download")
    def download(self, request, id):
        if not (path := self.machine(id).resolve(request.query["path"])).is_file():
            raise Refusal(404, "file not found")
        return Reply(200, blocks_of(path), {"Content-Length": path.stat().st_size})
