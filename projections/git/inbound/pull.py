"""Pull or clone an export: add what it has and the ledger lacks, in one transaction."""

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
    """The result of a pull or a clone.

    Attributes:
        scope: The scope that received the export.
        head: The number of the last commit on main afterwards.
        commits: How many commits of other databases were added, on all branches.
        erased: How many claims and other texts were erased here, following erasures that were made
            elsewhere or that cover what arrived.
        branches: The names of the new branches.
        tags: The names of the new tags.
        diverged: The branches to which this ledger's own commits were moved because the export
            continued differently. Merge them to keep those commits' changes.
        edits: The commits that record people's edits to the pages.
        notes: What was left out or renamed, and why.
        dry_run: Whether this was only a preview, in which case nothing was stored.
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
    """Add the commits, branches and tags of the export at `where`, then record people's edits.

    `resolve` settles conflicts between those edits and the ledger's later commits.
    """
    with opened(where) as source, unit_of_work(database, scope, actor) as unit:
        session = unit.session
        received = Receiver(session, scope, actor, source, diverge=True).receive_all()
        before = read_head(session, BranchRef(scope)).seq
        received.notes += record_edits(session, scope, types, source, resolve)
        head = read_head(session, BranchRef(scope))
        edits = read_commits(session, head, before, head.seq)
        if dry_run:
            unit.abandon()
    return Pulled(scope, head.seq, **vars(received), edits=edits, dry_run=dry_run)


def exported_scope(where: str | Path) -> str:
    """Return the name of the scope that the export at `where` holds."""
    with opened(where) as source:
        return read_address(source.main).scope


def clone(database: Database, scope: str | None, actor: str, where: str | Path) -> Pulled:
    """Copy the export at `where` into `scope`, or into the scope that the export names.

    Unlike a pull, a clone does not record people's edits, and fails if the scope has diverged.
    """
    with opened(where) as source:
        scope = check_name(read_address(source.main).scope if scope is None else scope, "scope")
        with unit_of_work(database, scope, actor) as unit:
            session = unit.session
            received = Receiver(session, scope, actor, source, diverge=False).receive_all()
            head = read_head(session, BranchRef(scope))
            if edits_on_top(session, head, source.git_log)[0] < len(source.git_log):
                received.notes.append(
                    "people have committed on top of it; a pull records their edits"
                )
    return Pulled(scope, head.seq, **vars(received), edits=[])
