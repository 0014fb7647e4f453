"""The shell layer's scripts under BusyBox, whose shell prefers its own tools. The mocks run them with GNU's."""

import re
import subprocess
from pathlib import Path

import pytest

PLUGINS = Path(__file__).resolve().parents[2] / "plugins"
FILES, JOB = PLUGINS.parent / "epp/shell_verbs.sh", PLUGINS / "daytona/job.sh"


def test_busybox_lists_files_and_symlinks(clients, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to("file")
    listing = subprocess.run(["busybox", "sh", FILES, "walk", tmp_path, "1"], capture_output=True, check=True).stdout
    assert b":./file//\n" in listing and b":./link//\n" in listing


@pytest.mark.parametrize("shell", [["busybox", "sh"], ["bash", "--posix"]])
def test_a_job_on_daytona_is_cut_within_a_line_and_resumed(clients, tmp_path, shell):
    def run(*argv):
        return subprocess.run(argv, cwd=tmp_path, capture_output=True, check=True, timeout=60)

    job = "exec 2>&-; printf 'one\\nha'; until [ -e go ]; do sleep 0.02; done; echo lf"
    first = run(*shell, JOB, "begin", "STOP", "sh", "-c", job).stdout
    (tmp_path / "go").touch()
    text, holder = re.search(rb"(?s)(.*\x01\w*)STOP(\d+)\n", re.sub(rb"\x02.*\n", b"", first)).groups()
    rest = run("sh", "-c", '"$@" 3>&1 4>&2', "sh", *shell, JOB, "resume", holder, "0").stdout
    assert text.replace(b"\1", b"") + rest == b"one\nhalf\n"
