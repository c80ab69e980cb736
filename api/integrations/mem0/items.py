"""Facts in the shapes in which mem0 gives its memories."""

import hashlib
import secrets
import time
import unicodedata
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from ....ledger.model.mem0_memories import EXACT_TEXT, ID, OWNERS, is_mem0_memory
from ....ledger.model.rendering import line_text
from ....ledger.model.results import Claim, Fact

Item = dict[str, Any]

# The `mem0_id` that the facts of a conversation share. Each of them goes by its own id as a fact.
EXTRACTED = "everwas.mem0:extracted"
# mem0 gives these beside `metadata`, and not in it.
_PROMOTED = (*OWNERS, "actor_id", "role", "attributed_to", "expiration_date")
_NOT_METADATA = {*_PROMOTED, "created_at", "updated_at", ID, EXACT_TEXT}


def new_memory_id() -> str:
    """A version 7 UUID. Facts are listed by predicate, so memories come in the order of adding."""
    milliseconds, rest = divmod(time.time_ns(), 1_000_000)
    stamp = milliseconds << 16 | 7 << 12 | rest * 4096 // 1_000_000
    return str(UUID(int=stamp << 64 | 2 << 62 | secrets.randbits(62)))


def id_of(claim: Claim) -> str | None:
    """The id of the memory that a fact is, or None if it is some other fact of the scope."""
    if is_mem0_memory(claim):
        return claim.predicate
    stored = claim.metadata.get(ID)
    return str(UUID(claim.id)) if stored == EXTRACTED else stored and str(stored)


def text_of(claim: Claim) -> str:
    """The text as it was given, unless the fact has been reworded through the ledger since."""
    exact = claim.metadata.get(EXACT_TEXT)
    if isinstance(exact, str) and unicodedata.normalize("NFC", exact).strip() == claim.text:
        return exact
    return claim.text if claim.object is None else line_text(claim)


def is_kept(fact: Fact) -> bool:
    """Whether mem0 would still have the memory. It keeps one that has expired, and hides it."""
    return fact.status in ("active", "scheduled", "expired")


def current(versions: Iterable[Fact]) -> Fact | None:
    """The one of a memory's facts that it now is, or None if the memory has been deleted."""
    if len(kept := [fact for fact in versions if is_kept(fact) and fact.periods]) == 1:
        return kept[0]
    return max(kept, key=lambda f: (f.status == "active", times_of(f)["updated_at"]), default=None)


def times_of(fact: Fact) -> dict[str, Any]:
    """As they were stored, or else when the fact began to hold."""
    stored = fact.metadata
    if "created_at" in stored and isinstance(stored.get("updated_at"), str):
        return {"created_at": stored["created_at"], "updated_at": stored["updated_at"]}
    starts = [start.isoformat() for start, _ in fact.periods if start] or [""]
    return {"created_at": stored.get("created_at", starts[0]), "updated_at": starts[-1]}


def item_of(fact: Fact, **score: float | None) -> Item:
    """The memory as `get` gives it with `score=None`, and as `get_all` does with no score."""
    text, stored = text_of(fact), fact.metadata
    return {
        "id": id_of(fact),
        "memory": text,
        "hash": hashlib.md5(text.encode(), usedforsecurity=False).hexdigest(),
        "metadata": {key: stored[key] for key in stored if key not in _NOT_METADATA} or None,
        **score,
        **times_of(fact),
        **{key: stored[key] for key in _PROMOTED if key in stored},
    }
