"""Entities: the names that aliases have made one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ..base.display import excerpt
from ..base.validation import check_words
from ..errors import InvalidInput
from .identity import Identity

_WORD = re.compile(r"\w+")
_LONGEST_IN_QUERY = 8  # The words of one name.
_NAMES_IN_QUERY = 8  # Of one entity.


@dataclass(frozen=True)
class Alias:
    """The statement that some names are one entity.

    Attributes:
        name: The name under which the entity's facts show.
        others: Its other names.
    """

    name: str
    others: list[str] = field(hash=False)


class Name(NamedTuple):
    """A name, which is stored as a claim that has only a subject."""

    id: str
    text: str | None  # None if it has been erased.

    @property
    def key(self) -> str | tuple[str]:
        """What tells names apart. A pull can give a name two ids, and an erased one has no text."""
        return self.text or (self.id,)


class Link(NamedTuple):
    """One `alias` record: its place in the log, and the two names that it makes one."""

    seq: int
    n: int
    name: Name
    other: Name


def check_alias(name: object, others: object) -> Alias:
    """Check the arguments of `alias`, and return them without repeats."""
    own, listed = check_words(name, "name"), [others] if isinstance(others, str) else others
    if not isinstance(listed, list | tuple):
        raise InvalidInput(f"others: expected a list of names, got {excerpt(others)}")
    names = dict.fromkeys(check_words(other, "others") for other in listed)
    if not (rest := [other for other in names if other != own]):
        raise InvalidInput(f"others: give at least one name apart from {excerpt(own)}")
    return Alias(own, rest)


class Entities:
    """The entities that some links make. It is false if there are none.

    Names that are linked, however indirectly, are one entity. It is called by the `name` of its
    last link. An erased name still links the others, and stands for nothing itself.
    """

    def __init__(self, links: Iterable[Link] = ()) -> None:
        links = list(links)
        joined: dict[Any, list[Name]] = defaultdict(list)
        for link in links:
            joined[link.name.key].append(link.other)
            joined[link.other.key].append(link.name)
        self._names: dict[str, list[str]] = {}  # For each name, all of its entity's, its own first.
        self._with_erased: set[str] = set()
        for link in reversed(links):
            found, members = {link.name.key}, [link.name]
            for member in members:  # The list grows as it is read.
                fresh = {n.key: n for n in joined.pop(member.key, ()) if n.key not in found}
                found |= fresh.keys()
                members += fresh.values()
            if len(members) > 1:
                texts = [member.text for member in members if member.text]
                self._names |= dict.fromkeys(texts, texts)
                self._with_erased.update(texts if len(texts) < len(members) else ())

    def __bool__(self) -> bool:
        return bool(self._names)

    def __contains__(self, value: object) -> bool:
        return isinstance(value, str) and value in self._names

    @cached_property
    def aliases(self) -> list[Alias]:
        """Each entity that has several names, in order of name."""
        own = (names for name, names in sorted(self._names.items()) if name == names[0])
        return [Alias(names[0], sorted(names[1:])) for names in own if len(names) > 1]

    def name_of(self, value: Any) -> Any:
        """Return the name of the entity that `value` stands for, or else `value`."""
        return self._names[value][0] if value in self else value

    def names_of(self, name: str) -> list[str]:
        """Return all the names of the entity that `name` stands for, with its own first."""
        return self._names.get(name, [name])

    def has_erased_name(self, value: object) -> bool:
        """Whether `value` is a name of an entity that has lost another to an erasure."""
        return value in self and value in self._with_erased

    def rename(self, identity: Identity) -> Identity:
        """Return `identity` with its subject and its object under their entities' names."""
        if not self._names:
            return identity
        return identity._replace(
            subject=self.name_of(identity.subject), object=self.name_of(identity.object)
        )

    @cached_property
    def by_words(self) -> dict[tuple[str, ...], list[str]]:
        """The names of each entity, by the words of any one of them in lower case."""
        return {
            tuple(word.casefold() for word in _WORD.findall(name)): names
            for name, names in self._names.items()
        }


def with_all_names(query: str, scopes: Sequence[Entities]) -> str:
    """Return a query in which each entity has its own name, followed by some of its others.

    The longest name counts, in any letter case. Only beside other capitals is "will" not Will.
    """
    if not (known := [entities.by_words for entities in scopes if entities]):
        return query
    words, parts, done, at = list(_WORD.finditer(query)), list[str](), 0, 0
    while at < len(words):
        for end in range(min(at + _LONGEST_IN_QUERY, len(words)), at, -1):
            key = tuple(word[0].casefold() for word in words[at:end])
            if not (names := [name for each in known for name in each.get(key, ())]):
                continue
            written = query[words[at].start() : words[end - 1].end()]
            if written in names or query.islower() or not written.islower():
                shown = {name.casefold(): name for name in (written, *names[:_NAMES_IN_QUERY])}
                del shown[names[0].casefold()]
                aside = f" ({', '.join(shown.values())})" if shown else ""
                parts += query[done : words[at].start()], names[0], aside
                done, at = words[end - 1].end(), end - 1
                break
        at += 1
    return "".join(parts) + query[done:]
