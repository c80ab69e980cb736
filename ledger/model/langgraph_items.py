"""Where an item of a LangGraph store is kept, for the importer and for `LangGraphStore`."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..base.display import excerpt
from ..errors import InvalidInput

PLAIN_NAME = re.compile(r"[A-Za-z0-9_@:/-]+")


class Slot(NamedTuple):
    """An item's namespace as a subject, and its key as a predicate."""

    subject: str
    predicate: str


def labels(namespace: Sequence[str]) -> tuple[str, ...]:
    if not all(isinstance(label, str) for label in namespace):
        raise InvalidInput(f"namespace: expected strings, got {excerpt(namespace)}")
    return tuple(namespace)


def slot_of(namespace: Sequence[str], key: object) -> Slot:
    """The ledger trims and normalises names, so any that is not plain is spelled as JSON."""

    def spelled(name: str) -> str:
        return name if PLAIN_NAME.fullmatch(name) else json.dumps(name)

    return Slot(".".join(map(spelled, labels(namespace))) or ".", spelled(str(key)))


def under(prefix: Sequence[str]) -> dict[str, Any]:
    """The metadata that the items under a namespace have in common."""
    return {"namespace": {str(depth): label for depth, label in enumerate(prefix)}}
