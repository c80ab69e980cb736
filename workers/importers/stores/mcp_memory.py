"""The MCP memory server's file: entities and relations as they are now, with no ids or times."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ....ledger.base.times import Calendar
from ....ledger.errors import InvalidInput
from ....ledger.model.commands import make_command
from ....ledger.model.results import Fact
from ..model import Earlier, Entry, Found, Said, Skipped, Store

_MARK = {"imported_from": "mcp-memory"}
_CANNOT_TELL = [
    "the MCP memory file has no times, authors, sources or history; all dates are the import's"
]
_GONE = "it is no longer in the file, so it ends at this import"


def store(rows: Callable[[], Iterable[tuple[str, Any]]]) -> Store:
    return Store("mcp-memory", lambda earlier: _read(rows(), earlier), _CANNOT_TELL)


def _read(rows: Iterable[tuple[str, Any]], earlier: Earlier) -> Found:
    """What has ended in the ledger comes back if the file has it. What was replaced does not."""
    known = {_keys(_claim_of(fact)): fact for fact in earlier.facts(None, _MARK)}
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
            # A fact's key changes each time that it comes back.
            times = len(fact.periods) - (fact.status != "ended") if fact and fact.periods else 0
            said = Said("remember", claim | {"metadata": _MARK})
            yield Entry(None, f"{' '.join(keys)} {times}", None, [said])
    if seen and known and not seen & known.keys():
        raise InvalidInput("this scope has the memories of another MCP file; name another scope")
    for keys, fact in known.items():
        if keys not in seen and fact.status == "active":
            ending = Said("end", _claim_of(fact), None, _GONE)
            yield Entry(
                None, f"{' '.join(keys)} {len(fact.periods)} gone", None, [ending], records=0
            )


def _claims(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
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
    said = {"text": fact.text} if fact.object is None else {"object": fact.object}
    return {"subject": fact.subject, "predicate": fact.predicate} | said


def _keys(claim: dict[str, Any]) -> tuple[str, ...]:
    """Digests of a claim's parts. Entries' keys are stored, so these must never change."""
    identity = make_command("remember", "", Calendar(), claim).identity()
    names = (name or "" for name in (identity.subject, identity.predicate))
    digests = (hashlib.sha256(name.encode()).hexdigest()[:32] for name in names)
    return *digests, identity.keys().value_key
