"""Checking a scope in the database: its chains, and that nothing stands beside them."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from . import erasure, vocabulary
from .branches import list_branches, list_tags
from .chain import Chain, Verification, failing
from .contents import Contents
from .database import Session
from .heads import END_OF_LOG, Address, Head, read_head
from .identity import Identity
from .log import PAGE, commits_at, full_records, hash_at
from .phrases import count
from .records import CommitRecord, EventRecord, WriteRecord, is_intact
from .times import BEGINNING
from .values import excerpt

_SCOPE = "scope = %(scope)s"
_TABLES = {"commits": CommitRecord, "writes": WriteRecord, "events": EventRecord}
_CLAIM_KEYS = f"""
SELECT fact, body, subject_key, predicate_key, value_key FROM everwas.claims
WHERE {_SCOPE} AND fact > %(after)s::uuid ORDER BY fact LIMIT %(page)s
"""
# A merge may leave a twin that it turns out not to need.
_SPARE_CLAIM = f"""
SELECT fact FROM everwas.claims WHERE {_SCOPE} AND ((subject_key, predicate_key) IN (
    SELECT subject_key, predicate_key FROM everwas.twins WHERE {_SCOPE})) IS NOT TRUE
EXCEPT SELECT unnest(ARRAY[fact, old]) FROM everwas.writes WHERE {_SCOPE}
LIMIT 1
"""
# The writer keeps a fact's merged wording, under its claim's salt, before any event shows it.
_SPARE_CONTENT = f"""
SELECT digest, ((SELECT salt FROM everwas.contents WHERE {_SCOPE} AND digest = spare.digest)
                IN (SELECT salt FROM everwas.claims WHERE {_SCOPE})) IS TRUE
FROM (
    SELECT digest FROM everwas.contents WHERE {_SCOPE}
    EXCEPT (
        SELECT unnest(ARRAY[message, source, basis]) FROM everwas.commits WHERE {_SCOPE}
        UNION ALL
        SELECT unnest(ARRAY[wording, message, source, basis]) FROM everwas.writes WHERE {_SCOPE}
        UNION ALL
        SELECT wording FROM everwas.events WHERE {_SCOPE})) spare
"""
_MISPLACED = f"""
SELECT name FROM everwas.branches WHERE {_SCOPE}
  AND (forked_at <> coalesce(forks[cardinality(forks)], 0) OR (parent IS NULL) <> (branch = 0)
       OR parent = branch)
"""
_NO_SCOPE = "SELECT scope FROM everwas.commits EXCEPT SELECT scope FROM everwas.scopes LIMIT 1"


def covered(session: Session, address: Address) -> dict[str, Head]:
    """The branches that a check of `address` covers: itself, and for main all the others."""
    head = read_head(session, address)
    others = list_branches(session, head)[1:] if head.branch == 0 else []
    names = (branch.name for branch in others)
    return {address.branch: head} | {
        n: read_head(session, address._replace(branch=n)) for n in names
    }


def verify_log(session: Session, address: Address) -> Verification:
    """The session must be a snapshot."""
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
    lost = session.value(_NO_SCOPE)
    return None if lost is None else f"scope number {lost} has commits, but no name"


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
    if fact := session.value(_SPARE_CLAIM, head.params()):
        yield f"the claim of fact {fact[:8]} has been added; no commit refers to it"
    for digest, is_wording in session.rows(_SPARE_CONTENT, head.params()):
        (contents := Contents(session, head)).load(digests=[digest])
        if not (is_wording and is_intact(contents.contents[digest])):
            yield f"content {digest[:8]} has been added; no commit refers to it"


def _scope_faults(
    session: Session, address: Address, main: Head, walked: Counter[type]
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
    if vocabulary.declared(session, main) != main.vocabulary:
        yield "the vocabulary is not what the commits declare"


def _filed_rightly(body: str, keys: list[str]) -> bool:
    try:
        return list(Identity(**json.loads(body)).keys()) == keys
    except (ValueError, TypeError, AttributeError):
        return False
