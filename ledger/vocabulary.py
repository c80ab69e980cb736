"""A scope's declared predicates: their other spellings, and whether they have one value or many.

Each declaration is a commit on main. What the live ones come to is kept on the scope's row, which
every writer reads anyway.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from .contents import Contents
from .database import Session
from .errors import Conflict, InvalidInput
from .heads import Head
from .identity import Identity
from .liveness import Undone, read_reverts, undone_by
from .log import HERE
from .requests import Request
from .values import canonical, check_words, excerpt

STEP = "vocabulary"
RESPELLING = {"inferred": "the declared spelling"}  # The basis of such a write, as it is stored.

_DECLARING = f"""
SELECT seq, basis FROM everwas.commits
WHERE {HERE} AND step = '{STEP}' AND basis IS NOT NULL AND seq <= %(seq)s ORDER BY recorded_at, seq
"""
_SAVE = """
UPDATE everwas.scopes SET vocabulary = %(vocabulary)s
WHERE scope = %(scope)s AND vocabulary IS DISTINCT FROM %(vocabulary)s
"""


@dataclass(frozen=True)
class Predicate:
    """If it is `exclusive`, a subject has one value at a time, and every write of it says so."""

    name: str
    exclusive: bool
    aliases: list[str] = field(default_factory=list, hash=False)
    description: str | None = None


def check_predicate(name: object, exclusive: object, aliases: object, about: object) -> Predicate:
    if not isinstance(exclusive, bool):
        raise InvalidInput(f"exclusive: expected true or false, got {excerpt(exclusive)}")
    if not isinstance(aliases, list | tuple):
        raise InvalidInput(f"aliases: expected a list of names, got {excerpt(aliases)}")
    others = list(dict.fromkeys(check_words(alias, "aliases") for alias in aliases))
    description = None if about is None else check_words(about, "description")
    return Predicate(check_words(name, "predicate"), exclusive, others, description)


def _folded(name: str) -> str:
    """`lives in`, `Lives-In` and `LIVES_IN` are one spelling."""
    return re.sub(r"[\s_-]+", " ", name).casefold()


class Vocabulary:
    def __init__(self, declarations: Iterable[Predicate] = ()) -> None:
        self.predicates = list({_folded(each.name): each for each in declarations}.values())
        self._by_spelling = {
            _folded(name): each for each in self.predicates for name in (each.name, *each.aliases)
        }

    def find(self, spelling: str | None) -> Predicate | None:
        return self._by_spelling.get(_folded(spelling)) if spelling and self.predicates else None

    def respelled(self, spelling: str | None) -> str | None:
        """The declared name, if `spelling` is another for it."""
        declared = self.find(spelling)
        return declared.name if declared and declared.name != spelling else None

    def text(self) -> str | None:
        return canonical([vars(each) for each in self.predicates]) if self.predicates else None

    def with_one_more(self, new: Predicate) -> "Vocabulary":
        for spelling in (new.name, *new.aliases):
            if (other := self.find(spelling)) and _folded(other.name) != _folded(new.name):
                raise Conflict(f"{excerpt(spelling)} already stands for {excerpt(other.name)}")
        return Vocabulary([*self.predicates, new])

    def apply(self, request: Request, named: Identity | None) -> Request:
        """`request` in the declared spelling, and exclusive if that is declared."""
        declared = self.find(request.predicate or (named and named.predicate))
        if declared is None:
            return request
        if request.exclusive and not declared.exclusive:
            raise InvalidInput(
                f"exclusive: {excerpt(declared.name)} is declared to have many values"
            )
        gives = request.op not in ("end", "retract") and request.basis != RESPELLING
        subject = request.subject or (named and named.subject)
        return replace(
            request,
            predicate=declared.name if request.predicate else None,
            exclusive=bool(gives and subject and declared.exclusive),
        )


def vocabulary_of(session: Session, head: Head) -> Vocabulary:
    return vocabulary_from(head.vocabulary)


def spelled(session: Session, head: Head, seq: int, predicate: str) -> str:
    """The name that facts with this predicate have at commit `seq`."""
    vocabulary = vocabulary_of(session, head)
    if seq < head.seq or head.ancestors:
        main = head.stretches()[0]
        shared = min(seq, main.seq) if main.branch == 0 else 0
        vocabulary = vocabulary if seq > shared else standing(session, main, shared)
    return found.name if (found := vocabulary.find(predicate)) else predicate


def refresh(session: Session, head: Head) -> None:
    """Call this under the scope's lock, when main's declarations or reverts have changed."""
    if head.branch == 0:
        session.rows(_SAVE, head.params(vocabulary=declared(session, head)))


def declared(session: Session, main: Head) -> str | None:
    """What the scope's row should hold."""
    return standing(session, main, main.seq).text()


def standing(session: Session, main: Head, seq: int, dead: Undone | None = None) -> Vocabulary:
    """The declarations up to `seq`, less the `dead` ones: by default, those reverted by then."""
    if not (rows := session.rows(_DECLARING, main.params(seq=seq))):
        return Vocabulary()
    dead = undone_by(read_reverts(session, main), seq) if dead is None else dead
    contents = Contents(session, main)
    contents.load(digests=(basis for _, basis in rows))
    said: list[Any] = [contents.value(basis) or {} for at, basis in rows if not dead.has(at)]
    return Vocabulary(Predicate(**basis["declares"]) for basis in said if "declares" in basis)


@lru_cache(maxsize=256)
def vocabulary_from(text: str | None) -> Vocabulary:
    return Vocabulary(Predicate(**each) for each in json.loads(text or "[]"))
