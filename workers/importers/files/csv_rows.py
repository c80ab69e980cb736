"""Read a CSV file as spreadsheets save it: with any usual separator, titles and blank rows."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TextIO

from ....ledger.base.display import excerpt
from ....ledger.base.sizes import check_unquoted
from ....ledger.errors import InvalidInput
from ....ledger.limits import MAX_ROW_CHARS, MAX_ROW_PARTS
from .text import check_decoded, row_too_long

FieldOf = Callable[[str], str | None]

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
_HEADER_CHARS = 1 << 20


def csv_rows(file: TextIO, field_of: FieldOf) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row's place in the file, for errors, and its non-empty cells by heading.

    `field_of` returns the field that a heading names, or None. The header is the first line that
    names two fields or, failing that, one. If the header appears again, as where files were joined,
    the new header applies from there on.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    lines = _checked_lines(file)
    top = _first_lines(lines)
    skipped, separator = _find_header([text[:_HEADER_CHARS] for text in top], field_of)
    header: list[str] = []
    line, row_chars = skipped + 1, 0

    def measured() -> Iterator[str]:
        """Yield the lines, limiting the size of a row, whose quoted cells may span many lines."""
        nonlocal row_chars
        for text in chain(top[skipped:], lines):
            if row_chars + len(text) > MAX_ROW_CHARS:
                raise row_too_long(line, "lacks a closing quote")
            if len(text) > MAX_ROW_PARTS:
                check_unquoted(text, separator, f"line {line}", in_quotes=row_chars > 0)
            row_chars += len(text)
            yield text

    reader = csv.reader(measured(), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            where, line, row_chars = f"line {line}", skipped + reader.line_num + 1, 0
            if not header or _is_header_again(header, cells, field_of):
                header = _headings(cells, where)
            elif any(cell.strip() for cell in cells):
                yield where, _by_heading(header, cells, where)
    except csv.Error as error:
        raise InvalidInput(f"line {line}: not valid CSV, check its quotes: {error}") from None


def _checked_lines(file: TextIO) -> Iterator[str]:
    """Yield the file's lines, refusing one that is too long or was not decoded."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARS + 1), ""), 1):
        if len(line) > MAX_ROW_CHARS:
            raise row_too_long(number, "the file has no line breaks")
        check_decoded(line, number)
        yield line


def _first_lines(lines: Iterator[str]) -> list[str]:
    """Take the first lines of the file, among which the header must be."""
    top: list[str] = []
    for line in lines:
        top.append(line)
        if len(top) == _HEADER_WITHIN or sum(map(len, top)) > _HEADER_CHARS:
            break
    return top


def _find_header(top: list[str], field_of: FieldOf) -> tuple[int, str]:
    """Return the index of the header among the lines of `top`, and the separator."""

    def cells(number: int, separator: str) -> list[str]:
        return _tidy([cell.strip().strip('"') for cell in top[number].split(separator)])

    def likeness(choice: tuple[int, str]) -> tuple[int, int, int]:
        named = sum(field_of(cell) is not None for cell in cells(*choice))
        return min(named, 2), -choice[0], named

    choices = [(number, separator) for number in range(len(top)) for separator in _SEPARATORS]
    best = max(choices, key=likeness, default=None)
    if best is None or not likeness(best)[0]:
        raise InvalidInput(
            "this is not a history file: it is neither JSON nor CSV with a header that names "
            "fields such as subject, predicate, object or text"
        )
    too_full_for_a_title = 2 if len(cells(*best)) == 2 else 3
    for number in range(best[0]):
        if sum(map(bool, cells(number, best[1]))) >= too_full_for_a_title:
            raise InvalidInput(
                f"line {number + 1}: this looks like a row, yet the header is line {best[0] + 1}; "
                "move it below, or remove it"
            )
    return best


def _is_header_again(header: list[str], cells: list[str], field_of: FieldOf) -> bool:
    """Return whether `cells` name all the fields that `header` names."""
    fields = set(map(field_of, header)) - {None}
    short = (cell for cell in _tidy(cells) if len(cell) < 40)
    return len(fields) > 1 and len(fields.intersection(map(field_of, short))) == len(fields)


def _tidy(cells: list[str]) -> list[str]:
    """Strip spaces and byte order marks from `cells`, and drop the empty cells at the end."""
    tidy = [cell.strip().lstrip("\ufeff") for cell in cells]
    while tidy and not tidy[-1]:
        tidy.pop()
    return tidy


def _headings(cells: list[str], where: str) -> list[str]:
    header = _tidy(cells)
    for name, times in Counter(header).items():
        if name and times > 1:
            raise InvalidInput(f"{where}: the header has {excerpt(name)} twice")
    return header


def _by_heading(header: list[str], cells: list[str], where: str) -> dict[str, str]:
    """Pair the non-empty cells with their headings, refusing a row with too few or too many."""
    if not len(_tidy(cells)) <= len(header) <= len(cells):
        hint = "is the row cut off?" if len(cells) < len(header) else "does a value need quotes?"
        raise InvalidInput(f"{where}: {len(cells)} cells, and the header has {len(header)}; {hint}")
    return {
        name or f"column {number}": cell
        for number, (name, cell) in enumerate(zip(header, cells, strict=False), 1)
        if cell.strip()
    }
