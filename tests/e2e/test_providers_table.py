"""doc/providers.md agrees with the manifests of the built-in providers."""

import re
import tomllib
from pathlib import Path

PAGE = (Path(__file__).resolve().parents[2] / "doc/providers.md").read_text()
COLUMNS = {
    "Commands": {"sandbox.lifecycle", "exec.run", "exec.stream"},
    "Timeout": {"sandbox.timeout"},
    "Pause": {"sandbox.pause"},
    "Signals, stdin": {"process.manage", "process.feed"},
    "Attach": {"process.attach"},
    "Terminal": {"pty"},
    "Files": {"files.rw", "files.pipe", "files.archive"},
    "Watch": {"files.watch"},
    "Ports": {"ports.url"},
    "Code": {"code.default-context.execute"},
    "Contexts": {"code.execute", "code.context.create", "code.context.execute"},
    "Checkpoint, fork": {"checkpoints"},
    "Dockerfile": {"template.build"},
}


def table(heading):
    """The rows under a heading, each as its cells; the first is the header."""
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    return [[re.sub(r"^\[?`(.*)`(].*)?$", r"\1", cell.strip()) for cell in line[1:-1].split("|")] for line in lines]


def test_each_built_in_has_its_true_row_and_says_what_it_was_tested_against(prefix):
    wanted = [["Provider", *COLUMNS]]
    for path in sorted(prefix.glob("libexec/abx/providers/*/abx-provider.toml")):
        manifest = tomllib.loads(path.read_text())
        declared = {*manifest["features"]["supported"], *manifest.get("extensions", {}).get("supported", [])}
        wanted.append([path.parent.name, *("yes" if names <= declared else "" for names in COLUMNS.values())])
    assert sorted(table("Operations")) == sorted(wanted)
    assert {row[0] for row in wanted} <= {row[0] for row in table("Tested against")}
