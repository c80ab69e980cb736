"""What was released stays: the interface, and a database, an export and a backup of format 1."""

import gzip
import json

import psycopg
from helpers import ROOT, git, lives
from hosted import bag_of_words
from surface import surface

from everwas import Embedder, Ledger, verify_export
from everwas.api.translate.json_output import to_json

STORED = ROOT / "tests" / "format1"
WORDS = Embedder("words", bag_of_words)


def test_the_public_surface_is_the_pinned_one():
    """Add to `surface.txt` on purpose. Never take anything out of it."""
    lines = (line.partition(":") for line in (ROOT / "tests/surface.txt").read_text().splitlines())
    assert surface() == {name: set(parts.split()) for name, _, parts in lines}


def answers(ledger):
    def said(fact):
        fields = "id", "text", "subject", "predicate", "object", "type", "confidence", "metadata"
        return [*(getattr(fact, name) for name in fields), fact.periods]

    main, found = ledger.scope("team/one"), {}
    for branch in main.branches(closed=True):
        memory = ledger.scope("team/one", branch=branch.name)
        found[branch.name] = {
            "head": [branch.head, branch.hash, branch.status],
            "facts": [said(fact) for fact in memory.facts(status="any")],
            "at v1": [said(fact) for fact in memory.facts(as_of="v1", valid_at="2020-01-15")],
            "log": [
                [e.seq, e.kind, e.fact.text, e.actor, e.source, e.message]
                for e in memory.log(branch.forked_at)
            ],
        }
    return json.loads(to_json(found))


def assert_whole(ledger):
    assert answers(ledger) == json.loads((STORED / "answers.json").read_text())
    assert ledger.verify().ok
    memory = ledger.scope("team/one", actor="agent")
    assert memory.search("tea")[0].fact.subject == "Bo"
    memory.remember(subject="Ana", predicate="resides in", object="Faro")
    assert [fact.object for fact in memory.facts(predicate="LIVES_IN")] == ["Faro"]
    memory.revert(2)  # Its fact has been respelled.
    assert memory.facts(subject="Cy") == []
    ledger.replay()
    assert ledger.verify().ok


def assert_keys_and_tokens(ledger):
    memory = ledger.scope("team/one", actor="agent")
    assert lives(memory, "Bern", 1, key="first", source={"mail": 7}, message="why").repeated
    assert [token.actor for token in ledger.tokens()] == ["bot"]


def test_the_database_opens(make_database, cli, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", url := make_database(bare=True))
    with psycopg.connect(url) as sql:
        sql.execute(gzip.decompress((STORED / "database.sql.gz").read_bytes()) + b"; RESET ALL")
    assert cli("db", "upgrade").status == cli("doctor").status == 0
    with Ledger.open(url, embedder=WORDS) as ledger:
        assert not ledger.scope("team/one").search("tea", mode="vector").pending
        assert_keys_and_tokens(ledger)
        assert_whole(ledger)


def test_the_backup_loads(private):
    private.ledger.load(STORED / "backup.everwas.gz")
    assert_keys_and_tokens(private.ledger)
    assert_whole(private.ledger)


def test_the_export_verifies_is_cloned_and_goes_on(private, tmp_path):
    git(tmp_path, "clone", "-q", "--mirror", STORED / "export.bundle", ".git")
    git(tmp_path, "config", "core.bare", "false")
    git(tmp_path, "checkout", "-qf", "main")
    assert verify_export(tmp_path).ok
    private.ledger.clone(tmp_path)
    assert_whole(private.ledger)
    assert private.ledger.scope("team/one").export(tmp_path).added == 2


def test_a_cascade_follows_a_fact_that_format_1_respelled(private):
    private.ledger.load(STORED / "backup.everwas.gz")
    memory, other = private.ledger.scope("team/one"), private.ledger.scope("other")
    other.remember("Cy needs a berth", derived_from=memory.facts(subject="Cy"))
    preview = memory.revert(2, cascade="derived", dry_run=True)
    assert list(preview.cascade.scopes) == ["team/one", "other"]
    memory.revert(2, cascade="derived", expect_effect=preview.effect)
    assert memory.facts(subject="Cy") == other.facts() == []
