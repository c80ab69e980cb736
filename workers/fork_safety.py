"""Keeping `fork` away from an import on a background thread.

The child would inherit the module's lock without the thread that holds it, and hang on its own
import of that module.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# Import filelock first. Before-fork hooks run in reverse order, and if filelock's ran before ours,
# it would block the import that ours waits for, and the fork would deadlock.
import filelock  # noqa: F401

_loading = threading.RLock()


@cache
def _make_forks_wait() -> None:
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


@contextmanager
def no_fork() -> Iterator[None]:
    """Make a `fork` on any other thread wait until the block has ended."""
    _make_forks_wait()
    with _loading:
        yield
