"""Importing LangGraph's table. `tests/peers/` does so after its own `PostgresStore` wrote it."""

import psycopg

import everwas

TABLES = """
CREATE TABLE store (
    prefix text, key text, value jsonb, created_at timestamptz DEFAULT '2024-01-01Z',
    updated_at timestamptz DEFAULT '2024-02-01Z', expires_at timestamptz, ttl_minutes integer);
INSERT INTO store (prefix, key, value, expires_at) VALUES
    ('users.ana', 'drink', '{"text": "tea"}', NULL), ('users.ana', 'pet', '{"text": "cat"}', NULL),
    ('users.bo', 'drink', '{"text": "jam"}', NULL), ('users.bo', 'odd', '[1]', NULL),
    ('users.bo', 'old', '{}', '2024-03-01Z')
"""


def test_a_store_moves_in_and_later_changes_follow(cli, make_database, memory, scope):
    parts = psycopg.conninfo.conninfo_to_dict(make_database(bare=True))
    source = "postgresql://?" + "&".join(f"{name}={value}" for name, value in parts.items())
    store = everwas.LangGraphStore(memory)
    with psycopg.connect(source, autocommit=True) as sql:
        sql.execute(TABLES)
        assert "name a scope" in cli("import", source).err
        report = "".join(cli("import", source, "--scope", scope)[1:])
        assert "it has expired" in report and "not a JSON object" in report
        item = store.get(("users", "ana"), "drink")
        assert (item.value, item.created_at.month, item.updated_at.month) == ({"text": "tea"}, 1, 2)

        store.put(("users", "bo"), "drink", {"text": "put here"})
        sql.execute("DELETE FROM store WHERE key = 'pet' OR prefix = 'users.bo'")
        sql.execute("""UPDATE store SET value = '{"text": "chai"}', updated_at = '2024-04-01Z'""")
        assert cli("import", source, "--scope", scope, "--table", "store").status == 0
    assert sorted(item.value["text"] for item in store.search(())) == ["chai", "put here"]
    assert [fact.object["text"] for fact in memory.history(memory.find("chai"))] == ["tea", "chai"]
