"""Compiled SQL, kept in files from one command to the next, as Python keeps its bytecode.

Importing SQLAlchemy takes far longer than a read. A file holds the SQL of one statement, never a
caller's value, and counts only while no module that was loaded when it was made has changed.
"""

import hashlib
import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

_MOST_FILES = 1_000
_STARTED_NS = time.time_ns()

_folder: Callable[[], Path] | None = None


def use(folder: Callable[[], Path]) -> None:
    """Keep this process's statements in a folder. A long-lived process has no need to."""
    global _folder
    _folder = cache(folder)


def kept(key: object, make: Callable[[], list[Any]]) -> list[Any]:
    """Return what `make` gave for this key in an earlier process, or else call it."""
    if _folder is None:
        return make()
    file = _folder() / hashlib.sha256(_spelled((__file__, key)).encode()).hexdigest()
    with suppress(OSError, ValueError, TypeError), file.open("rb") as opened:
        made, sources = json.load(opened)
        is_ours = os.fstat(opened.fileno()).st_uid == os.geteuid()
        if is_ours and all(_changed_ns(path) == then for path, then in sources):
            return made
    made = make()
    with suppress(OSError, ValueError, TypeError):  # It is only a cache.
        _save(file, made)
    return made


def _save(file: Path, made: list[Any]) -> None:
    names = (n for n in list(sys.modules) if n == "sqlalchemy" or n.startswith("everwas."))
    paths = filter(None, (getattr(sys.modules[name], "__file__", None) for name in names))
    sources = [(path, _changed_ns(path)) for path in paths]
    # A module that has changed since the start may not be the one that was loaded.
    if json.loads(json.dumps(made)) != made or max(then for _, then in sources) > _STARTED_NS:
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    if len(others := list(file.parent.iterdir())) >= _MOST_FILES:
        for other in others:
            other.unlink(missing_ok=True)
    draft = file.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps([made, sources]))
    draft.replace(file)


@cache
def _changed_ns(path: str) -> int:
    # An installer may set the time of modification, but not this one.
    return os.stat(path).st_ctime_ns  # noqa: PTH116  # Making the `Path` would take longer.


def _spelled(key: object) -> str:
    """As `repr`, but the same in every process."""
    if isinstance(key, frozenset):
        return f"{{{', '.join(sorted(map(_spelled, key)))}}}"
    return f"({', '.join(map(_spelled, key))})" if isinstance(key, tuple) else repr(key)
