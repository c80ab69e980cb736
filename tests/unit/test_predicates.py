"""Declared predicates, and how they apply to a new write and to one that was stored before them."""

import pytest
from helpers import day

from everwas import Conflict, InvalidInput
from everwas.ledger.model.commands import Command
from everwas.ledger.model.identity import Identity
from everwas.ledger.model.predicates import Predicate, Vocabulary, check_predicate
from everwas.ledger.store.declarations import Declaration
from everwas.ledger.store.reverts import CommitSet, Revert, runs_of
from everwas.ledger.versioning.respelling import Speller

WORKS_AT, KNOWS = Predicate("WORKS_AT", True, ["employer"]), Predicate("KNOWS", False, ["met"])
VOCABULARY = Vocabulary([WORKS_AT, KNOWS])


def command(predicate, op="remember", subject="Ana", **more):
    return Command(op, "ada", subject=subject, predicate=predicate, object="x", **more)


def speller(declared, reverted=None):
    """`declared` has the predicate of each commit, and `reverted` the commit that each reverts."""
    declarations = [Declaration(seq, day(seq), predicate) for seq, predicate in declared.items()]
    reverts = [Revert(seq, CommitSet(runs_of([gone]))) for seq, gone in (reverted or {}).items()]
    return Speller(declarations, reverts)


def test_case_and_separators_do_not_make_another_spelling():
    for spelling in ("WORKS_AT", "works at", "Works - At", "EMPLOYER"):
        assert VOCABULARY.find(spelling) == WORKS_AT
    assert [VOCABULARY.find(other) for other in ("works", "worksat", None)] == [None] * 3


def test_a_later_declaration_replaces_an_earlier_one_with_its_aliases():
    later = Predicate("works at", False)
    vocabulary = Vocabulary([WORKS_AT, later])
    assert (vocabulary.predicates, vocabulary.find("employer")) == ([later], None)


def test_two_predicates_cannot_share_a_spelling():
    Vocabulary([Predicate("A", True, ["a"]), KNOWS]).refuse_shared_spellings()
    with pytest.raises(Conflict, match="'Met' already stands for 'KNOWS'"):
        Vocabulary([KNOWS, Predicate("SAW", False, ["Met"])]).refuse_shared_spellings()


def test_a_declaration_is_trimmed_and_checked():
    assert check_predicate(" P ", True, ("a", " a", "b"), None) == Predicate("P", True, ["a", "b"])
    with pytest.raises(InvalidInput, match="aliases: expected a list"):
        check_predicate("P", True, "alias", None)
    with pytest.raises(InvalidInput, match="exclusive: expected true or false"):
        check_predicate("P", "yes", [], None)


@pytest.mark.parametrize(
    ("given", "predicate", "exclusive"),
    [
        (command("employer"), "WORKS_AT", True),
        (command("employer", subject=None), "WORKS_AT", False),
        (command("employer", "end"), "WORKS_AT", False),
        (command("met"), "KNOWS", False),
        (command("other", exclusive=True), "other", True),
    ],
)
def test_a_write_takes_the_declared_spelling_and_exclusivity(given, predicate, exclusive):
    applied = VOCABULARY.apply(given, None)
    assert (applied.predicate, applied.exclusive) == (predicate, exclusive)


def test_an_exclusive_write_of_a_predicate_with_many_values_is_refused():
    with pytest.raises(InvalidInput, match="'KNOWS' is declared to have many values"):
        VOCABULARY.apply(command("met", exclusive=True), None)


def test_what_was_said_is_kept_only_if_the_declaration_changed_it():
    for same in (command("WORKS_AT", exclusive=True), command("KNOWS"), command("other")):
        assert VOCABULARY.as_said(same, None) is None
    for predicate in ("employer", "WORKS_AT"):
        kept = VOCABULARY.as_said(command(predicate), None)
        assert kept == {"predicate": predicate, "exclusive": False}


def test_a_write_that_names_a_fact_leaves_open_what_it_inherits():
    given, named = command(None, "supersede", None), Identity("Ana", "WORKS_AT", "Acme")
    assert VOCABULARY.apply(given, named).exclusive
    assert VOCABULARY.as_said(given, named) == {"predicate": None, "exclusive": None}


def test_a_declaration_respells_the_writes_before_it_and_after_it():
    declared = speller({5: WORKS_AT})
    before, after = declared.read("employer", 4), declared.read("employer", 6)
    assert before[:2] == after[:2] == ("WORKS_AT", True)
    assert (before.made_exclusive_by.seq, after.made_exclusive_by) == (5, None)
    assert declared.read("other", 4)[:2] == ("other", False)


def test_a_write_from_before_a_predicate_with_many_values_is_confined_to_its_spelling():
    declared = speller({5: KNOWS})
    before, after = declared.read("met", 4), declared.read("met", 6)
    assert (before.predicate, before.confined_to, before.many_valued) == ("KNOWS", "met", False)
    assert (after.predicate, after.confined_to, after.many_valued) == ("KNOWS", None, True)


def test_a_later_exclusive_declaration_lifts_the_confinement():
    reading = speller({5: KNOWS, 8: Predicate("KNOWS", True)}).read("met", 4)
    assert (reading.predicate, reading.exclusive, reading.confined_to) == ("KNOWS", True, None)


def test_taking_an_alias_away_changes_only_the_writes_that_follow():
    declared = speller({5: WORKS_AT, 8: Predicate("WORKS_AT", True)})
    found = [declared.read("employer", seq).predicate for seq in (4, 6, 9)]
    assert found == ["WORKS_AT", "WORKS_AT", "employer"]


def test_a_reverted_declaration_respells_nothing_until_it_is_brought_back():
    reverted, back = speller({5: WORKS_AT}, {7: 5}), speller({5: WORKS_AT}, {7: 5, 9: 7})
    for seq in (4, 6, 8):
        assert reverted.read("employer", seq)[:2] == ("employer", False)
        assert back.read("employer", seq)[:2] == ("WORKS_AT", True)
    assert reverted.knows("employer") and not reverted.knows("other")
    assert [back.dead_at(seq).has(5) for seq in (7, 8, 9, 10)] == [False, True, True, False]
