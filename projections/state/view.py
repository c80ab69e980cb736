"""The state of a branch as of one commit, and the reading of `Fact`s from it."""

import json
from collections.abc import Iterable
from datetime import datetime
from enum import Enum
from typing import Any

from ...ledger.db.session import Session, array
from ...ledger.model.results import Fact, claim_of, fact_of
from ...ledger.store.heads import Head
from ..base import Listing
from .composed import statements
from .filters import Filter
from .ordering import in_order
from .projection import STATE


class Source(Enum):
    """Where a statement reads periods and wordings from."""

    WRITE_MODEL = "the writer's own tables, which have only the present"
    ONE_BUILD = "the one build of a branch that has no ancestors"
    LAYERS = "the builds of a branch and of its ancestors"


class View:
    """The state of a branch as of one commit. Making a view catches the projection up.

    A replay may remove the view's `builds` at any time, so check `still_there` after reading.
    """

    def __init__(
        self, session: Session, head: Head, seq: int, listed: Listing | None = None
    ) -> None:
        self.session = session
        self.head = head
        layers = STATE.layers(session, head, seq, listed or Listing(session))
        self.builds = layers.builds
        self.ends = layers.ends
        self.source = Source.LAYERS if len(self.builds) > 1 else Source.ONE_BUILD
        self.params: dict[str, Any] = {
            "state": layers.ids[0],
            "seq": seq,
            "states": array(map(str, layers.ids)),
            "ends": array(map(str, layers.ends)),
        }

    def facts(self, moment: datetime, only: Filter, at_most: int | None = None) -> list[Fact]:
        """Read the facts that pass a filter. With `at_most`, stop after any that many."""
        return read_from(self.session, self.source, self.head, self.params, moment, only, at_most)

    def by_id(self, moment: datetime, ids: Iterable[str]) -> list[Fact]:
        """Read those of these facts that are known, whatever their status."""
        return self.facts(moment, Filter.by_id(ids))


def read_from(
    session: Session,
    source: Source,
    head: Head,
    params: dict[str, Any],
    moment: datetime,
    only: Filter,
    at_most: int | None = None,
) -> list[Fact]:
    """Read facts, in order, from the rows of `source` that `head` and `params` name."""
    params = head.params(**params, **only.params, moment=moment, count=at_most)
    rows = session.execute(statements.select_facts(source, only.shape), params)
    return facts_of_rows(head.scope_name, rows, moment)


def facts_of_rows(scope: str, rows: Iterable[Any], moment: datetime) -> list[Fact]:
    """Turn the rows of one of `statements` into facts, in order, with their status at `moment`."""
    facts: list[Fact] = []
    for fact, identity, wording, ending, starts, ends, *_ in rows:
        spans = sorted(zip(starts, ends, strict=True)) if starts else []
        claim = claim_of(fact, json.loads(identity), json.loads(wording) if wording else {})
        facts.append(fact_of(scope, claim, spans, ending, moment))
    return in_order(facts)
