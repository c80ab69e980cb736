"""The directory of scopes, which leads from a name to the number that keys all of a scope's rows.

A statement that has the number goes straight to the scope's own server. So a process remembers the
numbers that it has seen. One may be out of date, so whatever uses it checks the name too.
"""

from collections.abc import Iterable

from ..db.session import Session

_NUMBERS_REMEMBERED = 100_000

_SELECT_NUMBER = "SELECT scope FROM everwas.directory WHERE name = %(name)s"
_SELECT_NAME = "SELECT name FROM everwas.directory WHERE scope = %(scope)s"
_SELECT_NAMES_BY_NUMBER = """
SELECT scope, name FROM everwas.directory WHERE name = ANY (%(names)s::text[])
"""


def likely_number(session: Session, name: str) -> int | None:
    """Return the number that the scope had when this process last looked, if it had one."""
    if (number := session.scope_numbers.get(name)) is None:
        note_number(session, name, number := session.value(_SELECT_NUMBER, {"name": name}))
    return number


def note_number(session: Session, name: str, number: int | None) -> None:
    """Remember a scope's number, or with 0 or None, that there is no such scope."""
    known = session.scope_numbers
    if not number:
        known.pop(name, None)
    elif known.get(name) != number:
        if len(known) >= _NUMBERS_REMEMBERED:
            known.clear()
        known[name] = number


def scope_name(session: Session, scope: int) -> str | None:
    """Return the name of the scope with this number, or None if it has been dropped."""
    return session.value(_SELECT_NAME, {"scope": scope})


def names_by_number(session: Session, names: Iterable[str]) -> dict[int, str]:
    """Return those of `names` that are scopes, each under its number."""
    return dict(session.rows(_SELECT_NAMES_BY_NUMBER, {"names": list(names)}))
