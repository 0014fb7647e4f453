"""alicloud-express: its management commands, and the managed key."""

import hashlib
import json
import time
from datetime import datetime
from pathlib import Path

import pytest
from harness import procs
from harness.client import fails
from harness.express import PROVIDER, open_cloud, run
from mocks.family import stamp

DAY = 86400


@pytest.fixture
def cloud(api):
    with open_cloud(api) as cloud:
        yield cloud


def test_the_commands_and_their_effects(api):
    found = {each["id"]: each["effect"] for each in api.get(f"/providers/{PROVIDER}/commands")["commands"]}
    assert len(found) == 40
    for id, effect in found.items():
        verb = id.rpartition(".")[2]
        assert effect == ("read" if verb in ("get", "list", "resolve") else "delete" if verb == "delete" else "write")


def test_a_volume_from_creation_to_deletion(cloud):
    client, juice = cloud.by_access_key, {"volume_name": "j", "base_url": "https://juice.test"}
    made = run(client, "volume.create", team_id="t", volume_name="v", juice_fs_volume_config=juice | {"token": "hush"})
    assert made["request_id"] and made["data"]["juice_fs_volume_config"] == juice
    which = {"team_id": "t", "volume_id": made["data"]["volume_id"]}
    run(client, "volume.update", **which, mount_config={"role": "r"})
    assert (cloud.pop.requests[-1].query, cloud.pop.requests[-1].json) == (
        {"teamID": "t"},
        {"mountConfig": {"role": "r"}},
    )
    assert run(client, "volume.get", **which)["data"]["mount_config"] == {"role": "r"}
    run(client, "volume.create", team_id="t", volume_name="w", oss_volume_config={})
    first = run(client, "volume.list", max_results=1)["data"]
    second = run(client, "volume.list", next_token=first["next_token"])["data"]
    assert [each["volume_name"] for each in first["volumes"] + second["volumes"]] == ["v", "w"]
    assert second["next_token"] is None
    assert run(client, "volume.delete", **which)["data"] == {"deleted": True}
    with fails("E8005", "ResourceNotFound", "R-1"):
        run(client, "volume.get", **which)


def test_bad_input_reaches_no_server(cloud):
    for command, input, fragment in [
        ("volume.create", {"team_id": "t", "volume_name": "v"}, "input"),
        ("team.update", {"team_id": "t"}, "input"),
        ("team.delete", {"team_id": ".."}, "cannot be a name"),
        ("team.delete", {"team_id": "a\0b"}, "team_id"),
        ("snapshot.delete", {"snapshot_id": "base"}, "UUID"),
        ("api-key.reset", {"api_key_id": "k", "secret_file": "key"}, "absolute"),
    ]:
        with fails(None, fragment, status=400):
            run(cloud.by_access_key, command, **input)
    with fails("E1003", "needs an AccessKey"):
        run(cloud.by_key, "team.list")
    assert cloud.pop.requests == cloud.express.requests == []


def test_refused_credentials_are_told_apart(cloud):
    for wrong, code in [("access_key_id", "InvalidAccessKeyId"), ("access_key_secret", "SignatureDoesNotMatch")]:
        with fails("E1003", code):
            run(cloud.by_access_key.using(**{wrong: "mistaken"}), "team.list")
    cloud.pop.token = "sts-token"
    with fails("E1002"):
        run(cloud.by_access_key, "team.list")
    temporary = cloud.by_access_key.using(
        provider_options={"management_url": cloud.pop.url, "security_token": "sts-token"}
    )
    assert run(temporary, "team.list")["data"]["teams"] == []


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ({"status": 429}, "E2002"),
        ({"status": 502}, "E8000"),
        ({"drop": True}, "E5001"),
        ({"cut_at": b"requestId"}, "E5001"),
        ({"body": b"<html>"}, "E8000"),
        ({"body": b'{"code": "Throttling.User", "message": "slow down"}'}, "E2002"),
    ],
)
def test_no_command_is_repeated(cloud, fault, code):
    cloud.pop.misbehave("", **fault)
    with fails(code):
        run(cloud.by_access_key, "team.list")
    assert len(cloud.pop.requests) == 1


def test_a_keys_value_goes_only_to_a_new_private_file(abx, cloud):
    client, first, second = cloud.by_access_key, abx.work / "first", abx.work / "second"
    made = run(client, "api-key.create", api_key_name="ci", secret_file=str(first))
    id, value = made["data"]["api_key_id"], first.read_text()
    assert cloud.pop.accepts(value) and first.stat().st_mode & 0o777 == 0o600
    assert value not in str([made, run(client, "api-key.list"), run(client, "api-key.get", api_key_id=id)])
    with fails("E8002", "exists"):
        run(client, "api-key.reset", api_key_id=id, secret_file=str(first))
    with fails("E8005"):
        run(client, "api-key.reset", api_key_id="absent", secret_file=str(second))
    assert cloud.pop.accepts(first.read_text()) and not second.exists()
    run(client, "api-key.reset", api_key_id=id, secret_file=str(second))
    assert cloud.pop.accepts(second.read_text()) and not cloud.pop.accepts(value)


def test_the_commands_of_sandboxes_and_snapshots(cloud):
    client, box = cloud.by_key, cloud.by_key.create()
    own, which = cloud.express.sandboxes[box.id], {"sandbox_id": box.id}
    box.sh("echo kept >file")
    assert run(client, "sandbox.pause", **which) == which | {"paused": True} and own.state == "paused"
    assert run(client, "sandbox.resume", **which) == which | {"resumed": True} and own.state == "running"
    assert cloud.express.requests[-1].json == {"timeout": 300}
    assert run(client, "sandbox.timeout", **which, timeout=9000) == which | {"timeout": 9000}
    assert own.ends > time.time() + 8000
    rules = {"my_host.test": [{"transform": {"headers": {"x_y": "z"}}}]}
    run(client, "sandbox.network.update", **which, network={"deny_out": ["0.0.0.0/0"], "rules": rules})
    assert own.network == {"denyOut": ["0.0.0.0/0"], "rules": rules}

    taken = [run(client, "snapshot.create", **which, request_timeout=300) for _ in range(2)]
    assert run(client, "snapshot.list", limit=1) == {"snapshots": taken[:1], "next_token": "1"}
    assert run(client, "snapshot.list", next_token="1") == {"snapshots": taken[1:], "next_token": None}
    restored = run(client, "snapshot.restore", snapshot_id=taken[0]["snapshot_id"])
    assert cloud.express.requests[-1].json == {"templateID": restored["snapshot_id"], "timeout": 300, "secure": True}
    assert client.sandbox(restored["sandbox_id"]).sh("cat file") == "kept\n"
    assert run(client, "snapshot.delete", snapshot_id=taken[1]["snapshot_id"]) == {"deleted": True}
    assert list(cloud.express.snapshots) == [restored["snapshot_id"]]

    cloud.express.misbehave("/network", status=503)
    with fails("E8000"):
        run(client, "sandbox.network.update", **which, network={})
    with fails("E2009"):
        run(client, "sandbox.pause", sandbox_id="absent")


def the_key(cloud):
    (key,) = cloud.pop.records["api-keys"].values()
    return key


def days_left(key):
    return round((datetime.fromisoformat(key["expireTime"]).timestamp() - time.time()) / DAY)


def test_the_managed_key_is_made_once_and_only_when_asked_for(abx, cloud):
    client = cloud.by_access_key
    for attempt in client.create, lambda: run(client, "api-key.resolve"):
        with fails("E8012") as error:
            attempt()
        assert "api-key.prepare" in error["suggestion"]
    assert cloud.pop.requests == cloud.express.requests == []

    results = [each.result() for each in [procs.background(run, client, "api-key.prepare") for _ in range(4)]]
    key, file = the_key(cloud), Path(results[0]["secret_file"])
    assert results == [run(client, "api-key.resolve")] * 4
    assert days_left(key) == 30 and key["apiKeyValue"] not in str(results)
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)

    cloud.pop.requests.clear()
    assert client.create().sh("echo hello") == "hello\n" and len(client.ids()) == 1
    assert len(cloud.pop.requests) == 1
    with fails("E1003"):
        client.using(access_key_secret="a-guess").ids()
    with fails("E8012"):
        client.using(region="cn-beijing").ids()
    assert run(client, "api-key.prepare", team_id="other")["team_id"] == "other"
    assert len(list(file.parent.iterdir())) == 2


def test_a_key_that_the_other_tools_made_is_used(abx, cloud):
    run(cloud.by_access_key, "api-key.create", api_key_name="n", secret_file=str(abx.work / "key"))
    name = hashlib.sha256(f'["{cloud.pop.key_id}","cn-hangzhou","default"]'.encode()).hexdigest()
    file, key = abx.state / f"credentials/{PROVIDER}/{name}.json", the_key(cloud)
    record = {"state": "ready", "name": "n", "api_key_id": key["apiKeyID"], "api_key_value": key["apiKeyValue"]}
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(record | {"version": 1}))
    assert cloud.by_access_key.ids() == []
    file.write_text(json.dumps(record | {"version": 2}))
    with fails("E8002", str(file), "version"):
        run(cloud.by_access_key, "api-key.prepare")


def test_the_managed_key_is_renewed_in_its_last_day(cloud):
    client = cloud.by_access_key
    run(client, "api-key.prepare")
    key = the_key(cloud)
    for left, after in (2 * DAY, 2), (DAY / 2, 30), (-DAY, 30):
        key["expireTime"] = stamp(time.time() + left)
        if left < 0:
            with fails("E8012", "expired"):
                client.ids()
        else:
            assert run(client, "api-key.resolve")["expire_time"] == key["expireTime"]
        run(client, "api-key.prepare")
        assert days_left(the_key(cloud)) == after
    assert client.ids() == []

    key["status"] = "inactive"
    with fails("E1001", "disabled"):
        run(client, "api-key.prepare")
    assert the_key(cloud)["status"] == "inactive"


@pytest.mark.parametrize("fault", [{"drop": True}, {"status": 502}, {"body": b"{}"}])
def test_an_uncertain_creation_is_not_repeated(abx, cloud, fault):
    cloud.pop.misbehave("POST", **fault)
    with fails(None):
        run(cloud.by_access_key, "api-key.prepare")
    with fails("E8002", "may or may not") as error:
        run(cloud.by_access_key, "api-key.prepare")
    (request,), (file,) = cloud.pop.requests, abx.state.glob("credentials/*/*")
    assert request.json["apiKeyName"] in error["suggestion"] and str(file) in error["suggestion"]


def test_a_creation_that_surely_failed_may_be_tried_again(cloud):
    cloud.pop.misbehave("POST", status=403)
    with fails("E1000"):
        run(cloud.by_access_key, "api-key.prepare")
    with fails("E5000"):
        run(cloud.by_access_key.using(provider_options={"management_url": "http://127.0.0.1:1"}), "api-key.prepare")
    assert run(cloud.by_access_key, "api-key.prepare")["api_key_id"] == the_key(cloud)["apiKeyID"]
