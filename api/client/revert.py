"""The part of `Memory` that takes commits back, and the same across many scopes."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...ledger.base.display import excerpt
from ...ledger.base.times import Time
from ...ledger.base.validation import check_mapping, check_name
from ...ledger.db.session import Session
from ...ledger.erasure import erase as erasure
from ...ledger.errors import Conflict, EverwasError, InvalidInput, NotFound, Unfinished
from ...ledger.model.commands import CommitMetadata, make_commit_metadata
from ...ledger.model.rendering import count
from ...ledger.queries.points import Point
from ...ledger.queries.selection import Selection
from ...ledger.rules.intervals import common
from ...ledger.store.branches import list_branches
from ...ledger.store.declarations import STEP, read_declarations
from ...ledger.store.heads import BranchRef, Head, read_head
from ...ledger.store.holds import custody_commits
from ...ledger.store.idempotency_keys import find_key, spell_points
from ...ledger.store.reverts import CommitSet, read_reverts, runs_of, undone_by
from ...ledger.versioning.outcome import Outcome, check_effect, finish_with_outcome
from ...ledger.versioning.revert import Consequences, revert
from ...ledger.writing.open_commit import OpenCommit
from ...ledger.writing.writer import Writer
from .base import MemoryBase
from .signatures import checks_keywords, documents_arguments

_NOT_UNDONE = {
    "holds": "this lifts no hold; only `release` does",
    "releases": "this brings back no hold that was released; only `hold` does",
    "retains": "this leaves the retention policy as it is; only `retain` changes it",
}


@dataclass
class Reverted:
    """The result of a revert across scopes.

    Attributes:
        step: The label of each commit that the revert made.
        dry_run: Whether this is only a preview.
        scopes: The outcome in each scope that was done, by scope.
        already: The scopes in which all that matched had been undone before.
        failed: The error of each scope that could not be done, by scope.
        branches: The open branches and proposals, by scope, that were left alone although they have
            something that matches.
    """

    step: str
    dry_run: bool
    scopes: dict[str, Outcome] = field(default_factory=dict)
    already: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    branches: dict[str, list[str]] = field(default_factory=dict)


@documents_arguments
class Reverting(MemoryBase):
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
    ) -> Outcome:
        """Make the state what it would be had some commits never happened, in a new commit.

        `by_actor`, `since` and `until` narrow the points, or with no points, the whole history.
        What the commits displaced comes back, and what others also said stays.

        Args:
            *points: The commits to undo. A step label stands for all its commits.

        Returns:
            The new commit, with what it changed.

        Raises:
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
            places = [at.here(point, "revert") for point in points]
        if not all(place.seq for place in places):
            raise InvalidInput("revert: #0 is the empty start, not a commit")

        def choose(pending: OpenCommit) -> CommitSet:
            session, head = pending.writer.session, pending.writer.head
            named = CommitSet(runs_of(place.seq for place in places if not place.step))
            for step in {place.step for place in places if place.step}:
                named.include(Selection(step).pick(session, head))
            picked = only.pick(session, head, to_undo=True) if only else named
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
        return self._embedded(self._undo(meta, asked, choose, dry_run, expect_effect), wait)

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

    def _undo(
        self,
        meta: CommitMetadata,
        asked: str,
        choose: Callable[[OpenCommit], CommitSet],
        dry_run: bool,
        expect_effect: str | None = None,
    ) -> Outcome:
        expected = check_effect(expect_effect)
        with self._open_commit(meta) as pending:
            pending.note(lambda: asked)
            done = Consequences() if pending.repeats else _revert(pending.writer, choose(pending))
            return finish_with_outcome(
                pending, self._address, done, dry_run=bool(dry_run), expect_effect=expected
            )


def _revert(writer: Writer, picked: CommitSet) -> Consequences:
    if picked and writer.write_model.undone.covers(picked):
        writer.note(["all that this reverts was reverted already"])
    elif erasure.among_erasures(writer.session, writer.head, picked):
        writer.note(["what was erased in those commits stays erased"])
    own = (each for each in custody_commits(writer.session, writer.head) if each.branch == 0)
    writer.note(_NOT_UNDONE[each.does] for each in own if picked.has(each.seq))
    return revert(writer, picked)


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
) -> Reverted:
    """Revert what `only` selects in each of `memories`. See `Ledger.revert`.

    No progress is stored between runs: what is left to do is whatever matches and has not been
    reverted.
    """
    if not only:
        raise InvalidInput("revert: give a step, an actor or a time window")
    label = step
    if label is None:
        label = "revert-" + hashlib.sha256(only.fingerprint().encode()).hexdigest()[:8]
    if check_name(label, "step") == only.step:
        raise InvalidInput(f"step: {excerpt(label)} is the step that is being reverted")
    meta = make_commit_metadata("", step=label, message=message, key=key)
    effects = None if expect_effect is None else check_mapping(expect_effect, "expect_effect")
    if effects is not None:
        _expect_effects(_in_each(memories, only, meta, True, None, None), effects)
    done = _in_each(memories, only, meta, bool(dry_run), effects, progress)
    for memory in memories:
        if outcome := done.scopes.get(memory._address.scope):
            memory._embedded(outcome, wait)
    if done.failed:
        scope, error = next(iter(done.failed.items()))
        raise Unfinished(
            f"{count(len(done.scopes), 'scope')} done and {len(done.failed):,} not, such as "
            f"{excerpt(scope)}: {error}; the same call again takes up the rest",
            done,
        )
    if not (done.scopes or done.already or done.branches):
        raise NotFound("revert: no commit matches in any of these scopes, so nothing was changed")
    return done


def _expect_effects(preview: Reverted, effects: dict[str, Any]) -> None:
    """Raise `Conflict` unless `preview` has the `effects` that the caller saw earlier.

    A scope that was previewed then may have been done since, by a run that was cut short.
    """
    now = {scope: each.effect for scope, each in preview.scopes.items() if not each.repeated}
    differing = [scope for scope, effect in now.items() if effects.get(scope) != effect]
    differing += effects.keys() - {*preview.scopes, *preview.already, *preview.failed}
    if differing:
        raise Conflict(
            f"this would no longer do what its preview showed in {excerpt(min(differing))}, "
            "so nothing was stored; preview it again",
            preview=preview,
        )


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
        session, head = pending.writer.session, pending.writer.head
        picked = only.pick(session, head, to_undo=True, but_step=label)
        if only.step == STEP:
            _refuse_shared_step(session, head, picked)
        return picked

    for memory in memories:
        scope = memory._address.scope
        try:
            with memory._reading() as at:
                picked = only.pick(at.session, at.head, but_step=label)
                due = _still_live(at.session, at.head, picked)
                due = due or find_key(at.session, at.head, meta.key) is not None
                for branch in list_branches(at.session, at.head)[1:]:
                    if branch.status == "open":
                        head = read_head(at.session, BranchRef(scope, branch.name))
                        if _still_live(
                            at.session, head, only.pick(at.session, head, but_step=label)
                        ):
                            done.branches.setdefault(scope, []).append(branch.name)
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
