"""Installing and updating from git, archives and the registry."""

import json
import os
import pty
import shutil
import tarfile

import pytest
from harness.origins import write_release

UNPINNED = ["--yes", "--allow-unpinned"]


def on_terminal(abx, answer, *args):
    """The exit status, and what the terminal showed."""
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    status = abx.cli("provider", *args, "--no-verify", stdin=terminal, stderr=terminal).returncode
    shown = os.read(keyboard, 65536).decode()
    os.close(keyboard)
    os.close(terminal)
    return status, shown


def test_git_gives_the_blobs_as_they_are(abx, origin, store):
    inner = write_release(origin.work / "plugins/one")
    (inner / ".gitattributes").write_text("hidden export-ignore\nstamp export-subst ident text eol=crlf\n")
    (inner / "hidden").touch(0o755)
    (inner / "stamp").write_text("$Format:%H$ $Id$\n")
    (inner / ("ü" * 100)).touch()
    (origin.work / "elsewhere").symlink_to("/")
    commit = origin.commit()
    digest = store.install(inner)["tree_sha256"]

    result = store.install(f"acme/demo//plugins/one@{commit}", "--force")
    assert (result["trust"], result["commit"], result["tree_sha256"]) == ("pinned", commit, digest)
    url = f"{origin.url}/acme/demo.git"
    assert store.receipt["source"] == {
        "type": "git",
        "url": url,
        "ref": commit,
        "commit": commit,
        "subdir": "plugins/one",
    }
    assert abx.cli("--provider", "demo", "run", "--", "echo", "hi").stdout == "hi\n"


def test_a_moving_ref_needs_a_pin_a_flag_or_a_person(abx, origin, store):
    commit = origin.commit()
    assert f"--ref {commit}" in store.refuses("E8012", "install", "acme/demo", "--yes")
    assert "tree's digest" in store.refuses("E8011", "install", "acme/demo", "--yes", "--sha256", "0" * 64)
    status, shown = on_terminal(abx, b"y\n", "install", "acme/demo@main")
    assert (status, commit in shown, store.receipt["trust"]) == (0, True, "unpinned")
    assert store.install("acme/demo", "--force", "--sha256", store.receipt["tree_sha256"].upper())["trust"] == "pinned"


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["http://127.0.0.1:1/a.git"], "E8012", "insecure"),
        (["http://127.0.0.1:1/a.tar.gz"], "E8012", "insecure"),
        (["ext::true", "--allow-insecure-transport"], "E8012", "not accepted"),
        (["https://user:hunter2@127.0.0.1:1/a.git"], "E8012", "credentials"),
        (["ssh://user:hunter2@127.0.0.1:1/a.git"], "E8012", "credentials"),
        (["acme/demo@main", "--ref", "other"], "E8010", "--ref says other"),
        (["acme/demo//a", "--subdir", "b"], "E8010", "--subdir says b"),
        (["acme/demo//a/../.."], "E8010", "not a folder inside"),
        (["acme/demo", "--ref=--upload-pack=true"], "E8010", "no branch"),
        (["acme/absent"], "E8010", "not found"),
        (["acme/demo@0123abcd"], "E8010", "all 40"),
        (["https://127.0.0.1:1/a.zip"], "E8010", ".tar.gz"),
        (["https://127.0.0.1:1/a/b/tree/main/c"], "E8010", "--subdir"),
        (["./absent"], "E8010", "No such file"),
        ([".", "--ref", "main"], "E8010", "git repository only"),
        (["."], "E8014", "--subdir"),
    ],
)
def test_bad_sources(origin, store, arguments, code, cause):
    message = store.refuses(code, "install", *arguments, *UNPINNED)
    assert cause in message
    assert "hunter2" not in message


def test_a_folder_that_the_repository_lacks_is_named(origin, store):
    assert "has no folder dmo" in store.refuses("E8010", "install", f"acme/demo//dmo@{origin.commit()}", "--yes")


def test_git_takes_no_submodule_redirect_or_setting_of_the_user(abx, origin, store):
    (abx.home / ".gitconfig").write_text("[http]\nextraHeader = Authorization: stored\n")
    commit = origin.commit()
    origin.redirects["/moved"] = f"{origin.url}/acme"
    assert "302" in store.refuses("E8010", "install", "moved/demo", *UNPINNED)
    origin.commit("update-index", "--add", "--cacheinfo", f"160000,{commit},vendor")
    assert "vendor is a symlink or a submodule" in store.refuses("E8010", "install", "acme/demo", *UNPINNED)
    assert {headers.get("Authorization") for _, headers in origin.requests} == {None}


def test_ssh_and_file_transports(abx, origin, store):
    commit = origin.commit()
    (abx.work / "ssh").write_text('#!/bin/sh\nfor last; do :; done\n[ "$SSH_AUTH_SOCK" = agent ] && eval "$last"\n')
    (abx.work / "ssh").chmod(0o755)
    mock_ssh = {"PATH": f"{abx.work}:{abx.env['PATH']}", "SSH_AUTH_SOCK": "agent"}
    assert store.install(f"git@127.0.0.1:{origin.repository}", "--ref", commit, env=mock_ssh)["commit"] == commit
    store.install(f"git+file://{origin.repository}", "--force", "--allow-unpinned", "--allow-insecure-transport")
    assert "insecure" in store.refuses("E8012", "update", "demo")


def test_update_follows_a_branch_and_asks_again(abx, origin, store):
    first = origin.commit()
    store.install("acme/demo", "--allow-unpinned")
    assert store.update()["status"] == "up-to-date"

    write_release(origin.work, "2.0.0", tables='env = ["AWS_SECRET_ACCESS_KEY"]')
    second = origin.commit()
    row = store.update("--check")
    assert (row["status"], row["installed"], row["available"], row["changes"]) == (
        "available",
        first,
        second,
        ["fields"],
    )
    assert "not pinned" in store.refuses("E8012", "update", "demo", "--yes")
    assert "consent" in store.refuses("E8012", "update", "demo", "--allow-unpinned")
    status, shown = on_terminal(abx, b"n\n", "update", "demo")
    assert (status, "AWS_SECRET_ACCESS_KEY" in shown, store.receipt["version"]) == (2, True, "1.0.0")
    assert (store.update(*UNPINNED)["status"], store.receipt["version"]) == ("updated", "2.0.0")

    assert store.update("--yes", "--ref", second)["status"] == "updated"
    assert store.update("--yes")["status"] == "pinned"
    write_release(origin.work, name="other")
    assert "another provider" in store.refuses("E8010", "update", "demo", "--yes", "--ref", origin.commit())


@pytest.mark.parametrize(("name", "wrapper"), [("a.tar.gz", "demo-1"), ("a.tar.xz", "."), ("a.tar", "demo-1")])
def test_archives(origin, store, name, wrapper):
    digest = origin.pack(name, wrapper)
    origin.redirects["/moved"] = origin.url
    url = f"{origin.url}/moved/{name}?download"
    tree = store.install(origin.folder / name)["tree_sha256"]
    assert f"--sha256 {tree}" in store.refuses("E8012", "install", url, "--yes", "--force")
    assert store.install(url, "--force", "--sha256", digest)["trust"] == "pinned"
    assert store.receipt["source"] == {"type": "archive", "url": url, "subdir": "", "archive_sha256": digest}


def entry(name, **facts):
    info = tarfile.TarInfo(name)
    for key, value in facts.items():
        setattr(info, key, value)
    return info


def test_bad_archives(abx, origin, store):
    url = f"{origin.url}/bad.tar"
    for entries, options, cause in [
        ([entry("../out")], [], "leads out"),
        ([entry("in", type=tarfile.SYMTYPE, linkname=str(origin.work))], ["--subdir", "in"], "no folder in"),
        ([entry("abx-provider.toml", type=tarfile.SYMTYPE, linkname="/etc/passwd")], [], "symlink"),
        ([entry(".", type=tarfile.DIRTYPE)] * 20001, [], "more than 20000 entries"),
    ]:
        packed = b"".join(info.tobuf() for info in entries[:1]) * len(entries)
        (origin.folder / "bad.tar").write_bytes(packed + bytes(1024))
        assert cause in store.refuses("E8010", "install", url, *options, *UNPINNED)
    (origin.folder / "bad.tar").write_text("<html>Sign in</html>")
    assert "cannot unpack" in store.refuses("E8010", "install", url, *UNPINNED)
    assert "certificate" in store.refuses("E8010", "install", url, *UNPINNED, env={"SSL_CERT_FILE": None})
    assert "404" in store.refuses("E8010", "install", f"{origin.url}/absent.tgz", *UNPINNED)
    origin.redirects["/plain"] = "http://127.0.0.1:1"
    assert '"http"' in store.refuses("E8010", "install", f"{origin.url}/plain/a.tgz", *UNPINNED)


def test_registry(abx, origin, store):
    origin.pack(sha256="0" * 64)
    assert "should have" in store.refuses("E8011", "install", "registry:demo", "--yes")
    origin.pack(sha256="")
    assert '"sha256"' in store.refuses("E8010", "install", "registry:demo", "--yes")
    origin.pack(url=f"file://{origin.work}")
    store.refuses("E8012", "install", "registry:demo", "--yes")
    origin.pack(id="other")
    assert "no provider demo" in store.refuses("E8001", "install", "registry:demo", "--yes")
    assert "another provider" in store.refuses("E8010", "install", "registry:other", "--yes")

    digest = origin.pack()
    store.install("registry:demo")
    index = f"{origin.url}/index.json"
    assert store.receipt["source"] == {"type": "catalog", "id": "demo", "registry": index, "archive_sha256": digest}
    (store.folder / "wire.py").write_text("damaged")
    assert store.update("--yes")["status"] == "updated"
    assert store.update("--yes")["status"] == "up-to-date"


def test_update_all_goes_past_a_failure(abx, origin, store):
    rows = [{"id": name, "url": str(write_release(abx.work / name, name=name).name)} for name in ("aa", "bb")]
    (abx.work / "index.json").write_text(json.dumps({"providers": rows}))
    for name in "aa", "bb":
        store.install(f"registry:{name}", env={"ABX_PROVIDER_REGISTRY": "index.json"})
    store.install(origin.work)
    shutil.rmtree(abx.work / "aa")
    write_release(abx.work / "bb", "2.0.0", name="bb", tables='[security]\nenv_passthrough = ["TZ"]')

    done = abx.cli("provider", "update", "--all", "--yes", "--no-verify", "--json", cwd="/")
    seen = [(row["id"], row["status"], row["changes"]) for row in json.loads(done.stdout)]
    assert (done.returncode, seen) == (
        1,
        [("aa", "failed", []), ("bb", "updated", ["security"]), ("demo", "manual", [])],
    )
    assert store.run("update", "local")[0]["status"] == "bundled"
