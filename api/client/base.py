"""What all the parts of a `Memory` share: where it points, and how it reads and writes there.

What only writes need is imported where it is used, so that a command that reads does without it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ...ledger.base.read_notes import tell
from ...ledger.db.session import Session
from ...ledger.errors import EverwasError, InvalidInput, Unavailable
from ...ledger.model.commands import CommitMetadata
from ...ledger.model.results import Receipt
from ...ledger.queries.points import Point, PointResolver
from ...ledger.store.branches import has_history
from ...ledger.store.directory import scope_name
from ...ledger.store.heads import BranchRef, Head, no_such_scope, scope_gone
from ...projections.search.embedding import refusal_note
from ..bootstrap.runtime import Runtime
from .authority import Authority
from .recording import Recorder

if TYPE_CHECKING:
    from ...ledger.writing.open_commit import OpenCommit

R = TypeVar("R", bound=Receipt)


class MemoryBase:
    """A scope, a branch and an actor, with the ways to open a read or a commit there."""

    def __init__(
        self,
        runtime: Runtime,
        address: BranchRef,
        actor: str,
        authority: Authority,
        recorder: Recorder,
    ) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self._calendar = runtime.calendar
        self._address = address
        self._actor = actor
        self._authority = authority
        self._visible = authority.visible
        self._recorder = recorder
        self._proposing = False

    def _on(self, branch: str) -> Self:
        """A copy of this memory that points at another branch."""
        other = copy(self)
        other._address = self._address._replace(branch=branch)
        return other

    def _in(self, scope: str) -> Self:
        """A copy of this memory that points at main in another scope."""
        other = copy(self)
        other._address = BranchRef(scope)
        return other

    def _recording(self, **changes: Any) -> Self:
        """A copy of this memory whose `Recorder` has these changes."""
        other = copy(self)
        other._recorder = replace(self._recorder, **changes)
        return other

    def _only_proposing(self) -> Self:
        """A copy of this memory whose commits are proposals."""
        other = copy(self)
        other._proposing = True
        return other

    def _as_mine(self, meta: CommitMetadata) -> CommitMetadata:
        """Give a commit this memory's run, and make it a proposal if the memory only proposes."""
        if self._proposing or self._recorder.reader:
            return replace(meta, proposed=self._proposing, run=self._recorder.run)
        return meta

    def _seq_of(self, point: Point | None, field: str = "unchanged_since") -> int:
        """The number of the commit at `point` on this branch. An error names `field`."""
        with self._reading() as at:
            return at.here(point, field).seq

    def _exists(self) -> bool:
        with self._reading() as at:
            return has_history(at.session, at.head)

    def _refuse_if_proposing(self, call: str) -> None:
        if self._proposing:
            raise InvalidInput(f"{call}: this memory only proposes changes")

    @contextmanager
    def _open_commit(
        self, meta: CommitMetadata, within: Session | None = None
    ) -> Iterator["OpenCommit"]:
        """Lock the scope and open a commit, which is a proposal if this memory only proposes."""
        from ...ledger.writing.open_commit import open_commit

        meta, types = self._as_mine(meta), self._runtime.types
        with open_commit(self._database, self._address, types, meta, within) as pending:
            yield pending

    def _embedded(self, done: R, wait: object) -> R:
        """With `wait`, return a stored commit only once a search by meaning would find it."""
        if not wait or getattr(done, "dry_run", False):
            return done
        from ...workers.catch_up import catch_up

        registry = self._runtime.registry
        try:
            left = catch_up(self._database, registry, [self._address.scope], None)
        except EverwasError as error:
            raise Unavailable(f"commit #{done.seq} is stored, but not indexed: {error}") from error
        if registry.vectors is None or left.no_model:
            why = left.no_model or "no embedding model is set"
            done.notes.append(f"{why}, so only keywords can find this")
        if refused := [e.fact_id for e in done.events if e.fact_id in left.refused]:
            done.notes.append(refusal_note(list(dict.fromkeys(refused))))
        return done

    @contextmanager
    def _locked(self) -> Iterator[tuple[Session, Head]]:
        """Hold the scope's lock for a change that makes no commit on this branch."""
        from ...ledger.writing.unit_of_work import unit_of_work

        with unit_of_work(self._database, self._address.scope, self._actor) as unit:
            yield unit.session, unit.head(self._address.branch)

    @contextmanager
    def _reading(self, *, warn: bool = False) -> Iterator[PointResolver]:
        """Borrow a session for a read. The resolver has that session and the branch's head."""
        with self._database.session(autocommit=True) as session:
            at = self._resolver(session, warn=warn)
            try:
                yield at
            except LookupError:
                # A read takes no lock, so a drop may take rows from between two of its statements.
                if at.head.seq and scope_name(session, at.head.scope) is None:
                    raise scope_gone() from None
                raise

    def _resolver(self, session: Session, *, warn: bool = False) -> PointResolver:
        """With `warn`, tell the caller if the scope does not exist, as an empty result cannot."""
        at = PointResolver(self._database, session, self._address, self._calendar)
        if warn and not has_history(session, at.head):
            tell(no_such_scope(self._address.scope))
        return at
