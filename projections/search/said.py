"""Looking up what was said in ranges of time, in the confirmations of a branch's keyword builds.

These look-ups ignore reverts, so they only narrow. The check of each candidate decides.
"""

from collections.abc import Sequence
from typing import Any

from ...ledger.db.session import Session
from ...ledger.model.english.time_mentions import Range
from ..base import BUILT
from .metadata_index import MOST_DOCUMENTS

_SAID_IN_RANGE = """(
    SELECT fact FROM everwas.{}
    WHERE scope = %(scope)s AND build = layer.id AND said_at >= r.start AND said_at < r.stop
      AND seq <= layer.upto
    ORDER BY said_at LIMIT %(most)s)"""
_FROM_SAID_IN_RANGES = f"""
FROM unnest(%(froms)s::timestamptz[], %(tos)s::timestamptz[]) WITH ORDINALITY r (start, stop, n),
     unnest(%(words)s::integer[], %(ends)s::bigint[]) layer (id, upto),
     LATERAL ({" UNION ALL ".join(map(_SAID_IN_RANGE.format, ("documents", "confirmations")))}) said
"""
_SELECT_FIRST_RANGE = f"SELECT min(n) {_FROM_SAID_IN_RANGES}"
# A fact that has no document in this layer still gives a row, so that the rows can be counted.
_SELECT_DOCUMENTS = f"""
SELECT count(*), array_agg(doc) FILTER (WHERE doc IS NOT NULL) {_FROM_SAID_IN_RANGES}
LEFT JOIN LATERAL (
    SELECT doc FROM everwas.documents WHERE {BUILT} AND fact = said.fact ORDER BY seq OFFSET 0
) d ON true
"""


def documents_said_in(
    session: Session, params: dict[str, Any], ranges: Sequence[Range]
) -> set[int] | None:
    """Return a build's documents whose facts were said in `ranges`, or None if they are many."""
    most = MOST_DOCUMENTS // 4
    [(count, docs)] = session.rows(_SELECT_DOCUMENTS, params | _bounds(ranges) | {"most": most})
    return {doc for doc in docs or () if doc <= params["known"]} if count < most else None


def first_with_a_write(
    session: Session, params: dict[str, Any], ranges: Sequence[Range]
) -> Range | None:
    """Pick the first of `ranges` in which anything was said."""
    place = session.value(_SELECT_FIRST_RANGE, params | _bounds(ranges) | {"most": 1})
    return ranges[place - 1] if place else None


def overlap(some: Sequence[Range], others: Sequence[Range]) -> list[Range]:
    """Return the time that is in both lists of ranges."""
    pairs = ((max(a[0], b[0]), min(a[1], b[1])) for a in some for b in others)
    return [(start, stop) for start, stop in pairs if start < stop]


def multirange(ranges: Sequence[Range]) -> str:
    """Spell ranges as a `tstzmultirange`."""
    return "{" + ",".join(f"[{a.isoformat()},{b.isoformat()})" for a, b in ranges if a < b) + "}"


def _bounds(ranges: Sequence[Range]) -> dict[str, Any]:
    return {"froms": [start for start, _ in ranges], "tos": [stop for _, stop in ranges]}
