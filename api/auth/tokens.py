"""Tokens: who may reach which scopes through a server, and as which actor."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, cast, get_args

from ...ledger.base.display import excerpt
from ...ledger.base.scope_patterns import is_pattern
from ...ledger.base.validation import check_name
from ...ledger.db.session import Session
from ...ledger.errors import InvalidInput, NotFound

Rights = Literal["read", "propose", "write", "admin"]
RIGHTS: tuple[Rights, ...] = get_args(Rights)

_SECRET = re.compile(r"ew_([0-9a-f]{12})_[0-9a-f]{48}")
_COLUMNS = "id, actor, scopes, rights, created_at, revoked_at"
_CREATE = f"""
INSERT INTO everwas.tokens
VALUES (%(id)s, decode(%(digest)s, 'hex'), %(actor)s, %(scopes)s::text[], %(rights)s,
        everwas.clock())
RETURNING {_COLUMNS}
"""
_FIND = f"SELECT digest, {_COLUMNS} FROM everwas.tokens WHERE id = %(id)s AND revoked_at IS NULL"
_HOLDERS = "SELECT id FROM everwas.tokens WHERE %(entry)s = ANY (scopes) AND revoked_at IS NULL"
# A scope exists once it has a commit on main, or a second branch.
_EXISTING = """
SELECT name FROM everwas.scopes s
WHERE name = ANY (%(names)s::text[])
  AND EXISTS (SELECT FROM everwas.branches WHERE scope = s.scope AND (head > 0 OR branch > 0))
"""
_ONE_CHOICE = re.compile(r"\[\w\]")
_REVOKE = f"""
UPDATE everwas.tokens SET revoked_at = coalesce(revoked_at, everwas.clock()) WHERE id = %(id)s
RETURNING {_COLUMNS}
"""


@dataclass(frozen=True)
class Token:
    """Each of the rights includes those before it. `secret` is known only when it is made."""

    id: str
    actor: str
    scopes: list[str] = field(hash=False)
    rights: Rights
    created_at: datetime | None = None
    revoked_at: datetime | None = None
    secret: str | None = field(default=None, repr=False, compare=False)


def create_token(session: Session, actor: object, scopes: object, rights: object) -> Token:
    if rights not in RIGHTS:
        raise InvalidInput(f"rights: {excerpt(rights)} is not one of {', '.join(RIGHTS)}")
    if not isinstance(scopes, list | tuple) or not scopes:
        raise InvalidInput("scopes: expected a list of names or patterns, such as ['customer/*']")
    name = secrets.token_hex(6)
    secret = f"ew_{name}_{secrets.token_hex(24)}"
    given = {
        "actor": check_name(actor, "actor"),
        "scopes": [check_name(s, "scopes") for s in scopes],
    }
    [row] = session.rows(_CREATE, given | {"id": name, "digest": _digest(secret), "rights": rights})
    return Token(*row, secret=secret)


def find_token(session: Session, secret: str) -> Token | None:
    shaped = _SECRET.fullmatch(secret)
    for digest, *row in session.rows(_FIND, {"id": shaped[1]}) if shaped else ():
        if hmac.compare_digest(digest, _digest(secret)):
            return Token(*row)
    return None


def patterns_among(session: Session, entries: Iterable[str]) -> list[str]:
    """Those of a token's entries that are patterns. Each of the others names one scope.

    An entry is a name whenever a scope of exactly that name exists. `team[1]` is one even before
    that, since nobody who means `team1` puts brackets around a single choice.
    """
    patterns = [entry for entry in entries if is_pattern(_ONE_CHOICE.sub("", entry))]
    names = session.rows(_EXISTING, {"names": patterns}) if patterns else []
    return [entry for entry in patterns if (entry,) not in names]


def holders_of(session: Session, entry: str) -> set[str]:
    """The ids of the tokens that have this entry and are not revoked."""
    return {token for (token,) in session.rows(_HOLDERS, {"entry": entry})}


def list_tokens(session: Session) -> list[Token]:
    tokens = (Token(*row) for row in session.rows(f"SELECT {_COLUMNS} FROM everwas.tokens"))
    return sorted(tokens, key=lambda token: cast(datetime, token.created_at))


def any_tokens(session: Session) -> bool:
    return session.value("SELECT EXISTS (SELECT FROM everwas.tokens)")


def revoke_token(session: Session, token: object) -> Token:
    """By its id, or by its secret."""
    shaped = _SECRET.fullmatch(name := check_name(token, "token"))
    for row in session.rows(_REVOKE, {"id": shaped[1] if shaped else name}):
        return Token(*row)
    raise NotFound("there is no such token")


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
