"""Figures and their targets, as Markdown tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Target(NamedTuple):
    words: str
    met_by: Callable[[float], bool]


def at_least(bound: float) -> Target:
    return Target(f"at least {bound:g}", lambda figure: figure >= bound)


def at_most(bound: float) -> Target:
    return Target(f"at most {bound:g}", lambda figure: figure <= bound)


def over(bound: float) -> Target:
    return Target(f"over {bound:g}", lambda figure: figure > bound)


def under(bound: float) -> Target:
    return Target(f"under {bound:g}", lambda figure: figure < bound)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def rate(seconds_each: float) -> str:
    return f"{1 / seconds_each:,.0f}/s"


def markdown(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rows = [headings, ["---"] * len(headings), *lines]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) + "\n"


class Line(NamedTuple):
    name: str
    median: str
    ratio: str
    target: str
    result: str


@dataclass
class Table:
    title: str
    note: str = ""
    heading: str = "Median"
    lines: list[Line] = field(default_factory=list)
    losses: list[tuple[str, str, str]] = field(default_factory=list)

    def add(
        self,
        name: str,
        median: str,
        ratio: float | None = None,
        of: str = "",
        target: Target | None = None,
    ) -> None:
        """A line, whose `target` is for its `ratio`."""
        shown = "" if ratio is None else f"{ratio:.2f} {of}".strip()
        if target and ratio is not None:
            self.judge(name, median, target.words, target.met_by(ratio), shown)
        else:
            self.lines.append(Line(name, median, shown, "", ""))

    def judge(self, name: str, median: str, target: str, met: bool, ratio: str = "") -> None:
        self.lines.append(Line(name, median, ratio, target, "met" if met else "**missed**"))

    def compare(self, name: str, ours: float, peers: Mapping[str, float]) -> None:
        """Note each peer whose cost, in time or in bytes, is below ours."""
        for peer, theirs in peers.items():
            if theirs < ours:
                self.losses.append((name, peer, f"{ours / theirs:.2f}"))

    def __str__(self) -> str:
        table = markdown(["", self.heading, "Ratio", "Target", "Result"], self.lines)
        return "\n\n".join(filter(None, [f"## {self.title}", self.note, table]))


def summary(tables: list[Table]) -> str:
    judged = [(table.title, line) for table in tables for line in table.lines if line.result]
    missed = [
        (title, line.name, line.ratio or line.median, line.target)
        for title, line in judged
        if line.result != "met"
    ]
    parts = [f"## Targets\n\n{len(judged) - len(missed)} of {len(judged)} are met.\n"]
    if missed:
        parts.append(markdown(["Missed in", "By", "Figure", "Target"], missed))
    if losses := [(table.title, *loss) for table in tables for loss in table.losses]:
        parts.append("## Where everwas loses\n")
        parts.append(markdown(["Work", "Ours", "To", "Times its cost"], losses))
    return "\n".join(parts)
