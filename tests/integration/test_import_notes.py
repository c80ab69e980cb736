"""An import that would do less than its file asks refuses, or says so."""

import json
import sqlite3
from contextlib import closing
from itertools import permutations

import pytest
from helpers import git, objects

from everwas import InvalidInput
from everwas.workers.importers.files.markdown_facts import Statement
from everwas.workers.importers.stores import diffmem


def city(name, year=None, **more):
    claim = {"subject": "Ada", "predicate": "city", "object": name, "exclusive": True}
    return claim | {"valid_from": year and f"{year}-01-01"} | more


def end(year, **claim):
    return {"op": "end", "subject": "Ada", "predicate": "city", "at": f"{year}-01-01", **claim}


@pytest.fixture
def load(memory, tmp_path):
    def load(*rows):
        (tmp_path / "rows").write_text("\n".join(map(json.dumps, rows)))
        return memory.import_file(tmp_path / "rows")

    return load


def test_undated_rows_give_one_timeline_or_a_refusal_in_every_order(memory, load):
    rows = city("Turku", 2018), city("Graz", 2020), city("Turku", 2022), end(2024)
    for order in list(permutations(rows))[1:]:
        with pytest.raises(InvalidInput, match=r"line \d: .* wipe out line \d.* oldest first"):
            load(*order)
    assert (memory.head(), load(*rows).notes) == (0, [])
    years = [objects(memory.facts(valid_at=f"{year}-06-01")) for year in (2018, 2020, 2022, 2024)]
    assert years == [["Turku"], ["Graz"], ["Turku"], []]


@pytest.mark.parametrize(
    "rows",
    [
        [city("Lyon", 2022, step="a"), city("Graz", 2020, step="b")],
        [city("Lyon"), city("Graz", 2020)],
        [city("Lyon", 2022, valid_to="2023-01-01"), city("Graz", 2020, valid_to="forever")],
        [city("Lyon", 2999), city("Graz", 2998)],
        [end(2021, object="Graz"), city("Graz", 2020, exclusive=False)],
        [city("Lyon", 2022), *({"text": f"t{n}"} for n in range(1_100)), city("Graz", 2020)],
        [
            city("Lyon", 2022, predicate="Lives in", exclusive=False),
            city("Graz", 2020, predicate="LIVES_IN", exclusive=False),
        ],
    ],
)
def test_other_rows_that_would_wipe_out_one_above_are_refused(memory, load, rows):
    memory.declare("LIVES_IN", exclusive=True)
    with pytest.raises(InvalidInput, match="wipe out line 1,"):
        load(*rows)
    assert memory.head() == 1


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ([city("Lyon", 2022), city("Graz", 2020, valid_to="2022-01-01")], None),
        ([city("Lyon", 2999), city("Graz", 2020)], None),
        (
            [city("Lyon", 2022, said_at="2023-01-01"), city("Graz", 2020, said_at="2024-01-01")],
            None,
        ),
        (
            [city("Lyon", 2022, said_at="2024-01-01"), city("Graz", 2020, said_at="2024-01-01")],
            "line 2 overrides line 1",
        ),
        ([city("Lyon", 2022, said_at="2022-01-01"), city("Graz", 2020)], "line 2 overrides line 1"),
        ([city("Graz", 2020), city("Lyon", 2022, said_at="2022-01-01")], "line 2: fact"),
        ([city("Lyon", 2020), city("Graz", 2021, subject="ada")], "line 2: 'ada' is a new subject"),
        ([city("Lyon", 2020, predicate=None)], "line 1: exclusive needs both"),
        ([city("Lyon", 2020), city("Graz", 2020)], "line 2 overrides line 1"),
        ([city("Lyon", 2020), end(2021, object="Lion")], "line 2: this end changed nothing"),
    ],
)
def test_a_row_that_overrides_another_or_does_nothing_is_noted(load, rows, note):
    notes = load(*rows).notes
    assert [note in each for each in notes] == ([True] if note else []), notes


def test_the_command_line_shows_a_bounded_number_of_notes(cli, scope, load, tmp_path):
    load(city("Lyon", 2022))
    rows = city("Graz", 2020), *(end(2021, object=n) for n in range(30))
    (tmp_path / "older").write_text(json.dumps(rows))
    shown = cli("import", "older", "--scope", scope).out
    assert "replaces a value that the scope had from 2022-01-01" in shown
    assert (shown.count("Note:"), "11 more notes" in shown) == (21, True)


def memories(numbers):
    return [{"id": f"m{n}", "memory": f"Text {n}", "user_id": "ana"} for n in numbers]


@pytest.mark.parametrize(
    ("pages", "note"),
    [
        ([{"count": 250, "next": "page=2", "results": memories(range(3))}], "3 of 250"),
        ([{"count": 5, "next": None, "results": memories(range(3))}], "3 of 5"),
        ([{"next": "page=2", "results": memories(range(3))}], "is partial"),
        ([memories(range(20))], "may be partial"),
        ([{"count": 20, "results": memories(range(20))}], None),
        ([{"count": 2, "next": "2", "results": memories([n])} for n in range(2)], None),
    ],
)
def test_a_partial_export_of_mem0_says_so(ledger, scope, tmp_path, pages, note):
    (tmp_path / "all").write_text("\n".join(map(json.dumps, pages)))
    notes = ledger.import_store(tmp_path / "all", scope=scope).notes
    assert [note in each for each in notes] == ([True] if note else [])


@pytest.mark.parametrize("earlier_release", [False, True])
def test_no_memory_stays_without_its_owner_after_a_full_import(
    ledger, scope, tmp_path, monkeypatch, earlier_release
):
    with closing(sqlite3.connect(history := tmp_path / "history.db")) as sql, sql:
        sql.execute("CREATE TABLE history (id, memory_id, old_memory, new_memory, event)")
        rows = [(n, f"m{n}", None, f"Text {n}", "ADD") for n in range(4)]
        sql.executemany("INSERT INTO history VALUES (?, ?, ?, ?, ?)", rows)

    def run(count):
        (tmp_path / "all").write_text(json.dumps({"results": memories(range(count))}))
        return ledger.import_store(tmp_path / "all", scope=scope + "/{}", history=history)

    with monkeypatch.context() as earlier:
        if earlier_release:  # It took every memory that was not in the export for a deleted one.
            earlier.setattr(
                "everwas.workers.importers.stores.mem0._HistoryReplay._was_deleted", lambda *_: True
            )
        first = run(1)
    if not earlier_release:
        assert ("they lack 3" in first.notes[0], len(first.skipped)) == (True, 3)
    assert (len(run(4).notes), run(4).notes) == (earlier_release, [])
    assert len(ledger.scope(scope + "/ana").facts()) == 4
    unowned = (
        ledger.scope(each.name) for each in ledger.scopes() if each.name.startswith(scope + "/mem0")
    )
    assert [each.facts() for each in unowned] == [[]] * earlier_release


def test_markup_that_an_earlier_import_kept_goes_with_the_next(
    ledger, memory, scope, tmp_path, monkeypatch
):
    (tmp_path / "pia.md").write_text(
        "## Habits [Strength: Low]\n• Swims\n• Rows\n/END\n- Sings\n- Hums"
    )
    for command in (["init"], ["add", "."], ["commit", "-m", "Notes"]):
        git(tmp_path, *command)
    texts = "• Swims • Rows", "Sings", "Hums"
    with monkeypatch.context() as earlier:
        kept = [Statement("Habits [Strength: Low]", text, False, None) for text in texts]
        earlier.setattr(diffmem, "statements", lambda page: kept)
        ledger.import_store(tmp_path, scope=scope)
    memory.erase(memory.find("Hums"))
    gained = [ledger.import_store(tmp_path, scope=scope).scopes[scope] for _ in range(2)]
    assert gained == [2, 0]
    assert {(fact.predicate, fact.text) for fact in memory.facts()} == {
        ("Habits", text) for text in ("Swims", "Rows", "Sings")
    }
