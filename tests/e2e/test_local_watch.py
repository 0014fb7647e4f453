"""files/watch on `local`."""

import pytest
from harness.client import fails
from harness.procs import until

pytestmark = pytest.mark.each_user
HOME = "/home/user/"


def events(box, watch):
    """What has happened so far, as (type, path) or (type, old path, path), without repeats in a row."""
    box.sh("mkdir w/.marker && rmdir w/.marker")
    seen = []
    for event in watch:
        assert isinstance(event["timestamp"], float)
        row = (event["type"], *(path.removeprefix(HOME) for path in (event["old_path"], event["path"]) if path))
        if row == ("deleted", "w/.marker"):
            return seen
        if row[-1] != "w/.marker" and row not in seen[-1:]:
            seen.append(row)
    raise AssertionError("the watch ended")


@pytest.fixture
def box(api):
    box = api.create()
    box.sh("mkdir w")
    return box


def test_each_kind_of_change_is_seen_from_the_headers_on(box):
    watch = box.watch("w")
    box.sh("echo 1 > w/a; mv w/a w/b; chmod 600 w/b; mv w/b out; mv out w/c; rm w/c")
    assert events(box, watch) == [
        ("created", "w/a"),
        ("modified", "w/a"),
        ("renamed", "w/a", "w/b"),
        ("modified", "w/b"),
        ("deleted", "w/b"),
        ("created", "w/c"),
        ("deleted", "w/c"),
    ]


def test_an_upload_is_one_event(box):
    watch = box.watch("w")
    box.write("w/a\u2028", b"1")
    box.write("w/a\u2028", b"2")
    assert events(box, watch) == [("created", "w/a\u2028"), ("modified", "w/a\u2028")]


def test_only_a_recursive_watch_goes_down(box):
    box.sh("mkdir w/old")
    flat, deep = box.watch("w"), box.watch("w", recursive="true")
    box.sh("mkdir w/old/a; mkdir -p w/x/y/z")
    assert set(events(box, deep)) == {("created", f"w/{path}") for path in ["old/a", "x", "x/y", "x/y/z"]}
    box.sh("mv w/x w/moved; mkdir w/moved/y/z/in; mv w/old gone; mkdir gone/a/out")
    assert events(box, deep) == [("renamed", "w/x", "w/moved"), ("created", "w/moved/y/z/in"), ("deleted", "w/old")]
    assert events(box, flat) == [("created", "w/x")]


def test_a_file_is_followed_through_replacement(box):
    box.write("w/a", b"1")
    watch = box.watch("w/a")
    box.sh("touch w/other")
    box.write("w/a", b"2")
    box.sh("rm w/a")
    assert [(event["type"], event["path"]) for event in (next(watch), next(watch))] == [
        ("modified", HOME + "w/a"),
        ("deleted", HOME + "w/a"),
    ]


def test_the_stream_ends_with_its_folder(box):
    watch = box.watch("w")
    box.sh("rmdir w")
    assert [(event["type"], event["path"]) for event in watch] == [("deleted", HOME + "w")]


def test_lost_events_are_an_error(box):
    watch = box.watch("w")
    flood = (
        "import os\n"
        "for _ in range(int(open('/proc/sys/fs/inotify/max_queued_events').read()) + 100000):\n"
        "    os.utime('w/a'); os.utime('w/b')"
    )
    box.sh(f'touch w/a w/b; python3 -c "{flood}"')
    with fails("E4000", "events were lost"):
        list(watch)


def test_a_client_that_leaves_ends_the_watcher(box):
    box.watch("w").close()
    until(lambda: box.sh("pgrep -c abx-guest") == "2\n")


def test_a_missing_path_is_404(box):
    with fails("E4001", "nothing", status=404):
        box.watch("nothing")


def test_a_symlink_is_followed(box):
    box.sh("touch w/a; ln -s w/a link")
    watch = box.watch("link")
    box.sh("echo 1 >> link")
    assert next(watch)["path"] == HOME + "w/a"
