"""Taking erased facts out of a build of the keyword projection.

An erased document stays, blank, so that the later ones keep their numbers. Each of those has a
`total_length` that counted it, and correcting them all would keep writers waiting. So the erasure
only notes where they start, and `sum_lengths_again` follows it. Until then BM25's average length
still counts the erased texts.
"""

from itertools import accumulate
from typing import Any

from ...ledger.db.session import Session, array, is_in
from ...ledger.erasure.targets import Erasure
from ...ledger.store.heads import Head
from ..base import BUILT, Build
from . import postings

_DOCUMENTS_AT_ONCE = 5_000

_SELECT_DOCUMENTS = f"""
SELECT d.* FROM unnest(%(facts)s::uuid[]) gone, LATERAL (
    SELECT doc, terms FROM everwas.documents
    WHERE {BUILT} AND fact = gone ORDER BY seq OFFSET 0) d
"""
_SELECT_NUMBERS = f"SELECT doc FROM ({_SELECT_DOCUMENTS}) d"
_ERASE = [
    f"""UPDATE everwas.documents SET erased = true, length = 0, subject = NULL, type = NULL,
            confidence = NULL, conversation = NULL, asks = false, cues = 0, terms = '',
            said_at = NULL, write = NULL, source = NULL, said_once = false
        WHERE {BUILT} AND doc = ANY (%(docs)s::integer[])""",
    f"UPDATE everwas.builds SET stale_from = least(stale_from, %(first)s) WHERE {BUILT}",
]
_DELETE_CONFIRMATIONS = f"""
DELETE FROM everwas.confirmations WHERE {BUILT} AND fact = ANY (%(facts)s::uuid[])
"""
_IS_CITING = is_in("seq || ' ' || write", "SELECT unnest(%(writes)s::text[])")
_BLANK_SOURCES = [
    f"UPDATE everwas.{table} SET source = %(blank)s::uuid WHERE {BUILT} AND {rows} AND {_IS_CITING}"
    for table, rows in (
        ("documents", "doc = ANY (%(docs)s::integer[])"),
        ("confirmations", "fact = ANY (%(facts)s::uuid[])"),
    )
]

_SELECT_STALE_FROM = f"SELECT stale_from FROM everwas.builds WHERE {BUILT}"
_SELECT_STALE_BUILDS = (
    "SELECT build FROM everwas.builds WHERE scope = %(scope)s AND stale_from IS NOT NULL"
)
_LOCK_BUILD = "SELECT stale_from FROM everwas.lock_build(%(scope)s, %(build)s, %(idle_ms)s)"
_SELECT_LENGTHS = f"""
SELECT doc, length, total_length FROM everwas.documents
WHERE {BUILT} AND doc >= %(first)s - 1 AND doc < %(stop)s ORDER BY doc
"""
# The array comes as text. One of another integer type would be cast again for each row.
_TOTAL = "(%(totals)s::bigint[])[doc - %(first)s + 1]"
# Citus 14 crashes on a SET whose value is a bare subscript, so a zero is added to it.
_SAVE_TOTALS = f"""
UPDATE everwas.documents SET total_length = 0 + {_TOTAL}
WHERE {BUILT} AND doc >= %(first)s AND doc < %(stop)s AND total_length <> {_TOTAL}
"""
_MARK_STALE_FROM = f"UPDATE everwas.builds SET stale_from = %(next)s WHERE {BUILT}"


def erase_documents(
    session: Session, head: Head, build: Build, erased: Erasure, blank: str
) -> None:
    """Erase from a build of the head's branch. An erased source gets the key `blank`."""
    params = erased.params(head, build=build.id)
    if documents := dict(session.rows(_SELECT_DOCUMENTS, params)):
        postings.remove(session, params, documents)
        gone = {"docs": array(map(str, documents)), "first": min(documents)}
        for sql in _ERASE:
            session.rows(sql, params | gone)
    session.rows(_DELETE_CONFIRMATIONS, params)
    if own := [place for branch, *place in erased.citations if branch == head.branch]:
        cited = build.params(head, facts=array({str(fact) for fact, *_ in own}), blank=blank)
        cited["docs"] = array(map(str, documents_of(session, cited)))
        for sql in _BLANK_SOURCES:
            session.rows(sql, cited | {"writes": [f"{seq} {n}" for _, seq, n in own]})


def documents_of(session: Session, params: dict[str, Any]) -> list[int]:
    """List the numbers of the documents of some `facts` in a keyword `build`."""
    return [doc for (doc,) in session.rows(_SELECT_NUMBERS, params)]


def stale_from(session: Session, head: Head, build: Build) -> int | None:
    """Return the first document whose `total_length` may still count an erased one."""
    return session.value(_SELECT_STALE_FROM, build.params(head))


def sum_lengths_again(session: Session, head: Head, *, locked: bool = False) -> bool:
    """Correct a batch of `total_length`s in a build of the scope. Returns False if none is left.

    This takes the build's lock, unless the caller has `locked` all builders out.
    """
    if (build := session.value(_SELECT_STALE_BUILDS, head.params())) is None:
        return False
    params = head.params(build=build, idle_ms=session.idle_ms)
    if first := session.value(_SELECT_STALE_FROM if locked else _LOCK_BUILD, params):
        params |= {"first": first, "stop": (stop := first + _DOCUMENTS_AT_ONCE)}
        rows = session.rows(_SELECT_LENGTHS, params)
        before = next((total for doc, _, total in rows if doc < first), 0)
        lengths = [length for doc, length, _ in rows if doc >= first]
        totals = list(accumulate(lengths, initial=before))[1:]
        session.rows(_SAVE_TOTALS, params | {"totals": array(map(str, totals))})
        is_last = len(totals) < _DOCUMENTS_AT_ONCE
        session.rows(_MARK_STALE_FROM, params | {"next": None if is_last else stop})
    return True
