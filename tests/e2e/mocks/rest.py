"""A server with no more than e2b-rest/1 may count on: the first version of E2B's API."""

from harness.mock import Refusal, route
from harness.openapi import load_spec

from mocks.family import Family

LATER_ROUTES = ("/v2/", "/connect", "/snapshots", "/templates")


class Rest(Family):
    """With names_envd, each record has an envdUrl on this server, which routes by header."""

    def __init__(self, certificate=None, header=("X-API-Key", Family.key), names_envd=False):
        super().__init__(load_spec("e2b/openapi.yml"), certificate)
        self.header, self.names_envd = header, names_envd

    def is_authorized(self, request):
        sent = [(name, request.headers[name]) for name in ("X-API-Key", "Authorization") if request.headers[name]]
        return sent == [self.header]

    def locate(self, request):
        if self.names_envd and request.headers["E2b-Sandbox-Id"]:
            return request.headers["E2b-Sandbox-Id"], int(request.headers["E2b-Sandbox-Port"])
        return super().locate(request)

    def dispatch(self, request):
        if self.locate(request)[0] is None and any(part in request.path for part in LATER_ROUTES):
            self.problems.append(f"{request.method} {request.path} is not in e2b-rest/1")
            raise Refusal(404, "no such route")
        return super().dispatch(request)

    def access(self, sandbox):
        return super().access(sandbox) | ({"envdUrl": self.url} if self.names_envd else {})

    @route("GET", "/sandboxes")
    def list_running(self, request):
        return [listed for listed in self.in_state(request) if listed["state"] == "running"]
