"""The cloud layer and the envd client against a server that misbehaves."""

import threading
from http.client import IncompleteRead

import pytest
from harness import procs
from harness.client import fails
from harness.mock import Mock, certify
from mocks.connect import envelope
from mocks.e2b import E2b
from mocks.family import DOMAIN
from mocks.fixtures import client_of

AT_ONCE = {"Retry-After": "0"}


@pytest.fixture
def remote(e2b):
    box = e2b.api.create()
    e2b.requests.clear()
    return box


@pytest.mark.parametrize(
    "how", [{"status": 429, "headers": AT_ONCE}, {"status": 502}, {"drop": True}, {"cut_at": b"state"}]
)
def test_a_safe_call_is_repeated(e2b, remote, how):
    e2b.misbehave("GET /sandboxes/", times=2, **how)
    assert remote.get()["status"] == "running"
    assert len(e2b.requests) == 3


def test_repeating_ends_and_keeps_the_meaning(e2b, remote):
    e2b.misbehave("GET /sandboxes/", times=99, status=429, headers=AT_ONCE, message="slow down")
    with fails("E2002", "slow down", status=429):
        remote.get()
    assert len(e2b.requests) == 4


@pytest.mark.parametrize("wait", ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_long_retry_after_is_passed_on(e2b, remote, wait):
    e2b.misbehave("GET /sandboxes/", status=429, headers={"Retry-After": wait})
    with fails("E2002") as error:
        remote.get()
    assert "Try again in" in error["suggestion"]
    assert len(e2b.requests) == 1


@pytest.mark.parametrize(
    ("how", "code"),
    [({"status": 429, "headers": AT_ONCE}, "E2002"), ({"status": 502}, "E8000"), ({"drop": True}, "E5001")],
)
def test_create_and_exec_are_sent_once_even_on_a_kept_connection(e2b, remote, how, code):
    for pattern, act in ("POST /sandboxes$", e2b.api.create), ("Start", lambda: remote.run("true")):
        remote.get()
        e2b.misbehave(pattern, **how)
        with fails(code):
            act()
        assert len(e2b.seen(pattern)) == 1


def test_a_connection_that_closed_while_idle_is_not_used(e2b, remote):
    remote.sh("true")
    e2b.hang_up()
    assert remote.sh("echo again") == "again\n"


@pytest.mark.parametrize("size", [1, 7])
def test_frames_may_be_split_anywhere(e2b, remote, size):
    e2b.misbehave("Start|execute", times=2, split=size)
    result = remote.run("printf €; printf err >&2; exit 3")
    assert (result["stdout"], result["stderr"], result["exit_code"]) == ("€", "err", 3)
    assert remote.post("/code/run", code="'€'", mode="default-context")["text"] == "'€'"


@pytest.mark.parametrize("kind", ["cut_at", "end_at"])
@pytest.mark.parametrize(
    "place", [b'"pid"', b'"stdout"', b'"end"', envelope({}, 2)], ids=["start", "data", "end", "last"]
)
def test_a_stream_without_its_end_envelope_is_an_error(e2b, remote, kind, place):
    e2b.sandboxes[remote.id].servers[49983].reads_late = True
    e2b.misbehave("Start", **{kind: place})
    with fails("E5001"):
        remote.run("echo out")


def test_a_cut_answer_of_the_interpreter_is_an_error(e2b, remote):
    e2b.misbehave("execute", end_at=b'{"type": "end_of_execution')
    with fails("E5001"):
        remote.post("/code/run", code="print(1)", mode="default-context")


def test_a_cut_download_never_looks_whole(e2b, remote):
    remote.write("file", bytes(1 << 20) + b"tail")
    e2b.misbehave("GET /files", cut_at=b"tail")
    with pytest.raises(IncompleteRead):
        remote.read("file")


@pytest.mark.parametrize("pattern", ["POST /files$", "Start"])
def test_a_failed_upload_leaves_the_old_file_alone(e2b, remote, pattern):
    remote.write("file", b"old")
    e2b.misbehave(pattern, status=503)
    with fails("E8000", "503"):
        remote.write("file", b"new")
    assert remote.sh("ls -A; cat file") == "file\nold"


@pytest.mark.parametrize("body", [b"<html>Not Found</html>", b'{"code":404,"message":"no route"}'])
def test_a_proxys_404_is_not_a_missing_file(e2b, remote, body):
    e2b.misbehave("Stat|GET /files", times=99, status=404, body=body)
    with fails("E5000"):
        remote.exists("file")
    with fails("E5000"):
        remote.read("file")


@pytest.mark.parametrize(
    ("pattern", "body", "words"),
    [
        ("Start", b"<html>Welcome</html>", "no Connect stream"),
        ("Start", b"\0\x7f\xff\xff\xff", "no Connect stream"),
        ("GET /sandboxes/", b"<html>Welcome</html>", "not JSON"),
        ("GET /sandboxes/", b" " * (17 << 20), "over 16 MiB"),
        ("GET /sandboxes/", b'{"sandboxID":"a@b/"}', "is no id"),
        ("GET /sandboxes/", b'{"sandboxID":"a","domain":"x/y"}', "domain"),
    ],
    ids=range(6),
)
def test_nonsense_is_named(e2b, remote, pattern, body, words):
    e2b.misbehave(pattern, body=body)
    with fails("E8000", words):
        remote.run("true") if pattern == "Start" else remote.get()


def test_a_slow_call_holds_up_no_other_and_ends_with_its_client(e2b, remote):
    e2b.misbehave("GET /files", gate=(gate := threading.Event()))
    client = remote.begin("GET", "/files/content", path="file")
    (slow,) = procs.until(lambda: e2b.seen("GET /files"))
    assert remote.sh("echo quick") == "quick\n"
    client.close()
    procs.until(slow.has_left)
    gate.set()


def test_a_create_whose_client_has_left_is_killed(e2b):
    e2b.misbehave("POST /sandboxes$", gate=(gate := threading.Event()))
    client = e2b.api.begin("POST", "/sandboxes", {"Content-Length": "0"})
    procs.until(lambda: e2b.seen("POST /sandboxes$"))
    client.close()
    gate.set()
    procs.until(lambda: e2b.seen("DELETE") and not e2b.sandboxes)


def test_no_key_follows_a_redirect_or_shows_in_an_error(api, e2b, remote):
    with Mock() as elsewhere:
        e2b.misbehave("GET /sandboxes/", status=307, headers={"Location": f"{elsewhere.url}/x?token=1"})
        with fails("E8000", f"redirects to {elsewhere.url}/x"):
            remote.get()
    assert elsewhere.requests == []
    token = e2b.sandboxes[remote.id].token
    e2b.misbehave("Start", status=403, message=f"bad token {token}")
    with fails("E1000", "bad token ***"):
        remote.run("true")
    with fails("E1001", "Invalid API key: ***"):
        client_of(api, e2b, api_key="e2b_wrong").ids()


def test_users_text_stays_text(api, e2b):
    for id in "a?x=1#y", "a b%2F..":
        with fails("E2009"):
            e2b.api.sandbox(id).get()
    assert [each.target.query or each.path for each in e2b.requests if each.path != "/v2/sandboxes"] == [
        "/sandboxes/a%3Fx%3D1%23y",
        "/sandboxes/a%20b%252F..",
    ]
    with fails("ValueError", "control character"):
        client_of(api, e2b, api_key="key\r\nX-Other: 1").ids()
    assert len(e2b.requests) == 3  # with the one that checks the address


def test_tls_is_verified_and_the_proxy_and_ca_variables_count(abx, api):
    certificate, other = certify(abx.root, f"*.{DOMAIN}"), certify(abx.root, "other.test")
    with E2b(certificate) as mock:
        secure = api.using(provider="e2b", provider_options={"api_key": mock.key, "domain": DOMAIN})
        for trust in {}, {"SSL_CERT_FILE": str(other)}:
            with fails("E5000", "certificate"):
                secure.using(environment={"https_proxy": mock.url, **trust}).ids()
        assert mock.requests == []
        for name in "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE":
            remote = secure.using(environment={"https_proxy": mock.url, name: str(certificate)}).create()
            assert remote.sh("echo hi") == "hi\n"
            assert mock.tunnels[-1] == f"49983-{remote.id}.{DOMAIN}:443"
        misnamed = secure.using(provider_options={"api_key": mock.key, "domain": "other.test"})
        with fails("E5000", "certificate"):
            misnamed.using(environment={"https_proxy": mock.url, "SSL_CERT_FILE": str(certificate)}).ids()


def test_plain_http_goes_through_the_proxy_but_loopback_does_not(api, e2b):
    with Mock() as proxy:
        assert e2b.api.using(environment={"HTTP_PROXY": proxy.url}).ids() == []
    assert proxy.requests == []
    assert client_of(api, e2b, base_url=f"http://api.{DOMAIN}").using(environment={"HTTP_PROXY": e2b.url}).ids() == []
    assert e2b.requests[-1].target.netloc == f"api.{DOMAIN}"
