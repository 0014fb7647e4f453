"""--trace and ABX_EPP_TRACE."""

import json
import re

SECRET = 'sec"ret\\-value'


def messages(stderr):
    return [(way, json.loads(text)) for way, text in re.findall(r"^abx: epp \d+ ([<>]) (\{.*\})$", stderr, re.M)]


def methods(stderr):
    return [message["method"] for _, message in messages(stderr) if "method" in message]


def test_a_running_engine_shows_the_whole_exchange_of_a_command(abx, api):
    done = abx.cli("run", "--trace", "--env", "KEY=private", "--", "cat", input="typed")
    assert (done.returncode, done.stdout) == (0, "typed")
    assert {"initialize", "sandbox.create", "exec.pipe", "$/opened", "process.feed", "$/sent", "sandbox.kill"} <= {
        *methods(done.stderr)
    }
    asked = {message["id"] for way, message in messages(done.stderr) if way == ">" and "id" in message}
    assert asked == {message["id"] for _, message in messages(done.stderr) if "method" not in message}
    assert "private" not in done.stderr
    assert methods(abx.cli("list", env={"ABX_EPP_TRACE": 1}).stderr) == ["sandbox.list"]
    assert abx.cli("list", env={"ABX_EPP_TRACE": 0}).stderr == ""


def test_secrets_are_masked_before_long_lines_are_cut(abx):
    plugin = abx.install()
    plugin.on("sandbox.list", f"result = {{'sandboxes': [], 'note': 'x' * 195 + {SECRET!r} * 9999, 'n': [1] * 9999}}")
    for secret in SECRET, "q7":
        done = abx.cli("list", "--provider", "demo", "--trace", env={"ABX_DEMO_TOKEN": secret})
        assert messages(done.stderr)[0][1]["params"]["config"] == {"token": "***"}
        assert secret == "q7" or ("x***" in done.stderr and "sec" not in done.stderr)
        assert "more bytes)" in done.stderr
        assert max(map(len, done.stderr.splitlines())) < 2100


def test_notifications_and_a_line_that_is_no_json_show(abx, plugin):
    done = abx.cli("run", "--provider", "demo", "--trace", "-n", "--", "echo", "hi")
    assert {"exec.start", "exec.output", "exec.exit"} <= {*methods(done.stderr)}, done.stderr
    plugin.on("sandbox.list", "raw(b'oops \\x1b[2J\\n')")
    stderr = abx.cli("list", "--provider", "demo", "--trace").stderr
    assert re.search(r"epp \d+ < oops", stderr)
    assert "\x1b" not in stderr


def test_other_clients_traffic_never_shows(abx, api):
    plugin = abx.install(extensions=["concurrent"])
    plugin.on("sandbox.list", "hold(); result = {'sandboxes': []}")
    traced = abx.popen("list", "--provider", "demo", "--trace", text=True)
    plugin.await_call("sandbox.list")
    for options in [], ["--opt", "account=other"]:
        assert abx.cli("create", "--provider", "demo", *options).returncode == 0
    other = abx.cli("create", "--provider", "demo", "--trace")
    plugin.release()
    assert methods(traced.communicate()[1]) == ["initialize", "sandbox.list"]
    assert methods(other.stderr) == ["sandbox.create"]


def test_an_unread_trace_is_bounded_and_says_what_it_dropped(plugin):
    plugin.on("sandbox.list", "[notify('noise', n=[1] * 2000) for _ in range(600)]; result = {'sandboxes': []}")
    plugin.api.call("GET", "/sandboxes", None, {"X-Abx-Trace": "mine"})
    first, second = (plugin.api.post("/traces/mine/read") for _ in range(2))
    assert first["dropped"] > 0
    assert len(first["lines"]) + first["dropped"] == 604
    assert second == {"lines": [], "dropped": 0}
