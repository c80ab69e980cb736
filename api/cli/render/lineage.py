"""How a fact's impact and recorded reads look in a terminal."""

from collections.abc import Iterator, Sequence

from ....ledger.base.canonical_json import canonical
from ....ledger.base.times import format_short
from ....ledger.lineage.impact import Impact
from ....ledger.lineage.outline import OutlineRow, outline
from ....ledger.lineage.reads import Read
from ....ledger.model.rendering import count
from ....projections.state.recheck import Rechecked
from .facts import STATUS_STYLES, claim_parts, short
from .terminal import Line, Part, indented, line, notes

_IDS_SHOWN, _DEEPEST = 8, 12


def impact(found: Impact) -> Iterator[Line]:
    """A tree from each fact to the runs that were shown it, and to the facts that rest on it."""
    margins: list[str] = []
    for row in outline(found):
        del margins[max(row.depth - 1, 0) :]
        branch = ("└─ " if row.is_last else "├─ ") * bool(row.depth)
        yield Line(_row(row), [("".join(margins[-_DEEPEST:]) + branch, "dim")])
        margins += ["   " if row.is_last else "│  "] * bool(row.depth)
    runs = count(len({read.run for read in found.reads}), "run")
    totals = f"{len(found.derived):,} derived and {len(found.exposed):,} exposed"
    yield from (line(), line((f"{totals}; {count(len(found.reads), 'read')} in {runs}.", "bold")))
    yield from notes(found.notes)
    yield line(("Text that was copied outside a run cannot be seen.", "dim"))


def _row(row: OutlineRow) -> list[Part]:
    if row.read:
        more = f", and {count(row.more_runs, 'more run')}" if row.more_runs else None
        return [("shown to ", "cyan"), *_reader(row.read), more]
    fact, link = row.fact, row.link
    status = fact.status if fact and fact.status != "active" else None
    return [
        link and (f"{link.kind} ", "red"),
        *(claim_parts(fact) if fact else [("[erased]  ", "dim"), (row.fact_id[:8], "yellow")]),
        (f"  {row.scope}", "magenta"),
        status and (f"  {status}", STATUS_STYLES.get(status, "red")),
        link and (f"  #{link.seq} by {link.actor}", "dim"),
    ]


def reads(found: Sequence[Read]) -> Iterator[Line]:
    """Recorded reads, each with what it asked and the ids that it showed."""
    for read in found:
        yield from _read(read)
        yield indented(2, "showed ", (_ids(read.fact_ids), "yellow"))
    yield line((count(len(found), "read"), "dim"))


def rechecked(found: Sequence[Rechecked]) -> Iterator[Line]:
    """The reads that were wrong, each with the ids of the facts that make it so."""
    for each in found:
        yield from _read(each.read)
        for word, ids in (("wrong  ", each.wrong), ("missed ", each.missed)):
            yield from [indented(2, (word, "red"), (_ids(ids), "yellow"))] if ids else ()
    yield line((f"{count(len(found), 'wrong read')}", "dim"))


def _reader(read: Read) -> list[Part]:
    return [f"{read.actor} in ", (read.run, "bold"), (f"  {format_short(read.at)}", "dim")]


def _read(read: Read) -> Iterator[Line]:
    yield line(*_reader(read), (f"  {read.scope}", "magenta"), f" at #{read.seq}")
    asked = [read.query and f"“{read.query}”", read.filters and canonical(read.filters)]
    said = "[erased]" if read.erased else short(" ".join(str(part) for part in asked if part))
    yield indented(2, f"{read.call} {said}")


def _ids(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - _IDS_SHOWN:,} more" if len(ids) > _IDS_SHOWN else ""
    return " ".join(fact[:8] for fact in ids[:_IDS_SHOWN]) + more or "nothing"
