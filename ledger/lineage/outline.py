"""An impact as the rows of a tree, which the command line and the web view both draw."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..model.results import Fact
from .impact import Dependence, Impact
from .reads import Read

_Key = tuple[str, str]  # A scope and a fact's id.
_RUNS_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class OutlineRow:
    """A fact, or a run that was shown the fact above it.

    Attributes:
        depth: How far it is from a fact that was asked about.
        is_last: Whether it is the last row below its parent.
        scope: The fact's scope.
        fact_id: The fact's id.
        fact: The fact, unless it is erased or this row is a run's.
        link: How the fact was reached, unless it was asked about.
        read: In a run's row, the first read that showed it the fact.
        more_runs: In the last run's row, how many further runs were shown the fact.
    """

    depth: int
    is_last: bool = False
    scope: str
    fact_id: str
    fact: Fact | None = None
    link: Dependence | None = None
    read: Read | None = None
    more_runs: int = 0


def outline(found: Impact) -> Iterator[OutlineRow]:
    """Walk an impact depth first: each fact, the runs that were shown it, and what rests on it."""
    facts = {(f.scope, f.id): f for f in (*found.facts, *found.derived, *found.exposed)}
    below: dict[_Key, list[Dependence]] = defaultdict(list)
    told: dict[_Key, dict[str, Read]] = defaultdict(dict)
    for link in found.tree:
        below[link.premise_scope, link.premise_id].append(link)
    for read in found.reads:
        for fact in read.fact_ids:
            told[read.scope, fact].setdefault(read.run, read)

    def row(depth: int, key: _Key, link: Dependence | None = None) -> OutlineRow:
        return OutlineRow(depth=depth, scope=key[0], fact_id=key[1], fact=facts.get(key), link=link)

    reached = {(link.scope, link.fact_id) for link in found.tree}
    roots = dict.fromkeys([*((fact.scope, fact.id) for fact in found.facts), *below])
    # A chain of facts can be longer than Python's stack is deep.
    stack = [row(0, key) for key in reversed(roots) if key not in reached]
    while stack:
        yield (parent := stack.pop())
        if parent.read:
            continue
        key, depth = (parent.scope, parent.fact_id), parent.depth + 1
        runs = list(told[key].values())
        rows = [replace(row(depth, key), fact=None, read=read) for read in runs[:_RUNS_SHOWN]]
        rows[-1:] = [replace(last, more_runs=len(runs[_RUNS_SHOWN:])) for last in rows[-1:]]
        rows += (row(depth, (link.scope, link.fact_id), link) for link in below[key])
        rows[-1:] = [replace(last, is_last=True) for last in rows[-1:]]
        stack += reversed(rows)
