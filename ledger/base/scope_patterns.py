"""Patterns of scope names, such as `customer/*`."""

from collections.abc import Collection
from fnmatch import fnmatchcase


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """Return the names that fit `pattern`. A pattern that equals a name matches only that name."""
    return [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]


def is_pattern(name: str) -> bool:
    """Return whether `name` contains a wildcard character."""
    return not set(name).isdisjoint("*?[")
