"""The lines that a commit's hash covers, and the checks on a line that comes from elsewhere."""

import hashlib
import json
from itertools import combinations

import pytest
from helpers import day

from everwas import InvalidInput
from everwas.ledger.base.canonical_json import canonical
from everwas.ledger.base.times import FOREVER, TICK
from everwas.ledger.format.consistency import validate_records
from everwas.ledger.format.encoding import CommitHash, line, parse_line
from everwas.ledger.format.records import (
    ClaimRecord,
    CommitRecord,
    ContentRecord,
    EventRecord,
    Tombstone,
    WriteRecord,
    digest,
    is_intact,
    references,
    seal_content,
)


def test_the_hashed_bytes_are_those_that_the_format_page_defines():
    chain = CommitHash(CommitRecord(1, day(0), 'Zoë "z"\n', 1, step="s"))
    chain.add(WriteRecord(1, 1, "remember", day(0), "5", "f", "c", "a", exclusive=True))
    chain.add(EventRecord(1, 1, "asserted", "remember", "5", "f", [(day(0), FOREVER)], 1))
    at = "2020-01-01T00:00:00.000000Z"
    lines = [
        f'"actor":"Zoë \\"z\\"\\n","format":1,"record":"commit",'
        f'"recorded_at":"{at}","seq":1,"step":"s"',
        '"actor":"a","claim":"c","exclusive":true,"fact":"f","n":1,"op":"remember",'
        f'"record":"write","said_at":"{at}","seq":1,"slot":"5"',
        '"cause":"remember","fact":"f","kind":"asserted","n":1,"record":"event","seq":1,"slot":"5",'
        f'"spans":[["{at}","infinity"]],"write":1',
    ]
    assert chain.hex() == hashlib.sha256("".join(f"{{{x}}}\n" for x in lines).encode()).hexdigest()


def an_id(number):
    return f"{number:032x}"


def a_digest(number):
    return f"{number:064x}"


# Every field of these has a value of its own, so that a line which drops or swaps one is caught.
FULL = {
    "commit": CommitRecord(
        seq=9, recorded_at=day(1), actor="ada", format=2, parent=a_digest(1), step="step",
        message=a_digest(2), source=a_digest(3), basis=a_digest(4), imported_at=day(2),
        reverts=[[1, 2]], drops=[[3, 4]], merges="side", reverters=["bo"], closes="merged",
        erases=[an_id(1)],
    ),
    "write": WriteRecord(
        seq=9, n=2, op="restate", said_at=day(1), slot=an_id(1), fact=an_id(2), claim=a_digest(1),
        actor="ada", valid_from=day(2), valid_to=day(3), old=an_id(3), old_slot=an_id(4),
        whole_slot=True, exclusive=True, wording=a_digest(2), message=a_digest(3),
        source=a_digest(4), basis=a_digest(5), made_at=day(4), step="step", lapses=True,
        as_said=a_digest(6), confined_to=an_id(5), restates=[1, 1], replaces=[an_id(6), an_id(7)],
        derived_from=[an_id(8), f"{an_id(1)}:{an_id(9)}"], run="run", shown_until=day(1), echo=True,
        blocks=True, former_ids=[an_id(8)],
    ),
    "event": EventRecord(
        seq=9, n=3, kind="superseded", cause="remember", slot=an_id(1), fact=an_id(2),
        spans=[(day(1), day(2)), (day(3), FOREVER)], write=2, by=an_id(3), wording=a_digest(1),
        ending="ended",
    ),
    "claim": ClaimRecord(an_id(1), an_id(2), a_digest(1), an_id(3), '{"text":"Zoë"}'),
    "content": ContentRecord(a_digest(1), an_id(1), '"Zoë"'),
    "erased": Tombstone(an_id(1)),
}  # fmt: skip
# No one write may have `restates` together with `whole_slot` or `blocks`.
VALID = FULL | {"write": FULL["write"]._replace(whole_slot=False, blocks=False)}
COMMIT = CommitRecord(9, day(1), "ada", 1)
WRITE = WriteRecord(9, 1, "remember", day(1), an_id(1), an_id(2), a_digest(1), "ada")
EVENT = EventRecord(9, 1, "asserted", "remember", an_id(1), an_id(2), [(day(1), FOREVER)], 1)


def hashed_fields(record):
    return [name for name in record._fields if name != "hash"]


def changed(value):
    """The smallest change to a value."""
    match value:
        case bool():
            return not value
        case int():
            return value + 1
        case str():
            return value + " "
        case list():
            return value + value[:1]
    return value + TICK


@pytest.mark.parametrize("kind", FULL)
def test_a_line_has_every_field_of_its_record(kind):
    """A new field fails here until `FULL` gives it a value, and so comes under the other tests."""
    assert json.loads(line(FULL[kind])).keys() == {"record", *hashed_fields(FULL[kind])}
    assert json.loads(line(FULL[kind]))["record"] == kind


@pytest.mark.parametrize("kind", ["commit", "write", "event"])
def test_no_field_can_change_without_changing_the_commits_hash(kind):
    def hash_with(record):
        records = FULL | {kind: record}
        computed = CommitHash(records["commit"])
        computed.add(records["write"])
        computed.add(records["event"])
        return computed.hex()

    record = FULL[kind]
    altered = [record._replace(**{n: changed(getattr(record, n))}) for n in hashed_fields(record)]
    optional = [name for name, default in record._field_defaults.items() if default is None]
    altered += [record._replace(**{name: None}) for name in optional]
    assert len(set(map(hash_with, [record, *altered]))) == len(altered) + 1


@pytest.mark.parametrize("kind", ["commit", "write", "event"])
def test_leaving_out_fields_changes_nothing_else_in_a_line(kind):
    record, whole = FULL[kind], json.loads(line(FULL[kind]))
    for names in combinations(record._field_defaults, 2):
        fewer = record._replace(**{name: record._field_defaults[name] for name in names})
        assert json.loads(line(fewer)) == {k: v for k, v in whole.items() if k not in names}


@pytest.mark.parametrize("kind", FULL)
def test_a_line_is_canonical_json_whatever_its_text(kind):
    text = "".join(map(chr, [*range(0x100), 0x2028, 0xFFFF, 0x1F600]))
    texts = {name: text for name, value in FULL[kind]._asdict().items() if isinstance(value, str)}
    for record in (FULL[kind], FULL[kind]._replace(**texts)):
        assert line(record) == canonical(json.loads(line(record))) + "\n"


def test_a_commits_own_hash_is_not_in_its_line():
    assert line(COMMIT._replace(hash=a_digest(1))) == line(COMMIT)


def test_one_pass_gives_the_hash_in_each_format():
    both, second = CommitHash(COMMIT, formats=[2]), CommitHash(COMMIT._replace(format=2))
    assert both.add(WRITE) == second.add(WRITE) == line(WRITE)
    assert both.hex() == both.hex(1) != both.hex(2) == second.hex()


@pytest.mark.parametrize("name", ["lapses", "as_said", "confined_to", "restates"])
def test_a_write_needs_format_2_only_for_a_field_that_came_with_it(name):
    assert (WRITE.format, WRITE._replace(**{name: getattr(FULL["write"], name)}).format) == (1, 2)


@pytest.mark.parametrize("kind", VALID)
def test_a_line_reads_back_as_its_record(kind):
    assert parse_line(line(VALID[kind])) == VALID[kind]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("\n", ""),
        ("\n", "\r\n"),
        ('"n":1', '"n": 1'),
        ('"n":1', '"n":1.0'),
        ('"n":1', '"n":true'),
        ('"n":1', '"n":1,"n":1'),
        ('"n":1', '"n":1,"old":null'),
        ('"n":1', '"lapses":false,"n":1'),
        ('"n":1', '"n":1,"note":"x"'),
        ('"n":1,"op":"remember"', '"op":"remember","n":1'),
        ('"ada"', '"\\u0061da"'),
        (".000000Z", "Z"),
        (".000000Z", ".000000+00:00"),
        ('"remember"', '"forget"'),
    ],
)
def test_any_other_spelling_of_a_line_is_refused(ours, theirs):
    with pytest.raises(InvalidInput, match="not a record in canonical form"):
        parse_line(line(WRITE).replace(ours, theirs))


def test_an_unknown_field_in_a_later_format_asks_for_a_newer_release():
    later = line(COMMIT._replace(format=99)).replace('"record"', '"links":[],"record"')
    with pytest.raises(InvalidInput, match="format 99, which needs a newer everwas"):
        parse_line(later)


@pytest.mark.parametrize(
    ("record", "field", "value"),
    [
        (COMMIT, "seq", 0),
        (COMMIT, "actor", " "),
        (COMMIT, "step", "s" * 501),
        (COMMIT, "parent", an_id(1)),
        (COMMIT, "recorded_at", FOREVER),
        (COMMIT, "reverts", [[1, 2, 3]]),
        (COMMIT, "erases", ["Ana"]),
        (WRITE, "n", 2**31),
        (WRITE, "fact", "F" * 32),
        (WRITE, "valid_from", FOREVER),
        (WRITE, "old", an_id(3)),
        (WRITE._replace(op="correct"), "old", None),
        (WRITE, "old_slot", an_id(3)),
        (WRITE, "whole_slot", True),
        (WRITE, "lapses", True),
        (WRITE, "restates", [1, 1]),
        (WRITE, "replaces", [an_id(3), an_id(4)]),
        (VALID["write"], "restates", [9, 1]),
        (EVENT, "spans", [(day(1), day(1))]),
        (EVENT, "spans", [(day(1), day(3)), (day(2), day(4))]),
        (VALID["content"], "body", "null"),
        (VALID["content"], "body", '{"b":1,"a":2}'),
        (VALID["content"], "body", '"\\u0000"'),
        (VALID["claim"], "body", '{"colour":"red"}'),
        (VALID["claim"], "body", '{"text":""}'),
        (VALID["erased"], "id", "abc"),
    ],
    ids=lambda given: given[:12] if isinstance(given, str) else "",
)
def test_a_field_that_the_ledger_could_not_have_written_is_named(record, field, value):
    with pytest.raises(InvalidInput, match=f"^the {field} of one "):
        parse_line(line(record._replace(**{field: value})))


def test_every_digest_and_fact_that_a_record_names_is_among_its_references():
    """What is not among them is neither verified nor exported."""
    facts, digests = references(FULL["write"])
    assert facts == [an_id(2), an_id(3), an_id(6), an_id(8)]
    assert sorted(digests) == [a_digest(n) for n in range(2, 7)]
    assert references(FULL["commit"]) == ([], [a_digest(2), a_digest(3), a_digest(4)])
    assert references(FULL["event"]) == ([an_id(2), an_id(3)], [a_digest(1)])


def test_a_digest_is_the_hmac_of_rfc_4231():
    expected = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
    assert digest(b"Jefe".hex(), "what do ya want for nothing?") == expected


def test_equal_content_gets_unequal_digests_and_any_change_shows():
    one, other = seal_content({"b": 1, "a": "é"}), seal_content({"a": "é", "b": 1})
    assert one.body == other.body == '{"a":"é","b":1}' and one.digest != other.digest
    assert is_intact(one)
    for change in ({"body": "{}"}, {"salt": other.salt}, {"salt": "not hex"}):
        assert not is_intact(one._replace(**change))


@pytest.mark.parametrize(
    ("write", "event", "fault"),
    [
        ({"n": 2}, {}, "number"),
        ({}, {"n": 2}, "number"),
        ({}, {"write": 2}, "number"),
        ({}, {"slot": an_id(9)}, "slot"),
        ({"old": an_id(2), "old_slot": an_id(9)}, {}, "old_slot"),
        ({"wording": a_digest(7)}, {}, "wording"),
        ({"as_said": a_digest(7)}, {}, "as_said"),
        ({"message": a_digest(8)}, {}, "message"),
    ],
)
def test_records_that_do_not_fit_together_are_refused(write, event, fault):
    before = [
        ClaimRecord(WRITE.fact, WRITE.slot, WRITE.claim, an_id(3), '{"text":"a"}'),
        ContentRecord(a_digest(7), an_id(3), '"a message"'),
        ContentRecord(a_digest(8), an_id(3), '{"text":"a wording"}'),
        COMMIT,
    ]
    sound = [*before, WRITE._replace(message=a_digest(7), wording=a_digest(8)), EVENT]
    assert list(validate_records(sound)) == sound
    with pytest.raises(InvalidInput, match=f"commit #9 has a {fault} that does not fit"):
        list(validate_records([*before, WRITE._replace(**write), EVENT._replace(**event)]))
