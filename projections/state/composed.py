"""`statements`, without the import of SQLAlchemy until one of them has to be compiled."""

from typing import TYPE_CHECKING

from ...ledger.db.composed import Composed

if TYPE_CHECKING:
    from . import statements
else:
    statements = Composed(f"{__package__}.statements")

__all__ = ["statements"]
