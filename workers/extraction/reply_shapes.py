"""The shape that a model's items must have before what they say is looked at."""

from typing import Any

from .prompt import OPS


def filled_fields(item: dict[str, Any]) -> dict[str, Any]:
    """The fields of `item` that have a value. Models also write a null as "" or "null"."""
    return {name: v for name, v in item.items() if v is not None and v not in ("", "null")}


def shape_fault(item: Any) -> str | None:
    """Why `item` is no item at all. Such a fault is the reply's, and asking again may mend it."""
    if not isinstance(item, dict) or item.get("op") not in OPS:
        return f"its op is not one of {', '.join(OPS)}"
    given = filled_fields(item)
    if "quote" not in given:
        return "it quotes nothing"
    for name in ("quote", "subject", "predicate", "text"):
        if not isinstance(given.get(name, ""), str):
            return f"its {name} is not a string"
    if item["op"] != "new" and "fact" not in given:
        return "it names no fact"
    if item["op"] in ("new", "supersede") and not given.keys() & {"object", "text"}:
        return "it has neither an object nor a text"
    return None
