"""Checkpoints, forks and set-up scripts on `local`."""

import json
import tempfile
from pathlib import Path

import pytest
from harness import procs
from harness.client import fails
from harness.images import system, tar

FILL = """
mkdir -p deep/er locked; echo text >deep/er/file; ln deep/er/file twin; ln -s /etc/passwd link; mkfifo pipe
truncate -s 10G sparse; echo end >>sparse; truncate -s 1G hole; echo >"$(printf 'odd\\377')"; echo tmp >/tmp/file
python3 -c 'import os; os.setxattr("twin", "user.note", b"kept")'
echo >locked/file; chmod 0 locked/file locked; touch -d 2001-02-03 twin deep
"""
SHOW = """
stat -c '%N %A %U %s %y' * deep/er/file /tmp/file; [ twin -ef deep/er/file ] && echo linked
cat twin; tail -c4 sparse; du -sm . 2>/dev/null; python3 -c 'import os; print(os.getxattr("twin", "user.note"))'
"""


def ok(abx, *args):
    done = abx.cli(*args)
    assert done.returncode == 0, done.stderr
    return done.stdout


def restored(api, box, name="saved", **body):
    box.post("/checkpoints", name=name, replace=True)
    return api.create(checkpoint=name, **body)


@pytest.mark.each_user
def test_a_checkpoint_keeps_every_kind_of_file_through_generations(api, box):
    box.sh(FILL)
    first = restored(api, box)
    assert first.sh(SHOW) == restored(api, first).sh(SHOW) == box.sh(SHOW)


@pytest.mark.each_user
@pytest.mark.parametrize("template", ["base", "image"])
def test_deletions_stay_deleted_through_generations(abx, api, template):
    api.call("PUT", "/templates/image", tar(system() | {"tmp/w/image/a": "", "tmp/w/dropped": ""}))
    box = api.create(template=template)
    box.sh("mkdir -p /tmp/w/image /tmp/w/own /tmp/w/keep; cd /tmp/w; : >own/a; : >keep/a; : >keep/b; rm -f dropped")
    steps = [
        "rm -r image; mkdir image; : >image/b",
        "rm keep/a",
        "rm -r own; : >own",
        "rm own; mkdir own; : >image/c",
        ":",
    ]
    for step in steps:
        box, before = restored(api, box), box
        before.delete()
        box.sh(f"cd /tmp/w; {step}")
    assert box.sh("cd /tmp/w; ls -d * */*; ls -l keep >/dev/null").split() == [
        *["image", "image/b", "image/c", "keep", "keep/b", "own"]
    ]
    assert len(list(abx.state.glob("providers/local/data/layers/*/root"))) == 2


@pytest.mark.each_user
def test_a_sandbox_cannot_aim_its_checkpoint_at_the_host(abx, api, box):
    (outside := abx.root / "outside").mkdir()
    outside.chmod(0o777)
    (outside / "precious").write_text("host")
    box.sh(f"ln -s {outside} out; mv /etc /etc.moved; ln -s {outside} /etc; ln -s {outside} /sys")
    assert restored(api, box).sh("readlink out; ls out/ 2>/dev/null; python3 -c 'print(1)'") == f"{outside}\n1\n"
    assert [path.name for path in outside.iterdir()] == ["precious"]


def test_a_checkpoint_is_of_one_moment_and_leaves_the_sandbox_as_it_was(api, box):
    writer = box.stream("n=0; echo; while :; do n=$((n+1)); echo $n >>a; echo $n >>z; done", timeout=0).await_text("\n")
    box.sh("head -c 20000000 /dev/urandom >m")
    a, z = map(int, restored(api, box).sh("tail -qn1 a z").split())
    assert a - z in (0, 1)
    procs.until(lambda: int(box.sh("tail -n1 z")) > z)
    writer.close()
    box.post("/pause")
    assert (restored(api, box).get()["status"], box.get()["status"]) == ("running", "paused")
    box.post("/resume")
    assert box.sh("echo awake") == "awake\n"


def test_folders_nested_too_deep_are_refused_and_the_sandbox_goes_on(abx, api, box):
    box.sh("mkdir -p " + "d/" * 300)
    with fails("ValueError", "nested over 256 deep"):
        box.post("/checkpoints", name="saved")
    assert (box.sh("echo awake"), list(abx.state.glob("providers/local/data/layers/*/"))) == ("awake\n", [])


@pytest.mark.each_user
def test_forks_by_the_cli(abx, api):
    box = api.create(envs={"A": "1", "B": "1"}, metadata={"job": "x"})
    box.sh("echo original >file")
    first, second = (api.sandbox(line) for line in ok(abx, "sandbox", "fork", box.id, "--count", "2").split())
    first.sh("echo changed >file")
    box.delete()
    assert (second.sh("cat file; echo $A"), second.get()["metadata"]) == ("original\n1\n", {"job": "x"})
    ok(abx, "checkpoint", "create", first.id, "saved")
    assert [row["Name"] for row in json.loads(ok(abx, "checkpoint", "list", "--json"))] == ["saved"]
    assert ok(abx, "run", "--checkpoint", "saved", "-e", "B=2", "--", "cat file; echo $A $B") == "changed\n1 2\n"
    ok(abx, "checkpoint", "rm", "saved")
    assert abx.cli("run", "--checkpoint", "saved", "--", "true").returncode == 4
    ok(abx, "kill", "--metadata", "job=x", "--yes")
    assert list(abx.state.glob("providers/local/data/layers/*/")) == []


@pytest.mark.each_user
def test_a_script_may_be_given_a_path_without_the_usual_programs(abx, api):
    (abx.work / "setup.sh").write_text("#!/bin/sh\necho made >file\n")
    ok(abx, "provider", "prepare", "--script", "setup.sh", "-e", "PATH=/opt/x")
    assert api.create(envs={"PATH": "/usr/bin:/bin"}).sh("cat file; echo /tmp/*") == "made\n/tmp/*\n"


def test_an_inherited_folder_is_renamed_once_it_has_been_copied(abx, api):
    box = api.create()
    box.sh("mkdir -p repo/d; echo 1 >repo/d/f; ln repo/d/f repo/g")
    fork = api.sandbox(box.post("/fork")["sandboxes"][0]["sandbox_id"])
    fork.sh("cp -a repo new && rm -rf repo && mv new repo")
    assert fork.sh("""cd repo; python3 -c 'import os; os.rename("d", "e")'; echo 2 >>g; cat e/f""") == "1\n2\n"


def test_a_prepared_base_is_baked_once_and_reported_when_stale(abx, api):
    (script := abx.work / "setup.sh").write_bytes(b"\xef\xbb\xbfecho baking\r\ncat list >>installed\r\n")
    (abx.work / "list").write_text("one\n")
    assert ok(abx, "provider", "prepare", "--script", "setup.sh", "-u", "list", "-e", "A=1").startswith("baking\n")
    assert (api.ids(), ok(abx, "run", "--", "cat installed; echo $A /tmp/*")) == ([], "one\n1 /tmp/*\n")
    assert ok(abx, "provider", "prepare", "local").startswith("The template base is up to date")

    (abx.work / "list").write_text("two\n")
    assert "base is stale" in ok(abx, "provider", "doctor")
    ok(abx, "provider", "prepare")
    assert (api.create().sh("cat installed"), "base is up to date" in ok(abx, "provider", "doctor")) == ("two\n", True)

    script.write_text("#!/usr/bin/python3\nraise SystemExit('broken')\n")
    failed = abx.cli("provider", "prepare", "--quiet")
    assert (failed.returncode, "exited with 1: broken" in failed.stderr) == (1, True)
    assert api.create().sh("cat installed") == "two\n"
    ok(abx, "template", "rm", "base")
    assert api.create().sh("ls") == ""


@pytest.mark.each_user
def test_layers_and_writable_roots_may_lie_on_different_file_systems(api):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as storage:
        Path(storage).chmod(0o777)
        box = api.using(provider_options={"storage": storage}).create()
        box.sh("seq 100000 >file")
        assert restored(api, box).sh("seq 100000 | cmp - file && echo same") == "same\n"
        box.delete()
