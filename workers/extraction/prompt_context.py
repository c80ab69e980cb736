"""Choose what the model is shown of the memory: related facts, and the names in use."""

from collections import Counter

from ...ledger.db.session import Session
from ...ledger.model.conversations import is_message
from ...ledger.model.identity import name_key
from ...ledger.model.mem0_memories import is_mem0_memory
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

_SELECT_RECENT_FACTS = (
    f"SELECT fact FROM everwas.writes WHERE {IN_SEGMENT} ORDER BY seq DESC, n DESC LIMIT 500"
)
# The keys of all spellings of a name share their first half, so they form one range of the index.
# The exact spelling is preferred.
_SELECT_PREDICATE = """
SELECT (SELECT body::json ->> 'predicate' FROM everwas.claims
        WHERE scope = %(scope)s AND subject_key = k.subject_key AND predicate_key = k.predicate_key
        ORDER BY value_key LIMIT 1)
FROM (SELECT subject_key, predicate_key FROM everwas.claims
      WHERE scope = %(scope)s AND {subjects}
        AND predicate_key BETWEEN (SELECT everwas.spelling_bound(%(key)s::uuid, '0000000000000000'))
                              AND (SELECT everwas.spelling_bound(%(key)s::uuid, 'ffffffffffffffff'))
      ORDER BY predicate_key <> %(key)s::uuid, predicate_key LIMIT 1) k
"""
_SELECT_PREDICATE_IN_SCOPE = _SELECT_PREDICATE.format(subjects="subject_key IS NOT NULL")
_SELECT_PREDICATE_OF_SUBJECT = _SELECT_PREDICATE.format(subjects="subject_key = %(subject)s::uuid")


def related_facts(
    session: Session, head: Head, text: str, keywords: Keywords, searcher: Searcher
) -> list[Claim]:
    """Return the current facts that `text` may bear on.

    In a small scope, that is all of them. Otherwise it is the search hits and then the profile
    facts, which a message may overturn without naming them.
    """
    at = Position(head, head.seq, head.now)
    while True:
        indexes = open_indexes(session, at, Filter.of(), keywords)
        if sum(index.known for index in indexes) <= FACTS_SHOWN:
            found = read_facts(session, at, Filter.of())
        else:
            hits = searcher.search(indexes, text, "hybrid", 4 * FACTS_SHOWN, None)
            found = [hit.fact for hit in hits if not is_message(hit.fact)][: FACTS_SHOWN - 10]
            found += (fact for index in indexes for fact in basic_facts(index, FACTS_SHOWN))
        # If a replay swapped an index out during the search, the results may be partial.
        if all(index.was_whole() for index in indexes):
            kept = {fact.id: fact for fact in found if not is_message(fact)}
            return list[Claim](kept.values())[:FACTS_SHOWN]


def names_in_use(session: Session, head: Head) -> tuple[list[str], list[str]]:
    """Return the commonest subjects and the commonest predicates of the latest writes."""
    contents = Contents(session, head)
    contents.load(fact for (fact,) in query_segments(session, head, _SELECT_RECENT_FACTS))
    claims = [contents.claim(fact) for fact in sorted(contents.claims)]
    claims = [claim for claim in claims if not is_mem0_memory(claim)]
    subjects = Counter(c.subject for c in claims if c.subject and not is_message(c))
    predicates = Counter(claim.predicate for claim in claims if claim.predicate)

    def commonest(names: Counter[str]) -> list[str]:
        short = (name for name in names if len(name) <= 80)
        return sorted(short, key=lambda name: (-names[name], name))[:_NAMES_SHOWN]

    return commonest(subjects), commonest(predicates)


def stored_predicate(session: Session, head: Head, name: str, subject: str | None) -> str | None:
    """Return how the predicate `name` is spelled with `subject`, or with any subject for None.

    Without a subject, the query may scan an index entry for each of the scope's facts.
    """
    sql = _SELECT_PREDICATE_IN_SCOPE if subject is None else _SELECT_PREDICATE_OF_SUBJECT
    return session.value(sql, head.params(key=name_key(name), subject=name_key(subject)))
