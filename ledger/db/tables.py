"""The whole schema as SQLAlchemy tables, as it stands after the newest migration.

The migrations create the schema, and a test checks that they give exactly what is declared here.
Functions and triggers are only in the migrations. docs/storage.md describes the columns.

Run statements that are built from these tables with `Session.execute`. Values go to the driver and
come back as they do for plain SQL: ids and digests as hex, and times in UTC.

Importing SQLAlchemy takes about half a second. A module that is loaded by `import everwas`, by a
write or by `everwas log` must therefore import this one inside a function.
"""

from typing import Any

from pgvector.sqlalchemy import HALFVEC
from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    ColumnElement,
    DateTime,
    Double,
    ForeignKeyConstraint,
    Identity,
    Index,
    Integer,
    MetaData,
    PrimaryKeyConstraint,
    Sequence,
    SmallInteger,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    Uuid,
    func,
    literal_column,
    text,
    type_coerce,
)
from sqlalchemy.dialects.postgresql import ARRAY, BYTEA, ENUM, INT8RANGE, JSONB, TSTZMULTIRANGE

metadata = MetaData(schema="everwas")
clock = func.everwas.clock(type_=DateTime(timezone=True))  # The ledger's only clock.


class HexBytes(TypeDecorator[str]):
    """A `bytea` column whose values are hex strings in Python."""

    impl = BYTEA
    cache_ok = True

    def bind_expression(self, bindparam: Any) -> ColumnElement[str]:
        return func.decode(type_coerce(bindparam, Text), literal_column("'hex'"))


def _enum(name: str, values: str) -> ENUM:
    return ENUM(*values.split(), name=name, schema="everwas", metadata=metadata)


_ID = Uuid(as_uuid=False)
_TIME = DateTime(timezone=True)
_NAME = Text(collation="C")  # Compared byte by byte, whatever the database's locale is.
_FACT_KEY = text("everwas.fact_key(fact)")
_OP = _enum("op", "remember supersede correct end retract restate alias")
_KIND = _enum("kind", "asserted reconfirmed retracted superseded")
_CAUSE = _enum("cause", "remember supersede correct end retract late_arrival revert")
_CLOSING = _enum("closing", "merged discarded")
_ENDING = _enum("ending", "expired ended superseded retracted")


def _required(name: str, kind: Any, *options: Any, default: str | None = None) -> Column[Any]:
    """A `NOT NULL` column. `default` is SQL."""
    server_default = None if default is None else text(default)
    column = Column(name, kind, *options, nullable=False, server_default=server_default)
    # SQLAlchemy would otherwise number any primary key that is a single integer.
    column.autoincrement = column.identity is not None
    return column


def _index(name: str, *columns: Any, where: str) -> Index:
    """A partial index. The top of `0001_tables.sql` says why secondary indexes are partial."""
    return Index(name, *columns, postgresql_where=text(where))


def _table(name: str, *parts: Any, key: str, **key_options: Any) -> Table:
    """A table whose primary key is the columns named in `key`."""
    return Table(name, metadata, *parts, PrimaryKeyConstraint(*key.split(), **key_options))


# Heads, tokens and leases -------------------------------------------------------------------------

# One row for each scope. A writer locks its scope by updating this row.
scopes = _table(
    "scopes",
    _required("scope", Integer),
    _required("name", _NAME),
    _required("read_through", _TIME, default="'-infinity'"),
    _required("turn", BigInteger, default="0"),
    _required("has_links", Boolean, default="false"),
    _required("has_blocks", Boolean, default="false"),
    Column("reads_since", _TIME),
    Index("scopes_by_name", "name"),
    key="scope",
)

# Leads from a scope's name or id to its number. On a cluster, it stays on the coordinator.
directory = _table(
    "directory",
    _required("name", _NAME),
    _required("scope", Integer, Identity(always=True)),
    Column("id", _ID),
    UniqueConstraint("scope"),
    Index("directory_by_id", "id", unique=True, postgresql_where=text("id IS NOT NULL")),
    key="name",
)

# One row, which holds `read_through` for all the scopes that do not exist yet.
unborn_scopes = _table(
    "unborn_scopes",
    _required("only_row", Boolean, default="true"),
    _required("read_through", _TIME),
    CheckConstraint("only_row"),
    key="only_row",
)

# The hashes that dropped scopes had.
dropped_commits = _table(
    "dropped_commits",
    _required("hash", HexBytes),
    _required("dropped_at", _TIME),
    _required("dropped_by", Text),
    _required("former_scope", Integer, default="0"),
    key="hash dropped_at former_scope",
)

# Each branch's ancestry and newest commit.
branches = _table(
    "branches",
    _required("scope", Integer),
    _required("branch", Integer),
    _required("name", _NAME),
    Column("parent", Integer),
    _required("forked_at", BigInteger, default="0"),
    _required("ancestors", ARRAY(Integer), default="'{}'"),
    _required("forks", ARRAY(BigInteger), default="'{}'"),
    Column("created_by", Text),
    Column("created_at", _TIME),
    _required("head", BigInteger, default="0"),
    Column("hash", HexBytes),
    _required("recorded_at", _TIME, default="'-infinity'"),
    _required("has_reverts", Boolean, default="false"),
    Column("closed", _CLOSING),
    Column("vocabulary", _ID),
    _required("set_aside", ARRAY(INT8RANGE), default="'{}'"),
    ForeignKeyConstraint(["scope"], ["scopes.scope"]),
    UniqueConstraint("scope", "name"),
    ForeignKeyConstraint(
        ["scope", "parent"],
        ["branches.scope", "branches.branch"],
        deferrable=True,
        initially="DEFERRED",
    ),
    key="scope branch",
)

# Names for commits.
tags = _table(
    "tags",
    _required("scope", Integer),
    _required("name", _NAME),
    _required("branch", Integer),
    _required("seq", BigInteger),
    Column("hash", HexBytes),
    _required("created_by", Text),
    _required("created_at", _TIME),
    ForeignKeyConstraint(["scope", "branch"], ["branches.scope", "branches.branch"]),
    key="scope name",
)

# Access tokens, of which only the SHA-256 is kept.
tokens = _table(
    "tokens",
    _required("id", _NAME),
    _required("digest", HexBytes),
    _required("actor", Text),
    _required("scopes", ARRAY(Text)),
    _required("rights", Text),
    _required("created_at", _TIME),
    Column("revoked_at", _TIME),
    CheckConstraint("rights IN ('read', 'propose', 'write', 'admin')"),
    key="id",
)

# The declarations that each new scope gets if its name fits the pattern.
standing_declarations = _table(
    "standing_declarations",
    _required("pattern", _NAME),
    _required("name_key", _ID),
    _required("predicate", Text),
    _required("actor", Text),
    _required("declared_at", _TIME),
    key="pattern name_key",
)

# The named locks that agents hold.
leases = _table(
    "leases",
    _required("scope_name", _NAME),
    _required("name", _NAME),
    _required("token", BigInteger),
    _required("actor", Text),
    _required("process", Text),
    _required("acquired_at", _TIME),
    _required("expires_at", _TIME),
    _required("detached", Boolean, default="false"),
    Index("leases_by_name", "scope_name", text("hashtextextended(name, 0)"), unique=True),
    key="token",
)


# Lineage ------------------------------------------------------------------------------------------

# The slots that have a write which names a premise.
links = _table(
    "links",
    _required("scope", Integer),
    _required("slot", _ID),
    _required("premise", _ID),
    _index("links_by_premise", "premise", where="premise IS NOT NULL"),
    key="scope slot premise",
)

# What each call in a run has read, in each scope.
reads = _table(
    "reads",
    _required("scope", Integer),
    _required("at", _TIME),
    _required("id", _ID),
    _required("run", _NAME),
    _required("actor", Text),
    _required("may_write", Boolean),
    _required("branch", Integer),
    _required("call", Text),
    Column("asked", Text),
    _required("seq", BigInteger),
    _required("valid_at", _TIME),
    _required("facts", ARRAY(_ID)),
    _required("inactive", ARRAY(_ID)),
    Column("trace_id", _ID),
    _index("reads_by_run", "run", "at", "id", where="run IS NOT NULL"),
    key="scope at id",
)

# The same, by fact. A trigger keeps it.
shown = _table(
    "shown",
    _required("scope", Integer),
    _required("fact", _ID),
    _required("run", _NAME),
    _required("at", _TIME),
    _required("id", _ID),
    key="scope fact run at id",
)


# The log ------------------------------------------------------------------------------------------

# The hash-chained commits of each branch.
commits = _table(
    "commits",
    _required("scope", Integer),
    _required("branch", Integer),
    _required("seq", BigInteger),
    _required("recorded_at", _TIME),
    Column("imported_at", _TIME),
    _required("format", SmallInteger),
    _required("hash", HexBytes),
    Column("parent", HexBytes),
    _required("actor", Text),
    Column("step", _NAME),
    Column("message", HexBytes),
    Column("source", HexBytes),
    Column("basis", HexBytes),
    Column("reverts", ARRAY(BigInteger, dimensions=2)),
    Column("drops", ARRAY(BigInteger, dimensions=2)),
    Column("merges", Text),
    Column("reverters", ARRAY(Text)),
    Column("closes", _CLOSING),
    Column("erases", ARRAY(HexBytes)),
    _index(
        "commits_that_undo",
        "scope",
        "branch",
        text("recorded_at DESC"),
        text("seq DESC"),
        where="reverts IS NOT NULL OR drops IS NOT NULL",
    ),
    _index("commits_that_erase", "scope", "recorded_at", where="erases IS NOT NULL"),
    _index(
        "commits_by_time", "scope", "branch", "recorded_at", "seq", where="recorded_at IS NOT NULL"
    ),
    _index(
        "commits_by_hash",
        "scope",
        "branch",
        text("(seq / 1024)"),
        text("substr(hash, 1, 2)"),
        where="hash IS NOT NULL",
    ),
    _index(
        "commits_by_step", "scope", "branch", "step", "recorded_at", "seq", where="step IS NOT NULL"
    ),
    key="scope branch seq",
)

# What each commit was asked to do.
writes = _table(
    "writes",
    _required("scope", Integer),
    _required("branch", Integer),
    _required("seq", BigInteger),
    _required("n", Integer),
    _required("op", _OP),
    _required("said_at", _TIME),
    Column("valid_from", _TIME),
    Column("valid_to", _TIME),
    _required("slot", _ID),
    _required("fact", _ID),
    Column("old", _ID),
    Column("old_slot", _ID),
    _required("whole_slot", Boolean),
    _required("exclusive", Boolean),
    _required("claim", HexBytes),
    Column("wording", HexBytes),
    _required("actor", Text),
    Column("message", HexBytes),
    Column("source", HexBytes),
    Column("basis", HexBytes),
    Column("made_at", _TIME),
    Column("step", _NAME),
    _required("lapses", Boolean, default="false"),
    Column("as_said", HexBytes),
    Column("confined_to", _ID),
    Column("restates", ARRAY(BigInteger)),
    Column("replaces", ARRAY(_ID)),
    Column("derived_from", ARRAY(Text)),
    Column("run", _NAME),
    Column("shown_until", _TIME),
    _required("echo", Boolean, default="false"),
    _required("blocks", Boolean, default="false"),
    Column("former_ids", ARRAY(_ID)),
    _index("writes_respelled", "scope", "branch", "said_at", where="former_ids IS NOT NULL"),
    _index("writes_by_run", "run", "shown_until", where="shown_until IS NOT NULL"),
    _index("writes_that_block", "scope", "branch", "fact", "valid_from", where="blocks"),
    _index("writes_by_making", "scope", "branch", "made_at", where="made_at IS NOT NULL"),
    _index("writes_by_step", "scope", "branch", "step", "made_at", where="step IS NOT NULL"),
    _index("writes_drawn_from", "scope", "branch", "source", "said_at", where="basis IS NOT NULL"),
    _index("writes_that_alias", "scope", "branch", "old", where="whole_slot AND old IS NOT NULL"),
    _index("writes_restated", "scope", "branch", "old", "restates", where="restates IS NOT NULL"),
    _index("writes_by_fact", "scope", "branch", _FACT_KEY, "said_at", where="fact IS NOT NULL"),
    _index("writes_by_slot", "scope", "branch", "slot", "said_at", where="slot IS NOT NULL"),
    _index(
        "writes_by_old_slot", "scope", "branch", "old_slot", "said_at", where="old_slot IS NOT NULL"
    ),
    _index(
        "writes_that_link",
        "scope",
        "branch",
        "slot",
        "old",
        where="slot IS NOT NULL AND old_slot IS NOT NULL",
    ),
    key="scope branch seq n",
)

# What the rules made of each write.
events = _table(
    "events",
    _required("scope", Integer),
    _required("branch", Integer),
    _required("seq", BigInteger),
    _required("n", Integer),
    Column("write", Integer),
    _required("kind", _KIND),
    _required("cause", _CAUSE),
    Column("ending", _ENDING),
    _required("slot", _ID),
    _required("fact", _ID),
    Column("by", _ID),
    _required("spans", TSTZMULTIRANGE),
    Column("wording", HexBytes),
    _index(
        "events_by_fact",
        "scope",
        "branch",
        _FACT_KEY,
        "seq",
        text("write NULLS FIRST"),
        "n",
        where="fact IS NOT NULL",
    ),
    key="scope branch seq n",
)


# Content ------------------------------------------------------------------------------------------

# The subject, predicate and value of each fact.
claims = _table(
    "claims",
    _required("scope", Integer),
    _required("fact", _ID),
    _required("slot", _ID),
    _required("subject_key", _ID),
    _required("predicate_key", _ID),
    _required("value_key", _ID),
    _required("digest", HexBytes),
    _required("salt", HexBytes),
    _required("body", Text),
    _index(
        "claims_by_keys",
        "scope",
        "subject_key",
        "predicate_key",
        "value_key",
        where="subject_key IS NOT NULL",
    ),
    _index(
        "claims_by_mem0_id",
        "predicate_key",
        "scope",
        where="subject_key = '4a87f567-8625-5c93-8768-d867ebe1f65d'::uuid",
    ),
    key="scope fact",
)

# Duplicate ids: slots that two databases created for the same subject and predicate.
twins = _table(
    "twins",
    _required("scope", Integer),
    _required("subject_key", _ID),
    _required("predicate_key", _ID),
    _required("slots", ARRAY(_ID)),
    key="scope subject_key predicate_key",
)

# Wordings, sources and messages, by digest.
contents = _table(
    "contents",
    _required("scope", Integer),
    _required("digest", HexBytes),
    _required("salt", HexBytes),
    _required("body", Text),
    key="scope digest",
)

# Idempotency keys.
requests = _table(
    "requests",
    _required("scope", Integer),
    _required("branch", Integer),
    _required("key", _NAME),
    _required("seq", BigInteger),
    Column("fingerprint", HexBytes),
    _index("requests_off_main", "scope", "key", where="branch > 0"),
    _index("requests_by_seq", "scope", "branch", "seq", where="seq >= 0"),
    key="scope branch key",
)

# The ids and digests of erased content.
erased = _table(
    "erased",
    _required("scope", Integer),
    _required("id", HexBytes),
    key="scope id",
)

# The holds that are in force in this database.
holds = _table(
    "holds",
    _required("scope", Integer),
    _required("name", _NAME),
    _required("seq", BigInteger),
    _required("hash", HexBytes),
    _required("actor", Text),
    _required("placed_at", _TIME),
    Column("message", HexBytes),
    key="scope name",
)

# Each scope's retention policy, with its ages in seconds.
retention = _table(
    "retention",
    _required("scope", Integer),
    *(Column(age, Double) for age in ("sources", "ended", "facts", "reads")),
    _required("actor", Text),
    _required("set_at", _TIME),
    _required("due_at", _TIME, default="'-infinity'"),
    Column("applied_at", _TIME),
    Column("error", Text),
    _index("retention_by_due", "due_at", where="due_at IS NOT NULL"),
    key="scope",
)


# The write model ----------------------------------------------------------------------------------

# The latest time at which something was said in each slot.
tip_slots = _table(
    "tip_slots",
    _required("scope", Integer),
    _required("branch", Integer),
    _required("slot", _ID),
    _required("said_at", _TIME),
    key="scope branch slot",
)

# The current state of each fact.
tip_facts = _table(
    "tip_facts",
    _required("scope", Integer),
    _required("branch", Integer),
    _required("fact_key", _ID),
    _required("exclusive", Boolean),
    _required("corrected", Boolean),
    Column("ending", _ENDING),
    Column("wording", HexBytes),
    Column("worded_at", JSONB),
    key="scope branch fact_key",
)

# The current periods of each fact.
tip_periods = _table(
    "tip_periods",
    _required("scope", Integer),
    _required("branch", Integer),
    _required("slot", _ID),
    _required("fact_key", _ID),
    _required("plan_until", _TIME),
    _required("valid_from", _TIME),
    _required("valid_to", _TIME),
    _index("tip_periods_by_slot", "scope", "branch", "slot", "valid_to", where="slot IS NOT NULL"),
    key="scope branch fact_key valid_to plan_until",
)


# Projections and background jobs ------------------------------------------------------------------

# Each copy of a projection, and how far it has come.
build_numbers = Sequence("build_numbers", data_type=Integer, metadata=metadata)
builds = _table(
    "builds",
    _required("scope", Integer),
    _required("branch", Integer),
    _required("build", Integer, default="nextval('everwas.build_numbers'::regclass)"),
    _required("projection", Text),
    _required("variant", Text),
    _required("serving", Boolean),
    Column("replay", Text),
    _required("checkpoint", BigInteger, default="0"),
    _required("items", BigInteger, default="0"),
    Column("dimensions", Integer),
    _required("own_table", Boolean, default="false"),
    _required("refused", JSONB, default="'{}'"),
    Column("stale_from", Integer),
    UniqueConstraint("scope", "branch", "projection", "variant", "serving"),
    _index("builds_of_vectors", "build", where="dimensions IS NOT NULL"),
    key="scope build",
)

# Projection jobs that are running or have failed.
jobs = _table(
    "jobs",
    _required("scope", Integer),
    _required("projection", Text),
    _required("attempts", Integer),
    Column("error", Text),
    _required("retry_at", _TIME),
    key="scope projection",
)

# Sources that are to be turned into facts, or have been.
extractions = _table(
    "extractions",
    _required("scope", Integer),
    _required("branch", Integer),
    _required("seq", BigInteger),
    _required("state", Text),
    Column("model", Text),
    _required("attempts", Integer, default="0"),
    Column("error", Text),
    _required("retry_at", _TIME),
    Column("result", BigInteger),
    CheckConstraint("state IN ('pending', 'failed', 'cancelled', 'erased', 'done')"),
    _index("extractions_left", "scope", "retry_at", where="state IN ('pending', 'failed')"),
    key="scope branch seq",
)

# The Git remote to which each scope is mirrored.
mirrors = _table(
    "mirrors",
    _required("scope", Integer),
    _required("target", Text),
    _required("checkpoint", BigInteger, default="0"),
    Column("mirrored_at", _TIME),
    _required("rest_until", _TIME, default="'-infinity'"),
    key="scope",
)

# A fact's wording and ending, from commit `seq` until its next row.
state_facts = _table(
    "state_facts",
    _required("scope", Integer),
    _required("build", Integer),
    _required("fact", _ID),
    _required("seq", BigInteger),
    Column("ending", _ENDING),
    Column("wording", HexBytes),
    Column("sort_key", HexBytes),
    _index("state_facts_in_order", "scope", "build", "sort_key", where="sort_key IS NOT NULL"),
    key="scope build fact seq",
)

# When each fact was valid, and between which commits that was believed.
state_periods = _table(
    "state_periods",
    _required("scope", Integer),
    _required("build", Integer),
    _required("slot", _ID),
    _required("fact", _ID),
    _required("known_from", BigInteger),
    _required("known_to", BigInteger),
    _required("valid_from", _TIME),
    _required("valid_to", _TIME),
    _index(
        "state_periods_by_slot",
        "scope",
        "build",
        "slot",
        "known_to",
        "valid_to",
        where="slot IS NOT NULL",
    ),
    key="scope build fact known_to valid_to",
)

# One searchable wording of one fact.
documents = _table(
    "documents",
    _required("scope", Integer),
    _required("build", Integer),
    _required("doc", Integer),
    _required("seq", BigInteger),
    _required("total_length", BigInteger),
    _required("length", Integer),
    _required("fact", _ID),
    Column("wording", HexBytes),
    Column("subject", Text),
    Column("type", Text),
    Column("confidence", Double),
    Column("conversation", Text),
    _required("asks", Boolean),
    _required("erased", Boolean),
    _required("cues", SmallInteger, default="0"),
    Column("said_at", _TIME),
    Column("write", Integer),
    Column("source", _ID),
    _required("said_once", Boolean, default="false"),
    Column("terms", HexBytes),
    _index("documents_by_fact", "scope", "build", "fact", "seq", where="fact IS NOT NULL"),
    _index("documents_by_time", "scope", "build", "said_at", where="said_at IS NOT NULL"),
    key="scope build doc",
)

# The inverted index for keyword search. A row is a block of one term's postings.
postings = _table(
    "postings",
    _required("scope", Integer),
    _required("build", Integer),
    _required("doc", Integer),
    _required("count", Integer),
    _required("length", Integer),
    _required("term", _NAME),
    _required("later", HexBytes, default="'\\x'"),
    key="scope build term doc",
    postgresql_include=["count", "length"],
)

# The writes that confirmed each fact, for ranking, but for those that its documents have.
confirmations = _table(
    "confirmations",
    _required("scope", Integer),
    _required("build", Integer),
    _required("fact", _ID),
    _required("source", _ID),
    _required("seq", BigInteger),
    _required("write", Integer),
    _required("said_at", _TIME),
    _index("confirmations_by_time", "scope", "build", "said_at", where="said_at IS NOT NULL"),
    key="scope build fact seq write",
)

# Embeddings. A large build has a table of its own, `vectors_of_BUILD`, with these columns.
vectors = _table(
    "vectors",
    _required("scope", Integer),
    _required("build", Integer),
    _required("doc", Integer),
    _required("embedding", HALFVEC),
    _required("passage", Integer, default="0"),
    key="scope build doc passage",
)
