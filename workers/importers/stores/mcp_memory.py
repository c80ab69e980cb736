"""Import the MCP memory server's file, which has current entities and relations without times."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ....ledger.base.times import Calendar
from ....ledger.errors import InvalidInput
from ....ledger.model.commands import make_command
from ....ledger.model.results import Fact
from ..model import EarlierImports, Entry, PlannedWrite, Skipped, Store, StoreContents

_METADATA = {"imported_from": "mcp-memory"}
_CANNOT_TELL = [
    "the MCP memory file has no times, authors, sources or history; all dates are the import's"
]
_GONE = "it is no longer in the file, so it ends at this import"


def store(rows: Callable[[], Iterable[tuple[str, Any]]]) -> Store:
    """Return the importer for the file whose rows `rows` yields."""
    return Store("mcp-memory", lambda earlier: _read(rows(), earlier), _CANNOT_TELL)


def _read(rows: Iterable[tuple[str, Any]], earlier: EarlierImports) -> StoreContents:
    """Yield an entry for each claim in the file, and end the imported facts that it now lacks.

    A fact that has ended in the ledger comes back if the file has it. A fact that was superseded in
    the ledger does not.
    """
    known = {_keys(_claim_of(fact)): fact for fact in earlier.facts(None, _METADATA)}
    seen: set[tuple[str, ...]] = set()
    for where, row in rows:
        if not isinstance(row, dict) or row.get("type") not in ("entity", "relation"):
            yield Skipped(where, "it is neither an entity nor a relation")
            continue
        for claim in _claims(row):
            try:
                if None in claim.values():
                    raise InvalidInput("a name is missing")
                keys = _keys(claim)
            except InvalidInput as error:
                yield Skipped(where, str(error))
                continue
            seen.add(keys)
            fact = known.get(keys)
            # The entry's key counts the fact's earlier periods, so that a fact that comes back is
            # not taken for one that is already imported.
            times = len(fact.periods) - (fact.status != "ended") if fact and fact.periods else 0
            write = PlannedWrite("remember", claim | {"metadata": _METADATA})
            yield Entry(None, f"{' '.join(keys)} {times}", None, [write])
    if seen and known and not seen & known.keys():
        raise InvalidInput("this scope has the memories of another MCP file; name another scope")
    for keys, fact in known.items():
        if keys not in seen and fact.status == "active":
            ending = PlannedWrite("end", _claim_of(fact), None, _GONE)
            yield Entry(
                None, f"{' '.join(keys)} {len(fact.periods)} gone", None, [ending], records=0
            )


def _claims(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the claims of a relation, or of an entity's type and observations."""
    if row["type"] == "relation":
        yield {
            "subject": row.get("from"),
            "predicate": row.get("relationType"),
            "object": row.get("to"),
        }
        return
    yield {
        "subject": row.get("name"),
        "predicate": "IS_A",
        "object": row.get("entityType") or "entity",
    }
    observations = row.get("observations") or []
    for text in observations if isinstance(observations, list) else [observations]:
        yield {"subject": row.get("name"), "text": text}


def _claim_of(fact: Fact) -> dict[str, Any]:
    value = {"text": fact.text} if fact.object is None else {"object": fact.object}
    return {"subject": fact.subject, "predicate": fact.predicate} | value


def _keys(claim: dict[str, Any]) -> tuple[str, ...]:
    """Return digests of a claim's parts. They go into stored keys, and must never change."""
    identity = make_command("remember", "", Calendar(), claim).identity()
    names = (name or "" for name in (identity.subject, identity.predicate))
    digests = (hashlib.sha256(name.encode()).hexdigest()[:32] for name in names)
    return *digests, identity.keys().value_key
