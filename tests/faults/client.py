"""One client: a seeded mix of writes and reads, each noted in its journal."""

import os
import random
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from . import stories
from .doors import Failed, PythonDoor, digest
from .journal import Journal

# One scope lasts the whole run. The others take turns, so that new ones are raced for throughout.
LASTING = "lasting"
# Both erase a fact this long after it has ended, but the second is under a legal hold.
RETAINED, HELD, KEPT_SECONDS = "retained", "held", 10
WORDS = "amber birch cedar delta ember fjord grove heath inlet juniper kelp larch".split()  # noqa: SIM905
PEOPLE = ["Ana", "Bo", "Cy"]
COUNTERS = ["guarded", "leased"]
_PAUSE_SECONDS = 0.05
_REST_SECONDS = 1


class Client:
    def __init__(self, name, door, folder, seed):
        self._name, self._door, self._orders = name, door, folder / "orders"
        self._journal = Journal(folder / "journals" / name)
        self._random = random.Random(f"{seed} {name} {self._journal.length}")
        self._seen, self._scopes = {}, []

    def run(self):
        unfinished = self._journal.unfinished
        self._journal.note("start", pid=os.getpid(), unfinished=unfinished and unfinished["id"])
        if unfinished:
            self._journal.note("failed", id=unfinished["id"], error="Killed", unknown=True)
            self._send(unfinished, again=True)
        acts = {self._note: 42, self._move: 16, self._many: 12, self._count: 10}
        acts |= {self._read: 14, self._search: 6, self._short_lived: 4}
        if isinstance(self._door, PythonDoor):
            acts |= {self._within: 12, self._cascade: 4, self._alias: 4}
        while (order := self._orders.read_text()) != "stop":
            turn, _, resting = order.partition(" ")
            self._scopes = [f"scope-{int(turn) + n}" for n in range(3)]
            scope = self._random.choice(self._scopes)
            [act] = self._random.choices(list(acts), list(acts.values()))
            with suppress(Failed):  # It is in the journal.
                act(LASTING if self._random.random() < 0.1 else scope)
            if resting:
                time.sleep(_REST_SECONDS)

    def _note(self, scope):
        self._write(scope, [self._new_note(0)])

    def _move(self, scope):
        self._write(scope, [self._new_home()])

    def _many(self, scope):
        count = self._random.randint(1, self._random.choice([6, 120]))
        notes = [self._new_note(n) for n in range(count)]
        self._write(scope, [*notes, self._new_home()])

    def _count(self, scope):
        slot = {"subject": "guarded", "predicate": "counts"}
        write = slot | {"exclusive": True}
        way = self._random.randrange(3) if isinstance(self._door, PythonDoor) else 0
        if way == 0:
            head = f"#{self._head(scope)}"
            held = sum(fact[0] for fact in self._call("facts", scope, as_of=head, **slot))
            self._write(scope, [write | {"object": held + 1, "unchanged_since": head}])
        elif way == 1:
            self._write(scope, [write], "count_in_commit")
        else:
            self._write(scope, [write | {"subject": "leased"}], "count_under_lease")

    def _short_lived(self, _):
        write = self._new_note(0) | {"subject": self._random.choice(PEOPLE), "exclusive": True}
        self._write(self._random.choice([RETAINED, RETAINED, HELD]), [write])

    def _within(self, scope):
        writes = [self._new_note(0), self._new_home()]
        if self._random.random() < 0.2:
            self._write(scope, writes, "write_within", keyed=False, how={"roll_back": True})
        else:
            self._write(scope, writes, "write_within")

    def _cascade(self, scope):
        self._tell(stories.cascade, [scope, *self._scopes])

    def _alias(self, scope):
        self._tell(stories.alias, [scope])

    def _tell(self, story, scopes):
        name = f"{story.__name__} {self._name}/{self._journal.length}"
        steps, last = story(name, scopes, self._random), None
        with suppress(StopIteration):
            while step := steps.send(last):
                last = self._write(**{"writes": [], **step}, keyed=True, story=name)

    def _read(self, scope):
        subject = self._random.choice([*PEOPLE, *COUNTERS, self._topic()])
        arguments = {"as_of": self._past(scope), "subject": subject}
        self._record(scope, "facts", arguments, self._call("facts", scope, **arguments))

    def _search(self, scope):
        mode = self._random.choice(["keyword", "hybrid"])
        query = " ".join(self._random.sample(WORDS, 2))
        arguments = {"as_of": self._past(scope), "query": query, "mode": mode, "limit": 5}
        found = self._call("search", scope, **arguments)
        # Vectors come later, and in a large scope their search is approximate.
        if mode == "keyword" or (
            found["mode"] == mode and not found["pending"] and scope != LASTING
        ):
            self._record(scope, "search", arguments, found["hits"])

    def _past(self, scope):
        way = self._random.randrange(4)
        if way < 2:
            head = self._head(scope)
            return f"#{self._random.randint(0, head) if way else head}"
        ago = timedelta(seconds=0 if way == 2 else self._random.expovariate(1))
        return (datetime.now(UTC) - ago).isoformat()

    def _head(self, scope):
        head = self._call("head", scope)
        assert head >= self._seen.get(scope, 0), f"the head of {scope} went back to #{head}"
        self._seen[scope] = head
        return head

    def _topic(self):
        return f"topic{self._random.randrange(400)}"

    def _new_note(self, n):
        words = " ".join(self._random.sample(WORDS, 3))
        unique = f"{self._name}/{self._journal.length}/{n}"
        return {"subject": self._topic(), "predicate": "notes", "object": f"{words} {unique}"}

    def _new_home(self):
        who, where = self._random.choice(PEOPLE), self._random.choice(WORDS)
        return {"subject": who, "predicate": "lives_in", "object": where, "exclusive": True}

    def _write(self, scope, writes, call="write", **more):
        keyed = call != "count_under_lease" and self._random.random() < 0.75
        intent = {"id": f"{self._name}/{self._journal.length}", "scope": scope, "call": call}
        intent |= {"writes": writes, "keyed": keyed, **more}
        self._journal.note("intent", **intent)
        self._send(intent, again=False)
        return intent["id"]

    def _send(self, intent, again):
        """With a key, until it is acknowledged or refused for good. With none, once."""
        name, scope = intent["id"], intent["scope"]
        stamp = {"step": name, "key": name} if intent["keyed"] else {"step": name}
        stamp |= intent.get("how", {})
        while intent["keyed"] or not again:
            try:
                ack = self._call(intent["call"], scope, name, writes=intent["writes"], **stamp)
            except Failed as failure:
                if failure.kind == "Conflict":
                    assert any("unchanged_since" in write for write in intent["writes"]), failure
                    break
                again = True
            else:
                self._seen[scope] = max(ack["seq"], self._seen.get(scope, 0))
                self._journal.note("ack", id=name, **ack)
                return
        self._journal.note("dropped", id=name)

    def _call(self, call, scope, write=None, **arguments):
        try:
            return self._door.call(call, scope, **arguments)
        except Failed as failure:
            self._journal.note("failed", id=write, error=str(failure), unknown=failure.unknown)
            if failure.kind != "Conflict":
                time.sleep(_PAUSE_SECONDS)
            raise

    def _record(self, scope, call, arguments, answer):
        self._journal.note(
            "read", scope=scope, call=call, arguments=arguments, digest=digest(answer)
        )
