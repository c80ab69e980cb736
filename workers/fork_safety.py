"""Keeping `fork` away from an import on a background thread.

The child would inherit the module's lock without the thread that holds it, and hang on its own
import of that module.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# Its fork hook must be older than ours, and so run after it: it blocks the import that ours awaits.
import filelock  # noqa: F401

_loading = threading.RLock()


@cache
def _make_forks_wait() -> None:
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


@contextmanager
def no_fork() -> Iterator[None]:
    _make_forks_wait()
    with _loading:
        yield
