"""Prints lines, tables and progress. Control characters are escaped, so a terminal obeys none.

The other modules of this package turn results into `Line`s, and `show` prints those.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple, TextIO, TypeVar

from rich.cells import cell_len

from ....ledger.base.display import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

T = TypeVar("T")
Part = str | tuple[str, str] | None  # Text, or text and its style.


class Line(NamedTuple):
    """One line of output. `lead` stands in a margin, and on a terminal `parts` wrap beside it."""

    parts: Sequence[Part] = ()
    lead: Sequence[Part] = ()


def line(*parts: Part) -> Line:
    """A line with no margin. Parts that are None or empty are left out."""
    return Line(parts)


def indented(width: int, *parts: Part) -> Line:
    """A line with a margin of `width` spaces."""
    return Line(parts, [" " * width])


def notes(said: Iterable[str]) -> Iterator[Line]:
    """One highlighted line for each of a result's notes."""
    return (line((f"Note: {note}.", "yellow")) for note in said)


def table(headings: Sequence[str], rows: Sequence[Sequence[Part]]) -> Iterator[Line]:
    """Lay rows out in aligned columns. Only the last column wraps."""
    styled = [[_styled(cell or "") for cell in row] for row in rows]
    styled[:0] = [[(heading, "bold") for heading in headings]] if headings else []
    widths = [
        max(cell_len(printable(text)) for text, _ in column) for column in zip(*styled, strict=True)
    ]
    for *first, last in styled:
        lead = [
            (text + " " * (width + 2 - cell_len(printable(text))), style)
            for (text, style), width in zip(first, widths, strict=False)
        ]
        yield Line([last], lead)


def show(lines: Iterable[Line]) -> None:
    """Print lines to standard output: styled and wrapped on a terminal, and otherwise plain."""
    console = _terminal(sys.stdout)
    for parts, lead in lines:
        if not console:
            plain = "".join(_styled(part)[0] for part in (*lead, *parts) if part)
            sys.stdout.write(printable(plain).rstrip() + "\n")
            continue
        margin, body = _text(lead), _text(parts)
        room = console.width - margin.cell_len
        for piece in body.wrap(console, room) if 20 <= room < body.cell_len else [body]:
            piece.rstrip()
            console.print(margin + piece, soft_wrap=True)
            margin = _text([" " * margin.cell_len])


def show_json(result: object) -> None:
    """Print a result as JSON, in UTF-8 whatever the locale is."""
    from ...translate.json_output import to_json

    sys.stdout.buffer.write(to_json(result).encode())


def report(result: T, as_json: bool, render: Callable[[T], Iterable[Line]]) -> None:
    """Print a command's result, as JSON or as the lines that `render` gives."""
    if as_json:
        show_json(result)
    else:
        show(render(result))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int | None], None]]:
    """Give a function that shows a label, and how much of how much is done.

    The bar appears only if standard error is a terminal.
    """
    if not (console := _terminal(sys.stderr)):
        yield lambda text, done, total: None
        return
    from rich import progress

    label = progress.TextColumn("{task.description}", markup=False)
    columns = label, progress.BarColumn(), progress.TaskProgressColumn()
    with progress.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("", visible=False)
        yield lambda text, done, total: bar.update(
            task, description=printable(text), completed=done, total=total, visible=True
        )


def complain(message: str) -> None:
    """Print an error or a note to standard error, after whatever has been printed so far."""
    with suppress(OSError):
        sys.stdout.flush()
    print(f"everwas: {printable(message)}", file=sys.stderr)


def _terminal(stream: TextIO) -> "Console | None":
    """Return a console if the stream counts as a terminal. Otherwise rich need not be imported."""
    if not (stream.isatty() or {"FORCE_COLOR", "TTY_COMPATIBLE"} & os.environ.keys()):
        return None
    from rich.console import Console

    console = Console(stderr=stream is sys.stderr, highlight=False)
    return console if console.is_terminal else None


def _styled(part: str | tuple[str, str]) -> tuple[str, str]:
    return (part, "") if isinstance(part, str) else part


def _text(parts: Sequence[Part]) -> "Text":
    from rich.text import Text

    styled = (_styled(part) for part in parts if part)
    return Text.assemble(*((printable(text), style) for text, style in styled))
