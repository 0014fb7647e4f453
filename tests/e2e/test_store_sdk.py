"""abx and the unmodified Python SDK share one store."""

import json
import re

import pytest
from harness.origins import write_release

PRELUDE = "import json, sys\nfrom agent_sandbox.providers import installer, store\n"
EXTRAS = """
[commands]
protocol = "provider-commands/1"
[[commands.entries]]
id = "tune"
description = "Line\\nbreak, \\"quotes\\" / [\\n]"
description_zh = "调整"
effect = "read"
idempotent = true
input_schema = { type = "object", additionalProperties = false, properties = {} }
output_schema = { enum = [0.1, 1.0, 1e-7, 1e22, 123456.789] }
[security]
network = ["b", "a"]
[core]
inherit = ["sandbox_domain", "sandbox_api_key"]
"""


@pytest.fixture
def sdk(abx, clients):
    def run(script, *args):
        env = {"ABX_PROVIDER_UPDATE_CHECK": "0"}
        process = abx.spawn([clients / "python", "-B", "-c", PRELUDE + script, *args], env=env, text=True)
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        return stdout

    return run


def without_who_and_when(receipt):
    return re.sub(r'"installed_at": "[^"]*",\n  "installed_by": {[^}]*}', "", receipt)


def test_both_write_the_same_receipt(abx, origin, store, sdk):
    write_release(origin.work, tables=EXTRAS)
    (origin.work / "plain.py").chmod(0o755)
    node = write_release(abx.work / "node", runtime='entry = "./lib/../main.mjs"') / "abx-provider.toml"
    node.write_text(node.read_text().replace('kind = "exec"', 'kind = "node"'))
    commit = origin.commit()
    # A folder: the SDK cannot unpack an archive under Python before 3.11.4.
    index = abx.work / "index.json"
    index.write_text(json.dumps({"providers": [{"id": "demo", "url": str(origin.work)}]}))
    abx.env["ABX_PROVIDER_REGISTRY"] = index
    cases = [
        (str(origin.work), {}, []),
        (str(node.parent), {}, []),
        (str(origin.work), {"link": True}, ["--link"]),
        (f"file://{origin.repository}", {"ref": commit}, ["--ref", commit]),
        ("registry:demo", {}, []),
    ]
    script = """
for source, options, _ in json.loads(sys.argv[1]):
    installer.install(source, yes=True, force=True, allow_insecure_transport=True, **options)
    print(json.dumps((store.provider_dir("demo") / store.RECEIPT_NAME).read_text()))
"""
    for (source, _, flags), theirs in zip(cases, sdk(script, json.dumps(cases)).splitlines(), strict=True):
        store.install(source, *flags, "--force", "--allow-insecure-transport")
        ours = (store.folder / ".abx-install.json").read_text()
        assert without_who_and_when(ours) == without_who_and_when(json.loads(theirs))


def test_each_runs_and_updates_what_the_other_installed(abx, origin, store, sdk):
    flags = ["--allow-unpinned", "--allow-insecure-transport"]
    origin.commit()
    store.install(f"file://{origin.repository}", *flags)
    write_release(origin.work, "2.0.0")
    second = origin.commit()
    script = """
from agent_sandbox.providers import doctor
print(*(check["name"] if check["ok"] else check for check in doctor.doctor("demo")["checks"]))
result = installer.update("demo", yes=True, allow_unpinned=True, allow_insecure_transport=True)
print(result["status"], result["changes"])
"""
    assert sdk(script) == "installed integrity config handshake\nupdated []\n"
    assert abx.cli("--provider", "demo", "run", "--", "echo", "hi").stdout == "hi\n"

    write_release(origin.work, "3.0.0")
    third = origin.commit()
    row = store.update("--yes", *flags)
    assert (row["status"], row["installed"], row["available"], row["changes"]) == ("updated", second, third, [])
