"""Destroying content, and recording in commits what was destroyed.

`targets.py` decides what an erasure takes. The functions here that change anything must be called
under the scope's lock, and in the same transaction as the commit that lists the erased ids.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from ..base.display import as_text
from ..db.session import Session, array, is_in
from ..format.records import CommitRecord
from ..model.commands import CommitMetadata
from ..model.identity import text_key
from ..model.ids import is_id
from ..model.results import Closing
from ..store import declarations
from ..store.contents import Contents
from ..store.heads import BranchRef, Head, read_head
from ..store.log import commits_at
from ..store.reverts import CommitSet, runs_of
from ..writing.writer import Writer
from .targets import FROM_COMMIT_OF_JOB, SHORTEST_VALUE, ErasureSet, among
from .text_match import KeyMention

_IDS_PER_COMMIT = 20_000
# These stores give their items no ids, so their importers use a digest of the content as the
# idempotency key. Such a key would confirm a guess at the erased content.
_KEY_MADE_FROM_CONTENT = re.compile("(mcp-memory|chatgpt|claude|sharegpt|openai) [0-9a-f]{32} ")
_IN_SCOPE = "scope = %(scope)s"
_USES_CONTENT = " OR ".join(map(among, ("message", "source", "basis")))
_USES_FACTS = " OR ".join(among(column, "facts") for column in ("fact", "old"))

_SELECT_AFFECTED_COMMITS = f"""
SELECT branch, seq FROM everwas.commits WHERE {_IN_SCOPE} AND ({_USES_CONTENT})
UNION
SELECT branch, seq FROM everwas.writes WHERE {_IN_SCOPE} AND ({_USES_CONTENT} OR {_USES_FACTS})
"""
_COMMIT_KEY = "branch || ' ' || seq"
_IS_AFFECTED = is_in(
    _COMMIT_KEY, f"SELECT {_COMMIT_KEY} FROM ({_SELECT_AFFECTED_COMMITS}) affected"
)
_SELECT_AFFECTED_FINGERPRINTS = (
    f"SELECT fingerprint FROM everwas.requests WHERE {_IN_SCOPE} AND {_IS_AFFECTED}"
)
_SELECT_AFFECTED_BY_BRANCH_NAME = f"""
SELECT (SELECT name FROM everwas.branches WHERE {_IN_SCOPE} AND branch = t.branch), seq
FROM ({_SELECT_AFFECTED_COMMITS}) t ORDER BY branch, seq
"""
_SELECT_FACTS_BUT_NOT_SLOTS = f"""
SELECT fact FROM everwas.claims
WHERE {_IN_SCOPE} AND {among("fact", "facts")} AND value_key <> '{text_key(None)}' ORDER BY fact
"""
_IS_AFFECTED_JOB = f"""
{_IN_SCOPE} AND state IN ('pending', 'failed', 'cancelled')
AND (SELECT {among("source")} OR {among("basis")} {FROM_COMMIT_OF_JOB})
"""
_INSERT_ERASED_IDS = """
INSERT INTO everwas.erased SELECT %(scope)s, decode(id, 'hex') FROM unnest(%(ids)s::text[]) id
ON CONFLICT DO NOTHING
"""
_DESTROY_STATEMENTS = [
    f"DELETE FROM everwas.claims WHERE {_IN_SCOPE} AND {among('fact', 'facts')}",
    f"DELETE FROM everwas.contents WHERE {_IN_SCOPE} AND {among('digest')}",
    f"""DELETE FROM everwas.twins t WHERE {_IN_SCOPE} AND (
        SELECT fact FROM everwas.claims
        WHERE {_IN_SCOPE} AND subject_key = t.subject_key AND predicate_key = t.predicate_key
        ORDER BY value_key LIMIT 1) IS NULL""",
    f"""UPDATE everwas.tip_facts SET wording = NULL, worded_at = '{{}}'
        WHERE {_IN_SCOPE} AND {among("fact", "facts")}""",
    # A fingerprint is a digest of the request, so it goes. The idempotency key stays, so that a
    # late repeat of the request cannot store the erased content again.
    f"""UPDATE everwas.requests SET fingerprint = NULL
        WHERE {_IN_SCOPE} AND {is_in("fingerprint", _SELECT_AFFECTED_FINGERPRINTS)}""",
    f"UPDATE everwas.extractions e SET state = 'erased', error = NULL WHERE {_IS_AFFECTED_JOB}",
    # A model's server may have repeated its input in an error.
    *(
        f"""UPDATE everwas.{table} SET error = 'the error was erased'
            WHERE {_IN_SCOPE} AND error IS NOT NULL"""
        for table in ("extractions", "jobs")
    ),
]
_SELECT_KEYS = f"SELECT DISTINCT key FROM everwas.requests WHERE {_IN_SCOPE}"
_SELECT_AFFECTED_KEYS = f"{_SELECT_KEYS} AND {_IS_AFFECTED}"
_SELECT_WHOLE_SLOT_CLAIMS = (
    f"SELECT fact FROM everwas.writes WHERE {_IN_SCOPE} AND whole_slot AND {among('fact', 'facts')}"
)
_DELETE_KEYS = f"""
DELETE FROM everwas.requests
WHERE {_IN_SCOPE} AND (key IN (SELECT unnest(%(keys)s::text[]))) IS TRUE
"""
_FROM_ERASING_COMMITS = (
    f"FROM everwas.commits WHERE {_IN_SCOPE} AND erases IS NOT NULL ORDER BY recorded_at"
)
_SELECT_ERASED_IDS = f"SELECT id FROM everwas.erased WHERE {_IN_SCOPE}"
_SELECT_LISTED_IDS = f"(SELECT unnest(erases) {_FROM_ERASING_COMMITS})"
_SELECT_NAMES = f"""
SELECT 'scope', name FROM everwas.scopes WHERE {_IN_SCOPE}
UNION SELECT 'branch', name FROM everwas.branches WHERE {_IN_SCOPE}
UNION SELECT 'tag', name FROM everwas.tags WHERE {_IN_SCOPE}
UNION SELECT 'actor', actor FROM everwas.commits WHERE {_IN_SCOPE}
UNION SELECT 'actor', actor FROM everwas.writes WHERE {_IN_SCOPE}
UNION SELECT 'step', step FROM everwas.commits WHERE {_IN_SCOPE}
"""


def extent(
    session: Session, head: Head, targets: ErasureSet
) -> tuple[list[str], dict[str, list[int]], int]:
    """Return what erasing `targets` would affect.

    The result has the ids of the facts, the numbers of the commits that would lose content by
    branch name, and the number of unfinished extraction jobs that would be dropped.
    """
    params, commits = targets.params(head), defaultdict[str, list[int]](list)
    for branch, seq in session.rows(_SELECT_AFFECTED_BY_BRANCH_NAME, params):
        commits[branch].append(seq)
    jobs = session.value(
        f"SELECT count(*) FROM everwas.extractions e WHERE {_IS_AFFECTED_JOB}", params
    )
    return (
        [fact for (fact,) in session.rows(_SELECT_FACTS_BUT_NOT_SLOTS, params)],
        dict(commits),
        jobs,
    )


def kinds_of_names(session: Session, head: Head, fits: Callable[[str], bool]) -> list[str]:
    """Return the kinds of name, such as `step` or `actor`, of which the scope has one that `fits`.

    Names cannot be erased, so the caller uses this to warn that a text remains in them.
    """
    return sorted(
        {kind for kind, name in session.rows(_SELECT_NAMES, head.params()) if name and fits(name)}
    )


def mark(session: Session, head: Head, ids: Iterable[str]) -> None:
    """Make `ids` read as erased. A commit in the same transaction must list them."""
    session.rows(_INSERT_ERASED_IDS, head.params(ids=array(ids)))


def destroy(session: Session, scope: str, targets: ErasureSet) -> None:
    """Mark `targets` as erased, and delete them and their traces from the ledger's own tables."""
    main = read_head(session, BranchRef(scope))
    mark(session, main, targets.facts | targets.digests)
    params = targets.params(main)
    for statement in _DESTROY_STATEMENTS:
        session.rows(statement, params)
    declarations.renew_all_versions(session, main)


def keys(
    session: Session, head: Head, targets: ErasureSet, asked: Callable[[str], bool]
) -> list[str]:
    """Return the idempotency keys that must be deleted along with `targets`.

    These are the keys for which `asked` is true, and the keys of affected commits that reveal what
    is erased. Every other key stays, so that a late repeat of its request cannot store the content
    again.
    """
    found = {key for (key,) in session.rows(_SELECT_KEYS, head.params()) if asked(key)}
    affected = session.rows(_SELECT_AFFECTED_KEYS, targets.params(head)) if targets.facts else []
    found.update(key for (key,) in affected if _KEY_MADE_FROM_CONTENT.match(key))
    if others := {key for (key,) in affected} - found:
        (contents := Contents(session, head)).load(targets.facts)
        claims = map(contents.identity, contents.claims)
        said = (
            as_text(v) for claim in claims for v in (claim.subject, claim.object, claim.text) if v
        )
        found.update(
            filter(KeyMention(text for text in said if len(text) >= SHORTEST_VALUE), others)
        )
    return sorted(found)


def facts_among(session: Session, head: Head, ids: Iterable[str]) -> list[str]:
    """Return those of an erasure's `ids` that are facts, and not whole slots or other content."""
    facts = ErasureSet(set(filter(is_id, ids)))
    return sorted(
        facts.facts
        - {fact for (fact,) in session.rows(_SELECT_WHOLE_SLOT_CLAIMS, facts.params(head))}
    )


def drop_keys(session: Session, head: Head, dropped: list[str]) -> None:
    """Delete idempotency keys that themselves reveal what is being erased."""
    session.rows(_DELETE_KEYS, head.params(keys=dropped))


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
