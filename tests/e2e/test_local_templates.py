"""Templates on `local`: importing them, and sandboxes on top of them."""

import gzip
import io
import json
import lzma
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import procs
from harness.client import fails
from harness.images import Node, docker_save, folder, hard_link, oci_layout, registry, symlink, system, tar

LAYERS = [
    system() | {"gone": "1", "old/a": "1", "old/sub/b": "1", "was-file": "1", "real/x": "1", "via": symlink("/real")},
    {
        ".wh.gone": "",
        "old/sub/new": "2",
        "old/.wh..wh..opq": "",
        "was-file": folder(),
        "was-file/é": "2",
        "via/y": "2",
        "twin": hard_link("real/x"),
        "srv": folder(uid=1234),
    },
]
CONFIG = {"Env": ["PATH=/bin", "GREETING=a=b"], "User": "app", "WorkingDir": "/srv"}
NOBODY = 65534


def put(api, files, name="image"):
    api.call("PUT", f"/templates/{name}", tar(files))


def layers(abx):
    return [path for path in (abx.state / "providers/local/data/layers").iterdir() if path.is_dir()]


def ok(abx, *args, **options):
    done = abx.cli(*args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def write_folder(path, files):
    with tarfile.open(fileobj=io.BytesIO(tar(files))) as archive:
        archive.extractall(path)


def check_image(box):
    assert box.sh("id -u; pwd; echo $GREETING $HOME; echo mine >file").split() == ["1234", "/srv", "a=b", "/srv"]
    assert box.sh("cd /; echo old/* old/sub/* was-file/* real/* gon?; cat twin").split() == [
        *["old/sub", "old/sub/new", "was-file/é", "real/x", "real/y", "gon?", "1"]
    ]
    assert box.read("file") == b"mine\n"


@pytest.mark.each_user
@pytest.mark.parametrize("form", ["docker-save", "oci-archive", "oci-folder"])
def test_an_image_has_its_layers_environment_user_and_folder(abx, api, form):
    files = (docker_save if form == "docker-save" else oci_layout)(*LAYERS, **CONFIG)
    if form == "oci-folder":
        write_folder(abx.work / "source", files)
    else:
        (abx.work / "source").write_bytes(tar(files))
    ok(abx, "template", "import", "image", "source")
    check_image(api.create(template="image"))


def test_an_image_comes_from_a_registry_through_skopeo(abx, api, clients):
    with registry(oci_layout(*LAYERS, **CONFIG)) as host:
        refused = abx.cli("template", "import", "image", f"{host}/team/app:latest")
        assert (refused.returncode, "skopeo cannot pull it" in refused.stderr) == (4, True)
        ok(abx, "template", "import", "image", f"{host}/team/app:latest", "--insecure")
    check_image(api.create(template="image"))
    assert not list(abx.state.glob("pull-*"))


def test_an_archive_may_be_named_as_skopeo_spells_it(abx, api, clients):
    (abx.work / "save.tar").write_bytes(tar(docker_save(*LAYERS, **CONFIG)))
    ok(abx, "template", "import", "image", "docker-archive:save.tar")
    check_image(api.create(template="image"))


@pytest.mark.each_user
def test_a_root_file_system_is_copy_on_write(abx, api):
    files = system() | {"data": "shared", "secret": Node(mode=0), "dev/null": Node(tarfile.CHRTYPE)}
    write_folder(abx.work / "folder", system() | {"data": "shared"})
    (abx.work / "root.tar.xz").write_bytes(lzma.compress(tar(files), preset=0))
    ok(abx, "template", "import", "folder", "folder")
    ok(abx, "template", "import", "xz", "root.tar.xz")
    ok(abx, "template", "import", "piped", "-", input=gzip.compress(tar(files), 1))
    for name in "folder", "xz", "piped":
        box = api.create(template=name)
        assert box.sh("id -u; cat data; echo mine >/data; rm /bin/ls >/dev/null; cat /etc/hosts").startswith(
            "0\nshared127"
        )
        assert (api.create(template=name).sh("ls /data; cat /data"), box.get()["template"]) == ("/data\nshared", name)
    listed = json.loads(ok(abx, "template", "list", "--json"))
    assert [(row["Name"], bool(row["Size"])) for row in listed] == [
        ("base", False),
        ("folder", True),
        ("piped", True),
        ("xz", True),
    ]


@pytest.mark.each_user
def test_deleting_or_replacing_a_template_breaks_no_sandbox_or_checkpoint(abx, api):
    put(api, system() | {"data": "first"})
    box = api.create(template="image")
    box.post("/checkpoints", name="saved")
    put(api, system() | {"data": "second"})
    newer = api.create(template="image")
    api.delete("/templates/image")
    with fails("E2001", '"image"', status=404):
        api.create(template="image")
    assert (box.sh("cat data"), newer.sh("cat data"), api.post("/prune")["items"]) == ("first", "second", [])
    box.delete()
    newer.delete()
    restored = api.create(checkpoint="saved")
    api.delete("/checkpoints/saved")
    assert (restored.sh("cat data"), len(layers(abx))) == ("first", 2)
    restored.delete()
    assert layers(abx) == []


@pytest.mark.each_user
def test_nothing_in_an_image_reaches_the_host(abx, api):
    (outside := abx.root / "outside").mkdir(mode=0o777)
    outside.chmod(0o777)
    (outside / "precious").write_text("host")
    links = {name: symlink(outside) for name in ("out", "dev", "proc", "sys")} | {"up": symlink("../" * 20)}
    links |= {
        str(outside): folder(),
        "etc/hosts": symlink(outside / "precious"),
        "etc/resolv.conf": symlink(outside / "dns"),
    }
    writes = {
        "out/a": "",
        f"up{outside}/b": "",
        f"{'../' * 20}{outside}/c": "",
        "out/.wh.precious": "",
        "out/.wh...": "",
    }
    put(api, docker_save(system() | links, writes))
    assert api.create(template="image").sh(f"ls {outside} /proc/1/exe -d; ls /out/").split()[-3:] == ["a", "b", "c"]
    for files in (
        system() | {"stolen": hard_link(f"{'../' * 20}{outside}/precious")},
        docker_save(system()) | {"0/layer.tar": symlink(outside / "precious")},
    ):
        with fails("ValueError", "No such file"):
            put(api, files, "bad")
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("precious", "host")]


def corrupted(layout):
    name = max(layout, key=lambda path: len(layout[path]))
    return layout | {name: gzip.compress(tar(system() | {"extra": ""}), 1)}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "not a whole tar archive"),
        (lambda: tar(system())[:100000], "not a whole tar archive"),
        (lambda: tar({"rootfs/bin/sh": ""}), "no bin, usr or etc"),
        (lambda: tar(docker_save(system(), architecture="s390x")), "is for linux/s390x"),
        (lambda: tar(docker_save(system(), User="ghost")), 'no user "ghost"'),
        (lambda: tar({"manifest.json": "[{}, {}]"}), "holds 2 images"),
        (lambda: tar(corrupted(oci_layout(system()))), "does not match its digest"),
    ],
)
def test_a_bad_archive_names_its_fault_and_spares_the_old_template(abx, api, make, cause):
    put(api, system() | {"data": "old"})
    with fails("ValueError", cause, status=400):
        api.call("PUT", "/templates/image", make())
    assert (api.create(template="image").sh("cat data"), len(layers(abx))) == ("old", 1)


def test_a_mistyped_path_and_the_name_base_are_refused(abx, api):
    done = abx.cli("template", "import", "image", "rotfs.tar.gz")
    assert (done.returncode, "cannot read rotfs.tar.gz" in done.stderr) == (4, True)
    for refused in lambda: put(api, system(), "base"), lambda: api.delete("/templates/base"):
        with fails("ValueError", "built in"):
            refused()


def test_an_import_that_is_cut_short_leaves_nothing_or_is_pruned(abx, api):
    for crash in False, True:
        with api.begin("PUT", "/templates/image", {"Content-Length": 10**8}) as client:
            client.sendall(tar(system())[:300000])
            procs.until(lambda: list(abx.state.glob("providers/local/data/layers/*/root/bin")))
            assert api.post("/prune", dry_run=True)["items"] == []
            if crash:
                abx.kill_providers()
        if not crash:
            procs.until(lambda: not layers(abx))
    procs.until(lambda: "would remove" in ok(abx, "prune", "--dry-run"))
    assert (len(layers(abx)), "removed" in ok(abx, "prune"), layers(abx)) == (1, True, [])


def test_a_layer_of_a_later_abx_is_refused_and_kept(abx, api):
    put(api, system())
    (record := layers(abx)[0] / "layer.json").write_text(json.dumps(json.loads(record.read_text()) | {"version": 2}))
    with fails("E8000", "later abx"):
        api.create(template="image")
    assert (api.post("/prune")["items"], len(layers(abx))) == ([], 1)


@pytest.mark.each_user
def test_an_image_gets_a_network(island):
    (island.work / "root.tar").write_bytes(tar(system("bash") | {"etc/resolv.conf": symlink("/run/none")}))
    island.ok("template", "import", "image", "root.tar")
    script = "cat /etc/resolv.conf; exec 3<>/dev/tcp/11.0.0.1/80"
    assert "nameserver 192.168.7.1" in island.ok(
        "run", "-T", "image", "--network", "internet", "--", "bash", "-c", script
    )


@pytest.fixture
def package(tmp_path):
    """A Debian package whose files belong to several users."""
    control = "Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: abx\nDescription: demo\n"
    members = {"debian-binary": b"2.0\n", "control.tar": tar({"./control": control})}
    members["data.tar"] = tar(
        {"./opt": folder(), "./opt/demo": folder(uid=42, mode=0o700), "./opt/demo/state": Node(uid=42)}
    )
    return b"!<arch>\n" + b"".join(
        f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n".encode() + content
        for name, content in members.items()
    )


@pytest.mark.parametrize("granted", [True, False])
@pytest.mark.parametrize("uid", [NOBODY])
def test_without_root_dpkg_works_or_doctor_names_the_missing_range(root_with_peers, abx, package, granted):
    """The engine gets a mount namespace with an /etc of its own, so that the host's grants play no part."""
    (etc := abx.root / "etc").mkdir()
    for name in "passwd", "group", "nsswitch.conf":
        shutil.copy(Path("/etc", name), etc)
    for name in "subuid", "subgid":
        (etc / name).write_text("nobody:1900000000:65536\n" * granted)
    enter = f'mount --bind {etc} /etc && exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups "$@"'
    abx.start(wrapper=["unshare", "--mount", "sh", "-c", enter, "sh"], user=0, group=0)
    [check] = (row for row in json.loads(ok(abx, "provider", "doctor", "--json")) if row["check"] == "id range")

    tools = system("dpkg", "dpkg-deb", "dpkg-split", "tar", "diff", "ldconfig", "start-stop-daemon")
    put(abx.api, tools | {"demo.deb": package, "var/lib/dpkg/status": "", "var/lib/dpkg/updates": folder()})
    box = abx.api.create(template="image")
    installed = box.run("dpkg --install demo.deb")
    if not granted:
        assert (check["status"], "/etc/subuid has no range" in check["detail"]) == ("warn", True)
        assert ("--add-subuids" in check["fix"], installed["exit_code"] != 0) == (True, True)
        with fails("E8004", '"app"'):
            box.run("id", user="app")
        return
    assert (check["status"], installed["exit_code"]) == ("ok", 0), installed
    [copy] = (abx.api.sandbox(made["sandbox_id"]) for made in box.post("/fork")["sandboxes"])
    assert (copy.sh("stat -c %u /opt/demo/state"), copy.sh("id -u", user="app")) == ("42\n", "1234\n")
    for sandbox in box, copy:
        sandbox.delete()
    abx.api.delete("/templates/image")
    assert (layers(abx), subprocess.getoutput(f"find {abx.state} ! -uid {NOBODY}")) == ([], "")
