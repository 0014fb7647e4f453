"""The E2B gateway's files and terminals for another user than the sandbox's default."""

import json
import os
import random
import socket
import struct
import time

import pytest
from harness import procs
from harness.gateway import FILES, FORM, PROCESS, SIZE, b64, part, serve

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="a local sandbox has a second user only under root")


@pytest.fixture
def box(abx, api):
    process, door = serve(abx, "--provider", "local")
    yield door.create()
    process.terminate()
    assert (process.wait(procs.PATIENCE_S), process.stderr.read()) == (0, "")


@pytest.fixture
def root(box):
    return box.acting_as("root")


def begin(door, target, length, body):
    sock = socket.create_connection(("127.0.0.1", door.port))
    headers = "".join(f"{name}: {value}\r\n" for name, value in door.headers.items())
    head = f"POST {target} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n{headers}\r\n"
    sock.sendall(head.encode() + body)
    return sock


def test_contents(box, root):
    files = {"empty": b"", "-d/é $(x)'": b"\0a\0", "big": random.randbytes(5 * procs.MIB)}
    status, written = root.call("POST", "/files", b"".join(part(*file) for file in files.items()) + b"--edge--", FORM)
    assert (status, [entry["path"] for entry in written]) == (200, [f"/root/{name}" for name in files])
    assert {name: box.call("GET", "/files", path=name, username="root")[1] for name in files} == files
    assert box.call("POST", "/files", b"x", path="mine")[1][0]["path"] == "/home/user/mine"

    root.sh("touch /etc/secret; chmod 600 /etc/secret")
    assert root.call("POST", "/files", b"x", path="/etc/secret")[0] == 200
    assert [each.call("GET", "/files", path="/etc/secret")[0] for each in (box, root)] == [403, 200]
    assert [root.call("GET", "/files", path=path)[0] for path in ("absent", "/tmp")] == [404, 400]
    for content in b"x", files["big"]:
        assert [root.call("POST", "/files", content, path=path)[0] for path in ("/usr/a", "-d")] == [403, 400]
    assert "cannot be mapped" in box.call("GET", "/files", path="a", username="absent")[1]["message"]
    procs.until(lambda: root.sh("ls -A") == "-d\nbig\nempty\n")


def test_entries_are_those_that_the_default_user_sees(box, root):
    assert [root.unary(FILES + "MakeDir", path="/opt/d/e")[0] for _ in range(2)] == [200, 409]
    root.sh("cd /opt/d; echo x >e/f; touch b 'a: b'; ln -s b link; chown user b; touch -hd @9 * e/f")
    listings = [each.unary(FILES + "ListDir", path="/opt/d", depth=2)[1]["entries"] for each in (box, root)]
    assert listings[0] == listings[1] and [entry["owner"] for entry in listings[1][:2]] == ["root", "user"]
    assert root.unary(FILES + "Move", source="/opt/d", destination="new/d")[1]["entry"]["path"] == "/root/new/d"
    assert [root.unary(FILES + "Remove", path=path)[0] for path in ("new", "new", "/", "~")] == [200, 200, 400, 400]
    assert [root.unary(FILES + verb, path="new")[0] for verb in ("Stat", "ListDir")] == [404, 404]


def test_a_watch_sees_an_upload_but_not_its_draft(root):
    stream = root.stream(FILES + "WatchDir", path="/tmp")
    assert next(stream) == {"start": {}}
    root.call("POST", "/files", b"x", path="/tmp/a")
    expected = [{"type": f"EVENT_TYPE_{kind}", "name": "a"} for kind in ("CREATE", "WRITE")]
    assert [next(stream)["filesystem"] for _ in expected] == expected
    assert root.unary(FILES + "Stat", path="/tmp/a/below")[0] == 404


def test_a_broken_upload_leaves_only_the_old_file(root):
    root.sh("printf old >a")
    assert root.call("POST", "/files", part("a", b"new" * 99), FORM)[0] == 400
    with begin(root, "/files?path=a", 9, b"new"):
        procs.until(lambda: root.sh("cat .abx-upload-* || true") == "new")
    procs.until(lambda: root.sh("ls -A; cat a") == "a\nold")
    assert root.unary(PROCESS + "List")[1] == {"processes": []}


def test_a_hang_up_at_any_moment_leaves_nothing(box, root):
    text = json.dumps({"process": {"cmd": "true"}, "pty": SIZE}).encode()
    terminal = struct.pack(">BI", 0, len(text)) + text
    root.call("POST", "/files", b"old", path="/tmp/a")
    for step in range(40):
        with begin(root, "/files?path=/tmp/a", 9, b"new"), begin(box, PROCESS + "Start", len(terminal), terminal):
            time.sleep(step / 4000)
    procs.until(lambda: root.sh("ls -A /tmp; cat /tmp/a") == "a\nold")
    procs.until(lambda: root.unary(PROCESS + "List")[1] == {"processes": []})


def test_a_terminal(root):
    odd = "'$(echo a)\""
    script = """stty -echo size; printf '%s|' "$(id -un)" "$PWD" "$A"; read a
        trap 'exit 4' INT; stty size; while :; do sleep 0.1; done"""
    first = root.start(script, process={"envs": {"A": odd}, "cwd": "~"}, pty=SIZE, stdin=False)
    assert first.await_output(b'"|', "pty").output("pty").decode() == f"17 91\r\nroot|/root|{odd}|"
    first.close()
    selected = {"process": {"pid": first.pid}}
    second = root.stream(PROCESS + "Connect", **selected)
    assert root.unary(PROCESS + "Update", pty={"size": {"cols": 50, "rows": 5}}, **selected)[0] == 200
    root.unary(PROCESS + "SendInput", input={"pty": b64(b"\n")}, **selected)
    second.await_output(b"5 50\r\n", "pty")
    root.unary(PROCESS + "SendInput", input={"pty": b64(b"\3")}, **selected)
    assert second.finish() == 4
