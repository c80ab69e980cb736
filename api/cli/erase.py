"""The command that destroys content for good, and its receipt."""

from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Typer

from ...ledger.base.times import format_short
from ...ledger.errors import Unfinished
from ...ledger.model.rendering import count
from ...ledger.store.heads import MAIN
from ..client.erasure import Erased
from ..client.memory import Memory
from ..translate.arguments import Arguments
from . import options as o
from .render.facts import candidates
from .render.teamwork import DRY_RUN
from .render.terminal import Line, indented, line, notes, report, table

app = Typer()
_LISTED = 12


@app.command()
@o.options_of(Memory.erase, without=["fact"])
def erase(
    facts: Annotated[list[str] | None, Argument(help="Facts' ids.", show_default=False)] = None,
    *,
    arguments: Arguments,
    scope: o.Scope = None,
    actor: o.Actor = None,
    as_json: o.Json = False,
) -> None:
    """Destroy what was said, on every branch and for all past times. Nothing undoes this.

    Example: everwas erase --scope crm --mentions 'ana@example.org' --dry-run
    """
    with o.writing(scope, MAIN, actor, creates=False) as memory:
        try:
            done = memory.erase(facts or None, **arguments)
        except Unfinished as error:
            report(error.report, as_json, _erased)
            raise
    report(done, as_json, _erased)


def _erased(done: Erased) -> Iterator[Line]:
    if not (done.facts or done.texts or done.keys):
        yield line(f"Nothing in {done.scope} matches, so nothing is erased.")
        yield line(("A subject must match exactly; --mentions ignores letter case.", "dim"))
        yield from notes(done.notes)
        return
    yield from candidates(done.preview)
    what = f"{count(len(done.facts), 'fact')} and {count(done.texts, 'other text')}"
    yield line(
        (f"{'Would erase' if done.dry_run else 'Erased'} {what}", "bold"), f" in {done.scope}."
    )
    rows = [[f"  on {branch}", _seqs(seqs)] for branch, seqs in done.commits.items()]
    rows += [["  extractions", f"{done.extractions:,} stopped"]] if done.extractions else []
    rows += [["  keys", f"{done.keys:,} forgotten"]] if done.keys else []
    rows += [["  mirror", done.mirror]] if done.mirror and done.commits else []
    if done.recorded_at:
        rows += [["  recorded", f"#{done.seq} by {done.actor}, {format_short(done.recorded_at)}"]]
        rows += [["  hash", str(done.hash)]]
    yield from table([], rows)
    yield from notes(done.notes)
    yield line(("Not reached", "yellow"))
    yield from (indented(2, what) for what in done.not_reached)
    yield from [DRY_RUN] if done.dry_run else []


def _seqs(seqs: list[int]) -> str:
    more = f" and {len(seqs) - _LISTED:,} more" if len(seqs) > _LISTED else ""
    return ", ".join(f"#{seq}" for seq in seqs[:_LISTED]) + more
