"""What makes two claims the same fact, and the keys under which claims are looked up.

The keys are stored in the `claims` table, so the way in which they are computed must never change.
"""

import hashlib
import re
from functools import lru_cache
from typing import Any, NamedTuple

from ..base.canonical_json import canonical
from ..base.validation import comparable

_SEPARATORS = re.compile(r"[\s_-]+")


def name_key(name: str | None) -> str:
    """Return the lookup key of a subject or predicate.

    The first half of the key is the same for all spellings that differ only in case, spaces, `-`
    and `_`. So a range scan of the one index on claims also finds a name's other spellings.
    """
    name = name or ""
    return _short_name_key(name) if len(name) < 100 else _name_key(name)


def _name_key(name: str) -> str:
    return _sha256(folded(name))[:16] + _sha256(name)[:16]


_short_name_key = lru_cache(maxsize=1024)(_name_key)  # Many claims have the same predicate.


def folded(name: str) -> str:
    """Return `name` without case, spaces, `-` and `_`, which is what its spellings share."""
    return _SEPARATORS.sub("", name).casefold()


def object_key(value: Any) -> str:
    """Return the lookup key of a fact's object."""
    return _sha256("object " + canonical(comparable(value)))[:32]


def text_key(text: str | None) -> str:
    """Return the lookup key of a fact that has only a text, or for None that of a whole slot."""
    return _sha256("text " + text if text else "")[:32]


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class Keys(NamedTuple):
    """The three lookup keys of a claim, named as the columns of the `claims` table are."""

    subject_key: str
    predicate_key: str
    value_key: str


class Identity(NamedTuple):
    """The parts of a claim that decide which fact it is.

    These are the subject and predicate, with the object or else the text. An identity that has
    neither an object nor a text stands for the whole slot of its subject and predicate.

    The field names are stored format, as the keys of a claim's body. Never rename one.
    """

    subject: str | None = None
    predicate: str | None = None
    object: Any = None
    text: str | None = None

    @property
    def shares_slot(self) -> bool:
        """Whether the fact is in one slot with the other values of its subject and predicate."""
        return self.subject is not None and self.predicate is not None

    @property
    def whole_slot(self) -> bool:
        """Whether this stands for a whole slot, rather than for one value in it."""
        return self.object is None and self.text is None

    def keys(self) -> Keys:
        """Return the keys under which the claim is looked up."""
        value = text_key(self.text) if self.object is None else object_key(self.object)
        return Keys(name_key(self.subject), name_key(self.predicate), value)

    def body(self) -> dict[str, Any]:
        """Return the JSON object that is stored as the claim's body."""
        return {
            name: value for name, value in zip(self._fields, self, strict=True) if value is not None
        }
