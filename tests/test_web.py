"""The web view, in a real Chromium."""

import os
import shutil

import pytest
from helpers import lives, objects, serving, unpack_stores
from playwright.sync_api import expect, sync_playwright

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


@pytest.fixture
def ledger(served):
    return served.ledger


@pytest.fixture
def page(browser, served):
    with browser.new_context(
        base_url=served.address, viewport={"width": 1400, "height": 900}
    ) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request",
            lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url),
        )
        yield page
        assert faults == []


@pytest.fixture
def story(memory):
    lives(memory, "Bern", 1, source="I live in Bern", step="intro")
    lives(memory, "Rome", 9, source="I moved to Rome", step="chat")
    return memory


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


def test_it_follows_live_and_undoes_only_what_was_previewed(page, story, scope):
    page.goto(f"/?scope={scope}")
    expect(page.locator(".live")).to_have_text("live")
    for overtaken in (True, False):
        page.locator("[data-key='revert 2']").click()
        expect(page.locator("dialog .restored")).to_contain_text("Bern")
        if overtaken:
            story.remember(object="meanwhile")
            expect(page.locator("#list")).to_contain_text("meanwhile")
        page.get_by_role("button", name="Confirm").click()
        if overtaken:
            expect(page.get_by_role("alert")).to_contain_text("expected the head")
            page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()
    assert objects(story.facts()) == ["Bern", "meanwhile"]
    page.locator("[data-key='restore 1']").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("dialog")).to_be_hidden()
    assert objects(story.facts()) == ["Bern"]


def test_proposals_are_decided_and_branches_compared(page, story, scope):
    lives(story.proposing(), "Oslo")
    story.proposing().remember("gossip")
    lives(story.branch("side"), "Kyiv")
    page.goto(f"/?scope={scope}&view=review")
    page.get_by_text("gossip").click()
    expect(page.locator(".story .badge")).to_have_text(["learned"])
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Accept").first.click()
    expect(page.locator("#list .card")).to_have_count(1)
    page.get_by_label("Reason").fill("hearsay")
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert [(p.status, p.reason) for p in story.proposals("any")] == [
        ("accepted", None),
        ("rejected", "hearsay"),
    ]
    page.get_by_role("link", name="Changes").click()
    page.locator("#branch").select_option("side")
    page.get_by_role("link", name="Compare with main").click()
    expect(page.locator("#list")).to_contain_text("only on the other side")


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


def test_a_token_opens_it_and_another_store_has_a_banner(page, private, tmp_path):
    unpack_stores(tmp_path, "mem0-late/")
    lives(private.ledger.scope("s"), "Bern")
    token = private.ledger.create_token("auditor", scopes=["*"], rights="read")
    with serving(private.url, "--target", tmp_path / "mem0-late") as address:
        page.goto(address)
        page.get_by_label("Token").fill(token.secret)
        page.keyboard.press("Enter")
        expect(page.locator(".row")).to_contain_text("Bern")
        expect(page.get_by_role("button", name="Undo")).to_have_count(0)
        page.locator("#store").select_option("mem0-1")
        expect(page.locator("#banner")).to_contain_text("mem0 has no steps")
        expect(page.locator("#list")).to_contain_text("Lives in Ghent")
        page.close()
