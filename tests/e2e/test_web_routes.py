"""What the web view asks of the server: windows, pages of the log and of a diff, and their cost."""

import json
import random

import pytest
from fastapi.testclient import TestClient
from helpers import day, lives, seeds, wait_for

from everwas import Ledger
from everwas.api.http.app import create_app
from everwas.api.translate.json_output import to_json


def client_of(ledger):
    return TestClient(create_app(ledger), base_url="http://localhost")


@pytest.fixture
def view(ledger, scope):
    client = client_of(ledger)

    def get(route, **parameters):
        given = {"scope": scope} | {
            k.rstrip("_"): v for k, v in parameters.items() if v is not None
        }
        reply = client.get(f"/v1/view/{route}", params=given)
        assert reply.status_code == 200, reply.text
        return reply.json()

    return get


def pages(view, route, cursor, **parameters):
    page = {"next": None}
    while True:
        page = view(route, **parameters, **{cursor: page["next"]})
        yield page
        if page["next"] is None:
            return


def test_a_window_is_given_by_points_or_times_and_a_bad_one_says_why(view, memory):
    for n in range(15):
        memory.remember(f"note {n}", step=f"s{n}")

    def ends(start=None, end=None):
        state = view("state", from_=start, to=end)
        return state["problem"] or (state["window"]["start"], state["window"]["end"])

    assert ends() == (3, 15)
    assert ends("s1", "HEAD~2") == ends("2", "#13") == (2, 13)
    assert ends("0001-01-01", "2999-01-01") == (0, 15)
    assert ends("2999-01-01") == (15, 15)
    assert "is after the end" in ends("9", "4")
    assert "is after the end" in ends("2021-01-02", "2021-01-01")
    assert "no commit #16" in ends(None, "16")
    assert "day first or month first" in ends("03/04/2025")


@pytest.mark.parametrize("seed", seeds(range(6)))
def test_the_pages_of_a_diff_and_of_the_log_add_up_to_the_whole(view, memory, seed):
    dice = random.Random(seed)
    for n in range(30):
        if n == 15:
            memory = memory.branch("side")
        if n > 3 and dice.random() < 0.15:
            memory.revert(dice.randint(1, n))
            continue
        with memory.commit(said_at=day(dice.randrange(9))) as tx:
            for _ in range(dice.randint(1, 4)):
                claim = {
                    "subject": dice.choice("ab"),
                    "predicate": "p",
                    "object": dice.randrange(5),
                }
                if dice.random() < 0.25:
                    dice.choice([tx.retract, tx.end])(**claim)
                else:
                    tx.remember(
                        dice.choice([None, "x", "y"]),
                        **claim,
                        exclusive=True,
                        valid_from=day(dice.randrange(2)),
                    )
    for start, end in ((0, 30), (7, 22), (16, 30), (2, 11)):
        window = {"branch": "side", "from_": f"#{start}", "to": f"#{end}", "limit": 3}
        whole = sorted(memory.diff(start, end).changes, key=lambda change: -change.seq)
        paged = [c for page in pages(view, "diff", "after", **window) for c in page["changes"]]
        assert paged == json.loads(to_json(whole))
        assert view("diff", **window, offset=2)["changes"] == paged[2:5]

        entries = [e for p in pages(view, "log", "before", **window, rows=99) for e in p["entries"]]
        events = [row["event"] for entry in reversed(entries) for row in entry["rows"]]
        assert [entry["commit"]["seq"] for entry in entries] == list(range(end, start, -1))
        assert events == json.loads(to_json(memory.log(start, end)))


def test_a_commit_is_marked_only_while_the_revert_of_it_stands(view, memory):
    def marks():
        return [entry["undone_by"] for entry in reversed(view("log")["entries"])]

    memory.revert(lives(memory, "Bern").seq)
    assert marks() == [2, None]
    memory.revert(2)
    assert marks() == [None, 3, None]
    memory.erase(subject="Ana")
    memory.restore(2)
    assert marks() == [2, None, 5, None, None]


@pytest.mark.slow
def test_undoing_a_window_spares_commits_that_share_its_instant(view, memory, tmp_path):
    rows = [{"text": f"note {n}", "step": f"s{n}", "recorded_at": "2020-01-01"} for n in range(4)]
    (tmp_path / "rows").write_text(json.dumps([row | {"actor": "bot"} for row in rows]))
    memory.import_file(tmp_path / "rows")
    arguments = view("selection", from_="1", to="3", actor="bot")
    assert memory.revert(*arguments.pop("points"), **arguments).reverts == [2, 3]
    memory.remember("later")
    arguments = view("selection", from_="0", to="4")
    assert (arguments.pop("points"), memory.revert(**arguments).reverts) == ([], [1, 2, 3, 4])


def test_an_agents_commits_are_listed_in_the_tokens_scopes_only(private):
    for name in ("a/1", "a/2", "a/3", "b/1"):
        lives(private.ledger.scope(name, actor="other" if name == "a/2" else "bot"), "Bern")
    token = private.ledger.create_token("me", scopes=["a/*"], rights="read")
    client = client_of(private.ledger)
    client.headers["Authorization"] = f"Bearer {token.secret}"

    def scopes(**more):
        page = client.get("/v1/view/agent", params={"actor": "bot", **more}).json()
        return [trace["scope"] for trace in page["scopes"]], page["next"]

    assert scopes() == (["a/1", "a/3"], None)
    assert (scopes(limit=1), scopes(limit=1, after="a/1")) == ((["a/1"], "a/1"), (["a/3"], None))
    assert scopes(until="2020-01-01") == ([], None)


@pytest.mark.slow
def test_a_page_or_a_poll_reads_little_whatever_the_history(private, tmp_path):
    size, sql = 3_000, private.sql
    rows = [{"text": f"note {n}", "step": f"s{min(n, size // 2)}"} for n in range(size)]
    (tmp_path / "rows").write_text(json.dumps(rows))  # The last commit has half of the writes.
    private.ledger.scope("big").import_file(tmp_path / "rows")
    private.ledger.close()

    def rows_read(*routes):
        with Ledger.open(private.url) as ledger:
            for route in routes:
                assert client_of(ledger).get(f"/v1/view/{route}&scope=big").status_code == 200
        # A connection reports its counts as it closes.
        others = "pg_stat_activity WHERE datname = current_database() AND backend_type ~ 'client'"
        wait_for(lambda: sql.execute(f"SELECT count(*) FROM {others}").fetchone() == (1,))
        read = "SELECT sum(idx_tup_fetch + seq_tup_read) FROM pg_stat_user_tables"
        return sql.execute(read).fetchone()[0]

    before = rows_read("activity?")
    routes = "diff?limit=10", "diff?limit=10&after=700.1", "log?limit=10", "state?", "activity?"
    assert 0 < rows_read(*routes) - before < size / 3
