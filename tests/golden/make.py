"""The record of how release 38d1992 made `format1/`, which stands for what users have stored.

This script ran once, against that release, and imports the release's modules, so it does not run
against today's code. Never replace the sample: a later format gets a folder of its own.

To see the script run, check out 38d1992 into a folder named `everwas`, and copy this folder, less
`format1/`, into the `tests/` there. In the copy of `answers.py`, import `to_json` from
`everwas.api.jsonable`. Then run this in that `tests/`:

    PYTHONPATH=../.. EVERWAS_HOME=$(mktemp -d) python -m golden.make
"""

import gzip
import json
import os
import subprocess
import tempfile
from pathlib import Path

import psycopg
from helpers import day, git, lives
from hosted import Hosted

from everwas import LangGraphStore, Ledger
from everwas.api.embedded.programs import postgres_programs
from everwas.api.jsonable import to_json
from everwas.api.settings import Settings

from .answers import answers
from .calls import ANA, CHAT, STAMP, WORDING, KeyedCalls, import_stores

STORED = Path(__file__).parent / "format1"
MARKUP = "*a* _b_ c_d `e` [f](g) <h> &i; |j| ~k~ #l $m \\ · \x1b[0m\nnext \u202eline"
CAT = {"op": "new", "quote": "has a cat", "subject": "Ana", "predicate": "OWNS", "object": "cat"}


def story(ledger, with_model, model, folder):
    """Every kind of commit, write, event and fact."""
    memory, other = (ledger.scope("story", actor=actor) for actor in ("agent", "other *one*"))
    rows = [
        {"recorded_at": "2020-01-01", "step": "import", "text": 'Zoë said "hi"\n\\ 你好'},
        {"recorded_at": "2020-02-01T10:00:00.5", "actor": "clerk", "text": "A month later"},
    ]
    (folder / "rows.json").write_text(json.dumps(rows))
    memory.import_file(folder / "rows.json")

    bern = lives(memory, "Bern", 1, **STAMP).fact
    oslo = lives(memory, "Oslo", 9, text="In Oslo", **WORDING).fact
    lives(other, "Riga", 5, step="late")
    lives(memory, "Faro", 10, start=3, stop=4)
    lives(memory, "Mars", 11, start=200_000, stop="forever")
    memory.reconfirm(oslo, said_at=day(12))
    orly = memory.correct(oslo, object="Orly", said_at=day(13)).fact
    lives(other, "Oslo", 2, start=-9, stop=-8)  # Said before the correction, so Orly gains it.
    memory.correct(orly, confidence=1)
    memory.supersede(memory.find("Zoë"), "Zoë left", subject="Zoë", ttl="3d", said_at=day(40))
    memory.end(orly, at=day(30))
    memory.retract(bern, valid_to=day(2))
    memory.retract(memory.find("Riga"))
    memory.end(**ANA, at=day(300_000))
    memory.retract(text="Never said")
    memory.tag("v1")
    memory.tag("odd tag/é.lock", 3)
    memory.tag("long " * 25 + "tag", 4)
    with memory.commit(message=MARKUP, source=MARKUP, step="*step*") as tx:
        tx.remember(MARKUP, subject=MARKUP, predicate="P_*")
        tx.remember("Bo rows", subject="Bo", source=["its", "own"])
        tx.remember(subject="Bo", object="no predicate")
        tx.remember(predicate="HAS", object="no subject")
        for value in ("12", 12, 1.5, True, " padded", "“quoted”", [1, None], {"a": "b"}):
            tx.remember(subject="Bo", predicate="HOLDS", object=value)
    memory.revert(memory.revert("late").seq)
    memory.add(CHAT, extract="verbatim", metadata={"chat": 7})
    memory.add("I am in Paris for 3 days", said_at=day(50))

    model.script = [[CAT | {"type": "profile_fact", "confidence": 0.9}, CAT | {"quote": "unsaid"}]]
    extracted = with_model.scope("story", actor="reader").add("Ana has a cat", step="call")
    assert extracted.writes and extracted.extraction.rejected
    model.script = [[]]
    with_model.scope("story", actor="reader").add("Nothing of note")

    branch = memory.branch("merged")
    lives(branch, "Rome", 60, step="on the branch")
    ledger.scope("story", branch="merged", actor="second").remember("By a second actor")
    ledger.scope("story", branch="merged", actor="undoer").revert(2)
    memory.merge("merged", message="Bring it in")
    memory.revert(by_actor="second")
    lives(memory.branch("discarded", "v1"), "Nice", 70)
    memory.discard("discarded")
    memory.branch("odd name/é..").branch("nested").remember("Nested")
    memory.accept(other.proposing().remember("Accepted").proposal)
    memory.reject(other.proposing().remember("Rejected").proposal, message="No")
    other.proposing().remember("Proposed")
    spelling(ledger, "story")
    inferred(ledger, folder)
    memory.erase(memory.remember("A secret", subject="Spy", source="whispered").fact)
    memory.restore("HEAD~2")


def spelling(ledger, scope):
    """Facts that a declaration respells, and branches that fork before it and after it."""
    memory = ledger.scope(scope, actor="agent")
    job = {"subject": "Cy", "predicate": "works for"}
    memory.remember("Cy is at Acme", **job, object="Acme", step="to respell", **WORDING)
    memory.remember(subject="Di", predicate="works-at", object="Bolt")
    memory.branch("before").remember(**job, object="Core")
    memory.branch("merged later").remember(subject="Ed", predicate="works for", object="Dyn")
    memory.declare("WORKS_AT", exclusive=True, aliases=["works for"], description="An employer")
    memory.branch("after").remember(**job, object="Echo")
    memory.merge("merged later")
    memory.declare("KNOWS", exclusive=False)
    memory.revert(memory.declare("REVERTED", exclusive=True).seq)


def inferred(ledger, folder):
    """An import whose last write is inferred, since the file no longer has the observation."""
    for observations in (["Rows", "Sings"], ["Rows"]):
        entity = {"type": "entity", "name": "Flo", "entityType": "person"}
        (folder / "mcp.json").write_text(json.dumps(entity | {"observations": observations}))
        ledger.import_store(folder / "mcp.json", scope="story")


def wide(ledger):
    """Just past each bound of an export's pages and commit messages."""
    memory = ledger.scope("wide", actor="agent")
    with memory.commit(message="m" * 2_001) as tx:
        for n in range(501):
            tx.remember(subject=f"s{n}", object=0)
    with memory.commit() as tx:
        for n in range(201):
            tx.remember(subject="many", predicate="P", object=n)
    with memory.commit() as tx:
        for n in range(201):
            tx.remember("On and off", valid_from=day(2 * n), valid_to=day(2 * n + 1))
    memory.correct(memory.find("On and off"), "Off and on " + "long " * 50)
    for _ in range(2):
        with memory.commit() as tx:
            for n in range(11):
                tx.remember("Sourced", source=f"{n} " + "s" * 2_000)
    notes = [memory.remember(f"Note {n}").seq for n in range(16)]
    memory.revert(notes[0], notes[1], *notes[3::2])


def export(ledger, scope, folder):
    ledger.scope(scope).export(folder / scope)
    git(folder / scope, "bundle", "create", STORED / f"{scope}.bundle", "--all")


def dump(ledger):
    settings = Settings.load()
    pg_dump = postgres_programs(settings.cache, settings.conda_channel) / "pg_dump"
    options = "--rows-per-insert=1000", "--no-owner", "--no-privileges"
    text = subprocess.check_output([pg_dump, *options, ledger._runtime.target.url], text=True)
    # Leave out what only psql, or only the newest Postgres, understands.
    return "\n".join(
        x
        for x in text.split("\n")
        if not x.startswith(("\\restrict", "\\unrestrict", "SET transaction_timeout"))
    )


def store(name, text):
    (STORED / name).write_bytes(gzip.compress(text.encode()))


def main(ledger, with_model, model, folder):
    assert not ledger.scopes(), "give it an empty EVERWAS_HOME"
    STORED.mkdir()
    story(ledger, with_model, model, folder)
    spelling(ledger, "spelling")
    model.script = [[CAT]]
    receipts = KeyedCalls(ledger).send_all(with_model)
    reports = import_stores(ledger, folder)
    assert all(report.imported for report in reports.values())
    LangGraphStore(ledger.scope("langgraph")).put(("users", "ana"), "diet", {"likes": ["tea", 1]})
    ledger.revoke_token(ledger.create_token("gone", scopes=["*"], rights="admin").id)
    token = ledger.create_token("bot", scopes=["keys/*", "story"], rights="read")
    ledger.scope("langgraph").set_mirror(str(folder / "mirror"))
    with psycopg.connect(ledger._runtime.target.url) as sql:  # A path that no test can write to.
        sql.execute("UPDATE everwas.mirrors SET target = '/dev/null/mirror'")

    said = {
        "receipts": {key: [r.seq, r.hash, r.proposal] for key, r in receipts.items()},
        "scopes": {scope.name: answers(ledger, scope.name) for scope in ledger.scopes()},
        "token": token.secret,
    }
    store("answers.json.gz", json.dumps(said, indent=0, ensure_ascii=False))
    store("database.sql.gz", dump(ledger))
    (STORED / "checkpoint.json").write_text(to_json(ledger.checkpoint(), None))
    ledger.backup(STORED / "backup.everwas.gz")
    export(ledger, "story", folder)
    wide(ledger)
    export(ledger, "wide", folder)


if __name__ == "__main__":
    with Hosted() as model, tempfile.TemporaryDirectory() as scratch:
        os.environ.update(EVERWAS_OPENAI_URL=model.url, EVERWAS_OPENAI_KEY="key-hunter2")
        os.environ.update(EVERWAS_WORKERS="false", EVERWAS_EMBEDDER="none")
        with Ledger.open() as ledger, Ledger.open(extractor="small") as with_model:
            main(ledger, with_model, model, Path(scratch))
