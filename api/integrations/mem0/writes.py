"""mem0's writes, with arguments that have been checked: add, update, delete and reset."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from ....ledger.base.display import excerpt
from ....ledger.base.read_notes import tell
from ....ledger.base.times import TICK
from ....ledger.db.freshness import see_all_writes
from ....ledger.model import mem0_memories as stored
from ....ledger.model.rendering import own_text
from ....ledger.model.results import Fact, Receipt
from ...client.internals import commit_time
from ...client.memory import Memory
from ...client.transaction import Transaction
from . import items
from .arguments import Message, NoSuchMemory, own_metadata
from .filters import Filters
from .items import Item
from .reads import get, new_scopes_are_empty
from .scopes import Scopes, only_memories

Payload = dict[str, Any]

NO_MODEL = (
    "no chat model is set (EVERWAS_EXTRACTOR, or `llm` in the config), so infer=True keeps each "
    "message as it is"
)


def add(
    scopes: Scopes, messages: list[Message], shared: Payload, at: datetime | None
) -> list[Item]:
    """Keep each message as a memory with the `shared` payload, all in one commit."""
    memory, results, writes = _writer(scopes, shared), list[Item](), list[dict[str, Any]]()
    created_at = shared.get("created_at", (at or datetime.now(UTC)).isoformat())
    shared = shared | {"created_at": created_at, "updated_at": created_at}
    for role, name, text in messages:
        memory_id = items.new_memory_id()
        payload = shared | {"role": role} | ({"actor_id": name} if name else {})
        writes.append(_in_slot(memory_id, text, payload) | {"said_at": at})
        results.append(
            {"id": memory_id, "memory": text, "event": "ADD", "actor_id": name, "role": role}
        )
    if len(writes) == 1 and not stored.expiry_of(shared):
        _told(memory.remember(**writes[0]))  # This takes one round trip.
    elif writes:
        with _commit(memory) as tx:
            for write in writes:
                tx.remember(**write, valid_to=_end(shared, at or commit_time(tx)))
    return results


def extract(
    scopes: Scopes, messages: list[Message], shared: Payload, at: datetime | None
) -> list[Item]:
    """Have the ledger's chat model draw facts from the messages, and return what it changed."""
    memory, mark = _writer(scopes, shared), {stored.ID: items.EXTRACTED}
    created_at = shared.get("created_at", (at or datetime.now(UTC)).isoformat())
    # With the mark in the source too, `reset` finds a conversation that gave no fact.
    said = [{"role": m.role, "name": m.name, "content": m.text, "metadata": mark} for m in messages]
    metadata = shared | mark | {"created_at": created_at, "updated_at": created_at}
    done = memory.add(
        said, metadata=metadata, extract="facts", assistant="agent_id" in shared, said_at=at
    )
    _told(done)
    gained = {items.id_of(e.fact): e.fact for e in done.events if e.kind == "asserted"}
    lost = {
        items.id_of(e.fact): e.fact for e in done.events if e.kind in ("superseded", "retracted")
    }
    changes = [(key, fact, "UPDATE" if key in lost else "ADD") for key, fact in gained.items()]
    changes += [(key, fact, "DELETE") for key, fact in lost.items() if key not in gained]
    for key in filter(None, gained if stored.expiry_of(shared) else ()):
        if get(scopes, key):
            update(scopes, key, None, None, {})
    return [
        {"id": key, "memory": items.text_of(fact), "event": event}
        for key, fact, event in changes
        if key
    ]


def update(
    scopes: Scopes, memory_id: object, text: str | None, metadata: object, fields: Payload
) -> Fact:
    """Change a memory's text, merge `metadata` and mem0's own `fields` into it, and return it."""
    missing = f"Memory with id {memory_id} not found. Please provide a valid 'memory_id'"
    with _locked(scopes, memory_id, missing) as (tx, old):
        now, text = commit_time(tx), items.text_of(old) if text is None else text
        payload = old.metadata | own_metadata(metadata, old.metadata)
        payload |= items.times_of(old) | {"updated_at": now.isoformat()} | fields
        write: dict[str, Any] = _in_slot(str(memory_id), text, payload)
        if text == items.text_of(old) and not stored.is_mem0_memory(old):
            write = _claim_of(old) | {"metadata": payload}  # It keeps its triple.
        end = _end(payload, now)
        # What a fact with an end displaces would come back at that end, and `remember` never
        # shortens a fact. So where either has an end, the old one is ended first.
        if end or old.periods[-1].valid_to:
            _drop(tx, old)
            tx.remember(**write, valid_to=end or "forever")
        elif (old.subject, old.predicate) == (write["subject"], write["predicate"]):
            tx.remember(**write)
        else:
            tx.supersede(old, **write)
    assert tx.result and tx.result.fact
    return tx.result.fact


def delete(scopes: Scopes, memory_id: object, *, erase: bool = False) -> None:
    """End a memory, or with `erase` destroy all that it has ever said."""
    missing = f"Memory with id {memory_id} not found"
    if not erase:
        with _locked(scopes, memory_id, missing) as (tx, old):
            _drop(tx, old)
    elif items.current(versions := scopes.all_versions(memory_id)):
        _erase(scopes, versions)
    else:
        raise NoSuchMemory(missing)


def delete_all(scopes: Scopes, filters: Filters) -> None:
    """End the memories that pass the filters, with one commit in each scope."""
    see_all_writes()
    with new_scopes_are_empty():
        names = scopes.named_by(filters)
        if names is None:
            names = sorted({f.scope for f in scopes.facts(filters, "any") if items.is_kept(f)})
        for memory in [scopes.open("write", name, None) for name in names]:
            with _commit(memory) as tx:
                for fact in tx.facts(filters=only_memories(filters), status="any"):
                    if items.is_kept(fact):
                        _drop(tx, fact)


def erase_all(scopes: Scopes, filters: Filters) -> None:
    """Erase the memories that pass the filters, deleted ones too, with their conversations."""
    see_all_writes()
    with new_scopes_are_empty():
        _erase(scopes, found := scopes.facts(filters, "any"))
        whole_scopes = filters.keys() == {"user_id"} and "{}" in scopes.template
        for name in scopes.named_by(filters) or {fact.scope for fact in found}:
            memory = scopes.open("admin", name, None)
            if not _has_conversations(memory):
                continue
            if whole_scopes and not memory.facts(filters=only_memories({}), status="any"):
                memory.erase(mentions=items.EXTRACTED)
            else:
                tell(f"{excerpt(name)} keeps any conversation from which no memory was drawn")


def reset(scopes: Scopes) -> None:
    """Erase every memory, deleted ones too, and the conversations from which any were drawn.

    A scope that is not named for the owners of its memories is a clone, or another program's.
    """
    see_all_writes()
    for memory in (scopes.open("admin", name, None) for name in scopes.names()):
        found = [fact for fact in memory.facts(status="any") if items.id_of(fact)]
        own = [f for f in found if scopes.is_home(f) or not stored.owner_of(f.metadata)]
        _erase(scopes, own)
        if len(own) == len(found) and _has_conversations(memory):
            memory.erase(mentions=items.EXTRACTED)


def _has_conversations(memory: Memory) -> bool:
    """Whether the scope still has a conversation that `extract` stored."""
    if not memory.extractions(ended=True):
        return False
    return memory.erase(mentions=items.EXTRACTED, dry_run=True).texts > 0


def _writer(scopes: Scopes, payload: Payload) -> Memory:
    """The agent is the actor, so that all that one agent wrote can be reverted."""
    name = scopes.name_of(str(stored.owner_of(payload)))
    return scopes.open("write", name, payload.get("agent_id"))


def _in_slot(memory_id: str, text: str, payload: Payload) -> dict[str, Any]:
    metadata = stored.metadata_of(memory_id, text, payload)
    return stored.slot_of(memory_id) | {"text": text, "exclusive": True, "metadata": metadata}


def _claim_of(fact: Fact) -> dict[str, Any]:
    text = fact.text if fact.object is None else own_text(fact)
    return {
        "subject": fact.subject,
        "predicate": fact.predicate,
        "object": fact.object,
        "text": text,
    }


def _end(payload: Payload, start: datetime) -> datetime | None:
    """A memory that has expired already holds for an instant, as a period cannot be empty."""
    expiry = stored.expiry_of(payload)
    return expiry and max(expiry, start + TICK)


def _drop(tx: Transaction, fact: Fact) -> None:
    """End a fact. One that has expired gives up its last instant, and so counts as ended too."""
    end = fact.periods[-1].valid_to
    tx.end(fact, at=end - TICK if end and fact.status == "expired" else None)


def _erase(scopes: Scopes, facts: Iterable[Fact]) -> None:
    for name, own in groupby(sorted(facts, key=lambda f: f.scope), key=lambda f: f.scope):
        scopes.open("admin", name, None).erase(list({fact.id for fact in own}))


@contextmanager
def _locked(scopes: Scopes, memory_id: object, missing: str) -> Iterator[tuple[Transaction, Fact]]:
    """Open a commit in a memory's scope, and give the memory as it is under the lock."""
    if (seen := get(scopes, memory_id)) is None:
        raise NoSuchMemory(missing)
    with _commit(scopes.open("write", seen.scope, None)) as tx:
        versions = tx.facts(**stored.slot_of(str(memory_id)), status="any")
        if not stored.is_mem0_memory(seen):
            claim = {name: value for name, value in _claim_of(seen).items() if name != "text"}
            versions += [fact for fact in tx.facts(**claim, status="any") if fact.id == seen.id]
        if (fact := items.current(versions)) is None:
            raise NoSuchMemory(missing)
        yield tx, fact


@contextmanager
def _commit(memory: Memory) -> Iterator[Transaction]:
    with memory.commit() as tx:
        yield tx
    _told(tx.result)


def _told(receipt: Receipt | None) -> None:
    """mem0's results have no place for notes."""
    for note in receipt.notes if receipt else ():
        tell(note)
