"""The words of an export's Markdown and Git commit messages. They are stored format: never reword.

`verify` renders the pages again and compares them byte for byte, so any change here makes earlier
exports fail. That is why this module shares no wording with the terminal, which is free to change.
A new format may add words only for what no earlier format can hold.
"""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

from ....ledger.model.ids import is_id
from ....ledger.model.results import Claim, Commit, Period

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STARTS_OF_JSON = '"[{-0123456789tfnNI'  # The last two are for NaN and Infinity.
_PERIODS_SHOWN = 3
_REVERTS_SHOWN = 6


def one_line(text: str) -> str:
    """Replace line breaks, control characters and direction marks with backslash escapes."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def json_text(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def count(number: int, noun: str) -> str:
    """Format a number with its noun, as in `1 fact` or `1,200 facts`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clip(text: str, limit: int) -> str:
    """Shorten `text` to at most `limit` characters, ending in an ellipsis if it was cut."""
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


@lru_cache(maxsize=4096)
def time_text(moment: datetime) -> str:
    """Format a UTC instant to the second, or as a date alone if it is midnight."""
    return moment.isoformat(" ", "seconds")[:19].removesuffix(" 00:00:00")


def period_text(period: Period) -> str:
    """Format a period as `from A to B`, `from A`, `until B` or `at all times`."""
    start, end = (bound and time_text(bound) for bound in period)
    if start and end:
        return f"from {start} to {end}"
    return f"from {start}" if start else f"until {end}" if end else "at all times"


def periods_text(periods: Sequence[Period]) -> str:
    """Format the latest few periods, and say how many came before them."""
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
    """Format the claim's object or, if the claim is shown by its text, that text in curly quotes.

    A string object has JSON's quotes only if it would otherwise be read back as something else.
    """
    if claim.erased:
        return "[erased]"
    if shown_by_text(claim):
        return f"“{claim.text}”"
    value = claim.object
    if isinstance(value, str) and value and value == value.strip() and value[0] != "“":
        if value[0] not in _STARTS_OF_JSON:
            return value
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            return value
    return json.dumps(value, ensure_ascii=False)


def added_text(claim: Claim) -> str | None:
    """Return the text to show after the claim's object, or None if it would add nothing."""
    if shown_by_text(claim):
        return None
    triple = filter(None, [claim.subject, claim.predicate, json_text(claim.object)])
    return None if claim.text == " ".join(triple) else claim.text


def details(claim: Claim) -> list[str]:
    """Format the claim's type, confidence and metadata, leaving out those that it lacks."""
    given = {"type": claim.type, "confidence": claim.confidence, "metadata": claim.metadata or None}
    return [f"{name} {json_text(value)}" for name, value in given.items() if value is not None]


def arrow(claim: Claim, *, whole_slot: bool) -> str:
    """Format a claim as `Alice --MANAGES--> Dana`, leaving out the parts that it lacks."""
    value = "*" if whole_slot else value_text(claim)
    if shown_as_message(claim):
        return f"{claim.subject} said {value}"
    link = f"--{claim.predicate}-->" if claim.predicate else "-->" if claim.subject else None
    return " ".join(filter(None, [claim.subject, link, value]))


def action(commit: Commit) -> str | None:
    """Describe what a commit does besides its writes, as in `reverts #4, #7..#9`."""
    basis = commit.basis or {}
    facts = sum(map(is_id, commit.erases))
    others = len(commit.erases) - facts
    actions = [
        commit.merges and f"merges {commit.merges}",
        _reverted(commit),
        "declares" in basis and f"declares {basis['declares']['name']}",
        *(f"aliases {', '.join(each.others)} to {each.name}" for each in commit.aliases),
        "extracts" in basis and not commit.writes and f"finds no facts in #{basis['extracts']}",
        "holds" in basis and f"places the hold {basis['holds']}",
        "releases" in basis and f"releases the hold {basis['releases']}",
        "retains" in basis and f"sets the retention in seconds to {json_text(basis['retains'])}",
        commit.erases and f"erases {count(facts, 'fact')} and {count(others, 'other text')}",
        commit.closes and f"closes the branch as {commit.closes}",
    ]
    return ", and ".join(phrase for phrase in actions if phrase) or None


def _reverted(commit: Commit) -> str | None:
    """Describe what a commit reverts, joining consecutive commits into ranges."""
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
