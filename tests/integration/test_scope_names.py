"""Renaming and dropping scopes: what follows, what stays, and that the name is gone."""

import hashlib
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import psycopg
import pytest
from helpers import lives, lock_waiters, objects, tamper, wait_for
from hosted import bag_of_words
from remains import pg_dump

from everwas import (
    Conflict,
    Embedder,
    EverwasError,
    EverwasWarning,
    InvalidInput,
    Ledger,
    Locked,
    NotFound,
    generate_key,
    verify_export,
    verify_proof,
)
from everwas.ledger.base.read_notes import collecting_notes

NAME = "ana@example.org"
COUNT_ROWS = """
SELECT table_name, query_to_xml(
    format('SELECT count(*) FROM everwas.%%I WHERE scope = %%s', table_name, %s), false, true, '')
FROM information_schema.columns
WHERE (table_schema, column_name, data_type) = ('everwas', 'scope', 'integer')
"""


def fill(ledger, name, word, folder):
    """Give a scope a row in as many tables as possible."""
    memory = ledger.scope(name, actor="tester")
    for n, city in enumerate(["Bern", "Oslo"]):
        lives(memory, f"{word} {city}", n, source=f"{word} source", key=f"{name}/{n}")
    memory.remember(f"{word} text", key="plain", message=f"{word} message")
    memory.erase(memory.remember(f"{word} erased").fact)
    memory.declare("LIVES_IN", exclusive=True)
    memory.tag("v1")
    memory.branch("side").branch("deeper").remember(f"{word} aside")
    memory.proposing().remember(f"{word} proposed")
    run = ledger.scope(name, actor="tester", run="run")
    run.remember(f"{word} derived", derived_from=run.facts(subject="Ana"))
    memory.retain(reads="90d")
    memory.set_mirror(folder / name)
    ledger.catch_up(name)
    return memory


def traces(private, word):
    """The spellings and digests of `word` that the database has, in its statistics too."""
    stats = private.sql.execute("SELECT s::text FROM pg_stats s WHERE schemaname = 'everwas'")
    dump = pg_dump(private.url) + str(stats.fetchall())
    digests = (hashlib.new(kind, word.encode()).hexdigest()[:16] for kind in ("md5", "sha256"))
    return [each for each in (word, *digests) if each in dump]


def rows_of(private, number):
    counts = private.sql.execute(COUNT_ROWS, [number])
    return {table: xml for table, xml in counts if "<count>0<" not in xml}


def test_a_renamed_scope_keeps_all_but_its_name(private, tmp_path):
    ledger = private.ledger
    memory = fill(ledger, NAME, "some", tmp_path)
    ledger.scope("other").remember("Other")
    lists = [NAME], ["x", NAME, "c/1"], ["*@example.org"], ["c/*"]
    tokens = [ledger.create_token("agent", scopes=each, rights="read") for each in lists]
    ledger.revoke_token(tokens[1].id)
    before = memory.commits(), memory.facts(status="any"), memory.branches(), memory.tags()
    with memory.lock("job"):
        private.sql.execute("ANALYZE")
        done = ledger.rename_scope(NAME, "c/1")
        with pytest.raises(Locked, match="was lost"):
            memory.remember("Too late")
    assert not traces(private, NAME)
    assert done.tokens == sorted(token.id for token in tokens[:2])
    assert [token.scopes for token in ledger.tokens()] == [["c/1"], ["x", "c/1"], *lists[2:]]
    expected = "1 lease", "2 idempotency keys", "turned off", "no longer open to 1", "now open to 1"
    assert all(words in note for words, note in zip(expected, done.notes, strict=True))

    memory = ledger.scope("c/1", actor="tester")
    assert (
        memory.commits(),
        memory.facts(status="any"),
        memory.branches(),
        memory.tags(),
    ) == before
    assert memory.remember("some text", key="plain", message="some message").seq == 3
    assert memory.search("Oslo")[0].fact.scope == "c/1" and ledger.verify().ok
    assert [scope.name for scope in ledger.scopes()] == ["c/1", "other"]


@pytest.mark.slow
def test_a_mirror_goes_on_after_a_renaming(ledger, memory, scope, tmp_path):
    memory.remember("One")
    memory.set_mirror(tmp_path / "mirror")
    ledger.catch_up(scope)
    [note] = ledger.rename_scope(scope, new := f"{scope} (new)").notes
    ledger.scope(new).remember("Two")
    ledger.catch_up(new)
    assert "keeps the old name in its files" in note and ledger.scope(new).mirror().behind == 0
    assert ledger.scope(new).verify(against=tmp_path / "mirror").ok
    assert not ledger.rename_scope(new, scope).tokens


def test_a_drop_leaves_nothing_of_its_scope_and_all_of_the_others(private, cluster, tmp_path):
    ledger = private.ledger
    fill(ledger, NAME, "secret", tmp_path), fill(ledger, "*", "kept", tmp_path)
    private.sql.execute("CREATE TABLE everwas.later AS SELECT scope, name FROM everwas.scopes")
    if cluster:
        private.sql.execute(
            "SELECT create_distributed_table('everwas.later', 'scope', 'hash', 'everwas.scopes')"
        )
    [(dropped,), (kept,)] = private.sql.execute("SELECT scope FROM everwas.scopes ORDER BY 1")
    for scopes in ([NAME], [NAME, "b"]):
        ledger.create_token("agent", scopes=scopes, rights="read")
    private.sql.execute("ANALYZE everwas.scopes, everwas.tokens, everwas.mirrors")
    before, others = rows_of(private, dropped), rows_of(private, kept)
    preview = ledger.drop_scope(NAME, dry_run=True)
    assert len(before) > 18 and rows_of(private, dropped) == before
    assert not any(token.revoked_at for token in ledger.tokens())

    done = ledger.drop_scope(NAME)
    assert (done.commits, done.tokens, done.notes) == (10, preview.tokens, preview.notes)
    assert not rows_of(private, dropped) and rows_of(private, kept) == others
    assert not traces(private, NAME) and not traces(private, "secret")
    assert [(t.scopes, bool(t.revoked_at)) for t in ledger.tokens()] == [([], True), (["b"], False)]
    assert ledger.verify().ok and ledger.scope(NAME).remember("Afresh").seq == 1
    with pytest.raises(psycopg.errors.RestrictViolation):
        private.sql.execute("DELETE FROM everwas.dropped_commits")


def test_a_drop_takes_a_large_scopes_own_table_of_vectors(private):
    private.ledger.scope("s").remember("One")
    private.sql.execute("""
        INSERT INTO everwas.builds (scope, branch, projection, variant, serving)
        SELECT scope, 0, 'vectors', 'v', true FROM everwas.scopes;
        UPDATE everwas.builds SET own_table = true""")
    [(build,)] = private.sql.execute("SELECT build FROM everwas.builds")
    private.sql.execute(f"SELECT everwas.provide_vector_table({build})")
    own = "SELECT count(*) FROM pg_tables WHERE tablename ~ '^vectors_of_'"
    assert private.sql.execute(own).fetchone() == (1,)
    private.ledger.drop_scope("s")
    assert private.sql.execute(own).fetchone() == (0,)


def test_what_cannot_be_renamed_or_dropped_changes_nothing(ledger, memory, scope):
    memory.remember("One")
    ledger.scope(taken := f"{scope}/2").remember("Two")
    for error, call, *names in [
        (Conflict, ledger.rename_scope, scope, taken),
        (NotFound, ledger.rename_scope, f"{scope}/3", f"{scope}/4"),
        (InvalidInput, ledger.rename_scope, scope, scope),
        (InvalidInput, ledger.rename_scope, scope, " "),
        (NotFound, ledger.drop_scope, f"{scope}*"),
    ]:
        with pytest.raises(error):
            call(*names)
    with memory.commit(), pytest.raises(Locked, match="wait for itself"):
        ledger.rename_scope(taken, scope)
    assert [fact.scope for fact in ledger.facts(f"{scope}*")] == [scope, taken]


def test_a_hold_refuses_a_drop_and_outlasts_a_renaming(private):
    ledger = private.ledger
    ledger.scope("a").remember("One", key="a/1")
    ledger.scope("a").hold("lawsuit")
    assert "a hold keeps 1 idempotency key" in ledger.rename_scope("a", "b").notes[0]
    for dry_run in (True, False):
        with pytest.raises(Conflict, match="under the hold 'lawsuit'"):
            ledger.drop_scope("b", dry_run=dry_run)
    with pytest.raises(psycopg.Error, match="under the hold 'lawsuit'"):
        private.sql.execute("SELECT everwas.drop_scope(scope, 'owner') FROM everwas.directory")
    ledger.scope("b").release("lawsuit")
    assert ledger.drop_scope("b").commits == 3


@pytest.mark.slow
def test_links_and_recorded_reads_follow_a_renaming_and_outlast_a_drop(private, tmp_path):
    ledger, verifier = private.ledger, generate_key(tmp_path / "key", "example.com")
    premise = ledger.scope(NAME).remember("A secret premise").fact
    agent = ledger.scope("team", actor="agent", run="run-1")
    agent.remember("Something else")
    assert agent.search("secret", also=[NAME])
    derived = agent.remember("Derived", derived_from=[premise], key="k").fact
    ledger.scope(NAME).revert(1, cascade="derived", step="undo")
    ledger.revert("*", "undo")
    with pytest.warns(EverwasWarning, match="no scope"):
        ledger.scope("new", run="run-2").facts()

    assert "recorded reads are gone" in ledger.rename_scope(NAME, "new").notes[0]
    assert not traces(private, NAME)
    impact = ledger.scope("new").impact(premise.id)
    assert (impact.derived, [read.scope for read in impact.reads]) == ([derived], ["new"])
    proof = agent.prove(derived, sign=tmp_path / "key")

    ledger.drop_scope("new")
    assert not traces(private, "secret")
    assert [(read.scope, read.erased) for read in ledger.reads("run-1")] == [("team", True)]
    assert derived in agent.facts() and agent.blame(derived) and agent.context("Derived")
    assert agent.retract(derived, cascade="exposed") and ledger.recheck("*")
    assert verify_proof(proof, verifier) and ledger.verify(against=proof, verifier=verifier)
    assert ledger.backup(tmp_path).commits


@pytest.mark.slow
@pytest.mark.parametrize("new", ["new", None])
def test_an_extraction_in_flight_does_not_bring_the_name_back(private, hosted, new):
    hosted.script = 2 * [[{"op": "new", "quote": "Bo is in", "text": "Bo is in", "confidence": 1}]]
    hosted.gate.clear()
    with Ledger.open(private.url, extractor="small") as ledger, ThreadPoolExecutor(1) as thread:
        adding = thread.submit(ledger.scope(NAME).add, "Bo is in")
        wait_for(hosted.questions)
        ledger.rename_scope(NAME, new) if new else ledger.drop_scope(NAME)
        hosted.gate.set()
        with pytest.raises(NotFound, match="has just been renamed or dropped"):
            adding.result()
        ledger.catch_up()
        assert [(s.name, s.head) for s in ledger.scopes()] == [("new", 2)] * bool(new)
    assert private.sql.execute("SELECT name FROM everwas.scopes").fetchall() == [(new,)] * bool(new)


@pytest.mark.slow
def test_an_embedding_in_flight_stores_nothing_in_a_dropped_scope(private):
    def embed(texts):
        private.ledger.drop_scope("s")
        return bag_of_words(texts)

    with Ledger.open(private.url, embedder=Embedder("slow", embed)) as ledger:
        ledger.scope("s").remember("One")
        [(number,)] = private.sql.execute("SELECT scope FROM everwas.scopes")
        ledger.catch_up()
    assert not rows_of(private, number)


@pytest.mark.slow
def test_a_read_that_a_drop_overtakes_is_not_recorded(private):
    def rerank(query, texts):
        private.ledger.drop_scope(NAME)
        return [1.0] * len(texts)

    private.ledger.scope(NAME).remember("One")
    with pytest.raises(EverwasError, match="has just been renamed or dropped"):
        private.ledger.scope(NAME, run="run").search("One", reranker=rerank)
    assert private.sql.execute("SELECT count(*) FROM everwas.scopes").fetchone() == (0,)


def test_a_renaming_waits_for_the_writers_of_both_names(private):
    ledger = private.ledger
    ledger.scope("a").remember("One")
    with ThreadPoolExecutor(1) as thread:
        for writing, new in (("b", "b"), ("a", "c")):
            with ledger.scope(writing).commit() as tx:
                tx.remember("In flight")
                renaming = thread.submit(ledger.rename_scope, "a", new)
                wait_for(lambda: lock_waiters(private.sql))
            assert isinstance(renaming.exception(), Conflict) == (new == "b")
    assert {scope.name: scope.head for scope in ledger.scopes()} == {"b": 1, "c": 2}


def test_earlier_checkpoints_follow_renamings_and_report_drops(private, make_database, tmp_path):
    ledger, verifier = private.ledger, generate_key(tmp_path / "key", "example.com")
    for name in "abc":
        lives(ledger.scope(name), name)
    ledger.clone(ledger.scope("c").export(tmp_path / "c").path, scope="copy of c")
    kept = [
        {"against": ledger.checkpoint()},
        {"against": ledger.scope("a").export(tmp_path / "a").path},
        {"against": ledger.scope("a").checkpoint(sign=tmp_path / "key"), "verifier": verifier},
    ]
    for old, new in ("at", "ba", "tb", "bz"):  # Another scope ends up with the name `a`.
        ledger.rename_scope(old, new)
        ledger.scope(new).remember("More")
        assert all(ledger.verify(**each).ok for each in kept)
    assert all(ledger.scope("z").verify(**each).ok for each in kept)
    assert ledger.verify(**kept[0]).scopes["z"].notes == ["the history of 'a' is now 'z'"]
    assert objects(ledger.scope("z").facts(subject="Ana")) == ["a"]

    when = ledger.drop_scope("z", actor="officer").dropped_at
    said = f"the scope was dropped at {when:%Y-%m-%d %H:%M:%S} UTC, by 'officer'"
    with Ledger.open(make_database()) as restored:
        restored.load(ledger.backup(tmp_path).path)
        for each in kept:
            assert ledger.verify(**each).problem.endswith(said)
            assert restored.verify(**each).problem.endswith(said)
            allowed = restored.verify(**each, allow_drops=True)
            assert allowed.ok and any(said in found.notes for found in allowed.scopes.values())

    ledger.drop_scope("c")  # Its clone has a place of its own in the checkpoint.
    assert "was dropped" in ledger.scope("c").verify(**kept[0]).problem
    assert ledger.scope("c").verify(**kept[0], allow_drops=True).ok
    tamper(private.sql, "DELETE FROM everwas.dropped_commits")
    assert ledger.scope("c").verify(**kept[0], allow_drops=True).problem == "the scope is missing"


@pytest.mark.slow
def test_a_load_says_that_it_brings_back_what_was_dropped(private, tmp_path):
    ledger = private.ledger
    ledger.scope("s").remember("One")
    backup, kept = ledger.backup(tmp_path).path, ledger.checkpoint()
    ledger.drop_scope("s")
    [note] = ledger.load(backup).notes
    assert note.startswith("'s' is back, though the scope was dropped at")
    assert ledger.verify(against=kept).ok


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_whatever_happens_later_all_that_was_signed_stays_sound(private, tmp_path, seed):
    rng, ledger, key = random.Random(seed), private.ledger, tmp_path / "key"
    verifier, name = generate_key(key, "example.com"), "name-0"
    lives(ledger.scope(name), "Start")
    kept, proofs = [], {}
    for n in range(1, 50):
        memory = ledger.scope(name)
        fact = rng.choice(memory.facts(status="any"))
        match rng.randrange(9):
            case 0:
                lives(memory.branch(f"b{n}"), f"City {n}")
                memory.merge(f"b{n}")
            case 1:
                memory.revert(lives(memory, f"City {n}").seq)
            case 2 if fact.object != "Start":
                memory.erase(fact)
            case 3:
                name = ledger.rename_scope(name, f"name-{n}").scope
            case 4:
                ledger.replay(name)
            case 5:
                kept.append({"against": ledger.checkpoint()})
                kept.append({"against": memory.checkpoint(sign=key), "verifier": verifier})
            case 6:
                with collecting_notes():
                    proofs[memory.prove(fact, sign=key)] = fact
            case 7:
                backup = ledger.backup(tmp_path).path
                ledger.drop_scope(name)
                assert not any(ledger.verify(**each).ok for each in kept)
                ledger.load(backup)
            case _:
                lives(memory, f"City {n}", rng.randrange(99), text=f"Words {n}")
    export = ledger.scope(name).export(tmp_path / "export").path
    assert kept and all(ledger.verify(**each).ok for each in kept)
    assert proofs and set(re.findall(r"name-\d+", pg_dump(private.url))) == {name}
    for proof, fact in proofs.items():
        assert verify_proof(proof, verifier).fact.id == fact.id
        assert verify_export(export, against=proof, verifier=verifier).ok


def test_the_commands(cli, memory, scope):
    memory.remember("One")
    assert cli("rename-scope", scope, new := f"{scope}!").out == f"The scope is now {new}.\n"
    assert "Would drop" in cli("drop-scope", new, "--dry-run").out
    assert json.loads(cli("drop-scope", new, "--json").out)["commits"] == 1
    assert cli("drop-scope", new).status == 2


@pytest.mark.slow
def test_over_http_it_takes_the_admin_right_under_both_names(served):
    def post(route, token, scope, **body):
        headers = {"Authorization": f"Bearer {token.secret}"}
        return httpx.post(
            f"{served.address}/v1/{route}",
            params={"scope": scope},
            json=body,
            headers=headers,
            trust_env=False,
            timeout=30,
        ).status_code

    served.ledger.scope("a").remember("One")
    exact, wide, _ = (
        served.ledger.create_token("admin", scopes=scopes, rights="admin")
        for scopes in (["a"], ["a", "t/*"], ["t/*"])
    )
    assert post("rename-scope", exact, "a", new="t/1") == 403
    assert post("rename-scope", wide, "a", new="t/*") == 403  # That would shadow a token's pattern.
    assert post("rename-scope", wide, "a", new="t/1") == 200
    assert post("remember", exact, "a", text="Two") == 403
    assert post("drop-scope", exact, "t/1") == 200
    assert post("remember", exact, "t/1", text="Two") == 401
    assert not served.ledger.scopes()
