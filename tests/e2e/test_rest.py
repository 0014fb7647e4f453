"""Plugins of the kind rest: a manifest, and no code."""

import re
from pathlib import Path

import pytest
from harness.client import fails
from harness.contract import passed_cases
from harness.mock import certify
from mocks.family import DOMAIN
from mocks.rest import Rest

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures/rest"
KEY = Rest.key


@pytest.fixture
def server(abx):
    """Every name under the domain leads here, by way of the caller's proxy."""
    certificate = certify(abx.root, f"*.{DOMAIN}")
    with Rest(certificate) as mock:
        abx.env |= {"HTTPS_PROXY": mock.url, "SSL_CERT_FILE": certificate}
        yield mock


def install(abx, store, *changes):
    text = (FIXTURE / "abx-provider.toml").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (abx.work / "acme").mkdir()
    (abx.work / "acme/abx-provider.toml").write_text(text)
    store.install(abx.work / "acme")
    abx.start()
    return abx.api.using(provider="acme", provider_options={"api_key": KEY})


def test_it_keeps_the_contract(abx, server):
    passed = passed_cases(abx, FIXTURE, {"ABX_ACME_API_KEY": KEY})
    assert {"test_timeout_kills_the_tree", "test_code_default_context_keeps_state"} <= passed
    assert server.sandboxes == {}
    assert not [each for each in server.requests if each.port and KEY in str(each.headers)]


def test_it_installs_before_it_has_a_key_and_sends_nothing_without_one(abx, server):
    done = abx.cli("provider", "install", FIXTURE, "--yes")
    assert done.returncode == 0
    assert "acme has no API key" in done.stderr
    with fails("E1001") as error:
        abx.api.using(provider="acme").ids()
    assert "providers.acme.api_key" in error["suggestion"]
    assert server.requests == []
    assert abx.cli("run", "--provider", "acme", "--", "echo", "hi", env={"ABX_ACME_API_KEY": KEY}).stdout == "hi\n"


@pytest.mark.parametrize(
    ("auth", "header"),
    [
        ("{}", ("Authorization", f"Bearer {KEY}")),
        ('{ scheme = "header", header = "Authorization" }', ("Authorization", KEY)),
    ],
)
def test_the_key_goes_where_the_manifest_says(abx, store, server, auth, header):
    server.header = header
    assert install(abx, store, ('{ scheme = "header" }', auth)).ids() == []


def test_its_own_key_comes_before_the_inherited_one(abx, store, server):
    api = install(abx, store)
    assert api.using(api_key="another").ids() == []
    assert api.using(api_key=KEY, provider_options={}).ids() == []


def test_the_address_is_the_users_then_derived_then_written(abx, store, server):
    api = install(abx, store)
    elsewhere = api.using(provider_options={"api_key": KEY, "region": "two"})
    for client in api, elsewhere, elsewhere.using(api_url=f"https://own.{DOMAIN}"):
        client.ids()
    assert [request.host for request in server.requests] == [f"{name}.{DOMAIN}" for name in ("api", "two", "own")]
    with fails("E8002", '"region" is part of an address'):
        api.using(provider_options={"api_key": KEY, "region": f"other.{DOMAIN}/"}).ids()
    assert len(server.requests) == 3


def test_the_domain_of_ports_follows_the_address_unless_one_is_given(abx, store, server):
    server.domain = None
    api = install(abx, store)
    for client, domain in (api, DOMAIN), (api.using(domain="ports.test"), "ports.test"):
        box = client.create()
        assert box.get("/ports/80/url")["url"] == f"https://80-{box.id}.{domain}"


def test_the_servers_envd_url_wins(abx, store, server):
    server.names_envd = True
    assert install(abx, store).create().sh("echo hi") == "hi\n"
    assert {request.host for request in server.requests if request.port} == {server.address}


def test_what_is_not_declared_is_refused_before_any_request(abx, store, server):
    api = install(abx, store, ('"sandbox.pause", ', ""), (', "code.interpret"', ""))
    for route, body in ("/pause", {}), ("/code/run", {"code": "1"}):
        with fails("E8004"):
            api.sandbox("any").post(route, **body)
    assert server.requests == []
    with fails("E8004"):
        api.create().post("/checkpoints")


def test_the_manuals_example(abx, server):
    manual = (FIXTURE.parents[2] / "doc/manifest.md").read_text()
    (abx.work / "abx-provider.toml").write_text(re.search(r"kind `rest`\n.*?```toml\n(.*?)```", manual, re.DOTALL)[1])
    assert abx.cli("provider", "install", ".", "--yes").returncode == 0
    assert abx.cli("run", "--provider", "acme", "--", "echo", "hi", env={"ABX_ACME_API_KEY": KEY}).stdout == "hi\n"
