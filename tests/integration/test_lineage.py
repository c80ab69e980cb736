"""Runs, recorded reads, premises, impact, stale facts and blocks."""

import threading

import psycopg
import pytest
from helpers import day, lives, objects
from model_replies import item

from everwas import Conflict, InvalidInput, Ledger, NotFound
from everwas.ledger.db.connection import Connection

IBAN = {"subject": "Acme", "predicate": "IBAN"}


def texts(facts):
    return sorted(fact.object or fact.text for fact in facts)


def test_each_kind_of_read_is_recorded_once_for_each_scope(ledger, scope, memory):
    bad = memory.remember(**IBAN, object="DE89", metadata={"n": 1}).fact
    other = ledger.scope(scope + "/2").remember("Acme pays late").fact
    agent = ledger.scope(scope, actor="billing", run=scope)
    agent.facts(**IBAN), agent.facts(filters={"n": 1}, limit=5), agent.get(bad.short_id)
    agent.search("Acme", mode="keyword", also=[scope + "/2"])
    agent.context("Acme"), agent.related("Acme"), agent.find("DE89")
    ledger.facts(scope + "/*", run=scope, actor="billing")
    with agent.commit() as tx:
        tx.facts(valid_at=day(1), status="any")
    memory.facts(), agent.log(), agent.blame(bad)

    reads = ledger.reads(scope)
    own = [read for read in reads if read.scope == scope]
    calls = ["facts", "facts", "get", "search", "context", "related", "facts", "facts"]
    assert [read.call for read in own] == calls
    assert {(r.actor, r.branch, r.seq, *r.fact_ids) for r in own} == {
        ("billing", "main", 1, bad.id)
    }
    assert own[0].filters == IBAN | {"status": "active"} and own[0].limit is None
    assert (own[1].limit, own[1].filters["filters"], own[3].query) == (5, {"n": 1}, "Acme")
    assert (own[-1].valid_at, own[-1].inactive) == (day(1), [bad.id])
    assert [read.fact_ids for read in reads if read.scope != scope] == [[other.id]] * 2
    assert ledger.reads(fact=bad) == ledger.reads(scope=scope, by_actor="billing") == own
    assert ledger.reads(fact=bad.short_id, scope=scope, since=own[6].at) == own[6:]
    assert ledger.reads(scope, limit=3) + ledger.reads(scope, after=reads[2]) == reads
    with pytest.raises(InvalidInput, match="not a read's id"):
        ledger.reads(scope, after="nonsense")


def test_recording_is_one_statement_and_does_not_wait_for_a_writer(
    ledger, scope, memory, monkeypatch
):
    memory.remember(**IBAN, object="DE89")
    agent, statements, rows = ledger.scope(scope, run=scope), [], Connection.rows
    memory.context("Acme"), ledger.catch_up(scope)
    monkeypatch.setattr(
        Connection, "rows", lambda *a, **k: (statements.append(a[1]), rows(*a, **k))[1]
    )
    for read in (lambda m: m.facts(**IBAN), lambda m: m.facts(), lambda m: m.context("Acme")):
        counts = []
        for reader in (memory, memory, agent):
            statements.clear(), read(reader), counts.append(len(statements))
        assert counts[2] == counts[1] + 1
    with memory.commit() as tx:
        tx.remember("Held")
        (thread := threading.Thread(target=lambda: agent.facts(**IBAN))).start()
        thread.join(20)
        assert len(ledger.reads(scope)) == 4


@pytest.mark.filterwarnings("ignore::everwas.EverwasWarning")
def test_a_read_of_an_empty_scope_is_recorded_and_creates_none(ledger, scope):
    agent = ledger.scope(scope, run=scope)
    with ledger.scope(scope + "new", run=scope).commit() as tx:
        assert tx.facts() == agent.facts() == []
    assert scope not in [each.name for each in ledger.scopes()]
    late = agent.remember("Was so all along", valid_from=day(1)).fact
    [found] = ledger.recheck(scope)
    assert (found.read.seq, found.wrong, found.missed) == (0, [], [late.id])


def test_erasing_a_fact_erases_the_queries_that_showed_it_and_keeps_the_links(
    ledger, scope, memory
):
    secret, plain = memory.remember("Ana has gout").fact, memory.remember("Bo rows").fact
    agent = ledger.scope(scope, run=scope)
    agent.search("gout", mode="keyword"), agent.search("rows", mode="keyword")
    diet = agent.remember("No beer", derived_from=[secret]).fact
    last = agent.remember("Order tea", derived_from=[diet.short_id]).fact
    memory.erase(secret)
    assert [(r.query, r.erased) for r in ledger.reads(scope)] == [(None, True), ("rows", False)]
    [premise] = memory.blame(diet).premises
    assert (premise.scope, premise.fact_id, premise.fact) == (scope, secret.id, None)
    memory.erase(diet)
    assert memory.impact(plain).exposed == [last] and ledger.recheck(scope) == []


def test_a_premise_must_exist_and_a_fallen_one_gets_a_note(ledger, scope, memory):
    fact, other = memory.remember("Base").fact, ledger.scope(scope + "/2")
    for premises in (["f" * 32], [fact.id], [f"nowhere:{fact.id}"]):
        with pytest.raises(NotFound, match="derived_from: there is no fact"):
            other.remember("Built on air", derived_from=premises)
    for premises in (fact, fact.id, [7], [fact] * 1001):
        with pytest.raises(InvalidInput, match="derived_from"):
            other.remember("Built on air", derived_from=premises)
    assert other.head() == 0
    first = other.remember("Built", derived_from=[fact], key="k")
    assert not first.notes and other.remember("Built", derived_from=[fact], key="k").repeated
    with pytest.raises(Conflict):
        other.remember("Built", key="k")
    memory.retract(fact)
    assert "does not hold" in other.remember("Late", derived_from=[f"{scope}:{fact.id}"]).notes[0]
    with memory.commit() as tx:
        tx.remember("Top", derived_from=[tx.remember("Bottom")])
    assert not tx.result.notes and texts(memory.impact(memory.find("Bottom")).derived) == ["Top"]


def on_premises(result):
    return [note for note in result.notes if "premise" in note]


def test_a_review_and_a_merge_note_a_premise_that_fell_meanwhile(ledger, scope, memory):
    other = ledger.scope(scope + "/2")
    near, far, sound = memory.remember("Near"), other.remember("Far"), memory.remember("Sound")
    premises = [near.fact, far.fact, sound.fact]
    name = memory.proposing().remember("Built", derived_from=premises).proposal
    assert not memory.proposal(name).notes
    memory.revert(near.seq, cascade="derived"), other.retract(far.fact, cascade="derived")
    notes = memory.proposal(name).notes
    [built] = [change.fact_id[:8] for change in memory.proposal(name).changes]
    assert sorted(notes) == sorted(
        f"the premise {each.fact.id[:8]} of fact {built} does not hold any more"
        for each in (near, far)
    )
    assert memory.accept(name, dry_run=True).notes == memory.accept(name).notes == notes
    assert texts(memory.stale()) == ["Built"]


@pytest.mark.parametrize("how", ["new", "said again", "unreverted", "unretracted"])
def test_a_merge_has_no_note_on_a_premise_that_it_brings(memory, how):
    first = memory.remember(**IBAN, object="DE89")
    if how in ("unreverted", "unretracted"):
        gone = memory.revert(first.seq) if how == "unreverted" else memory.retract(first.fact)
        (draft := memory.branch("draft")).revert(gone.seq)
        premise = first.fact
    elif how == "said again":
        premise = (draft := memory.branch("draft")).reconfirm(first.fact).fact
        memory.revert(first.seq)
    else:
        premise = (draft := memory.branch("draft")).remember(**IBAN, object="DE11").fact
    draft.remember("Built", derived_from=[premise])
    assert not on_premises(memory.merge("draft", resolve="latest")) and memory.stale() == []


RESPELLINGS = {
    "declared": lambda main, _: main.declare("account", exclusive=False, aliases=["IBAN"]),
    "aliased": lambda main, _: main.alias("Acme Ltd", ["Acme"]),
    "aliased on the branch": lambda _, draft: draft.alias("Acme Ltd", ["Acme"]),
}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("how", RESPELLINGS)
def test_links_and_reads_follow_a_fact_that_a_merge_respells(ledger, scope, memory, how, nested):
    memory.remember("Start")
    draft = memory.branch("draft")
    inner = draft.branch("inner") if nested else draft
    bad = inner.remember(**IBAN, object="DE89").fact
    inner.remember("Built", derived_from=[bad])
    ledger.scope(scope, branch="inner" if nested else "draft", run=scope).get(bad)
    (other := ledger.scope(scope + "/2", run=scope)).remember("Told")
    ledger.scope(scope + "/2").remember("Built elsewhere", derived_from=[bad])
    if nested:
        draft.alias("DE89 3704", ["DE89"]), draft.merge("inner")
    respelling = RESPELLINGS[how](memory, draft)
    assert not on_premises(memory.merge("draft"))

    def follows():
        [now] = [fact for fact in memory.facts() if fact.subject]
        impact = memory.impact(now)
        assert texts(impact.derived) == ["Built", "Built elsewhere"]
        assert texts(impact.exposed) == ["Told"] and len(impact.reads) == 1
        assert memory.stale() == other.stale() == [] and memory.verify().ok
        assert memory.blame(memory.find("Built")).premises[0].fact.id == now.id
        return now

    assert follows().id != bad.id
    if how != "aliased on the branch":
        memory.revert(respelling.seq)
    memory.retract(follows(), cascade="exposed")
    assert texts(ledger.facts(scope + "*")) == ["Start"]


@pytest.mark.parametrize("erased", [False, True])
def test_former_ids_are_in_backups_and_clones(private, make_database, tmp_path, erased):
    memory = private.ledger.scope("s")
    start, draft = memory.remember("Start").fact, memory.branch("draft")
    bad = draft.remember(**IBAN, object="DE89", derived_from=[start]).fact
    draft.remember("Built", derived_from=[bad])
    RESPELLINGS["declared"](memory, draft), memory.merge("draft")
    if erased:
        memory.erase(bad)
    private.ledger.backup(tmp_path / "backup"), memory.export(tmp_path / "export")
    for call, path in (("load", "backup"), ("clone", "export")):
        with Ledger.open(make_database()) as other:
            getattr(other, call)(tmp_path / path), other.replay()
            there = other.scope("s")
            assert texts(there.impact(start).derived) == ["Built", "DE89"][: 2 - erased]
            assert there.stale() == [] and other.verify().ok


@pytest.mark.parametrize("by", ["its id", "its former id"])
@pytest.mark.parametrize("merged", ["after", "before"])
@pytest.mark.parametrize("how", RESPELLINGS)
def test_erasing_a_merged_fact_takes_it_off_its_branch_and_keeps_links(memory, how, merged, by):
    start, draft = memory.remember("Start").fact, memory.branch("draft")
    bad = draft.remember(**IBAN, object="DE89", derived_from=[start]).fact
    draft.remember("Built", derived_from=[bad])
    if merged == "after":
        RESPELLINGS[how](memory, draft), memory.merge("draft")
    else:
        memory.merge("draft"), RESPELLINGS[how](memory, memory)
    [now] = [fact for fact in memory.facts() if fact.subject]
    memory.erase(now if by == "its id" else bad)
    assert texts(memory.facts()) == texts(draft.facts()) == ["Built", "Start"]
    assert texts(memory.impact(start).derived) == ["Built"] and memory.stale() == []
    assert memory.verify().ok


def test_a_merge_notes_a_premise_that_it_leaves_behind(memory):
    memory.remember("Start")
    base = (draft := memory.branch("draft")).remember("Base")
    draft.remember("Built", derived_from=[base.fact]), draft.revert(base.seq)
    assert len(on_premises(memory.merge("draft"))) == 1


def test_links_are_in_the_export_and_survive_a_renaming(ledger, scope, memory, tmp_path):
    bad, other = memory.remember("Bad").fact, ledger.scope(scope + "/2", run="ticket-881")
    plan = other.remember("Plan", derived_from=[bad]).fact
    other.export(tmp_path)
    written = "".join(page.read_text() for page in tmp_path.rglob("*.md"))
    assert bad.short_id in written and "ticket-881" in written and scope + ":" not in written
    ledger.rename_scope(scope, scope + "x")
    assert ledger.scope(scope + "x").impact(bad.id).derived == [plan]
    assert other.blame(plan).premises[0].fact.scope == scope + "x"


def test_a_fact_is_stale_once_every_write_has_lost_a_premise(ledger, scope, memory):
    home, other = lives(memory, "Leeds").fact, ledger.scope(scope + "/2")
    post = other.remember("Post goes to Leeds", derived_from=[home]).fact
    other.remember("Likes Leeds", derived_from=[home]), other.remember("Likes Leeds")
    assert other.stale() == [] and "stale" not in other.context("Leeds")
    before = other.remember("Unrelated").seq
    lives(memory, "York"), other.remember("Later")
    assert other.stale() == [post] and other.stale(as_of=before) == []
    lines = other.context("Leeds").splitlines()
    assert ["Post goes" in line for line in lines if "stale" in line] == [True]
    memory.revert("HEAD")
    assert other.stale() == []


def test_a_block_refuses_the_claim_until_it_is_reverted(ledger, scope, memory):
    bad = memory.remember(**IBAN, object="DE89").fact
    (draft := memory.branch("draft")).remember(**IBAN, object="DE89", message="Again")
    blocked = memory.retract(bad, block=True)
    good = memory.remember(**IBAN, object="DE11").fact
    for write in (
        lambda: ledger.scope(scope, actor="scraper").remember(**IBAN, object="DE89"),
        lambda: memory.reconfirm(bad),
        lambda: memory.correct(good, object="DE89"),
        lambda: memory.proposing().remember(**IBAN, object="DE89"),
        lambda: memory.merge("draft", resolve="theirs"),
    ):
        with pytest.raises(Conflict, match=f"blocked by .* in #{blocked.seq}"):
            write()
    assert objects(memory.facts()) == ["DE11"] and objects(draft.facts()) == ["DE89"]
    with pytest.raises(InvalidInput, match="range"):
        memory.retract(good, block=True, valid_to=day(1))
    memory.retract(text="Never said", block=True)
    with pytest.raises(Conflict):
        memory.remember("Never said")
    memory.revert(blocked.seq)
    assert memory.remember(**IBAN, object="DE89").fact.status == "active" and memory.verify().ok


@pytest.mark.parametrize("how", ["merge", "accept", "revert", "backdated"])
def test_a_block_says_so_if_its_fact_still_holds(memory, how):
    memory.remember("Start")
    if how == "merge":
        memory.branch("draft").retract(text="Bad", block=True)
    elif how == "accept":
        name = memory.proposing().retract(text="Bad", block=True).proposal
    elif how == "revert":
        lifted = memory.revert(memory.retract(text="Bad", block=True).seq)
    bad = memory.remember("Bad").fact
    done = {
        "merge": lambda: memory.merge("draft"),
        "accept": lambda: memory.proposal(name),
        "revert": lambda: memory.revert(lifted.seq),
        "backdated": lambda: memory.retract(bad, block=True, said_at=day(1)),
    }[how]()
    assert sum(f"{bad.id[:8]} is blocked but still holds" in note for note in done.notes) == 1
    assert memory.get(bad).status == "active"
    assert not memory.retract(bad, block=True).notes and texts(memory.facts()) == ["Start"]


def test_an_echo_is_marked_and_is_not_another_source(ledger, scope, memory):
    memory.remember("Acme banks in Bonn")
    agent = ledger.scope(scope, actor="parrot", run=scope)
    [before] = agent.search("Bonn", mode="keyword")
    assert agent.remember("Acme banks in Bonn").writes[0].echo
    assert memory.search("Bonn", mode="keyword")[0].score == pytest.approx(before.score, rel=1e-3)
    assert not ledger.scope(scope, actor="clerk").remember("Acme banks in Bonn").writes[0].echo
    assert memory.search("Bonn", mode="keyword")[0].score > before.score * 1.001


def test_a_conversation_passes_its_run_and_premises_to_its_facts(url, scope, hosted):
    with Ledger.open(url, extractor="openai:small") as ledger:
        memory, agent = ledger.scope(scope), ledger.scope(scope, run=scope)
        named, shown = memory.remember("Named").fact, memory.remember("Shown").fact
        agent.get(shown)
        hosted.script = [[item("Ana lives in York", "York")]]
        agent.add("Ana lives in York", derived_from=[named])
        agent.add("Kept as said", derived_from=[named], extract="verbatim")
        assert len(memory.impact(named).derived) == 2
        assert memory.impact(shown).exposed == memory.impact(named).derived
        memory.retract(shown, cascade="exposed")
        assert memory.facts() == [named] and memory.verify().ok


def test_spans_follow_the_conventions_and_hold_no_content(ledger, scope, monkeypatch):
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    agent = ledger.scope(scope, run=scope)
    with provider.get_tracer("app").start_as_current_span("turn") as turn:
        fact = agent.remember("A secret").fact
        agent.search("secret", mode="keyword"), agent.update(fact, type="secret"), agent.end(fact)
        with pytest.raises(NotFound):
            agent.find("missing secret")
    *spans, _ = exporter.get_finished_spans()
    names = ["upsert_memory", "search_memory", "update_memory", "delete_memory", "search_memory"]
    assert [span.attributes["gen_ai.operation.name"] for span in spans] == names
    assert spans[1].attributes["gen_ai.memory.record.id"] == fact.id
    assert spans[-1].attributes["error.type"] == "NotFound"
    assert not any("secret" in span.to_json() for span in spans)
    assert ledger.reads(scope)[0].trace_id == f"{turn.get_span_context().trace_id:032x}"
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    agent.search("secret", mode="keyword")
    assert exporter.get_finished_spans()[-1].attributes["gen_ai.memory.query.text"] == "secret"


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM everwas.links",
        *(f"UPDATE everwas.scopes SET has_{k} = false" for k in ("links", "blocks")),
    ],
)
def test_verify_finds_what_would_hide_a_premise_or_a_block(private, damage):
    memory = private.ledger.scope("s")
    memory.retract(
        memory.remember("Top", derived_from=[memory.remember("Base").fact]).fact, block=True
    )
    assert memory.verify().ok
    private.sql.execute(damage)
    assert "missing from the scope's index" in memory.verify().problem


def test_stale_knows_of_another_scope_what_was_known_then(ledger, scope, memory):
    premise, other = memory.remember("premise").fact, ledger.scope(scope + "/2")
    before = other.remember("plan", derived_from=[premise]).recorded_at
    after = memory.retract(premise).recorded_at
    for _ in range(2):  # The scope's own later commits make no difference.
        assert other.stale(as_of=before) == other.stale(as_of=1, valid_at=after) == []
        assert texts(other.stale(as_of=after)) == texts(other.stale(valid_at=before)) == ["plan"]
        assert "stale" not in other.context("plan", as_of=before).text
        assert "stale" in memory.context("plan", as_of=after, also=[scope + "/*"]).text
        other.remember("more")


@pytest.mark.parametrize("after", [0, [], "", "0" * 14 + "-" + "1" * 31, "f" * 60])
def test_a_page_of_reads_starts_only_after_a_read(ledger, after):
    with pytest.raises(InvalidInput, match="after"):
        ledger.reads(after=after)


def test_a_read_in_a_block_is_kept_though_the_application_rolls_back(url, ledger, scope, memory):
    bad, agent = memory.remember("bad").fact, ledger.scope(scope, run=scope)
    with psycopg.connect(url) as connection:
        with agent.commit(within=connection) as tx:
            tx.facts()
        connection.rollback()
    agent.remember("told")
    assert texts(memory.impact(bad).exposed) == ["told"]


@pytest.mark.parametrize("borrowed", [False, True])
def test_a_read_is_recorded_in_the_block_that_creates_its_scope(url, ledger, scope, borrowed):
    agent = ledger.scope(scope, run=scope)
    with psycopg.connect(url) as connection:
        for text in ("bad", "told"):
            with agent.commit(within=connection if borrowed else None) as tx:
                tx.remember(text), tx.facts()
    first, _ = ledger.reads(scope)
    assert texts(agent.impact(*first.fact_ids).exposed) == ["told"]


def test_a_cascade_names_the_conversations_that_are_not_extracted_yet(url, scope, hosted):
    with Ledger.open(url, extractor="openai:small", workers=False) as ledger:
        memory, agent = ledger.scope(scope), ledger.scope(scope + "/2", run=scope)
        bad, other = memory.remember("bad").fact, memory.remember("other").fact
        agent.add("Said before", derived_from=[other], wait=False)
        ledger.scope(scope, run=scope).get(bad)
        agent.add("Ana lives in York", wait=False)
        memory.add("Ana lives in Bath", derived_from=[bad], wait=False)
        [named] = memory.retract(bad, cascade="derived", dry_run=True).notes
        assert "#3" in named and "not extracted yet" in named
        assert ["#2" in note for note in memory.retract(bad, cascade="exposed").notes] == [0, 1]
