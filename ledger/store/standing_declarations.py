"""Declarations that were made for a pattern of scopes, and that each new scope gets if it fits.

They are settings of the ledger, and belong to no scope's history. A scope that gets one records it
as an ordinary declaration, so its history stands by itself.
"""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime

from ..base.canonical_json import canonical
from ..base.scope_patterns import matching
from ..db.session import Session
from ..model.predicates import Predicate, spelling_key

_SELECT_ALL = """
SELECT pattern, predicate, actor, declared_at FROM everwas.standing_declarations
ORDER BY pattern, name_key
"""
_DELETE = """
DELETE FROM everwas.standing_declarations WHERE pattern = %(pattern)s AND name_key = %(key)s::uuid
RETURNING pattern, predicate, actor, declared_at
"""
_INSERT = """
INSERT INTO everwas.standing_declarations
VALUES (%(pattern)s, %(key)s::uuid, %(predicate)s, %(actor)s, everwas.clock())
"""


@dataclass(frozen=True)
class StandingDeclaration:
    """A declaration that each new scope gets, if its name fits a pattern.

    Attributes:
        scopes: The pattern.
        predicate: What is declared.
        actor: Who declared it. The new scopes' commits are made in this name.
        declared_at: When they did.
    """

    scopes: str
    predicate: Predicate
    actor: str
    declared_at: datetime


def list_standing(session: Session, scope: str | None = None) -> list[StandingDeclaration]:
    """Return the standing declarations, or those that fit the name `scope`, oldest first."""
    found = (_of_row(*row) for row in session.rows(_SELECT_ALL))
    fitting = (each for each in found if scope is None or matching(each.scopes, [scope]))
    return sorted(fitting, key=lambda each: each.declared_at)


def save_standing(session: Session, pattern: str, predicate: Predicate, actor: str) -> None:
    """Add a standing declaration, in place of any that the pattern has for that predicate."""
    remove_standing(session, pattern, predicate.name)
    said = {"predicate": canonical(vars(predicate)), "actor": actor}
    session.rows(_INSERT, _key(pattern, predicate.name) | said)


def remove_standing(session: Session, pattern: str, name: str) -> StandingDeclaration | None:
    """Remove a standing declaration, and return it if there was one."""
    return next((_of_row(*row) for row in session.rows(_DELETE, _key(pattern, name))), None)


def _key(pattern: str, name: str) -> dict[str, str]:
    return {"pattern": pattern, "key": hashlib.sha256(spelling_key(name).encode()).hexdigest()[:32]}


def _of_row(pattern: str, predicate: str, actor: str, at: datetime) -> StandingDeclaration:
    return StandingDeclaration(pattern, Predicate(**json.loads(predicate)), actor, at)
