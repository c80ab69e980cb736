"""The product under the roles that the manual gives, and what each of those is denied."""

from contextlib import ExitStack
from datetime import UTC, datetime

import psycopg
import pytest
from helpers import git, lives, objects
from hosted import bag_of_words
from psycopg.conninfo import conninfo_to_dict
from roles import ROLES, roles

from everwas import Embedder, Ledger, Unavailable
from everwas.api.bootstrap import privileges
from everwas.api.bootstrap.connect import Target
from everwas.api.bootstrap.doctor import examine
from everwas.api.bootstrap.settings import Settings
from everwas.migrations import schema
from everwas.projections.search import queries as index
from everwas.projections.search import vectors


@pytest.fixture
def urls(private):
    with roles(private.url, private.sql) as made:
        yield made


def login_check(url):
    return next(check for check in examine(Settings.load(url=url)) if check.name == "login")


def test_doctor_knows_each_role_and_every_grant_of_the_manual(urls, private):
    for role, url in urls.items():
        assert login_check(url).detail.endswith(f"has all that everwas_{role} needs")
    prefix = conninfo_to_dict(urls["admin"])["password"]
    granted = private.sql.execute(
        """
        SELECT grantee::regrole::text, privilege_type, name, col FROM (
            SELECT relname, NULL, relacl FROM pg_class
            UNION ALL SELECT attrelid::regclass::name, attname, attacl FROM pg_attribute
            UNION ALL SELECT proname, NULL, proacl FROM pg_proc
        ) objects (name, col, acl), aclexplode(acl)
        WHERE starts_with(grantee::regrole::text, %s) AND privilege_type <> 'SELECT'
        """,
        [prefix],
    )
    assert set(granted) == {
        (prefix + role, *privilege)
        for role, needed in privileges.ROLES.items()
        for privilege in needed
        if privilege.action != "SELECT"
    }


@pytest.mark.parametrize(
    ("holder", "grant"),
    [
        ("auditor", "SELECT ON everwas.jobs"),
        ("auditor", "UPDATE (turn) ON everwas.scopes"),
        ("reader", "EXECUTE ON FUNCTION everwas.index_vectors"),
        ("writer", "DELETE ON everwas.leases"),
    ],
)
def test_doctor_names_a_grant_that_is_missing(urls, private, holder, grant):
    private.sql.execute(f"REVOKE {grant} FROM {conninfo_to_dict(urls[holder])['user']}")
    check = login_check(urls["writer"])
    assert (check.status, check.detail.endswith(f"must be granted {grant}")) == ("failed", True)


def test_doctor_fails_a_login_that_cannot_write(urls, private):
    writer = conninfo_to_dict(urls["writer"])["user"]
    private.sql.execute(f"ALTER ROLE {writer} SET default_transaction_read_only = on")
    check = login_check(urls["writer"])
    assert (check.status, "read-only" in check.detail) == ("failed", True)


def test_the_roles_reach_pgvector_in_a_schema_of_its_own(make_database, server_urls, monkeypatch):
    for module in (index, vectors):
        monkeypatch.setattr(module, "EXACT_UP_TO", 2)
    url = make_database(bare=True)
    database = conninfo_to_dict(url)["dbname"]
    with psycopg.connect(server_urls[0], dbname=database, autocommit=True) as sql:
        sql.execute('CREATE SCHEMA "My extensions"; CREATE EXTENSION vector SCHEMA "My extensions"')
        schema.upgrade(Target(Settings.load(url=url)).connect)
        with roles(url, sql) as urls:
            with Ledger.open(urls["writer"], embedder=Embedder("words", bag_of_words)) as ledger:
                for city in ("Bern", "Oslo", "Rome", "Riga"):
                    ledger.scope("s").remember(city)
                ledger.catch_up()
                hits = ledger.scope("s").search("Rome", mode="vector")
            assert (hits.mode, hits[0].fact.text) == ("vector", "Rome")
            assert login_check(urls["writer"]).status == "ok"
            reader = conninfo_to_dict(urls["reader"])["user"]
            sql.execute(f'REVOKE USAGE ON SCHEMA "My extensions" FROM {reader}')
            assert 'granted USAGE ON SCHEMA "My extensions"' in login_check(urls["writer"]).detail


def test_roles_from_before_an_upgrade_lack_nothing_after_it(
    make_database, server_urls, monkeypatch
):
    url = make_database(bare=True)
    connect = Target(Settings.load(url=url)).connect
    with monkeypatch.context() as format_1:
        format_1.setattr(schema, "REVISION", "0001")
        schema.upgrade(connect)
    database = conninfo_to_dict(url)["dbname"]
    with (
        psycopg.connect(server_urls[0], dbname=database, autocommit=True) as sql,
        roles(url, sql) as urls,
    ):
        writer = conninfo_to_dict(urls["writer"])["user"]
        sql.execute(f"GRANT UPDATE (vocabulary) ON everwas.scopes TO {writer}")  # As format 1 did.
        schema.upgrade(connect)
        assert [login_check(url).status for url in urls.values()] == ["ok"] * len(ROLES)
        with Ledger.open(urls["writer"]) as ledger, Ledger.open(urls["auditor"]) as auditor:
            assert auditor.scope("s").log(0, datetime.now(UTC)) == []
            ledger.scope("s").declare("LIVES_IN", exclusive=True)
            lives(ledger.scope("s"), "Bern")
            assert ledger.scope("s").search("Bern") and auditor.verify().ok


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

        [rome] = reader.scope("s", run="r").facts(subject="Ana")
        writer.scope("t", run="r").remember("Bern is far", derived_from=[rome])
        assert auditor.scope("s").impact(rome).reads and not reader.recheck("s")
        assert len(memory.retract(rome, cascade="exposed", dry_run=True).cascade.scopes) == 2
        for role in ROLES:
            with psycopg.connect(urls[role]) as sql:
                for source in ("current_facts WHERE scope = 't'", "facts_at('t', now())"):
                    found = sql.execute(f"SELECT text FROM everwas.{source}").fetchall()
                    assert found == [("Bern is far",)]

        seen = auditor.scope("s")
        assert seen.diff(0, datetime.now(UTC)) and seen.blame(seen.log()[0].fact)
        assert seen.export(tmp_path / "out").added and auditor.backup(tmp_path / "file").commits
        assert auditor.verify(against=auditor.checkpoint()).ok

        for denied in (
            lambda: reader.scope("s").remember("x"),
            lambda: memory.erase(mentions="Bern"),
            lambda: writer.scope("copy").pull(tmp_path / "hub.git"),
            lambda: writer.rename_scope("copy", "other"),
            lambda: writer.drop_scope("copy"),
            lambda: writer.create_token("x", scopes=["*"], rights="admin"),
        ):
            with pytest.raises(Unavailable, match="permission denied"):
                denied()
        assert admin.scope("s").erase(mentions="Bern").facts
        pulled = admin.scope("copy").pull(tmp_path / "hub.git")
        assert pulled.diverged and pulled.erased
        admin.revoke_token(admin.create_token("x", scopes=["*"], rights="read").id)
        assert admin.rename_scope("copy", "other") and admin.drop_scope("other").commits
        assert auditor.verify().ok

    with psycopg.connect(urls["admin"], autocommit=True) as sql:
        for statement in (
            "ALTER TABLE everwas.commits DISABLE TRIGGER ALL",
            "SET session_replication_role = replica",
            "UPDATE everwas.commits SET actor = 'x'",
            "UPDATE everwas.commits SET branch = 5",
            "DELETE FROM everwas.events",
            "DELETE FROM everwas.claims",
            "SET everwas.dropping = 'on'; DELETE FROM everwas.claims",
            "TRUNCATE everwas.writes",
        ):
            with pytest.raises(
                (psycopg.errors.InsufficientPrivilege, psycopg.errors.RestrictViolation)
            ):
                sql.execute(statement)
