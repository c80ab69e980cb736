"""Lineage as a plain program, which keeps every write in a list and looks at all of them."""

from dataclasses import dataclass, field


@dataclass
class Said:
    """A write. Its step is its name, and a fact is a scope and a text."""

    step: str
    op: str
    fact: tuple
    named: set = field(default_factory=set)
    seen: set = field(default_factory=set)

    def premises(self, level):
        repaired = set() if self.op == "remember" else {self.fact}
        return self.named | (self.seen - repaired if level == "exposed" else set())


class Story:
    def __init__(self):
        self.writes, self.undos = [], {}

    def is_live(self, step):
        return not any(step in taken and self.is_live(undo) for undo, taken in self.undos.items())

    def live(self):
        return [write for write in self.writes if self.is_live(write.step)]

    def witnesses(self, writes, going=()):
        """The writes that give a fact which no later write that stays has retracted."""
        retractions = [w for w in writes if w.op == "retract" and w.step not in going]
        return [
            w
            for w in writes
            if w.op == "remember"
            and not any(r.fact == w.fact and writes.index(r) > writes.index(w) for r in retractions)
        ]

    def holding(self):
        return {write.fact for write in self.witnesses(self.live())}

    def below(self, facts, level, writes):
        found = set(facts)
        for _ in writes:
            found |= {w.fact for w in writes if w.premises(level) & found}
        return found

    def falling(self, level, steps=(), retracted=()):
        """The steps that a cascade takes, besides those that it starts from."""
        writes = [w for w in self.writes if self.is_live(w.step) or w.step in steps]
        witnesses = self.witnesses(writes, steps)
        starts = {w.fact for w in witnesses if w.step in steps} | set(retracted)
        doubted = self.below(starts, level, witnesses)

        def is_grounded(fact, path):
            return fact not in doubted or (
                fact not in (*path, *retracted)
                and any(stands(w, (*path, fact)) for w in witnesses if w.fact == fact)
            )

        def stands(write, path):
            return write.step not in steps and all(
                is_grounded(premise, path) for premise in write.premises(level)
            )

        return {w.step for w in writes if not stands(w, ())} - set(steps)
