"""What every request goes through: guards, routing, the body, and the check of each field."""

import json
from http.client import HTTPConnection, HTTPResponse

import pytest
from harness.client import connection_header, fails
from harness.procs import MIB


def test_every_guard_gives_the_same_refusal(api):
    token = api.record["token"]
    hosts = ["example.test", "localhost.example.test", "127.0.0.1.example.test", "127.0.0.1:x", "127.0.0.2", ""]
    credentials = [None, "Bearer ", token, f"bearer {token}", f"Bearer {token}x", f"Bearer {token[:-1]}"]
    refusals = []
    for name, values in {"Host": hosts, "Origin": ["http://localhost", ""], "Authorization": credentials}.items():
        for value in values:
            with fails("AuthenticationError", status=401) as error:
                api.call("POST", "/shutdown", None, {name: value})
            refusals.append(error)
    assert all(error == refusals[0] for error in refusals)
    assert token not in json.dumps(refusals)
    assert api.get("/health")


def test_each_loopback_name_passes(api):
    for host in "localhost", "localhost:1", "[::1]", "[::1]:8080", "127.0.0.1:65535":
        assert api.call("GET", "/health", None, {"Host": host})["pid"]


def test_guards_come_before_the_connection_and_that_before_routing(api):
    with fails("E1000"):
        api.call("GET", "/nowhere", None, {"Authorization": None, "X-Abx-Connection": "!"})
    for header in "!", connection_header([]), "bm90IGpzb24":
        with fails("ValueError", "X-Abx-Connection", status=400):
            api.call("GET", "/nowhere", None, {"X-Abx-Connection": header})


def test_an_unknown_route_is_404(api):
    for method, path in ("GET", "/health/"), ("POST", "/health"), ("PUT", "/sandboxes"), ("GET", "/sandboxes/a/b"):
        with fails("NotFound", status=404):
            api.call(method, path)


def test_a_connection_serves_on_after_errors(api):
    link = HTTPConnection("127.0.0.1", api.record["port"])
    link.connect()
    sock = link.sock
    for method, path, body, status in [("POST", "/sandboxes", "{", 400), ("GET", "/x", None, 404)] * 2:
        link.request(method, f"/v1{path}", body, api.headers())
        response = link.getresponse()
        assert (response.status, response.headers["Content-Type"]) == (status, "application/json")
        assert json.load(response)["error"].keys() == {"type", "code", "message", "suggestion", "docs_url"}
    assert link.sock is sock


def test_a_body_must_be_one_json_object(plugin):
    for body in b"{", b"[]", b"null", b"{} x", b'{"a":"\xff"}', b'{"a":' + b"[" * 100 + b"]" * 100 + b"}":
        with fails("ValueError", status=400):
            plugin.api.call("POST", "/sandboxes", body)
    assert not plugin.calls()
    for body in b"", b" \r\n", b'{"unknown": 1, "template": null}', iter([b'{"temp', b'late": "base"}']):
        assert plugin.api.call("POST", "/sandboxes", body)["info"]["template"] == "base"


def test_a_client_that_asks_first_need_not_send_a_huge_body(api):
    with api.begin("POST", "/sandboxes", {"Content-Length": 16 * MIB + 1, "Expect": "100-continue"}) as sock:
        response = HTTPResponse(sock)
        response.begin()
        assert (response.status, json.load(response)["error"]["type"]) == (413, "PayloadTooLarge")


def test_a_json_body_may_have_16_mib(plugin):
    assert plugin.api.call("POST", "/sandboxes", b"{}".ljust(16 * MIB))
    for body in b"{}".ljust(16 * MIB + 1), iter([b" " * MIB] * 17):
        with fails("PayloadTooLarge", "16 MiB", status=413):
            plugin.api.call("POST", "/sandboxes", body)


def test_broken_clients_do_not_hold_up_others(api):
    with api.begin("POST", "/sandboxes", {"Content-Length": 10}), api.begin("GET", "/health") as babbler:
        babbler.sendall(b"\0\xff not http\r\n\r\n")
        assert api.send("GET", "/health", None, {"X-Padding": "x" * 40000}).status == 431
        assert api.get("/health")["pid"]


BAD_BODIES = {
    "/sandboxes": [
        ({"timeout": 0}, "timeout"),
        ({"timeout": 86401}, "timeout"),
        ({"timeout": "60"}, "timeout"),
        ({"template": 7}, "template"),
        ({"envs": {"A": "x\0y"}}, "envs.A"),
        ({"envs": {"A\0B": "x"}}, "NUL"),
        ({"metadata": {"k": 1}}, "metadata.k"),
        ({"cpu": -1}, "cpu"),
        ({"memory": 1.5}, "memory"),
        ({"secure": "yes"}, "secure"),
        ({"request_timeout": 0}, "request_timeout"),
        ({"connection": "demo"}, "connection"),
        ({"connection": {"provider": 7}}, "provider"),
        ({"connection": {"provider_options": []}}, "provider_options"),
    ],
    "S/commands/run": [
        ({}, "cmd"),
        ({"cmd": "a\0b"}, "cmd"),
        ({"cmd": "echo 'a"}, "cmd"),
        ({"cmd": "a", "env": {"A=B": "x"}}, "env.A=B"),
        ({"cmd": "a", "timeout": -1}, "timeout"),
        ({"cmd": "a", "encoding": "hex"}, "encoding"),
    ],
    "S/commands/stream": [({"cmd": "a", "args": [1]}, "args[0]"), ({"cmd": "a", "cwd": []}, "cwd")],
    "S/timeout": [({}, "timeout"), ({"timeout": 86401}, "timeout")],
    "S/processes/1/signal": [({"signal": "TERM"}, "signal")],
    "S/processes/1/stdin": [({"data": "!", "encoding": "base64"}, "data")],
    "S/files/mkdir": [({}, "path"), ({"path": ""}, "path")],
    "S/files/move": [({"source": "a"}, "destination")],
}


@pytest.mark.parametrize("route", BAD_BODIES)
def test_a_bad_field_is_named_and_never_reaches_the_provider(plugin, route):
    box = plugin.api.create()
    before = plugin.calls()
    for body, field in BAD_BODIES[route]:
        with fails("ValueError", field, status=400):
            (box if route[0] == "S" else plugin.api).post(route.removeprefix("S"), **body)
    assert plugin.calls() == before


def test_a_bad_query_is_named(plugin):
    box = plugin.api.create()
    for method, route in ("GET", "/content"), ("PUT", "/content"), ("GET", "/info"), ("GET", "/exists"), ("DELETE", ""):
        for query in {}, {"path": ""}, {"path": "a\0b"}:
            with fails("ValueError", "path", status=400):
                box.call(method, f"/files{route}", **query)
    for depth in 0, 65, "deep":
        with fails("ValueError", "depth"):
            box.get("/files/list", depth=depth)
    with fails("ValueError", "mode"):
        box.write("a", b"", mode="999")
    with fails("ValueError", "limit"):
        plugin.api.ids(limit="many")


def test_paths_and_queries_are_decoded_once_after_matching(plugin):
    plugin.on("sandbox.connect", "result = params")
    assert not plugin.api.sandbox("a b+%41é").exists("/c d+%41&é")
    assert plugin.params("files.stat") == {"sandbox_id": "a b+%41é", "path": "/c d+%41&é"}
    with fails("ValueError", status=400):
        plugin.api.get("/sandboxes/a%00b")


def test_json_that_would_swell_in_memory_is_refused(abx, api):
    with fails("ValueError", "limit of 131072 objects", status=400):
        api.post("/sandboxes", x=[{}] * 500000)
    with fails("ValueError", "values", status=400):
        api.post("/sandboxes", x=[0] * 1100000)
    assert api.create(envs={"LIKE_JSON": '{\\",' * 20000}, x="[" * 100000).id
