"""Stored formats that depend on Python names and wording, checked against what the release stored.

New optional fields pass. A failure here means that users' keys, backups or exports would break:
change the code, never the files in `golden/format1`.
"""

import gzip
import json
from datetime import UTC, datetime
from hashlib import sha256

import psycopg
import pytest
from golden.answers import answers, without_new_fields
from golden.calls import KeyedCalls, import_stores
from helpers import ROOT, git, objects, slow

from everwas import Conflict, LangGraphStore, Ledger, verify_export
from everwas.api.auth.tokens import find_token
from everwas.api.bootstrap.connect import Target
from everwas.api.bootstrap.settings import Settings
from everwas.ledger.format.encoding import line, parse_line
from everwas.migrations import schema

STORED = ROOT / "tests" / "golden" / "format1"
BACKUP = STORED / "backup.everwas.gz"
SAID = json.loads(gzip.decompress((STORED / "answers.json.gz").read_bytes()))
FIELDS = {
    "commit": "actor basis closes drops erases format imported_at merges message parent "
    "recorded_at reverters reverts seq source step",
    "write": "actor basis claim exclusive fact made_at message n old old_slot op said_at seq slot "
    "source step valid_from valid_to whole_slot wording",
    "event": "by cause ending fact kind n seq slot spans wording write",
    "claim": "body digest fact salt slot",
    "content": "body digest salt",
    "erased": "id",
}


def lines_of(backup):
    with gzip.open(backup, "rt", encoding="utf-8", newline="\n") as file:
        return list(file)


def record_lines():
    return [text for text in lines_of(BACKUP) if "record" in json.loads(text)]


def test_the_sample_has_every_field_of_every_record_and_every_kind_of_event():
    records = [json.loads(text) for text in record_lines()]
    for kind, names in FIELDS.items():
        used = {name for record in records if record["record"] == kind for name in record}
        assert used == {"record", *names.split()}
    for name, values in {
        "op": "remember supersede correct end retract",
        "kind": "asserted reconfirmed retracted superseded",
        "cause": "remember supersede correct end retract late_arrival revert",
        "ending": "expired ended superseded retracted",
        "closes": "merged discarded",
    }.items():
        assert {record[name] for record in records if name in record} == set(values.split())


def test_every_stored_line_is_written_again_byte_for_byte():
    stored = record_lines()
    assert [line(parse_line(text)) for text in stored] == stored


def test_every_field_of_a_record_is_in_its_line_with_or_without_the_others():
    """A field that a line leaves out is not covered by the hash. This includes future fields."""
    examples, fewest = {}, {}
    for record in map(parse_line, record_lines()):
        given = {name: value for name, value in record._asdict().items() if value}
        examples.setdefault(type(record), {}).update(given)
        required = {name: getattr(record, name) for name in record._fields}
        fewest[type(record)] = type(record)(**required | record._field_defaults)
    for kind, bare in fewest.items():
        for name in kind._field_defaults.keys() - {"hash"}:
            value = examples[kind].get(name, "a value of a new field")
            if isinstance(value, datetime):
                stored = value.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            else:
                stored = value
            expected = json.loads(line(bare)) | {name: stored}
            spelled = json.dumps(
                expected, sort_keys=True, separators=(",", ":"), ensure_ascii=False
            )
            assert line(bare._replace(**{name: value})) == spelled + "\n"


def cloned(scope, folder):
    """The release's export of `scope`, as a Git repository with main checked out."""
    folder.mkdir(exist_ok=True)
    git(folder, "clone", "-q", "--mirror", STORED / f"{scope}.bundle", ".git")
    git(folder, "config", "core.bare", "false")
    git(folder, "checkout", "-qf", "main")
    return folder


def register(folder):
    return json.loads(git(folder, "show", "everwas/register:register.json"))


def test_the_markdown_of_every_branch_verifies(tmp_path):
    listed = register(cloned("story", tmp_path))
    main = SAID["scopes"]["story"]["branches"]["main"]["branch"]
    assert len(listed["branches"]) == 10
    for branch in (main, *listed["branches"]):
        git(tmp_path, "checkout", "-qf", listed["commits"].get(branch["hash"], "main"))
        found = verify_export(tmp_path)
        assert (found.problem, found.hash) == (None, branch["hash"])


def test_markdown_past_the_bounds_of_a_page_verifies(tmp_path):
    found = verify_export(cloned("wide", tmp_path))
    last = sorted(tmp_path.glob("verify/*/*.commit"))[-1]
    assert (found.problem, found.hash) == (None, sha256(last.read_bytes()).hexdigest())


def upgraded(make_database, source):
    """The URL of the release's ledger, either migrated in place or loaded from its backup."""
    url = make_database(bare=source == "database")
    if source == "database":
        with psycopg.connect(url) as sql:
            sql.execute(gzip.decompress((STORED / "database.sql.gz").read_bytes()) + b"; RESET ALL")
        schema.upgrade(Target(Settings.load(url=url)).connect)
    else:
        with Ledger.open(url) as ledger:
            ledger.load(BACKUP)
    return url


@pytest.fixture(scope="module", params=["database", "backup"])
def stored_url(request, make_database):
    return upgraded(make_database, request.param)


@pytest.fixture
def stored(stored_url):
    """The tests share it, and leave it as they found it but for the scope `spelling`."""
    with Ledger.open(stored_url) as ledger:
        yield ledger


def test_every_keyed_call_is_a_repeat(stored, stored_url, hosted):
    with Ledger.open(stored_url, extractor="small") as with_model:
        receipts = KeyedCalls(stored).send_all(with_model)
    assert [key for key, receipt in receipts.items() if not receipt.repeated] == []
    assert {key: [r.seq, r.hash, r.proposal] for key, r in receipts.items()} == SAID["receipts"]
    assert hosted.requests == []


def test_other_content_under_a_stored_key_is_a_conflict(stored):
    for scope, call in {
        "keys/writes": lambda memory: memory.remember("Other", key="plain remember"),
        "keys/undos": lambda memory: memory.revert(by_actor="other", key="revert until a day"),
        "keys/verbatim": lambda memory: memory.add("Other", key="add a plan"),
    }.items():
        with pytest.raises(Conflict, match="other content"):
            call(stored.scope(scope, actor="agent"))


def test_every_imported_store_is_recognised(stored, tmp_path):
    before = stored.scopes()
    reports = import_stores(stored, tmp_path)
    assert {name: r.imported for name, r in reports.items()} == dict.fromkeys(reports, 0)
    assert stored.scopes() == before


def test_the_history_reads_as_it_did(stored):
    for scope, said in SAID["scopes"].items():
        if scope != "spelling":
            assert without_new_fields(answers(stored, scope), said) == said, scope


def test_the_ledger_verifies_against_its_checkpoint(stored):
    assert stored.verify(against=STORED / "checkpoint.json").problem is None


def test_a_token_and_a_langgraph_item_are_found(stored):
    with stored._database.session() as session:
        assert find_token(session, SAID["token"]).actor == "bot"
    item = LangGraphStore(stored.scope("langgraph")).get(("users", "ana"), "diet")
    assert item.value == {"likes": ["tea", 1]}


def test_a_new_backup_has_every_entry_and_column_of_the_stored_one(stored, tmp_path):
    def parts(backup):
        """Each record's line, and each field of an entry or of a table's row, by scope."""
        found, scope = set(), None
        for text in lines_of(backup):
            entry = json.loads(text)
            kind = next(iter(entry))
            scope = entry.get("scope", scope)
            if "record" in entry:
                found.add((scope, text))
            elif kind == "table":
                cells = (cell for row in entry["rows"] for cell in row.items())
                found |= {(scope, entry["table"], name, json.dumps(v)) for name, v in cells}
            else:
                found |= {(scope, kind, name) for name in entry}
        return {part for part in found if part[0] != "spelling" or part[1] == "tokens"}

    assert parts(BACKUP) - parts(stored.backup(tmp_path).path) == set()


def test_stored_respellings_and_declarations_still_work(stored):
    memory = stored.scope("spelling", actor="agent")
    said = SAID["scopes"]["spelling"]
    assert without_new_fields(answers(stored, "spelling"), said) == said
    after = stored.scope("spelling", branch="after")
    assert objects(after.facts(predicate="works for")) == ["Bolt", "Echo"]
    # A respelling says nothing of its own, so it goes with the fact that it respelled.
    memory.revert("to respell")
    assert objects(memory.facts(predicate="WORKS_AT")) == ["Bolt", "Dyn"]
    memory.erase(memory.blame(memory.facts(subject="Di")[0]).replaced[0].fact)
    memory.remember(subject="Ed", predicate="Works-For", object="Flux")
    assert objects(memory.facts()) == ["Flux"]
    assert memory.verify().problem is None


def jobs(memory, **filters):
    return sorted((f.subject, f.predicate, f.object) for f in memory.facts(**filters))


@pytest.mark.parametrize("source", ["database", slow("backup")])
def test_a_branch_that_forked_before_a_stored_declaration_keeps_its_own_spelling(
    make_database, source
):
    with Ledger.open(upgraded(make_database, source)) as ledger:
        main, before = (ledger.scope("spelling", branch=name) for name in ("main", "before"))
        acme, core = ("Cy", "works for", "Acme"), ("Cy", "works for", "Core")
        bolt = "Di", "works-at", "Bolt"

        def assert_the_branch_is_untouched():
            assert before.predicates() == []
            assert jobs(before, predicate="works for") == [acme, core]
            assert jobs(before, subject="Cy", predicate="works for") == [acme, core]
            assert jobs(before, predicate="works-at") == [bolt]
            hits = before.search("Cy", predicate="works for", mode="keyword")
            assert objects(hit.fact for hit in hits) == ["Acme", "Core"]

        assert_the_branch_is_untouched()
        declared = jobs(main)
        assert jobs(main, predicate="works for") == declared
        assert [(p, value) for _, p, value in declared] == [
            ("WORKS_AT", value) for value in ("Acme", "Bolt", "Dyn")
        ]

        # The merge respelled Ed's write, and format 1 did not keep what that write had said.
        commits = main.commits()
        declaration = next(commit for commit in commits if commit.step == "vocabulary")
        undone = main.revert(declaration.seq)
        assert jobs(main) == [acme, bolt, ("Ed", "WORKS_AT", "Dyn")]
        assert_the_branch_is_untouched()
        main.revert(undone.seq)
        assert jobs(main) == declared

        main.revert("to respell")
        assert jobs(main) == declared[1:]
        assert_the_branch_is_untouched()

        main.declare("WORKS_AT", exclusive=False, aliases=["works for", "hired by"])
        assert_the_branch_is_untouched()
        before.revert("to respell")
        assert jobs(before) == [core, bolt]
        main.merge("before", resolve="theirs")
        assert jobs(main, predicate="hired by") == [("Cy", "WORKS_AT", "Core"), *declared[1:]]
        assert ledger.verify(against=STORED / "checkpoint.json").problem is None


@pytest.mark.parametrize("scope", ["story", slow("wide")])
def test_a_clone_exports_the_same_pages_messages_and_register(private, tmp_path, scope):
    old, new = cloned(scope, tmp_path / "old"), tmp_path / "new"
    private.ledger.clone(old)
    memory = private.ledger.scope(scope)
    memory.export(new)

    def shown(folder):
        refs = git(folder, "for-each-ref", "--format=%(refname)").split()
        pages = "index.md", "subjects", "timeline"
        return (
            refs,
            git(folder, "log", "--format=%B", "main"),
            git(folder, "ls-tree", "main", *pages),
        )

    assert shown(new) == shown(old)
    if scope == "story":
        today, listed = register(new), register(old)
        assert today.pop("commits").keys() == listed.pop("commits").keys()
        for entries in (today["branches"], today["tags"], listed["branches"], listed["tags"]):
            entries.sort(key=lambda entry: entry["name"])
        assert without_new_fields(today, listed) == listed
    assert memory.export(old).added == 0
