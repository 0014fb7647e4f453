"""The shells' completion."""

import os
from pathlib import Path

import pytest
from harness import procs

SCRIPTS = Path(__file__).parents[2] / "cli/completion"


@pytest.mark.parametrize(
    ("words", "offers"),
    [
        ("sandbox ex", "exec"),
        ("--provider sandbox provider engine st", "status stop"),
        ("run --dow", "--download"),
        ("run --upload ''", ""),
        ("run -- --t", ""),
    ],
)
def test_bash(abx, words, offers):
    (abx.home / "abx").symlink_to(abx.program)
    line = f'. "$0"; COMP_WORDS=(abx {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))'
    line += "; _abx '~/abx'; echo ${COMPREPLY[*]}"
    assert abx.spawn(["bash", "-c", line, SCRIPTS / "abx"], text=True).communicate() == (offers + "\n", "")


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("abx sandbox ex\t", "<abx sandbox exec >"),
        ("~/abx 'sandbox' ex\t", "<~/abx 'sandbox' exec >"),
        ("abx --provider sandbox provider engine sto\t", "engine stop >"),
        ("abx run --dow\t", "<abx run --download >"),
        ("abx run --upload a-f\t", "<abx run --upload a-file >"),
        ("abx provider engine st\t", "stop    -- Stop the"),
    ],
)
def test_zsh(abx, typed, shown):
    (abx.work / "a-file").touch()
    (abx.home / "abx").symlink_to(abx.program)
    (abx.home / ".zshrc").write_text(f"""
        fpath=({SCRIPTS} $fpath); autoload compinit; compinit -u -D
        show() {{ print "<$BUFFER>done" }}; zle -N show; bindkey ^T show""")
    screen, terminal = os.openpty()
    abx.spawn(["setsid", "--ctty", "zsh", "-d"], {"TERM": "vt100"}, stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    with open(screen, "r+b", buffering=0) as link:
        seen = bytearray()
        procs.until(lambda: seen.extend(link.read(4096)) or b"\x1b[?2004h" in seen)  # the line editor has begun
        link.write(f"{typed}\x14".encode())
        procs.until(lambda: seen.extend(link.read(4096)) or b">done" in seen)
    assert shown in seen.decode()
