"""The control planes of e2b, cubesandbox and alicloud-container, and how each provider is set up."""

import json

import pytest
from harness.client import fails
from mocks.family import DOMAIN
from mocks.fixtures import client_of, settings_of
from mocks.kruise import Kruise


def test_a_record_says_what_the_server_knows(e2b):
    made = e2b.api.post("/sandboxes", timeout=90, metadata={"a b": "c&d"})["info"]
    known = e2b.api.sandbox(made["sandbox_id"]).get()
    for info in made, known:
        assert (info["template"], info["timeout"], info["metadata"]) == ("base", 90, {"a b": "c&d"})
    assert (known["cpu_count"], known["memory_mb"], known["envd_access_token"]) == (2, 512, None)


def test_a_list_follows_the_pages(e2b):
    ids = [e2b.boot({"templateID": "base", "timeout": 600}).id for _ in range(205)]
    e2b.api.sandbox(ids[150]).post("/pause")
    assert e2b.api.ids(limit=1000) == ids
    assert e2b.api.ids(status="paused") == [ids[150]]


def test_a_paused_sandbox_stays_paused_until_it_is_resumed(abx, e2b):
    remote = e2b.api.create(timeout=900)
    remote.post("/resume")
    assert remote.get()["timeout"] == 900
    remote.post("/pause")
    remote.post("/pause")
    abx.kill_providers()
    for act in lambda: remote.run("true"), lambda: remote.post("/timeout", timeout=60):
        with fails("ValueError", "is paused"):
            act()
    assert remote.post("/connect")["status"] == "paused"
    remote.post("/resume")
    assert remote.sh("echo awake") == "awake\n"
    assert e2b.seen("/connect")[-1].json == {"timeout": 300}


def test_failures_of_a_create_keep_their_meaning(api, e2b, cube):
    with Kruise() as kruise:
        for client in e2b.api, cube.api, client_of(api, kruise):
            with fails("E2001", status=404):
                client.create(template="none")
    e2b.capacity = 0
    with fails("E2002", "concurrent", status=429):
        e2b.api.create()


def test_an_image_is_never_sent_as_a_template(e2b, cube):
    for mock, image in (cube, "python:3.12"), (cube, "library/python"), (e2b, "ghcr.io/a/b"), (e2b, "a@sha256:00"):
        with fails("E2001", "names an image"):
            mock.api.create(template=image)
    assert e2b.requests == cube.requests == []
    e2b.templates["team/tool:v2"] = None
    assert e2b.api.create(template="team/tool:v2").get()["template"] == "team/tool:v2"


def test_a_size_that_the_server_ignores_is_refused_and_leaves_nothing(e2b, cube):
    assert e2b.api.post("/sandboxes", cpu=2, memory=512)["info"]["memory_mb"] == 512
    with fails("E8004", '"memory" to 4096'):
        e2b.api.create(memory=4096)
    assert len(e2b.sandboxes) == 1
    with fails("E8004", '"cpu"'):
        cube.api.create(cpu=2)
    assert cube.requests == []


def test_a_ports_address_carries_its_own_token_and_never_the_key(e2b, cube):
    sandbox = e2b.boot({"templateID": "base", "timeout": 600, "network": {"allowPublicTraffic": False}})
    endpoint = e2b.api.sandbox(sandbox.id).get("/ports/8080/url")
    routing = {"E2b-Sandbox-Id": sandbox.id, "E2b-Sandbox-Port": "8080"}
    assert endpoint["url"] == e2b.url
    assert endpoint["headers"] == routing | {"E2b-Traffic-Access-Token": sandbox.traffic_token}
    cube.domain = "named-by-the-server.test"
    remote = cube.api.create()
    endpoint = remote.get("/ports/80/url")
    assert (endpoint["url"], endpoint["headers"]) == (f"http://80-{remote.id}.{cube.domain}", {})


def test_e2b_takes_the_vendors_variables_beneath_its_own(abx, e2b):
    env = {"ABX_PROVIDER": "e2b", "E2B_API_KEY": e2b.key, "E2B_API_URL": e2b.url, "E2B_SANDBOX_URL": e2b.url}
    assert abx.cli("run", "--", "echo", "hi", env=env).stdout == "hi\n"
    assert abx.cli("sandbox", "list", env=env | {"ABX_E2B_API_KEY": "e2b_other"}).returncode == 3
    count = len(e2b.requests)
    assert abx.cli("sandbox", "list", env=env | {"E2B_API_KEY": None}).returncode == 3
    assert len(e2b.requests) == count


def test_the_doctor_tries_the_key(abx, e2b):
    assert abx.cli("provider", "doctor", env=settings_of(e2b)).returncode == 0
    result = abx.cli("provider", "doctor", env=settings_of(e2b) | {"ABX_E2B_API_KEY": "e2b_wrong"})
    assert result.returncode == 1
    assert "Invalid API key" in result.stdout


def test_cube_has_the_documented_defaults(abx):
    env = {"ABX_PROVIDER": "cubesandbox", "ABX_CUBESANDBOX_BASE_URL": None}
    values = [
        abx.cli("config", "get", key, env=env).stdout.strip() for key in ("base_url", "domain", "api_key", "proxy")
    ]
    assert values == ["http://127.0.0.1:3000", "cube.app", "", ""]


def test_cube_dials_the_proxy_keeps_the_host_and_sends_no_key_of_its_own_accord(cube):
    remote = cube.api.create()
    assert remote.sh("echo $USER") == "root\n"
    assert cube.seen("Start")[0].host == f"49983-{remote.id}.{DOMAIN}"
    assert not any(each.headers["X-API-Key"] for each in cube.requests)


def test_cube_envs_reach_commands_and_code_after_a_restart(abx, cube):
    remote = cube.api.create(envs={"A": "it's\n$1", "B": "outer"})
    abx.kill_providers()
    assert remote.sh('printf "%s %s" "$A" "$B"', env={"B": "inner"}) == "it's\n$1 inner"
    code = {"code": "import os; os.environ['B'] + os.environ['C']", "envs": {"C": "!"}}
    assert remote.post("/code/run", mode="default-context", **code)["text"] == "'outer!'"
    assert remote.sh("ls -A; stat -c %a ../var/lib/abx/envs.json") == "600\n"
    assert "outer" not in json.dumps(cube.api.get("/sandboxes"))


def test_a_wrong_address_never_passes_for_a_missing_sandbox_or_template(e2b):
    remote, options = e2b.api.create(), e2b.api.connection["provider_options"]
    astray = e2b.api.using(provider_options={**options, "base_url": options["base_url"] + "/v1"})
    for call in astray.sandbox(remote.id).delete, astray.sandbox(remote.id).get, astray.create:
        with fails("E8002", "/v1"):
            call()
    assert remote.sh("echo alive") == "alive\n"


def test_cube_leaves_no_sandbox_without_its_envs(cube):
    cube.misbehave("POST /files$", status=503)
    with fails("E8000", "envs"):
        cube.api.create(envs={"A": "1"})
    assert cube.sandboxes == {}


def test_cube_refuses_other_code_before_any_request(cube):
    remote = cube.api.sandbox("any")
    for method, path, body in [
        ("POST", "/code/run", {"code": "1"}),
        ("POST", "/code/run", {"code": "1", "context_id": "c"}),
        ("POST", "/code/contexts", {}),
        ("GET", "/code/contexts", None),
        ("POST", "/code/contexts/c/restart", {}),
        ("DELETE", "/code/contexts/c", None),
    ]:
        with fails("E8004", status=501):
            remote.call(method, path, body)
    assert cube.requests == []


def test_the_container_edition_can_address_by_path(api):
    with Kruise() as kruise:
        remote = client_of(api, kruise).create()
        assert remote.sh("echo $USER") == "user\n"
        assert remote.post("/code/run", code="6 * 7")["text"] == "42"
        assert remote.get("/ports/3000/url")["url"] == f"{kruise.url}/kruise/{remote.id}/3000"
        assert client_of(api, kruise, base_url=f"{kruise.url}/kruise/api/").ids() == [remote.id]


@pytest.mark.parametrize(
    ("provider", "options", "words"),
    [
        ("alicloud-container", {}, '"domain" and "base_url"'),
        ("alicloud-container", {"domain": "https://a.test"}, "domain must be a host"),
        ("alicloud-container", {"domain": "me@a.test"}, "domain must be a host"),
        ("cubesandbox", {"base_url": "http://me:pw@127.0.0.1:1"}, "base_url"),
        ("cubesandbox", {"base_url": "http://127.0.0.1:1", "proxy": "a.test/b"}, "proxy must be a host"),
    ],
)
def test_a_bad_address_names_its_setting(api, provider, options, words):
    with fails("E8002", words):
        api.using(provider=provider, provider_options={"api_key": "key-1234", **options}).ids()


def test_envs_add_to_those_of_a_checkpoint_for_good(abx, e2b):
    e2b.api.create(envs={"A": "old", "B": "old"}).post("/checkpoints", name="first")
    child = e2b.api.create(checkpoint="first", envs={"B": "new"})
    child.post("/checkpoints", name="second")
    copy = e2b.api.sandbox(child.post("/fork")["sandboxes"][0]["sandbox_id"])
    for _ in range(2):
        for remote in child, copy, e2b.api.create(checkpoint="second"):
            assert remote.sh("echo $A $B") == "old new\n"
            assert remote.get()["metadata"] == {}
        abx.kill_providers()


def test_a_fork_is_all_or_none(e2b):
    remote = e2b.api.create(metadata={"job": "1"})
    e2b.capacity = 3
    with fails("E2002"):
        remote.post("/fork", count=3)
    with fails("E8004", "metadata"):
        remote.post("/fork", metadata={"job": "2"})
    assert list(e2b.sandboxes) == [remote.id]
    assert [each["info"]["metadata"] for each in remote.post("/fork", count=2)["sandboxes"]] == [{"job": "1"}] * 2


def test_a_cube_that_would_make_up_a_snapshot_is_not_asked_for_one(cube):
    remote = cube.api.create()
    cube.misbehave("GET /snapshots", times=99, status=404)
    with fails("E8004", "keeps no snapshots"):
        remote.post("/checkpoints", name="one")
    assert cube.seen("POST .*/snapshots") == []
