"""envd's filesystem service and its /files routes."""

import ctypes
import os
import re
import select
import shutil
import stat
import struct
from contextlib import contextmanager
from datetime import UTC, datetime

from harness.mock import BLOCK, Refusal, Reply, route

from mocks.connect import USERS, ConnectError, streaming, unary

INOTIFY_EVENTS = {0x180: "CREATE", 0x2: "WRITE", 0x600: "REMOVE", 0x840: "RENAME", 0x4: "CHMOD"}


@contextmanager
def go_errors(doing):
    try:
        yield
    except OSError as error:
        code = "not_found" if isinstance(error, FileNotFoundError) else "internal"
        raise ConnectError(code, f"error {doing}: {error.filename}: {error.strerror.lower()}") from None


def describe(path):
    """Zero is left out, and a 64-bit number is a string."""
    own = path.lstat()
    mode = path.stat().st_mode if path.exists() else 0
    entry = {
        "name": path.name or "/",
        "type": {stat.S_IFREG: "FILE_TYPE_FILE", stat.S_IFDIR: "FILE_TYPE_DIRECTORY"}.get(stat.S_IFMT(mode)),
        "path": str(path),
        "size": own.st_size and str(own.st_size),
        "mode": mode & 0o777,
        "permissions": stat.filemode(own.st_mode),
        "owner": "user",
        "group": "user",
        "modifiedTime": datetime.fromtimestamp(own.st_mtime, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "symlinkTarget": path.is_symlink() and str(path.resolve()),
    }
    return {key: value for key, value in entry.items() if value}


def walk(folder, depth):
    for path in sorted(folder.iterdir()):
        yield describe(path)
        if depth > 1 and path.is_dir() and not path.is_symlink():
            yield from walk(path, depth - 1)


def make_folders(path):
    if blocker := next((each for each in [path, *path.parents] if each.is_file()), None):
        raise ConnectError("internal", f"error ensuring directories: path is a file: {blocker}")
    path.mkdir(parents=True, exist_ok=True)


def form_content(request):
    """The blocks of a form's one part."""
    end, pending = b"\r\n--" + request.headers.get_boundary().encode() + b"--", b""
    while b"\r\n\r\n" not in pending:
        pending += next(request.blocks)
    head, _, pending = pending.partition(b"\r\n\r\n")
    assert re.search(rb'(?i)Content-Disposition: form-data; name="file"', head)
    for block in request.blocks:
        pending += block
        yield pending[: -2 * len(end)]
        pending = pending[-2 * len(end) :]
    yield pending[: pending.rindex(end)]


class FileService:
    def path(self, request, text):
        self.user(request.user)
        return self.machine.resolve(text)

    def folder(self, request, message):
        path = self.path(request, message["path"])
        with go_errors("resolving the path"):
            if not stat.S_ISDIR(path.stat().st_mode):
                raise ConnectError("invalid_argument", f"path is not a directory: {path}")
        return path

    @unary("/filesystem.Filesystem/Stat")
    def stat(self, request, message):
        with go_errors("getting file info"):
            return {"entry": describe(self.path(request, message["path"]))}

    @unary("/filesystem.Filesystem/ListDir")
    def list_folder(self, request, message):
        entries = list(walk(self.folder(request, message), message.get("depth", 1)))
        return entries and {"entries": entries}

    @unary("/filesystem.Filesystem/MakeDir")
    def make_folder(self, request, message):
        path = self.path(request, message["path"])
        if path.is_dir():
            raise ConnectError("already_exists", f"directory already exists: {path}")
        if path.exists():
            raise ConnectError("invalid_argument", f"path already exists but it is not a directory: {path}")
        make_folders(path)
        return {"entry": describe(path)}

    @unary("/filesystem.Filesystem/Move")
    def move(self, request, message):
        destination = self.path(request, message["destination"])
        make_folders(destination.parent)
        with go_errors("renaming"):
            return {"entry": describe(self.path(request, message["source"]).rename(destination))}

    @unary("/filesystem.Filesystem/Remove")
    def remove(self, request, message):
        path = self.path(request, message["path"])
        if not path.is_relative_to(self.machine.root):
            raise ConnectError("internal", "the mock removes nothing outside the home: permission denied")
        with go_errors("removing file or directory"):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)

    @streaming("/filesystem.Filesystem/WatchDir")
    def watch(self, request, message):
        top, libc = self.folder(request, message), ctypes.CDLL(None)
        with open(libc.inotify_init1(os.O_CLOEXEC), "rb", buffering=0) as events:
            folders = [top, *(top.rglob("*/") if message.get("recursive") else [])]
            watched = {
                libc.inotify_add_watch(events.fileno(), bytes(each), sum(INOTIFY_EVENTS)): each for each in folders
            }
            yield {"start": {}}
            while not request.has_left():
                data = events.read(BLOCK) if select.select([events], [], [], 0.05)[0] else b""
                while data:
                    watch, mask, _, size = struct.unpack_from("iIII", data)
                    name, data = data[16 : 16 + size].rstrip(b"\0").decode(), data[16 + size :]
                    for kind in (kind for bits, kind in INOTIFY_EVENTS.items() if mask & bits):
                        relative = str((watched[watch] / name).relative_to(top))
                        yield {"filesystem": {"name": relative, "type": f"EVENT_TYPE_{kind}"}}

    def queried_path(self, request):
        user = request.query.get("username") or self.default_user
        if user not in USERS:
            raise Refusal(401 if user else 400, f"error looking up user '{user}'")
        path = self.machine.resolve(request.query["path"])
        if path.is_dir():
            raise Refusal(400, f"path '{path}' is a directory")
        return path

    @route("GET", "/files")
    def download(self, request):
        def blocks():
            with file:
                while block := file.read(BLOCK):
                    if self.machine.stopped:
                        raise ConnectionError("the sandbox has gone")
                    yield block

        if not (path := self.queried_path(request)).exists():
            raise Refusal(404, f"path '{path}' does not exist")
        file = path.open("rb")
        return Reply(200, blocks(), {"Content-Length": os.fstat(file.fileno()).st_size})

    @route("POST", "/files")
    def upload(self, request):
        """In place, so a broken upload spoils the file."""
        path, kind = self.queried_path(request), request.headers.get_content_type()
        is_raw = kind == "application/octet-stream" and self.version >= (0, 5, 7)
        if not is_raw and kind != "multipart/form-data":
            raise Refusal(400, f"unsupported content type: {kind}")
        try:
            make_folders(path.parent)
        except ConnectError as error:
            raise Refusal(500, error.body["message"]) from None
        with path.open("wb") as file:
            file.writelines(request.blocks if is_raw else form_content(request))
        return [{"name": path.name, "path": str(path), "type": "file"}]
