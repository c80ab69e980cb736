"""Tell from its content which kind of store or chat export a path or URL holds."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from ...ledger.base.urls import shown_path
from ...ledger.base.validation import check_path
from ...ledger.errors import InvalidInput
from ...projections.git.format.chain_files import MANIFEST
from .chats import conversations as chats
from .chats.formats import APPS, is_message_row, kind_of
from .files.archives import exported_rows
from .files.history import names_a_claim
from .files.json_rows import array_of, json_rows, looks_like_json
from .files.sqlite import columns, is_sqlite
from .files.text import open_text
from .model import EarlierImports, Note, Store, StoreContents
from .stores import diffmem, graph_databases, graphiti, langgraph, mcp_memory, mem0, temporalmem
from .stores.postgres import tables_at

# Each call reads a file from its start, and yields every row after its place in the file.
Rows = Callable[[], Iterator[tuple[str, Any]]]

_ROWS_TRIED = 20
_QDRANT_FILES = ("collection/*/storage.sqlite", "*/collection/*/storage.sqlite")


def recognise(
    source: Any, history: Any = None, table: str | None = None, encoding: str | None = None
) -> Store | None:
    """Return an importer for the store at `source`, or None if `source` must be a history file.

    Args:
        source: A file, a folder, or the URL of a Postgres or Neo4j server.
        history: The path of mem0's history database, if `source` holds mem0's memories.
        table: The table of mem0 or of LangGraph's store, if `source` is a Postgres URL.
        encoding: The encoding of a text file that has no byte order mark. The default is UTF-8.
    """
    history_path = None if history is None else check_path(history)
    if history_path and not _is_mem0_history(history_path):
        raise InvalidInput(f"history: {shown_path(history_path)} is not mem0's history database")
    scheme = (
        source.partition("://")[0].partition("+")[0]
        if "://" in str(source) and isinstance(source, str)
        else None
    )
    if scheme in ("postgres", "postgresql"):
        return _detect_table(source, table, history_path)
    if scheme in ("bolt", "neo4j"):
        found = graphiti.store(partial(graph_databases.neo4j, source))
    elif scheme:
        raise InvalidInput("a URL to import from starts with bolt://, neo4j:// or postgresql://")
    else:
        path = check_path(source)
        try:
            path.stat()
            found = (_detect_folder if path.is_dir() else _detect_file)(
                path, history_path, encoding
            )
        except OSError as error:
            raise InvalidInput(f"cannot read {shown_path(path)}: {error.strerror}") from None
    if table or (history_path and not (found and found.name == "mem0")):
        raise InvalidInput("history is only for mem0's memories, and table only for Postgres")
    return found


def _detect_table(url: str, name: str | None, history_path: Path | None) -> Store:
    """Recognise the table called `name`, or else the only one of mem0's, or else of LangGraph's."""
    tables = tables_at(url, name)
    of_mem0 = [t for t in tables if t.has(*mem0.COLUMNS) and (name or mem0.is_collection(t.name))]
    of_langgraph = [t for t in tables if t.has(*langgraph.COLUMNS) and not history_path]
    if len(of_mem0 or of_langgraph) != 1:
        listed = ", ".join(map(repr, of_mem0 + of_langgraph)) or "none"
        raise InvalidInput(
            f"table: name the one that is mem0's or LangGraph's; that server has {listed}"
        )
    if not of_mem0:
        return langgraph.store(of_langgraph[0])
    left = [
        Note(f"{t!r} is LangGraph's store; name it as the table to import it") for t in of_langgraph
    ]
    return mem0.store(lambda: chain(mem0.in_pgvector(of_mem0[0]), left), history_path)


def _is_mem0_history(path: Path) -> bool:
    return {"memory_id", "old_memory", "new_memory", "event"} <= columns(path, "history")


def _detect_folder(folder: Path, history_path: Path | None, encoding: str | None) -> Store:
    """Recognise a folder: mem0's Qdrant store, a chat export, or a Git repository of Markdown."""
    points = [file for pattern in _QDRANT_FILES for file in sorted(folder.glob(pattern))]
    if points := [file for file in points if mem0.is_collection(file.parent.name)]:
        history_path = history_path or next(
            filter(_is_mem0_history, sorted(folder.iterdir())), None
        )
        return mem0.store(partial(mem0.in_qdrant, points), history_path)
    if (folder / MANIFEST).exists():
        raise InvalidInput(f"{folder} is an everwas export; use clone")
    if (folder / ".git").exists() and not any(folder.glob("conversations*.json")):
        return diffmem.store(folder)
    if found := _detect_chat_export(folder, encoding):
        return found
    if (folder / ".git").exists():
        return diffmem.store(folder)
    if history := next(filter(_is_mem0_history, sorted(folder.iterdir())), None):
        raise _history_alone_error(history)
    raise InvalidInput(
        f"{folder} holds no store of mem0's, export of conversations or Git repository"
    )


def _detect_file(path: Path, history_path: Path | None, encoding: str | None) -> Store | None:
    """Recognise a file: a SQLite or Kuzu database, a zipped chat export, or known JSON."""
    # A pipe can be read only once, so it is left unread and taken for a history file.
    if not path.is_file():
        return None
    if is_sqlite(path):
        if columns(path, "memories") >= temporalmem.COLUMNS:
            return temporalmem.store(path)
        if _is_mem0_history(path):
            raise _history_alone_error(path)
        raise InvalidInput(f"{path} is a SQLite file, but neither mem0's nor temporalmemai's")
    if graph_databases.is_kuzu(path):
        return graphiti.store(partial(graph_databases.kuzu, path))
    if zipfile.is_zipfile(path) and (found := _detect_chat_export(path, encoding)):
        return found
    with open_text(path, encoding, None) as (beginning, _):
        if not looks_like_json(beginning):
            return None
    return _detect_json(path.name, partial(_rows, path, encoding), history_path)


def _detect_chat_export(path: Path, encoding: str | None) -> Store | None:
    """Recognise a chat app's export, or return None if it has no file of conversations."""
    unread: set[str] = set()
    rows = partial(exported_rows, path, encoding, unread)
    with closing(row for row in rows()) as reading:
        if next(reading, None) is None:
            return None
    if not (found := _detect_json(path.name, rows, None)):
        raise InvalidInput(f"{path} has no conversations in a known format")

    def read(earlier: EarlierImports) -> StoreContents:
        yield from found.read(earlier)
        for where in sorted(unread):
            yield Note(f"{where} was not looked into; if it has conversations, import it by itself")

    return replace(found, read=read)


def _detect_json(name: str, rows: Rows, history_path: Path | None) -> Store | None:
    """Recognise JSON by its first rows, passing over rows of no known kind, such as a null."""

    def values() -> Iterator[Any]:
        return (row for _, row in rows())

    def unwrapped() -> Iterator[Any]:
        return (each for row in values() for each in _wrapped_chats(row) or [row])

    with closing(row for _, row in rows()) as reading:
        for row in islice(reading, _ROWS_TRIED):
            fields: dict[str, Any] = row if isinstance(row, dict) else {}
            of_graph = fields.keys() & {"entityType", "relationType"}
            if of_graph and fields.get("type") in ("entity", "relation"):
                return mcp_memory.store(rows)
            listed = mem0.listed_in(fields) or [row]
            if isinstance(fields.get("results"), list) or any(map(_is_memory, listed)):
                return mem0.store(lambda: mem0.in_export(values()), history_path)
            if is_message_row(row):
                return chats.store(str(kind_of([row])), name, partial(_group_messages, rows))
            if kind := next(filter(None, map(kind_of, _wrapped_chats(row) or [row])), None):
                return chats.store(kind, name, unwrapped)
            if any(map(names_a_claim, fields)):
                break
    return None


def _is_memory(row: object) -> bool:
    return isinstance(row, dict) and {"id", "memory"} <= row.keys()


def _wrapped_chats(row: object) -> list[Any] | None:
    """Return the conversations in all lists of a wrapper like `{"data": [...]}`, or else None."""
    if isinstance(row, dict) and kind_of(row) not in APPS and not any(map(names_a_claim, row)):
        lists = (value for value in row.values() if isinstance(value, list))
        of_chats = (each for each in lists if any(map(kind_of, each[:_ROWS_TRIED])))
        return [chat for each in of_chats for chat in each] or None
    return None


def _group_messages(rows: Rows) -> Iterator[list[Any]]:
    """Group a file of single messages into conversations, one for each top-level array."""
    for _, own in groupby(rows(), key=lambda row: array_of(row[0])):
        yield [message for _, message in own]


def _rows(path: Path, encoding: str | None) -> Iterator[tuple[str, Any]]:
    with open_text(path, encoding, None) as (_, file):
        yield from json_rows(file, several_arrays=True)


def _history_alone_error(history: Path) -> InvalidInput:
    """Build the error for mem0's history database given without its memories."""
    return InvalidInput(
        f"{history} is mem0's history, which does not say whose each memory is; import its Qdrant "
        "folder (by default /tmp/qdrant), its Postgres or a get_all export, with this as --history"
    )
