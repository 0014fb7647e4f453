"""What the tests of JavaScript plugins share."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures/javascript"


def node_is_recent():
    node = shutil.which("node", path="/usr/local/bin:/usr/bin")
    version = subprocess.check_output([node, "--version"], text=True) if node else "v0"
    return [int(part) for part in version[1:].split(".")[:2]] >= [20, 10]


needs_node = pytest.mark.skipif(not node_is_recent(), reason="JavaScript plugins need Node.js 20.10")


def copy_fixture(name, target, **options):
    """The copy can be changed even where the sources are read-only, as in `make distcheck`."""
    shutil.copytree(FIXTURES / name, target, **options)
    subprocess.run(["chmod", "-R", "u+w", target], check=True)


def certify(abx, target, *flags):
    """The names of the contract's cases, by outcome."""
    process = abx.popen("provider", "test", target, "--json", *flags, env={"TMPDIR": abx.work})
    outcomes = {"passed": set(), "failed": set(), "unmet": set(), "skipped": set()}
    for result in json.loads(process.communicate()[0])["results"]:
        outcomes[result["outcome"]].add(result["name"].removeprefix("test_"))
        if result["outcome"] in ("failed", "unmet"):
            print(result)
    return outcomes
