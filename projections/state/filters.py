"""Which facts a read asks for, checked and turned into query parameters."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, get_args

from ...ledger.base.canonical_json import canonical
from ...ledger.base.display import excerpt
from ...ledger.base.validation import check_mapping, check_name, check_object, check_words
from ...ledger.db.session import Session, array
from ...ledger.errors import InvalidInput
from ...ledger.model.entities import Entities
from ...ledger.model.identity import name_key, object_key
from ...ledger.model.metadata_filters import OPERATORS, Test, read_filters
from ...ledger.model.predicates import Vocabulary
from ...ledger.rules.state import Ending
from ...ledger.store.declarations import vocabulary_at
from ...ledger.store.heads import Head
from ...ledger.store.reverts import CommitSet, read_reverts, undone_by

STATUSES = ("active", "scheduled", *get_args(Ending), "any")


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
    """Which facts to read: a status, and query parameters for whatever else was given.

    The other fields are those arguments as they were given, for the code that picks an index.
    """

    status: str
    params: dict[str, Any] = field(default_factory=dict)
    subject: str | None = None
    predicate: str | None = None
    where: Mapping[str, Any] | None = None
    test: Test | None = None
    subject_prefix: str | None = None
    value: Any = None  # The object.

    @property
    def shape(self) -> Shape:
        return Shape(self.status, frozenset(self.params))

    @property
    def asks_of_writes(self) -> bool:
        """Whether it has `by_actor` or `step`, and so depends on what has been reverted."""
        return "by_actor" in self.params

    @property
    def asks_of_names(self) -> bool:
        """Whether an alias could change what it selects."""
        return bool(self.subject or isinstance(self.value, str)) or self._shows_renamed

    @property
    def _shows_renamed(self) -> bool:
        """What an alias leaves under the other names is superseded, and never holds."""
        return self.status in ("any", "superseded", "retracted") and "ids" not in self.params

    def note_if_empty(self) -> str | None:
        """The note for a caller who found nothing, if `where` looks like a `filters`."""
        if (key := next(_operator_keys(self.where), None)) is None:
            return None
        return (
            f"nothing matched, and `where` has no operators: it keeps the facts whose metadata "
            f"contains the JSON given, so {excerpt(key)} was taken literally; use `filters`"
        )

    def resolved(self, session: Session, head: Head, seq: int) -> "Filter":
        """Return the filter as it reads at commit `seq` of a branch."""
        spelled = self.predicate or self.asks_of_names
        vocabulary = vocabulary_at(session, head, seq) if spelled else None
        undone = undone_by(read_reverts(session, head), seq) if self.asks_of_writes else None
        return self.under(vocabulary, head, seq, undone)

    def under(
        self, vocabulary: Vocabulary | None, head: Head, seq: int, undone: CommitSet | None
    ) -> "Filter":
        """As `resolved`, given the vocabulary there, and what is not live there."""
        only = self.naming(vocabulary.entities) if vocabulary else self
        if declared := vocabulary and vocabulary.find(self.predicate):
            only = replace(
                only.adding(predicate_key=name_key(declared.name)), predicate=declared.name
            )
        if undone is not None:
            segments = head.segments(seq)
            only = only.adding(
                segments=array(str(part.branch) for part in segments),
                segment_ends=array(str(min(part.upto, seq)) for part in segments),
                **undone.params(),
            )
        return only

    def naming(self, entities: Entities) -> "Filter":
        """Return the filter under its entities' names, which is this one if nothing changes."""
        only = self
        if (subject := entities.name_of(self.subject)) != self.subject:
            only = replace(only.adding(subject_key=name_key(subject)), subject=subject)
        if (value := entities.name_of(self.value)) != self.value:
            only = replace(only.adding(value_key=object_key(value)), value=value)
        if entities.aliases and self._shows_renamed:
            others = [name for alias in entities.aliases for name in alias.others]
            only = only.adding(
                other_subjects=array(map(name_key, others)),
                other_objects=array(map(object_key, others)),
            )
        return only

    def adding(self, **params: Any) -> "Filter":
        """Return the filter with more parameters, or other values for some."""
        return replace(self, params=self.params | params)

    def among(self, ids: Iterable[str]) -> "Filter":
        """Return the filter for those of these facts that pass this one."""
        return self.adding(ids=array(ids))

    def about(self, subject: str, status: str) -> "Filter":
        """Return the filter for a subject's facts of a status that otherwise pass this one."""
        return replace(self.adding(subject_key=name_key(subject)), subject=subject, status=status)

    def testing_claims(self, test: Test | None, subject_prefix: str = "") -> "Filter":
        """Add a test of the claim's JSON, and the start that its subject must have."""
        only = self.adding(claim_test=canonical(test)) if test else self
        if subject_prefix:
            only = replace(
                only.adding(subject_prefix=subject_prefix), subject_prefix=subject_prefix
            )
        return only

    @classmethod
    def by_id(cls, ids: Iterable[str]) -> "Filter":
        """Make the filter for the facts with these ids, whatever their status."""
        return cls("any").among(ids)

    @classmethod
    def of(
        cls,
        *,
        subject: object = None,
        predicate: object = None,
        object: object = None,
        type: object = None,
        where: object = None,
        filters: object = None,
        by_actor: object = None,
        step: object = None,
        status: object = None,
        **_other_arguments: object,
    ) -> "Filter":
        """Check those of a read's arguments that choose facts, and make their filter."""
        status = "active" if status is None else status
        if not isinstance(status, str) or status not in STATUSES:
            raise InvalidInput(f"status: {excerpt(status)} is not one of {', '.join(STATUSES)}")
        params: dict[str, Any] = {}
        name = spelling = value = None
        if subject is not None:
            params["subject_key"] = name_key(name := check_words(subject, "subject"))
        if predicate is not None:
            params["predicate_key"] = name_key(spelling := check_words(predicate, "predicate"))
        if object is not None:
            params["value_key"] = object_key(value := check_object(object))
        wording: dict[str, Any] = {}
        if type is not None:
            wording["type"] = check_words(type, "type")
        if where is not None and (metadata := check_mapping(where, "where")):
            wording["metadata"] = metadata
        if wording:
            params["wording"] = canonical(wording)
        if test := None if filters is None else read_filters(filters):
            params["metadata_test"] = canonical(test)
        if by_actor is not None or step is not None:
            params["by_actor"] = None if by_actor is None else check_name(by_actor, "by_actor")
            params["in_step"] = None if step is None else check_name(step, "step")
            params["open_step"] = None
        return cls(status, params, name, spelling, wording.get("metadata"), test, value=value)


def _operator_keys(where: Any, *, nested: bool = False) -> Iterator[str]:
    """Yield the parts of `where` that mem0, LangGraph or MongoDB would read as operators."""
    for key, value in where.items() if isinstance(where, Mapping) else ():
        logical = key.upper() in ("AND", "OR", "NOT") and isinstance(value, list | dict)
        if key.startswith("$") or logical or (nested and key.lower() in OPERATORS) or "." in key:
            yield key
        elif value == "*":
            yield "*"
        yield from _operator_keys(value, nested=True)
