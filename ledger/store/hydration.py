"""Joining the log's records with their content, into the `Commit` objects that callers get."""

from collections.abc import Iterable
from typing import Any

from ..base.canonical_json import canonical
from ..base.times import FOREVER
from ..db.session import Session
from ..format.records import RESPELLING, CommitRecord, EventRecord, LogRecord, WriteRecord
from ..model.entities import Alias
from ..model.results import (
    ERASED,
    Claim,
    Commit,
    Event,
    Link,
    Write,
    construct_unchecked,
    periods_of,
)
from .contents import ContentCache, Contents
from .heads import Head
from .log import IN_SEGMENT, commits_at, hash_order, log_records, of_fact, query_segments, writes_at

_Wordings = dict[tuple[int, int | None, str], str | None]  # By commit, write and fact.

_BY_AN_ALIAS = {"inferred": "an alias"}
_SELECT_WORDINGS = f"""
SELECT e.* FROM jsonb_to_recordset(%(wanted)s::jsonb) w (seq bigint, write integer, fact uuid),
LATERAL (
    SELECT seq, write, fact, wording FROM everwas.events
    WHERE {IN_SEGMENT} AND {of_fact("w.fact")} AND seq = w.seq
      AND write IS NOT DISTINCT FROM w.write
    ORDER BY write NULLS FIRST, n LIMIT 1) e
"""


def read_commits(session: Session, head: Head, start: int, end: int) -> list[Commit]:
    """Return the commits in `(start, end]`, with all their writes and events."""
    records = list(log_records(session, head, start, end))
    contents = Contents(session, head)
    contents.load_for(records)
    return assemble(records, contents)


def describe(
    session: Session, head: Head, events: list[EventRecord], writes: Iterable[WriteRecord] = ()
) -> list[Commit]:
    """Return the commits that hold these records, with only them and the events' writes."""
    records: list[LogRecord] = [*writes]
    have = {(write.seq, write.n) for write in records if isinstance(write, WriteRecord)}
    wanted = {(event.seq, event.write) for event in events if event.write} - have
    records += [*writes_at(session, head, wanted), *events]
    records += commits_at(session, head, {record.seq for record in records})
    contents = Contents(session, head)
    contents.load_for(records)
    worded = _wordings_left_out(session, head, events)
    contents.load(digests=filter(None, worded.values()))
    return assemble(sorted(records, key=hash_order), contents, worded)


def _wordings_left_out(session: Session, head: Head, events: list[EventRecord]) -> _Wordings:
    """Look up how the facts that `events` name were worded by events that are not among them."""
    named = {(e.seq, e.write, e.by) for e in events if e.by}
    if not (missing := named - {(e.seq, e.write, e.fact) for e in events}):
        return {}
    wanted = canonical([{"seq": s, "write": w, "fact": f} for s, w, f in missing])
    rows = query_segments(session, head, _SELECT_WORDINGS, wanted=wanted)
    return {(seq, write, fact): wording for seq, write, fact, wording in rows}


def assemble(
    records: list[LogRecord], cache: ContentCache, more: _Wordings | None = None
) -> list[Commit]:
    """Build commits from records in hash order. `cache` must have all their content."""
    # The fact that an event names is shown as the same write worded it.
    worded = {(r.seq, r.write, r.fact): r.wording for r in records if isinstance(r, EventRecord)}
    worded |= more or {}
    values: dict[str | None, Any] = {}
    claims: dict[tuple[str, str | None], Claim] = {}

    def value(digest: str | None) -> Any:
        if digest not in values:
            values[digest] = ERASED if digest in cache.erased else cache.value(digest)
        return values[digest]

    def claim(fact: str, wording: str | None) -> Claim:
        if (fact, wording) not in claims:
            claims[fact, wording] = cache.claim(fact, wording)
        return claims[fact, wording]

    commits: list[Commit] = []
    origin: dict[str, Any] = {}
    for record in records:
        if isinstance(record, WriteRecord) and record.restates:
            continue  # Nobody said it, and the commit's events show what came of it.
        if isinstance(record, WriteRecord) and record.op == "alias":
            _add_alias(commits[-1].aliases, record, cache)
            continue
        if not isinstance(record, EventRecord):
            origin["actor"] = record.actor
            origin["message"], origin["source"] = value(record.message), value(record.source)
            basis = cache.value(record.basis) if isinstance(record, WriteRecord) else None
            origin.update(
                {name: (basis or {}).get(name) for name in ("quote", "model", "inferred")}
            )
        if isinstance(record, CommitRecord):
            origin.update(seq=record.seq, recorded_at=record.recorded_at, step=record.step)
            basis = {"erased": True} if record.basis in cache.erased else value(record.basis)
            commits.append(_commit(record, origin, basis))
            origin.update(run=None, derived_from=[])
            origin.update(said_at=record.recorded_at, merged_by=record.merges and record.actor)
            origin["actor"] = ", ".join(record.reverters or [record.actor])
            if record.format > 1 and "declares" in (basis or {}):
                origin |= RESPELLING
        elif isinstance(record, WriteRecord):
            origin.update(said_at=record.said_at, step=record.step or commits[-1].step)
            links = [Link.stored_as(link) for link in record.derived_from or ()]
            origin.update(run=record.run, derived_from=links)
            old = record.old and claim(record.old, worded.get((record.seq, record.n, record.old)))
            write = construct_unchecked(
                Write,
                origin,
                n=record.n,
                op=record.op,
                fact=claim(record.fact, record.wording),
                old=old or None,
                whole_slot=record.whole_slot,
                exclusive=record.exclusive,
                echo=record.echo,
                blocks=record.blocks,
                valid_from=record.valid_from,
                valid_to="forever" if record.valid_to == FOREVER else record.valid_to,
            )
            commits[-1].writes.append(write)
        else:
            by = record.by and claim(record.by, worded.get((record.seq, record.write, record.by)))
            event = construct_unchecked(
                Event,
                origin,
                n=record.n,
                kind=record.kind,
                fact_id=record.fact,
                fact=claim(record.fact, record.wording),
                periods=periods_of(record.spans),
                cause=record.cause,
                by=by or None,
                ending=record.ending,
                write=record.write,
                hash=commits[-1].hash,
            )
            if record.cause == "correct" and record.write is None and commits[-1].basis is None:
                vars(event).update(_BY_AN_ALIAS)
            commits[-1].events.append(event)
    return commits


def _commit(record: CommitRecord, origin: dict[str, Any], basis: Any) -> Commit:
    return construct_unchecked(
        Commit,
        {name: origin[name] for name in ("seq", "recorded_at", "actor", "step")},
        message=origin["message"],
        source=origin["source"],
        basis=basis,
        hash=record.hash,
        imported_at=record.imported_at,
        reverts=[seq for first, last in record.reverts or () for seq in range(first, last + 1)],
        drops=[(seq, n) for seq, n in record.drops or ()],
        merges=record.merges,
        closes=record.closes,
        erases=record.erases or [],
        writes=[],
        events=[],
        aliases=[],
    )


def _add_alias(aliases: list[Alias], record: WriteRecord, cache: ContentCache) -> None:
    name, other = (cache.claim(fact).text for fact in (str(record.old), record.fact))
    if not aliases or aliases[-1].name != name:
        aliases.append(Alias(name, []))
    aliases[-1].others.append(other)
