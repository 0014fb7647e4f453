"""The file routes of a `local` sandbox."""

import random
import tarfile
import zlib
from datetime import datetime
from http.client import IncompleteRead
from io import BytesIO

import pytest
from harness import procs
from harness.client import fails
from harness.procs import MIB, until

pytestmark = pytest.mark.each_user


def tar_of(**files):
    data = BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o750
            archive.addfile(member, BytesIO(content))
    return data.getvalue()


def test_contents_and_names_round_trip(box):
    for path, content in ("empty", b""), ("/tmp/all", bytes(range(256))), ("new/a b/é+%20&#?\n'$(x)", b"odd"):
        box.write(path, content)
        with box.download(path) as response:
            assert (response.read(), response.headers["Content-Length"]) == (content, str(len(content)))
            assert response.headers["Content-Type"] == "application/octet-stream"
    assert box.sh("cat new/*/*; stat -c ' %U' new empty") == "odd user\n user\n"


def test_a_rewrite_truncates_keeps_the_mode_and_follows_a_link(box):
    box.write("run", b"a long first version", mode="750")
    box.sh("ln -s run link")
    box.write("link", iter([b"sho", b"rt"]))
    assert box.sh("cat run; stat -c ' %a' run; readlink link") == "short 750\nrun\n"


def test_a_file_with_no_stated_size_is_read_whole(box):
    assert box.read("/proc/version").decode() == box.sh("cat /proc/version") != ""


def test_info_and_list(box):
    box.sh("mkdir -p a/b/c; printf 123 > a/file; touch -d @1000000000 a/file; ln -s file a/link; ln -s .. a/b/up")
    info = box.get("/files/info", path="/home/user/a/file")
    assert (info["name"], info["path"], info["type"], info["size"]) == ("file", "/home/user/a/file", "file", 3)
    assert datetime.fromisoformat(info["modified"]).timestamp() == 1000000000
    assert (info["owner"], info["group"]) == ("user", "user")
    entries = {entry["name"]: entry for entry in box.get("/files/list", path="/home/user/a")["entries"]}
    assert entries["file"] == info
    assert (len(entries), entries["b"]["type"], entries["link"]["symlink_target"]) == (3, "directory", "file")
    assert box.names("a", depth=2) == box.names("a", depth=64) == ["b", "c", "file", "link", "up"]
    assert "usr" in [entry["name"] for entry in box.get("/files/list")["entries"]]


def test_a_long_listing_with_a_name_that_is_no_text(box):
    box.sh(r"mkdir many; cd many; seq 5000 | xargs touch; touch $(printf '\377')")
    assert box.names("many") == sorted([*map(str, range(1, 5001)), "\ufffd"])


def test_mkdir_move_and_remove(box):
    for _ in range(2):
        box.post("/files/mkdir", path="a/b")
    box.write("a/b/file", b"moved")
    box.post("/files/move", source="a/b", destination="/tmp/b")
    assert (box.exists("a/b"), box.read("/tmp/b/file")) == (False, b"moved")
    box.sh("ln -s /tmp/b a/link")
    box.delete("/files", path="a")
    assert (box.exists("a"), box.exists("/tmp/b/file")) == (False, True)


def test_errors_are_typed_and_name_the_path(box):
    box.sh("mkdir folder locked; touch file locked/file; chmod 0 locked; mkfifo pipe")
    for attempt in box.read, box.names, lambda path: box.get("/files/info", path=path):
        with fails("E4001", "absent", status=404):
            attempt("absent")
        with fails("E4002", "locked"):
            attempt("locked/file")
    with fails("E4001", "absent"):
        box.post("/files/move", source="absent", destination="b")
    with fails("E4002"):
        box.exists("locked/file")
    for path in "folder", "pipe", "/dev/zero":
        with fails("E4000", path):
            box.read(path)
    for path in "folder", "file/below":
        with fails(None, path):
            box.write(path, bytes(4 * MIB))


def test_a_file_past_512_mib_moves_in_constant_memory(abx, box):
    block, count = random.Random(1).randbytes(MIB), 513
    box.write("small", b"warm")
    before = {pid: procs.peak_memory(pid) for pid in abx.processes()}
    box.call("PUT", "/files/content", iter([block] * count), {"Content-Length": count * MIB}, path="large")
    with box.download("large") as response:
        procs.settled(lambda: procs.peak_memory(abx.engine_pid()))
        assert box.read("small") == b"warm"
        assert sum(response.read(MIB) == block for _ in range(count)) == count
        assert response.read() == b""
    for pid in filter(procs.alive, before):
        assert procs.peak_memory(pid) - before[pid] < 16 * MIB, procs.status(pid)["Name"]


@pytest.mark.parametrize("broken", ["client", "provider"])
def test_a_broken_upload_leaves_the_old_file(abx, box, broken):
    box.write("folder/file", b"old")
    with box.begin("PUT", "/files/content", {"Content-Length": 64 * MIB}, path="folder/file") as sock:
        sock.sendall(bytes(32 * MIB))  # more than the buffers hold, so some has reached the sandbox
        assert box.read("folder/file") == b"old"
        if broken == "provider":
            abx.kill_providers()
    until(lambda: box.names("folder") == ["file"])
    assert box.read("folder/file") == b"old"


@pytest.mark.parametrize("route", ["content", "archive"])
@pytest.mark.parametrize("cause", ["shrinks", "is killed"])
def test_a_broken_download_never_looks_complete(box, route, cause):
    box.sh("mkdir folder; truncate -s 200M folder/file")
    with box.download("folder/file" if route == "content" else "folder", route) as response:
        response.read(MIB)
        if cause == "shrinks":
            box.sh("truncate -s 0 folder/file")
        else:
            box.delete()
        with pytest.raises((IncompleteRead, ConnectionError)):
            response.read()


def test_an_archive_round_trips(box):
    files = {"a/b é": random.Random(3).randbytes(3 * MIB), "empty": b""}
    box.write("new/folder", tar_of(**files), "archive")
    assert box.sh("stat -c '%U %a' new/folder/empty") == "user 750\n"
    with tarfile.open(fileobj=BytesIO(box.read("new/folder", "archive"))) as archive:
        assert {member.name: archive.extractfile(member).read() for member in archive if member.isfile()} == files


def test_a_bad_archive_is_refused(box):
    whole = tar_of(file=bytes(5000))
    for data in tar_of(**{"../file": b""}), whole[:3000], zlib.compress(whole), b"text" * 500:
        with fails("ValueError", "archive", status=400):
            box.write("folder", data, "archive")
    assert not box.exists("file")
    assert not box.exists("folder/file")
    with fails("E4001"):
        box.read("absent", "archive")


def test_a_tilde_is_the_home(box):
    box.write("~/a/b", b"x")
    assert (box.sh("ls; cat a/b"), box.names("~")) == ("a\nx", ["a"])


def test_an_archive_that_stops_between_entries_is_refused(box):
    box.sh("mkdir t; echo 1 > t/a; echo 2 > t/b")
    with fails("ValueError", "end mark is missing"):
        box.write("copy", box.read("t", "archive")[:1024], "archive")
