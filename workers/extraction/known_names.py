"""Giving a subject or predicate that a model spells its own way the spelling that the scope has."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ...ledger.model.identity import folded


def spelling_among(name: str, names: Iterable[str | None]) -> str | None:
    """`name` if it is one of `names`, or else the first of them that is another spelling of it."""
    wanted = folded(name)
    alike = [each for each in names if each and folded(each) == wanted]
    return name if name in alike else next(iter(alike), None)


@dataclass
class Names:
    """The spellings for one reading of a source. A name that is new keeps its first spelling.

    `stored_subject` gives the scope's spelling of a subject. `stored_predicate` gives that of a
    predicate, as used with a subject, or for None with any.
    """

    stored_subject: Callable[[str], str | None] = lambda subject: None
    stored_predicate: Callable[[str, str | None], str | None] = lambda predicate, subject: None
    _new_subjects: dict[str, str] = field(default_factory=dict)
    _predicates: dict[str, str] = field(default_factory=dict)

    def subject(self, name: str) -> str:
        return self.stored_subject(name) or self._new_subjects.setdefault(folded(name), name)

    def predicate(self, name: str, subject: str | None, shown: Iterable[str]) -> str:
        """The subject's own spelling comes first, since any other would open a second slot."""
        if own := subject and self.stored_predicate(name, subject):
            return own
        if (key := folded(name)) not in self._predicates:
            known = spelling_among(name, shown) or self.stored_predicate(name, None)
            self._predicates[key] = known or name
        return self._predicates[key]
