"""Series of calls whose outcome is known, though other clients write to the same scopes.

Each yields the fields of its intents. `leaves` is all that the story has in the ledger once that
call is acknowledged, each fact as its scope, subject and object. A kill ends a story at the call
that was in hand.
"""

TELLS = "tells"  # The predicate of every story's facts.


def _told(subject, value):
    return [{"subject": subject, "predicate": TELLS, "object": value, "exclusive": True}]


def cascade(name, scopes, random):
    """A fact, one derived from it and one exposed to it, in up to three scopes. Then a cascade."""
    bad, derived, exposed = (
        (random.choice(scopes), f"{name} {part}", part) for part in ("bad", "derived", "exposed")
    )
    first = yield {"scope": bad[0], "writes": _told(*bad[1:]), "leaves": [bad]}
    leaves = [bad]
    for fact in (derived, exposed):
        how = {"run": name, "shown": bad[:2], "into": fact[0], "linked": fact is derived}
        leaves = [*leaves, fact]
        write = {"scope": fact[0], "call": "write_in_run", "writes": _told(*fact[1:])}
        yield write | {"how": how, "leaves": leaves}
    level = random.choice(["derived", "exposed"])
    spared = [exposed] if level == "derived" else []
    yield {
        "scope": bad[0],
        "call": "revert",
        "how": {"point": first, "cascade": level},
        "reaches": sorted({fact[0] for fact in leaves if fact not in spared}),
        "leaves": spared,
    }


def alias(name, scopes, random):
    """Two names become one, one of them is written to, and perhaps they are parted again."""
    scope, one, other = random.choice(scopes), f"{name} one", f"{name} other"

    def step(leaves, **intent):
        return intent | {"scope": scope, "leaves": [(scope, *fact) for fact in leaves.items()]}

    yield step({one: 1}, writes=_told(one, 1))
    yield step({one: 1, other: 2}, writes=_told(other, 2))
    joined = yield step({one: 2}, call="alias", how={"entity": one, "others": [other]})
    yield step({one: 3}, writes=_told(other, 3), stored_under=one)
    if random.random() < 0.5:
        yield step({one: 1, other: 3}, call="revert", how={"point": joined})
