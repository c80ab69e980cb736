"""The Markdown of an export, and the parser that reads a page back after a person has edited it."""

import re
from datetime import timedelta

import pytest
from helpers import day
from hypothesis import given
from hypothesis import strategies as st

from everwas import Claim, InvalidInput, Period
from everwas.ledger.base.times import BEGINNING, FOREVER
from everwas.ledger.format.records import EventRecord
from everwas.ledger.model.results import ErasedClaim
from everwas.ledger.store.heads import BranchRef
from everwas.projections.git.format.markdown import escape, fact_lines
from everwas.projections.git.format.pages import Pages
from everwas.projections.git.inbound.page_parser import numbered, read_line

words = st.text(
    st.characters(exclude_categories=["Cs"]) | st.sampled_from('·*“”"\\`→ n&'), min_size=1
)


names = words.map(str.strip).filter(bool)


@given(st.none() | names, names, st.none() | words | st.integers() | st.lists(words), words)
def test_any_line_reads_back_as_it_was_written(predicate, text, value, note):
    claim = Claim("a" * 32, text, "S", predicate, value, metadata={"note": note})
    [written] = fact_lines(claim, [Period(day(1), day(2))], "ended")
    line = read_line("S", "", written)
    assert (line.predicate, line.object, line.text) == (predicate, value, text)
    assert (line.details, line.span) == ({"metadata": claim.metadata}, (day(1), day(2)))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"text": "Likes *tea*\n· or\u202e"}, r"“Likes \*tea\*\n&middot; or\u202e”"),
        ({"text": "S p 1.5", "predicate": "p", "object": 1.5}, "**p** 1.5"),
        ({"text": "Seven", "predicate": "p", "object": "007"}, "**p** 007 · “Seven”"),
        ({"text": "S 7", "object": "7"}, '→ "7"'),
        ({"text": "S “q”", "object": "“q”"}, '→ "“q”"'),
        ({"text": 'S {"é": [null]}', "object": {"é": [None]}}, r'→ {"é": \[null\]}'),
        ({"text": "Hi", "object": {"conversation": "c", "turn": 1, "role": "user"}}, "“Hi”"),
    ],
)
def test_the_wording_of_a_line_is_stored_format(fields, expected):
    claim = Claim("ab" * 16, subject="S", type="t", confidence=0.5, metadata={"k": 1}, **fields)
    later = day(2) + timedelta(seconds=61.5)
    periods = [Period(None, day(0)), Period(day(1), later), Period(day(3), None)]
    whens = (
        "until 2020-01-01",
        "from 2020-01-02 to 2020-01-03 00:01:01",
        "from 2020-01-04, then ended",
    )
    rest = 'type t · confidence 0.5 · metadata {"k": 1} · `abababab`'
    assert fact_lines(claim, periods, "ended") == [f"- {expected} · {w} · {rest}" for w in whens]


def claim_about(subject, value, predicate="LIVES_IN", number=1):
    return Claim(f"{number:08x}" * 4, f"{subject} {predicate} {value}", subject, predicate, value)


def event(kind, claim, start, end=None, ending=None):
    spans = [(day(start), day(end) or FOREVER)]
    return EventRecord(1, 1, kind, "remember", "slot", claim.id, spans, ending=ending), claim


def subject_pages(pages):
    return {path: pages.text(path) for path in pages.paths() if path.startswith("subjects/")}


BERN, OSLO = claim_about("Ana", "Bern"), claim_about("Ana", "Oslo", number=2)
MOVE = [event("asserted", OSLO, 8), event("superseded", BERN, 8, ending="superseded")]


@pytest.fixture
def pages():
    pages = Pages(BranchRef("team"))
    pages.add_events([event("asserted", BERN, 1)])
    return pages


def test_a_page_has_a_line_for_each_period_in_order_of_time(pages):
    [path] = pages.add_events(MOVE)
    assert pages.text(path).splitlines() == [
        "# Ana",
        "",
        "- **LIVES_IN** Bern · from 2020-01-02 to 2020-01-09, then superseded · `00000001`",
        "- **LIVES_IN** Oslo · from 2020-01-09 · `00000002`",
    ]
    assert f"- [Ana]({path})" in pages.text("index.md")


def test_an_event_that_changes_no_line_changes_no_page(pages):
    assert pages.add_events([event("reconfirmed", BERN, 5)]) == set()
    assert pages.add_events([event("asserted", ErasedClaim("e" * 32), 5)]) == set()


def test_a_page_whose_facts_are_all_retracted_says_so_and_reads_as_empty(pages):
    [path] = pages.add_events([event("retracted", BERN, 1, ending="retracted")])
    assert pages.text(path) == "# Ana\n\nNothing holds at any time.\n"
    assert numbered(path, pages.text(path).encode()) == []


def test_a_fork_leaves_the_pages_that_it_came_from_alone(pages):
    before, fork = subject_pages(pages), pages.fork()
    fork.add_events([*MOVE, event("asserted", claim_about("Bo", "Riga", number=3), 1)])
    assert subject_pages(pages) == before and len(subject_pages(fork)) == 2
    pages.add_events([event("reconfirmed", BERN, 1, 2)])
    assert subject_pages(pages) == before


def test_any_subject_gets_a_safe_path_of_its_own_and_reads_back():
    subjects = [
        "Ana",
        "ANA",
        "../../x",
        "你好",
        "CON",
        "a\nb",
        "# *x*",
        "Bo (page 2)",
        "z" * 300,
        None,
    ]
    subjects.append("Facts with no subject")
    pages = Pages(BranchRef("team"))
    pages.add_events(
        [event("asserted", claim_about(s, 1, number=n), 1) for n, s in enumerate(subjects)]
    )
    found = subject_pages(pages)
    assert all(re.fullmatch(r"subjects/[a-z0-9-]{8,50}\.md", path) for path in found)
    assert [numbered(path, text.encode())[0][0] for path, text in found.items()] == subjects


def test_a_full_page_goes_on_in_another_under_the_same_subject(pages):
    pages.add_events([event("asserted", claim_about("Ana", n, number=n), 1) for n in range(2, 202)])
    read = [numbered(path, text.encode()) for path, text in subject_pages(pages).items()]
    assert [len(lines) for lines in read] == [200, 1] and read[1][0][0] == "Ana"


def test_markup_in_what_people_said_is_escaped():
    assert escape("[a](b) <i> `c` _d_ LIVES_IN\n#") == r"\[a\](b) \<i\> \`c\` \_d\_ LIVES_IN\n\#"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("- **AGE** 42", {"predicate": "AGE", "object": 42, "span": None, "id": None}),
        ('* **AGE** "42"', {"object": "42"}),
        ("- **CODE** 007", {"object": "007"}),
        ("- Likes tea", {"predicate": None, "object": None, "text": "Likes tea"}),
        (
            '- "Likes tea" · type preference',
            {"text": "Likes tea", "details": {"type": "preference"}},
        ),
        ("- **P** x · `abcd` · “Worded”", {"id": "abcd", "text": "Worded"}),
        ("- **P** x · at all times", {"span": (BEGINNING, FOREVER)}),
        ("- **P** x · until 2 January 2020", {"span": (BEGINNING, day(1))}),
        ("- **P** x·from 2020-01-02 until 2020-02", {"span": (day(1), day(31))}),
    ],
)
def test_a_line_is_read_as_a_person_may_type_it(typed, expected):
    line = read_line("Ana", "page:3", typed)
    assert {name: getattr(line, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("Some prose", "is not a fact"),
        ("- **P**", r"expected `\*\*PREDICATE"),
        ("- **P** x · since May", "is not a “text”, a period"),
        ("- **P** x · from 01/02/2020", "day first or month first"),
        ("- **P** x · from 2021-01-01 to 2020-01-01", "ends before it starts"),
        ("- **P** x · type a · type b", "repeats"),
        ('- **P** x · metadata {"a": 1, "a": 2}', "given twice"),
        ("- **P** x · confidence NaN", "JSON has no NaN"),
    ],
)
def test_a_line_that_cannot_be_read_is_refused_with_its_place(typed, cause):
    with pytest.raises(InvalidInput, match=f"^page:3: .*{cause}"):
        read_line("Ana", "page:3", typed)


def test_a_page_reads_the_same_as_any_editor_saves_it():
    saved = "\ufeff# Zoë \r\n\r\n  - **P** x\t\r\n".encode()
    assert numbered("a.md", saved) == [("Zoë", "a.md:3", "- **P** x")]
    with pytest.raises(InvalidInput, match=r"a\.md:2: this is not UTF-8"):
        numbered("a.md", "# A\n- Zoë".encode("cp1252"))
    with pytest.raises(InvalidInput, match=r"a\.md:1: a page starts with its subject"):
        numbered("a.md", b"- **P** x")
