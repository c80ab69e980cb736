"""What someone who owns the database, or an export, might do, and how each is found."""

import json

import psycopg
import pytest
from helpers import git, lives
from hosted import bag_of_words

from everwas import Embedder, InvalidInput, Ledger, verify_export

LOG = ["commits", "writes", "events"]
WORDS = Embedder("words", bag_of_words)


def copy(table, change, where="seq = 2"):
    return (
        f"CREATE TEMP TABLE t ON COMMIT DROP AS SELECT * FROM {table} WHERE {where} LIMIT 1; "
        f"UPDATE t SET {change}; INSERT INTO {table} TABLE t"
    )


def tamper(url, statements, scope):
    """The statements see only this scope's rows."""
    with psycopg.connect(url) as sql:
        sql.execute("SET LOCAL citus.propagate_set_commands = local")
        sql.execute("SET LOCAL session_replication_role = replica")
        sql.execute("SET search_path = pg_temp")
        found = sql.execute("SELECT scope FROM everwas.scopes WHERE name = %s", [scope]).fetchone()
        tables = "SELECT table_name FROM information_schema.columns WHERE column_name = 'scope'"
        tables += " AND data_type = 'integer'"
        tables += " AND table_schema = 'everwas' AND table_name <> 'directory'"
        on_citus = sql.execute("SELECT FROM pg_extension WHERE extname = 'citus'").rowcount
        for (table,) in sql.execute(tables).fetchall():
            if on_citus:  # It cannot change a view, so the earlier tests' scopes go instead.
                sql.execute(f"DELETE FROM everwas.{table} WHERE scope <> {found[0]}")
            else:
                view = f"SELECT * FROM everwas.{table} WHERE scope = {found[0]}"
                sql.execute(f"CREATE TEMP VIEW {table} AS {view}")
        if on_citus:
            sql.execute("SET search_path = everwas")
        sql.execute(statements)


@pytest.fixture(scope="module")
def url(make_database):
    return make_database()


@pytest.fixture(scope="module")
def ledger(url):
    with Ledger.open(url, embedder=WORDS) as opened:
        yield opened


@pytest.fixture
def story(memory, ledger, scope):
    lives(memory, "Bern", 1, source="a source", text="a text", type="a type")
    lives(memory, "Oslo", 5, message="a message", metadata={"a": 1})
    memory.tag("v1")
    side = memory.branch("side")
    lives(side, "Rome", 7)
    lives(memory, "Nice", 9, start=40)
    ledger.catch_up(scope)
    assert memory.verify().ok
    return memory


IN_THE_LOG = [
    ("UPDATE commits SET actor = 'x' WHERE seq = 2", 1, "#2 does not match its hash"),
    (
        "UPDATE commits SET recorded_at = '2000-01-01' WHERE seq = 2",
        1,
        "#2 is recorded earlier",
    ),
    ("UPDATE commits SET hash = sha256('x') WHERE seq = 1", 0, "#1 does not match"),
    (
        "UPDATE commits SET parent = sha256('x') WHERE seq = 3 AND branch = 0",
        2,
        "#3 does not follow",
    ),
    ("UPDATE writes SET exclusive = false WHERE seq = 2", 1, "#2 does not match"),
    (
        "UPDATE events SET spans = '{(,)}' WHERE seq = 3 AND branch = 0 AND n = 2",
        2,
        "#3 does not match",
    ),
    ("UPDATE events SET n = n + 10 - 2 * n WHERE seq = 2", 1, "#2 does not match"),
    ("DELETE FROM events WHERE seq = 2 AND n = 2", 1, "#2 does not match"),
    ("DELETE FROM writes WHERE seq = 1", 0, "#1 does not match"),
    ("DELETE FROM commits WHERE seq = 2", 1, "#2 is missing"),
    ("; ".join(f"DELETE FROM {t} WHERE seq = 3 AND branch = 0" for t in LOG), 2, "ends at #2"),
    ("UPDATE events SET seq = 7 WHERE seq = 3 AND branch = 0", 2, "#3 does not match"),
    ("UPDATE contents SET body = '\"x\"' WHERE body LIKE '%message%'", 1, "is altered"),
    ("DELETE FROM contents WHERE body LIKE '%source%'", 0, "is missing"),
    ("UPDATE claims SET body = replace(body, 'Nice', 'Rome')", 2, "is altered"),
    ("UPDATE claims SET slot = md5('')::uuid WHERE body LIKE '%Oslo%'", 1, "is altered"),
    ("UPDATE claims SET subject_key = md5('')::uuid", 3, "filed under other keys"),
    (copy("commits", "seq = 4", "seq = 3 AND branch = 0"), 3, "#4 does not follow"),
    (copy("writes", "n = 2"), 1, "#2 does not match"),
    (copy("events", "n = 9"), 1, "#2 does not match"),
    (copy("writes", "branch = 1"), 3, "1 write outside its branches"),
    (copy("events", "branch = 7"), 3, "1 event outside its branches"),
    (copy("claims", "fact = gen_random_uuid()", "true"), 3, "has been added"),
    (copy("contents", "digest = sha256('x')", "body LIKE '%a text%'"), 3, "has been added"),
    (copy("contents", "digest = sha256('x')", "body LIKE '%a source%'"), 3, "has been added"),
    ("DELETE FROM claims WHERE body LIKE '%Oslo%'", 1, "is missing"),
    (
        "UPDATE commits SET seq = 9 WHERE seq = 1; UPDATE commits SET seq = 1 WHERE seq = 2; "
        "UPDATE commits SET seq = 2 WHERE seq = 9",
        0,
        "#1 does not follow",
    ),
    (
        "INSERT INTO erased SELECT scope, digest FROM contents WHERE body LIKE '%source%'; "
        "DELETE FROM contents WHERE body LIKE '%source%'",
        3,
        "no commit erases it",
    ),
    ("UPDATE writes SET actor = 'x' WHERE branch = 1", 3, "branch 'side': commit #3 does not"),
    ("DELETE FROM branches WHERE branch = 1", 3, "outside its branches"),
    ("UPDATE branches SET closed = 'merged' WHERE branch = 1", 3, "not as its commits left"),
    ("UPDATE branches SET parent = 1 WHERE branch = 1", 3, "does not fork where"),
    ("UPDATE commits SET reverts = '{1}' WHERE seq = 2", 1, "a shape that everwas never writes"),
    (
        "UPDATE commits SET drops = '{{1,NULL}}' WHERE seq = 2",
        1,
        "a shape that everwas never writes",
    ),
    ("UPDATE commits SET erases = '{{NULL}}' WHERE seq = 2", 1, "#2"),
    ("UPDATE writes SET replaces = '{NULL}' WHERE seq = 2", 1, "#2"),
    ("UPDATE branches SET forks = '{}' WHERE name = 'side'", 0, "no line of ancestors"),
    ("UPDATE branches SET forks = '{NULL}' WHERE name = 'side'", 0, "no line of ancestors"),
    ("UPDATE tags SET seq = 1", 3, "tag 'v1' has been moved"),
]
IN_WHAT_IS_DERIVED = [
    ("UPDATE state_periods SET valid_from = '1990-01-01' WHERE known_from = 2", "state"),
    ("DELETE FROM state_facts WHERE seq = 1", "state"),
    (copy("state_periods", "fact = gen_random_uuid()", "true"), "state"),
    ("UPDATE state_facts SET wording = NULL", "state"),
    ("UPDATE builds SET checkpoint = 9 WHERE projection = 'state'", "state"),
    ("UPDATE documents SET subject = 'Bo' WHERE doc = 2", "keywords"),
    ("DELETE FROM postings WHERE term = 'bern'", "keywords"),
    ("UPDATE postings SET count = 9 WHERE term = 'rome'", "branch 'side': the keywords"),
    ("UPDATE postings SET later = later || int8send(9::int8 << 32)", "keywords"),
    ("UPDATE documents SET said_at = '1990-01-01' WHERE seq = 1", "keywords"),
    ("UPDATE documents SET said_once = true WHERE seq = 1", "keywords"),
    ("UPDATE documents SET terms = '' WHERE seq = 1", "keywords"),
    (
        "INSERT INTO confirmations SELECT scope, build, fact, fact, 1, 7, now() FROM documents",
        "keywords",
    ),
    ("DELETE FROM vectors WHERE doc = 2", "vectors"),
    ("UPDATE tip_periods SET valid_from = '1990-01-01'", "tip"),
    ("UPDATE tip_facts SET exclusive = false", "tip"),
    ("UPDATE tip_slots SET said_at = '1990-01-01'", "tip"),
    (copy("tip_periods", "slot = gen_random_uuid(), valid_to = '2090-01-01'", "true"), "tip"),
]


@pytest.mark.parametrize(("tampering", "sound", "problem"), IN_THE_LOG)
def test_verify_names_the_first_fault(url, scope, story, tampering, sound, problem):
    tamper(url, tampering, scope)
    found = story.verify()
    assert (found.ok, found.commits) == (False, sound)
    assert problem in found.problem


@pytest.mark.parametrize(("tampering", "problem"), IN_WHAT_IS_DERIVED)
def test_a_wrong_projection_is_found_and_mended(url, ledger, scope, story, tampering, problem):
    tamper(url, tampering, scope)
    assert problem in story.verify().problem
    ledger.replay(scope)
    assert story.verify().ok


def test_an_erasure_that_is_put_back_is_found(url, scope, story):
    tamper(url, "CREATE TABLE public.kept AS SELECT * FROM contents", scope)
    story.erase(mentions="a source")
    tamper(url, "INSERT INTO contents SELECT * FROM public.kept WHERE body LIKE '%source%'", scope)
    assert "has been undone" in story.verify().problem


def cut(seq):
    """Leaves a shorter history that is sound in itself."""
    return f"""
        DELETE FROM claims c USING writes w
        WHERE (w.scope, w.fact) = (c.scope, c.fact) AND seq > {seq};
        {"; ".join(f"DELETE FROM {table} WHERE seq > {seq}" for table in LOG)};
        DELETE FROM builds; DELETE FROM branches WHERE branch > 0;
        UPDATE branches b SET head = c.seq, hash = c.hash, recorded_at = c.recorded_at
        FROM commits c WHERE c.scope = b.scope AND seq = {seq}"""


@pytest.mark.parametrize("kept", ["checkpoint", "export"])
def test_only_what_was_kept_elsewhere_shows_a_sound_forgery(private, cli, monkeypatch, kept):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    memory = private.ledger.scope("s")
    for n, city in enumerate(["Bern", "Oslo", "Nice"]):
        lives(memory, city, n)
    memory.tag("v1", 1)
    memory.branch("side").remember("aside")
    if kept == "export":
        memory.export(kept)
    else:
        with open(kept, "w") as file:  # noqa: PTH123
            file.write(cli("checkpoint").out)

    def problem():
        ran = cli("verify", "--against", kept, "--json")
        assert ran.status == (1 if json.loads(ran.out)["problem"] else 0)
        assert cli("verify", "--against", kept, "--scope", "s").status == ran.status
        return json.loads(ran.out)["problem"]

    lives(memory, "Linz", 8)
    assert problem() is None
    for tampering, expected in [
        ("DELETE FROM tags", "tag 'v1' no longer names #1"),
        (cut(3), "branch 'side' has lost #4"),
        (cut(2), "it ends at #2, and went up to #3"),
    ]:
        tamper(private.url, tampering, "s")
        private.ledger.replay()
        assert memory.verify().ok and expected in problem()
    lives(memory, "Gent", 2)
    assert memory.verify().ok and "rewritten, at #3" in problem()
    tamper(private.url, "UPDATE scopes SET name = 'other'", "s")
    assert problem() == "scope 's': the scope is missing"
    assert private.ledger.verify().problem == "the directory does not lead to scope 'other'"
    tamper(private.url, "DELETE FROM scopes", "other")
    assert "has commits, but no name" in private.ledger.verify().problem


def test_what_is_no_checkpoint_is_refused(story, tmp_path):
    for text in ("", "{}", '{"format": 2, "taken_at": "2020-01-01T00:00:00Z", "anchors": []}'):
        (tmp_path / "file").write_text(text)
        with pytest.raises(InvalidInput, match="not what `everwas checkpoint` prints"):
            story.verify(against=tmp_path / "file")


def test_an_export_cannot_pass_off_a_removal_as_an_erasure(story, tmp_path):
    story.export(tmp_path)
    file = tmp_path / "verify/0000/0000001.content"
    lines = file.read_text().splitlines(keepends=True)
    [source] = [line for line in lines if "a source" in line]
    stone = f'{{"id":"{json.loads(source)["digest"]}","record":"erased"}}\n'
    file.write_text("".join(stone if line is source else line for line in lines))
    assert "no commit erases it" in verify_export(tmp_path).problem
    git(tmp_path, "checkout", ".")
    assert verify_export(tmp_path).ok
