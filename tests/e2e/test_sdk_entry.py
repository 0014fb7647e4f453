"""`abx provider install BUILT-IN`. test_sdk.py shows that the SDK accepts the entry."""

import json
import shutil
import tomllib

import pytest
from harness.abx import Abx
from harness.scripted import write_plugin


def entry(abx, name="local"):
    return tomllib.loads((abx.state / "providers" / name / "abx-provider.toml").read_text())


@pytest.fixture
def release(prefix, uid, tmp_path):
    """An abx whose built-ins the test may change."""
    for folder in "bin", "libexec":
        shutil.copytree(prefix / folder, tmp_path / folder)
    instance = Abx(tmp_path, uid)
    yield instance
    instance.close()


def test_live_sandboxes_and_the_built_in_stay(abx, api, box):
    box.write("/tmp/kept", b"yes")
    listed = abx.cli("provider", "list").stdout
    for _ in range(2):
        assert abx.cli("provider", "install", "local").returncode == 0
    assert entry(abx)["runtime"]["kind"] == "node"
    assert abx.cli("provider", "list").stdout == listed
    abx.stop()
    abx.start()
    assert box.read("/tmp/kept") == b"yes"


def test_the_entry_follows_an_upgrade(release):
    folder = release.prefix / "libexec/abx/providers/demo"
    write_plugin(folder, contract=True)
    assert release.cli("provider", "install", "demo").returncode == 0
    before = entry(release, "demo")

    more = '[config.fields.zone]\ndefault = "a"\nenv = ["ZONE"]\n[core]\ninherit = ["sandbox_api_key"]'
    write_plugin(folder, features=["pty", "code.interpret"], extensions=["code.execute"], contract=True, tables=more)
    release.start()
    after = entry(release, "demo")
    assert after["features"]["supported"] == ["pty"]
    assert after["operations"]["python"] == [*before["operations"]["python"], "code.execute"]
    assert after["config"]["fields"] == {"token": {"secret": True}, "account": {}, "zone": {"env": ["ZONE"]}}
    receipt = json.loads((release.state / "providers/demo/.abx-install.json").read_text())
    assert receipt["consented"]["inherit"] == after["core"]["inherit"] == ["sandbox_api_key"]
    assert not (release.state / "providers/local").exists()


def test_an_id_that_the_sdk_keeps_for_itself_is_refused(abx):
    assert "never sends" in abx.cli("provider", "install", "alicloud-express").stderr
    assert not (abx.state / "providers").exists()


def test_another_tools_provider_is_replaced_only_by_force(abx):
    abx.install("local")
    receipt = abx.state / "providers/local/.abx-install.json"
    theirs = receipt.read_text()
    abx.start()
    assert "E8003" in abx.cli("provider", "install", "local").stderr
    assert receipt.read_text() == theirs
    assert abx.cli("provider", "install", "local", "--force").returncode == 0
    assert entry(abx)["provider"]["id"] == "local"
