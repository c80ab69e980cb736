"""Aliases under declarations, branches, merges, reverts and erasures, in seeded random order."""

import random

import pytest
from helpers import day, days, git, seeds
from random_declarations import ALIASES, random_declaration, random_write, send
from test_random_declarations import Team, read, state

from everwas import Ledger

NAMES = "ABCwx"  # The first three are subjects, and all are objects.


def random_call(rng, n):
    op, arguments = random_write(rng, n)
    if "subject" in arguments:
        arguments["subject"] = rng.choice("ABC")
        arguments["predicate"] = rng.choice(["boss", "boss", "manager"])
    if arguments.get("object") and rng.random() < 0.3:
        arguments["object"] = rng.choice(NAMES)
    return op, arguments


def random_alias(rng):
    name, *others = rng.sample("AABBCCwx"[:: rng.choice([1, 2])], 3)
    return "alias", {"name": name, "others": [*others[: rng.randint(1, 2)], "Z"]}


@pytest.mark.parametrize("seed", seeds(range(15)))
def test_reverted_aliases_leave_the_state_that_there_would_have_been(ledger, scope, seed):
    rng, memory, calls, given = random.Random(seed), ledger.scope(scope), [], []
    # Later writes name this fact. Once two facts are one, an id cannot say which of them it means.
    first = {"subject": "A", "predicate": "boss", "object": "w", "said_at": day(0)}
    for n in range(22):
        op, arguments = random_alias(rng) if rng.random() < 0.15 else random_call(rng, n)
        if seed % 2 and n == 11:
            op, arguments = random_declaration(rng)
            arguments |= {"aliases": ALIASES[-1], "exclusive": True}
        op, arguments = (op, arguments) if n else ("remember", first)
        if done := send(memory, op, arguments, given):
            calls.append((op, arguments, done.seq))
    gone = {seq for op, _, seq in calls if op == "alias" and rng.random() < 0.7}
    before = state(memory)
    undone = [memory.revert(seq).seq for seq in rng.sample(sorted(gone), len(gone))]

    never, given = ledger.scope(scope + " without"), []
    for op, arguments, seq in calls:
        assert seq in gone or send(never, op, arguments, given)
    assert state(memory) == state(never)
    if undone:
        memory.revert(*undone)
    assert state(memory) == before and memory.verify().ok


@pytest.mark.parametrize("seed", seeds(range(6)))
def test_the_facts_are_as_if_all_had_been_said_of_one_name(ledger, scope, seed):
    rng, memory, one = random.Random(seed), ledger.scope(scope), ledger.scope(scope + " as one")
    at = rng.randrange(20)
    for n in range(20):
        op, arguments = random_call(rng, n)
        if n == at:
            memory.alias("A", ["B", "w"])
        if "fact" not in arguments:
            send(memory, op, arguments, [])
            send(one, op, {k: "A" if v in ("B", "w") else v for k, v in arguments.items()}, [])
    assert state(memory) == state(one)


class Aliasers(Team):
    def write(self, name):
        self.rng.shuffle(self.given)
        if self.rng.random() < 0.15:
            send(self.open[name], *random_alias(self.rng), [])
        else:
            send(self.open[name], *random_call(self.rng, self.n), self.given)

    def revert(self, name):
        aliasing = [commit.seq for commit in self.open[name].commits() if commit.aliases]
        if aliasing and self.rng.random() < 0.5:
            self.open[name].revert(self.rng.choice(aliasing))
        else:
            super().revert(name)

    def erase(self, name):
        """Whatever outlives an erasure keeps its periods."""
        before = {n: periods(memory) for n, memory in self.open.items()}
        by_name = not self.given or self.rng.random() < 0.6
        asked = {"subject": self.rng.choice("ABC")} if by_name else {"fact": self.given.pop()}
        self.open[name].erase(**asked)
        self.past.clear()
        for n, memory in self.open.items():
            assert periods(memory) <= before[n]
        return "all"

    def check(self, memory):
        others = {name for entity in memory.entities() for name in entity.aliases}
        shown = {name for subject, _, value in state(memory) for name in (subject, value)}
        assert not others & shown
        for name in others:
            assert not memory.facts(subject=name) or memory.facts(subject=name)[0].subject != name


def periods(memory):
    facts = memory.facts(status="any", valid_at=day(500))
    return {(fact.predicate, str(days(fact.periods))) for fact in facts if fact.periods}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_an_alias_changes_no_past_answer_and_survives_every_copy(
    ledger, memory, scope, seed, make_database, tmp_path
):
    team = Aliasers(memory, seed)
    for _ in range(40):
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
        for name, branch in team.open.items():
            copy = loaded.scope(scope, branch=name)
            assert (state(copy), copy.entities()) == (state(branch), branch.entities())
        assert cloned.verify().ok and loaded.verify().ok
