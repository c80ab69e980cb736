"""everwas: the memory of a team of AI agents, kept as a ledger in Postgres.

What this module exports is the public interface. The modules under it may change.
"""

from typing import TYPE_CHECKING, Any

from .api.adding import Added
from .api.asynchronous import AsyncLease, AsyncLedger, AsyncMemory, AsyncTransaction
from .api.erasing import Erased
from .api.importers.entries import Skipped
from .api.importers.loading import StoreImport
from .api.ledger import Ledger
from .api.memory import Memory
from .api.transaction import Transaction
from .api.undoing import Reverted
from .ledger.backups import Backup
from .ledger.blame import Blame
from .ledger.branches import Branch, Tag
from .ledger.chain import Verification
from .ledger.checkpoints import Anchor, Checkpoint
from .ledger.clashes import Clash
from .ledger.diff import Change, Diff, Supersession
from .ledger.errors import (
    Ambiguous,
    Conflict,
    EverwasError,
    EverwasWarning,
    InvalidInput,
    Locked,
    NotFound,
    Unavailable,
    Unfinished,
)
from .ledger.heads import Scope
from .ledger.importing import Imported
from .ledger.leases import Lease, Lock
from .ledger.log import Step
from .ledger.outcome import Outcome
from .ledger.review import Proposal, Update
from .ledger.sources import Extraction, Rejected
from .ledger.tokens import Token
from .ledger.undo import Survivor
from .ledger.vocabulary import Predicate
from .ledger.words import Claim, Commit, Event, Fact, Period, Receipt, Write
from .projections.audit import Audit
from .projections.catalog import Lag
from .projections.git.export import Exported
from .projections.git.mirror import Mirror
from .projections.git.pull import Pulled
from .projections.git.remote import Pushed
from .projections.git.verify import verify_export
from .projections.search.context import Context
from .projections.search.embedding import Embedder
from .projections.search.query import Hit, Hits
from .projections.search.ranking import Explanation
from .workers.upkeep import Replayed

if TYPE_CHECKING:
    from .api.langgraph_store import LangGraphStore as LangGraphStore

__all__ = [
    "Added",
    "Ambiguous",
    "Anchor",
    "AsyncLease",
    "AsyncLedger",
    "AsyncMemory",
    "AsyncTransaction",
    "Audit",
    "Backup",
    "Blame",
    "Branch",
    "Change",
    "Checkpoint",
    "Claim",
    "Clash",
    "Commit",
    "Conflict",
    "Context",
    "Diff",
    "Embedder",
    "Erased",
    "Event",
    "EverwasError",
    "EverwasWarning",
    "Explanation",
    "Exported",
    "Extraction",
    "Fact",
    "Hit",
    "Hits",
    "Imported",
    "InvalidInput",
    "Lag",
    "Lease",
    "Ledger",
    "Lock",
    "Locked",
    "Memory",
    "Mirror",
    "NotFound",
    "Outcome",
    "Period",
    "Predicate",
    "Proposal",
    "Pulled",
    "Pushed",
    "Receipt",
    "Rejected",
    "Replayed",
    "Reverted",
    "Scope",
    "Skipped",
    "Step",
    "StoreImport",
    "Supersession",
    "Survivor",
    "Tag",
    "Token",
    "Transaction",
    "Unavailable",
    "Unfinished",
    "Update",
    "Verification",
    "Write",
    "verify_export",
]


def __getattr__(name: str) -> Any:
    """`LangGraphStore` needs an extra, so it is imported only when it is asked for."""
    if name != "LangGraphStore":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from .api.langgraph_store import LangGraphStore
    except ModuleNotFoundError as error:
        raise ImportError("LangGraphStore needs: pip install 'everwas[langgraph]'") from error
    return LangGraphStore
