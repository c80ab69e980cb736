"""Building blocks for the reads that are composed with SQLAlchemy Core.

Each such read is a chain of lateral subqueries, each of which is written for one index. These
helpers keep Postgres to that plan.

Importing SQLAlchemy takes about half a second, which a write should not pay. So this module, and
the `statements` modules that use it, are imported only through `Composed`, on first use.
"""

from typing import Any

from sqlalchemy import (
    ColumnElement,
    FromClause,
    Integer,
    Select,
    bindparam,
    func,
    literal_column,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import ARRAY

Expression = ColumnElement[Any]
Query = Select[Any]

SCOPE = bindparam("scope", type_=Integer)


def constant(value: float | str) -> Expression:
    """Write one of the program's own constants into the SQL. Never pass a user's value.

    SQLAlchemy would make it a parameter, whose value a generic plan cannot take into account.
    """
    return literal_column(repr(value))


def array_parameter(name: str, item_type: Any) -> Expression:
    return bindparam(name, type_=ARRAY(item_type))


def query(*columns: Any) -> Query:
    """Start a `SELECT` in which a table of an enclosing statement means that statement's row.

    A table that the `SELECT` is to read for itself must therefore be a new alias.
    """
    statement: Any = select(*columns)  # The types of its columns are not tracked.
    return statement.correlate_except(None)


def fenced(subquery: Query) -> Query:
    """Add `OFFSET 0`, which stops Postgres from merging a subquery into the statement around it."""
    return subquery.offset(constant(0))


def first(subquery: Query) -> Query:
    """Add `LIMIT 1`, which is a fence too."""
    return subquery.limit(constant(1))


def unnest(**arrays: Expression) -> FromClause:
    """Make a table whose columns are these arrays."""
    return func.unnest(*arrays.values()).table_valued(*arrays).render_derived()


def chain(outer: FromClause, *laterals: FromClause) -> FromClause:
    """Join subqueries so that each one runs for every row of those before it."""
    for lateral in laterals:
        outer = outer.join(lateral, true())
    return outer
