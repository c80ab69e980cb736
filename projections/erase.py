"""Erasing in the ledger and its projections at once, leaving them as a replay would."""

from ..ledger.db.session import Session, is_in
from ..ledger.erasure import erase as erasure
from ..ledger.erasure.targets import ErasurePlanner, ErasureSet, among
from ..ledger.model.commands import CommitMetadata
from ..ledger.model.ids import is_id
from ..ledger.model.results import ERASED
from ..ledger.store.branches import create_branch, spare_name
from ..ledger.store.heads import BranchRef, lock_head
from ..ledger.writing.writer import Writer
from .base import BUILT, all_builds, hold_builders
from .search.keywords import source_key
from .search.vectors import table_to_write

_SCOPE = "scope = %(scope)s"
_FACTS = among("fact", "facts")
_DOCS = f"SELECT doc FROM everwas.documents WHERE {BUILT} AND {_FACTS}"
_OF_ERASED_SOURCES = f"""
SELECT ROW(seq, n)::text FROM everwas.writes
WHERE {_SCOPE} AND branch = %(own)s AND {among("source")}"""
_KEYWORDS = [
    f"DELETE FROM everwas.postings WHERE {BUILT} AND {is_in('doc', _DOCS)}",
    f"""UPDATE everwas.documents SET erased = true, length = 0, subject = NULL, type = NULL,
            confidence = NULL, conversation = NULL, asks = false
        WHERE {BUILT} AND {_FACTS}""",
    f"""WITH anew AS MATERIALIZED (
            SELECT ctid, total_length AS was, sum(length) OVER (ORDER BY doc) AS total
            FROM everwas.documents WHERE {BUILT})
        UPDATE everwas.documents d SET total_length = anew.total
        FROM anew WHERE d.ctid = anew.ctid AND anew.was <> anew.total""",
    f"DELETE FROM everwas.confirmations WHERE {BUILT} AND {_FACTS}",
    f"""UPDATE everwas.confirmations SET source = '{source_key(ERASED, "")}'
        WHERE {BUILT} AND {is_in("ROW(seq, write)::text", _OF_ERASED_SOURCES)}""",
]
# Only a vector whose document is known, and is not erased, stays.
_BRANCH_BUILDS = f"SELECT build FROM everwas.builds WHERE {_SCOPE} AND branch = %(own)s"
_OF_BRANCH = f"FROM everwas.documents WHERE {_SCOPE} AND {is_in('build', _BRANCH_BUILDS)}"
_STALE = f"SELECT doc FROM {{}} WHERE {BUILT} EXCEPT SELECT doc {_OF_BRANCH} AND NOT erased"
_VECTORS = [
    f"DELETE FROM {{}} WHERE {BUILT} AND doc = ANY (%(stale)s::integer[])",
    f"""UPDATE everwas.builds
        SET checkpoint = least(checkpoint, (SELECT coalesce(max(doc), 0) {_OF_BRANCH})),
            items = (SELECT count(*) FROM {{}} WHERE {BUILT}),
            refused = refused - ARRAY (
                SELECT jsonb_object_keys(refused)
                EXCEPT SELECT doc::text {_OF_BRANCH} AND NOT erased AND refused ? doc::text)
        WHERE {BUILT}""",
]
# A model server's complaint may quote the text that it was sent.
_FORGET_ERRORS = f"""
UPDATE everwas.jobs SET error = 'the cause was cleared by an erasure'
WHERE {_SCOPE} AND projection = 'vectors' AND error IS NOT NULL
"""


def destroy(session: Session, scope: str, reach: ErasureSet) -> None:
    """The state projection has only ids and dates, and stays as it is."""
    head = lock_head(session, BranchRef(scope))
    hold_builders(session, head)
    erasure.destroy(session, scope, reach)
    params = reach.params(head)
    for branch, build in all_builds(session, head, "keywords"):
        for statement in _KEYWORDS:
            session.rows(statement, params | {"own": branch, "build": build.id})
    for branch, build in all_builds(session, head, "vectors"):
        table = table_to_write(session, head, build)
        which = build.params(head, own=branch)
        stale = [doc for (doc,) in session.rows_by_sorting(_STALE.format(table), which)]
        for statement in _VECTORS:
            session.rows(statement.format(table), which | {"stale": stale})
    session.rows(_FORGET_ERRORS, params)


def follow(session: Session, scope: str, ids: set[str]) -> int:
    """Erase what another database has, and whatever here tells of an erased fact. Count it."""
    head = lock_head(session, BranchRef(scope))
    finder, reach = ErasurePlanner(session, head), ErasureSet()
    if ids:
        reach = finder.like(set(filter(is_id, ids)))
        erasure.mark(session, head, ids)
    if gone := erasure.all_erased(session, head):
        reach = finder.around(ErasureSet(gone.facts | reach.facts, gone.digests | reach.digests))
    if reach:
        destroy(session, scope, reach)
    return len(reach.facts) + len(reach.digests)


def account(session: Session, scope: str, actor: str) -> None:
    """After `follow`, list what no commit here does. A branch of its own leaves main's hash be."""
    main = lock_head(session, BranchRef(scope))
    if ids := erasure.unlisted(session, main):
        name = spare_name(session, main, "erasure")
        create_branch(session, main, 0, name, actor, main.now)
        meta = CommitMetadata(actor, message="To follow an erasure in another database")
        erasure.record(Writer(session, BranchRef(scope, name)), meta, ids, "discarded")
