"""mem0's filter grammar at its plainest, and random metadata and filters to try it on."""

import operator

MISSING = object()
ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
KEYS = ["a", "b", "0", "x'; --", "%s"]
LONG = "z" * 70
SCALARS = [
    0,
    1,
    1.0,
    -2.5,
    2**60,
    2**60 + 1,
    True,
    False,
    None,
    "",
    "1",
    "a",
    "ab",
    "B",
    "Éa",
    "éA",
]
SCALARS += ["%", "\\", "\U0001f600", "\uff5e", f"{LONG}a", f"{LONG}b", "2024-01-02", "2024-11-01"]


def is_number(value):
    return isinstance(value, int | float) and not isinstance(value, bool)


def equal(a, b):
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(equal, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(equal(a[key], b[key]) for key in a)
    return a == b and isinstance(a, bool) == isinstance(b, bool)


def compare(name, value, operand):
    if name in ("ne", "nin"):
        return not compare("eq" if name == "ne" else "in", value, operand)
    texts = isinstance(value, str) and isinstance(operand, str)
    if name == "eq":
        return equal(value, operand)
    if name == "in":
        return any(equal(value, each) for each in operand)
    if name in ORDERINGS:
        alike = texts or (is_number(value) and is_number(operand))
        return alike and ORDERINGS[name](value, operand)

    def folded(text):
        return text.lower() if name == "icontains" and isinstance(text, str) else text

    if isinstance(value, list):
        return any(equal(folded(each), folded(operand)) for each in value)
    return texts and folded(operand) in folded(value)


def passes(metadata, filters):
    def entry(key, wanted):
        if key in ("AND", "OR", "NOT"):
            each = [passes(metadata, part) for part in wanted]
            return all(each) if key == "AND" else any(each) == (key == "OR")
        value = metadata
        for name in key.split("."):
            value = value.get(name, MISSING) if isinstance(value, dict) else MISSING
        if wanted == "*":
            return value is not MISSING
        tests = wanted if isinstance(wanted, dict) else {"eq": wanted}
        return all(compare(name.lstrip("$"), value, each) for name, each in tests.items())

    return all(entry(key, wanted) for key, wanted in filters.items())


def random_value(rng, depth=0):
    kind = rng.random()
    if kind < 0.7 or depth > 1:
        return rng.choice(SCALARS)
    if kind < 0.85:
        return [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    return random_metadata(rng, depth + 1)


def random_metadata(rng, depth=0):
    return {key: random_value(rng, depth) for key in rng.sample(KEYS, rng.randrange(5 - depth))}


def random_filter(rng, depth=0):
    if depth < 2 and rng.random() < 0.3:
        parts = [random_filter(rng, depth + 1) for _ in range(rng.randrange(3))]
        return {rng.choice(["AND", "OR", "OR", "NOT"]): parts}
    key = ".".join(rng.choices(KEYS, k=rng.choice([1, 1, 1, 1, 2])))
    name = rng.choice(["bare", "*", "eq", "ne", "in", "nin", "contains", "icontains", *ORDERINGS])
    if name in ("bare", "*"):
        return {key: "*" if name == "*" else rng.choice(SCALARS)}
    operand = random_value(rng)
    if name in ("in", "nin"):
        operand = [random_value(rng) for _ in range(rng.randrange(5))]
    elif name in ORDERINGS:
        operand = rng.choice([each for each in SCALARS if is_number(each) or isinstance(each, str)])
    more = random_filter(rng, 2) if rng.random() < 0.15 else {}
    return {key: {rng.choice(["", "$"]) + name: operand}} | more
