"""Ids for facts and slots, and how to tell one from a digest.

Half of such an id is random, and half is the time at which it was made. The time keeps new rows
together in an index, so that a write changes few pages however large the ledger is. It means
nothing else: any 128 bits are a valid id, and those of format 1 are all random.
"""

import os
import time


def new_id() -> str:
    """Return 128 random bits in hexadecimal, for a salt or a name."""
    return os.urandom(16).hex()


def new_slot_id() -> str:
    """Return an id that sorts after those that were made earlier."""
    return f"{time.time_ns():016x}{os.urandom(8).hex()}"


def new_fact_id() -> str:
    """Return an id that starts at random, since people type its first characters.

    Indexes have it with its halves swapped, as the SQL function `everwas.fact_key` gives it.
    """
    return f"{os.urandom(8).hex()}{time.time_ns():016x}"


def is_id(key: str) -> bool:
    """Return whether `key` is the id of a fact, rather than a digest, which is twice as long."""
    return len(key) == 32
