"""Claude's memory tool on a ledger: `from everwas.anthropic import MemoryTool`."""

try:
    from everwas.api.integrations.anthropic.tool import AsyncMemoryTool, MemoryTool
except ModuleNotFoundError as error:
    raise ImportError("everwas.anthropic needs: pip install 'everwas[anthropic]'") from error

__all__ = ["AsyncMemoryTool", "MemoryTool"]
