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
from .entities import Entities
from .identity import Identity


@dataclass(frozen=True)
class Predicate:
    """A declared predicate: the one name of a relation, and its other spellings.

    Attributes:
        name: The spelling under which facts are stored and shown.
        exclusive: True if a subject has one value at a time, which makes every write of the
            predicate exclusive. False if a subject may have many values.
        aliases: Other spellings, which writes and reads take to mean `name`.
        description: What the predicate means. The chat model sees this when it extracts facts.
    """

    # These field names are stored format: they are the keys of a declaration in a commit's basis.
    name: str
    exclusive: bool
    aliases: list[str] = field(default_factory=list, hash=False)
    description: str | None = None


def check_predicate(name: object, exclusive: object, aliases: object, about: object) -> Predicate:
    """Check the arguments of a declaration, and return it with repeated aliases removed."""
    if not isinstance(exclusive, bool):
        raise InvalidInput(f"exclusive: expected true or false, got {excerpt(exclusive)}")
    if not isinstance(aliases, list | tuple):
        raise InvalidInput(f"aliases: expected a list of names, got {excerpt(aliases)}")
    others = list(dict.fromkeys(check_words(alias, "aliases") for alias in aliases))
    description = None if about is None else check_words(about, "description")
    return Predicate(check_words(name, "predicate"), exclusive, others, description)


def check_aliases_size(aliases: object, field: str = "aliases") -> None:
    """Raise `InvalidInput` if a new declaration has too many aliases, or too long ones.

    This is separate from `check_predicate`, because a declaration that was stored before these
    limits existed may exceed them and must still load.
    """
    listed = aliases if isinstance(aliases, list | tuple) else ()
    if len(listed) > MAX_ALIASES:
        raise InvalidInput(f"{field}: {len(listed):,} names, and the limit is {MAX_ALIASES:,}")
    if (chars := sum(len(a) for a in listed if isinstance(a, str))) > MAX_DECLARATION_CHARS:
        raise InvalidInput(
            f"{field}: {chars:,} characters in all, and the limit is {MAX_DECLARATION_CHARS:,}"
        )


def spelling_key(name: str) -> str:
    """Return a key that is the same for `lives in`, `Lives-In` and `LIVES_IN`."""
    return re.sub(r"[\s_-]+", " ", name).casefold()


class Vocabulary:
    """The predicates in force after a series of declarations, and the entities that aliases make.

    A later declaration replaces an earlier one of the same name.
    """

    def __init__(
        self, declarations: Iterable[Predicate] = (), entities: Entities | None = None
    ) -> None:
        self.entities = entities or Entities()
        self.predicates = list({spelling_key(each.name): each for each in declarations}.values())
        self._by_spelling = {
            spelling_key(name): each
            for each in self.predicates
            for name in (each.name, *each.aliases)
        }

    def find(self, spelling: str | None) -> Predicate | None:
        """Return the predicate that has `spelling` as its name or as an alias, if there is one."""
        return (
            self._by_spelling.get(spelling_key(spelling)) if spelling and self.predicates else None
        )

    def refuse_shared_spellings(self) -> None:
        """Raise `Conflict` if two of the predicates have a spelling in common."""
        owners: dict[str, Predicate] = {}
        for each in self.predicates:
            for spelling in (each.name, *each.aliases):
                if (other := owners.setdefault(spelling_key(spelling), each)) is not each:
                    raise Conflict(
                        f"{excerpt(spelling)} already stands for {excerpt(other.name)}, "
                        f"so it cannot stand for {excerpt(each.name)} too"
                    )

    def respell(self, identity: Identity) -> Identity:
        """Return `identity` with its predicate as declared, and with its entities' names."""
        declared, identity = self.find(identity.predicate), self.entities.rename(identity)
        return identity._replace(predicate=declared.name) if declared else identity

    def apply(self, command: Command, named: Identity | None) -> Command:
        """Return `command` in the declared spelling, and exclusive if that is declared.

        `named` is the identity of the fact that the command points at, if it points at one. Raises
        `InvalidInput` for an exclusive write of a predicate that is declared to have many values.
        """
        if command.subject in self.entities or command.object in self.entities:
            subject, value = map(self.entities.name_of, (command.subject, command.object))
            command = replace(command, subject=subject, object=value)
        declared = self.find(command.predicate or (named and named.predicate))
        if declared is None:
            return command
        if command.exclusive and not declared.exclusive:
            raise InvalidInput(
                f"exclusive: {excerpt(declared.name)} is declared to have many values"
            )
        subject = command.subject or (named and named.subject)
        exclusive = bool(subject and declared.exclusive and not command.removes_time)
        return replace(command, predicate=declared.name, exclusive=exclusive)

    def as_said(
        self, command: Command, named: Identity | None, named_id: str | None = None
    ) -> dict[str, Any] | None:
        """Return what the caller gave, before `apply`, or None if that changes nothing.

        It is stored with the write, so that reverting a declaration or an alias can restore it. It
        has the `predicate` and `exclusive`, and the `subject` or `object` if that is an entity's
        name. None stands for a value that the write takes from the fact that it names. Several
        facts may have become that one, so `named` is then the id that the caller gave.
        """
        declared = self.find(command.predicate or (named and named.predicate))
        if declared is None and not self.entities:
            return None
        applied = self.apply(command, named)
        names: dict[str, Any] = {
            part: given
            for part in ("subject", "object")
            if (given := getattr(command, part)) != getattr(applied, part)
        }
        if named is None:
            same = (command.predicate, command.exclusive) == (applied.predicate, applied.exclusive)
            said = {"predicate": command.predicate, "exclusive": command.exclusive}
            return None if same and not names else said | names
        if named.subject in self.entities or named.object in self.entities:
            names["named"] = named_id
            names |= {"subject": None} if command.subject is None else {}
            names |= {"object": None} if command.object is None and command.text is None else {}
        if declared is None and not names:
            return None
        inherits = not command.exclusive and not command.removes_time
        # The id that a caller holds may be that of the fact under its earlier spelling.
        earlier = named.predicate if declared and named.predicate != declared.name else None
        return names | {
            "predicate": command.predicate or earlier,
            "exclusive": None if inherits else command.exclusive,
        }
