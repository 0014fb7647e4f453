"""A client of the engine's HTTP API."""

import base64
import json
import socket
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest

from harness.procs import PATIENCE_S


class ApiError(Exception):
    """An error envelope. status is None when it came as an event."""

    def __init__(self, status, body):
        super().__init__(status, body)
        self.status = status
        self.error = body["error"]


@contextmanager
def fails(code, *fragments, status=None):
    """Expect an error with this code or type (None for any) and these fragments in its message, and give it."""
    error = {}
    with pytest.raises(ApiError) as caught:
        yield error
    error.update(caught.value.error)
    assert code in (None, error["code"], error["type"]), error
    assert code or error["code"] not in ("E8020", "E8021", "E8022"), "a provider's failure is no refusal"
    assert status in (None, caught.value.status)
    assert error["suggestion"]
    for fragment in fragments:
        assert fragment in error["message"]


def connection_header(connection):
    return base64.urlsafe_b64encode(json.dumps(connection).encode()).rstrip(b"=").decode()


def checked(response):
    if response.status >= 300:
        with response:
            raise ApiError(response.status, json.load(response))
    return response


class Stream:
    """A command's server-sent events. Iterating gives the chunks, and raises ApiError at an error event."""

    def __init__(self, response, of_command=True):
        assert response.headers["Content-Type"].startswith("text/event-stream")
        self.response = response
        self.chunks = []
        self.last_id = None
        self.pid = next(self)["pid"] if of_command else None

    def __iter__(self):
        return self

    def __next__(self):
        event = {}
        while "data" not in event:
            while (line := self.response.readline().decode()) != "\n":
                assert line, "the stream broke off with neither `end` nor `error`"
                assert line.splitlines() == [line[:-1]], "some readers would break this line in two"
                key, _, value = line[:-1].partition(": ")
                event[key] = value
        data = json.loads(event["data"])
        if "event" in event:
            assert self.response.read() == b""
            if event["event"] == "error":
                raise ApiError(None, data)
            assert event["event"] == "end"
            raise StopIteration
        self.last_id = event.get("id")
        self.chunks.append(data)
        return data

    def text(self, kind="stdout"):
        return "".join(chunk["data"] for chunk in self.chunks if chunk["type"] == kind)

    def decoded(self, kind="stdout"):
        return b"".join(base64.b64decode(chunk["data"]) for chunk in self.chunks if chunk["type"] == kind)

    def await_text(self, fragment):
        while fragment not in self.text():
            next(self)
        return self

    def finish(self):
        """Read to the end, and return the exit code."""
        list(self)
        assert [chunk for chunk in self.chunks if chunk["type"] == "exit"] == self.chunks[-1:]
        return self.chunks[-1]["exit_code"]

    def close(self):
        self.response.close()


@dataclass(frozen=True)
class Client:
    """Each request reads engine.json, so a client outlives an engine restart. Keywords become the query."""

    record_path: Path
    connection: dict = None
    base: str = "/v1"

    @property
    def record(self):
        return json.loads(self.record_path.read_text())

    def using(self, **connection):
        """The same client with these keys added to its connection."""
        return replace(self, connection={**(self.connection or {}), **connection})

    def with_options(self, **options):
        return self.using(provider_options=(self.connection or {}).get("provider_options", {}) | options)

    def headers(self, extra=None):
        """A header that extra sets to None is left out."""
        headers = {"Host": "127.0.0.1", "Authorization": f"Bearer {self.record['token']}"}
        if self.connection:
            headers["X-Abx-Connection"] = connection_header(self.connection)
        return {name: value for name, value in {**headers, **(extra or {})}.items() if value is not None}

    def target(self, path, query):
        return self.base + path + ("?" + urlencode(query) if query else "")

    def send(self, method, path="", body=None, headers=None, /, **query):
        """The unread response, whatever its status. A dict is sent as JSON, and an iterator in chunks."""
        link = HTTPConnection("127.0.0.1", self.record["port"], timeout=PATIENCE_S)
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        link.request(method, self.target(path, query), body, self.headers(headers))
        sock = link.sock
        response = link.getresponse()
        sock.close()  # the response keeps it open, and hangs up when it is closed
        return response

    def begin(self, method, path="", headers=None, /, **query):
        """A socket on which only the head of a request has been sent."""
        sock = socket.create_connection(("127.0.0.1", self.record["port"]), PATIENCE_S)
        lines = [f"{method} {self.target(path, query)} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in self.headers(headers).items()]
        sock.sendall("\r\n".join([*lines, "", ""]).encode())
        return sock

    def call(self, method, path="", body=None, headers=None, /, **query):
        """The JSON answer, or ApiError."""
        with checked(self.send(method, path, body, headers, **query)) as response:
            return json.load(response)

    def get(self, path="", /, **query):
        return self.call("GET", path, **query)

    def post(self, path, /, **body):
        return self.call("POST", path, body)

    def delete(self, path="", /, **query):
        return self.call("DELETE", path, **query)

    def sandbox(self, sandbox_id):
        return Sandbox(self.record_path, self.connection, f"/v1/sandboxes/{quote(sandbox_id, safe=':')}", sandbox_id)

    def create(self, **body):
        return self.sandbox(self.post("/sandboxes", **body)["sandbox_id"])

    def ids(self, **query):
        return [info["sandbox_id"] for info in self.get("/sandboxes", **query)["sandboxes"]]


@dataclass(frozen=True)
class Sandbox(Client):
    """A client whose paths start at one sandbox."""

    id: str = ""

    def run(self, script, **body):
        return self.post("/commands/run", cmd="sh", args=["-c", script], **body)

    def sh(self, script, **body):
        """The output of a script that must succeed."""
        result = self.run(script, **body)
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def stream(self, script, **body):
        body = {"cmd": "sh", "args": ["-c", script], **body}
        return Stream(checked(self.send("POST", "/commands/stream", body)))

    def attach(self, pid, last_id=None, **query):
        return Stream(checked(self.send("GET", f"/processes/{pid}/stream", None, {"Last-Event-ID": last_id}, **query)))

    def watch(self, path, **query):
        return Stream(checked(self.send("GET", "/files/watch", path=path, **query)), of_command=False)

    def download(self, path, route="content"):
        return checked(self.send("GET", f"/files/{route}", path=path))

    def read(self, path, route="content"):
        with self.download(path, route) as response:
            return response.read()

    def write(self, path, content, route="content", **query):
        assert self.call("PUT", f"/files/{route}", content, path=path, **query) == {"ok": True}

    def exists(self, path):
        return self.get("/files/exists", path=path)["exists"]

    def names(self, path, **query):
        return sorted(entry["name"] for entry in self.get("/files/list", path=path, **query)["entries"])
