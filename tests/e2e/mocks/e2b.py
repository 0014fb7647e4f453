"""E2B's API, after e2b-dev/infra."""

import io
import re
import tarfile
import time
import uuid

from harness.mock import Refusal, Reply, route
from harness.openapi import load_spec

from mocks.family import DOMAIN, Family, stamp

NOT_IN_THE_FILE = ["POST /v2/sandboxes", "POST /v2/sandboxes/{id}/connect", "PUT /storage/{hash}"]


class E2b(Family):
    provider = "e2b"

    def __init__(self, certificate=None):
        super().__init__(load_spec("e2b/openapi.yml", lacking=NOT_IN_THE_FILE), certificate)
        self.options = {"api_key": self.key, "base_url": self.url, "sandbox_url": self.url, "domain": DOMAIN}
        self.builds, self.layers = {}, {}

    def is_authorized(self, request):
        if request.path.startswith("/storage/"):
            return not request.headers["X-API-Key"]
        return super().is_authorized(request)

    def locate(self, request):
        if request.host == self.address and request.headers["E2b-Sandbox-Id"]:
            return request.headers["E2b-Sandbox-Id"], int(request.headers["E2b-Sandbox-Port"])
        return super().locate(request)

    def find(self, id):
        if not re.fullmatch(r"[a-z0-9]+(-[^-]*)?", id):
            raise Refusal(400, "Invalid sandbox ID")
        return super().find(id.partition("-")[0])

    def listed(self, sandbox):
        return super().listed(sandbox) | {"pausedRetentionSeconds": None, "expiresAt": None}  # newer than the file

    def name_snapshot(self, name):
        return f"team/{name}:default" if name else f"{self.new_id()}:default"

    @route("POST", "/v2/sandboxes")
    def create_v2(self, request):
        return self.launch({"timeout": 300, **request.json, "secure": True})

    @route("POST", "/v2/sandboxes/{id}/connect")
    def connect_v2(self, request, id):
        return self.wake(self.find(id), request.json.get("timeout", 300))

    @route("DELETE", "/templates/{ref}")
    def delete_template(self, request, ref):
        ref = self.builds[ref]["name"] if ref in self.builds else ref
        if any(sandbox.template == ref for sandbox in list(self.sandboxes.values())):
            raise Refusal(400, f"cannot delete template '{ref}' because there are running sandboxes using it")
        return super().delete_template(request, ref)

    @route("POST", "/sandboxes/{id}/fork")
    def fork(self, request, id):
        if (original := self.find(id)).state != "running":
            raise Refusal(409, f"Sandbox '{id}' is paused and cannot be forked; resume it first")
        wish = {"templateID": original.template, "metadata": original.metadata, "secure": True, **request.json}
        outcomes = []
        for _ in range(request.json.get("count", 1)):
            try:
                outcomes.append({"sandbox": self.handle(self.boot(wish, original.machine))})
            except Refusal as refusal:
                outcomes.append({"error": self.error(refusal).body})
        return Reply(201, outcomes)

    # A build runs nothing: it records its recipe, and fails if a step is `RUN false`.

    @route("POST", "/v3/templates")
    def new_template(self, request):
        name, id = request.json["name"], self.new_id()
        ids = {"templateID": id, "buildID": str(uuid.uuid4())}
        self.builds[id] = {"ids": ids, "name": name, "status": "waiting", "polls": 0}
        self.templates[name] = None
        return Reply(202, ids | {"public": False, "aliases": [name], "names": [f"team/{name}"], "tags": ["default"]})

    @route("GET", "/templates/{id}/files/{hash}")
    def link(self, request, id, hash):
        return Reply(201, {"present": hash in self.layers, "url": f"{self.url}/storage/{hash}?signature=a%2Bb"})

    @route("PUT", "/storage/{hash}")
    def store(self, request, hash):
        if request.target.query != "signature=a%2Bb" or request.headers["Content-Type"]:
            raise Refusal(403, "SignatureDoesNotMatch")
        assert request.headers["Content-Length"]
        with tarfile.open(fileobj=io.BytesIO(request.body), mode="r:gz") as tar:
            self.layers[hash] = {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}
        return Reply(200)

    @route("POST", "/v2/templates/{id}/builds/{build}")
    def start_build(self, request, id, build):
        steps = request.json["steps"]
        assert all(step["filesHash"] in self.layers for step in steps if step["type"] == "COPY")
        fails = any(step["type"] == "RUN" and step["args"][0] == "false" for step in steps)
        self.builds[id] |= {"recipe": request.json, "status": "error" if fails else "ready"}
        return Reply(202)

    @route("GET", "/templates/{id}/builds/{build}/status")
    def build_status(self, request, id, build):
        state = self.builds[id]
        state["polls"] += 1
        answer = state["ids"] | {"status": state["status"] if state["polls"] > 1 else "building"}
        if answer["status"] == "error":
            last = {"timestamp": stamp(time.time()), "level": "error", "message": "exit status 1"}
            answer["reason"] = {"message": "failed to run command 'false'", "logEntries": [last]}
        return answer | {"logs": [], "logEntries": []}

    @route("GET", "/v2/templates")
    def list_templates(self, request):
        times = dict.fromkeys(["createdAt", "updatedAt"], stamp(time.time()))
        rest = {"cpuCount": 2, "memoryMB": 512, "diskSizeMB": 1024, "public": False, "envdVersion": "0.6.13"}
        rest |= {"createdBy": None, "lastSpawnedAt": None, "spawnCount": 0, "buildCount": 1, **times}
        live = [each for each in self.builds.values() if each["name"] in self.templates]
        named = [each["ids"] | {"aliases": [each["name"]], "buildStatus": each["status"]} for each in live]
        return self.page(request, [each | rest | {"names": [f"team/{each['aliases'][0]}"]} for each in named])
