"""Creating and listing tags and branches."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from ..base.display import excerpt
from ..base.times import BEGINNING, TICK
from ..base.validation import check_name
from ..db.session import Session
from ..errors import Conflict, InvalidInput
from ..limits import MAX_NAME_CHARS
from ..model.results import Closing
from .heads import MAIN, Head
from .log import IN_BRANCH, commits_at, hash_at

PROPOSAL = "proposal/"  # How the name of a proposal's branch starts.

_SELECT_BRANCHES = """
SELECT b.name, (SELECT name FROM everwas.branches WHERE scope = %(scope)s AND branch = b.parent),
       b.forked_at, b.head, b.hash, coalesce(b.closed::text, 'open'), b.created_by, b.created_at
FROM everwas.branches b WHERE b.scope = %(scope)s ORDER BY b.branch
"""
_SELECT_PARENTS_TO_OPEN = f"""
WITH RECURSIVE above AS (
    SELECT *, 0 AS depth FROM everwas.branches WHERE {IN_BRANCH}
    UNION ALL
    SELECT b.*, depth + 1 FROM above, LATERAL (
        SELECT * FROM everwas.branches WHERE scope = %(scope)s AND branch = above.parent LIMIT 1) b
    WHERE depth = 0 OR above.closed IS NOT NULL
)
SELECT name, forked_at, closed::text FROM above WHERE depth > 0
"""
_SELECT_TAGS = """
SELECT t.name, (SELECT name FROM everwas.branches WHERE scope = %(scope)s AND branch = t.branch),
       t.seq, t.hash, t.created_by, t.created_at
FROM everwas.tags t WHERE t.scope = %(scope)s
"""
_SELECT_STATUS_BY_NAME = """
SELECT coalesce(closed::text, 'open') FROM everwas.branches
WHERE scope = %(scope)s AND name = %(name)s
"""
_RENAME_BRANCH = (
    "UPDATE everwas.branches SET name = %(to)s WHERE scope = %(scope)s AND name = %(name)s"
)
_INSERT_BRANCH = """
INSERT INTO everwas.branches (
    scope, branch, name, parent, forked_at, ancestors, forks, created_by, created_at,
    head, hash, recorded_at, has_reverts, vocabulary)
SELECT %(scope)s, max(branch) + 1, %(name)s, %(branch)s, %(seq)s, %(ancestors)s::integer[],
       %(forks)s::bigint[], %(actor)s, %(at)s, %(seq)s, decode(%(hash)s, 'hex'), %(recorded_at)s,
       %(has_reverts)s, CASE WHEN %(has_declared)s THEN gen_random_uuid() END
FROM everwas.branches WHERE scope = %(scope)s
"""
_SELECT_MADE_BY_AT = """
SELECT true FROM everwas.{}
WHERE scope = %(scope)s AND (created_by, created_at) = (%(actor)s, %(at)s)
"""
_INSERT_TAG = """
INSERT INTO everwas.tags
VALUES (%(scope)s, %(name)s, %(branch)s, %(seq)s, decode(%(hash)s, 'hex'), %(actor)s, %(at)s)
"""


@dataclass(frozen=True)
class Branch:
    """One line of a scope's history.

    Attributes:
        name: Its name. A closed branch whose name is used again becomes `name~1`.
        parent: The branch that it forked from.
        forked_at: The last commit that it shares with its parent. Its own come after that.
        head: The `seq` of its last commit.
        hash: That commit's hash.
        status: `open`, `merged` or `discarded`.
        created_by: Who started it.
        created_at: When they did.
    """

    name: str
    parent: str | None
    forked_at: int
    head: int
    hash: str | None
    status: Literal["open", "merged", "discarded"]
    created_by: str | None
    created_at: datetime | None


@dataclass(frozen=True)
class Tag:
    """A name for one commit, which never moves.

    Attributes:
        name: The name.
        branch: The branch that holds the commit.
        seq: The commit's number.
        hash: The commit's hash.
        created_by: Who made the tag.
        created_at: When they did.
    """

    name: str
    branch: str
    seq: int
    hash: str | None
    created_by: str
    created_at: datetime


def check_label(value: object) -> str:
    """Return the name of a new tag or branch, which must not read as another kind of point."""
    name = check_name(value, "name")
    if name == "HEAD" or name.isdecimal() or name.startswith("#") or "~" in name or ":" in name:
        raise InvalidInput(
            f"name: {excerpt(name)} cannot name a tag or branch; avoid HEAD, a bare number, "
            "a leading #, and the characters ~ and :"
        )
    return name


def list_branches(session: Session, head: Head) -> list[Branch]:
    """Return all the scope's branches, open or closed, in order of creation."""
    return [Branch(*row) for row in session.rows(_SELECT_BRANCHES, head.params())]


def has_history(session: Session, head: Head) -> bool:
    """Whether the scope has a commit or a branch, and so can be said to exist."""
    return bool(head.seq) or len(list_branches(session, head)) > 1


def list_tags(session: Session, head: Head) -> list[Tag]:
    tags = (Tag(*row) for row in session.rows(_SELECT_TAGS, head.params()))
    return sorted(tags, key=lambda tag: (tag.seq, tag.created_at, tag.name))


def find_tag(session: Session, head: Head, name: str) -> Tag | None:
    rows = session.rows(f"{_SELECT_TAGS} AND t.name = %(name)s", head.params(name=name))
    return Tag(*rows[0]) if rows else None


def branch_status(session: Session, head: Head, name: str) -> str | None:
    """Return `open`, `merged` or `discarded`, or None if there is no such branch."""
    return session.value(_SELECT_STATUS_BY_NAME, head.params(name=name))


def branch_name(session: Session, head: Head) -> str:
    return (
        session.value(f"SELECT name FROM everwas.branches WHERE {IN_BRANCH}", head.params()) or MAIN
    )


class Ancestor(NamedTuple):
    name: str
    forked_at: int
    closed: Closing | None


def parents_to_open(session: Session, head: Head) -> list[Ancestor]:
    """A branch's closed parents, nearest first, and then the open one that it merges into."""
    return [Ancestor(*row) for row in session.rows(_SELECT_PARENTS_TO_OPEN, head.params())]


def closed_above(branches: list[Branch], name: str) -> tuple[list[Branch], str | None]:
    """A branch's closed parents, nearest first, and the open one above them that it merges into."""
    by_name = {branch.name: branch for branch in branches}
    closed: list[Branch] = []
    parent = by_name[name].parent
    while parent and by_name[parent].status != "open":
        closed.append(by_name[parent])
        parent = by_name[parent].parent
    return closed, parent


# The caller of any function below must hold the scope's lock.


def create_tag(session: Session, head: Head, seq: int, name: str, actor: str, at: datetime) -> None:
    """Tag commit `seq`. Tagging the same commit again changes nothing."""
    owner = head.segments(seq)[-1].branch if seq else 0
    named = hash_at(session, head, seq)
    if known := find_tag(session, head, name):
        if known.hash == named:
            return
        raise Conflict(f"tag {excerpt(name)} names #{known.seq} already, and tags never move")
    if branch_status(session, head, name):
        raise Conflict(f"{excerpt(name)} is the name of a branch")
    at = _unique_time(session, head, "tags", actor, at)
    session.rows(
        _INSERT_TAG, head.params(name=name, branch=owner, seq=seq, hash=named, actor=actor, at=at)
    )


def create_branch(
    session: Session, parent: Head, seq: int, name: str, actor: str, at: datetime
) -> None:
    """Fork a branch from commit `seq` of `parent`. A closed branch gives up its name.

    This adds one row, whatever the size of the scope.
    """
    if find_tag(session, parent, name):
        raise Conflict(f"{excerpt(name)} is the name of a tag")
    if (status := branch_status(session, parent, name)) == "open":
        raise Conflict(f"there is a branch {excerpt(name)} already")
    if status:
        rename_branch(session, parent, name, spare_name(session, parent, name))
    if any(commit.closes for commit in commits_at(session, parent, [seq])):
        seq -= 1  # Nothing may follow that commit, and it changes nothing.
    segments = parent.segments(seq) if seq else []
    last = next(iter(commits_at(session, parent, [seq])), None)
    session.rows(
        _INSERT_BRANCH,
        parent.params(
            name=name,
            seq=seq,
            ancestors=[part.branch for part in segments],
            forks=[min(part.upto, seq) for part in segments],
            actor=actor,
            at=_unique_time(session, parent, "branches", actor, at),
            hash=last and last.hash,
            recorded_at=last.recorded_at if last else BEGINNING,
            has_reverts=parent.has_reverts,
            has_declared=parent.vocabulary is not None,
        ),
    )


def _unique_time(session: Session, head: Head, table: str, actor: str, at: datetime) -> datetime:
    """Return `at`, or the next instant at which the actor has made no other tag or branch.

    Other databases know a tag or branch by its actor and time, and a clock may stand still.
    """
    while session.value(_SELECT_MADE_BY_AT.format(table), head.params(actor=actor, at=at)):
        at += TICK
    return at


def spare_name(session: Session, head: Head, name: str) -> str:
    """Return `name~1`, or the next such name that is free. Users cannot choose these."""
    taken = {each.name for each in (*list_branches(session, head), *list_tags(session, head))}
    return next_name(name, taken)


def next_name(name: str, taken: Collection[str]) -> str:
    name = name.partition("~")[0][: MAX_NAME_CHARS - 10]
    return next(f"{name}~{n}" for n in range(1, len(taken) + 2) if f"{name}~{n}" not in taken)


def rename_branch(session: Session, head: Head, name: str, to: str) -> None:
    session.rows(_RENAME_BRANCH, head.params(name=name, to=to))
