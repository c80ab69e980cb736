"""Canonical JSON, with sorted keys and no white space: the form that is hashed and stored.

The output is stored format. Changing any option here would change every hash.
"""

import json

canonical = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, sort_keys=True, separators=(",", ":")
).encode
