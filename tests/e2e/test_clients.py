"""Clients that stall, drip, never read or hang up cost bounded memory and nobody else's time; many leave no trace."""

import json
import random
import signal
import socket
from http.client import HTTPConnection

from harness import procs
from harness.abx import is_sanitized
from harness.faults import at_rest, size
from harness.procs import MIB


def raw_request(box, method, path, body=b""):
    headers = "".join(f"{name}: {value}\r\n" for name, value in box.headers({"Content-Length": len(body)}).items())
    return f"{method} {box.base}{path} HTTP/1.1\r\n{headers}\r\n".encode() + body


def connect(api):
    return socket.create_connection(("127.0.0.1", api.record["port"]), procs.PATIENCE_S)


def resident(pid):
    return int(procs.status(pid)["VmRSS"].split()[0]) * 1024


def test_a_hang_up_at_any_byte_changes_nothing(abx, api):
    before, box, rng = at_rest(abx), api.create(), random.Random(0)
    box.write("file", b"old")
    box.write("large", bytes(MIB))
    upload = raw_request(box, "PUT", "/files/content?path=file", b"new contents")
    run = raw_request(box, "POST", "/commands/run", b'{"cmd": "rm file"}')
    for request in upload, run:
        cuts = range(len(request))
        for cut in size([*rng.sample(cuts, 20), *cuts[-20:]], cuts):
            with connect(api) as client:
                client.sendall(request[:cut])
    stream = raw_request(box, "POST", "/commands/stream", b'{"cmd": "seq 1000"}')
    for request in stream, raw_request(box, "GET", "/files/content?path=large"):
        for cut in size(rng.sample(range(400), 20), range(400)):
            with connect(api) as client:
                client.sendall(request)
                client.recv(cut, socket.MSG_WAITALL)
    assert box.read("file") == b"old"
    procs.until(lambda: box.names("/home/user") == ["file", "large"])
    box.delete()
    assert at_rest(abx) == before


def test_those_who_drip_or_never_read_hold_up_nobody(abx, api):
    box, engine = api.create(), abx.engine_pid()
    box.sh("truncate -s 1G large")
    before = resident(engine)
    flood = raw_request(box, "POST", "/commands/stream", b'{"cmd": "yes", "timeout": 0}')
    download = raw_request(box, "GET", "/files/content?path=large")
    upload = raw_request(box, "PUT", "/files/content?path=dripped", b"drop by drop")
    deaf = [connect(api) for _ in range(20)]
    for client, request in zip(deaf, [flood, download] * 10, strict=True):
        client.sendall(request)
    with connect(api) as dripping:
        for index in range(len(upload)):
            dripping.sendall(upload[index : index + 1])
            if index % 10 == 0:
                assert box.sh("echo well") == "well\n"
        assert dripping.recv(12) == b"HTTP/1.1 200"
    assert box.read("dripped") == b"drop by drop"
    assert procs.settled(lambda: resident(engine)) - before < len(deaf) * 2 * MIB
    for client in deaf:
        client.close()


def test_a_soak_leaves_memory_and_descriptors_flat(abx, api):
    signal.alarm(size(300, 7200))
    at_rest(abx)
    box, rng = api.create(timeout=7200), random.Random(0)
    link, headers = HTTPConnection("127.0.0.1", api.record["port"], timeout=procs.PATIENCE_S), api.headers()
    box.write("file", b"contents")
    mix = {
        ("GET", "/v1/health", None, 200): 300,
        ("GET", "/v1/nowhere", None, 404): 100,
        ("GET", "/v1/sandboxes/absent", None, 404): 100,
        ("POST", f"{box.base}/timeout", '{"timeout": "soon"}', 400): 100,
        ("GET", box.base, None, 200): 300,
        ("GET", f"{box.base}/files/info?path=file", None, 200): 20,
        ("GET", f"{box.base}/files/content?path=file", None, 200): 20,
        ("PUT", f"{box.base}/files/content?path=file", "contents", 200): 20,
        ("POST", f"{box.base}/commands/run", '{"cmd": "true"}', 200): 15,
        ("POST", f"{box.base}/commands/stream", '{"cmd": "echo hi"}', 200): 15,
        ("GET", "/v1/metrics", None, 200): 9,
        ("POST", "/v1/sandboxes", "{}", 201): 1,
    }

    def soak(count):
        for method, path, body, status in rng.choices(list(mix), list(mix.values()), k=count):
            link.request(method, path, body, headers)
            response = link.getresponse()
            answer = response.read()
            assert response.status == status, answer
            if status == 201:
                api.sandbox(json.loads(answer)["sandbox_id"]).delete()
        box.sh("true")  # which leaves the engine with both of its spare pipes
        pids = [abx.engine_pid(), *procs.children(abx.engine_pid())]
        return procs.settled(lambda: [(len(procs.descriptors(pid)), resident(pid)) for pid in pids])

    early, late = soak(size(1000, 100_000)), soak(size(2000, 900_000))
    print(f"(descriptors, bytes) of the engine and the provider: {early}, then {late}")
    for (descriptors, memory), (descriptors_later, memory_later) in zip(early, late, strict=True):
        assert descriptors_later == descriptors
        assert memory_later - memory < (32 if is_sanitized(abx.prefix) else 1) * MIB  # ASan holds freed memory back
