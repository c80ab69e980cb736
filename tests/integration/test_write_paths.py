"""The one-statement write and the write under the scope's lock store the same rows."""

import json
import random
import re

import pytest
from helpers import day, run_each, seeds

TABLES = "commits writes events claims contents requests tip_slots tip_facts tip_periods"
BY_CHANCE = ("scope", "branch", "recorded_at", "hash", "parent", "salt")
AWKWARD = '"seq":0 \x01\n %s %1$s %% % \\ é'

# Postgres itself notes which path made each commit.
NOTE_PATHS = """
CREATE TABLE public.paths (scope integer, seq bigint, one_statement boolean);
CREATE FUNCTION public.note_path() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO public.paths
    VALUES (NEW.scope, NEW.seq, strpos(current_query(), 'remember_at_once') > 0);
    RETURN NULL;
END $$;
CREATE TRIGGER note_path AFTER INSERT ON everwas.commits
FOR EACH ROW EXECUTE FUNCTION public.note_path();
"""


def random_write(rng, n, predicates):
    """A `remember` of a new claim with no end, said after all the others."""
    write = {"said_at": day(10 * n), "key": f"key {n}"}
    if rng.random() < 0.2:
        write |= {"text": f"text {n}"} | rng.choice([{}, {"subject": "Ana"}, {"predicate": "boss"}])
    else:
        write |= {"subject": rng.choice(["Ana", "Bo"]), "predicate": rng.choice(predicates)}
        write |= rng.choice([{"object": n}, {"object": {"z": n, "a": 1}, "text": f"{AWKWARD} {n}"}])
        write |= {"exclusive": True} if write["predicate"] == "LIVES_IN" else {}
    more = {"type": "note", "confidence": 0.5, "metadata": {"z": n, "a": 1}, "source": [AWKWARD, n]}
    more |= {"valid_from": day(10 * n - 3), "message": f"{AWKWARD} {n}", "step": AWKWARD}
    return write | {name: value for name, value in more.items() if rng.random() < 0.4}


def rows_of(sql, scope, table):
    [(number,)] = sql.execute("SELECT scope FROM everwas.directory WHERE name = %s", [scope])
    return [r for (r,) in sql.execute(f"SELECT to_jsonb(t) FROM {table} t WHERE scope = {number}")]


def stored(sql, scope):
    """Each table's rows, with what a random id or a salted digest stands for in its place."""
    tables = {table: rows_of(sql, scope, f"everwas.{table}") for table in TABLES.split()}
    meaning = {row["digest"]: row["body"] for row in tables["claims"] + tables["contents"]}
    for claim in sorted(tables["claims"], key=lambda claim: claim["body"]):
        [(key,)] = sql.execute("SELECT everwas.fact_key(%s)::text", [claim["fact"]])
        meaning[claim["fact"]] = meaning[key] = f"the fact {claim['body']}"
        meaning.setdefault(claim["slot"], f"the slot of {claim['body']}")

    def plain(row):
        kept = {name: value for name, value in row.items() if name not in BY_CHANCE}
        return json.dumps({k: meaning.get(v, v) if type(v) is str else v for k, v in kept.items()})

    return {table: sorted(map(plain, rows)) for table, rows in tables.items()}


def told(receipt):
    events = [(e.kind, e.fact.text, e.fact.metadata, e.periods, e.ending) for e in receipt.events]
    notes = [re.sub("[0-9a-f]{8}", "id", note) for note in receipt.notes]
    return receipt.fact.predicate, receipt.writes[0].exclusive, events, notes


@pytest.mark.parametrize("declared", [False, True], ids=["undeclared", "declared"])
@pytest.mark.parametrize("seed", seeds(range(3)))
def test_both_write_paths_store_the_same_rows(private, cluster, seed, declared):
    run_each(private.sql, NOTE_PATHS)
    if cluster:
        private.sql.execute(
            "SELECT create_distributed_table('paths', 'scope', 'hash', 'everwas.scopes')"
        )
    fast, locked = (private.ledger.scope(name, actor=AWKWARD) for name in ("fast", "locked"))
    for memory in (fast, locked):
        if declared:
            memory.declare("REPORTS_TO", exclusive=True, aliases=["boss"])
            memory.declare("KNOWS", exclusive=False, aliases=["met"])
        # From its first write under the lock, a process knows the scope's vocabulary.
        memory.remember(subject="Cy", predicate="boss", object="Di", said_at=day(0))
    rng, start = random.Random(seed), fast.head()
    predicates = ["LIVES_IN", "boss", "REPORTS_TO", "met", "KNOWS"]
    writes = [random_write(rng, n, predicates) for n in range(1, 41)]

    receipts = [fast.remember(**write) for write in writes]
    with locked.lock("any"):  # A write under a lease never takes the one statement.
        assert [told(locked.remember(**write)) for write in writes] == list(map(told, receipts))

    for scope, expected in (("fast", True), ("locked", False)):
        paths = rows_of(private.sql, scope, "public.paths")
        assert [row["one_statement"] for row in paths if row["seq"] > start] == [expected] * 40
    assert any(event.kind == "superseded" for receipt in receipts for event in receipt.events)
    assert any(receipt.fact.predicate == "boss" for receipt in receipts) != declared
    assert stored(private.sql, "fast") == stored(private.sql, "locked")
    assert private.ledger.verify().problem is None
