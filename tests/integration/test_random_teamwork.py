"""Seeded histories with reverts, restores, branches and merges, against the naive fold."""

import pytest
from helpers import seeds
from naive import World
from random_histories import assert_agrees
from random_teamwork import play


@pytest.mark.parametrize("seed", seeds(range(3020, 3028)))
def test_every_branch_agrees_with_the_naive_fold_at_every_point(ledger, memory, scope, seed):
    team = play(memory, seed, 40, ledger, scope)
    ledger.replay(scope)
    for name, line in team.lines.items():
        for seq in range(len(line.commits) + 1):
            facts = team.memories[name].facts(as_of=seq, status="any")
            assert_agrees(facts, World(line.live(seq)))
    assert memory.verify().ok
