"""The shell layer's scripts under BusyBox, whose shell prefers its own tools. The mocks run them with GNU's."""

import subprocess
from pathlib import Path

FILES = Path(__file__).resolve().parents[2] / "plugins/cloud/shell_files.sh"


def test_busybox_lists_files_and_symlinks(clients, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to("file")
    listing = subprocess.run(["busybox", "sh", FILES, "walk", tmp_path, "1"], capture_output=True, check=True).stdout
    assert b" ./file//\n" in listing and b" ./link//\n" in listing
