"""ports/:port/url."""

import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
import websocket
from harness.client import fails
from harness.procs import PATIENCE_S, until
from harness.scripted import FEATURES

ECHO_WEBSOCKET = """
import base64, hashlib, re, socket
link = socket.create_server(("::1", 9000), family=socket.AF_INET6).accept()[0]
key = re.search(rb"Key: (\\S+)", link.recv(4096))[1] + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
proof = base64.b64encode(hashlib.sha1(key).digest())
link.sendall(b"HTTP/1.1 101 OK\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\n")
link.sendall(b"Sec-WebSocket-Accept: %s\\r\\n\\r\\n" % proof)
while frame := link.recv(4096):
    text = bytes(byte ^ frame[2 + i % 4] for i, byte in enumerate(frame[6:]))
    link.sendall(bytes([0x81, len(text)]) + text)
"""


def fetch(endpoint, path="/", headers=None):
    link = HTTPConnection(urlsplit(endpoint["url"]).netloc, timeout=PATIENCE_S)
    link.request("GET", path, headers=endpoint["headers"] if headers is None else headers)
    with link.getresponse() as response:
        return response.status, response.read()


def serve_files(box, port):
    box.sh(f"python3 -m http.server {port} > /dev/null 2>&1 &")
    endpoint = box.get(f"/ports/{port}/url")
    until(lambda: fetch(endpoint)[0] == 200)
    return endpoint


@pytest.mark.each_user
def test_the_url_reaches_a_server_and_outlives_the_engine(abx, box):
    content = bytes(range(256)) * 40000
    box.write("big", content)
    endpoint = serve_files(box, 80)
    assert endpoint["url"].startswith("http://127.0.0.1:")
    assert [endpoint[key] for key in ("provider_id", "sandbox_id", "port", "authentication_audience", "path_mode")] == [
        *("local", box.id, 80, "gateway", "prefix")
    ]
    assert box.get("/ports/80/url") == endpoint
    abx.stop()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: fetch(endpoint, "/big"), range(8))) == {(200, content)}


def test_only_this_sandbox_s_secret_passes(api, box):
    endpoint = serve_files(box, 8000)
    [(name, secret)] = endpoint["headers"].items()
    assert fetch(endpoint, headers={name.lower(): secret})[0] == 200
    for headers in (
        {},
        {name: ""},
        {name: secret[:-1]},
        {name: secret + "a"},
        api.create().get("/ports/8000/url")["headers"],
    ):
        assert fetch(endpoint, headers=headers)[0] == 401


def test_a_websocket_passes_to_a_server_on_ipv6(box):
    box.write("echo.py", ECHO_WEBSOCKET.encode())
    box.sh("python3 echo.py > /dev/null 2>&1 & until grep -q :2328 /proc/net/tcp6; do sleep .02; done")
    endpoint = box.get("/ports/9000/url")
    link = websocket.create_connection(endpoint["url"].replace("http", "ws"), PATIENCE_S, header=endpoint["headers"])
    for text in "one", "two":
        link.send(text)
        assert link.recv() == text
    link.shutdown()


def test_the_gate_says_why_nothing_answers_and_ends_with_the_sandbox(box):
    endpoint = box.get("/ports/8000/url")
    assert fetch(endpoint) == (502, b"nothing in the sandbox listens on port 8000\n")
    box.post("/pause")
    assert fetch(endpoint)[0] == 503
    box.delete()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(endpoint["url"]).port))


@pytest.mark.parametrize("port", ["0", "65536", "http"])
def test_a_bad_port_is_refused(box, port):
    with fails("E8002", '"port"', status=400):
        box.get(f"/ports/{port}/url")


def test_a_plain_plugin_s_answer_is_completed_or_refused(abx, api):
    plugin = abx.install(features=[*FEATURES, "ports.url"])
    box = plugin.api.create()
    plugin.on("ports.url", "result = {'url': 'https://box.test/p'}")
    assert box.get("/ports/81/url") == {
        **{"url": "https://box.test/p", "headers": {}, "provider_id": "demo", "sandbox_id": box.id, "port": 81},
        **{"authentication_audience": "gateway", "path_mode": "prefix"},
    }
    for bad in (
        {"url": ""},
        {"url": "ftp://a"},
        {"url": "http://u:p@a"},
        {"url": "http://a", "headers": {"cookie": "c"}},
    ):
        plugin.on("ports.url", f"result = {bad}")
        with fails("E8020"):
            box.get("/ports/81/url")
