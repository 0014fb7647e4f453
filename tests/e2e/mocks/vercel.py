"""Vercel Sandbox's API, as its SDK uses it. There is no OpenAPI file: the SDK's own checks of answers stand in."""

import io
import json
import signal
import tarfile
import threading
import time
import uuid

from harness import procs, websocket
from harness.mock import Refusal, Reply, route

from mocks.shells import Log, ShellCloud, Terminal, blocks_of, page

SESSION = "/v2/sandboxes/sessions/{id}"
CREATE_FIELDS = {"projectId", "name", "timeout", "persistent", "env", "ports", "tags", "image", "region"}
CREATE_FIELDS |= {"resources", "source", "networkPolicy"}
CODES = {400: "bad_request", 401: "forbidden", 404: "not_found", 410: "sandbox_stopped", 429: "rate_limited"}
NDJSON = {"Content-Type": "application/x-ndjson"}


def now():
    return int(time.time() * 1000)


def line(value):
    return json.dumps(value).encode() + b"\n"


def log_lines(log):
    for stream, data in log.follow():
        yield line({"stream": stream, "data": data.decode(errors="replace")})


class Vercel(ShellCloud):
    provider = "vercel"

    def __init__(self):
        super().__init__()
        self.options = {"token": self.token, "team_id": "team", "project_id": "project", "base_url": self.url}
        self.options["ports"] = "8080"
        self.logs, self.doors = {}, {}

    def error(self, refusal):
        code = CODES.get(refusal.status, "internal_server_error")
        return Reply(refusal.status, {"error": {"code": code, "message": refusal.message}}, refusal.headers)

    def dispatch(self, request):
        if request.path == "/terminal":
            assert "Authorization" not in request.headers
            return super().dispatch(request)
        self.check_token(request)
        if request.query.get("teamId") != "team":
            raise Refusal(403, "Not authorized")
        if request.path == "/v2/sandboxes/snapshots":
            return self.list_snapshots(request)
        return super().dispatch(request)

    def check_project(self, name):
        if name != "project":
            raise Refusal(404, "Project not found")

    def find(self, request, name):
        self.check_project(request.query.get("projectId"))
        if name not in self.sandboxes:
            raise Refusal(404, f"Named sandbox '{name}' not found")
        return self.sandboxes[name]

    def running(self, id):
        for box in list(self.sandboxes.values()):
            if box["session"]["id"] == id and box["session"]["status"] == "running":
                return box
        raise Refusal(410, "Sandbox has stopped execution")

    def begin(self, box, snapshot):
        record = box["sandbox"]
        box["machine"] = self.boot(box["env"], snapshot and self.snapshots[snapshot]["files"])
        session = {key: record[key] for key in ("memory", "vcpus", "region", "timeout")}
        session |= dict.fromkeys(["requestedAt", "startedAt", "createdAt", "updatedAt"], now())
        box["session"] = session | {"id": f"sbx_{uuid.uuid4().hex}", "cwd": str(box["machine"].home)}
        box["session"]["status"] = record["status"] = "running"
        record["currentSessionId"] = box["session"]["id"]
        self.watch(box, box["session"])

    def watch(self, box, session):
        if session["status"] != "running":
            return
        if (left := session["startedAt"] + session["timeout"] - now()) <= 0:
            return self.end(box)
        timer = threading.Timer(left / 1000, self.watch, [box, session])
        timer.daemon = True
        timer.start()

    def end(self, box):
        box["session"]["status"] = box["sandbox"]["status"] = "stopped"
        procs.until(lambda: not box["machine"].signal_all(signal.SIGKILL))

    def shown(self, box):
        return {key: box[key] for key in ("sandbox", "session", "routes")}

    @route("POST", "/v3/sandboxes")
    def create(self, request):
        wish = request.json
        self.check_project(wish["projectId"])
        if set(wish) - CREATE_FIELDS or len(wish.get("tags", {})) > 5:
            raise Refusal(400, "Invalid request: an unknown field, or more than 5 tags")
        if "image" in wish:
            raise Refusal(404, "Image not found")
        snapshot = wish.get("source", {}).get("snapshotId")
        if snapshot and self.snapshots[snapshot]["record"]["status"] != "created":
            return Reply(410, {"error": {"code": "snapshot_not_found", "message": "Snapshot expired or deleted"}})
        name, vcpus = wish.get("name", uuid.uuid4().hex), wish.get("resources", {}).get("vcpus", 2)
        record = {"persistent": True, "timeout": 300000, "tags": {}, "region": "iad1"}
        record["networkPolicy"] = request.json.get("networkPolicy", {"mode": "allow-all"})
        record |= {key: value for key, value in wish.items() if key in record}
        record |= {"name": name, "vcpus": vcpus, "memory": 2048 * vcpus, "createdAt": now(), "updatedAt": now()}
        record |= {"currentSnapshotId": snapshot} if snapshot else {}
        routes = [{"port": port, "subdomain": name, "url": f"https://{name}.test"} for port in wish.get("ports", [])]
        self.begin(box := {"sandbox": record, "routes": routes, "env": wish.get("env")}, snapshot)
        self.sandboxes[name] = box
        return self.shown(box)

    @route("GET", "/v2/sandboxes/{name}")
    def get(self, request, name):
        box = self.find(request, name)
        if request.query.get("resume") != "false" and box["sandbox"]["status"] == "stopped":
            snapshot = box["sandbox"].get("currentSnapshotId")
            if not box["sandbox"]["persistent"] or self.snapshots[snapshot]["record"]["status"] != "created":
                raise Refusal(400, "Cannot resume sandbox: no snapshot available")
            self.begin(box, snapshot)
        return self.shown(box)

    @route("GET", "/v2/sandboxes")
    def list_sandboxes(self, request):
        self.check_project(request.query.get("project"))
        items, cursor = page([box["sandbox"] for box in list(self.sandboxes.values())], request)
        return {"sandboxes": items, "pagination": {"count": len(items), "next": cursor}}

    @route("PATCH", "/v2/sandboxes/{name}")
    def update(self, request, name):
        assert set(request.json) <= {"persistent", "timeout", "currentSnapshotId"}
        (record := self.find(request, name)["sandbox"]).update(request.json)
        return {"sandbox": record}

    @route("DELETE", "/v2/sandboxes/{name}")
    def delete(self, request, name):
        self.end(self.find(request, name))
        (box := self.sandboxes.pop(name))["machine"].stop()
        return {"sandbox": box["sandbox"]}

    @route("POST", SESSION + "/extend-timeout")
    def extend(self, request, id):
        (session := self.running(id)["session"])["timeout"] += request.json["duration"]
        return {"session": session}

    @route("POST", SESSION + "/snapshot")
    def capture(self, request, id):
        self.end(box := self.running(id))
        record = {"id": f"snap_{uuid.uuid4().hex}", "sourceSessionId": id, "region": "iad1", "status": "created"}
        record |= {"sizeBytes": 1, "createdAt": now(), "updatedAt": now()}
        if expiration := request.json["expiration"]:
            record["expiresAt"] = now() + expiration
        self.snapshots[record["id"]] = {"record": record, "files": self.copy(box["machine"])}
        return {"snapshot": record, "session": box["session"]}

    def list_snapshots(self, request):
        self.check_project(request.query.get("project"))
        items, cursor = page([each["record"] for each in list(self.snapshots.values())], request)
        return {"snapshots": items, "pagination": {"count": len(items), "next": cursor}}

    @route("GET", "/v2/sandboxes/snapshots/{id}")
    @route("DELETE", "/v2/sandboxes/snapshots/{id}")
    def snapshot(self, request, id):
        if id not in self.snapshots:
            raise Refusal(404, "Snapshot not found")
        if request.method == "DELETE":
            self.snapshots[id]["record"]["status"] = "deleted"
        return {"snapshot": self.snapshots[id]["record"]}

    @route("POST", SESSION + "/cmd")
    def run(self, request, id):
        wish, machine = request.json, self.running(id)["machine"]
        assert wish["wait"] and wish["logs"]
        command = {"id": f"cmd_{uuid.uuid4().hex}", "name": wish["command"], "args": wish["args"], "sessionId": id}
        command |= {"cwd": str(machine.home), "startedAt": now(), "exitCode": None}
        log = self.logs[command["id"]] = Log(machine, [wish["command"], *wish["args"]], wish.get("env", {}))

        def lines():
            yield line({"command": command})
            yield from log_lines(log)
            yield line({"command": command | {"exitCode": log.process.returncode}})

        return Reply(200, lines(), NDJSON)

    @route("GET", SESSION + "/cmd/{command}/logs")
    def replay(self, request, id, command):
        self.running(id)
        return Reply(200, log_lines(self.logs[command]), NDJSON)

    @route("POST", SESSION + "/fs/write")
    def write(self, request, id):
        machine = self.running(id)["machine"]
        assert request.headers["Content-Type"] == "application/gzip"
        with tarfile.open(fileobj=io.BytesIO(b"".join(request.blocks)), mode="r:gz") as archive:
            for member in archive:
                path = machine.resolve(request.headers["x-cwd"].rstrip("/") + "/" + member.name)
                assert path.is_relative_to(machine.root)
                path.write_bytes(archive.extractfile(member).read())
        return {}

    @route("POST", SESSION + "/fs/read")
    def read(self, request, id):
        if not (path := self.running(id)["machine"].resolve(request.json["path"])).is_file():
            raise Refusal(404, "File not found")
        return Reply(200, blocks_of(path), {"Content-Type": "application/octet-stream"})

    @route("POST", SESSION + "/interactive")
    def open_door(self, request, id):
        self.doors[token := uuid.uuid4().hex] = self.running(id)["machine"]
        return {"url": f"ws://{self.address}/terminal", "token": token}

    @route("GET", "/terminal")
    def attach(self, request):
        machine = self.doors.pop(request.query["token"])
        with websocket.accept(request) as socket:
            wish = json.loads(socket.receive()[1])
            assert wish["type"] == "start"
            envs = dict(entry.split("=", 1) for entry in wish["env"])
            terminal = Terminal(machine, [wish["command"], *wish["args"]], envs, wish)
            try:
                terminal.serve(
                    socket,
                    lambda code: socket.send(websocket.TEXT, line({"type": "exit", "code": code})),
                    lambda text: terminal.resize(json.loads(text)),
                )
            finally:
                terminal.kill()
