"""What a checkpoint or an export expects of the scopes under their present names."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..ledger.base.display import excerpt
from ..ledger.db.pool import Database
from ..ledger.db.session import Session
from ..ledger.errors import Conflict, InvalidInput
from ..ledger.format.hash_chain import Chain
from ..ledger.format.records import CommitRecord
from ..ledger.integrity.checkpoints import Anchor, Checkpoint, departures, read_checkpoint
from ..ledger.integrity.whereabouts import last_drop, scopes_with, whereabouts
from ..ledger.proofs.fact_proof import read_signed
from ..ledger.proofs.files import Document, path_of, refuse_signed
from ..ledger.proofs.signed_note import Unsound
from ..ledger.proofs.tree_head import TreeHead, commit_hashes
from ..ledger.store.heads import BranchRef, Head, read_head
from .git.format.chain_files import read_address, read_records
from .git.inbound.receive import opened
from .git.remote import Remote, locate

Against = Checkpoint | Remote


@dataclass
class Expectation:
    """The commits, or the signed tree, that one scope must have, and notes for its verification."""

    anchors: list[Anchor] = field(default_factory=list)
    tree: TreeHead | None = None
    notes: list[str] = field(default_factory=list)

    def departure(self, session: Session, main: Head) -> str | None:
        """Say how the scope falls short of this, or return None."""
        if self.tree is None:
            return next(departures(session, main, self.anchors), None)
        try:
            return self.tree.departure(commit_hashes(session, main, 0, main.seq))
        except Conflict as broken:
            return str(broken)


@dataclass
class Expectations:
    """What is expected of a ledger.

    Attributes:
        scopes: The expectation of each scope, by its present name.
        renamed: The present name of each scope that was kept under another.
        dropped: When and by whom each scope was dropped, by the name that was kept of it. For a
            signed checkpoint, which has no name, that is the scope asked about, or else its origin.
    """

    scopes: dict[str, Expectation] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)


def expectations(
    database: Database, against: Against | None, verifier: Document | None, scope: str | None
) -> Expectations:
    """Read `against`. If `scope` is given, an export or a signed checkpoint stands for that scope.

    Raises `Unsound` if a signature fails, or if the ledger has no trace of the signed history.
    """
    if verifier is not None:
        tree = read_signed(against, verifier)
        with database.session(snapshot=True) as session:
            return _of_tree(session, tree, scope)
    if against is None:
        return Expectations()
    kept = _anchors(against, scope)
    with database.session(snapshot=True) as session:
        moved = whereabouts(session, kept)
    found = Expectations(renamed=moved.renamed, dropped=moved.dropped)
    for name in kept.keys() - moved.dropped.keys():
        expected = found.scopes.setdefault(moved.renamed.get(name, name), Expectation())
        expected.anchors += kept[name]
    for old, new in moved.renamed.items():
        found.scopes[new].notes.append(f"the history of {excerpt(old)} is now {excerpt(new)}")
    return found


def _of_tree(session: Session, tree: TreeHead, scope: str | None) -> Expectations:
    names, drop = scopes_with(session, tree.first), last_drop(session, tree.first)
    if drop and not names:
        return Expectations(dropped={scope or tree.origin: drop})
    if scope is not None:
        names = [scope]
    elif not names:
        raise Unsound("the scope is missing: none starts with the commit that the checkpoint names")
    found = {name: Expectation(tree=tree) for name in names}
    if len(names) > 1:
        # A clone starts as its original does, and either may be the one that was signed.
        faults = {n: found[n].departure(session, read_head(session, BranchRef(n))) for n in names}
        for name, fault in faults.items() if None in faults.values() else ():
            if fault:
                found[name] = Expectation(
                    notes=[f"it starts as the signed scope does, but {fault}"]
                )
    for expected in (each for each in found.values() if each.tree):
        expected.notes.append(tree.extended)
        expected.notes += [f"this is a copy or a restoration: {drop}"] if drop else []
    return Expectations(found)


def _anchors(against: Against, scope: str | None) -> dict[str, list[Anchor]]:
    """Read, by scope, the commits that a checkpoint or an export says the ledger must have."""
    if not isinstance(against, Checkpoint):
        path_of(against, "against")
        refuse_signed(against)
        where = locate(against)
        if not (isinstance(where, Path) and not where.is_dir()):
            anchors = list(_in_export(where, scope))
            return {anchors[0].scope: anchors}
        against = read_checkpoint(where)
    found: dict[str, list[Anchor]] = {}
    for anchor in against.anchors:
        found.setdefault(anchor.scope, []).append(anchor)
    return found


def _in_export(where: str | Path, scope: str | None) -> Iterator[Anchor]:
    with opened(where) as source:
        address, chain = read_address(source.main), Chain()
        scope = scope or address.scope
        try:
            for record in chain.passing(read_records(source.main)):
                if isinstance(record, CommitRecord):
                    yield Anchor(scope, "branch", address.branch, record.seq, record.hash)
        except InvalidInput as error:
            raise InvalidInput(f"against: {source.main.name} does not verify: {error}") from None
        if chain.last is None:
            raise InvalidInput(f"against: {source.main.name} has no commits")
        yield from (
            Anchor(scope, "branch", b.name, b.head, b.hash) for b in source.register.branches
        )
        yield from (Anchor(scope, "tag", t.name, t.seq, t.hash) for t in source.register.tags)
