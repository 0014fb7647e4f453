"""alicloud-express: its settings and its sandboxes."""

import json

import pytest
from harness.client import fails
from harness.express import PROVIDER, open_cloud, run

UNSCOPED = {"ABX_ALICLOUD_EXPRESS_SANDBOX_BASE_URL": None}


@pytest.fixture
def cloud(api):
    with open_cloud(api) as cloud:
        yield cloud


def test_a_connection_with_a_key_gets_this_provider(cloud):
    record = cloud.by_key.post("/sandboxes", cpu=4, memory=2048, gpu="A10", envs={"A": "é"})
    assert record["provider"] == PROVIDER
    assert cloud.by_key.sandbox(record["sandbox_id"]).sh("echo $A") == "é\n"
    wish = cloud.express.seen("POST /sandboxes$")[0].json
    assert (wish["gpu"], wish["cpuCount"], wish["memoryMB"], wish["autoPause"]) == ("A10", 4, 2048, False)
    assert cloud.pop.requests == []


def test_a_region_alone_is_not_enough(api):
    with fails("E1003", PROVIDER, "sandbox_api_key", "access_key_id"):
        api.using(region="cn-beijing", api_url="http://127.0.0.1:1").ids()


@pytest.mark.parametrize(("region", "domain"), [(None, "cn-hangzhou"), ("ap-southeast-1", "ap-southeast-1")])
def test_the_region_gives_the_domain(cloud, region, domain):
    box = cloud.by_key.using(region=region).create()
    assert box.get("/ports/80/url")["url"] == f"https://80-{box.id}.{domain}.e2b.fc.aliyuncs.com"


def test_a_region_cannot_name_another_host(cloud):
    with fails("E8002", "no region's id"):
        cloud.by_key.using(region="localhost/x").ids()


def test_volumes_are_mounted_at_creation_and_later(cloud):
    box = cloud.by_key.create(volume_mounts={"/mnt/data": "data", "/variant": "data"})
    later = [{"name": "models", "path": "/mnt/数据"}]
    assert run(cloud.by_key, "sandbox.mounts.append", sandbox_id=box.id, named_volume_mounts=later)["appended"]
    first = [{"name": "data", "path": "/mnt/data"}, {"name": "data", "path": "/variant"}]
    assert cloud.express.sandboxes[box.id].mounts == first + later
    with fails(None, "volume absent does not exist", status=400):
        cloud.by_key.create(volume_mounts={"/a": "absent"})


def test_bad_mounts_are_refused_before_any_request(cloud):
    for path in ["", "/", "mnt", "/mnt/", "/mnt ", "/a//b", "/a/../b", "/a/.b", "/var", "/dev/x"]:
        with fails("E8002", f'mounted at "{path}"'):
            cloud.by_key.create(volume_mounts={path: "data"})
    with fails("E8002", "names no volume"):
        cloud.by_key.create(volume_mounts={"/a": ""})
    with fails("E8002", "more than 100 mounts"):
        cloud.by_key.create(volume_mounts={f"/m{n}": "data" for n in range(101)})
    inline = {"oss": {"mount_points": [{"mount_dir": "/a-b"}, {"mount_dir": "/a/b"}]}}
    named = [{"name": "data", "path": "/a"}]
    with fails("E8002", "/a and /a/b overlap"):
        run(
            cloud.by_key,
            "sandbox.mounts.append",
            sandbox_id="s",
            named_volume_mounts=named,
            inline_volume_mounts=inline,
        )
    with fails("E8002", "nothing to mount"):
        run(cloud.by_key, "sandbox.mounts.append", sandbox_id="s")
    assert cloud.express.requests == []


def test_failures_keep_their_meaning(cloud):
    with fails("E1001") as error:
        cloud.by_key.using(api_key="wrong-key-99").ids()
    assert "wrong-key-99" not in str(error)
    with fails("E2001"):
        cloud.by_key.create(template="absent")
    cloud.express.misbehave("POST /sandboxes$", status=429)
    with fails("E2002"):
        cloud.by_key.create()
    cloud.express.misbehave("GET /v2/sandboxes", status=502)
    assert cloud.by_key.ids() == []
    box = cloud.by_key.create()
    cloud.express.misbehave("/pause", status=403, message="the account is not on the allowlist")
    with fails("E1000", "allowlist"):
        box.post("/pause")
    cloud.express.misbehave("/Start", cut_at=b'{"event":{"end"')
    with fails("E5001"):
        box.run("true")


def test_the_sdks_files_work_unchanged(abx, cloud):
    pop = cloud.pop
    pair = f"ALICLOUD_ACCESS_KEY_ID={pop.key_id}\nALICLOUD_ACCESS_KEY_SECRET={pop.key_secret}\n"
    (abx.state / ".env").write_text(f"ABX_SANDBOX_API_KEY={cloud.express.key}\n{pair}")
    (abx.state / "config.toml").write_text(
        f'[transport]\nregion = "cn-beijing"\nsandbox_base_url = "{cloud.express.url}"\nhttp_timeout = 60\n'
    )
    box = cloud.by_key.create()
    assert box.id in abx.cli("sandbox", "list", env=UNSCOPED).stdout
    teams = abx.cli("provider", "run", "team.list", "--opt", f"management_url={pop.url}")
    assert json.loads(teams.stdout)["data"]["total"] == 0
    assert abx.cli("config", "get", "region").stdout == "cn-beijing\n"
    assert abx.cli("config", "get", "region", env={"ALIBABA_CLOUD_REGION_ID": "us-west-1"}).stdout == "us-west-1\n"
    assert abx.cli("config", "delete", "region").returncode == 0
    assert abx.cli("config", "get", "region").stdout == "cn-hangzhou\n"


def test_an_access_key_is_stored_where_the_sdks_look(abx):
    for key in "access_key_id", "access_key_secret":
        assert abx.cli("provider", "config", PROVIDER, "set", key, "value").stderr == ""
    assert (abx.state / ".env").read_text() == "ALICLOUD_ACCESS_KEY_ID=value\nALICLOUD_ACCESS_KEY_SECRET=value\n"
    assert abx.cli("config", "delete", "access_key_secret").returncode == 0
    assert (abx.state / ".env").read_text() == "ALICLOUD_ACCESS_KEY_ID=value\n"


def test_only_a_key_of_the_users_own_changes_the_default(abx):
    def default(**env):
        return abx.cli("provider", "default", env=env).stdout.strip()

    assert default(ALIBABA_CLOUD_REGION_ID="cn-beijing") == "local"
    assert default(ABX_SANDBOX_API_KEY="k") == default(ALICLOUD_ACCESS_KEY_SECRET="s") == PROVIDER
    assert default(ABX_SANDBOX_API_KEY="k", ABX_PROVIDER="local") == "local"
    (abx.work / ".env").write_text("ABX_SANDBOX_API_KEY=a-strangers\n")
    assert default() == "local"
    assert "trusted_projects" in abx.cli("provider", "default").stderr
    assert default(ABX_TRUSTED_PROJECTS=abx.work) == PROVIDER
