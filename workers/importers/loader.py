"""Commit the entries that an importer reads from another store.

Entries are committed in order of time, with one transaction for each scope. Each entry has an
idempotency key, so importing a store again adds only what is new.
"""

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
from .files.sqlite import scratch_database
from .model import Entry, Note, PlannedWrite, Skipped, Store, label

_ENTRIES_AT_ONCE = 200
_COMMITS_AT_ONCE = 50

_SELECT_KNOWN_KEYS = f"""
SELECT key FROM unnest(%(keys)s::text[]) wanted, LATERAL (
    SELECT key FROM everwas.requests WHERE {IN_BRANCH} AND key = wanted COLLATE "C" LIMIT 1) r
"""
_SELECT_FIRST_KEY_FROM = (
    f"SELECT key FROM everwas.requests WHERE {IN_BRANCH} AND key >= %(key)s ORDER BY key LIMIT 1"
)
_SELECT_KEYS_OF_COMMITS = f"""
SELECT key FROM everwas.requests
WHERE {IN_BRANCH} AND (seq IN (SELECT unnest(%(seqs)s::bigint[]))) IS TRUE
"""
_SELECT_SCOPES_WITH_KEY_PREFIX = """
SELECT s.name FROM everwas.scopes s, LATERAL (
    SELECT FROM everwas.requests
    WHERE scope = s.scope AND branch = 0 AND key BETWEEN %(key)s AND %(key)s || '~' LIMIT 1) r
"""


@dataclass
class StoreImport:
    """The report of an import from another memory store or from a chat export.

    Every record of the store is counted in `imported` or `already`, or is listed in `skipped`.

    Attributes:
        store: The kind of store that was recognised, such as `mem0` or `chatgpt`.
        cannot_tell: What this kind of store does not record, and the import therefore lacks.
        scopes: How many commits each scope gained, by the scope's name.
        imported: How many records this import stored.
        already: How many records an earlier import had stored.
        skipped: The records that were not imported, each with the reason.
        inferred: How many writes rest on each rule by which the import guessed at history that the
            store does not record, by the rule's description.
        notes: Anything else that the import found or did that its caller may not expect.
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
    """Runs one import of `store`, and answers the importer's questions as its `EarlierImports`.

    An entry's idempotency key is the store's name, a digest of the entry's own key, and the entry's
    owner. These keys are stored, so their form must not change.

    Attributes:
        scope: The scope to import into. For a store with owners, this may be None or hold `{}` for
            the owner's name.
        actor: The actor of entries that name none.
        extract: Whether to queue imported conversations for extraction by the chat `model`.
        throwaway: Whether ids are derived from content, so that a preview gives the same ids on
            every run.
        progress: Called with the number of items read so far.
    """

    database: Database
    calendar: Calendar
    types: Types
    model: str | None
    store: Store
    scope: str | None
    actor: str | None
    extract: bool = False
    throwaway: bool = False
    progress: Callable[[int], object] | None = None

    def load(self) -> StoreImport:
        """Read the whole store, then commit each owner's entries to that owner's scope.

        The entries are sorted in a temporary database, so memory use does not grow with the store.
        """
        if self.scope is None and not self.store.has_owners:
            raise InvalidInput(
                f"scope: this is {self.store.name}, which has no users; name a scope"
            )
        report = StoreImport(self.store.name, self.store.cannot_tell)
        with scratch_database("CREATE TABLE entries (owner BLOB, at TEXT, entry BLOB)") as spool:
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
                self._load_scope(scopes[owner], (pickle.loads(entry) for (entry,) in rows), report)
        if not report.imported and not report.already:
            report.notes.insert(0, "nothing in this store could be imported")
        report.notes = bounded(report.notes, len(report.notes))
        return report

    def facts(self, owner: str | None, where: dict[str, Any]) -> list[Fact]:
        """Return the facts of any status in the owner's scope whose metadata matches `where`."""
        address = BranchRef(self._scope_of(owner, alone=False))
        with self.database.session() as session:
            head = read_head(session, address)
            only = Filter.of(where=where, status="any")
            return read_facts(session, Position(head, head.seq, head.now), only)

    def last_said(self, owner: str | None, key: str) -> dict[str, str]:
        """Map each value of the metadata field `key` to the text of the last write that had it."""
        with self.database.session() as session:
            head = read_head(session, BranchRef(self._scope_of(owner, alone=False)))
            pages = (read_commits(session, head, n, n + 500) for n in range(0, head.seq, 500))
            claims = (write.fact for page in pages for commit in page for write in commit.writes)
            return {
                str(claim.metadata[key]): claim.text for claim in claims if key in claim.metadata
            }

    def owner_with(self, key: str) -> str | None:
        """Return the owner under whom an entry with this key was imported before, if any."""
        with self.database.session() as session:
            prefix = f"{self.store.name} {_digest(key)[:32]} "
            for (name,) in session.rows(_SELECT_SCOPES_WITH_KEY_PREFIX, {"key": prefix}):
                head = read_head(session, BranchRef(name))
                stored = session.value(_SELECT_FIRST_KEY_FROM, head.params(key=prefix))
                owner = json.loads(stored.removeprefix(prefix))
                if owner is not None and self._scope_of(owner, alone=False) == name:
                    return owner
        return None

    def commits_from(self, stores: Collection[str]) -> Iterator[Commit]:
        """Yield the scope's commits that imported one of `stores` and have not been reverted."""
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
        """Return a random id or, in a throwaway import, one that is derived from `seed`."""
        return _digest(seed)[:32] if self.throwaway else new_id()

    def _key(self, entry: Entry) -> str:
        return f"{self.store.name} {_digest(entry.key)[:32]} {json.dumps(entry.owner)}"

    def _scope_of(self, owner: str | None, *, alone: bool) -> str:
        """Return the name of the scope for `owner`, who is the store's only owner if `alone`.

        An only owner gets the scope that the caller named, and keeps it if a later import finds
        more owners. Every other owner gets a scope beneath that one.
        """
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
            first = session.value(_SELECT_FIRST_KEY_FROM, head.params(key=prefix)) or ""
            if first.startswith(prefix):
                return self.scope if first[len(prefix) + 33 :] == json.dumps(owner) else beneath
            return (
                self.scope if alone and not read_head(session, BranchRef(beneath)).seq else beneath
            )

    def _load_scope(self, scope: str, entries: Iterator[Entry], report: StoreImport) -> None:
        """Commit one owner's new entries to `scope` in one transaction, and update `report`."""
        inferred = Counter(report.inferred)
        with unit_of_work(self.database, scope, self.actor or "") as unit:
            session, writer = unit.session, unit.writer(types=self.types)
            start, earlier_commits = writer.head, list[int]()
            if self.throwaway:
                writer.contents.id_for = lambda keys: _digest(" ".join(keys))[:32]
            for batch in in_batches(entries, _ENTRIES_AT_ONCE, lambda e: len(str(e.source))):
                keys = [self._key(entry) for entry in batch]
                known = {
                    key for (key,) in session.rows(_SELECT_KNOWN_KEYS, start.params(keys=keys))
                }
                ready: list[tuple[Entry, CommitMetadata, list[tuple[PlannedWrite, Command]]]] = []
                for entry, key in zip(batch, keys, strict=True):
                    report.already += entry.already
                    earlier_commits += entry.earlier_commits
                    if key in known or not (entry.records or entry.writes):
                        report.already += entry.records
                    elif checked := self._prepare(entry, start.now, report):
                        known.add(key)
                        ready.append((entry, *checked))
                writer.prefetch([command for *_, writes in ready for _, command in writes])
                for entry, meta, writes in ready:
                    report.imported += entry.records
                    self._commit(writer, entry, meta, writes, creates=start.seq == 0)
                    inferred.update(write.inferred for write, _ in writes if write.inferred)
                writer.flush()
                if self.extract:
                    keys = [key for entry, key in zip(batch, keys, strict=True) if entry.source]
                    extraction_queue.queue_by_keys(session, start, keys, self.model)
            if self.extract and earlier_commits:
                keys = [
                    key
                    for (key,) in session.rows(
                        _SELECT_KEYS_OF_COMMITS, start.params(seqs=earlier_commits)
                    )
                ]
                extraction_queue.queue_by_keys(session, start, keys, self.model)
        report.scopes[scope] = report.scopes.get(scope, 0) + writer.head.seq - start.seq
        report.inferred = dict(inferred)
        report.notes += (f"in {excerpt(scope)}, {note}" for note in writer.notes)

    def _prepare(
        self, entry: Entry, now: datetime, report: StoreImport
    ) -> tuple[CommitMetadata, list[tuple[PlannedWrite, Command]]] | None:
        """Validate `entry` and build its commands.

        If any part of the entry cannot be stored, the whole entry is reported as skipped, and the
        result is None.
        """
        actor = label(entry.actor) or self.actor or self.store.name
        writes: list[tuple[PlannedWrite, Command]] = []

        def checked(write: PlannedWrite) -> Command:
            arguments = {
                "said_at": entry.at,
                "source": entry.source,
                "message": entry.message,
            } | write.arguments
            command = make_command(
                write.op if write.old is None else "remember", actor, self.calendar, arguments
            )
            said_at = min(command.said_at or now, entry.at or now, now)
            basis = {"inferred": write.inferred} if write.inferred else None
            command = replace(command, said_at=said_at, basis=basis)
            command.dates(now)
            return command

        try:
            meta = make_commit_metadata(
                actor, step=label(entry.step), source=entry.source, message=entry.message
            )
            writes += ((write, checked(write)) for write in entry.writes)
        except InvalidInput as error:
            report.skipped += _skipped(entry, str(error))
            return None
        return meta, writes

    def _commit(
        self,
        writer: Writer,
        entry: Entry,
        meta: CommitMetadata,
        writes: list[tuple[PlannedWrite, Command]],
        *,
        creates: bool,
    ) -> None:
        """Write one entry as a commit.

        Only an import that `creates` the scope may record its commits at the store's own times.
        """
        head = writer.head
        stated = max(min(entry.at, head.now), head.recorded_at) if creates and entry.at else None
        basis: dict[str, Any] = {"store": self.store.name}
        if head.seq == 0:
            basis["cannot_tell"] = self.store.cannot_tell
        writer.begin(replace(meta, basis=basis), stated, head.now if creates else None)
        for write, command in writes:
            if write.old is not None and (old := self._find_fact(writer, write.old)):
                command = replace(command, op=write.op, named=old)
            writer.write(command)
        writer.seal(self._key(entry), _digest(None))

    def _find_fact(self, writer: Writer, claim: dict[str, Any]) -> str | None:
        """Return the id of the fact that `claim` states, or None if the scope has no such fact."""
        try:
            command = make_command("remember", "", self.calendar, claim)
        except InvalidInput:
            # The claim's own entry was invalid too, and has been reported as skipped.
            return None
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
    """Report `entry` as skipped, once for each record of the store that it stands for."""
    return [Skipped(excerpt(entry.key, 120).strip("'"), reason)] * max(entry.records, 1)
