"""What makes two claims the same fact, and the keys under which claims are looked up."""

import hashlib
from json.encoder import encode_basestring as _quoted
from typing import Any, NamedTuple

from .values import canonical, comparable


def name_key(name: str | None) -> str:
    return hashlib.sha256((name or "").encode()).hexdigest()[:32]


def object_key(value: Any) -> str:
    return name_key("object " + canonical(comparable(value)))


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
        if self.object is not None:
            value = object_key(self.object)
        else:
            value = name_key(self.text and "text " + self.text)
        return Keys(name_key(self.subject), name_key(self.predicate), value)

    def body(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def spelled(self) -> str:
        """What `canonical` gives for its body, without setting up an encoder for a few strings."""
        parts = (
            "" if self.object is None else f',"object":{canonical(self.object)}',
            "" if self.predicate is None else f',"predicate":{_quoted(self.predicate)}',
            "" if self.subject is None else f',"subject":{_quoted(self.subject)}',
            "" if self.text is None else f',"text":{_quoted(self.text)}',
        )
        return f"{{{''.join(parts)[1:]}}}"
