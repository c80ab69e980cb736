"""The one spelling of a JSON value that is hashed and stored: sorted keys, no white space."""

import json

canonical = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, sort_keys=True, separators=(",", ":")
).encode
