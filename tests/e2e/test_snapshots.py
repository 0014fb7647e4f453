"""Checkpoints, forks, prepared templates and pruning in the engine and the CLI, against the scripted provider."""

import json
import signal
import tarfile

import pytest
from harness import procs
from harness.client import fails
from harness.scripted import SNAPSHOTS

PAST = "2020-01-01T00:00:00Z"
DOCKERIGNORE = "\ufeff# secrets\r\n.env\r\n**/*.log\r\n/build/\r\n!build/keep\r\nDockerfile\r\n"


@pytest.fixture
def plugin(abx, api):
    return abx.install(extensions=SNAPSHOTS)


def names(api, kind="checkpoints"):
    return [item["name"] for item in api.get(f"/{kind}")[kind]]


def stored(plugin, form="checkpoint", account=""):
    return sorted(path.name for path in plugin.data.glob(f"{form}s-{account}/*"))


def pruned(api, **body):
    return [(item["kind"], item["id"]) for item in api.post("/prune", **body)["items"]]


def amend(plugin, box, **members):
    path = plugin.data / "sandboxes" / box.id
    path.write_text(json.dumps(json.loads(path.read_text()) | members))


def cli(abx, *args, status=0):
    done = abx.cli(*args, "--provider", "demo")
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_a_name_stands_for_the_backends_id_across_a_restart(abx, plugin):
    box = plugin.api.create()
    made = box.post("/checkpoints", name="v1")
    assert (made["name"], made["sandbox_id"], made["memory"], [made["ref"]]) == ("v1", box.id, False, stored(plugin))
    abx.stop(signal.SIGKILL)
    abx.start()
    assert plugin.api.get("/checkpoints") == {"checkpoints": [made]}
    plugin.api.create(checkpoint="v1")
    assert plugin.params("sandbox.create")["checkpoint"] == made["ref"]
    plugin.api.delete("/checkpoints/v1")
    assert (names(plugin.api), stored(plugin)) == ([], [])


def test_a_missing_checkpoint_is_404_and_makes_nothing(plugin):
    box = plugin.api.create()
    box.post("/checkpoints", name="gone")
    (plugin.data / "checkpoints-" / stored(plugin)[0]).unlink()
    for name in "gone", "never", "":
        with fails("E2001", f'no checkpoint "{name}"', status=404):
            plugin.api.create(checkpoint=name)
    with fails("E2001", status=404):
        plugin.api.delete("/checkpoints/never")
    assert (plugin.api.ids(), names(plugin.api)) == ([box.id], [])


def test_a_provider_without_checkpoints_never_hears_of_one(abx, api):
    plain = abx.install("plain")
    with fails("E8004", status=501):
        plain.api.create(checkpoint="v1")
    assert not plain.calls("sandbox.create")


def test_a_name_is_replaced_only_on_request_and_only_once_the_new_one_stands(plugin):
    box = plugin.api.create()
    first = box.post("/checkpoints", name="v1")["ref"]
    with fails("ValueError", "exists already"):
        box.post("/checkpoints", name="v1")
    plugin.on("checkpoint.create", "raise Failure(-32004, 'no room')")
    with fails("E2002"):
        box.post("/checkpoints", name="v1", replace=True)
    assert (names(plugin.api), stored(plugin)) == (["v1"], [first])
    plugin.on("checkpoint.create")
    assert [box.post("/checkpoints", name="v1", replace=True)["ref"]] == stored(plugin) != [first]
    for name in "../x", "-x", "x" * 65:
        with fails("ValueError", '"name" must be'):
            box.post("/checkpoints", name=name)


def test_two_accounts_have_a_name_each(plugin):
    accounts = {name: plugin.api.using(provider_options={"account": name}) for name in "ab"}
    refs = {name: api.create().post("/checkpoints", name="v1")["ref"] for name, api in accounts.items()}
    for name, api in accounts.items():
        api.create(checkpoint="v1")
        assert plugin.params("sandbox.create")["checkpoint"] == refs[name]
    accounts["b"].delete("/checkpoints/v1")
    assert (names(accounts["a"]), names(accounts["b"]), pruned(accounts["a"])) == (["v1"], [], [])


def test_a_template_belongs_to_the_account_that_holds_it(plugin):
    holder, other = (plugin.api.using(provider_options={"account": name}) for name in "ab")
    ref = holder.create().post("/templates", name="base")["ref"]
    other.create()
    assert "checkpoint" not in plugin.params("sandbox.create")
    with fails("E2001", status=404):
        other.delete("/templates/base")
    assert (pruned(holder), pruned(other), names(other, "templates")) == ([], [], [])

    rotated = holder.using(api_key="new")
    rotated.create()
    assert plugin.params("sandbox.create")["checkpoint"] == ref
    (plugin.data / "checkpoints-a" / ref).rename(plugin.data / "away")
    with fails("E2001", status=404):
        rotated.create()
    rotated.delete("/templates/base")
    (plugin.data / "away").rename(plugin.data / "checkpoints-a" / ref)
    assert (pruned(holder), names(holder, "templates")) == ([], ["base"])


def test_a_checkpoint_gets_its_name_though_its_client_hangs_up(plugin):
    box, body = plugin.api.create(), b'{"name": "v1"}'
    plugin.on("checkpoint.create", "hold(); result = usual()")
    with box.begin("POST", "/checkpoints", {"Content-Length": len(body)}) as client:
        client.sendall(body)
        plugin.await_call("checkpoint.create")
    with fails("ValueError", "another request"):
        box.post("/checkpoints", name="v1")
    plugin.release()
    assert procs.until(lambda: names(plugin.api)) == ["v1"]


def test_a_names_file_from_a_later_abx_is_left_whole(abx, plugin):
    (abx.state / "names").mkdir()
    (file := abx.state / "names/demo.json").write_text('{"version": 2, "entries": {}}')
    with fails("SandboxError", "demo.json", "version"):
        plugin.api.get("/checkpoints")
    assert json.loads(file.read_text())["version"] == 2


def test_a_fork_goes_through_a_checkpoint_that_it_deletes(abx, plugin):
    box = plugin.api.create(metadata={"job": "a", "step": "1"})
    copies = cli(abx, "sandbox", "fork", box.id, "-n", "11", "-m", "step=2").split()
    assert len(set(copies)) == 11
    assert plugin.api.sandbox(copies[0]).get()["metadata"] == {"job": "a", "step": "2"}
    assert (len(plugin.api.ids()), len(plugin.calls("checkpoint.create")), stored(plugin)) == (12, 1, [])


def test_a_fork_that_fails_half_way_leaves_nothing(plugin):
    box = plugin.api.create()
    plugin.on("sandbox.create", "if len(os.listdir('sandboxes')) > 3: raise Failure(-32004, 'full')\nresult = usual()")
    with fails("E2002", "full"):
        box.post("/fork", count=50)
    assert (plugin.api.ids(), stored(plugin)) == ([box.id], [])


def test_a_backends_own_fork_is_used_and_checked(abx, api):
    plugin = abx.install(extensions=["sandbox.fork"])
    box = plugin.api.create()
    plugin.on("sandbox.fork", "import plain; result = {'sandboxes': [plain.sandbox_create(params | {'template': ''})]}")
    [copy] = box.post("/fork")["sandboxes"]
    with fails("E8020", "has 1 sandboxes"):
        box.post("/fork", count=2)
    assert plugin.api.ids() == [box.id, copy["sandbox_id"]]


def test_prune_takes_only_this_homes_overdue_sandboxes_from_a_plain_plugin(abx, api):
    plugin = abx.install()
    plugin.on("sandbox.create", f"result = usual() | {{'created_at': '{PAST}'}}")
    overdue, live, paused, reused = (plugin.api.create() for _ in range(4))
    amend(plugin, overdue, expires_at=PAST)
    amend(plugin, paused, expires_at=PAST, status="paused")
    amend(plugin, reused, expires_at=PAST, created_at="2019-01-01T00:00:00Z")
    (plugin.data / "sandboxes/theirs").write_text(json.dumps({"sandbox_id": "theirs", "expires_at": PAST}))
    [row] = json.loads(cli(abx, "prune", "--dry-run", "--json"))
    assert (row["ID"], row["Outcome"], len(plugin.api.ids())) == (overdue.id, "would remove", 5)
    assert "removed" in cli(abx, "prune")
    assert plugin.api.ids() == [live.id, paused.id, reused.id, "theirs"]
    assert "Nothing to prune" in cli(abx, "prune")


def test_prune_keeps_the_deadline_for_a_plugin_that_tells_none(abx, plugin):
    plugin.on("sandbox.set_timeout", "result = {}")
    renewed, overdue = plugin.api.create(timeout=1), plugin.api.create(timeout=1)
    renewed.post("/timeout", timeout=600)
    assert procs.until(lambda: pruned(plugin.api, dry_run=True)) == [("sandbox", overdue.id)]
    plugin.on("sandbox.kill", "raise Failure(-32000, 'stuck')")
    assert "stuck" in cli(abx, "prune", status=1)


def test_prune_finishes_a_deletion_that_had_to_wait(plugin):
    box = plugin.api.create()
    ref, kept = (box.post("/checkpoints", name=name)["ref"] for name in ("busy", "kept"))
    plugin.on("checkpoint.delete", "result = {'in_use': True}")
    plugin.api.delete("/checkpoints/busy")
    assert names(plugin.api) == ["kept"]
    assert [item["in_use"] for item in plugin.api.post("/prune")["items"]] == [True]
    plugin.on("checkpoint.delete")
    assert (pruned(plugin.api), stored(plugin)) == ([("checkpoint", ref)], [kept])


def test_prune_finds_a_snapshot_whose_answer_was_lost_by_its_tag(plugin):
    box = plugin.api.create()
    (plugin.data / "checkpoints-").mkdir()
    (plugin.data / "checkpoints-/abx-of-someone-else").touch()
    plugin.on("checkpoint.create", "open(f'checkpoints-/team-{params[\"tag\"]}', 'w').close(); hold(); os._exit(1)")
    making = procs.background(lambda: box.send("POST", "/checkpoints", {"name": "v1"}).status)
    procs.until(lambda: len(stored(plugin)) == 2)
    assert pruned(plugin.api) == []
    plugin.release()
    assert making.result() == 500
    assert (len(pruned(plugin.api)), stored(plugin)) == (1, ["abx-of-someone-else"])


def test_listing_and_killing_by_metadata(abx, plugin):
    odd = {"k &=é": "v &=%"}
    first, second, third = (plugin.api.create(metadata=labels) for labels in ({"job": "a"} | odd, {"job": "a"}, {}))
    assert plugin.api.ids(**{"metadata.job": "a"}) == [first.id, second.id]
    assert plugin.api.ids(**{"metadata.job": "a", "offset": 1, "limit": 1}) == [second.id]
    assert plugin.api.ids(**{"metadata.k &=é": "v &=%"}) == [first.id]
    with fails("ValueError", "metadata.KEY=VALUE"):
        plugin.api.ids(metadata="job=a")
    assert [row["ID"] for row in json.loads(cli(abx, "list", "-m", "job=a", "--json"))] == [first.id, second.id]
    cli(abx, "kill", "-m", "job=a", status=2)
    assert "Killed 2" in cli(abx, "kill", "-m", "job=a", "--yes")
    assert plugin.api.ids() == [third.id]


def test_a_dockerfile_becomes_the_providers_own_template_once(abx, plugin):
    files = {"Dockerfile": "FROM x", ".dockerignore": DOCKERIGNORE, ".env": "", "src/a.py": "", "src/a.log": ""}
    for path, text in (files | {"build/keep": "", "build/out": ""}).items():
        (abx.work / path).parent.mkdir(exist_ok=True)
        (abx.work / path).write_text(text)
    prepare = "provider", "prepare", "demo", "--name", "app", "--quiet"
    ref = cli(abx, *prepare, "--dockerfile", "Dockerfile").strip()
    with tarfile.open(plugin.data / "templates-" / ref) as context:
        assert context.getnames() == [".dockerignore", "Dockerfile", "build", "build/keep", "src", "src/a.py"]
    plugin.api.create(template="app")
    assert plugin.params("sandbox.create")["template"] == ref

    (abx.work / "src/a.log").write_text("ignored")
    (abx.work / "src/a.py").touch()
    assert (cli(abx, *prepare).strip(), len(plugin.calls("template.build"))) == (ref, 1)
    assert "app is up to date" in cli(abx, "provider", "doctor")

    (abx.work / "src/a.py").write_text("changed")
    assert "app is stale" in cli(abx, "provider", "doctor")
    assert [cli(abx, *prepare).strip()] == stored(plugin, "template") != [ref]
    assert names(plugin.api, "templates") == ["app"]
    cli(abx, "template", "rm", "app")
    assert stored(plugin, "template") == []


def test_deleting_a_prepared_template_tells_of_the_one_beneath(abx, plugin):
    plugin.api.create().post("/templates", name="py")
    (plugin.data / "templates-").mkdir()
    (plugin.data / "templates-/py").touch()
    assert "own of that name remains" in cli(abx, "template", "rm", "py")
    assert "remains" not in cli(abx, "template", "rm", "py")
    assert names(plugin.api, "templates") == []


def test_a_prepared_base_that_is_gone_is_an_error_until_it_is_removed(abx, plugin):
    plugin.api.create().post("/templates", name="base")
    (plugin.data / "checkpoints-" / stored(plugin)[0]).unlink()
    with fails("E2001", status=404) as error:
        plugin.api.create()
    assert "abx template rm base" in error["suggestion"]
    cli(abx, "template", "rm", "base")
    plugin.api.create()
    assert "checkpoint" not in plugin.params("sandbox.create")
