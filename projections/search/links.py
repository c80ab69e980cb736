"""Links: a fact joins the name that is its subject to the name that is its object.

The keyword projection has a term for each end of a fact. It is made of the side, the name and the
predicate, so the terms of one name are a range, with one term for each kind of link. A walk takes
the newest few facts of each kind. It therefore costs the same at a hub, and 10,000 links of one
kind cannot hide the only link of another.
"""

import hashlib
from typing import Literal

from ...ledger.model.conversations import is_message
from ...ledger.model.results import Claim

Side = Literal["subject", "object"]
End = tuple[Side, str]  # A name, and the side of a fact on which it stands.

SIDES: tuple[Side, ...] = ("subject", "object")


def ends_of(claim: Claim) -> list[End]:
    """List the names that a fact joins. Only an object that is a string is a name."""
    names = claim.subject, None if is_message(claim) else claim.object
    return [(side, name) for side, name in zip(SIDES, names, strict=True) if isinstance(name, str)]


def link_terms(claim: Claim) -> list[str]:
    """Return the terms under which a fact is found from each of its ends."""
    return [link_term(end, claim.predicate or "") for end in ends_of(claim)]


def link_term(end: End, predicate: str) -> str:
    """Make the term of the facts that have this end and this predicate."""
    return link_prefix(end) + _digest(predicate)[:8]


def link_prefix(end: End) -> str:
    """Make the start of the terms of all facts with this end. No text gives rise to such a term."""
    side, name = end
    return f"!{'>' if side == 'subject' else '<'}{_digest(name)[:16]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
