"""Spares a command the import of pydantic, with which Typer converts even a string to a string."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, get_args, get_origin, get_type_hints

from typer.core import TyperCommand, TyperGroup


class _Plain:
    """Gives Typer only the values that have to be converted or refused."""

    callback: Any
    params: list[Any]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        declared = get_type_hints(self.callback)
        for each in (each for each in self.params if each.callback is None):
            each.process_value = partial(_process, each, declared[each.name], each.process_value)

    def get_help_option(self, ctx: Any) -> Any:
        option = super().get_help_option(ctx)  # pyright: ignore[reportAttributeAccessIssue]
        if option:
            option.default = False  # Typer converts None, and takes a bool as it is.
        return option


class PlainCommand(_Plain, TyperCommand):
    pass


class PlainGroup(_Plain, TyperGroup):
    pass


def _process(
    parameter: Any, declared: Any, convert: Callable[[Any, Any], Any], context: Any, value: Any
) -> Any:
    if value is None and not parameter.required:
        return () if parameter.multiple or parameter.nargs == -1 else None
    digits = isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value)
    if digits and declared | None == int | None and parameter.min is parameter.max is None:
        return int(digits[0])
    return value if value is not None and _is_a(declared, value) else convert(context, value)


def _is_a(declared: Any, value: object) -> bool:
    """Whether the value has its type already. What is typed is text, so a number is a default."""
    kinds = get_args(declared | None)
    choices = (choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind))
    return type(value) in kinds or value in choices
