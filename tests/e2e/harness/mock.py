"""The base of the mocks of vendors' HTTP APIs: routes, a record of requests, and misbehaviour on demand.

    class Acme(Mock):
        @route("GET", "/servers/{id}")
        def get_server(self, request, id):
            return {"id": id}  # or a Reply; or raise Refusal(404, "no such server")

    with Acme(spec=load_spec("acme.json")) as acme:
        acme.misbehave("GET /servers/", status=429, headers={"Retry-After": "1"}, times=2)

Leaving the block fails if an exchange broke the spec or a handler crashed.
"""

import json
import re
import select
import socket
import ssl
import subprocess
import threading
import time
import traceback
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.openapi import path_pattern

BLOCK = 1 << 18


def route(method, template):
    def mark(handler):
        handler.routes = [*getattr(handler, "routes", []), (method, template, path_pattern(template))]
        return handler

    return mark


def certify(folder, *names):
    """One PEM file with a key and a self-signed certificate for these host names."""
    path = folder / f"{names[0].strip('*.')}.pem"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", path]
    name = ["-subj", "/CN=mock", "-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)]
    subprocess.run(["openssl", "req", "-x509", *key, *name, "-out", path], check=True, capture_output=True)
    path.chmod(0o644)
    return path


@dataclass
class Reply:
    """body is JSON as a dict or a list, bytes, or a generator of bytes, which goes in chunks unless it has a length."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        super().__init__(message)
        self.status, self.message, self.headers = status, message, headers or {}


@dataclass
class Fault:
    """What happens to the next requests whose "METHOD /path" matches the pattern."""

    pattern: str
    times: int = 1
    status: int = 0  # refuse it so, with the next three, and do not run it
    message: str = "misbehaving"
    headers: dict = None
    body: bytes = None  # instead of the vendor's form of error
    gate: threading.Event = None  # hold it back until this is set
    drop: bool = False  # run it, then hang up without an answer
    cut_at: bytes = None  # hang up in the body, just before these bytes
    end_at: bytes = None  # end the body there, as if it were whole
    split: int = 0  # send the body in pieces of this size


class Request:
    def __init__(self, handler):
        self.handler, self.method, self.headers = handler, handler.command, handler.headers
        self.target = urlsplit(handler.path)
        self.path, self.query = self.target.path, dict(parse_qsl(self.target.query, keep_blank_values=True))
        self.host, self.peer = self.headers["Host"], handler.client_address
        self.is_json = self.headers.get_content_type() == "application/json"
        self.template = None
        self.blocks = self.read_blocks()

    def read_exactly(self, left):
        while left:
            if not (block := self.handler.rfile.read(min(left, BLOCK))):
                raise ConnectionError("the body broke off")
            left -= len(block)
            yield block

    def read_blocks(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            yield from self.read_exactly(int(self.headers["Content-Length"] or 0))
            return
        while line := self.handler.rfile.readline():
            yield from self.read_exactly(size := int(line, 16))
            self.handler.rfile.readline()
            if size == 0:
                return
        raise ConnectionError("the body broke off")

    @cached_property
    def body(self):
        return b"".join(self.blocks)

    @cached_property
    def json(self):
        try:
            return json.loads(self.body)
        except ValueError:
            raise Refusal(400, "the body is not JSON") from None

    def has_left(self):
        """Whether the client has hung up."""
        watch = select.poll()
        watch.register(self.handler.connection, select.POLLRDHUP)
        return bool(watch.poll(0))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):
            super().handle()

    def finish(self):
        super().finish()
        self.connection.close()

    def do_CONNECT(self):
        """As a proxy, the mock forwards nothing: it is itself every host that its certificate names."""
        self.server.mock.tunnels.append(self.path)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.request = self.server.mock.tls.wrap_socket(self.connection, server_side=True)
        self.setup()
        self.close_connection = False

    def exchange(self):
        mock, request = self.server.mock, Request(self)
        fault = mock.admit(request)
        reply = mock.answer(request, fault)
        for _ in request.blocks:
            pass
        if fault.drop:
            raise ConnectionError("dropped on purpose")
        self.send(reply, fault)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = exchange

    def send(self, reply, fault):
        body, headers = reply.body, dict(reply.headers)
        if isinstance(body, dict | list):
            body = json.dumps(body).encode() + b"\n"
            headers["Content-Type"] = "application/json"
        if isinstance(body, bytes):
            headers["Content-Length"] = len(body)
            body = (block for block in [body])
        if chunked := "Content-Length" not in headers:
            headers["Transfer-Encoding"] = "chunked"
        self.send_response(reply.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with closing(body):
            for piece in pieces(body, fault):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece)
        if chunked:
            self.wfile.write(b"0\r\n\r\n")


def pieces(blocks, fault):
    stop = fault.cut_at or fault.end_at
    for block in blocks:
        if is_last := stop and stop in block:
            block = block[: block.index(stop)]
        step = fault.split or len(block) or 1
        for start in range(0, len(block), step):
            yield block[start : start + step]
            if fault.split:
                time.sleep(0.0005)  # so that the pieces also arrive apart
        if is_last and fault.cut_at:
            raise ConnectionError("cut on purpose")
        if is_last:
            return


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self):
        self.socket.bind(self.server_address)  # without the look-up of its name
        self.server_address = self.socket.getsockname()

    def get_request(self):
        connection, address = super().get_request()
        self.mock.connections.append(connection)
        return connection, address


class Routes:
    """Finds the handlers that `route` has marked."""

    def dispatch(self, request):
        for name in dir(type(self)):
            for method, template, pattern in getattr(getattr(type(self), name), "routes", ()):
                if method == request.method and (match := pattern.fullmatch(request.path)):
                    request.template = template
                    values = {key: unquote(value) for key, value in match.groupdict().items()}
                    return getattr(self, name)(request, **values)
        return Reply(404, b"404 page not found\n", {"Content-Type": "text/plain"})


class Mock(Routes):
    """A server on loopback. With a certificate, it is also an HTTPS proxy to itself."""

    def __init__(self, spec=None, certificate=None):
        self.spec, self.lock = spec, threading.RLock()
        self.requests, self.faults, self.problems, self.connections, self.tunnels = [], [], [], [], []
        self.server = Server(("127.0.0.1", 0), Handler)
        self.server.mock = self
        self.address = f"127.0.0.1:{self.server.server_address[1]}"
        self.url = f"http://{self.address}"
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate)

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()
        self.hang_up()
        assert not self.problems, "\n".join(self.problems)

    def hang_up(self):
        """Close every connection, as a server that restarts does, but not those that clients then open."""
        doomed, self.connections = self.connections, []
        for connection in doomed:
            # A TLS socket's own shutdown would leave its handler reading the ciphertext.
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def misbehave(self, pattern, **how):
        """Fault lists the keywords."""
        self.faults.append(Fault(pattern, **how))

    def seen(self, pattern):
        return [request for request in self.requests if re.search(pattern, f"{request.method} {request.path}")]

    def error(self, refusal):
        """The vendor's form of error."""
        return Reply(refusal.status, {"code": refusal.status, "message": refusal.message}, refusal.headers)

    def spec_for(self, request):
        return self.spec

    def status_in_spec(self, request, status):
        """For a backend that is known to depart from the file that it otherwise follows."""
        return status

    def admit(self, request):
        with self.lock:
            self.requests.append(request)
            for fault in self.faults:
                if fault.times > 0 and re.search(fault.pattern, f"{request.method} {request.path}"):
                    fault.times -= 1
                    return fault
        return Fault("")

    def answer(self, request, fault):
        if request.is_json:
            assert request.body is not None  # read it now, for the record
        if fault.gate:
            fault.gate.wait()
        if fault.body is not None:
            return Reply(fault.status or 200, fault.body, fault.headers or {})
        if fault.status:
            return self.error(Refusal(fault.status, fault.message, fault.headers))
        try:
            reply = self.dispatch(request)
        except Refusal as refusal:
            reply = self.error(refusal)
        except ConnectionError:
            raise
        except Exception:
            self.problems.append(traceback.format_exc())
            return self.error(Refusal(500, "the mock has crashed"))
        reply = reply if isinstance(reply, Reply) else Reply(200, reply)
        if request.template and (spec := self.spec_for(request)):
            answer = reply.body if isinstance(reply.body, dict | list) else None
            self.problems += [
                f"{request.method} {request.path}: {p}"
                for p in spec.check(request, self.status_in_spec(request, reply.status), answer)
            ]
        return reply
