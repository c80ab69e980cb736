"""The retention policies of this database. A commit records each change, for the audit trail."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from ..db.session import Session, array
from ..model.custody import AGES, Retention
from .directory import names_by_number
from .heads import Head

_SELECT_POLICIES = """
SELECT scope, sources, ended, facts, reads, actor, set_at, applied_at, error
FROM everwas.retention WHERE scope = ANY (%(scopes)s::integer[])
"""
_DELETE = "DELETE FROM everwas.retention WHERE scope = %(scope)s"
_INSERT = """
INSERT INTO everwas.retention
VALUES (%(scope)s, %(sources)s, %(ended)s, %(facts)s, %(reads)s, %(actor)s, %(at)s)
"""
_SELECT_DUE = """
SELECT (SELECT name FROM everwas.scopes WHERE scope = r.scope) FROM everwas.retention r
WHERE due_at <= CASE WHEN %(all)s THEN 'infinity' ELSE (SELECT everwas.clock()) END ORDER BY due_at
"""
_NOTE_ATTEMPT = """
UPDATE everwas.retention
SET due_at = %(due_at)s, error = %(error)s, applied_at = coalesce(%(applied_at)s, applied_at)
WHERE scope = %(scope)s AND set_at = %(set_at)s
"""


def list_policies(session: Session, scopes: Sequence[str]) -> list[Retention]:
    """Return the policy of each of these scopes that has one."""
    names = names_by_number(session, scopes)
    rows = session.rows(_SELECT_POLICIES, {"scopes": array(map(str, names))})
    return sorted((Retention(names[n], *row) for n, *row in rows), key=lambda each: each.scope)


def save_policy(session: Session, head: Head, ages: Mapping[str, float], actor: str) -> None:
    """Replace the scope's policy as of its last commit. With no `ages` it has none."""
    session.rows(_DELETE, head.params())
    if ages:
        given = {name: ages.get(name) for name in AGES}
        session.rows(_INSERT, head.params(**given, actor=actor, at=head.recorded_at))


def scopes_with_policy(session: Session, *, due: bool) -> list[str]:
    """Return the scopes that have a policy, or only those where it is `due`, longest due first."""
    return [name for (name,) in session.rows(_SELECT_DUE, {"all": not due}) if name]


def note_attempt(
    session: Session,
    head: Head,
    policy: Retention,
    rest: timedelta,
    *,
    applied: bool = False,
    error: str | None = None,
) -> None:
    """Make `policy` due again after `rest`, unless it has been replaced meanwhile."""
    now = session.now()
    how = {"due_at": now + rest, "applied_at": now if applied else None, "error": error}
    session.rows(_NOTE_ATTEMPT, head.params(set_at=policy.set_at, **how))
