"""Places to install from: git repositories, archives and a registry, served over https on loopback."""

import hashlib
import json
import ssl
import subprocess
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from harness.procs import background
from harness.scripted import write_plugin

WORKFLOW = '\n[workflow]\ninputs = ["managed"]\nstartups = []\n'


def write_release(folder, version="1.0.0", tables="", **manifest):
    """A provider that the Python SDK accepts too."""
    write_plugin(folder, contract=True, tables=tables + WORKFLOW, **manifest)
    path = folder / "abx-provider.toml"
    path.write_text(path.read_text().replace('"1.0.0"', f'"{version}"'))
    handshake = json.loads((folder / "handshake.json").read_text())
    (folder / "handshake.json").write_text(
        json.dumps({**handshake, "workflow_inputs": ["managed"], "startup_modes": []})
    )
    return folder


def make_certificate(folder):
    """One PEM file with a key and a self-signed certificate for 127.0.0.1."""
    path = folder / "loopback.pem"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", path]
    name = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", "-x509", *key, *name, "-out", path], check=True, capture_output=True)
    return path


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        for prefix, target in self.server.redirects.items():
            if self.path.startswith(prefix):
                self.send_response(302)
                self.send_header("Location", target + self.path.removeprefix(prefix))
                self.send_header("Content-Length", "0")
                self.end_headers()
                return
        super().do_GET()

    def log_message(self, *_):
        pass


class Origin(ThreadingHTTPServer):
    """A web server that stands in for GitHub and for the registry. work is the tree that it publishes."""

    def __init__(self, abx, certificate):
        self.folder, self.work = abx.root / "served", abx.root / "published"
        self.folder.mkdir()
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=self.folder))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.requests, self.redirects = [], {}
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.repository = self.folder / "acme/demo.git"
        abx.env |= {"SSL_CERT_FILE": certificate, "ABX_GITHUB_URL": self.url}
        abx.env["ABX_PROVIDER_REGISTRY"] = f"{self.url}/index.json"
        background(partial(self.serve_forever, 0.01))

    def git(self, *args):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *args]
        env = {
            "GIT_DIR": self.repository,
            "GIT_WORK_TREE": self.work,
            "GIT_CONFIG_NOSYSTEM": "1",
            "PATH": "/usr/bin:/bin",
        }
        return subprocess.check_output(command, env=env, cwd=self.work, text=True).strip()

    def commit(self, *staged):
        """Publish work as acme/demo, and give the commit. staged is one more git command to run before."""
        if not self.repository.exists():
            self.repository.mkdir(parents=True)
            self.git("init", "--quiet", "--initial-branch=main", "--template=")
        self.git("add", "--all")
        if staged:
            self.git(*staged)
        self.git("commit", "--quiet", "--message=release")
        self.git("update-server-info")
        return self.git("rev-parse", "HEAD")

    def pack(self, name="demo.tar.gz", wrapper="demo-1", **row):
        """Publish work as an archive and as the registry's demo, and give the archive's digest."""
        with tarfile.open(self.folder / name, "w:" + name.rpartition(".")[2].removeprefix("tar")) as archive:
            archive.add(self.work, wrapper)
        digest = hashlib.sha256((self.folder / name).read_bytes()).hexdigest()
        index = {"providers": [{"id": "demo", "version": "1", "url": name, "sha256": digest, **row}]}
        (self.folder / "index.json").write_text(json.dumps(index))
        return digest


class Store:
    """abx provider, and what it leaves in the abx home."""

    def __init__(self, abx):
        self.abx = abx
        self.folder = abx.state / "providers/demo"

    def run(self, *args, **options):
        done = self.abx.cli("provider", *args, "--json", **options)
        assert done.returncode == 0, done
        return json.loads(done.stdout)

    def install(self, *args, **options):
        """Without the handshake, which would start an engine."""
        return self.run("install", *args, "--yes", "--no-verify", **options)

    def update(self, *args):
        return self.run("update", "demo", *args, "--no-verify")[0]

    def refuses(self, code, *args, **options):
        """The text of an error that left the store as it was."""
        before = self.contents()
        error = json.loads(self.abx.cli("provider", *args, "--json", **options).stdout)
        assert (error["status"], error.get("code")) == ("error", code), error
        assert self.contents() == before
        return f"{error['message']} {error['suggestion']}"

    def contents(self):
        paths = (path for path in self.folder.parent.rglob("*") if "data" not in path.parts)
        return {path: path.is_file() and path.read_bytes() for path in paths if path.name != ".staging"}

    @property
    def receipt(self):
        return json.loads((self.folder / ".abx-install.json").read_text())
