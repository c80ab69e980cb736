"""What makes two claims the same fact, and the keys under which claims are looked up."""

import hashlib
import re
from typing import Any, NamedTuple

from ..base.canonical_json import canonical
from ..base.validation import comparable

_SEPARATORS = re.compile(r"[\s_-]+")


def name_key(name: str | None) -> str:
    """The key of a subject or predicate.

    Its first half is the same for all spellings that differ only in case, spaces, `-` and `_`. So
    the one index on claims also finds a name's other spellings.
    """
    return _sha256(folded(name or ""))[:16] + _sha256(name or "")[:16]


def folded(name: str) -> str:
    return _SEPARATORS.sub("", name).casefold()


def object_key(value: Any) -> str:
    return _sha256("object " + canonical(comparable(value)))[:32]


def text_key(text: str | None) -> str:
    return _sha256("text " + text if text else "")[:32]


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class Keys(NamedTuple):
    subject_key: str
    predicate_key: str
    value_key: str


class Identity(NamedTuple):
    """A subject and predicate with an object, or else with a text. With neither, their slot."""

    subject: str | None = None
    predicate: str | None = None
    object: Any = None
    text: str | None = None

    @property
    def shares_slot(self) -> bool:
        return self.subject is not None and self.predicate is not None

    @property
    def whole_slot(self) -> bool:
        return self.object is None and self.text is None

    def keys(self) -> Keys:
        value = text_key(self.text) if self.object is None else object_key(self.object)
        return Keys(name_key(self.subject), name_key(self.predicate), value)

    def body(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}
