"""Types of memory: how long each lasts by default, and how fast it goes stale."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from ..base.display import excerpt
from ..base.times import read_duration
from ..base.validation import check_words
from ..errors import InvalidInput


@dataclass(frozen=True)
class Aging:
    """How the facts of one type age.

    Attributes:
        lifetime: The `ttl` of a write that gives no end, or None if such a fact never expires.
        half_life: The age at which a fact counts as half as fresh, or None if it never goes stale.
    """

    lifetime: timedelta | None = None
    half_life: timedelta | None = None

    def freshness(self, age: timedelta) -> float:
        """Return a weight that starts at 1 and halves with each `half_life` of `age`."""
        return 0.5 ** max(0.0, age / self.half_life) if self.half_life else 1.0


Types = Mapping[str, Aging]

_DEFAULTS: Types = {
    "profile_fact": Aging(),
    "preference": Aging(half_life=timedelta(days=365)),
    "episodic_event": Aging(half_life=timedelta(days=90)),
    "task_state": Aging(lifetime=timedelta(days=30), half_life=timedelta(days=7)),
    "temp_state": Aging(lifetime=timedelta(days=3), half_life=timedelta(days=1)),
}


def read_types(changes: Mapping[str, Mapping[str, Any]]) -> Types:
    """Return the built-in types with `changes` applied. An unknown name adds a new type."""
    types = dict(_DEFAULTS)
    for given_name, given in changes.items():
        name = check_words(given_name, "types")
        for field, value in given.items():
            if field not in ("lifetime", "half_life"):
                raise InvalidInput(f"types: {excerpt(field)} is neither lifetime nor half_life")
            duration = None if value is None else read_duration(value, f"types: {field}")
            types[name] = replace(types.get(name, Aging()), **{field: duration})
    return types
