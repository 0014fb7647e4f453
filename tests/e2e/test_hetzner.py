"""The hetzner provider, against a mock of the API in front of real sshds."""

import json
import os
import threading
import time
from pathlib import Path

import pytest
from harness import procs
from harness.abx import SANITIZER_VARIABLES
from harness.client import fails
from harness.sshd import NOBODY
from mocks.hetzner import TOKEN, Hetzner


@pytest.fixture
def uid():
    return os.getuid() or NOBODY


@pytest.fixture
def cloud(abx, clients):
    with Hetzner(abx.root / "cloud", {name: abx.env[name] for name in SANITIZER_VARIABLES}) as mock:
        abx.env |= {"ABX_PROVIDER": "hetzner", "HCLOUD_ENDPOINT": mock.url, "HCLOUD_TOKEN": TOKEN}
        abx.env["PATH"] = f"{mock.tools}:{abx.env['PATH']}"
        yield mock
        abx.stop()


@pytest.fixture
def api(abx, cloud):
    abx.start()
    return abx.api.using(provider="hetzner", provider_options={"endpoint": cloud.url, "token": TOKEN})


def name_of(box):
    return "abx-" + box.id.removeprefix("hetzner:")


def parts_of(*boxes):
    return dict.fromkeys(["servers", "firewalls", "ssh_keys"], [name_of(box) for box in boxes])


def private_keys(abx):
    return [path for path in abx.state.glob("providers/hetzner/data/sandboxes/*/*") if b"PRIVATE" in path.read_bytes()]


def test_it_keeps_the_whole_contract(abx, cloud):
    suite = abx.popen("provider", "test", "hetzner", "--strict", "--json", "--patience=60")
    report = json.loads(suite.communicate()[0])
    assert [result for result in report["results"] if result["outcome"] in ("failed", "unmet")] == []
    assert report["passed"] >= 60
    assert (cloud.billed(), cloud.snapshots()) == ({}, [])


def test_a_sandbox_has_its_own_server_key_and_firewall_until_it_is_deleted(abx, api, cloud):
    plain = api.create()
    narrow = api.with_options(ssh_sources="127.0.0.1, 10.0.0.0/8").create(template="fedora-42")
    assert cloud.billed() == parts_of(plain, narrow)
    assert len({key["public_key"] for key in cloud.items["ssh_keys"].values()}) == len(private_keys(abx)) == 2
    rule = {"direction": "in", "protocol": "tcp", "port": "22", "destination_ips": []}
    assert [firewall["rules"] for firewall in cloud.items["firewalls"].values()] == [
        [rule | {"source_ips": ["0.0.0.0/0"]}],
        [rule | {"source_ips": ["127.0.0.1/32", "10.0.0.0/8"]}],
    ]
    assert [server["image"]["name"] for server in cloud.items["servers"].values()] == ["debian-12", "fedora-42"]
    asked = len(cloud.seen("POST|PUT|GET /servers$"))
    assert plain.sh("echo hi") == "hi\n"
    assert len(cloud.seen("POST|PUT|GET /servers$")) == asked
    for pid in abx.processes():
        assert TOKEN.encode() not in Path(f"/proc/{pid}/cmdline").read_bytes()
    plain.post("/pause")
    with fails("ValueError", f"{name_of(plain)[4:]} is paused"):
        plain.run("true")
    assert api.ids(status="paused") == [plain.id]
    plain.delete()
    assert cloud.billed() == parts_of(narrow)
    assert len(private_keys(abx)) == 1


def test_a_network_waits_for_its_packages(api, cloud):
    """The create is stopped before a sandbox with a network is made on this machine."""
    with fails("E8002", "max_processes"):
        api.with_options(network="internet", max_processes=1).create()
    (log,) = cloud.folder.glob("*/home/cloud-init.log")
    assert log.read_text() == "status --wait for passt nftables\n"
    assert cloud.billed() == {}


def test_what_cannot_work_is_refused_before_anything_is_made(api, cloud):
    for options, body, code, said in [
        ({"token": "wrong-token-123"}, {}, "E1001", "unable to authenticate"),
        ({"server_type": "cx0"}, {}, "E8002", 'no server type "cx0"'),
        ({"server_type": "foreign"}, {}, "E8004", "architecture"),
        ({"allow": "a.name"}, {}, "E8002", "allow"),
        ({"ssh_sources": "everyone"}, {}, "E8002", "ssh_sources"),
        ({"owner": "a,b"}, {}, "E8002", "owner"),
        ({}, {"template": "debian-1"}, "E2001", 'no image "debian-1"'),
        ({}, {"memory": 8192}, "E8004", "only 2 cores and 4 GB"),
        ({}, {"disk": 1024}, "E8004", "disk"),
    ]:
        with fails(code, said):
            api.with_options(**options).create(**body)
    assert cloud.seen("POST") == []


LIMIT = {"status": 403, "message": "resource_limit_exceeded: server limit reached"}


@pytest.mark.parametrize(
    ("step", "fault", "code"),
    [
        ("POST /ssh_keys", {"status": 500}, "E8000"),
        ("POST /ssh_keys", {"drop": True}, "E5001"),
        ("POST /firewalls", LIMIT, "E2002"),
        ("POST /firewalls", {"drop": True}, "E5001"),
        ("POST /servers", {"status": 412, "message": "resource_unavailable: sold out"}, "E2003"),
        ("POST /servers", {"drop": True}, "E5001"),
        ("GET /actions", {"status": 403}, "E1000"),
        ("PUT /servers", LIMIT, "E2002"),
    ],
)
def test_a_request_that_fails_leaves_nothing(abx, api, cloud, step, fault, code):
    cloud.misbehave(step, **fault)
    with fails(code):
        api.create()
    assert (cloud.billed(), private_keys(abx)) == ({}, [])
    assert len(cloud.seen("POST /servers")) <= 1


@pytest.mark.parametrize(
    ("failing", "boot", "said"),
    [
        ({"create_server": "placement_error"}, "well", "placement error"),
        ({"start_server": "server_error"}, "well", "start_server failed"),
        ({}, "never", "Connection refused"),
        ({}, "with another host key", "Host key verification failed"),
    ],
)
def test_a_server_that_does_not_come_up_leaves_nothing(abx, api, cloud, failing, boot, said):
    cloud.failing_actions, cloud.boot = failing, boot
    with fails(None, said):
        api.with_options(boot_timeout=1).create()
    assert (cloud.billed(), private_keys(abx)) == ({}, [])
    assert not [log for log in cloud.folder.glob("*/log") if "Accepted" in log.read_text()]


def test_a_clean_up_that_fails_is_told_and_prune_finishes_it(api, cloud):
    cloud.misbehave("POST /servers", **LIMIT)
    cloud.misbehave("DELETE /ssh_keys", status=403, times=1000)
    with fails("E2002", "server limit reached") as error:
        api.create()
    assert "abx prune" in error["suggestion"]
    assert [item["kind"] for item in api.post("/prune", dry_run=True)["items"]] == ["key", "firewall"]
    assert cloud.billed().keys() == {"ssh_keys", "firewalls"}
    cloud.faults.clear()
    api.post("/prune")
    assert cloud.billed() == {}


def test_a_create_under_way_is_spared_and_one_whose_provider_was_killed_is_swept(abx, api, cloud):
    gate = threading.Event()
    cloud.misbehave("PUT /servers", gate=gate)
    creating = procs.background(api.create)
    procs.until(lambda: cloud.seen("PUT /servers"))
    assert api.with_options(boot_timeout=99).post("/prune")["items"] == []
    abx.kill_providers()
    gate.set()
    with fails("E8021"):
        creating.result()
    assert len(cloud.billed()) == 3
    assert api.ids() == []
    procs.until(lambda: cloud.billed() == {})


def test_an_expired_server_goes_when_the_provider_next_runs_and_no_other_does(abx, api, cloud):
    theirs = api.with_options(owner="colleague").create()
    lasting, brief = api.create(timeout=100), api.create()
    cloud.find("servers", name_of(theirs))["labels"]["abx-expires"] = "1"
    cloud.find("servers", name_of(lasting))["labels"]["team"] = "blue"
    lasting.post("/timeout", timeout=900)
    assert cloud.find("servers", name_of(lasting))["labels"]["team"] == "blue"
    brief.post("/timeout", timeout=2)
    abx.stop()
    home = cloud.machines[cloud.find("servers", name_of(brief))["id"]].home
    procs.until(lambda: list(home.glob(".abx/remote/data/ended/*")))
    assert cloud.billed() == parts_of(theirs, lasting, brief)
    procs.until(lambda: time.time() >= int(cloud.find("servers", name_of(brief))["labels"]["abx-expires"]))
    abx.start()
    assert api.ids() == [lasting.id]
    swept = [(item["kind"], item["id"]) for item in api.post("/prune")["items"]]
    assert swept == [(kind, name_of(brief)) for kind in ("server", "key", "firewall")]
    assert cloud.billed() == parts_of(theirs, lasting)
    with fails("E2009", "expired"):
        brief.run("true")
    assert api.post("/prune")["items"] == []
    assert lasting.id not in api.with_options(owner="colleague").ids()
    procs.until(lambda: name_of(theirs) not in cloud.billed()["servers"])


def test_a_running_provider_deletes_on_time_and_a_protected_server_holds_up_no_other(api, cloud):
    protected, other = api.create(), api.create()
    cloud.find("servers", name_of(protected))["protection"]["delete"] = True
    for box in protected, other:
        box.post("/timeout", timeout=1)
    procs.until(lambda: cloud.billed() == parts_of(protected))
    with fails(None, "server is protected"):
        protected.delete()


def test_a_failing_api_is_never_an_absent_sandbox(api, cloud):
    box = api.create()
    cloud.misbehave("GET /servers", status=403, times=1000)
    for call in box.delete, api.ids:
        with fails("E1000"):
            call()
    cloud.faults.clear()
    assert box.sh("echo alive") == "alive\n"


def test_a_server_that_is_off_or_deleted_is_called_so(api, cloud):
    box = api.create()
    server = cloud.find("servers", name_of(box))
    cloud.power_off(server["id"])
    server["status"] = "off"
    with fails("E5001", "the server is off"):
        box.run("true")
    assert api.ids(status="stopped") == [box.id]
    cloud.remove_server(server["id"])
    with fails("E2009", "its server was deleted"):
        box.run("true")


def test_a_restart_ends_the_sandbox_and_with_it_the_server(api, cloud):
    box = api.create()
    (number,) = cloud.machines
    cloud.power_off(number)
    cloud.machines[number].start()
    with fails("E2009", "ended when"):
        box.get()
    assert cloud.billed() == {}


def test_doctor_tries_the_token_and_makes_nothing(abx, cloud):
    assert "the token, the server type and the image are good" in abx.cli("doctor").stdout
    assert "HCLOUD_TOKEN" in abx.cli("doctor", env={"HCLOUD_TOKEN": "wrong-token-123"}).stdout
    assert (cloud.seen("POST"), private_keys(abx)) == ([], [])


def test_a_checkpoint_is_a_snapshot_that_outlives_its_server(api, cloud):
    box = api.create(envs={"KEPT": "too"})
    box.write("state", b"saved ")
    cloud.failing_actions = {"create_image": "server_error"}
    with fails("E8000", "create_image failed"):
        box.post("/checkpoints", name="first")
    assert cloud.snapshots() == []
    cloud.failing_actions = {}
    cloud.misbehave("create_image", status=423, message="locked: another action is running")
    box.post("/checkpoints", name="first")
    box.delete()
    copy = api.create(checkpoint="first")
    api.delete("/checkpoints/first")
    assert (copy.sh("cat state; echo $KEPT"), cloud.snapshots()) == ("saved too\n", [])
