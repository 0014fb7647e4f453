"""The express edition of Alibaba Cloud's Agent Sandbox, after its Python SDK. It publishes no OpenAPI file."""

import json
import re
import uuid
from contextlib import closing

from harness.mock import Refusal, Reply, route

from mocks.connect import envelope
from mocks.envd import Envd
from mocks.family import DOMAIN, Family

FILE_TYPES = {"FILE_TYPE_FILE": 1, "FILE_TYPE_DIRECTORY": 2}
PID_OFFSET = 1 << 23  # above any real one
SIZES = ("cpuCount", "memoryMB", "diskSizeMB")


class FirstGeneration(Envd):
    """envd as the SDK's notes describe it: its pids are not the system's, and it is lax about framing."""

    def find(self, message):
        return super().find({"process": {"pid": message["process"]["pid"] - PID_OFFSET}})

    def dispatch(self, request):
        if request.path.endswith(("/Start", "/WatchDir")):
            if request.body.startswith(b"{"):
                request.body = envelope(request.json)
        elif request.headers.get_content_type() == "application/connect+json":
            request.headers.replace_header("Content-Type", "application/json")
        reply = super().dispatch(request)
        if request.path.endswith("/Start"):
            reply.body = with_other_pid(reply.body)
        if request.path.endswith("/ListDir") and isinstance(reply, Reply) and reply.status == 404:
            return {}
        if isinstance(reply, dict):
            for entry in filter(None, [reply.get("entry"), *reply.get("entries", [])]):
                entry["type"] = FILE_TYPES.get(entry.get("type"), 0)
            for process in reply.get("processes", []):
                process["pid"] += PID_OFFSET
        return Reply(201, reply) if isinstance(reply, list) else reply


def with_other_pid(envelopes):
    first = next(envelopes)
    start = json.loads(first[5:]).get("event", {}).get("start")
    with closing(envelopes):
        yield envelope({"event": {"start": {"pid": start["pid"] + PID_OFFSET}}}) if start else first
        yield from envelopes


class Express(Family):
    """With a certificate it is reached as a proxy, by each port's name; without, its records have an envdUrl."""

    provider = "alicloud-express"
    key = "express-key-1234"
    envd_version = (0, 5, 2)
    volumes = ("data", "models")

    def __init__(self, certificate=None, pop=None):
        super().__init__(None, certificate)
        self.pop, self.has_names = pop, certificate is not None
        self.options = {"sandbox_api_key": self.key, "sandbox_base_url": self.url, "sandbox_domain": DOMAIN}

    def status_in_spec(self, request, status):
        """Its envd answers an upload with 201, where E2B's file says 200."""
        return 200 if (request.path, status) == ("/files", 201) else status

    def locate(self, request):
        if match := re.fullmatch(r"/envd/([^/]+)(/.*)", request.path):
            request.path = match[2]
            return match[1], 49983
        return super().locate(request)

    def is_authorized(self, request):
        scheme, _, key = (request.headers["Authorization"] or "").partition(" ")
        return scheme == "Bearer" and (key == self.key or (self.pop and self.pop.accepts(key)))

    def new_id(self):
        return f"sbx-{uuid.uuid4()}"

    def name_snapshot(self, name):
        return str(uuid.uuid4())

    def check_volumes(self, mounts):
        for mount in mounts:
            if mount["name"] not in self.volumes:
                raise Refusal(400, f"volume {mount['name']} does not exist")
        return mounts

    def boot(self, wish, image=None):
        if wish.get("gpu", "A10") != "A10":
            raise Refusal(400, "there is no such GPU")
        if wish.get("memoryMB", 1024) < 1024:
            raise Refusal(400, "the mock cannot enforce so low a limit")
        mounts = self.check_volumes(wish.get("volumeMounts", []))
        sandbox = super().boot(wish | {"secure": True}, image)
        sandbox.mounts, sandbox.sizes = mounts, {name: wish[name] for name in SIZES if name in wish}
        sandbox.servers[49983] = FirstGeneration(sandbox.machine, sandbox.token, self.envd_version)
        return sandbox

    def access(self, sandbox):
        where = {} if self.has_names else {"envdUrl": f"{self.url}/envd/{sandbox.id}"}
        return {"envdAccessToken": sandbox.token, **where}

    def listed(self, sandbox):
        return super().listed(sandbox) | getattr(sandbox, "sizes", {})

    @route("PUT", "/sandboxes/{id}/network")
    def set_network(self, request, id):
        self.find(id).network = request.json
        return Reply(204)

    @route("POST", "/sandboxes/{id}/fc-volume-mounts")
    def append_mounts(self, request, id):
        self.find(id).mounts += self.check_volumes(request.json.get("namedVolumeMounts", []))
        return Reply(204)
