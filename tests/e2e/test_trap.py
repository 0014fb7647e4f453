"""The harness itself: a test that aims beyond loopback gets no further, and fails."""

import sys

import pytest
from harness.abx import Abx

E2B = ["abx", "--provider", "e2b", "list"]


@pytest.mark.parametrize(
    ("argv", "url", "caught"),
    [
        (E2B, "https://a.invalid", "CONNECT a.invalid:443"),
        (E2B, "http://a.invalid", "GET http://a.invalid/"),
        (["abx", "provider", "install", "--yes", "https://a.invalid/a.tar.gz"], None, "CONNECT a.invalid:443"),
        ([sys.executable, "-c", "from urllib.request import *; urlopen('http://a.invalid/')"], None, "GET http://a."),
    ],
    ids=["https", "http", "archive", "python"],
)
def test_a_stray_request_fails_its_test(prefix, uid, argv, url, caught):
    careless = Abx(prefix, uid)
    status = careless.spawn(argv, {"ABX_E2B_BASE_URL": url, "ABX_E2B_API_KEY": "key"}).wait()
    with pytest.raises(AssertionError, match=f"beyond loopback.*{caught}"):
        careless.close()
    assert status != 0
