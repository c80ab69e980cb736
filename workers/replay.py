"""Building projections again from the log, while their old rows go on serving reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..ledger.base.display import excerpt
from ..ledger.base.garbage import collecting_seldom
from ..ledger.db.pool import Database
from ..ledger.db.session import Session
from ..ledger.errors import InvalidInput, NotFound
from ..ledger.store.branches import list_branches
from ..ledger.store.heads import BranchRef, Head, read_head
from ..ledger.writing.write_model_rebuild import rebuild_write_model
from ..projections.registry import Registry
from ..projections.search.embedding import NoModel, refusal_note
from .catch_up import Report, progress_of
from .jobs import succeeded


@dataclass
class Replayed:
    """What a replay did.

    Attributes:
        scopes: How many scopes were replayed.
        commits: How many commits those have.
        indexed: For each projection, its number of events (state), texts (keywords) or vectors.
        resumed: Whether this finished an earlier replay that had been cut short.
        notes: What was left out, and why.
    """

    scopes: int = 0
    commits: int = 0
    indexed: dict[str, int] = field(default_factory=dict)
    resumed: bool = False
    notes: list[str] = field(default_factory=list)


@collecting_seldom()
def replay(
    database: Database,
    registry: Registry,
    scope: str | None,
    only: str | None,
    report: Report | None,
) -> Replayed:
    """Replace builds by new ones. If the same call was cut short before, finish that one."""
    if only is not None and only not in list(registry.projections):
        raise InvalidInput(
            f"projection: {excerpt(only)} is not {' or '.join(registry.projections)}"
        )
    projections = [p for name, p in registry.projections.items() if only in (None, name)]
    done = Replayed()
    if registry.vectors and registry.vectors in projections:
        try:
            registry.vectors.embedder.load()
        except NoModel as error:
            if only:
                raise
            projections.remove(registry.vectors)
            done.notes.append(f"{error}; the vectors were left as they are")

    with database.session() as session:
        session.lift_time_limits()
        lags = registry.lags(session, None if scope is None else [scope])
        names = dict.fromkeys(BranchRef(lag.scope, lag.branch) for lag in lags)
        heads = {name: read_head(session, name) for name in names}
        if scope is not None and not heads:
            raise NotFound(f"there is no scope {excerpt(scope)}")
        for idle in _not_kept(session, heads):
            for projection in projections:
                projection.drop(session, idle)
        # Vectors come last, so that a model that is down holds up nothing else.
        tasks = [(name, projection) for projection in projections for name in names]
        call = f"{only or 'all'} of {'all' if scope is None else 'one'}"
        in_hand = ((name, p, p.replay_in_hand(session, heads[name])) for name, p in tasks)
        unfinished = [(name, p) for name, p, build in in_hand if build and build.replay == call]
        # All are marked in one transaction, so the marks that remain are the work that remains.
        for name, projection in [] if unfinished else tasks:
            projection.begin_replay(session, heads[name], call)

    tasks = unfinished or tasks
    for name, projection in tasks:
        if projection.name == "state":
            rebuild_write_model(database, name)
        with database.session() as session:
            head = heads[name] = read_head(session, name)
            goal = projection.goal(session, head)
            build = projection.finish_replay(
                session, head, goal, progress_of(report, name.scope, projection)
            )
            succeeded(session, head.scope, projection.name)
        done.indexed[projection.name] = done.indexed.get(projection.name, 0) + build.items
        if build.refused:
            done.notes.append(f"in {excerpt(name.scope)}, {refusal_note(build.refused_facts)}")
    touched = {name for name, _ in tasks}
    done.scopes = len({name.scope for name in touched})
    done.commits = sum(heads[name].seq - heads[name].forked_at for name in touched)
    done.resumed = bool(unfinished)
    return done


def _not_kept(session: Session, kept: dict[BranchRef, Head]) -> Iterator[Head]:
    """Yield the other branches of these scopes, whose projections are built only for a read."""
    for scope, head in {address.scope: head for address, head in kept.items()}.items():
        for branch in list_branches(session, head):
            if (address := BranchRef(scope, branch.name)) not in kept:
                yield read_head(session, address)
