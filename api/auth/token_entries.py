"""Keeping the tokens' lists of scopes right when a scope is renamed or dropped."""

from ...ledger.base.scope_patterns import matching
from ...ledger.db.session import Session
from ...ledger.model.rendering import count
from .tokens import list_tokens, patterns_among

_REPLACE_ENTRY = """
UPDATE everwas.tokens SET scopes = array_replace(array_remove(scopes, %(new)s), %(old)s, %(new)s)
WHERE %(old)s = ANY (scopes) RETURNING id
"""
# A token with no scope left is revoked and not deleted, so that a server stays closed.
_REVOKE_IF_ONLY_FOR = """
UPDATE everwas.tokens SET revoked_at = everwas.clock()
WHERE scopes <@ ARRAY[%(old)s::text] AND revoked_at IS NULL RETURNING id
"""
_REMOVE_ENTRY = """
UPDATE everwas.tokens SET scopes = array_remove(scopes, %(old)s)
WHERE %(old)s = ANY (scopes) RETURNING id
"""


def follow_scope(session: Session, old: str, new: str | None, notes: list[str]) -> list[str]:
    """Put `new` in the place of `old` in every token, or with None take `old` out.

    Returns the ids of those tokens, revoked ones too, and adds to `notes` who else is affected.
    """
    names = {"old": old, "new": new}
    if new is not None:
        notes += _changes_of_reach(session, old, new)
    elif revoked := session.rows(_REVOKE_IF_ONLY_FOR, names):
        notes.append(f"with no other scope, {count(len(revoked), 'token')} will be refused")
    statement = _REMOVE_ENTRY if new is None else _REPLACE_ENTRY
    return sorted(token for (token,) in session.rows(statement, names))


def _changes_of_reach(session: Session, old: str, new: str) -> list[str]:
    """Count the tokens that do not list `old`, and reach the scope under only one of its names."""
    others = [t for t in list_tokens(session) if not t.revoked_at and old not in t.scopes]
    patterns = set(patterns_among(session, {entry for token in others for entry in token.scopes}))

    def reaching(name: str) -> set[str]:
        entries = {name, *(pattern for pattern in patterns if matching(pattern, [name]))}
        return {token.id for token in others if entries.intersection(token.scopes)}

    before, after = reaching(old), reaching(new)
    changes = ("no longer", before - after), ("now", after - before)
    return [
        f"the scope is {how} open to {count(len(ids), 'other token')}"
        for how, ids in changes
        if ids
    ]
