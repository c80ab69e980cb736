"""Checking a scope in the database: its chains, and that nothing stands beside them."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ..base.display import excerpt
from ..base.times import BEGINNING
from ..db.session import Session, array
from ..erasure import erase as erasure
from ..format.hash_chain import Chain, Verification, failing
from ..format.records import CommitRecord, EventRecord, WriteRecord, is_intact
from ..model.identity import Identity
from ..model.rendering import count
from ..store import declarations
from ..store.branches import list_branches, list_tags
from ..store.contents import Contents
from ..store.heads import END_OF_LOG, BranchRef, Head, read_head
from ..store.log import PAGE, commits_at, full_records, hash_at

_SCOPE = "scope = %(scope)s"
_TABLES = {"commits": CommitRecord, "writes": WriteRecord, "events": EventRecord}
_CLAIM_KEYS = f"""
SELECT fact, body, subject_key, predicate_key, value_key FROM everwas.claims
WHERE {_SCOPE} AND fact > %(after)s::uuid ORDER BY fact LIMIT %(page)s
"""
# Format 1 left a twin that a merge turned out not to need.
_SPARE_CLAIM = f"""
SELECT fact FROM everwas.claims c WHERE {_SCOPE} AND (
    SELECT true FROM everwas.twins
    WHERE {_SCOPE} AND subject_key = c.subject_key AND predicate_key = c.predicate_key) IS NULL
EXCEPT SELECT unnest(ARRAY[fact, old]) FROM everwas.writes WHERE {_SCOPE}
LIMIT 1
"""
_SPARE_CONTENT = f"""
SELECT digest FROM everwas.contents WHERE {_SCOPE}
EXCEPT (
    SELECT unnest(ARRAY[message, source, basis]) FROM everwas.commits WHERE {_SCOPE}
    UNION ALL
    SELECT unnest(ARRAY[wording, as_said, message, source, basis])
    FROM everwas.writes WHERE {_SCOPE}
    UNION ALL
    SELECT wording FROM everwas.events WHERE {_SCOPE})
"""
_SALTS_OF_NO_CLAIM = f"""
SELECT decode(unnest(%(salts)s::text[]), 'hex')
EXCEPT SELECT salt FROM everwas.claims WHERE {_SCOPE}
"""
_MISPLACED = f"""
SELECT name FROM everwas.branches WHERE {_SCOPE}
  AND (forked_at <> coalesce(forks[cardinality(forks)], 0) OR (parent IS NULL) <> (branch = 0)
       OR parent = branch)
"""
_MISSHAPEN = f"""
SELECT name FROM everwas.branches WHERE {_SCOPE} AND CASE
    WHEN array_ndims(ancestors) > 1 OR array_ndims(forks) > 1 THEN true
    ELSE cardinality(ancestors) <> cardinality(forks)
        OR array_position(ancestors::bigint[] || forks, NULL) IS NOT NULL END
"""
_NO_SCOPE = "SELECT scope FROM everwas.commits EXCEPT SELECT scope FROM everwas.scopes LIMIT 1"


def covered(session: Session, address: BranchRef) -> dict[str, Head]:
    """The branches that a check of `address` covers: itself, and for main all the others."""
    head = read_head(session, address)
    others = list_branches(session, head)[1:] if head.branch == 0 else []
    names = (branch.name for branch in others)
    return {address.branch: head} | {
        n: read_head(session, address._replace(branch=n)) for n in names
    }


def verify_log(session: Session, address: BranchRef) -> Verification:
    """The session must be a snapshot."""
    if name := session.value(_MISSHAPEN, read_head(session, address).params()):
        return Verification(False, 0, None, f"branch {excerpt(name)} has no line of ancestors")
    heads, walked = covered(session, address), Counter[type]()
    head = heads.pop(address.branch)
    if not (found := _verify_branch(session, head, -1, walked)):
        return found
    for name, other in heads.items():
        if not (own := _verify_branch(session, other, other.forked_at, walked)):
            return failing(found, f"branch {excerpt(name)}: {own.problem}")
    faults = [_erasure_faults(session, head), _content_faults(session, head)]
    faults += [_scope_faults(session, address, head, walked)] if head.branch == 0 else []
    if fault := next((fault for each in faults for fault in each), None):
        return failing(found, fault)
    if erasures := erasure.erasures(session, head):
        note = f"the scope has {count(len(erasures), 'commit')} of erasure, which `log` shows"
        return replace(found, notes=[note])
    return found


def lost_scope(session: Session) -> str | None:
    lost = session.rows_by_sorting(_NO_SCOPE)
    return f"scope number {lost[0][0]} has commits, but no name" if lost else None


def _verify_branch(session: Session, head: Head, start: int, walked: Counter[type]) -> Verification:
    chain = Chain(next(iter(commits_at(session, head, [start])), None), repeated=True)
    found, last = chain.check(full_records(session, head, start, END_OF_LOG)), chain.last
    walked += chain.counts
    if not found.ok:
        return found
    if (found.commits, found.hash) != (head.seq, head.hash):
        return failing(found, f"the log ends at #{found.commits}, not at its head, #{head.seq}")
    standing = (last.recorded_at, last.closes) if last else (BEGINNING, None)
    if standing != (head.recorded_at, head.closed) or chain.reverts > head.has_reverts:
        return failing(found, "the branch's head is not as its commits left it")
    if not head.vocabulary and declarations.read_declarations(session, head):
        return failing(found, "the branch has no vocabulary, though its commits declare one")
    return found


def _erasure_faults(session: Session, head: Head) -> Iterator[str]:
    for key in erasure.unlisted(session, head)[:1]:
        yield f"content {key[:8]} is gone, and no commit erases it"
    if key := erasure.undone(session, head):
        yield f"the erasure of content {key[:8]} has been undone"


def _content_faults(session: Session, head: Head) -> Iterator[str]:
    after = "0" * 32
    while rows := session.rows(_CLAIM_KEYS, head.params(after=after, page=PAGE)):
        for after, body, *keys in rows:
            if not _filed_rightly(body, keys):
                yield f"the claim of fact {after[:8]} is filed under other keys"
    for (fact,) in session.rows_by_sorting(_SPARE_CLAIM, head.params()):
        yield f"the claim of fact {fact[:8]} has been added; no commit refers to it"
    # The writer keeps a fact's merged wording, under its claim's salt, before any event shows it.
    spare = Contents(session, head)
    spare.load(digests=(key for (key,) in session.rows_by_sorting(_SPARE_CONTENT, head.params())))
    if salts := {content.salt for content in spare.contents.values()}:
        rows = session.rows_by_sorting(_SALTS_OF_NO_CLAIM, head.params(salts=array(salts)))
        salts = {salt for (salt,) in rows}
    for content in spare.contents.values():
        if content.salt in salts or not is_intact(content):
            yield f"content {content.digest[:8]} has been added; no commit refers to it"


def _scope_faults(
    session: Session, address: BranchRef, main: Head, walked: Counter[type]
) -> Iterator[str]:
    for table, kind in _TABLES.items():
        stored = session.value(
            f"SELECT count(*) FROM everwas.{table} WHERE {_SCOPE}", main.params()
        )
        if stored != walked[kind]:
            yield f"the scope has {count(stored - walked[kind], table[:-1])} outside its branches"
    if name := session.value(_MISPLACED, main.params()):
        yield f"branch {excerpt(name)} does not fork where its history does"
    for tag in list_tags(session, main):
        owner = read_head(session, address._replace(branch=tag.branch))
        if hash_at(session, owner, tag.seq) != tag.hash:
            yield f"tag {excerpt(tag.name)} has been moved"


def _filed_rightly(body: str, keys: list[str]) -> bool:
    try:
        return list(Identity(**json.loads(body)).keys()) == keys
    except (ValueError, TypeError, AttributeError):
        return False
