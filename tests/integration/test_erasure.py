"""A marker is said in every way there is, erased, and then looked for everywhere."""

import json
import threading

import pytest
from helpers import day, git, lives, objects, timeline, wait_for
from hosted import bag_of_words
from remains import git_objects, pg_dump

from everwas import (
    Conflict,
    Embedder,
    InvalidInput,
    Ledger,
    NotFound,
    Unfinished,
    verify_export,
)

MARKER = "Zqxmarker"
WORDS = Embedder("words", bag_of_words)


@pytest.fixture
def ledger(private, hosted):
    with Ledger.open(private.url, extractor="small", embedder=WORDS) as opened:
        yield opened


def has_marker(text):
    return MARKER.lower() in text.lower()


def item(quote, value, subject="Ana"):
    claim = {"subject": subject, "predicate": "VISITED", "object": value}
    return {"op": "new", "quote": quote, "type": "profile_fact", "confidence": 0.9} | claim


def say_it_every_way(memory, hosted):
    lives(memory, "Bern", 1, source="kept source")
    lives(memory, f"{MARKER}ville", 5, key=f"key {MARKER}")
    memory.remember(f"a text with {MARKER.upper()}", type="note", source="tells of it")
    memory.remember("metadata", metadata={f"k{MARKER}": [1]})
    worded = memory.remember(f"once {MARKER}", subject="Bo", predicate="IS", object=1).fact
    memory.correct(worded, "reworded", object=1)
    memory.remember(subject=MARKER, predicate="IS", object=2, type=MARKER)
    memory.end(subject=MARKER, predicate="IS")
    memory.remember("only its source", source={"deep": [f"x{MARKER}x"]})
    memory.remember("only its message", message=MARKER)
    memory.declare("KNOWS", exclusive=False, description=MARKER)
    memory.add([{"role": "user", "name": MARKER, "content": "hello"}], extract="verbatim")
    hosted.script = [[item("Ana saw Linz", "Linz"), item(f"and {MARKER}", MARKER)]]
    memory.add(f"Ana saw Linz and {MARKER}", message="a call")
    memory.add(f"Ana will see {MARKER}", wait=False)
    memory.tag("before")
    memory.branch("open", 2).remember(f"open {MARKER}")
    memory.branch("merged").remember(f"merged {MARKER}")
    memory.merge("merged")
    memory.branch("dropped").remember(f"dropped {MARKER}")
    memory.discard("dropped")
    memory.proposing().remember(f"proposed {MARKER}")
    memory.revert(3)


def test_a_marker_is_gone_from_everywhere(private, ledger, hosted, tmp_path):
    memory = ledger.scope("s", actor="agent")
    say_it_every_way(memory, hosted)
    for branch in ("main", "open", "dropped"):
        ledger.scope("s", branch=branch).search(MARKER)
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "mirror.git")
    memory.set_mirror(f"file://{tmp_path}/mirror.git")
    memory.export(tmp_path / "earlier")
    (tmp_path / "earlier/NOTES").write_text("a person's own")
    git(tmp_path / "earlier", "add", ".")
    git(tmp_path / "earlier", "commit", "-qm", "Notes")
    assert has_marker(git_objects(tmp_path / "mirror.git")) and has_marker(pg_dump(private.url))

    officer, head = ledger.scope("s", actor="officer"), memory.head()
    planned = officer.erase(mentions=MARKER, dry_run=True)
    assert memory.head() == head and f"{MARKER}ville" in [c.object for c in planned.preview]
    done = officer.erase(mentions=MARKER, message="request 7")
    assert (done.facts, done.texts, done.commits) == (planned.facts, planned.texts, planned.commits)
    assert (len(done.facts), done.extractions, done.keys, done.seq) == (11, 1, 1, head + 1)
    assert not has_marker(repr(done)) and "WAL" in " ".join(done.not_reached)

    [last] = memory.commits(last=1)
    assert (last.actor, last.message, last.hash) == ("officer", "request 7", done.hash)
    assert set(done.facts) <= set(last.erases)
    left = {"Ana LIVES_IN Bern", "only its source", "only its message", "Ana VISITED Linz"}
    for again in range(2):
        assert not has_marker(pg_dump(private.url))
        assert not has_marker(git_objects(tmp_path / "mirror.git"))
        assert memory.verify().ok
        assert {f.text for f in memory.facts(status="any", as_of="before")} == left
        assert not has_marker(repr([memory.log(), memory.diff(), memory.proposals()]))
        assert not memory.search(MARKER, mode="keyword")
        assert memory.search("saw Linz")[0].fact.object == "Linz"
        if not again:
            ledger.catch_up()
            ledger.replay()
    assert memory.blame(memory.find("Bern"))[0].source == "kept source"

    for name in ("earlier", "fresh"):
        assert memory.export(tmp_path / name).notes == []
        assert not has_marker(git_objects(tmp_path / name))
        assert verify_export(tmp_path / name).ok
        git(tmp_path / name, "fsck", "--strict")
    assert (tmp_path / "earlier/NOTES").read_text() == "a person's own"
    assert git(tmp_path / "earlier", "rev-parse", "main~") == git(
        tmp_path / "fresh", "rev-parse", "main"
    )
    assert ledger.clone(tmp_path / "mirror.git", scope="copy").head == done.seq
    assert ledger.scope("copy").verify().hash == done.hash


def test_one_of_two_users_and_251_facts(ledger):
    one, other = ledger.scope("one"), ledger.scope("other")
    for memory in (one, other):
        memory.remember("I like tea", subject="Ana", source="I like tea")
    one.remember("I like tea", subject="Bo", source="I like tea")
    with one.commit() as tx:
        for n in range(250):
            tx.remember(subject="Ana", predicate="HAS", object=n)
    ledger.catch_up()
    assert len(one.erase(subject="Ana").facts) == 251
    ledger.replay()
    assert [f.subject for f in one.facts(status="any")] == ["Bo"]
    for memory in (one, other):
        [hit] = memory.search("tea")
        assert memory.blame(hit.fact)[0].source == "I like tea" and memory.verify().ok


def test_an_erased_fact_folds_on_unseen_and_is_new_if_said_again(memory):
    lives(memory, "Bern", 1)
    oslo = lives(memory, "Oslo", 5, text="In Oslo", source="moved", key="k")
    side = memory.branch("side")
    side.reconfirm(oslo.fact, said_at=day(6))
    done = side.erase(oslo.fact.short_id)
    assert done.facts == [oslo.fact.id] and done.commits == {"main": [2], "side": [3]}
    assert timeline(memory) == timeline(side) == {"Bern": [(1, 5)]}
    first = memory.log(1, 2)[0]
    assert (first.fact.text, first.fact.erased, first.source) == ("[erased]", True, "[erased]")
    assert [change.fact.object for change in memory.diff(1).changes] == ["Bern"]
    with pytest.raises(NotFound, match="has been erased"):
        memory.blame(oslo.fact)
    with pytest.raises(Conflict, match="has been erased"):
        lives(memory, "Oslo", 5, text="In Oslo", source="moved", key="k")
    with pytest.raises(InvalidInput, match="nothing undoes"):
        memory.revert(done.seq)
    memory.merge("side")
    memory.restore(2)
    assert timeline(memory) == {"Bern": [(1, 5)]}
    memory.revert(2)
    assert timeline(memory) == {"Bern": [(1, None)]}
    again = lives(memory, "Oslo", 9).fact
    assert again.id != oslo.fact.id and again.text == "Ana LIVES_IN Oslo"
    assert memory.verify().ok


def test_old_sources_go_and_their_facts_stay(ledger, hosted, tmp_path):
    rows = [
        {"recorded_at": "2020-01-01", "text": "old", "source": MARKER, "message": "why"},
        {"text": "new", "source": "recent"},
    ]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    (memory := ledger.scope("s")).import_file(tmp_path / "rows.json")
    memory.search("old")
    done = memory.erase(sources_older_than="90d")
    assert (done.facts, done.texts) == ([], 1)
    said = [(e.fact.text, e.source, e.message) for e in memory.log()]
    assert said == [("old", "[erased]", "why"), ("new", "recent", None)]
    assert memory.erase(sources_older_than="90d").seq is None and memory.verify().ok
    with pytest.raises(InvalidInput, match="has been erased"):
        memory.extract(1)


def test_a_whole_scope(private, ledger, hosted):
    say_it_every_way(memory := ledger.scope("s"), hosted)
    ledger.catch_up()
    memory.erase(everything=True)
    for table in ("claims", "contents", "requests", "postings", "confirmations", "vectors"):
        assert private.sql.execute(f"SELECT count(*) FROM everwas.{table}").fetchone() == (0,)
    assert (memory.facts(status="any"), memory.predicates(), memory.search("Bern")) == ([], [], [])
    lives(memory, "Bern")
    ledger.catch_up()
    assert objects(hit.fact for hit in memory.search("Bern")) == ["Bern"] and memory.verify().ok


@pytest.mark.parametrize("how", ["mentions", "subject", "fact", "background"])
def test_an_extraction_in_flight_brings_nothing_back(private, ledger, hosted, how):
    memory = ledger.scope("s")
    fact = memory.remember(subject="Ana", predicate="VISITED", object=MARKER).fact
    text = "Bo saw Linz" if how == "background" else f"Ana saw {MARKER}"
    hosted.script = [[item(f"saw {MARKER}", MARKER)], [item("saw Linz", "Linz", "Bo")]]
    hosted.gate.clear()
    results = []
    adding = threading.Thread(target=lambda: results.append(memory.add(text)))
    adding.start()
    wait_for(hosted.questions)
    memory.erase(
        **{"mentions": {"mentions": MARKER}, "subject": {"subject": "Ana"}}.get(how, {"fact": fact})
    )
    hosted.gate.set()
    adding.join()
    ledger.catch_up()
    assert results[0].extraction.state == ("done" if how == "background" else "erased")
    assert objects(memory.facts()) == ["Linz"] * (how == "background")
    assert not has_marker(pg_dump(private.url))


def test_an_embedding_in_flight_is_not_stored(private):
    def embed(texts):
        if has_marker(" ".join(texts)):
            private.ledger.scope("s").erase(mentions=MARKER)
        return bag_of_words(texts)

    with Ledger.open(private.url, embedder=Embedder("slow", embed)) as ledger:
        for text in (MARKER, "kept"):
            ledger.scope("s").remember(text)
        ledger.catch_up()
        assert private.sql.execute("SELECT doc FROM everwas.vectors").fetchall() == [(2,)]
        assert ledger.verify().ok


def test_pulls_apply_erasures_and_never_undo_them(private, make_database, tmp_path):
    hub, memory, url = tmp_path / "hub.git", private.ledger.scope("s"), make_database()
    git(tmp_path, "init", "-q", "--bare", "-b", "main", hub)
    fact = lives(memory, MARKER, 1).fact
    memory.push(hub)
    memory.export(tmp_path / "stale")
    with Ledger.open(url) as other:
        other.clone(hub)
        (laptop := other.scope("s")).correct(fact, f"{MARKER} again", object=MARKER, source=MARKER)
        laptop.search(MARKER)
        laptop.push(hub)

        memory.erase(fact)
        memory.pull(tmp_path / "stale")
        [aside] = memory.pull(hub).diverged
        assert not has_marker(pg_dump(private.url)) and memory.verify().ok
        memory.merge(aside)
        lives(memory, "Bern", 3)
        memory.push(hub)
        assert not has_marker(git_objects(hub))

        with pytest.raises(Conflict, match="pull first"):
            laptop.push(hub)
        assert laptop.pull(hub).erased == 3
        assert not has_marker(pg_dump(url))
        assert laptop.verify().hash == memory.verify().hash and laptop.verify().ok


def test_an_export_of_the_past_lacks_it_too_and_can_be_cloned(ledger, tmp_path):
    lives(memory := ledger.scope("s"), MARKER, 1, source=MARKER)
    past = lives(memory, "Bern", 5)
    memory.erase(mentions=MARKER)
    memory.export(tmp_path, as_of=past.seq)
    found = verify_export(tmp_path)
    assert (
        found.ok and "2 texts left out" in found.notes[0] and not has_marker(git_objects(tmp_path))
    )
    ledger.clone(tmp_path, scope="copy")
    found = ledger.scope("copy").verify()
    assert (found.ok, found.hash) == (True, past.hash)


def test_what_a_mirror_keeps_is_never_passed_over(memory, tmp_path):
    memory.remember(MARKER)
    memory.remember(f"other {MARKER}", subject="Bo")
    memory.set_mirror(tmp_path / "mirror")
    git(tmp_path / "mirror", "branch", "mine")
    assert "refs/heads/mine is from before" in memory.erase(subject="Bo").not_reached[0]
    git(tmp_path / "mirror", "branch", "-D", "mine")
    (tmp_path / "mirror/index.md").write_text("in the way")
    with pytest.raises(Unfinished, match="its mirror is not") as raised:
        memory.erase(mentions=MARKER)
    assert len(raised.value.report.facts) == 1 and not memory.facts()
    git(tmp_path / "mirror", "checkout", ".")
    memory.erase(mentions=MARKER)
    assert not has_marker(git_objects(tmp_path / "mirror"))


def test_what_is_not_clear_is_refused(ledger, memory):
    with pytest.raises(NotFound, match="no scope"):
        memory.erase(everything=True)
    memory.remember("Ana is here", step="Ana's call")
    for arguments in [
        {},
        {"subject": "Ana", "mentions": "Ana"},
        {"mentions": " "},
        {"everything": "no"},
        {"mentions": "Ana", "message": "ana asked"},
    ]:
        with pytest.raises(InvalidInput):
            memory.erase(**arguments)
    with pytest.raises(InvalidInput, match="only proposes"):
        memory.proposing().erase(everything=True)
    assert memory.erase(mentions="text").seq is None and len(memory.facts()) == 1
    assert "some step" in memory.erase(mentions="ANA").not_reached[0]


def test_on_the_command_line(cli, scope):
    cli("remember", f"about {MARKER}", "--scope", scope)
    shown = cli("erase", "--scope", scope, "--mentions", MARKER, "--dry-run").out
    assert MARKER in shown and "Would erase 1 fact" in shown
    shown = cli("erase", "--scope", scope, "--mentions", MARKER, "--actor", "officer").out
    assert "#2 by officer" in shown and "backups" in shown
    shown += cli("log", "--scope", scope).out
    assert "erases 1 fact" in shown and "[erased]" in shown and MARKER not in shown


def test_a_short_name_is_not_found_in_everwas_own_words(memory):
    memory.declare("LIVES_IN", exclusive=True)
    memory.add([{"role": "user", "content": f"Hi {n}"} for n in range(30)], key="5f3ada90")
    for name in ("Ali", "Clare", "Ole", "Eve", "Ed", "Ada", "Ten"):
        done = memory.erase(mentions=name)
        assert (done.seq, done.keys) == (None, 0), name


def test_a_job_on_another_branch_and_a_rejected_reply_are_reached(private, ledger, hosted):
    memory = ledger.scope("s")
    hosted.script = [[item("not its words", MARKER)]]
    source = memory.add(f"Ana saw {MARKER}").extraction.source
    memory.extract(source, onto="redo", wait=False)
    assert memory.erase(subject="Ana").extractions == 1
    ledger.catch_up()
    memory.merge("redo")
    assert not has_marker(pg_dump(private.url))


def test_a_pull_erases_twins_and_drops_edits_of_what_is_erased(ledger, tmp_path):
    hub, memory, laptop = tmp_path / "hub.git", ledger.scope("s"), ledger.scope("laptop")
    git(tmp_path, "init", "-q", "--bare", "-b", "main", hub)
    memory.remember("first")
    memory.push(hub)
    ledger.clone(hub, scope="laptop")
    fact, _ = lives(memory, MARKER).fact, lives(laptop, MARKER)
    memory.push(hub)
    [aside] = laptop.pull(hub).diverged
    memory.export(tmp_path / "pages")
    [page] = (tmp_path / "pages/subjects").glob("ana*")
    page.write_text(page.read_text().replace(MARKER, f"{MARKER} (work)"))
    git(tmp_path / "pages", "commit", "-qam", "Edit")

    memory.erase(fact)
    assert memory.erase(fact).seq is None
    assert "has been erased" in memory.pull(tmp_path / "pages").notes[0]
    memory.push(hub)
    laptop.pull(hub)
    laptop.merge(aside)
    for each in (memory, laptop):
        assert not has_marker(repr(each.commits())) and each.verify().ok
