"""What the holder of a `Ledger` or a `Memory` may see and do beyond the scope that it names."""

from collections.abc import Callable
from dataclasses import dataclass

from ...ledger.model.commands import Premise
from ...ledger.queries.many_scopes import Visible

_NO_SCOPE = ""  # No scope can have this name.


@dataclass(frozen=True)
class Authority:
    """The limits that a server puts on a token. By default there are none.

    Attributes:
        visible: Whether the caller may know of a scope.
        sees_all: Whether that is so of every scope that there could be.
        may_write: If not, what the caller reads in a run exposes only its own writes.
        only_reads_of: The one actor whose recorded reads the caller may list.
        require_admin: Raises an error unless the caller may undo in other scopes.
    """

    visible: Visible = bool
    sees_all: bool = True
    may_write: bool = True
    only_reads_of: str | None = None
    require_admin: Callable[[], None] = lambda: None

    def hiding(self, premises: list[Premise]) -> list[Premise]:
        """Make each premise in a scope that is not visible look like one that does not exist."""
        return [
            each
            if each.scope is None or self.visible(each.scope)
            else Premise(_NO_SCOPE, each.fact)
            for each in premises
        ]

    def notes(self, *, of_reads: bool = False) -> list[str]:
        """What a result that follows facts across scopes has to say about these limits."""
        notes = ["only the scopes that the token is for were looked at"] * (not self.sees_all)
        own = "only the token's own reads are listed; those of others take the right to admin"
        return notes + [own] * (of_reads and self.only_reads_of is not None)
