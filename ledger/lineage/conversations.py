"""The conversations that a cascade cannot take, since no fact has been drawn from them yet."""

from collections import defaultdict
from collections.abc import Iterable

from ..base.display import excerpt
from ..db.session import Session, array
from ..model.rendering import count
from ..queries.many_scopes import Visible
from .graph import Graph, Node

_SELECT_WAITING = """
SELECT s.name, e.seq, c.recorded_at, b.basis ->> 'run',
       coalesce(b.basis -> 'derived_from' ?| %(links)s::text[], false)
FROM (SELECT scope, seq FROM everwas.extractions
      WHERE state IN ('pending', 'failed') AND branch = 0 ORDER BY scope, retry_at) e,
LATERAL (
    SELECT basis, recorded_at FROM everwas.commits
    WHERE (scope, branch, seq) = (e.scope, 0, e.seq) LIMIT 1) c,
LATERAL (
    SELECT body::jsonb AS basis FROM everwas.contents
    WHERE scope = e.scope AND digest = c.basis LIMIT 1) b,
LATERAL (SELECT name FROM everwas.scopes WHERE scope = e.scope LIMIT 1) s
WHERE b.basis ?| '{run,derived_from}'
"""


def notes_on_conversations(
    session: Session, graph: Graph, lost: Iterable[Node], visible: Visible
) -> list[str]:
    """Name, by scope, those that name a lost fact, or whose run had been shown one in doubt."""
    links = {link for node in lost for link in graph.names(node)}
    links |= {link[-32:] for link in links}
    rows = session.rows(_SELECT_WAITING, {"links": array(links)}) if links else []
    waiting: dict[str, list[int]] = defaultdict(list)
    for scope, seq, said_at, run, is_derived in sorted(rows):
        if visible(scope) and (is_derived or (run in graph.runs and graph.runs[run] <= said_at)):
            waiting[scope].append(seq)
    return [
        f"{excerpt(scope)} has {count(len(seqs), 'conversation')}, from #{seqs[0]}, not extracted "
        "yet that may rest on what this takes back; revert that, or make this call again afterwards"
        for scope, seqs in waiting.items()
    ]
