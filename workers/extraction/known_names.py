"""Give the subjects and predicates that a model proposes the spellings that the scope uses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ...ledger.model.identity import folded


def spelling_among(name: str, names: Iterable[str | None]) -> str | None:
    """Return `name` if it is in `names`, or else the first other spelling of it there, or None."""
    wanted = folded(name)
    alike = [each for each in names if each and folded(each) == wanted]
    return name if name in alike else next(iter(alike), None)


@dataclass
class KnownNames:
    """Chooses the spellings during one extraction. A new name keeps its first spelling.

    Attributes:
        stored_subject: Returns the scope's spelling of a subject.
        stored_predicate: Returns the scope's spelling of a predicate as it is used with the given
            subject, or with any subject if that is None.
    """

    stored_subject: Callable[[str], str | None] = lambda subject: None
    stored_predicate: Callable[[str, str | None], str | None] = lambda predicate, subject: None
    _new_subjects: dict[str, str] = field(default_factory=dict)
    _predicates: dict[str, str] = field(default_factory=dict)

    def subject(self, name: str) -> str:
        """Return the spelling to use for the subject `name`."""
        return self.stored_subject(name) or self._new_subjects.setdefault(folded(name), name)

    def predicate(self, name: str, subject: str | None, shown: Iterable[str]) -> str:
        """Return the spelling to use for the predicate `name`.

        The spelling that `subject` already has comes first, because any other would open a second
        slot. Next comes a spelling that the model was `shown`, and then any in the scope.
        """
        if own := subject and self.stored_predicate(name, subject):
            return own
        if (key := folded(name)) not in self._predicates:
            known = spelling_among(name, shown) or self.stored_predicate(name, None)
            self._predicates[key] = known or name
        return self._predicates[key]
