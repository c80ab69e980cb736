"""What the receipt of `add` or `extract` says that its caller may not expect."""

from ...ledger.base.display import as_text
from ...ledger.base.times import format_short
from ...ledger.model.conversations import is_message
from ...ledger.model.fact_types import Aging, Types
from ...ledger.model.rendering import arrow, clip, count
from ...ledger.model.results import Commit
from ...ledger.store.extraction_queue import KEPT_WITHOUT, Extraction, Rejected

_MOST_OF_A_KIND = 5
_SHOWN_CHARS = 80
_NO_FACTS_YET = {
    "pending": "waits to be extracted, so it has given no facts yet",
    "running": "is being extracted, so it has given no facts yet",
    "failed": "has given no facts, as its extraction failed; `retry` tries again",
    "cancelled": "has given no facts, as it was reverted",
    "erased": "has given no facts, as it was erased",
}


def extraction_notes(job: Extraction | None, commit: Commit) -> list[str]:
    """What became of a source, where that is less than all of it turned into facts."""
    if job is None:
        return [f"the source in #{commit.seq} has no extraction here; `extract` starts one"]
    if job.state != "done":
        return [f"the source in #{job.source} {_NO_FACTS_YET[job.state]}"]
    if (commit.basis or {}).get("replies") == []:
        return [
            "the model was not asked, as no message may give facts; "
            "an assistant's do only with `assistant=True`"
        ]
    notes = [_rejection(each) for each in job.rejected]
    return _first_few(notes, "in `extraction.rejected`")


def expiry_notes(commit: Commit, types: Types) -> list[str]:
    """Each fact that ends by its type, or by a length that everwas itself found in the words."""
    notes: list[str] = []
    for event in commit.events:
        fact, end = event.fact, event.periods[-1].valid_to if event.periods else None
        by_type = types.get(fact.type or "", Aging()).lifetime
        unasked = by_type or is_message(fact) or event.inferred
        if event.kind == "asserted" and end and unasked and not event.by:
            why = f", as a {fact.type}" if by_type else ""
            notes.append(
                f"{clip(arrow(fact), _SHOWN_CHARS)} expires at {format_short(end)} UTC{why}"
            )
    return _first_few(notes, "of facts that expire")


def _rejection(rejected: Rejected) -> str:
    fields = rejected.item if isinstance(rejected.item, dict) else {}
    words = clip(as_text(fields.get("quote") or rejected.item), _SHOWN_CHARS)
    is_kept = rejected.reason.startswith(KEPT_WITHOUT)
    return f"the model's item for “{words}” was {'' if is_kept else 'rejected: '}{rejected.reason}"


def _first_few(notes: list[str], rest: str) -> list[str]:
    more = len(notes) - _MOST_OF_A_KIND
    return (
        notes if more < 2 else [*notes[:_MOST_OF_A_KIND], f"and {count(more, 'more note')} {rest}"]
    )
