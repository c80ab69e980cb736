"""The product under the roles that the manual gives, and what each of those is denied."""

import re
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime

import psycopg
import pytest
from helpers import ROOT, git, lives, objects
from hosted import bag_of_words

from everwas import Embedder, Ledger, Unavailable
from everwas.projections.search import index, vectors

ROLES = ["auditor", "reader", "writer", "admin"]


@pytest.fixture
def urls(private):
    """Roles belong to the whole server, so these have names of their own."""
    [grants] = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/roles.md").read_text(), re.S)
    prefix = f"r{uuid.uuid4().hex}_"
    private.sql.execute(grants.replace("everwas_", prefix))
    for role in ROLES:
        private.sql.execute(f"ALTER ROLE {prefix}{role} LOGIN PASSWORD '{prefix}'")
    yield {
        r: psycopg.conninfo.make_conninfo(private.url, user=prefix + r, password=prefix)
        for r in ROLES
    }
    names = ", ".join(prefix + role for role in ROLES)
    private.sql.execute(f"DROP OWNED BY {names}; DROP ROLE {names}")


def test_each_role_does_its_work_and_no_more(urls, hosted, tmp_path, monkeypatch):
    for module in (index, vectors):
        monkeypatch.setattr(module, "EXACT_UP_TO", 2)
    hosted.script = [[{"op": "new", "quote": "Bo is in", "text": "Bo is in", "confidence": 1}]]
    with ExitStack() as stack:
        settings = {"embedder": Embedder("words", bag_of_words), "extractor": "small"}
        auditor, reader, writer, admin = (
            stack.enter_context(Ledger.open(urls[role], **settings)) for role in ROLES
        )
        memory = writer.scope("s")
        memory.declare("LIVES_IN", exclusive=True)
        lives(memory, "Bern", 1, key="k")
        with memory.lock("l"):
            memory.revert(lives(memory, "Oslo", 2).seq)
        lives(memory.branch("b"), "Rome", 3)
        memory.merge("b")
        memory.tag("v1")
        assert memory.add("Bo is in").extraction.state == "done"
        git(tmp_path, "init", "-q", "--bare", "-b", "main", "hub.git")
        memory.set_mirror(tmp_path / "hub.git")
        writer.clone(tmp_path / "hub.git", scope="copy")
        writer.scope("copy").remember("only here")
        lives(memory, "Rome", 4)
        writer.catch_up()
        writer.replay()

        reader.replay(projection="vectors")
        assert reader.scope("s").search("Rome", mode="vector")[0].fact.object == "Rome"
        assert objects(reader.scope("s").facts(as_of=2)) == ["Bern"]

        seen = auditor.scope("s")
        assert seen.diff(0, datetime.now(UTC)) and seen.blame(seen.log()[0].fact)
        assert seen.export(tmp_path / "out").added and auditor.backup(tmp_path / "file").commits
        assert auditor.verify(against=auditor.checkpoint()).ok

        for denied in (
            lambda: reader.scope("s").remember("x"),
            lambda: memory.erase(mentions="Bern"),
            lambda: writer.scope("copy").pull(tmp_path / "hub.git"),
            lambda: writer.create_token("x", scopes=["*"], rights="admin"),
        ):
            with pytest.raises(Unavailable, match="permission denied"):
                denied()
        assert admin.scope("s").erase(mentions="Bern").facts
        pulled = admin.scope("copy").pull(tmp_path / "hub.git")
        assert pulled.diverged and pulled.erased
        admin.revoke_token(admin.create_token("x", scopes=["*"], rights="read").id)
        assert auditor.verify().ok

    with psycopg.connect(urls["admin"], autocommit=True) as sql:
        for statement in (
            "ALTER TABLE everwas.commits DISABLE TRIGGER ALL",
            "SET session_replication_role = replica",
            "UPDATE everwas.commits SET actor = 'x'",
            "UPDATE everwas.commits SET branch = 5",
            "DELETE FROM everwas.events",
            "DELETE FROM everwas.claims",
            "TRUNCATE everwas.writes",
        ):
            with pytest.raises(
                (psycopg.errors.InsufficientPrivilege, psycopg.errors.RestrictViolation)
            ):
                sql.execute(statement)
