"""The providers of the E2B family pass `abx provider test` against their mocks."""

import json

import pytest
from harness.mock import certify
from mocks.cube import Cube
from mocks.e2b import E2b
from mocks.express import Express
from mocks.family import DOMAIN
from mocks.fixtures import settings_of
from mocks.kruise import Kruise


def check_contract(abx, mock, env=None):
    env = settings_of(mock) | (env or {})
    process = abx.popen("provider", "test", mock.provider, "--strict", "--json", env=env, text=True)
    stdout, stderr = process.communicate()
    assert stdout, stderr
    results = json.loads(stdout)["results"]
    assert [json.dumps(result, indent=1) for result in results if result["outcome"] not in ("passed", "skipped")] == []
    assert process.returncode == 0
    assert mock.sandboxes == {}
    assert not [each for each in mock.requests if each.port and mock.key in str(each.headers)]
    return {result["name"] for result in results if result["outcome"] == "skipped"}


@pytest.mark.parametrize("make", [E2b, lambda: Cube("cube-key-1234")], ids=["e2b", "cubesandbox"])
def test_provider_keeps_the_contract(abx, make):
    with make() as mock:
        skipped = check_contract(abx, mock)
    assert not skipped & {"test_timeout_kills_the_tree", "test_code_default_context_keeps_state"}


def test_container_edition_keeps_the_contract_over_tls_and_a_proxy(abx):
    certificate = certify(abx.root, f"*.{DOMAIN}")
    with Kruise(certificate) as mock:
        check_contract(abx, mock, {"HTTPS_PROXY": mock.url, "SSL_CERT_FILE": certificate})
    assert f"api.{DOMAIN}:443" in mock.tunnels


def test_express_edition_keeps_the_contract(abx):
    certificate = certify(abx.root, f"*.{DOMAIN}")
    with Express(certificate) as mock:
        check_contract(abx, mock, {"HTTPS_PROXY": mock.url, "SSL_CERT_FILE": certificate})
