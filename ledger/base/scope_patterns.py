"""Patterns of scope names, such as `customer/*`."""

from collections.abc import Collection
from fnmatch import fnmatchcase


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """The names that fit `pattern`. If it is itself one of the names, it means only that one."""
    return [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]


def is_pattern(name: str) -> bool:
    return not set(name).isdisjoint("*?[")
