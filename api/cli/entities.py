"""The commands that make several names one entity, and that find what is probably one."""

from collections.abc import Iterator

from typer import Typer

from ...ledger.model.duplicates import Duplicates, Entity
from ...ledger.model.rendering import count
from ...ledger.store.heads import MAIN
from ...ledger.versioning.proposals import Proposal
from ..client.memory import Memory
from ..translate.arguments import Arguments
from . import options as o
from .render import teamwork as show_teamwork
from .render.facts import claim_parts
from .render.terminal import Line, Part, indented, line, report, table

app = Typer()


@app.command()
@o.options_of(Memory.alias)
def alias(
    arguments: Arguments,
    scope: o.Scope = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """Make several names one entity. Reverting the commit parts them again.

    Example: everwas alias 'Robert Smith' Bob bob --scope crm --dry-run
    """
    with o.writing(Memory, scope, branch, actor, creates=False) as memory:
        report(memory.alias(**arguments), as_json, show_teamwork.outcome)


@app.command()
@o.options_of(Memory.entities, positional=["name"])
def entities(
    arguments: Arguments, scope: o.Scope = None, branch: o.Branch = MAIN, as_json: o.Json = False
) -> None:
    """List whom and what the facts are about, with their aliases."""
    with o.reading(Memory, scope, branch) as memory:
        report(memory.entities(**arguments), as_json, _entities)


@app.command()
@o.options_of(Memory.duplicates)
def duplicates(
    arguments: Arguments, scope: o.Scope = None, branch: o.Branch = MAIN, as_json: o.Json = False
) -> None:
    """List the names, and the facts, that are probably one. This changes nothing."""
    with o.reading(Memory, scope, branch) as memory:
        report(memory.duplicates(**arguments), as_json, _duplicates)


@app.command()
@o.options_of(Memory.consolidate)
def consolidate(
    arguments: Arguments,
    scope: o.Scope = None,
    actor: o.Actor = None,
    branch: o.Branch = MAIN,
    as_json: o.Json = False,
) -> None:
    """File the duplicates as proposals, to accept or reject one by one."""
    with o.writing(Memory, scope, branch, actor, creates=False) as memory:
        report(memory.consolidate(**arguments), as_json, _filed)


def _entities(found: list[Entity]) -> Iterator[Line]:
    if not found:
        return iter([line("No entities.")])
    rows: list[list[Part]] = [
        [(each.name, "bold"), f"{each.facts:,}", f"{each.links:,}", ", ".join(each.aliases)]
        for each in found
    ]
    return table(["NAME", "FACTS", "LINKS TO IT", "ALIASES"], rows)


def _duplicates(found: list[Duplicates]) -> Iterator[Line]:
    for group in found:
        kind = "NAMES" if group.kind == "subject" else "FACTS"
        yield line((kind, "bold"), (f"  {group.reason}", "dim"))
        for each in group.members:
            yield indented(2, *([each] if isinstance(each, str) else claim_parts(each)))
        yield line()
    then = "The first of each is the one to keep. To propose that: everwas consolidate"
    yield (
        line(f"{count(len(found), 'group')}. ", (then, "dim")) if found else line("No duplicates.")
    )


def _filed(found: list[Proposal]) -> Iterator[Line]:
    if not found:
        yield line("There is nothing new to propose.")
        return
    yield from (*show_teamwork.proposals(found), line())
    yield line(
        f"Filed {count(len(found), 'proposal')}. ", ("To see one: everwas review NAME", "dim")
    )
