"""The part of `Memory` that takes commits back, and the same across many scopes."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Unpack, cast

from ..ledger.branches import list_branches
from ..ledger.database import Session
from ..ledger.draft import Draft
from ..ledger.erasure import only_erasures
from ..ledger.errors import EverwasError, InvalidInput, NotFound, Unfinished
from ..ledger.heads import Address, Head, read_head
from ..ledger.liveness import Undone, read_reverts, runs_of, undone_by
from ..ledger.phrases import count
from ..ledger.points import Point
from ..ledger.requests import Envelope, make_envelope
from ..ledger.rules.spans import common
from ..ledger.selection import Selection
from ..ledger.times import Time, stamp
from ..ledger.undo import Outcome, conclude, revert
from ..ledger.values import canonical, check_name, excerpt
from .handle import Handle
from .writes import Stamp, check_keywords


@dataclass
class Reverted:
    """A revert across scopes. Each of its commits has `step` as its label.

    `already` lists the scopes in which all that matched was undone before, and `failed` has the
    error of each scope that could not be done. `branches` has the open branches and proposals, by
    scope, that were left alone though they have something that matches.
    """

    step: str
    dry_run: bool
    scopes: dict[str, Outcome] = field(default_factory=dict)
    already: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    branches: dict[str, list[str]] = field(default_factory=dict)


class Undoing(Handle):
    def revert(
        self,
        *points: Point,
        by_actor: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        dry_run: bool = False,
        **stamp: Unpack[Stamp],
    ) -> Outcome:
        """Make the state what it would be had these commits never happened, in a new commit.

        A step label stands for all its commits. `by_actor`, `since` and `until` narrow the points,
        or with none given, the whole history. What others also said stays.
        """
        check_keywords("revert", stamp, Stamp)
        only = Selection.of(self._calendar, None, by_actor, since, until)
        if not points and not only:
            raise InvalidInput("revert: give commits, a step, an actor or a time window")
        if None in points:
            raise InvalidInput("revert: None is not a point")
        with self._reading() as at:
            places = [at.here(point, "revert") for point in points]
        if not all(place.seq for place in places):
            raise InvalidInput("revert: #0 is the empty start, not a commit")

        def choose(draft: Draft) -> Undone:
            session, head = draft.writer.session, draft.writer.head
            named = Undone(runs_of(place.seq for place in places if not place.step))
            for step in {place.step for place in places if place.step}:
                named.include(Selection(step).pick(session, head))
            picked = only.pick(session, head, to_undo=True) if only else named
            if points:
                writes = {
                    w for w in picked.writes | named.writes if named.has(*w) and picked.has(*w)
                }
                picked = Undone(common(picked.commits, named.commits), writes)
            if not picked:
                raise NotFound("revert: no commit matches, so nothing was changed")
            if only_erasures(session, head, picked):
                raise InvalidInput("revert: that is an erasure, and nothing undoes one")
            return picked

        asked = f"revert {_spelled(points)} {only.fingerprint()}"
        return self._undo(make_envelope(self._actor, **cast(Any, stamp)), asked, choose, dry_run)

    def restore(self, point: Point, *, dry_run: bool = False, **stamp: Unpack[Stamp]) -> Outcome:
        """Revert all commits after `point`, which brings back the state there."""
        check_keywords("restore", stamp, Stamp)
        if point is None:
            raise InvalidInput("restore: give the point to go back to")
        with self._reading() as at:
            seq = at.here(point, "restore").seq

        def choose(draft: Draft) -> Undone:
            head = draft.writer.head.seq
            return Undone([(seq + 1, head + 1)] if seq < head else [])

        envelope = make_envelope(self._actor, **cast(Any, stamp))
        return self._undo(envelope, f"restore {_spelled([point])}", choose, dry_run)

    def _undo(
        self, envelope: Envelope, asked: str, choose: Callable[[Draft], Undone], dry_run: bool
    ) -> Outcome:
        with self._drafting(envelope) as draft:
            draft.note(lambda: asked)
            survivors = [] if draft.repeats else revert(draft.writer, choose(draft))
            return conclude(draft, survivors, dry_run=bool(dry_run))


def _spelled(points: Iterable[Point]) -> str:
    """For a key's fingerprint, which is stored."""
    return canonical([stamp(p) if isinstance(p, datetime) else str(p) for p in points])


def _still_live(session: Session, head: Head, picked: Undone) -> bool:
    return not undone_by(read_reverts(session, head)).covers(picked)


def revert_across(
    memories: Iterable[Undoing],
    only: Selection,
    label: str | None,
    message: str | None,
    dry_run: bool,
    progress: Callable[[str], object] | None,
) -> Reverted:
    """Nothing is kept between runs: what is left to do is whatever matches and is still live."""
    if not only:
        raise InvalidInput("revert: give a step, an actor or a time window")
    if label is None:
        label = "revert-" + hashlib.sha256(only.fingerprint().encode()).hexdigest()[:8]
    if check_name(label, "step") == only.step:
        raise InvalidInput(f"step: {excerpt(label)} is the step that is being reverted")
    done = Reverted(label, bool(dry_run))

    def choose(draft: Draft) -> Undone:
        return only.pick(draft.writer.session, draft.writer.head, to_undo=True, but_step=label)

    for memory in memories:
        scope = memory._address.scope
        envelope = replace(make_envelope(memory._actor, message=message), step=label)
        try:
            with memory._reading() as at:
                picked = only.pick(at.session, at.head, but_step=label)
                live = _still_live(at.session, at.head, picked)
                for branch in list_branches(at.session, at.head)[1:]:
                    if branch.status == "open":
                        head = read_head(at.session, Address(scope, branch.name))
                        if _still_live(
                            at.session, head, only.pick(at.session, head, but_step=label)
                        ):
                            done.branches.setdefault(scope, []).append(branch.name)
            if live:
                done.scopes[scope] = memory._undo(envelope, "", choose, dry_run)
            elif picked:
                done.already.append(scope)
        except EverwasError as error:
            done.failed[scope] = str(error)
        if progress:
            progress(scope)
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
