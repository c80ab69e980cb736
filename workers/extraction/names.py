"""Giving a subject or predicate that a model spells its own way the spelling that the scope has."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field


def folded(name: str) -> str:
    """`name` without what differs between its spellings: case, spaces, `-` and `_`."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def spelling_among(name: str, names: Iterable[str | None]) -> str | None:
    """`name` if it is one of `names`, or else the first of them that is another spelling of it."""
    wanted = folded(name)
    alike = [each for each in names if each and folded(each) == wanted]
    return name if name in alike else next(iter(alike), None)


@dataclass
class Names:
    """The spellings for one reading of a source. A name that is new keeps its first spelling.

    `stored_subject` gives the scope's spelling of a subject. `stored_predicates` gives those that
    a subject has been used with, or for None those of the whole scope.
    """

    stored_subject: Callable[[str], str | None] = lambda subject: None
    stored_predicates: Callable[[str | None], list[str]] = lambda subject: []
    _new_subjects: dict[str, str] = field(default_factory=dict)
    _new_predicates: dict[str, str] = field(default_factory=dict)
    _predicates: dict[str | None, list[str]] = field(default_factory=dict)

    def subject(self, name: str) -> str:
        return self.stored_subject(name) or self._new_subjects.setdefault(folded(name), name)

    def predicate(self, name: str, subject: str | None, shown: Iterable[str]) -> str:
        """The subject's own spelling comes first, since any other would open a second slot."""
        return (
            (subject and spelling_among(name, self._used_with(subject)))
            or spelling_among(name, shown)
            or spelling_among(name, self._used_with(None))
            or self._new_predicates.setdefault(folded(name), name)
        )

    def _used_with(self, subject: str | None) -> list[str]:
        if subject not in self._predicates:
            self._predicates[subject] = self.stored_predicates(subject)
        return self._predicates[subject]
