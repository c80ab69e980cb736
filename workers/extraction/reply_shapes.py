"""Check that a model's item has the right fields, before its content is looked at."""

from typing import Any

from .prompt import OPS


def filled_fields(item: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of `item` that have a value. Models also write a null as "" or "null"."""
    return {name: v for name, v in item.items() if v is not None and v not in ("", "null")}


def shape_fault(item: Any) -> str | None:
    """Return the reason why `item` does not fit the schema, or None if it does.

    Such a fault is a slip of the model's, so asking again may fix it.
    """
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
