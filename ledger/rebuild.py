"""Rebuilding the writer's tip from the log."""

from .contents import Contents
from .database import Database, Session, array
from .heads import Address, Head, lock_head
from .log import HERE, LATEST_EVENT
from .records import WriteRecord, seal_content
from .rules.desk import FactTip, reword
from .tip import Tip
from .values import canonical

_SLOTS_AT_ONCE = 500

_NEXT_SLOTS = f"""
SELECT DISTINCT slot FROM everwas.writes
WHERE {HERE} AND slot > %(after)s::uuid ORDER BY slot LIMIT %(count)s
"""
_ENDINGS = f"""
SELECT wanted, (
    SELECT ending::text FROM everwas.events WHERE {HERE} AND fact = wanted {LATEST_EVENT})
FROM unnest(%(facts)s::uuid[]) wanted
"""


def rebuild_tip(database: Database, address: Address) -> None:
    """Rewrite the tip a few slots at a time, so that no writer waits long for the lock."""
    after, done = "0" * 32, set[str]()
    while True:
        with database.writing(address.scope) as session:
            head = lock_head(session, address)
            rows = session.rows(_NEXT_SLOTS, head.params(after=after, count=_SLOTS_AT_ONCE))
            if not rows:
                return
            slots = {slot for (slot,) in rows}
            after = max(slots)
            # Linked slots come along with the first of them, and need no second turn.
            done |= _rebuild(session, head, slots - done) - slots


def _rebuild(session: Session, head: Head, slots: set[str]) -> set[str]:
    tip = Tip(session, head, flush=lambda: None)
    writes = sorted(tip.load_whole(slots), key=WriteRecord.for_rules)
    desk, contents = tip.desk, Contents(session, head)
    contents.load_for(write._replace(source=None, message=None) for write in writes)
    desk.tips.clear()
    wordings: dict[str, dict[str, object]] = {}
    for write in writes:
        desk.changed.setdefault(write.slot, set())
        if write.op not in ("end", "retract"):
            desk.changed[write.slot].add(write.fact)
            fact = desk.tips.setdefault(write.fact, FactTip())
            fact.exclusive |= write.exclusive
            fact.corrected = bool(desk.fold.slot(write.slot).fact(write.fact).corrected_to)
            wordings[write.fact], fact.worded_at = reword(
                wordings.get(write.fact, {}),
                fact.worded_at,
                contents.value(write.wording) or {},
                write.said_at,
            )
    for fact, ending in session.rows(_ENDINGS, head.params(facts=array(desk.tips))):
        desk.tips[fact].ending = ending
        if wordings[fact]:
            desk.tips[fact].wording = seal_content(
                wordings[fact], contents.claims[fact].salt
            ).digest
    session.rows(
        "SELECT everwas.save_tip(%(scope)s, %(branch)s, %(tip)s::jsonb)",
        head.params(tip=canonical(tip.take_changes())),
    )
    return set(desk.history)
