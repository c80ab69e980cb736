"""A marker is put through format 2's tables and reads, erased, and looked for in all of them."""

import httpx
import pytest
from helpers import serving, slow
from hosted import bag_of_words
from remains import git_objects, pg_dump

from everwas import Embedder, Ledger, NotFound
from everwas.projections.search.metadata_index import metadata_terms

MARKER = "Zqxmarker"
METADATA = {"who": MARKER, MARKER: {"deep": [MARKER]}}


def say_it(ledger):
    """Returns the first fact."""
    memory = ledger.scope("s", actor="agent", run="run")
    first = memory.remember(subject=MARKER, predicate="KNOWS", object="Bo", metadata=METADATA).fact
    memory.remember("kept", subject="Bo", metadata={"tag": "kept"})
    memory.remember("filler " * 400 + MARKER, derived_from=[first], source=MARKER)
    memory.update(memory.remember("plain", subject="Cy").fact, metadata={"by": MARKER})
    memory.remember(subject="Di", predicate="LIKES", object="tea")
    memory.alias("Di", [f"Di {MARKER}"])
    memory.remember(subject=f"Di {MARKER}", predicate="LIKES", object="jam")
    memory.retract(memory.remember(f"blocked {MARKER}").fact, block=True)
    memory.hold(f"{MARKER} v. Acme", message=MARKER)
    memory.release(f"{MARKER} v. Acme")
    memory.retain(reads="30d", message=MARKER)
    memory.facts(filters={"who": MARKER}, limit=1)
    memory.facts(where={"nobody": MARKER})
    memory.get(first)
    memory.search(f"who is {MARKER}")
    memory.context(MARKER)
    memory.related(MARKER)
    ledger.catch_up()
    return first


def answers(private, ledger, then):
    """What each read that format 2 added gives."""
    memory, sql = ledger.scope("s"), private.sql.execute
    kept = memory.find("kept")
    return {
        "view": sql("TABLE everwas.current_facts").fetchall(),
        "facts_at": sql("SELECT * FROM everwas.facts_at('s', %s, %s)", [then, then]).fetchall(),
        "statistics": sql("SELECT s::text FROM pg_stats s WHERE schemaname = 'everwas'").fetchall(),
        "pages": memory.facts(status="any", limit=99, as_of=then),
        "filters": memory.facts(filters={"OR": [{"who": "*"}, {"by": "*"}]}, status="any"),
        "across": [ledger.facts("*", status="any"), ledger.search("*", "knows Bo")],
        "history": [memory.history(fact) for fact in memory.facts(status="any")],
        "entities": [memory.entities(), memory.duplicates(), memory.related("Bo")],
        "lineage": [ledger.reads("run"), memory.impact(kept), ledger.recheck("*"), memory.stale()],
        "log": [memory.commits(), memory.holds(), ledger.status()],
    }


def having_it(found):
    return {name for name, answer in found.items() if MARKER.lower() in repr(answer).lower()}


@pytest.mark.parametrize("way", [{"mentions": MARKER}, slow({"everything": True})])
def test_a_marker_is_gone_from_the_new_tables_and_reads(private, tmp_path, way):
    with Ledger.open(private.url, embedder=Embedder("words", bag_of_words)) as ledger:
        first, memory = say_it(ledger), ledger.scope("s")
        then = memory.commits(last=1)[0].recorded_at
        private.sql.execute("ANALYZE")
        before = answers(private, ledger, then)
        assert having_it(before) == before.keys() - {"statistics"}
        # A term for metadata may be a digest, in which no search for the marker would find it.
        digests = set(metadata_terms(METADATA))
        assert all(term in pg_dump(private.url) for term in digests)

        memory.erase(**way)
        memory.remember("kept", subject="Bo")
        assert having_it(answers(private, ledger, then)) == set()
        with pytest.raises(NotFound):
            memory.get(first)
        dump = pg_dump(private.url)
        assert MARKER.lower() not in dump.lower() and not any(term in dump for term in digests)
        memory.export(tmp_path / "export")
        assert MARKER not in git_objects(tmp_path / "export") and ledger.verify().ok
        if "mentions" in way:
            assert [fact.text for fact in memory.facts(subject="Di")] == ["Di LIKES tea"]


@pytest.mark.slow
def test_a_marker_is_gone_from_what_the_server_answers(private):
    def replies():
        with httpx.Client(base_url=address, trust_env=False, timeout=30) as api:
            paths = api.get("/openapi.json").json()["paths"]
            values = {"scope": "s", "scopes": "*", "query": "knows Bo"}
            found = {}
            for path in paths.keys() - {"/v1/changes"}:
                if "get" in paths[path]:
                    names = {each["name"] for each in paths[path]["get"].get("parameters", ())}
                    query = {name: values[name] for name in names & values.keys()}
                    query |= {"name": "Bo"} if path == "/v1/related" else {}
                    found[path] = api.get(path, params=query).text
            return found

    say_it(private.ledger)
    with serving(private.url) as address:
        assert having_it(replies()) >= {"/v1/facts", "/v1/reads", "/v1/entities", "/v1/view/log"}
        private.ledger.erase("*", mentions=MARKER)
        assert having_it(replies()) == set()
