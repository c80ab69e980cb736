"""Telling what a path or URL holds, from its content."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from ...ledger.errors import InvalidInput
from ...ledger.values import check_path
from ...projections.git.chain import MANIFEST
from ..urls import shown_path
from . import chats, diffmem, graphiti, graphs, mcp_memory, mem0, temporalmem
from .entries import Store
from .json_rows import json_rows
from .sqlite import columns, is_sqlite
from .text import open_text

Rows = Callable[[], Iterator[tuple[str, Any]]]

_CONVERSATIONS = re.compile(r"(?:.*/)?conversations(?:-\d+)?\.json")
_QDRANT = ("collection/*/storage.sqlite", "*/collection/*/storage.sqlite")


def recognise(source: Any, history: Any = None, table: str | None = None) -> Store | None:
    """The store at `source`, or None for a file that can only be a history file."""
    edits = None if history is None else check_path(history)
    if edits and not _is_history(edits):
        raise InvalidInput(f"history: {shown_path(edits)} is not mem0's history database")
    scheme = (
        source.partition("://")[0].partition("+")[0]
        if "://" in str(source) and isinstance(source, str)
        else None
    )
    if scheme in ("postgres", "postgresql"):
        return mem0.store(partial(mem0.in_pgvector, source, table), edits)
    if scheme in ("bolt", "neo4j"):
        found = graphiti.store(partial(graphs.neo4j, source))
    elif scheme:
        raise InvalidInput("a URL to import from starts with bolt://, neo4j:// or postgresql://")
    else:
        path = check_path(source)
        try:
            path.stat()
            found = _in_folder(path, edits) if path.is_dir() else _in_file(path, edits)
        except OSError as error:
            raise InvalidInput(f"cannot read {shown_path(path)}: {error.strerror}") from None
    if table or (edits and not (found and found.name == "mem0")):
        raise InvalidInput("history is only for mem0's memories, and table only for its Postgres")
    return found


def _is_history(path: Path) -> bool:
    return {"memory_id", "old_memory", "new_memory", "event"} <= columns(path, "history")


def _in_folder(folder: Path, edits: Path | None) -> Store:
    points = [file for pattern in _QDRANT for file in sorted(folder.glob(pattern))]
    if points := [file for file in points if mem0.is_collection(file.parent.name)]:
        edits = edits or next(filter(_is_history, sorted(folder.iterdir())), None)
        return mem0.store(partial(mem0.in_qdrant, points), edits)
    if files := [file for file in sorted(folder.iterdir()) if _CONVERSATIONS.fullmatch(file.name)]:
        return _required(folder, lambda: (row for file in files for row in _rows(file)))
    if (folder / MANIFEST).exists():
        raise InvalidInput(f"{folder} is an everwas export; use clone")
    if (folder / ".git").exists():
        return diffmem.store(folder)
    if history := next(filter(_is_history, sorted(folder.iterdir())), None):
        raise _no_owners(history)
    raise InvalidInput(
        f"{folder} holds no store of mem0's, export of conversations or Git repository"
    )


def _in_file(path: Path, edits: Path | None) -> Store | None:
    if not path.is_file():  # A pipe can be read only once.
        return None
    if is_sqlite(path):
        if columns(path, "memories") >= temporalmem.COLUMNS:
            return temporalmem.store(path)
        if _is_history(path):
            raise _no_owners(path)
        raise InvalidInput(f"{path} is a SQLite file, but neither mem0's nor temporalmemai's")
    if graphs.is_kuzu(path):
        return graphiti.store(partial(graphs.kuzu, path))
    if zipfile.is_zipfile(path) and _zipped_names(path):
        return _required(path, partial(_zipped_rows, path))
    try:
        return _in_json(path.name, partial(_rows, path), edits)
    except InvalidInput:
        return None  # The reader of history files says what is wrong with it.


def _required(path: Path, rows: Rows) -> Store:
    if found := _in_json(path.name, rows, None):
        return found
    raise InvalidInput(f"{path} has no conversations in a known format")


def _in_json(name: str, rows: Rows, edits: Path | None) -> Store | None:
    with closing(row for _, row in rows()) as reading:
        first = next(reading, None)
    fields: dict[str, Any] = first if isinstance(first, dict) else {}

    def inside(key: str | None) -> Callable[[], Iterator[Any]]:
        def items() -> Iterator[Any]:
            for _, row in rows():
                listed = row.get(key) if key and isinstance(row, dict) else None
                yield from listed if isinstance(listed, list) else [row]

        return items

    if fields.get("type") in ("entity", "relation") and fields.keys() & {
        "entityType",
        "relationType",
    }:
        return mcp_memory.store(rows)
    if isinstance(fields.get("results"), list) or {"id", "memory"} <= fields.keys():
        return mem0.store(lambda: mem0.in_export(inside("results")()), edits)
    if {"role", "content"} <= fields.keys():
        return chats.store("openai", name, lambda: [list(inside(None)())])
    wrapped = fields.get("conversations")
    if isinstance(wrapped, list) and wrapped and (kind := chats.kind_of(wrapped[0])):
        return chats.store(kind, name, inside("conversations"))
    return chats.store(kind, name, inside(None)) if (kind := chats.kind_of(first)) else None


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    with open_text(path, None, None) as (_, file):
        yield from json_rows(file)


def _zipped_names(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return sorted(filter(_CONVERSATIONS.fullmatch, archive.namelist()))
    except zipfile.BadZipFile:
        return []


def _zipped_rows(path: Path) -> Iterator[tuple[str, Any]]:
    try:
        with zipfile.ZipFile(path) as archive:
            for name in _zipped_names(path):
                with io.TextIOWrapper(archive.open(name), "utf-8-sig", "surrogateescape") as file:
                    yield from json_rows(file)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InvalidInput(f"cannot read {path}: {error}") from error


def _no_owners(history: Path) -> InvalidInput:
    return InvalidInput(
        f"{history} is mem0's history, which does not say whose each memory is; import its Qdrant "
        "folder (by default /tmp/qdrant), its Postgres or a get_all export, with this as --history"
    )
