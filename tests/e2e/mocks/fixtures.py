"""Fixtures for the tests of the E2B family. conftest.py loads them."""

import pytest

from mocks.cube import Cube
from mocks.e2b import E2b


def client_of(api, mock, **options):
    return api.using(provider=mock.provider, provider_options=mock.options | options)


def settings_of(mock):
    """The same as variables, for the CLI."""
    prefix = "ABX_" + mock.provider.upper().replace("-", "_")
    return {"ABX_PROVIDER": mock.provider} | {f"{prefix}_{key.upper()}": value for key, value in mock.options.items()}


@pytest.fixture
def e2b(api):
    """The mock, whose `api` is a client of the engine that leads to it."""
    with E2b() as mock:
        mock.api = client_of(api, mock)
        yield mock


@pytest.fixture
def cube(api):
    with Cube() as mock:
        mock.api = client_of(api, mock)
        yield mock
