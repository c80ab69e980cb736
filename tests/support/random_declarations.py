"""Random declarations, and random writes that spell one predicate in several ways."""

from helpers import day

from everwas import InvalidInput, NotFound

SPELLINGS = ["boss", "manager", "reports to", "REPORTS_TO", "knows"]


ALIASES = [[], ["boss"], ["boss", "manager"]]


def random_write(rng, n):
    """The name of a call and its arguments. `fact` is the place of an earlier write's fact."""
    said = {"said_at": day(n if rng.random() < 0.85 else rng.randint(0, n))}
    claim = {"subject": rng.choice("AAB"), "predicate": rng.choice(SPELLINGS)}
    claim["object"] = rng.choice("wxyz")
    op = rng.choices(["remember", "end", "retract", "supersede", "correct"], [10, 1, 1, 1, 1])[0]
    if op == "remember":
        more = {"exclusive": True, "type": "note", "valid_to": day(n + 9), "valid_from": day(n + 4)}
        return op, claim | said | {name: v for name, v in more.items() if rng.random() < 0.2}
    if op in ("supersede", "correct"):
        return op, said | {"fact": None, "object": claim["object"]}
    claim = rng.choice([claim, claim, claim | {"object": None}, {"fact": None}])
    return op, claim | said


def random_declaration(rng):
    arguments = {"exclusive": rng.random() < 0.7, "aliases": rng.choice(ALIASES)}
    return "declare", {"predicate": "REPORTS_TO"} | arguments


def send(memory, op, arguments, given):
    """Make the call, unless it is refused. `given` has the fact of each `remember` so far."""
    if "fact" in arguments:
        if not given:
            return None
        arguments = arguments | {"fact": given[0]}
    try:
        done = getattr(memory, op)(**arguments)
    except (
        InvalidInput,
        NotFound,
    ):  # It is exclusive against a declaration, or its fact is erased.
        return None
    given += [done.fact] if op == "remember" else []
    return done
