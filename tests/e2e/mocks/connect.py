"""The server's side of the Connect protocol, with the JSON codec."""

import base64
import json
import struct

from harness.mock import Refusal, Reply, route

STATUSES = {
    "invalid_argument": 400,
    "unauthenticated": 401,
    "not_found": 404,
    "already_exists": 409,
    "unimplemented": 501,
}
USERS = ("root", "user")


class ConnectError(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.body = {"code": code, "message": message}


def envelope(message, flags=0):
    text = json.dumps(message, separators=(",", ":")).encode()
    return struct.pack(">BI", flags, len(text)) + text


def user_of(request):
    """None if the request names nobody."""
    if not (header := request.headers["Authorization"]):
        return None
    name = base64.b64decode(header.removeprefix("Basic ")).decode().partition(":")[0]
    if name not in USERS:
        raise ConnectError("unauthenticated", f"invalid username: '{name}'")
    return name


def check_type(request, wanted):
    if request.headers.get_content_type() != wanted:
        raise Refusal(415, f"the Content-Type should be {wanted}")


def unary(procedure):
    def wrap(handler):
        @route("POST", procedure)
        def serve(self, request):
            check_type(request, "application/json")
            try:
                request.user = user_of(request)
                return handler(self, request, request.json) or {}
            except ConnectError as error:
                return Reply(STATUSES.get(error.body["code"], 500), error.body)

        return serve

    return wrap


def streaming(procedure):
    """For a generator of messages."""

    def wrap(handler):
        def envelopes(self, request):
            try:
                request.user = user_of(request)
                if request.body[:5] != struct.pack(">BI", 0, max(len(request.body) - 5, 0)):
                    raise ConnectError("invalid_argument", "protocol error: the request is not one envelope")
                request.message = json.loads(request.body[5:])
                yield from map(envelope, handler(self, request, request.message))
                yield envelope({}, 2)
            except ConnectError as error:
                yield envelope({"error": error.body}, 2)

        @route("POST", procedure)
        def serve(self, request):
            check_type(request, "application/connect+json")
            assert request.body is not None  # it must be read before the answer starts
            return Reply(200, envelopes(self, request), {"Content-Type": "application/connect+json"})

        return serve

    return wrap
