"""Erasing one person from many scopes, and from a backup that was taken before."""

import httpx
import pytest
from helpers import lives, objects, slow
from remains import pg_dump

from everwas import Conflict, InvalidInput, Ledger, NotFound, Unfinished
from everwas.api.client.internals import runtime_of

MARKER = "Zqxmarker"


def test_one_receipt_for_many_scopes_and_the_held_ones(private):
    ledger = private.ledger
    for name in ("c/1", "c/2", "c/held", "other"):
        ledger.scope(name).remember(subject="Ana Silva", predicate="LIKES", object="tea")
        ledger.scope(name).remember("Write to ana@example.org or call 555-0100")
    ledger.scope("c/2").remember("Call 555-0100", step="about 555-0100")
    ledger.scope("c/clean").remember("nothing of her")
    ledger.scope("c/held").hold("case")
    person = {"subject": "Ana Silva", "mentions": ["ANA@example.org", "555-0100"]}
    planned = ledger.erase("c/*", **person, dry_run=True)
    assert len(planned.scopes["c/2"].preview) == 3 and len(ledger.facts("c/*")) == 8
    done = ledger.erase("c/*", **person, actor="officer", message="request 7")
    assert (done.facts, done.held, done.searched) == (planned.facts, {"c/held": ["case"]}, 3)
    assert {scope: own.seq for scope, own in done.scopes.items()} == {"c/1": 3, "c/2": 4}
    assert "in 'c/2', the name of some step" in done.not_reached[0] and "'case'" in done.notes[0]
    assert {fact.scope for fact in ledger.facts("*")} == {"c/clean", "c/held", "other"}
    ledger.scope("c/held").release("case")
    assert list(ledger.erase("c/*", **person).scopes) == ["c/held"] and ledger.verify().ok
    for bad in ({}, {"mentions": []}, {"mentions": [" "]}, person | {"message": "555-0100"}):
        with pytest.raises(InvalidInput):
            ledger.erase("c/*", **bad)
    with pytest.raises(NotFound, match="no scope fits"):
        ledger.erase("d/*", **person)


def test_the_receipt_names_derived_facts_and_aliases_that_are_left(private):
    ledger = private.ledger
    premise = lives(ledger.scope("c/1"), "Bern").fact
    ledger.scope("c/1").remember(subject="A. Silva", predicate="LIKES", object="tea")
    ledger.scope("c/1").alias("Ana", ["A. Silva"])
    also_going = ledger.scope("c/2").remember("is Swiss", subject="Ana", derived_from=[premise])
    left = ledger.scope("billing").remember("Bill in francs", derived_from=[also_going.fact]).fact
    for dry_run in (True, False):
        done = ledger.erase("c/*", subject="Ana", dry_run=dry_run)
        assert [(f.scope, f.id) for f in done.derived] == [("billing", left.id)]
        assert done.aliases == ["A. Silva"] and "A. Silva" in done.notes[0]
    assert objects(ledger.facts("c/*")) == ["tea"] and ledger.verify().ok


def test_queries_go_though_no_fact_matches_except_in_a_held_scope(private):
    ledger = private.ledger
    for name in ("c/1", "held"):
        ledger.scope(name).remember("nothing of the kind")
    ledger.scope("held").hold("case")
    ledger.scope("c/1", run="r").search(f"who is {MARKER}", also=["held"])
    ledger.scope("c/unwritten", run="r").search(MARKER)
    ledger.scope("c/1", run="r").search("kept", limit=10)
    assert ledger.erase("c/*", mentions=["query", "limit", "10"]).queries == 0
    assert ledger.erase("c/*", mentions=MARKER, dry_run=True).queries == 2
    done = ledger.erase("c/*", mentions=MARKER)
    assert done.queries == 2 and "a hold on another scope keeps" in done.notes[0]
    left = {(read.scope, read.query) for read in ledger.reads("r") if not read.erased}
    assert left == {("held", f"who is {MARKER}"), ("c/1", "kept")}
    ledger.scope("held").release("case")
    assert ledger.scope("held").erase(mentions=MARKER).queries == 1
    assert MARKER not in pg_dump(private.url)


@pytest.mark.slow
def test_a_scope_that_fails_keeps_no_other_from_being_done(private):
    for name in "abc":
        private.ledger.scope(name).remember(MARKER)
    with Ledger.open(private.url, lock_timeout=0.05) as ledger, private.sql.transaction():
        private.sql.execute("UPDATE everwas.scopes SET turn = turn WHERE name = 'b'")
        with pytest.raises(Unfinished, match="1 scope not done") as raised:
            ledger.erase("*", mentions=MARKER)
    assert (list(raised.value.report.scopes), list(raised.value.report.failed)) == (
        ["a", "c"],
        ["b"],
    )


@pytest.mark.slow
def test_a_token_erases_and_learns_of_its_own_scopes_only(served):
    ledger = served.ledger
    for name in ("t/mine", "t/theirs", "t/held"):
        ledger.scope(name).remember(MARKER)
    ledger.scope("t/held").hold("case")
    token = ledger.create_token("officer", scopes=["t/m*"], rights="admin").secret
    reply = httpx.post(
        f"{served.address}/v1/erase-scopes?scopes=t/*",
        json={"mentions": [MARKER]},
        headers={"Authorization": f"Bearer {token}"},
        trust_env=False,
        timeout=30,
    )
    assert reply.json()["scopes"]["t/mine"]["actor"] == "officer"
    assert "theirs" not in reply.text and "t/held" not in reply.text
    assert len(ledger.facts("t/*")) == 2


@pytest.fixture
def old_backup(private, tmp_path):
    """A backup, after which the marker was erased in the scope `s`, and `gone` was dropped."""
    memory = private.ledger.scope("s")
    lives(memory, MARKER, 1, source=MARKER, key=f"k {MARKER}")
    memory.branch("side").remember(f"aside {MARKER}")
    lives(memory, "Bern", 2)
    private.ledger.scope("gone").remember("another")
    path = private.ledger.backup(tmp_path / "old.gz").path
    memory.remember(f"later {MARKER}")
    memory.erase(mentions=MARKER)
    private.ledger.drop_scope("gone")
    return path


@pytest.mark.parametrize("kind", ["backup", slow("export"), slow("ledger")])
def test_later_erasures_are_applied_to_a_loaded_backup(
    private, make_database, old_backup, tmp_path, kind
):
    private.ledger.scope("s").export(tmp_path / "export")
    private.ledger.rename_scope("s", "renamed")
    source = {
        "backup": private.ledger.backup(tmp_path / "new.gz").path,
        "export": tmp_path / "export",
        "ledger": runtime_of(private.ledger).target.url,
    }[kind]
    with Ledger.open(url := make_database()) as ledger:
        head = ledger.load(old_backup).scopes["s"]
        assert ledger.apply_erasures(source, dry_run=True).erased == {"s": 3}
        assert MARKER in pg_dump(url)
        done = ledger.apply_erasures(source)
        assert (done.erased, done.unknown) == ({"s": 3}, ["gone"]) and "'gone'" in done.notes[0]
        assert MARKER not in pg_dump(url) and objects(ledger.facts("s")) == ["Bern"]
        assert ledger.verify().ok and ledger.scope("s").verify().hash == head
        assert ledger.apply_erasures(source).erased == {"s": 0}
        assert not ledger.scope("s").pull(tmp_path / "export").diverged and ledger.verify().ok


@pytest.mark.slow
def test_a_load_takes_them_in_the_same_step_unless_a_hold_forbids(
    private, make_database, old_backup, tmp_path
):
    later = private.ledger.backup(tmp_path / "new.gz").path
    (tmp_path / "cut.gz").write_bytes(later.read_bytes()[:-20])
    with Ledger.open(url := make_database()) as ledger:
        with pytest.raises(InvalidInput, match="nothing was erased"):
            ledger.load(old_backup, erasures_from=tmp_path / "cut.gz")
        with pytest.raises(NotFound, match="none of the backup's scopes"):
            ledger.load(old_backup, scope="gone", erasures_from=later)
        assert "took 3 texts" in ledger.load(old_backup, erasures_from=later).notes[0]
        assert MARKER not in pg_dump(url) and ledger.verify().ok
    with Ledger.open(make_database()) as ledger:
        ledger.load(old_backup)
        ledger.scope("s").hold("case")
        assert ledger.apply_erasures(later).held == {"s": ["case"]}
        held = ledger.backup(tmp_path / "held.gz").path
    with Ledger.open(make_database()) as ledger:
        with pytest.raises(Conflict, match="under the hold 'case'"):
            ledger.load(held, erasures_from=later)
        assert not ledger.scopes()


def test_on_the_command_line(cli, scope, tmp_path):
    for name in "ab":
        cli("remember", f"about {MARKER}", "--scope", f"{scope}/{name}")
    cli("hold", "case", "--scope", f"{scope}/b")
    both = "--scopes", f"{scope}/*"
    assert "--subject and --mentions only" in cli("erase", *both, "--everything").err
    shown = cli("erase", *both, "--mentions", MARKER, "--mentions", "other").out
    assert "Erased 1 fact in 1 of 1 scope" in shown and "held" in shown and MARKER not in shown
    cli("export", tmp_path / "pages", "--scope", f"{scope}/a")
    assert "Erased 0 texts in 1 scope" in cli("apply-erasures", tmp_path / "pages", *both).out
