"""The statements behind `tokens.py`, which imports this module only when it needs one.

They are constants, so that each is compiled once and a request's lookup costs one prepared query.
"""

from sqlalchemy import ARRAY, Text, any_, bindparam, exists, func, insert, select, update

from ...ledger.db.tables import branches, clock, scopes, tokens

_fields = tokens.c["id", "actor", "scopes", "rights", "created_at", "revoked_at"]  # Of a `Token`.
_has_id = tokens.c.id == bindparam("id")
_in_force = tokens.c.revoked_at.is_(None)

INSERT_TOKEN = (
    insert(tokens)
    .values({name: bindparam(name) for name in ("id", "digest", "actor", "scopes", "rights")})
    .values(created_at=clock)
    .returning(*_fields)
)
REVOKE_TOKEN = (
    update(tokens)
    .where(_has_id)
    .values(revoked_at=func.coalesce(tokens.c.revoked_at, clock))
    .returning(*_fields)
)
SELECT_TOKEN = select(tokens.c.digest, *_fields).where(_has_id, _in_force)
SELECT_ALL_TOKENS = select(*_fields).order_by(tokens.c.created_at, tokens.c.id)
SELECT_ANY_TOKEN = select(exists().select_from(tokens))
SELECT_HOLDERS = select(tokens.c.id).where(bindparam("entry") == any_(tokens.c.scopes), _in_force)

# A scope exists once it has a commit on main, or a second branch.
SELECT_EXISTING_SCOPES = select(scopes.c.name).where(
    scopes.c.name == any_(bindparam("names", type_=ARRAY(Text))),
    exists().where(
        branches.c.scope == scopes.c.scope, (branches.c.head > 0) | (branches.c.branch > 0)
    ),
)
