"""E2B's API, after e2b-dev/infra."""

import re

from harness.mock import Refusal, route
from harness.openapi import load_spec

from mocks.family import DOMAIN, Family

NEWER_THAN_THE_FILE = ["POST /v2/sandboxes", "POST /v2/sandboxes/{id}/connect"]


class E2b(Family):
    provider = "e2b"

    def __init__(self, certificate=None):
        super().__init__(load_spec("e2b/openapi.yml", lacking=NEWER_THAN_THE_FILE), certificate)
        self.options = {"api_key": self.key, "base_url": self.url, "sandbox_url": self.url, "domain": DOMAIN}

    def locate(self, request):
        if request.host == self.address and request.headers["E2b-Sandbox-Id"]:
            return request.headers["E2b-Sandbox-Id"], int(request.headers["E2b-Sandbox-Port"])
        return super().locate(request)

    def find(self, id):
        if not re.fullmatch(r"[a-z0-9]+(-[^-]*)?", id):
            raise Refusal(400, "Invalid sandbox ID")
        return super().find(id.partition("-")[0])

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
        if any(sandbox.template == ref for sandbox in list(self.sandboxes.values())):
            raise Refusal(400, f"cannot delete template '{ref}' because there are running sandboxes using it")
        return super().delete_template(request, ref)
