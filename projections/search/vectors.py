"""The vector projection: an embedding for each document, by one model."""

from ...ledger.contents import in_runs
from ...ledger.database import Session
from ...ledger.heads import Head
from ..builds import BUILT, Build, Projection, rewound
from .embedding import Embedder, packed_array, unit_vectors
from .keywords import Keywords, meaning

# Up to here an exact scan is about as quick as a graph search, and inserts are six times cheaper.
EXACT_UP_TO = 5_000
_TEXTS_AT_ONCE = 128
_INDEXABLE_DIMENSIONS = 4_000

_NEXT = f"""
SELECT doc, fact, wording, erased, 'vector'::regtype::integer FROM everwas.documents
WHERE {BUILT} AND doc > %(after)s AND doc <= %(goal)s ORDER BY doc LIMIT %(count)s
"""
_ADD = """
INSERT INTO everwas.vectors
SELECT %(scope)s, %(build)s, * FROM unnest(%(docs)s::integer[], %(vectors)s::vector[])
"""
_UNMATCHED = f"""
WITH texts AS (
    SELECT doc FROM everwas.documents
    WHERE scope = %(scope)s AND build = %(words)s AND doc <= %(upto)s AND NOT erased
), vectors AS (SELECT doc FROM everwas.vectors WHERE {BUILT} AND doc <= %(known)s)
SELECT min(doc) FROM (
    (TABLE texts EXCEPT TABLE vectors) UNION ALL (TABLE vectors EXCEPT TABLE texts)) either
"""
_INDEX = "SELECT everwas.index_vectors(%(build)s::integer, %(dimensions)s::integer)"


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

    def goal(self, session: Session, head: Head) -> int:
        return self._keywords.catch_up(session, head, head.seq).items

    def fault(self, session: Session, head: Head, build: Build) -> str | None:
        """Only that each text has a vector. Its numbers would take the model, and then may vary."""
        for words in self._keywords.builds(session, head):
            params = build.params(head, words=words.id, upto=build.checkpoint, known=words.items)
            if words.serving and (doc := session.value(_UNMATCHED, params)):
                return f"text {doc}"
        return None

    def _serves_unfinished(self, builds: list[Build]) -> bool:
        return not any(build.serving for build in builds)

    def _advance(self, session: Session, head: Head, build: Build, goal: int) -> Build | None:
        documents = self._keywords.catch_up(session, head, head.seq)
        window = {"after": build.checkpoint, "goal": goal, "count": _TEXTS_AT_ONCE}
        if not (rows := session.rows(_NEXT, documents.params(head, **window))):
            if documents.items < goal:
                raise rewound()
            return None  # The documents' build has just been replaced.
        runs = in_runs(session, head, rows, lambda r: ([r[1]], [r[2]] if r[2] else []), len(rows))
        rows, contents = next(runs)
        window["count"] = len(rows)
        wanted = [row[:3] for row in rows if not row[3]]
        texts = [meaning(contents.claim(fact, wording)) for _, fact, wording in wanted]

        session.commit_so_far()  # No lock is held while the model runs.
        vectors = unit_vectors(self.embedder, texts, build.dimensions) if texts else []
        locked = self._lock(session, head, build)
        if locked is None or locked.checkpoint != build.checkpoint:
            return None
        if rows != session.rows(_NEXT, documents.params(head, **window)):
            return None  # These numbers now belong to other documents, or one was erased.
        new = {"docs": [row[0] for row in wanted], "vectors": packed_array(vectors, rows[0][-1])}
        session.rows(_ADD, build.params(head, **new))
        dimensions = len(vectors[0]) if vectors else locked.dimensions
        items = locked.items + len(vectors)
        return locked._replace(checkpoint=rows[-1][0], items=items, dimensions=dimensions)

    def _ready(self, session: Session, head: Head, build: Build) -> None:
        """Give a large build a graph of its own, where no other scope gets in the way."""
        if build.items <= EXACT_UP_TO or (build.dimensions or 0) > _INDEXABLE_DIMENSIONS:
            return
        if (
            not build.has_graph
            and (locked := self._lock(session, head, build))
            and not locked.has_graph
        ):
            session.rows(_INDEX, build.params(head, dimensions=build.dimensions))

    def _clear(self, session: Session, head: Head, build: Build) -> None:
        super()._clear(session, head, build)
        session.rows(_INDEX, build.params(head, dimensions=None))
