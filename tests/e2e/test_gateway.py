"""The E2B gateway on the wire: what no SDK shows, and what must also run under the sanitizers."""

import base64
import gzip
import hashlib
import json
import random
import re
import signal
import socket
import subprocess
import time
from dataclasses import replace
from http.client import IncompleteRead
from pathlib import Path
from urllib.parse import quote

import pytest
from harness import procs
from harness.gateway import FILES, FORM, PROCESS, SIZE, b64, part, serve

MIB = procs.MIB


@pytest.fixture
def served(abx, api):
    process, door = serve(abx, "--provider", "local")
    yield process, door
    process.terminate()
    assert (process.wait(procs.PATIENCE_S), process.stderr.read()) == (0, "")


@pytest.fixture
def door(served):
    return served[1]


@pytest.fixture
def box(door):
    return door.create()


def engine_connections(api):
    """The local ports of the open connections to the engine."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return {row[1] for row in rows if row[2].endswith(f":{api.record['port']:04X}") and row[3] == "01"}


def test_serve_prints_three_variables_for_a_shell(abx):
    process = abx.popen("e2b", "serve", "--provider", "local", text=True)
    lines = "".join(process.stdout.readline() for _ in range(3))
    pattern = (
        r"export E2B_API_URL=(http://127.0.0.1:(\d+))\nexport E2B_SANDBOX_URL=\1\nexport E2B_API_KEY=e2b_[0-9a-f]{40}\n"
    )
    taken = abx.cli("e2b", "serve", "--provider", "local", "--port", re.fullmatch(pattern, lines)[2])
    assert taken.returncode == 1 and "cannot listen" in taken.stderr


def test_run_gives_the_programs_status_and_outlasts_its_clean_up(abx):
    run = ["e2b", "run", "--provider", "local", "--"]
    done = abx.cli(
        *run, "sh", "-c", "echo $no_proxy; exit 7", env={"http_proxy": "http://127.0.0.1:1", "no_proxy": "a"}
    )
    assert (done.returncode, done.stdout) == (7, "a,127.0.0.1\n")
    assert abx.cli(*run, "no-such-program").returncode == 127
    script = """if True:
        import os, signal, urllib.request as web
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        print("ready", flush=True)
        signal.sigwait([signal.SIGTERM])
        key = {"X-API-Key": os.environ["E2B_API_KEY"]}
        print(web.urlopen(web.Request(os.environ["E2B_API_URL"] + "/sandboxes", headers=key)).read())"""
    process = abx.popen(*run, "python3", "-c", script, text=True, stderr=subprocess.STDOUT)
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert (process.stdout.read(), process.wait()) == ("b'[]'\n", 0)


def test_guards(door, box):
    other = door.create()
    routes = [("POST", PROCESS + "List"), ("GET", "/files"), ("POST", "/execute"), ("GET", "/contexts")]
    routes += [("POST", PROCESS + "Start"), ("GET", "/health"), ("GET", "/unknown")]
    for method, path in routes:
        for wrong in None, other.headers["X-Access-Token"], door.headers["X-API-Key"]:
            assert box.call(method, path, None, {"X-Access-Token": wrong})[0] == 401, path
    for wrong in None, "e2b_" + "0" * 40, box.headers["X-Access-Token"]:
        assert box.call("GET", "/sandboxes", None, {"X-API-Key": wrong})[0] == 401
    for page in {"Origin": "http://127.0.0.1"}, {"Host": "rebound.test"}:
        assert door.call("GET", "/sandboxes", None, page)[0] == box.call("GET", "/health", None, page)[0] == 401
    assert (door.call("GET", "/sandboxes")[0], box.call("GET", "/health")[0]) == (200, 204)


def test_a_signed_url_opens_one_file_of_one_sandbox(door, box):
    box.sh("echo mine > a; echo more > b")
    door.create().sh("echo other > a")

    def get(path, claim, **query):
        digest = hashlib.sha256(claim.format(box.headers["X-Access-Token"]).encode()).digest()
        return replace(box, headers={}).call("GET", "/files", path=path, signature=f"v1_{b64(digest)[:-1]}", **query)

    later = int(time.time()) + 999
    assert get("a", "a:read::{}") == get("a", f"a:read::{{}}:{later}", signature_expiration=later) == (200, b"mine\n")
    assert get("b", "a:read::{}")[0] == get("a", "a:write::{}")[0] == get("a", "a:read::{}:1")[0] == 401
    assert get("a", "a:read::{}:1", signature_expiration=1)[1]["message"] == "signature is already expired"


def test_what_is_not_implemented_says_so_and_does_nothing(door, box):
    wishes = [{"autoPause": True}, {"network": {"denyOut": ["0.0.0.0/0"]}}, {"volumeMounts": [{}]}]
    answers = [door.call("POST", "/sandboxes", {"templateID": "base", **wish}) for wish in wishes] + [
        door.call("GET", f"/sandboxes/{box.id}/metrics"),
        door.call("POST", "/v3/templates", {}),
        door.call("POST", f"/sandboxes/{box.id}/pause", {"memory": False}),
        box.unary(PROCESS + "StreamInput"),
        box.call("GET", "/health", None, {"E2b-Sandbox-Port": "8000"}),
        box.call("POST", "/files", b"x", {"X-Metadata-a": "b"}, path="a"),
    ]
    for status, error in answers:
        assert status == 501 and "does not implement" in error["message"]
    assert (len(door.call("GET", "/sandboxes")[1]), box.sh("ls")) == (1, "")
    assert box.call("POST", "/files", b"x", path="a", username="user")[0] == 200


def test_bad_input_names_its_cause(door, box):
    for (status, error), cause in [
        (door.call("POST", "/sandboxes", {}), "templateID"),
        (door.call("POST", "/sandboxes", b"{"), "the body"),
        (door.call("GET", "/v2/sandboxes", state="asleep"), "state"),
        (door.call("GET", "/v2/sandboxes", metadata="key"), "metadata"),
        (door.call("GET", "/v2/sandboxes", nextToken="?"), "nextToken"),
        (box.call("POST", PROCESS + "List", {}, {"Authorization": "Basic ?"}), "Authorization"),
        (box.call("POST", "/files", b"", {"Content-Type": "multipart/form-data"}), "boundary"),
        (box.call("POST", "/files", b"--edge--", FORM), "no part"),
        (box.call("GET", "/files", path="/tmp"), "directory"),
        (box.call("POST", "/files", b"text", {"Content-Encoding": "gzip"}, path="a"), "gzip"),
    ]:
        assert status == 400 and cause in error["message"]
    assert b"envelope" in box.call("POST", PROCESS + "Start", b"{}")[1]
    assert box.call("POST", PROCESS + "List", b" " * (17 * MIB))[0] == 413
    assert door.call("POST", "/sandboxes", {"templateID": "absent"})[0] == 404
    assert box.start("true", process={"cwd": "/absent"}, pty=SIZE).finish() == "invalid_argument"


def test_the_life_of_a_sandbox_in_v1(door, api):
    status, sandbox = door.call("POST", "/sandboxes", {"templateID": "base", "timeout": 100})
    box, route = door.enter(sandbox), f"/sandboxes/{sandbox['sandboxID']}"

    def lifetime():
        return round(api.sandbox(box.id).get()["timeout"], -2)

    assert (status, lifetime()) == (201, 100)
    assert (door.call("POST", f"{route}/refreshes", {"duration": 500})[0], lifetime()) == (204, 500)
    assert (door.call("POST", f"{route}/connect", {"timeout": 9})[0], lifetime()) == (200, 500)
    assert [door.call("POST", f"{route}/{verb}")[0] for verb in ("resume", "pause", "pause")] == [409, 204, 409]
    assert (box.call("GET", "/health")[0], door.call("GET", "/sandboxes")[1], lifetime()) == (502, [], 86400)
    assert (door.call("POST", f"{route}/resume", {"timeout": 200})[0], lifetime()) == (201, 200)

    command = box.start("echo up; sleep 99").await_output(b"up")
    assert [door.call("DELETE", route)[0] for _ in range(2)] == [204, 404]
    with pytest.raises(IncompleteRead):
        command.response.read()
    assert box.call("GET", "/health")[0] == box.unary(PROCESS + "List")[0] == 502


def test_pages_do_not_shift_when_sandboxes_go(door):
    key, value = "a b", "c=d&é%41"
    ids = {door.create(metadata={key: value}).id for _ in range(5)}
    door.create(metadata={key: "other"})
    query, seen = {"limit": 2, "metadata": quote(f"{quote(key)}={quote(value)}", safe="=")}, []
    while True:
        with door.send("GET", "/v2/sandboxes", **query) as response:
            seen += json.load(response)
        door.call("DELETE", f"/sandboxes/{seen[-1]['sandboxID']}")
        if not (token := response.headers["X-Next-Token"]):
            break
        query["nextToken"] = token
    assert sorted(sandbox["sandboxID"] for sandbox in seen) == sorted(ids)
    assert seen == sorted(seen, key=lambda sandbox: (sandbox["startedAt"], sandbox["sandboxID"]), reverse=True)


def test_a_request_can_close_the_network(abx, api):
    plugin = abx.install(tables="[config.fields.network]\n[config.fields.allow]")
    _, door = serve(abx, "--provider", "demo", "--network", "internet", "--allow", "10.0.0.1")
    for internet, config in (True, {"network": "internet", "allow": "10.0.0.1"}), (False, {"network": "none"}):
        door.create(allow_internet_access=internet)
        assert {key: value for key, value in plugin.params("initialize")["config"].items() if value} == config


def test_a_command_by_its_tag_with_exact_bytes(box):
    data = bytes(range(256)) * 999
    command = box.start("cat; echo $A >&2; exit 3", tag="mine", process={"envs": {"A": "b"}})
    pid, tagged = command.pid, {"process": {"tag": "mine"}}
    [listed] = box.unary(PROCESS + "List")[1]["processes"]
    assert (listed["pid"], listed["tag"], listed["config"]["envs"]) == (pid, "mine", {"A": "b"})
    finished = procs.background(command.finish)
    assert box.unary(PROCESS + "SendInput", input={"stdin": b64(data)}, **tagged) == (200, {})
    assert box.unary(PROCESS + "CloseStdin", **tagged) == (200, {})
    assert (finished.result(), command.output(), command.output("stderr")) == (3, data, b"b\n")
    assert box.unary(PROCESS + "SendSignal", signal="SIGNAL_SIGKILL", **tagged)[1]["code"] == "not_found"


@pytest.mark.parametrize("kind", [{}, {"pty": SIZE}], ids=["command", "terminal"])
def test_silence_is_filled_and_a_deadline_kills(box, kind):
    command = box.start("exec sleep 99", {"Connect-Timeout-Ms": "2000", "Keepalive-Ping-Interval": "1"}, **kind)
    assert command.finish() == "deadline_exceeded"
    assert {"keepalive": {}} in command.seen
    procs.until(lambda: box.unary(PROCESS + "List")[1] == {"processes": []})


def test_connecting_again_goes_on_where_the_reader_left_off(box):
    first = box.start("echo one; read a; echo two").await_output(b"one\n")
    first.close()
    second = box.stream(PROCESS + "Connect", process={"pid": first.pid})
    box.unary(PROCESS + "CloseStdin", process={"pid": second.pid})
    assert (second.finish(), second.output()) == (0, b"two\n")


def test_a_terminal_outlives_its_readers_and_takes_text_as_text(box):
    odd = "'$(echo a)\n\""
    script = 'stty -echo size; printf "%s|" $$ "$PWD" "$A"; read a; stty size; head -c 3000000 /dev/zero; exit 4'
    first = box.start(script, process={"envs": {"A": odd}, "cwd": "/tmp"}, pty=SIZE)
    selected = {"process": {"pid": first.pid}}
    assert (
        first.await_output(b'"|', "pty").output("pty").decode().replace("\r", "") == f"17 91\n{first.pid}|/tmp|{odd}|"
    )
    first.close()
    readers = [box.stream(PROCESS + "Connect", **selected) for _ in range(2)]
    box.unary(PROCESS + "Update", pty={"size": {"cols": 50, "rows": 5}}, **selected)
    box.unary(PROCESS + "SendInput", input={"pty": b64(b"\n")}, **selected)
    for reader, finished in [(reader, procs.background(reader.finish)) for reader in readers]:
        assert (finished.result(), reader.output("pty")) == (4, b"5 50\r\n" + bytes(3000000))
    assert box.sh("ls -A /tmp") == ""


def test_multipart_in_any_pieces(box):
    dice = random.Random(1)
    near_misses = [b"\r\n--edg", b"\r\n-", b"--edge", b"\r", b"\r\n\r\n", b"\0", b"x" * 70000]
    files = {f"d/{n}": b".".join(dice.choices(near_misses, k=n)) for n in range(12)}
    body = b"preamble\r\n" + part("ignored", b"x", name="other") + b"".join(part(*file) for file in files.items())
    body += part("q%22;\\\\é", b"odd") + b"--edge--\r\n"
    files['q";\\é'] = b"odd"
    cuts = sorted({0, len(body), *range(300), *dice.sample(range(len(body)), 300)})
    status, written = box.call("POST", "/files", (body[a:b] for a, b in zip(cuts, cuts[1:], strict=False)), FORM)
    assert (status, [entry["path"] for entry in written]) == (200, [f"/home/user/{name}" for name in files])
    assert {name: box.call("GET", "/files", path=name)[1] for name in files} == files


def test_of_many_files_the_last_with_a_name_wins_and_a_failure_is_told(box):
    dice = random.Random(3)
    files = [(f"{dice.randrange(3)}/{dice.randrange(5)}", dice.randbytes(dice.choice([0, 9, MIB]))) for _ in range(60)]
    status, written = box.call("POST", "/files", b"".join(part(*file) for file in files) + b"--edge--", FORM)
    assert (status, [entry["path"] for entry in written]) == (200, [f"/home/user/{name}" for name, _ in files])
    assert {name: box.call("GET", "/files", path=name)[1] for name in dict(files)} == dict(files)
    for more in 0, 20:
        body = part(f"first{more}", b"x") + part("/usr/a", b"x") + part("b", b"x") * more + b"--edge--"
        status, error = box.call("POST", "/files", body, FORM)
        assert (status, "/usr/a" in error["message"], box.sh(f"cat first{more}")) == (403, True, "x")


def test_a_file_is_sent_before_the_one_ahead_is_stored(abx, api):
    plugin = abx.install(extensions=["concurrent"])
    box = serve(abx, "--provider", "demo")[1].create()
    plugin.on("files.write", "hold(); result = {}")
    answer = procs.background(lambda: box.call("POST", "/files", part("/a", b"") + part("/b", b"") + b"--edge--", FORM))
    plugin.await_call("files.write", 2)
    plugin.release()
    assert answer.result()[0] == 200


def test_a_broken_upload_leaves_the_old_file(box, api):
    packed = {"Content-Encoding": "gzip"}
    assert box.call("POST", "/files", gzip.compress(b"o") + gzip.compress(b"ld"), packed, path="a")[0] == 200
    assert box.call("POST", "/files", gzip.compress(b"new")[:-2], packed, path="a")[0] == 400
    assert box.call("POST", "/files", part("a", b"new" * 99), FORM)[0] == 400
    with socket.create_connection(("127.0.0.1", box.port)) as sock:
        headers = "".join(f"{name}: {value}\r\n" for name, value in box.headers.items())
        sock.sendall(f"POST /files?path=a HTTP/1.1\r\nHost: localhost\r\nContent-Length: {99 * MIB}\r\n".encode())
        sock.sendall(f"{headers}\r\n".encode() + bytes(32 * MIB))
    procs.until(lambda: box.sh("ls -A") == "a\n")
    assert box.call("GET", "/files", path="a") == (200, b"old")


def test_bodies_stream_in_constant_memory(served, box):
    block = random.Random(2).randbytes(MIB)
    before = procs.peak_memory(served[0].pid)
    assert box.call("POST", "/files", iter([part("big", b"")[:-2], *[block] * 96, b"\r\n--edge--"]), FORM)[0] == 200
    stalled = box.start("cat big; touch done"), box.start("cat big; touch done", pty=SIZE)
    with box.send("GET", "/files", path="big") as download:
        procs.settled(lambda: procs.peak_memory(served[0].pid))
        assert box.sh("ls") == "big\n"
        assert (download.length, download.read() == block * 96) == (96 * MIB, True)
    for stream in stalled:
        stream.close()
    assert procs.peak_memory(served[0].pid) - before < 32 * MIB


def test_a_long_listing_with_names_that_look_like_json(box):
    names = [f'{n:04}}},{{"name":"\\' for n in range(3000)]
    box.sh(r"""mkdir empty; seq -f '%04g},{"name":"\' 0 2999 | xargs -d '\n' touch""")
    assert [entry["name"] for entry in box.unary(FILES + "ListDir", path="~")[1]["entries"]] == [*names, "empty"]
    assert box.unary(FILES + "ListDir", path="empty") == (200, {"entries": []})


def test_watching_in_both_forms(box):
    box.sh("mkdir -p w/sub; touch file")
    assert box.stream(FILES + "WatchDir", path="file").finish() == "invalid_argument"
    stream = box.stream(FILES + "WatchDir", path="w", recursive=True)
    assert next(stream) == {"start": {}}
    watcher = box.unary(FILES + "CreateWatcher", path="~/w/", recursive=True)[1]
    box.call("POST", "/files", b"x", path="w/sub/a")
    box.sh("mv w/sub/a w/b; rm w/b")
    changes = [("CREATE", "sub/a"), ("WRITE", "sub/a"), ("RENAME", "sub/a"), ("CREATE", "b"), ("REMOVE", "b")]
    expected, polled = [{"type": f"EVENT_TYPE_{kind}", "name": name} for kind, name in changes], []
    assert [next(stream)["filesystem"] for _ in expected] == expected
    procs.until(lambda: polled.extend(box.unary(FILES + "GetWatcherEvents", **watcher)[1]["events"]) or polled[4:])
    assert polled == expected
    assert [box.unary(FILES + "RemoveWatcher", **watcher)[0] for _ in range(2)] == [200, 404]
    assert box.unary(FILES + "CreateWatcher", path=".")[0] == 200  # and is left for the gateway's exit


def test_connections_to_the_engine_are_kept_and_a_hang_up_reaches_it(api, box):
    box.sh("true")
    kept = engine_connections(api)
    for _ in range(5):
        box.call("POST", "/files", b"x", path="a")
        assert (box.sh("cat a"), box.call("GET", "/files", path="b")[0]) == ("x", 404)
    assert engine_connections(api) == kept != set()
    box.stream(FILES + "WatchDir", path=".").close()
    procs.until(lambda: engine_connections(api) < kept)


@pytest.mark.parametrize("signum", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_it_survives_the_engine(abx, door, box, signum):
    abx.stop(signum)
    assert box.call("POST", "/files", b"kept\n", path="a")[0] == 200
    command = box.start("cat a; read b; echo after").await_output(b"kept\n")
    abx.stop(signal.SIGKILL)
    assert box.unary(PROCESS + "CloseStdin", process={"pid": command.pid})[0] == 200
    assert (command.finish(), command.output()) == (0, b"kept\nafter\n")


def test_it_lets_the_engine_idle_out_and_starts_the_next(abx):
    engine = abx.start("--idle-timeout", "1")
    box = serve(abx, "--provider", "local")[1].create()
    assert engine.wait(procs.PATIENCE_S) == 0
    assert box.sh("echo again") == "again\n"


def test_the_interpreters_lines(box):
    code = "print('out', end='')\nclass A:\n def _repr_png_(self): return b'image'\n __repr__ = lambda _: 'a'\nA()"
    count, output, result, end = box.execute(code)
    assert (count["execution_count"], output["text"], end) == (1, "out", {"type": "end_of_execution"})
    assert (result["text"], base64.b64decode(result["png"]), result["is_main_result"]) == ("a", b"image", True)
    assert box.execute("1 / 0")[1]["name"] == "ZeroDivisionError"
    assert box.execute("(exit 3)", language="bash")[1]["value"] == "3"
    assert box.execute("import os; os._exit(1)")[-2]["name"] == "UnexpectedEndOfExecution"
    assert box.call("POST", "/execute", {"code": "1", "context_id": "absent"})[0] == 404
    assert box.call("POST", "/contexts", {"cwd": "/absent"})[0] == 400
    assert {context["id"] for context in box.call("GET", "/contexts")[1]} == {"default-python", "default-bash"}


def test_show_and_display_finish_a_figure_as_in_a_notebook(box):
    if box.execute("import matplotlib.pyplot as plt")[1]["type"] == "error":
        pytest.skip("python3-matplotlib is not installed")
    code = """plt.rc("figure", figsize=(1, 1))
plt.plot([1]); plt.show(); plt.close()
plt.plot([2]); plt.show()
plt.plot([3]); display(plt.gcf(), 'text'); plt.close("all")
len(plt.plot([4])[0].axes.lines)"""
    lines = box.execute(code)
    assert "".join(line["text"] for line in lines if line["type"] == "stdout") == "'text'\n"
    value, *figures = (line for line in lines if line["type"] == "result")
    assert (value["text"], len({figure["png"] for figure in figures})) == ("1", 4)


def test_a_plain_provider(abx, plugin):
    _, door = serve(abx, "--provider", "demo")
    box = door.create()
    assert box.sh("echo hi") == "hi\n"
    assert box.call("POST", "/execute", {"code": "1"})[0] == 501
