"""What a revert, merge or declaration comes to, and holding it to the effect that was previewed."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

from ..base.canonical_json import canonical
from ..base.display import excerpt
from ..base.times import format_timestamp
from ..errors import Conflict, InvalidInput
from ..model.results import Claim, Receipt, spans_of
from ..queries.diff import Diff, diff, diff_of_next
from ..store.heads import BranchRef
from ..writing.open_commit import OpenCommit
from .revert import Consequences, Survivor


@dataclass(frozen=True, kw_only=True)
class Outcome(Receipt):
    """The commit that a revert, merge or declaration made, or in a dry run would have made.

    Attributes:
        diff: What it changes.
        survivors: The facts that a reverted write gave, and that hold all the same.
        dry_run: Whether nothing was stored.
        effect: A digest of what it changes, and where. Pass that of a dry run as `expect_effect`,
            and the call does exactly that or nothing. A repeat under a `key` has none.
    """

    diff: Diff = field(hash=False)
    survivors: list[Survivor] = field(hash=False)
    dry_run: bool
    effect: str | None


def check_effect(value: object) -> str | None:
    """Return the `expect_effect` argument of a call, or raise `InvalidInput`."""
    if value is not None and not isinstance(value, str):
        raise InvalidInput(f"expect_effect: expected a dry run's effect, got {excerpt(value)}")
    return value


def finish_with_outcome(
    pending: OpenCommit,
    address: BranchRef,
    done: Consequences,
    *,
    dry_run: bool,
    expect_effect: str | None = None,
) -> Outcome:
    """Finish the commit and describe it. A dry run is the real thing, rolled back.

    Raises `Conflict`, with the dry run as its `preview`, if the effect is not the expected one.
    """
    receipt, writer = pending.finish(even_if_empty=True), pending.writer
    assert receipt is not None
    if pending.repeats:
        changes, effect = diff(writer.session, writer.head, receipt.seq - 1, receipt.seq), None
    else:
        changes = diff_of_next(writer.session, pending.parent, pending.records, writer.contents)
        effect = effect_of(address, changes, done.terms)
    outcome = Outcome(
        **vars(receipt), diff=changes, survivors=done.survivors, dry_run=dry_run, effect=effect
    )
    if effect and expect_effect not in (None, effect):
        raise Conflict(
            "this would no longer do what its preview showed, so nothing was stored",
            preview=replace(outcome, dry_run=True),
        )
    if dry_run:
        pending.unit.abandon()
    return outcome


def effect_of(address: BranchRef, changes: Diff, terms: list[Any]) -> str:
    """Return a digest of a commit's changes, which unrelated commits leave alone.

    It covers what the facts say and not their ids, since a dry run gives a new fact another id.
    """
    listed = [
        [
            c.kind,
            _said(c.fact),
            [[format_timestamp(t) for t in span] for span in spans_of(c.periods)],
        ]
        for c in changes.changes
    ]
    whole = [address, sorted(map(canonical, listed)), terms]
    return hashlib.sha256(canonical(whole).encode()).hexdigest()[:32]


def _said(claim: Claim) -> dict[str, Any]:
    return {name: value for name, value in vars(claim).items() if name != "id"}
