"""E2B's own SDKs through `abx e2b run`."""

import shutil
from pathlib import Path

import pytest

CLIENTS = Path(__file__).resolve().parent / "clients"


def run(abx, *argv):
    done = abx.cli("e2b", "run", "--provider", "local", "--", *argv, env={"E2B_DOMAIN": "abx.invalid"})
    assert done.returncode == 0, done.stderr
    assert abx.api.ids() == []


@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_python(abx, clients, flavour):
    run(abx, clients / "python", "-B", CLIENTS / "e2b_sdk.py", flavour)


def test_javascript(abx, clients):
    run(abx, shutil.which("node"), CLIENTS / "e2b_sdk.mjs", clients.parent)
