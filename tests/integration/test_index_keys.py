"""New rows go to one place in their indexes, and are still found by what people type."""

import json

import pytest

from everwas import NotFound

KEYS_IN_ORDER = """
SELECT encode(uuid_send(fact), 'hex') FROM everwas.writes
WHERE scope = (SELECT scope FROM everwas.scopes WHERE name = %s) ORDER BY {}"""


def test_keys_follow_the_time_and_ids_start_at_random(private):
    memory = private.ledger.scope("s")
    ids = [memory.remember(f"note {n}").fact.id for n in range(10)]
    with memory.commit() as tx:
        for n in range(10, 20):
            tx.remember(f"note {n}")
    ids += [write.fact.id for write in tx.result.writes]

    for key in ("slot", "everwas.fact_key(fact)"):
        assert [id_ for (id_,) in private.sql.execute(KEYS_IN_ORDER.format(key), ["s"])] == ids
    assert ids != sorted(ids) and len({id_[:2] for id_ in ids}) > 10
    assert [memory.get(id_[:8]).id for id_ in ids] == ids


def test_a_key_is_the_id_with_its_halves_swapped(private):
    first, second = "0123456789abcdef", "fedcba9876543210"
    both_ways = "SELECT everwas.fact_key(%(id)s), everwas.fact_id(everwas.fact_key(%(id)s))"
    [(key, back)] = private.sql.execute(both_ways, {"id": first + second})
    assert (key.hex, back.hex) == (second + first, first + second)


def test_a_hash_is_found_in_any_run_of_commits_but_only_in_the_branchs_history(memory, tmp_path):
    rows = [{"text": f"note {n}", "step": f"step {n}"} for n in range(1026)]
    (tmp_path / "rows").write_text(json.dumps(rows))
    memory.import_file(tmp_path / "rows")
    branch = memory.branch("b", at=1023)
    own = branch.remember("on the branch")

    def found(reader, seq):
        [commit] = memory.log(seq - 1, seq)
        return reader.tag(f"{reader is branch}-{seq}", at=commit.hash[:20]).seq

    assert [found(memory, seq) for seq in (1, 1023, 1024, 1026)] == [1, 1023, 1024, 1026]
    assert [found(branch, seq) for seq in (1, 1023)] == [1, 1023]
    assert branch.log(1023, own.hash[:20])[0].hash == own.hash
    with pytest.raises(NotFound, match="is no step"):
        found(branch, 1024)
