"""Erasing: destroying content under the scope's lock, and the commits that say so."""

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
from .targets import JOBS_COMMIT, SHORTEST_VALUE, ErasureSet, among
from .text_match import KeyMention

_IDS_A_COMMIT = 20_000
# These importers' keys are digests of what was said, as their stores give it no id.
_MADE_FROM_CONTENT = re.compile("(mcp-memory|chatgpt|claude|sharegpt|openai) [0-9a-f]{32} ")
_SCOPE = "scope = %(scope)s"
_SAID = " OR ".join(map(among, ("message", "source", "basis")))
_NAMED = " OR ".join(among(column, "facts") for column in ("fact", "old"))

_TOUCHED = f"""
SELECT branch, seq FROM everwas.commits WHERE {_SCOPE} AND ({_SAID})
UNION SELECT branch, seq FROM everwas.writes WHERE {_SCOPE} AND ({_SAID} OR {_NAMED})
"""
_PLACE = "branch || ' ' || seq"
_IS_TOUCHED = is_in(_PLACE, f"SELECT {_PLACE} FROM ({_TOUCHED}) touched")
_FINGERPRINTS = f"SELECT fingerprint FROM everwas.requests WHERE {_SCOPE} AND {_IS_TOUCHED}"
_BY_BRANCH = f"""
SELECT (SELECT name FROM everwas.branches WHERE {_SCOPE} AND branch = t.branch), seq
FROM ({_TOUCHED}) t ORDER BY branch, seq
"""
_REAL_FACTS = f"""
SELECT fact FROM everwas.claims
WHERE {_SCOPE} AND {among("fact", "facts")} AND value_key <> '{text_key(None)}' ORDER BY fact
"""
_JOBS = f"""
{_SCOPE} AND state IN ('pending', 'failed', 'cancelled')
AND (SELECT {among("source")} OR {among("basis")} {JOBS_COMMIT})
"""
_MARK = """
INSERT INTO everwas.erased SELECT %(scope)s, decode(id, 'hex') FROM unnest(%(ids)s::text[]) id
ON CONFLICT DO NOTHING
"""
_DESTROY = [
    f"DELETE FROM everwas.claims WHERE {_SCOPE} AND {among('fact', 'facts')}",
    f"DELETE FROM everwas.contents WHERE {_SCOPE} AND {among('digest')}",
    f"""DELETE FROM everwas.twins t WHERE {_SCOPE} AND (
        SELECT fact FROM everwas.claims
        WHERE {_SCOPE} AND subject_key = t.subject_key AND predicate_key = t.predicate_key
        ORDER BY value_key LIMIT 1) IS NULL""",
    f"""UPDATE everwas.tip_facts SET wording = NULL, worded_at = '{{}}'
        WHERE {_SCOPE} AND {among("fact", "facts")}""",
    # The key stays, so that a late repeat of its request cannot say it all again.
    f"""UPDATE everwas.requests SET fingerprint = NULL
        WHERE {_SCOPE} AND {is_in("fingerprint", _FINGERPRINTS)}""",
    f"UPDATE everwas.extractions e SET state = 'erased', error = NULL WHERE {_JOBS}",
    # A model's server may have repeated its input in an error.
    *(
        f"""UPDATE everwas.{table} SET error = 'the error was erased'
            WHERE {_SCOPE} AND error IS NOT NULL"""
        for table in ("extractions", "jobs")
    ),
]
_KEYS = f"SELECT DISTINCT key FROM everwas.requests WHERE {_SCOPE}"
_KEYS_OF_TOUCHED = f"{_KEYS} AND {_IS_TOUCHED}"
_SLOT_CLAIMS = (
    f"SELECT fact FROM everwas.writes WHERE {_SCOPE} AND whole_slot AND {among('fact', 'facts')}"
)
_DROP_KEYS = f"""
DELETE FROM everwas.requests WHERE {_SCOPE} AND (key IN (SELECT unnest(%(keys)s::text[]))) IS TRUE
"""
_ERASING = f"FROM everwas.commits WHERE {_SCOPE} AND erases IS NOT NULL ORDER BY recorded_at"
_ERASED = f"SELECT id FROM everwas.erased WHERE {_SCOPE}"
_LISTED = f"(SELECT unnest(erases) {_ERASING})"
_NAMES = f"""
SELECT 'scope', name FROM everwas.scopes WHERE {_SCOPE}
UNION SELECT 'branch', name FROM everwas.branches WHERE {_SCOPE}
UNION SELECT 'tag', name FROM everwas.tags WHERE {_SCOPE}
UNION SELECT 'actor', actor FROM everwas.commits WHERE {_SCOPE}
UNION SELECT 'actor', actor FROM everwas.writes WHERE {_SCOPE}
UNION SELECT 'step', step FROM everwas.commits WHERE {_SCOPE}
"""


def extent(
    session: Session, head: Head, reach: ErasureSet
) -> tuple[list[str], dict[str, list[int]], int]:
    """The facts that would go, each branch's commits that would lose something, and the jobs."""
    params, commits = reach.params(head), defaultdict[str, list[int]](list)
    for branch, seq in session.rows(_BY_BRANCH, params):
        commits[branch].append(seq)
    jobs = session.value(f"SELECT count(*) FROM everwas.extractions e WHERE {_JOBS}", params)
    return [fact for (fact,) in session.rows(_REAL_FACTS, params)], dict(commits), jobs


def kinds_of_names(session: Session, head: Head, fits: Callable[[str], bool]) -> list[str]:
    """Which sorts of name, such as `step`, have one that `fits`."""
    return sorted(
        {kind for kind, name in session.rows(_NAMES, head.params()) if name and fits(name)}
    )


def mark(session: Session, head: Head, ids: Iterable[str]) -> None:
    """From here on these read as erased. A commit of the same transaction must list them."""
    session.rows(_MARK, head.params(ids=array(ids)))


def destroy(session: Session, scope: str, reach: ErasureSet) -> None:
    main = read_head(session, BranchRef(scope))
    mark(session, main, reach.facts | reach.digests)
    params = reach.params(main)
    for statement in _DESTROY:
        session.rows(statement, params)
    declarations.renew_all_versions(session, main)


def keys(
    session: Session, head: Head, reach: ErasureSet, asked: Callable[[str], bool]
) -> list[str]:
    """The idempotency keys that go: those `asked` for, and those that tell what their commit loses.

    Any other key stays, so that a late repeat of its request cannot say it all again.
    """
    found = {key for (key,) in session.rows(_KEYS, head.params()) if asked(key)}
    touched = session.rows(_KEYS_OF_TOUCHED, reach.params(head)) if reach.facts else []
    found.update(key for (key,) in touched if _MADE_FROM_CONTENT.match(key))
    if others := {key for (key,) in touched} - found:
        (contents := Contents(session, head)).load(reach.facts)
        claims = map(contents.identity, contents.claims)
        said = (
            as_text(v) for claim in claims for v in (claim.subject, claim.object, claim.text) if v
        )
        found.update(
            filter(KeyMention(text for text in said if len(text) >= SHORTEST_VALUE), others)
        )
    return sorted(found)


def facts_among(session: Session, head: Head, ids: Iterable[str]) -> list[str]:
    """Of the ids that an erasure lists, those of facts, and not of whole slots or other content."""
    facts = ErasureSet(set(filter(is_id, ids)))
    return sorted(
        facts.facts - {fact for (fact,) in session.rows(_SLOT_CLAIMS, facts.params(head))}
    )


def drop_keys(session: Session, head: Head, dropped: list[str]) -> None:
    """For idempotency keys that are themselves what is to be erased."""
    session.rows(_DROP_KEYS, head.params(keys=dropped))


def record(
    writer: Writer, meta: CommitMetadata, ids: Iterable[str], closes: Closing | None = None
) -> CommitRecord:
    """List `ids` in a commit, or if they are very many in several, and return the last."""
    listed = sorted(ids, key=lambda key: (len(key), key))
    while True:
        part, listed = listed[:_IDS_A_COMMIT], listed[_IDS_A_COMMIT:]
        writer.begin(meta)
        writer.mark(erases=part, closes=None if listed else closes)
        commit = writer.seal()
        writer.flush()
        if not listed:
            return commit


def commits_ending_in(session: Session, head: Head, seq: int) -> list[CommitRecord]:
    """The commits of the one erasure whose last is `seq`. All but that one are full."""
    found = commits_at(session, head, [seq])
    while found and (before := commits_at(session, head, [found[0].seq - 1])):
        if len(before[0].erases or ()) < _IDS_A_COMMIT:
            break
        found[:0] = before
    return found


def erasures(session: Session, head: Head) -> list[str]:
    """The hashes of the commits that erase, on any branch."""
    return sorted(found for (found,) in session.rows(f"SELECT hash {_ERASING}", head.params()))


def only_erasures(session: Session, head: Head, picked: CommitSet) -> bool:
    return CommitSet(runs_of(_erasing_seqs(session, head))).covers(picked)


def among_erasures(session: Session, head: Head, picked: CommitSet) -> bool:
    return any(map(picked.has, _erasing_seqs(session, head)))


def _erasing_seqs(session: Session, head: Head) -> list[int]:
    rows = session.rows(f"SELECT branch, seq {_ERASING}", head.params())
    return [seq for p in head.segments() for b, seq in rows if b == p.branch and seq <= p.upto]


def all_erased(session: Session, head: Head) -> ErasureSet:
    ids = {found for (found,) in session.rows(_ERASED, head.params())}
    facts = set(filter(is_id, ids))
    return ErasureSet(facts, ids - facts)


def unlisted(session: Session, head: Head) -> list[str]:
    """What reads as erased, though no commit lists it."""
    return [
        found for (found,) in session.rows_by_sorting(f"{_ERASED} EXCEPT {_LISTED}", head.params())
    ]


def undone(session: Session, head: Head) -> str | None:
    """Something that a commit lists as erased, and that is there or does not read as erased."""
    there = f"""SELECT uuid_send(fact) FROM everwas.claims WHERE {_SCOPE}
        UNION ALL SELECT digest FROM everwas.contents WHERE {_SCOPE}"""
    sql = f"({_LISTED} EXCEPT {_ERASED}) UNION ({_LISTED} INTERSECT ({there})) LIMIT 1"
    rows = session.rows_by_sorting(sql, head.params()) if erasures(session, head) else []
    return rows[0][0] if rows else None
