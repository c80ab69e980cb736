"""A call that does less than its caller may expect says so, and an ordinary one says nothing."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest
from helpers import day, days, lives, objects

from everwas import Conflict, EverwasWarning, InvalidInput, Ledger


def only_note(receipt):
    [note] = receipt.notes
    return note


def test_ordinary_writes_have_no_notes(memory):
    first = lives(memory, "Bern", type="profile_fact")
    done = [first, lives(memory, "Bern"), memory.reconfirm(first.fact), lives(memory, "Oslo")]
    done.append(memory.supersede(done[-1].fact, object="Rome"))
    done.append(memory.correct(done[-1].fact, object="Roma"))
    done += [memory.end(done[-1].fact), memory.retract(first.fact), memory.revert("HEAD")]
    done += [memory.remember("A text", ttl="1h"), memory.remember(subject="Bo", object=1)]
    assert [receipt.notes for receipt in done] == [[]] * len(done)


def test_dates_that_do_not_shorten_a_fact(memory):
    lives(memory, "Bern", 1)
    assert "use end" in only_note(lives(memory, "Bern", 2, stop=5))
    assert "use end" in only_note(lives(memory, "Bern", 2, ttl="1d"))
    assert "retract the earlier range" in only_note(lives(memory, "Bern", 3, start=2))
    lives(memory, "Oslo", 4, stop=30)
    assert "valid_to='forever'" in only_note(lives(memory, "Oslo", 5))


@pytest.mark.parametrize("given", [{}, {"subject": "Ana"}, {"predicate": "IS"}])
def test_exclusive_without_a_slot(memory, given):
    memory.remember("first", **given)
    assert "displaced nothing" in only_note(memory.remember("second", exclusive=True, **given))
    with memory.commit() as tx:
        tx.remember("third", exclusive=True, **given)
    assert "displaced nothing" in only_note(tx.result)


def test_replacing_a_fact_that_no_longer_holds_names_its_successor(memory):
    first = memory.remember("Works at Acme").fact
    last = memory.supersede(memory.supersede(first, "Works at Beta").fact, "Works at Core").fact
    note = only_note(memory.supersede(first, "Works at Dyno"))
    assert last.short_id in note and "Works at Core" in note and "both hold" in note

    bern, oslo = lives(memory, "Bern").fact, lives(memory, "Oslo").fact
    note = only_note(memory.supersede(bern, object="Rome"))
    assert oslo.short_id in note and "displaced" in note
    memory.retract(bern)
    assert "gained none" in only_note(memory.correct(bern, object="Basel"))


def test_what_a_replacement_does_not_take_along(memory):
    old = memory.remember("Alergic", type="profile_fact", metadata={"pinned": True}).fact
    new = memory.correct(old, "Allergic")
    assert "type or metadata" in only_note(new)
    assert "object" in only_note(memory.correct(lives(memory, "Bern").fact, "She lives in Bern"))
    typed = memory.correct(new.fact, type="profile_fact").fact
    assert memory.correct(typed, "Allergic to nuts", type="profile_fact").notes == []


def test_a_write_that_changes_nothing(memory):
    lives(memory, "Bern", 1)
    slot = {"subject": "Ana", "predicate": "LIVES_IN"}
    assert "changed nothing" in only_note(memory.end(**slot, object="Basel"))
    memory.retract(**slot)
    assert "nothing in that slot" in only_note(memory.end(**slot))
    assert "said later" in only_note(lives(memory, "Oslo", 2))
    assert "changes nothing" in only_note(memory.restore("HEAD"))
    memory.revert(1)
    assert "reverted already" in only_note(memory.revert(1))


@pytest.mark.parametrize("spelling", ["Garden Plan", "garden_plan", "GARDENPLAN", "garden - plan"])
def test_a_new_subject_that_is_nearly_a_known_one(ledger, scope, memory, spelling):
    memory.remember(subject="garden-plan", predicate="STATUS", object="draft")
    assert "'garden-plan'" in only_note(memory.remember("It is final", subject=spelling))
    assert memory.remember(subject=spelling, predicate="OWNER", object="Bo").notes == []
    assert "'OWNER'" in only_note(memory.remember(subject=spelling, predicate="owner", object="Cy"))
    with ledger.scope(scope + " in one commit").commit() as tx:
        for subject in ("garden-plan", spelling, spelling):
            tx.remember(subject=subject, object=len(tx.facts()))
    assert "'garden-plan'" in only_note(tx.result)


@pytest.mark.parametrize("exclusive", [False, True])
def test_a_lifetime_from_the_type_limits_only_the_new_fact(memory, exclusive):
    slot = {"subject": "Ana", "predicate": "WORKS_ON"}
    old = memory.remember(**slot, object="Alder", said_at=day(0)).fact
    new = {"object": "Birch", "type": "task_state", "said_at": day(10)}
    done = (
        memory.remember(**slot, **new, exclusive=True)
        if exclusive
        else memory.supersede(old, **new)
    )
    assert days(done.fact.periods) == [(10, 40)] and "will not come back" in only_note(done)
    statuses = {fact.object: fact.status for fact in memory.facts(status="any")}
    assert statuses == {"Alder": "superseded", "Birch": "expired"}
    memory.retract(done.fact)
    assert days(memory.facts()[0].periods) == [(0, None)] and memory.verify().ok


def test_a_receipts_periods_are_a_plain_list(memory):
    for said, city in enumerate(["Bern", "Oslo"] * 3):
        done = lives(memory, city, said)
    assert type(done.fact.periods) is list
    assert days(done.fact.periods) == [(1, 2), (3, 4), (5, None)]


@pytest.mark.parametrize("label", ["HEAD", "HEAD~1", "#1", "main"])
def test_no_step_takes_a_built_in_point_away(memory, label):
    for city in ("Bern", "Oslo"):
        lives(memory, city)
    assert f"step:{label}" in only_note(lives(memory, "Rome", step=label))
    lives(memory, "Nice")
    built_in = {"HEAD": "Nice", "main": "Nice", "HEAD~1": "Rome", "#1": "Bern"}
    assert objects(memory.facts(as_of=label)) == [built_in[label]]
    assert objects(memory.facts(as_of=f"step:{label}")) == ["Rome"]


def test_a_step_called_vocabulary_is_not_reverted_with_the_declarations(ledger, scope, memory):
    memory.declare("LIVES_IN", exclusive=True)
    assert "by its number" in only_note(memory.remember("A word", step="vocabulary"))
    with pytest.raises(InvalidInput, match="both declarations"):
        memory.revert("vocabulary")
    assert len(memory.predicates()) == len(memory.facts()) == 1


def test_a_declaration_says_which_values_gave_way(memory):
    for predicate, name in (("boss", "Dana"), ("manager", "Eve"), ("reports_to", "Finn")):
        memory.remember(subject="Ana", predicate=predicate, object=name)
    declared = {"exclusive": True, "aliases": ["boss", "manager"]}
    note = only_note(memory.declare("REPORTS_TO", **declared, dry_run=True))
    assert "Dana" in note and "Eve" in note and len(memory.facts()) == 3
    done = memory.declare("REPORTS_TO", **declared)
    assert objects(memory.facts()) == ["Finn"]
    assert "undoes the declaration" in only_note(memory.revert(done.seq))
    assert [fact.predicate for fact in memory.facts()] == ["boss", "manager", "reports_to"]


def test_aliases_have_a_limit(memory):
    for aliases in ([str(n) for n in range(10_001)], ["a" * 600_000, "b" * 600_000]):
        with pytest.raises(InvalidInput, match=r"aliases: .* the limit is"):
            memory.declare("P", exclusive=True, aliases=aliases)


@pytest.mark.parametrize("name", ["nobody", "customer/*"])
@pytest.mark.parametrize("read", ["facts", "log", "commits", "diff", "steps", "tags", "proposals"])
def test_a_read_of_a_scope_that_does_not_exist_warns_its_caller(ledger, name, read):
    with pytest.warns(EverwasWarning, match="there is no scope") as caught:
        assert not getattr(ledger.scope(name), read)()
    assert caught[0].filename == __file__
    assert ("not a pattern" in str(caught[0].message)) == ("*" in name)


@pytest.mark.parametrize(
    "where", [{"n": {"gte": 3}}, {"n": {"$in": [5]}}, {"OR": [{"n": 5}]}, {"a.b": 1}, {"n": "*"}]
)
def test_a_where_that_looks_like_a_filter_warns_if_it_matches_nothing(memory, where):
    memory.remember("likes figs", metadata={"n": 5, "a": {"b": 1}})
    with pytest.warns(EverwasWarning, match="contains the JSON given"):
        assert memory.facts(where=where) == []
    memory.remember("literally", metadata=where)
    assert len(memory.facts(where=where)) == 1 and memory.facts(where={"n": 6}) == []


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Auckland"])
def test_a_bare_date_as_until_is_the_whole_day(url, scope, tmp_path, zone):
    times = ["2024-03-01T00:00:00", "2024-03-01T23:59:59.999999", "2024-03-02T00:00:00"]
    rows = [{"text": at, "recorded_at": at} for at in times]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    with Ledger.open(url, timezone=zone) as ledger:
        memory = ledger.scope(scope)
        memory.import_file(tmp_path / "rows.json")
        for until in ("2024-03-01", "1 March 2024", "20240301", date(2024, 3, 1)):
            assert len(memory.commits(since=until, until=until)) == 2
        assert len(memory.commits(until="2024-03")) == 3
        assert len(memory.commits(until="2024-03-01 00:00")) == 1
        assert memory.revert(until="2024-03-01").reverts == [1, 2]


def test_a_repeat_says_that_its_commit_no_longer_counts(memory):
    memory.revert(lives(memory, "Bern", key="k").seq)
    assert "has been reverted" in only_note(lives(memory, "Bern", key="k"))
    memory.reject(lives(memory.proposing(), "Oslo", key="p").proposal)
    assert "discarded" in only_note(lives(memory.proposing(), "Oslo", key="p"))


@pytest.mark.parametrize("dropped", ["by the merge", "on the branch", "in part"])
def test_the_key_of_a_write_that_a_merge_left_out_is_no_repeat(memory, dropped):
    def send(to):
        with to.commit(key="k") as tx:
            lives(tx, "Oslo")
            tx.remember("Lunch is at noon") if dropped == "in part" else None

    lives(memory, "Bern")
    side = memory.branch("side")
    send(side), side.remember("Carried whole", key="whole")
    side.revert(2) if dropped == "on the branch" else lives(memory, "Rome")
    memory.merge("side", resolve="ours")
    with pytest.raises(Conflict, match="left out"):
        send(memory)
    assert memory.remember("Carried whole", key="whole").repeated


def test_reading_the_recent_past_of_no_scope_leaves_no_name(private):
    moment = datetime.now(UTC) - timedelta(milliseconds=1)
    memory = private.ledger.scope("ana@example.org")
    assert memory.facts(as_of=moment) == []
    assert private.sql.execute("SELECT name FROM everwas.scopes").fetchall() == []
    private.sql.execute(
        "CREATE OR REPLACE FUNCTION everwas.clock() RETURNS timestamptz LANGUAGE sql "
        "AS $$ SELECT clock_timestamp() - interval '1 hour' $$"
    )
    assert memory.remember("Stamped later, though the clock has stepped back").recorded_at > moment


def test_the_command_line_shows_notes(cli, scope):
    cli("remember", "first", "--scope", scope)
    assert "Note: exclusive needs" in cli("remember", "next", "--exclusive", "--scope", scope).out
    assert "no operators" in cli("facts", "--where", '{"n": {"gt": 1}}', "--scope", scope).err


def test_a_merge_names_the_facts_that_a_later_declaration_displaces(memory):
    memory.remember("Start")
    side = memory.branch("side")
    lives(side, "Bern", exclusive=False)
    side.end(lives(side, "Oslo", exclusive=False).fact)
    memory.declare("LIVES_IN", exclusive=True)
    assert "Bern" in only_note(memory.merge("side", dry_run=True))
    assert "declared exclusive" in only_note(memory.merge("side"))
    assert memory.facts(subject="Ana") == []


def test_bringing_a_declaration_back_names_the_facts_that_it_displaces(memory):
    memory.declare("LIVES_IN", exclusive=True)
    undone = memory.revert(1)
    for city in ("Bern", "Oslo"):
        lives(memory, city, exclusive=False)
    notes = memory.revert(undone.seq).notes
    assert any("gave way" in note and "Bern" in note for note in notes)
    assert objects(memory.facts()) == ["Oslo"]


def test_a_repeated_proposal_says_what_became_of_it(memory):
    lives(memory, "Bern")
    proposer = memory.proposing()
    dropped, undone = lives(proposer, "Oslo", key="a"), proposer.remember("Tea", key="b")
    lives(memory, "Rome")
    memory.accept(dropped.proposal, resolve="ours")
    assert "left out" in only_note(lives(proposer, "Oslo", key="a"))
    accepted = memory.accept(undone.proposal)
    assert proposer.remember("Tea", key="b").notes == []
    memory.revert(accepted.seq)
    assert "reverted" in only_note(proposer.remember("Tea", key="b"))


def test_a_lifetime_brings_nothing_back_under_a_later_declaration(memory):
    lives(memory, "Bern", exclusive=False)
    lives(memory, "Oslo", exclusive=False, type="temp_state")
    memory.declare("LIVES_IN", exclusive=True)
    assert memory.facts(valid_at=day(20_000)) == []


def test_an_erasures_key_is_for_the_facts_that_it_named(memory):
    memory.erase(memory.remember("First").fact, key="k")
    with pytest.raises(Conflict, match="other content"):
        memory.erase(memory.remember("Second").fact, key="k")
