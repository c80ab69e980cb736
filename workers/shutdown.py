"""Ending background work promptly when its ledger closes, and safely when the process exits.

A background thread runs its job under `stopped_by`. Wherever the job may wait for long, it uses
`pause` or `abandonable`, which raise `Stopped` once the ledger closes. On any other thread they
only wait.
"""

import atexit

# The model's libraries import this module, and that would fail once the main thread has ended.
import concurrent.futures.thread  # noqa: F401
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from ..ledger.errors import Unavailable

T = TypeVar("T")

_GRACE_SECONDS = 1.0

_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)
_exiting = threading.Event()
_in_native_code: set[tuple[int, int]] = set()  # Process and thread ids.


class Stopped(Unavailable):
    """The job was cut short on purpose. This does not count as a failure of the job."""

    def __init__(self) -> None:
        super().__init__("the work was stopped, because the ledger is closing")


@contextmanager
def stopped_by(event: threading.Event) -> Iterator[None]:
    """Let `event` stop the work that this thread does inside the block."""
    token = _stop.set(event)
    try:
        yield
    finally:
        _stop.reset(token)


def pause(seconds: float) -> None:
    """Sleep, or raise `Stopped` as soon as this thread's work is stopped."""
    if (stop := _stop.get()) is None:
        time.sleep(seconds)
    elif stop.wait(seconds):
        raise Stopped


def abandonable(call: Callable[[], T]) -> T:
    """Return the result of a blocking network call, or raise `Stopped` and leave it running."""
    if (stop := _stop.get()) is None:
        return call()
    outcome = Future[T]()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:  # noqa: BLE001  # The waiting thread raises it.
            outcome.set_exception(error)

    pause(0)
    try:
        threading.Thread(target=run, name="everwas request", daemon=True).start()
    except RuntimeError:  # From Python 3.12, no thread starts once the main one has ended.
        return call()
    while not stop.is_set() and not outcome.done():
        wait([outcome], 0.1)
    if not wait([outcome], _GRACE_SECONDS).done:
        raise Stopped
    return outcome.result()


@contextmanager
def native_code() -> Iterator[None]:
    """Mark a short block that calls C++ or Rust, and raise `Stopped` rather than begin one late.

    Python ends a daemon thread by unwinding its stack, and doing that through C++ aborts the
    process. So the exit waits for the blocks that are running, and lets no other thread begin one.
    """
    _make_exit_wait()
    _in_native_code.add(me := (os.getpid(), threading.get_ident()))
    try:
        pause(0)
        if _exiting.is_set() and threading.current_thread() is not threading.main_thread():
            raise Stopped
        yield
    finally:
        _in_native_code.discard(me)


@cache
def _make_exit_wait() -> None:
    @atexit.register
    def wait_for_native_code() -> None:
        _exiting.set()
        while any(pid == os.getpid() for pid, _ in _in_native_code.copy()):
            time.sleep(0.005)
