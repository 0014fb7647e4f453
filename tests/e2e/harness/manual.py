"""Reading the manual: its pages, their fenced blocks, and the comments that say how a block is run."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parents[3]
PAGES = [TOP / "README.md", *sorted(TOP.glob("doc/*.md"))]
FENCE = re.compile(r"^(?: *<!-- (?P<mark>[^\n]*) -->\n)? *```(?P<language>\w*)\n(?P<text>.*?)^ *```$", re.M | re.S)
MARK = re.compile(r"run with: (?P<scene>\w+)|not run: (?P<excuse>\S+ .*)|(?P<is_output>output)")
PROGRAMS = "sh", "python"
DATA = "toml", "json", "js", "ini", ""


@dataclass
class Block:
    """scene names what it runs against, or is None if it has an excuse. output is what the page says that it prints."""

    page: Path
    line: int
    language: str
    text: str
    scene: str | None
    excuse: str | None
    output: str | None = None

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def blocks_of(page):
    blocks, source = [], page.read_text()
    for fence in FENCE.finditer(source):
        line, text = source.count("\n", 0, fence.start("text")), textwrap.dedent(fence["text"])
        mark = MARK.fullmatch(fence["mark"] or "run with: project")
        assert mark, f"{page.name}:{line}: CONTRIBUTING.md lists the comments that may stand before a block"
        assert fence["language"] in PROGRAMS + DATA, f"{page.name}:{line}: no test knows this block's language"
        if mark["is_output"]:
            blocks[-1].output = text
        else:
            blocks.append(Block(page, line, fence["language"], text, mark["scene"], mark["excuse"]))
    return blocks


def prose_of(page):
    return FENCE.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def is_shown_as(shown, printed):
    """`...` stands for any text, and a pid or a message's id for any other."""
    pattern = ".*".join(map(re.escape, re.split(r"\s*\.\.\.\s*", shown.strip())))
    pattern = re.sub(r'(?<=epp\\ )\d+|(?<="pid":)\d+|(?<="id":)\d+', r"\\d+", pattern)
    return bool(re.fullmatch(pattern, printed.strip(), re.S))
