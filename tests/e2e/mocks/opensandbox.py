"""OpenSandbox's lifecycle server. Each change of state takes two looks to finish, as on Kubernetes it takes time."""

import copy
import json
import re
import shutil
import signal
import threading
import time
import uuid
from datetime import UTC, datetime

from harness.mock import Mock, Refusal, Reply, route
from harness.openapi import load_spec

from mocks.execd import Execd, Failure
from mocks.machine import Machine

EXECD_PORT = 44772
JUPYTER_ENTRYPOINT = ["/opt/code-interpreter/code-interpreter.sh"]
IMAGES = {"python:3.12-slim", "opensandbox/code-interpreter:v1.1.0", "registry.test/private:1"}
LABEL = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)
TO_EXECD = re.compile(rf"/(?:direct|v1/sandboxes)/([^/]+)/proxy/{EXECD_PORT}(/.*)")
PTY_ROUTES = ["POST /pty", "DELETE /pty/{id}", "GET /pty/{id}/ws"]


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


class Resource:
    def __init__(self, *states):
        self.id, self.created, self.states = str(uuid.uuid4()), time.time(), list(states)

    def look(self):
        state = self.states.pop(0) if len(self.states) > 1 else self.states[0]
        status = {"state": state, "message": "the mock says so"}
        return {"id": self.id, "status": status, "createdAt": iso(self.created)}


class Sandbox(Resource):
    def __init__(self, wish, source, outcome):
        super().__init__("Pending", "Pending", outcome)
        self.wish, self.expires = wish, self.created + wish["timeout"]
        self.machine = Machine((source.envs if source else {}) | wish.get("env", {}), source and source.root)
        self.execd = Execd(self.machine, wish["resourceLimits"]["memory"], wish["entrypoint"] == JUPYTER_ENTRYPOINT)

    def look(self):
        shown = {key: self.wish[key] for key in ("metadata", "entrypoint", "snapshotId") if key in self.wish}
        image = {"image": {"uri": self.wish["image"]["uri"]}} if "image" in self.wish else {}
        return super().look() | shown | image | {"expiresAt": iso(self.expires)}


class Snapshot(Resource):
    def __init__(self, sandbox, name, outcome):
        super().__init__("Creating", "Creating", outcome)
        self.shown = {"sandboxId": sandbox.id, "name": name}
        self.image = Machine(sandbox.machine.envs, sandbox.machine.root)

    def look(self):
        return super().look() | self.shown


class OpenSandbox(Mock):
    provider, key = "opensandbox", "osb-key-1234"
    page_size = 2  # at most, so that every list has pages
    sandbox_outcome, snapshot_outcome = "Running", "Ready"
    shortens = True  # the server does, though the OpenAPI file says that a renewal must lengthen

    def __init__(self):
        super().__init__(load_spec("opensandbox/sandbox-lifecycle.yml"))
        self.execd_spec = load_spec("opensandbox/execd-api.yaml", PTY_ROUTES)
        self.sandboxes, self.snapshots, self.images, self.closed = {}, {}, set(IMAGES), threading.Event()
        self.options = {"base_url": self.url, "api_key": self.key}
        threading.Thread(target=self.expire, daemon=True).start()

    def __exit__(self, *details):
        self.closed.set()
        for id in list(self.sandboxes):
            self.remove(id)
        for snapshot in self.snapshots.values():
            shutil.rmtree(snapshot.image.root)
        super().__exit__(*details)

    def expire(self):
        while not self.closed.wait(0.1):
            for sandbox in list(self.sandboxes.values()):
                if sandbox.expires < time.time():
                    self.remove(sandbox.id)

    def remove(self, id):
        if sandbox := self.sandboxes.pop(id, None):
            sandbox.machine.stop()

    def error(self, refusal):
        body = {"code": getattr(refusal, "code", "GENERAL::UNKNOWN_ERROR"), "message": refusal.message}
        return Reply(refusal.status, body, refusal.headers)

    def spec_for(self, request):
        return self.execd_spec if getattr(request, "is_for_execd", False) else self.spec

    def dispatch(self, request):
        if found := TO_EXECD.fullmatch(request.path):
            id, request.path = found.groups()
            request.is_for_execd = True
            if id not in self.sandboxes or self.sandboxes[id].states != ["Running"]:
                raise Refusal(502, "could not connect to the sandbox")
            return self.sandboxes[id].execd.dispatch(request)
        if request.headers["OPEN-SANDBOX-API-KEY"] != self.key:
            raise Failure(401, "INVALID_API_KEY", "Authentication credentials are invalid.")
        request.path = request.path.removeprefix("/v1")
        return super().dispatch(request)

    def find(self, id, state=None):
        if not (sandbox := self.sandboxes.get(id)):
            raise Failure(404, "DOCKER::SANDBOX_NOT_FOUND", f"Sandbox {id} not found.")
        if state and sandbox.states != [state]:
            raise Failure(409, "DOCKER::SANDBOX_NOT_RUNNING", f"Sandbox is not in a {state.lower()} state.")
        return sandbox

    def find_snapshot(self, id):
        if id not in self.snapshots:
            raise Failure(404, "SNAPSHOT::NOT_FOUND", f"Snapshot {id} not found")
        return self.snapshots[id]

    def page(self, request, resources):
        number, size = int(request.query.get("page", 1)), min(int(request.query.get("pageSize", 20)), self.page_size)
        resources = list(resources.values())
        pages = -(-len(resources) // size)
        totals = {"totalItems": len(resources), "totalPages": pages, "hasNextPage": number < pages}
        items = [resource.look() for resource in resources[(number - 1) * size : number * size]]
        return {"items": items, "pagination": {"page": number, "pageSize": size, **totals}}

    @route("POST", "/sandboxes")
    def create(self, request):
        wish, source = copy.deepcopy(request.json), None
        assert ("image" in wish) != ("snapshotId" in wish)
        if bad := [text for pair in wish.get("metadata", {}).items() for text in pair if not LABEL.fullmatch(text)]:
            raise Failure(400, "SANDBOX::INVALID_METADATA_LABEL", f"Metadata value '{bad[0]}' is invalid")
        if "snapshotId" in wish:
            if (snapshot := self.find_snapshot(wish["snapshotId"])).states != ["Ready"]:
                raise Failure(409, "SNAPSHOT::NOT_READY", "Snapshot is not ready for restore.")
            source = snapshot.image
        elif wish["image"]["uri"] not in self.images:
            raise Failure(500, "DOCKER::SANDBOX_IMAGE_PULL_FAILED", f"Failed to pull image {wish['image']['uri']}")
        sandbox = Sandbox(wish, source, self.sandbox_outcome)
        self.sandboxes[sandbox.id] = sandbox
        return Reply(202, sandbox.look())

    @route("GET", "/sandboxes")
    def list_sandboxes(self, request):
        return self.page(request, self.sandboxes)

    @route("GET", "/sandboxes/{id}")
    def get(self, request, id):
        return self.find(id).look()

    @route("DELETE", "/sandboxes/{id}")
    def delete(self, request, id):
        self.remove(self.find(id).id)
        return Reply(204)

    @route("POST", "/sandboxes/{id}/pause")
    def pause(self, request, id):
        sandbox = self.find(id, "Running")
        sandbox.states = ["Running", "Pausing", "Paused"]
        sandbox.machine.signal_all(signal.SIGSTOP)
        return Reply(202)

    @route("POST", "/sandboxes/{id}/resume")
    def resume(self, request, id):
        sandbox = self.find(id, "Paused")
        sandbox.states = ["Paused", "Resuming", "Running"]
        sandbox.machine.signal_all(signal.SIGCONT)
        return Reply(202)

    @route("POST", "/sandboxes/{id}/renew-expiration")
    def renew(self, request, id):
        sandbox, end = self.find(id), datetime.fromisoformat(request.json["expiresAt"]).timestamp()
        if end <= (time.time() if self.shortens else sandbox.expires):
            raise Failure(400, "DOCKER::INVALID_EXPIRATION", "New expiration time must be in the future.")
        sandbox.expires = end
        return {"expiresAt": iso(end)}

    @route("GET", "/sandboxes/{id}/endpoints/{port}")
    def endpoint(self, request, id, port):
        way = "v1/sandboxes" if json.loads(request.query.get("use_server_proxy", "false")) else "direct"
        headers = {"X-EXECD-ACCESS-TOKEN": self.find(id).execd.token}
        return {"endpoint": f"{self.address}/{way}/{id}/proxy/{port}", "headers": headers}

    @route("POST", "/sandboxes/{id}/snapshots")
    def create_snapshot(self, request, id):
        snapshot = Snapshot(self.find(id, "Running"), request.json["name"], self.snapshot_outcome)
        self.snapshots[snapshot.id] = snapshot
        return Reply(202, snapshot.look())

    @route("GET", "/snapshots")
    def list_snapshots(self, request):
        return self.page(request, self.snapshots)

    @route("GET", "/snapshots/{id}")
    def get_snapshot(self, request, id):
        return self.find_snapshot(id).look()

    @route("DELETE", "/snapshots/{id}")
    def delete_snapshot(self, request, id):
        self.find_snapshot(id).states = ["Deleting"]
        if any(sandbox.wish.get("snapshotId") == id for sandbox in list(self.sandboxes.values())):
            raise Failure(409, "SNAPSHOT::DELETE_CONFLICT", "snapshot image cannot be deleted due to a conflict")
        shutil.rmtree(self.snapshots.pop(id).image.root)
        return Reply(204)
