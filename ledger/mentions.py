"""Looking for a text in what people said, and not in the words that everwas puts around that."""

import json
import re
import unicodedata
from typing import Any

from .aging import read_types
from .messages import ASSISTANTS

_ROLES = ("user", "system", "developer", "tool", "function", *ASSISTANTS)
_OF_A_MESSAGE = ("role", "content", "name", "metadata", "said_at")
_OF_A_WORDING = {"text", "type", "confidence", "metadata"}
_TYPES = tuple(read_types({}))


class Mention:
    """Looks for a text in JSON, whatever its letter case, spacing and Unicode form."""

    def __init__(self, *texts: str, whole_words: bool = False) -> None:
        # A model's reply is JSON within a string, so there the text may be escaped.
        escaped = (
            json.dumps(t, ensure_ascii=plain)[1:-1] for t in texts for plain in (False, True)
        )
        either = "|".join(re.escape(_folded(text)) for text in {*texts, *escaped})
        edges = (r"(?<![^\W_])", r"(?![^\W_])") if whole_words else ("", "")
        self._pattern = re.compile(f"{edges[0]}(?:{either}){edges[1]}")

    def __call__(self, value: Any) -> bool:
        if isinstance(value, dict):
            return any(self(key) or self(item) for key, item in value.items())
        if isinstance(value, list):
            return any(map(self, value))
        return value is not None and bool(self._pattern.search(_folded(str(value))))


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def said_in_claim(claim: dict[str, Any]) -> list[Any]:
    place = claim.get("object")
    if isinstance(place, dict) and place.keys() == {"conversation", "turn", "role"}:
        named = claim.get("subject"), claim.get("predicate"), place["role"]
        return [name for name in named if name not in _ROLES]
    return [*claim.values()]


def said_in_basis(basis: dict[str, Any]) -> list[Any]:
    declared = [*basis.get("declares", {}).values()]
    rejected = [each.get("item") for each in basis.get("rejected", ())]
    reasons = [each.get("reason") for each in basis.get("rejected", ())]
    given = [basis.get(name) for name in ("quote", "replies", "metadata")]
    said = [*declared, *rejected, *reasons, *given, said_in(basis.get("messages"))]
    return [part for part in said if not isinstance(part, bool)]


def said_in(content: Any) -> Any:
    """For a wording, a source or a message."""
    if isinstance(content, list):
        return list(map(said_in, content))
    if not isinstance(content, dict):
        return content
    if content.keys() <= _OF_A_WORDING:
        kind, confidence = content.get("type"), content.get("confidence")
        own = [None if kind in _TYPES else kind, None if type(confidence) is float else confidence]
        return [content.get("text"), content.get("metadata"), *own]
    if "role" in content:
        return [
            value if name in _OF_A_MESSAGE else [name, value]
            for name, value in content.items()
            if name != "role" or value not in _ROLES
        ]
    return content
