"""The commands that an auditor's trust rests on: erasure, verification and backups."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from ...ledger.base.times import format_short
from ...ledger.errors import InvalidInput, Unfinished
from ...ledger.format.hash_chain import Verification
from ...ledger.model.rendering import count
from ...ledger.replication.backup import Backup
from ...ledger.store.heads import MAIN
from ...projections.git.verify import verify_export
from ...projections.verify import Audit
from ..bootstrap.settings import Settings
from ..client.erasure import Erased
from . import options as o
from .render.facts import candidates
from .render.teamwork import DRY_RUN
from .render.terminal import Line, indented, line, notes, progress_bar, report, show_json, table

app = Typer()
_LISTED = 12


@app.command()
def erase(
    facts: Annotated[list[str] | None, Argument(help="Facts' ids.", show_default=False)] = None,
    subject: Annotated[
        str | None, o.text_option(metavar="TEXT", about="All the facts of this subject.")
    ] = None,
    mentions: Annotated[
        str | None, o.text_option(metavar="TEXT", about="Whatever has this text, in any case.")
    ] = None,
    sources_older_than: Annotated[
        str | None, o.text_option(metavar="AGE", about="Sources only, as in 90d.")
    ] = None,
    everything: Annotated[bool, Option("--everything", help="The whole scope.")] = False,
    dry_run: o.DryRun = False,
    scope: o.Scope = None,
    actor: o.Actor = None,
    step: o.Step = None,
    message: o.Message = None,
    key: o.Key = None,
    as_json: o.Json = False,
) -> None:
    """Destroy what was said, on every branch and for all past times. Nothing undoes this.

    Example: everwas erase --scope crm --mentions 'ana@example.org' --dry-run
    """
    with o.writing(scope, MAIN, actor, creates=False) as memory:
        try:
            done = memory.erase(
                facts or None,
                subject=subject,
                mentions=mentions,
                sources_older_than=sources_older_than,
                everything=everything,
                dry_run=dry_run,
                step=step,
                message=message,
                key=key,
            )
        except Unfinished as error:
            report(error.report, as_json, _erased)
            raise
    report(done, as_json, _erased)


@app.command()
def verify(
    folder: Annotated[
        Path | None, Argument(help="An export to check instead, with no database.")
    ] = None,
    against: Annotated[
        str | None, o.text_option(metavar="PATH", about="A checkpoint's file, or an export.")
    ] = None,
    scope: Annotated[
        str | None,
        o.text_option("--scope", metavar="NAME", about="Default: EVERWAS_SCOPE, or all."),
    ] = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Check the hash chains and projections, or an export. Exits with 1 at the first fault.

    Example: everwas verify --against checkpoint.json
    """
    name = Settings.load().scope if scope is None else scope
    if folder is not None:
        if scope is not None or against is not None or branch != MAIN:
            raise InvalidInput("give either a folder, or --scope, --branch and --against")
        report(found := verify_export(folder), as_json, verified)
    elif name is None and branch == MAIN:
        with o.opened() as ledger:
            report(found := ledger.verify(against=against), as_json, _audited)
    else:
        # Against a checkpoint, a scope that is not there is a fault and not a slip.
        with o.opened(None if against else name) as ledger:
            memory = ledger.scope(o.only_scope(ledger) if name is None else name, branch=branch)
            report(found := memory.verify(against=against), as_json, verified)
    if not found.ok:
        raise Exit(1)


@app.command()
def checkpoint(as_json: o.Json = False) -> None:
    """Print every head, always as JSON, to keep elsewhere for `verify --against`.

    Example: everwas checkpoint > checkpoint.json
    """
    with o.opened() as ledger:
        show_json(ledger.checkpoint())


@app.command()
def backup(
    path: Annotated[Path, Argument(help="A new file, or a folder to put one in.")] = Path(),
    as_json: o.Json = False,
) -> None:
    """Write the whole ledger to one file, while writers go on."""
    with o.opened() as ledger, progress_bar() as progress:
        done = ledger.backup(path, progress=progress)
    report(done, as_json, lambda _: _backup(f"Wrote {done.path}", done))


@app.command()
def load(
    path: Annotated[Path, Argument(help="A backup's file.")],
    scope: Annotated[
        str | None, o.text_option("--scope", metavar="NAME", about="Only this one. Default: all.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Bring in a backup, all or nothing, with the same ids, times and hashes."""
    with o.opened() as ledger, progress_bar() as progress:
        done = ledger.load(path, scope=scope, progress=lambda name, n, _: progress(name, n, None))
    report(done, as_json, lambda _: _backup(f"Loaded {done.path}", done))


def verified(found: Verification) -> Iterator[Line]:
    yield line(_verdict(found.ok), "  ", _finding(found))
    yield from notes(found.notes)


def _verdict(ok: bool) -> tuple[str, str]:
    return ("OK", "bold green") if ok else ("BROKEN", "bold red")


def _finding(found: Verification) -> str:
    return found.problem or f"{count(found.commits, 'commit')}, ending in {found.hash}"


def _audited(audit: Audit) -> Iterator[Line]:
    scopes = audit.scopes.items()
    yield from table([], [[_verdict(v.ok), (name, "bold"), _finding(v)] for name, v in scopes])
    yield from notes(f"{name}: {note}" for name, found in scopes for note in found.notes)
    sound = sum(found.ok for _, found in scopes)
    yield line(f"{sound:,} of {count(len(scopes), 'scope')} sound.")
    if not audit.ok and sound == len(scopes):
        yield line(_verdict(False), f"  {audit.problem}")


def _backup(what: str, done: Backup) -> Iterator[Line]:
    size = f"{count(len(done.scopes), 'scope')} and {count(done.commits, 'commit')}"
    yield line(f"{what}: {size}, as of {format_short(done.taken_at)}.")
    yield from notes(done.notes)


def _erased(done: Erased) -> Iterator[Line]:
    if not (done.facts or done.texts or done.keys):
        yield line(f"Nothing in {done.scope} matches, so nothing is erased.")
        yield line(("A subject must match exactly; --mentions ignores letter case.", "dim"))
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
    yield line(("Not reached", "yellow"))
    yield from (indented(2, what) for what in done.not_reached)
    yield from [DRY_RUN] if done.dry_run else []


def _seqs(seqs: list[int]) -> str:
    more = f" and {len(seqs) - _LISTED:,} more" if len(seqs) > _LISTED else ""
    return ", ".join(f"#{seq}" for seq in seqs[:_LISTED]) + more
