"""The vector projection: an embedding for each passage of each document, by one model.

Small builds share the table `vectors` and are scanned exactly. A large one gets a table of its own,
so that building or dropping its HNSW index keeps no other scope waiting.
"""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from pgvector import Vector

from ...ledger.base.canonical_json import canonical
from ...ledger.db.session import Session, array
from ...ledger.errors import Unavailable
from ...ledger.store.contents import Contents, in_runs
from ...ledger.store.heads import Head
from ..base import BUILT, Build, Listing, Projection, ScopeBuilds, rewound
from .embedding import Embedder, unit_vectors
from .embedding import Vector as Embedding
from .erasing import documents_of
from .keywords import Keywords, meaning
from .passages import passages

if TYPE_CHECKING:
    from ...ledger.erasure.targets import Erasure

# Up to here an exact scan is about as quick as a graph search, and inserts are six times cheaper.
EXACT_UP_TO = 5_000
_TEXTS_AT_ONCE, _FEWEST_AT_ONCE = 128, 8
_INDEXABLE_DIMENSIONS = 4_000
# The end of the variant of a build from format 1, which embedded only the start of a long text.
_STARTS_ONLY = " (starts only)"

# In these statements, `{}` stands for the table of a build's vectors.
_SELECT_NEXT_DOCUMENTS = f"""
SELECT doc, fact, wording, erased FROM everwas.documents
WHERE {BUILT} AND doc > %(after)s AND doc <= %(goal)s ORDER BY doc LIMIT %(count)s
"""
# After `retry_refused`, some documents past the checkpoint have their vector already.
_SELECT_EMBEDDED = f"""
SELECT doc, passage FROM {{}} WHERE {BUILT} AND doc > %(after)s AND doc <= %(last)s
"""
# `%b` sends the vectors in binary. psycopg would otherwise spell a list out as text.
_INSERT_VECTORS = """
INSERT INTO {}
SELECT %(scope)s, %(build)s, doc, embedding::halfvec, passage
FROM unnest(%(docs)s::integer[], %(vectors)b::vector[], %(passages)s::integer[])
    AS given (doc, embedding, passage)
"""
_MARK_REFUSED = f"UPDATE everwas.builds SET refused = refused || %(refused)s::jsonb WHERE {BUILT}"
_RETRY_REFUSED = """
UPDATE everwas.builds b
SET checkpoint = least(checkpoint, (SELECT min(d::integer) - 1 FROM jsonb_object_keys(refused) d)),
    refused = '{}'
FROM everwas.scopes s
WHERE s.scope = b.scope AND s.name = coalesce(%(name)s, s.name) AND refused <> '{}'
RETURNING s.name
"""
_SELECT_FIRST_UNMATCHED = f"""
WITH texts AS (
    SELECT doc FROM everwas.documents WHERE scope = %(scope)s AND build = %(words)s AND NOT erased
), vectors AS (SELECT doc FROM {{}} WHERE {BUILT} AND doc <= %(known)s)
SELECT min(doc) FROM (
    (SELECT doc FROM texts WHERE doc <= %(upto)s
     EXCEPT TABLE vectors EXCEPT SELECT unnest(%(refused)s::integer[]))
    UNION ALL (TABLE vectors EXCEPT TABLE texts)) either
"""
_PROVIDE_OWN_TABLE = "SELECT everwas.provide_vector_table(%(build)s::integer)"
_MOVE_TO_OWN_TABLE = [
    f"INSERT INTO {{}} SELECT * FROM everwas.vectors WHERE {BUILT}",
    f"DELETE FROM everwas.vectors WHERE {BUILT}",
    f"UPDATE everwas.builds SET own_table = true WHERE {BUILT}",
]
_CREATE_GRAPH = "SELECT everwas.index_vectors(%(build)s::integer, %(dimensions)s::integer)"
_SELECT_BUILDS_WITH_TABLE = """
SELECT substr(relname, 12)::integer FROM pg_class
WHERE relname ~ '^vectors_of_[0-9]+$' AND relnamespace = 'everwas'::regnamespace
"""
_SELECT_LIVE_BUILDS = """
SELECT build FROM everwas.builds
WHERE build = ANY (%(builds)s::integer[]) AND dimensions IS NOT NULL
"""
_DROP_OWN_TABLE = "SELECT everwas.index_vectors(%(build)s::integer, NULL)"

_DELETE_ERASED = [
    f"DELETE FROM {{}} WHERE {BUILT} AND doc = ANY (%(gone)s::integer[]) RETURNING doc",
    f"DELETE FROM {{}} WHERE {BUILT} AND doc > %(known)s RETURNING doc",
]
_NOTE_ERASED = f"""
UPDATE everwas.builds
SET checkpoint = least(checkpoint, %(known)s), items = items - %(deleted)s,
    refused = refused - %(unrefused)s::text[]
WHERE {BUILT}
"""
# A model server's complaint may quote the text that it was sent.
_CLEAR_JOB_ERROR = """
UPDATE everwas.jobs SET error = 'the cause was cleared by an erasure'
WHERE scope = %(scope)s AND projection = %(name)s AND error IS NOT NULL
"""
_REWIND = [
    f"DELETE FROM {{}} WHERE {BUILT} AND doc > %(kept)s",
    f"""UPDATE everwas.builds
        SET checkpoint = least(checkpoint, %(kept)s),
            items = (SELECT count(*) FROM {{}} WHERE {BUILT}),
            refused = refused - ARRAY (
                SELECT doc FROM jsonb_object_keys(refused) doc WHERE doc::integer > %(kept)s)
        WHERE {BUILT}""",
]


class _Passage(NamedTuple):
    doc: int
    number: int
    fact: str
    text: str


def _next_passages(rows: list[Any], contents: Contents, most: int) -> list[list[str]]:
    """List the passages of each of the first documents, until there are `most` in all."""
    texts: list[list[str]] = []
    for _, fact, wording, erased in rows:
        texts.append([] if erased else passages(meaning(contents.claim(fact, wording))))
        if (most := most - len(texts[-1])) <= 0:
            break
    return texts


def wants_graph(items: int, dimensions: int | None) -> bool:
    """Whether a build of this size should have an HNSW index, and can have one."""
    return items > EXACT_UP_TO and (dimensions or 0) <= _INDEXABLE_DIMENSIONS


def model_of(build: Build) -> str:
    """The name of the model that made a build's vectors."""
    return build.variant.removesuffix(_STARTS_ONLY)


def _table_to_write(session: Session, head: Head, build: Build) -> str:
    """Return the table of a locked build's vectors, after giving it the shared table's grants."""
    if build.own_table:
        session.rows(_PROVIDE_OWN_TABLE, build.params(head))
    return build.vector_table


def retry_refused(session: Session, scope: str | None) -> list[str]:
    """Have refused texts sent to the model again, and return the scope of each build with any."""
    return [name for (name,) in session.rows(_RETRY_REFUSED, {"name": scope})]


def drop_retired_tables(session: Session) -> None:
    """Drop the empty tables of builds that are gone. Those in use are left for the next call.

    Each is dropped as the tables' owner, so in a transaction of its own.
    """
    if builds := session.rows(_SELECT_BUILDS_WITH_TABLE):
        live = session.rows(_SELECT_LIVE_BUILDS, {"builds": [build for (build,) in builds]})
        for (build,) in set(builds).difference(live):
            session.commit_so_far()
            session.rows(_DROP_OWN_TABLE, {"build": build})
            session.commit_so_far()


class Vectors(Projection):
    """The embeddings of the keyword projection's documents, by one model.

    The checkpoint is a document's number, so a build can stop anywhere in a large commit.
    """

    name = "vectors"
    unit = "text"
    tables = ("vectors",)

    def __init__(self, embedder: Embedder, keywords: Keywords) -> None:
        self.embedder = embedder
        self.variant = embedder.name
        self.needs = (keywords,)
        self._keywords = keywords
        # After the model has failed, a build sends this many texts at a time until it is current.
        self._reduced_batches: dict[int, int] = {}

    @cached_property
    def in_a_hurry(self) -> "Vectors":
        """This projection for a search, which must not wait long for the model's server."""
        at_once = self.embedder.embed_at_once
        return Vectors(replace(self.embedder, embed=at_once), self._keywords) if at_once else self

    @classmethod
    def erase(cls, session: Session, head: Head, builds: ScopeBuilds, erased: "Erasure") -> None:
        """Keep a vector only if its document is known and is not erased.

        If the keywords are behind, as during their replay, the later vectors cannot be told apart,
        so they go too and are made again.
        """
        listed = Listing(session)
        for branch, build in builds:
            keywords = listed.of(head._replace(branch=branch), Keywords.name)
            known, gone = max((words.items for words in keywords), default=0), set[int]()
            for words in keywords:
                gone.update(documents_of(session, erased.params(head, build=words.id)))
            table = _table_to_write(session, head, build)
            params = build.params(head, gone=array(map(str, gone)), known=known)
            deleted = sum(len(session.rows(sql.format(table), params)) for sql in _DELETE_ERASED)
            unrefused = array(doc for doc in build.refused if int(doc) > known or int(doc) in gone)
            session.rows(_NOTE_ERASED, params | {"deleted": deleted, "unrefused": unrefused})
        session.rows(_CLEAR_JOB_ERROR, head.params(name=cls.name))

    @classmethod
    def rewind(cls, session: Session, head: Head, build: Build, seq: int) -> None:
        # The keywords have been rewound already, so their documents are the ones that stay.
        kept = max((words.items for words in Listing(session).of(head, Keywords.name)), default=0)
        table = _table_to_write(session, head, build)
        for statement in _REWIND:
            session.rows(statement.format(table), build.params(head, kept=kept))

    def backlog(self, serving: list[Build], known: int) -> int:
        """How many of the first `known` documents a search would have to embed to have them all.

        This is 0 while the build lacks its graph, since a search must not wait for that.
        """
        build = next((build for build in serving if build.variant == self.variant), None)
        if build is None:
            return known
        return 0 if self._needs_finishing(build) else max(0, known - build.checkpoint)

    def can_verify(self, build: Build) -> bool:
        return True  # The check does not use the model.

    def goal(self, session: Session, head: Head) -> int:
        return self._keywords.catch_up(session, head, head.seq).items

    def fault(self, session: Session, head: Head, build: Build) -> str | None:
        """Check that each text has a vector, and each vector a text.

        The numbers are not checked: that would need the model, whose output may vary.
        """
        unmatched = _SELECT_FIRST_UNMATCHED.format(build.vector_table)
        for words in self._keywords.builds(session, head):
            params = build.params(head, words=words.id, upto=build.checkpoint, known=words.items)
            params["refused"] = array(build.refused)
            if words.serving and (doc := session.rows_by_sorting(unmatched, params)[0][0]):
                return f"text {doc}"
        return None

    def _serves_unfinished(self, builds: list[Build]) -> bool:
        return not any(build.serving for build in builds)

    def _replaces(self, build: Build) -> bool:
        return build.variant == self.variant + _STARTS_ONLY

    def _advance(self, session: Session, head: Head, build: Build, goal: int) -> Build | None:
        if build.dimensions and not build.own_table and wants_graph(goal, build.dimensions):
            # Move early, while there are few vectors to move.
            self._move_to_own_table(session, head, build)
            session.commit_so_far()
        documents = self._keywords.catch_up(session, head, head.seq)
        most = self._reduced_batches.get(build.id, _TEXTS_AT_ONCE)
        window = {"after": build.checkpoint, "goal": goal, "count": most}
        if not (rows := session.rows(_SELECT_NEXT_DOCUMENTS, documents.params(head, **window))):
            if documents.items < goal:
                raise rewound()
            return None  # The documents' build has just been replaced.
        runs = in_runs(session, head, rows, lambda r: ([r[1]], [r[2]] if r[2] else []), len(rows))
        rows, contents = next(runs)
        texts = _next_passages(rows, contents, most)
        rows = rows[: len(texts)]
        window["count"] = len(rows)
        if not (locked := self._lock(session, head, build)):  # The lock keeps its table there.
            return None
        last = rows[-1][0]
        among = build.params(head, after=build.checkpoint, last=last)
        done = set(session.rows(_SELECT_EMBEDDED.format(locked.vector_table), among))
        wanted = [
            _Passage(doc, n, fact, text)
            for (doc, fact, *_), parts in zip(rows, texts, strict=True)
            for n, text in enumerate(parts)
            if (doc, n) not in done
        ]

        session.commit_so_far()  # No lock is held while the model runs.
        session.set_idle_timeout("30min")
        try:
            vectors = self._embed([p.text for p in wanted], most, build.dimensions)
        except Unavailable:  # The batch may be too much for a time limit or a rate limit.
            self._reduced_batches[build.id] = max(min(len(wanted), most) // 2, _FEWEST_AT_ONCE)
            raise
        locked = self._lock(session, head, build)
        if locked is None or (locked.checkpoint, locked.items) != (build.checkpoint, build.items):
            return None
        if rows != session.rows(_SELECT_NEXT_DOCUMENTS, documents.params(head, **window)):
            return None  # These numbers now belong to other documents, or one was erased.

        results = list(zip(wanted, vectors, strict=True))
        embedded = {passage: vector for passage, vector in results if vector is not None}
        dimensions = next(map(len, embedded.values()), locked.dimensions)
        new = {
            "docs": [passage.doc for passage in embedded],
            "passages": [passage.number for passage in embedded],
            "vectors": [Vector(list(vector)) for vector in embedded.values()],
        }
        session.rows(
            _INSERT_VECTORS.format(_table_to_write(session, head, locked)),
            build.params(head, **new),
        )
        if refused := {str(p.doc): p.fact for p, vector in results if vector is None}:
            session.rows(_MARK_REFUSED, build.params(head, refused=canonical(refused)))
        return locked._replace(
            checkpoint=last,
            items=locked.items + len(embedded),
            dimensions=dimensions,
            refused=locked.refused | refused,
        )

    def _embed(self, texts: list[str], most: int, dimensions: int | None) -> list[Embedding | None]:
        """Embed texts, `most` at a time. One long document may have many more passages."""
        vectors: list[Embedding | None] = []
        for start in range(0, len(texts), most):
            vectors += unit_vectors(self.embedder, texts[start : start + most], dimensions)
            dimensions = dimensions or next((len(vector) for vector in vectors if vector), None)
        return vectors

    def _needs_finishing(self, build: Build) -> bool:
        return wants_graph(build.items, build.dimensions) and not build.has_graph

    def _finish(self, session: Session, head: Head, build: Build) -> None:
        """Give a large build its HNSW index."""
        self._reduced_batches.pop(build.id, None)
        if self._needs_finishing(build) and self._move_to_own_table(session, head, build):
            self._as_owner(session, _CREATE_GRAPH, head, build)

    def _move_to_own_table(self, session: Session, head: Head, build: Build) -> bool:
        """Move a build's vectors out of the shared table. Return False if the build is gone."""
        self._as_owner(session, _PROVIDE_OWN_TABLE, head, build)
        if (locked := self._lock(session, head, build)) and not locked.own_table:
            table = locked._replace(own_table=True).vector_table
            for statement in _MOVE_TO_OWN_TABLE:
                session.rows(statement.format(table), build.params(head))
        return locked is not None

    def _as_owner(self, session: Session, call: str, head: Head, build: Build) -> None:
        """Run a function of the tables' owner, in a transaction that has touched no shard."""
        session.commit_so_far()
        self._join_builders(session, head)
        session.rows(call, build.params(head, dimensions=build.dimensions))
        session.commit_so_far()

    def _clear(self, session: Session, head: Head, build: Build) -> None:
        table = _table_to_write(session, head, build)
        super()._clear(session, head, build)
        if build.own_table:  # The table cannot be dropped yet, so empty it.
            session.rows(f"DELETE FROM {table} WHERE {BUILT}", build.params(head))

    def _tidy(self, session: Session) -> None:
        drop_retired_tables(session)
