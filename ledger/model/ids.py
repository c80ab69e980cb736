"""Random ids for facts and slots, and how to tell one from a digest."""

import os


def new_id() -> str:
    """128 random bits, for an id or a salt."""
    return os.urandom(16).hex()


def is_id(key: str) -> bool:
    """Whether it is the id of a fact, rather than a digest."""
    return len(key) == 32
