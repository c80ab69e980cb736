"""Make the sample in this folder anew: .venv/bin/python tests/format2/make.py

The sample stands for what users have stored. Once a release has format 2, never run this again: a
later format gets a folder of its own beside this one.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

TESTS = Path(__file__).resolve().parents[1]
sys.path[:1] = str(TESTS), str(TESTS / "support")

from helpers import git, lives  # noqa: E402
from hosted import bag_of_words  # noqa: E402

from everwas import Embedder, Ledger, generate_key  # noqa: E402
from everwas.api.bootstrap.embedded.programs import postgres_programs  # noqa: E402
from everwas.api.bootstrap.embedded.server import EmbeddedServer  # noqa: E402
from everwas.api.bootstrap.settings import Settings  # noqa: E402
from everwas.api.translate.json_output import to_json  # noqa: E402
from everwas.projections.search import vectors  # noqa: E402
from format2.sample import EXPORTED, STORED, answers, send_all  # noqa: E402


def fill(ledger):
    """Return the receipts of the keyed calls, after making them and all that takes no key."""
    brief = ledger.scope("ana@example.org", actor="privacy")
    lives(brief, "Atlantis", source="A letter")
    lives(brief, "Bern")
    brief.retain(ended=0.001)
    time.sleep(0.01)
    ledger.catch_up()
    brief.retain()
    ledger.rename_scope("ana@example.org", "renamed")

    ledger.scope("dropped").remember("Gone")
    (STORED / "before-the-drop.json").write_text(to_json(ledger.checkpoint()))
    ledger.drop_scope("dropped", actor="privacy")

    merged = ledger.scope("merged", actor="clerk")
    merged.remember("Start")
    lives(merged.branch("draft"), "Bern")
    merged.declare("HOME", exclusive=True, aliases=[lives(merged, "Graz").fact.predicate])
    merged.merge("draft", resolve="theirs")

    ledger.declare("customer*", "PLAN", exclusive=True, aliases=["tier"], actor="lead")
    receipts = send_all(ledger)
    team = ledger.scope("team", actor="clerk")
    team.tag("v2")
    team.branch("open").alias("Ana", ["Annie"])
    ledger.scope("team", actor="support", run="ticket-3").search("tea", mode="keyword", limit=1)
    ledger.create_token("bot", scopes=["team", "customer*"], rights="read")
    with patch.object(vectors, "EXACT_UP_TO", 2):  # It gets a table and an index of its own.
        ledger.catch_up("large")
    ledger.catch_up()
    return receipts


def store(ledger, receipts, scratch):
    said = {"receipts": {key: [r.seq, r.hash] for key, r in receipts.items()}}
    said["answers"] = answers(ledger)
    compress("answers.json.gz", json.dumps(said, indent=0, ensure_ascii=False))
    ledger.backup(scratch / "backup.everwas.gz")
    (STORED / "backup.everwas.gz").write_bytes((scratch / "backup.everwas.gz").read_bytes())
    for scope in EXPORTED:
        ledger.scope(scope).export(scratch / scope)
        git(scratch / scope, "bundle", "create", STORED / f"{scope}.bundle", "--all")
    team, key = ledger.scope("team"), scratch / "key"
    (STORED / "verifier.pub").write_text(generate_key(key, "example.com/memory") + "\n")
    (STORED / "team.checkpoint").write_text(team.checkpoint(sign=key))
    (STORED / "price.proof").write_text(team.prove(receipts["price"].fact, sign=key))


def dump(settings, url):
    pg_dump = postgres_programs(settings.cache, settings.conda_channel) / "pg_dump"
    command = [pg_dump, "--rows-per-insert=1000", "--no-owner", url]
    lines = subprocess.check_output(command, text=True).split("\n")
    # Leave out what only psql, or only the newest Postgres, understands.
    special = "\\restrict", "\\unrestrict", "SET transaction_timeout"
    compress("database.sql.gz", "\n".join(x for x in lines if not x.startswith(special)))


def compress(name, text):
    (STORED / name).write_bytes(gzip.compress(text.encode(), mtime=0))


def main(scratch):
    for name in [name for name in os.environ if name.startswith("EVERWAS_")]:
        if name not in ("EVERWAS_CACHE", "EVERWAS_CONDA_CHANNEL"):
            del os.environ[name]
    server = EmbeddedServer(settings := Settings.load(home=scratch / "home"))
    words = Embedder("words", bag_of_words)
    try:
        with Ledger.open(home=settings.home, embedder=words, workers=False) as ledger:
            store(ledger, fill(ledger), scratch)
        dump(settings, server.url)
    finally:
        server.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
