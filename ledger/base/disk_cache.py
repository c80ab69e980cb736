"""A mapping that overflows to disk, so that work on a whole history takes bounded memory."""

import pickle
import sqlite3
import weakref
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, TypeVar

V = TypeVar("V")
_ABSENT: Any = object()
_BUCKETS = 2_000_000
_SELECT_VALUE = "SELECT v FROM t WHERE k = ?"


class DiskCache(MutableMapping[str, V]):
    """A mapping whose least recently used entries move to a temporary SQLite file.

    Up to twice `size` entries stay in memory. A value may be changed in place until `size` other
    entries have been used. After that it may have been pickled, and the change would be lost.

    Tuples, lists and strings pickle several times faster than times and other classes do. `pack`
    may turn a value into those on its way to the file, and `unpack` turns it back.
    """

    def __init__(
        self,
        size: int = 10_000,
        pack: Callable[[V], Any] = lambda value: value,
        unpack: Callable[[Any], V] = lambda packed: packed,
    ) -> None:
        self._size, self._pack, self._unpack = size, pack, unpack
        self._recent: dict[str, V] = {}
        self._older: dict[str, V] = {}
        self._file: sqlite3.Connection | None = None
        self._saved = bytearray()  # Marks the hashes of the file's keys, so most misses skip it.

    def get(self, key: str, default: Any = None) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Return the value for `key` or else `default`, and count the entry as recently used."""
        value: Any = self._recent.get(key, _ABSENT)
        if value is not _ABSENT:
            return value
        if (value := self._older.get(key, _ABSENT)) is _ABSENT:
            file = self._file if self._saved and self._saved[hash(key) % _BUCKETS] else None
            row = file and file.execute(_SELECT_VALUE, [key]).fetchone()
            if not row:
                return default
            value = self._unpack(pickle.loads(row[0]))
        self[key] = value
        return value

    def __getitem__(self, key: str) -> V:
        if (value := self.get(key, _ABSENT)) is _ABSENT:
            raise KeyError(key)
        return value

    def __contains__(self, key: Any) -> bool:
        return self.get(key, _ABSENT) is not _ABSENT

    def __setitem__(self, key: str, value: V) -> None:
        self._older.pop(key, None)
        self._recent[key] = value
        if len(self._recent) > self._size:
            self._save(self._older)
            self._older, self._recent = self._recent, {}

    def __delitem__(self, key: str) -> None:
        self._recent.pop(key, None)
        self._older.pop(key, None)
        if self._file:
            self._file.execute("DELETE FROM t WHERE k = ?", [key])

    def __iter__(self) -> Iterator[str]:
        stored = self._file.execute("SELECT k FROM t") if self._file else ()
        return iter(dict.fromkeys([*(key for (key,) in stored), *self._older, *self._recent]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _save(self, entries: dict[str, V]) -> None:
        if entries and self._file is None:
            self._file = sqlite3.connect("", check_same_thread=False)
            self._saved = bytearray(_BUCKETS)
            weakref.finalize(self, self._file.close)
            self._file.executescript("PRAGMA journal_mode = OFF; CREATE TABLE t (k PRIMARY KEY, v)")
        if self._file:
            for key in entries:
                self._saved[hash(key) % _BUCKETS] = True
            rows = ((key, pickle.dumps(self._pack(value))) for key, value in entries.items())
            self._file.executemany("REPLACE INTO t VALUES (?, ?)", rows)
