"""Verifying a scope in the database.

This checks the hash chain of each branch. It also checks what the hashes do not cover: that no row
was added outside the chains, that content is gone only where a commit erased it, and that heads,
tags and lookup keys agree with the log.
"""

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
from ..store import declarations, holds
from ..store.branches import list_branches, list_tags
from ..store.contents import Contents
from ..store.heads import END_OF_LOG, BranchRef, Head, read_head
from ..store.log import PAGE, commits_at, full_records, hash_at

_IN_SCOPE = "scope = %(scope)s"
_LOG_TABLES = {"commits": CommitRecord, "writes": WriteRecord, "events": EventRecord}
_SELECT_PAGE_OF_CLAIMS = f"""
SELECT fact, body, subject_key, predicate_key, value_key FROM everwas.claims
WHERE {_IN_SCOPE} AND fact > %(after)s::uuid ORDER BY fact LIMIT %(page)s
"""
# In format 1, a merge could leave behind a claim with a duplicate id that no write uses. So the
# claims of slots that are listed in the table `twins` are exempt.
_SELECT_UNREFERENCED_CLAIM = f"""
SELECT fact FROM everwas.claims c WHERE {_IN_SCOPE} AND (
    SELECT true FROM everwas.twins
    WHERE {_IN_SCOPE} AND subject_key = c.subject_key AND predicate_key = c.predicate_key) IS NULL
EXCEPT SELECT unnest(ARRAY[fact, old] || former_ids) FROM everwas.writes WHERE {_IN_SCOPE}
LIMIT 1
"""
_SELECT_UNREFERENCED_CONTENT = f"""
SELECT digest FROM everwas.contents WHERE {_IN_SCOPE}
EXCEPT (
    SELECT unnest(ARRAY[message, source, basis]) FROM everwas.commits WHERE {_IN_SCOPE}
    UNION ALL
    SELECT unnest(ARRAY[wording, as_said, message, source, basis])
    FROM everwas.writes WHERE {_IN_SCOPE}
    UNION ALL
    SELECT wording FROM everwas.events WHERE {_IN_SCOPE})
"""
_SELECT_SALTS_WITHOUT_CLAIM = f"""
SELECT decode(unnest(%(salts)s::text[]), 'hex')
EXCEPT SELECT salt FROM everwas.claims WHERE {_IN_SCOPE}
"""
_SELECT_UNINDEXED_LINEAGE = """
SELECT w.seq FROM everwas.writes w JOIN everwas.scopes s USING (scope)
WHERE scope = %(scope)s AND (w.blocks AND NOT s.has_blocks OR w.derived_from IS NOT NULL AND (
    NOT s.has_links OR EXISTS (
        SELECT FROM unnest(w.derived_from) link WHERE NOT EXISTS (
            SELECT FROM everwas.links
            WHERE (scope, slot, premise) = (%(scope)s, w.slot, right(link, 32)::uuid) OFFSET 0))))
LIMIT 1
"""
_SELECT_BRANCH_WITH_WRONG_FORK = f"""
SELECT name FROM everwas.branches WHERE {_IN_SCOPE}
  AND (forked_at <> coalesce(forks[cardinality(forks)], 0) OR (parent IS NULL) <> (branch = 0)
       OR parent = branch)
"""
_SELECT_BRANCH_WITH_MALFORMED_ANCESTORS = f"""
SELECT name FROM everwas.branches WHERE {_IN_SCOPE} AND CASE
    WHEN array_ndims(ancestors) > 1 OR array_ndims(forks) > 1 THEN true
    ELSE cardinality(ancestors) <> cardinality(forks)
        OR array_position(ancestors::bigint[] || forks, NULL) IS NOT NULL END
"""
_SELECT_SCOPES = "SELECT scope, name FROM everwas.scopes"
_SELECT_DIRECTORY = "SELECT scope, name FROM everwas.directory"
_SELECT_SCOPE_WITHOUT_NAME = """
SELECT scope FROM everwas.commits EXCEPT SELECT scope FROM everwas.scopes LIMIT 1
"""


def covered(session: Session, address: BranchRef) -> dict[str, Head]:
    """Return the heads, by name, of the branches that verifying `address` includes.

    That is the branch itself, and for main every other branch too.
    """
    head = read_head(session, address)
    others = list_branches(session, head)[1:] if head.branch == 0 else []
    names = (branch.name for branch in others)
    return {address.branch: head} | {
        n: read_head(session, address._replace(branch=n)) for n in names
    }


def verify_log(session: Session, address: BranchRef) -> Verification:
    """Verify a branch, or for main the whole scope, and report the first fault.

    `session` must read from one snapshot, or concurrent writes would look like faults.
    """
    if name := session.value(
        _SELECT_BRANCH_WITH_MALFORMED_ANCESTORS, read_head(session, address).params()
    ):
        return Verification(False, 0, None, f"branch {excerpt(name)} has no line of ancestors")
    heads, counts = covered(session, address), Counter[type]()
    head = heads.pop(address.branch)
    if not (found := _verify_branch(session, head, -1, counts)):
        return found
    for name, other in heads.items():
        if not (own := _verify_branch(session, other, other.forked_at, counts)):
            return failing(found, f"branch {excerpt(name)}: {own.problem}")
    faults = [_erasure_faults(session, head), _content_faults(session, head)]
    faults += [_scope_faults(session, address, head, counts)] if head.branch == 0 else []
    faults += [holds.faults(session, head)] if head.branch == 0 else []
    if fault := next((fault for each in faults for fault in each), None):
        return failing(found, fault)
    if erasures := erasure.erasures(session, head):
        note = f"the scope has {count(len(erasures), 'commit')} of erasure, which `log` shows"
        return replace(found, notes=[note])
    return found


def lost_scope(session: Session) -> str | None:
    """Describe the fault if no name leads to some scope's commits, or return None."""
    if lost := session.rows_by_sorting(_SELECT_SCOPE_WITHOUT_NAME):
        return f"scope number {lost[0][0]} has commits, but no name"
    # The scopes are read again, since one may have been renamed or dropped in between.
    if unlisted := set(session.rows(_SELECT_SCOPES)) - set(session.rows(_SELECT_DIRECTORY)):
        for _, name in sorted(unlisted.intersection(session.rows(_SELECT_SCOPES))):
            return f"the directory does not lead to scope {excerpt(name)}"
    return None


def _verify_branch(session: Session, head: Head, start: int, counts: Counter[type]) -> Verification:
    """Verify a branch's commits after `start` and its head, and add its records to `counts`."""
    chain = Chain(next(iter(commits_at(session, head, [start])), None), repeated=True)
    found, last = chain.check(full_records(session, head, start, END_OF_LOG)), chain.last
    counts += chain.counts
    if not found.ok:
        return found
    if (found.commits, found.hash) != (head.seq, head.hash):
        return failing(found, f"the log ends at #{found.commits}, not at its head, #{head.seq}")
    expected = (last.recorded_at, last.closes) if last else (BEGINNING, None)
    if expected != (head.recorded_at, head.closed) or chain.reverts > head.has_reverts:
        return failing(found, "the branch's head is not as its commits left it")
    if not head.vocabulary and declarations.has_declared(session, head):
        return failing(found, "the branch has no vocabulary, though its commits declare one")
    return found


def _erasure_faults(session: Session, head: Head) -> Iterator[str]:
    """Yield a fault if what has been erased differs from what the commits list as erased."""
    for key in erasure.unlisted(session, head)[:1]:
        yield f"content {key[:8]} is gone, and no commit erases it"
    if key := erasure.undone(session, head):
        yield f"the erasure of content {key[:8]} has been undone"


def _content_faults(session: Session, head: Head) -> Iterator[str]:
    """Yield a fault for each claim with wrong lookup keys, and for content that nothing uses."""
    after = "0" * 32
    while rows := session.rows(_SELECT_PAGE_OF_CLAIMS, head.params(after=after, page=PAGE)):
        for after, body, *keys in rows:
            if not _has_right_keys(body, keys):
                yield f"the claim of fact {after[:8]} is filed under other keys"
    for (fact,) in session.rows_by_sorting(_SELECT_UNREFERENCED_CLAIM, head.params()):
        yield f"the claim of fact {fact[:8]} has been added; no commit refers to it"
    # The writer may store a fact's combined wording before any event refers to it. Such content
    # has the salt of the fact's claim, so only unreferenced content with another salt is a fault.
    unreferenced = Contents(session, head)
    unreferenced.load(
        digests=(
            key for (key,) in session.rows_by_sorting(_SELECT_UNREFERENCED_CONTENT, head.params())
        )
    )
    if salts := {content.salt for content in unreferenced.contents.values()}:
        rows = session.rows_by_sorting(_SELECT_SALTS_WITHOUT_CLAIM, head.params(salts=array(salts)))
        salts = {salt for (salt,) in rows}
    for content in unreferenced.contents.values():
        if content.salt in salts or not is_intact(content):
            yield f"content {content.digest[:8]} has been added; no commit refers to it"


def _scope_faults(
    session: Session, address: BranchRef, main: Head, counts: Counter[type]
) -> Iterator[str]:
    """Yield faults for log rows outside every branch, lost links, wrong forks and moved tags."""
    for table, kind in _LOG_TABLES.items():
        stored = session.value(
            f"SELECT count(*) FROM everwas.{table} WHERE {_IN_SCOPE}", main.params()
        )
        if stored != counts[kind]:
            yield f"the scope has {count(stored - counts[kind], table[:-1])} outside its branches"
    for (seq,) in session.rows_by_sorting(_SELECT_UNINDEXED_LINEAGE, main.params()):
        yield f"a premise or a block of #{seq} is missing from the scope's index of those"
    if name := session.value(_SELECT_BRANCH_WITH_WRONG_FORK, main.params()):
        yield f"branch {excerpt(name)} does not fork where its history does"
    for tag in list_tags(session, main):
        owner = read_head(session, address._replace(branch=tag.branch))
        if hash_at(session, owner, tag.seq) != tag.hash:
            yield f"tag {excerpt(tag.name)} has been moved"


def _has_right_keys(body: str, keys: list[str]) -> bool:
    try:
        return list(Identity(**json.loads(body)).keys()) == keys
    except (ValueError, TypeError, AttributeError):
        return False
