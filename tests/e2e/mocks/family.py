"""What E2B's control plane and its imitations have in common, with the proxy in front of their sandboxes."""

import re
import secrets
import signal
import threading
import time
from datetime import UTC, datetime

from harness.mock import Mock, Refusal, Reply, route
from harness.openapi import load_spec

from mocks.envd import Envd
from mocks.interpreter import Interpreter
from mocks.machine import Machine

DOMAIN = "sandbox.test"


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Sandbox:
    def __init__(self, id, wish, machine, token, version):
        self.id, self.machine, self.token = id, machine, token
        self.template, self.metadata = wish["templateID"], wish.get("metadata") or {}
        self.state, self.started, self.ends, self.timer = "running", time.time(), None, None
        self.servers = {49983: Envd(machine, token, version), 49999: Interpreter(machine)}
        self.network = wish.get("network") or {}
        self.traffic_token = secrets.token_hex(16) if self.network.get("allowPublicTraffic") is False else None


class Family(Mock):
    """A subclass has `provider`, its id in abx, and `options`, the settings that lead that provider here."""

    key = "e2b_" + "5e" * 20
    domain = DOMAIN
    envd_version = (0, 6, 13)
    claimed_version = None  # in records, if it is not the true one
    capacity = 1000
    default_timeout = 15
    no_template = 404, "template '{}' not found"

    def __init__(self, spec=None, certificate=None):
        super().__init__(spec, certificate)
        self.envd_spec = load_spec("envd/envd.yaml")
        self.sandboxes, self.snapshots, self.templates = {}, {}, {"base": None}

    def __exit__(self, *details):
        for id in list(self.sandboxes):
            self.destroy(id)
        for image in filter(None, [*self.snapshots.values(), *self.templates.values()]):
            image.stop()
        super().__exit__(*details)

    def spec_for(self, request):
        return self.spec if request.port is None else self.envd_spec if request.path == "/files" else None

    # The proxy.

    def locate(self, request):
        """The sandbox and the port that a request is for, or None twice."""
        if match := re.fullmatch(rf"(\d+)-([^.]+)\.{re.escape(DOMAIN)}(:\d+)?", request.host):
            return match[2], int(match[1])
        return None, None

    def is_authorized(self, request):
        return request.headers["X-API-Key"] == self.key

    def dispatch(self, request):
        id, request.port = self.locate(request)
        if id is None:
            if not self.is_authorized(request):
                raise Refusal(401, f"Invalid API key: {request.headers['X-API-Key']}")
            return super().dispatch(request)
        sandbox = self.sandboxes.get(id)
        if not sandbox or sandbox.state != "running":
            raise Refusal(502, "The sandbox was not found")
        if request.port not in sandbox.servers:
            if sandbox.traffic_token not in (None, request.headers["E2b-Traffic-Access-Token"]):
                raise Refusal(403, "The sandbox is secured with a traffic access token")
            raise Refusal(502, "The sandbox is running but port is not open")
        return sandbox.servers[request.port].dispatch(request)

    # The control plane.

    def new_id(self):
        return "i" + secrets.token_hex(10)

    def find(self, id):
        if not (sandbox := self.sandboxes.get(id)):
            raise Refusal(404, f"sandbox {id} doesn't exist or you don't have access to it")
        return sandbox

    def destroy(self, id):
        if sandbox := self.sandboxes.pop(id, None):
            sandbox.timer.cancel()
            sandbox.machine.stop()

    def expire_in(self, sandbox, seconds):
        if sandbox.timer:
            sandbox.timer.cancel()
        sandbox.ends, sandbox.timer = time.time() + seconds, threading.Timer(seconds, self.destroy, [sandbox.id])
        sandbox.timer.start()

    def boot(self, wish, image=None):
        """As envd does, the wish's variables replace those of the image."""
        if len(self.sandboxes) >= self.capacity:
            raise Refusal(429, f"you have reached the maximum number of concurrent sandboxes ({self.capacity})")
        machine = Machine(wish.get("envVars", image and image.envs), image and image.root)
        token = secrets.token_hex(16) if wish.get("secure") else None
        sandbox = Sandbox(self.new_id(), wish, machine, token, self.envd_version)
        self.expire_in(sandbox, wish.get("timeout") or self.default_timeout)
        self.sandboxes[sandbox.id] = sandbox
        return sandbox

    def launch(self, wish):
        images = self.templates | self.snapshots
        if wish["templateID"] not in images:
            raise Refusal(self.no_template[0], self.no_template[1].format(wish["templateID"]))
        return Reply(201, self.handle(self.boot(wish, images[wish["templateID"]])))

    def identity(self, sandbox):
        version = self.claimed_version or ".".join(map(str, self.envd_version))
        return {"sandboxID": sandbox.id, "templateID": sandbox.template, "clientID": "6532622b", "envdVersion": version}

    def access(self, sandbox):
        return {"domain": self.domain} | ({"envdAccessToken": sandbox.token} if sandbox.token else {})

    def handle(self, sandbox):
        """The answer to a create or a connect."""
        return self.identity(sandbox) | self.access(sandbox) | {"trafficAccessToken": sandbox.traffic_token}

    def listed(self, sandbox):
        times = {"startedAt": stamp(sandbox.started), "endAt": stamp(sandbox.ends)}
        sizes = {"cpuCount": 2, "memoryMB": 512, "diskSizeMB": 1024}
        return self.identity(sandbox) | times | sizes | {"state": sandbox.state, "metadata": sandbox.metadata}

    def page(self, request, items):
        start, limit = int(request.query.get("nextToken", 0)), int(request.query.get("limit", 100))
        if not 1 <= limit <= 100:
            raise Refusal(400, "limit must be from 1 to 100")
        more = {"X-Next-Token": start + limit} if start + limit < len(items) else {}
        return Reply(200, items[start : start + limit], more)

    def in_state(self, request):
        states = request.query.get("state", "running,paused").split(",")
        return [self.listed(sandbox) for sandbox in list(self.sandboxes.values()) if sandbox.state in states]

    @route("POST", "/sandboxes")
    def create(self, request):
        return self.launch(request.json)

    @route("GET", "/v2/sandboxes")
    def list_sandboxes(self, request):
        return self.page(request, self.in_state(request))

    @route("GET", "/sandboxes/{id}")
    def get(self, request, id):
        sandbox = self.find(id)
        return self.listed(sandbox) | self.access(sandbox) | ({"network": sandbox.network} if sandbox.network else {})

    @route("DELETE", "/sandboxes/{id}")
    def kill(self, request, id):
        self.destroy(self.find(id).id)
        return Reply(204)

    @route("POST", "/sandboxes/{id}/timeout")
    def set_timeout(self, request, id):
        if (sandbox := self.find(id)).state != "running":
            raise Refusal(404, f"sandbox {id} is not running")
        self.expire_in(sandbox, request.json["timeout"])
        return Reply(204)

    @route("POST", "/sandboxes/{id}/pause")
    def pause(self, request, id):
        if (sandbox := self.find(id)).state == "paused":
            raise Refusal(409, f"sandbox {id} is already paused")
        sandbox.state = "paused"
        sandbox.timer.cancel()
        sandbox.machine.signal_all(signal.SIGSTOP)
        return Reply(204)

    def wake(self, sandbox, timeout):
        was_paused, sandbox.state = sandbox.state == "paused", "running"
        if was_paused or time.time() + timeout > sandbox.ends:
            self.expire_in(sandbox, timeout)
        sandbox.machine.signal_all(signal.SIGCONT)
        return Reply(201 if was_paused else 200, self.handle(sandbox))

    @route("POST", "/sandboxes/{id}/connect")
    def connect(self, request, id):
        return self.wake(self.find(id), request.json.get("timeout", self.default_timeout))

    @route("POST", "/sandboxes/{id}/resume")
    def resume(self, request, id):
        if self.find(id).state == "running":
            raise Refusal(409, f"sandbox {id} is already running")
        return self.connect(request, id)

    def name_snapshot(self, name):
        return "snap-" + secrets.token_hex(8)

    @route("POST", "/sandboxes/{id}/snapshots")
    def snapshot(self, request, id):
        if (sandbox := self.find(id)).state != "running":
            raise Refusal(400, f"Sandbox {id} is not running")
        ref = self.name_snapshot(request.json.get("name"))
        self.snapshots[ref] = Machine(sandbox.machine.envs, sandbox.machine.root)
        return Reply(201, {"snapshotID": ref, "names": []})

    @route("GET", "/snapshots")
    def list_snapshots(self, request):
        return self.page(request, [{"snapshotID": ref, "names": []} for ref in self.snapshots])

    @route("DELETE", "/templates/{ref}")
    def delete_template(self, request, ref):
        if ref not in (store := self.snapshots if ref in self.snapshots else self.templates):
            raise Refusal(404, f"template '{ref}' not found")
        if image := store.pop(ref):
            image.stop()
        return Reply(204)
