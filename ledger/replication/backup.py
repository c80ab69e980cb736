"""Backups: the whole ledger at one moment, as one file. docs/storage.md defines it.

The log goes in as the lines that were hashed, and comes back the way a clone does. So only the
few tables in `backup_rows.py` tie a backup to the schema, and nothing ties it to a version of
Postgres.
"""

import gzip
import json
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from ..base.display import excerpt
from ..base.fork_safety import late_import
from ..base.times import format_timestamp
from ..db.pool import Database
from ..db.session import Session
from ..erasure import erase as erasure
from ..errors import Conflict, InvalidInput, Unfinished
from ..format.consistency import validate_records
from ..format.encoding import line
from ..format.hash_chain import Chain
from ..format.records import CommitRecord, Record, Tombstone
from ..integrity.verify import covered
from ..store.heads import MAIN, BranchRef, Head, list_scopes
from ..store.log import commits_at, full_records

SUFFIX = ".everwas.gz"
PARTIAL = ".everwas-partial"
_MAGIC = b'{"backup":'

# The tables that belong to no scope.
OF_THE_LEDGER = ("tokens", "standing_declarations", "dropped_commits")

_SELECT_ID = "SELECT id FROM everwas.directory WHERE scope = %(scope)s"
_SELECT_READS_SINCE = "SELECT reads_since FROM everwas.scopes WHERE scope = %(scope)s"
_SELECT_FORMAT_NEEDED = """
SELECT greatest(1, (SELECT max(format) FROM everwas.commits),
                (SELECT 2 FROM everwas.standing_declarations LIMIT 1),
                (SELECT 2 FROM everwas.dropped_commits LIMIT 1),
                (SELECT 2 FROM everwas.reads LIMIT 1))
"""

Progress = Callable[[str, int, int], object]


@dataclass(frozen=True)
class Backup:
    """A backup that has been written or loaded.

    Attributes:
        path: The file.
        taken_at: The moment that the backup shows.
        scopes: For each scope, the hash at the head of its main branch.
        commits: How many commits were written or loaded.
        notes: What the caller should know, such as a scope that fails verification.
    """

    path: Path
    taken_at: datetime
    scopes: dict[str, str | None] = field(hash=False)
    commits: int
    notes: list[str] = field(default_factory=list, hash=False)


def is_backup(path: Path) -> bool:
    """Tell by its first bytes whether a file is a backup."""
    try:
        with gzip.open(path) as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except (OSError, EOFError, zlib.error):
        return False


def take_backup(database: Database, path: Path, progress: Progress | None = None) -> Backup:
    """Write a backup to `path`, or to a file named by the time if `path` is a folder.

    The file appears only once it is complete and on disk. If a scope fails verification, the file
    is still written, and `Unfinished` is raised.
    """
    heads: dict[str, str | None] = {}
    commits, broken = 0, list[str]()
    with database.session(snapshot=True, pool="models") as session:
        session.lift_time_limits()
        session.script("SET LOCAL timezone = 'UTC'; SET LOCAL bytea_output = 'hex'")
        taken_at, scopes = session.now(), list_scopes(session)
        if path.is_dir():
            path /= f"{taken_at:%Y%m%dT%H%M%S.%fZ}{SUFFIX}"
        with _new_file(path) as write:
            write(
                _entry(
                    backup=session.value(_SELECT_FORMAT_NEEDED), taken_at=format_timestamp(taken_at)
                )
            )
            for n, scope in enumerate(scopes):
                if progress:
                    progress(scope.name, n, len(scopes))
                heads[scope.name] = scope.hash
                commits += _write_scope(session, scope.name, write, broken)
            for table in OF_THE_LEDGER:
                _write_rows(session, table, None, write)
            write(_entry(end=len(scopes)))
    done = Backup(path, taken_at, heads, commits, broken)
    if broken:
        raise Unfinished(f"{path} is written, but will not load whole: {broken[0]}", done)
    return done


def _write_scope(
    session: Session, name: str, write: Callable[[str], object], broken: list[str]
) -> int:
    """Write one scope, add its faults to `broken`, and return its number of commits."""
    heads = covered(session, BranchRef(name))
    main, commits = heads[MAIN], 0
    scope_id = session.value(_SELECT_ID, main.params())
    aged = session.value(_SELECT_READS_SINCE, main.params())
    lineage = {"id": scope_id, "reads_since": aged and format_timestamp(aged)}
    write(_entry(scope=name, read_through=format_timestamp(main.read_through), **lineage))
    _write_rows(session, "branches", main.scope, write)
    for branch, head in sorted(heads.items(), key=lambda pair: len(pair[1].ancestors)):
        write(_entry(chain=branch, head=head.seq, hash=head.hash))

        def written(head: Head = head) -> Iterator[Record]:
            for record in full_records(session, head, head.forked_at, head.seq):
                if isinstance(record, CommitRecord):
                    write(_entry(hash=record.hash))
                write(line(record))
                yield record

        chain, records = chain_from_fork(session, head), written()
        if not (found := chain.check(validate_records(records))) or found.hash != head.hash:
            broken.append(f"scope {excerpt(name)}: {found.problem or 'its log ends too soon'}")
        for _ in records:  # What comes after a fault is kept too.
            pass
        commits += head.seq - head.forked_at
    if erasure.unlisted(session, main) or erasure.undone(session, main):
        broken.append(f"scope {excerpt(name)}: what it lacks is not what its commits erase")
    gone = erasure.all_erased(session, main)
    write(_entry(erased=len(gone.facts) + len(gone.digests)))
    for key in sorted(gone.facts | gone.digests):
        write(line(Tombstone(key)))
    for table in ("tags", "requests", "extractions", "mirrors", "reads", "holds", "retention"):
        _write_rows(session, table, main.scope, write)
    return commits


def _write_rows(
    session: Session, table: str, scope: int | None, write: Callable[[str], object]
) -> None:
    with late_import():
        from .backup_rows import read_rows

    for rows in read_rows(session, table, scope):
        write(_entry(table=table, rows=rows))


def chain_from_fork(session: Session, head: Head) -> Chain:
    """Return a hash chain that is ready for the branch's first commit of its own."""
    return Chain(next(iter(commits_at(session, head, [head.forked_at])), None), repeated=True)


def _entry(**fields: Any) -> str:
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")) + "\n"


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise Conflict(f"{path} exists; name a new file, or a folder")


@contextmanager
def _new_file(path: Path) -> Iterator[Callable[[str], object]]:
    try:
        _refuse_existing(path)
        with (
            tempfile.TemporaryDirectory(PARTIAL, ".", path.parent) as scratch,
            Path(scratch, path.name).open("wb") as raw,
        ):
            os.fchmod(raw.fileno(), 0o600)
            with gzip.open(raw, "wt", 3, encoding="utf-8", newline="") as text:
                yield text.write
            raw.flush()
            os.fsync(raw.fileno())
            _refuse_existing(path)
            Path(raw.name).rename(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from error
