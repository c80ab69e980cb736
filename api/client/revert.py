"""The part of `Memory` that takes commits back, and the same across many scopes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...ledger.base.display import excerpt
from ...ledger.base.times import Time
from ...ledger.base.validation import check_mapping, check_name
from ...ledger.db.session import Session
from ...ledger.erasure import erase as erasure
from ...ledger.errors import Conflict, EverwasError, InvalidInput, NotFound
from ...ledger.lineage.cascade import Start
from ...ledger.lineage.graph import Level
from ...ledger.model.commands import Command, CommitMetadata, make_commit_metadata
from ...ledger.queries.points import Point
from ...ledger.queries.selection import Selection
from ...ledger.rules.intervals import common
from ...ledger.store.branches import list_branches
from ...ledger.store.declarations import STEP, read_declarations
from ...ledger.store.heads import BranchRef, Head, read_head
from ...ledger.store.idempotency_keys import find_key, spell_points
from ...ledger.store.reverts import CommitSet, read_reverts, runs_of, undone_by
from ...ledger.versioning.outcome import Outcome
from ...ledger.writing.open_commit import OpenCommit
from ...projections.state.filters import Filter
from ...projections.state.queries import read_open_commit
from .cascade import Cascade, Cascaded, Incident, check_level
from .signatures import checks_keywords, documents_arguments
from .undo import Reverted, Undoing, expect_effects, label_for, refuse_unfinished


@documents_arguments
class Reverting(Undoing):
    """The calls of `Memory` that undo commits."""

    @checks_keywords
    def revert(
        self,
        *points: Point,
        by_actor: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        dry_run: bool = False,
        expect_effect: str | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
        wait: bool = False,
        cascade: Level | None = None,
    ) -> Outcome | Cascaded:
        """Make the state what it would be had some commits never happened, in a new commit.

        `by_actor`, `since` and `until` narrow the points, or with no points, the whole history.
        What the commits displaced comes back, and what others also said stays.

        Args:
            *points: The commits to undo. A step label stands for all its commits.

        Returns:
            The new commit, with what it changed. With `cascade` it is a `Cascaded`, which also has
            the commits in other scopes, and the step that they share.

        Raises:
            Unfinished: The cascade failed in some scopes. The same call again takes up the rest.
            InvalidInput: Nothing was chosen, or only an erasure, which nothing undoes.
            NotFound: No commit matches.
            Conflict: `expect_effect` or `expect_head` does not hold, or `key` was used for another
                request.
        """
        only = Selection.of(self._calendar, None, by_actor, since, until)
        if not points and not only:
            raise InvalidInput("revert: give commits, a step, an actor or a time window")
        if None in points:
            raise InvalidInput("revert: None is not a point")
        with self._reading() as at:
            places, scope = [at.here(point, "revert") for point in points], at.head.scope
        if not all(place.seq for place in places):
            raise InvalidInput("revert: #0 is the empty start, not a commit")

        def pick(session: Session, head: Head, but_step: str | None = None) -> CommitSet:
            named = CommitSet(runs_of(place.seq for place in places if not place.step))
            for step in {place.step for place in places if place.step}:
                named.include(Selection(step).pick(session, head))
            picked = only.pick(session, head, to_undo=True, but_step=but_step) if only else named
            if points:
                writes = {
                    w for w in picked.writes | named.writes if named.has(*w) and picked.has(*w)
                }
                picked = CommitSet(common(picked.commits, named.commits), writes)
            if not picked:
                raise NotFound("revert: no commit matches, so nothing was changed")
            if any(place.step == STEP for place in places):
                _refuse_shared_step(session, head, picked)
            if erasure.only_erasures(session, head, picked):
                raise InvalidInput("revert: that is an erasure, and nothing undoes one")
            return picked

        asked = f"revert {spell_points(points)} {only.fingerprint()}"
        meta = make_commit_metadata(
            self._actor, step=step, message=message, source=source, key=key, expect_head=expect_head
        )
        if cascade is None:
            choose = lambda pending: pick(pending.writer.session, pending.writer.head)  # noqa: E731
            return self._embedded(self._undo(meta, asked, choose, dry_run, expect_effect), wait)
        meant = [scope, [place.step or place.seq for place in places], only.fingerprint()]
        label = meta.step or label_for("cascade", str(meant))
        if any(place.step == label for place in places):
            raise InvalidInput(f"step: {excerpt(label)} is the step that is being reverted")
        incident = Incident(lambda session, head: Start(head, pick(session, head, label)), asked)
        cascading = Cascade([self], incident, check_level(cascade), replace(meta, step=label))
        return cascading.from_one_scope(bool(dry_run), expect_effect, wait)

    @checks_keywords
    def restore(
        self,
        point: Point,
        *,
        dry_run: bool = False,
        expect_effect: str | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
        wait: bool = False,
    ) -> Outcome:
        """Bring back the state at a point, by reverting all the commits after it.

        Args:
            point: The point to go back to.

        Returns:
            The new commit, with what it changed.

        Raises:
            NotFound: A point names nothing in this history.
            Conflict: `expect_effect` or `expect_head` does not hold, or `key` was used for another
                request.
        """
        if point is None:
            raise InvalidInput("restore: give the point to go back to")
        with self._reading() as at:
            seq = at.here(point, "restore").seq

        def choose(pending: OpenCommit) -> CommitSet:
            head = pending.writer.head.seq
            if seq >= head:
                pending.writer.note([f"nothing came after #{seq}, so this commit changes nothing"])
            return CommitSet([(seq + 1, head + 1)] if seq < head else [])

        meta = make_commit_metadata(
            self._actor, step=step, message=message, source=source, key=key, expect_head=expect_head
        )
        asked = f"restore {spell_points([point])}"
        return self._embedded(self._undo(meta, asked, choose, dry_run, expect_effect), wait)

    def _retract_as_undo(
        self,
        command: Command,
        meta: CommitMetadata,
        *,
        wait: bool,
        cascade: Level | None = None,
        dry_run: bool = False,
        expect_effect: str | None = None,
    ) -> Outcome:
        """Make a retraction that is previewed, or that cascades."""
        if cascade is None:
            done = self._undo(meta, "", lambda _: CommitSet(), dry_run, expect_effect, command)
            return self._embedded(done, wait)
        level = check_level(cascade)
        if command.valid_from or command.valid_to:
            raise InvalidInput("cascade: a retraction with a range takes none")
        # A rehearsal finds the fact, however the caller has named or spelled it.
        plain = replace(command, unchanged_since=None, premises=None)
        with self._open_commit(CommitMetadata(self._actor)) as pending:
            claim, head = pending.add(plain), pending.parent
            wanted = Filter.by_id([claim.id])
            if not command.named and command.identity().whole_slot:
                wanted = Filter.of(subject=claim.subject, predicate=claim.predicate, status="any")
            after = pending.read(
                lambda: read_open_commit(self._database, pending.writer, head.now, wanted)
            )
            facts = [fact.id for fact in after] or [claim.id]
            if command.said_at and any(fact.periods for fact in after):
                raise Conflict("cascade: the fact was said again after `said_at`, and would stay")
            pending.finish()
            pending.unit.abandon()
        meta = replace(
            meta,
            step=meta.step or label_for("cascade", f"{head.scope} {meta.key or sorted(facts)}"),
        )
        incident = Incident(lambda _, head: Start(head, CommitSet(), facts), "", command)
        return Cascade([self], incident, level, meta).from_one_scope(
            bool(dry_run), expect_effect, wait
        )


def _refuse_shared_step(session: Session, head: Head, picked: CommitSet) -> None:
    """Declarations have the step `vocabulary`, and a caller may have used that label too."""
    declaring = [each.seq for each in read_declarations(session, head) if picked.has(each.seq)]
    if declaring and not CommitSet(runs_of(declaring)).covers(picked):
        raise InvalidInput(
            f"revert: the step {excerpt(STEP)} has both declarations, such as #{declaring[0]}, and "
            "other commits; name the commits that you mean by their numbers"
        )


def _still_live(session: Session, head: Head, picked: CommitSet) -> bool:
    """Whether any of the `picked` writes has not been reverted."""
    return not undone_by(read_reverts(session, head)).covers(picked)


def revert_across(
    memories: Sequence[Reverting],
    only: Selection,
    *,
    step: str | None = None,
    message: str | None = None,
    key: str | None = None,
    dry_run: bool = False,
    expect_effect: Mapping[str, str] | None = None,
    wait: bool = False,
    progress: Callable[[str], object] | None = None,
    cascade: Level | None = None,
) -> Reverted:
    """Revert what `only` selects in each of `memories`. See `Ledger.revert`.

    No progress is stored between runs: what is left to do is whatever matches and has not been
    reverted.
    """
    if not only:
        raise InvalidInput("revert: give a step, an actor or a time window")
    label = label_for("revert", only.fingerprint()) if step is None else step
    if check_name(label, "step") == only.step:
        raise InvalidInput(f"step: {excerpt(label)} is the step that is being reverted")
    meta = make_commit_metadata("", step=label, message=message, key=key)
    effects = None if expect_effect is None else check_mapping(expect_effect, "expect_effect")
    if cascade is None:
        if effects is not None:
            expect_effects(_in_each(memories, only, meta, True, None, None), effects)
        done = _in_each(memories, only, meta, bool(dry_run), effects, progress)
    else:
        incident = Incident(
            lambda session, head: Start(head, _pick(only, label, session, head)),
            f"revert {only.fingerprint()}",
        )
        meta = replace(meta, actor=memories[0]._actor)
        cascading = Cascade(memories, incident, check_level(cascade), meta, progress)
        done = cascading.across_scopes(bool(dry_run), effects)
        for memory in memories:
            with memory._reading() as at:
                _note_branches(only, done, at.session, at.head)
    for scope, outcome in done.scopes.items():
        memories[0]._in(scope)._embedded(outcome, wait)
    refuse_unfinished(done)
    if not (done.scopes or done.already or done.branches):
        raise NotFound("revert: no commit matches in any of these scopes, so nothing was changed")
    return done


def _pick(only: Selection, label: str, session: Session, head: Head) -> CommitSet:
    picked = only.pick(session, head, to_undo=True, but_step=label)
    if only.step == STEP:
        _refuse_shared_step(session, head, picked)
    return picked


def _note_branches(only: Selection, done: Reverted, session: Session, main: Head) -> None:
    """Add the scope's open branches on which something that matches has not been reverted."""
    scope = main.scope_name
    for branch in list_branches(session, main)[1:]:
        if branch.status == "open" and branch.name not in done.branches.get(scope, ()):
            head = read_head(session, BranchRef(scope, branch.name))
            if _still_live(session, head, only.pick(session, head, but_step=done.step)):
                done.branches.setdefault(scope, []).append(branch.name)


def _in_each(
    memories: Sequence[Reverting],
    only: Selection,
    meta: CommitMetadata,
    dry_run: bool,
    effects: dict[str, Any] | None,
    progress: Callable[[str], object] | None,
) -> Reverted:
    """Revert in one scope after another, and record a scope's error instead of stopping."""
    label = str(meta.step)
    done = Reverted(label, dry_run)

    def choose(pending: OpenCommit) -> CommitSet:
        return _pick(only, label, pending.writer.session, pending.writer.head)

    for memory in memories:
        scope = memory._address.scope
        try:
            with memory._reading() as at:
                picked = only.pick(at.session, at.head, but_step=label)
                due = _still_live(at.session, at.head, picked)
                due = due or find_key(at.session, at.head, meta.key) is not None
                _note_branches(only, done, at.session, at.head)
            if due:
                own, asked = replace(meta, actor=memory._actor), f"revert {only.fingerprint()}"
                expected = None if effects is None else effects.get(scope, "")
                done.scopes[scope] = memory._undo(own, asked, choose, dry_run, expected)
            elif picked:
                done.already.append(scope)
        except EverwasError as error:
            done.failed[scope] = str(error)
        if progress:
            progress(scope)
    return done
