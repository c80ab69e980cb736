"""A branch's declared predicates: their other spellings, and whether they have one value or many.

Each declaration is a commit. A branch goes by those that are live in its own history, so one that
is made on main changes nothing for a branch that had forked before. `spelling.py` applies them to
the writes that came earlier.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from .contents import Contents
from .database import Session
from .errors import Conflict, InvalidInput
from .heads import Head
from .identity import Identity
from .limits import MAX_ALIASES, MAX_DECLARATION_CHARS
from .liveness import Undone, read_reverts, undone_by
from .log import HERE, STRETCH, along
from .requests import Request
from .values import check_words, excerpt

STEP = "vocabulary"
_VERSIONS_CACHED = 1_000

_DECLARING = f"""
SELECT seq, recorded_at, basis FROM everwas.commits
WHERE {STRETCH} AND step = '{STEP}' AND basis IS NOT NULL AND seq <= %(seq)s
ORDER BY recorded_at, seq
"""
_NEW_VERSION = f"""
UPDATE everwas.branches SET vocabulary = gen_random_uuid() WHERE {HERE} RETURNING vocabulary
"""
_NEW_VERSIONS = """
UPDATE everwas.branches SET vocabulary = gen_random_uuid()
WHERE scope = %(scope)s AND vocabulary IS NOT NULL
"""


@dataclass(frozen=True)
class Predicate:
    """If it is `exclusive`, a subject has one value at a time, and every write of it says so."""

    name: str
    exclusive: bool
    aliases: list[str] = field(default_factory=list, hash=False)
    description: str | None = None


class Declaration(NamedTuple):
    seq: int
    recorded_at: datetime
    predicate: Predicate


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

    def apply(self, request: Request, named: Identity | None) -> Request:
        """`request` in the declared spelling, and exclusive if that is declared."""
        declared = self.find(request.predicate or (named and named.predicate))
        if declared is None:
            return request
        if request.exclusive and not declared.exclusive:
            raise InvalidInput(
                f"exclusive: {excerpt(declared.name)} is declared to have many values"
            )
        gives = request.op not in ("end", "retract")
        subject = request.subject or (named and named.subject)
        exclusive = bool(gives and subject and declared.exclusive)
        return replace(request, predicate=declared.name, exclusive=exclusive)

    def as_said(self, request: Request, named: Identity | None) -> dict[str, Any] | None:
        """What `apply` takes from `request`, so that it can be put back. None is nothing.

        Within that, None stands for whatever the fact that it names turns out to have.
        """
        if (declared := self.find(request.predicate or (named and named.predicate))) is None:
            return None
        applied = self.apply(request, named)
        if named is None:
            same = (request.predicate, request.exclusive) == (applied.predicate, applied.exclusive)
            return (
                None if same else {"predicate": request.predicate, "exclusive": request.exclusive}
            )
        inherits = not request.exclusive and request.op not in ("end", "retract")
        # The id that a caller holds may be that of the fact under its earlier spelling.
        earlier = named.predicate if named.predicate != declared.name else None
        return {
            "predicate": request.predicate or earlier,
            "exclusive": None if inherits else request.exclusive,
        }


_cache: dict[str, Vocabulary] = {}
_EMPTY = Vocabulary()


def cached_vocabulary(version: str | None) -> Vocabulary | None:
    """The vocabulary with this version, if this process has read it."""
    return _cache.get(version) if version else _EMPTY


def vocabulary_of(session: Session, head: Head) -> Vocabulary:
    """The vocabulary at the head of a branch."""
    if (found := cached_vocabulary(head.vocabulary)) is None:
        if len(_cache) >= _VERSIONS_CACHED:
            _cache.clear()
        found = _cache[str(head.vocabulary)] = _read_vocabulary(session, head, head.seq)
    return found


def vocabulary_at(session: Session, head: Head, seq: int) -> Vocabulary:
    """The vocabulary as commit `seq` of the branch left it."""
    if head.vocabulary and seq < head.seq:
        return _read_vocabulary(session, head, seq)
    return vocabulary_of(session, head)


def read_declarations(session: Session, head: Head) -> list[Declaration]:
    """All the branch's declarations, live or not, oldest first. Erased ones are left out."""
    rows = along(session, head, _DECLARING, seq=head.seq)
    contents = Contents(session, head)
    contents.load(digests=(basis for *_, basis in rows))
    said = ((seq, at, (contents.value(basis) or {}).get("declares")) for seq, at, basis in rows)
    return [Declaration(seq, at, Predicate(**fields)) for seq, at, fields in said if fields]


def live_vocabulary(declarations: Iterable[Declaration], dead: Undone) -> Vocabulary:
    return Vocabulary(each.predicate for each in declarations if not dead.has(each.seq))


def renew_version(session: Session, head: Head) -> Head:
    """Call this under the scope's lock, when a branch's declarations or reverts have changed."""
    if head.vocabulary or read_declarations(session, head):
        return head._replace(vocabulary=session.value(_NEW_VERSION, head.params()))
    return head


def renew_all_versions(session: Session, head: Head) -> None:
    """For an erasure, which may have taken a declaration from every branch."""
    session.rows(_NEW_VERSIONS, head.params())


def _read_vocabulary(session: Session, head: Head, seq: int) -> Vocabulary:
    declarations = (each for each in read_declarations(session, head) if each.seq <= seq)
    return live_vocabulary(declarations, undone_by(read_reverts(session, head), seq))
