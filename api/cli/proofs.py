"""The commands that make a signing key and prove a fact, and how signed text is printed."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from ...ledger.base.display import printable
from ...ledger.base.times import format_short
from ...ledger.model.rendering import count, period_text
from ...ledger.model.results import Period
from ...ledger.proofs.fact_proof import Proven
from ...ledger.proofs.signing import generate_key
from ...ledger.store.heads import MAIN
from ..client.memory import Memory
from ..translate.arguments import Arguments
from . import options as o
from .render.facts import claim_parts, wording
from .render.terminal import Line, line, notes, show_json, table

app = Typer()
_CHARS = 10_000

_SIGN = o.text_option(metavar="FILE", about="The private key, as `keygen` wrote it.")
Sign = Annotated[str, _SIGN]
MaySign = Annotated[str | None, _SIGN]
Record = Annotated[
    str | None,
    o.text_option(metavar="DIR", about="What that key has signed so far. Default: FILE.signed."),
]


@app.command()
def keygen(
    file: Annotated[Path, Argument(help="A new file, for the private key.")],
    name: Annotated[
        str, o.text_option(metavar="ORIGIN", about="The key's name, with no spaces and no +.")
    ],
    as_json: o.Json = False,
) -> None:
    """Write an Ed25519 key to sign with, and print its public verifier key.

    Example: everwas keygen audit.key --name example.com/memory > audit.pub
    """
    show_verbatim(generate_key(file, name), "verifier", as_json)


@app.command()
@o.options_of(Memory.prove)
def prove(
    arguments: Arguments,
    *,
    sign: Sign,
    record: Record = None,
    scope: o.Scope = None,
    as_json: o.Json = False,
) -> None:
    """Print a file that shows, offline, when a fact was recorded. `verify` reads it.

    Example: everwas prove 3f2a9c --scope payroll --sign audit.key > payday.proof
    """
    with o.reading(Memory, scope, MAIN) as memory:
        show_verbatim(memory.prove(**arguments, sign=sign, record=record), "proof", as_json)


def show_verbatim(text: str, field: str, as_json: bool) -> None:
    """Print the very bytes that were signed. Only on a terminal are control characters escaped."""
    if as_json:
        show_json({field: text})
    elif sys.stdout.isatty():
        print(*map(printable, text.removesuffix("\n").split("\n")), sep="\n")
    else:
        sys.stdout.buffer.write(text.removesuffix("\n").encode() + b"\n")


def proven(found: Proven) -> Iterator[Line]:
    """The lines that say what a proof shows."""
    if not (found.fact and found.recorded_at and found.size):
        yield line(("BROKEN", "bold red"), f"  {found.problem}")
        return
    yield Line(claim_parts(found.fact, limit=_CHARS), [("OK", "bold green"), "  "])
    yield from wording(found.fact, 4, _CHARS)
    rows = [
        ["    fact", found.fact.id],
        ["    valid", period_text(Period(found.valid_from, found.valid_to))],
        [
            "    recorded",
            f"{format_short(found.recorded_at)} UTC, in #{found.seq} by {found.actor}",
        ],
        ["    signed", f"{count(found.size, 'commit')} of {found.origin}"],
    ]
    yield from table([], rows)
    yield from notes(found.notes)
