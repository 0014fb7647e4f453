"""The package's AppArmor profile, from inside a booted tree with the user alice. `system` runs this."""

from pathlib import Path
from subprocess import PIPE, Popen

from under_systemd import abx, run

LABEL = "abx (unconfined)"


def test_the_profile_is_loaded_at_boot():
    assert LABEL in Path("/sys/kernel/security/apparmor/profiles").read_text().splitlines()
    run("apparmor_parser", "--replace", "--skip-cache", "/etc/apparmor.d/abx")


def test_it_covers_each_program_that_makes_a_user_namespace_and_takes_nothing_away():
    assert abx("alice", "run", "--", "cat", "/proc/self/attr/current") == LABEL
    for program, label in ("abx-layer", LABEL), ("abx-local", "unconfined"):
        with Popen([f"/usr/libexec/abx/providers/local/{program}"], stdin=PIPE, user="alice") as waiting:
            assert Path(f"/proc/{waiting.pid}/attr/current").read_text() == f"{label}\n"
