"""The Markdown of an export, and the parser that reads a page back after a person has edited it."""

from datetime import timedelta

import pytest
from helpers import day
from hypothesis import given
from hypothesis import strategies as st

from everwas import Claim, Period
from everwas.projections.git.format.markdown import fact_lines
from everwas.projections.git.inbound.page_parser import read_line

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
