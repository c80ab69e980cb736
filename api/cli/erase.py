"""The commands that destroy content for good, and their receipts."""

from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Typer

from ...ledger.base.times import format_short
from ...ledger.errors import InvalidInput, Unfinished
from ...ledger.model.rendering import count, one_line
from ...ledger.store.heads import MAIN
from ..client.erasure import Erased
from ..client.erasure_across import ErasedAcross, ErasuresApplied
from ..client.ledger import Ledger
from ..client.memory import Memory
from ..translate.arguments import Arguments
from . import options as o
from .render.facts import candidates
from .render.teamwork import DRY_RUN
from .render.terminal import Line, Part, indented, line, notes, report, table

app = Typer()
_LISTED = 12


@app.command()
@o.options_of(Memory.erase, without=["fact"])
def erase(
    facts: Annotated[list[str] | None, Argument(help="Facts' ids.", show_default=False)] = None,
    *,
    arguments: Arguments,
    scope: o.Scope = None,
    scopes: o.Scopes = None,
    actor: o.Actor = None,
    as_json: o.Json = False,
) -> None:
    """Destroy what was said, on every branch and for all past times. Nothing undoes this.

    Example: everwas erase --scope crm --mentions 'ana@example.org' --dry-run
    """
    if scopes is not None:
        o.one_way_to_name_scopes(scope, MAIN)
        _erase_across(scopes, facts, arguments, actor, as_json)
        return
    with o.writing(Memory, scope, MAIN, actor, creates=False) as memory:
        try:
            done = memory.erase(facts or None, **arguments)
        except Unfinished as error:
            report(error.report, as_json, _erased)
            raise
    report(done, as_json, _erased)


def _erase_across(
    pattern: str, facts: list[str] | None, arguments: Arguments, actor: str | None, as_json: bool
) -> None:
    given = {name: value for name, value in arguments.items() if value is not False}
    if facts or given.keys() - {"subject", "mentions", "dry_run", "step", "message"}:
        raise InvalidInput("--scopes erases by --subject and --mentions only, and takes no --key")
    with o.opened() as ledger:
        try:
            done = ledger.erase(pattern, actor=actor, **given)
        except Unfinished as error:
            report(error.report, as_json, _erased_across)
            raise
    report(done, as_json, _erased_across)


@app.command("apply-erasures")
@o.options_of(Ledger.apply_erasures, without=["pattern"])
def apply_erasures(
    arguments: Arguments, scopes: o.Scopes = None, actor: o.Actor = None, as_json: o.Json = False
) -> None:
    """Erase here what a later copy of this ledger has erased, as after loading an old backup.

    Example: everwas apply-erasures backups/latest.everwas.gz
    """
    with o.opened() as ledger:
        done = ledger.apply_erasures(pattern=scopes, actor=actor, **arguments)
    report(done, as_json, _applied)


def _applied(done: ErasuresApplied) -> Iterator[Line]:
    yield from table([], [[(s, "bold"), count(n, "text")] for s, n in done.erased.items() if n])
    what = f"{count(sum(done.erased.values()), 'text')} in {count(len(done.erased), 'scope')}"
    yield line(f"{'Would erase' if done.dry_run else 'Erased'} {what}.")
    yield from notes(done.notes)
    yield from [DRY_RUN] if done.dry_run else []


def _erased_across(done: ErasedAcross) -> Iterator[Line]:
    yield from candidates([claim for own in done.scopes.values() for claim in own.preview])
    rows: list[list[Part]] = [
        [(scope, "bold"), _amount(own), f"#{own.seq} {own.hash}" if own.seq else ""]
        for scope, own in done.scopes.items()
    ]
    rows += ([(s, "bold"), ("held", "yellow"), ", ".join(names)] for s, names in done.held.items())
    rows += ([(s, "bold"), ("failed", "bold red"), why] for s, why in done.failed.items())
    yield from table([], rows)
    what = f"{'Would erase' if done.dry_run else 'Erased'} {count(len(done.facts), 'fact')}"
    yield line((what, "bold"), f" in {len(done.scopes):,} of {count(done.searched, 'scope')}.")
    if done.queries:
        yield line(f"That takes the query of {count(done.queries, 'recorded read')} too.")
    if done.derived:
        yield line(("Derived from those, and left", "yellow"))
        yield from table([], [[f"  {f.scope}", f.short_id, one_line(f)] for f in done.derived])
    yield from _limits(done)


def _amount(done: Erased) -> str:
    return f"{count(len(done.facts), 'fact')} and {count(done.texts, 'other text')}"


def _limits(done: Erased | ErasedAcross) -> Iterator[Line]:
    yield from notes(done.notes)
    yield line(("Not reached", "yellow"))
    yield from (indented(2, what) for what in done.not_reached)
    yield from [DRY_RUN] if done.dry_run else []


def _erased(done: Erased) -> Iterator[Line]:
    if not (done.facts or done.texts or done.keys or done.queries):
        yield line(f"Nothing in {done.scope} matches, so nothing is erased.")
        yield line(("A subject must match exactly; --mentions ignores letter case.", "dim"))
        yield from notes(done.notes)
        return
    yield from candidates(done.preview)
    what = _amount(done)
    yield line(
        (f"{'Would erase' if done.dry_run else 'Erased'} {what}", "bold"), f" in {done.scope}."
    )
    rows = [[f"  on {branch}", _seqs(seqs)] for branch, seqs in done.commits.items()]
    rows += [["  extractions", f"{done.extractions:,} stopped"]] if done.extractions else []
    rows += [["  keys", f"{done.keys:,} forgotten"]] if done.keys else []
    rows += [["  queries", f"{done.queries:,} of recorded reads"]] if done.queries else []
    rows += [["  mirror", done.mirror]] if done.mirror and done.commits else []
    if done.recorded_at:
        rows += [["  recorded", f"#{done.seq} by {done.actor}, {format_short(done.recorded_at)}"]]
        rows += [["  hash", str(done.hash)]]
    yield from table([], rows)
    yield from _limits(done)


def _seqs(seqs: list[int]) -> str:
    more = f" and {len(seqs) - _LISTED:,} more" if len(seqs) > _LISTED else ""
    return ", ".join(f"#{seq}" for seq in seqs[:_LISTED]) + more
