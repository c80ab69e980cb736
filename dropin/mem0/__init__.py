"""mem0's classes on a ledger: `from everwas.mem0 import Memory`. mem0 itself is not needed."""

from everwas.api.integrations.mem0.arguments import ValidationError
from everwas.api.integrations.mem0.memory import AsyncMemory, Memory

__all__ = ["AsyncMemory", "Memory", "ValidationError"]
