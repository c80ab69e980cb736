"""Completing an `update`: the `supersede` that changes what was given, and keeps the rest."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ..base.display import as_text, excerpt
from ..base.times import FOREVER
from ..errors import Conflict
from ..model.commands import Command
from ..model.fact_types import Aging, Types
from ..model.identity import Identity
from ..model.rendering import one_line, own_text
from ..model.results import Claim, Fact, spans_of, triple_text
from ..queries.blame import fact_at
from ..queries.succession import successor_of
from ..store.heads import END_OF_LOG

if TYPE_CHECKING:
    from .writer import Writer


def complete_edit(
    writer: Writer, asked: Command, named: Identity, said_at: datetime, types: Types
) -> tuple[Command, list[str]]:
    """Return the command that makes the edit `asked` of the fact `named`, and any notes on it.

    Raises `Conflict` if the fact no longer holds, since the edit would then fork its history.
    """
    writer.flush()
    old = _stored(writer, named, said_at)
    if old is None or old.status not in ("active", "scheduled"):
        raise _no_longer_holds(writer, old, said_at)
    value = old.object if asked.object is None else asked.object
    text = asked.text or (old.text if old.object is None else own_text(old))
    merged = old.metadata | asked.wording.get("metadata", {})
    removed = {key for key, item in asked.wording.get("metadata", {}).items() if item is None}
    wording: dict[str, Any] = {"type": old.type, "confidence": old.confidence} | asked.wording
    wording["metadata"] = {key: item for key, item in merged.items() if key not in removed}

    edit = replace(asked, object=value, text=text, edits=None)
    # A fact that comes back still has its earlier wording, wherever this write gives none.
    earlier = _stored(writer, edit.identity(named), said_at)
    if earlier and text is None and own_text(earlier):
        edit.text = triple_text(named.subject, named.predicate, value)
    given = {name for name, item in wording.items() if item not in (None, {})}
    edit.wording = {name: wording[name] for name in given | _had(earlier, wording)}

    start, end = next(span for span in spans_of(old.periods) if span[1] > said_at)
    edit.valid_from = start if start > said_at else None
    stays_open = "type" not in asked.wording and types.get(old.type or "", Aging()).lifetime
    edit.valid_to = end if end != FOREVER or stays_open else None
    return edit, _notes(old, asked, text)


def _stored(writer: Writer, identity: Identity, moment: datetime) -> Fact | None:
    if (claim := writer.contents.known(identity)) is None:
        return None
    return fact_at(writer.session, writer.head, writer.claim(claim.fact), END_OF_LOG, moment)


def _had(earlier: Claim | None, wording: dict[str, Any]) -> set[str]:
    return {name for name in wording if earlier and getattr(earlier, name) not in (None, {})}


def _notes(old: Fact, asked: Command, text: str | None) -> list[str]:
    """An edit of only the object or only the text may leave the two at odds."""
    if old.object is None or text is None or isinstance(old.object, dict | list):
        return []
    value = as_text(old.object)
    if value.casefold() not in old.text.casefold():
        return []
    if asked.text is None and asked.object not in (None, old.object):
        return [f"the text still says {excerpt(value)}; give the new text too"]
    if asked.object is None and value.casefold() not in text.casefold():
        return [f"the object is still {excerpt(value)}; give the new object too"]
    return []


def _no_longer_holds(writer: Writer, old: Fact | None, moment: datetime) -> Conflict:
    if old is None:
        return Conflict("that fact is not known on this branch, so it cannot be updated")
    gone = f"fact {old.short_id} is {old.status}, so it cannot be updated"
    if (successor := successor_of(writer.session, writer.head, old.id, moment)) is None:
        return Conflict(f"{gone}; use remember")
    return Conflict(f"{gone}; {successor.id} ({one_line(successor)}) has taken its place")
