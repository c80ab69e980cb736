"""What the check of a chain of commits refuses, and how far it says that the chain is sound."""

import pytest
from helpers import day

from everwas import InvalidInput
from everwas.ledger.base.times import FOREVER
from everwas.ledger.format.encoding import CommitHash
from everwas.ledger.format.hash_chain import Chain
from everwas.ledger.format.records import (
    ClaimRecord,
    CommitRecord,
    EventRecord,
    Tombstone,
    WriteRecord,
    seal_content,
)

FACT, SLOT = "f" * 32, "5" * 32
CLAIM = ClaimRecord(FACT, SLOT, *seal_content({"text": "Ana keeps bees"}))
SOURCE = seal_content("She said so")


def log(second_commit=None, second_write=None):
    """Three commits of three records each. The second is changed before it is hashed."""
    records, parent = [], None
    for seq in (1, 2, 3):
        commit = CommitRecord(seq, day(seq), "ada", 1, parent, source=SOURCE.digest)
        write = WriteRecord(seq, 1, "remember", day(seq), SLOT, FACT, CLAIM.digest, "ada")
        event = EventRecord(seq, 1, "asserted", "remember", SLOT, FACT, [(day(seq), FOREVER)], 1)
        if seq == 2:
            commit = commit._replace(**second_commit or {})
            write = write._replace(**second_write or {})
        computed = CommitHash(commit)
        computed.add(write)
        computed.add(event)
        parent = computed.hex()
        records += commit._replace(hash=parent), write, event
    return records


def check(records, content=(CLAIM, SOURCE)):
    return Chain().check([*content, *records])


def test_a_sound_chain_ends_in_the_hash_of_its_last_commit():
    found = check(records := log())
    assert found and (found.commits, found.hash, found.problem) == (3, records[6].hash, None)
    assert check([]) and check([]).commits == 0


def test_a_check_can_go_on_from_a_commit_that_is_known():
    records = log()
    assert Chain(after=records[0]).check([CLAIM, SOURCE, *records[3:]]) == check(records)


@pytest.mark.parametrize("place", range(9))
def test_no_record_can_be_dropped_repeated_moved_or_changed(place):
    records = log()
    before, record, after = records[:place], records[place], records[place + 1 :]
    changed = record._replace(**{"actor": "eve"} if place % 3 < 2 else {"kind": "retracted"})
    for tampered in ([], [record, record], [changed]):
        assert not check([*before, *tampered, *after])
    assert not after or not check([*before, after[0], record, *after[1:]])


def test_a_failure_says_how_much_was_sound_before_it():
    records = log()
    records[4] = records[4]._replace(exclusive=True)
    found = check(records)
    assert (found.commits, found.hash) == (1, records[0].hash)
    assert found.problem == "commit #2 does not match its hash"


def test_a_commit_that_is_hashed_again_breaks_the_link_from_the_next():
    forged = [*log({"actor": "eve"})[:6], *log()[6:]]
    assert check(forged).problem == "commit #3 does not follow from the one before it"


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"seq": 3}, "commit #2 is missing; #3 stands in its place"),
        ({"parent": None}, "commit #2 does not follow"),
        ({"recorded_at": day(0)}, "commit #2 is recorded earlier"),
        ({"format": 99}, "needs a newer everwas"),
        ({"closes": "merged"}, "commit #3 comes after its branch was merged"),
        ({"reverts": [[1, 2]]}, "did not come before it"),
        ({"reverts": [[0, 1]]}, "did not come before it"),
        ({"drops": [[2, 1]]}, "did not come before it"),
        ({"reverts": [1, 1]}, "a shape that everwas never writes"),
    ],
)
def test_a_commit_with_the_right_hash_is_refused_if_it_could_not_have_been_made(change, problem):
    assert problem in check(log(change)).problem


def test_commits_may_share_an_instant_and_revert_the_one_before():
    assert check(log({"recorded_at": day(1), "reverts": [[1, 1]], "drops": [[1, 1]]}))


def test_a_commit_must_state_a_format_that_can_hold_its_writes():
    lapsing = {"lapses": True, "valid_to": day(9)}
    assert "its format cannot hold" in check(log({}, lapsing)).problem
    assert check(log({"format": 2}, lapsing))


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ([SOURCE], "the claim of fact ffffffff is missing"),
        ([CLAIM], f"content {SOURCE.digest[:8]} is missing"),
        ([CLAIM, SOURCE._replace(body='"He said so"')], f"content {SOURCE.digest[:8]} is altered"),
        ([CLAIM._replace(body='{"text":"No"}'), SOURCE], "fact ffffffff is altered"),
        ([CLAIM._replace(slot="6" * 32), SOURCE], "fact ffffffff is altered"),
        ([ClaimRecord(FACT, SLOT, *seal_content({"text": "No"})), SOURCE], "ffffffff is altered"),
        ([Tombstone(FACT), CLAIM._replace(body="{}"), SOURCE], "fact ffffffff is altered"),
    ],
    ids=["no claim", "no source", "source", "claim", "slot", "sealed again", "under a tombstone"],
)
def test_content_that_is_missing_or_altered_is_named(content, problem):
    assert check(log(), content).problem.endswith(problem)


def test_erased_content_leaves_every_hash_as_it_was():
    assert check(log(), [Tombstone(FACT), Tombstone(SOURCE.digest)]) == check(log())


def test_a_reader_gets_no_record_past_the_first_fault():
    records, passed = log({"recorded_at": day(0)}), []
    with pytest.raises(InvalidInput, match="recorded earlier"):
        passed.extend(Chain().passing([CLAIM, SOURCE, *records]))
    assert passed == [CLAIM, SOURCE, *records[:3]]
