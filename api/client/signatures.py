"""What the public calls have in common: their shared arguments, and how they are documented.

A call's signature is the one declaration of its arguments, and its docstring describes them under
`Args:`. An argument that means the same in many calls is described once, in `SHARED_ARGUMENTS`,
and the docstrings leave it out. `documents_arguments` fills those descriptions in, so `help()`,
the reference, the command line and the OpenAPI document all show the same words.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from ...ledger.errors import InvalidInput

P = ParamSpec("P")
R = TypeVar("R")
Class = TypeVar("Class", bound=type)

# Every surface shows these, so they must not speak of Python alone. A call in which a name means
# something else describes that argument in its own docstring.
SHARED_ARGUMENTS = {
    # What a fact says. A write states these, and a read keeps the facts that have them.
    "fact": "The fact: its id, or the start of just one id.",
    "text": "The fact in words.",
    "subject": "Whom or what the fact is about.",
    "predicate": "The relation or attribute, such as LIVES_IN.",
    "object": "The value.",
    "type": "The kind of memory, such as preference or task_state.",
    # What a write may add to that.
    "exclusive": "The fact replaces other values of its subject and predicate while it holds.",
    "valid_from": "When the fact began to be true. Default: when it was said.",
    "valid_to": "When the fact stops being true. Default: forever, unless its type expires.",
    "ttl": "For how long the fact is true, such as 90m or 3d, in place of `valid_to`.",
    "confidence": "How sure the writer is, from 0 to 1.",
    "metadata": "A JSON object to keep with the fact.",
    "unchanged_since": "Fail if the fact's slot has changed since this point.",
    "derived_from": "The facts that this was worked out from, each by its id or as SCOPE:ID.",
    # What a commit may carry.
    "said_at": "When this was said. Default: now.",
    "step": "A label for the commit, by which it can be compared or reverted later.",
    "message": "Why this change is made.",
    "source": "The words, or other evidence, that this change rests on.",
    "key": "An idempotency key. The same call again with this key returns the first result.",
    "expect_head": "Fail unless this is the number of the branch's last commit.",
    "wait": "Return only once the change is embedded, so that every search by meaning finds it.",
    # Previews and merges.
    "dry_run": "Show what would change, and store nothing.",
    "expect_effect": "Fail unless the change has the effect that a dry run or review showed.",
    "cascade": "Also revert, in any scope, each write that is left without support: those derived "
    "from what goes, or also those exposed to it in a run.",
    "resolve": "In a conflict, keep ours, or theirs, or both so that the latest said prevails.",
    # Which facts a read gives.
    "as_of": "Read what was known at this point in the history. Default: now.",
    "valid_at": "The time in the world at which facts are judged. Default: the time of `as_of`.",
    "where": "Only facts whose metadata contains this JSON object.",
    "filters": 'Only facts whose metadata passes this test, such as {"n": {"gte": 3}}. It takes '
    "eq, ne, gt, gte, lt, lte, in, nin, contains and icontains, joined by AND, OR and NOT.",
    "status": "Only facts that are active, scheduled, expired, ended, superseded or retracted; "
    "or any.",
    "said_since": "Only facts that were said, or said again, from this time on.",
    "said_until": "Only facts that were said, or said again, by this time.",
    "also": "More scopes to search, as of the same moment, each by its name or a pattern.",
    "mode": "Whether to match by keyword, by meaning (vector), or by both (hybrid).",
    "min_similarity": "Leave out the hits whose cosine with the query is below this.",
    "reranker": "A reranker in place of the ledger's: local, cohere:MODEL, chat:MODEL or none.",
    # Which commits a call covers.
    "start": "Begin after this point. Default: the empty start.",
    "end": "Go up to and including this point. Default: the head.",
    "by_actor": "Only what this actor wrote.",
    "since": "Only what was recorded from this time on.",
    "until": "Only what was recorded by this time.",
    "last": "Only this many of the newest commits.",
    "scopes": "A pattern of scope names, such as customer/*.",
    "pattern": "A scope's name, or a pattern of names, such as customer/*.",
    "actor": "Who writes. Default: EVERWAS_ACTOR, or your login.",
    "run": "A name for a piece of an agent's work, under which this read is recorded.",
    "against": "A checkpoint, its file, or an export, from which the history must continue.",
    "verifier": "If `against` is signed, the verifier key that `keygen` printed, or its file.",
    "allow_drops": "Let a scope of `against` pass if it has been dropped since.",
    "sign": "The file of a private key, as `keygen` wrote it.",
    "record": "The folder of what that key has signed. Default: its file's name and .signed.",
}
# What two of those names mean in a call that reads facts.
_OF_READS = {
    "by_actor": "Only facts that have a write by this actor which is not reverted.",
    "step": "Only facts that have a write in this step which is not reverted.",
}

_ARGS_SECTION = re.compile(r"\n\nArgs:((?:\n {4}.*)+)")
_ENTRY = re.compile(r"^ {4}\*?(\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)
_AFTER_ARGS = re.compile(r"\n\n(?:Returns|Yields|Raises):\n|\Z")


def parameters_of(call: Callable[..., Any]) -> list[inspect.Parameter]:
    """The parameters of a method, without `self`."""
    return [each for each in inspect.signature(call).parameters.values() if each.name != "self"]


def descriptions_of(call: Callable[..., Any]) -> dict[str, str]:
    """The entries under `Args:` in the docstring of `call`, each as one line, by argument name."""
    section = _ARGS_SECTION.search(inspect.cleandoc(call.__doc__ or ""))
    entries = _ENTRY.findall(section[1]) if section else []
    return {name: " ".join(text.split()) for name, text in entries}


def documents_arguments(cls: Class) -> Class:
    """Complete `Args:` in the docstring of each public method, from `SHARED_ARGUMENTS`."""
    for name, method in vars(cls).items():
        if not name.startswith("_") and inspect.isfunction(method) and method.__doc__:
            method.__doc__ = _with_shared_arguments(method)
    return cls


def _with_shared_arguments(method: Callable[..., Any]) -> str:
    reads_facts = any(each.name == "filters" for each in parameters_of(method))
    described = SHARED_ARGUMENTS | (_OF_READS if reads_facts else {}) | descriptions_of(method)
    names = [each.name for each in parameters_of(method) if each.name in described]
    entries = "".join(f"\n    {name}: {described[name]}" for name in names)
    section = f"\n\nArgs:{entries}" if entries else ""
    rest = _ARGS_SECTION.sub("", inspect.cleandoc(method.__doc__ or ""))
    return _AFTER_ARGS.sub(lambda heading: section + heading[0], rest, count=1)


def checks_keywords(call: Callable[P, R]) -> Callable[P, R]:
    """Make an unknown keyword raise `InvalidInput`, where Python would raise `TypeError`.

    The arguments of a write often come from a model or a file, so a wrong name is bad input.
    """
    known = inspect.signature(call).parameters.keys()

    @wraps(call)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        for name in keywords:
            if name not in known:
                raise InvalidInput(f"{call.__name__}() has no argument `{name}`")
        return call(*arguments, **keywords)

    return checked


def given(local_variables: Mapping[str, Any]) -> dict[str, Any]:
    """A method's arguments that are not None, from `locals()` before it sets any variable."""
    return {
        name: value
        for name, value in local_variables.items()
        if value is not None and name != "self"
    }
