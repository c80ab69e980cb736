"""Reading aliases, and following a fact's id to the fact that its writes count as now.

An alias is a write record for each of its other names. A name is a claim, so the record holds only
ids, and each name can be erased by itself.
"""

from collections.abc import Collection, Iterable, Sequence

from ..db.session import Session, array
from ..format.records import ClaimRecord, WritePosition, WriteRecord
from ..model.entities import Entities, Link, Name
from ..model.identity import name_key, object_key
from .contents import Contents
from .heads import Head
from .log import IN_SEGMENT, WRITE_COLUMNS, of_fact, query_segments, writes_at
from .reverts import CommitSet

# The condition of the index `writes_that_alias`.
IS_ALIAS = "whole_slot AND old IS NOT NULL"
# Whether a claim has one of some names as its subject or object. It takes `keys_of_names`.
HAS_A_NAME = """(subject_key IN (SELECT unnest(%(subjects)s::uuid[]))
    OR value_key IN (SELECT unnest(%(objects)s::uuid[]))) IS TRUE"""

_SELECT_ALIASES = f"""
SELECT {WRITE_COLUMNS} FROM everwas.writes WHERE {IN_SEGMENT} AND {IS_ALIAS} ORDER BY old
"""
_SELECT_ALIASES_OF_SCOPE = f"""
SELECT {WRITE_COLUMNS} FROM everwas.writes WHERE scope = %(scope)s AND {IS_ALIAS}
ORDER BY branch, old
"""
_SELECT_RESTATED_FROM = f"""
SELECT {WRITE_COLUMNS} FROM everwas.writes
WHERE {IN_SEGMENT} AND restates IS NOT NULL AND old = %(fact)s::uuid AND seq <= %(end)s
ORDER BY restates
"""
_SELECT_RECORDS_OF_FACT = f"""
SELECT {WRITE_COLUMNS} FROM everwas.writes
WHERE {IN_SEGMENT} AND {of_fact("%(fact)s::uuid")} AND seq <= %(end)s ORDER BY said_at
"""


def keys_of_names(names: Collection[str]) -> dict[str, str]:
    return {"subjects": array(map(name_key, names)), "objects": array(map(object_key, names))}


def read_links(session: Session, head: Head) -> list[Link]:
    """All the branch's links between names, live or not, oldest first."""
    records = (WriteRecord(*row) for row in query_segments(session, head, _SELECT_ALIASES))
    return links_in(sorted(records), Contents(session, head))


def aliases_of_scope(session: Session, head: Head) -> list[WriteRecord]:
    """The `alias` records of all the scope's branches."""
    return [WriteRecord(*row) for row in session.rows(_SELECT_ALIASES_OF_SCOPE, head.params())]


def has_any_alias(session: Session, head: Head) -> bool:
    """Whether any branch of the scope has ever had an alias."""
    return bool(session.rows(f"{_SELECT_ALIASES_OF_SCOPE} LIMIT 1", head.params()))


def links_in(records: Sequence[WriteRecord], contents: Contents) -> list[Link]:
    """The links that these `alias` records make."""
    contents.load(fact for record in records for fact in (record.fact, str(record.old)))

    def name(fact: str) -> Name:
        return Name(fact, None if fact in contents.erased else contents.identity(fact).subject)

    return [Link(r.seq, r.n, name(str(r.old)), name(r.fact)) for r in records]


def live_entities(links: Iterable[Link], dead: CommitSet) -> Entities:
    return Entities(link for link in links if not dead.has(link.seq, link.n))


def current_claim(
    session: Session, head: Head, contents: Contents, prefix: str, end: int
) -> ClaimRecord:
    """The fact whose id starts with `prefix`, under the names that it has at commit `end`.

    Making or reverting an alias renames a fact, unless some write still gives it as it is.
    """
    return contents.claims[_counts_as(session, head, contents, contents.find(prefix).fact, end)]


def _counts_as(session: Session, head: Head, contents: Contents, fact: str, end: int) -> str:
    if not head.vocabulary or not (left := _restated_from(session, head, fact, end)):
        return fact
    last = {r.target: r for r in sorted([*_records_of(session, head, fact, end), *left])}
    given = [last[w.position] for w in sorted(writes_at(session, head, last)) if w.gives]
    if not given or any(record.fact == fact for record in given):
        return fact
    record = given[0]
    while later := [
        r
        for r in _restated_from(session, head, record.fact, end)
        if r.target == record.target and r.position > record.position
    ]:
        record = max(later)
    contents.load([fact, record.fact])
    if contents.erased & {fact, record.fact}:
        return fact
    was, now = contents.identity(fact), contents.identity(record.fact)
    return fact if (was.subject, was.object) == (now.subject, now.object) else record.fact


def renamed_writes(
    session: Session, head: Head, contents: Contents, fact: str, end: int
) -> dict[WritePosition, str]:
    """The writes that count as `fact` at `end`, but were stored as a fact with other names."""
    if not head.vocabulary:
        return {}
    arrived = [record for record in _records_of(session, head, fact, end) if record.restates]
    left = _restated_from(session, head, fact, end) if arrived else []
    last = {record.target: record for record in sorted([*arrived, *left])}
    writes = list(writes_at(session, head, {p for p, r in last.items() if r.fact == fact}))
    contents.load([fact, *(write.fact for write in writes)])

    def names(of: str) -> object:
        return contents.identity(fact if of in contents.erased else of)._replace(predicate=None)

    return {write.position: write.fact for write in writes if names(write.fact) != names(fact)}


def _restated_from(session: Session, head: Head, fact: str, end: int) -> list[WriteRecord]:
    rows = query_segments(session, head, _SELECT_RESTATED_FROM, fact=fact, end=end)
    return [record for row in rows if (record := WriteRecord(*row)).fact != fact]


def _records_of(session: Session, head: Head, fact: str, end: int) -> list[WriteRecord]:
    rows = query_segments(session, head, _SELECT_RECORDS_OF_FACT, fact=fact, end=end)
    return [WriteRecord(*row) for row in rows]
