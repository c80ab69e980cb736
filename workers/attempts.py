"""What a failed attempt at a job leaves behind, for projections and extractions alike."""

from typing import Any

from ..ledger.base.display import excerpt
from ..ledger.errors import EverwasError
from .models.chat import PermanentModelError, TransientModelError


def describe_failure(error: Exception, *also_final: type[Exception]) -> dict[str, Any]:
    """Return the parameters of the statements that record a failure.

    `error` is the text that `status` shows. `final` says that no second try can mend the failure,
    as with a wrong key. `wait` is the number of seconds that a busy model asked to be left alone.
    """
    wait = error.seconds if isinstance(error, TransientModelError) else None
    return {
        "error": str(error) if isinstance(error, EverwasError) else excerpt(repr(error), 300),
        "final": isinstance(error, (PermanentModelError, *also_final)),
        "wait": float(wait or 0),
    }
