"""Verifying a scope: its log, all that is derived from the log, and any copy kept elsewhere."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from ..ledger.base.display import excerpt
from ..ledger.base.garbage import collecting_seldom
from ..ledger.db.pool import Database
from ..ledger.db.session import Session
from ..ledger.errors import InvalidInput
from ..ledger.format.hash_chain import Verification, failing
from ..ledger.integrity.verify import covered, lost_scope, verify_log
from ..ledger.proofs.files import Document
from ..ledger.proofs.signed_note import Unsound
from ..ledger.store.heads import MAIN, BranchRef, Head, read_head
from ..ledger.writing.write_model_rebuild import first_wrong_in_write_model
from .base import LogProjection, Projection
from .expectations import Against, Expectation, expectations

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
    verifier: Document | None = None,
    allow_drops: bool = False,
) -> Verification:
    """Verify one scope's log, write model and projections.

    With `against`, a checkpoint or an export, also check that the scope still has that history.
    The scope may be given by the name that it has now, or by the one that it had then.
    """
    if against is not None and address.branch != MAIN:
        raise InvalidInput("against: this covers the whole scope, so call it on main")
    try:
        kept = expectations(database, against, verifier, name := address.scope)
    except Unsound as error:
        return Verification(False, 0, None, str(error))
    if name not in kept.scopes and name in kept.dropped:
        return _of_dropped(kept.dropped[name], allow_drops)
    name = name if name in kept.scopes else kept.renamed.get(name, name)
    if against is not None and name not in kept.scopes:
        raise InvalidInput(f"against: it has no scope {excerpt(name)}")
    return _verify(database, address._replace(scope=name), projections, kept.scopes.get(name))


def verify_all(
    database: Database,
    projections: Iterable[Projection],
    against: Against | None,
    verifier: Document | None = None,
    allow_drops: bool = False,
) -> Audit:
    """Verify every scope of the database, and every scope that `against` says there should be."""
    try:
        kept = expectations(database, against, verifier, None)
    except Unsound as error:
        return Audit(False, str(error), {})
    with database.session() as session:
        names, lost = (
            {name for (name,) in session.rows(_SELECT_SCOPES_WITH_HISTORY)},
            lost_scope(session),
        )
    scopes = {
        name: _verify(database, BranchRef(name), projections, kept.scopes.get(name))
        for name in sorted(names | kept.scopes.keys())
    }
    for name, drop in sorted(kept.dropped.items()):
        gone = _of_dropped(drop, allow_drops)
        if (successor := scopes.get(name)) is None:
            scopes[name] = gone
        elif successor.ok:  # Another scope has taken the name since.
            notes = successor.notes + gone.notes
            scopes[name] = replace(successor, ok=gone.ok, problem=gone.problem, notes=notes)
    broken = (f"scope {excerpt(name)}: {v.problem}" for name, v in scopes.items() if not v.ok)
    problem = next(broken, lost)
    return Audit(problem is None, problem, scopes)


def _of_dropped(drop: str, allowed: bool) -> Verification:
    return (
        Verification(True, 0, None, notes=[drop]) if allowed else Verification(False, 0, None, drop)
    )


@collecting_seldom()
def _verify(
    database: Database,
    address: BranchRef,
    projections: Iterable[Projection],
    expected: Expectation | None,
) -> Verification:
    with database.session(snapshot=True) as session:
        session.lift_time_limits()
        if not (found := verify_log(session, address)):
            return found
        if expected and (departure := expected.departure(session, read_head(session, address))):
            return failing(found, departure)
        found.notes.extend(expected.notes if expected else ())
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
