"""What the model is shown of the memory: related facts, and the names that are in use."""

from collections import Counter

from ...ledger.contents import Contents
from ...ledger.database import Session
from ...ledger.heads import Head
from ...ledger.identity import name_key
from ...ledger.log import STRETCH, along
from ...ledger.messages import is_message
from ...ledger.points import Place
from ...ledger.words import Claim
from ...projections.facts import Filter, read_facts
from ...projections.search.index import open_indexes
from ...projections.search.keywords import Keywords
from ...projections.search.query import Searcher, basic_facts

FACTS_SHOWN = 30
_NAMES_SHOWN = 40

_LATEST = f"SELECT fact FROM everwas.writes WHERE {STRETCH} ORDER BY seq DESC, n DESC LIMIT 500"
# The index has only hashes of names, so one claim is read for each predicate.
_PREDICATES = """
SELECT c.name FROM (
    SELECT predicate_key, min(subject_key::text COLLATE "C")::uuid AS subject_key
    FROM everwas.claims WHERE scope = %(scope)s AND {subjects} AND predicate_key <> %(none)s::uuid
    GROUP BY predicate_key) p,
LATERAL (
    SELECT body::json ->> 'predicate' AS name FROM everwas.claims
    WHERE scope = %(scope)s AND subject_key = p.subject_key AND predicate_key = p.predicate_key
    ORDER BY value_key LIMIT 1) c
ORDER BY c.name
"""
_OF_SCOPE = _PREDICATES.format(subjects="subject_key IS NOT NULL")
_OF_SUBJECT = _PREDICATES.format(subjects="subject_key = %(subject)s::uuid")


def related_facts(
    session: Session, head: Head, text: str, keywords: Keywords, searcher: Searcher
) -> list[Claim]:
    """Search hits, and then profile facts, which a message may overturn without naming them."""
    at = Place(head, head.seq, head.now)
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
    contents.load(fact for (fact,) in along(session, head, _LATEST))
    claims = [contents.claim(fact) for fact in sorted(contents.claims)]
    subjects = Counter(c.subject for c in claims if c.subject and not is_message(c))
    predicates = Counter(claim.predicate for claim in claims if claim.predicate)

    def commonest(names: Counter[str]) -> list[str]:
        short = (name for name in names if len(name) <= 80)
        return sorted(short, key=lambda name: (-names[name], name))[:_NAMES_SHOWN]

    return commonest(subjects), commonest(predicates)


def stored_predicates(session: Session, head: Head, subject: str | None) -> list[str]:
    """Every predicate that has been used with `subject`, or for None with any.

    The second goes through an index entry for each of the scope's facts.
    """
    sql = _OF_SCOPE if subject is None else _OF_SUBJECT
    keys = head.params(subject=name_key(subject), none=name_key(None))
    return [name for (name,) in session.rows(sql, keys)]
