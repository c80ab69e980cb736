"""`everwas demo`: an agent misreads a message, and then a bad fact spreads through a team."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from typer import Typer

from ...ledger.errors import Conflict
from ...ledger.model.results import Fact
from ...projections.git.outbound.export import Exported
from ...projections.git.verify import verify_export
from ..client.ledger import Ledger
from ..client.memory import Memory
from .files import exported
from .render import blame as show_blame
from .render import changes as show_changes
from .render import facts as show_facts
from .render import lineage as show_lineage
from .render import teamwork as show_teamwork
from .render.terminal import Line, indented, line, show
from .verify import verified

app = Typer()

_SIGNUP = "I'm Marta. Send my coffee to Lisbon, whole beans, please."
_TRIP = "I'm in Oslo now, so no rush with this month's bag. Back on the 14th!"
_SURVEY = "Still grinding my own, thanks. And I've been on the decaf since February."
_COMPLAINT = "Why did my coffee go to Norway? I was only there for a conference."
_CONTRACT = "Signed contract: Acme is paid at GB29 NWBK."
_PAGE = "acme-payments.example: we have a new bank account!"
_RIGHT_ACCOUNT, _WRONG_ACCOUNT = "GB29 NWBK", "DE89 3704"


@app.command()
def demo() -> None:
    """Write a short story, show its diff, blame, past and export, and trace a bad fact."""
    with Ledger.open(workers=False) as ledger:
        name = _scope_name(ledger)
        oslo = write_demo(ledger, name)
        memory = ledger.scope(name)
        scope = f"--scope {name}"
        _section(
            "Three agents run a coffee subscription, and share one memory of Marta. Her March "
            "parcel went to Oslo, and she lives in Lisbon. What changed after she signed up?",
            f"diff {scope} --from signup --to survey",
            show_changes.diff(memory.diff("signup", "survey")),
        )
        _section(
            "The inbox agent took a trip for a move. When Marta complained, support retracted "
            "that. Here is the wrong fact's whole life.",
            f"blame {scope} {oslo.short_id}",
            show_blame.blame(memory.blame(oslo)),
        )
        for narration, as_of in (
            (
                "Nothing was overwritten. Here is what the agents believed when they shipped.",
                "survey",
            ),
            ("And this is what we now know about that same day. Lisbon came back by itself.", None),
        ):
            _section(
                narration,
                f"facts {scope}{f' --as-of {as_of}' if as_of else ''} --valid-at 2025-03-12",
                show_facts.facts(memory.facts(as_of=as_of, valid_at="2025-03-12")),
            )
        done = _export(memory)
        folder = shlex.quote(str(done.path))
        _section(
            "An auditor gets the same history as a Git repository, and can check it with no "
            "database.",
            f"export {folder} {scope}",
            exported(done),
        )
        _section(None, f"verify {folder}", verified(verify_export(done.path)))
        undo = _second_act(ledger, name)
    show(_next_steps(scope, folder, undo))


def write_demo(ledger: Ledger, scope: str) -> Fact:
    """Write the demo's four commits, and return the fact that was wrong.

    Each commit has an idempotency key, so a second run stores nothing.
    """
    support, inbox, survey = (
        ledger.scope(scope, actor=f"{n}-agent") for n in ("support", "inbox", "survey")
    )
    with support.commit(step="signup", key="signup", source=_SIGNUP, said_at="2025-01-06") as tx:
        tx.remember(subject="Marta", predicate="SHIPS_TO", object="Lisbon", exclusive=True)
        tx.remember(subject="Marta", predicate="GRIND", object="whole beans", exclusive=True)
    with inbox.commit(step="misread", key="misread", source=_TRIP, said_at="2025-03-09") as tx:
        oslo = tx.remember(subject="Marta", predicate="SHIPS_TO", object="Oslo", exclusive=True)
    with survey.commit(step="survey", key="survey", source=_SURVEY, said_at="2025-03-11") as tx:
        tx.remember(subject="Marta", predicate="GRIND", object="whole beans", exclusive=True)
        tx.remember(subject="Marta", predicate="DRINKS", object="decaf", valid_from="2025-02-01")
    support.retract(
        oslo, step="complaint", key="complaint", source=_COMPLAINT, said_at="2025-03-18"
    )
    return support.blame(oslo).fact


def write_incident(ledger: Ledger, prefix: str) -> Fact:
    """Write the second act, unless it is there, and return the account that was wrong."""
    iban: dict[str, Any] = {"subject": "Acme", "predicate": "IBAN"}

    def memory(scope: str, actor: str, run: str | None = None) -> Memory:
        return ledger.scope(f"{prefix}/{scope}", actor=actor, run=run and f"{prefix}-{run}")

    if not (team := memory("team", "clerk")).head():
        team.remember(**iban, object=_RIGHT_ACCOUNT, exclusive=True, source=_CONTRACT)
        memory("team", "scraper").remember(
            **iban, object=_WRONG_ACCOUNT, exclusive=True, source=_PAGE
        )

        [read] = memory("team", "billing", "ticket-881").facts(**iban)
        billing = memory("customer-7", "billing", "ticket-881")
        refund = billing.remember("Acme's refund goes to DE89 3704", derived_from=[read]).fact
        billing.remember("The refund is set for Friday", derived_from=[refund] if refund else [])

        support = memory("team", "support", "ticket-902")
        support.facts(**iban)
        support.remember(**iban, object=_WRONG_ACCOUNT, exclusive=True)
        memory("customer-8", "support", "ticket-902").remember("Told Jo to pay Acme at DE89 3704")
    return team.facts(**iban, object=_WRONG_ACCOUNT, status="any")[0]


def _second_act(ledger: Ledger, prefix: str) -> str:
    """Show the incident, and return the command that takes it back."""
    wrong, team = write_incident(ledger, prefix), ledger.scope(f"{prefix}/team")
    _section(
        "Second act. A scraper has written a wrong bank account, and two agents have read it. Who "
        "was told, and what came of it?",
        f"impact --scope {prefix}/team {wrong.short_id}",
        show_lineage.impact(team.impact(wrong)),
    )
    undo = f"revert --scope {prefix}/team --by-actor scraper --cascade exposed"
    _section(
        "Reverting the scraper alone would leave all that, and the account too, since support read "
        "it and said it again. A cascade takes it all back, in every scope.",
        f"{undo} --dry-run",
        show_teamwork.outcome(team.revert(by_actor="scraper", cascade="exposed", dry_run=True)),
    )
    return undo


def _scope_name(ledger: Ledger) -> str:
    """`demo`, unless a scope of that name, or one below it, holds something else."""
    for name in _numbered("demo"):
        firsts = {name: _SIGNUP, f"{name}/team": _CONTRACT}
        used = {each.name for each in ledger.scopes() if f"{each.name}/".startswith(f"{name}/")}
        ours = {
            n for n in used & firsts.keys() if ledger.scope(n).commits(0, 1)[0].source == firsts[n]
        }
        if used & firsts.keys() == ours and (used <= ours or f"{name}/team" in ours):
            return name
    raise AssertionError("unreachable")


def _export(memory: Memory) -> Exported:
    parent = Path() if os.access(".", os.W_OK) else Path(tempfile.mkdtemp())
    for name in _numbered("everwas-demo"):
        try:
            return memory.export(parent / name)
        except Conflict:
            continue  # That folder holds something else, and stays as it is.
    raise AssertionError("unreachable")


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def _program() -> str:
    """The command as the reader can type it, also from a virtual environment that is not active."""
    if Path(sys.argv[0]).name != "everwas":
        return "python -m everwas"
    on_path = shutil.which("everwas")
    return (
        "everwas" if on_path and Path(on_path).samefile(sys.argv[0]) else shlex.quote(sys.argv[0])
    )


def _section(narration: str | None, command: str, output: Iterable[Line]) -> None:
    told = [line((narration, "bold blue")), line()] if narration else []
    show([*told, line((f"$ everwas {command}", "dim")), *output, line()])


def _next_steps(scope: str, folder: str, undo: str) -> Iterator[Line]:
    everwas = _program()
    yield line(("Try next:", "bold blue"))
    for command in (
        f"{everwas} log {scope}",
        f"{everwas} blame {scope} --search Lisbon",
        f'{everwas} remember {scope} "Marta is away" --ttl 3d',
        f"{everwas} diff {scope} --from HEAD~1",
        f'{everwas} search {scope} "where to send it" --as-of survey',
        f"git -C {folder} log -p subjects",
        f"{everwas} {undo}",
        f"{everwas} --help",
    ):
        yield indented(2, command)
