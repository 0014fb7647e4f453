"""A provider to start from. A sandbox is a folder, and commands run on this machine with no isolation."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import uuid
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from threading import Event, Thread

from epp import BLOCK, Call, Failure, Json, serve, with_plain_methods

# The working directory is the provider's data folder. State lives there, since this process may be restarted.
SANDBOXES = Path("sandboxes").resolve()
WATCHDOG = sys.argv[1]


def kill_marked(mark: str) -> None:
    """Kill each process that has this in its environment, which even a child in a new session inherits."""
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if mark.encode() in environment.read_bytes().split(b"\0"):
                os.kill(int(environment.parent.name), signal.SIGKILL)


def write_atomically(path: Path, blocks: Iterable[bytes], mode: int) -> None:
    draft = path.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            file.writelines(blocks)
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def save(record: Json, timeout: int) -> Json:
    record["expires_at"] = (datetime.now(UTC) + timedelta(seconds=timeout)).isoformat()
    write_atomically(SANDBOXES / record["sandbox_id"] / "record.json", [json.dumps(record).encode()], 0o600)
    write_atomically(SANDBOXES / record["sandbox_id"] / "expires_at", [record["expires_at"].encode()], 0o600)
    return record


def load(sandbox_id: str) -> Json:
    path = SANDBOXES / sandbox_id / "record.json"
    if not sandbox_id.isalnum() or not path.exists():
        raise Failure(-32002, f"the sandbox {sandbox_id} does not exist", "E2009")
    record: Json = json.loads(path.read_text())
    if datetime.fromisoformat(record["expires_at"]) < datetime.now(UTC):
        raise Failure(-32002, f"the sandbox {sandbox_id} expired", "E2009")
    return record


def locate(call: Call, key: str = "path") -> Path:
    """The sandbox's folder is both its root and its working directory."""
    root = SANDBOXES / str(load(call.params["sandbox_id"])["sandbox_id"]) / "root"
    return root / os.path.normpath("/" + str(call.params[key])).lstrip("/")


def create(call: Call) -> Json:
    for limit in "cpu", "memory", "disk", "gpu":
        if call.params.get(limit):
            raise Failure(-32003, f'this provider cannot honour "{limit}"')
    if call.params["template"] != "base":
        raise Failure(-32002, 'the only template is "base"', "E2001")
    record = {key: call.params[key] for key in ("template", "metadata", "envs")}
    record |= {"sandbox_id": uuid.uuid4().hex, "created_at": datetime.now(UTC).isoformat()}
    (SANDBOXES / record["sandbox_id"] / "root").mkdir(parents=True)
    save(record, call.params["timeout"])
    subprocess.run(["sh", WATCHDOG, record["sandbox_id"]], check=True)
    return record


def list_sandboxes(_call: Call) -> Json:
    records = []
    for folder in SANDBOXES.glob("*"):
        with suppress(Failure):
            records.append(load(folder.name))
    return {"sandboxes": sorted(records, key=lambda record: record["created_at"])}


def kill(call: Call) -> None:
    if call.params["sandbox_id"].isalnum():
        kill_marked(f"EXAMPLE_SANDBOX={call.params['sandbox_id']}")
        shutil.rmtree(SANDBOXES / call.params["sandbox_id"], ignore_errors=True)


def forward_output(call: Call, pipes: dict[int, str], exit_fd: int) -> None:
    """A command ends when its own process does: what is in its pipes then is the last of its output."""
    while exit_fd not in (ready := select.select([*pipes, exit_fd], [], [])[0]):
        for fd in ready:
            if data := os.read(fd, BLOCK):
                call.write(pipes[fd], data)
            else:
                del pipes[fd]
    for fd in select.select([*pipes], [], [], 0)[0]:
        call.write(pipes[fd], os.read(fd, BLOCK))


def run(call: Call) -> Json:
    params, record, run_id = call.params, load(call.params["sandbox_id"]), uuid.uuid4().hex
    if params.get("user") or params.get("stdin"):
        raise Failure(-32003, 'this provider cannot honour "user" or "stdin"')
    marks = {"EXAMPLE_SANDBOX": record["sandbox_id"], "EXAMPLE_RUN": run_id}
    process = subprocess.Popen(
        ["/bin/sh", "-c", 'exec "$@"', "sh", params["cmd"], *params["args"]],  # a missing program is then 127
        cwd=locate(call, "cwd"),
        env={"PATH": os.environ["PATH"], **record["envs"], **params["env"], **marks},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert process.stdout and process.stderr
    exit_fd, timed_out = os.pidfd_open(process.pid), Event()

    def enforce_timeout() -> None:
        try:
            process.wait(params["timeout"] or None)
        except subprocess.TimeoutExpired:
            timed_out.set()
            process.kill()
            kill_marked(f"EXAMPLE_RUN={run_id}")
            process.wait()

    Thread(target=enforce_timeout, daemon=True).start()
    try:
        call.open(pid=process.pid)
        forward_output(call, {process.stdout.fileno(): "out", process.stderr.fileno(): "err"}, exit_fd)
    finally:
        os.close(exit_fd)
        for pipe in process.stdout, process.stderr:  # a background job may write on, so someone must read
            with pipe:
                subprocess.run(["setsid", "-f", "cat"], stdin=pipe, stdout=subprocess.DEVNULL, check=True)
    if timed_out.is_set():
        raise Failure(-32000, "the command timed out", "E3001")
    return {"exit_code": status if (status := process.wait()) >= 0 else 128 - status}


def download(call: Call) -> None:
    with locate(call).open("rb") as file:
        call.open(size=os.fstat(file.fileno()).st_size)
        while data := file.read(BLOCK):
            call.write("out", data)


def upload(call: Call) -> None:
    path = locate(call)
    path.parent.mkdir(parents=True, exist_ok=True)
    call.open()
    write_atomically(path, call.read(), call.params.get("mode", path.stat().st_mode if path.exists() else 0o644))


def describe(path: Path, shown: str) -> Json:
    kind = "directory" if path.is_dir() else "file"
    return {"name": path.name, "path": shown, "type": kind, "size": path.lstat().st_size}


def list_files(call: Call) -> Json:
    return {
        "entries": [describe(path, os.path.join(call.params["path"], path.name)) for path in locate(call).iterdir()]
    }


def move(call: Call) -> None:
    locate(call, "source").replace(locate(call, "destination"))


def remove(call: Call) -> None:
    path = locate(call)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


OPERATIONS = ["sandbox.create", "sandbox.get", "sandbox.list", "sandbox.delete", "sandbox.timeout"]
OPERATIONS += ["exec.run", "exec.stream"]
OPERATIONS += ["files.read", "files.write", "files.list", "files.stat", "files.remove", "files.move"]
HANDSHAKE = {
    "protocol": "epp/1",
    "extensions": ["concurrent", "exec.pipe", "files.pipe"],
    "operation_contract_version": 1,
    "operations": {"cli": OPERATIONS, "python": OPERATIONS},
    "workflow_inputs": ["managed"],
    "startup_modes": ["exec", "none"],
}

serve(
    with_plain_methods(
        {
            "initialize": lambda _: HANDSHAKE,
            "shutdown": lambda _: None,
            "sandbox.create": create,
            "sandbox.get": lambda call: load(call.params["sandbox_id"]),
            "sandbox.list": list_sandboxes,
            "sandbox.kill": kill,
            "sandbox.set_timeout": lambda call: save(load(call.params["sandbox_id"]), call.params["timeout"]),
            "exec.pipe": run,
            "files.download": download,
            "files.upload": upload,
            "files.stat": lambda call: describe(locate(call), call.params["path"]),
            "files.list": list_files,
            "files.mkdir": lambda call: locate(call).mkdir(parents=True, exist_ok=True),
            "files.move": move,
            "files.remove": remove,
        }
    )
)
