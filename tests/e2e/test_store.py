"""The store stays whole: through failed handshakes, kills, a running engine, and removal."""

import itertools
import json
import os
import platform
import signal

import pytest
from harness import procs
from harness.client import fails
from harness.origins import write_release
from harness.scripted import write_plugin

FAILING = "sys.exit('no backend here')"


@pytest.fixture
def releases(abx):
    return [write_release(abx.work / version, version) for version in ("1.0.0", "2.0.0")]


def keep_state(store):
    (store.folder / "data").mkdir(exist_ok=True)
    (store.folder / "data/state").write_text("kept")


def initialize(api):
    return api.post("/providers/demo/initialize")["version"]


def test_consent_shows_every_variable_and_comes_before_any_code(abx, api, store):
    tables = 'env = ["AWS_SECRET"]\n[core]\ninherit = ["sandbox_api_key"]\n[security]\nenv_passthrough = ["TZ"]'
    source = write_release(abx.work / "source", tables=tables)
    (source / "on-initialize").write_text(f"open('{abx.work}/ran', 'w'); result = usual()")
    shown = abx.cli("provider", "install", source).stderr.split()
    assert {"AWS_SECRET", "ABX_DEMO_TOKEN", "ABX_SANDBOX_API_KEY", "TZ", "token(secret)"} <= set(shown)
    assert json.loads(abx.cli("provider", "install", source, "--json").stdout)["consent"]["Gets variables"] == "TZ"
    assert "--link needs --yes" in store.refuses("E8012", "install", source, "--link")
    assert not (abx.work / "ran").exists()
    store.run("install", source, "--yes")
    assert (abx.work / "ran").exists()


def test_a_failed_handshake_is_rolled_back(api, store, releases):
    (releases[1] / "on-initialize").write_text(FAILING)
    assert "no backend here" in store.refuses("E8010", "install", releases[1], "--yes")
    store.run("install", releases[0], "--yes")
    keep_state(store)
    assert "no backend here" in store.refuses("E8010", "install", releases[1], "--yes", "--force")
    assert ((store.folder / "data/state").read_text(), initialize(api)) == ("kept", "1.0.0")


def test_missing_settings_do_not_fail_an_installation(abx, api):
    done = abx.cli("provider", "install", write_release(abx.work / "source", tables="required = true"), "--yes")
    assert (done.returncode, '"account" is required' in done.stderr) == (0, True)


@pytest.mark.parametrize("action", ["install", "uninstall"])
def test_a_kill_at_any_step_leaves_one_whole_release(abx, store, releases, action):
    words = [releases[1], "--force", "--no-verify"] if action == "install" else ["demo"]
    outcomes = set()
    store.install(releases[0])
    keep_state(store)
    for call in "linkat", "sendfile", "?symlink,symlinkat", "renameat2", "unlinkat":
        for count in itertools.count(1, 3 if call in ("sendfile", "unlinkat") else 1):
            tracer = ["strace", "-o", "/dev/null", "-e", f"inject={call}:signal=KILL:when={count}"]
            no_leak_check = {"ASAN_OPTIONS": abx.env["ASAN_OPTIONS"] + ":detect_leaks=0"}  # it needs ptrace too
            status = abx.spawn([*tracer, abx.program, "provider", action, *words, "--yes"], env=no_leak_check).wait()
            assert status in (0, -signal.SIGKILL)

            listed = {row["ID"]: row for row in store.run("list")}.get("demo", {"Version": "none"})
            assert ("error" in listed, (store.folder / "data/state").read_text()) == (False, "kept")
            outcomes.add((status, listed["Version"], (store.folder / "data").is_symlink()))

            store.install(releases[0], "--force")
            assert not (store.folder / "data").is_symlink()
            assert list((abx.state / "providers/.staging").iterdir()) == []
            if status == 0:
                break
    after = "2.0.0" if action == "install" else "none"
    assert outcomes == {(-9, "1.0.0", False), (-9, after, True), (-9, after, False), (0, after, False)}


def test_a_running_engine_follows_every_change(abx, api, store, releases):
    store.install(releases[0])
    engine = abx.engine_pid()
    racing = [abx.popen("provider", "install", release, "-y", "--force") for release in releases * 3]
    while any(installer.poll() is None for installer in racing):
        assert initialize(api) in ("1.0.0", "2.0.0")
    assert [installer.returncode for installer in racing] == [0] * 6
    for release in releases:
        store.install(release, "--force")
        assert initialize(api) == release.name
    store.run("uninstall", "demo", "--yes")
    with fails("E8001"):
        initialize(api)
    assert abx.engine_pid() == engine


def test_a_large_binary_is_hashed_once_and_still_guarded(abx, api, store):
    table = f'command_by_arch = {{ {platform.machine()} = ["./bin/ours"], other = ["./bin/theirs"] }}'
    source = write_release(abx.work / "source", runtime=table)
    (source / "bin").mkdir()
    (source / "bin/ours").write_text('#!/bin/sh\n: >ours-ran\nexec /usr/bin/python3 -S "${0%/*}/../provider.py"\n')
    (source / "bin/ours").chmod(0o755)
    os.truncate(source / "bin/ours", 100_000_000)
    store.run("install", source, "--yes")
    assert (store.folder / "data/ours-ran").exists()

    binary = store.folder / "bin/ours"
    tracer = abx.spawn(
        ["strace", "-e", "trace=openat", abx.program, "provider", "info", "demo"],
        env={"ASAN_OPTIONS": "detect_leaks=0"},
    )
    opened = tracer.communicate()[1]
    assert (b"verified/demo" in opened, b"bin/ours" in opened) == (True, False)

    before = binary.stat()
    with binary.open("r+b") as file:
        file.seek(50_000_000)
        file.write(b"!")
    os.utime(binary, ns=(before.st_atime_ns, before.st_mtime_ns))
    with fails("E8011"):
        initialize(api)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda folder: (folder / "extra").touch(),
        lambda folder: (folder / "wire.py").unlink(),
        lambda folder: (folder / "wire.py").chmod(0o700),
        lambda folder: (folder / "wire.py").rename(folder / "wired.py"),
    ],
)
def test_any_change_breaks_the_seal(abx, store, releases, spoil):
    store.install(releases[0])
    procs.until(lambda: store.run("info", "demo")["error"] is None and (abx.state / "verified/demo").exists())
    spoil(store.folder)
    assert "have changed" in store.run("info", "demo")["error"]


def test_a_broken_provider_is_listed_and_affects_no_other(abx, api, store, releases):
    store.install(releases[0])
    abx.install("broken", runtime="call_timeout_ms = true")
    for rows, key in (store.run("list"), "ID"), (api.get("/providers")["providers"], "id"):
        errors = {row[key]: row.get("error") for row in rows}
        assert 'line 9: [runtime]: "call_timeout_ms" must be an integer' in errors["broken"]
        assert errors["demo"] is None
    assert initialize(api) == "1.0.0"
    store.run("uninstall", "broken", "--yes")


def test_unknown_keys_are_warnings(abx):
    source = write_release(abx.work / "source", runtime="colour = 1")
    done = abx.cli("plugin", "add", source, "--yes", "--quiet", "--no-verify")
    warning = f'abx: warning: {source}/abx-provider.toml: line 9: [runtime]: "colour" is unknown, and is skipped\n'
    assert (done.returncode, done.stderr) == (0, warning)
    assert '"colour" is unknown' in abx.cli("provider", "doctor", "demo", "--no-handshake").stdout
    assert "demo" in abx.cli("plugin", "list").stdout
    assert abx.cli("plugin", "remove", "demo", "--yes").returncode == 0
    assert not (abx.state / "providers/demo").exists()


def test_info(abx, store, releases):
    store.install(releases[0])
    info = store.run("info", "demo")
    assert (info["install"], info["trust"], info["workflow_inputs"]) == (store.receipt, "local", ["managed"])
    assert [(field["key"], field["secret"]) for field in info["config_fields"]] == [("account", False), ("token", True)]
    assert store.receipt["tree_sha256"] in abx.cli("provider", "show", "demo").stdout
    assert "max_processes" in abx.cli("provider", "info", "local").stdout


def test_uninstall_keeps_the_data_until_it_is_purged(store, releases):
    store.install(releases[0])
    keep_state(store)
    store.refuses("E8012", "uninstall", "demo")
    store.refuses("E8003", "uninstall", "local", "--yes")
    store.refuses("E8001", "uninstall", "..", "--yes", "--purge")
    store.run("uninstall", "demo", "--yes")
    assert [path.name for path in store.folder.rglob("*")] == ["data", "state"]
    store.refuses("E8001", "uninstall", "demo", "--yes")
    assert store.run("uninstall", "demo", "--yes", "--purge")["purged"]
    assert store.contents() == {}


def test_purge_takes_only_its_own_settings_and_the_default(abx, store, releases):
    store.install(releases[0])
    store.install(write_release(abx.work / "longer", name="demo-two"))
    others = '# mine\n[providers.demo-two]\naccount = "b"\n'
    (abx.state / "config.toml").write_text(others + '[providers.demo]\naccount = "a"\n')
    (abx.state / ".env").write_text("ABX_DEMO_TOKEN=a\nABX_DEMO_TWO_TOKEN=b\n")
    store.run("default", "demo")
    assert not store.run("uninstall", "demo-two", "--yes")["default_reset"]
    assert store.run("uninstall", "demo", "--yes", "--purge")["default_reset"]
    assert (abx.state / ".env").read_text() == "ABX_DEMO_TWO_TOKEN=b\n"
    config = (abx.state / "config.toml").read_text()
    assert (others in config, '"a"' in config, store.run("default")["source"]) == (True, False, "builtin")


def test_default(abx, store, releases):
    store.refuses("E8001", "default", "demo")
    store.install(releases[0])
    store.run("default", "demo")
    assert store.run("default") == {"default": "demo", "source": "config"}
    assert store.run("default", env={"ABX_PROVIDER": "local"}) == {"default": "local", "source": "env"}
    assert "ABX_PROVIDER comes first" in abx.cli("provider", "default", "demo", env={"ABX_PROVIDER": "local"}).stderr
    store.run("default", "--unset")
    assert abx.cli("provider", "default").stdout == "local\n"


@pytest.mark.parametrize(("name", "key", "other"), [("demo", "eu_token", "demo-eu"), ("sandbox", "api_key", "abx")])
def test_a_provider_whose_variable_is_anothers_is_refused(abx, store, name, key, other):
    abx.install("demo-eu")
    folder = write_plugin(abx.work / name, name, tables=f"[config.fields.{key}]\nsecret = true\n")
    assert f"with {other}" in store.refuses("E8003", "install", folder, "--yes")
