"""How the files here were made, once. They stand for what users have stored: never make them again.

A later format gets a folder of its own beside this one.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from everwas import Embedder, Ledger
from everwas.api.embedded.programs import postgres_programs
from everwas.api.settings import Settings

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

from helpers import day, git, lives  # noqa: E402
from hosted import bag_of_words  # noqa: E402
from test_formats import answers  # noqa: E402


def fill(ledger, folder):
    rows = [{"recorded_at": "2020-01-01", "step": "import", "text": 'Zoë said "hi"\n\\ 你好'}]
    (folder / "rows.json").write_text(json.dumps(rows))
    memory = ledger.scope("team/one", actor="agent")
    memory.import_file(folder / "rows.json")
    memory.remember(subject="Cy", predicate="owns", object="a boat")
    memory.declare("OWNS", exclusive=False)
    memory.declare("LIVES_IN", exclusive=True, aliases=["resides in"])
    lives(memory, "Bern", 1, key="first", source={"mail": 7}, message="why")
    oslo = lives(memory, "Oslo", 9, text="In Oslo", type="profile_fact", metadata={"x": 1.5}).fact
    lives(memory, "Riga", 5, stop=7, step="late")
    memory.correct(oslo, object="Orly", confidence=0.5, said_at=day(10))
    memory.supersede(memory.find("Zoë"), "Zoë left", subject="Zoë", ttl="3d")
    memory.end(subject="Ana", predicate="LIVES_IN", at=day(30))
    memory.retract(memory.find("Riga"))
    memory.tag("v1")
    memory.revert("late")
    memory.add([{"role": "user", "name": "Bo", "content": "I like tea"}], extract="verbatim")
    lives(memory.branch("merged"), "Rome", 40)
    memory.merge("merged")
    lives(memory.branch("open", "v1"), "Nice", 50)
    memory.proposing().remember("Proposed")
    memory.erase(memory.remember("A secret", source="whispered").fact)
    ledger.create_token("bot", scopes=["team/*"], rights="read")
    ledger.catch_up()
    return memory


with (
    Ledger.open(embedder=Embedder("words", bag_of_words)) as ledger,
    tempfile.TemporaryDirectory() as scratch,
):
    assert not ledger.scopes(), "give it an empty EVERWAS_HOME"
    fill(ledger, Path(scratch)).export(Path(scratch, "export"))
    git(Path(scratch, "export"), "bundle", "create", HERE / "export.bundle", "--all")
    ledger.backup(HERE / "backup.everwas.gz")
    (HERE / "answers.json").write_text(json.dumps(answers(ledger), indent=0, ensure_ascii=False))
    settings = Settings.load()
    pg_dump = postgres_programs(settings.cache, settings.conda_channel) / "pg_dump"
    options = "--inserts", "--no-owner", "--no-privileges"
    dump = subprocess.check_output([pg_dump, *options, ledger._runtime.target.url], text=True)
    # Less what only psql, or only the newest Postgres, understands.
    plain = (x for x in dump.split("\n") if not x.startswith(("\\", "SET transaction_timeout")))
    (HERE / "database.sql.gz").write_bytes(gzip.compress("\n".join(plain).encode()))
