"""CubeAPI and CubeProxy, after TencentCloud/CubeSandbox and its Python SDK."""

import secrets

from harness.mock import Refusal, Reply, route
from harness.openapi import load_spec

from mocks.family import DOMAIN, Family

# The file describes only what the dashboard uses.
NOT_IN_THE_FILE = [
    "POST /sandboxes",
    "GET /sandboxes",
    "POST /sandboxes/{id}/connect",
    "POST /sandboxes/{id}/timeout",
    "POST /sandboxes/{id}/snapshots",
    "GET /snapshots",
    "POST /templates",
    "DELETE /templates/{ref}",
    "GET /templates/{template}/builds/{build}/status",
]


class Cube(Family):
    provider = "cubesandbox"
    claimed_version = "0.2.0"
    no_template = 500, "CubeMaster returned error code 130404: template {} not found"

    def __init__(self, key=None):
        super().__init__(load_spec("cubesandbox/openapi.yml", lacking=NOT_IN_THE_FILE))
        self.key, self.jobs = key, {}
        self.options = {"base_url": self.url, "domain": DOMAIN, "proxy": self.address} | (
            {"api_key": key} if key else {}
        )

    def is_authorized(self, request):
        return not self.key or super().is_authorized(request)

    def new_id(self):
        return secrets.token_hex(16)

    def boot(self, wish, image=None):
        """It takes envVars and secure, and drops them."""
        return super().boot({**wish, "envVars": {}, "secure": False}, image)

    @route("GET", "/v2/sandboxes")
    @route("GET", "/sandboxes")
    def list_sandboxes(self, request):
        return self.in_state(request)[: int(request.query.get("limit", 100))]

    @route("GET", "/templates")
    def list_templates(self, request):
        return [{"templateID": ref, "status": "READY"} for ref in self.templates]

    @route("POST", "/templates")
    def register(self, request):
        """It pulls nothing, and fails if the image's name has "broken" in it."""
        if not request.json.get("writableLayerSize"):
            raise Refusal(400, "writable_layer_size is required")
        ref, job = f"tpl-{secrets.token_hex(12)}", secrets.token_hex(8)
        self.templates[ref], self.jobs[job] = None, request.json
        return Reply(202, {"jobID": job, "templateID": ref, "status": "PENDING", "phase": "", "progress": 0})

    @route("GET", "/templates/{template}/builds/{build}/status")
    def build_status(self, request, template, build):
        status, message = ("error", "probe failed") if "broken" in self.jobs[build]["image"] else ("ready", "")
        return {"buildID": build, "templateID": template, "status": status, "progress": 100, "message": message}
