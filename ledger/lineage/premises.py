"""Looking up the premises of writes: for `blame`, for a merge, and to find what has gone stale."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ..db.session import Session, array
from ..model.results import Link
from ..queries.blame import Blame, Grounds
from ..queries.many_scopes import Visible
from ..queries.points import Position
from ..store.heads import BranchRef, Head, read_head
from ..store.log import IN_SEGMENT, query_segments
from .impact import current_facts
from .scope_log import ScopeLog

_SELECT_NAMES_BY_ID = """
SELECT s.* FROM unnest(%(ids)s::uuid[]) wanted, LATERAL (
    SELECT id, name FROM everwas.directory WHERE id = wanted LIMIT 1) s
"""
_SELECT_SLOTS_WITH_LINKS = "SELECT DISTINCT slot FROM everwas.links WHERE scope = %(scope)s"
_SELECT_LAST_COMMIT_AT_TIME = f"""
SELECT seq FROM everwas.commits WHERE {IN_SEGMENT} AND recorded_at <= %(moment)s
ORDER BY recorded_at DESC, seq DESC LIMIT 1
"""


def stale_among(
    session: Session, at: Position, facts: Iterable[str] | None, visible: Visible
) -> set[str]:
    """Return those of `facts`, or of all, whose every write has a premise that no longer holds.

    A premise in a scope that the caller may not see, or that is gone, counts as holding.
    """
    if not at.head.has_links:
        return set()
    log = ScopeLog(session, at.head, at.seq)
    if facts is None:
        log.load(slot for (slot,) in session.rows(_SELECT_SLOTS_WITH_LINKS, at.head.params()))
    else:
        log.load_facts(facts := list(facts))
    premises = {
        fact: [list(map(Link.stored_as, said.record.derived_from or ())) for said in supporting]
        for fact in list(log.givers if facts is None else facts)
        if (supporting := [said for said in log.givers.get(fact, ()) if said.supports])
        and all(said.record.derived_from for said in supporting)
    }
    links = {link for writes in premises.values() for named in writes for link in named}
    over = _fallen(log, at, links, visible)
    return {fact for fact, writes in premises.items() if not any(map(over.isdisjoint, writes))}


def fallen_after_merge(
    session: Session, ours: Head, theirs: Head, start: int, links: set[Link], visible: Visible
) -> set[Link]:
    """Return the premises that no longer hold for `ours`, and that merging `theirs` does not bring.

    The merge carries the commits after `start`.
    """
    over = _fallen(ScopeLog(session, ours), Position(ours, ours.seq, ours.now), links, visible)
    if not (own := {link.fact_id for link in over if link.scope_id is None}):
        return over
    then, now = ScopeLog(session, theirs, start), ScopeLog(session, theirs)
    then.load_facts(own)
    now.load_facts(own)

    def is_brought(fact: str) -> bool:
        givers = (said for each in now.current_ids(fact) for said in now.givers.get(each, ()))
        is_new = then.is_over(fact, ours.now) or any(said.record.seq > start for said in givers)
        return is_new and not now.is_over(fact, ours.now)

    return over - {Link(None, fact) for fact in own if is_brought(fact)}


def with_premises(session: Session, head: Head, life: Blame, visible: Visible) -> Blame:
    """Add to a fact's history the premises of its writes, as they stand now."""
    origins = [*((e, e.write) for e in life.events if e.write), *((w, w.n) for w in life.idle)]
    named = {(origin.seq, n, link): None for origin, n in origins for link in origin.derived_from}
    scopes: dict[Link, str] = {}
    facts = {}
    for other, links in _by_scope(session, head, {link for *_, link in named}, visible):
        (log := ScopeLog(session, other)).load_facts(link.fact_id for link in links)
        now = {link: min(log.current_ids(link.fact_id)) for link in links}
        found = {fact.id: fact for fact in current_facts(session, other, now.values(), other.seq)}
        scopes |= dict.fromkeys(links, other.scope_name)
        facts |= {link: found.get(fact) for link, fact in now.items()}
    grounds = (Grounds(seq, n, scopes.get(ln), ln.fact_id, facts.get(ln)) for seq, n, ln in named)
    return replace(life, premises=list(grounds))


def _fallen(log: ScopeLog, at: Position, links: set[Link], visible: Visible) -> set[Link]:
    """Return the links whose facts hold neither at `at` nor later. `log` is of the same scope."""
    session, over = log.session, set[Link]()
    for head, own in _by_scope(session, at.head, links, visible):
        other = log if head is at.head else ScopeLog(session, head, _seq_then(session, head, at))
        other.load_facts(link.fact_id for link in own)
        over.update(link for link in own if other.is_over(link.fact_id, at.moment))
    return over


def _by_scope(
    session: Session, own: Head, links: set[Link], visible: Visible
) -> list[tuple[Head, list[Link]]]:
    """Group links by their scope, leaving out those whose scope is not visible or is gone."""
    grouped: dict[str | None, list[Link]] = defaultdict(list)
    for link in links:
        grouped[link.scope_id].append(link)
    found = [(own, grouped.pop(None))] if None in grouped else []
    ids = array(filter(None, grouped))
    for scope_id, name in session.rows(_SELECT_NAMES_BY_ID, {"ids": ids}) if grouped else ():
        if visible(name):
            found.append((read_head(session, BranchRef(name)), grouped[scope_id]))
    return found


def _seq_then(session: Session, other: Head, at: Position) -> int:
    """The last commit of another scope that a read at a past position would have known."""
    if at.known_at is None:
        return other.seq
    rows = query_segments(session, other, _SELECT_LAST_COMMIT_AT_TIME, moment=at.known_at)
    return max((seq for (seq,) in rows), default=0)
