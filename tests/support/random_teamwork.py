"""Plays random writes, reverts, branches and merges on a ledger and on the model in `naive.py`."""

import random

from helpers import day, days
from naive import Line, World, as_days, random_history
from random_histories import assert_agrees, send

from everwas import Conflict


def held(facts):
    return {(f.subject, f.object): as_days(days(f.periods)) for f in facts if f.periods}


def shown(memory, **point):
    facts = memory.facts(status="any", valid_at=day(60), **point)
    return [(f.id, f.text, f.periods, f.status) for f in facts if f.periods]


class Team:
    """Does the same to the ledger and to the naive lines."""

    def __init__(self, memory, seed):
        self.rng, self.waiting, self.ids = random.Random(seed), random_history(seed, 200), {}
        self.memories, self.lines, self.forks = {"main": memory}, {"main": Line()}, {}

    def write(self, name):
        memory, line, sent = self.memories[name], self.lines[name], []
        with memory.commit() as tx:
            for _ in range(self.rng.choice([1, 1, 2, 3])):
                write = self.waiting.pop(0)
                self.ids[write.fact] = send(tx, write, self.ids).id
                write.exclusive |= any(
                    w.exclusive for w in line.live() + sent if w.fact == write.old
                )
                sent.append(write)
                if self.rng.random() < 0.2:
                    assert_agrees(tx.facts(status="any"), World(line.live() + sent))
        line.add(sent)

    def revert(self, name):
        line = self.lines[name]
        seqs = {self.rng.randint(1, len(line.commits)) for _ in range(self.rng.randint(1, 2))}
        self.memories[name].revert(*seqs)
        line.add(reverts=seqs)

    def restore(self, name):
        memory, line = self.memories[name], self.lines[name]
        point = self.rng.randint(max(0, len(line.commits) - 6), len(line.commits))
        memory.restore(point)
        line.add(reverts=range(point + 1, len(line.commits) + 1))
        assert shown(memory) == shown(memory, as_of=point)

    def branch(self, name):
        line, new = self.lines[name], f"b{len(self.waiting)}-{self.rng.random()}"
        fork = max(0, len(line.commits) - self.rng.choice([0, 0, 1, 5]))
        self.memories[new] = self.memories[name].branch(new, fork)
        self.lines[new], self.forks[new] = Line(line.commits[:fork]), (name, fork)

    def merge(self, name):
        if name == "main" or any(parent == name for parent, _ in self.forks.values()):
            return
        parent, fork = self.forks.pop(name)
        memory, ours, theirs = self.memories[parent], self.lines[parent], self.lines.pop(name)
        sides = {"ours": World(ours.live()).held(), "theirs": World(theirs.live()).held()}
        base = World(theirs.live(fork)).held()
        try:
            memory.merge(name, dry_run=True)
            clashing = set()
        except Conflict as conflict:
            clashing = {(f.subject, f.object) for clash in conflict.conflicts for f in clash.ours}
        resolve = self.rng.choice(["ours", "theirs", "latest"]) if clashing else None
        done = memory.merge(name, resolve=resolve)
        state = held(memory.facts(status="any"))
        if resolve in sides:
            assert all(state.get(fact) == sides[resolve].get(fact) for fact in clashing)
            known = [w for line in (ours, theirs) for writes, _ in line.commits for w in writes]
            carried = [next(w for w in known if same(w, write)) for write in done.writes]
            ours.add(carried, [*done.reverts, *done.drops])
        else:
            ours.merge(theirs, fork)
        for fact in set() if clashing else {*base, *sides["ours"], *sides["theirs"]}:
            changed = [
                side.get(fact) for side in sides.values() if side.get(fact) != base.get(fact)
            ]
            assert len(changed) != 1 or state.get(fact) == changed[0], "a change was lost"

    def check(self, name):
        memory, line = self.memories[name], self.lines[name]
        world = World(line.live())
        assert memory.head() == len(line.commits)
        assert_agrees(memory.facts(status="any"), world)
        moment = self.rng.randrange(50)
        active = {fact for fact, when in world.held().items() if moment in when}
        slot = memory.facts(valid_at=day(moment), subject="x", predicate="is")
        assert set(held(slot)) == {fact for fact in active if fact[0] == "x"}
        hits = memory.search("x y z", valid_at=day(moment), mode="keyword", limit=50)
        assert sorted((hit.fact.subject, hit.fact.object) for hit in hits) == sorted(active)

    def check_diff(self, name):
        other = self.rng.choice(sorted(self.lines))
        state = World(self.lines[other].live()).held()
        for change in self.memories[name].diff(other, name).changes:
            when = state.setdefault((change.fact.subject, change.fact.object), set())
            apply = when.difference_update if change.kind == "invalidated" else when.update
            apply(as_days(days(change.periods)))
        assert {k: when for k, when in state.items() if when} == World(
            self.lines[name].live()
        ).held()


def same(said, write):
    stop = said.stop if said.stop == "forever" else day(said.stop)
    old = write.old and (write.old.subject, write.old.object)
    text = said.text or f"{said.slot} is {said.value}"
    return (
        (said.op, said.fact, day(said.at), day(said.start), stop, said.exclusive, said.old)
        == (
            *(write.op, (write.fact.subject, write.fact.object), write.said_at),
            *(write.valid_from, write.valid_to, write.exclusive, old),
        )
    ) and (write.whole_slot or text == write.fact.text)


def play(memory, seed, turns, ledger=None, scope=None):
    team = Team(memory, seed)
    acts = [team.write, team.revert, team.restore, team.branch, team.merge]
    for _ in range(turns):
        name = team.rng.choice(sorted(team.lines))
        act = (
            team.rng.choices(acts, [12, 3, 1, 2, 2])[0] if team.lines[name].commits else team.write
        )
        act(name)
        name = name if name in team.lines else "main"
        team.check(name)
        if team.rng.random() < 0.2:
            team.check_diff(name)
        if ledger and team.rng.random() < 0.03:
            ledger.replay(scope)
    return team
