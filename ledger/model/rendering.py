"""How claims and periods are put into words for a terminal, a note or a model."""

import json
from collections.abc import Sequence
from typing import Any

from ..base.display import as_text
from ..base.times import format_short
from .conversations import is_message
from .ids import is_id
from .results import Claim, Commit, Period, triple_text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def object_text(value: Any) -> str:
    """An object as written, with quotes only on a string that would pass for something else."""
    if isinstance(value, str) and value and value == value.strip() and value[0] != "“":
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            return value
    return json.dumps(value, ensure_ascii=False)


def own_text(claim: Claim) -> str | None:
    """The text of a claim, unless it was only made from its triple."""
    made = triple_text(claim.subject, claim.predicate, claim.object)
    return None if claim.text == made else claim.text


def said_in_words(claim: Claim) -> bool:
    """Whether its text, not its object, is what it says."""
    return claim.object is None or is_message(claim)


def line_text(claim: Claim) -> str:
    """The text, with its subject in front unless it names that itself."""
    unnamed = claim.subject and (is_message(claim) or claim.subject not in claim.text)
    return f"{claim.subject}: {claim.text}" if unnamed else claim.text


def value_text(claim: Claim) -> str:
    """What sets a claim apart within its slot."""
    if claim.erased:
        return claim.text
    return f"“{claim.text}”" if said_in_words(claim) else object_text(claim.object)


def arrow(claim: Claim, value: str | None = None) -> str:
    """`Alice --MANAGES--> Dana`, with as much of that as the claim has."""
    if is_message(claim):
        return f"{claim.subject} said {value or value_text(claim)}"
    link = f"--{claim.predicate}-->" if claim.predicate else "-->" if claim.subject else None
    return " ".join(filter(None, [claim.subject, link, value or value_text(claim)]))


def one_line(claim: Claim) -> str:
    """A claim, cut short, for a note or an error."""
    return clip(" ".join(arrow(claim).split()), 80)


def details(claim: Claim) -> list[str]:
    given = {"type": claim.type, "confidence": claim.confidence, "metadata": claim.metadata or None}
    return [f"{name} {as_text(value)}" for name, value in given.items() if value is not None]


def period_text(period: Period) -> str:
    start, end = period
    if start and end:
        return f"from {format_short(start)} to {format_short(end)}"
    return (
        f"from {format_short(start)}"
        if start
        else f"until {format_short(end)}"
        if end
        else "at all times"
    )


def periods_text(periods: Sequence[Period], most: int = 3) -> str:
    """The latest few periods, and how many came before them."""
    shown = ", ".join(map(period_text, periods[-most:]))
    earlier = len(periods) - most
    return f"{shown} (and {count(earlier, 'earlier period')})" if earlier > 0 else shown


def erased_text(ids: Sequence[str]) -> str:
    claims = sum(map(is_id, ids))
    return f"{count(claims, 'fact')} and {count(len(ids) - claims, 'other text')}"


def act(commit: Commit) -> str | None:
    """What a commit does to other commits, such as `reverts #4, #7..#9`."""
    runs: list[list[int]] = []
    for seq in commit.reverts:
        if runs and runs[-1][-1] == seq - 1:
            runs[-1][1:] = [seq]
        else:
            runs.append([seq])
    undone = ["..".join(f"#{seq}" for seq in run) for run in runs]
    undone += (f"part of #{seq}" for seq in dict.fromkeys(seq for seq, _ in commit.drops))
    more = f" and {len(undone) - 6:,} more" if len(undone) > 6 else ""
    basis = commit.basis or {}
    acts = [
        commit.merges and f"merges {commit.merges}",
        undone and f"reverts {', '.join(undone[:6])}{more}",
        "declares" in basis and f"declares {basis['declares']['name']}",
        "extracts" in basis and not commit.writes and f"finds no facts in #{basis['extracts']}",
        commit.erases and f"erases {erased_text(commit.erases)}",
        commit.closes and f"closes the branch as {commit.closes}",
    ]
    return ", and ".join(said for said in acts if said) or None
