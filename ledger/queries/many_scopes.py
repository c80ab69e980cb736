"""The positions of all the scopes that fit a pattern, as of one moment.

Each function here runs a bounded number of statements, however many scopes there are.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from json import loads

from ..base.scope_patterns import matching
from ..base.times import format_timestamp
from ..db.pool import Database
from ..db.session import SCHEMA_REVISION, Session, array
from ..errors import InvalidInput
from ..model.entities import Link, Name
from ..model.predicates import Vocabulary
from ..store.aliases import IS_ALIAS
from ..store.declarations import STEP, Declaration, declarations_in, live_vocabulary
from ..store.heads import EACH_SCOPE, BranchRef, Head, settle
from ..store.reverts import CommitSet, Revert, revert_of, undone_by
from .points import Position

Visible = Callable[[str], bool]  # Whether the caller may know of the scope with this name.

# `start` is the pattern up to its first wildcard, so the index on the names narrows the search.
_SELECT_HEADS = f"""
SELECT s.name, s.scope, b.branch, b.head, b.hash, b.recorded_at,
       greatest((SELECT everwas.clock()), b.recorded_at, s.read_through), s.read_through,
       b.ancestors, b.forks, b.has_reverts, b.closed::text, b.vocabulary, s.has_links, s.has_blocks
FROM everwas.scopes s, LATERAL (
    SELECT * FROM everwas.branches WHERE scope = s.scope AND branch = 0 AND head > 0 LIMIT 1) b
WHERE s.name >= %(start)s AND s.name < %(start)s || chr(1114111)
  AND (SELECT everwas.expect_schema('{SCHEMA_REVISION}'))
ORDER BY s.name
"""
_AWAIT_FIRST_WRITERS = "SELECT everwas.await_first_writers(%(moment)s)"
_SETTLE_UNBORN = "SELECT everwas.settle_unborn(%(moment)s)"
# This waits for no writer, since it would keep all the other scopes locked meanwhile.
_SETTLE_IDLE_SCOPES = """
SELECT scope, everwas.settle(scope, %(moment)s, waits => false)
FROM everwas.scopes WHERE scope = ANY (%(scopes)s::integer[])
"""
_ON_MAIN = "FROM everwas.commits WHERE scope = wanted AND branch = 0"
_SELECT_LAST_COMMITS_AT_TIME = f"""
SELECT wanted, c.seq FROM {EACH_SCOPE}, LATERAL (
    SELECT seq {_ON_MAIN} AND recorded_at <= %(moment)s
    ORDER BY recorded_at DESC, seq DESC LIMIT 1) c
"""
_SELECT_REVERTS = f"""
SELECT wanted, c.* FROM {EACH_SCOPE}, LATERAL (
    SELECT seq, reverts, drops {_ON_MAIN} AND (reverts IS NOT NULL OR drops IS NOT NULL)
    ORDER BY recorded_at DESC, seq DESC) c
"""
_SELECT_DECLARING_COMMITS = f"""
SELECT wanted, c.* FROM {EACH_SCOPE}, LATERAL (
    SELECT seq, recorded_at,
           (SELECT body FROM everwas.contents WHERE scope = wanted AND digest = basis)
    {_ON_MAIN} AND step = '{STEP}' AND basis IS NOT NULL ORDER BY recorded_at, seq) c
"""
_NAME_OF = (
    "(SELECT body::jsonb ->> 'subject' FROM everwas.claims WHERE scope = wanted AND fact = {})"
)
_SELECT_LINKS = f"""
SELECT wanted, w.* FROM {EACH_SCOPE}, LATERAL (
    SELECT seq, n, old, {_NAME_OF.format("w.old")}, fact, {_NAME_OF.format("w.fact")}
    FROM everwas.writes w WHERE scope = wanted AND branch = 0 AND {IS_ALIAS} ORDER BY old) w
"""


def heads_matching(session: Session, pattern: str, visible: Visible) -> list[Head]:
    """Return the head of main in each visible scope that fits `pattern`, by name, all at once."""
    rows = session.rows(_SELECT_HEADS, {"start": re.split(r"[*?[]", pattern)[0]})
    by_name = {name: row for name, *row in rows if visible(name)}
    return [Head(*by_name[name], scope_name=name) for name in matching(pattern, by_name)]


def await_first_writers(session: Session, moment: datetime) -> None:
    """Wait for the scopes that were being created at `moment`, which cannot be listed before."""
    session.rows(_AWAIT_FIRST_WRITERS, {"moment": moment})
    session.commit_so_far()


def positions_matching(
    database: Database, session: Session, pattern: str, visible: Visible, as_of: datetime | None
) -> list[Position]:
    """Return where each scope that fits `pattern` stood at `as_of`, or stands now.

    A recent time is made final first, also for the scopes that do not exist yet.
    """
    heads = heads_matching(session, pattern, visible)
    if as_of is None:
        return [Position(head, head.seq, head.now) for head in heads]
    session.need_primary("as_of must be made final in scopes that do not exist yet")
    if as_of > max((head.now for head in heads), default=session.now()):
        raise InvalidInput(
            f"as_of: {format_timestamp(as_of)} is in the future, where what is known can still "
            "change; to see what is planned for then, use valid_at"
        )
    session.rows(_SETTLE_UNBORN, {"moment": as_of})
    session.commit_so_far()
    await_first_writers(session, as_of)
    _settle(database, session, heads_matching(session, pattern, visible), as_of)
    heads = heads_matching(session, pattern, visible)
    seqs = dict(session.rows(_SELECT_LAST_COMMITS_AT_TIME, _of(heads) | {"moment": as_of}))
    return [Position(head, seqs.get(head.scope, 0), as_of, known_at=as_of) for head in heads]


def _settle(database: Database, session: Session, heads: list[Head], moment: datetime) -> None:
    """Settle the idle scopes together, and then wait for each one that has a writer."""
    if not (heads := [h for h in heads if moment > max(h.recorded_at, h.read_through)]):
        return
    done = dict(session.rows(_SETTLE_IDLE_SCOPES, _of(heads) | {"moment": moment}))
    session.commit_so_far()
    for head in (head for head in heads if not done.get(head.scope)):
        database.refuse_self_wait(head.scope_name)
        settle(session, BranchRef(head.scope_name), head, moment)


def undone_at(session: Session, positions: Sequence[Position]) -> list[CommitSet]:
    """Return what is not live at each position, all of which must be on main."""
    reverts: dict[int, list[Revert]] = defaultdict(list)
    if heads := [at.head for at in positions if at.head.has_reverts]:
        for scope, *row in session.rows(_SELECT_REVERTS, _of(heads)):
            reverts[scope].append(revert_of(*row))
    return [undone_by(reverts.get(at.head.scope, ()), at.seq) for at in positions]


def vocabularies_at(
    session: Session, positions: Sequence[Position], undone: Sequence[CommitSet]
) -> list[Vocabulary | None]:
    """Return the vocabulary at each position on main, or None where there never was one."""
    declared: dict[int, list[Declaration]] = defaultdict(list)
    links: dict[int, list[Link]] = defaultdict(list)
    if heads := [at.head for at in positions if at.head.vocabulary]:
        for scope, seq, n, *names in sorted(session.rows(_SELECT_LINKS, _of(heads))):
            links[scope].append(Link(seq, n, Name(*names[:2]), Name(*names[2:])))
        for scope, seq, time, basis in session.rows(_SELECT_DECLARING_COMMITS, _of(heads)):
            declared[scope] += declarations_in([(seq, time, loads(basis or "{}"))])
    return [
        live_vocabulary(
            (each for each in declared[at.head.scope] if each.seq <= at.seq),
            dead,
            (link for link in links[at.head.scope] if link.seq <= at.seq),
        )
        if at.head.vocabulary
        else None
        for at, dead in zip(positions, undone, strict=True)
    ]


def _of(heads: Sequence[Head]) -> dict[str, object]:
    return {"scopes": array(str(head.scope) for head in heads)}
