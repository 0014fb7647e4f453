"""A client of `abx e2b serve` that needs no SDK."""

import base64
import json
import struct
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from urllib.parse import urlencode

from harness.procs import PATIENCE_S

PROCESS, FILES = "/process.Process/", "/filesystem.Filesystem/"
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
SIZE = {"size": {"cols": 91, "rows": 17}}


def part(filename, content, name="file"):
    head = f'--edge\r\nContent-Disposition: form-data; name="{name}"; filename="{filename}"\r\n\r\n'
    return head.encode() + content + b"\r\n"


def b64(data):
    return base64.b64encode(data).decode()


class Messages:
    """A Connect stream. Once it is read to its end, error is the last envelope's."""

    def __init__(self, response):
        assert response.status == 200, response.read()
        self.response, self.error, self.seen = response, None, []

    def __iter__(self):
        return self

    def __next__(self):
        flags, size = struct.unpack(">BI", self.response.read(5))
        message = json.loads(self.response.read(size))
        if flags == 2:
            self.error = message.get("error")
            assert self.response.read() == b""
            raise StopIteration
        self.seen.append(message.get("event", message))
        return self.seen[-1]

    def output(self, channel="stdout"):
        return b"".join(base64.b64decode(event.get("data", {}).get(channel, "")) for event in self.seen)

    def await_output(self, fragment, channel="stdout"):
        while fragment not in self.output(channel):
            next(self)
        return self

    @property
    def pid(self):
        return (self.seen[0] if self.seen else next(self))["start"]["pid"]

    def finish(self):
        """The exit code, or the code of the error."""
        list(self)
        return self.error["code"] if self.error else self.seen[-1]["end"]["exitCode"]

    def close(self):
        self.response.close()


@dataclass
class Door:
    """The gateway, as the holder of a key or of a sandbox's token sees it. Keywords become the query."""

    port: int
    headers: dict
    id: str = ""

    def send(self, method, path, body=None, headers=None, /, **query):
        link = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        headers = {name: value for name, value in (self.headers | (headers or {})).items() if value is not None}
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        link.request(method, path + ("?" + urlencode(query) if query else ""), body, headers)
        sock = link.sock
        response = link.getresponse()
        sock.close()  # the response keeps it open, and hangs up when it is closed
        return response

    def call(self, *args, **query):
        """The status, and the body as JSON if it is that."""
        with self.send(*args, **query) as response:
            body = response.read()
            return response.status, json.loads(body) if response.headers["Content-Type"] == "application/json" else body

    def create(self, **body):
        status, sandbox = self.call("POST", "/v2/sandboxes", {"templateID": "base", **body})
        assert status == 201, sandbox
        return self.enter(sandbox)

    def enter(self, sandbox):
        headers = {"E2b-Sandbox-Id": sandbox["sandboxID"], "X-Access-Token": sandbox["envdAccessToken"]}
        return Door(self.port, headers, sandbox["sandboxID"])

    def acting_as(self, user):
        return replace(self, headers=self.headers | {"Authorization": "Basic " + b64(f"{user}:".encode())})

    def unary(self, method, /, **message):
        return self.call("POST", method, message, {"Connect-Protocol-Version": "1"})

    def stream(self, method, headers=None, /, **message):
        text = json.dumps(message).encode()
        return Messages(self.send("POST", method, struct.pack(">BI", 0, len(text)) + text, headers))

    def start(self, script, headers=None, **message):
        process = {"cmd": "sh", "args": ["-c", script], **message.pop("process", {})}
        return self.stream("/process.Process/Start", headers, process=process, **message)

    def sh(self, script):
        command = self.start(script)
        assert command.finish() == 0, command.output("stderr")
        return command.output().decode()

    def execute(self, code, **body):
        with self.send("POST", "/execute", {"code": code, **body}) as response:
            assert response.status == 200, response.read()
            return [json.loads(line) for line in response]


def serve(abx, *args, env=None):
    """The gateway's process, and a Door with its key."""
    process = abx.popen("e2b", "serve", "--json", *args, env=env, text=True)
    text = ""
    while not text.endswith("}\n"):
        line = process.stdout.readline()
        assert line, process.stderr.read()
        text += line
    variables = json.loads(text)
    return process, Door(int(variables["E2B_API_URL"].rpartition(":")[2]), {"X-API-Key": variables["E2B_API_KEY"]})
