"""The words of an export's Markdown and Git commit messages. They are stored format: never reword.

`verify` renders the pages again and compares them byte for byte, so any change here makes earlier
exports fail. That is why this module shares no wording with the terminal, which is free to change.
A new format may add words only for what no earlier format can hold.
"""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from ....ledger.model.ids import is_id
from ....ledger.model.results import Claim, Commit, Period

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PERIODS_SHOWN = 3
_REVERTS_SHOWN = 6


def one_line(text: str) -> str:
    """`text` with line breaks, controls and direction marks spelled as backslash escapes."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def json_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def time_text(moment: datetime) -> str:
    """A UTC instant to the second, or only its date at midnight."""
    return moment.isoformat(" ", "seconds")[:19].removesuffix(" 00:00:00")


def period_text(period: Period) -> str:
    start, end = (bound and time_text(bound) for bound in period)
    if start and end:
        return f"from {start} to {end}"
    return f"from {start}" if start else f"until {end}" if end else "at all times"


def periods_text(periods: Sequence[Period]) -> str:
    """The latest few periods, and how many came before them."""
    shown = ", ".join(map(period_text, periods[-_PERIODS_SHOWN:]))
    earlier = len(periods) - _PERIODS_SHOWN
    return f"{shown} (and {count(earlier, 'earlier period')})" if earlier > 0 else shown


def shown_as_message(claim: Claim) -> bool:
    """Whether the claim's subject is a speaker, and its object a place in a conversation."""
    place = claim.object
    shaped = isinstance(place, dict) and place.keys() == {"conversation", "turn", "role"}
    return shaped and claim.predicate is None and claim.subject is not None


def shown_by_text(claim: Claim) -> bool:
    """Whether the claim's line shows its text in place of an object."""
    return claim.object is None or shown_as_message(claim)


def value_text(claim: Claim) -> str:
    """The claim's text in curly quotes, or its object.

    A string object has JSON's quotes only if it would otherwise be read back as something else.
    """
    if claim.erased:
        return "[erased]"
    if shown_by_text(claim):
        return f"“{claim.text}”"
    value = claim.object
    if isinstance(value, str) and value and value == value.strip() and value[0] != "“":
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            return value
    return json.dumps(value, ensure_ascii=False)


def added_text(claim: Claim) -> str | None:
    """The text that follows the claim's object, unless that text only repeats the triple."""
    if shown_by_text(claim):
        return None
    triple = filter(None, [claim.subject, claim.predicate, json_text(claim.object)])
    return None if claim.text == " ".join(triple) else claim.text


def details(claim: Claim) -> list[str]:
    given = {"type": claim.type, "confidence": claim.confidence, "metadata": claim.metadata or None}
    return [f"{name} {json_text(value)}" for name, value in given.items() if value is not None]


def arrow(claim: Claim, *, whole_slot: bool) -> str:
    """`Alice --MANAGES--> Dana`, with as much of that as the claim has."""
    value = "*" if whole_slot else value_text(claim)
    if shown_as_message(claim):
        return f"{claim.subject} said {value}"
    link = f"--{claim.predicate}-->" if claim.predicate else "-->" if claim.subject else None
    return " ".join(filter(None, [claim.subject, link, value]))


def action(commit: Commit) -> str | None:
    """What a commit does besides its writes, such as `reverts #4, #7..#9`."""
    basis = commit.basis or {}
    facts = sum(map(is_id, commit.erases))
    others = len(commit.erases) - facts
    actions = [
        commit.merges and f"merges {commit.merges}",
        _reverted(commit),
        "declares" in basis and f"declares {basis['declares']['name']}",
        "extracts" in basis and not commit.writes and f"finds no facts in #{basis['extracts']}",
        commit.erases and f"erases {count(facts, 'fact')} and {count(others, 'other text')}",
        commit.closes and f"closes the branch as {commit.closes}",
    ]
    return ", and ".join(said for said in actions if said) or None


def _reverted(commit: Commit) -> str | None:
    runs: list[list[int]] = []
    for seq in commit.reverts:
        if runs and runs[-1][-1] == seq - 1:
            runs[-1][1:] = [seq]
        else:
            runs.append([seq])
    undone = ["..".join(f"#{seq}" for seq in run) for run in runs]
    undone += (f"part of #{seq}" for seq in dict.fromkeys(seq for seq, _ in commit.drops))
    more = f" and {len(undone) - _REVERTS_SHOWN:,} more" if len(undone) > _REVERTS_SHOWN else ""
    return f"reverts {', '.join(undone[:_REVERTS_SHOWN])}{more}" if undone else None
