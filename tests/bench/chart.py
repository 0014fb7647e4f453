"""Usage: chart.py doc/performance.md >doc/performance.svg

Draws the row `peers` of the table in that page, so that the figures stand in one place.
"""

import math
import sys
from html import escape
from pathlib import Path

LEFT, DECADE, TOP, PITCH = 190, 140, 44, 26
DECADES = 1, 10, 100, 1000


def read_bars(page: str) -> dict[str, float]:
    """Milliseconds by name."""
    bars = {}
    for line in page.splitlines():
        cells = [cell.strip().replace("`", "") for cell in line.split("|")]
        if line.startswith("| `peers` |") and cells[3].endswith("ms") and not cells[2].startswith("A further"):
            bars["abx, over HTTP" if "HTTP" in cells[2] else "abx run"] = float(cells[3].split()[0])
            bars[cells[4]] = float(cells[5].split()[0])
    return dict(sorted(bars.items(), key=lambda bar: bar[1]))


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(bars: dict[str, float]) -> str:
    width, bottom = LEFT + DECADE * 3 + 90, TOP + PITCH * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 30}" font-family="sans-serif"'
        ' font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(12, 24, "One command in a new sandbox (logarithmic scale; shorter is better)"),
    ]
    for decade in DECADES:
        x = LEFT + DECADE * math.log10(decade)
        parts += [f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="#ddd"/>', text(x, bottom + 18, f"{decade} ms", "middle")]
    for index, (name, value) in enumerate(bars.items()):
        y, length = TOP + PITCH * index, DECADE * math.log10(value)
        colour = "#1f6feb" if name.startswith("abx") else "#9aa4af"
        parts.append(f'<rect x="{LEFT}" y="{y + 4}" width="{length:.0f}" height="18" fill="{colour}"/>')
        parts += [text(LEFT - 8, y + 18, name, "end"), text(LEFT + length + 6, y + 18, f"{value:.1f}")]
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    print(draw(read_bars(Path(sys.argv[1]).read_text())))
