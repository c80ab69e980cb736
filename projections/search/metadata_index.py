"""An index of the documents' metadata, so that a narrow filter need not test every fact.

Each value in a document's metadata is a term in the keyword projection's postings. The terms of one
path and type sort as their values do, so a comparison is a range of terms. Long texts are cut and
numbers are rounded, so the index only *narrows*: it gives every document that passes a filter, and
perhaps some more. The filter itself still decides.
"""

import hashlib
import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from ...ledger.base.canonical_json import canonical
from ...ledger.db.session import Session
from ...ledger.model.metadata_filters import ORDERINGS, Test
from ..base import BUILT
from ..state.filters import Filter
from .postings import KNOWN_POSTINGS, POSTING, documents_in

# No text gives rise to a term that starts like this. The bare prefix marks a document that has more
# values than are indexed, and so is never ruled out.
_PREFIX = "!m"
_MOST_TERMS = 100
_TEXT_CHARS = 64
_AFTER_ALL = chr(0x10FFFF) * (_TEXT_CHARS + 1)
MOST_DOCUMENTS = 20_000  # A range that has more is not worth using.

_SELECT_POSTINGS_IN_RANGES = f"""
SELECT (
    SELECT CASE WHEN coalesce(sum(octet_length(block)), 0) <= {MOST_DOCUMENTS * POSTING.size}
                THEN coalesce(string_agg(block, ''), '') END
    FROM (
        SELECT {KNOWN_POSTINGS} AS block FROM everwas.postings
        WHERE {BUILT} AND term BETWEEN r.low AND r.high AND doc <= %(known)s
          AND (strpos(term, r.part) > 0 OR length(term) >= length(r.low) + {_TEXT_CHARS})
        LIMIT {MOST_DOCUMENTS + 1}) found)
FROM unnest(%(lows)s::text[], %(highs)s::text[], %(parts)s::text[]) r (low, high, part)
"""

_Path = tuple[str | None, ...]  # None stands for any element of a list.


class _Range(NamedTuple):
    """The terms from `low` to `high`, inclusive, that have `part` in them or were cut short."""

    low: str
    high: str
    part: str = ""


class _Join(NamedTuple):
    """The documents that all of `parts` have, or with `union` any of them."""

    union: bool
    parts: list["_Range | _Join"]


_EVERYTHING = _Join(False, [])


def metadata_terms(metadata: Mapping[str, Any]) -> list[str]:
    """Return the terms under which a document with this metadata is indexed."""
    terms = list(islice(_terms((), metadata), _MOST_TERMS + 1))
    return terms if len(terms) <= _MOST_TERMS else [_PREFIX]


def documents_that_may_pass(
    session: Session, params: dict[str, Any], only: Filter
) -> list[int] | None:
    """Return some documents among which are all that pass, or None if the index cannot help.

    `params` name a keyword build, and the last document that is `known`.
    """
    wanted = _Join(False, [_equal((), only.where or {}), _plan(only.test)])
    if not (ranges := list(dict.fromkeys(_ranges(wanted)))):
        return None
    ranges.append(unindexed := _Range(_PREFIX, _PREFIX))
    columns = dict(
        zip(("lows", "highs", "parts"), map(list, zip(*ranges, strict=True)), strict=True)
    )
    rows = session.rows(_SELECT_POSTINGS_IN_RANGES, params | columns)
    lists = (None if packed is None else documents_in(bytes.fromhex(packed)) for (packed,) in rows)
    found = dict(zip(ranges, lists, strict=True))
    docs = _evaluate(_Join(True, [wanted, unindexed]), found)
    return None if docs is None or len(docs) > MOST_DOCUMENTS else sorted(docs)


def _terms(path: _Path, value: Any) -> Iterator[str]:
    if path:
        yield _term(path, value)
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _terms((*path, key), item)
    elif isinstance(value, list):
        for item in value:
            yield from _terms((*path, None), item)


@lru_cache(10_000)
def _start(path: _Path) -> str:
    return _PREFIX + hashlib.sha256(canonical(path).encode()).hexdigest()[:8]


def _term(path: _Path, value: Any) -> str:
    """A term is the path, a letter for the type, and for a scalar its value."""
    if isinstance(value, str):
        return f"{_start(path)}s{value[:_TEXT_CHARS]}"
    if value is None or isinstance(value, bool):
        return f"{_start(path)}c{canonical(value)}"
    if isinstance(value, int | float):
        return f"{_start(path)}n{_sortable(value)}"
    return f"{_start(path)}o"


def _sortable(number: float) -> str:
    """Spell a number so that the spellings sort as the numbers do. Close ones may be alike."""
    [bits] = struct.unpack(">Q", struct.pack(">d", float(max(-1e300, min(number, 1e300))) + 0.0))
    return f"{bits ^ (2**64 - 1 if bits >> 63 else 2**63):016x}"


def _equal(path: _Path, value: Any) -> _Join:
    """What equals `value`, or contains it, has all its terms."""
    terms = islice(_terms(path, value), _MOST_TERMS)
    return _Join(False, [_Range(term, term) for term in terms])


def _plan(test: Test | None) -> _Range | _Join:
    if test is None or test["op"] == "not":
        return _EVERYTHING
    op, operand = test["op"], test["value"]
    if op in ("and", "or"):
        return _Join(op == "or", [_plan(each) for each in operand])
    path = tuple(map(str, test.get("path", ())))
    texts = _term(path, "")
    if op == "eq":
        return _equal(path, operand)
    if op == "in":
        return _Join(True, [_equal(path, each) for each in operand])
    if op in ORDERINGS:
        bound, kind = _term(path, operand), _term(path, operand)[: len(texts)]
        return _Range(bound, kind + _AFTER_ALL) if op[0] == "g" else _Range(kind, bound)
    if op == "contains":
        within = [_Range(texts, texts + _AFTER_ALL, operand)] if isinstance(operand, str) else []
        return _Join(True, [_equal((*path, None), operand), *within])
    return _Range(_start(path), _start(path) + _AFTER_ALL)  # The key is present.


def _ranges(plan: _Range | _Join) -> Iterator[_Range]:
    if isinstance(plan, _Range):
        yield plan
    else:
        for part in plan.parts:
            yield from _ranges(part)


def _evaluate(plan: _Range | _Join, found: dict[_Range, list[int] | None]) -> set[int] | None:
    """None stands for all documents."""
    if isinstance(plan, _Range):
        return None if (docs := found[plan]) is None else set(docs)
    parts = [_evaluate(part, found) for part in plan.parts]
    known = [part for part in parts if part is not None]
    if plan.union:
        return set[int]().union(*known) if len(known) == len(parts) else None
    return set.intersection(*known) if known else None
