"""doc/examples/hundred-tasks.sh, on the provider that abx.env names."""

from pathlib import Path

SCRIPT = Path(__file__).parents[3] / "doc/examples/hundred-tasks.sh"


def run_tasks(abx, count):
    output, errors = abx.spawn([SCRIPT, count], text=True).communicate()
    assert output == f"{count} of {count} tasks gave the right result\n", errors
