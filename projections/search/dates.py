"""The terms by which messages are found from a time that a query names.

The index holds only the instant at which each message was said, so one index serves every time
zone. A time in a query becomes ranges of instants, in the reader's zone.
"""

from datetime import UTC, datetime

# The start of the term for an instant. No text gives rise to such a term.
SAID_AT = "!at "


def instant_term(moment: datetime) -> str:
    """Make the term for an instant. These terms sort in the order of time."""
    return SAID_AT + moment.astimezone(UTC).replace(tzinfo=None).isoformat()
