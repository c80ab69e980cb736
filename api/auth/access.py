"""Decides who is calling a server, and which memories they may use. HTTP and MCP both ask here."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...ledger.base.display import excerpt
from ...ledger.base.scope_patterns import is_pattern, matching
from ...ledger.errors import EverwasError
from ...ledger.queries.many_scopes import heads_matching
from ...ledger.store.heads import MAIN, list_scopes
from ..client.authority import Authority
from ..client.internals import (
    runtime_of,
    seen_by,
)
from ..client.ledger import Ledger
from ..client.memory import Memory
from .tokens import RIGHTS, Rights, Token, any_tokens, find_token, holders_of, patterns_among


class Unauthenticated(EverwasError):
    """A token is needed, and no valid one was given."""


class Forbidden(EverwasError):
    """The token lacks the right, or is not for that scope or actor."""


@dataclass(frozen=True)
class Caller:
    """The sender of a request. With no `token`, that is the local user, who may do anything.

    In `ledger`, a pattern covers only the scopes that the token is for. `patterns` are those of
    the token's entries that do not name a single scope.
    """

    ledger: Ledger
    token: Token | None
    patterns: Sequence[str] = ()
    limited_to: Sequence[str] | None = None  # The only scopes to use, whatever the token is for.

    @classmethod
    def of(cls, ledger: Ledger, authorization: str | None) -> "Caller":
        """Identify the caller from an `Authorization` header, or raise `Unauthenticated`.

        mem0's clients use the scheme `Token`, and must send some key even to an open server.
        """
        scheme, _, secret = (authorization or "").partition(" ")
        has_token, insists = scheme.lower() in ("bearer", "token"), scheme.lower() != "token"
        with runtime_of(ledger).database.session(autocommit=True) as session:
            token = find_token(session, secret.strip()) if has_token else None
            if token is None and ((authorization and insists) or any_tokens(session)):
                raise Unauthenticated(
                    "send a token that is not revoked, as `Authorization: Bearer …`"
                )
            return cls(ledger, token, patterns_among(session, token.scopes if token else ()))

    def __post_init__(self) -> None:
        authority = Authority(
            visible=self.covers,
            sees_all=self.limited_to is None and self.owns("*"),
            may_write=self.may("write"),
            only_reads_of=self.token.actor if self.token and not self.may("admin") else None,
            require_admin=lambda: self.require("admin"),
        )
        object.__setattr__(self, "ledger", seen_by(self.ledger, authority))

    def in_store(self, ledger: Ledger) -> "Caller":
        """The same caller in another ledger, whose exact names also win over patterns."""
        with runtime_of(ledger).database.session(autocommit=True) as session:
            return Caller(ledger, self.token, patterns_among(session, self.patterns))

    def covers(self, scope: str) -> bool:
        """Whether the caller's token is for this scope."""
        if self.limited_to is not None and scope not in self.limited_to:
            return False
        if self.token is None or scope in self.token.scopes:
            return True
        return any(matching(pattern, [scope]) for pattern in self.patterns)

    def may(self, rights: Rights) -> bool:
        """Whether the caller has these rights or higher ones."""
        return self.token is None or RIGHTS.index(self.token.rights) >= RIGHTS.index(rights)

    def require(self, rights: Rights, *scopes: str) -> None:
        """Raise `Forbidden` unless the caller has these rights in all of `scopes`."""
        if self.token and not self.may(rights):
            raise Forbidden(
                f"this takes the right to {rights}, and the token's is to {self.token.rights}"
            )
        for scope in scopes:
            if not self.covers(scope):
                raise Forbidden(f"the token is not for the scope {excerpt(scope)}")

    def require_some(self, rights: Rights, *patterns: str) -> None:
        """As `require`, where a pattern only has to fit one scope that the token is for."""
        self.require(rights)
        for pattern in (each for each in patterns if not self.covers(each)):
            with runtime_of(self.ledger).database.session(autocommit=True) as session:
                fits = is_pattern(pattern) and heads_matching(session, pattern, self.covers)
            if not fits:
                self.require(rights, pattern)

    def owns(self, pattern: str) -> bool:
        """Whether the token is for every scope that could ever fit `pattern`."""
        prefixes = (p[:-1] for p in self.patterns if p.endswith("*") and not is_pattern(p[:-1]))
        return self.token is None or pattern in self.patterns or pattern.startswith((*prefixes,))

    def actor(self, asked: str | None) -> str | None:
        """The actor to write as: the token's, or with no token, the one `asked` for."""
        if self.token and asked not in (None, self.token.actor):
            raise Forbidden(f"the token writes as {excerpt(self.token.actor)} only")
        return self.token.actor if self.token else asked

    def memory(
        self,
        rights: Rights,
        scope: str,
        branch: str = MAIN,
        actor: str | None = None,
        *,
        propose: bool = False,
        run: str | None = None,
    ) -> Memory:
        """Check the caller's rights, and give the memory of a scope.

        If the token may not write, or with `propose`, the memory only proposes changes.
        """
        self.require(rights, scope)
        memory = self.ledger.scope(scope, actor=self.actor(actor), branch=branch, run=run)
        if rights != "read" and self.token and "*" in scope:
            self._refuse_to_shadow_a_pattern(self.token, scope)
        return memory.proposing() if propose or not self.may("write") else memory

    def _refuse_to_shadow_a_pattern(self, token: Token, scope: str) -> None:
        """A new scope called `customer/*` would be all that the tokens for `customer/*` reach."""
        with runtime_of(self.ledger).database.session(autocommit=True) as session:
            holders = holders_of(session, scope) if patterns_among(session, [scope]) else set()
            if holders - {token.id} or (
                holders and matching(scope, [each.name for each in list_scopes(session)])
            ):
                raise Forbidden(
                    f"{excerpt(scope)} is a token's pattern, so no scope can be created under "
                    "that name; write to one of the scopes that it fits"
                )
