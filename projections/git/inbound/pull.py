"""Pulling and cloning: all that an export has and the ledger has not, in one transaction."""

from dataclasses import dataclass
from pathlib import Path

from ....ledger.base.validation import check_name
from ....ledger.db.pool import Database
from ....ledger.model.fact_types import Types
from ....ledger.model.results import Commit
from ....ledger.store.heads import BranchRef, read_head
from ....ledger.store.hydration import read_commits
from ....ledger.versioning.merge import Resolve
from ....ledger.writing.unit_of_work import unit_of_work
from ..format.chain_files import read_address
from ..outbound.publish import edits_on_top
from .edits import record_edits
from .receive import Receiver, opened


@dataclass(frozen=True)
class Pulled:
    """What came in: `commits` of other databases, new `branches` and `tags`, and people's `edits`.

    `diverged` names the branches to which this ledger's own commits were moved, to be merged.
    `erased` counts the claims and other texts that an erasure took from this ledger.
    """

    scope: str
    head: int
    commits: int
    erased: int
    branches: list[str]
    tags: list[str]
    diverged: list[str]
    edits: list[Commit]
    notes: list[str]
    dry_run: bool = False


def pull(
    database: Database,
    scope: str,
    actor: str,
    types: Types,
    where: str | Path,
    resolve: Resolve | None,
    dry_run: bool,
) -> Pulled:
    with opened(where) as source, unit_of_work(database, scope, actor) as unit:
        session = unit.session
        taken = Receiver(session, scope, actor, source, diverge=True).take()
        before = read_head(session, BranchRef(scope)).seq
        taken.notes += record_edits(session, scope, types, source, resolve)
        head = read_head(session, BranchRef(scope))
        edits = read_commits(session, head, before, head.seq)
        if dry_run:
            unit.abandon()
    return Pulled(scope, head.seq, **vars(taken), edits=edits, dry_run=dry_run)


def exported_scope(where: str | Path) -> str:
    with opened(where) as source:
        return read_address(source.main).scope


def clone(database: Database, scope: str | None, actor: str, where: str | Path) -> Pulled:
    """A pull that adds nothing of its own, and moves nothing aside."""
    with opened(where) as source:
        scope = check_name(read_address(source.main).scope if scope is None else scope, "scope")
        with unit_of_work(database, scope, actor) as unit:
            session = unit.session
            taken = Receiver(session, scope, actor, source, diverge=False).take()
            head = read_head(session, BranchRef(scope))
            if edits_on_top(session, head, source.story)[0] < len(source.story):
                taken.notes.append("people have committed on top of it; a pull records their edits")
    return Pulled(scope, head.seq, **vars(taken), edits=[])
