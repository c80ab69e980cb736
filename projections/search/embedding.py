"""The interface to an embedding model, and the checks on what a model returns."""

import math
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ...ledger.base.display import excerpt
from ...ledger.base.validation import check_name
from ...ledger.errors import EverwasError, Unavailable
from ...ledger.model.rendering import count

MAX_DIMENSIONS = 16_000  # pgvector's own limit.
Vector = Sequence[float]
# Gives each text a score for a query, or None for a text that it refuses.
Reranker = Callable[[str, list[str]], Iterable[float | None]]
Embed = Callable[[list[str]], Iterable[Vector | None]]


class NoModel(Unavailable):
    """The local model is not on this machine, and cannot be fetched."""


@dataclass(frozen=True)
class Embedder:
    """An embedding model. `embed` turns a list of texts into as many vectors.

    `embed` may give None for a text that the model refuses. `embed_query` takes its place for the
    query of a search, which should not wait for a busy server, and `embed_at_once` for the newest
    texts that a search embeds itself. `load` gets the model ready.

    Vectors are filed under `name` and compared only with others of that name, so give another model
    another name.
    """

    name: str
    embed: Embed
    load: Callable[[], object] = lambda: None
    embed_query: Embed | None = None
    embed_at_once: Embed | None = None

    def __post_init__(self) -> None:
        check_name(self.name, "embedder name")


def unit_vectors(
    model: Embedder, texts: list[str], dimensions: int | None = None
) -> list[Vector | None]:
    """Embed texts as vectors of length 1, whose inner product is then their cosine.

    None stands for a text that the model refused. Any other failure raises `Unavailable`.
    """
    return _checked(model, model.embed, texts, dimensions)


def query_vector(model: Embedder, query: str, dimensions: int | None) -> Vector:
    """Embed the query of a search as a vector of length 1, or raise `Unavailable`."""
    [vector] = _checked(model, model.embed_query or model.embed, [query], dimensions)
    if vector is None:
        raise _fault(model, "refused the query")
    return vector


def refusal_note(facts: Sequence[str]) -> str:
    """Word a note about the facts with a text that the embedding model would not take."""
    some = ", ".join(fact[:8] for fact in facts[:3]) + (", …" if len(facts) > 3 else "")
    return (
        f"the embedding model refused the text of {count(len(facts), 'fact')} ({some}), "
        "which only keywords can find"
    )


def _checked(
    model: Embedder, embed: Embed, texts: list[str], dimensions: int | None
) -> list[Vector | None]:
    try:
        raw = [None if vector is None else array("d", vector) for vector in embed(texts)]
    except EverwasError:
        raise
    except Exception as error:  # The function is the user's, and may raise anything.
        raise _fault(model, f"failed: {type(error).__name__}: {excerpt(error, 200)}") from error
    if len(raw) != len(texts):
        raise _fault(model, f"gave {len(raw)} vectors for {len(texts)} texts")
    expected = dimensions or next((len(vector) for vector in raw if vector is not None), 0)
    return [None if vector is None else _unit(model, vector, expected) for vector in raw]


def _unit(model: Embedder, vector: Vector, dimensions: int) -> Vector:
    if len(vector) != dimensions:
        raise _fault(
            model,
            f"gave {len(vector)} dimensions where its other vectors have {dimensions}; "
            "if the model has changed, replay the vectors",
        )
    norm = math.hypot(*vector)
    if not 0 < len(vector) <= MAX_DIMENSIONS or not math.isfinite(norm):
        raise _fault(model, "gave a vector that is empty, too long or not finite")
    return [x / norm for x in vector] if norm and abs(norm - 1) > 1e-6 else vector


def _fault(model: Embedder, what: str) -> Unavailable:
    return Unavailable(f"the embedding model {excerpt(model.name)} {what}")
