"""The writes that would make duplicates one, and the groups that have been proposed before."""

from typing import cast

from ..db.session import Session
from ..model.commands import Command
from ..model.duplicates import Duplicates
from ..model.results import Fact, spans_of
from ..store.aliases import links_in
from ..store.contents import Contents
from ..store.heads import BranchRef, read_head
from ..store.log import commits_at, write_records
from .proposals import proposals_to

STEP = "consolidate"


def members_of(group: Duplicates) -> frozenset[str]:
    """The group's names, or the ids of its facts."""
    return frozenset(each if isinstance(each, str) else each.id for each in group.members)


def proposed_before(session: Session, address: BranchRef) -> set[frozenset[str]]:
    """The members of each group that has been proposed to this branch, whatever came of it."""
    found = set[frozenset[str]]()
    for branch in proposals_to(session, address):
        head = read_head(session, address._replace(branch=branch.name))
        if commits_at(session, head, [first := head.forked_at + 1])[0].step == STEP:
            records = list(write_records(session, head, head.forked_at, first))
            links = links_in([r for r in records if r.op == "alias"], Contents(session, head))
            names = (name.text for link in links for name in (link.name, link.other))
            facts = (fact for record in records for fact in (record.fact, record.old))
            found.add(frozenset(filter(None, names if links else facts)))
    return found


def superseding(group: Duplicates, actor: str) -> list[Command]:
    """The writes by which the group's first fact takes the place of the others."""
    kept, *others = cast(list[Fact], group.members)
    end = max(spans_of(fact.periods)[-1][1] for fact in (kept, *others))
    return [
        Command(
            *("supersede", actor, other.id, kept.subject, kept.predicate, kept.object),
            text=kept.text if kept.object is None else None,
            valid_to=end if end > spans_of(kept.periods)[-1][1] else None,
        )
        for other in others
    ]
