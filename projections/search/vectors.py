"""The vector projection: an embedding for each document, by one model."""

from ...ledger.contents import Contents
from ...ledger.database import Session
from ...ledger.heads import Head
from ...ledger.values import canonical
from ..builds import BUILT, Build, Projection, rewound
from .embedding import Embedder, literal
from .keywords import Keywords, meaning

# Up to here an exact scan is about as quick as a graph search, and inserts are six times cheaper.
EXACT_UP_TO = 5_000
_TEXTS_AT_ONCE = 128
_INDEXABLE_DIMENSIONS = 4_000

_NEXT = f"""
SELECT doc, fact, wording FROM everwas.documents
WHERE {BUILT} AND doc > %(after)s AND doc <= %(goal)s ORDER BY doc LIMIT %(count)s
"""
_ADD = """
INSERT INTO everwas.vectors
SELECT %(scope)s, %(build)s, key::integer, value::vector FROM jsonb_each_text(%(vectors)s::jsonb)
"""
# pgvector may be in any schema.
_REACH_PGVECTOR = """
SELECT set_config('search_path', extnamespace::regnamespace::text, true),
       set_config('hnsw.iterative_scan', 'relaxed_order', true),
       set_config('hnsw.ef_search', '200', true),
       set_config('hnsw.scan_mem_multiplier', '8', true),
       to_regclass(%(index)s) IS NOT NULL
FROM pg_extension WHERE extname = 'vector'
"""


def reach_pgvector(session: Session, build: Build) -> bool:
    """Set the transaction up for vectors, and return whether `build` has an HNSW index."""
    return session.rows(_REACH_PGVECTOR, {"index": f"everwas.{_index(build)}"})[0][-1]


def indexed_form(build: Build, vector: str) -> str:
    return f"({vector}::halfvec({build.dimensions:d}))"


def _index(build: Build) -> str:
    return f"vectors_near_{build.id:d}"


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

    def _serves_unfinished(self, builds: list[Build]) -> bool:
        return not any(build.serving for build in builds)

    def _advance(self, session: Session, head: Head, build: Build, goal: int) -> Build | None:
        documents = self._keywords.catch_up(session, head, head.seq)
        window = {"after": build.checkpoint, "goal": goal, "count": _TEXTS_AT_ONCE}
        if not (rows := session.rows(_NEXT, documents.params(head, **window))):
            if documents.items < goal:
                raise rewound()
            return None  # The documents' build has just been replaced.
        contents = Contents(session, head)
        contents.load((row[1] for row in rows), (row[2] for row in rows if row[2]))
        texts = [meaning(contents.claim(fact, wording)) for _, fact, wording in rows]

        session.commit_and_begin()  # No lock is held while the model runs.
        vectors = self.embedder.vectors(texts, build.dimensions)
        locked = self._lock(session, head, build)
        if locked is None or locked.checkpoint != build.checkpoint:
            return None
        if rows != session.rows(_NEXT, documents.params(head, **window)):
            return None  # These numbers now belong to other documents.
        reach_pgvector(session, build)
        by_doc = {str(row[0]): literal(vector) for row, vector in zip(rows, vectors, strict=True)}
        session.rows(_ADD, build.params(head, vectors=canonical(by_doc)))
        items = locked.items + len(rows)
        return locked._replace(checkpoint=rows[-1][0], items=items, dimensions=len(vectors[0]))

    def _ready(self, session: Session, head: Head, build: Build) -> None:
        """Give a large build a graph of its own, where no other scope gets in the way."""
        if build.items <= EXACT_UP_TO or (build.dimensions or 0) > _INDEXABLE_DIMENSIONS:
            return
        if self._lock(session, head, build) and not reach_pgvector(session, build):
            session.script(
                f"""SET LOCAL maintenance_work_mem = '512MB';
                SET LOCAL max_parallel_maintenance_workers = 0;
                CREATE INDEX {_index(build)} ON everwas.vectors
                USING hnsw ({indexed_form(build, "embedding")} halfvec_ip_ops)
                WITH (ef_construction = 100) WHERE build = {build.id:d}"""
            )

    def _clear(self, session: Session, head: Head, build: Build) -> None:
        super()._clear(session, head, build)
        session.script(f"DROP INDEX IF EXISTS everwas.{_index(build)}")
