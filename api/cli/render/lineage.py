"""How a fact's impact and recorded reads look in a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ....ledger.base.canonical_json import canonical
from ....ledger.base.times import format_short
from ....ledger.lineage.impact import Dependence, Impact
from ....ledger.lineage.reads import Read
from ....ledger.model.rendering import count
from ....projections.state.recheck import Rechecked
from .facts import STATUS_STYLES, claim_parts, short
from .terminal import Line, Part, indented, line, notes

_Key = tuple[str, str]  # A scope and a fact's id.
_RUNS_SHOWN, _IDS_SHOWN, _DEEPEST = 5, 8, 12


def impact(found: Impact) -> Iterator[Line]:
    """A tree from each fact to the runs that were shown it, and to the facts that rest on it."""
    facts = {(f.scope, f.id): f for f in (*found.facts, *found.derived, *found.exposed)}
    below, told = (
        defaultdict[_Key, list[Dependence]](list),
        defaultdict[_Key, dict[str, Read]](dict),
    )
    for link in found.tree:
        below[link.premise_scope, link.premise_id].append(link)
    for read in found.reads:
        for fact in read.fact_ids:
            told[read.scope, fact].setdefault(read.run, read)

    def node(key: _Key) -> list[Part]:
        where = (f"  {key[0]}", "magenta")
        if (fact := facts.get(key)) is None:
            return [("[erased]  ", "dim"), (key[1][:8], "yellow"), where]
        status = (f"  {fact.status}", STATUS_STYLES.get(fact.status, "red"))
        return [*claim_parts(fact), where, None if fact.status == "active" else status]

    def children(key: _Key) -> list[tuple[list[Part], _Key | None]]:
        runs = list(told[key].values())
        rows: list[tuple[list[Part], _Key | None]] = [
            ([("shown to ", "cyan"), *_reader(read)], None) for read in runs[:_RUNS_SHOWN]
        ]
        if more := len(runs[_RUNS_SHOWN:]):
            rows.append(([("shown to ", "cyan"), f"{more:,} more runs"], None))
        for link in below[key]:
            by = (f"  #{link.seq} by {link.actor}", "dim")
            own = link.scope, link.fact_id
            rows.append(([(f"{link.kind} ", "red"), *node(own), by], own))
        return rows

    reached = {(link.scope, link.fact_id) for link in found.tree}
    roots = [(fact.scope, fact.id) for fact in found.facts] + list(below)
    # A chain of facts can be longer than Python's stack is deep.
    stack: list[tuple[list[Part], _Key | None, str, str]] = [
        (node(key), key, "", "") for key in reversed(dict.fromkeys(roots)) if key not in reached
    ]
    while stack:
        parts, key, lead, margin = stack.pop()
        yield Line(parts, [(lead, "dim")])
        rows, margin = children(key) if key else [], margin[-3 * _DEEPEST :]
        for n, (row, child) in enumerate(reversed(rows)):
            stack.append(
                (row, child, margin + ("├─ " if n else "└─ "), margin + ("│  " if n else "   "))
            )

    runs = count(len({read.run for read in found.reads}), "run")
    totals = f"{len(found.derived):,} derived and {len(found.exposed):,} exposed"
    yield from (line(), line((f"{totals}; {count(len(found.reads), 'read')} in {runs}.", "bold")))
    yield from notes(found.notes)
    yield line(("Text that was copied outside a run cannot be seen.", "dim"))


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
