"""The work that a call gives Postgres, counted in index entries and rows rather than timed."""

import json
from contextlib import contextmanager

import pytest
from helpers import day, lives, objects, slow, wait_for
from hosted import bag_of_words

from everwas import Embedder, Ledger
from everwas.ledger.writing import write_model_rebuild
from everwas.projections import erase as scrub

pytestmark = pytest.mark.one_server("it reads one server's plans and counts of rows")

READ = """
SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)
     + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)"""
CONNECTED = """
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend'"""
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'everwas'"
SIZE = 3_000


def read_so_far(sql):
    # A connection reports its counts as it closes.
    wait_for(lambda: sql.execute(CONNECTED).fetchone() == (1,))
    sql.execute("SELECT pg_stat_force_next_flush()")
    return sql.execute(READ).fetchone()[0]


@pytest.mark.parametrize(
    ("statistics", "values"),
    [
        ("of a tiny ledger", SIZE),
        slow("fresh", 2),
        slow("none", SIZE),
        slow("none", 2),
        slow("of a tiny ledger", 2),
        slow("fresh", SIZE),
    ],
)
def test_usual_calls_read_little_whatever_the_history(private, tmp_path, statistics, values):
    sql = private.sql
    for (table,) in sql.execute(TABLES).fetchall():
        sql.execute(f"ALTER TABLE everwas.{table} SET (autovacuum_enabled = off)")
    if statistics == "of a tiny ledger":
        lives(private.ledger.scope("tiny"), "Bern", step="s", source="words")
        private.ledger.catch_up()
        sql.execute("VACUUM ANALYZE")
    slot = {"subject": "Ana", "predicate": "LIVES_IN", "exclusive": True}
    rows = [
        slot | {"object": n % values, "said_at": str(day(n / 2)), "step": f"s{n}"}
        for n in range(SIZE)
    ]
    rows += [{"text": f"note {n}", "source": f"source {n}"} for n in range(SIZE)]
    (tmp_path / "rows").write_text(json.dumps(rows))
    private.ledger.scope("big").import_file(tmp_path / "rows")
    private.ledger.catch_up()
    private.ledger.close()
    sql.execute("VACUUM ANALYZE" if statistics == "fresh" else "VACUUM everwas.tip_periods")

    before, periods_returned = read_so_far(sql), 0
    with Ledger.open(private.url) as ledger:
        memory = ledger.scope("big")
        for n in range(4):
            done = lives(memory, n % 2, source="words", key=f"k{n}", step=f"again{n}")
            again = memory.reconfirm(done.fact.id)
            periods_returned += len(done.fact.periods) + len(again.fact.periods)
            assert len(memory.diff(done.seq - 1, f"again{n}").changes) == 2
            note = memory.supersede(memory.remember(f"note {n}").fact, f"newer note {n}").fact
            assert len(memory.blame(note, as_of="HEAD").replaced) == 1
            memory.retract(note)
            assert memory.log(done.hash[:16], done.recorded_at) == memory.log("s5", "s5") == []
        lives(memory, "Faro")
        assert objects(memory.facts(subject="Ana", predicate="LIVES_IN")) == ["Faro"]
        with memory.commit() as tx:
            assert objects(tx.facts(subject="Ana", predicate="LIVES_IN", object="Faro")) == ["Faro"]
    # A receipt lists all the periods of its fact, so each of those is read once.
    assert 0 < read_so_far(sql) - before - periods_returned < SIZE / 2


@pytest.mark.parametrize("analyzed", [False, slow(True)])
def test_a_page_reads_as_few_rows_in_a_large_scope_as_in_a_small_one(private, tmp_path, analyzed):
    sql, cursors, read = private.sql, {}, {}
    for size in (50, SIZE // 3):
        rows = [{"text": f"note {n:04}"} for n in range(size)]
        rows += [{"subject": "Ana", "predicate": "LIKES", "object": n} for n in range(size)]
        (tmp_path / "rows").write_text(
            json.dumps([row | {"valid_from": "2020-01-01"} for row in rows])
        )
        memory = private.ledger.scope(f"of {size}")
        memory.import_file(tmp_path / "rows")
        (branch := memory.branch("b")).remember("note 0001 and a half", valid_from=day(0))
        cursors[size] = branch.facts()[size // 2 :: size]
    private.ledger.close()
    sql.execute("VACUUM ANALYZE" if analyzed else "VACUUM")
    for size, (note, liking) in cursors.items():
        before = read_so_far(sql)
        with Ledger.open(private.url) as ledger:
            main = ledger.scope(f"of {size}")
            for memory in (main, ledger.scope(f"of {size}", branch="b")):
                for arguments in (
                    {},
                    {"after": note},
                    {"after": note.id, "as_of": "HEAD", "valid_at": day(1), "status": "any"},
                    {"after": liking, "subject": "Ana"},
                ):
                    assert len(memory.facts(limit=10, **arguments)) == 10
        read[size] = read_so_far(sql) - before
    assert 80 < read[SIZE // 3] < 1.2 * int(read[50])


def rows_handled(plan):
    """The most rows that any node of an executed plan gave, over all its loops."""
    below = map(rows_handled, plan.get("Plans", ()))
    return max([plan["Actual Rows"] * plan["Actual Loops"], *below])


def test_looking_for_stray_rows_is_linear_though_the_ids_outgrow_work_mem(private, tmp_path):
    (tmp_path / "rows").write_text(json.dumps([{"text": f"note {n}"} for n in range(SIZE)]))
    private.ledger.scope("big").import_file(tmp_path / "rows")
    private.sql.execute("ANALYZE")
    with private.ledger._database.session() as session:
        session.script("SET LOCAL work_mem = '64kB'")
        strays = write_model_rebuild._STRAYS["tip_periods"]
        explain = f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {strays}"
        [explained] = session.value(explain, {"scope": 1, "branch": 0})
    assert SIZE <= rows_handled(explained["Plan"]) <= 2 * SIZE


READ_IN_TRANSACTION = """
SELECT sum(pg_stat_get_xact_tuples_returned(oid))::integer FROM pg_class
WHERE relnamespace = 'everwas'::regnamespace"""


@pytest.mark.parametrize("analyzed", [False, slow(True)])
def test_an_erasure_reads_little_under_the_lock(private, tmp_path, monkeypatch, analyzed):
    rows = [{"text": f"note {n}", "subject": f"s{n}", "source": n} for n in range(SIZE // 6)]
    (tmp_path / "rows").write_text(json.dumps(rows))
    lock, read = scrub.unit_of_work, []

    @contextmanager
    def counting(*arguments):
        memory.remember("meanwhile", subject="s7", source="call", key=f"k{len(read)}")
        with lock(*arguments) as unit:
            before = unit.session.value(READ_IN_TRANSACTION)
            yield unit
            read.append(unit.session.value(READ_IN_TRANSACTION) - before)

    with Ledger.open(private.url, embedder=Embedder("words", bag_of_words)) as ledger:
        (memory := ledger.scope("big")).import_file(tmp_path / "rows")
        ledger.catch_up()
        private.sql.execute("ANALYZE" if analyzed else "SELECT")
        monkeypatch.setattr(scrub, "unit_of_work", counting)
        assert len(memory.erase(subject="s7").facts) == 2
        assert len(memory.erase(mentions=["note 123", "meanwhile"]).facts) == 2
    assert len(read) == 2 and 0 < max(read) < 300
