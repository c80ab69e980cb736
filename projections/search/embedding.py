"""What an embedding model is to everwas, and the checks on what one returns."""

import math
import struct
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ...ledger.errors import EverwasError, Unavailable
from ...ledger.values import check_name, excerpt
from ...ledger.wire import Packed

MAX_DIMENSIONS = 16_000  # pgvector's own limit.
Vector = Sequence[float]


class NoModel(Unavailable):
    """The local model is not on this machine, and cannot be fetched."""


@dataclass(frozen=True)
class Embedder:
    """`embed` turns a list of texts into as many vectors, and `load` gets the model ready.

    Vectors are filed under `name` and compared only with others of that name, so give another
    model another name.
    """

    name: str
    embed: Callable[[list[str]], Iterable[Sequence[float]]]
    load: Callable[[], object] = lambda: None

    def __post_init__(self) -> None:
        check_name(self.name, "embedder name")


def unit_vectors(model: Embedder, texts: list[str], dimensions: int | None = None) -> list[Vector]:
    """Vectors of length 1, so that their inner product is their cosine."""
    try:
        raw = [array("d", vector) for vector in model.embed(texts)]
    except EverwasError:
        raise
    except Exception as error:  # The function is the user's, and may raise anything.
        raise _fault(model, f"failed: {type(error).__name__}: {excerpt(error, 200)}") from error
    if len(raw) != len(texts):
        raise _fault(model, f"gave {len(raw)} vectors for {len(texts)} texts")
    unit: list[Vector] = []
    for vector in raw:
        expected, norm = dimensions or len(raw[0]), math.hypot(*vector)
        if len(vector) != expected:
            raise _fault(
                model,
                f"gave {len(vector)} dimensions where its other vectors have {expected}; "
                "if the model has changed, replay the vectors",
            )
        if not 0 < len(vector) <= MAX_DIMENSIONS or not math.isfinite(norm):
            raise _fault(model, "gave a vector that is empty, too long or not finite")
        unit.append([x / norm for x in vector] if norm and abs(norm - 1) > 1e-6 else vector)
    return unit


def _fault(model: Embedder, what: str) -> Unavailable:
    return Unavailable(f"the embedding model {excerpt(model.name)} {what}")


def packed(vector: Vector) -> Packed:
    """In pgvector's binary form."""
    return Packed(struct.pack(f">hh{len(vector)}f", len(vector), 0, *vector))


def packed_array(vectors: list[Vector], type_id: int) -> Packed:
    items = (packed(vector).data for vector in vectors)
    head = struct.pack(">iiIii", 1, 0, type_id % 2**32, len(vectors), 1)
    return Packed(head + b"".join(struct.pack(">i", len(item)) + item for item in items))
