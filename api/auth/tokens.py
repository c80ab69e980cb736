"""Tokens: who may reach which scopes through a server, and as which actor."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, get_args

from ...ledger.base.display import excerpt
from ...ledger.base.fork_safety import late_import
from ...ledger.base.scope_patterns import is_pattern
from ...ledger.base.validation import check_name
from ...ledger.db.session import Session
from ...ledger.errors import InvalidInput, NotFound

Rights = Literal["read", "propose", "write", "admin"]
RIGHTS: tuple[Rights, ...] = get_args(Rights)

_SECRET = re.compile(r"ew_([0-9a-f]{12})_[0-9a-f]{48}")
_ONE_CHOICE = re.compile(r"\[\w\]")


@dataclass(frozen=True)
class Token:
    """The right to reach some scopes through a server, as one actor.

    Attributes:
        id: The token's public name, by which it is listed and revoked.
        actor: The actor of every write that is made with the token.
        scopes: Names of scopes, or patterns such as `customer/*`.
        rights: `read`, `propose`, `write` or `admin`. Each includes those before it.
        created_at: When the token was made.
        revoked_at: When the token was revoked, if it has been.
        secret: What a client sends. It is known only at the moment when the token is made.
    """

    id: str
    actor: str
    scopes: list[str] = field(hash=False)
    rights: Rights
    created_at: datetime | None = None
    revoked_at: datetime | None = None
    secret: str | None = field(default=None, repr=False, compare=False)


def create_token(session: Session, actor: object, scopes: object, rights: object) -> Token:
    """Store a new token, and return it with its secret, which is not stored."""
    with late_import():
        from . import token_statements as sql

    if rights not in RIGHTS:
        raise InvalidInput(f"rights: {excerpt(rights)} is not one of {', '.join(RIGHTS)}")
    if not isinstance(scopes, list | tuple) or not scopes:
        raise InvalidInput("scopes: expected a list of names or patterns, such as ['customer/*']")
    name = secrets.token_hex(6)
    secret = f"ew_{name}_{secrets.token_hex(24)}"
    given = {
        "id": name,
        "digest": _digest(secret),
        "rights": rights,
        "actor": check_name(actor, "actor"),
        "scopes": [check_name(s, "scopes") for s in scopes],
    }
    [row] = session.execute(sql.INSERT_TOKEN, given)
    return Token(*row, secret=secret)


def find_token(session: Session, secret: str) -> Token | None:
    """Return the token that has this secret, unless there is none or it has been revoked."""
    with late_import():
        from . import token_statements as sql

    shaped = _SECRET.fullmatch(secret)
    for digest, *row in session.execute(sql.SELECT_TOKEN, {"id": shaped[1]}) if shaped else ():
        if hmac.compare_digest(digest, _digest(secret)):
            return Token(*row)
    return None


def patterns_among(session: Session, entries: Iterable[str]) -> list[str]:
    """Return those of a token's entries that are patterns. Each other entry names one scope.

    An entry is a name whenever a scope of exactly that name exists. `team[1]` is one even before
    that, since nobody who means `team1` puts brackets around a single choice.
    """
    with late_import():
        from . import token_statements as sql

    patterns = [entry for entry in entries if is_pattern(_ONE_CHOICE.sub("", entry))]
    names = session.execute(sql.SELECT_EXISTING_SCOPES, {"names": patterns}) if patterns else []
    return [entry for entry in patterns if (entry,) not in names]


def holders_of(session: Session, entry: str) -> set[str]:
    """Return the ids of the tokens that have this entry and are not revoked."""
    with late_import():
        from . import token_statements as sql

    return {token for (token,) in session.execute(sql.SELECT_HOLDERS, {"entry": entry})}


def list_tokens(session: Session) -> list[Token]:
    """Return every token, revoked ones too, oldest first."""
    with late_import():
        from . import token_statements as sql

    return [Token(*row) for row in session.execute(sql.SELECT_ALL_TOKENS)]


def any_tokens(session: Session) -> bool:
    """Tell whether a token was ever made. A server then stays closed to those who have none."""
    with late_import():
        from . import token_statements as sql

    return session.execute(sql.SELECT_ANY_TOKEN)[0][0]


def revoke_token(session: Session, token: object) -> Token:
    """Revoke the token that has this id or secret, and return it."""
    with late_import():
        from . import token_statements as sql

    shaped = _SECRET.fullmatch(name := check_name(token, "token"))
    for row in session.execute(sql.REVOKE_TOKEN, {"id": shaped[1] if shaped else name}):
        return Token(*row)
    raise NotFound("there is no such token")


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
