"""Every fixed limit on what comes in. docs/limits.md lists them, and they may only ever grow."""

from datetime import timedelta

MAX_NAME_CHARS = 500  # Names are indexed as they are, and a B-tree entry ends at 2,704 bytes.
MAX_TEXT_CHARS = 5_000_000  # Also a subject, predicate, type, message, object or metadata.
MAX_SOURCE_CHARS = 32_000_000  # At six bytes for an escape, it still fits in a jsonb string.
MAX_COMBINING_MARKS = 256  # In a row. Normalizing them takes time by the square of their number.

MAX_DEPTH = 64
MAX_PARTS = 1_000_000  # The values inside one JSON value.
MAX_INTEGER_BITS = 4096

MAX_WRITES = 100_000  # In one commit.
MAX_SKEW = timedelta(minutes=5)
MAX_TIME_CHARS = 200  # The spelling of a time or a duration.

MAX_QUERY_CHARS = 10_000
MAX_HITS = 10_000

MAX_ROW_CHARS = 64 << 20
MAX_ROW_PARTS = 4_000_000  # The commas and opening brackets of a row, or of a request's body.

MAX_RESPONSE_BYTES = 64 << 20  # From a model's server.
MAX_REPLY_CHARS = 1_000_000  # What a chat model says in it.

MAX_ALIASES = 10_000  # Of one predicate.
MAX_DECLARATION_CHARS = 1_000_000  # Of all those aliases.

MOST_CHARS = 4_000_000  # A batch is sent once it has this much content.
