"""The tail of a scope's log: what has been written since an erasure began to look.

An erasure looks through the scope without its lock, and then, under the lock, only through the
tail. The same statements serve for both. Where one passes over a whole table it names that table
with `every`, and `Tail.narrow` puts the table's new rows in that place. A statement that names a
table in the usual way sees all of it, which is slower and never wrong.
"""

from typing import Any, NamedTuple

from ..db.session import Session
from ..store.heads import Head


def every(table: str) -> str:
    """Return the SQL for all of a table's rows, or in a tail for the new ones. Give it an alias."""
    return f"(TABLE everwas.{table})"


def _new_rows(table: str, also: str = "") -> str:
    return f"""(
    SELECT new.* FROM unnest(%(tail_branches)s::integer[], %(tail_seqs)s::bigint[]) seen (at, upto),
    LATERAL (SELECT * FROM everwas.{table}
             WHERE scope = %(scope)s AND branch = at AND seq > upto {also}
             ORDER BY seq OFFSET 0) new)
    """


def _rows_used(table: str, key: str, used: str) -> str:
    return f"""(
    SELECT found.* FROM ({used}) used (id), LATERAL (
        SELECT * FROM everwas.{table} WHERE scope = %(scope)s AND {key} = used.id LIMIT 1) found)
    """


_COMMITS, _WRITES, _EVENTS = map(_new_rows, ("commits", "writes", "events"))
_SELECT_FACTS = f"SELECT DISTINCT unnest(ARRAY[fact, old]) FROM {_WRITES} w"
_SELECT_DIGESTS = f"""
SELECT unnest(ARRAY[message, source, basis]) FROM {_COMMITS} c
UNION SELECT unnest(ARRAY[wording, as_said, message, source, basis]) FROM {_WRITES} w
UNION SELECT wording FROM {_EVENTS} e
"""
# The key of a call that made no commit has the number 0, whenever it was stored.
_REQUESTS = f"""(
    SELECT * FROM {_new_rows("requests", "AND seq >= 0")} r
    UNION ALL
    SELECT r.* FROM everwas.branches b, LATERAL (
        SELECT * FROM everwas.requests
        WHERE scope = %(scope)s AND branch = b.branch AND seq >= 0 AND seq < 1
        ORDER BY seq OFFSET 0) r
    WHERE b.scope = %(scope)s)
"""
_NARROWED = {
    "commits": _COMMITS,
    "writes": _WRITES,
    "events": _EVENTS,
    "requests": _REQUESTS,
    "claims": _rows_used("claims", "fact", _SELECT_FACTS),
    "contents": _rows_used("contents", "digest", _SELECT_DIGESTS),
}

_SELECT_MARKS = """
SELECT branch, head, forked_at, cardinality(set_aside) FROM everwas.branches WHERE scope = %(scope)s
"""
_SELECT_SUMMARY = f"""
SELECT min(recorded_at), bool_or(erases IS NOT NULL),
       bool_or(reverts IS NOT NULL OR drops IS NOT NULL OR merges IS NOT NULL)
FROM {_COMMITS} c
"""
_SELECT_WRITES = f"SELECT branch, seq, n, fact, old, wording IS NOT NULL, op::text FROM {_WRITES} w"
_SELECT_RESPELLED = f"SELECT true FROM {_WRITES} w WHERE former_ids IS NOT NULL LIMIT 1"
_SELECT_EVENTS = f"SELECT branch, seq, write, fact FROM {_EVENTS} e"


class Outdated(Exception):
    """What was found before no longer stands, so the whole scope has to be looked through again."""


class Mark(NamedTuple):
    """How far one branch had come."""

    head: int
    forked_at: int
    times_set_aside: int


def read_marks(session: Session, head: Head) -> dict[int, Mark]:
    """Return the mark of each of the scope's branches, by its number."""
    return {branch: Mark(*mark) for branch, *mark in session.rows(_SELECT_MARKS, head.params())}


class Tail:
    """The commits that came after some `marks`. Raises `Outdated` if more happened than appending.

    Attributes:
        marks: The marks at its end.
        length: How many writes it has.
        facts: The facts that its writes and events name.
        digests: The content that it refers to.
        began_at: The earliest time of its commits, or None if it has none.
    """

    def __init__(self, session: Session, head: Head, marks: dict[int, Mark]) -> None:
        self.marks = read_marks(session, head)
        seen = {
            branch: marks.get(branch, Mark(now.forked_at, now.forked_at, 0))
            for branch, now in self.marks.items()
        }
        moved = {branch: was.head for branch, was in seen.items() if was != self.marks[branch]}
        self.params: dict[str, Any] = {"tail_branches": [*moved], "tail_seqs": [*moved.values()]}
        params = head.params(**self.params)
        [(self.began_at, erases, self._refolds)] = session.rows(_SELECT_SUMMARY, params)
        if erases or any(seen[branch][1:] != self.marks[branch][1:] for branch in moved):
            raise Outdated
        if self._refolds and session.value(_SELECT_RESPELLED, params):
            raise Outdated  # A merge respelled a fact, whose former id may be older than the tail.
        writes, events = (session.rows(sql, params) for sql in (_SELECT_WRITES, _SELECT_EVENTS))
        self.length = len(writes)
        self.facts = {event[3] for event in events} | {f for w in writes for f in w[3:5] if f}
        self.digests = {digest for (digest,) in session.rows(_SELECT_DIGESTS, params) if digest}
        self._refolds = self._refolds or any(op == "restate" for *_, op in writes)
        self._reworded_unseen = _reworded_unseen(writes, set(events))

    def narrow(self, sql: str) -> str:
        """Return `sql` with the tail's rows in the place of `every` row. It needs `params`."""
        for table, rows in _NARROWED.items():
            sql = sql.replace(every(table), rows)
        return sql

    def names_all_wordings_of(self, facts: set[str]) -> bool:
        """Whether each wording that the tail stored for these facts is among its `digests`.

        The writer also stores a fact's combined wording, which an event refers to only as a rule.
        """
        return not (facts and self._refolds) and facts.isdisjoint(self._reworded_unseen)


def _reworded_unseen(writes: list[Any], events: set[Any]) -> set[str]:
    """Return the facts worded by a write that has no event, or by two writes of one commit."""
    found: set[str] = set()
    worded: set[tuple[int, int, str]] = set()
    for branch, seq, n, fact, _, has_wording, _ in writes:
        if has_wording:
            if (branch, seq, n, fact) not in events or (branch, seq, fact) in worded:
                found.add(fact)
            worded.add((branch, seq, fact))
    return found
