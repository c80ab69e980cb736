"""Loading another store's entries: in order of time, a transaction a scope, and each one once."""

import hashlib
import json
import pickle
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from ...ledger.base.display import excerpt, printable
from ...ledger.base.times import FOREVER, Calendar, format_timestamp
from ...ledger.base.validation import check_name
from ...ledger.db.pool import Database
from ...ledger.errors import InvalidInput
from ...ledger.model.commands import Command, CommitMetadata, make_command, make_commit_metadata
from ...ledger.model.fact_types import Types
from ...ledger.model.ids import new_id
from ...ledger.model.results import Commit, Fact
from ...ledger.queries.points import Position
from ...ledger.store import extraction_queue
from ...ledger.store.contents import Contents
from ...ledger.store.declarations import vocabulary_of
from ...ledger.store.heads import BranchRef, read_head
from ...ledger.store.hydration import read_commits
from ...ledger.store.log import IN_BRANCH, commit_records
from ...ledger.store.reverts import read_reverts, runs_of, undone_by
from ...ledger.writing.batch import in_batches
from ...ledger.writing.bulk.history_notes import bounded
from ...ledger.writing.unit_of_work import unit_of_work
from ...ledger.writing.writer import Writer
from ...projections.state.filters import Filter
from ...projections.state.queries import read_facts
from .files.sqlite import scratch
from .model import Entry, Note, Said, Skipped, Store, label

_ENTRIES_AT_ONCE = 200
_COMMITS_AT_ONCE = 50

_KNOWN = f"""
SELECT key FROM unnest(%(keys)s::text[]) wanted, LATERAL (
    SELECT key FROM everwas.requests WHERE {IN_BRANCH} AND key = wanted COLLATE "C" LIMIT 1) r
"""
_FIRST_FROM = (
    f"SELECT key FROM everwas.requests WHERE {IN_BRANCH} AND key >= %(key)s ORDER BY key LIMIT 1"
)
_KEYS_OF = f"""
SELECT key FROM everwas.requests
WHERE {IN_BRANCH} AND (seq IN (SELECT unnest(%(seqs)s::bigint[]))) IS TRUE
"""
_WITH_KEY = """
SELECT s.name FROM everwas.scopes s, LATERAL (
    SELECT FROM everwas.requests
    WHERE scope = s.scope AND branch = 0 AND key BETWEEN %(key)s AND %(key)s || '~' LIMIT 1) r
"""


@dataclass
class StoreImport:
    """Each record of the store is `imported`, was so `already`, or is `skipped` with a reason.

    `scopes` has the commits that each scope gained, and `inferred` how often each rule was used.
    `notes` say whatever else the import found or did that its caller may not expect.
    """

    store: str
    cannot_tell: list[str]
    scopes: dict[str, int] = field(default_factory=dict)
    imported: int = 0
    already: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    inferred: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _digest(text: str | None) -> str:
    return hashlib.sha256((text or "").encode(errors="surrogatepass")).hexdigest()


@dataclass
class Loader:
    """A key is the store's name, a digest of the entry's own key, and its owner."""

    database: Database
    calendar: Calendar
    types: Types
    model: str | None  # The chat model, for `extract`.
    store: Store
    scope: str | None
    actor: str | None
    extract: bool = False
    throwaway: bool = False
    progress: Callable[[int], object] | None = None

    def load(self) -> StoreImport:
        if self.scope is None and not self.store.has_owners:
            raise InvalidInput(
                f"scope: this is {self.store.name}, which has no users; name a scope"
            )
        report = StoreImport(self.store.name, self.store.cannot_tell)
        with scratch("CREATE TABLE entries (owner BLOB, at TEXT, entry BLOB)") as spool:
            owners: dict[str | None, int] = {}
            for count, found in enumerate(self.store.read(self), 1):
                if isinstance(found, Skipped):
                    report.skipped.append(found)
                elif isinstance(found, Note):
                    report.notes.append(found.text)
                elif pickled := _pickled(found):
                    row = (
                        owners.setdefault(found.owner, len(owners)),
                        format_timestamp(found.at or FOREVER),
                    )
                    spool.execute("INSERT INTO entries VALUES (?, ?, ?)", (*row, pickled))
                else:
                    report.skipped += _skipped(found, "it is nested too deeply")
                if self.progress:
                    self.progress(count)
            spool.execute("CREATE INDEX ordered ON entries (owner, at)")
            named = [owner for owner in owners if owner is not None]
            scopes = {owner: self._scope_of(owner, alone=named == [owner]) for owner in owners}
            for owner, n in owners.items():
                rows = spool.execute(
                    "SELECT entry FROM entries WHERE owner = ? ORDER BY at, rowid", [n]
                )
                self._load(scopes[owner], (pickle.loads(entry) for (entry,) in rows), report)
        if not report.imported and not report.already:
            report.notes.insert(0, "nothing in this store could be imported")
        report.notes = bounded(report.notes, len(report.notes))
        return report

    def facts(self, owner: str | None, where: dict[str, Any]) -> list[Fact]:
        address = BranchRef(self._scope_of(owner, alone=False))
        with self.database.session() as session:
            head = read_head(session, address)
            only = Filter.of(where=where, status="any")
            return read_facts(session, Position(head, head.seq, head.now), only)

    def last_said(self, owner: str | None, key: str) -> dict[str, str]:
        with self.database.session() as session:
            head = read_head(session, BranchRef(self._scope_of(owner, alone=False)))
            pages = (read_commits(session, head, n, n + 500) for n in range(0, head.seq, 500))
            said = (write.fact for page in pages for commit in page for write in commit.writes)
            return {str(claim.metadata[key]): claim.text for claim in said if key in claim.metadata}

    def owner_with(self, key: str) -> str | None:
        """The owner under whom an entry with this key was imported before."""
        with self.database.session() as session:
            prefix = f"{self.store.name} {_digest(key)[:32]} "
            for (name,) in session.rows(_WITH_KEY, {"key": prefix}):
                head = read_head(session, BranchRef(name))
                stored = session.value(_FIRST_FROM, head.params(key=prefix))
                owner = json.loads(stored.removeprefix(prefix))
                if owner is not None and self._scope_of(owner, alone=False) == name:
                    return owner
        return None

    def commits_from(self, stores: Collection[str]) -> Iterator[Commit]:
        with self.database.session() as session:
            head = read_head(session, BranchRef(self._scope_of(None, alone=False)))
            undone = undone_by(read_reverts(session, head))
            records = commit_records(session, head, 0, head.seq)
            live = (each for each in records if each.basis and not undone.has(each.seq))
            for batch in in_batches(live, _COMMITS_AT_ONCE, lambda each: 0):
                bases = Contents(session, head)
                bases.load(digests=(str(each.basis) for each in batch))
                ours = (c.seq for c in batch if (bases.value(c.basis) or {}).get("store") in stores)
                for first, stop in runs_of(ours):
                    yield from read_commits(session, head, first - 1, stop - 1)

    def new_id(self, seed: str) -> str:
        return _digest(seed)[:32] if self.throwaway else new_id()

    def _key(self, entry: Entry) -> str:
        return f"{self.store.name} {_digest(entry.key)[:32]} {json.dumps(entry.owner)}"

    def _scope_of(self, owner: str | None, *, alone: bool) -> str:
        """A store's only owner gets the scope that was named, and keeps it when others turn up."""
        if not self.store.has_owners:
            return str(self.scope)
        name = f"{self.store.name} (no owner)" if owner is None else printable(owner)
        if self.scope is None:
            return check_name(name, "owner")
        if "{}" in self.scope:
            return check_name(self.scope.replace("{}", name), "scope")
        beneath = check_name(f"{self.scope}/{name}", "scope")
        with self.database.session() as session:
            head, prefix = read_head(session, BranchRef(self.scope)), f"{self.store.name} "
            first = session.value(_FIRST_FROM, head.params(key=prefix)) or ""
            if first.startswith(prefix):
                return self.scope if first[len(prefix) + 33 :] == json.dumps(owner) else beneath
            return (
                self.scope if alone and not read_head(session, BranchRef(beneath)).seq else beneath
            )

    def _load(self, scope: str, entries: Iterator[Entry], report: StoreImport) -> None:
        inferred = Counter(report.inferred)
        with unit_of_work(self.database, scope, self.actor or "") as unit:
            session, writer = unit.session, unit.writer(types=self.types)
            start, earlier_commits = writer.head, list[int]()
            if self.throwaway:
                writer.contents.id_for = lambda keys: _digest(" ".join(keys))[:32]
            for batch in in_batches(entries, _ENTRIES_AT_ONCE, lambda e: len(str(e.source))):
                keys = [self._key(entry) for entry in batch]
                known = {key for (key,) in session.rows(_KNOWN, start.params(keys=keys))}
                ready: list[tuple[Entry, CommitMetadata, list[tuple[Said, Command]]]] = []
                for entry, key in zip(batch, keys, strict=True):
                    report.already += entry.already
                    earlier_commits += entry.earlier_commits
                    if key in known or not (entry.records or entry.writes):
                        report.already += entry.records
                    elif checked := self._check(entry, start.now, report):
                        known.add(key)
                        ready.append((entry, *checked))
                writer.prefetch([command for *_, writes in ready for _, command in writes])
                for entry, meta, writes in ready:
                    report.imported += entry.records
                    self._commit(writer, entry, meta, writes, creates=start.seq == 0)
                    inferred.update(said.inferred for said, _ in writes if said.inferred)
                writer.flush()
                if self.extract:
                    keys = [key for entry, key in zip(batch, keys, strict=True) if entry.source]
                    extraction_queue.queue_by_keys(session, start, keys, self.model)
            if self.extract and earlier_commits:
                keys = [
                    key for (key,) in session.rows(_KEYS_OF, start.params(seqs=earlier_commits))
                ]
                extraction_queue.queue_by_keys(session, start, keys, self.model)
        report.scopes[scope] = report.scopes.get(scope, 0) + writer.head.seq - start.seq
        report.inferred = dict(inferred)
        report.notes += (f"in {excerpt(scope)}, {note}" for note in writer.notes)

    def _check(
        self, entry: Entry, now: datetime, report: StoreImport
    ) -> tuple[CommitMetadata, list[tuple[Said, Command]]] | None:
        """An entry with anything that cannot be stored is skipped whole."""
        actor = label(entry.actor) or self.actor or self.store.name
        writes: list[tuple[Said, Command]] = []

        def checked(said: Said) -> Command:
            arguments = {
                "said_at": entry.at,
                "source": entry.source,
                "message": entry.message,
            } | said.arguments
            command = make_command(
                said.op if said.old is None else "remember", actor, self.calendar, arguments
            )
            said_at = min(command.said_at or now, entry.at or now, now)
            basis = {"inferred": said.inferred} if said.inferred else None
            command = replace(command, said_at=said_at, basis=basis)
            command.dates(now)
            return command

        try:
            meta = make_commit_metadata(
                actor, step=label(entry.step), source=entry.source, message=entry.message
            )
            writes += ((said, checked(said)) for said in entry.writes)
        except InvalidInput as error:
            report.skipped += _skipped(entry, str(error))
            return None
        return meta, writes

    def _commit(
        self,
        writer: Writer,
        entry: Entry,
        meta: CommitMetadata,
        writes: list[tuple[Said, Command]],
        *,
        creates: bool,
    ) -> None:
        head = writer.head
        stated = max(min(entry.at, head.now), head.recorded_at) if creates and entry.at else None
        basis: dict[str, Any] = {"store": self.store.name}
        if head.seq == 0:
            basis["cannot_tell"] = self.store.cannot_tell
        writer.begin(replace(meta, basis=basis), stated, head.now if creates else None)
        for said, command in writes:
            if said.old is not None and (old := self._known(writer, said.old)):
                command = replace(command, op=said.op, named=old)
            writer.write(command)
        writer.seal(self._key(entry), _digest(None))

    def _known(self, writer: Writer, claim: dict[str, Any]) -> str | None:
        try:
            command = make_command("remember", "", self.calendar, claim)
        except InvalidInput:
            return None  # It could not be stored either, and was reported then.
        found = writer.contents.known(
            vocabulary_of(writer.session, writer.head).apply(command, None).identity()
        )
        return found and found.fact


def _pickled(entry: Entry) -> bytes | None:
    try:
        return pickle.dumps(entry)
    except RecursionError:
        return None


def _skipped(entry: Entry, reason: str) -> list[Skipped]:
    return [Skipped(excerpt(entry.key, 120).strip("'"), reason)] * max(entry.records, 1)
