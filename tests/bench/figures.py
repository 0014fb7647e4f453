"""Taking medians fairly, and printing them as the table of doc/performance.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

Sample = TypeVar("Sample")
Unit = Callable[[float], str]

HEADER = "| Row | Work | abx | Peer | Peer's figure | Ratio | Target | Verdict |\n|---|---|--:|---|--:|--:|---|---|"


def interleave(
    rounds: int, ours: Callable[[], Sample], peer: Callable[[], Sample]
) -> tuple[list[Sample], list[Sample]]:
    """Take turns, and swap who goes first, so that drift in the machine's speed falls on both."""
    results: tuple[list[Sample], list[Sample]] = ([], [])
    turns = list(zip((ours, peer), results, strict=True))
    for _ in range(rounds):
        for measure, samples in turns:
            samples.append(measure())
        turns.reverse()
    return results


def medians(rounds: int, ours: Callable[[], list[float]], peer: Callable[[], list[float]]) -> tuple[float, float]:
    our_batches, peer_batches = interleave(rounds, ours, peer)
    return median(flatten(our_batches)), median(flatten(peer_batches))


def flatten(batches: Sequence[list[float]]) -> list[float]:
    return [sample for batch in batches for sample in batch]


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms"


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:.0f} µs"


def megabytes(count: float) -> str:
    return f"{count / 1e6:.2f} MB"


def megabytes_per_second(rate: float) -> str:
    return f"{rate / 1e6:,.0f} MB/s"


def per_second(rate: float) -> str:
    return f"{rate:,.0f}/s"


def verdict(shortfall: float) -> str:
    """shortfall is how many times worse than its target a figure is."""
    return "met" if shortfall <= 1 else f"missed by {shortfall:.2f}×"


@dataclass
class Ratio:
    """Our figure over a peer's, with a target on one side or none."""

    work: str
    peer_name: str
    unit: Unit
    ours: float
    peer: float
    target: float | None
    more_is_better: bool = False

    def cells(self) -> list[str]:
        ratio = self.ours / self.peer
        figures = [self.unit(self.ours), self.peer_name, self.unit(self.peer), f"{ratio:.3g}"]
        if self.target is None:
            return [self.work, *figures, "", ""]
        sign, shortfall = ("≥", self.target / ratio) if self.more_is_better else ("≤", ratio / self.target)
        return [self.work, *figures, f"{sign} {self.target:g}", verdict(shortfall)]


@dataclass
class Ceiling:
    """An amount of memory with a fixed limit and no peer."""

    work: str
    ours: float
    limit: float

    def cells(self) -> list[str]:
        target = f"≤ {self.limit / 1e6:g} MB"
        return [self.work, megabytes(self.ours), "", "", "", target, verdict(self.ours / self.limit)]


Figure = Ratio | Ceiling


def table_line(row: str, figure: Figure) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in [f"`{row}`", *figure.cells()]) + " |"
