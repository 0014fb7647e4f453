"""The vendors' own clients keep the mocks honest, and the Python SDK runs the manual's example."""

import re
from pathlib import Path

import pytest
from mocks.cube import Cube
from mocks.e2b import E2b
from mocks.family import DOMAIN
from mocks.fixtures import settings_of

HERE = Path(__file__).resolve().parent
VENDORS = HERE / "clients/e2b_vendors.py"


def run_python(abx, clients, *args, env):
    process = abx.spawn([clients / "python", "-B", *args], env=env, text=True)
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return stdout


@pytest.mark.parametrize("name", ["e2b", "interpreter"])
def test_e2bs_client_works_against_the_mock(abx, clients, name):
    with E2b() as mock:
        env = {"E2B_API_KEY": mock.key, "E2B_API_URL": mock.url, "E2B_SANDBOX_URL": mock.url, "E2B_DOMAIN": DOMAIN}
        run_python(abx, clients, VENDORS, name, env=env)
        assert mock.requests and not mock.sandboxes


def test_cubesandboxs_client_works_against_the_mock(abx, clients):
    with Cube("cube-key") as mock:
        host, port = mock.address.split(":")
        env = {
            "CUBE_API_URL": mock.url,
            "CUBE_API_KEY": mock.key,
            "CUBE_PROXY_NODE_IP": host,
            "CUBE_PROXY_PORT_HTTP": port,
        }
        run_python(abx, clients, VENDORS, "cubesandbox", env=env)
        assert mock.requests and not mock.sandboxes


def test_the_python_sdk_runs_the_cubesandbox_example(abx, clients):
    example = re.search(r"```python\n(.*?)```", (HERE.parents[1] / "doc/e2b-family.md").read_text(), re.DOTALL)[1]
    assert abx.cli("provider", "install", "cubesandbox").returncode == 0
    with Cube() as mock:
        mock.templates["YOUR_NATIVE_TEMPLATE_ID"] = None
        body = example.replace("http://127.0.0.1:3000", mock.url).replace("\n", "\n    ")
        script = f"import asyncio\nasync def main():\n    {body}\nasyncio.run(main())"
        assert run_python(abx, clients, "-c", script, env=settings_of(mock)) == "42\n"
        assert mock.seen("/execute") and not mock.sandboxes
