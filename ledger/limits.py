"""Every fixed limit on input.

docs/reference/limits.md lists them. A `MAX_` limit may be raised but never lowered, since that
would refuse input that an earlier release accepted.
"""

from datetime import timedelta

# Names are indexed as they are, and a B-tree entry holds at most 2,704 bytes.
MAX_NAME_CHARS = 500
# For a fact's text, subject, predicate, type, object or metadata, and for a commit's message.
MAX_TEXT_CHARS = 5_000_000
# Even if every character takes a six-byte escape, a source still fits in a jsonb string.
MAX_SOURCE_CHARS = 32_000_000
# Combining marks in a row. The time to normalize them grows with the square of their number.
MAX_COMBINING_MARKS = 256

MAX_DEPTH = 64  # The levels of nesting in one JSON value.
MAX_PARTS = 1_000_000  # The values inside one JSON value.
MAX_INTEGER_BITS = 4096

MAX_WRITES = 100_000  # In one commit.
MAX_PREMISES = 1_000  # Of one write.
MAX_SKEW = timedelta(minutes=5)  # How far a caller's clock may be ahead of the database's.
MAX_TIME_CHARS = 200  # For the text of a time or a duration.

MAX_QUERY_CHARS = 10_000
MAX_HITS = 10_000
MAX_FILTER_CHARS = 200_000  # For the JSON of one `filters` argument.
MAX_FILTER_TESTS = 1_000  # The comparisons in it.
MAX_MENTIONS = 1_000  # The texts that one erasure looks for.

MAX_ROW_CHARS = 64 << 20  # For one row of an imported file.
MAX_ROW_PARTS = 4_000_000  # The commas and opening brackets of a row, or of a request's body.

MAX_RESPONSE_BYTES = 64 << 20  # For one HTTP response from a model's server.
MAX_REPLY_CHARS = 1_000_000  # For the text that a chat model returns in that response.

MAX_ALIASES = 10_000  # Of one predicate.
MAX_DECLARATION_CHARS = 1_000_000  # For all the aliases of one predicate together.

MAX_NOTE_BYTES = 1 << 20  # For a signed checkpoint, with all its signatures.
MAX_PROOF_BYTES = 256 << 20  # A proof has every hashed line of its commit.

# This refuses nothing. A batch goes to the database once it holds this many characters of content.
MOST_CHARS = 4_000_000
