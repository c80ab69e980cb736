"""Putting claims, periods and commits into words for a terminal, a note or a model.

The Git export has its own frozen wording, in `projections/git/format/wording.py`, so this module
can be reworded without making old exports fail verification.
"""

import json
from collections.abc import Sequence
from typing import Any

from ..base.display import as_text
from ..base.times import format_short
from .conversations import is_message
from .custody import custody_act
from .ids import is_id
from .mem0_memories import is_mem0_memory
from .results import Claim, Commit, Period, triple_text


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as `1 fact` or `1,200 facts`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clip(text: str, limit: int) -> str:
    """Cut `text` to at most `limit` characters, ending in an ellipsis if anything was cut."""
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def object_text(value: Any) -> str:
    """Return an object as text. A string is quoted only if it could be taken for something else."""
    if isinstance(value, str) and value and value == value.strip() and value[0] != "“":
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            return value
    return json.dumps(value, ensure_ascii=False)


def own_text(claim: Claim) -> str | None:
    """Return the text of a claim, or None if the text was only generated from its triple."""
    generated = triple_text(claim.subject, claim.predicate, claim.object)
    return None if claim.text == generated else claim.text


def said_in_words(claim: Claim) -> bool:
    """Return whether a claim's content is its text, rather than its object."""
    return claim.object is None or is_message(claim)


def line_text(claim: Claim, part: str | None = None) -> str:
    """Return a claim's text or a `part` of it, with the subject in front unless that names it."""
    text = part or claim.text
    unnamed = claim.subject and (is_message(claim) or claim.subject not in text)
    return f"{claim.subject}: {text}" if unnamed and not is_mem0_memory(claim) else text


def value_text(claim: Claim) -> str:
    """Return what sets a claim apart within its slot: its object, or its text in quotes."""
    if claim.erased:
        return claim.text
    return f"“{claim.text}”" if said_in_words(claim) else object_text(claim.object)


def arrow(claim: Claim, value: str | None = None) -> str:
    """Return a claim as `Alice --MANAGES--> Dana`, leaving out the parts that it lacks.

    `value`, if given, is shown in place of the claim's own value.
    """
    if is_message(claim):
        return f"{claim.subject} said {value or value_text(claim)}"
    if is_mem0_memory(claim):  # Its id is in its metadata too.
        return value or value_text(claim)
    link = f"--{claim.predicate}-->" if claim.predicate else "-->" if claim.subject else None
    return " ".join(filter(None, [claim.subject, link, value or value_text(claim)]))


def one_line(claim: Claim) -> str:
    """Return a claim on one short line, for a note or an error message."""
    return clip(" ".join(arrow(claim).split()), 80)


def details(claim: Claim) -> list[str]:
    """Return a phrase for each of the type, confidence and metadata that a claim has."""
    given = {"type": claim.type, "confidence": claim.confidence, "metadata": claim.metadata or None}
    return [f"{name} {as_text(value)}" for name, value in given.items() if value is not None]


def period_text(period: Period) -> str:
    """Return a period in words, such as `from 2024-01-01 to 2024-06-01`."""
    start, end = period
    if start and end:
        return f"from {format_short(start)} to {format_short(end)}"
    if start:
        return f"from {format_short(start)}"
    return f"until {format_short(end)}" if end else "at all times"


def periods_text(periods: Sequence[Period], most: int = 3) -> str:
    """Return the latest `most` periods in words, and say how many came before them."""
    shown = ", ".join(map(period_text, periods[-most:]))
    earlier = len(periods) - most
    return f"{shown} (and {count(earlier, 'earlier period')})" if earlier > 0 else shown


def erased_text(ids: Sequence[str]) -> str:
    """Say how many facts and how many other texts an erasure's `ids` stand for."""
    claims = sum(map(is_id, ids))
    return f"{count(claims, 'fact')} and {count(len(ids) - claims, 'other text')}"


def act(commit: Commit) -> str | None:
    """Say what a commit does besides its writes, such as `reverts #4, #7..#9`, or return None."""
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
        *(f"aliases {clip(', '.join(a.others), 80)} to {a.name}" for a in commit.aliases[:3]),
        len(commit.aliases) > 3 and f"makes {len(commit.aliases) - 3:,} more aliases",
        "extracts" in basis and not commit.writes and f"finds no facts in #{basis['extracts']}",
        custody_act(basis),
        commit.erases and f"erases {erased_text(commit.erases)}",
        commit.closes and f"closes the branch as {commit.closes}",
    ]
    return ", and ".join(said for said in acts if said) or None
