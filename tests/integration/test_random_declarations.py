"""Declarations under branches, merges, reverts and erasures, in seeded random order."""

import random

import pytest
from helpers import day, days, git, seeds
from random_declarations import ALIASES, SPELLINGS, random_declaration, random_write, send

from everwas import Conflict, Ledger


def state(memory, **point):
    facts = memory.facts(status="any", valid_at=day(500), **point)
    return {
        (f.subject, f.predicate, f.object): (days(f.periods), f.type) for f in facts if f.periods
    }


@pytest.mark.parametrize("seed", seeds(range(18)))
def test_reverted_declarations_leave_the_state_that_there_would_have_been(ledger, scope, seed):
    rng, memory = random.Random(seed), ledger.scope(scope)
    calls, given = [], []
    for n in range(25):
        op, arguments = random_declaration(rng) if rng.random() < 0.15 else random_write(rng, n)
        # An id from before a declaration stops following its fact once the alias is taken away.
        if seed % 2 and op == "declare":
            arguments["aliases"] = ALIASES[-1]
        elif not seed % 2 and "fact" in arguments:
            continue
        if done := send(memory, op, arguments, given):
            calls.append((op, arguments, done.seq))
    declared = [seq for op, _, seq in calls if op == "declare"]
    gone = {seq for seq in declared if rng.random() < 0.7}
    before = state(memory)
    undone = [memory.revert(seq).seq for seq in rng.sample(sorted(gone), len(gone))]

    never, given, whole = ledger.scope(scope + " without"), [], True
    for op, arguments, seq in calls:
        whole = whole and bool(seq in gone or send(never, op, arguments, given))
    if whole:  # Otherwise a declaration that stays would have refused one of the writes.
        assert state(memory) == state(never)
    if undone:
        memory.revert(*undone)
    assert state(memory) == before and memory.verify().ok


@pytest.mark.parametrize("seed", seeds(range(9)))
def test_a_predicate_with_many_values_keeps_every_period(memory, seed):
    rng, given = random.Random(seed), []
    for n in range(25):
        op, arguments = random_write(rng, n)
        if arguments.get("object"):  # One value under two spellings would become one fact.
            arguments["object"] += str(SPELLINGS.index(arguments.get("predicate", "knows")))
        if "fact" not in arguments:
            send(memory, op, arguments, given)
    before = {(subject, value): held for (subject, _, value), held in state(memory).items()}
    memory.declare("REPORTS_TO", exclusive=False, aliases=["boss", "manager"])
    after = state(memory)
    assert {(subject, value): held for (subject, _, value), held in after.items()} == before
    assert {predicate for _, predicate, _ in after} <= {"REPORTS_TO", "knows"}
    assert memory.verify().ok


class Team:
    def __init__(self, memory, seed):
        self.rng, self.open, self.given, self.n = random.Random(seed), {"main": memory}, [], 0
        self.past = []
        memory.remember("start", said_at=day(0))

    def write(self, name):
        self.rng.shuffle(self.given)
        send(self.open[name], *random_write(self.rng, self.n), self.given)

    def declare(self, name):
        send(self.open["main"], *random_declaration(self.rng), [])
        return "main"

    def revert(self, name):
        memory = self.open[name]
        commits = [commit for commit in memory.commits() if not commit.erases]
        special = [commit for commit in commits if commit.basis or commit.reverts]
        pick = self.rng.choice(special if special and self.rng.random() < 0.5 else commits)
        before, preview = state(memory), memory.revert(pick.seq, dry_run=True)
        done = memory.revert(pick.seq, expect_effect=preview.effect)
        if self.rng.random() < 0.3:
            memory.revert(done.seq)
            assert state(memory) == before

    def branch(self, name):
        head, new = self.open[name].head(), f"b{self.n}"
        at = max(1, head - self.rng.choice([0, 0, 3]))
        self.open[new] = self.open[name].branch(new, at)
        assert state(self.open[new]) == state(self.open[name], as_of=at)

    def merge(self, name):
        parents = {branch.name: branch.parent for branch in self.open["main"].branches()}
        if name == "main" or name in parents.values():
            return None
        into, resolve = self.open[parents[name]], None
        try:
            preview = into.merge(name, dry_run=True)
        except Conflict:
            resolve = self.rng.choice(["ours", "theirs", "latest"])
            preview = into.merge(name, resolve=resolve, dry_run=True)
        into.merge(name, resolve=resolve, expect_effect=preview.effect)
        del self.open[name]
        return parents[name]

    def erase(self, name):
        if self.given:
            others = {n: state(memory) for n, memory in self.open.items()}
            self.open[name].erase(gone := self.given.pop())
            self.past.clear()
            for n, memory in self.open.items():
                lost = others[n].keys() - state(memory).keys()
                assert all(
                    (subject, value) == (gone.subject, gone.object) for subject, _, value in lost
                )
                assert state(memory).items() <= others[n].items()
        return "all"

    def turn(self):
        self.n += 1
        name, before = self.rng.choice(sorted(self.open)), self.answers()
        acts = [self.write, self.declare, self.revert, self.branch, self.merge, self.erase]
        changed = self.rng.choices(acts, [24, 4, 6, 4, 4, 1])[0](name) or name
        for other, answers in self.answers().items():
            assert changed in (other, "all") or answers == before.get(other, answers)
        memory = self.open.get(changed) or self.open["main"]
        self.check(memory)
        self.past.append((memory, memory.head(), read(memory)))

    def answers(self):
        return {name: read(memory) for name, memory in self.open.items()}

    def check(self, memory):
        for declared in memory.predicates():
            spelled = {"reports to", *declared.aliases}
            assert not spelled & {predicate for _, predicate, _ in state(memory)}
            for subject in "AB" if declared.exclusive else ():
                assert len(memory.facts(subject=subject, predicate="reports to")) <= 1


def read(memory, **point):
    return [
        [(f.subject, f.predicate, f.object) for f in memory.facts(predicate=spelling, **point)]
        for spelling in ("boss", "reports to")
    ]


@pytest.mark.parametrize("seed", seeds(range(6)))
def test_a_declaration_changes_no_past_answer_and_no_other_branch(
    ledger, memory, scope, seed, make_database, tmp_path
):
    team = Team(memory, seed)
    for _ in range(45):
        team.turn()
    assert memory.verify().problem is None
    ledger.replay(scope)
    for branch, seq, answers in team.past:
        assert read(branch, as_of=seq) == answers
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "remote.git")
    memory.push(tmp_path / "remote.git")
    with Ledger.open(make_database()) as cloned, Ledger.open(make_database()) as loaded:
        cloned.clone(tmp_path / "remote.git")
        loaded.load(cloned.backup(tmp_path).path)
        for name, answers in team.answers().items():
            assert read(loaded.scope(scope, branch=name)) == answers
        assert cloned.verify().ok and loaded.verify().ok
