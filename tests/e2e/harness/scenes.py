"""What the manual's examples run against: the files that they name, and a stand-in for all that is outside.

A scene is a generator that takes abx and pytest's getfixturevalue, and yields the texts to replace in its blocks.
"""

import json
import shutil
from contextlib import contextmanager

import pytest
from mocks.daytona import Daytona
from mocks.e2b import E2b
from mocks.express import Express
from mocks.hetzner import TOKEN as HETZNER_TOKEN
from mocks.hetzner import Hetzner
from mocks.opensandbox import OpenSandbox
from mocks.pop import Pop
from mocks.vercel import Vercel

from harness import images, kube_mock
from harness.abx import SANITIZER_VARIABLES
from harness.dockerd import Dockerd, busybox_files
from harness.javascript import copy_fixture, node_is_recent
from harness.manual import TOP, blocks_of
from harness.origins import write_release
from harness.sshd import Sshd

MAKEFILE = "dist:\n\tmkdir dist\ntest:\n\t@:\n"
AGENT = """
import os, urllib.request as web
headers = {"X-API-Key": os.environ["E2B_API_KEY"], "Content-Type": "application/json"}
web.urlopen(web.Request(os.environ["E2B_API_URL"] + "/sandboxes", b'{"templateID": "base"}', headers))
"""
LISTING = """
[[commands.entries]]
id = "volumes.list"
description = "List volumes"
description_zh = "列出卷"
effect = "read"
idempotent = true
input_schema = { type = "object", additionalProperties = false }
output_schema = {}
"""
NEED_PEERS = {"sdk", "ssh", "hetzner", "docker"}


def add_program(abx, name, script=""):
    path = abx.root / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    abx.env["PATH"] = f"{path.parent}:{abx.env['PATH']}"


def sanitizer_settings(abx):
    return {name: abx.env[name] for name in SANITIZER_VARIABLES}


def project(abx, _):
    (abx.work / "project").mkdir()
    for name, text in {"Makefile": MAKEFILE, "project/Makefile": MAKEFILE, "agent.py": AGENT}.items():
        (abx.work / name).write_text(text)
    assert abx.cli("provider", "new", "my-provider").returncode == 0
    yield {}


def demo(abx, _):
    [declaration] = [block.text for block in blocks_of(TOP / "doc/commands.md") if block.language == "toml"]
    plugin = abx.install(tables=f"[config.fields.region]\n{declaration}{LISTING}")
    plugin.on("provider.commands.run", "result = params['input']")
    yield {}


def image(abx, _):
    files = images.system("make") | {"root/Makefile": MAKEFILE}
    (abx.work / "image.tar").write_bytes(images.tar(images.docker_save(files)))
    (abx.work / "setup.sh").write_text("echo made >/made\n")
    yield {"python:3.12-slim": "image.tar", "--network internet": "--network none"}


def github(abx, fixture):
    origin = fixture("origin")
    origin.repository = origin.folder / "acme/providers.git"
    write_release(origin.work / "demo")
    assert abx.cli("provider", "new", "my-provider").returncode == 0
    yield {"0f3c…": origin.commit()}


def agentbox(abx, _):
    if not node_is_recent():
        pytest.skip("JavaScript plugins need Node.js 20.10")
    copy_fixture("agentbox-provider-folders", abx.work / "node_modules/agentbox-provider-folders")
    add_program(abx, "npm")
    yield {"acme": "folders"}


def sdk(abx, fixture):
    """pip finds the version that the page names installed, or fails."""
    abx.env |= {"PATH": f"{fixture('clients')}:{abx.env['PATH']}", "PIP_NO_INDEX": "1"}
    abx.env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    assert abx.cli("provider", "install", "local").returncode == 0
    yield {}


def ssh(abx, fixture):
    fixture("clients")
    abx.root.chmod(0o755)  # sshd is never root
    daemon = Sshd(abx.root / "machine", env=sanitizer_settings(abx))
    daemon.make_client(abx.home / "ssh_config")
    daemon.start()
    abx.env["ABX_SSH_SSH_CONFIG"] = "~/ssh_config"
    try:
        yield {"build-box": "machine"}
    finally:
        daemon.stop()


def hetzner(abx, fixture):
    fixture("clients")
    abx.root.chmod(0o755)
    with Hetzner(abx.root / "cloud", sanitizer_settings(abx)) as mock:
        abx.env |= {"HCLOUD_ENDPOINT": mock.url, "PATH": f"{mock.tools}:{abx.env['PATH']}"}
        yield {"=...": f"={HETZNER_TOKEN}"}
        abx.stop()


def docker(abx, fixture):
    """The daemon has no way out, so its images are BusyBox under the names that the page uses."""
    fixture("root_with_peers")
    (abx.work / "Dockerfile").write_text("FROM node:22\nRUN npm --version\n")
    with Dockerd() as daemon:
        for name in "python:3.13-slim", "node:22":
            daemon.import_image(name, busybox_files() | dict.fromkeys(["bin/python3", "bin/npm"], b"#!/bin/sh\n"))
        abx.env["DOCKER_HOST"] = daemon.host
        yield {}


def kubernetes(abx, _):
    """The mock lacks the reviews that doctor asks for."""
    add_program(abx, "kubectl")
    with kube_mock.KubeMock(abx) as mock:
        cluster = {"server": mock.url, "certificate-authority": str(mock.pem)}
        parts = {"cluster": cluster, "user": {"token": kube_mock.TOKEN}, "context": {"cluster": "it", "user": "it"}}
        config = {f"{kind}s": [{"name": "it", kind: part}] for kind, part in parts.items()}
        (abx.root / "kubeconfig").write_text(json.dumps(config | {"current-context": "it"}))
        abx.env["KUBECONFIG"] = abx.root / "kubeconfig"
        shutil.copytree(TOP / "doc/examples", abx.work / "doc/examples")
        yield {"hundred-tasks.sh": "hundred-tasks.sh 2", "abx doctor": "abx doctor --no-handshake"}


def e2b(abx, _):
    (abx.work / "Dockerfile").write_text("FROM debian\n")
    with E2b() as mock:
        abx.env |= {"E2B_API_URL": mock.url, "E2B_SANDBOX_URL": mock.url, "E2B_DOMAIN": mock.options["domain"]}
        yield {"e2b_...": mock.key, "make test": "make --version"}


def express(abx, _):
    with Express() as mock:
        abx.env["ABX_ALICLOUD_EXPRESS_SANDBOX_BASE_URL"] = mock.url
        abx.env["ABX_ALICLOUD_EXPRESS_SANDBOX_DOMAIN"] = mock.options["sandbox_domain"]
        yield {"=...": f"={mock.key}"}
        assert mock.requests


def express_account(abx, _):
    with Pop() as mock:
        abx.env |= {f"ABX_ALICLOUD_EXPRESS_{key.upper()}": value for key, value in mock.options.items()}
        yield {}


def opensandbox(abx, _):
    with OpenSandbox() as mock:
        yield {"http://127.0.0.1:8080": mock.url, "=...": f"={mock.key}"}
        assert mock.requests


def daytona(abx, _):
    with Daytona() as mock:
        abx.env["DAYTONA_API_URL"] = mock.url
        yield {"=...": f"={mock.token}"}


def vercel(abx, _):
    with Vercel() as mock:
        abx.env["ABX_VERCEL_BASE_URL"] = mock.url
        values = {"TOKEN": mock.token, "TEAM_ID": "team", "PROJECT_ID": "project"}
        yield {f"{name}=...": f"{name}={value}" for name, value in values.items()}


def enter(name, abx, fixture):
    return contextmanager(globals()[name])(abx, fixture)
