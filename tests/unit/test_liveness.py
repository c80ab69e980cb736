"""Which writes count after reverts, and in which form after restatements."""

import random

import pytest
from helpers import day
from naive import Line

from everwas.ledger.format.records import WriteRecord
from everwas.ledger.store.reverts import CommitSet, Revert, as_restated, runs_of, undone_by


def revert(seq, *commits, writes=()):
    return Revert(seq, CommitSet(runs_of(commits), set(writes)))


def write(seq, n=1, fact="fact", slot="slot", **more):
    return WriteRecord(seq, n, "remember", day(seq), slot, fact, f"claim of {fact}", "ada", **more)


def restatement(seq, of, **form):
    return of.restated_as(of._replace(**form))._replace(seq=seq, n=1)


@pytest.mark.parametrize(
    ("reverts", "dead"),
    [
        ([], []),
        ([revert(3, 1)], [1]),
        ([revert(3, 1), revert(4, 3)], [3]),
        ([revert(3, 1), revert(4, 3), revert(5, 4)], [1, 4]),
        ([revert(3, 1), revert(4, 1), revert(5, 3)], [1, 3]),
        ([revert(3, 1), revert(5, 2, 3, 4)], [2, 3, 4]),
    ],
)
def test_a_commit_is_live_unless_a_later_live_commit_reverts_it(reverts, dead):
    for given in (reverts, reverts[::-1]):
        assert [seq for seq in range(1, 7) if undone_by(given).has(seq)] == dead


def test_a_revert_does_not_reach_a_point_before_it():
    reverts = [revert(3, 1), revert(4, 3)]
    assert [undone_by(reverts, end).has(1) for end in (2, 3, 4)] == [False, True, False]


def test_a_dropped_write_leaves_the_rest_of_its_commit_live():
    writes = [write(1, 1), write(1, 2), write(2, 1)]
    dead = undone_by([revert(3, writes=[(1, 2)])])
    assert dead.live(writes) == [writes[0], writes[2]] and not dead.has(1)


def test_liveness_agrees_with_the_naive_model_at_every_point():
    for seed in range(100):
        rng, line, reverts, writes = random.Random(seed), Line(), [], []
        for seq in range(1, 13):
            if writes and rng.random() < 0.5:
                commits = rng.sample(range(1, seq), rng.randint(0, min(3, seq - 1)))
                drops = [w.position for w in rng.sample(writes, rng.randint(0, 1))]
                reverts.append(revert(seq, *commits, writes=drops))
                line.add(reverts=commits + drops)
            else:
                writes += (both := [write(seq, 1), write(seq, 2)])
                line.add(both)
        for end in range(13):
            so_far = [w for w in writes if w.seq <= end]
            assert undone_by(reverts, end).live(so_far) == line.live(end), f"seed {seed}"


def test_a_commit_lists_what_it_undoes_as_runs_and_positions():
    undone = CommitSet(runs_of([7, 2, 1, 3]), {(9, 2), (5, 1)})
    assert undone.marks() == {"reverts": [[1, 3], [7, 7]], "drops": [[5, 1], [9, 2]]}
    assert CommitSet().marks() == {"reverts": None, "drops": None} and not CommitSet()


def test_a_commit_covers_its_writes_but_no_write_covers_its_commit():
    commit, single = CommitSet(runs_of([2])), CommitSet(writes={(2, 1)})
    assert commit.covers(single) and not single.covers(commit)


def test_a_restated_write_keeps_its_place_its_dates_and_its_author():
    first = write(1, valid_from=day(0), valid_to=day(9), lapses=True, source="source")
    form = {"fact": "new", "slot": "joined", "claim": "c", "exclusive": True, "confined_to": "slot"}
    record = restatement(4, first, **form)._replace(actor="declarer")
    assert as_restated([first, write(2), record]) == [first._replace(**form), write(2)]


def test_a_restatement_links_the_old_slot_to_the_new_one():
    record = restatement(4, write(1), fact="new", slot="joined")
    assert (record.op, record.target, record.format) == ("restate", (1, 1), 2)
    assert (record.old, record.old_slot) == ("fact", "slot")


@pytest.mark.parametrize("old_slot", [None, "elsewhere"])
def test_a_restated_supersede_names_the_respelled_old_fact(old_slot):
    first = write(1, old="old")._replace(op="supersede")
    form = {"slot": "joined", "old": "respelled", "old_slot": old_slot}
    assert as_restated([first, restatement(4, first, **form)]) == [first._replace(**form)]


def test_the_last_restatement_wins_whatever_the_order_of_the_records():
    first = write(1)
    records = [restatement(9, first, fact="last"), first, restatement(4, first, fact="earlier")]
    assert [each.fact for each in as_restated(records)] == ["last"]


def test_only_a_writes_own_commit_decides_whether_it_is_live():
    records = [write(1), restatement(4, write(1), fact="new")]
    assert undone_by([revert(5, 1)]).live(records) == []
    assert [each.fact for each in undone_by([revert(5, 4)]).live(records)] == ["new"]
