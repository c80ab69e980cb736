"""The rows that a backup holds beside the log, and how they are read out and put back.

This module loads SQLAlchemy, so import it inside a function (see `ledger/db/tables.py`).
"""

import json
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any

from sqlalchemy import Insert, Integer, Select, Text, bindparam, func, literal_column, select
from sqlalchemy.dialects.postgresql import JSONB, insert

from ..base.canonical_json import canonical
from ..db import tables
from ..db.session import Session, compile_statement
from ..store.log import PAGE

# These names are part of the backup's format. A column that a table gains is not backed up until
# it is listed here, and old backups will then give it NULL.
_COLUMNS = {
    "branches": "branch name parent forked_at ancestors forks created_by created_at",
    "tags": "name branch seq hash created_by created_at",
    "requests": "branch key seq fingerprint",
    "extractions": "branch seq state model attempts error retry_at result",
    "mirrors": "target",
    "reads": "at id run actor may_write branch call asked seq valid_at facts inactive trace_id",
    "holds": "name seq hash actor placed_at message",
    "retention": "sources ended facts reads actor set_at",
    "dropped_commits": "hash dropped_at dropped_by",
    "tokens": "id digest actor scopes rights created_at revoked_at",
    "standing_declarations": "pattern name_key predicate actor declared_at",
}


def read_rows(session: Session, name: str, scope: int | None) -> Iterator[list[dict[str, Any]]]:
    """Yield a table's rows as JSON objects, a page at a time. Some have no `scope`."""
    query, _ = compile_statement(_select_as_json(name))
    session.rows(f"DECLARE {name} NO SCROLL CURSOR FOR {query}", {"scope": scope})
    while rows := session.rows(f"FETCH {PAGE} FROM {name}"):
        yield [json.loads(row) for (row,) in rows]
    session.script(f"CLOSE {name}")


def insert_rows(session: Session, name: str, scope: int | None, rows: object) -> None:
    """Insert a page that `read_rows` gave, except for rows whose key is there already."""
    session.execute(_insert_from_json(name), {"scope": scope, "rows": canonical(rows)})


@cache
def _select_as_json(name: str) -> Select[Any]:
    table = getattr(tables, name)
    pairs = ((literal_column(f"'{each}'"), table.c[each]) for each in _COLUMNS[name].split())
    rows = select(func.jsonb_build_object(*chain.from_iterable(pairs)).cast(Text))
    return rows.where(table.c.scope == bindparam("scope")) if "scope" in table.c else rows


@cache
def _insert_from_json(name: str) -> Insert:
    columns, table = _COLUMNS[name].split(), getattr(tables, name)
    given = func.jsonb_populate_recordset(
        literal_column(f"NULL::{table.fullname}"), bindparam("rows", type_=JSONB)
    ).table_valued(*columns)
    rows = select(given)
    if "scope" in table.c:
        columns, rows = [*columns, "scope"], rows.add_columns(bindparam("scope", type_=Integer))
    return insert(table).from_select(columns, rows).on_conflict_do_nothing()
