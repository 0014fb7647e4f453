"""Providers that know only plain EPP/1 work unchanged."""

import base64
import json
import random

import pytest
from harness import procs
from harness.client import fails
from harness.procs import MIB, background, until
from harness.scripted import FEATURES

RUN_ONLY = ["sandbox.lifecycle", "exec.run"]
STREAM_ONLY = ["sandbox.lifecycle", "exec.stream"]


@pytest.mark.parametrize("extensions", [[], ["concurrent"]], ids=["serial", "concurrent"])
@pytest.mark.parametrize("contract", [False, True], ids=["plain", "contract"])
def test_a_whole_life(abx, api, contract, extensions):
    plugin = abx.install(contract=contract, extensions=extensions)
    box = plugin.api.create(metadata={"k": "v"})
    assert plugin.api.ids() == [box.id]
    assert (box.get()["metadata"], box.get("/running")) == ({"k": "v"}, {"running": True})
    assert box.sh("echo $A", env={"A": "é"}) == "é\n"
    content = random.Random(1).randbytes(300000)
    box.write("/a", content)
    assert box.read("/a") == content
    assert (box.names("/"), box.exists("/a"), box.exists("/b")) == (["a"], True, False)
    box.delete()
    assert plugin.api.ids() == []


def test_the_handshake_and_create_carry_every_member(plugin):
    assert plugin.api.send("POST", "/sandboxes").status == 201
    hello = plugin.params("initialize")
    assert hello.keys() >= {"protocol", "host", "provider_id", "config", "core", "locale", "data_dir"}
    assert (hello["protocol"], hello["provider_id"], hello["data_dir"]) == ("epp/1", "demo", str(plugin.data))
    unset = dict.fromkeys(["cpu", "memory", "disk", "gpu", "request_timeout"])
    assert plugin.params("sandbox.create") == {"template": "base", "timeout": 300, "metadata": {}, "envs": {}, **unset}
    plugin.api.using(provider_options={"account": "a", "token": "1234"}).create(secure=False, cpu=2)
    assert {"secure": False, "cpu": 2, "options": {"account": "a"}}.items() <= plugin.params("sandbox.create").items()


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"protocol": "epp/2"}, "E8013"),
        ({"operation_contract_version": 2}, "E8020"),
        ({"operations": None}, "E8020"),
        ({"operations": {"cli": [], "python": []}}, "E8020"),
    ],
)
def test_a_handshake_must_match_the_manifest(abx, api, change, code):
    plugin = abx.install(contract=True)
    plugin.on("initialize", f"result = usual() | {change}")
    with fails(code):
        plugin.api.ids()
    assert not plugin.calls("sandbox.list")


def test_an_undeclared_feature_is_501_before_any_provider_io(abx, api):
    plugin = abx.install(features=["sandbox.lifecycle"])
    body = {"cmd": "true", "timeout": 5, "path": "a", "source": "a", "destination": "b"}
    routes = {
        "POST": "timeout pause resume commands/run commands/stream processes/1/signal files/mkdir files/move",
        "GET": "processes processes/1/stream files/content files/archive files/list files/info files/exists",
        "PUT": "processes/1/stdin files/content files/archive",
        "DELETE": "processes/1 files",
    }
    for method, paths in routes.items():
        for path in paths.split():
            with fails("E8004", status=501):
                plugin.api.sandbox("s1").call(method, f"/{path}", body if method == "POST" else None, path="a")
    assert not plugin.data.exists() or not plugin.calls()


def test_the_handshake_can_only_narrow_the_manifest(abx, api):
    plugin = abx.install(features=[*RUN_ONLY, "files.rw"])
    plugin.on("initialize", f"result = usual() | {{'features': {RUN_ONLY}, 'extensions': ['exec.pipe']}}")
    box = plugin.api.create()
    with fails("E8004", "files.rw"):
        box.names("/")
    assert box.sh("echo hi") == "hi\n"
    assert not plugin.calls("exec.pipe")


NEEDS_AN_EXTENSION = {
    "closing stdin": lambda box: box.post("/processes/1/stdin", close=True),
    "binary stdin": lambda box: box.post("/processes/1/stdin", data="/w==", encoding="base64"),
    "file mode": lambda box: box.write("/a", b"", mode="600"),
    "archive": lambda box: box.read("/", "archive"),
    "replay": lambda box: box.attach(1),
}


@pytest.mark.parametrize("wish", NEEDS_AN_EXTENSION)
def test_what_needs_an_extension_is_refused_not_ignored(plugin, wish):
    plugin.on("process.stdin", "result = {}")
    box = plugin.api.create()
    with fails("E8004", status=501):
        NEEDS_AN_EXTENSION[wish](box)


def test_a_record_is_filled_out(plugin):
    times = {"created_at": "2026-10-14T20:00:00+08:00", "expires_at": "2026-10-14T12:05:00"}
    plugin.on("sandbox.create", f"result = dict(sandbox_id='s1', status='odd', metadata={{'n': 1}}, **{times})")
    record = plugin.api.post("/sandboxes")
    info = record.pop("info")
    assert record == {"sandbox_id": "s1", "provider": "demo", "url": "", "status": "running"}
    assert (info["started_at"], info["end_at"]) == ("2026-10-14T12:00:00.000Z", "2026-10-14T12:05:00.000Z")
    assert (info["timeout"], info["template"], info["region"], info["metadata"]) == (300, "", "", {"n": "1"})
    assert info["cpu_count"] is info["memory_mb"] is info["envd_url"] is None


def test_listing_follows_cursors_and_slices(plugin):
    script = """
        n = int(params.get("cursor", 0))
        result = {"sandboxes": [{"sandbox_id": f"s{n}", "status": "paused" if n % 2 else "running"}]}
        result |= {"next": str(n + 1)} if n < 5 else {}
    """
    plugin.on("sandbox.list", script)
    assert plugin.api.ids(limit=2, offset=1) == ["s1", "s2"]
    assert plugin.api.ids(status="paused") == ["s1", "s3", "s5"]


def test_listing_ends_though_the_cursor_never_does(plugin):
    plugin.on("sandbox.list", "result = {'sandboxes': [], 'next': 'again'}")
    assert plugin.api.send("GET", "/sandboxes").status in (200, 500)


def test_a_page_that_repeats_is_an_error_but_an_overlap_is_not(plugin):
    plugin.on("sandbox.list", "result = {'sandboxes': [{'sandbox_id': 's'}], 'next': 'again'}")
    with fails("E8020", "repeats"):
        plugin.api.ids()
    script = "result = {'sandboxes': [{'sandbox_id': 's'}], 'next': '' if 'cursor' in params else 'last'}"
    plugin.on("sandbox.list", script)
    assert plugin.api.ids() == ["s"]


def test_errors_keep_their_type_and_suggestion(plugin):
    box = plugin.api.create()
    for failure, kind, code, status in [
        ("-32000", "ProviderError", "E8000", 500),
        ("-32001", "AuthenticationError", "E1000", 401),
        ("-32002", "ProviderResourceNotFoundError", "E8005", 404),
        ("-32003", "ProviderFeatureNotSupportedError", "E8004", 501),
        ("-32004", "QuotaExceededError", "E2002", 429),
        ("-32005", "ProviderTimeoutError", "E8022", 500),
        ("-32006", "ProviderConfigError", "E8002", 400),
        ("-32601", "ProviderFeatureNotSupportedError", "E8004", 501),
        ("-32602", "ProviderProtocolError", "E8020", 500),
        ("-32002, sdk_code='E4001'", "FileNotFoundError_", "E4001", 404),
        ("-32000, abx_type='PermissionDeniedError'", "PermissionDeniedError", "E4002", 500),
    ]:
        plugin.on("files.read", f"raise Failure({failure}, suggestion='Try this.')")
        with fails(code, status=status) as error:
            box.read("/a")
        assert error["type"] == kind
        assert error["suggestion"] == "Try this." or failure == "-32601"


def test_a_backend_error_is_never_absent_or_not_running_or_ok(plugin):
    box = plugin.api.create()
    attempts = {"files.stat": lambda: box.exists("/a"), "sandbox.get": lambda: box.get("/running")}
    for method, attempt in {**attempts, "sandbox.kill": box.delete}.items():
        plugin.on(method, "raise Failure(-32000, 'backend down')")
        with fails("E8000", "backend down"):
            attempt()


def test_only_exec_run_may_leave_out_its_exit_code(abx, api):
    plugin = abx.install(features=RUN_ONLY)
    plugin.on("exec.run", "result = {'stdout': 'out'}")
    assert plugin.api.create().run("true")["exit_code"] == 0


@pytest.mark.parametrize("ending", ["", "exit_code=None"])
def test_a_stream_that_ends_without_a_code_is_no_success(plugin, ending):
    plugin.on("exec.start", f"result = {{'process_id': 9}}; notify('exec.exit', process_id=9, {ending})")
    with fails("E8020", "exit_code"):
        plugin.api.create().run("true")


def test_a_malformed_result_is_a_protocol_error(abx, api):
    plugin = abx.install(features=[*RUN_ONLY, "files.rw"])
    box = plugin.api.create()
    for method, result, attempt in [
        ("sandbox.create", {}, plugin.api.create),
        ("sandbox.create", 7, plugin.api.create),
        ("sandbox.list", {"sandboxes": [7]}, plugin.api.ids),
        ("exec.run", {"exit_code": "none"}, lambda: box.run("true")),
        ("exec.run", {"exit_code": None}, lambda: box.run("true")),
        ("files.read", {}, lambda: box.read("/a")),
        ("files.read", {"content_b64": "!"}, lambda: box.read("/a")),
        ("files.list", {"entries": 7}, lambda: box.names("/")),
    ]:
        plugin.on(method, f"result = {result}")
        with fails("E8020"):
            attempt()


@pytest.mark.parametrize("method", ["sandbox.create", "exec.start"])
def test_what_is_unsafe_to_repeat_is_not_retried(plugin, method):
    plugin.on(method, "os._exit(1)")
    with fails("E8021"):
        plugin.api.create().run("true")
    assert len(plugin.calls(method)) == 1


@pytest.mark.parametrize("features", [FEATURES, RUN_ONLY, STREAM_ONLY], ids=["both", "run", "stream"])
def test_either_exec_feature_serves_both_routes(abx, api, features):
    box = abx.install(features=features).api.create()
    script = "echo out\u2028; echo err >&2; exit 3"
    result, stream = box.run(script), box.stream(script)
    assert result.pop("execution_time") >= 0
    assert result == {"stdout": "out\u2028\n", "stderr": "err\n", "exit_code": 3, "truncated": False}
    assert (stream.finish(), stream.text(), stream.text("stderr")) == (3, "out\u2028\n", "err\n")


def test_binary_output_of_exec_run(abx, api):
    plugin = abx.install(features=RUN_ONLY)
    plugin.on("exec.run", "result = {'exit_code': 0, 'stdout': '?', 'stderr': '', 'stdout_b64': '/wA='}")
    assert base64.b64decode(plugin.api.create().sh("", encoding="base64")) == b"\xff\0"


def test_a_command_line_becomes_an_argv(plugin):
    box = plugin.api.create()
    for route, body, argv in [
        ("run", {"cmd": "echo '$A b' *", "args": []}, ["echo", "$A b", "*"]),
        ("run", {"cmd": "echo a | cat"}, ["sh", "-c", "echo a | cat"]),
        ("run", {"cmd": "echo $A", "shell": True}, ["sh", "-c", "echo $A"]),
        ("stream", {"cmd": "echo a"}, ["echo", "a"]),
        ("stream", {"cmd": "echo a;b", "args": []}, ["echo a;b"]),
    ]:
        plugin.on("exec.start", "raise Failure(-32000)")
        with fails("E8000"):
            box.post(f"/commands/{route}", **body)
        defaults = {"sandbox_id": box.id, "env": {}, "cwd": "", "user": "", "timeout": 60}
        assert {"cmd": argv[0], "args": argv[1:], **defaults}.items() <= plugin.params("exec.start").items()


def test_early_notifications_find_their_own_streams(abx, api):
    box = abx.install(extensions=["concurrent"]).api.create()
    runs = [background(box.sh, f"echo {n}") for n in range(12)]
    assert [run.result() for run in runs] == [f"{n}\n" for n in range(12)]


def test_a_crash_mid_command_keeps_the_output_so_far(plugin):
    script = """
        send(id=call["id"], result={"process_id": 9})
        notify("exec.output", process_id="9", stream="stdout", data="so far")
        hold()
        os._exit(1)
    """
    plugin.on("exec.start", script)
    box = plugin.api.create()
    stream = box.stream("").await_text("so far")
    assert str(stream.pid) == "9"
    plugin.release()
    with fails("E8021"):
        stream.finish()
    with fails("E8021") as error:
        box.run("")
    assert error["stdout"] == "so far"


def test_a_stalled_client_stalls_the_provider(abx, plugin):
    script = """
        send(id=call["id"], result={"process_id": 9})
        with open("progress", "wb", 0) as progress:
            for _ in range(1500):
                notify("exec.output", process_id=9, stream="stdout", data="x" * 65536)
                progress.write(b".")
        notify("exec.exit", process_id=9, exit_code=0)
    """
    plugin.on("exec.start", script)
    stream, progress = plugin.api.create().stream(""), plugin.data / "progress"
    until(progress.exists)
    assert procs.settled(lambda: progress.stat().st_size) < 500
    assert sum(len(chunk["data"]) for chunk in stream) == 1500 * 65536


def test_early_output_is_bounded(abx, plugin):
    plugin.on("exec.start", "for _ in range(600): notify('exec.output', process_id=9, data='x' * 500000)")
    with fails("E8020"):
        plugin.api.create().run("")
    assert procs.peak_memory(abx.engine_pid()) < 256 * MIB


def test_the_remaining_routes_reach_their_methods(abx, api):
    plugin = abx.install(features=[*FEATURES, "sandbox.pause"])
    box = plugin.api.create()
    for verb, route, body, method, params in [
        ("POST", "/timeout", {"timeout": 9}, "sandbox.set_timeout", {"timeout": 9}),
        ("POST", "/pause", {}, "sandbox.pause", {}),
        ("POST", "/resume", {}, "sandbox.resume", {}),
        ("POST", "/processes/7/signal", {}, "process.signal", {"pid": 7, "signal": 15}),
        ("POST", "/processes/tag/stdin", {"data": "é"}, "process.stdin", {"pid": "tag", "data": "é"}),
        ("DELETE", "/processes/7", None, "process.signal", {"pid": 7, "signal": 9}),
        ("POST", "/files/move", {"source": "a", "destination": "b"}, "files.move", {"source": "a", "destination": "b"}),
        ("DELETE", "/files?path=a", None, "files.remove", {"path": "a"}),
    ]:
        plugin.on(method, "result = {}")
        assert box.call(verb, route, body) == {"ok": True}
        assert {"sandbox_id": box.id, **params}.items() <= plugin.params(method).items()


def test_a_deep_listing_is_made_of_plain_ones(plugin):
    box = plugin.api.create()
    box.post("/files/mkdir", path="/a/b/c")
    assert box.get("/files/info", path="/a")["type"] == "directory"
    assert box.names("/", depth=2) == ["a", "b"]


def test_providers_are_listed_with_their_faults(abx, plugin):
    (abx.install("broken").folder / "abx-provider.toml").write_text("manifest_version = 2")
    providers = {provider["id"]: provider for provider in abx.api.get("/providers")["providers"]}
    assert {"kind": "exec", "trust": "link", "features": FEATURES, "error": None}.items() <= providers["demo"].items()
    assert providers["local"]["trust"] == "builtin"
    assert "manifest_version" in providers["broken"]["error"]
    with fails("E8014", "manifest_version"):
        abx.api.using(provider="broken").ids()
    assert not plugin.calls()


def test_a_changed_copy_is_not_run(plugin):
    store = plugin.data.parent
    for file in plugin.folder.iterdir():
        file.rename(store / file.name)
    (store / ".abx-install.json").write_text(json.dumps({"trust": "local", "tree_sha256": "0" * 64}))
    with fails("E8011"):
        plugin.api.ids()
    assert not plugin.calls()


def test_output_that_a_provider_has_cut_is_never_passed_off_as_whole(abx, api):
    plugin = abx.install(features=["sandbox.lifecycle", "exec.run"])
    plugin.on("exec.run", "result = {'exit_code': 0, 'stdout': 'part', 'truncated': True}")
    done = abx.cli("--provider", "demo", "run", "--", "true")
    assert (done.stdout, done.returncode, "cut the output" in done.stderr) == ("part", 1, True)
