"""Aliases in reads, writes, merges and erasures; entities, duplicates and consolidation."""

import re

import pytest
from helpers import day

from everwas import Alias, Conflict, Entity, EverwasWarning, InvalidInput

ROBERT = "Robert Smith"


def triples(memory, **only):
    return sorted((f.subject, f.predicate, f.object) for f in memory.facts(**only))


@pytest.fixture
def bob(memory):
    """Facts under three names, by what they say."""

    def say(subject, predicate, value, n, **more):
        said = {"subject": subject, "predicate": predicate, "object": value, "said_at": day(n)}
        return memory.remember(**said, **more).fact

    return {
        "leeds": say("Bob", "LIVES_IN", "Leeds", 1, exclusive=True),
        "york": say(ROBERT, "LIVES_IN", "York", 2, exclusive=True),
        "tea": say("Bob", "LIKES", "tea", 3, source="Bob said so"),
        "tea again": say(ROBERT, "LIKES", "tea", 4),
        "chess": say("bob", "PLAYS", "chess", 5),
        "knows": say("Ana", "KNOWS", "Bob", 6),
    }


JOINED = [
    ("Ana", "KNOWS", ROBERT),
    (ROBERT, "LIKES", "tea"),
    (ROBERT, "LIVES_IN", "York"),
    (ROBERT, "PLAYS", "chess"),
]


def test_an_alias_makes_one_entity_and_changes_no_past_read(ledger, memory, scope, bob):
    before, seq = triples(memory), memory.head()
    preview = memory.alias(ROBERT, ["Bob", "bob"], dry_run=True)
    assert "Leeds" in preview.notes[0] and memory.head() == seq
    done = memory.alias(ROBERT, ["Bob", "bob"], expect_effect=preview.effect, key="k")
    assert done.aliases == [Alias(ROBERT, ["Bob", "bob"])] and not done.writes
    assert memory.alias(ROBERT, ["Bob", "bob"], key="k").repeated

    assert triples(memory) == JOINED and triples(memory, subject="bob") == JOINED[1:]
    assert triples(memory, object="Bob") == JOINED[:1]
    assert triples(memory, subject="Bob", predicate="LIVES_IN") == [JOINED[2]]
    assert triples(memory, status="any") == sorted([*JOINED, (ROBERT, "LIVES_IN", "Leeds")])
    assert triples(memory, as_of=seq) == before
    assert len(triples(memory, as_of=seq, subject="Bob")) == 2
    for only in ({"subject": "Bob"}, {"object": "bob"}, {"status": "any"}):
        assert ledger.facts(scope + "*", **only) == memory.facts(**only)
    assert memory.entities() == [Entity("Ana", [], 1, 0), Entity(ROBERT, ["Bob", "bob"], 3, 1)]
    assert len(memory.entities(as_of=seq)) == 4

    assert "undoes the alias" in memory.revert(done.seq).notes[0]
    assert triples(memory) == before and memory.verify().ok


def test_a_search_finds_an_entity_by_any_name(memory, bob):
    memory.remember("Bobby owes us a report")
    memory.alias(ROBERT, ["Bob", "Bobby"])
    found = [{hit.fact.text for hit in memory.search(name)} for name in ("Bob", "robert smith")]
    assert found[0] == found[1] >= {"Bobby owes us a report", "Robert Smith LIVES_IN York"}


def test_a_renamed_fact_keeps_the_time_at_which_it_was_said(memory, bob):
    memory.add([{"role": "user", "name": "Bob", "content": "I won at chess"}], said_at=day(7))
    memory.alias(ROBERT, ["Bob", "bob"])
    assert len(memory.search("chess", said_since=day(5), said_until=day(8))) == 2
    assert not memory.search("chess", said_since=day(8)) and memory.verify().ok


def test_writes_under_any_name_displace_each_other_until_it_is_reverted(ledger, memory, scope, bob):
    stale = ledger.scope(scope)
    stale.remember("A text, so that the one statement is tried next")
    done = memory.alias(ROBERT, ["Bob"])
    assert stale.remember("is tall", subject="Bob").fact.subject == ROBERT
    rome = memory.remember(subject="Bob", predicate="LIVES_IN", object="Rome", exclusive=True).fact
    assert triples(memory, predicate="LIVES_IN") == [(ROBERT, "LIVES_IN", "Rome")]
    memory.revert(done.seq)
    homes = [("Bob", "LIVES_IN", "Rome"), (ROBERT, "LIVES_IN", "York")]
    assert triples(memory, predicate="LIVES_IN") == homes
    assert memory.get(rome).subject == "Bob"
    memory.end(rome)
    assert triples(memory, predicate="LIVES_IN") == homes[1:] and memory.verify().ok


def test_ids_from_before_an_alias_keep_working(memory, bob):
    done = memory.alias(ROBERT, ["Bob", "bob"])
    chess = memory.get(bob["chess"].id)
    assert (chess.subject, chess.status) == (ROBERT, "active")
    assert memory.get(bob["chess"], as_of=done.seq - 1) == bob["chess"]
    assert [fact.object for fact in memory.history(bob["leeds"])] == ["Leeds", "York"]
    life = memory.blame(bob["tea"])
    assert life.fact.id == bob["tea again"].id and life[0].source == "Bob said so"

    memory.update(bob["chess"], object="go")
    memory.update(bob["knows"], metadata={"since": 2020})
    memory.end(bob["tea"])
    assert triples(memory) == [JOINED[0], JOINED[2], (ROBERT, "PLAYS", "go")]
    memory.revert(done.seq)
    assert triples(memory) == [
        ("Ana", "KNOWS", "Bob"),
        ("Bob", "LIVES_IN", "Leeds"),
        *JOINED[1:3],
        ("bob", "PLAYS", "go"),
    ]
    assert memory.get(bob["knows"]).metadata == {"since": 2020} and memory.verify().ok


def test_premises_blocks_and_links_follow_an_alias(memory, bob):
    derived = memory.remember("Buy a chess board", derived_from=[bob["chess"]]).fact
    memory.retract(bob["tea"], block=True)
    memory.alias(ROBERT, ["Bob", "bob"])
    assert not memory.stale() and memory.related("bob") == memory.related(ROBERT) != []
    with pytest.raises(Conflict, match="blocked"):
        memory.remember(subject="bob", predicate="LIKES", object="tea")
    memory.retract(memory.facts(predicate="PLAYS")[0], cascade="derived")
    assert memory.get(derived).status == "retracted"


def test_a_later_alias_brings_along_the_earlier_names(memory, bob):
    first = memory.alias("Bob", ["bob"])
    assert "brings along 'bob'" in memory.alias(ROBERT, ["Bob"]).notes[0]
    assert triples(memory) == JOINED
    assert "already" in memory.alias(ROBERT, ["bob"]).notes[0]
    memory.revert(first.seq)
    assert triples(memory) == JOINED


@pytest.mark.parametrize("others", [[], ["Ana"], [""], [7], None, [f"n{n}" for n in range(10_001)]])
def test_an_alias_needs_other_names(memory, others):
    with pytest.raises(InvalidInput, match="others"):
        memory.alias("Ana", others)
    assert memory.head() == 0


def test_an_alias_arrives_by_a_merge_and_reaches_what_came_meanwhile(ledger, memory, scope, bob):
    proposal = ledger.scope(scope, actor="bot").proposing().alias(ROBERT, ["Bob", "bob"]).proposal
    review = memory.proposal(proposal)
    assert review.aliases == [Alias(ROBERT, ["Bob", "bob"])] and not review.conflicts
    memory.remember(subject="bob", predicate="OWNS", object="a boat")
    before = triples(memory)
    with pytest.raises(Conflict):
        memory.accept(proposal, expect_effect=review.effect)
    memory.accept(proposal, expect_effect=memory.proposal(proposal).effect, step="tidy")
    assert triples(memory) == sorted([*JOINED, (ROBERT, "OWNS", "a boat")])
    memory.revert(by_actor="bot")
    assert triples(memory) == before and memory.verify().ok


@pytest.mark.parametrize("way", ["subject", "mentions"])
def test_erasing_another_name_takes_only_what_was_said_of_it(memory, bob, way):
    memory.alias(ROBERT, ["Bob", "bob"])
    memory.remember(subject="Bob", predicate="OWNS", object="a boat")
    memory.remember(subject="Bob", predicate="LIVES_IN", object="York")
    done = memory.erase(**{way: "Bob"})
    left = JOINED if way == "subject" else JOINED[1:3]  # A mention is in any letter case.
    assert triples(memory) == left and not {"Leeds", "a boat"} & {*repr(memory.log()).split("'")}
    assert done.aliases == [ROBERT, "bob"][: len(left) // 2] and ROBERT in done.notes[0]
    assert "Bob" not in {name for entity in memory.entities() for name in entity.aliases}
    memory.revert(memory.remember(subject="Ana", predicate="KNOWS", object="Eve").seq)
    assert triples(memory) == left and memory.verify().ok


@pytest.mark.parametrize("way", ["subject", "mentions"])
def test_erasing_an_entity_s_own_name_leaves_its_other_facts_under_another(memory, bob, way):
    memory.alias(ROBERT, ["Bob", "bob"])
    memory.remember(subject="Bob", predicate="OWNS", object="a boat", source="the harbour's list")
    branch = memory.branch("side")
    done = memory.erase(**{way: ROBERT})
    assert done.aliases == ["Bob", "bob"]
    for each in (memory, branch):
        assert triples(each) == [
            ("Ana", "KNOWS", "Bob"),
            ("Bob", "LIKES", "tea"),
            ("Bob", "OWNS", "a boat"),
            ("Bob", "PLAYS", "chess"),
        ]
        assert each.get(bob["leeds"]).status == "superseded"
        assert Entity("Bob", ["bob"], 3, 1) in each.entities()
    said = repr(memory.commits())
    assert "York" not in said and "the harbour's list" in said
    assert way == "subject" or ROBERT not in said
    assert memory.verify().ok


def test_a_reverted_alias_widens_no_erasure_of_a_fact(memory, bob):
    memory.revert(memory.alias(ROBERT, ["Bob"]).seq)
    memory.erase([bob["tea again"], bob["leeds"]])
    assert triples(memory, predicate="LIKES") == [("Bob", "LIKES", "tea")]
    assert "Leeds" not in repr(memory.commits()) and memory.verify().ok


def test_an_alias_ages_out_with_the_last_of_its_facts(memory, bob, monkeypatch):
    memory.alias(ROBERT, ["Bob", "bob"])
    boat = memory.remember(subject="Bob", predicate="OWNS", object="a boat")
    with monkeypatch.context() as clock:
        clock.setattr("everwas.api.client.erasure.ago", lambda *_: boat.recorded_at)
        memory.erase(older_than="1d")
    assert memory.entities() == [Entity(ROBERT, ["Bob", "bob"], 1, 0)]
    memory.erase(older_than=0.001)
    assert not re.search("Bob|Robert", repr(memory.commits())) and memory.verify().ok


def test_consolidate_files_each_group_of_duplicates_once(memory):
    for text in ("Eve likes tea", "eve likes tea.", "Eve doesn't like tea", "Eve has 2 cats"):
        memory.remember(text)
    memory.remember(subject="Eve", predicate="LIKES", object="tea")
    for name in ("Bob Smith", ROBERT, "robert smith", "Bob Jones"):
        memory.remember(subject=name, predicate="SAID", object=f"hello from {name}")
    head, (names, facts) = memory.head(), memory.duplicates()
    assert (names.kind, names.members) == ("subject", [ROBERT, "robert smith", "Bob Smith"])
    assert (facts.kind, len(facts.members), facts.members[0].predicate) == ("fact", 3, "LIKES")

    with pytest.warns(EverwasWarning, match="1 more group"):
        [alias] = memory.consolidate(limit=1)
    with pytest.warns(EverwasWarning, match="proposed before"):
        [repeats] = memory.consolidate()
    assert memory.head() == head and "nickname" in alias.message
    memory.reject(alias.name)
    memory.accept(repeats.name, expect_effect=repeats.effect)
    assert sum("ikes" in fact.text.lower() for fact in memory.facts()) == 1
    with pytest.warns(EverwasWarning, match="proposed before"):
        assert memory.consolidate() == []
