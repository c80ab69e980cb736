"""The entities of some facts, and the names and the facts among them that are probably one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..base.times import FOREVER
from .namesakes import probably_one
from .near_duplicates import are_near_duplicates, gist
from .predicates import Vocabulary
from .results import Fact, spans_of


@dataclass(frozen=True)
class Entity:
    """Someone or something that facts are about.

    Attributes:
        name: The name under which its facts show.
        aliases: Its other names.
        facts: How many of the facts that hold have it as their subject.
        links: How many have it as their object.
    """

    name: str
    aliases: list[str] = field(hash=False)
    facts: int
    links: int


@dataclass(frozen=True)
class Duplicates:
    """Names, or facts, that are probably one.

    Attributes:
        kind: `subject` for names, and `fact` for facts.
        members: The names or the facts. The first is the one to keep.
        reason: Why they seem to be one, in words.
    """

    kind: Literal["subject", "fact"]
    members: list[str] | list[Fact] = field(hash=False)
    reason: str


def entities_in(facts: Sequence[Fact], vocabulary: Vocabulary) -> list[Entity]:
    """Return each subject of `facts`, and each entity that has aliases, in order of name."""
    subjects = Counter(fact.subject for fact in facts if fact.subject)
    objects = Counter(fact.object for fact in facts if isinstance(fact.object, str))
    aliases = {alias.name: alias.others for alias in vocabulary.entities.aliases}
    return [
        Entity(name, list(aliases.get(name, ())), subjects[name], objects[name])
        for name in sorted(subjects.keys() | aliases.keys())
    ]


def duplicates_in(facts: Sequence[Fact], vocabulary: Vocabulary) -> list[Duplicates]:
    """Return the groups of names, and then the groups of facts."""
    names = probably_one(facts, vocabulary)
    return [*(Duplicates("subject", *group) for group in names), *_repeated(facts)]


def _repeated(facts: Sequence[Fact]) -> Iterator[Duplicates]:
    """Group the facts that say the same. Messages and documents are records, and never repeats."""
    alike: dict[tuple[str, ...], list[Fact]] = defaultdict(list)
    for fact in (fact for fact in facts if not isinstance(fact.object, dict | list)):
        alike[gist(fact)].append(fact)
    for same in (same for same in alike.values() if len(same) > 1):
        groups: dict[tuple[str | None, ...], list[Fact]] = {}
        for fact in sorted(same, key=_worth_keeping):
            # Two spellings of a subject are two subjects, until an alias says otherwise.
            parts = fact.subject, None if fact.object is None else str(fact.object).casefold()
            fitting = (
                key
                for key in groups
                if all(p in (None, k) for p, k in zip(parts, key, strict=True))
            )
            group = groups.setdefault(parts if parts in groups else next(fitting, parts), [])
            if not group or are_near_duplicates(group[0], fact):
                group.append(fact)
        for group in (group for group in groups.values() if len(group) > 1):
            yield Duplicates("fact", group, "the same statement, in nearly the same words")


def _worth_keeping(fact: Fact) -> tuple[object, ...]:
    """Sorts first the fact with the most structure, then the longest lasting, then the oldest."""
    spans = spans_of(fact.periods)
    missing = fact.subject is None, fact.predicate is None, fact.object is None
    return *missing, FOREVER - spans[-1][1], spans[0][0], fact.text
