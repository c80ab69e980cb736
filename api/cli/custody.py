"""The commands for holds and retention policies."""

from collections.abc import Iterator, Sequence

from typer import Typer

from ...ledger.base.times import format_short
from ...ledger.model.custody import Hold, Retention, ages_text
from ...ledger.store.heads import MAIN
from ..client.memory import Memory
from ..translate.arguments import Arguments
from . import options as o
from .render.changes import receipt
from .render.terminal import Line, Part, line, report, table

app = Typer()


@app.command()
@o.options_of(Memory.hold)
def hold(
    arguments: Arguments, scope: o.Scope = None, actor: o.Actor = None, as_json: o.Json = False
) -> None:
    """Forbid every erasure in the scope until this hold is released. Writes go on.

    Example: everwas hold case-2026-114 --scope customer/7 --message 'Notice from counsel'
    """
    with o.writing(Memory, scope, MAIN, actor, creates=False) as memory:
        report(memory.hold(**arguments), as_json, receipt)


@app.command()
@o.options_of(Memory.release)
def release(
    arguments: Arguments, scope: o.Scope = None, actor: o.Actor = None, as_json: o.Json = False
) -> None:
    """Lift a hold in this database."""
    with o.writing(Memory, scope, MAIN, actor, creates=False) as memory:
        report(memory.release(**arguments), as_json, receipt)


@app.command()
def holds(scope: o.Scope = None, as_json: o.Json = False) -> None:
    """List the scope's holds. `everwas status` lists those of all scopes."""
    with o.reading(Memory, scope, MAIN) as memory:
        found = memory.holds()
    report(found, as_json, show_holds if found else lambda _: [line("No hold is in force.")])


@app.command()
@o.options_of(Memory.retain)
def retain(
    arguments: Arguments, scope: o.Scope = None, actor: o.Actor = None, as_json: o.Json = False
) -> None:
    """Set for how long the scope keeps things. `everwas worker` erases them after that.

    This replaces the whole policy, so with no age the scope keeps everything.

    Example: everwas retain --scope support --sources 90d --ended 365d
    """
    with o.writing(Memory, scope, MAIN, actor, creates=False) as memory:
        report(memory.retain(**arguments), as_json, receipt)


@app.command()
def retention(scope: o.Scope = None, as_json: o.Json = False) -> None:
    """Show the scope's retention policy. `everwas status` shows those of all scopes."""
    with o.reading(Memory, scope, MAIN) as memory:
        policy, held = memory.retention(), memory.holds()
    shown = show_policies([policy], held) if policy else [line("The scope keeps everything.")]
    report(policy, as_json, lambda _: shown)


def show_holds(found: Sequence[Hold]) -> Iterator[Line]:
    """A table of holds."""
    rows: list[list[Part]] = [
        [(h.scope, "bold"), h.name, h.actor, format_short(h.placed_at), h.message] for h in found
    ]
    return table(["SCOPE", "HOLD", "BY", "SINCE", "WHY"], rows)


def show_policies(found: Sequence[Retention], held: Sequence[Hold]) -> Iterator[Line]:
    """A table of retention policies, with how each is getting on."""
    suspended = {hold.scope for hold in held}
    rows = [[(p.scope, "bold"), ages_text(p.ages), _state(p, p.scope in suspended)] for p in found]
    return table(["SCOPE", "RETAINS", "STATE"], rows)


def _state(policy: Retention, held: bool) -> Part:
    if held:
        return "suspended by a hold", "yellow"
    if policy.error:
        return f"failed: {policy.error}", "bold red"
    if policy.applied_at is None:
        return "waiting for a worker that may erase", "yellow"
    return f"carried out at {format_short(policy.applied_at)}"
