"""`MemoryTool`: the memory tool of Anthropic's SDK, with its files kept as facts."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from anthropic.lib.tools import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool, ToolError
from anthropic.types.beta import BetaCacheControlEphemeralParam

from ....ledger.base.display import excerpt
from ....ledger.base.read_notes import collecting_notes
from ....ledger.errors import Conflict, InvalidInput, Locked
from ...client.aio import AsyncMemory
from ...client.memory import Memory
from . import commands
from .files import Editor, Tree


class MemoryTool(BetaAbstractMemoryTool):
    """Claude's memory tool, to pass in the `tools` of a tool runner.

    Each file is a fact. Each edit is one commit, which reads the file under the scope's lock, so
    agents that edit one file lose none of one another's edits.

    Args:
        memory: Where to keep the files.
        cache_control: As for the SDK's other tools.
    """

    def __init__(
        self, memory: Memory, *, cache_control: BetaCacheControlEphemeralParam | None = None
    ) -> None:
        if not isinstance(memory, Memory):
            raise InvalidInput("memory: expected a Memory, from Ledger.open().scope(name)")
        super().__init__(cache_control=cache_control)
        self.memory = memory

    def view(self, command: Any) -> str:
        """List a directory, or show a file with its lines numbered."""
        with _refusals_for_the_model(), collecting_notes():  # A new scope is an empty directory.
            lines = getattr(command, "view_range", None)
            if lines and not (isinstance(lines, list) and all(type(n) is int for n in lines)):
                raise InvalidInput(f"view_range: expected two numbers, got {excerpt(lines)}")
            return commands.view(Tree(self.memory), **_fields(command, "path"), view_range=lines)

    def create(self, command: Any) -> str:
        """Create a file that does not exist yet."""
        return self._edit(commands.create, command, "path", "file_text")

    def str_replace(self, command: Any) -> str:
        """Replace the only occurrence of a text in a file."""
        return self._edit(commands.str_replace, command, "path", "old_str", "new_str")

    def insert(self, command: Any) -> str:
        """Insert a text after a line of a file."""
        return self._edit(commands.insert, command, "path", "insert_line", "insert_text")

    def delete(self, command: Any) -> str:
        """End a file, or a directory and all in it. The ledger keeps their history."""
        return self._edit(commands.delete, command, "path")

    def rename(self, command: Any) -> str:
        """Move a file or a directory."""
        return self._edit(commands.rename, command, "old_path", "new_path")

    def clear_all_memory(self) -> str:
        """End every file, in one commit that can be reverted. The scope's other facts stay."""
        return self._edit(commands.clear, None)

    def _edit(self, change: Callable[..., str], command: Any, *names: str) -> str:
        with _refusals_for_the_model():
            given = _fields(command, *names)
            with self.memory.commit() as tx:
                reply = change(Editor(tx), **given)
        if tx.result and tx.result.proposal:
            return f"{reply}\nThis is only proposed, as {tx.result.proposal}, and awaits review."
        return reply


class AsyncMemoryTool(BetaAsyncAbstractMemoryTool):
    """`MemoryTool` for the SDK's async client. It takes either kind of memory."""

    def __init__(
        self,
        memory: Memory | AsyncMemory,
        *,
        cache_control: BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._tool = MemoryTool(memory._inner if isinstance(memory, AsyncMemory) else memory)

    async def view(self, command: Any) -> str:
        return await asyncio.to_thread(self._tool.view, command)

    async def create(self, command: Any) -> str:
        return await asyncio.to_thread(self._tool.create, command)

    async def str_replace(self, command: Any) -> str:
        return await asyncio.to_thread(self._tool.str_replace, command)

    async def insert(self, command: Any) -> str:
        return await asyncio.to_thread(self._tool.insert, command)

    async def delete(self, command: Any) -> str:
        return await asyncio.to_thread(self._tool.delete, command)

    async def rename(self, command: Any) -> str:
        return await asyncio.to_thread(self._tool.rename, command)

    async def clear_all_memory(self) -> str:
        return await asyncio.to_thread(self._tool.clear_all_memory)


def _fields(command: object, *names: str) -> dict[str, Any]:
    """The SDK builds a command from the model's input without checking it."""
    fields = {name: getattr(command, name, None) for name in names}
    for name, value in fields.items():
        kind, words = (int, "a number") if name == "insert_line" else (str, "a string")
        if type(value) is not kind:
            raise InvalidInput(f"{name}: expected {words}, got {excerpt(value)}")
    return fields


@contextmanager
def _refusals_for_the_model() -> Iterator[None]:
    """A tool runner shows the model the text of a `ToolError`, and goes on."""
    try:
        yield
    except (InvalidInput, Conflict, Locked) as error:
        raise ToolError(str(error)) from error
