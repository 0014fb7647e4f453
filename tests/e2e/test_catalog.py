"""The built-ins serve in place of the upstream catalog's providers."""

import json
import shlex
import shutil
import tomllib

import pytest
from harness.abx import Abx
from harness.origins import Store, write_release
from harness.scripted import write_plugin
from mocks.cube import Cube
from mocks.family import DOMAIN

CATALOG = "alibaba-agent-sandbox/awesome-providers"
FROM_CATALOG = {"type": "git", "url": f"https://github.com/{CATALOG}.git", "ref": "HEAD", "subdir": "cubesandbox"}
OPERATIONS = ["sandbox.create", "sandbox.get", "sandbox.list", "sandbox.delete", "exec.run"]
UPSTREAM_MANIFEST = f"""manifest_version = 1
operation_contract_version = 1
provider = {{ id = "cubesandbox", version = "0.4.0" }}
runtime = {{ kind = "node", entry = "provider.mjs" }}
features = {{ supported = ["sandbox.lifecycle", "exec.run"] }}
operations = {{ cli = {OPERATIONS}, python = {OPERATIONS} }}
workflow = {{ inputs = ["managed"], startups = ["exec", "none"] }}
[config.fields]
base_url = {{ type = "url", default = "http://127.0.0.1:1" }}
api_key = {{ secret = true }}
domain = {{ default = "cube.app" }}
proxy = {{}}
only_upstream = {{ default = "unused" }}
"""
SDK_SCRIPT = """
import asyncio
from agent_sandbox import ProviderSandbox

async def main():
    async with await ProviderSandbox.create(provider="cubesandbox", template="base") as box:
        print((await box.commands.run("echo hi")).stdout, end="")

asyncio.run(main())
"""


@pytest.fixture
def cube(abx):
    """A cluster that the user's stored settings lead to."""
    with Cube("cube-key-1234") as mock:
        del abx.env["ABX_CUBESANDBOX_BASE_URL"]
        abx.state.mkdir(exist_ok=True)
        settings = f'base_url = "{mock.url}"\ndomain = "{DOMAIN}"\nproxy = "{mock.address}"\nonly_upstream = "set"'
        (abx.state / "config.toml").write_text(f"[providers.cubesandbox]\n{settings}\n")
        (abx.state / ".env").write_text(f"ABX_CUBESANDBOX_API_KEY={mock.key}\n")
        yield mock


def store_upstream(abx, source=FROM_CATALOG):
    """Leave the store as the other tools do."""
    folder = abx.state / "providers/cubesandbox"
    (folder / "data").mkdir(parents=True)
    (folder / "data/kept").write_text("yes")
    (folder / "abx-provider.toml").write_text(UPSTREAM_MANIFEST)
    (folder / "provider.mjs").write_text("throw new Error('this must never run');")
    receipt = {"receipt_version": 1, "id": "cubesandbox", "version": "0.4.0", "trust": "link"}
    (folder / ".abx-install.json").write_text(json.dumps(receipt | {"source": source | {"path": str(folder)}}))
    return folder


def runs(abx):
    return abx.cli("run", "--provider", "cubesandbox", "--", "echo", "hi").stdout == "hi\n"


def test_the_catalogs_install_line_gives_a_working_provider(abx, origin, cube):
    done = abx.cli("provider", "install", f"{CATALOG}//cubesandbox", "--allow-unpinned", "--yes")
    assert done.returncode == 0
    assert "The built-in provider cubesandbox serves in place of" in done.stdout
    assert origin.requests == []
    assert runs(abx)


@pytest.mark.parametrize(
    "source",
    [
        ["Alibaba-Agent-Sandbox/awesome-providers//alicloud-container@" + "a" * 40],
        [f"https://github.com/{CATALOG}", "--subdir", "e2b"],
        [f"git+https://github.com/{CATALOG}.git", "--subdir", "e2b/"],
        ["registry:cubesandbox"],
    ],
)
def test_other_names_of_the_catalog(abx, store, origin, source):
    # The default registry is never asked; if it were, the request would end at this proxy.
    result = store.install(*source, env={"ABX_PROVIDER_REGISTRY": None, "https_proxy": origin.url, "PATH": "/none"})
    assert (result["trust"], result["id"] in result["instead_of"]) == ("builtin", True)
    assert (abx.state / "providers" / result["id"] / "abx-provider.toml").exists()


def test_a_built_in_takes_over_its_id_as_soon_as_it_exists(prefix, uid, tmp_path):
    for folder in "bin", "libexec":
        shutil.copytree(prefix / folder, tmp_path / folder)
    release, builtin = Abx(tmp_path, uid), tmp_path / "libexec/abx/providers/opensandbox"
    try:
        shutil.rmtree(builtin, ignore_errors=True)
        assert "127.0.0.1:1" in Store(release).refuses("E8010", "install", f"{CATALOG}//opensandbox", "--yes")
        write_plugin(builtin, "opensandbox", contract=True)
        assert Store(release).install(f"{CATALOG}//opensandbox")["trust"] == "builtin"
    finally:
        release.close()


def test_any_other_claim_to_the_id_is_refused(origin, store):
    write_release(origin.work, name="e2b")
    origin.pack(id="e2b")
    for subdir in "e2b", "other":
        write_release(origin.work / subdir, name="e2b")
    origin.commit()
    shutil.copytree(origin.repository, origin.folder / f"{CATALOG}.git")
    shutil.copytree(origin.repository, origin.folder / f"{CATALOG}-fork.git")
    for source in origin.work, f"{CATALOG}//other", f"{CATALOG}-fork//e2b", "registry:e2b":
        refusal = store.refuses("E8003", "install", source, "--yes", "--allow-unpinned", "--force")
        assert "e2b is the id of a built-in" in refusal


def test_what_is_in_the_store_is_served_by_the_built_in(abx, store, cube):
    folder = store_upstream(abx)
    assert runs(abx)
    for command in ["list"], ["info", "cubesandbox"]:
        assert "the built-in cubesandbox serves in place of" in abx.cli("provider", *command).stderr
    assert [(row["id"], row["status"]) for row in store.run("update", "--all")] == [("cubesandbox", "bundled")]
    assert (folder / "abx-provider.toml").read_text() == UPSTREAM_MANIFEST

    api = abx.api.using(provider="cubesandbox", provider_options=cube.options | {"only_upstream": "set"})
    assert api.ids() == []
    assert api.using(provider_options=cube.options | {"misspelt": "set"}).send("GET", "/sandboxes").status == 400

    store.install(f"{CATALOG}//cubesandbox")
    assert "pty" in tomllib.loads((folder / "abx-provider.toml").read_text())["features"]["supported"]
    assert (folder / "data/kept").read_text() == "yes"
    assert "in place of" not in abx.cli("provider", "list").stderr
    assert runs(abx)


def test_a_plugin_from_elsewhere_gives_way_only_to_force(abx, store):
    store_upstream(abx, {"type": "link"})
    store.refuses("E8003", "install", f"{CATALOG}//cubesandbox", "--yes")
    assert store.install(f"{CATALOG}//cubesandbox", "--force")["trust"] == "builtin"


@pytest.mark.parametrize("stored", [False, True], ids=["installed", "already-stored"])
def test_the_sdk_uses_the_engine(abx, store, clients, cube, stored):
    if stored:
        store_upstream(abx)
    else:
        store.install(f"{CATALOG}//cubesandbox", "--allow-unpinned")
    env = {"ABX_BIN": shlex.quote(str(abx.program)), "ABX_PROVIDER_UPDATE_CHECK": "0"}
    stdout, stderr = abx.spawn([clients / "python", "-B", "-c", SDK_SCRIPT], env=env, text=True).communicate()
    assert stdout == "hi\n", stderr
    assert abx.engine_pid()
    assert cube.sandboxes == {}
