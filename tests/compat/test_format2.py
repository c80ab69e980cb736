"""A database, a backup, exports and signed files of format 2 open whole.

Once format 2 is released, a failure here means that users' data would break: change the code, never
the files in `tests/format2`.
"""

import gzip
import json

import psycopg
import pytest
from format2.sample import EXPORTED, IBAN, LONG, STORED, answers, send_all
from golden.answers import answers as history
from golden.answers import without_new_fields
from helpers import git, objects
from hosted import bag_of_words

from everwas import Conflict, Embedder, Ledger, verify_export, verify_proof
from everwas.api.bootstrap.connect import Target
from everwas.api.bootstrap.settings import Settings
from everwas.ledger.format.encoding import line, parse_line
from everwas.migrations import schema

BACKUP = STORED / "backup.everwas.gz"
SAID = json.loads(gzip.decompress((STORED / "answers.json.gz").read_bytes()))
SIGNED = {
    "against": STORED / "team.checkpoint",
    "verifier": (STORED / "verifier.pub").read_text().strip(),
}
# A large build's table and indexes are made while the ledger runs.
SHAPE = """
SELECT proname || ' ' || md5(prosrc) FROM pg_proc WHERE pronamespace = 'everwas'::regnamespace
UNION SELECT concat_ws(' ', relname, attname, format_type(atttypid, atttypmod))
FROM pg_class
LEFT JOIN pg_attribute ON attrelid = oid AND relkind <> 'i' AND attnum > 0 AND NOT attisdropped
WHERE relnamespace = 'everwas'::regnamespace AND relname !~ '^vectors_(of|near)_'
"""


def restored(make_database):
    url = make_database(bare=True)
    with psycopg.connect(url) as sql:
        sql.execute(gzip.decompress((STORED / "database.sql.gz").read_bytes()) + b"; RESET ALL")
    schema.upgrade(Target(Settings.load(url=url)).connect)
    return url


def cloned(scope, folder):
    (folder := folder / scope).mkdir()
    git(folder, "clone", "-q", "--mirror", STORED / f"{scope}.bundle", ".git")
    git(folder, "config", "core.bare", "false")
    git(folder, "checkout", "-qf", "main")
    return folder


def texts(facts):
    return sorted(fact.text for fact in facts)


def assert_the_log_still_rules(ledger):
    """Blocks, holds, declarations, aliases and links, which an export carries too."""
    team, customer = ledger.scope("team"), ledger.scope("customer")
    with pytest.raises(Conflict, match="blocked"):
        team.remember(**IBAN, object="DE89")
    with pytest.raises(Conflict, match="case-1"):
        customer.erase(everything=True)
    assert objects(team.facts(predicate="Resides-In")) == ["Chur", "Oslo"]
    assert objects(team.facts(subject="Bob")) == ["go"]
    team.revert("one man")
    assert objects(team.facts(subject="Bob")) == ["chess"]
    assert objects(team.facts(predicate="KNOWS")) == ["Bob"]
    assert texts(team.impact(team.find("Tea costs")).derived) == ["Two teas cost 6"]
    ledger.revert("*", "incident")
    assert texts(customer.facts()) == ["The refund goes to DE89", "Two teas cost 6"]
    assert ledger.verify(**SIGNED).problem is None


def test_the_sample_has_all_that_is_new_and_its_lines_are_written_again_byte_for_byte():
    with gzip.open(BACKUP, "rt", encoding="utf-8", newline="\n") as file:
        entries = {text: json.loads(text) for text in file}
    lines = [text for text, entry in entries.items() if "record" in entry]
    assert [line(parse_line(text)) for text in lines] == lines
    writes = [entry for entry in entries.values() if entry.get("record") == "write"]
    assert {"restate", "alias"} <= {write["op"] for write in writes}
    assert {name for write in writes for name in write} >= {
        *("lapses", "as_said", "confined_to", "restates", "replaces", "former_ids"),
        *("derived_from", "run", "shown_until", "echo", "blocks"),
    }
    assert {entry["table"] for entry in entries.values() if entry.get("rows")} >= {
        *("requests", "reads", "holds", "retention", "standing_declarations", "dropped_commits")
    }


def test_the_database_has_the_schema_of_a_new_one(make_database, url):
    """It differs if a released migration has been edited."""
    with psycopg.connect(restored(make_database)) as stored, psycopg.connect(url) as new:
        assert set(stored.execute(SHAPE)) == set(new.execute(SHAPE))


@pytest.mark.parametrize("source", ["database", "backup"])
def test_it_reads_as_it_did_and_goes_on(make_database, source):
    with Ledger.open(
        restored(make_database) if source == "database" else make_database()
    ) as ledger:
        if source == "backup":
            ledger.load(BACKUP)
        receipts = send_all(ledger)
        assert [key for key, receipt in receipts.items() if not receipt.repeated] == []
        assert {key: [r.seq, r.hash] for key, r in receipts.items()} == SAID["receipts"]
        assert without_new_fields(answers(ledger), SAID["answers"]) == SAID["answers"]

        earlier = STORED / "before-the-drop.json"
        assert "was dropped at" in ledger.verify(against=earlier).problem
        assert ledger.verify(against=earlier, allow_drops=True).ok
        team = ledger.scope("team")
        assert "Bo was told the price" in texts(team.impact(receipts["price"].fact).exposed)
        assert [found.read.run for found in ledger.recheck("team")] == ["ticket-1"]
        new = ledger.scope("customer/2").remember(subject="Di", predicate="tier", object="pro")
        assert new.fact.predicate == "PLAN"
        assert_the_log_still_rules(ledger)
        ledger.replay()
        assert ledger.verify().ok


def test_the_stored_vectors_answer_and_only_queries_are_embedded(make_database):
    sent = []
    words = Embedder("words", lambda texts: sent.extend(texts) or bag_of_words(texts))
    url = restored(make_database)
    with Ledger.open(url, embedder=words) as ledger, psycopg.connect(url) as sql:
        ledger.catch_up()
        asked = {
            ("team", "the boat is moored in the harbour"): LONG,
            ("large", "Rome"): "Ana LIVES_IN Rome",
        }
        for (scope, query), text in asked.items():
            hits = ledger.scope(scope).search(query, mode="vector")
            assert (hits.mode, hits.pending, hits[0].fact.text) == ("vector", 0, text)
        assert sent == [query for _, query in asked]
        assert sql.execute("SELECT max(passage) > 0 FROM everwas.vectors").fetchone() == (True,)
        assert sql.execute("SELECT FROM pg_indexes WHERE indexdef ~ 'USING hnsw'").rowcount == 1


def test_the_exports_verify_are_cloned_and_go_on(private, tmp_path):
    folders = {scope: cloned(scope, tmp_path) for scope in EXPORTED}
    assert verify_export(folders["team"], **SIGNED).problem is None
    for scope, folder in folders.items():
        assert verify_export(folder).problem is None
        private.ledger.clone(folder)
        said = SAID["answers"]["scopes"][scope]
        assert without_new_fields(history(private.ledger, scope), said) == said
        assert private.ledger.scope(scope).export(folder).added == 0
    assert_the_log_still_rules(private.ledger)


def test_the_proof_verifies():
    proven = verify_proof((STORED / "price.proof").read_text(), SIGNED["verifier"])
    assert (proven.fact.text, proven.fact.metadata) == ("Tea costs 3", {"shop": 7})
