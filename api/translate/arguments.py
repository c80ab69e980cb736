"""Derives the arguments of a command, a route or a tool from the signature of a Python call.

The signature is the one declaration of an operation's arguments: it gives their names, types and
defaults, and the docstring describes them. `FORMS` says how a value of each Python type is
written as text and in JSON. So a keyword that is added to `Memory.facts`, with a line under
`Args:`, is at once an option of `everwas facts` and a parameter of `GET /v1/facts`.

Each surface turns an `Argument` into its own library's declaration, in one function:
`cli.options.options_of`, `http.dependencies.query_of`, `http.schemas.body_of` and
`mcp.tools.arguments_from`.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import wraps
from os import PathLike
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from ...ledger.base.times import Duration, Time
from ...ledger.model.conversations import Messages
from ...ledger.model.results import Claim
from ...ledger.queries.points import Point
from ...projections.search.embedding import Reranker
from ..client.signatures import descriptions_of, parameters_of
from .text_input import either_object, parse_json

# What a handler receives as `arguments`: the call's keywords, without those that are None.
Arguments = dict[str, Any]
Handler = Callable[..., Any]
REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Form:
    """How a value is written outside Python. These give its shape, and the ledger checks it.

    Attributes:
        placeholder: What stands for the value in a command's help.
        in_text: Its type on a command line or in a URL.
        in_json: Its type in a JSON body.
        hint: How to write one, for the readers of a schema.
    """

    placeholder: str | None
    in_text: Any
    in_json: Any
    hint: str = ""


POINT = Form("POINT", str, int | str, "A point is a time, a commit number, a tag or HEAD~n.")
_ID = Form("ID", str, str)

# By the type in the signature, with or without `| None`. A `Literal` needs no row, and nor does
# a result that can be given by its id, such as `Fact | str`.
FORMS: dict[Any, Form] = {
    str: Form("TEXT", str, str),
    int: Form("N", int, int),
    float: Form("NUMBER", float, float),
    bool: Form(None, bool, bool),
    Any: Form("TEXT", str, Any),
    Point: POINT,
    Time: Form("TIME", str, str, "Give an ISO date or time."),
    Duration: Form("DURATION", str, float | str),
    Sequence[str]: Form("TEXT", list[str], list[str]),
    str | Sequence[str]: Form("TEXT", list[str], str | list[str]),
    Mapping[str, Any]: Form("JSON", str, dict[str, Any]),
    Mapping[str, str]: Form("JSON", str, dict[str, str]),
    Claim | str | Sequence[Claim | str]: Form("ID", list[str], str | list[str]),
    Sequence[Claim | str]: Form("ID", list[str], list[str]),
    Messages: Form("TEXT", str, str | list[dict[str, Any]]),
    Reranker | str: Form("NAME", str, str),
    str | PathLike[str]: Form("URL", str, str),
}
_FORMS_OF_OPTIONALS = {annotation | None: form for annotation, form in FORMS.items()}

# The arguments that have another name on a command line and in a URL.
TEXT_NAMES = {"start": "from", "end": "to"}


@dataclass(frozen=True)
class Argument:
    """One argument of a public call.

    Attributes:
        name: Its name in Python.
        description: Its entry in the call's docstring.
        form: How its value is written.
        default: Its default, or `REQUIRED`.
        nullable: Whether None is a value of its type.
        positional: Whether Python callers have to give it, and may do so by position.
    """

    name: str
    description: str
    form: Form
    default: Any = None
    nullable: bool = True
    positional: bool = False

    @property
    def schema_description(self) -> str:
        """The description, and how to write the value."""
        return f"{self.description} {self.form.hint}".strip()


def arguments_of(call: Handler, without: Collection[str] = ()) -> list[Argument]:
    """The arguments of `call`, in the order of its signature."""
    described = descriptions_of(call)
    return [
        _argument(call, parameter, described.get(parameter.name, ""))
        for parameter in parameters_of(call)
        if parameter.name not in without
    ]


def _argument(call: Handler, parameter: inspect.Parameter, description: str) -> Argument:
    name, annotation, default = parameter.name, parameter.annotation, parameter.default
    form = _form_of(annotation)
    if form is None:
        raise TypeError(
            f"{call.__qualname__}: `{name}` has the type {annotation}, which needs a row in "
            f"{__name__}.FORMS; or leave the argument out of this surface with `without`"
        )
    positional = default is REQUIRED and parameter.kind is not parameter.KEYWORD_ONLY
    if parameter.kind is parameter.VAR_POSITIONAL:
        form = replace(form, in_text=list[form.in_text], in_json=list[form.in_json])
        default = ()
    return Argument(name, description, form, default, NoneType in get_args(annotation), positional)


def _form_of(annotation: Any) -> Form | None:
    optional = annotation | None
    if get_origin(choices := get_args(optional)[0]) is Literal:
        return Form(None, choices, choices)
    if get_args(optional)[1:] == (str, NoneType) and is_dataclass(get_args(optional)[0]):
        return _ID
    return _FORMS_OF_OPTIONALS.get(optional)


def text_arguments_of(call: Handler, without: Collection[str] = ()) -> list[Argument]:
    """The arguments of `call` for a command line or a URL, where every value is text.

    Text cannot tell the number 7 from the word "7", so `object` has a second form, `object_json`.
    """
    arguments = arguments_of(call, without)
    names = [argument.name for argument in arguments]
    if "object" in names:
        about = "The value as JSON, in place of `object`."
        as_json = Argument("object_json", about, Form("JSON", str, str))
        arguments.insert(names.index("object") + 1, as_json)
    return arguments


def own_names(handler: Handler) -> set[str]:
    """The parameters that a handler declares itself. These take the place of derived ones."""
    return set(inspect.signature(handler).parameters)


def with_arguments(
    handler: Handler,
    derived: Sequence[Argument],
    annotate: Callable[[Argument], Any],
    spell: Callable[[str], str] = str,
) -> Handler:
    """Wrap `handler` so that its parameter `arguments` appears as one parameter for each `derived`.

    Typer, FastAPI and the MCP library all read a handler's parameters from its signature. The
    wrapper shows them the longer signature, and gathers the values that they pass into `arguments`.

    Args:
        handler: A function with a parameter called `arguments`.
        derived: The arguments to put in that parameter's place.
        annotate: Gives the annotation by which the library declares an argument.
        spell: Gives an argument's name as the user types it, for error messages.
    """

    @wraps(handler)
    def gathering(**values: Any) -> Any:
        arguments = {each.name: _read(each, values.pop(each.name), spell) for each in derived}
        if "object_json" in arguments:
            arguments["object"] = either_object(arguments["object"], arguments.pop("object_json"))
        given = {name: value for name, value in arguments.items() if value is not None}
        return handler(arguments=given, **values)

    parameters: list[inspect.Parameter] = []
    for own in inspect.signature(handler).parameters.values():
        if own.name == "arguments":
            parameters += (_parameter(each, annotate(each)) for each in derived)
        else:
            parameters.append(own.replace(kind=own.KEYWORD_ONLY))
    shown: Any = gathering
    shown.__signature__ = inspect.signature(handler).replace(parameters=parameters)
    shown.__annotations__ = {each.name: each.annotation for each in parameters}
    return shown


def text_type(argument: Argument) -> Any:
    """The type of an argument that is given as text. None stands for one that is left out."""
    return argument.form.in_text | None if argument.default in (None, ()) else argument.form.in_text


def _parameter(argument: Argument, annotation: Any) -> inspect.Parameter:
    default = None if argument.default == () else argument.default
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(argument.name, kind, default=default, annotation=annotation)


def _read(argument: Argument, value: Any, spell: Callable[[str], str]) -> Any:
    """The value for the call. A mapping may arrive as JSON text, and then has to be parsed."""
    is_json_text = isinstance(value, str) and get_origin(argument.form.in_json) is dict
    return parse_json(value, spell(argument.name)) if is_json_text else value
