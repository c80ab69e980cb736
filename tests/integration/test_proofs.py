"""Signed checkpoints and proofs, as an operator makes them and an outsider checks them."""

import gzip
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import ROOT, day, lives, slow, tamper

from everwas import (
    Conflict,
    EverwasWarning,
    InvalidInput,
    Ledger,
    NotFound,
    generate_key,
    verify_export,
    verify_proof,
)
from everwas.ledger.proofs import tree_head

GO_LIBRARY = Path("/usr/share/gocode")  # Where Debian's golang-golang-x-mod-dev puts it.


@pytest.fixture
def key(tmp_path):
    return tmp_path / "audit.key"


@pytest.fixture
def verifier(key):
    return generate_key(key, "example.com/memory")


def saved(name, text):
    Path(name).write_bytes(text.encode())
    return name


def test_an_audit_from_the_command_line(cli, memory, scope, monkeypatch):
    public = cli("keygen", "own.key", "--name", "example.com/é").out.strip()
    fact = lives(memory, "Bern", 1, text="Ana\u2028is in Bern", source="a private chat").fact
    first = memory.commits()[0].hash
    saved("note", note := cli("checkpoint", "--scope", scope, "--sign", "own.key").out)
    assert note.startswith(f"example.com/é/{first}\n1\n") and scope not in note
    memory.remember("Later")
    saved("proof", cli("prove", fact.short_id, "--scope", scope, "--sign", "own.key").out)
    memory.export("export")
    checks = [["--scope", scope, "--against", "note"], ["export", "--against", "note"], ["proof"]]
    checks.append(["export", "--against", "proof"])
    wrong = cli("keygen", "other.key", "--name", "example.com/é").out.strip()
    for check in checks:
        for given in (public, saved("public", public + "\r\n")):
            assert cli("verify", *check, "--verifier", given).status == 0
        for given, problem in ((wrong, "no signature by"), (public[:-3], "not an Ed25519 key")):
            ran = cli("verify", *check, "--verifier", given)
            assert ran.status == 1 and problem in ran.out
        ran = cli("verify", *check)
        assert ran.status == 2 and "verifier" in ran.err
        monkeypatch.setenv(
            "EVERWAS_URL", f"postgresql:///none?host={Path.cwd()}"
        )  # An outsider has no database.
    shown = cli("verify", "proof", "--verifier", public).out
    assert "Ana --LIVES_IN--> Bern" in shown and "in #1 by tester" in shown
    assert json.loads(cli("verify", "proof", "--verifier", public, "--json").out)["hash"] == first
    for damaged, problem in [
        (note.replace("\n1\n", "\n2\n"), "has been altered"),
        (note[:-20], "cut short"),
        (note.replace("\n", "\r\n"), "line endings"),
        ("", "cut short"),
    ]:
        ran = cli("verify", "export", "--against", saved("bad", damaged), "--verifier", public)
        assert ran.status == 1 and problem in ran.out
    saved("bad", Path("proof").read_text()[:900])
    assert cli("verify", "bad", "--verifier", public)[:2] == (1, "BROKEN  the proof is cut short\n")


@pytest.mark.parametrize("every", [13, slow(1)])
def test_no_byte_of_a_proof_can_be_changed_or_cut(memory, key, verifier, tmp_path, every):
    facts = [lives(memory, f"City {n}", n, text="Words", exclusive=False).fact for n in range(3)]
    proof, file = memory.prove(facts[1], sign=key).encode(), tmp_path / "proof"
    assert verify_proof(proof.decode(), verifier).fact.object == "City 1"
    for n, byte in list(enumerate(proof))[::-every]:
        for damaged in (proof[:n], proof[:n] + bytes([byte ^ 1]) + proof[n + 1 :]):
            file.write_bytes(damaged)
            assert verify_proof(file, verifier).problem, damaged


def test_a_proof_has_no_other_content_and_survives_the_erasure_of_it(memory, key, verifier):
    with memory.commit(source="secret source", message="secret message", step="s") as tx:
        fact = tx.remember("Public", metadata={"n": 1}, valid_from=day(3))
        other = tx.remember("secret neighbour")
    before = memory.prove(fact, sign=key)
    memory.erase(mentions="secret")
    for proof in (before, memory.prove(fact, sign=key)):
        found = verify_proof(proof, verifier)
        assert (found.fact.text, found.fact.metadata, found.seq) == ("Public", {"n": 1}, 1)
        assert (found.recorded_at, found.valid_from) == (tx.result.recorded_at, day(3))
        assert "secret" not in proof
    with pytest.raises(NotFound, match="has been erased"):
        memory.prove(other, sign=key)


def test_the_words_of_one_proof_do_not_fit_the_commit_of_another(memory, key, verifier):
    one, two = (memory.prove(memory.remember(text).fact, sign=key) for text in ("One", "Two"))
    mixed = one.partition("\n\n")[0] + "\n\n" + two.partition("\n\n")[2]
    assert "did not record these words" in verify_proof(mixed, verifier).problem


def test_which_write_is_proven_and_what_the_caller_is_told(memory, key, verifier):
    def proven(fact, **more):
        return verify_proof(memory.prove(fact, sign=key, **more), verifier)

    fact = lives(memory, "Bern", 1).fact
    memory.reconfirm(fact)
    memory.end(fact)
    with pytest.warns(EverwasWarning, match="is ended by now"):
        assert (proven(fact).seq, proven(fact, commit=2).seq) == (1, 2)
    with pytest.raises(NotFound, match="no write in #3 states"):
        proven(fact, commit=3)

    side = memory.branch("side")
    aside = side.remember(subject="Bo", predicate="works at", object="Acme").fact
    with pytest.raises(NotFound, match="no write on main"):
        proven(aside)
    with pytest.raises(InvalidInput, match="only main"):
        side.prove(aside, sign=key)
    merge = memory.merge("side")
    assert proven(aside).recorded_at == merge.recorded_at

    memory.declare("EMPLOYER", exclusive=True, aliases=["works at"])
    with pytest.warns(EverwasWarning, match="reads otherwise now"):
        found = proven(memory.facts(predicate="EMPLOYER")[0])
    assert (found.seq, found.fact.predicate) == (merge.seq, "works at")


def test_a_proof_of_an_imported_time_says_so(memory, key, verifier, tmp_path):
    (file := tmp_path / "old.jsonl").write_text('{"text": "Old", "recorded_at": "2001-01-01"}\n')
    memory.import_file(file)
    found = verify_proof(memory.prove(memory.facts()[0], sign=key), verifier)
    assert found.recorded_at.year == 2001 and "imported history" in found.notes[0]


def test_a_restored_backup_is_signed_only_once_it_has_the_signed_commits(
    private, make_database, key, verifier, tmp_path
):
    memory = private.ledger.scope("s")
    fact = memory.remember("One").fact
    backup = private.ledger.backup(tmp_path).path
    memory.export(tmp_path / "early")
    memory.remember("Two")
    note = memory.checkpoint(sign=key)
    signed = {"against": note, "verifier": verifier}
    assert "ends at #1" in verify_export(tmp_path / "early", **signed).problem
    memory.export(tmp_path / "export")
    with Ledger.open(make_database()) as other:
        assert "the scope is missing" in other.verify(**signed).problem
        other.load(backup)
        restored = other.scope("s")
        for problem in ("ends at #1, and was signed up to #2", "differs from the one that was"):
            assert problem in other.verify(**signed).problem
            with pytest.raises(Conflict, match=problem):
                restored.checkpoint(sign=key)
            with pytest.raises(Conflict, match=problem):
                restored.prove(fact, sign=key)
            restored.remember(f"Another, as it {problem}")
        generate_key(tmp_path / "new.key", "example.com/restored")
        assert restored.checkpoint(sign=tmp_path / "new.key")

        # The pull moves aside the commits that the new key signed, and brings those of the old.
        assert restored.pull(tmp_path / "export").diverged
        assert other.verify(**signed).ok and restored.checkpoint(sign=key) == note
        with pytest.raises(Conflict, match="could contradict"):
            restored.checkpoint(sign=tmp_path / "new.key")


def test_of_two_clones_that_have_diverged_only_one_is_signed(private, key, verifier, tmp_path):
    (memory := private.ledger.scope("s")).remember("One")
    private.ledger.clone(memory.export(tmp_path / "export").path, scope="copy")
    both = memory, private.ledger.scope("copy")
    for each in both:
        each.remember("Two")
    with ThreadPoolExecutor(2) as threads:
        tries = [threads.submit(each.checkpoint, sign=key) for each in both]
    [note] = [each.result() for each in tries if not isinstance(each.exception(), Conflict)]
    assert private.ledger.verify(against=note, verifier=verifier).ok
    assert sorted(each.verify(against=note, verifier=verifier).ok for each in both) == [False, True]


def test_a_key_does_not_sign_without_its_record(memory, key, verifier, tmp_path):
    memory.remember("One")
    note, record = memory.checkpoint(sign=key), tmp_path / "audit.key.signed"
    (tmp_path / "link").symlink_to(key)
    moved = shutil.copy(key, tmp_path / "moved.key")
    with pytest.raises(InvalidInput, match=r"moved\.key\.signed is missing"):
        memory.checkpoint(sign=moved)
    assert memory.checkpoint(sign=moved, record=record) == note
    assert memory.checkpoint(sign=tmp_path / "link") == note
    [last] = (each for each in record.iterdir() if each.read_text() == note)
    last.write_text(note[:50])
    with pytest.raises(Conflict, match="is damaged"):
        memory.checkpoint(sign=key)


def test_a_broken_chain_is_not_signed(private, key, verifier, monkeypatch):
    monkeypatch.setattr(tree_head, "_PAGE", 2)
    memory = private.ledger.scope("s")
    with pytest.raises(NotFound, match="nothing to sign"):
        memory.checkpoint(sign=key)
    for n in range(5):
        assert verify_proof(memory.prove(memory.remember(str(n)).fact, sign=key), verifier)
    tamper(private.sql, "UPDATE everwas.commits SET parent = hash WHERE seq = 3")
    with pytest.raises(Conflict, match="is broken at #4 or before"):
        memory.checkpoint(sign=key)


def test_a_private_key_is_its_owners_alone_and_is_never_repeated(
    private, cli, key, verifier, monkeypatch, caplog
):
    monkeypatch.setenv("EVERWAS_URL", private.url)
    caplog.set_level(1)
    private.ledger.scope("s").remember("One")
    text = key.read_text()
    secret = text.strip().split("+", 4)[4][:30]
    assert [os.stat(f"{key}{end}").st_mode & 0o777 for end in ("", ".signed")] == [0o600, 0o700]  # noqa: PTH116
    saved("note", cli("checkpoint", "--sign", key).out)
    Path(saved("cut.key", text[:-6])).chmod(0o600)
    shutil.copyfile(key, "open.key")
    Path("open.key").chmod(0o640)
    for arguments, status, message in [
        (["keygen", key, "--name", "again"], 2, f"its verifier key is {verifier}"),
        (["keygen", "new.key", "--name", "a b"], 2, "no spaces"),
        (["checkpoint", "--sign", "open.key"], 2, "open to other users"),
        (["checkpoint", "--sign", "cut.key"], 2, "not what `everwas keygen` writes"),
        (["checkpoint", "--sign", text.strip()], 2, "a private key itself"),
        (["checkpoint", "--scope", "s"], 2, "go with --sign"),
        (["verify", "--against", "note", "--verifier", key], 1, "is a private key"),
        (["verify", "--against", "note", "--verifier", text], 1, "is a private key"),
        (["verify", "--against", key, "--verifier", verifier], 1, "not a signed note"),
        (["verify", "--against", key], 2, "not what `everwas checkpoint` prints"),
        (["verify", "--against", text], 2, "a private key itself"),
        (["verify", key, "--verifier", verifier], 1, "not a proof"),
        (["verify", text.strip()], 2, "a private key itself"),
    ]:
        ran = cli(*arguments)
        assert ran.status == status and message in ran.out + ran.err, ran
        assert secret not in ran.out + ran.err + caplog.text
    assert key.read_text() == text
    assert secret.encode() not in gzip.decompress(private.ledger.backup(".").path.read_bytes())


@pytest.mark.slow
def test_gos_sumdb_signs_the_same_bytes_and_accepts_every_proof(memory, key, verifier, tmp_path):
    if not (shutil.which("go") and (GO_LIBRARY / "src/golang.org/x/mod/sumdb").is_dir()):
        pytest.skip("this needs Debian's golang-go and golang-golang-x-mod-dev")
    files = {}
    facts = [memory.remember(f"Fact {n} 🙂").fact for n in range(3)]
    for n in range(34):
        facts.append(memory.remember(f"Later fact {n}").fact)
        files[f"newest {n}"] = memory.prove(facts[-1], sign=key)
    files |= {fact.id: memory.prove(fact, sign=key) for fact in facts}
    hashes = "\n".join(commit.hash for commit in memory.commits())
    files = {"hashes": hashes, "note": memory.checkpoint(sign=key), **files}
    paths = [saved(tmp_path / name, text) for name, text in files.items()]
    done = subprocess.run(
        ["go", "run", ROOT / "tests/support/sumdb_check.go", key, verifier, *paths],
        env=os.environ | {"GO111MODULE": "off", "GOPATH": str(GO_LIBRARY)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "71 proofs are sound\n", done.stderr
