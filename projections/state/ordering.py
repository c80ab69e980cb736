"""The order in which facts are listed, in Python and as keys for a B-tree.

Facts are ordered by subject, predicate, the start of their first period, text and id. Strings are
compared by code point.
"""

from collections.abc import Iterable
from datetime import datetime

from ...ledger.base.times import BEGINNING, TICK
from ...ledger.model.results import Claim, Fact

Place = tuple[str, str, datetime, str, str]

_KEY_BYTES = 2_000  # A B-tree entry ends at 2,704 bytes.
# The text matters only among facts that agree in all that comes before it, so a key has less of it.
_TEXT_BYTES = 200


def place_of(fact: Fact) -> Place:
    """Return the values by which a fact is ordered."""
    return fact.subject or "", fact.predicate or "", _start(fact), fact.text, fact.id


def in_order(facts: Iterable[Fact]) -> list[Fact]:
    return sorted(facts, key=place_of)


def sort_key(claim: Claim, start: datetime) -> str:
    """Encode the beginning of a fact's place as bytes, in hex, that sort as the places do.

    A key is cut to a bounded length. So a smaller key always means an earlier place, but facts
    with equal keys have to be read and compared in full.
    """
    instant = ((start - BEGINNING) // TICK).to_bytes(8)
    text = _encode(claim.text)[:_TEXT_BYTES]
    return (_names(claim.subject or "", claim.predicate or "") + instant + text)[:_KEY_BYTES].hex()


def sort_key_of(fact: Fact) -> str:
    return sort_key(fact, _start(fact))


def key_range(subject: str | None, predicate: str | None, start: str | None) -> tuple[str, str]:
    """Return the half-open range that has the keys of all facts with this subject and predicate.

    None stands for any. A predicate narrows the range only together with a subject. In place of a
    subject, `start` is how the subject begins.
    """
    names = () if subject is None else (subject,) if predicate is None else (subject, predicate)
    prefix = (_names(*names) or _encode(start or ""))[:_KEY_BYTES].hex()
    return prefix, prefix + "ff"  # Neither a name nor an instant starts with that byte.


def _start(fact: Fact) -> datetime:
    return (fact.periods[0].valid_from if fact.periods else None) or BEGINNING


def _names(*names: str) -> bytes:
    """End each name with NUL, which no name has, so that it sorts before any longer name."""
    return b"".join(_encode(name) + b"\0" for name in names)


def _encode(text: str) -> bytes:
    """UTF-8 sorts as code points do."""
    return text[:_KEY_BYTES].encode(errors="surrogatepass")
