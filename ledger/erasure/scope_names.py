"""Renaming and dropping a scope, after which its name is nowhere in the database.

No hash covers a scope's name, so a renaming changes no commit. Tokens are left to the caller.
"""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from urllib.parse import quote

from ..base.display import excerpt
from ..db.session import Session
from ..errors import Conflict, NotFound
from ..lineage.reads import erase_queries_of_scope
from ..model.rendering import count
from ..store.branches import has_history
from ..store.heads import BranchRef, Head, lock_head, read_head
from ..store.holds import list_holds

_IN_SCOPE = "scope = %(scope)s"
_COUNT_COMMITS = f"SELECT sum(head - forked_at)::bigint FROM everwas.branches WHERE {_IN_SCOPE}"
_DROP = "SELECT everwas.drop_scope(%(scope)s, %(actor)s)"
# What has been read under a name stays final for whichever scope has that name next.
_SETTLE_UNBORN = "SELECT everwas.settle_unborn(%(moment)s)"
_RENAME = f"""
UPDATE everwas.scopes SET name = %(new)s, read_through = greatest(read_through, %(moment)s)
WHERE {_IN_SCOPE}
"""
_RENAME_IN_DIRECTORY = f"UPDATE everwas.directory SET name = %(new)s WHERE {_IN_SCOPE}"
_DELETE_LEASES = """
DELETE FROM everwas.leases WHERE scope_name = %(old)s RETURNING expires_at > everwas.clock()
"""
_KEYS_WITH_NAME = f"everwas.requests WHERE {_IN_SCOPE} AND key ~ %(named)s"
_COUNT_KEYS, _DELETE_KEYS = (
    f"SELECT count(*) FROM {_KEYS_WITH_NAME}",
    f"DELETE FROM {_KEYS_WITH_NAME}",
)
_SELECT_MIRROR = f"SELECT target FROM everwas.mirrors WHERE {_IN_SCOPE}"
_DELETE_MIRROR = f"DELETE FROM everwas.mirrors WHERE {_IN_SCOPE} AND target ~ %(named)s"
# An error quotes only the start of a long name.
_QUOTES_NAME = f"{_IN_SCOPE} AND strpos(error, left(%(old)s, 40)) > 0"
_DELETE_JOBS = f"DELETE FROM everwas.jobs WHERE {_QUOTES_NAME}"
_CLEAR_ERRORS = f"""
UPDATE everwas.{{}} SET error = 'it failed before the scope was renamed' WHERE {_QUOTES_NAME}
"""
_SELECT_REFS = f"""
SELECT name FROM everwas.branches WHERE {_IN_SCOPE} AND branch > 0 AND name ~ %(named)s
UNION ALL SELECT name FROM everwas.tags WHERE {_IN_SCOPE} AND name ~ %(named)s LIMIT 1
"""
_SELECT_PATTERN = "SELECT pattern FROM everwas.standing_declarations WHERE pattern ~ %(named)s"


def count_commits(session: Session, main: Head) -> int:
    """Return the number of commits on all the scope's branches."""
    return session.value(_COUNT_COMMITS, main.params()) or 0


def lock_scope(session: Session, name: str) -> Head:
    """Take the lock of a scope that has a row, even with no history, and return main's head."""
    if not (before := read_head(session, BranchRef(name))).scope:
        raise NotFound(f"there is no scope {excerpt(name)}")
    if (main := lock_head(session, BranchRef(name))).scope != before.scope:
        raise NotFound(f"scope {excerpt(name)} has just been renamed or dropped")
    return main


def rename(session: Session, old: str, new: str, actor: str) -> list[str]:
    """Give a scope another name, and return notes on what has gone with the old one."""
    session.lift_time_limits()
    was_read = read_head(session, BranchRef(new)).scope
    # Locking the new name gives it a row, and so waits for a first writer who is in flight there.
    locks = {old: lock_scope, new: lambda session, name: lock_head(session, BranchRef(name))}
    heads = {name: locks[name](session, name) for name in sorted(locks)}
    main, vacant = heads[old], heads[new]
    if not has_history(session, main):
        raise NotFound(f"there is no scope {excerpt(old)}")
    if has_history(session, vacant):
        raise Conflict(f"scope {excerpt(new)} exists; rename or drop that one first")
    session.rows(_DROP, vacant.params(actor=actor))
    notes = list(_forget_name(session, main))
    for statement in (_RENAME_IN_DIRECTORY, _RENAME):
        session.rows(statement, main.params(new=new, moment=vacant.read_through))
    if was_read:
        notes.append("the new name was that of an empty scope, whose recorded reads are gone")
    session.rows(_SETTLE_UNBORN, {"moment": main.read_through})
    return notes


def drop(session: Session, main: Head, actor: str) -> datetime:
    """Delete all of a scope whose lock this session has, and return the time."""
    session.lift_time_limits()
    erase_queries_of_scope(session, main)  # A call's rows in other scopes have its query too.
    dropped_at = session.value(_DROP, main.params(actor=actor))
    session.rows(_SETTLE_UNBORN, {"moment": max(main.read_through, main.recorded_at)})
    return dropped_at


def left_by_drop(session: Session, main: Head) -> Iterator[str]:
    """Yield a note for each thing that dropping the scope is known not to reach."""
    if mirror := session.value(_SELECT_MIRROR, main.params()):
        yield f"the mirror at {mirror} keeps its copy of the scope"
    yield from _patterns_that_name(session, main.scope_name)


def _forget_name(session: Session, main: Head) -> Iterator[str]:
    """Remove the rows beside the log that spell the old name, and yield a note for each kind."""
    params = main.params(old=main.scope_name, named=_as_a_word(main.scope_name))
    if held := sum(live for (live,) in session.rows(_DELETE_LEASES, params)):
        yield f"ended {count(held, 'lease')} under the old name"
    if keys := session.value(_COUNT_KEYS, params):
        named = f"{count(keys, 'idempotency key')} with the old name in it"
        if list_holds(session, [main.scope_name]):
            yield f"a hold keeps {named}; after its release, `erase` that name as a mention"
        else:
            session.rows(_DELETE_KEYS, params)
            yield f"forgot {named}, so the same write or import would be stored again"
    if mirror := session.value(_SELECT_MIRROR, params):
        session.rows(_DELETE_MIRROR, params)
        kept = session.value(_SELECT_MIRROR, params)
        yield f"the mirror at {mirror} keeps the old name in its files" + (
            "" if kept else ", and is turned off, since its address has that name too"
        )
    session.rows(_DELETE_JOBS, params)
    for table in ("extractions", "retention"):
        session.rows(_CLEAR_ERRORS.format(table), params)
    if ref := session.value(_SELECT_REFS, params):
        yield f"the branch or tag {excerpt(ref)} keeps the old name in its own"
    yield from _patterns_that_name(session, main.scope_name)


def _patterns_that_name(session: Session, name: str) -> Iterator[str]:
    for pattern in {each for (each,) in session.rows(_SELECT_PATTERN, {"named": _as_a_word(name)})}:
        yield f"the pattern {excerpt(pattern)} keeps the name, until you `undeclare` it"


def _as_a_word(name: str) -> str:
    """A Postgres regular expression for `name` by itself, also as JSON or a URL would spell it."""
    spellings = {name, json.dumps(name)[1:-1], quote(name), quote(name, safe="")}
    escaped = (re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", each) for each in sorted(spellings))
    return f"(^|[^[:alnum:]])({'|'.join(escaped)})($|[^[:alnum:]])"
