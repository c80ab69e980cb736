"""Declared predicates: their spellings, and whether a subject has one value of each or many."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from ..base.display import excerpt
from ..base.validation import check_words
from ..errors import Conflict, InvalidInput
from ..limits import MAX_ALIASES, MAX_DECLARATION_CHARS
from .commands import Command
from .identity import Identity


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


def check_aliases_size(aliases: object) -> None:
    """The limit on a new declaration. One that was stored before the limit may be larger."""
    listed = aliases if isinstance(aliases, list | tuple) else ()
    if len(listed) > MAX_ALIASES:
        raise InvalidInput(f"aliases: {len(listed):,} names, and the limit is {MAX_ALIASES:,}")
    if (chars := sum(len(a) for a in listed if isinstance(a, str))) > MAX_DECLARATION_CHARS:
        raise InvalidInput(
            f"aliases: {chars:,} characters in all, and the limit is {MAX_DECLARATION_CHARS:,}"
        )


def _folded(name: str) -> str:
    """`lives in`, `Lives-In` and `LIVES_IN` are one spelling."""
    return re.sub(r"[\s_-]+", " ", name).casefold()


class Vocabulary:
    """What some declarations come to. A later one replaces an earlier one of the same name."""

    def __init__(self, declarations: Iterable[Predicate] = ()) -> None:
        self.predicates = list({_folded(each.name): each for each in declarations}.values())
        self._by_spelling = {
            _folded(name): each for each in self.predicates for name in (each.name, *each.aliases)
        }

    def find(self, spelling: str | None) -> Predicate | None:
        return self._by_spelling.get(_folded(spelling)) if spelling and self.predicates else None

    def refuse_shared_spellings(self) -> None:
        """Raise `Conflict` if two of the predicates have a spelling in common."""
        owners: dict[str, Predicate] = {}
        for each in self.predicates:
            for spelling in (each.name, *each.aliases):
                if (other := owners.setdefault(_folded(spelling), each)) is not each:
                    raise Conflict(
                        f"{excerpt(spelling)} already stands for {excerpt(other.name)}, "
                        f"so it cannot stand for {excerpt(each.name)} too"
                    )

    def respell(self, identity: Identity) -> Identity:
        declared = self.find(identity.predicate)
        return identity._replace(predicate=declared.name) if declared else identity

    def apply(self, command: Command, named: Identity | None) -> Command:
        """`command` in the declared spelling, and exclusive if that is declared."""
        declared = self.find(command.predicate or (named and named.predicate))
        if declared is None:
            return command
        if command.exclusive and not declared.exclusive:
            raise InvalidInput(
                f"exclusive: {excerpt(declared.name)} is declared to have many values"
            )
        gives = command.op not in ("end", "retract")
        subject = command.subject or (named and named.subject)
        exclusive = bool(gives and subject and declared.exclusive)
        return replace(command, predicate=declared.name, exclusive=exclusive)

    def as_said(self, command: Command, named: Identity | None) -> dict[str, Any] | None:
        """What `apply` takes from `command`, so that it can be put back. None is nothing.

        Within that, None stands for whatever the fact that it names turns out to have.
        """
        if (declared := self.find(command.predicate or (named and named.predicate))) is None:
            return None
        applied = self.apply(command, named)
        if named is None:
            same = (command.predicate, command.exclusive) == (applied.predicate, applied.exclusive)
            return (
                None if same else {"predicate": command.predicate, "exclusive": command.exclusive}
            )
        inherits = not command.exclusive and command.op not in ("end", "retract")
        # The id that a caller holds may be that of the fact under its earlier spelling.
        earlier = named.predicate if named.predicate != declared.name else None
        return {
            "predicate": command.predicate or earlier,
            "exclusive": None if inherits else command.exclusive,
        }
