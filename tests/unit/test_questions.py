"""Reading a question's times and cues, and cutting and quoting long texts."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from everwas.ledger.base.times import Calendar
from everwas.ledger.model.english.changes import (
    asks_about_the_present,
    is_about_another,
    reports_a_change,
)
from everwas.ledger.model.english.time_mentions import find_times
from everwas.projections.search.passages import PASSAGE_BYTES, passages
from everwas.projections.search.quoting import best_passage, best_sentences

NOW = datetime(2023, 10, 22, 11, tzinfo=UTC)  # A Sunday.


def days(text, now=NOW):
    """The first and last day of each time that the text surely mentions."""
    ranges = (time.opened(now)[0] for time in find_times(text, now, Calendar()) if time.sure)
    return " and ".join(f"{a.date()} {(b - timedelta(microseconds=1)).date()}" for a, b in ranges)


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("on May 8th", "2023-05-08 2023-05-08"),
        ("on May twenty-fifth", "2023-05-25 2023-05-25"),
        ("on the 3rd of December", "2022-12-03 2022-12-03"),
        ("on 8 May, 2021", "2021-05-08 2021-05-08"),
        ("on 2023-02-28", "2023-02-28 2023-02-28"),
        ("on the 3rd", "2023-10-03 2023-10-03"),
        ("in May", "2023-05-01 2023-05-31"),
        ("in October", "2023-10-01 2023-10-31"),
        ("in 2021", "2021-01-01 2021-12-31"),
        ("today", "2023-10-22 2023-10-22"),
        ("this morning", "2023-10-22 2023-10-22"),
        ("the day before yesterday", "2023-10-20 2023-10-20"),
        ("last Friday", "2023-10-20 2023-10-20"),
        ("3 days ago", "2023-10-19 2023-10-19"),
        ("two weeks ago", "2023-10-05 2023-10-11"),
        ("two months ago", "2023-08-01 2023-08-31"),
        ("last week", "2023-10-09 2023-10-15"),
        ("this month", "2023-10-01 2023-10-31"),
        ("over the last three days", "2023-10-19 2023-10-22"),
        ("in the past week", "2023-10-15 2023-10-22"),
        ("between May 8th and June 9th", "2023-05-08 2023-06-09"),
        ("December 17th through January 9th", "2022-12-17 2023-01-09"),
        ("from October 1st to October 31st", "2023-10-01 2023-10-31"),
        ("from 3 May to 9 June 2021", "2021-05-03 2021-06-09"),
        ("from May to July", "2023-05-01 2023-07-31"),
        ("between May 8 and 12", "2023-05-08 2023-05-12"),
        ("May 8-12", "2023-05-08 2023-05-12"),
        ("from Monday to Wednesday", "2023-10-16 2023-10-18"),
        ("on May 8 and June 9", "2023-05-08 2023-05-08 and 2023-06-09 2023-06-09"),
        ("since September", "2023-09-01 2023-10-22"),
        ("before 2020", "0001-01-01 2019-12-31"),
    ],
)
def test_a_time_is_found_in_a_question(phrase, expected):
    assert days(f"What did we discuss {phrase}?") == expected


@pytest.mark.parametrize(
    "text",
    [
        "May I ask what April said?",
        "Who sat in the sun?",
        "What was said in June's room on the 3rd floor?",
        "Did I mention error 2019 or 3/4 of it?",
        "How many days does it take?",
    ],
)
def test_words_that_only_look_like_a_time_are_not_sure(text):
    assert days(text) == ""


def test_a_date_with_no_year_may_be_in_any_earlier_one_that_has_it():
    [leap], [month] = (find_times(text, NOW, Calendar()) for text in ("29 Feb", "in February"))
    assert [start.year for start, _ in leap.ranges[:3]] == [2020, 2016, 2012]
    assert [(stop - start).days for start, stop in month.ranges[:4]] == [28, 28, 28, 29]


def test_no_mixture_of_time_words_is_an_error():
    words = "May 8th 31 to and between ago last past 9999 days 0001 2020 - since İ week at 5pm 2/30"
    rng, zone = random.Random(1), Calendar(ZoneInfo("Pacific/Apia"))
    for _ in range(150):
        text = " ".join(rng.choices(words.split(), k=6))
        now = rng.choice([NOW, datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)])
        for time in find_times(text, now, zone):
            assert text[time.start : time.stop].strip()
            assert time.opened(now) and all(start < stop for start, stop in time.ranges)


def test_changes_and_questions_about_the_present():
    said = ["I moved to York", "I haven't moved", "Have you moved?", "I wish I had quit", "I ski"]
    assert list(map(reports_a_change, said)) == [True, False, False, False, False]
    asked = ["Where do I live?", "Where did I live?", "Where do I say I lived before?"]
    assert list(map(asks_about_the_present, asked)) == [True, False, False]
    said = ["My sister moved", "Bo moved", "Ana moved", "We moved", "Finally moved"]
    assert [is_about_another(text, "Ana lives here") for text in said] == [True] * 2 + [False] * 3


@pytest.mark.parametrize("seed", range(5))
def test_passages_are_short_and_lose_nothing(seed):
    rng = random.Random(seed)
    pieces = ["word ", "End. ", "\n\n", "東京", "🐝", "x" * 1_500, " " * 1_200]
    text = "".join(rng.choices(pieces, [200, 20, 3, 100, 9, 1, 1], k=3_000))
    parts = passages(text)
    assert all(0 < len(part.encode()) <= PASSAGE_BYTES for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())


def test_a_text_is_cut_between_sentences_and_leaves_no_scrap():
    parts = passages("This sentence has some words. " * 34)
    assert len(parts) == 2 and all(part.endswith(".") and len(part) > 300 for part in parts)
    assert passages(" short ") == [" short "]


@pytest.mark.parametrize("filler", [100, 20_000])
def test_the_part_that_matches_is_quoted(filler):
    text = "Nothing here at all. " * filler + "The cities flooded. " + "Nor here. " * 200
    passage = best_passage(text, {"citi": 1.0}, {}, "english")
    assert "The cities flooded." in passage and passage[0] == passage[-1] == "…"
    short = best_sentences(passage, {"citi": 1.0}, "english", lambda part: len(part) < 30)
    assert short == "… The cities flooded. …"
