"""History files."""

import json
from datetime import UTC, datetime

import pytest
from helpers import objects

from everwas import InvalidInput

ROWS = [
    {
        "recorded_at": "2021-01-20",
        "step": "hired",
        "actor": "hr",
        "subject": "Zoë",
        "predicate": "desk",
        "object": '4; north, "A"',
        "exclusive": True,
        "source": "Line one\nline two",
    },
    {
        "recorded_at": "2021-01-20",
        "step": "hired",
        "subject": "Zoë",
        "predicate": "badge",
        "object": "007",
        "confidence": 0.5,
    },
    {
        "recorded_at": "2021-03-15",
        "step": "moved",
        "subject": "Zoë",
        "predicate": "desk",
        "object": "9",
        "exclusive": True,
        "valid_from": "2021-02-15",
    },
    {"recorded_at": "2021-04-30", "op": "end", "subject": "Zoë", "predicate": "badge"},
]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
HEADER = "recorded_at|op|step|actor|subject|predicate|object|exclusive|valid_from|confidence|source"
BODY = '''\
2021-01-20||hired|hr|Zoë|desk|"4; north, ""A"""|true|||"Line one\nline two"
2021-01-20|remember|hired||Zoë|badge|007|false||0.5|
2021-03-15||moved||Zoë|desk|9|true|2021-02-15||
2021-04-30|end|||Zoë|badge||false|||
'''
TABLE = f"{HEADER}\n{BODY}"
CSV = TABLE.replace("|", ",")

SAVED_AS = {
    "json array": json.dumps(ROWS),
    "json array, indented": json.dumps(ROWS, indent=2),
    "json lines with a bom, crlf and blank lines": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "json lines with no last newline": JSONL.rstrip(),
    "json lines with other keys": JSONL.replace("valid_from", "validFrom").replace(
        "subject", "SUBJECT"
    ),
    "csv": CSV,
    "csv with a bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n").replace("one\r", "one"),
    "utf-16 with tabs": TABLE.replace("|", "\t").encode("utf-16"),
    "semicolons and decimal commas": TABLE.replace("|", ";").replace("0.5", "0,5"),
    "a separator line": "sep=;\n" + TABLE.replace("|", ";"),
    "other headers": f"{HEADER.title().replace('_', ' ')}\n{BODY}".replace("|", ", "),
    "a title and blank rows": "Desks, by subject,,,\n\n" + CSV.replace("\n2021", "\n,,,,\n\n2021"),
    "a repeated header": CSV.replace("2021-03-15", HEADER.replace("|", ",") + "\n2021-03-15"),
    "spreadsheet booleans": CSV.replace("true", "TRUE").replace("false", "No"),
    "other dates": CSV.replace("2021-01-20", "20 Jan 2021")
    .replace("2021-03-15", "3/15/2021")
    .replace("2021-02-15", "15.02.2021"),
}


@pytest.fixture
def load(memory, tmp_path):
    def load(content, into=memory, **options):
        (tmp_path / "history").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return into.import_file(tmp_path / "history", **options)

    return load


def content(memory):
    return [
        (
            e.seq,
            e.recorded_at,
            e.step,
            e.actor,
            e.source,
            e.kind,
            e.fact.text,
            e.fact.confidence,
            e.periods,
        )
        for e in memory.log()
    ]


def test_an_import_keeps_its_times_and_shows_that_it_was_one(ledger, memory, scope, load):
    began = datetime.now(UTC)
    done = load(JSONL)
    assert (done.commits, done.writes, done.events, done.head) == (3, 4, 5, 3)
    assert objects(memory.facts(as_of="2021-03-01")) == ["007", '4; north, "A"']
    assert objects(memory.facts(valid_at="2021-03-01")) == ["007", "9"]
    assert [(w.actor, w.source) for w in memory.commits()[0].writes] == [
        ("hr", "Line one\nline two"),
        ("tester", None),
    ]
    [shown] = [found for found in ledger.scopes() if found.name == scope]
    assert shown.created_at.year == 2021
    assert began <= shown.imported_at < memory.remember("later").recorded_at
    assert memory.verify().ok


@pytest.mark.parametrize("saved", SAVED_AS)
def test_files_as_people_save_them_give_the_same_history(ledger, memory, scope, load, saved):
    plain = ledger.scope(scope + "-plain", actor="tester")
    load(JSONL, into=plain)
    load(SAVED_AS[saved])
    assert content(memory) == content(plain)


@pytest.mark.parametrize(
    ("saved", "error"),
    [
        (
            JSONL + '{"text": "x", "valid_form": "2021-01-01"}',
            "line 5: unknown field 'valid_form'.*valid_from",
        ),
        (JSONL + '{"text": "x", "valid_to": "soon"}', "line 5: valid_to: 'soon' is not a time"),
        (JSONL + '{"text": "x", "valid_to": "2000-01-01"}', "line 5: valid_to: .* is not after"),
        (JSONL + '{"text": "x", "recorded_at": "2020-01-01"}', "line 5: recorded_at: .* is before"),
        (JSONL + '{"text": "x", "recorded_at": "2999-01-01"}', "line 5: recorded_at: .* future"),
        (JSONL + '{"text": "x", "at": "2020-01-01"}', "line 5: at: is not a field"),
        (JSONL + '{"text": "x", "op": "delete"}', "line 5: op: 'delete'"),
        (JSONL + '{"text": "x", "text": "y"}', "line 5: the key 'text' is given twice"),
        (JSONL + '{"text": "x", "Text": "y"}', "line 5: text: is given twice"),
        (JSONL + '{"object": NaN}', "line 5: object: nan"),
        (JSONL + '{"text": "a\\u0000"}', "line 5: text: a NUL"),
        (JSONL + '{"op": "end", "fact": "abcdef0123"}', "line 5: no fact"),
        (JSONL + '{"text": "cut of', "line 5: not valid JSON"),
        ('{"text": x}\n' + JSONL, "line 1: not valid JSON"),
        (JSONL + "[1]", "line 5: a row must be a JSON object"),
        (JSONL + "[" * 100_000, "line 5: nested too deeply"),
        (json.dumps(ROWS)[:-1], "after row 4, the file ends"),
        (json.dumps([*ROWS, {"confidence": 2}]), r"row 5 \(line 1\): confidence"),
        (json.dumps(ROWS) * 2, "more after the array"),
        (
            CSV.replace("2021-02-15", "01/02/2021"),
            "line 5: valid_from: .* day first or month first",
        ),
        (CSV.replace("source", "notes"), "line 2: unknown field 'notes'"),
        (CSV.replace("source", "step"), "line 1: the header has 'step' twice"),
        (CSV + "2021-05-01,,,,Zoë,desk", "line 7: 6 cells.*cut off"),
        (CSV + "2021-05-01,,,,Zoë,desk,1,,,,one, two", "line 7: 12 cells.*quotes"),
        (CSV + '2021-05-01,,,,Zoë,desk,"open', "line 7: not valid CSV"),
        (CSV.encode("cp1252"), "line 2: byte 0xEB is not UTF-8"),
        (
            "Zoë,desk,9,\nsubject,predicate,object,source\nBo,desk,1,x",
            "line 1: this looks like a row",
        ),
        (
            "op,subject,predicate,object_json\nretract,Zoë,desk,null",
            "line 2: object_json: .* but null",
        ),
        (BODY, "not a history file"),
        (b"PK\x03\x04....", "workbook"),
        ("", "no rows"),
        ("[]", "no rows"),
        ("subject,predicate,object\n", "no rows"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_names_its_row_and_field_and_stores_nothing(memory, load, saved, error):
    with pytest.raises(InvalidInput, match=error):
        load(saved)
    assert memory.head() == 0


@pytest.mark.slow
def test_a_fault_after_many_batches_still_stores_nothing(memory, load):
    rows = "".join(f'{{"object": {n}, "step": "s{n // 100}"}}\n' for n in range(4_500))
    with pytest.raises(InvalidInput, match="line 4501"):
        load(rows + "{}")
    assert (memory.head(), load(rows).commits, len(memory.facts())) == (0, 45, 4_500)


def test_joined_files_each_keep_their_own_header(memory, load):
    load("subject,predicate,object\nA,p,1\nObject,Subject,Predicate,Type\n2,B,p,t\n")
    assert [(fact.text, fact.type) for fact in memory.facts()] == [("A p 1", None), ("B p 2", "t")]


def test_options_settle_what_is_ambiguous(memory, load):
    saved = "object_json;valid_from;Größe\n[1.5];01/02/2021;XL\n".encode("cp1252")
    load(saved, dates="dmy", encoding="cp1252", keep_unknown=True)
    [fact] = memory.facts()
    assert (fact.object, fact.metadata) == ([1.5], {"Größe": "XL"})
    assert fact.periods[0].valid_from == datetime(2021, 2, 1, tzinfo=UTC)


def test_only_the_import_that_creates_a_scope_may_state_recorded_at(memory, load):
    memory.remember(subject="Zoë", predicate="desk", object="1", said_at="2020-01-01")
    with pytest.raises(InvalidInput, match="line 1: recorded_at: only an import that creates"):
        load(JSONL)
    assert load(JSONL.replace("recorded_at", "said_at")).head == 4
    assert objects(memory.facts()) == ["9"]
    assert memory.verify().ok


def test_slots_that_leave_memory_are_read_back_rightly(ledger, memory, scope, load, monkeypatch):
    rows = [
        {
            "subject": f"s{n // 3 % 5}",
            "predicate": "p",
            "object": n % 4,
            "exclusive": True,
            "text": f"t{n % 7}",
            "said_at": f"{1950 + n}-01-01",
        }
        for n in range(60)
    ]
    plain = ledger.scope(scope + "-plain")
    load(json.dumps(rows), into=plain)
    monkeypatch.setattr("everwas.ledger.writing.bulk.history._BATCH", 4)
    monkeypatch.setattr("everwas.ledger.writing.writer._FOLDED_WRITES", 2)
    load(json.dumps(rows))
    assert [row[5:] for row in content(memory)] == [row[5:] for row in content(plain)]


def test_a_missing_file_is_named(memory, tmp_path):
    with pytest.raises(InvalidInput, match=r"cannot read .*absent"):
        memory.import_file(tmp_path / "absent")


def test_the_zero_time_of_other_languages_is_no_time_of_recording(memory, tmp_path):
    (tmp_path / "rows").write_text('{"text": "a", "recorded_at": "0001-01-01T00:00:00Z"}')
    with pytest.raises(InvalidInput, match=r"line 1: recorded_at: .* stands for no time"):
        memory.import_file(tmp_path / "rows")
