"""A short run of `faults` with each kind once, and proof that its audit can fail."""

import pytest
from faults.audit import Audit
from faults.client import HELD, RETAINED
from faults.journal import Journal
from faults.kinds import KINDS
from faults.run import run


@pytest.mark.slow
def test_every_acknowledged_write_and_every_read_outlasts_each_kind_of_fault(tmp_path):
    result = run(tmp_path, faults=len(KINDS), writes=500, seed=1, processes=2)
    assert result.problems == []
    # A fault is counted only once it has been seen to bite.
    assert result.faults == {kind.__name__: 1 for kind in KINDS}
    assert result.counts["acknowledged writes"] >= 500
    assert result.counts["repeats by key"] >= 2
    for looked_at in (
        *("counter increments", "reads of the past repeated", "scopes replayed"),
        *("cascades", "aliases", "transactions committed", "facts erased by retention"),
    ):
        assert result.counts[looked_at] > 0, looked_at


def test_the_audit_finds_what_is_lost_doubled_partial_or_changed(private, tmp_path):
    memory, journal = private.ledger.scope("s"), Journal(tmp_path / "python")

    def send(name, *objects, stored, subject="topic"):
        writes = [{"subject": subject, "predicate": "notes", "object": each} for each in objects]
        journal.note("intent", id=name, scope="s", writes=writes, keyed=True)
        receipts = [memory.remember(**writes[0], step=name) for _ in range(stored)]
        if name == "refused":
            journal.note("failed", id=name, error="Unavailable", unknown=False)
        else:
            seq, digest = (receipts[0].seq, receipts[0].hash) if stored else (1, "00")
            journal.note("ack", id=name, seq=seq, hash=digest, repeated=False)

    send("sound", "a", stored=1)
    send("lost", "b", stored=0)
    send("doubled", "c", stored=2)
    send("partial", "d", "e", stored=1)
    send("refused", "f", stored=1)
    send("skipping", 2, stored=1, subject="guarded")
    journal.note("read", scope="s", call="facts", arguments={"as_of": "#1"}, digest="another")
    journal.close()
    audit = Audit(private.ledger, tmp_path)
    audit.check_writes()
    audit.check_reads()
    assert audit.problems == [
        "lost: was acknowledged as #1, and is not there",
        "doubled: is stored 2 times",
        "partial: #4 does not hold just what was sent",
        "refused: was refused, and is stored",
        "s: the guarded counter lost or doubled an increment",
        "s: another answer to {'as_of': '#1'}",
    ]
    private.ledger.catch_up()
    assert private.sql.execute("DELETE FROM everwas.postings").rowcount
    audit.check_replay()
    assert "s: a replay changes its keywords" in audit.problems


def test_the_audit_finds_a_cascade_a_transaction_or_a_retention_that_went_wrong(private, tmp_path):
    journal = Journal(tmp_path / "python")

    def send(name, scope, value, call="write", predicate="notes", **more):
        write = {"subject": "one story", "predicate": predicate, "object": value}
        journal.note("intent", id=name, scope=scope, call=call, writes=[write], keyed=True, **more)
        receipt = private.ledger.scope(scope).remember(**write, exclusive=True, step=name)
        journal.note("ack", id=name, seq=receipt.seq, hash=receipt.hash, repeated=False)
        return receipt.fact

    send("ordered", "s", 1, "write_within")
    send("cascade", "s", 2, predicate="tells", story="one", leaves=[], reaches=["s", HELD])
    early, _, _ = (send(f"kept {n}", RETAINED, n) for n in range(3))
    private.ledger.scope(RETAINED).erase(early, step="retention")
    private.ledger.scope(HELD).erase(send("held", HELD, 1), step="retention")
    journal.close()
    audit = Audit(private.ledger, tmp_path)
    audit.check_writes()
    audit.check_stories()
    audit.check_orders([])
    audit.check_retention()
    assert audit.problems == [
        "cascade: its cascade has 0 commits in held",
        "held: #1 does not hold just what was sent",
        "one: left [['s', 'one story', 2]], and not []",
        "ordered: has 0 rows, 1 commits",
        "retained: keeps 1 facts too long",
        "retained: the commits [4] erase too soon",
        "held: has lost 1 facts",
    ]
