"""Holds and retention policies, which say what a scope must keep and what it must let go."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ..base.display import excerpt

# The ages that a policy may set, each with what it applies to.
AGES = {"sources": "sources", "ended": "ended facts", "facts": "facts", "reads": "reads"}
_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60))


@dataclass(frozen=True)
class Hold:
    """A hold that is in force. While a scope has one, nothing in it can be erased.

    Attributes:
        scope: The scope that it covers, with all its branches.
        name: Its name.
        message: Why it was placed, if that was said.
        actor: Who placed it.
        placed_at: When they did.
        seq: The number of the commit that placed it.
        hash: That commit's hash.
    """

    scope: str
    name: str
    message: str | None
    actor: str
    placed_at: datetime
    seq: int
    hash: str


@dataclass(frozen=True)
class Retention:
    """A scope's retention policy. Each age is in seconds, and None keeps those things for ever.

    Attributes:
        scope: The scope.
        sources: For how long sources and verbatim messages are kept.
        ended: For how long a fact is kept once it no longer holds.
        facts: For how long any fact is kept after its last write.
        reads: For how long recorded reads are kept.
        actor: Who set the policy.
        set_at: When they did.
        applied_at: When it was last carried out, or None if it has not been yet.
        error: Why the last attempt failed, if it did.
    """

    scope: str
    sources: float | None
    ended: float | None
    facts: float | None
    reads: float | None
    actor: str
    set_at: datetime
    applied_at: datetime | None
    error: str | None

    @property
    def ages(self) -> dict[str, float]:
        """The ages that are set, by name."""
        return {name: age for name in AGES if (age := getattr(self, name)) is not None}


def ages_text(ages: Mapping[str, float]) -> str:
    """Return a policy in words, such as `sources for 90d, reads for 12h`."""
    said = (f"{what} for {_age_text(ages[name])}" for name, what in AGES.items() if name in ages)
    return ", ".join(said) or "everything"


def _age_text(seconds: float) -> str:
    whole = (f"{seconds // size:.0f}{unit}" for unit, size in _UNITS if not seconds % size)
    return next(whole, f"{seconds:.15g}s")


def custody_act(basis: Mapping[str, Any]) -> str | None:
    """Say what a commit with this basis does about holds or retention, or return None."""
    for key, verb in (("holds", "places"), ("releases", "releases")):
        if key in basis:
            return f"{verb} the hold {excerpt(basis[key])}"
    return f"retains {ages_text(basis['retains'])}" if "retains" in basis else None
