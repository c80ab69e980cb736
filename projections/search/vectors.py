"""The vector projection: an embedding for each document, by one model.

Small builds share the table `vectors` and are scanned exactly. A large one gets a table of its own,
so that building or dropping its HNSW index keeps no other scope waiting.
"""

from ...ledger.base.canonical_json import canonical
from ...ledger.db.session import Session, array
from ...ledger.errors import Unavailable
from ...ledger.store.contents import in_runs
from ...ledger.store.heads import Head
from ..base import BUILT, Build, Projection, rewound
from .embedding import Embedder, packed_array, unit_vectors
from .keywords import Keywords, meaning

# Up to here an exact scan is about as quick as a graph search, and inserts are six times cheaper.
EXACT_UP_TO = 5_000
_TEXTS_AT_ONCE, _FEWEST_AT_ONCE = 128, 8
_INDEXABLE_DIMENSIONS = 4_000

_NEXT = f"""
SELECT doc, fact, wording, erased, 'vector'::regtype::integer FROM everwas.documents
WHERE {BUILT} AND doc > %(after)s AND doc <= %(goal)s ORDER BY doc LIMIT %(count)s
"""
# After `retry_refused`, some documents past the checkpoint have their vector already.
_EMBEDDED = f"SELECT doc FROM {{}} WHERE {BUILT} AND doc > %(after)s AND doc <= %(last)s"
_ADD = """
INSERT INTO {}
SELECT %(scope)s, %(build)s, * FROM unnest(%(docs)s::integer[], %(vectors)s::vector[])
"""
_REFUSE = f"UPDATE everwas.builds SET refused = refused || %(refused)s::jsonb WHERE {BUILT}"
_RETRY_REFUSED = """
UPDATE everwas.builds b
SET checkpoint = least(checkpoint, (SELECT min(d::integer) - 1 FROM jsonb_object_keys(refused) d)),
    refused = '{}'
FROM everwas.scopes s
WHERE s.scope = b.scope AND s.name = coalesce(%(name)s, s.name) AND refused <> '{}'
RETURNING s.name
"""
_UNMATCHED = f"""
WITH texts AS (
    SELECT doc FROM everwas.documents WHERE scope = %(scope)s AND build = %(words)s AND NOT erased
), vectors AS (SELECT doc FROM {{}} WHERE {BUILT} AND doc <= %(known)s)
SELECT min(doc) FROM (
    (SELECT doc FROM texts WHERE doc <= %(upto)s
     EXCEPT TABLE vectors EXCEPT SELECT unnest(%(refused)s::integer[]))
    UNION ALL (TABLE vectors EXCEPT TABLE texts)) either
"""
_SEPARATE = "SELECT everwas.separate_vectors(%(scope)s::integer, %(build)s::integer)"
_INDEX = "SELECT everwas.index_vectors(%(build)s::integer, %(dimensions)s::integer)"
_DROP_RETIRED = """
SELECT everwas.index_vectors(t.build, NULL) FROM (
    SELECT substring(relname FROM '^vectors_of_([0-9]+)$')::integer AS build FROM pg_class
    WHERE relname ^@ 'vectors_of_' AND relnamespace = 'everwas'::regnamespace OFFSET 0) t
WHERE t.build IS NOT NULL
  AND NOT EXISTS (SELECT FROM everwas.builds WHERE own_table AND build = t.build OFFSET 0)
"""


def wants_graph(items: int, dimensions: int | None) -> bool:
    return items > EXACT_UP_TO and (dimensions or 0) <= _INDEXABLE_DIMENSIONS


def table_to_write(session: Session, head: Head, build: Build) -> str:
    """The table of a locked build's vectors, which has the shared table's grants after this."""
    if build.own_table:
        session.rows(_SEPARATE, build.params(head))
    return build.vector_table


def retry_refused(session: Session, scope: str | None) -> list[str]:
    """Have refused texts sent to the model again, and return the scope of each build with any."""
    return [name for (name,) in session.rows(_RETRY_REFUSED, {"name": scope})]


def drop_retired_tables(session: Session) -> None:
    """Drop the empty tables of builds that are gone. Those in use are left for the next call."""
    session.rows(_DROP_RETIRED)


def indexed_form(build: Build, vector: str) -> str:
    return f"({vector}::halfvec({build.dimensions:d}))"


class Vectors(Projection):
    """Its checkpoint is a document's number, so it can stop anywhere in a large commit."""

    name = "vectors"
    tables = ("vectors",)

    def __init__(self, embedder: Embedder, keywords: Keywords) -> None:
        self.embedder = embedder
        self.variant = embedder.name
        self.needs = (keywords,)
        self._keywords = keywords
        # For each build whose model has failed, how many texts to try next, until it is current.
        self._fewer: dict[int, int] = {}

    def goal(self, session: Session, head: Head) -> int:
        return self._keywords.catch_up(session, head, head.seq).items

    def fault(self, session: Session, head: Head, build: Build) -> str | None:
        """Only that each text has a vector. Its numbers would take the model, and then may vary."""
        unmatched = _UNMATCHED.format(build.vector_table)
        for words in self._keywords.builds(session, head):
            params = build.params(head, words=words.id, upto=build.checkpoint, known=words.items)
            params["refused"] = array(build.refused)
            if words.serving and (doc := session.rows_by_sorting(unmatched, params)[0][0]):
                return f"text {doc}"
        return None

    def _serves_unfinished(self, builds: list[Build]) -> bool:
        return not any(build.serving for build in builds)

    def _advance(self, session: Session, head: Head, build: Build, goal: int) -> Build | None:
        documents = self._keywords.catch_up(session, head, head.seq)
        most = self._fewer.get(build.id, _TEXTS_AT_ONCE)
        window = {"after": build.checkpoint, "goal": goal, "count": most}
        if not (rows := session.rows(_NEXT, documents.params(head, **window))):
            if documents.items < goal:
                raise rewound()
            return None  # The documents' build has just been replaced.
        runs = in_runs(session, head, rows, lambda r: ([r[1]], [r[2]] if r[2] else []), len(rows))
        rows, contents = next(runs)
        window["count"] = len(rows)
        if not (locked := self._lock(session, head, build)):  # So that its table stays.
            return None
        last = rows[-1][0]
        among = build.params(head, after=build.checkpoint, last=last)
        done = {doc for (doc,) in session.rows(_EMBEDDED.format(locked.vector_table), among)}
        wanted = [row[:3] for row in rows if not row[3] and row[0] not in done]
        texts = [meaning(contents.claim(fact, wording)) for _, fact, wording in wanted]

        session.commit_so_far()  # No lock is held while the model runs.
        session.set_idle_timeout("30min")
        try:
            vectors = unit_vectors(self.embedder, texts, build.dimensions) if texts else []
        except Unavailable:  # The batch may be too much for a time limit or a rate limit.
            self._fewer[build.id] = max(len(rows) // 2, _FEWEST_AT_ONCE)
            raise
        locked = self._lock(session, head, build)
        if locked is None or (locked.checkpoint, locked.items) != (build.checkpoint, build.items):
            return None
        if rows != session.rows(_NEXT, documents.params(head, **window)):
            return None  # These numbers now belong to other documents, or one was erased.

        results = list(zip(wanted, vectors, strict=True))
        embedded = {doc: vector for (doc, _, _), vector in results if vector is not None}
        dimensions = next(map(len, embedded.values()), locked.dimensions)
        if wants_graph(goal, dimensions):  # Early, so that few vectors have to be moved.
            locked = locked._replace(own_table=True)
        new = {"docs": list(embedded), "vectors": packed_array([*embedded.values()], rows[0][-1])}
        session.rows(_ADD.format(table_to_write(session, head, locked)), build.params(head, **new))
        if refused := {str(doc): fact for (doc, fact, _), vector in results if vector is None}:
            session.rows(_REFUSE, build.params(head, refused=canonical(refused)))
        return locked._replace(
            checkpoint=last,
            items=locked.items + len(embedded),
            dimensions=dimensions,
            refused=locked.refused | refused,
        )

    def _is_unready(self, build: Build) -> bool:
        return wants_graph(build.items, build.dimensions) and not build.has_graph

    def _ready(self, session: Session, head: Head, build: Build) -> None:
        """Give a large build its HNSW index."""
        self._fewer.pop(build.id, None)
        locked = self._is_unready(build) and self._lock(session, head, build)
        if locked and self._is_unready(locked):
            session.rows(_SEPARATE, build.params(head))
            session.rows(_INDEX, build.params(head, dimensions=build.dimensions))

    def _clear(self, session: Session, head: Head, build: Build) -> None:
        table = table_to_write(session, head, build)
        super()._clear(session, head, build)
        if build.own_table:  # Its table may be in use, and so outlive it for a while.
            session.rows(f"DELETE FROM {table} WHERE {BUILT}", build.params(head))
            drop_retired_tables(session)
