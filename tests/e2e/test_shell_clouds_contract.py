"""daytona and vercel pass `abx provider test`, against mocks that their vendors' SDKs work against too."""

from pathlib import Path

import pytest
from harness.contract import passed_cases
from mocks.daytona import Daytona
from mocks.fixtures import settings_of
from mocks.vercel import Vercel

pytestmark = pytest.mark.parametrize("make", [Daytona, Vercel])


def test_provider_keeps_the_contract(abx, make):
    with make() as mock:
        passed = passed_cases(abx, mock.provider, settings_of(mock))
        assert not mock.sandboxes
    assert {"test_timeout_kills_the_tree", "test_checkpoint_keeps_files_and_envs", "test_terminal_resizes"} <= passed


def test_the_vendors_sdk_works_against_the_mock(abx, clients, make):
    with make() as mock:
        script = Path(__file__).with_name("clients") / f"{mock.provider}.mjs"
        process = abx.spawn(["node", script, clients.parent, mock.url, mock.token], text=True)
        stderr = process.communicate()[1]
        assert process.returncode == 0, stderr
        assert mock.machines and not mock.sandboxes
