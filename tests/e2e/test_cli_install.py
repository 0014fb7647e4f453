"""abx provider install and list."""

import hashlib
import json
import os
import pty
import re

import pytest
from harness.scripted import write_plugin


@pytest.fixture
def source(abx):
    return write_plugin(abx.work / "source", contract=True, tables='[workflow]\ninputs = ["managed"]\nstartups = []')


def receipt(abx):
    return json.loads((abx.state / "providers/demo/.abx-install.json").read_text())


def test_a_copy_is_private_recorded_and_runs(abx, source):
    (source / "plain.py").chmod(0o755)
    done = abx.cli("provider", "install", "source", "--yes", "--json")
    store, written = abx.state / "providers/demo", receipt(abx)
    rows = [
        f"{path.name}\0{'x' if path.name == 'plain.py' else '-'}\0{hashlib.sha256(path.read_bytes()).hexdigest()}\n"
        for path in sorted(source.iterdir())
    ]
    digest = hashlib.sha256("".join(rows).encode()).hexdigest()
    assert json.loads(done.stdout)["tree_sha256"] == written["tree_sha256"] == digest
    assert (written["trust"], written["source"]) == ("local", {"type": "local", "path": str(source)})
    assert written["consented"]["fields"] == ["account", "token"]
    assert written["consented"]["workflow_inputs"] == ["managed"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", written["installed_at"])
    assert list(written) == sorted(written)
    modes = [(store / name).stat().st_mode & 0o777 for name in (".", "plain.py", "wire.py", ".abx-install.json")]
    assert modes == [0o700, 0o700, 0o600, 0o600]
    assert abx.cli("--provider", "demo", "run", "--", "echo", "hi").stdout == "hi\n"

    listed = {row["ID"]: row for row in json.loads(abx.cli("provider", "list", "--json").stdout)}
    assert listed["demo"]["Features"] == "sandbox(lifecycle,timeout) exec(run,stream) process(manage) files(rw)"
    assert (listed["demo"]["Trust"], listed["demo"]["Default"], listed["local"]["Default"]) == ("local", "", "yes")


def test_nothing_is_written_without_consent(abx, store, source):
    done = abx.cli("provider", "install", source, input="y\n")
    assert done.returncode == 2
    assert "[E8012]" in done.stderr
    assert "./provider.py" in done.stderr
    for answer, status in (b"\n", 2), (b"y\n", 0):
        assert store.contents() == {}
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        assert abx.cli("provider", "install", source, stdin=terminal, stderr=terminal).returncode == status
        os.close(keyboard)
        os.close(terminal)


def test_replacing_needs_force_and_keeps_only_the_data(abx, source):
    store = abx.state / "providers/demo"
    abx.cli("provider", "install", source, "-y")
    (store / "data/state").write_text("kept")
    assert "[E8003]" in abx.cli("provider", "install", source, "-y", "--link").stderr
    assert "inside the folder" in abx.cli("provider", "install", store, "-y", "--link", "--force").stderr
    assert receipt(abx)["trust"] == "local"

    assert abx.cli("provider", "install", source, "-y", "--link", "--force").returncode == 0
    assert (receipt(abx)["trust"], receipt(abx)["tree_sha256"]) == ("link", "")
    assert sorted(path.name for path in store.iterdir()) == [".abx-install.json", "data"]
    assert (store / "data/state").read_text() == "kept"


@pytest.mark.parametrize(("name", "code"), [("local", "E8003"), ("default", "E8014"), ("abx-tools", "E8014")])
def test_builtin_and_reserved_ids_are_refused(abx, name, code):
    done = abx.cli("provider", "install", write_plugin(abx.work / "source", name), "--yes", "--force")
    assert (done.returncode, done.stderr[:7]) == (1, f"[{code}]")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "link").symlink_to("wire.py"), "symlink"),
        (lambda folder: (folder / "twin").hardlink_to(folder / "wire.py"), "hard link"),
        (lambda folder: (folder / "data").mkdir(), "name data"),
        (lambda folder: (folder / "WIRE.py").touch(), "differ only in case"),
        (lambda folder: (folder / "Aux.c").touch(), "not portable"),
        (lambda folder: os.truncate(folder / "wire.py", (256 << 20) + 1), "larger than 256 MiB"),
    ],
)
def test_a_tree_past_the_limits_is_refused(abx, store, source, spoil, cause):
    spoil(source)
    done = abx.cli("provider", "install", source, "--yes")
    assert (done.returncode, done.stderr[:7]) == (1, "[E8010]")
    assert cause in done.stderr
    assert store.contents() == {}


def test_the_lock_of_a_dead_installer_is_taken_over(abx, source):
    dead = abx.spawn(["true"])
    dead.wait()
    (abx.state / "providers").mkdir(parents=True)
    (abx.state / "providers/.lock").write_text(str(dead.pid))
    assert abx.cli("provider", "install", source, "--yes").returncode == 0
    assert not (abx.state / "providers/.lock").exists()
