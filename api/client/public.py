"""Every name that `import everwas` offers. Add a public class or function here."""

from ...ledger.errors import (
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
from ...ledger.format.hash_chain import Verification
from ...ledger.integrity.checkpoints import Anchor, Checkpoint
from ...ledger.lineage.impact import Dependence, Impact
from ...ledger.lineage.reads import Read
from ...ledger.model.custody import Hold, Retention
from ...ledger.model.duplicates import Duplicates, Entity
from ...ledger.model.entities import Alias
from ...ledger.model.predicates import Predicate
from ...ledger.model.results import Claim, Commit, Event, Fact, Link, Period, Receipt, Write
from ...ledger.proofs.fact_proof import Proven, verify_proof
from ...ledger.proofs.signing import generate_key
from ...ledger.queries.blame import Blame, Grounds
from ...ledger.queries.diff import Change, Diff, Supersession
from ...ledger.replication.backup import Backup
from ...ledger.store.branches import Branch, Tag
from ...ledger.store.extraction_queue import Extraction, Rejected
from ...ledger.store.heads import Scope
from ...ledger.store.leases import Lease, Lock
from ...ledger.store.log import Step
from ...ledger.store.standing_declarations import StandingDeclaration
from ...ledger.versioning.conflicts import Clash
from ...ledger.versioning.outcome import Outcome
from ...ledger.versioning.proposals import Proposal, Update
from ...ledger.versioning.revert import Survivor
from ...ledger.writing.bulk.history import Imported
from ...projections.git.inbound.pull import Pulled
from ...projections.git.mirror import Mirror
from ...projections.git.outbound.export import Exported
from ...projections.git.remote import Pushed
from ...projections.git.verify import verify_export
from ...projections.registry import Lag
from ...projections.search.context import Context
from ...projections.search.embedding import Embedder
from ...projections.search.ranking import Explanation
from ...projections.search.searcher import Hit, Hits
from ...projections.state.recheck import Rechecked
from ...projections.verify import Audit
from ...workers.importers.loader import StoreImport
from ...workers.importers.model import Skipped
from ...workers.replay import Replayed
from ..auth.tokens import Token
from .aio import AsyncLease, AsyncLedger, AsyncMemory, AsyncTransaction
from .cascade import Cascaded
from .conversations import Added
from .erasure import Erased
from .erasure_across import ErasedAcross, ErasuresApplied
from .ledger import Ledger
from .memory import Memory
from .scope_names import Dropped, Renamed
from .transaction import Transaction
from .undo import Reverted
from .vocabulary import Declared

__all__ = [
    "Added",
    "Alias",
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
    "Cascaded",
    "Change",
    "Checkpoint",
    "Claim",
    "Clash",
    "Commit",
    "Conflict",
    "Context",
    "Declared",
    "Dependence",
    "Diff",
    "Dropped",
    "Duplicates",
    "Embedder",
    "Entity",
    "Erased",
    "ErasedAcross",
    "ErasuresApplied",
    "Event",
    "EverwasError",
    "EverwasWarning",
    "Explanation",
    "Exported",
    "Extraction",
    "Fact",
    "Grounds",
    "Hit",
    "Hits",
    "Hold",
    "Impact",
    "Imported",
    "InvalidInput",
    "Lag",
    "Lease",
    "Ledger",
    "Link",
    "Lock",
    "Locked",
    "Memory",
    "Mirror",
    "NotFound",
    "Outcome",
    "Period",
    "Predicate",
    "Proposal",
    "Proven",
    "Pulled",
    "Pushed",
    "Read",
    "Receipt",
    "Rechecked",
    "Rejected",
    "Renamed",
    "Replayed",
    "Retention",
    "Reverted",
    "Scope",
    "Skipped",
    "StandingDeclaration",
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
    "generate_key",
    "verify_export",
    "verify_proof",
]
