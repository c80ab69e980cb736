"""A short run of `faults`, with each kind once."""

from faults.kinds import KINDS
from faults.run import run


def test_every_acknowledged_write_and_every_read_outlasts_each_kind_of_fault(tmp_path):
    result = run(tmp_path, faults=len(KINDS), writes=500, seed=1, processes=2)
    assert result.problems == []
    # A fault is counted only once it has been seen to bite.
    assert result.faults == {kind.__name__: 1 for kind in KINDS}
    assert result.counts["acknowledged writes"] >= 500
    assert result.counts["repeats by key"] >= 2
    for looked_at in ("counter increments", "reads of the past repeated", "scopes replayed"):
        assert result.counts[looked_at] > 0
