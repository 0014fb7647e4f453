"""Schemathesis hooks: aim every request at things that exist, and at nothing outside the test's own sandboxes."""

import io
import os
import tarfile
from pathlib import Path

import schemathesis
from harness.client import Client

api = Client(Path.home() / ".abx/engine.json")
# The refusals to which abx-engine/1 itself gives a 5xx status: unsupported, permission denied and a closed stdin.
REFUSALS = {(501, "E8004"), (500, "E4002"), (500, "E3002")}
demo = api.using(provider="demo")
NOISE = "while echo > /tmp/noise; do sleep 0.02; done"


def small_tar():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("etc/empty"))
    return data.getvalue()


class Target:
    """A `local` sandbox with a file, a command and a code context, which one operation may wreck."""

    def __init__(self, operation):
        self.operation = operation
        for sandbox_id in api.ids(limit=1000):
            api.sandbox(sandbox_id).delete()
        self.api = demo if operation.path.endswith("/build") else api
        box = self.api.create()
        box.write("notes.txt", b"text")
        self.names = {"id": box.id, "provider": "demo", "command": "volumes.list"}
        if "{pid}" in operation.path or operation.path.endswith(("/processes", "/watch")):
            script = {"stream": "echo out; echo err >&2", "watch": NOISE}.get(operation.path.split("/")[-1])
            stream = box.stream(script or "exec cat > /dev/null", stdin=True, timeout=0)
            self.names["pid"] = stream.pid
            stream.close()
        if operation.path.endswith("{name}") and operation.method == "delete":
            kind = operation.path.split("/")[1]
            self.names["name"] = box.post(f"/{kind}", name="saved", replace=True)["name"]
        if "/contexts" in operation.path:
            self.names["context"] = box.post("/code/contexts", language="bash")["contextId"]


target = None


@schemathesis.serializer("application/x-tar")
def as_tar(context, value):
    """Half of the bodies are archives; a random string never is."""
    noise = getattr(value, "data", str(value).encode(errors="replace"))
    return small_tar() if len(noise) % 2 == 0 else noise


@schemathesis.check
def no_server_fault(context, response, case):
    if response.status_code >= 500:
        assert (response.status_code, response.json()["error"]["code"]) in REFUSALS, response.text


@schemathesis.hook
def before_call(context, case, kwargs):
    global target
    if target is None or target.operation is not case.operation:
        target = Target(case.operation)
    case.path_parameters = {name: target.names.get(name, value) for name, value in case.path_parameters.items()}
    # An archive of / or /proc meets a file that it cannot read, and then rightly breaks off.
    if case.path.endswith("/archive") and str((case.query or {}).get("path")).startswith("/"):
        case.query["path"] = "/home/user"
    # A connection could name a cloud, a network or a folder of the host.
    case.headers.pop("X-Abx-Connection", None)
    if target.api is demo:
        case.headers["X-Abx-Connection"] = demo.headers()["X-Abx-Connection"]
    if isinstance(case.body, dict):
        if isinstance(case.body.get("count"), int) and 3 < case.body["count"] <= 100:
            case.body["count"] = 3
        case.body.pop("connection", None)
        # Allowed a millisecond, a create rightly ends in E8022, but only some of the time.
        if isinstance(patience := case.body.get("request_timeout"), int | float) and 0 < patience < 30:
            case.body["request_timeout"] = 30


@schemathesis.hook
def after_call(context, case, response):
    global target
    with open(os.environ["FUZZ_LOG"], "a") as log:
        print(case.method, case.operation.path, response.status_code, file=log)
    if response.status_code == 404 and b"E2009" in response.content:
        target = None
