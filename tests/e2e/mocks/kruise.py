"""The sandbox-manager and its gateway, after openkruise/agents. It publishes no OpenAPI file."""

import re
import secrets

from harness.mock import Refusal, Reply, route

from mocks.family import DOMAIN, Family


class Kruise(Family):
    """Native addressing needs a name for each port, so it is reached as a proxy, with a certificate."""

    provider = "alicloud-container"
    claimed_version = "0.2.10"
    default_timeout = 300
    no_template = 400, "Template or Checkpoint not found"

    def __init__(self, certificate=None):
        super().__init__(None, certificate)
        self.is_private = certificate is None
        self.domain = self.address if self.is_private else DOMAIN
        where = {"base_url": self.url, "protocol": "private"} if self.is_private else {"domain": DOMAIN}
        self.options = {"api_key": self.key, **where}

    def locate(self, request):
        if not self.is_private:
            return super().locate(request)
        if not (match := re.fullmatch(r"/kruise/(?:api|([^/]+)/(\d+))(/.*)", request.path)):
            raise Refusal(404, "the gateway has no such route")
        request.path = match[3]
        return match[1], match[2] and int(match[2])

    def new_id(self):
        return f"default--base-{secrets.token_hex(3)}"

    def handle(self, sandbox):
        return self.listed(sandbox) | self.access(sandbox) | {"alias": ""}

    def launch(self, wish):
        if not 30 <= (wish.get("timeout") or self.default_timeout) <= 2592000:
            raise Refusal(400, "timeout should between 30 and 2592000")
        return super().launch({**wish, "secure": True})

    @route("GET", "/v2/sandboxes")
    def list_sandboxes(self, request):
        """Any other parameter filters by metadata."""
        wanted = {key: value for key, value in request.query.items() if key not in ("limit", "state", "nextToken")}
        return self.page(
            request, [each for each in self.in_state(request) if wanted.items() <= each["metadata"].items()]
        )

    @route("DELETE", "/sandboxes/{id}")
    def kill(self, request, id):
        self.destroy(id)
        return Reply(204)

    @route("POST", "/sandboxes/{id}/resume")
    def resume(self, request, id):
        super().resume(request, id)
        return Reply(204)
