"""`related`, and the links that a context follows."""

import json
import random

import pytest
from helpers import day, seeds

from everwas import EverwasWarning, InvalidInput


def link(memory, subject, predicate, object, **more):
    return memory.remember(subject=subject, predicate=predicate, object=object, **more)


def texts(facts):
    return [fact.text for fact in facts]


@pytest.fixture
def team(memory):
    link(memory, "Dana", "OWNS", "Atlas", said_at=day(1))
    link(memory, "Dana", "REPORTS_TO", "Eve", said_at=day(1), exclusive=True)
    link(memory, "Eve", "REPORTS_TO", "Finn", said_at=day(1))
    link(memory, "Gus", "OWNS", "Borealis", said_at=day(1))
    return memory


def test_related_goes_both_ways_nearest_first(team):
    chain = ["Dana OWNS Atlas", "Dana REPORTS_TO Eve", "Eve REPORTS_TO Finn"]
    assert [texts(team.related("Atlas", hops=n)) for n in range(5)] == [chain[:n] for n in range(5)]
    assert texts(team.related("Finn", hops=9, predicate="REPORTS_TO")) == chain[:0:-1]
    assert team.related("Nobody") == []


@pytest.mark.parametrize("bad", [{"name": " "}, {"hops": -1}, {"hops": "2"}, {"limit": 10_001}])
def test_bad_arguments_are_named(team, bad):
    with pytest.raises(InvalidInput, match=f"^{next(iter(bad))}"):
        team.related(**{"name": "Dana"} | bad)


def test_a_context_follows_a_link_on_both_clocks(team):
    link(team, "Dana", "REPORTS_TO", "Hal", said_at=day(5), exclusive=True)

    def bosses(**when):
        shown = team.context("Who is above the owner of Atlas?", max_tokens=400, **when).facts
        return [fact.object for fact in shown if fact.predicate == "REPORTS_TO"]

    assert [bosses(), bosses(as_of=4), bosses(valid_at=day(3))] == [["Hal"], ["Eve"], ["Eve"]]
    assert bosses(depth="basic") == bosses(said_until=day(0)) == []


def test_a_hub_hides_no_link_of_another_kind_and_is_cut_with_a_note(team, tmp_path):
    rows = [{"subject": "Dana", "predicate": "OWNS", "object": f"thing {n}"} for n in range(300)]
    rows += [{"subject": f"fan {n}", "predicate": "KNOWS", "object": "Dana"} for n in range(300)]
    (tmp_path / "rows").write_text(json.dumps(rows))
    team.import_file(tmp_path / "rows")
    with pytest.warns(EverwasWarning, match="more than 20 facts"):
        near = texts(team.related("Atlas", limit=20))
    assert len(near) == 20 and near[0] == "Dana OWNS Atlas" and "Dana REPORTS_TO Eve" in near
    assert len(team.related("Atlas", limit=602)) == 602
    context = team.context("Who is above the owner of Atlas?", max_tokens=400, depth="deep")
    assert "Dana REPORTS_TO Eve" in context and "Dana OWNS Atlas" in context
    assert context.notes[-1] == "only 200 of the facts about 'Dana' were looked at"


def rings(facts, name, hops):
    """The ids at each distance, by the plainest walk."""
    names, found = {name}, []
    for _ in range(hops):
        ring = [f for f in facts if {f.subject, f.object} & names]
        facts = [f for f in facts if f not in ring]
        names |= {end for f in ring for end in (f.subject, f.object)}
        found.append({f.id for f in ring})
    return found


@pytest.mark.parametrize("seed", seeds(range(3)))
def test_related_agrees_with_a_walk_over_facts(ledger, memory, scope, seed):
    rng, names = random.Random(seed), list("abcdefghij")
    for n in range(36):
        done = link(
            memory,
            *(rng.choice(names), rng.choice("PQ"), rng.choice(names)),
            exclusive=rng.random() < 0.3,
            said_at=day(rng.randrange(30)),
        )
        if (chance := rng.random()) < 0.1:
            memory.revert(done.seq)
        elif chance < 0.2 and n < 18:
            memory.erase(done.fact)
        elif chance < 0.3:
            memory.retract(done.fact)
        if n in (18, 27):
            memory = memory.branch(f"b{n}")
    for turn in range(12):
        if turn == 6:
            ledger.replay(scope)
        when = {"as_of": rng.randint(1, memory.head()), "valid_at": day(rng.randrange(10, 40))}
        name, only = rng.choice(names), rng.choice([None, None, "P"])
        found = [fact.id for fact in memory.related(name, hops=3, predicate=only, **when)]
        for ring in rings(memory.facts(predicate=only, **when), name, 3):
            assert set(found[: len(ring)]) == ring
            found = found[len(ring) :]
        assert found == []


def test_related_on_the_command_line(team, cli, scope):
    shown = cli("related", "Atlas", "--hops", "2", "--scope", scope).out
    assert "Eve" in shown and "Finn" not in shown and "2 facts" in shown


def test_links_meet_at_an_alias_and_part_when_it_is_reverted(team):
    link(team, "E. Moss", "LIVES_IN", "Oslo")
    before = team.related("Dana")
    done = team.alias("Eve", ["E. Moss"])
    assert "Oslo" in str(texts(team.related("Dana")))
    assert team.related("E. Moss") == team.related("Eve")
    assert "Oslo" in team.context("Where does the person that Dana reports to live?")
    team.revert(done.seq)
    assert set(team.related("Dana")) == set(before) and "Oslo" not in str(texts(before))
