"""The keyed calls that `make.py` sent, and the questions whose answers it stored.

The tests send and ask them again, so changing an argument here turns a repeat into a conflict.
"""

import json
from pathlib import Path

from golden.answers import answers as history
from helpers import day, lives

from everwas.api.translate.json_output import to_json

STORED = Path(__file__).parent
EXPORTED = ("team", "customer")
IBAN = {"subject": "Acme", "predicate": "IBAN", "exclusive": True}
LONG = "The boat is moored in the harbour. " * 60 + "Its sail is saffron."


def send_all(ledger):
    """Make each keyed call, and return its receipt under its key."""
    receipts = {}

    def send(key, call, *arguments, **keywords):
        receipts[key] = call(*arguments, key=key, **keywords)
        return receipts[key]

    def shown(memory, fact):
        """Only a first call is shown its premise, so that a repeat records no read."""
        if not fact.repeated:
            memory.get(fact.fact)
        return fact.fact

    team, scraper = ledger.scope("team", actor="clerk"), ledger.scope("team", actor="scraper")
    billing = ledger.scope("team", actor="billing", run="ticket-1")
    customer = ledger.scope("customer", actor="billing", run="ticket-1")
    support = ledger.scope("team", actor="support", run="ticket-2")

    # Lineage: a cascade that has been made, and links and reads that are left for one.
    send("good", team.remember, **IBAN, object="GB29", said_at=day(1))
    bad = shown(billing, send("bad", scraper.remember, **IBAN, object="DE89", said_at=day(2)))
    send("derived", customer.remember, "The refund goes to DE89", derived_from=[bad])
    send("echo", billing.remember, **IBAN, object="DE89", said_at=day(3))
    send("cascade", team.retract, bad, cascade="exposed", block=True, step="incident")
    price = shown(support, send("price", team.remember, "Tea costs 3", metadata={"shop": 7}))
    send("exposed", support.remember, "Bo was told the price")
    quote = ledger.scope("customer", actor="sales").remember
    send("linked", quote, "Two teas cost 6", derived_from=[price])

    # Declarations and aliases, which restate earlier writes.
    home = {"subject": "Ana", "predicate": "resides in"}
    bern = send("spelled", team.remember, **home, object="Bern", exclusive=True, said_at=day(4))
    send("replaced", team.supersede, bern.fact, object="Chur", said_at=day(5))
    send("declare", team.declare, "LIVES_IN", exclusive=False, aliases=["resides in"])
    send("as said", team.remember, **home, object="Oslo", said_at=day(6))
    send("bob", team.remember, subject="Bob", predicate="PLAYS", object="chess", exclusive=True)
    send("robert", team.remember, subject="Robert", predicate="PLAYS", object="go", exclusive=True)
    send("alias", team.alias, "Robert", ["Bob"], step="one man")
    send("aliased", team.remember, subject="Ana", predicate="KNOWS", object="Bob")

    task = send(
        "lapses",
        team.remember,
        subject="Cy",
        predicate="DOES",
        object="a task",
        exclusive=True,
        type="task_state",
    )
    send("update", team.update, task.fact, metadata={"done": False})
    send("long", team.remember, LONG)
    send("propose", team.proposing().remember, "Proposed")
    send("hold", customer.hold, "case-1", message="A notice")
    send("old hold", team.hold, "case-0", message="An earlier notice")
    send("release", team.release, "case-0", message="Settled")
    send("retain", team.retain, sources="36500d", ended="36500d", reads="36500d")
    for n, city in enumerate(["Bern", "Oslo", "Rome", "Riga"]):
        send(city, lives, ledger.scope("large", actor="clerk"), city, n, exclusive=False)
    return receipts


def answers(ledger):
    """What a database and a backup of it both say, at any later time."""
    scopes = [scope.name for scope in ledger.scopes()]
    policies = (ledger.scope(name).retention() for name in scopes)
    found = {
        "scopes": {name: history(ledger, name) for name in scopes},
        "reads": {name: ledger.reads(scope=name) for name in scopes},
        "holds": {name: ledger.scope(name).holds() for name in scopes},
        "retention": [[p.scope, p.ages, p.actor, p.set_at] for p in policies if p],
        "declarations": ledger.declarations(),
        "tokens": ledger.tokens(),
    }
    return json.loads(to_json(found))
