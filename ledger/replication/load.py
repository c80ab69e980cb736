"""Loading a backup: every chain is verified as it comes in, all in one transaction."""

import gzip
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from ..base.display import excerpt
from ..base.fork_safety import late_import
from ..base.times import parse_timestamp
from ..base.validation import check_name
from ..db.pool import Database
from ..db.session import Session
from ..erasure import erase as erasure
from ..errors import Conflict, InvalidInput, NotFound
from ..format.consistency import validate_records
from ..format.encoding import parse_line
from ..format.records import FORMATS, CommitRecord, Record, Tombstone, newer_format
from ..integrity.whereabouts import last_drop
from ..model.custody import ages_text
from ..store import declarations
from ..store.branches import has_history
from ..store.heads import MAIN, BranchRef, Head, lock_head, read_head
from ..store.holds import list_holds
from ..store.leases import check_leases
from ..store.log import commits_at
from ..store.retention import list_policies
from .backup import OF_THE_LEDGER, Backup, Progress, chain_from_fork, is_backup
from .later_erasures import ErasedIn
from .receive import receive

_LONGEST_LINE = 2**29
_ENTRIES = tuple(f'{{"{key}":' for key in ("scope", "chain", "erased", "table", "end"))
_HASH = '{"hash":"'

_SET_HEAD_TO_FORK = """
UPDATE everwas.branches b
SET head = forked_at, hash = decode(%(hash)s, 'hex'), recorded_at = %(recorded_at)s,
    has_reverts = EXISTS (
        SELECT FROM everwas.branches WHERE scope = %(scope)s AND branch = b.parent AND has_reverts)
WHERE scope = %(scope)s AND branch = %(branch)s
"""
# If another scope has the id, this one gets its own with its first commit.
_RESTORE_ID = """
UPDATE everwas.directory SET id = %(id)s::uuid
WHERE scope = %(scope)s AND NOT EXISTS (SELECT FROM everwas.directory WHERE id = %(id)s::uuid)
"""
_RESTORE_READS_SINCE = """
UPDATE everwas.scopes SET reads_since = %(reads_since)s::timestamptz WHERE scope = %(scope)s
"""
_RAISE_READ_THROUGH = """
UPDATE everwas.scopes SET read_through = greatest(read_through, %(moment)s) WHERE scope = %(scope)s
"""


class _Lines:
    """A backup's entries, each of which may be followed by records."""

    def __init__(self, file: BufferedIOBase) -> None:
        self._file = file
        self.number = 0
        self._next = self._read()

    def entry(self, *, skipping: bool = False) -> dict[str, Any]:
        """Read the next entry. With `skipping`, any records before it are passed over."""
        while self.number > 1 and not self._next.startswith(_ENTRIES):
            if not skipping:
                raise InvalidInput("that is no part of a backup")
            self._next = self._read()
        found = json.loads(self._next)
        self._next = self._file.read(1).decode() if "end" in found else self._read()
        if "end" in found and self._next:
            raise InvalidInput("it goes on after its end")
        return found

    def records(self) -> Iterator[Record]:
        """Yield the records up to the next entry, each commit with the hash stated for it."""
        stated = ""
        while not self._next.startswith(_ENTRIES):
            if self._next.startswith(_HASH) and len(self._next) == 76:
                stated = json.loads(self._next)["hash"]
            else:
                record = parse_line(self._next)
                yield record._replace(hash=stated) if isinstance(record, CommitRecord) else record
            self._next = self._read()

    def _read(self) -> str:
        self.number += 1
        if not (text := self._file.readline(_LONGEST_LINE)).endswith(b"\n"):
            raise InvalidInput("it is cut short")
        return text.decode()


def load_backup(
    database: Database,
    path: Path,
    only: str | None,
    progress: Progress | None = None,
    finish: Callable[[Session, Backup], object] = lambda session, loaded: None,
) -> Backup:
    """Load a backup, or `only` one scope of it, and return what was loaded.

    Nothing is stored if the file is damaged or fails verification (`InvalidInput`), or if one of
    its scopes already has a history here (`Conflict`). `finish` runs in the same transaction.
    """
    with database.session() as session:
        session.lift_time_limits()
        with _reading(path, "loaded") as lines:
            loaded = _load(session, path, lines, only, progress)
        finish(session, loaded)
        check_leases(database, session, "")
    return loaded


def erased_in_backup(path: Path) -> list[ErasedIn]:
    """List what each scope of a backup has erased."""
    found: list[ErasedIn] = []
    with _reading(path, "erased") as lines:
        _read_header(lines)
        while "end" not in (entry := lines.entry(skipping=True)):
            if "scope" in entry:
                found.append(ErasedIn(check_name(entry["scope"], "scope"), None, set()))
            elif entry.get("chain") == MAIN:
                commits = (r.hash for r in lines.records() if isinstance(r, CommitRecord))
                found[-1] = found[-1]._replace(first_hash=next(commits, None))
            elif "erased" in entry:
                found[-1].ids.update(r.id for r in lines.records() if isinstance(r, Tombstone))
    return found


@contextmanager
def _reading(path: Path, undone: str) -> Iterator[_Lines]:
    """Open a backup. Any fault in it is an `InvalidInput`, which says that nothing was `undone`."""
    if not is_backup(path):
        raise InvalidInput(f"{path} is not a backup" if path.exists() else f"there is no {path}")
    lines = None
    try:
        with gzip.open(path) as file:
            yield (lines := _Lines(file))
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(f"{path} is damaged, so nothing was {undone}: {error}") from error
    except (ValueError, KeyError, IndexError, TypeError, AttributeError, RecursionError) as error:
        said = error if isinstance(error, InvalidInput) else "that is no part of a backup"
        where = f"{path}, near line {lines.number}" if lines else path
        raise InvalidInput(f"{where}: {said}; nothing was {undone}") from error


def _read_header(lines: _Lines) -> dict[str, Any]:
    header = lines.entry()
    if header["backup"] not in FORMATS:
        raise InvalidInput(newer_format("it", header["backup"]))
    return header


def _load(
    session: Session, path: Path, lines: _Lines, only: str | None, progress: Progress | None
) -> Backup:
    with late_import():
        from .backup_rows import insert_rows

    header = _read_header(lines)
    heads: dict[str, str | None] = {}
    notes: list[str] = []
    name, main, commits, seen = "", None, 0, 0
    while "end" not in (entry := lines.entry(skipping=bool(name) and main is None)):
        if "scope" in entry:
            name, seen = check_name(entry["scope"], "scope"), seen + 1
            main = _create_scope(session, name, entry) if only in (None, name) else None
            if progress and main:
                progress(name, seen, 0)
        elif entry.get("table") in OF_THE_LEDGER:
            insert_rows(session, entry["table"], None, entry["rows"] if only is None else [])
        elif main is None:
            continue
        elif "table" in entry:
            insert_rows(session, entry["table"], main.scope, entry["rows"])
            for row in entry["rows"] if entry["table"] == "mirrors" else ():
                notes.append(f"the workers will keep {excerpt(name)} mirrored to {row['target']}")
            if entry["table"] == "retention":
                kept = ages_text(list_policies(session, [name])[0].ages)
                notes.append(f"in {excerpt(name)} the workers will keep only {kept}")
        elif "chain" in entry:
            commits += _load_branch(session, BranchRef(name, entry["chain"]), entry, lines)
            if name not in heads and (drop := last_drop(session, entry["hash"] or "")):
                notes.append(f"{excerpt(name)} is back, though {drop}")
            heads.setdefault(name, entry["hash"])
        else:
            erasure.mark(session, main, (r.id for r in lines.records() if isinstance(r, Tombstone)))
            if erasure.unlisted(session, main) or erasure.undone(session, main):
                raise InvalidInput(f"what {excerpt(name)} lacks is not what its commits erase")
    if entry["end"] != seen:
        raise InvalidInput("a scope is missing")
    if only is not None and not heads:
        raise NotFound(f"{path} has no scope {excerpt(only)}")
    return Backup(path, parse_timestamp(header["taken_at"]), heads, commits, notes)


def _create_scope(session: Session, name: str, entry: dict[str, Any]) -> Head:
    main = lock_head(session, BranchRef(name))
    if has_history(session, main):
        held = ", ".join(excerpt(hold.name) for hold in list_holds(session, [name]))
        under = held and f", under the hold {held}"
        raise Conflict(f"scope {excerpt(name)} exists here{under}, so nothing was loaded")
    session.rows(_RAISE_READ_THROUGH, main.params(moment=parse_timestamp(entry["read_through"])))
    lineage = {name: entry.get(name) for name in ("id", "reads_since")}
    for statement in (_RESTORE_ID, _RESTORE_READS_SINCE):
        session.rows(statement, main.params(**lineage))
    return main


def _load_branch(session: Session, address: BranchRef, entry: dict[str, Any], lines: _Lines) -> int:
    head = read_head(session, address)
    for fork in commits_at(session, head, [head.forked_at]):
        session.rows(_SET_HEAD_TO_FORK, head.params(hash=fork.hash, recorded_at=fork.recorded_at))
    declarations.renew_version(session, read_head(session, address))
    chain = chain_from_fork(session, head)
    added = receive(session, address, chain.passing(validate_records(lines.records())))
    if (chain.verdict.commits, chain.verdict.hash) != (entry["head"], entry["hash"]):
        raise InvalidInput(f"branch {excerpt(address.branch)} does not end where it should")
    return added
