"""Keeping `fork`, and other imports, away from an import that another thread has begun.

A forked child would inherit the module's lock without the thread that holds it, and hang on its
own import of that module.
"""

import os
import threading
from contextlib import AbstractContextManager
from functools import cache

_loading, _importing = threading.RLock(), threading.RLock()


@cache
def _make_forks_wait() -> None:
    # Import filelock first. Before-fork hooks run in reverse order, and if filelock's ran before
    # ours, it would block the import that ours waits for, and the fork would deadlock.
    import filelock  # noqa: F401

    for lock in (_importing, _loading):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )


def no_fork() -> AbstractContextManager[object]:
    """Make a `fork` on any other thread wait until the block has ended."""
    _make_forks_wait()
    return _loading


def late_import() -> AbstractContextManager[object]:
    """Guard an import inside a function, from a `fork` and from other such imports.

    Two threads that enter a package by different modules, as of SQLAlchemy, can each be given the
    other's half-made module. Unlike `no_fork`, this never waits for a model to load.
    """
    _make_forks_wait()
    return _importing
