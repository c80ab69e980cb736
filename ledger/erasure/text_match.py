"""Looking for a text in what people said, and not in the words that everwas puts around that."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable
from itertools import combinations
from typing import Any
from urllib.parse import unquote

from ..format.records import is_as_said
from ..model.conversations import ASSISTANTS
from ..model.fact_types import read_types

_ROLES = ("user", "system", "developer", "tool", "function", *ASSISTANTS)
_OF_A_MESSAGE = ("role", "content", "name", "metadata", "said_at")
_OF_A_WORDING = {"text", "type", "confidence", "metadata"}
_WORD = re.compile(r"[^\W_]+")
_DIGEST_CHARS = 12
_MOST_TURNS = 10_000
_TYPES = tuple(read_types({}))


class _Id(str):
    """A random id, in which a short text could be found by chance. Only all of it is a mention."""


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
        if isinstance(value, _Id):
            return bool(self._pattern.fullmatch(value))
        return value is not None and bool(self._pattern.search(_folded(str(value))))


class KeyMention:
    """Looks for texts in an idempotency key, where `Ana Silva` may be `ana-silva` or `AnaSilva`.

    It also knows a text's usual digests, since a key made of one would confirm a guess.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        texts = set(texts)
        self._joined = {"".join(_WORD.findall(_folded(text))) for text in texts} - {""}
        self._digests = {
            hashlib.new(name, spelled.encode(), usedforsecurity=False).hexdigest()[:_DIGEST_CHARS]
            for text in texts
            for spelled in {text, text.lower()}
            for name in ("md5", "sha1", "sha256")
        }

    def __call__(self, key: str) -> bool:
        words = _WORD.findall(_folded(unquote(key)))
        runs = ("".join(words[a:b]) for a, b in combinations(range(len(words) + 1), 2))
        digests = (word[:_DIGEST_CHARS] for word in words)
        return not (self._joined.isdisjoint(runs) and self._digests.isdisjoint(digests))


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def said_in_claim(claim: dict[str, Any]) -> list[Any]:
    """All of a claim, but for the roles, numbers and random id that everwas gives a message."""
    place: Any = claim.get("object")
    shaped = isinstance(place, dict) and place.keys() == {"conversation", "turn", "role"}
    if not shaped or "predicate" in claim or "subject" not in claim:
        return [*claim.values()]
    conversation, turn = place["conversation"], place["turn"]
    said = [name for name in (claim["subject"], place["role"]) if name not in _ROLES]
    said += [] if type(turn) is int and turn < _MOST_TURNS else [turn]
    return [*said, _Id(conversation) if _is_random_id(conversation) else conversation]


def _is_random_id(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("[0-9a-f]{32}", value))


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
    if is_as_said(content):
        return content["predicate"]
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
