"""The unmodified Python SDK, which starts the engine itself."""

import re
import shlex
from pathlib import Path

import pytest
from harness.scripted import COMMANDS

HERE = Path(__file__).resolve().parent
SCENARIOS = HERE / "clients/sdk_scenarios.py"


@pytest.fixture
def python(abx, clients):
    """Runs the SDK's Python, with abx in ABX_BIN alone, and gives its stdout."""

    def run(*args):
        env = {"ABX_BIN": shlex.quote(str(abx.program)), "PATH": "/usr/bin:/bin"}
        process = abx.spawn([clients / "python", "-B", *args], env=env, text=True)
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        return stdout

    assert abx.cli("provider", "install", "local").returncode == 0
    assert abx.engine_pid() is None
    return run


@pytest.mark.parametrize("name", re.findall(r"async def check_(\w+)", SCENARIOS.read_text()))
def test_scenario(abx, python, name):
    demo = abx.install(contract=True, tables=COMMANDS + "\n[workflow]\ninputs = []\nstartups = []")
    demo.on("provider.commands.run", "result = params['input']")
    python(SCENARIOS, name)
    assert abx.engine_pid()
    assert abx.api.ids() == []


def test_the_sdk_accepts_the_entry_of_every_built_in(abx, python):
    names = {folder.name for folder in (abx.prefix / "libexec/abx/providers").iterdir()} - {"alicloud-express"}
    for name in names:
        assert abx.cli("provider", "install", name).returncode == 0
    script = "import sys, agent_sandbox.providers.registry as r; print(*(r.get_provider(n).kind for n in sys.argv[1:]))"
    assert python("-c", script, *names).split() == ["node"] * len(names)
