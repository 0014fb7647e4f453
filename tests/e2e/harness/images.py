"""Root file systems and container images, made from this machine's shell and a few of its tools."""

import gzip
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
PASSWD = "root:x:0:0::/root:/bin/sh\napp:x:1234:1234::/srv:/bin/sh\n"
OCI = "application/vnd.oci.image."


@dataclass
class Node:
    type: bytes = tarfile.REGTYPE
    content: bytes | str = b""
    mode: int = 0o755
    uid: int = 0


def symlink(target):
    return Node(tarfile.SYMTYPE, str(target))


def hard_link(target):
    return Node(tarfile.LNKTYPE, str(target))


def folder(**identity):
    return Node(tarfile.DIRTYPE, **identity)


def tar(files):
    """files maps each path to text, bytes or a Node."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for path, given in files.items():
            node = given if isinstance(given, Node) else Node(content=given)
            content = node.content.encode() if isinstance(node.content, str) else node.content
            info = tarfile.TarInfo(path)
            info.type, info.mode, info.uid, info.gid = node.type, node.mode, node.uid, node.uid
            if node.type == tarfile.REGTYPE:
                info.size = len(content)
            else:
                info.linkname = content.decode()
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def libraries(program):
    listed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    return {library[1:]: Path(library).read_bytes() for library in re.findall(r"/\S+", listed)}


@cache
def system(*more):
    files = {"etc/passwd": PASSWD}
    for name in "sh", "cat", "ls", "id", "rm", "mkdir", "stat", "chown", *more:
        path = Path(shutil.which(name, path="/usr/bin:/bin:/usr/sbin:/sbin"))
        files |= {f"bin/{name}": path.read_bytes()} | libraries(path)
    # A guest that is built with sanitizers is not static.
    return files | libraries(Path(os.environ["ABX_BUILD"], "libexec/abx/providers/local/abx-guest"))


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def config_of(layers, config, architecture):
    rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    return json.dumps({"os": "linux", "architecture": architecture, "config": config, "rootfs": rootfs}).encode()


def docker_save(*layers, architecture=ARCHITECTURE, **config):
    files = {f"{number}/layer.tar": tar(layer) for number, layer in enumerate(layers)}
    manifest = [{"Config": "config.json", "Layers": list(files)}]
    return files | {
        "config.json": config_of(files.values(), config, architecture),
        "manifest.json": json.dumps(manifest),
    }


def oci_layout(*layers, **config):
    """With an index that also names another machine's image."""
    files = {"oci-layout": '{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind, content, **more):
        content = (
            json.dumps({"schemaVersion": 2, "mediaType": OCI + kind, **content}).encode()
            if isinstance(content, dict)
            else content
        )
        files["blobs/" + digest(content).replace(":", "/")] = content
        return {"mediaType": OCI + kind, "digest": digest(content), "size": len(content), **more}

    plain = [tar(layer) for layer in layers]
    packed = [blob("layer.v1.tar+gzip", gzip.compress(layer, 1)) for layer in plain]
    images = [
        blob(
            "manifest.v1+json",
            {"config": blob("config.v1+json", config_of(plain, config, cpu)), "layers": packed},
            platform={"os": "linux", "architecture": cpu},
        )
        for cpu in ("s390x", ARCHITECTURE)
    ]
    index = {"schemaVersion": 2, "manifests": [blob("index.v1+json", {"manifests": images})]}
    return files | {"index.json": json.dumps(index)}


@contextmanager
def registry(layout):
    """Serve an OCI layout over plain HTTP, under the tag `latest` of every name. Gives HOST:PORT."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            wanted = self.path.rpartition("/")[2].replace(
                "latest", json.loads(layout["index.json"])["manifests"][0]["digest"]
            )
            content = layout.get("blobs/" + wanted.replace(":", "/"), b"")
            self.send_response(200 if content or self.path == "/v2/" else 404)
            if content and "/manifests/" in self.path:
                self.send_header("Content-Type", json.loads(content)["mediaType"])
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
