"""The statements that score documents for a search, composed with SQLAlchemy Core.

A statement that finds candidates orders documents by their score and then walks down that order,
checking the filter, until it has `count` of them. So a filter never shortens a result.

A statement is built once for each combination of arguments, and values come later, as parameters.
See `projections.sql` for why this module is imported late.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from pgvector.sqlalchemy import HALFVEC, VECTOR
from sqlalchemy import (
    BigInteger,
    Double,
    FromClause,
    Grouping,
    Integer,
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
from sqlalchemy.dialects.postgresql import INT8MULTIRANGE, TSTZMULTIRANGE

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
from ..state.statements import passes
from .candidates import CandidateShape

# BM25's usual constants for short passages.
_K1, _B = 0.9, 0.4
# Each large build of vectors has its own table, so the statements on vectors have no fixed number.
_MOST_CACHED = 256

_BUILD = bindparam("build", type_=Integer)  # That of the keywords.
_KNOWN = bindparam("known", type_=Integer)  # The last document that was known at the point.
_DOCS = array_parameter("docs", Integer)
_AMONG = array_parameter("among", Integer)
_TERMS = array_parameter("terms", Text)
_WEIGHTS = array_parameter("weights", Double)
_COUNT = bindparam("count", type_=BigInteger)
_SAID = cast(bindparam("said", type_=Text), TSTZMULTIRANGE)
_VECTOR = cast(bindparam("vector"), VECTOR())

_DocumentTest = Callable[[Expression], Expression]  # Makes a condition from a document's number.


@cache
def best_by_keyword(shape: CandidateShape, *, with_dates: bool, with_refused: bool) -> Query:
    """Select the best candidates by BM25, among the documents after `after`.

    `with_refused` adds the documents in `refused`, wherever they are.
    """

    def is_wanted(doc: Expression) -> Expression:
        later = doc > bindparam("after", type_=Integer)
        return later | (doc == any_(array_parameter("refused", Integer))) if with_refused else later

    return _describe(shape, _best_first(_bm25(is_wanted, with_dates)))


@cache
def bm25_of_documents(*, with_dates: bool) -> Query:
    """Select the number and the BM25 score of those of `docs` that have any of the terms."""
    return _bm25(lambda doc: doc == any_(_DOCS), with_dates)


@cache
def date_frequencies() -> Query:
    """Count the messages that were said on each of the query's dates."""
    said = _said_on_dates().subquery().c
    return query(said.date, func.count()).group_by(said.date)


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
    distance = _distance(cast(row.embedding, indexed_type), cast(_VECTOR, indexed_type))
    near = query(row.doc, _cosine(row)).where(row.doc <= _KNOWN).order_by(distance)
    return _describe(shape, near)


@lru_cache(_MOST_CACHED)
def cosine_of_documents(table_name: str) -> Query:
    """Select the number and the cosine of those of `docs` that have a vector."""
    scores = _cosines(table_name)
    return scores.where(scores.selected_columns.doc == any_(_DOCS))


@cache
def given_documents(shape: CandidateShape) -> Query:
    """Select the candidates among `docs`, with no score."""
    doc = unnest(doc=_DOCS).c.doc
    return _describe(shape, query(doc, null().label("score")).where(doc <= _KNOWN))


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
    cosine = -_distance(row.embedding, first(vector.order_by(one.passage)).scalar_subquery())
    wanted = _is_known(row), row.doc == any_(_DOCS), row.passage == constant(0)
    return query(row.doc, cosine).where(*wanted)


@cache
def newest_of_terms(shape: CandidateShape) -> Query:
    """Select the `each` newest candidates that have each of `terms`, up to `count` in all."""
    asked, row = unnest(term=_TERMS), tables.postings.alias().c
    newest = (
        query(row.doc, null().label("score"))
        .where(_in_build(row), row.term == asked.c.term.collate("C"), row.doc <= _KNOWN)
        .order_by(row.doc.desc())
    )
    found = _describe(shape, newest).limit(bindparam("each", type_=BigInteger)).lateral()
    return query(found).select_from(chain(asked, found)).limit(_COUNT)


def _describe(shape: CandidateShape, scores: Query) -> Query:
    """Select the first `count` of `scores` that pass the filter, with the fields of `Candidate`."""
    scored, row = fenced(scores).subquery(), tables.documents.alias().c
    if shape.narrowed:  # `IS TRUE` keeps this a look-up in a hash table.
        may_pass = scored.c.doc.in_(query(func.unnest(_AMONG))).is_(true())
        scored = fenced(query(scored).where(may_pass)).subquery()
    fields = ("doc", "fact", "length", "subject", "type", "confidence", "conversation", "asks")
    document = first(
        query(*(row[name] for name in fields), row.cues)
        .where(_in_build(row), row.doc == scored.c.doc)
        .where(passes(shape.source, shape.filter, row.fact, row.wording))
    ).lateral()
    said, again = (_confirmations(shape, document.c.fact).subquery().c for _ in range(2))
    # Counting distinct values takes a sort, which most facts, being said once, can do without.
    sources = query(func.count(again.source.distinct())).scalar_subquery()
    support = query(
        func.max(said.said_at).label("confirmed_at"),
        case((func.count() < constant(2), func.count()), else_=sources).label("sources"),
    )
    if shape.timed:
        support = support.having(func.bool_or(said.said_at.bool_op("<@")(_SAID)))
    support = support.lateral()
    described = *(document.c[name] for name in fields), support, document.c.cues
    return (
        query(*described, scored.c.score)
        .select_from(chain(scored, document, support))
        .limit(_COUNT)
    )


def _confirmations(shape: CandidateShape, fact: Expression) -> Query:
    """Select the live writes that said a fact."""
    row = tables.confirmations.alias().c
    of_fact = query(row.source, row.seq, row.write, row.said_at).where(row.fact == fact)
    if not shape.sift_confirmations:
        return of_fact.where(_in_build(row), row.seq <= bindparam("end", type_=BigInteger))
    layer = unnest(
        build=array_parameter("words", Integer), upto=array_parameter("ends", BigInteger)
    )
    said = fenced(
        of_fact.where(row.scope == SCOPE, row.build == layer.c.build, row.seq <= layer.c.upto)
    ).lateral()
    reverted = said.c.seq.bool_op("<@")(cast(bindparam("reverted"), INT8MULTIRANGE))
    write = func.concat_ws(constant(" "), said.c.seq, said.c.write)
    dropped = write == any_(array_parameter("dropped", Text))
    return query(said).select_from(chain(layer, said)).where(~reverted, ~dropped)


def _best_first(scores: Query) -> Query:
    columns = scores.selected_columns
    return scores.order_by(columns.score.desc(), columns.doc.desc())


def _bm25(is_wanted: _DocumentTest, with_dates: bool) -> Query:
    """Select each wanted document that has any of `terms`, and the sum of its scores for them."""
    parts = _word_scores(is_wanted)
    part = (union_all(parts, _date_scores(is_wanted)) if with_dates else parts).subquery().c
    return query(part.doc, func.sum(part.score).label("score")).group_by(part.doc)


def _word_scores(is_wanted: _DocumentTest) -> Query:
    given = unnest(term=_TERMS, weight=_WEIGHTS).c
    # The fence makes Postgres work these out once for each term, and not for each posting.
    asked = fenced(
        query(
            given.term.collate("C").label("term"),
            given.weight,
            (_float(_K1 * _B) / cast(bindparam("average"), Double)).label("per_length"),
        )
    ).subquery()
    row = tables.postings.alias().c
    posting = fenced(
        query(row.doc, row["count"], row.length)
        .where(_in_build(row), row.term == asked.c.term)
        .where(row.doc <= _KNOWN, is_wanted(row.doc))
    ).lateral()
    count, length = posting.c["count"], posting.c.length
    damping = count + _float(_K1 * (1 - _B)) + length * asked.c.per_length
    score = (asked.c.weight * (count * _float(_K1 + 1) / damping)).label("score")
    return query(posting.c.doc, score).select_from(chain(asked, posting))


def _date_scores(is_wanted: _DocumentTest) -> Query:
    said = _said_on_dates(is_wanted).subquery().c
    weight = Grouping(_WEIGHTS)[func.array_position(_TERMS, said.date)]
    return query(said.doc, weight.label("score")).where(said.date == any_(_TERMS))


def _said_on_dates(is_wanted: _DocumentTest | None = None) -> Query:
    """Select each of the query's dates with each message that was said in one of its ranges."""
    dates = unnest(
        date=array_parameter("dates", Text),
        start=array_parameter("starts", Text),
        stop=array_parameter("stops", Text),
    )
    row = tables.postings.alias().c
    postings = query(row.doc).where(_in_build(row), row.doc <= _KNOWN)
    postings = postings.where(
        row.term >= dates.c.start.collate("C"), row.term < dates.c.stop.collate("C")
    )
    posting = fenced(postings.where(is_wanted(row.doc)) if is_wanted else postings).lateral()
    return query(dates.c.date, posting.c.doc).select_from(chain(dates, posting))


def _cosines(table_name: str) -> Query:
    """Select each document with the cosine of its nearest passage."""
    row = _vector_table(table_name).c
    nearest = func.max(_cosine(row)).label("score")
    return query(row.doc, nearest).where(_is_known(row)).group_by(row.doc)


def _is_known(vector: Any) -> Expression:
    of_build = (vector.scope == SCOPE) & (vector.build == bindparam("vectors", type_=Integer))
    return of_build & (vector.doc <= _KNOWN)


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


def _cosine(row: Any) -> Expression:
    """All vectors have length 1, so their inner product is their cosine."""
    return (-_distance(row.embedding, _VECTOR)).label("score")


def _distance(stored: Expression, asked: Expression) -> Expression:
    """pgvector's `<#>` is the inner product, negated."""
    return stored.op("<#>", return_type=Double)(asked)


def _in_build(row: Any) -> Expression:
    return (row.scope == SCOPE) & (row.build == _BUILD)


def _float(value: float) -> Expression:
    return cast(constant(value), Double)
