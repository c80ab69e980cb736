"""Which facts a read asks for, checked and turned into query parameters."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, get_args

from ...ledger.base.canonical_json import canonical
from ...ledger.base.display import excerpt
from ...ledger.base.validation import check_mapping, check_object, check_words
from ...ledger.db.session import Session, array
from ...ledger.errors import InvalidInput
from ...ledger.model.identity import name_key, object_key
from ...ledger.rules.state import Ending
from ...ledger.store.declarations import vocabulary_at
from ...ledger.store.heads import Head

STATUSES = ("active", "scheduled", *get_args(Ending), "any")
_OPERATORS = {"eq", "ne", "gt", "gte", "lt", "lte", "in", "nin", "contains", "icontains"}


class Shape(NamedTuple):
    """All that the SQL for a filter depends on: its status, and the names of its parameters."""

    status: str
    given: frozenset[str]

    @property
    def is_slot(self) -> bool:
        """Whether the filter gives both a subject and a predicate."""
        return "subject_key" in self.given and "predicate_key" in self.given


@dataclass(frozen=True)
class Filter:
    """Which facts to read: a status, and query parameters for whatever else was given."""

    status: str
    params: dict[str, str]
    subject: str | None = None
    predicate: str | None = None
    where: Mapping[str, Any] | None = None

    @property
    def shape(self) -> Shape:
        return Shape(self.status, frozenset(self.params))

    def note_if_empty(self) -> str | None:
        """Word a note for a caller who found nothing, if `where` looks like another store's
        filter.
        """
        if (key := next(_operator_keys(self.where), None)) is None:
            return None
        return (
            f"nothing matched, and `where` has no operators: it keeps the facts whose metadata "
            f"contains the JSON given, so {excerpt(key)} was taken literally"
        )

    def spelled(self, session: Session, head: Head, seq: int) -> "Filter":
        """Return the filter with its predicate as the branch's vocabulary spelled it at `seq`."""
        declared = self.predicate and vocabulary_at(session, head, seq).find(self.predicate)
        if not declared:
            return self
        params = self.params | {"predicate_key": name_key(declared.name)}
        return replace(self, params=params, predicate=declared.name)

    @classmethod
    def by_id(cls, ids: Iterable[str]) -> "Filter":
        """Make the filter for the facts with these ids, whatever their status."""
        return cls("any", {"ids": array(ids)})

    @classmethod
    def of(
        cls,
        *,
        subject: object = None,
        predicate: object = None,
        object: object = None,
        type: object = None,
        where: object = None,
        status: object = None,
    ) -> "Filter":
        """Check a caller's arguments and make their filter. Bad ones raise `InvalidInput`."""
        status = "active" if status is None else status
        if not isinstance(status, str) or status not in STATUSES:
            raise InvalidInput(f"status: {excerpt(status)} is not one of {', '.join(STATUSES)}")
        params: dict[str, str] = {}
        name = spelling = None
        if subject is not None:
            params["subject_key"] = name_key(name := check_words(subject, "subject"))
        if predicate is not None:
            params["predicate_key"] = name_key(spelling := check_words(predicate, "predicate"))
        if object is not None:
            params["value_key"] = object_key(check_object(object))
        wording: dict[str, Any] = {}
        if type is not None:
            wording["type"] = check_words(type, "type")
        if where is not None and (metadata := check_mapping(where, "where")):
            wording["metadata"] = metadata
        if wording:
            params["wording"] = canonical(wording)
        return cls(status, params, name, spelling, wording.get("metadata"))


def _operator_keys(where: Any, *, nested: bool = False) -> Iterator[str]:
    """Yield the parts of `where` that mem0, LangGraph or MongoDB would read as more than a
    value.
    """
    for key, value in where.items() if isinstance(where, Mapping) else ():
        logical = key.upper() in ("AND", "OR", "NOT") and isinstance(value, list | dict)
        if key.startswith("$") or logical or (nested and key.lower() in _OPERATORS) or "." in key:
            yield key
        elif value == "*":
            yield "*"
        yield from _operator_keys(value, nested=True)
