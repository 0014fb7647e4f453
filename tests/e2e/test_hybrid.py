"""Hybrid plugins: theirs is the control plane, and abx's envd client is the data plane."""

from pathlib import Path

import pytest
from harness import procs
from harness.client import fails
from harness.contract import passed_cases
from harness.mock import certify
from harness.scripted import FEATURES
from mocks.family import DOMAIN
from mocks.rest import Rest

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures/hybrid"
CREDENTIAL = "the-plugins-own-secret"


@pytest.fixture
def server(abx):
    with Rest(certify(abx.root, f"*.{DOMAIN}"), names_envd=True) as mock:
        yield mock


class Hybrid:
    """The scripted provider, with one sandbox on the server."""

    def __init__(self, abx, server):
        self.abx, self.plugin, self.server = abx, abx.install(features=[*FEATURES, "sandbox.pause"]), server
        self.api = self.plugin.api.using(provider_options={"token": CREDENTIAL})
        self.sandbox = server.boot({"templateID": "base", "secure": True, "timeout": 300})
        self.box = self.api.sandbox(self.sandbox.id)
        self.describe()

    def describe(self, **changes):
        record = {"sandbox_id": self.sandbox.id, "envd_url": self.server.url, "envd_access_token": self.sandbox.token}
        for method in "sandbox.create", "sandbox.connect":
            self.plugin.on(method, f"result = {record | changes!r}")

    def clients(self):
        return [pid for pid in procs.children(self.abx.engine_pid()) if "abx-envd" in str(procs.arguments(pid))]


@pytest.fixture
def hybrid(abx, api, server):
    return Hybrid(abx, server)


def test_a_plugin_with_only_a_control_plane_keeps_the_contract(abx, server):
    settings = {"ABX_HYBRID_BASE_URL": server.url, "ABX_HYBRID_API_KEY": server.key}
    assert "test_timeout_kills_the_tree" in passed_cases(abx, FIXTURE, settings)
    assert server.sandboxes == {}
    assert not [each for each in server.requests if each.port and server.key in str(each.headers)]


def test_the_plugin_hears_nothing_of_the_data_plane(hybrid):
    box = hybrid.api.create()
    box.write("a", b"bytes")
    assert box.sh("cat a") == "bytes"
    assert [call["method"] for call in hybrid.plugin.calls()] == ["initialize", "sandbox.create"]
    assert len(hybrid.clients()) == 1


def test_it_is_decided_for_each_sandbox(hybrid):
    hybrid.plugin.on("sandbox.create", "result = usual() | {'url': 'https://console.sandbox.test/mine'}")
    plain = hybrid.api.create()
    assert plain.sh("echo plain") == "plain\n"
    assert (hybrid.clients(), hybrid.server.requests) == ([], [])

    hybrid.describe(envd_url=None, url=hybrid.server.url)
    assert hybrid.box.sh("echo envd") == "envd\n"
    assert plain.sh("echo plain") == "plain\n"
    assert len(hybrid.plugin.calls("exec.start")) == 2


def test_a_crash_of_the_plugin_spares_the_data_plane(hybrid):
    stream = hybrid.box.stream("read line; echo $line", stdin=True)
    hybrid.plugin.on("initialize", "os._exit(3)")
    hybrid.plugin.on("sandbox.set_timeout", "os._exit(3)")
    with fails("E8021", "the provider demo"):
        hybrid.box.post("/timeout", timeout=60)
    hybrid.box.post(f"/processes/{stream.pid}/stdin", data="still here\n")
    assert (stream.finish(), stream.text()) == (0, "still here\n")


def test_a_crash_of_the_envd_client_spares_the_plugin(hybrid):
    stream = hybrid.box.stream("sleep 600")
    hybrid.plugin.on("sandbox.set_timeout", "hold(); result = {}")
    renewal = procs.background(hybrid.box.post, "/timeout", timeout=60)
    hybrid.plugin.await_call("sandbox.set_timeout")
    procs.kill(*hybrid.clients())
    with fails("E8021", "abx-envd"):
        stream.finish()
    hybrid.plugin.release()
    assert renewal.result() == {"ok": True}
    assert hybrid.box.sh("echo again") == "again\n"
    assert len(hybrid.plugin.pids()) == 1


def test_each_secret_stays_on_its_side(abx, hybrid):
    token = hybrid.sandbox.token
    target = f"demo:{hybrid.sandbox.id}"
    traced = abx.cli("exec", "--trace", target, "--", "true", env={"ABX_DEMO_TOKEN": CREDENTIAL})
    assert (traced.returncode, '"exec.pipe"' in traced.stderr) == (0, True)
    shown = [traced.stderr, hybrid.box.get()]

    hybrid.server.misbehave("POST /process", status=500, message=f"the token was {token}")
    with fails(None, "the token was ***") as error:
        hybrid.box.run("true")
    hybrid.plugin.on("sandbox.set_timeout", f"sys.stderr.write('the token was {token}\\n'); os._exit(3)")
    with fails("E8021", "the token was ***") as crash:
        hybrid.box.post("/timeout", timeout=60)
    shown += [error, crash, (abx.state / "engine.log").read_text()]
    assert token not in str(shown)
    assert CREDENTIAL not in str([dict(request.headers) for request in hybrid.server.requests])
    handshakes = [line for line in traced.stderr.splitlines() if '"initialize"' in line]
    assert [('"abx-envd"' in line, '"token"' in line) for line in handshakes] == [(False, True), (True, False)]


def test_the_plugin_says_whether_an_unreachable_sandbox_is_gone(hybrid):
    hybrid.box.sh("true")
    hybrid.server.misbehave("POST /process", status=502, message="the proxy is unwell")
    with fails("E8000", "the proxy is unwell"):
        hybrid.box.run("true")
    assert len(hybrid.server.seen("Start")) == 2

    hybrid.server.destroy(hybrid.sandbox.id)
    hybrid.plugin.on("sandbox.connect", "raise Failure(-32002, 'it has expired')")
    with fails("E2009", "it has expired"):
        hybrid.box.run("true")


def test_a_new_token_is_fetched_and_a_command_still_runs_once(hybrid):
    hybrid.box.sh("true")
    hybrid.sandbox.servers[49983].token = "renewed-token"
    hybrid.describe(envd_access_token="renewed-token")
    assert hybrid.box.sh("echo once >>runs; cat runs") == "once\n"

    hybrid.describe(envd_access_token="a-third-token")
    hybrid.server.misbehave("POST /process.Process/Start", drop=True)
    before = len(hybrid.server.seen("Start"))
    with fails("E5001"):
        hybrid.box.run("true")
    assert len(hybrid.server.seen("Start")) == before + 1


def test_a_resumed_sandbox_may_have_moved(hybrid, server):
    hybrid.plugin.on("sandbox.resume", "result = {}")
    hybrid.box.sh("true")
    hybrid.describe(envd_url=server.url.replace("127.0.0.1", "localhost"))
    hybrid.box.post("/resume")
    hybrid.box.sh("true")
    assert server.requests[-1].host.startswith("localhost:")


def test_a_token_that_is_told_only_at_creation_is_kept(abx, hybrid):
    box = hybrid.api.create()
    hybrid.describe(envd_access_token=None)
    abx.kill_providers()
    assert box.get("/running") == {"running": True}
    assert box.sh("echo kept") == "kept\n"


def test_an_unusable_address_is_the_plugins_fault(hybrid):
    hybrid.describe(envd_url="file:///etc")
    with fails("E8020", '"envd_url" must start with http'):
        hybrid.box.run("true")


def test_only_the_envd_client_gets_the_callers_proxy(abx, hybrid):
    hybrid.describe(envd_url=f"https://49983-{hybrid.sandbox.id}.{DOMAIN}")
    env = {"HTTPS_PROXY": hybrid.server.url, "SSL_CERT_FILE": abx.root / f"{DOMAIN}.pem"}
    assert abx.cli("exec", f"demo:{hybrid.sandbox.id}", "--", "echo", "hi", env=env).stdout == "hi\n"
    assert b"PROXY" not in Path(f"/proc/{hybrid.plugin.pids()[0]}/environ").read_bytes()
