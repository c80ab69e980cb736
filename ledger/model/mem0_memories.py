"""One of mem0's memories as a fact, for the importer and for the classes that stand in for mem0.

mem0 tells memories apart by id. So each memory has a slot of its own, whose predicate is that id
and whose exclusive value is the text. The rest of mem0's payload is the fact's metadata.
"""

from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from unicodedata import is_normalized

from .identity import Identity
from .results import Claim

SUBJECT = "mem0 memory"
# The keys that say whose a memory is. The first that it has names its scope.
OWNERS = ("user_id", "agent_id", "run_id")
# The keys of the metadata that are the ledger's and not mem0's.
ID, EXACT_TEXT = "mem0_id", "mem0_text"


def is_mem0_memory(claim: Claim | Identity) -> bool:
    """Return whether `claim` is in a memory's slot."""
    return claim.subject == SUBJECT and claim.predicate is not None


def slot_of(memory_id: str) -> dict[str, Any]:
    """Return the subject and predicate of the memory with this id."""
    return {"subject": SUBJECT, "predicate": memory_id}


def owner_of(payload: Mapping[str, Any]) -> str | None:
    """Return the user of a memory, or else its agent, or else its run."""
    return next((str(payload[name]) for name in OWNERS if payload.get(name)), None)


def metadata_of(memory_id: str, text: str, payload: Mapping[str, Any]) -> dict[str, Any]:
    """Return a memory's metadata. It has the text too if the ledger would trim or normalise it."""
    exact = {} if text == text.strip() and is_normalized("NFC", text) else {EXACT_TEXT: text}
    return {key: payload[key] for key in payload if key != EXACT_TEXT} | {ID: memory_id} | exact


def expiry_of(payload: Mapping[str, Any]) -> datetime | None:
    """Return the end of the memory's `expiration_date` in UTC, if it has one that can be read."""
    try:
        last_day = date.fromisoformat(str(payload["expiration_date"]))
        return datetime.combine(last_day, time(), UTC) + timedelta(days=1)
    except (KeyError, ValueError, OverflowError):
        return None
