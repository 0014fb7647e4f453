"""abx provider new: each example passes the contract suite as it is generated, and libepp installs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness.procs import background

BUILD = Path(os.environ.get("ABX_BUILD", "."))
LANGUAGES = {"c": "cc", "go": "go", "python": "python3", "node": "node", "sh": "jq"}
SDK_USER = """
import asyncio, sys
from agent_sandbox import ProviderSandbox

async def main():
    async with await ProviderSandbox.create(provider=sys.argv[1]) as box:
        await box.files.write("note", "hi")
        print((await box.commands.run("cat note")).stdout)

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A prefix with libepp in it."""
    prefix = tmp_path_factory.mktemp("prefix")
    targets = ["install-libLIBRARIES", "install-eppincludeHEADERS", "install-exec-local"]
    subprocess.run(
        ["make", "-s", "-C", BUILD, *targets, f"prefix={prefix}"], check=True, env={"PATH": os.environ["PATH"]}
    )
    return prefix


def generate(abx, language, installed):
    name = f"mine-{language}"
    assert abx.cli("provider", "new", name, "--lang", language).returncode == 0
    if (abx.work / name / "Makefile").exists():
        env = {"PATH": os.environ["PATH"], "PKG_CONFIG_PATH": installed / "lib/pkgconfig", "GOCACHE": installed / "go"}
        make = abx.spawn(["make", "-s", "-C", name, "CFLAGS=-Wall -Wextra -Werror"], env, text=True)
        assert make.communicate() == ("", "")
    return name


def certify(abx, language, installed):
    suite = abx.popen("provider", "test", f"./{generate(abx, language, installed)}", "--strict", "--quiet", text=True)
    report = suite.communicate()
    return None if suite.returncode == 0 else report


def test_every_example_passes_the_strict_suite(abx, installed):
    """All at once, since the suite mostly waits."""
    missing = [program for program in LANGUAGES.values() if not shutil.which(program)]
    if missing:
        pytest.skip(f"not installed: {missing}")
    runs = {language: background(certify, abx, language, installed) for language in LANGUAGES}
    assert {language: run.result() for language, run in runs.items()} == dict.fromkeys(LANGUAGES)


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_python_sdk_runs_every_example_itself(abx, installed, clients, language):
    name = generate(abx, language, installed)
    assert abx.cli("provider", "install", f"./{name}", "--yes").returncode == 0
    sdk = abx.spawn([clients / "python", "-B", "-c", SDK_USER, name], {"ABX_PROVIDER_UPDATE_CHECK": 0}, text=True)
    stdout, stderr = sdk.communicate()
    assert stdout == "hi\n", stderr


def test_every_name_that_libepp_exports_has_its_prefix(installed):
    """A new helper in epp/ needs a line in epp/symbols.h."""
    listing = subprocess.check_output(["nm", "-gj", "--defined-only", installed / "lib/libepp.a"], text=True)
    names = [name for name in listing.split() if not name.endswith(":")]
    assert "epp_serve" in names
    assert [name for name in names if not name.startswith(("epp_", "__odr_asan"))] == []


def test_new_names_the_provider_and_overwrites_nothing(abx):
    assert abx.cli("provider", "new", "acme").returncode == 0
    assert abx.cli("provider", "install", "acme", "--link", "--yes").returncode == 0
    assert abx.cli("--provider", "acme", "run", "--", "echo", "hi").stdout == "hi\n"
    (abx.work / "acme/provider.py").write_text("mine")
    assert "File exists" in abx.cli("provider", "new", "acme").stderr
    assert (abx.work / "acme/provider.py").read_text() == "mine"
    for arguments in ["../up"], ["local"], ["ok-id", "--lang", "cobol"]:
        assert abx.cli("provider", "new", *arguments).returncode == 2
