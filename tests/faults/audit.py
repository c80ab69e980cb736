"""The ledger, held against the journals."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta

from .client import COUNTERS, HELD, KEPT_SECONDS, LASTING, RETAINED, WORDS
from .doors import PythonDoor, digest
from .journal import entries
from .stories import TELLS

_STEPS_OF_CUSTODY = {"legal-hold", "retention-policy", "retention"}


@dataclass
class Sent:
    """`doubts` counts the attempts whose outcome the client could not know."""

    intent: dict
    ack: dict | None = None
    failures: int = 0
    doubts: int = 0
    refused: bool = False


class Audit:
    """`problems` is empty if all is well, and `counts` says how much was looked at."""

    def __init__(self, ledger, journals):
        self._ledger, self._door = ledger, PythonDoor(ledger)
        self.problems, self.counts = [], Counter()
        self.sent, self.reads = defaultdict(dict), []
        self._stories, self._reached = {}, defaultdict(set)
        self._steps = Counter()
        for path in sorted(journals.iterdir()):
            self._load(path)

    def _load(self, path):
        for entry in entries(path):
            match entry["is"]:
                case "intent":
                    last = self.sent[entry["scope"]][entry["id"]] = Sent(entry)
                    if "story" in entry:
                        self._stories[entry["story"]] = last
                    for scope in set(entry.get("reaches", ())) - {entry["scope"]}:
                        self._reached[scope].add(entry["id"])
                case "ack":
                    last.ack = entry
                case "failed" if entry["id"]:
                    last.failures += 1
                    last.doubts += entry["unknown"]
                    last.refused = last.intent["keyed"] and entry["error"].startswith("Conflict")
                case "read":
                    self.reads.append(entry)

    def _expect(self, holds, problem):
        if not holds:
            self.problems.append(problem)

    def check_writes(self):
        for scope in sorted({*self.sent, *(scope.name for scope in self._ledger.scopes())}):
            memory, sent = self._ledger.scope(scope), self.sent[scope]
            commits, stored = memory.commits(), defaultdict(list)
            for commit in commits:
                stored[commit.step].append(commit)
            self._steps.update(commit.step for commit in commits)
            for name in sorted(self._reached[scope]):
                count = len(stored.pop(name, ()))
                self._expect(count == 1, f"{name}: its cascade has {count} commits in {scope}")
            custody = _STEPS_OF_CUSTODY if scope in (RETAINED, HELD) else set()
            for name in stored.keys() - sent.keys() - custody:
                self.problems.append(f"{name}: is in {scope}, where nobody sent it")
            for name, write in sent.items():
                self._check_write(name, write, stored[name])
            self._check_history(scope, commits, memory.facts())

    def _check_write(self, name, sent, commits):
        ack, asked = sent.ack, sent.intent["writes"]
        self._expect(len(commits) <= 1, f"{name}: is stored {len(commits)} times")
        if ack:
            self.counts.update({"acknowledged commits": 1, "acknowledged writes": len(asked)})
            self.counts["repeats by key"] += ack["repeated"]
            same = any(c.seq == ack["seq"] and ack["hash"] in (c.hash, None) for c in commits)
            self._expect(same, f"{name}: was acknowledged as #{ack['seq']}, and is not there")
            told = sent.doubts or not ack["repeated"]
            self._expect(told, f"{name}: was stored by an attempt that said it was not")
        elif sent.doubts and not sent.refused:
            self.counts[f"unkeyed writes in doubt, {'stored' if commits else 'not stored'}"] += 1
        else:
            self.counts["refused writes"] += 1
            self._expect(not commits, f"{name}: was refused, and is stored")
        if subject := sent.intent.get("stored_under"):
            asked = [write | {"subject": subject} for write in asked]
        for commit in commits if asked else ():
            whole = len(commit.writes) == len(asked) and all(
                getattr(write.fact, part) == given.get(part, write.fact.object)
                for write, given in zip(commit.writes, asked, strict=True)
                for part in ("subject", "predicate", "object")
                if not (sent.intent["scope"] == RETAINED and write.fact.erased)
            )
            self._expect(whole, f"{name}: #{commit.seq} does not hold just what was sent")

    def _check_history(self, scope, commits, facts):
        seqs, times = [c.seq for c in commits], [c.recorded_at for c in commits]
        in_order = seqs == list(range(1, len(seqs) + 1)) and times == sorted(set(times))
        self._expect(in_order, f"{scope}: its commits have a gap or are out of order")
        writes = [w for c in commits if not c.aliases for w in c.writes]
        writes = [w for w in writes if not w.fact.erased and w.fact.predicate != TELLS]
        for counter in COUNTERS:
            values = [write.fact.object for write in writes if write.fact.subject == counter]
            self.counts["counter increments"] += len(values)
            counted = values == list(range(1, len(values) + 1))
            self._expect(counted, f"{scope}: the {counter} counter lost or doubled an increment")
        last = {(w.fact.subject, w.exclusive or w.fact.object): w.fact.object for w in writes}
        expected = Counter((subject, value) for (subject, _), value in last.items())
        held = Counter((fact.subject, fact.object) for fact in facts if fact.predicate != TELLS)
        self._expect(held == expected, f"{scope}: its facts are not those that its writes leave")

    def check_stories(self):
        """Cascades and aliases have left just what their last acknowledged call should."""
        held = defaultdict(list)
        for scope in self._ledger.scopes():
            for fact in self._ledger.scope(scope.name).facts():
                if fact.predicate == TELLS:
                    story = fact.subject.rpartition(" ")[0]
                    held[story].append([scope.name, fact.subject, fact.object])
        for story, last in self._stories.items():
            found, leaves = sorted(held[story]), sorted(last.intent["leaves"])
            self._expect(found == leaves, f"{story}: left {found}, and not {leaves}")
        for sent in self._all_sent():
            if sent.intent["call"] == "alias" or "reaches" in sent.intent:
                kind = "aliases" if sent.intent["call"] == "alias" else "cascades"
                self.counts[kind] += 1
                self.counts[f"{kind} that a fault cut short"] += sent.failures > 0

    def check_orders(self, orders):
        """`orders` has the application's rows. Each is there just as often as its commit."""
        rows = Counter(orders)
        for sent in self._all_sent():
            if sent.intent["call"] == "write_within":
                name = sent.intent["id"]
                both = rows[name] == self._steps[name]
                self._expect(both, f"{name}: has {rows[name]} rows, {self._steps[name]} commits")
                self.counts[f"transactions {'committed' if rows[name] else 'rolled back'}"] += 1

    def check_retention(self):
        """Each fact that ended is erased, and not too soon, unless it is under the hold."""
        for scope in (RETAINED, HELD):
            commits, latest, ends = self._ledger.scope(scope).commits(), {}, {}
            for commit in (each for each in commits if each.step in self.sent[scope]):
                subject = self.sent[scope][commit.step].intent["writes"][0]["subject"]
                if subject in latest:
                    ends[latest[subject]] = commit.recorded_at + timedelta(seconds=KEPT_SECONDS)
                latest[subject] = commit.writes[0].fact.id
            facts = {write.fact.id: write.fact for commit in commits for write in commit.writes}
            gone = {each for each, fact in facts.items() if fact.erased}
            due = ends.keys() if scope == RETAINED else set()
            self._expect(not due - gone, f"{scope}: keeps {len(due - gone)} facts too long")
            self._expect(not gone - due, f"{scope}: has lost {len(gone - due)} facts")
            early = [
                c.seq
                for c in commits
                for each in c.erases
                if c.recorded_at < ends.get(each, c.recorded_at)
            ]
            self._expect(not early, f"{scope}: the commits {early} erase too soon")
            self.counts["facts erased by retention"] += len(gone)
            self.counts["facts kept by the hold"] += len(ends) * (scope == HELD)

    def _all_sent(self):
        return (sent for scope in self.sent.values() for sent in scope.values())

    def check_reads(self):
        for read in self.reads:
            answer = self._door.call(read["call"], read["scope"], **read["arguments"])
            same = digest(answer["hits"] if read["call"] == "search" else answer) == read["digest"]
            self._expect(same, f"{read['scope']}: another answer to {read['arguments']}")
            self.counts["reads of the past repeated"] += 1

    def check_replay(self):
        for scope in self._ledger.scopes():
            before = self._projections(scope)
            self._ledger.replay(scope.name)
            for name, after in self._projections(scope).items():
                self._expect(after == before[name], f"{scope.name}: a replay changes its {name}")
            self.counts["scopes replayed"] += 1

    def _projections(self, scope):
        """Every fact, and the score of every text, since each has a word of the query."""
        head, memory = f"#{scope.head}", self._ledger.scope(scope.name)
        every = {"as_of": head, "status": "any"}
        query = {"query": " ".join([*WORDS, "notes", "counts", TELLS]), "limit": 10_000, **every}
        with memory.commit() as tx:
            tip = tx.facts(status="any", valid_at=scope.updated_at)
        found = {
            "tip": tip,
            "state": self._door.call("facts", scope.name, **every),
            "past state": self._door.call("facts", scope.name, as_of=f"#{scope.head // 2}"),
            "keywords": self._door.call("search", scope.name, mode="keyword", **query),
        }
        if scope.name != LASTING:  # Its search may be approximate.
            found["vectors"] = self._door.call("search", scope.name, mode="vector", **query)
            embedded = found["vectors"]["mode"] == "vector" and not found["vectors"]["pending"]
            self._expect(embedded, f"{scope.name}: not all its texts are embedded")
        return found

    def check_chains(self):
        for scope in self._ledger.scopes():
            verified = self._ledger.scope(scope.name).verify()
            self._expect(verified.ok, f"{scope.name}: {verified.problem}")
            self.counts["commits verified"] += verified.commits
