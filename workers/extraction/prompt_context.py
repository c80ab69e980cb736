"""What the model is shown of the memory: related facts, and the names that are in use."""

from collections import Counter

from ...ledger.db.session import Session
from ...ledger.model.conversations import is_message
from ...ledger.model.identity import name_key
from ...ledger.model.results import Claim
from ...ledger.queries.points import Position
from ...ledger.store.contents import Contents
from ...ledger.store.heads import Head
from ...ledger.store.log import IN_SEGMENT, query_segments
from ...projections.search.keywords import Keywords
from ...projections.search.queries import open_indexes
from ...projections.search.searcher import Searcher, basic_facts
from ...projections.state.filters import Filter
from ...projections.state.queries import read_facts

FACTS_SHOWN = 30
_NAMES_SHOWN = 40

_LATEST = f"SELECT fact FROM everwas.writes WHERE {IN_SEGMENT} ORDER BY seq DESC, n DESC LIMIT 500"
# The keys of a name's spellings share their first half. The exact one comes first.
_PREDICATE = """
SELECT (SELECT body::json ->> 'predicate' FROM everwas.claims
        WHERE scope = %(scope)s AND subject_key = k.subject_key AND predicate_key = k.predicate_key
        ORDER BY value_key LIMIT 1)
FROM (SELECT subject_key, predicate_key FROM everwas.claims
      WHERE scope = %(scope)s AND {subjects}
        AND predicate_key BETWEEN (SELECT everwas.spelling_bound(%(key)s::uuid, '0000000000000000'))
                              AND (SELECT everwas.spelling_bound(%(key)s::uuid, 'ffffffffffffffff'))
      ORDER BY predicate_key <> %(key)s::uuid, predicate_key LIMIT 1) k
"""
_IN_SCOPE = _PREDICATE.format(subjects="subject_key IS NOT NULL")
_OF_SUBJECT = _PREDICATE.format(subjects="subject_key = %(subject)s::uuid")


def related_facts(
    session: Session, head: Head, text: str, keywords: Keywords, searcher: Searcher
) -> list[Claim]:
    """Search hits, and then profile facts, which a message may overturn without naming them."""
    at = Position(head, head.seq, head.now)
    while True:
        indexes = open_indexes(session, "", at, Filter.of(), keywords)
        if sum(index.known for index in indexes) <= FACTS_SHOWN:
            found = read_facts(session, at, Filter.of())
        else:
            hits = searcher.search(indexes, text, "hybrid", 4 * FACTS_SHOWN, None)
            found = [hit.fact for hit in hits if not is_message(hit.fact)][: FACTS_SHOWN - 10]
            found += (fact for index in indexes for fact in basic_facts(index, FACTS_SHOWN))
        if all(index.was_whole() for index in indexes):
            kept = {fact.id: fact for fact in found if not is_message(fact)}
            return list[Claim](kept.values())[:FACTS_SHOWN]


def names_in_use(session: Session, head: Head) -> tuple[list[str], list[str]]:
    """The commonest subjects and predicates of the latest writes."""
    contents = Contents(session, head)
    contents.load(fact for (fact,) in query_segments(session, head, _LATEST))
    claims = [contents.claim(fact) for fact in sorted(contents.claims)]
    subjects = Counter(c.subject for c in claims if c.subject and not is_message(c))
    predicates = Counter(claim.predicate for claim in claims if claim.predicate)

    def commonest(names: Counter[str]) -> list[str]:
        short = (name for name in names if len(name) <= 80)
        return sorted(short, key=lambda name: (-names[name], name))[:_NAMES_SHOWN]

    return commonest(subjects), commonest(predicates)


def stored_predicate(session: Session, head: Head, name: str, subject: str | None) -> str | None:
    """How the predicate `name` has been spelled with `subject`, or for None with any subject.

    The second may go through an index entry for each of the scope's facts.
    """
    sql = _IN_SCOPE if subject is None else _OF_SUBJECT
    return session.value(sql, head.params(key=name_key(name), subject=name_key(subject)))
