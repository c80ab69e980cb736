"""The statements that find a search's candidates, composed with SQLAlchemy Core.

Such a statement walks down an order of documents, checking the filter, until it has `count` of
them. So a filter never shortens a result.

A statement is built once for each combination of arguments, and values come later, as parameters.
See `projections.sql` for why this module is imported late.
"""

from functools import cache, lru_cache
from typing import Any

from pgvector.sqlalchemy import HALFVEC, VECTOR
from sqlalchemy import (
    BigInteger,
    DateTime,
    Double,
    FromClause,
    Integer,
    SelectBase,
    Text,
    Uuid,
    any_,
    bindparam,
    case,
    cast,
    column,
    func,
    null,
    table,
    true,
    union_all,
)
from sqlalchemy.dialects.postgresql import BIT, INT8MULTIRANGE, TSTZMULTIRANGE

from ...ledger.db import tables
from ..sql import (
    SCOPE,
    Expression,
    Query,
    array_parameter,
    chain,
    constant,
    fenced,
    first,
    query,
    unnest,
)
from ..state.filters import Shape
from ..state.statements import passes
from ..state.view import Source
from .candidates import CandidateShape
from .postings import POSTING

# Each large build of vectors has its own table, so the statements on vectors have no fixed number.
_MOST_CACHED = 256
_MET_BY_A_FACT_THAT_HOLDS = {Shape(status, frozenset()) for status in ("active", "any")}

_BUILD = bindparam("build", type_=Integer)  # That of the keywords.
_KNOWN = bindparam("known", type_=Integer)  # The last document that was known at the point.
_DOCS = array_parameter("docs", Integer)
_AMONG = array_parameter("among", Integer)
_TERMS = array_parameter("terms", Text)
_COUNT = bindparam("count", type_=BigInteger)
_MOMENT = bindparam("moment", type_=DateTime(timezone=True))
_SAID = cast(bindparam("said", type_=Text), TSTZMULTIRANGE)
# The subquery has Postgres halve the query's vector once, and not for each row.
_VECTOR = query(cast(cast(bindparam("vector"), VECTOR()), HALFVEC())).scalar_subquery()


@lru_cache(_MOST_CACHED)
def best_by_cosine(shape: CandidateShape, table_name: str) -> Query:
    """Select the best candidates by comparing the query with every vector that may pass."""
    scores = _cosines(table_name)
    if "subject_key" in shape.filter.given:
        scores = scores.where(scores.selected_columns.doc == any_(_documents_of_subject()))
    elif shape.narrowed:
        scores = scores.where(scores.selected_columns.doc == any_(_AMONG))
    return _describe(shape, _best_first(scores))


@lru_cache(_MOST_CACHED)
def best_in_graph(shape: CandidateShape, table_name: str, dimensions: int) -> Query:
    """Select near candidates through the HNSW index of a build that has its own table."""
    row, indexed_type = _vector_table(table_name).c, HALFVEC(dimensions)
    distance = cast(row.embedding, indexed_type).op("<#>")(_VECTOR)  # The inner product, negated.
    near = query(row.doc, _cosine(row)).where(row.scope == SCOPE, row.doc <= _KNOWN)
    near = near.order_by(distance)
    return _describe(shape, near)


@lru_cache(_MOST_CACHED)
def cosine_of_documents(table_name: str) -> Query:
    """Select the number and the cosine of those of `docs` that have a vector."""
    scores = _cosines(table_name)
    return scores.where(scores.selected_columns.doc == any_(_DOCS))


@lru_cache(_MOST_CACHED)
def given_documents(shape: CandidateShape, table_name: str | None) -> Query:
    """Select the candidates among `docs`, in that order. With a table, the score is the cosine."""
    doc = unnest(doc=_DOCS).c.doc
    found = _describe(shape, query(doc, null().label("score")).where(doc <= _KNOWN))
    if table_name is None:
        return found
    *described, _ = found.selected_columns
    row = _vector_table(table_name).c
    nearest = query(func.max(_cosine(row))).where(_of_build(row), row.doc == described[0])
    return found.with_only_columns(*described, nearest.scalar_subquery())


@lru_cache(_MOST_CACHED)
def cosine_of_passages(table_name: str) -> Query:
    """Select the document, the number and the cosine of each passage of `docs`."""
    row = _vector_table(table_name).c
    return query(row.doc, row.passage, _cosine(row)).where(_is_known(row), row.doc == any_(_DOCS))


@lru_cache(_MOST_CACHED)
def cosine_with_document(table_name: str) -> Query:
    """Select each of `docs` with the cosine between it and `doc`, by their first passages."""
    one, row = (_vector_table(table_name).c for _ in range(2))
    vector = query(one.embedding).where(_is_known(one), one.doc == bindparam("doc", type_=Integer))
    cosine = _cosine(row, first(vector.order_by(one.passage)).scalar_subquery())
    wanted = _is_known(row), row.doc == any_(_DOCS), row.passage == constant(0)
    return query(row.doc, cosine).where(*wanted)


@cache
def newest_of_terms(shape: CandidateShape) -> Query:
    """Select the `each` newest candidates that have each of `terms`, up to `count` in all."""
    asked, row = unnest(term=_TERMS), tables.postings.alias().c
    block = fenced(
        query(row.doc, row.later)
        .where(_in_build(row), row.term == asked.c.term.collate("C"), row.doc <= _KNOWN)
        .order_by(row.doc.desc())
    ).subquery()
    newest = _documents_of_blocks(block)
    found = _describe(shape, newest).limit(bindparam("each", type_=BigInteger)).lateral()
    return query(found).select_from(chain(asked, found)).limit(_COUNT)


def _describe(shape: CandidateShape, scores: Query) -> Query:
    """Select the first `count` of `scores` that pass the filter, with the fields of `Candidate`."""
    scored, row = fenced(scores).subquery(), tables.documents.alias().c
    if shape.narrowed:  # `IS TRUE` keeps this a look-up in a hash table.
        may_pass = scored.c.doc.in_(query(func.unnest(_AMONG))).is_(true())
        scored = fenced(query(scored).where(may_pass)).subquery()
    fields = ("doc", "fact", "length", "subject", "type", "confidence", "conversation", "asks")
    checked = passes(shape.source, shape.filter, row.fact, row.wording)
    # A branch may have changed a fact of its ancestors, which their hints know nothing of.
    if shape.source is Source.ONE_BUILD and shape.filter in _MET_BY_A_FACT_THAT_HOLDS:
        checked = case((row.said_once & (row.said_at <= _MOMENT), true()), else_=checked)
    document = first(
        query(*(row[name] for name in fields), row.cues, row.said_at, row.said_once)
        .where(_in_build(row), row.doc == scored.c.doc)
        .where(checked)
    ).lateral()
    support = _support(shape, document.c).lateral()
    described = *(document.c[name] for name in fields), *support.c, document.c.cues
    return (
        query(*described, scored.c.score)
        .select_from(chain(scored, document, support))
        .limit(_COUNT)
    )


def _support(shape: CandidateShape, document: Any) -> SelectBase:
    """Select when a document's fact was last said, and by how many sources."""
    said = _confirmations(shape, document.fact).subquery().c
    support = query(
        func.max(said.said_at).label("last"), func.count(said.source.distinct()).label("sources")
    )
    if shape.timed:
        return support.having(func.bool_or(said.said_at.bool_op("<@")(_SAID)))
    if shape.sift_confirmations:
        return support
    return union_all(
        query(document.said_at, constant(1).label("sources")).where(document.said_once),
        query(fenced(support).subquery()).where(~document.said_once),
    )


def _confirmations(shape: CandidateShape, fact: Expression) -> SelectBase:
    """Select the live writes that said a fact. A document with no confirmation gives NULLs."""

    def in_build(build: Expression, upto: Expression) -> SelectBase:
        with_documents, others = (
            query(row.source, row.seq, row.write, row.said_at)
            .where(row.scope == SCOPE, row.build == build, row.fact == fact, row.seq <= upto)
            .order_by(row.seq)
            for row in (tables.documents.alias().c, tables.confirmations.alias().c)
        )
        return union_all(with_documents, others)

    if not shape.sift_confirmations:
        return in_build(_BUILD, bindparam("end", type_=BigInteger))
    layer = unnest(
        build=array_parameter("words", Integer), upto=array_parameter("ends", BigInteger)
    )
    said = in_build(layer.c.build, layer.c.upto).lateral()
    reverted = said.c.seq.bool_op("<@")(cast(bindparam("reverted"), INT8MULTIRANGE))
    write = func.concat_ws(constant(" "), said.c.seq, said.c.write)
    dropped = write == any_(array_parameter("dropped", Text))
    return query(said).select_from(chain(layer, said)).where(~reverted, ~dropped)


def _best_first(scores: Query) -> Query:
    columns = scores.selected_columns
    return scores.order_by(columns.score.desc(), columns.doc.desc())


def _documents_of_blocks(block: FromClause) -> Query:
    """Select the known documents of each block of postings, last first, with no score."""
    size = constant(POSTING.size)
    ends = func.generate_series(func.octet_length(block.c.later), constant(0), -size)
    end = ends.table_valued("at").render_derived().lateral()
    number = func.encode(
        func.substr(block.c.later, end.c.at - size + constant(1), constant(4)), constant("hex")
    )
    later = cast(cast(constant("x").concat(number), BIT(32)), Integer)
    doc = case((end.c.at == constant(0), block.c.doc), else_=later)
    found = query(doc.label("doc"), null().label("score")).select_from(chain(block, end))
    return found.where(doc <= _KNOWN)


def _cosines(table_name: str) -> Query:
    """Select each document with the cosine of its nearest passage."""
    row = _vector_table(table_name).c
    nearest = func.max(_cosine(row)).label("score")
    return query(row.doc, nearest).where(_is_known(row)).group_by(row.doc)


def _is_known(vector: Any) -> Expression:
    return _of_build(vector) & (vector.doc <= _KNOWN)


def _of_build(vector: Any) -> Expression:
    return (vector.scope == SCOPE) & (vector.build == bindparam("vectors", type_=Integer))


def _documents_of_subject() -> Expression:
    """Make an array of the numbers of the documents that have the filter's subject."""
    claim, row = tables.claims.alias().c, tables.documents.alias().c
    facts = (
        query(claim.fact)
        .where(claim.scope == SCOPE, claim.subject_key == bindparam("subject_key", type_=Uuid))
        .order_by(claim.predicate_key)
        .subquery()
    )
    of_fact = query(row.doc).where(_in_build(row), row.fact == facts.c.fact).order_by(row.seq)
    documents = of_fact.lateral()
    return func.array(query(documents).select_from(chain(facts, documents)).scalar_subquery())


def _vector_table(qualified_name: str) -> FromClause:
    schema, name = qualified_name.split(".")
    return table(name, *(column(c.name, c.type) for c in tables.vectors.c), schema=schema).alias()


def _cosine(row: Any, other: Expression = _VECTOR) -> Expression:
    """Rounding leaves a vector's length a little off 1, so its inner product with itself is too.

    pgvector's `<=>` is 1 less the cosine, or NaN if either vector is zero.
    """
    distance = row.embedding.op("<=>", return_type=Double)(other)
    similarity = func.nullif(constant(1) - distance, constant("NaN"))
    return func.coalesce(similarity, constant(0)).label("score")


def _in_build(row: Any) -> Expression:
    return (row.scope == SCOPE) & (row.build == _BUILD)
