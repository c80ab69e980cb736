"""Carrying a cascade out: one commit in each scope, until a fresh plan finds nothing left.

No progress is stored. What the step has reverted so far counts as the plan's starting point, so
the same call again takes up whatever a run that was cut short has left.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, get_args

from ...ledger.base.canonical_json import canonical
from ...ledger.base.display import excerpt
from ...ledger.db.session import Session
from ...ledger.errors import Conflict, EverwasError, InvalidInput
from ...ledger.lineage.cascade import Plan, Start, await_deriving_writers, plan_cascade
from ...ledger.lineage.graph import Level
from ...ledger.model.commands import Command, CommitMetadata
from ...ledger.queries.diff import diff
from ...ledger.queries.selection import Selection
from ...ledger.store.heads import MAIN, Head, read_head
from ...ledger.store.hydration import read_commits
from ...ledger.store.idempotency_keys import find_key
from ...ledger.store.log import hash_at
from ...ledger.store.reverts import CommitSet, Revert, liveness_changes, read_reverts, undone_by
from ...ledger.store.slots import slots_of
from ...ledger.versioning.outcome import Outcome, check_effect
from ...ledger.versioning.respelling import orphaned
from ...ledger.writing.content_buffer import ContentBuffer
from ...ledger.writing.open_commit import OpenCommit
from .undo import Reverted, Undoing, expect_effects, refuse_unfinished

_MOST_ROUNDS = 5
_KEPT_COMING = "writes that rest on what was taken back have landed here meanwhile"
_NOT_LOOKED = "it could not look for writes that landed meanwhile"
_ON_A_BRANCH = "a cascade on a branch stays on that branch, so no other scope was looked at"


@dataclass(frozen=True, kw_only=True)
class Cascaded(Outcome):
    """The commit with which a cascade started, and all that followed from it.

    Attributes:
        cascade: The step, and the outcome in each scope, this one included.
        effect: A digest of what changes in all those scopes, to pass as `expect_effect`.
    """

    cascade: Reverted = field(hash=False)


class Incident(NamedTuple):
    """What a caller takes back.

    Attributes:
        start: Finds it in one branch.
        asked: The request, as an idempotency key knows it.
        retraction: The write that takes it back, if that is not a revert.
    """

    start: Callable[[Session, Head], Start]
    asked: str
    retraction: Command | None = None


def check_level(cascade: Any) -> Level:
    if cascade not in get_args(Level):
        raise InvalidInput(f"cascade: expected derived or exposed, got {excerpt(cascade)}")
    return cascade


class Cascade:
    """One call's cascade, from an incident in the `origins`. `meta` has its step."""

    def __init__(
        self,
        origins: Sequence[Undoing],
        incident: Incident,
        level: Level,
        meta: CommitMetadata,
        progress: Callable[[str], object] | None = None,
    ) -> None:
        self._first = first = origins[0]
        first._refuse_if_proposing("cascade")
        self._origins = {memory._address.scope: memory for memory in origins}
        self._incident, self._meta, self._progress = incident, meta, progress
        self._level: Level = level
        self._step = str(meta.step)
        self._on_main = first._address.branch == MAIN
        self._due: list[str] = []  # The origins that have yet to get the call's own commit.
        self._begun: dict[str, Outcome] = {}  # That commit, where an earlier call has made it.

    def from_one_scope(self, dry_run: bool, expect_effect: str | None, wait: bool) -> Cascaded:
        """Run it for a call on one memory, whose own commit stands for the whole."""
        [scope], expected = self._origins, check_effect(expect_effect)
        plan, effects = self._begin(even_if_done=True), None
        if expected is not None:
            preview = self._whole(scope, self._run(plan, dry_run=True))
            if preview.effect != expected and not preview.repeated:
                raise Conflict(
                    "this would no longer do what its preview showed, so nothing was stored",
                    preview=preview,
                )
            effects = _effects(preview.cascade)
        done = self._run(plan, dry_run, effects)
        for name, outcome in done.scopes.items():
            self._first._in(name)._embedded(outcome, wait)
        refuse_unfinished(done)
        return self._whole(scope, done)

    def across_scopes(self, dry_run: bool, effects: dict[str, Any] | None) -> Reverted:
        """Run it for a call on a pattern of scopes."""
        plan = self._begin(even_if_done=False)
        if effects is not None:
            expect_effects(self._run(plan, dry_run=True), effects)
        return self._run(plan, dry_run, effects)

    def _whole(self, scope: str, done: Reverted) -> Cascaded:
        own = done.scopes.get(scope) or self._begun[scope]
        effect = hashlib.sha256(canonical(_effects(done)).encode()).hexdigest()[:32]
        more = {"effect": effect, "notes": own.notes + done.notes, "dry_run": done.dry_run}
        return Cascaded(**vars(own) | more, cascade=done)

    def _begin(self, *, even_if_done: bool) -> Plan:
        """Make the first plan, and find out which origins have their commit already."""
        plan = self._plan()
        for scope, memory in self._origins.items():
            with memory._reading() as at:
                used = find_key(at.session, at.head, self._meta.key)
                dead = undone_by(read_reverts(at.session, at.head))
                if used and dead.has(used.seq):  # It stays reverted, and so does all the rest.
                    self._due = [scope]
                    return Plan()
                earlier = even_if_done and self._earlier_commit(at.session, at.head, dead)
            if earlier and not used and scope not in plan.to_retract:
                self._begun[scope] = earlier
            elif used or even_if_done or scope in plan.undoes:
                self._due.append(scope)
        return plan

    def _earlier_commit(self, session: Session, head: Head, dead: CommitSet) -> Outcome | None:
        """The first live commit of the step that takes something back, as a repeat."""
        runs = Selection(self._step).pick(session, head).commits
        commits = (
            c for first, stop in runs for c in read_commits(session, head, first - 1, stop - 1)
        )
        for commit in (each for each in commits if not dead.has(each.seq)):
            retracts = [write for write in commit.writes if write.op == "retract"]
            if wanted := self._incident.retraction:
                fits = any(write.blocks or not wanted.blocks for write in retracts)
            else:
                fits = bool(commit.reverts or commit.drops)
            if fits:
                changes = diff(session, head, commit.seq - 1, commit.seq)
                more: dict[str, Any] = {"survivors": [], "dry_run": False, "effect": None}
                return Outcome(**vars(commit), **more, fact=None, repeated=True, diff=changes)
        return None

    def _plan(self) -> Plan:
        first = self._first
        visible = first._visible if self._on_main else self._origins.__contains__
        with first._database.session(snapshot=True) as session:
            heads = (read_head(session, memory._address) for memory in self._origins.values())
            starts = [self._incident.start(session, head) for head in heads]
            starts = [start for start in starts if start.undoes or start.retracts]
            for start in (each for each in starts if each.head.vocabulary and each.undoes):
                start.undoes.include(_respellings(session, start))
            plan = plan_cascade(session, starts, self._level, self._step, visible)
        plan.notes += first._authority.notes() if self._on_main else [_ON_A_BRANCH]
        return plan

    def _run(self, plan: Plan, dry_run: bool, effects: dict[str, Any] | None = None) -> Reverted:
        if plan.undoes.keys() - self._origins.keys():
            self._first._authority.require_admin()
        done = Reverted(self._step, dry_run, branches=plan.branches, notes=list(plan.notes))
        scopes = dict.fromkeys([*self._due, *plan.undoes])
        done.already = [scope for scope in plan.heads if scope not in scopes]
        for scope in scopes:
            expected = None if effects is None else effects.get(scope, "")
            if outcome := self._commit(done, plan, scope, scope in self._due, expected):
                done.scopes[scope] = outcome
            if self._progress:
                self._progress(scope)
        if not dry_run and plan.heads:
            try:
                self._take_late_writes(done, plan, may_take=effects is None)
            except EverwasError as error:  # Raised as it is, it would say that nothing was stored.
                done.failed[self._first._address.scope] = f"{_NOT_LOOKED}: {error}"
        return done

    def _take_late_writes(self, done: Reverted, plan: Plan, *, may_take: bool) -> None:
        """Plan again until nothing is left. What may not or cannot be taken is reported."""
        for rounds in range(1, _MOST_ROUNDS + 1):
            if done.failed:
                return
            with self._first._database.session() as session:
                await_deriving_writers(session, plan.reached)
            plan = self._plan()
            done.branches = plan.branches
            if not plan.undoes:
                return
            for scope in plan.undoes:
                if not may_take or rounds == _MOST_ROUNDS:
                    done.failed[scope] = _KEPT_COMING
                elif late := self._commit(done, plan, scope, False, None):
                    done.scopes.setdefault(scope, late)
                    done.already = [each for each in done.already if each != scope]
                    done.notes.append(f"#{late.seq} of {excerpt(scope)} took what landed meanwhile")

    def _commit(
        self, done: Reverted, plan: Plan, scope: str, is_own: bool, expected: str | None
    ) -> Outcome | None:
        """Make one scope's commit. Only the call's own commits have its key and its conditions."""

        def choose(pending: OpenCommit) -> CommitSet:
            planned, writer = plan.heads.get(scope), pending.writer
            if (
                planned
                and planned.seq
                and hash_at(writer.session, writer.head, planned.seq) != planned.hash
            ):
                raise Conflict("its history was replaced while the cascade ran")
            undoes = plan.undoes.get(scope, CommitSet())
            return CommitSet(list(undoes.commits), set(undoes.writes))

        memory = self._origins.get(scope) or self._first._in(scope)
        meta = self._meta if is_own else replace(self._meta, key=None, expect_head=None)
        retraction = self._incident.retraction if is_own else None
        try:
            if scope not in self._origins:
                self._first._authority.require_admin()
            return memory._undo(
                meta, self._incident.asked, choose, done.dry_run, expected, retraction
            )
        except EverwasError as error:
            if is_own and len(self._origins) == 1:
                raise  # Nothing has been stored.
            done.failed[scope] = str(error)
            return None


def _respellings(session: Session, start: Start) -> CommitSet:
    """The corrections by which format 1 respelled the facts, which a revert takes with them."""
    head, undoes, _ = start
    dead = undone_by([*read_reverts(session, head), Revert(head.seq + 1, undoes)])
    slots = slots_of(liveness_changes(session, head, CommitSet(), undoes))
    # One that an earlier revert has dropped is a starting point too.
    dead = CommitSet(dead.commits, undoes.writes)
    return orphaned(session, head, ContentBuffer(session, head), slots, dead)


def _effects(done: Reverted) -> dict[str, Any]:
    return {scope: each.effect for scope, each in done.scopes.items() if not each.repeated}
