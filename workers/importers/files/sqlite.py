"""Read other stores' SQLite files, and create temporary databases that keep data out of memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ....ledger.errors import InvalidInput


def is_sqlite(path: Path) -> bool:
    """Return whether `path` is a file that starts with SQLite's header."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


@contextmanager
def read_only(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a SQLite file for reading only. Any SQLite error in the block becomes `InvalidInput`."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as store:
            store.row_factory = sqlite3.Row
            store.text_factory = lambda raw: raw.decode(errors="surrogateescape")
            yield store
    except sqlite3.Error as error:
        raise InvalidInput(f"cannot read {path}: {error}") from error


def columns(path: Path, table: str) -> set[str]:
    """Return the column names of `table`, or an empty set if there is no such SQLite table."""
    if not is_sqlite(path):
        return set()
    with read_only(path) as store:
        return {name for (name,) in store.execute("SELECT name FROM pragma_table_info(?)", [table])}


def scratch_database(schema: str) -> closing[sqlite3.Connection]:
    """Create a database with `schema` in a temporary file, which is deleted when it is closed."""
    database = sqlite3.connect("")
    database.executescript(schema)
    return closing(database)
