"""`Memory` and `AsyncMemory`, with the calls of mem0 2.2.1's classes of those names."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, get_args

from ....ledger.base.display import excerpt
from ....ledger.base.read_notes import collecting_notes, tell
from ....ledger.base.validation import check_name
from ....ledger.errors import InvalidInput
from ....projections.search.ranking import Mode
from ...client.internals import runtime_of
from ...client.ledger import Ledger
from . import arguments, items, reads, writes
from .config import open_ledger, read_config, warn_of_unused
from .filters import read_filters
from .items import Item
from .scopes import Scopes

P = ParamSpec("P")
R = TypeVar("R")

_UNSET: Any = object()
_HISTORY_STAYS = (
    "delete_all ended the memories, and the ledger still has their history; "
    "Memory(erase_on_delete=True) erases it"
)


class Memory:
    """mem0's `Memory` on a ledger. Each user has a scope there, and each memory is a fact in it.

    Args:
        config: mem0's configuration. Its models are used where everwas has them, and any other key
            gets a warning.
        ledger: Where to keep the memories. Default: a new `Ledger.open()`, which `close` closes.
        scope: The name of a user's scope, with `{}` for the user. Default: EVERWAS_MEM0_SCOPE.
        actor: Who writes. Default: the `agent_id` of an `add`, or else EVERWAS_ACTOR.
        run: The ledger's name for this piece of work. Its reads are then recorded, and its writes
            carry the name, for `impact` and cascades. It has nothing to do with mem0's `run_id`.
        mode: How a search ranks: by cosine (vector), or with keywords too (hybrid).
        erase_on_delete: Whether `delete` and `delete_all` erase, where they would only end.
    """

    def __init__(
        self,
        config: Any = None,
        *,
        ledger: Ledger | None = None,
        scope: str | None = None,
        actor: str | None = None,
        run: str | None = None,
        mode: Mode = "vector",
        erase_on_delete: bool = False,
    ) -> None:
        if mode not in get_args(Mode):
            raise InvalidInput(f"mode: {excerpt(mode)} is not hybrid, keyword or vector")
        template = None if scope is None else check_name(scope, "scope")
        unused = read_config(config)
        self.erase_on_delete = bool(unused.pop("erase_on_delete", False) or erase_on_delete)
        self.mode: Mode = mode
        self.ledger = opened = ledger or open_ledger(unused)
        self._owns_ledger = ledger is None
        self._warned: set[str] = set()
        self._scopes = Scopes(
            opened,
            template or runtime_of(opened).settings.mem0_scope,
            lambda _, name, agent: opened.scope(name, actor=actor or agent, run=run),
            {} if run is None else {"run": run, "actor": actor},
        )
        try:
            warn_of_unused(unused)
        except BaseException:  # The program has made warnings errors.
            self.close()
            raise

    @classmethod
    def from_config(cls, config_dict: dict[str, Any], **options: Any) -> Self:
        """The same as `Memory(config_dict, **options)`."""
        return cls(config_dict, **options)

    def add(
        self,
        messages: Any,
        *,
        user_id: str | None = None,
        agent_id: str | None = None,
        run_id: str | None = None,
        metadata: dict[str, Any] | None = None,
        timestamp: Any = None,
        expiration_date: Any = None,
        infer: bool = True,
        memory_type: str | None = None,
        prompt: str | None = None,
    ) -> dict[str, list[Item]]:
        """Keep each message as a memory, or with `infer` have the chat model draw memories.

        `timestamp` is when the messages were said. With no chat model they are kept as they are.
        """
        expires = arguments.expiration(expiration_date)
        shared = arguments.required_owner_ids(user_id, agent_id, run_id)
        shared = arguments.own_metadata(metadata, shared) | shared
        shared |= {"expiration_date": expires} if expires else {}
        arguments.check_memory_type(memory_type)
        said, runtime = arguments.read_messages(messages), runtime_of(self.ledger)
        at = arguments.moment(runtime.calendar, timestamp, "timestamp")
        if prompt:
            self._warn_once("prompt is not used, as the ledger has its own for the chat model")
        if memory_type and agent_id and said:
            self._warn_once("a procedural memory is kept word for word, and not summarised")
            whole = "\n".join(f"{message.role}: {message.text}" for message in said)
            said, shared["memory_type"] = [arguments.Message("assistant", None, whole)], memory_type
        elif infer and runtime.extractor.model and said:
            return {"results": writes.extract(self._scopes, said, shared, at)}
        elif infer and said:
            self._warn_once(writes.NO_MODEL)
        return {"results": writes.add(self._scopes, said, shared, at)}

    def get(self, memory_id: str) -> Item | None:
        """Return the memory, even if it has expired, or None if there is none with that id."""
        fact = reads.get(self._scopes, memory_id)
        if fact and self._scopes.reader:  # The look-up by id is not a read that gets recorded.
            self._scopes.open("read", fact.scope, None).get(fact)
        return fact and items.item_of(fact, score=None)

    def get_all(
        self,
        *,
        filters: dict[str, Any] | None = None,
        top_k: int = 20,
        show_expired: bool = False,
        **kwargs: Any,
    ) -> dict[str, list[Item]]:
        """List up to `top_k` memories. `filters` must have a `user_id`, `agent_id` or `run_id`."""
        arguments.refuse_keywords(kwargs, "get_all")
        limit = arguments.check_top_k(top_k)
        found = reads.get_all(self._scopes, read_filters(filters), limit, show_expired)
        return {"results": [items.item_of(fact) for fact in found]}

    def search(
        self,
        query: str,
        *,
        top_k: int = 20,
        filters: dict[str, Any] | None = None,
        threshold: float = 0.1,
        rerank: bool = False,
        explain: bool = False,
        reference_date: Any = None,
        show_expired: bool = False,
        **kwargs: Any,
    ) -> dict[str, list[Item]]:
        """Find the best memories whose cosine with the query is at least `threshold`.

        With `reference_date`, search the memories that held then, with the texts that they had.
        """
        arguments.refuse_keywords(kwargs, "search")
        calendar = runtime_of(self.ledger).calendar
        search = reads.Search(
            self._scopes,
            threshold=arguments.check_threshold(threshold),
            top_k=arguments.check_top_k(top_k),
            query=arguments.check_query(query),
            filters=read_filters(filters),
            mode=self.mode,
            rerank=rerank,
            explain=explain,
            valid_at=arguments.moment(calendar, reference_date, "reference_date", end=True),
            show_expired=show_expired,
        )
        return {"results": search.run()}

    def update(
        self,
        memory_id: str,
        text: str | None = None,
        metadata: dict[str, Any] | None = None,
        expiration_date: Any = _UNSET,
        data: str | None = None,
    ) -> dict[str, str]:
        """Change a memory, which keeps its id. `metadata` is merged, and `data` is for `text`."""
        text = data if text is None else text
        if text is None and metadata is None and expiration_date is _UNSET:
            raise InvalidInput(
                "At least one of text, metadata, or expiration_date must be provided."
            )
        fields = {}
        if expiration_date is not _UNSET:
            fields["expiration_date"] = arguments.expiration(expiration_date)
        writes.update(self._scopes, memory_id, text, metadata, fields)
        return {"message": "Memory updated successfully!"}

    def delete(self, memory_id: str) -> dict[str, str]:
        """End a memory. The ledger keeps its history, unless `erase_on_delete` is set."""
        writes.delete(self._scopes, memory_id, erase=self.erase_on_delete)
        return {"message": "Memory deleted successfully!"}

    def delete_all(
        self, user_id: str | None = None, agent_id: str | None = None, run_id: str | None = None
    ) -> dict[str, str]:
        """Delete the memories that have all the ids given, with one commit in each scope."""
        if not (filters := arguments.owner_ids(user_id, agent_id, run_id)):
            raise InvalidInput(
                "At least one filter is required to delete all memories. "
                "If you want to delete all memories, use the `reset()` method."
            )
        if self.erase_on_delete:
            writes.erase_all(self._scopes, filters)
        else:
            writes.delete_all(self._scopes, filters)
            self._warn_once(_HISTORY_STAYS)
        return {"message": "Memories deleted successfully!"}

    def history(self, memory_id: str) -> list[Item]:
        """List each ADD, UPDATE and DELETE of a memory, oldest first."""
        return reads.history(self._scopes, memory_id)

    def reset(self) -> None:
        """Erase every memory with its history, for good. The scopes' other facts stay."""
        writes.reset(self._scopes)

    def close(self) -> None:
        """Close the ledger, unless it was given."""
        if self._owns_ledger:
            self.ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _warn_once(self, note: str) -> None:
        if note not in self._warned:
            self._warned.add(note)
            tell(note)


def _on_a_thread(
    method: Callable[Concatenate[Memory, P], R],
) -> Callable[Concatenate["AsyncMemory", P], Coroutine[Any, Any, R]]:
    """Make the awaitable form of a call. It warns at the line that awaits it."""

    @wraps(method)
    async def call(self: "AsyncMemory", *given: P.args, **keywords: P.kwargs) -> R:
        with collecting_notes() as notes:
            result = await asyncio.to_thread(method, self._memory, *given, **keywords)
        for note in notes:
            tell(note)
        return result

    return call


class AsyncMemory:
    """mem0's `AsyncMemory`: the arguments and calls of `Memory`, each run on a thread."""

    def __init__(self, config: Any = None, **options: Any) -> None:
        self._memory = Memory(config, **options)
        self.ledger = self._memory.ledger

    @classmethod
    def from_config(cls, config_dict: dict[str, Any], **options: Any) -> Self:
        """The same as `AsyncMemory(config_dict, **options)`. As in mem0, it is not awaited."""
        return cls(config_dict, **options)

    async def add(
        self,
        messages: Any,
        *,
        user_id: str | None = None,
        agent_id: str | None = None,
        run_id: str | None = None,
        metadata: dict[str, Any] | None = None,
        timestamp: Any = None,
        expiration_date: Any = None,
        infer: bool = True,
        memory_type: str | None = None,
        prompt: str | None = None,
        llm: Any = None,
    ) -> dict[str, list[Item]]:
        """As `Memory.add`. mem0's async one also takes an `llm`, for procedural memories."""
        keywords = {name: value for name, value in locals().items() if name != "self"}
        if keywords.pop("llm") is not None:
            tell("llm is not used; the chat model is the ledger's")
        return await self._add(**keywords)

    _add = _on_a_thread(Memory.add)
    get = _on_a_thread(Memory.get)
    get_all = _on_a_thread(Memory.get_all)
    search = _on_a_thread(Memory.search)
    update = _on_a_thread(Memory.update)
    delete = _on_a_thread(Memory.delete)
    delete_all = _on_a_thread(Memory.delete_all)
    history = _on_a_thread(Memory.history)
    reset = _on_a_thread(Memory.reset)

    def close(self) -> None:
        """Close the ledger, unless it was given."""
        self._memory.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.close)
