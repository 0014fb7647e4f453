"""Alibaba Cloud's gateway, and the management API of Agent Sandbox behind it, after its SDK."""

import hashlib
import hmac
import re
import secrets
import time
import uuid
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote, unquote

from harness.mock import Mock, Reply

VERSION = "2026-08-20"
TEAM = "default-team"


class Kind(NamedTuple):
    member: str  # of an answer; None if the record is the answer
    plural: str
    id: str
    actions: dict


def actions(noun, get, list, update=True):
    named = {"POST": f"Create{noun}", "GET": list, "GET/": f"{get}{noun}", "DELETE/": f"Delete{noun}"}
    return named | ({"PUT/": f"Update{noun}"} if update else {})


KINDS = {
    "volumes": Kind("volume", "volumes", "volumeID", actions("Volume", "Get", "ListVolumes")),
    "teams": Kind("team", "teams", "teamID", actions("Team", "Get", "ListTeams")),
    "api-keys": Kind(
        "apiKey", "apiKeys", "apiKeyID", actions("ApiKey", "Describe", "ListApiKeys") | {"PUT/reset": "ResetApiKey"}
    ),
    "quotas": Kind("quota", "quotas", "tagValue", actions("Quota", "Describe", "ListQuota")),
    "templates": Kind(None, "templates", "templateID", actions("Template", "Get", "ListTemplates")),
    "template-caches": Kind(
        "templateCache",
        "templateCaches",
        "templateID",
        actions("TemplateCache", "Describe", "ListTemplateCache", False),
    ),
}


class Denial(Exception):
    pass


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class Pop(Mock):
    key_id, key_secret = "LTAI5tMockKeyId", "mock+secret/of=the-access-key"
    token = None  # of STS

    def __init__(self):
        super().__init__()
        self.records, self.nonces = {name: {} for name in KINDS}, set()
        self.options = {"management_url": self.url, "access_key_id": self.key_id, "access_key_secret": self.key_secret}

    def accepts(self, value):
        return any(
            key["apiKeyValue"] == value and key["status"] == "active" for key in self.records["api-keys"].values()
        )

    def authenticate(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        form = r"ACS3-HMAC-SHA256 Credential=(.+),SignedHeaders=(.+),Signature=(\w{64})"
        needed = {name for name in headers if name.startswith("x-acs-") or name in ("host", "content-type")}
        if not (match := re.fullmatch(form, headers.get("authorization", ""))) or needed - set(match[2].split(";")):
            raise Denial(400, "IncompleteSignature")
        if match[1] != self.key_id:
            raise Denial(404, "InvalidAccessKeyId.NotFound")
        query = "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(request.query.items()))
        lines = "".join(f"{name}:{headers[name]}\n" for name in sorted(match[2].split(";")))
        canonical = "\n".join([request.method, request.path, query, lines, match[2], sha256(request.body)])
        text = f"ACS3-HMAC-SHA256\n{sha256(canonical.encode())}"
        if match[3] != hmac.new(self.key_secret.encode(), text.encode(), "sha256").hexdigest():
            raise Denial(400, "SignatureDoesNotMatch")
        assert headers["x-acs-content-sha256"] == sha256(request.body) and headers["x-acs-version"] == VERSION
        assert abs(datetime.strptime(headers["x-acs-date"], "%Y-%m-%dT%H:%M:%S%z").timestamp() - time.time()) < 900
        assert headers["x-acs-signature-nonce"] not in self.nonces
        self.nonces.add(headers["x-acs-signature-nonce"])
        if headers.get("x-acs-security-token") != self.token:
            raise Denial(400, "InvalidSecurityToken.Expired")

    def dispatch(self, request):
        try:
            self.authenticate(request)
            with self.lock:
                return {"code": "200", "message": "success", "requestId": str(uuid.uuid4()), **self.serve(request)}
        except Denial as denial:
            status, code = denial.args
            return Reply(status, {"Code": code, "Message": "refused by the mock", "RequestId": "R-1"})

    def serve(self, request):
        name, id, verb = re.fullmatch(rf"/pop/{VERSION}/([^/]+)(?:/([^/]+))?(?:/(reset))?", request.path).groups("")
        kind, records, body = KINDS[name], self.records[name], request.json if request.body else {}
        assert request.headers["x-acs-action"] == kind.actions[request.method + (id and "/") + verb]
        if request.method == "GET" and not id:
            return self.page(kind, list(records.values()), request.query)
        id = (body | request.query)["tagValue"] if name == "quotas" else unquote(id)
        if request.method == "POST" or (name, request.method) == ("quotas", "PUT"):
            id = body.get(kind.id) or str(uuid.uuid4())
            records[id] = {"teamID": TEAM, kind.id: id} | ({"status": "active"} if kind.member else {})
        if id not in records:
            raise Denial(404, "ResourceNotFound")
        records[id] |= body
        if name == "api-keys" and (verb or request.method == "POST"):
            records[id]["apiKeyValue"] = "ak_" + secrets.token_hex(16)
        if request.method == "DELETE":
            del records[id]
            return {}
        return {kind.member: records[id]} if kind.member else records[id]

    def page(self, kind, records, query):
        if kind.plural in ("teams", "apiKeys"):
            number, size = int(query.get("pageNumber", 1)), int(query.get("pageSize", 10))
            place = {"pageNumber": number, "pageSize": size, "total": len(records)}
            return {kind.plural: records[(number - 1) * size : number * size], **place}
        start, size = int(query.get("nextToken", 0)), int(query.get("maxResults", 10))
        cursor = str(start + size) if start + size < len(records) else ""
        return {kind.plural: records[start : start + size], "maxResults": size, "nextToken": cursor}
