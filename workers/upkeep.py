"""The same work in the foreground: catching up, and replaying."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from ..ledger.branches import list_branches
from ..ledger.database import Database, Session
from ..ledger.errors import InvalidInput, NotFound
from ..ledger.heads import Address, Head, read_head
from ..ledger.rebuild import rebuild_tip
from ..ledger.values import excerpt
from ..projections.builds import Progress, Projection
from ..projections.catalog import EXTRACTION, Catalog, Lag
from ..projections.git.mirror import MIRROR, update_mirror
from ..projections.search.embedding import NoModel, refusal_note
from .extraction import jobs as extraction
from .extraction.extractor import Extractor
from .jobs import succeeded
from .turns import turn

Report = Callable[[str, str, int, int], object]
_PATIENCE_SECONDS = 10.0

log = logging.getLogger("everwas")


@dataclass
class Replayed:
    """`indexed` has, for each projection, its events (state), texts (keywords) or vectors."""

    scopes: int = 0
    commits: int = 0
    indexed: dict[str, int] = field(default_factory=dict)
    resumed: bool = False
    notes: list[str] = field(default_factory=list)


def catch_up(
    database: Database, catalog: Catalog, scopes: list[str] | None, report: Report | None
) -> None:
    """Return once these scopes are current, stopped jobs too, or as current as with no model."""
    _catch_up_projections(database, catalog, _behind(database, catalog, scopes), report)


def catch_up_all(
    extractor: Extractor, catalog: Catalog, scopes: list[str] | None, report: Report | None
) -> None:
    """The same, with extractions before it and mirrors after it."""
    database = extractor.database
    lags = _behind(database, catalog, scopes)
    waiting = [Address(lag.scope, lag.branch) for lag in lags if lag.projection == EXTRACTION]
    if waiting and extractor.model:
        _catch_up_extractions(extractor, waiting, catalog.max_attempts)
        lags = _behind(database, catalog, scopes)
    _catch_up_projections(database, catalog, lags, report)
    for lag in (lag for lag in lags if lag.projection == MIRROR):
        update_mirror_now(database, lag.scope)


def _behind(database: Database, catalog: Catalog, scopes: list[str] | None) -> list[Lag]:
    with database.session(loose=True) as session:
        if scopes is None:
            session.unhurried()
        return [lag for lag in catalog.lags(session, scopes) if not lag.current]


def _catch_up_projections(
    database: Database, catalog: Catalog, lags: list[Lag], report: Report | None
) -> None:
    no_model = False
    for lag in (lag for lag in lags if lag.projection in catalog.projections):
        if not (no_model and lag.projection == "vectors"):
            try:
                _catch_up(database, catalog.projections[lag.projection], lag, report)
            except NoModel as error:
                log.warning("%s; search is by keyword until it can be", error)
                no_model = True


def _catch_up_extractions(extractor: Extractor, addresses: list[Address], most: int) -> None:
    """Try each job that is left, failed ones too, oldest first, up to the first error."""
    with extractor.database.session() as session:
        for scope in {address.scope for address in addresses}:
            extraction.retry(session, scope)
        left = [
            (address, job.source)
            for address in addresses
            for job in extraction.extractions(session, read_head(session, address), ended=False)
        ]
    for address, seq in left:
        extraction.finish(extractor, address, seq, most)


def update_mirror_now(database: Database, scope: str) -> list[str]:
    with database.session() as session:
        head = read_head(session, Address(scope))
    while True:
        with turn(database, head.scope, MIRROR) as taken, database.session() as session:
            if taken:
                notes = update_mirror(database, session, scope, head, even_if_current=True)
                succeeded(session, head.scope, MIRROR)
                return notes
        time.sleep(0.05)


def _catch_up(database: Database, projection: Projection, lag: Lag, report: Report | None) -> None:
    progress = _progress(report, lag.scope, projection)
    with database.session(loose=True, lane="models") as session:
        head = read_head(session, Address(lag.scope, lag.branch))
        goal = projection.goal(session, head)
        # Only a model's work is worth taking turns for. The others wait on their build's lock.
        turns = _in_turn(database, session, head, projection, goal, progress)
        with turns if projection.needs else nullcontext():
            build = projection.catch_up(session, head, goal, progress)
        if build.refused:
            log.warning("In scope %s, %s", excerpt(lag.scope), refusal_note(build.refused_facts))
        if lag.error:
            succeeded(session, head.scope, projection.name)


@contextmanager
def _in_turn(
    database: Database,
    session: Session,
    head: Head,
    projection: Projection,
    goal: int,
    progress: Progress | None,
) -> Iterator[None]:
    """A worker that has the turn is left to it for as long as it gets anywhere."""
    seen, deadline = 0, time.monotonic() + _PATIENCE_SECONDS
    while True:
        with turn(database, head.scope, projection.name) as taken:
            # With steady writes, its turn may never end.
            if taken or seen > goal or time.monotonic() > deadline:
                yield
                return
        time.sleep(0.02)
        builds = projection.builds(session, head)
        reached = next((b.checkpoint for b in builds if b.variant == projection.variant), 0)
        if reached != seen:
            seen, deadline = reached, time.monotonic() + _PATIENCE_SECONDS
            if progress:
                progress(min(reached, goal), goal)


def replay(
    database: Database, catalog: Catalog, scope: str | None, only: str | None, report: Report | None
) -> Replayed:
    """Replace builds by new ones. If the same call was cut short before, finish that one."""
    if only is not None and only not in list(catalog.projections):
        raise InvalidInput(f"projection: {excerpt(only)} is not {' or '.join(catalog.projections)}")
    projections = [p for name, p in catalog.projections.items() if only in (None, name)]
    done = Replayed()
    if catalog.vectors and catalog.vectors in projections:
        try:
            catalog.vectors.embedder.load()
        except NoModel as error:
            if only:
                raise
            projections.remove(catalog.vectors)
            done.notes.append(f"{error}; the vectors were left as they are")

    with database.session() as session:
        session.unhurried()
        lags = catalog.lags(session, None if scope is None else [scope])
        names = dict.fromkeys(Address(lag.scope, lag.branch) for lag in lags)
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
            rebuild_tip(database, name)
        with database.session() as session:
            head = heads[name] = read_head(session, name)
            goal = projection.goal(session, head)
            build = projection.finish_replay(
                session, head, goal, _progress(report, name.scope, projection)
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


def _not_kept(session: Session, kept: dict[Address, Head]) -> Iterator[Head]:
    """The other branches of these scopes. A read of one builds what it needs."""
    for scope, head in {address.scope: head for address, head in kept.items()}.items():
        for branch in list_branches(session, head):
            if (address := Address(scope, branch.name)) not in kept:
                yield read_head(session, address)


def _progress(report: Report | None, scope: str, projection: Projection) -> Progress | None:
    return report and (lambda done, total: report(scope, projection.name, done, total))
