"""Fixtures of the end-to-end suite. ABX_BUILD names the build folder under test."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.abx import Abx, stage  # noqa: E402
from harness.island import Island  # noqa: E402
from harness.origins import Origin, Store, make_certificate, write_release  # noqa: E402
from mocks.fixtures import cube, e2b  # noqa: E402, F401

NOBODY = 65534
HANG_LIMIT_S = 180

# A shell's background job ignores SIGINT, and so would all that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("each_user") and os.getuid() == 0:
        metafunc.parametrize("uid", [0, NOBODY], ids=["root", "nobody"])


def pytest_itemcollected(item):
    if "clients" in item.fixturenames:
        item.add_marker("peer")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI=true allows no skip: {report.longrepr}"


@pytest.fixture(autouse=True)
def hang_limit():
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"still running after {HANG_LIMIT_S} s"))
    signal.alarm(HANG_LIMIT_S)
    yield
    signal.alarm(0)


@pytest.fixture(scope="session")
def prefix():
    """A private copy of the built programs that every user can read."""
    if "ABX_BUILD" not in os.environ:
        pytest.exit("set ABX_BUILD to the build folder, or run `make check`", 2)
    with tempfile.TemporaryDirectory(prefix="abx-test-") as folder:
        yield stage(Path(os.environ["ABX_BUILD"]), Path(folder).resolve())


@pytest.fixture
def uid():
    return os.getuid()


@pytest.fixture
def abx(prefix, uid):
    """abx in a private HOME, with no engine running yet."""
    instance = Abx(prefix, uid)
    yield instance
    instance.close()


@pytest.fixture
def island(prefix, uid):
    """The same, on a host whose network leads only to the test's own servers."""
    instance = Island(prefix, uid)
    try:
        instance.build()
        yield instance
    finally:
        instance.close()


@pytest.fixture
def api(abx):
    """A client of a running engine. Its connection is empty, so it reaches `local`."""
    abx.start()
    return abx.api


@pytest.fixture
def box(api):
    """A `local` sandbox."""
    return api.create()


@pytest.fixture
def plugin(abx, api):
    """The scripted provider, plain and serial, under a running engine."""
    return abx.install()


@pytest.fixture(scope="session")
def clients():
    """The bin folder of the virtualenv that .ci/peers has made. node_modules lies beside it."""
    if "ABX_CLIENTS" not in os.environ:
        pytest.skip("ABX_CLIENTS names no folder from .ci/peers")
    return Path(os.environ["ABX_CLIENTS"]).absolute() / "bin"


@pytest.fixture(scope="session")
def root_with_peers(clients):
    if os.getuid() != 0:
        pytest.skip("this peer must be started by root")


@pytest.fixture(scope="session")
def certificate(prefix):
    return make_certificate(prefix)


@pytest.fixture
def origin(abx, certificate):
    """A loopback server that abx takes for GitHub and the registry, with a provider ready to publish."""
    with Origin(abx, certificate) as server:
        write_release(server.work)
        yield server
        server.shutdown()


@pytest.fixture
def store(abx):
    return Store(abx)
