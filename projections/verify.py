"""Verifying a scope: its log, all that is derived from the log, and any copy kept elsewhere."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..ledger.base.display import excerpt
from ..ledger.db.pool import Database
from ..ledger.db.session import Session
from ..ledger.errors import InvalidInput
from ..ledger.format.hash_chain import Chain, Verification, failing
from ..ledger.format.records import CommitRecord
from ..ledger.integrity.checkpoints import Anchor, Checkpoint, departures, read_checkpoint
from ..ledger.integrity.verify import covered, lost_scope, verify_log
from ..ledger.store.heads import MAIN, BranchRef, Head, read_head
from ..ledger.writing.write_model_rebuild import first_wrong_in_write_model
from .base import LogProjection, Projection
from .git.format.chain_files import read_address, read_records
from .git.inbound.receive import opened
from .git.remote import Remote, locate

Against = Checkpoint | Remote
_SELECT_SCOPES_WITH_HISTORY = """
SELECT name FROM everwas.scopes s
WHERE (SELECT true FROM everwas.commits WHERE scope = s.scope LIMIT 1)
   OR (SELECT true FROM everwas.branches WHERE scope = s.scope AND head + branch > 0 LIMIT 1)
"""


@dataclass(frozen=True)
class Audit:
    """The result of verifying every scope. If it is not `ok`, `problem` is the first fault."""

    ok: bool
    problem: str | None
    scopes: dict[str, Verification] = field(hash=False)

    def __bool__(self) -> bool:
        return self.ok


def verify_scope(
    database: Database,
    address: BranchRef,
    projections: Iterable[Projection],
    against: Against | None,
) -> Verification:
    """Verify one scope's log, write model and projections.

    With `against`, a checkpoint or an export, also check that the scope still has that history.
    """
    kept = None if against is None else _anchors(against, address.scope)
    if kept is not None and address.scope not in kept:
        raise InvalidInput(f"against: it has no scope {excerpt(address.scope)}")
    if kept is not None and address.branch != MAIN:
        raise InvalidInput("against: this covers the whole scope, so call it on main")
    return _verify(database, address, projections, kept[address.scope] if kept else [])


def verify_all(
    database: Database, projections: Iterable[Projection], against: Against | None
) -> Audit:
    """Verify every scope of the database, and every scope that `against` says there should be."""
    kept = {} if against is None else _anchors(against, None)
    with database.session() as session:
        names, lost = (
            {name for (name,) in session.rows(_SELECT_SCOPES_WITH_HISTORY)},
            lost_scope(session),
        )
    scopes = {
        name: _verify(database, BranchRef(name), projections, kept.get(name, []))
        for name in sorted(names | kept.keys())
    }
    broken = (f"scope {excerpt(name)}: {v.problem}" for name, v in scopes.items() if not v.ok)
    problem = next(broken, lost)
    return Audit(problem is None, problem, scopes)


def _verify(
    database: Database, address: BranchRef, projections: Iterable[Projection], anchors: list[Anchor]
) -> Verification:
    with database.session(snapshot=True) as session:
        session.lift_time_limits()
        if not (found := verify_log(session, address)):
            return found
        if departure := next(departures(session, read_head(session, address), anchors), None):
            return failing(found, departure)
        for name, head in covered(session, address).items():
            for fault in _faults(session, head, projections, found.notes):
                where = "" if name == address.branch else f"branch {excerpt(name)}: "
                return failing(found, f"{where}{fault}; the log is sound, so `replay` mends it")
    return found


def _faults(
    session: Session, head: Head, projections: Iterable[Projection], notes: list[str]
) -> Iterator[str]:
    """Describe where a branch's derived rows differ from its log. Note what cannot be checked."""
    if wrong := first_wrong_in_write_model(session, head):
        yield f"the writer's tip differs from the log in {wrong[:8]}"
    for projection in projections:
        for build in (build for build in projection.builds(session, head) if build.serving):
            name = projection.name
            if not projection.can_verify(build):
                note = f"the {name} made under other settings or by another version was not checked"
                notes += [note] if note not in notes else []
            elif isinstance(projection, LogProjection) and build.checkpoint > head.seq:
                yield f"the {name} projection goes up to #{build.checkpoint}, past the log"
            elif fault := projection.fault(session, head, build):
                yield f"the {name} projection differs from the log in {fault}"


def _anchors(against: Against, scope: str | None) -> dict[str, list[Anchor]]:
    """Read, by scope, the commits that a checkpoint or an export says the ledger must have.

    If `scope` is given, an export stands for that scope, whatever name the export itself has.
    """
    if not isinstance(against, Checkpoint):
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
