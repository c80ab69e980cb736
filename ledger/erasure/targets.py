"""Finding what an erasure takes: the claims that were asked for, and all that tells of them.

These statements read the whole scope, on every branch. `IN (…) IS TRUE` keeps each to one pass with
a hash table, where a join might be planned as a pass for each id.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ..base.canonical_json import canonical
from ..db.session import Session, array, is_in
from ..errors import NotFound
from ..format.records import RESPELLING
from ..model.identity import name_key
from ..store.contents import Contents
from ..store.heads import Head
from ..store.log import PAGE
from .text_match import Mention, said_in, said_in_basis, said_in_claim

_SCOPE = "scope = %(scope)s"
_PAGE_BYTES = 8_000_000
SHORTEST_VALUE = 3
# A basis with only these keys is everwas's own note, and repeats nothing that was said.
_NOTES = {"declares", "store", "cannot_tell", "inferred"}


def among(column: str, ids: str = "digests") -> str:
    """The condition that `column` is one of the parameter `facts`, or of a list of digests."""
    item = "id::uuid" if ids == "facts" else "decode(id, 'hex')"
    return f"({column} IN (SELECT {item} FROM unnest(%({ids})s::text[]) id)) IS TRUE"


_CLAIMS = f"SELECT fact FROM everwas.claims WHERE {_SCOPE}"
_CONTENTS = f"SELECT digest FROM everwas.contents WHERE {_SCOPE}"
_OF_SUBJECT = f"{_CLAIMS} AND subject_key = %(key)s::uuid ORDER BY predicate_key"
_KEYS = "subject_key::text || predicate_key || value_key"
_OF_FACTS = f"FROM everwas.claims WHERE {_SCOPE} AND {among('fact', 'facts')}"
_TWINS = f"{_CLAIMS} AND {is_in(_KEYS, f'SELECT {_KEYS} {_OF_FACTS}')}"
_RESPELLED = f"""
SELECT unnest(ARRAY[fact, old]) FROM everwas.writes w
WHERE {_SCOPE} AND ({among("fact", "facts")} OR {among("old", "facts")})
  AND (op = 'restate' OR op = 'correct' AND %(respelling)s = (
      SELECT body FROM everwas.contents WHERE {_SCOPE} AND digest = w.basis))
"""
_SALTS = f"SELECT salt FROM everwas.contents WHERE {_SCOPE} AND {among('digest')}"
_WORDED_BY = f"{_CLAIMS} AND {is_in('salt', _SALTS)}"
_BODIES = f"""
SELECT key, body FROM (
    SELECT {{key}} AS key, body, sum(octet_length(body)) OVER (ORDER BY {{key}}) AS reached
    FROM everwas.{{table}} WHERE {_SCOPE} AND {{key}} > {{after}}
    ORDER BY {{key}} LIMIT {PAGE}) page
WHERE reached - octet_length(body) < {_PAGE_BYTES}
"""
_CLAIM_BODIES = _BODIES.format(key="fact", table="claims", after="%(after)s::uuid")
_CONTENT_BODIES = _BODIES.format(key="digest", table="contents", after="decode(%(after)s, 'hex')")

# A wording has its claim's salt. One that came with a pull may have outlived its claim.
_WORDINGS = f"""
{_CONTENTS} AND {is_in("salt", f"SELECT salt {_OF_FACTS}")}
UNION SELECT unnest(ARRAY[wording, as_said]) FROM everwas.writes
WHERE {_SCOPE} AND {among("fact", "facts")}
UNION SELECT wording FROM everwas.events WHERE {_SCOPE} AND {among("fact", "facts")}
"""
# A commit's own source or message counts, unless it is only that of some other write in it.
_TELLING = f"""
WITH told AS (
    SELECT branch, seq, made_at, message, source, basis FROM everwas.writes
    WHERE {_SCOPE} AND ({among("fact", "facts")} OR {among("old", "facts")}) AND op <> 'restate'
), own AS (
    SELECT said.* FROM (SELECT DISTINCT branch, seq FROM told WHERE made_at IS NULL) t, LATERAL (
        SELECT unnest(ARRAY[message, source, basis]) FROM everwas.commits
        WHERE {_SCOPE} AND branch = t.branch AND seq = t.seq
        EXCEPT
        SELECT unnest(ARRAY[message, source, basis]) FROM everwas.writes
        WHERE {_SCOPE} AND branch = t.branch AND seq = t.seq) said
)
SELECT unnest(ARRAY[message, source, basis]) FROM told UNION SELECT * FROM own
"""
_MESSAGES_OF = f"""SELECT message FROM everwas.commits c WHERE {_SCOPE} AND {among("source")}
AND NOT EXISTS (
    SELECT FROM everwas.writes WHERE {_SCOPE} AND branch = c.branch AND seq = c.seq OFFSET 0)"""
_BASES = f"""
SELECT basis FROM everwas.commits WHERE {_SCOPE} AND {{0}}
UNION SELECT basis FROM everwas.writes WHERE {_SCOPE} AND {{0}}
"""
_DRAWN_FROM, _BASES_AMONG = _BASES.format(among("source")), _BASES.format(among("basis"))
_OLD_SOURCES = f"""
SELECT unnest(ARRAY[source, basis]) FROM everwas.commits
WHERE {_SCOPE} AND recorded_at < %(before)s
UNION
SELECT unnest(ARRAY[source, basis]) FROM everwas.writes w
WHERE {_SCOPE} AND %(before)s > coalesce(made_at, (
    SELECT recorded_at FROM everwas.commits WHERE {_SCOPE} AND branch = w.branch AND seq = w.seq))
"""
_ALL_BASES = _BASES.format("basis IS NOT NULL")
# The commit of the job `e`, which may be on an ancestor of the job's own branch.
JOBS_COMMIT = f"""FROM everwas.commits WHERE {_SCOPE} AND seq = e.seq AND branch = (
    SELECT coalesce(
        (SELECT a FROM unnest(ancestors, forks) line (a, upto) WHERE e.seq <= upto LIMIT 1), branch)
    FROM everwas.branches WHERE {_SCOPE} AND branch = e.branch)"""
_WAITING = f"""
SELECT c.* FROM everwas.extractions e, LATERAL (SELECT source, basis {JOBS_COMMIT} LIMIT 1) c
WHERE e.{_SCOPE} AND e.state IN ('pending', 'failed', 'cancelled')
"""
_PRESENT = f"{_CLAIMS} AND {among('fact', 'facts')}", f"{_CONTENTS} AND {among('digest')}"


@dataclass
class ErasureSet:
    """Claims by their fact's id, and other content by its digest."""

    facts: set[str] = field(default_factory=set)
    digests: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.facts or self.digests)

    def params(self, head: Head, **more: Any) -> dict[str, Any]:
        return head.params(facts=array(self.facts), digests=array(self.digests), **more)


class ErasurePlanner:
    """Each way to ask gives all that has to go with it, less what has gone already."""

    def __init__(self, session: Session, head: Head) -> None:
        self._session = session
        self._head = head

    def facts(self, prefixes: Iterable[str]) -> ErasureSet:
        contents = Contents(self._session, self._head)
        found: set[str] = set()
        for prefix in prefixes:
            try:
                found.add(contents.find(prefix).fact)
            except NotFound:
                if not contents.was_erased(prefix):
                    raise
        return self.like(found)

    def like(self, facts: set[str]) -> ErasureSet:
        """These facts, their twins and other spellings, and the sources that would give them."""
        facts = self._ids(_TWINS, ErasureSet(facts))
        while (
            more := self._ids(_RESPELLED, ErasureSet(facts), respelling=canonical(RESPELLING))
            - facts
        ):
            facts |= more | self._ids(_TWINS, ErasureSet(more))
        return self.around(ErasureSet(facts, self._waiting_to_say(facts)))

    def subject(self, subject: str) -> ErasureSet:
        facts, named = (
            self._ids(_OF_SUBJECT, key=name_key(subject)),
            Mention(subject, whole_words=True),
        )
        # A reply holds what the model proposed about the subject, even if none of it was kept.
        replies = self._matching(lambda basis: named(basis.get("replies")), lambda _: False)
        return self.around(ErasureSet(facts, replies | self._waiting_to_say(facts, subject)))

    def mentioning(self, mention: Mention) -> ErasureSet:
        claims = self._bodies(_CLAIM_BODIES, "0" * 32)
        facts = {fact for fact, body in claims if mention(said_in_claim(json.loads(body)))}
        digests = self._matching(
            lambda basis: mention(said_in_basis(basis)), lambda other: mention(said_in(other))
        )
        facts |= self._ids(_WORDED_BY, ErasureSet(digests=digests))
        return self.around(ErasureSet(facts, digests))

    def sources(self, before: datetime) -> ErasureSet:
        old = self._ids(_OLD_SOURCES, before=before)
        return self.around(ErasureSet(digests=self._less_notes(old)))

    def everything(self) -> ErasureSet:
        return ErasureSet(self._ids(_CLAIMS), self._ids(_CONTENTS))

    def around(self, asked: ErasureSet) -> ErasureSet:
        """With the facts' wordings and sources, and the quotes and replies drawn from a source."""
        digests, told = set(asked.digests), set[str]()
        if asked.facts:
            told = self._ids(_TELLING, asked)
            told |= self._ids(_MESSAGES_OF, ErasureSet(digests=told))
            digests |= self._ids(_WORDINGS, asked)
        told |= self._ids(_DRAWN_FROM, ErasureSet(digests=digests | told))
        whole = ErasureSet(asked.facts, digests | self._less_notes(told))
        return ErasureSet(*(self._ids(sql, whole) for sql in _PRESENT))

    def _waiting_to_say(self, facts: set[str], *words: str) -> set[str]:
        """The sources that are not extracted yet, and have these words or these facts' values."""
        waiting = [set(row) - {None} for row in self._session.rows(_WAITING, self._head.params())]
        contents = Contents(self._session, self._head)
        contents.load(facts if waiting else ())
        values = (contents.identity(fact) for fact in contents.claims)
        texts = (claim.text or claim.object for claim in values)
        words += tuple(t for t in texts if isinstance(t, str) and len(t) >= SHORTEST_VALUE)
        found: set[str] = set()
        mention = Mention(*words, whole_words=True)
        for digests in waiting if words else ():
            contents.contents.clear()
            contents.load(digests=digests)
            found |= digests if mention(list(map(contents.value, digests))) else set()
        return found

    def _less_notes(self, digests: set[str]) -> set[str]:
        bases, kept = sorted(self._ids(_BASES_AMONG, ErasureSet(digests=digests))), set(digests)
        for first in range(0, len(bases), PAGE):
            contents = Contents(self._session, self._head)
            contents.load(digests=bases[first : first + PAGE])
            kept -= {key for key in contents.contents if contents.value(key).keys() <= _NOTES}
        return kept

    def _matching(self, basis: Callable[[Any], bool], other: Callable[[Any], bool]) -> set[str]:
        bases, contents = self._ids(_ALL_BASES), self._bodies(_CONTENT_BODIES, "")
        return {
            key for key, body in contents if (basis if key in bases else other)(json.loads(body))
        }

    def _bodies(self, sql: str, after: str) -> Iterator[tuple[str, str]]:
        while rows := self._session.rows(sql, self._head.params(after=after)):
            yield from rows
            after = rows[-1][0]

    def _ids(self, sql: str, given: ErasureSet | None = None, **more: Any) -> set[str]:
        rows = self._session.rows(sql, (given or ErasureSet()).params(self._head, **more))
        return {found for (found,) in rows if found}
