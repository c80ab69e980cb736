"""What a failed attempt at a job leaves behind, for projections and extractions alike."""

from datetime import datetime, timedelta
from typing import Any

from ..ledger.base.display import excerpt
from ..ledger.errors import EverwasError
from .models.chat import PermanentModelError, TransientModelError

_LONGEST_BACK_OFF_SECONDS = 600


def describe_failure(
    error: Exception, now: datetime, doublings: int, *also_final: type[Exception]
) -> dict[str, Any]:
    """Return the parameters of the statements that record a failure.

    `error` is the text that `status` shows. `final` says that no second try can mend the failure,
    as with a wrong key. `next_try` is after a second that has been doubled so many times, or after
    as long as a busy model asked to be left alone.
    """
    asked = error.seconds if isinstance(error, TransientModelError) else None
    seconds = max(min(2**doublings, _LONGEST_BACK_OFF_SECONDS), asked or 0)
    return {
        "error": str(error) if isinstance(error, EverwasError) else excerpt(repr(error), 300),
        "final": isinstance(error, (PermanentModelError, *also_final)),
        "next_try": now + timedelta(seconds=seconds),
    }
