"""What is particular to daytona and vercel, and both against a server that misbehaves."""

import base64
import json
import os
import threading
import time
from datetime import datetime
from http.client import IncompleteRead

import pytest
from harness import procs
from harness.client import fails
from mocks.daytona import Daytona
from mocks.fixtures import client_of, settings_of
from mocks.vercel import Vercel

CREATE = "POST /(v3/sandboxes|sandbox)$"
GET = "GET /(v2/sandboxes|sandbox)/[^/]*$"
RUN = "POST .*/(cmd|execute)$"
THREE_LINES = """await() { until [ -e $1 ]; do sleep 0.02; done; }
    echo ran >>runs; echo one; await ready; echo two; await go; echo three; echo err >&2"""


def serve(api, make):
    with make() as mock:
        mock.api = client_of(api, mock)
        yield mock


@pytest.fixture(params=[Daytona, Vercel])
def cloud(api, request):
    yield from serve(api, request.param)


@pytest.fixture
def daytona(api):
    yield from serve(api, Daytona)


@pytest.fixture
def vercel(api):
    yield from serve(api, Vercel)


def seconds_left(box):
    return datetime.fromisoformat(box.get()["end_at"]).timestamp() - time.time()


def test_a_bad_token_is_never_a_missing_sandbox(cloud):
    box = cloud.api.create()
    cloud.token = "another"
    for act in box.get, box.delete, lambda: box.run("true"), lambda: box.exists("a"):
        with fails("E1001"):
            act()
    assert cloud.sandboxes


def test_a_wrong_address_is_never_a_missing_sandbox(cloud):
    box = cloud.api.create()
    cloud.misbehave("", times=99, status=404, body=b"404 page not found")
    for act in box.get, box.delete:
        with fails("E8000"):
            act()


@pytest.mark.parametrize("how", [{"status": 429, "headers": {"Retry-After": "0"}}, {"status": 502}, {"drop": True}])
def test_only_safe_calls_are_repeated(cloud, how):
    box = cloud.api.create()
    cloud.misbehave(GET, times=2, **how)
    assert box.get()["status"] == "running"
    cloud.misbehave(RUN, **how)
    with fails({429: "E2002", 502: "E8000", None: "E5001"}[how.get("status")]):
        box.run("true")
    assert len([each for each in cloud.requests if each.path.endswith(("/cmd", "/execute"))]) == 1


def test_a_create_whose_answer_is_lost_leaves_nothing(cloud):
    cloud.misbehave(CREATE, drop=True)
    with fails("E5001"):
        cloud.api.create()
    assert len(cloud.seen(CREATE)) == 1 and not cloud.sandboxes


@pytest.mark.parametrize("body", [b"{}", b"[1]", b"<html>"])
def test_nonsense_is_an_error(cloud, body):
    box = cloud.api.create()
    cloud.misbehave(GET, body=body)
    with fails("E8000"):
        box.get()


def test_a_cut_stream_is_resumed_and_the_command_runs_once(cloud):
    box = cloud.api.create()
    stream = box.stream(THREE_LINES).await_text("one")
    box.write("ready", b"")
    stream.await_text("two")
    before = len(cloud.seen("/logs$"))
    cloud.hang_up()
    procs.until(lambda: len(cloud.seen("/logs$")) > before)
    box.write("go", b"")
    stream.finish()
    assert (stream.text(), stream.text("stderr"), box.read("runs")) == ("one\ntwo\nthree\n", "err\n", b"ran\n")


def test_a_broken_transfer_never_looks_whole(cloud):
    box = cloud.api.create()
    box.write("file", old := os.urandom(300000) + b"the end")
    cloud.misbehave("POST .*/(upload-v2|write)$", status=400, message="the disk is full")
    with fails(None, "the disk is full"):
        box.write("file", bytes(300000))
    assert (box.read("file"), box.sh("ls -A")) == (old, "file\n")
    cloud.misbehave("/(download|read)$", cut_at=b"the end")
    with pytest.raises((IncompleteRead, ConnectionError)):
        box.read("file")


def test_a_paused_sandbox_says_so_and_keeps_its_files(cloud):
    box = cloud.api.create(envs={"WHO": "me"})
    box.sh("echo kept >file")
    box.post("/pause")
    box.post("/checkpoints", name="asleep")
    assert box.get()["status"] == "paused"
    with fails(None, "is paused"):
        box.run("true")
    box.post("/resume")
    for each in box, cloud.api.create(checkpoint="asleep"):
        assert each.sh("cat file; echo $WHO") == "kept\nme\n"


@pytest.mark.skipif(os.getuid() != 0, reason="the mock can change the user only as root")
def test_another_user_has_the_variables_and_the_timeout(cloud):
    box = cloud.api.create()
    assert box.sh("id -un; echo $USER $WHO", user="nobody", cwd="/", env={"WHO": "me"}) == "nobody\nnobody me\n"
    with fails("E3001"):
        box.run("sleep 99", user="nobody", cwd="/", timeout=1)


def test_odd_paths_and_links_are_described(cloud):
    box = cloud.api.create()
    box.write(odd := "-a b'\n" + "\u20ac" * 70, content := os.urandom(100000))
    box.sh("mkdir folder; ln -s folder link; ln -s nothing broken")
    assert box.read(odd) == content
    assert sorted(box.names(".")) == sorted([odd, "folder", "link", "broken"])
    box.write("link/empty", b"")
    assert box.read("folder/empty") == b""


def test_the_network_is_blocked_only_on_request_and_a_fork_keeps_that(abx, cloud):
    field, value = {"daytona": ("networkBlockAll", True), "vercel": ("networkPolicy", {"mode": "deny-all"})}[
        cloud.provider
    ]
    for flags in [], ["--network", "none"]:
        made = abx.cli("create", "--quiet", *flags, env=settings_of(cloud))
        forked = abx.cli("sandbox", "fork", made.stdout.strip(), env=settings_of(cloud))
        assert forked.returncode == 0, made.stderr + forked.stderr
    assert [each.json.get(field) for each in cloud.seen(CREATE)] == [None, None, value, value]


def test_daytona_prunes_a_snapshot_that_still_answers_404(abx, daytona):
    box = daytona.api.create()
    daytona.misbehave("POST .*/snapshot$", drop=True)
    with fails("E5001"):
        box.post("/checkpoints", name="lost")
    daytona.misbehave("GET /snapshots/", times=99, status=404)
    daytona.misbehave("DELETE /snapshots/", status=404)
    for left in 1, 0:
        result = abx.cli("prune", env=settings_of(daytona))
        assert (result.returncode, len(daytona.snapshots)) == (0, left), result.stderr


def test_daytonas_variables_work(abx):
    with Daytona() as mock:
        env = {"DAYTONA_API_URL": mock.url, "DAYTONA_JWT_TOKEN": mock.token, "DAYTONA_ORGANIZATION_ID": "org"}
        result = abx.cli("run", "--provider", "daytona", "--", "echo", "hi", env=env | {"DAYTONA_TARGET": "eu"})
        assert result.stdout == "hi\n", result.stderr
        (create,) = mock.seen(CREATE)
        assert (create.headers["X-Daytona-Organization-ID"], create.json["target"]) == ("org", "eu")


def test_daytona_builds_from_an_image_and_counts_in_minutes(daytona):
    box = daytona.api.create(template="python:3.12", memory=2048, timeout=61)
    wish = daytona.seen(CREATE)[-1].json
    assert (wish["buildInfo"]["dockerfileContent"], wish["memory"], wish["ttlMinutes"]) == ("FROM python:3.12\n", 2, 2)
    with fails("E8004", "60 or more"):
        box.post("/timeout", timeout=59)


def test_daytona_leaves_no_session_and_kills_no_background_job(daytona):
    box = daytona.api.create()
    pid = box.sh("sleep 99 >/dev/null 2>&1 & echo $!")
    assert box.sh("sleep 0.4; echo late") == "late\n" and daytona.seen("/logs$")
    procs.until(lambda: not daytona.sessions)
    assert box.run(f"kill -0 {pid}")["exit_code"] == 0


def test_daytona_needs_one_request_for_a_short_command(daytona):
    box = daytona.api.create()

    def is_one_request():
        before = len(daytona.requests)
        result = box.run("sh -c 'echo out; echo err >&2; exit 3'")
        assert (result["stdout"], result["stderr"], result["exit_code"]) == ("out\n", "err\n", 3)
        return len(daytona.requests) == before + 1

    procs.until(is_one_request)  # on a busy machine no command is short


def test_daytona_loses_no_byte_where_a_session_takes_over(daytona):
    result = daytona.api.create().run("sh -c 'seq 300000 & seq 300001 600000 >&2; wait; sleep 0.3'")
    assert result["stdout"] + result["stderr"] == "".join(f"{number}\n" for number in range(1, 600001))


def test_daytona_lets_a_background_job_write_on_without_a_session(daytona):
    box = daytona.api.create()
    box.sh("(until [ -e go ]; do sleep 0.02; done; seq 300000 && seq 300000 >&2 && : >done) &")
    box.write("go", b"")
    procs.until(lambda: box.exists("done"))


def test_daytona_starts_a_container_again_that_it_had_to_stop(daytona):
    daytona.captures_running = False
    box = daytona.api.create()
    box.post("/checkpoints", name="cold")
    assert len(daytona.seen("/stop$")) == 1 and box.get()["status"] == "running"


def test_daytona_keeps_a_vms_memory(daytona):
    daytona.sandbox_class = "linux-vm"
    box = daytona.api.create()
    box.post("/pause")
    box.post("/checkpoints", name="warm")
    assert daytona.seen("/snapshot$")[0].json["includeMemory"] and not daytona.seen("/stop$")
    assert box.get()["status"] == "paused"


def test_vercels_variables_work(abx):
    claims = base64.urlsafe_b64encode(json.dumps({"owner_id": "team", "project_id": "project"}).encode())
    with Vercel() as mock:
        mock.token = f"head.{claims.decode().rstrip('=')}.signature"
        access = {"VERCEL_TOKEN": "access-token", "VERCEL_TEAM_ID": "team", "VERCEL_PROJECT_ID": "project"}
        for env in {"VERCEL_OIDC_TOKEN": mock.token}, access:
            mock.token = next(iter(env.values()))
            env |= {"ABX_VERCEL_BASE_URL": mock.url}
            result = abx.cli("run", "--provider", "vercel", "--", "echo", "hi", env=env)
            assert result.stdout == "hi\n", result.stderr


def test_vercels_timeout_is_absolute_and_never_added_twice(vercel):
    box = vercel.api.create(timeout=300)
    vercel.misbehave("extend-timeout", drop=True)
    threads = [threading.Thread(target=box.post, args=["/timeout"], kwargs={"timeout": 900}) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    box.post("/checkpoints", name="between")
    assert 800 < seconds_left(box) < 1000
    with fails("E8004", "cannot shorten"):
        box.post("/timeout", timeout=60)


def test_vercel_follows_a_sandbox_to_its_next_session(vercel):
    box = vercel.api.create()
    (sandbox,) = vercel.sandboxes.values()
    vercel.end(sandbox)
    vercel.begin(sandbox, None)
    assert box.sh("echo ran >>runs; cat runs") == "ran\n"


def test_vercel_deletes_the_snapshots_of_pauses_and_no_checkpoint(vercel):
    vercel.api.create().post("/checkpoints", name="shared")
    box = vercel.api.create(checkpoint="shared")
    for route in "/pause", "/resume", "/pause":
        box.post(route)
    box.delete()
    assert [each["record"]["status"] for each in vercel.snapshots.values()] == ["created", "deleted", "deleted"]


@pytest.mark.parametrize("route, body", [("/pause", {}), ("/checkpoints", {"name": "new"})])
def test_vercel_finds_a_snapshot_whose_answer_is_lost(vercel, route, body):
    vercel.api.create().post("/checkpoints", name="old")
    box = vercel.api.create(checkpoint="old")
    box.sh("echo kept >work")
    vercel.misbehave("POST .*/snapshot$", drop=True)
    box.post(route, **body)
    box.post("/resume")
    assert box.read("work") == b"kept\n"


def test_vercel_prunes_only_the_snapshot_of_a_checkpoint_that_was_lost(abx, vercel):
    box = vercel.api.create()
    box.post("/checkpoints", name="named")
    vercel.misbehave("POST .*/snapshot$", drop=True)
    vercel.misbehave("GET .*/snapshots$", body=b'{"snapshots": [], "pagination": {"next": null}}')
    with fails("E5001"):
        box.post("/checkpoints", name="lost")
    result = abx.cli("prune", env=settings_of(vercel))
    assert result.returncode == 0, result.stderr
    assert [each["record"]["status"] for each in vercel.snapshots.values()] == ["created", "deleted"]


def test_vercel_never_wakes_onto_an_older_snapshot(vercel):
    vercel.api.create().post("/checkpoints", name="old")
    box = vercel.api.create(checkpoint="old")
    box.sh("echo kept >work")
    vercel.misbehave("POST .*/snapshot$", drop=True)
    vercel.misbehave("GET .*/snapshots$", times=2, body=b'{"snapshots": [], "pagination": {"next": null}}')
    with fails("E5001"):
        box.post("/pause")
    with fails("E8000", "no snapshot of the sandbox's last session"):
        box.post("/resume")
    box.post("/resume")
    assert box.read("work") == b"kept\n"


def test_vercel_lets_a_sandbox_expire_after_a_refused_pause(vercel):
    box = vercel.api.create()
    vercel.misbehave("POST .*/snapshot$", status=429)
    with fails("E2002"):
        box.post("/pause")
    vercel.end(*vercel.sandboxes.values())
    with fails("E2009"):
        box.get()


def test_vercel_resumes_with_the_time_that_was_left_and_keeps_no_snapshot(vercel):
    box = vercel.api.create(timeout=3600)
    (sandbox,) = vercel.sandboxes.values()
    sandbox["session"]["startedAt"] -= 600_000
    box.post("/pause")
    (snapshot,) = (each["record"] for each in vercel.snapshots.values())
    sandbox["session"]["startedAt"] -= (a_day := 86_400_000)
    snapshot["createdAt"] -= a_day
    box.post("/resume")
    assert 2900 < seconds_left(box) <= 3000
    assert snapshot["status"] == "deleted"


def test_vercel_has_urls_only_for_declared_ports(vercel):
    with fails(None, "3000 was not declared"):
        vercel.api.create().get("/ports/3000/url")
