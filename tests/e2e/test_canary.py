"""A secret that a built-in is given shows nowhere, though its backend throws every request back at it."""

import json
import os
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

CANARY = "canary0123456789secret"
MANIFESTS = Path(os.environ.get("ABX_BUILD", ".")).glob("libexec/abx/providers/*/abx-provider.toml")


def settings_of(path):
    manifest = tomllib.loads(path.read_text())
    fields = manifest.get("config", {}).get("fields", {})
    for key in manifest.get("core", {}).get("inherit", []):
        fields[key] = {"secret": key.endswith("key"), "type": "url" if key.endswith("url") else "string"}
    return fields


WITH_SECRETS = {
    path.parent.name: settings_of(path)
    for path in sorted(MANIFESTS)
    if any(field.get("secret") for field in settings_of(path).values())
}


class Parrot(BaseHTTPRequestHandler):
    def refuse(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        said = f"{self.path} {' '.join(self.headers.values())} {body}"
        self.server.heard.append(said)
        answer = json.dumps({"message": said, "error": {"message": said}}).encode()
        self.send_response(400)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_PUT = do_DELETE = refuse

    def log_message(self, *_):
        pass


@pytest.fixture
def parrot():
    with ThreadingHTTPServer(("127.0.0.1", 0), Parrot) as server:
        server.heard = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("provider", WITH_SECRETS)
def test_a_canary_is_seen_only_by_its_backend(abx, parrot, provider):
    bystander = abx.install()
    abx.leave_clouds_unconfigured()
    abx.start()
    address = f"127.0.0.1:{parrot.server_port}"
    env = {"DOCKER_HOST": f"tcp://{address}"}
    for key, field in WITH_SECRETS[provider].items():
        name = f"ABX_{provider}_{key}".upper().replace("-", "_")
        if field.get("secret"):
            env[name] = f"{CANARY}{key}"
        elif field.get("type") == "url":
            env[name] = f"http://{address}"
        elif field.get("required") or key.endswith(("username", "_id")):
            env[name] = "someone"

    shown = [abx.cli("--provider", "demo", "create", env=env)]
    for command in ["create"], ["list"], ["exec", "id", "--", "true"], ["doctor"], ["config", "list"]:
        shown.append(abx.cli("--provider", provider, "--trace", "--verbose", *command, env=env))
    shown += [abx.cli("provider", "engine", "status"), abx.api.send("GET", "/metrics").read(), bystander.calls()]
    for pid in abx.processes():
        shown += [Path(f"/proc/{pid}/{name}").read_bytes() for name in ("cmdline", "environ")]
    abx.stop()
    shown += [path.read_bytes() for path in abx.state.rglob("*") if path.is_file()]
    assert parrot.heard, shown[1]
    assert [item for item in shown if CANARY in str(item)] == []
