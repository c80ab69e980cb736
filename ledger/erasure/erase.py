"""Destroying content, and recording in commits what was destroyed.

`survey.py` finds what an erasure takes. The functions here that change anything must be called
under the scope's lock, and in the same transaction as the commit that lists the erased ids.
"""

from collections.abc import Iterable

from ..db.session import Session, array
from ..format.records import CommitRecord
from ..lineage.reads import erase_queries
from ..model.commands import CommitMetadata
from ..model.ids import is_id
from ..model.results import Closing
from ..store import declarations
from ..store.heads import BranchRef, Head, read_head
from ..store.log import commits_at
from ..store.reverts import CommitSet, runs_of
from ..writing.writer import Writer
from .targets import FROM_COMMIT_OF_JOB, Erasure, ErasureSet, among

_IDS_PER_COMMIT = 20_000
_IN_SCOPE = "scope = %(scope)s"

_IS_AFFECTED_JOB = f"""
{_IN_SCOPE} AND state IN ('pending', 'failed', 'cancelled')
AND (SELECT {among("source")} OR {among("basis")} {FROM_COMMIT_OF_JOB})
"""
_INSERT_ERASED_IDS = """
INSERT INTO everwas.erased SELECT %(scope)s, decode(id, 'hex') FROM unnest(%(ids)s::text[]) id
ON CONFLICT DO NOTHING
"""
_REQUESTS = f"""
{_IN_SCOPE} AND branch = ANY (%(branches)s::integer[]) AND key = ANY (%(keys)s::text[])
  AND EXISTS (SELECT FROM unnest(%(branches)s::integer[], %(keys)s::text[]) w (at, named)
              WHERE at = branch AND named = key) IS TRUE
"""
_FACTS = "unnest(%(facts)s::text[]::uuid[])"
_CLEAR_FINGERPRINTS = f"UPDATE everwas.requests SET fingerprint = NULL WHERE {_REQUESTS}"
_DELETE_KEYS = f"DELETE FROM everwas.requests WHERE {_REQUESTS}"
# These run under the scope's lock, so none passes over the log, the content or main's write model.
_DESTROY_STATEMENTS = [
    f"DELETE FROM everwas.claims WHERE {_IN_SCOPE} AND fact = ANY (ARRAY (SELECT {_FACTS}))",
    f"""DELETE FROM everwas.contents WHERE {_IN_SCOPE}
        AND digest = ANY (ARRAY (SELECT decode(unnest(%(digests)s::text[]), 'hex')))""",
    f"""DELETE FROM everwas.twins t WHERE {_IN_SCOPE} AND (
        SELECT fact FROM everwas.claims
        WHERE {_IN_SCOPE} AND subject_key = t.subject_key AND predicate_key = t.predicate_key
        ORDER BY value_key LIMIT 1) IS NULL""",
    *(
        f"UPDATE everwas.tip_facts SET wording = NULL, worded_at = '{{}}' WHERE {rows}"
        for rows in (
            f"""{_IN_SCOPE} AND branch = 0
                AND fact_key = ANY (ARRAY (SELECT everwas.fact_key({_FACTS})))""",
            f"{_IN_SCOPE} AND branch > 0 AND {among('everwas.fact_id(fact_key)', 'facts')}",
        )
    ),
    f"UPDATE everwas.extractions e SET state = 'erased', error = NULL WHERE {_IS_AFFECTED_JOB}",
    # A model's server may have repeated its input in an error.
    *(
        f"""UPDATE everwas.{table} SET error = 'the error was erased'
            WHERE {_IN_SCOPE} AND error IS NOT NULL"""
        for table in ("extractions", "jobs")
    ),
]
_SELECT_WHOLE_SLOT_CLAIMS = (
    f"SELECT fact FROM everwas.writes WHERE {_IN_SCOPE} AND whole_slot AND {among('fact', 'facts')}"
)
_FROM_ERASING_COMMITS = (
    f"FROM everwas.commits WHERE {_IN_SCOPE} AND erases IS NOT NULL ORDER BY recorded_at"
)
_SELECT_ERASED_IDS = f"SELECT id FROM everwas.erased WHERE {_IN_SCOPE}"
_SELECT_LISTED_IDS = f"(SELECT unnest(erases) {_FROM_ERASING_COMMITS})"


def jobs_affected(session: Session, head: Head, targets: ErasureSet) -> int:
    """Count the unfinished extraction jobs that erasing `targets` would stop."""
    sql = f"SELECT count(*) FROM everwas.extractions e WHERE {_IS_AFFECTED_JOB}"
    return session.value(sql, ErasureSet(digests=targets.digests).params(head))


def mark(session: Session, head: Head, ids: Iterable[str]) -> None:
    """Make `ids` read as erased. A commit in the same transaction must list them."""
    session.rows(_INSERT_ERASED_IDS, head.params(ids=array(ids)))


def destroy(session: Session, scope: str, targets: Erasure) -> None:
    """Mark `targets` as erased, and delete them and their traces from the ledger's own tables."""
    main = read_head(session, BranchRef(scope))
    mark(session, main, targets.facts | targets.digests)
    params = targets.params(main)
    for statement in _DESTROY_STATEMENTS:
        session.rows(statement, params)
    declarations.renew_all_versions(session, main)


def forget_requests(session: Session, head: Head, targets: Erasure) -> None:
    """Erase the recorded queries, fingerprints and idempotency keys that reveal what is going."""
    if targets.facts or targets.calls:
        erase_queries(session, head, targets.facts, targets.calls)
    for sql, rows in ((_CLEAR_FINGERPRINTS, targets.fingerprints), (_DELETE_KEYS, targets.keys)):
        if rows:
            branches, keys = map(list, zip(*rows, strict=True))
            session.rows(sql, head.params(branches=branches, keys=keys))


def facts_among(session: Session, head: Head, ids: Iterable[str]) -> list[str]:
    """Return those of an erasure's `ids` that are facts, and not whole slots or other content."""
    facts = ErasureSet(set(filter(is_id, ids)))
    return sorted(
        facts.facts
        - {fact for (fact,) in session.rows(_SELECT_WHOLE_SLOT_CLAIMS, facts.params(head))}
    )


def record(
    writer: Writer, meta: CommitMetadata, ids: Iterable[str], closes: Closing | None = None
) -> CommitRecord:
    """List `ids` as erased in a commit, or in several if they are many, and return the last."""
    listed = sorted(ids, key=lambda key: (len(key), key))
    while True:
        part, listed = listed[:_IDS_PER_COMMIT], listed[_IDS_PER_COMMIT:]
        writer.begin(meta)
        writer.mark(erases=part, closes=None if listed else closes)
        commit = writer.seal()
        writer.flush()
        if not listed:
            return commit


def commits_ending_in(session: Session, head: Head, seq: int) -> list[CommitRecord]:
    """Return all the commits of the erasure whose last commit is `seq`, oldest first.

    They can be recognized because each but the last lists the greatest number of ids allowed.
    """
    found = commits_at(session, head, [seq])
    while found and (before := commits_at(session, head, [found[0].seq - 1])):
        if len(before[0].erases or ()) < _IDS_PER_COMMIT:
            break
        found[:0] = before
    return found


def erasures(session: Session, head: Head) -> list[str]:
    """Return the hashes of the scope's erasing commits, on every branch."""
    return sorted(
        found for (found,) in session.rows(f"SELECT hash {_FROM_ERASING_COMMITS}", head.params())
    )


def only_erasures(session: Session, head: Head, picked: CommitSet) -> bool:
    """Return whether every commit in `picked` is an erasure."""
    return CommitSet(runs_of(_erasing_seqs(session, head))).covers(picked)


def among_erasures(session: Session, head: Head, picked: CommitSet) -> bool:
    """Return whether any commit in `picked` is an erasure."""
    return any(map(picked.has, _erasing_seqs(session, head)))


def _erasing_seqs(session: Session, head: Head) -> list[int]:
    """Return the numbers of the erasing commits in this branch's history."""
    rows = session.rows(f"SELECT branch, seq {_FROM_ERASING_COMMITS}", head.params())
    return [seq for p in head.segments() for b, seq in rows if b == p.branch and seq <= p.upto]


def all_erased(session: Session, head: Head) -> ErasureSet:
    """Return everything that has ever been erased in the scope."""
    ids = {found for (found,) in session.rows(_SELECT_ERASED_IDS, head.params())}
    facts = set(filter(is_id, ids))
    return ErasureSet(facts, ids - facts)


def unlisted(session: Session, head: Head) -> list[str]:
    """Return the ids that read as erased although no commit lists them, which is a fault."""
    return [
        found
        for (found,) in session.rows_by_sorting(
            f"{_SELECT_ERASED_IDS} EXCEPT {_SELECT_LISTED_IDS}", head.params()
        )
    ]


def undone(session: Session, head: Head) -> str | None:
    """Return one id that a commit lists as erased but that is not erased, or None.

    Either its content is still stored, or it is not marked as erased. Both are faults.
    """
    stored = f"""SELECT uuid_send(fact) FROM everwas.claims WHERE {_IN_SCOPE}
        UNION ALL SELECT digest FROM everwas.contents WHERE {_IN_SCOPE}"""
    sql = f"""({_SELECT_LISTED_IDS} EXCEPT {_SELECT_ERASED_IDS})
        UNION ({_SELECT_LISTED_IDS} INTERSECT ({stored})) LIMIT 1"""
    rows = session.rows_by_sorting(sql, head.params()) if erasures(session, head) else []
    return rows[0][0] if rows else None
