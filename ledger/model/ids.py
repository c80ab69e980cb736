"""Random ids for facts and slots, and how to tell one from a digest."""

import os


def new_id() -> str:
    """Return 128 random bits in hexadecimal, for an id or a salt."""
    return os.urandom(16).hex()


def is_id(key: str) -> bool:
    """Return whether `key` is the id of a fact, rather than a digest, which is twice as long."""
    return len(key) == 32
