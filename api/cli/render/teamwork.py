"""How reverts, merges, conflicts and proposals look in a terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ....ledger.base.times import format_short
from ....ledger.model import rendering
from ....ledger.model.results import Fact
from ....ledger.queries.diff import Change
from ....ledger.versioning.conflicts import Clash
from ....ledger.versioning.outcome import Outcome
from ....ledger.versioning.proposals import Proposal, Update
from ...client.cascade import Cascaded
from ...client.undo import Reverted
from . import changes as show_changes
from .facts import UNCLIPPED, claim_parts, said, wording
from .terminal import Line, Part, indented, line, notes, table

DRY_RUN = line(("Dry run: nothing was stored.", "bold yellow"))


def outcome(done: Outcome) -> Iterator[Line]:
    """What a revert, merge or declaration changed, or would change in a dry run."""
    if isinstance(done, Cascaded):
        yield from reverted(done.cascade)
        yield from [_exactly(done)] if done.dry_run else ()
        return
    yield from _changes(done)
    yield from (line(), *notes(done.notes))
    what = rendering.act(done) or "changes nothing"
    if done.repeated:
        yield line(f"Commit #{done.seq}, which {what}, was already stored under this key.")
    elif done.dry_run:
        yield from (line(f"The commit that this would make {what}."), DRY_RUN)
        yield _exactly(done)
    else:
        yield line(
            f"Commit #{done.seq} {what}. ", (f"To undo it: everwas revert {done.seq}", "dim")
        )


def _exactly(preview: Outcome) -> Line:
    return line((f"To do exactly this or nothing, give --expect-effect {preview.effect}", "dim"))


def reverted(done: Reverted) -> Iterator[Line]:
    """The result of a revert across scopes.

    A dry run shows every diff. A real revert is shown briefly, since its commits can be read later.
    """
    for scope, each in done.scopes.items() if done.dry_run else ():
        yield from (line((scope, "bold underline")), *_changes(each), line())
    rows = [
        [
            (scope, "bold"),
            f"#{each.seq}",
            rendering.count(len(each.diff.changes), "change"),
            rendering.act(each),
        ]
        for scope, each in done.scopes.items()
    ]
    if rows and not done.dry_run:
        yield from (*table([], rows), line())
        for scope, each in done.scopes.items():
            yield from (
                (line((scope, "bold underline")), *_survivors(each), line())
                if each.survivors
                else ()
            )
    for scope, each in done.scopes.items():
        yield from notes(f"in {scope}, {note}" for note in each.notes)
    yield from notes(done.notes)
    for scope, error in done.failed.items():
        yield line(("FAILED ", "bold red"), f"{scope}: {error}")
    for scope, names in done.branches.items():
        yield line(("LEFT ALONE ", "bold yellow"), f"{scope} has matches on {', '.join(names)} too")
    staying = sum(len(each.survivors) for each in done.scopes.values())
    verb = "Would revert" if done.dry_run else "Reverted"
    counts = [
        f"{verb} in {rendering.count(len(rows), 'scope')}",
        done.already and f"{len(done.already):,} already done",
        staying and f"{rendering.count(staying, 'fact')} kept by others' words",
    ]
    yield line(("; ".join(count for count in counts if count) + ".", "bold"))
    yield (
        DRY_RUN
        if done.dry_run
        else line("The label is ", (done.step, "magenta"), "; revert that to undo this.")
    )


def clashes(found: Sequence[Clash]) -> Iterator[Line]:
    """The conflicts of a merge, each with the facts of both sides."""
    for clash in found:
        yield line(("CONFLICT", "bold red"))
        for side, facts in (("ours", clash.ours), ("theirs", clash.theirs)):
            holding = [fact for fact in facts if fact.periods] or facts
            for n, fact in enumerate(holding):
                yield Line(_standing(fact), [(f"  {'' if n else side}".ljust(10), "bold")])
                yield from wording(fact, 10)
        yield line()


def proposals(found: Sequence[Proposal]) -> Iterator[Line]:
    """A table of proposals."""
    if not found:
        return iter([line("No proposals.")])
    rows = [
        [
            (each.name, "bold"),
            f"{each.status} by {each.decided_by}"
            if each.decided_by
            else ("conflicts", "red")
            if each.conflicts
            else "open",
            *(
                each.actor,
                format_short(each.proposed_at),
                str(len(each.new)),
                str(len(each.updates)),
            ),
            rendering.clip(each.message or "", 60),
        ]
        for each in found
    ]
    return table(["PROPOSAL", "STATUS", "BY", "PROPOSED", "NEW", "UPDATES", "MESSAGE"], rows)


def proposal(found: Proposal) -> Iterator[Line]:
    """One proposal in full: its new facts, updates, other writes and conflicts."""
    yield line(
        (found.name, "bold"), f"  proposed by {found.actor}, {format_short(found.proposed_at)}"
    )
    yield from [indented(2, found.message)] if found.message else []
    for alias in found.aliases:
        others = f", also called {', '.join(alias.others)}"
        yield from (line(), line(("ONE ENTITY", "bold")), indented(2, (alias.name, "bold"), others))
    if found.new:
        yield from (line(), line((f"NEW MEMORIES ({len(found.new):,})", "bold")))
    for change in found.new:
        yield from _proposed(change, found)
    if found.updates:
        yield from (line(), line((f"UPDATES ({len(found.updates):,})", "bold")))
    for n, update in enumerate(found.updates):
        yield from [line()] if n else []
        yield from _update(update, found)
    shown = {(change.fact_id, change.said_at) for change in found.changes}
    idle = [write for write in found.writes if (write.fact.id, write.said_at) not in shown]
    if idle:
        yield from (line(), line((f"OTHER WRITES THAT IT STORES ({len(idle):,})", "bold")))
    for write in idle:
        yield indented(2, show_changes.request_text(write, UNCLIPPED))
        yield from (*wording(write.fact, 4, UNCLIPPED), *said(write, 4, UNCLIPPED))
    yield line()
    if not found.changes:
        yield line("It changes no fact.")
    yield from notes(found.notes)
    yield from clashes(found.conflicts)
    if found.decided_at:
        reason = f": {found.reason}" if found.reason else "."
        when = format_short(found.decided_at)
        yield line(f"{found.status.capitalize()} by {found.decided_by}, {when}{reason}")
    else:
        held = f" --expect-effect {found.effect}" if found.effect else ""
        yield line((f"everwas accept {found.name}{held}, or everwas reject {found.name}", "dim"))


def _changes(done: Outcome) -> Iterator[Line]:
    yield from show_changes.diff(done.diff)
    yield from (line(), *_survivors(done)) if done.survivors else ()


def _survivors(done: Outcome) -> Iterator[Line]:
    yield line(("STILL HOLDS, because it was also said in commits that stay", "bold"))
    for survivor in done.survivors:
        yield indented(2, *claim_parts(survivor.fact, ""), f"  by {', '.join(survivor.actors)}")


def _standing(fact: Fact) -> list[Part]:
    details = [rendering.periods_text(fact.periods) or "at no time", *rendering.details(fact)]
    return [*claim_parts(fact, ""), "  " + " · ".join(details)]


def _update(update: Update, found: Proposal) -> Iterator[Line]:
    for change in update.before:
        yield from _proposed(change, found, with_source=not update.after)
    for change in update.after:
        yield from _proposed(change, found)


def _proposed(change: Change, found: Proposal, *, with_source: bool = True) -> Iterator[Line]:
    sign, colour = show_changes.MARKS[change.kind]
    yield Line(claim_parts(change.fact, limit=UNCLIPPED), [(f"  {sign} ", f"bold {colour}")])
    if change.previous_text:
        yield from show_changes.text_diff(change.previous_text, change.fact.text, 4)
    if sign != "-" or change.previous:
        yield from wording(change.fact, 4, UNCLIPPED)
    if change.previous and (was := rendering.details(change.previous)) != rendering.details(
        change.fact
    ):
        yield indented(4, (f"was: {' · '.join(was) or 'no type, confidence or metadata'}", "dim"))
    yield from [indented(4, *parts)] if (parts := show_changes.effect(change)) else []
    if with_source:
        yield from said(
            replace(change, message=None) if change.message == found.message else change,
            4,
            UNCLIPPED,
        )
