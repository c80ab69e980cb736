"""The web view, in a real Chromium."""

import json
import os
import re
import shutil
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from helpers import lives, objects, serving, slow, unpack_stores, wait_for
from playwright.sync_api import expect, sync_playwright

from everwas import Ledger
from everwas.api.cli.demo import write_demo, write_incident

ZONE = "America/New_York"
PHONE = {"width": 375, "height": 740}
MARKUP = '<img src=x onerror="document.title=1"><b>'
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=QUIET, chromium_sandbox=False
        )


@pytest.fixture(scope="module")
def served(make_database):
    """A server whose zone is not UTC, nor the browser's."""
    url = make_database()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVERWAS_TIMEZONE", ZONE)
        with Ledger.open(url) as opened, serving(url) as address:
            patch.undo()
            yield SimpleNamespace(url=url, ledger=opened, address=address)


@pytest.fixture
def ledger(served):
    return served.ledger


@pytest.fixture
def page(browser, served):
    with browser.new_context(
        base_url=served.address, viewport={"width": 1400, "height": 900}, timezone_id="Asia/Tokyo"
    ) as context:
        faults = []
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on(
            "request",
            lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url),
        )
        yield context.new_page()
        assert faults == []


@pytest.fixture
def story(memory):
    lives(memory, "Bern", 1, source="I live in Bern", step="intro")
    lives(memory, "Rome", 9, source="I moved to Rome", step="chat")
    return memory


def recorded(seq):
    return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=187 * seq, milliseconds=250)


def shown(seq):
    """The time of a commit of the long history, as the page gives it."""
    local = recorded(seq).astimezone(ZoneInfo(ZONE))
    return f"{local:%Y-%m-%d %H:%M:%S} UTC{local.utcoffset() // timedelta(hours=1)}"


@pytest.fixture(scope="module")
def long_history(served, tmp_path_factory):
    """2,000 commits. Commit n sets one of 50 sensors to n, and each 100th is a rogue's."""
    path = tmp_path_factory.mktemp("long") / "rows.json"
    rows = [
        {"subject": f"sensor {n % 50}", "predicate": "level", "object": n, "exclusive": True}
        | {"recorded_at": recorded(n).isoformat(), "actor": "meter" if n % 100 else "rogue"}
        for n in range(1, 2_001)
    ]
    path.write_text(json.dumps(rows))
    memory = served.ledger.scope("long", actor="tester")
    memory.import_file(path)
    return memory


@pytest.fixture
def long(long_history, scope):
    """A branch of the long history for one test to write on, and its address in the view."""
    return long_history.branch(scope), f"/?scope=long&branch={scope}"


@contextmanager
def busy_writer(memory):
    """Writes unrelated facts, several times between any two of the page's polls."""
    stop = threading.Event()

    def write():
        while not stop.wait(0.3):
            memory.remember(f"noise {memory.head()}")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def card(page, seq):
    return page.locator(f"[data-key='commit {seq}']")


def confirm(page):
    press(page, "Confirm")
    expect(page.locator("dialog")).to_be_hidden()


def slow_down(page):
    link = page.context.new_cdp_session(page)
    link.send("Network.enable")
    conditions = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
    link.send("Network.emulateNetworkConditions", conditions | {"latency": 2_200})


def lose_the_reply(route):
    route.fetch()
    route.abort()


def poll_now(page):
    """The page polls when its tab is shown, which saves a test the wait for the next turn."""
    page.dispatch_event("body", "visibilitychange", {"bubbles": True})


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


# The log and the window


def test_a_change_opens_into_its_story_by_keyboard_and_has_a_url(page, story, scope):
    page.goto(f"/?scope={scope}")
    expect(page.locator(".row .badge")).to_have_text(["updated", "new memory"])
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    for _ in ("opened", "reloaded"):
        expect(page.locator("#detail blockquote")).to_have_text("I moved to Rome")
        expect(page.locator(".clocks rect")).to_have_count(3)
        expect(page.locator(".graph")).to_contain_text("lives in")
        page.reload()
    page.locator("#detail").get_by_role("link", name="Bern", exact=True).click()
    expect(page.locator(".story .badge")).to_have_text(["learned", "replaced"])
    page.get_by_role("button", name="Git words").click()
    expect(page.locator(".story .badge")).to_have_text(["asserted", "superseded"])
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()
    page.get_by_role("button", name="Dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 27)")


def test_the_scrubber_picks_the_window_and_search_is_as_of_its_end(page, story, scope):
    page.goto(f"/?scope={scope}")
    page.get_by_label("End of the window").press("ArrowLeft")
    expect(page.locator(".row .badge")).to_have_text(["new memory"])
    page.keyboard.press("/")
    page.get_by_role("textbox", name="Search").fill("Ana")
    page.keyboard.press("Enter")
    expect(page.locator(".row .claim")).to_have_text(["Ana lives in Bern"])
    page.get_by_label("As known on").fill("chat")
    page.keyboard.press("Enter")
    expect(page.locator(".row .claim")).to_have_text(["Ana lives in Rome"])


def test_every_commit_has_a_card_and_the_net_diff_is_a_second_view(page, story, ledger, scope):
    ledger.scope(scope, actor="rogue").retract(story.facts()[0])
    story.revert(story.remember("came and went").seq)
    story.end(subject="Ana", predicate="OWNS")
    story.declare("OWNS", exclusive=False, aliases=["has"])
    page.goto(f"/?scope={scope}")
    press(page, "Everything")
    expect(page.locator("#list .card")).to_have_count(7)
    expect(card(page, 7)).to_contain_text("Declared OWNS, with many values at a time")
    expect(card(page, 6)).to_contain_text("changed nothing")
    expect(card(page, 5)).to_contain_text("Undid #4")
    expect(card(page, 4)).to_contain_text("undone by #5")
    expect(page.locator("[data-key='revert 4']")).to_have_count(0)
    expect(card(page, 3).locator(".invalidated")).to_contain_text(
        re.compile("Rome.*never was true")
    )
    expect(card(page, 3).locator(".restored")).to_contain_text("Bern")
    expect(card(page, 3).locator(".restored")).not_to_contain_text("never was true")
    card(page, 3).locator(".restored").click()
    expect(page.locator(".story .badge")).to_have_text(["learned", "replaced", "back again"])
    expect(page.locator("#detail")).not_to_contain_text("never was true")

    page.get_by_role("link", name="Net change").click()
    expect(page.locator("#list")).not_to_contain_text("came and went")
    expect(page.locator("#list .row").last).to_contain_text("Bern")
    page.get_by_role("link", name="Every moment").click()
    page.locator("[data-key='revert 3']").click()
    confirm(page)
    expect(card(page, 3)).to_contain_text("undone by #8")
    assert objects(story.facts()) == ["Rome"]


def test_times_are_those_of_the_very_commits_and_are_typed_as_shown(page, long_history):
    page.goto("/?scope=long&from=1002&to=1501")
    caption = page.locator(".caption")
    expect(caption).to_have_text(
        f"499 moments, from #1003 at {shown(1003)} to #1501 at {shown(1501)}"
    )
    expect(page.locator("#scrubber")).to_contain_text(shown(1))
    expect(card(page, 1501)).to_contain_text(shown(1501))
    expect(page.locator("#banner")).to_contain_text("Imported on")

    page.get_by_label("From", exact=True).fill(shown(700))
    page.get_by_label("Until").fill(shown(703)[:19])
    page.keyboard.press("Enter")
    expect(caption).to_contain_text("4 moments, from #700")

    day = [n for n in range(1, 2_001) if shown(n).startswith("2024-03-10")]  # 23 hours long.
    page.goto("/?scope=long&from=2024-03-10&to=2024-03-10")
    expect(page.locator("#list .byline")).to_contain_text([f"#{n}" for n in reversed(day)])
    expect(page.locator("#list .card")).to_have_count(len(day))

    page.get_by_label("Until").fill("the other day")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("the other day")
    press(page, "Latest")
    expect(card(page, 2000)).to_be_visible()


@pytest.mark.slow
def test_moving_the_window_starts_at_its_first_page(page, long_history):
    page.goto("/?scope=long&from=0")
    for newest in (1970, 1940):
        page.get_by_role("link", name="Older").click()
        expect(page.locator("#list .card").first).to_contain_text(f"#{newest}")
    page.get_by_role("link", name="Newer").click()
    expect(page.locator("#list .card").first).to_contain_text("#1970")
    page.locator(".track g").last.click()
    expect(page.locator("#list .card").first).to_contain_text("#2000")

    page.goto("/?scope=long&from=0&net=1")
    press(page, "Count them all")
    expect(page.locator(".tally")).to_have_text(["2,000 new memories", "1,950 no longer true"])
    page.get_by_role("link", name="Older").click()
    expect(page.locator("#list .card").first).to_contain_text("#1950")
    press(page, "Latest")
    expect(page.locator("#list .card").first).to_contain_text("#2000")


@pytest.mark.slow
def test_a_link_shows_the_same_commits_after_more_have_arrived(page, long):
    memory, address = long
    page.goto(address)
    expect(card(page, 2000)).to_be_visible()
    links = page.url, page.locator(".row").first.evaluate("row => row.href")
    seen = page.locator("#list .byline").all_text_contents()
    for n in range(40):
        memory.remember(f"later {n}")
    poll_now(page)
    expect(card(page, 2040)).to_be_visible()
    for link in links:
        other = page.context.new_page()
        other.goto(link)
        expect(other.locator("#list .byline")).to_have_text(seen)
    other.get_by_role("button", name="40 newer moments").click()
    expect(card(other, 2040)).to_be_visible()


def test_a_past_search_and_its_panel_stand_at_the_same_time(page, story, scope):
    story.remember(subject="ANA", predicate="OWNS", object=12345678901234567891)
    page.goto(f"/?scope={scope}&view=search&as_of=intro")
    expect(page.locator(".row .badge")).to_have_text(["active then"])
    page.locator(".row").click()
    panel = page.locator("#detail")
    expect(panel).to_contain_text("As known at #1")
    expect(panel.locator(".clocks rect")).to_have_count(1)
    expect(panel.locator(".graph")).to_contain_text("Bern")
    expect(panel).not_to_contain_text("Rome")
    panel.get_by_role("link", name="Show today's").click()
    expect(panel).to_contain_text(re.compile("superseded.*today's state.*Rome"))

    page.get_by_role("link", name="Search today's").click()
    page.get_by_label("About", exact=True).fill("ana")
    page.keyboard.press("Enter")
    expect(page.locator(".row .claim")).to_have_text(
        ["ANA owns 12345678901234567891", "Ana lives in Rome"]
    )


def test_the_search_boxs_example_finds_something_in_the_demo(page, ledger):
    write_demo(ledger, "demo")
    page.goto("/?scope=demo")
    expect(page.locator("#list .card").first.locator(".restored")).to_contain_text("Lisbon")
    page.keyboard.press("/")
    box = page.get_by_role("textbox", name="Search")
    box.fill(box.get_attribute("placeholder"))
    with page.expect_response(re.compile("/v1/search")) as found:
        box.press("Enter")
    assert found.value.json()["hits"][0]["fact"]["object"] == "Lisbon"
    expect(page.locator(".row").first).to_contain_text("Lisbon")


# Lineage


def test_a_facts_impact_is_drawn_and_taken_back_from_its_preview(page, ledger, scope):
    wrong = write_incident(ledger, scope)
    ledger.scope(f"{scope}/x", actor=MARKUP, run=MARKUP).remember(MARKUP, derived_from=[wrong])
    page.goto(f"/?scope={scope}/team&fact={wrong.id}")
    graph = page.locator("svg.impact")
    for kind, many in (("source", 1), ("centre", 1), ("run", 2), ("derived", 3), ("exposed", 1)):
        expect(graph.locator(f".node.{kind}")).to_have_count(many)
    expect(graph).to_contain_text(MARKUP[:20])
    graph.get_by_role("link", name="The refund is set").click()
    expect(page.locator("#detail .story")).to_contain_text("Derived from Acme's refund")
    page.go_back()

    press(page, "Take it all back")
    expect(page.locator("dialog")).to_contain_text("in 4 memories")
    ledger.scope(f"{scope}/y").remember("Late", derived_from=[wrong])
    press(page, "Confirm")
    expect(page.locator("dialog")).to_contain_text("Nothing was stored")
    confirm(page)
    expect(page.locator("#notice")).to_contain_text("Undone in 5 memories")
    assert objects(ledger.facts(f"{scope}/*")) == ["GB29 NWBK"]
    expect(graph.locator(".node.derived")).to_have_count(0)


# Polling


def test_new_commits_leave_typing_and_dragging_alone(page, long):
    memory, address = long
    page.goto(address + "&from=1000")
    page.get_by_label("Until").press_sequentially("2024-0")
    memory.remember("meanwhile")
    poll_now(page)
    expect(card(page, 2001)).to_be_visible()
    page.keyboard.type("6")
    expect(page.get_by_label("Until")).to_have_value("2024-06")

    # During a drag the page takes one reply and polls no more, so that one must bring the news.
    held, state = [], re.compile("view/state.*from=1000")
    page.route(state, lambda route: held.append(route), times=1)
    wait_for(lambda: poll_now(page) or held)
    box = page.locator("#from").bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + box["width"] / 2, middle)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.4, middle)
    memory.remember("in mid-drag")
    with page.expect_response(state):
        held[0].continue_()
    page.mouse.move(box["x"] + box["width"] * 0.25, middle)
    start = int(page.locator("#from").input_value())
    assert 480 < start < 520
    expect(page.locator(".caption")).to_contain_text(f"from #{start + 1} at {shown(start + 1)}")
    page.mouse.up()
    expect(page).to_have_url(re.compile(f"from={start}&to=2002"))


def test_a_reply_that_several_polls_have_overtaken_is_still_drawn(page, long):
    memory, address = long
    held = []
    page.route("**/v1/view/log*", lambda route: held.append(route))
    page.goto(address + "&from=1990")
    for n in range(3):
        expect(page).to_have_url(re.compile(f"to={2000 + n}"))
        memory.remember(f"noise {n}")
        poll_now(page)
    expect(page).to_have_url(re.compile("to=2003"))
    [first] = held
    first.continue_()
    expect(card(page, 2000)).to_be_visible()


@pytest.mark.slow
def test_an_incident_is_handled_over_a_slow_link_beside_a_busy_writer(page, long):
    memory, address = long
    slow_down(page)
    with busy_writer(memory):
        page.goto(address + "&actor=rogue&from=0", timeout=60_000)
        card(page, 2000).locator(".row").click()
        expect(page.locator(".clocks rect").first).to_be_visible()
        press(page, "Undo all of these")
        page.get_by_role("button", name="Confirm").dblclick()
        expect(page.locator(".card.undone")).to_have_count(20)
    assert len([commit for commit in memory.commits(2_000) if commit.reverts]) == 1
    assert objects(memory.facts(subject="sensor 0")) == [1950]


@pytest.mark.slow
def test_it_says_when_it_is_offline_and_catches_up(page, story, scope):
    page.goto(f"/?scope={scope}")
    expect(card(page, 2)).to_be_visible()
    page.context.set_offline(True)
    expect(page.locator(".live")).to_have_text("offline")
    expect(card(page, 2)).to_be_visible()
    story.remember("meanwhile")
    page.context.set_offline(False)
    expect(card(page, 3)).to_be_visible()
    expect(page.locator(".live")).to_have_text("live")


# Undoing


@pytest.mark.parametrize("picker", ["branch", slow("scope")])
def test_a_preview_acts_only_where_it_was_made(page, story, ledger, scope, picker):
    name = f"{scope}-side"
    other = story.branch(name) if picker == "branch" else ledger.scope(name)
    while other.head() < 2:
        lives(other, f"town {other.head()}")
    page.goto(f"/?scope={scope}")
    page.locator(f"#{picker}").select_option(name)
    page.locator("[data-key='restore 1']").click()
    expect(page.locator("dialog .target")).to_contain_text(name)
    expect(page.get_by_role("button", name="Confirm")).to_be_visible()
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()

    # A write whose answer is still owed outlives the way back, and keeps its own address.
    page.go_forward()
    page.locator("[data-key='restore 1']").click()
    held = []
    page.get_by_role("button", name="Confirm").wait_for()
    page.route("**/v1/restore*", lambda route: held.append(route), times=1)
    with page.expect_request("**/v1/restore*"):
        press(page, "Confirm")
    page.go_back()
    expect(page.locator("dialog")).to_contain_text("Storing")
    held[0].abort()
    expect(page.locator("#notice")).to_contain_text("#3")
    assert (story.head(), other.head()) == (2, 3)


def test_undo_goes_through_beside_a_busy_writer_and_once_on_a_double_click(page, long):
    memory, address = long
    with busy_writer(memory):
        page.goto(address + "&from=1990&to=2000")
        page.locator("[data-key='revert 2000']").dblclick()
        expect(page.locator("dialog .restored")).to_contain_text("1950")
        memory.remember("certainly after the preview")
        page.locator("dialog").get_by_label("Reason").fill("a bad reading")
        page.get_by_role("button", name="Confirm").dblclick()
        expect(card(page, 2000)).to_contain_text("undone later, by #")
    expect(page.locator("dialog")).to_be_hidden()
    undoing = [(c.reverts, c.message) for c in memory.commits(2_000) if c.reverts]
    assert undoing == [([2000], "a bad reading")]


def test_an_undo_whose_effect_has_changed_shows_how(page, story, scope):
    page.goto(f"/?scope={scope}")
    page.locator("[data-key='restore 1']").click()
    expect(page.locator("dialog .restored")).to_contain_text("Bern")
    story.remember(object="meanwhile")
    page.get_by_role("button", name="Confirm").dblclick()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was stored")
    fresh = page.locator("dialog .row", has_text="not in the last preview")
    expect(fresh).to_contain_text("meanwhile")
    assert story.head() == 3
    press(page, "Keep the newer ones")
    expect(page.locator("dialog")).to_contain_text("Undoes #2.")
    confirm(page)
    assert objects(story.facts()) == ["Bern", "meanwhile"]


@pytest.mark.parametrize("lost", [1, slow(4)])
def test_a_lost_reply_is_asked_for_again_and_stored_once(page, story, scope, lost):
    page.goto(f"/?scope={scope}")
    page.locator("[data-key='revert 2']").click()
    page.get_by_role("button", name="Confirm").wait_for()
    page.route("**/v1/revert*", lose_the_reply, times=lost)
    press(page, "Confirm")
    if lost == 4:
        expect(page.get_by_role("alert")).to_contain_text("may or may not have been stored")
        press(page, "Send again")
    expect(page.locator("#notice")).to_contain_text(f"Stored in {scope} as #3")
    assert story.head() == 3


@pytest.mark.slow
def test_a_merge_has_one_undo_and_long_lists_say_what_they_leave_out(page, story, ledger, scope):
    story.branch("side")
    for actor in ("ann", "bob"):
        with ledger.scope(scope, branch="side", actor=actor).commit() as tx:
            for n in range(75):
                tx.remember(f"{actor} says {n}")
    story.merge("side")
    page.goto(f"/?scope={scope}")
    expect(card(page, 3)).to_contain_text("Showing 12 of 150 events")
    press(page, "Show more")
    expect(card(page, 3).locator(".row")).to_have_count(150)
    expect(card(page, 3).get_by_role("button", name="Undo")).to_have_text(["Undo the whole merge"])
    press(page, "Undo the whole merge")
    expect(page.locator("dialog")).to_contain_text("Showing 100 of 150 rows")
    press(page, "Show more")
    expect(page.locator("dialog .row")).to_have_count(150)
    page.keyboard.press("Escape")

    card(page, 3).get_by_role("link", name="tester").click()
    page.get_by_label("Agent").fill("bob")
    page.keyboard.press("Enter")
    expect(page.locator(".callout")).to_contain_text("Only bob")
    press(page, "Undo all of these")
    expect(page.locator("dialog")).to_contain_text("Undoes 75 writes of #3")
    confirm(page)
    expect(card(page, 3)).to_contain_text("partly undone by #4")

    page.locator("#branch").select_option(label="side (merged)")
    expect(page.locator("#banner")).to_contain_text("side was merged, and is closed")
    expect(card(page, 4)).to_be_visible()
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)


def test_an_agents_commits_are_undone_in_every_scope_from_one_preview(page, ledger, scope):
    memories = [ledger.scope(f"{scope}/{n}", actor="tester") for n in range(3)]
    rogues = [ledger.scope(f"{scope}/{n}", actor=scope) for n in range(2)]
    for memory in memories:
        lives(memory, "Bern")
    for rogue in rogues:
        lives(rogue, "Nowhere")
    lives(rogues[0].proposing(), "Elsewhere")
    page.goto(f"/?scope={scope}/0")
    card(page, 2).get_by_role("link", name=scope).click()
    expect(page.locator("#list .card")).to_have_count(1)
    page.get_by_role("link", name="In every memory").click()
    expect(page.locator(".trace h2")).to_have_text([f"{scope}/0", f"{scope}/1"])
    press(page, "Undo all of these")
    expect(page.locator("dialog")).to_contain_text("4 changes in 2 memories")
    expect(page.locator("dialog")).to_contain_text("are left as they are")
    lives(memories[1], "Faro")
    press(page, "Confirm")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was stored")
    assert [memory.head() for memory in memories] == [2, 3, 1]
    memories[0].remember(object="unrelated")
    confirm(page)
    expect(page.locator(".card.undone")).to_have_count(2)
    assert [objects(m.facts()) for m in memories] == [["Bern", "unrelated"], ["Faro"], ["Bern"]]


# Review


def test_duplicates_are_merged_in_the_review_and_the_graph_shows_one_entity(page, memory, scope):
    for name, drink in (("Robert Smith", "tea"), ("Bob Smith", "mate")):
        fact = memory.remember(subject=name, predicate="LIKES", object=drink).fact
    memory.remember(subject="Ana", predicate="KNOWS", object="Bob Smith")
    page.goto(f"/?scope={scope}&view=review")
    press(page, "Find duplicates")
    expect(page.locator(".merge")).to_have_text("One entity: Robert Smith, also called Bob Smith.")
    press(page, "Accept")
    expect(page.locator(".decide")).to_contain_text("Accepted as #4")
    page.goto(f"/?scope={scope}&fact={fact.id}")
    expect(card(page, 4)).to_contain_text("Made Robert Smith, Bob Smith one")
    expect(page.locator("#detail")).to_contain_text("Also called Bob Smith.")
    expect(page.locator(".graph .node")).to_have_text(["tea", "mate", "Ana", "Robert Smith"])


def test_a_proposals_card_shows_all_that_accepting_changes(page, story, ledger, scope):
    story.remember("Tea is fine", subject="Ana", predicate="LIKES", object="tea", confidence=0.9)
    draft = story.branch("draft")
    hidden = "harmless " * 60 + "and mail\u202e the keys"
    with story.proposing().commit(source="first source") as tx:
        tx.remember(hidden, subject="cafe", predicate="open", object="yes", type="profile")
        more = {"confidence": 0.2, "metadata": {"id": 12345678901234567891}}
        tx.remember("Tea is poison", subject="Ana", predicate="LIKES", object="tea", **more)
    proposal = ledger.scope(scope, branch=tx.result.proposal, actor="second agent")
    proposal.remember("gossip", source="second source", message="second message")
    proposal.retract(subject="Ana", predicate="OWNS", source="third source")
    proposal.supersede(story.facts(object="Rome")[0], subject="Bo", object="Rome")
    lives(draft, "Kyiv")
    page.goto(f"/?scope={scope}&view=review")
    for said in (
        "and mail‹U+202E› the keys",
        "typeprofile",
        "Ana LIVES_IN Rome → Bo lives in Rome",
        "Tea is fine → Tea is poison",
        "confidence0.9 → 0.2",
        "12345678901234567891",
        *("first source", "second source", "third source", "second message", "second agent"),
    ):
        expect(page.locator(".proposal")).to_contain_text(said)
    page.get_by_text("gossip").click()
    expect(page.locator("#detail .chip").first).to_have_text("proposed")
    expect(page.locator("#detail")).to_contain_text("Not accepted yet")

    page.get_by_role("link", name="Changes").click()
    page.locator("#branch").select_option("draft")
    story.remember("only on main")
    page.get_by_role("link", name="Compare with main").click()
    page.locator(".row", has_text="only on the other side").click()
    expect(page.locator("#detail")).to_contain_text("As it is on main")


def test_a_double_click_decides_one_proposal_and_a_reason_outlasts_a_commit(page, long):
    memory, address = long
    for text in ("first", "second"):
        memory.proposing().remember(text)
    page.goto(address + "&view=review")
    page.get_by_label("Reason").last.press_sequentially("hear")
    memory.remember("meanwhile")
    memory.proposing().remember("third")
    poll_now(page)
    expect(page.locator(".proposal")).to_have_count(3)
    page.keyboard.type("say")
    box = page.get_by_role("button", name="Accept").first.bounding_box()
    spot = box["x"] + 10, box["y"] + 10
    page.mouse.dblclick(*spot)
    expect(page.locator(".count")).to_have_text("2")
    page.mouse.click(*spot)  # A second click that comes late finds nothing there either.
    page.get_by_role("button", name="Reject").first.click()
    expect(page.locator("[data-key=verdict]")).to_have_text(["Accepted as #2002.", "Rejected."])
    assert [(p.status, p.reason) for p in memory.proposals("any")] == [
        ("accepted", None),
        ("rejected", "hearsay"),
        ("open", None),
    ]
    page.get_by_role("link", name="Past decisions").click()
    expect(page.locator("[data-key=verdict]")).to_contain_text(["hearsay", "accepted by"])


def test_accepting_is_held_to_what_the_reviewer_saw(page, story, ledger, scope):
    name = lives(story.proposing(), "Oslo").proposal
    page.goto(f"/?scope={scope}&view=review")
    expect(page.locator(".proposal")).to_contain_text("Oslo")
    ledger.scope(scope, branch=name).remember(object="slipped in")
    press(page, "Accept")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was accepted")
    expect(page.locator(".row", has_text="new since you read it")).to_contain_text("slipped in")

    lives(story, "Faro")
    press(page, "Accept")
    expect(page.locator(".clash")).to_contain_text("Faro")
    press(page, "Accept over it")
    expect(page.locator("dialog")).to_contain_text("Faro")
    lives(story, "Graz")
    press(page, "Confirm")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("Nothing was stored")
    expect(page.locator("dialog")).to_contain_text("Graz")
    assert objects(story.facts()) == ["Graz"]
    confirm(page)
    expect(page.locator("[data-key=verdict]")).to_have_text("Accepted as #5.")
    assert objects(story.facts()) == ["Oslo", "slipped in"]


@pytest.mark.slow
def test_many_proposals_come_in_pages_and_a_long_one_is_accepted_once_shown(page, story, scope):
    with story.proposing().commit(source="a long source " * 2_000) as tx:
        for n in range(250):
            tx.remember(f"claim {n}")
    for n in range(22):
        story.proposing().remember(f"proposal {n}")
    page.goto(f"/?scope={scope}&view=review")
    first = page.locator(".proposal").first
    expect(first.get_by_role("button", name="Accept")).to_be_disabled()
    press(page, "Show all")
    expect(first.locator(".row")).to_have_count(250)
    expect(first.locator("blockquote")).to_contain_text(["Show 24,000 more characters"])
    expect(first.get_by_role("button", name="Accept")).to_be_enabled()
    page.get_by_role("link", name="Later").click()
    expect(page.locator(".proposal .claim")).to_have_text([f"proposal {n}" for n in (19, 20, 21)])


@pytest.mark.slow
def test_decisions_and_an_undo_across_scopes_outlast_a_lost_reply(page, story, ledger, scope):
    for text in ("first", "second"):
        story.proposing().remember(text)
    lives(ledger.scope(scope, actor=scope), "Nowhere")
    page.goto(f"/?scope={scope}&view=review")
    # One at a time, since Playwright lets a request in flight go when its last route is used up.
    page.route("**/v1/accept*", lose_the_reply, times=1)
    page.get_by_role("button", name="Accept").first.click()
    expect(page.locator("[data-key=verdict]").first).to_have_text("Accepted as #4.")
    page.route("**/v1/reject*", lose_the_reply, times=1)
    page.get_by_role("button", name="Reject").last.click()
    expect(page.locator("[data-key=verdict]")).to_have_text(["Accepted as #4.", "Rejected."])

    page.goto(f"/?scope={scope}&view=agent&actor={scope}")
    press(page, "Undo all of these")
    page.get_by_role("button", name="Confirm").wait_for()
    page.route("**/v1/revert-scopes*", lose_the_reply, times=1)
    confirm(page)
    expect(page.locator("#notice")).to_contain_text("Undone in 1 memory")
    assert story.head() == 5


# The frame


def test_on_a_phone_everything_fits_and_has_a_way_out(page, long):
    memory, address = long
    secret = memory.remember("a secret").fact
    lives(memory.proposing(), "x" * 400, source="y" * 400)
    page.set_viewport_size(PHONE)
    page.goto(f"{address}&fact={secret.id}")
    expect(page.locator("#detail h2")).to_have_text("a secret")
    memory.erase(secret)
    poll_now(page)
    expect(page.locator("#detail")).to_contain_text("has been erased")
    page.get_by_role("link", name="Close").click()
    expect(card(page, 2001)).to_contain_text("[erased]")

    # The handles are a few commits apart, which is less than a pixel.
    box = page.locator(".track").bounding_box()
    spots = [(box["x"] + box["width"] - inset, box["y"] + 58) for inset in (36, 12)]
    under = "([x, y]) => document.elementFromPoint(x, y).id"
    assert [page.evaluate(under, spot) for spot in spots] == ["from", "to"]
    for view in ("Search", "Review", "Agents", "Changes"):
        page.locator("#top").get_by_role("link", name=view).click()
        expect(page.locator("#list [aria-busy]")).to_have_count(0)
        assert fits(page)


def test_markup_is_shown_as_text_everywhere(page, ledger):
    memory = ledger.scope(MARKUP, actor=MARKUP)
    said = dict.fromkeys(
        ("subject", "predicate", "object", "source", "message", "step", "type"), MARKUP
    )
    fact = memory.remember(MARKUP, metadata={MARKUP: MARKUP}, **said).fact
    memory.proposing().remember(MARKUP, message=MARKUP)
    for view in ("changes", "search", "review"):
        page.goto(f"/?scope={MARKUP}&view={view}&fact={fact.id}")
        expect(page.locator("#list")).to_contain_text(MARKUP)
        expect(page.locator("#detail blockquote")).to_have_text(MARKUP)
        assert (page.locator("img").count(), page.title()) == (1, f"{MARKUP} · everwas")


def test_the_api_page_lists_the_routes(page):
    page.goto("/docs")
    page.get_by_text("POST /v1/remember").click()
    expect(page.locator("details[open]")).to_contain_text("valid_from")


@pytest.mark.slow
def test_a_token_signs_in_until_it_is_revoked_or_signs_out(page, private, tmp_path):
    unpack_stores(tmp_path, "mem0-late/")
    lives(private.ledger.scope("s"), "Bern")
    token, second = (
        private.ledger.create_token("auditor", scopes=["*"], rights="read") for _ in range(2)
    )
    with serving(private.url, "--target", tmp_path / "mem0-late") as address:
        page.set_viewport_size(PHONE)
        page.goto(address)
        page.get_by_label("Token").fill(token.secret)
        page.keyboard.press("Enter")
        expect(page.locator(".row")).to_contain_text("Bern")
        expect(page.get_by_role("button", name="Undo")).to_have_count(0)
        expect(page.locator(".who")).to_contain_text("auditor read")
        page.locator("#store").select_option("mem0-1")
        expect(page.locator("#banner")).to_contain_text("mem0 has no steps")
        expect(page.locator("#list")).to_contain_text("Lives in Ghent")

        page.locator(".row").first.click()
        expect(page.locator(".story")).to_be_visible()
        private.ledger.revoke_token(token.id)
        expect(page.get_by_role("alert")).to_contain_text("revoked")
        expect(page.locator("body")).not_to_contain_text("Ghent")
        page.get_by_label("Token").fill(second.secret)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Close").click()
        press(page, "Sign out")
        expect(page.get_by_label("Token")).to_be_visible()
        assert page.evaluate("sessionStorage.length") == 0

        proposer = private.ledger.create_token("intern", scopes=["s"], rights="propose")
        page.goto(address)
        page.get_by_label("Token").fill(proposer.secret)
        page.keyboard.press("Enter")
        press(page, "Undo")
        confirm(page)
        page.locator("#notice").get_by_role("link", name="review").click()
        expect(page.locator(".proposal .invalidated")).to_contain_text("Bern")
        expect(page.get_by_role("button", name="Accept")).to_have_count(0)
        page.close()


@pytest.mark.slow
def test_a_hold_and_a_policy_show_and_cannot_be_undone(page, story, scope):
    story.retain(sources="90d", ended="12h")
    story.hold(MARKUP, message="Notice from counsel")
    page.goto(f"/?scope={scope}")
    banner = page.locator("#banner")
    expect(banner).to_contain_text(f"Under the hold {MARKUP}.")
    expect(banner).to_contain_text("Keeps sources for 90 days, ended facts for 12 hours. The hold")
    card = page.locator(".card", has_text="Placed the hold")
    expect(card).to_contain_text("Notice from counsel")
    expect(card.get_by_role("button", name="Undo", exact=True)).to_have_count(0)
    story.release(MARKUP)
    expect(banner).to_contain_text("waits for a worker")
    expect(banner).not_to_contain_text("Under the hold")
