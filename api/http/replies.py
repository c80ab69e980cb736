"""The schemas of replies, derived from the types of the Python results.

They are only for the OpenAPI document. `json_output.to_json` writes every reply, and the models
here describe what it makes of each type.
"""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache, reduce
from operator import or_
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints, is_typeddict

from pydantic import Field, create_model

from ...ledger.model.results import Claim, Commit, Period, Receipt

_ATTRIBUTE = re.compile(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)
_SAME_AS = (
    "Only in a reply that would repeat a large value many times: for each field that is null "
    "for that reason, a JSON Pointer to the value."
)
_NAMES: dict[type, str] = {Commit: "StoredCommit"}  # A request's body has the plain name.


def reply_of(call: Any) -> Any:
    """The model of what a Python call returns. A write's is a `Receipt`."""
    result = inspect.signature(call).return_annotation
    return reply(Receipt if isinstance(result, TypeVar) else result)


@cache
def reply(kind: Any) -> Any:
    """The type, for pydantic, of the JSON that a value of the type `kind` becomes."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return kind
    if origin in (Union, UnionType):
        return reduce(or_, map(reply, parts))
    if origin is tuple and ... not in parts:
        return tuple[tuple(map(reply, parts))]
    if origin in (list, tuple, Sequence):
        return list[reply(parts[0])]
    if origin in (dict, Mapping):
        return dict[str, reply(parts[1])]
    if is_dataclass(kind) or is_typeddict(kind) or kind is Period:
        return _record(kind)
    return str if kind is Path else kind


def _record(kind: Any) -> Any:
    types = get_type_hints(kind)
    declared = getattr(kind, "__dataclass_fields__", None)
    names = [field.name for field in fields(kind)] if declared else list(types)
    docs = (inspect.cleandoc(base.__doc__ or "") for base in reversed(kind.__mro__))
    about = {name: " ".join(text.split()) for doc in docs for name, text in _ATTRIBUTE.findall(doc)}
    members: dict[str, Any] = {
        name: (reply(types[name]), Field(description=about.get(name))) for name in names
    }
    if issubclass(kind, Claim):
        members["erased"] = bool | None, Field(None, description="True if only the id is left.")
    if declared and not {"text", "source", "message"}.isdisjoint(names):
        members["same_as"] = dict[str, str] | None, Field(None, description=_SAME_AS)
    summary = inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0]
    return create_model(_NAMES.get(kind, kind.__name__), __doc__=summary, **members)
