"""Impact and cascades against a plain program, in seeded stories that use the other features."""

import random
from contextlib import suppress

import pytest
from helpers import seeds
from plain_lineage import Said, Story

from everwas import Conflict, InvalidInput, Ledger, NotFound

SCOPES, TEXTS, RUNS = ("a", "b", "c"), ("one", "two", "three"), ("r1", "r2", "r3", None, None)


class Play:
    def __init__(self, ledger, prefix, seed):
        self.ledger, self.prefix, self.rng, self.story = (
            ledger,
            prefix,
            random.Random(seed),
            Story(),
        )
        self.facts, self.seen, self.erased, self.steps = {}, {run: set() for run in RUNS}, set(), 0

    def memory(self, scope, run=None):
        return self.ledger.scope(
            f"{self.prefix}/{scope}", actor="agent", run=run and self.prefix + run
        )

    def step(self):
        self.steps += 1
        return f"step-{self.steps}"

    def some(self, most):
        known = sorted(self.facts.keys() - self.erased)
        return self.rng.sample(known, min(len(known), self.rng.randint(0, most)))

    def write(self):
        rng, run, step = self.rng, self.rng.choice(RUNS), self.step()
        fact = rng.choice(SCOPES), rng.choice(TEXTS)
        if fact in self.erased:
            return
        op = "retract" if fact in self.facts and rng.random() < 0.12 else "remember"
        memory, named = self.memory(fact[0], run), self.some(2)
        aside = memory.head() and op == "remember" and rng.random() < 0.15
        target = memory.branch("for-" + step) if aside else memory
        premises = [self.facts[each] for each in named]
        self.facts[fact] = getattr(target, op)(text=fact[1], derived_from=premises, step=step).fact
        if aside:
            memory.merge("for-" + step)
        self.story.writes.append(Said(step, op, fact, set(named), set(self.seen[run])))

    def read(self):
        for fact in self.some(1):
            if run := self.rng.choice(RUNS):
                self.memory(fact[0], run).get(self.facts[fact])
                self.seen[run].add(fact)

    def erase(self):
        for fact in self.some(1):
            self.memory(fact[0]).erase(self.facts[fact])
            self.erased.add(fact)

    def revert(self):
        steps = [*(write.step for write in self.story.writes), *self.story.undos, *self.story.undos]
        if steps and self.story.is_live(target := self.rng.choice(steps)):
            self.ledger.revert(f"{self.prefix}/*", target, step=(step := self.step()))
            self.story.undos[step] = {target}

    def cascade(self):
        level, step = self.rng.choice(["derived", "exposed"]), self.step()
        live = [write for write in self.story.live() if write.step not in self.story.undos]
        if not live or (start := self.rng.choice(live)).fact in self.erased:
            return
        memory, retracts = self.memory(start.fact[0]), self.rng.random() < 0.4
        if retracts:
            expected = self.story.falling(level, retracted=[start.fact])
            call, what = memory.retract, self.facts[start.fact]
        else:
            expected = self.story.falling(level, steps=[start.step]) | {start.step}
            call, what = memory.revert, start.step
        preview = call(what, cascade=level, step=step, dry_run=True)
        done = call(what, cascade=level, step=step, expect_effect=preview.effect)
        assert self.taken_by(done.cascade) == expected, (level, start)
        assert not done.cascade.notes
        self.story.undos[step] = expected
        if retracts:
            self.story.writes.append(Said(step, "retract", start.fact))

    def taken_by(self, done):
        return {
            write.step
            for scope, outcome in done.scopes.items()
            for commit in self.ledger.scope(scope).commits()
            for write in commit.writes
            if commit.seq in outcome.reverts or (commit.seq, write.n) in outcome.drops
        }

    def check(self):
        def named(facts):
            return {(fact.scope.rpartition("/")[2], fact.text) for fact in facts}

        held = self.ledger.facts(f"{self.prefix}/*") if self.facts else []
        assert named(held) == self.story.holding() - self.erased
        givers = [write for write in self.story.live() if write.op == "remember"]
        for fact in self.some(1):
            impact = self.memory(fact[0]).impact(self.facts[fact])
            derived, exposed = (self.story.below([fact], k, givers) for k in ("derived", "exposed"))
            assert named(impact.derived) == derived - {fact} - self.erased
            assert named(impact.exposed) == exposed - derived - self.erased
            runs = {self.prefix + run for run, seen in self.seen.items() if seen & exposed}
            assert {read.run for read in impact.reads} == runs

    def turns(self, count):
        moves = [self.write, self.read, self.revert, self.cascade, self.erase]
        for move in self.rng.choices(moves, [20, 10, 4, 5, 0.5], k=count):
            move()
            self.check()


@pytest.mark.parametrize("seed", seeds(range(24)))
def test_cascades_take_what_the_plain_program_takes(ledger, scope, seed):
    play = Play(ledger, scope, seed)
    play.turns(45)
    for name in SCOPES:
        assert play.memory(name).verify().ok


@pytest.mark.parametrize("seed", seeds(range(100, 104)))
def test_a_story_goes_on_after_a_backup_a_replay_and_a_clone(
    private, make_database, tmp_path, seed
):
    play = Play(private.ledger, "team", seed)
    play.turns(30)
    private.ledger.backup(tmp_path / "backup")
    with Ledger.open(make_database()) as loaded, Ledger.open(make_database()) as cloned:
        loaded.load(tmp_path / "backup")
        assert loaded.reads() == private.ledger.reads()
        loaded.replay()
        play.ledger = loaded
        play.turns(20)
        assert loaded.verify().ok
        for each in loaded.scopes():
            loaded.scope(each.name).export(folder := tmp_path / each.name)
            cloned.clone(folder)
        for (name, _), fact in play.facts.items():
            here, there = loaded.scope(f"team/{name}"), cloned.scope(f"team/{name}")
            try:
                assert there.impact(fact).derived == here.impact(fact).derived
            except NotFound:
                assert (name, fact.text) in play.erased


@pytest.mark.parametrize("seed", seeds(range(12)))
def test_links_and_erasures_follow_facts_through_merges_and_respellings(memory, seed):
    """Each fact has an object of its own, by which it is known under any spelling."""
    rng, values, respellings = random.Random(seed), [], []
    stack, names = [memory], {memory: "main"}  # The open branches, each forked from the last.
    memory.remember("Start")

    def write(n):
        subject, predicate = rng.choice(["Ana", "Annie", "A."]), rng.choice(["HAS", "OWNS"])
        fact = (
            (target := rng.choice(stack))
            .remember(subject=subject, predicate=predicate, object=f"thing {n}")
            .fact
        )
        target.remember(f"built on thing {n}", derived_from=[fact])
        values.append(fact.object)

    def branch(n):
        stack.append(stack[-1].branch(f"b{n}"))
        names[stack[-1]] = f"b{n}"

    def merge(_):
        if len(stack) > 1:
            name = names[stack.pop()]
            assert not [note for note in stack[-1].merge(name).notes if "premise" in note]

    def alias(_):
        name, other = rng.sample(["Ana", "Annie", "A."], 2)
        done = (target := rng.choice(stack)).alias(name, [other])
        respellings.append((target, done.seq))

    def declare(_):
        name, other = rng.sample(["HAS", "OWNS"], 2)
        with suppress(Conflict, InvalidInput):  # It has been declared the other way round.
            respellings.append((memory, memory.declare(name, exclusive=False, aliases=[other]).seq))

    def revert(_):
        if respellings and (last := respellings.pop())[0] in stack:
            last[0].revert(last[1])

    moves = rng.choices([write, branch, merge, alias, declare, revert], [6, 2, 2, 2, 1, 1], k=20)
    for n, move in enumerate([branch, *moves, *[merge] * 21]):
        move(n)
    for value in rng.sample(values, len(values)):
        [fact] = [each for each in memory.facts() if each.object == value]
        assert [each.text for each in memory.impact(fact).derived] == [f"built on {value}"]
        memory.erase(fact)
        assert not any(f.object == value for each in names for f in each.facts(status="any"))
        assert memory.stale() == []
    assert memory.verify().ok
