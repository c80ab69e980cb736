"""Calls that are safe to send again: writes with idempotency keys, and imports of other stores.

`make.py` sent them once with the release. The tests send them again, so changing an argument here
turns a repeat into a conflict.
"""

import json
import os
import subprocess
from datetime import UTC, date, datetime, timedelta, timezone

from helpers import day, unpack_stores

ANA = {"subject": "Ana", "predicate": "LIVES_IN"}
STAMP = {"step": "größer", "message": 'She said "so"\n\\', "source": {"mail": [7, None, 1.5]}}
WORDING = {"type": "profile_fact", "confidence": 0.25, "metadata": {"z": [1, {"a": None}], "é": 0}}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "name": "Bo", "content": "I like tea", "metadata": {"seen": True}},
    {"role": "assistant", "content": [{"type": "text", "text": "Noted"}], "said_at": "2020-01-02"},
    {"role": "user", "content": "Relevant:\n- [0123abcd] Bo likes jam (since 2020)\nAnd scones"},
]


class KeyedCalls:
    """Sends every keyed call, with every argument. `receipts` has the result for each key."""

    def __init__(self, ledger):
        self.ledger, self.receipts = ledger, {}

    def send_all(self, ledger_with_model):
        for group in (self.writes, self.values, self.blocks, self.undos, self.merges):
            group(self.ledger.scope(f"keys/{group.__name__}", actor="agent"))
        self.proposals(self.ledger.scope("keys/proposals", actor="agent"))
        self.declared(self.ledger.scope("keys/declared", actor="agent"))
        self.verbatim(self.ledger.scope("keys/verbatim", actor="agent"))
        self.extracted(ledger_with_model.scope("keys/extracted", actor="agent"))
        return self.receipts

    def send(self, key, call, *arguments, **keywords):
        assert key not in self.receipts
        self.receipts[key] = call(*arguments, key=key, **keywords)
        return self.receipts[key]

    def writes(self, memory):
        def send(key, call, *arguments, **keywords):
            head = len(self.receipts)
            guards = {"expect_head": head, "unchanged_since": head, "said_at": day(head)}
            return self.send(key, call, *arguments, **STAMP, **guards, **keywords).fact

        new = {**ANA, **WORDING, "exclusive": True}
        dated = {**new, "valid_from": day(1)}
        bern = send("remember", memory.remember, "Bern", object="Bern", valid_to=day(90), **dated)
        send("remember, ttl", memory.remember, "Chur", object="Chur", ttl="36h", **dated)
        send("reconfirm", memory.reconfirm, bern)
        oslo = send("supersede", memory.supersede, bern, "Oslo", object=1, valid_to=day(9), **dated)
        riga = send("supersede, ttl", memory.supersede, oslo.id, "Riga", object=2, ttl=90.5, **new)
        rome = send("correct", memory.correct, riga.id[:9], "Rome", object="Rome", **new)
        send("end a fact", memory.end, rome, at=day(50))
        send("end a triple", memory.end, **ANA, object="Bern", at="2020-02-01T10:00:00+02:00")
        send("end a text", memory.end, **ANA, text="Nowhere")
        send("end a slot", memory.end, **ANA)
        send("retract a fact", memory.retract, bern, valid_from=day(2), valid_to=day(3))
        send("retract a triple", memory.retract, **ANA, object="Chur", valid_to="forever")
        send("retract a text", memory.retract, text="Nowhere")
        send("retract a slot", memory.retract, **ANA, valid_from=day(4))

        plain = self.send("plain remember", memory.remember, "Plain").fact
        self.send("plain reconfirm", memory.reconfirm, plain)
        plain = self.send("plain supersede", memory.supersede, plain, "Plainer").fact
        plain = self.send("plain correct", memory.correct, plain, "Plainest").fact
        self.send("correct the wording", memory.correct, plain, confidence=1)
        self.send("plain end", memory.end, plain)
        self.send("plain retract", memory.retract, plain)

    def values(self, memory):
        """New facts of these shapes are written by one statement, with a fingerprint of its own."""
        objects = [
            " Zoë\t你好 🙂",
            12345678901234567891,
            2.0,
            1e-7,
            False,
            [],
            {"b": 1.0, "a": [None]},
        ]
        for n, value in enumerate(objects):
            self.send(f"object {n}", memory.remember, **ANA, object=value, exclusive=True)
        india = timezone(timedelta(hours=5, minutes=30))
        times = ["2020-03-04", date(2020, 3, 5), datetime(2020, 3, 6, 1, 2, 3, 456, india)]
        for n, time in enumerate(times):
            self.send(f"time {n}", memory.remember, f"Time {n}", said_at=time, valid_from=time)
        for n, ttl in enumerate([60, "2 weeks", timedelta(microseconds=1_500_001)]):
            self.send(f"ttl {n}", memory.remember, f"Length {n}", ttl=ttl)
        self.send("forever", memory.remember, "Always", valid_to="forever", exclusive=False)
        self.send("stamped", memory.remember, " Spaced  out ", subject=" Bo ", **STAMP, **WORDING)
        self.send("empty", memory.remember, "Empty", metadata={}, source="", message="")
        task = self.send("type's lifetime", memory.remember, "A task", type="task_state").fact
        self.send("successor's lifetime", memory.supersede, task, "Another", type="task_state")

    def blocks(self, memory):
        def block(writes, **provenance):
            with memory.commit(**provenance) as tx:
                writes(tx)
            return tx.result

        def every_write(tx):
            tx.reconfirm(first, source="its own", message="Its own", said_at=day(2))
            bern = tx.remember("Bern", **ANA, object="Bern", exclusive=True, ttl="9d", **WORDING)
            oslo = tx.supersede(first, "Oslo", valid_from=day(4), valid_to=day(8), **WORDING)
            tx.correct(oslo, "Orly", unchanged_since=1)
            tx.end(bern, at=day(6))
            tx.retract(**ANA, valid_from=day(7), valid_to=day(8))

        first = self.send("block of one", block, lambda tx: tx.remember("First")).fact
        self.send("block", block, every_write, said_at=day(3), expect_head=1, **STAMP)

    def undos(self, memory):
        for n in range(1, 9):
            writer = self.ledger.scope("keys/undos", actor=f"agent {n}")
            self.send(f"note {n}", writer.remember, f"Note {n}", step=f"step {n}")
        at = [None, *(self.receipts[f"note {n}"] for n in range(1, 9))]
        self.send("revert", memory.revert, 1, "#2", "step 3", expect_head=8, **STAMP)
        self.send("revert a hash", memory.revert, at[4].hash[:12])
        self.send("revert a time", memory.revert, at[5].recorded_at)
        window = {"since": day(0), "until": at[6].recorded_at}
        self.send("revert a window", memory.revert, "step 6", by_actor="agent 6", **window)
        days = {"since": "2020-01-01", "until": "2999-12-31"}
        self.send("revert until a day", memory.revert, by_actor="agent 7", **days)
        self.send("revert until a date", memory.revert, by_actor="agent 8", until=date(2999, 1, 1))
        self.send("restore", memory.restore, 8, expect_head=14, **STAMP)
        self.send("restore a step", memory.restore, "step 2")
        self.send("restore a time", memory.restore, at[1].recorded_at.astimezone(UTC))

    def merges(self, memory):
        self.send("base", memory.remember, **ANA, object="Bern", exclusive=True)
        for resolve in (None, "ours", "theirs", "latest"):
            name = f"keep {resolve}"
            branch = self.branch(memory, "keys/merges", name)
            self.send(f"on {name}", branch.remember, **ANA, object=name, exclusive=True)
            head = {}
            if resolve:
                clash = {**ANA, "object": resolve, "exclusive": True}
                head["expect_head"] = self.send(f"against {name}", memory.remember, **clash).seq
            self.send(f"merge, {name}", memory.merge, name, resolve=resolve, **head, **STAMP)

    def proposals(self, memory):
        first = self.send("before proposals", memory.remember, "First").fact
        proposer = self.ledger.scope("keys/proposals", actor="proposer").proposing()
        accepted = self.send("propose", proposer.remember, **ANA, object="Bern", **STAMP)
        self.send("accept", memory.accept, accepted.proposal, expect_head=1, **STAMP)
        resolved = self.send("propose a change", proposer.supersede, first, "Second")
        self.send("accept over it", memory.accept, resolved.proposal[9:17], resolve="theirs")
        self.send("propose, left open", proposer.remember, "Open")
        self.send("propose a revert", proposer.revert, 2)
        self.send("propose a restore", proposer.restore, 1)
        self.send("propose a chat", proposer.add, CHAT, extract="verbatim")
        with proposer.commit(key="propose a block") as tx:
            tx.remember("In a block")
        self.receipts["propose a block"] = tx.result
        rejected = self.send("propose, rejected", proposer.remember, "Rejected")
        if not rejected.repeated:
            memory.reject(rejected.proposal, message="No")
        side = self.branch(memory, "keys/proposals", "side").proposing()
        self.send("propose to a branch", side.remember, "Aside")

    def declared(self, memory):
        home = {"subject": "Ana", "predicate": "resides in"}
        if not self.send("before a declaration", memory.remember, **home, object="Bern").repeated:
            memory.declare("LIVES_IN", exclusive=True, aliases=["resides in"])
        self.send("after a declaration", memory.remember, **home, object="Oslo")

    def verbatim(self, memory):
        asked = {"metadata": {"chat": 7}, "assistant": True, "said_at": day(3), "wait": False}
        self.send("add", memory.add, CHAT, extract="verbatim", expect_head=0, **asked, **STAMP)
        self.send("add with no model", memory.add, CHAT)
        self.send("add one message", memory.add, CHAT[1], extract="verbatim")
        # The release read a length of time in each of these, which went into the fingerprint.
        self.send("add a stay", memory.add, "I am in Paris for 3 days")
        self.send("add a plan", memory.add, "I am moving to York in 2 weeks")

    def extracted(self, memory):
        asked = {"metadata": {"chat": 7}, "assistant": True, "said_at": day(3)}
        self.send("extract", memory.add, "Ana has a cat", extract="facts", **asked, **STAMP)
        self.send("extract, plain", memory.add, "Ana has a cat still")
        self.send("extract, proposed", memory.proposing().add, "Ana has a cat too")
        self.send("extract later", memory.add, CHAT, wait=False, **asked, **STAMP)

    def branch(self, memory, scope, name):
        if name not in {branch.name for branch in memory.branches(closed=True)}:
            memory.branch(name)
        return self.ledger.scope(scope, branch=name, actor="brancher")


def import_stores(ledger, folder):
    """Import one small store of each kind, and return the report for each."""
    unpack_stores(folder, "-early")
    said = [("user", "Hi"), ("assistant", "Hello"), ("user", "Ana has a cat")]
    nodes = {
        str(n): {
            "parent": str(n - 1) if n else None,
            "message": {
                "author": {"role": role},
                "content": {"parts": [text]},
                "create_time": n + 1e9,
            },
        }
        for n, (role, text) in enumerate(said)
    }
    claude = [
        {"uuid": f"m{n}", "sender": role.replace("user", "human"), "text": text}
        for n, (role, text) in enumerate(said)
    ]
    files = {
        "chatgpt": [[{"id": "c1", "title": "Pets", "mapping": nodes}]],
        "claude": [[{"uuid": "c2", "name": "Pets", "chat_messages": claude}]],
        "sharegpt": [
            [{"conversations": [{"from": role, "value": text} for role, text in said]}] * 2
        ],
        "sharegpt-id": [{"id": "c3", "conversations": [{"from": "human", "value": "Hi"}]}],
        "openai": [{"messages": [{"role": role, "content": text} for role, text in said]}],
        "mcp": [
            {"type": "entity", "name": "Ana", "entityType": "person", "observations": ["Rows"]},
            {"type": "relation", "from": "Ana", "to": "Bo", "relationType": "knows"},
        ],
    }
    for name, rows in files.items():
        (folder / name).write_text("\n".join(map(json.dumps, rows)))
    _markdown_repository(folder / "markdown")
    stores = ["mem0-early", "mem0-early.json", "graphiti-early.kuzu", "temporalmem-early.db"]
    return {
        name: ledger.import_store(folder / name, scope=f"imports/{name}")
        for name in (*stores, *files, "markdown")
    }


def _markdown_repository(folder):
    """Fixed names and dates give the Git commit the same hash each time."""
    (folder / "memories").mkdir(parents=True)
    (folder / "memories" / "ana.md").write_text("# Ana\n\n## Core [ALWAYS_LOAD]\n- Role: chemist\n")
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "agent", f"GIT_{role}_EMAIL": "agent@example.org"}
        env[f"GIT_{role}_DATE"] = "2020-01-01T00:00:00Z"
    for command in (["init"], ["add", "."], ["commit", "-m", "Meet Ana"]):
        subprocess.run(["git", *command], cwd=folder, env=env, check=True, capture_output=True)
