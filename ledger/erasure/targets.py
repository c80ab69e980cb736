"""Finding what an erasure takes: the claims asked for, and all the content that reveals them.

These statements read the whole scope, on every branch. Writing `IN (…) IS TRUE` makes Postgres do
that in one pass with a hash table, where a join might be planned as one pass for each id. A planner
that is given a `Tail` passes only over that.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from ..base.canonical_json import canonical
from ..db.session import Session, array, is_in
from ..errors import NotFound
from ..format.basis import is_bookkeeping, said_in_basis
from ..format.records import RESPELLING
from ..model.identity import name_key
from ..store.aliases import has_any_alias
from ..store.contents import Contents
from ..store.heads import Head
from ..store.log import PAGE
from . import ages
from .renamed import RenamedWrites, Taken, unused_names
from .tail import Outdated, Tail, every
from .text_match import Mention, said_in, said_in_claim

_IN_SCOPE = "scope = %(scope)s"
_PAGE_BYTES = 8_000_000
# A fact's value is looked for in other text only if it has this many characters. A shorter one
# would match by chance.
SHORTEST_VALUE = 3


def among(column: str, ids: str = "digests") -> str:
    """Return the SQL condition that `column` is in the array parameter `facts` or `digests`.

    `ids` is the parameter's name. Any name but `facts` is taken to be an array of digests.
    """
    item = "id::uuid" if ids == "facts" else "decode(id, 'hex')"
    return f"({column} IN (SELECT {item} FROM unnest(%({ids})s::text[]) id)) IS TRUE"


def rows_of(table: str, key: str, ids: str, columns: str) -> str:
    """Return the SQL that looks up each id in `facts` or `digests`, in the scope's `table`."""
    item = "id::uuid" if ids == "facts" else "decode(id, 'hex')"
    return f"""SELECT found.* FROM unnest(%({ids})s::text[]) id, LATERAL (
        SELECT {columns} FROM everwas.{table} WHERE {_IN_SCOPE} AND {key} = {item} LIMIT 1) found"""


_COMMITS, _WRITES, _EVENTS = (
    f"{every(name)} {name[0]}" for name in ("commits", "writes", "events")
)
_SELECT_CLAIMS = f"SELECT fact FROM {every('claims')} c WHERE {_IN_SCOPE}"
_SELECT_CONTENTS = f"SELECT digest FROM {every('contents')} c WHERE {_IN_SCOPE}"
_SELECT_FACTS_OF_SUBJECT = f"""
SELECT fact FROM everwas.claims WHERE {_IN_SCOPE} AND subject_key = %(key)s::uuid
ORDER BY predicate_key
"""
_SELECT_DUPLICATE_IDS = f"""
SELECT same.fact
FROM ({rows_of("claims", "fact", "facts", "subject_key, predicate_key, value_key")}) k, LATERAL (
    SELECT fact FROM everwas.claims
    WHERE {_IN_SCOPE} AND subject_key = k.subject_key AND predicate_key = k.predicate_key
      AND value_key BETWEEN k.value_key AND k.value_key
    ORDER BY value_key OFFSET 0) same
"""
# The facts that a declaration has linked to these: by a `restate`, by a merge's `former_ids`, or in
# format 1 by a `correct`. Those that an alias has linked to them have other names, and count only
# if that is asked for.
_NAMES_OF = f"(SELECT subject_key::text || value_key FROM everwas.claims WHERE {_IN_SCOPE} AND fact"
_SELECT_OTHER_SPELLINGS = f"""
SELECT unnest(ARRAY[fact, other]) FROM (
    SELECT op, fact, old, basis, former_ids, unnest(old || former_ids) other FROM {_WRITES}
    WHERE {_IN_SCOPE} AND (op IN ('restate', 'correct') OR former_ids IS NOT NULL)) w
WHERE ({among("fact", "facts")} OR {among("other", "facts")})
  AND ((op = 'restate' OR other = ANY (former_ids))
       AND (%(renamed)s OR {_NAMES_OF} = w.fact) = {_NAMES_OF} = w.other))
       OR op = 'correct' AND other = old AND %(respelling)s = (
      SELECT body FROM everwas.contents WHERE {_IN_SCOPE} AND digest = w.basis))
"""
_SELECT_SALTS = rows_of("contents", "digest", "digests", "salt")
_SELECT_FACTS_OF_WORDINGS = f"{_SELECT_CLAIMS} AND {is_in('salt', _SELECT_SALTS)}"
# A page ends after `PAGE` rows or `_PAGE_BYTES` bytes, but always has at least one row.
_SELECT_PAGE_OF_BODIES = f"""
SELECT key, body FROM (
    SELECT {{key}} AS key, body, sum(octet_length(body)) OVER (ORDER BY {{key}}) AS reached
    FROM {{table}} c WHERE {_IN_SCOPE} AND {{key}} > {{after}}
    ORDER BY {{key}} LIMIT {PAGE}) page
WHERE reached - octet_length(body) < {_PAGE_BYTES}
"""
_SELECT_CLAIM_BODIES = _SELECT_PAGE_OF_BODIES.format(
    key="fact", table=every("claims"), after="%(after)s::uuid"
)
_SELECT_CONTENT_BODIES = _SELECT_PAGE_OF_BODIES.format(
    key="digest", table=every("contents"), after="decode(%(after)s, 'hex')"
)

# A wording has the salt of its claim.
_SELECT_WORDINGS_BY_SALT = (
    f"{_SELECT_CONTENTS} AND {is_in('salt', rows_of('claims', 'fact', 'facts', 'salt'))}"
)
# A wording that came with a pull may have outlived its claim.
_SELECT_WORDINGS_IN_LOG = f"""
SELECT unnest(ARRAY[wording, as_said]) FROM {_WRITES} WHERE {_IN_SCOPE} AND {among("fact", "facts")}
UNION SELECT wording FROM {_EVENTS} WHERE {_IN_SCOPE} AND {among("fact", "facts")}
"""
# The message, source and basis of each write of these facts. Those of the write's commit count too,
# unless the commit only repeats them from one of its other writes.
_SELECT_PROVENANCE_OF_FACTS = f"""
WITH fact_writes AS (
    SELECT branch, seq, made_at, message, source, basis FROM {_WRITES}
    WHERE {_IN_SCOPE} AND ({among("fact", "facts")} OR {among("old", "facts")}) AND op <> 'restate'
), own AS (
    SELECT said.*
    FROM (SELECT DISTINCT branch, seq FROM fact_writes WHERE made_at IS NULL) t, LATERAL (
        SELECT unnest(ARRAY[message, source, basis]) FROM everwas.commits
        WHERE {_IN_SCOPE} AND branch = t.branch AND seq = t.seq
        EXCEPT
        SELECT unnest(ARRAY[message, source, basis]) FROM everwas.writes
        WHERE {_IN_SCOPE} AND branch = t.branch AND seq = t.seq) said
)
SELECT unnest(ARRAY[message, source, basis]) FROM fact_writes UNION SELECT * FROM own
"""
# The messages of commits that hold one of these sources and no writes, such as a conversation.
_SELECT_MESSAGES_OF_SOURCES = f"""
SELECT message FROM {_COMMITS} WHERE {_IN_SCOPE} AND {among("source")}
AND NOT EXISTS (
    SELECT FROM everwas.writes WHERE {_IN_SCOPE} AND branch = c.branch AND seq = c.seq OFFSET 0)"""
_SELECT_BASES_WHERE = f"""
SELECT basis FROM {_COMMITS} WHERE {_IN_SCOPE} AND {{0}}
UNION SELECT basis FROM {_WRITES} WHERE {_IN_SCOPE} AND {{0}}
"""
_SELECT_BASES_OF_SOURCES = _SELECT_BASES_WHERE.format(among("source"))
_SELECT_BASES_AMONG_DIGESTS = _SELECT_BASES_WHERE.format(among("basis"))
_SELECT_OLD_SOURCES = f"""
SELECT unnest(ARRAY[source, basis]) FROM {_COMMITS}
WHERE {_IN_SCOPE} AND recorded_at < %(before)s
UNION
SELECT unnest(ARRAY[source, basis]) FROM {_WRITES}
WHERE {_IN_SCOPE} AND %(before)s > coalesce(made_at, (
    SELECT recorded_at FROM everwas.commits
    WHERE {_IN_SCOPE} AND branch = w.branch AND seq = w.seq))
"""
_SELECT_ALL_BASES = _SELECT_BASES_WHERE.format("basis IS NOT NULL")
# The commit of the extraction job `e`, which may be on an ancestor of the job's own branch.
FROM_COMMIT_OF_JOB = f"""FROM everwas.commits WHERE {_IN_SCOPE} AND seq = e.seq AND branch = (
    SELECT coalesce(
        (SELECT a FROM unnest(ancestors, forks) line (a, upto) WHERE e.seq <= upto LIMIT 1), branch)
    FROM everwas.branches WHERE {_IN_SCOPE} AND branch = e.branch)"""
_SELECT_UNEXTRACTED_SOURCES = f"""
SELECT c.* FROM everwas.extractions e, LATERAL (SELECT source, basis {FROM_COMMIT_OF_JOB} LIMIT 1) c
WHERE e.{_IN_SCOPE} AND e.state IN ('pending', 'failed', 'cancelled')
"""
_SELECT_STILL_STORED = (
    rows_of("claims", "fact", "facts", "fact"),
    rows_of("contents", "digest", "digests", "digest"),
)


@dataclass
class ErasureSet:
    """A set of things to erase. It is false if it is empty.

    Attributes:
        facts: The ids of the facts whose claims go.
        digests: The digests of the other content that goes.
    """

    facts: set[str] = field(default_factory=set)
    digests: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.facts or self.digests)

    def __or__(self, other: "ErasureSet") -> "ErasureSet":
        return ErasureSet(self.facts | other.facts, self.digests | other.digests)

    def __sub__(self, other: "ErasureSet") -> "ErasureSet":
        return ErasureSet(self.facts - other.facts, self.digests - other.digests)

    def params(self, head: Head, **more: Any) -> dict[str, Any]:
        """Return the parameters for a statement that uses `among`."""
        return head.params(facts=array(self.facts), digests=array(self.digests), **more)


@dataclass
class Erasure(ErasureSet):
    """What is to be erased, with the rows that keep a trace of it and that no index leads to.

    Attributes:
        citations: The events whose write has an erased source: `(branch, fact, seq, write)`.
        fingerprints: The requests that lose their fingerprint: `(branch, key)`.
        keys: The requests that go altogether, since their key reveals what is erased.
        calls: The recorded calls whose query has what was asked for: `(run, at)`.
    """

    citations: set[tuple[int, str, int, int]] = field(default_factory=set)
    fingerprints: set[tuple[int, str]] = field(default_factory=set)
    keys: set[tuple[int, str]] = field(default_factory=set)
    calls: set[tuple[str, datetime]] = field(default_factory=set)


class ErasurePlanner:
    """Works out what an erasure must take, with one method for each way to ask for one.

    Each method returns what was asked for and all that has to go with it, without what has been
    erased already. Nothing is changed.

    With a `tail`, `known` is what the same method gave for the log before it. The method then gives
    at least what the tail adds to that, or raises `Outdated`.
    """

    def __init__(
        self,
        session: Session,
        head: Head,
        tail: Tail | None = None,
        known: ErasureSet | None = None,
    ) -> None:
        self._session = session
        self._head = head
        self._tail = tail
        self._known = known or ErasureSet()

    def facts(self, prefixes: Iterable[str]) -> ErasureSet:
        """Plan to erase the facts with these id prefixes. Raises `NotFound` for an unknown one."""
        contents = Contents(self._session, self._head)
        found: set[str] = set()
        for prefix in prefixes:
            try:
                found.add(contents.find(prefix).fact)
            except NotFound:
                if not contents.was_erased(prefix):
                    raise
        return self.like(found, as_shown=True)

    def like(self, facts: set[str], *, as_shown: bool = False) -> ErasureSet:
        """Plan to erase these facts under all their ids and spellings.

        That includes the sources which still wait for extraction and would give the facts again.
        With `as_shown`, it also includes what was said under other names and shows as these.
        """
        taken = self._renamed.of_facts(self._under_all_ids(facts | self._known.facts), as_shown)
        return self._around_taken(taken, self._unextracted_mentioning(taken.facts))

    def subject(self, subject: str) -> ErasureSet:
        """Plan to erase the facts of `subject`, and replies and waiting sources that name it."""
        facts, named = (
            self._select_ids(_SELECT_FACTS_OF_SUBJECT, key=name_key(subject)),
            Mention(subject, whole_words=True),
        )
        # A reply holds what the model proposed about the subject, even if none of it was kept.
        replies = self._matching_content(lambda basis: named(basis.get("replies")), lambda _: False)
        taken = self._renamed.saying(facts, lambda said: said.subject == subject)
        return self._around_taken(
            taken, replies | self._unextracted_mentioning(taken.facts, subject)
        )

    def mentioning(self, mention: Mention) -> ErasureSet:
        """Plan to erase every fact and every other content in which `mention` finds its text."""
        claims = self._bodies(_SELECT_CLAIM_BODIES, "0" * 32)
        facts = {fact for fact, body in claims if mention(said_in_claim(json.loads(body)))}
        digests = self._matching_content(
            lambda basis: mention(said_in_basis(basis, said_in)),
            lambda other: mention(said_in(other)),
        )
        wordings = digests - self._renamed.as_said
        facts |= self._select_ids(_SELECT_FACTS_OF_WORDINGS, ErasureSet(digests=wordings))
        taken = self._renamed.saying(
            facts, lambda said: mention(said_in_claim(said.body())), wordings
        )
        return self._around_taken(taken, digests)

    def sources(self, before: datetime) -> ErasureSet:
        """Plan to erase the sources recorded before `before`, and to keep their facts."""
        old = self._select_ids(_SELECT_OLD_SOURCES, before=before)
        return self.around(ErasureSet(digests=self._without_bookkeeping(old)))

    def aged(self, before: ages.Cutoffs, most: int | None = None) -> ErasureSet:
        """Plan to erase what is older than these times, or only about the `most` first of that."""
        if self._tail:
            # A write makes a fact young again, and an import may bring old ones.
            began_at, latest = self._tail.began_at, max(filter(None, before))
            if self._tail.facts & self._known.facts or (began_at and began_at < latest):
                raise Outdated
            return self.around(ErasureSet())
        facts: set[str] = set()
        for old, kept in ages.candidates(self._session, self._head, before):
            # A fact goes under all its ids, or under none.
            linked = self._under_all_ids(old, renamed=True)
            facts |= linked - self._under_all_ids(kept(linked), renamed=True)
        if most is not None and len(facts) > most:
            first = self._under_all_ids(set(sorted(facts)[:most]), renamed=True)
            return self.around(ErasureSet(first))
        if before.facts:
            facts |= unused_names(self._session, self._head, facts, before.facts)
        sources = self.sources(before.sources).digests if before.sources else set[str]()
        return self.around(ErasureSet(facts, set(sorted(sources)[:most])))

    def everything(self) -> ErasureSet:
        """Plan to erase all the content of the scope."""
        found = ErasureSet(self._select_ids(_SELECT_CLAIMS), self._select_ids(_SELECT_CONTENTS))
        return self.around(found) if self._tail else found

    def around(self, asked: ErasureSet) -> ErasureSet:
        """Add to `asked` its facts' wordings and sources, and what was drawn from sources."""
        if tail := self._tail:
            asked |= ErasureSet(self._known.facts & tail.facts, self._known.digests & tail.digests)
        digests, provenance = set(asked.digests), set[str]()
        if asked.facts:
            provenance = self._select_ids(_SELECT_PROVENANCE_OF_FACTS, asked)
            provenance |= self._select_ids(
                _SELECT_MESSAGES_OF_SOURCES, ErasureSet(digests=provenance)
            )
            digests |= self._select_ids(_SELECT_WORDINGS_IN_LOG, asked)
        digests |= self._wordings_by_salt(asked.facts)
        provenance |= self._select_ids(
            _SELECT_BASES_OF_SOURCES, ErasureSet(digests=digests | provenance)
        )
        everything = ErasureSet(asked.facts, digests | self._without_bookkeeping(provenance))
        return ErasureSet(*(self._select_ids(sql, everything) for sql in _SELECT_STILL_STORED))

    @cached_property
    def _renamed(self) -> RenamedWrites:
        tail, head = self._tail, self._head
        if tail and tail.facts & self._known.facts and has_any_alias(self._session, head):
            raise Outdated  # A write under another of the entity's names may save a fact.
        return RenamedWrites(self._session, self._head, self._tail)

    def _around_taken(self, taken: Taken, digests: set[str]) -> ErasureSet:
        """As `around`, but a copy goes with only its wordings."""
        found = self.around(ErasureSet(taken.facts - taken.copies, taken.digests | digests))
        if copies := ErasureSet(taken.copies):
            copies.digests = self._select_ids(_SELECT_WORDINGS_IN_LOG, copies)
            copies.digests |= self._wordings_by_salt(copies.facts)
            found |= ErasureSet(*(self._select_ids(sql, copies) for sql in _SELECT_STILL_STORED))
        return found

    def _wordings_by_salt(self, facts: set[str]) -> set[str]:
        planner = self
        if self._tail and not self._tail.names_all_wordings_of(facts | self._known.facts):
            planner, facts = ErasurePlanner(self._session, self._head), facts | self._known.facts
        return planner._select_ids(_SELECT_WORDINGS_BY_SALT, ErasureSet(facts)) if facts else set()

    def _under_all_ids(self, facts: set[str], *, renamed: bool = False) -> set[str]:
        """Return the stored ones of `facts`, with their duplicate ids and other spellings."""
        facts = self._select_ids(_SELECT_DUPLICATE_IDS, ErasureSet(facts))
        while facts and (
            more := self._select_ids(
                _SELECT_OTHER_SPELLINGS,
                ErasureSet(facts),
                respelling=canonical(RESPELLING),
                renamed=renamed,
            )
            - facts
        ):
            facts |= more | self._select_ids(_SELECT_DUPLICATE_IDS, ErasureSet(more))
        return facts

    def _unextracted_mentioning(self, facts: set[str], *words: str) -> set[str]:
        """Return the sources that wait for extraction and contain `words` or the facts' values."""
        waiting = [
            set(row) - {None}
            for row in self._session.rows(_SELECT_UNEXTRACTED_SOURCES, self._head.params())
        ]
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

    def _without_bookkeeping(self, digests: set[str]) -> set[str]:
        """Return `digests` without the bases that repeat nothing of a fact or a source."""
        bases, kept = (
            sorted(self._select_ids(_SELECT_BASES_AMONG_DIGESTS, ErasureSet(digests=digests))),
            set(digests),
        )
        for first in range(0, len(bases), PAGE):
            contents = Contents(self._session, self._head)
            contents.load(digests=bases[first : first + PAGE])
            kept -= {key for key in contents.contents if is_bookkeeping(contents.value(key))}
        return kept

    def _matching_content(
        self, basis: Callable[[Any], bool], other: Callable[[Any], bool]
    ) -> set[str]:
        """Return the digests of bases that pass `basis`, and of content that passes `other`."""
        bases, contents = (
            self._select_ids(_SELECT_ALL_BASES),
            self._bodies(_SELECT_CONTENT_BODIES, ""),
        )
        return {
            key for key, body in contents if (basis if key in bases else other)(json.loads(body))
        }

    def _bodies(self, sql: str, after: str) -> Iterator[tuple[str, str]]:
        """Yield the key and body of each row that `sql` selects, a page at a time."""
        while rows := self.rows(sql, after=after):
            yield from rows
            after = rows[-1][0]

    def rows(self, sql: str, given: ErasureSet | None = None, **more: Any) -> list[Any]:
        """Run a statement about `given`, on the whole scope or on the tail."""
        if self._tail:
            sql, more = self._tail.narrow(sql), more | self._tail.params
        return self._session.rows(sql, (given or ErasureSet()).params(self._head, **more))

    def _select_ids(self, sql: str, given: ErasureSet | None = None, **more: Any) -> set[str]:
        rows = self.rows(sql, given, **more)
        return {found for (found,) in rows if found}
