"""Stands in for a module of statements that are composed with SQLAlchemy, until one is needed."""

from collections.abc import Callable
from functools import lru_cache, partial
from importlib import import_module
from typing import Any

from ..base import statement_files
from ..base.fork_safety import late_import
from .session import Compiled, compile_statement


class Composed:
    """Has each function of a module, but gives the compiled statement, for `Session.execute`.

    A function's statement must depend on nothing but its arguments, which must be hashable.
    """

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Callable[..., Compiled]:
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, function := lru_cache(1_024)(partial(self._compiled, name)))
        return function

    def _compiled(self, name: str, /, *arguments: Any, **keywords: Any) -> Compiled:
        def make() -> list[Any]:
            with late_import():
                module = import_module(self._module)
            return list(compile_statement(getattr(module, name)(*arguments, **keywords)))

        key = self._module, name, arguments, frozenset(keywords.items())
        return Compiled(*statement_files.kept(key, make))
