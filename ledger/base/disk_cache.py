"""A mapping for work on a whole history, which keeps memory flat however long that is."""

import pickle
import sqlite3
import weakref
from collections.abc import Iterator, MutableMapping
from typing import Any, TypeVar

V = TypeVar("V")
_ABSENT: Any = object()
_READ = "SELECT v FROM t WHERE k = ?"


class DiskCache(MutableMapping[str, V]):
    """Entries that have not been used for a while move to a scratch file.

    A value may be changed in place until `size` other entries have been used.
    """

    def __init__(self, size: int = 10_000) -> None:
        self._size = size
        self._young: dict[str, V] = {}
        self._old: dict[str, V] = {}
        self._file: sqlite3.Connection | None = None

    def get(self, key: str, default: Any = None) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        value: Any = self._young.get(key, _ABSENT)
        if value is not _ABSENT:
            return value
        if (value := self._old.get(key, _ABSENT)) is _ABSENT:
            row = self._file and self._file.execute(_READ, [key]).fetchone()
            if not row:
                return default
            value = pickle.loads(row[0])
        self[key] = value
        return value

    def __getitem__(self, key: str) -> V:
        if (value := self.get(key, _ABSENT)) is _ABSENT:
            raise KeyError(key)
        return value

    def __contains__(self, key: Any) -> bool:
        return self.get(key, _ABSENT) is not _ABSENT

    def __setitem__(self, key: str, value: V) -> None:
        self._old.pop(key, None)
        self._young[key] = value
        if len(self._young) > self._size:
            self._save(self._old)
            self._old, self._young = self._young, {}

    def __delitem__(self, key: str) -> None:
        self._young.pop(key, None)
        self._old.pop(key, None)
        if self._file:
            self._file.execute("DELETE FROM t WHERE k = ?", [key])

    def __iter__(self) -> Iterator[str]:
        stored = self._file.execute("SELECT k FROM t") if self._file else ()
        return iter(dict.fromkeys([*(key for (key,) in stored), *self._old, *self._young]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _save(self, entries: dict[str, V]) -> None:
        if entries and self._file is None:
            self._file = sqlite3.connect("", check_same_thread=False)
            weakref.finalize(self, self._file.close)
            self._file.executescript("PRAGMA journal_mode = OFF; CREATE TABLE t (k PRIMARY KEY, v)")
        if self._file:
            rows = ((key, pickle.dumps(value)) for key, value in entries.items())
            self._file.executemany("REPLACE INTO t VALUES (?, ?)", rows)
