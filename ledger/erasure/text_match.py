"""Looking for a text in stored content, for an erasure of everything that mentions it.

Only what people said is searched. The field names, roles and ids that everwas puts around it are
skipped, or else erasing a word such as "user" or "text" would take almost everything.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable
from itertools import combinations
from typing import Any
from urllib.parse import unquote

from ..format.records import is_as_said
from ..model.conversations import ASSISTANTS, is_message
from ..model.fact_types import read_types
from ..model.identity import Identity

_ROLES = ("user", "system", "developer", "tool", "function", *ASSISTANTS)
_MESSAGE_FIELDS = ("role", "content", "name", "metadata", "said_at")
_WORDING_FIELDS = {"text", "type", "confidence", "metadata"}
_WORD = re.compile(r"[^\W_]+")
_DIGEST_CHARS = 12
_MAX_PLAUSIBLE_TURN = 10_000
_BUILT_IN_TYPES = tuple(read_types({}))


class _RandomId(str):
    """A random id, which matches only in full, since a short text could occur in it by chance."""


class Mention:
    """Tests whether a JSON value contains one of `texts`, in any case, spacing or Unicode form.

    With `whole_words`, a match may not be part of a longer word.
    """

    def __init__(self, *texts: str, whole_words: bool = False) -> None:
        # A model's reply is JSON within a string, so there the text may be escaped.
        escaped = (
            json.dumps(t, ensure_ascii=plain)[1:-1] for t in texts for plain in (False, True)
        )
        either = "|".join(re.escape(_normalized(text)) for text in {*texts, *escaped})
        edges = (r"(?<![^\W_])", r"(?![^\W_])") if whole_words else ("", "")
        self._pattern = re.compile(f"{edges[0]}(?:{either}){edges[1]}")

    def __call__(self, value: Any) -> bool:
        if isinstance(value, dict):
            return any(self(key) or self(item) for key, item in value.items())
        if isinstance(value, list):
            return any(map(self, value))
        if isinstance(value, _RandomId):
            return bool(self._pattern.fullmatch(value))
        return value is not None and bool(self._pattern.search(_normalized(str(value))))


class KeyMention:
    """Tests whether an idempotency key contains one of `texts`.

    `Ana Silva` is also found as `ana-silva` or `AnaSilva`. So are the text's MD5, SHA-1 and SHA-256
    digests, since a key made from one would confirm a guess at the text.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        texts = set(texts)
        self._joined = {"".join(_WORD.findall(_normalized(text))) for text in texts} - {""}
        self._digests = {
            hashlib.new(name, spelled.encode(), usedforsecurity=False).hexdigest()[:_DIGEST_CHARS]
            for text in texts
            for spelled in {text, text.lower()}
            for name in ("md5", "sha1", "sha256")
        }

    def __call__(self, key: str) -> bool:
        words = _WORD.findall(_normalized(unquote(key)))
        runs = ("".join(words[a:b]) for a, b in combinations(range(len(words) + 1), 2))
        digests = (word[:_DIGEST_CHARS] for word in words)
        return not (self._joined.isdisjoint(runs) and self._digests.isdisjoint(digests))


def _normalized(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def said_in_claim(claim: dict[str, Any]) -> list[Any]:
    """Return the parts of a claim's body to search.

    That is all of it, except for the role, number and random id that everwas gives a chat message.
    """
    position: Any = claim.get("object")
    if not is_message(Identity(claim.get("subject"), claim.get("predicate"), position)):
        return [*claim.values()]
    conversation, turn = position["conversation"], position["turn"]
    said = [name for name in (claim["subject"], position["role"]) if name not in _ROLES]
    said += [] if type(turn) is int and turn < _MAX_PLAUSIBLE_TURN else [turn]
    return [*said, _RandomId(conversation) if _is_random_id(conversation) else conversation]


def _is_random_id(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("[0-9a-f]{32}", value))


def said_in(content: Any) -> Any:
    """Return the parts of a wording, a source or a commit message to search."""
    if isinstance(content, list):
        return list(map(said_in, content))
    if not isinstance(content, dict):
        return content
    if is_as_said(content):
        return [content.get(part) for part in ("subject", "predicate", "object")]
    if content.keys() <= _WORDING_FIELDS:
        kind, confidence = content.get("type"), content.get("confidence")
        own = [
            None if kind in _BUILT_IN_TYPES else kind,
            None if type(confidence) is float else confidence,
        ]
        return [content.get("text"), content.get("metadata"), *own]
    if "role" in content:
        return [
            value if name in _MESSAGE_FIELDS else [name, value]
            for name, value in content.items()
            if name != "role" or value not in _ROLES
        ]
    return content
