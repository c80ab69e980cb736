"""The client for asyncio. Each call runs the synchronous call of the same name on a thread.

A call is added here with one line, such as `tags = _on_a_thread(Memory.tags)`. That keeps the
signature and the docstring of the synchronous call, also for editors and type checkers.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from ...ledger.base.read_notes import collecting_notes, tell
from ...ledger.base.times import Duration, Time
from ...ledger.db.borrowed import is_asynchronous, lent_to_a_thread
from ...ledger.model.results import Commit, Receipt
from ...ledger.queries.points import Point
from ...ledger.store.leases import Lease, bound, refuse_inside_commit
from .ledger import Ledger
from .memory import Memory
from .signatures import checks_keywords, given
from .subscription import POLL_SECONDS, Follower
from .transaction import Transaction

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")

# Calls within a commit's block run on its thread, where one that would wait for it fails at once.
_commits_thread: ContextVar[list[ThreadPoolExecutor]] = ContextVar("everwas_thread")


class _Wrapper(Generic[S]):
    """Holds a synchronous object, and the threads on which its calls run."""

    def __init__(self, inner: S, threads: ThreadPoolExecutor) -> None:
        self._inner = inner
        self._threads = threads

    async def _run(self, call: Callable[[], R]) -> R:
        """Run `call` on a thread. Its notes are told here, where a warning names the caller."""
        threads = next(iter(_commits_thread.get(())), self._threads)
        with collecting_notes() as notes:
            context = copy_context()
        result = await asyncio.wrap_future(threads.submit(context.run, call))
        for note in notes:
            tell(note)
        return result


def _on_a_thread(
    method: Callable[Concatenate[S, P], R],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    """Make the awaitable form of a synchronous method."""

    @wraps(method)
    async def call(self: _Wrapper[S], *arguments: P.args, **keywords: P.kwargs) -> R:
        return await self._run(lambda: method(self._inner, *arguments, **keywords))

    return call


def _giving_a_memory(
    method: Callable[Concatenate[S, P], Memory],
) -> Callable[Concatenate[Any, P], "AsyncMemory"]:
    """For a call that makes a handle without touching the database, and so is not awaited."""

    @wraps(method)
    def call(self: _Wrapper[S], *arguments: P.args, **keywords: P.kwargs) -> "AsyncMemory":
        return AsyncMemory(method(self._inner, *arguments, **keywords), self._threads)

    return call


def _giving_a_memory_on_a_thread(
    method: Callable[Concatenate[S, P], Memory],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, "AsyncMemory"]]:
    """For a call that makes a handle and uses the database to do so."""
    on_a_thread = _on_a_thread(method)

    @wraps(method)
    async def call(self: _Wrapper[S], *arguments: P.args, **keywords: P.kwargs) -> "AsyncMemory":
        return AsyncMemory(await on_a_thread(self, *arguments, **keywords), self._threads)

    return call


@asynccontextmanager
async def _entered(block: AbstractContextManager[R]) -> AsyncIterator[tuple[R, ThreadPoolExecutor]]:
    """Enter and leave `block` on a thread of its own. It is left even if the task is cancelled."""
    thread, context = ThreadPoolExecutor(1, "everwas-block"), copy_context()
    entering = thread.submit(context.run, block.__enter__)

    def leave(error: BaseException | None) -> None:
        if not entering.cancelled() and entering.exception() is None:
            context.run(block.__exit__, error and type(error), error, error and error.__traceback__)

    failure: BaseException | None = None
    try:
        yield await asyncio.wrap_future(entering), thread
    except BaseException as error:
        failure = error
        raise
    finally:
        leaving = thread.submit(leave, failure)
        thread.shutdown(wait=False)
        if entering.done():
            await asyncio.shield(asyncio.wrap_future(leaving))


class AsyncLease(_Wrapper[Lease]):
    """A `Lease` for asyncio, as `async with memory.lock(name)` gives it."""

    renew = _on_a_thread(Lease.renew)
    name = property(lambda self: self._inner.name)
    expires_at = property(lambda self: self._inner.expires_at)


class AsyncTransaction(_Wrapper[Transaction]):
    """A `Transaction` for asyncio, as `async with memory.commit()` gives it."""

    remember = _on_a_thread(Transaction.remember)
    remember_many = _on_a_thread(Transaction.remember_many)
    reconfirm = _on_a_thread(Transaction.reconfirm)
    update = _on_a_thread(Transaction.update)
    supersede = _on_a_thread(Transaction.supersede)
    correct = _on_a_thread(Transaction.correct)
    end = _on_a_thread(Transaction.end)
    retract = _on_a_thread(Transaction.retract)
    facts = _on_a_thread(Transaction.facts)

    @property
    def result(self) -> Receipt | None:
        """The commit, once it is stored. A block with no writes makes none."""
        return self._inner.result


class AsyncMemory(_Wrapper[Memory]):
    """A `Memory` for asyncio, with the same calls, arguments, results and errors.

    A write whose task is cancelled may still be stored, so give it a `key`.
    """

    remember = _on_a_thread(Memory.remember)
    reconfirm = _on_a_thread(Memory.reconfirm)
    update = _on_a_thread(Memory.update)
    supersede = _on_a_thread(Memory.supersede)
    correct = _on_a_thread(Memory.correct)
    end = _on_a_thread(Memory.end)
    retract = _on_a_thread(Memory.retract)
    add = _on_a_thread(Memory.add)
    extract = _on_a_thread(Memory.extract)
    extractions = _on_a_thread(Memory.extractions)
    declare = _on_a_thread(Memory.declare)
    predicates = _on_a_thread(Memory.predicates)
    alias = _on_a_thread(Memory.alias)
    entities = _on_a_thread(Memory.entities)
    duplicates = _on_a_thread(Memory.duplicates)
    consolidate = _on_a_thread(Memory.consolidate)
    facts = _on_a_thread(Memory.facts)
    get = _on_a_thread(Memory.get)
    history = _on_a_thread(Memory.history)
    find = _on_a_thread(Memory.find)
    search = _on_a_thread(Memory.search)
    context = _on_a_thread(Memory.context)
    related = _on_a_thread(Memory.related)
    head = _on_a_thread(Memory.head)
    log = _on_a_thread(Memory.log)
    commits = _on_a_thread(Memory.commits)
    steps = _on_a_thread(Memory.steps)
    diff = _on_a_thread(Memory.diff)
    blame = _on_a_thread(Memory.blame)
    impact = _on_a_thread(Memory.impact)
    stale = _on_a_thread(Memory.stale)
    bisect = _on_a_thread(Memory.bisect)
    verify = _on_a_thread(Memory.verify)
    checkpoint = _on_a_thread(Memory.checkpoint)
    prove = _on_a_thread(Memory.prove)
    erase = _on_a_thread(Memory.erase)
    hold = _on_a_thread(Memory.hold)
    release = _on_a_thread(Memory.release)
    holds = _on_a_thread(Memory.holds)
    retain = _on_a_thread(Memory.retain)
    retention = _on_a_thread(Memory.retention)
    revert = _on_a_thread(Memory.revert)
    restore = _on_a_thread(Memory.restore)
    tag = _on_a_thread(Memory.tag)
    tags = _on_a_thread(Memory.tags)
    branches = _on_a_thread(Memory.branches)
    merge = _on_a_thread(Memory.merge)
    discard = _on_a_thread(Memory.discard)
    proposals = _on_a_thread(Memory.proposals)
    proposal = _on_a_thread(Memory.proposal)
    accept = _on_a_thread(Memory.accept)
    reject = _on_a_thread(Memory.reject)
    export = _on_a_thread(Memory.export)
    push = _on_a_thread(Memory.push)
    pull = _on_a_thread(Memory.pull)
    mirror = _on_a_thread(Memory.mirror)
    set_mirror = _on_a_thread(Memory.set_mirror)
    import_file = _on_a_thread(Memory.import_file)
    proposing = _giving_a_memory(Memory.proposing)
    branch = _giving_a_memory_on_a_thread(Memory.branch)

    @asynccontextmanager
    @checks_keywords
    async def commit(
        self,
        *,
        said_at: Time | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
        wait: bool = False,
        within: Any = None,
    ) -> AsyncIterator[AsyncTransaction]:
        """As `Memory.commit`, for `async with`. The block gets an `AsyncTransaction`.

        `within` may also be the asyncio session or connection of SQLAlchemy or psycopg.
        """
        arguments = given(locals())
        arguments.pop("within", None)
        for outer in _commits_thread.get(()):
            await asyncio.wrap_future(
                outer.submit(self._inner._database.refuse_self_wait, self._inner._address.scope)
            )
        async with (
            lent_to_a_thread(within) if is_asynchronous(within) else nullcontext(within) as lent,
            _entered(self._inner.commit(**arguments, within=lent)) as (tx, thread),
        ):
            token = _commits_thread.set(own := [thread])
            try:
                yield AsyncTransaction(tx, self._threads)
            finally:
                own.clear()  # For tasks that were started in the block and outlive it.
                _commits_thread.reset(token)

    @asynccontextmanager
    async def lock(
        self, name: str, *, ttl: Duration = 60, wait: Duration | None = None
    ) -> AsyncIterator[AsyncLease]:
        """As `Memory.lock`, for `async with`. The block gets an `AsyncLease`."""
        await self._run(partial(refuse_inside_commit, self._inner._database))
        async with _entered(self._inner.lock(name, ttl=ttl, wait=wait)) as (lease, _):
            with bound(lease):
                yield AsyncLease(lease, self._threads)

    async def follow(
        self, after: Point | None = None, *, idle: Duration | None = None
    ) -> AsyncIterator[Commit]:
        """As `Memory.follow`, but `after`, by default the head, is read at the first iteration."""
        follower = await self._run(partial(Follower, self._inner, after, idle))
        while (fresh := await self._run(follower.poll)) is not None:
            for commit in fresh:
                yield commit
            await asyncio.sleep(0 if fresh else POLL_SECONDS)


class _Opening:
    """What `AsyncLedger.open` returns, which can be awaited or entered with `async with`."""

    def __init__(self, open_ledger: Callable[[], Ledger]) -> None:
        self._open = open_ledger

    def __await__(self) -> Generator[Any, None, "AsyncLedger"]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> "AsyncLedger":
        self._opened = AsyncLedger(
            await asyncio.to_thread(self._open), ThreadPoolExecutor(48, "everwas")
        )
        return self._opened

    async def __aexit__(self, *exception: object) -> None:
        await self._opened.close()


def _opening(method: Callable[P, Ledger]) -> Callable[P, _Opening]:
    @wraps(method)
    def call(*arguments: P.args, **keywords: P.kwargs) -> _Opening:
        return _Opening(partial(method, *arguments, **keywords))

    return call


class AsyncLedger(_Wrapper[Ledger]):
    """A `Ledger` for asyncio. Use `async with AsyncLedger.open() as ledger`, or await `open`."""

    open = staticmethod(_opening(Ledger.open))
    scope = _giving_a_memory(Ledger.scope)
    scopes = _on_a_thread(Ledger.scopes)
    rename_scope = _on_a_thread(Ledger.rename_scope)
    drop_scope = _on_a_thread(Ledger.drop_scope)
    facts = _on_a_thread(Ledger.facts)
    search = _on_a_thread(Ledger.search)
    declare = _on_a_thread(Ledger.declare)
    declarations = _on_a_thread(Ledger.declarations)
    undeclare = _on_a_thread(Ledger.undeclare)
    import_store = _on_a_thread(Ledger.import_store)
    clone = _on_a_thread(Ledger.clone)
    backup = _on_a_thread(Ledger.backup)
    load = _on_a_thread(Ledger.load)
    checkpoint = _on_a_thread(Ledger.checkpoint)
    verify = _on_a_thread(Ledger.verify)
    locks = _on_a_thread(Ledger.locks)
    commits = _on_a_thread(Ledger.commits)
    revert = _on_a_thread(Ledger.revert)
    erase = _on_a_thread(Ledger.erase)
    apply_erasures = _on_a_thread(Ledger.apply_erasures)
    reads = _on_a_thread(Ledger.reads)
    recheck = _on_a_thread(Ledger.recheck)
    create_token = _on_a_thread(Ledger.create_token)
    tokens = _on_a_thread(Ledger.tokens)
    revoke_token = _on_a_thread(Ledger.revoke_token)
    status = _on_a_thread(Ledger.status)
    retry = _on_a_thread(Ledger.retry)
    catch_up = _on_a_thread(Ledger.catch_up)
    replay = _on_a_thread(Ledger.replay)

    async def close(self) -> None:
        """As `Ledger.close`, and also stop the threads that run the calls."""
        await asyncio.to_thread(self._inner.close)
        self._threads.shutdown(wait=False)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
