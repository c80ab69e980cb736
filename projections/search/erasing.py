"""Taking erased facts out of a build of the keyword projection.

An erased document stays, blank, so that the later ones keep their numbers. Each of those has a
`total_length` that counted it, and correcting them all would keep writers waiting. So the erasure
only notes where they start, and `sum_lengths_again` follows it. Until then BM25's average length
still counts the erased texts.
"""

from ...ledger.db.session import Session, is_in
from ...ledger.erasure.targets import Erasure
from ...ledger.store.heads import Head
from ..base import BUILT, Build

_DOCUMENTS_AT_ONCE = 5_000

_SELECT_DOCUMENTS = f"""
SELECT d.* FROM unnest(%(facts)s::uuid[]) gone, LATERAL (
    SELECT ctid, doc, terms FROM everwas.documents
    WHERE {BUILT} AND fact = gone ORDER BY seq OFFSET 0) d
"""
_SELECT_FIRST_DOCUMENT = f"SELECT min(doc), bool_or(terms IS NULL) FROM ({_SELECT_DOCUMENTS}) d"
_DELETE_POSTINGS = f"""
DELETE FROM everwas.postings WHERE ctid = ANY (ARRAY (
    SELECT p.ctid FROM ({_SELECT_DOCUMENTS}) d, unnest(terms) own, LATERAL (
        SELECT ctid FROM everwas.postings WHERE {BUILT} AND term = own AND doc = d.doc LIMIT 1) p))
"""
# For a build from before documents had their `terms`.
_DELETE_POSTINGS_IN_ONE_PASS = f"""
DELETE FROM everwas.postings
WHERE {BUILT} AND {is_in("doc", f"SELECT doc FROM ({_SELECT_DOCUMENTS}) d")}
"""
_ERASE = [
    f"""UPDATE everwas.documents SET erased = true, length = 0, subject = NULL, type = NULL,
            confidence = NULL, conversation = NULL, asks = false, cues = 0, terms = '{{}}'
        WHERE ctid = ANY (ARRAY (SELECT ctid FROM ({_SELECT_DOCUMENTS}) d))""",
    f"UPDATE everwas.builds SET stale_from = least(stale_from, %(first)s) WHERE {BUILT}",
]
_DELETE_CONFIRMATIONS = f"""
DELETE FROM everwas.confirmations WHERE ctid = ANY (ARRAY (
    SELECT c.ctid FROM unnest(%(facts)s::uuid[]) gone, LATERAL (
        SELECT ctid FROM everwas.confirmations WHERE {BUILT} AND fact = gone OFFSET 0) c))
"""
_BLANK_SOURCES = f"""
UPDATE everwas.confirmations SET source = %(blank)s::uuid WHERE ctid = ANY (ARRAY (
    SELECT c.ctid
    FROM unnest(%(cited)s::text[], %(seqs)s::bigint[], %(ns)s::integer[]) w (id, at, n), LATERAL (
        SELECT ctid FROM everwas.confirmations
        WHERE {BUILT} AND fact = id::uuid AND seq = at AND write = n LIMIT 1) c))
"""

_SELECT_STALE_FROM = f"SELECT stale_from FROM everwas.builds WHERE {BUILT}"
_SELECT_STALE_BUILDS = (
    "SELECT build FROM everwas.builds WHERE scope = %(scope)s AND stale_from IS NOT NULL"
)
_LOCK_BUILD = "SELECT stale_from FROM everwas.lock_build(%(scope)s, %(build)s, %(idle_ms)s)"
_SUM_LENGTHS = f"""
WITH anew AS MATERIALIZED (
    SELECT ctid, total_length AS was, sum(length) OVER (ORDER BY doc) + coalesce((
        SELECT total_length FROM everwas.documents WHERE {BUILT} AND doc = %(first)s - 1
    ), 0) AS total
    FROM everwas.documents
    WHERE {BUILT} AND doc >= %(first)s AND doc < %(first)s::integer + {_DOCUMENTS_AT_ONCE}
), saved AS (
    UPDATE everwas.documents d SET total_length = anew.total
    FROM anew WHERE d.ctid = anew.ctid AND anew.was <> anew.total
)
UPDATE everwas.builds SET stale_from = (
    SELECT %(first)s + count(*) FROM anew HAVING count(*) = {_DOCUMENTS_AT_ONCE})
WHERE {BUILT}
"""


def erase_documents(
    session: Session, head: Head, build: Build, erased: Erasure, blank: str
) -> None:
    """Erase from a build of the head's branch. An erased source gets the key `blank`."""
    params = erased.params(head, build=build.id)
    [(first, lacks_terms)] = session.rows(_SELECT_FIRST_DOCUMENT, params)
    if first is not None:
        for sql in (_DELETE_POSTINGS_IN_ONE_PASS if lacks_terms else _DELETE_POSTINGS, *_ERASE):
            session.rows(sql, params | {"first": first})
    session.rows(_DELETE_CONFIRMATIONS, params)
    if own := [place for branch, *place in erased.citations if branch == head.branch]:
        cited, seqs, ns = map(list, zip(*own, strict=True))
        session.rows(_BLANK_SOURCES, build.params(head, cited=cited, seqs=seqs, ns=ns, blank=blank))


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
        session.rows(_SUM_LENGTHS, params | {"first": first})
    return True
