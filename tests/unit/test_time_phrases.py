"""English phrases for times and lengths give the right day, or none. No database is needed."""

import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from everwas import InvalidInput
from everwas.ledger.base.times import Calendar, format_short
from everwas.ledger.model.conversations import Turn, verbatim
from everwas.ledger.model.english.time_phrases import read_span
from everwas.ledger.model.predicates import Vocabulary
from everwas.workers.extraction.prompt import Question
from everwas.workers.extraction.validation import Checker

NOW = datetime(2025, 6, 11, 15, 30, tzinfo=UTC)  # A Wednesday.
PLAIN = Calendar()


def rows(table):
    return [[cell.strip() for cell in line.split("|")] for line in table.strip().splitlines()]


def short(moment):
    """A time in 2025 without its year, and a dash for none."""
    return "-" if moment is None else format_short(moment)[:16].removeprefix("2025-")


def spanned(phrase, past, calendar=PLAIN, now=NOW):
    try:
        start, end, unit = read_span(phrase, now, calendar, past=past)
    except InvalidInput:
        return "-"
    return short(start) if unit in ("moment", "day") else f"{short(start)} to {short(end)}"


# The phrase, what it gives in the past, and what in the future if that differs.
SPANS = """
now | 06-11 15:30
right now | 06-11 15:30
just now | 06-11 15:30
Today | 06-11
earlier today | 06-11
this morning | 06-11
later this evening | 06-11
tonight | 06-11
yesterday | 06-10
yesterday afternoon | 06-10
last night | 06-10
the day before yesterday | 06-09
tomorrow | 06-12
tomorrow night | 06-12
the day after tomorrow | 06-13
ten minutes ago | 06-11 15:20
half an hour ago | 06-11 15:00
an hour and a half ago | 06-11 14:00
2 hrs ago | 06-11 13:30
a day ago | 06-10
three nights ago | 06-08
3 nights ago | 06-08
twenty-one days ago | 05-21
a week ago | 06-04
a week ago today | 06-04
a week ago yesterday | 06-03
about two weeks ago | 05-28
a fortnight ago | 05-28
3 weeks back | 05-21
six months ago | 2024-12-11
a year and a half ago | 2023-12-11
two and a half years ago | 2022-12-11
1 year and 2 months ago | 2024-04-11
a decade ago | 2015-06-11
in 30 minutes | - | 06-11 16:00
in a quarter of an hour | - | 06-11 15:45
in 2 weeks | - | 06-25 15:30
in two weeks' time | - | 06-25 15:30
in a month's time | - | 07-11 15:30
in 2 months | - | 08-11 15:30
in a year | - | 2026-06-11 15:30
3 days from now | 06-14 15:30
a week from today | 06-18
a week tomorrow | 06-19
a week on Friday | 06-20
two weeks from Monday | 06-30
last week | 06-02 to 06-09
this week | 06-09 to 06-16
earlier this week | 06-09 to 06-16
next week | 06-16 to 06-23
the week after next | 06-23 to 06-30
the week before last | 05-26 to 06-02
last month | 05-01 to 06-01
this month | 06-01 to 07-01
next month | 07-01 to 08-01
last year | 2024-01-01 to 01-01
this year | 01-01 to 2026-01-01
next year | 2026-01-01 to 2027-01-01
the year before last | 2023-01-01 to 2024-01-01
last weekend | 06-07 to 06-09
this weekend | 06-07 to 06-09 | 06-14 to 06-16
over the weekend | 06-07 to 06-09 | 06-14 to 06-16
on Monday | 06-09 | 06-16
Fri. | 06-06 | 06-13
Friday night | 06-06 | 06-13
on Wednesday | 06-04 | 06-18
this Wednesday | 06-11
this Friday | 06-06 | 06-13
last Friday | 06-06
this past Sunday | 06-08
last Wednesday | 06-04
next Monday | 06-16
this coming Saturday | 06-14
next Wednesday | 06-18
Monday last week | 06-02
Friday of next week | 06-20
next week on Thursday | 06-19
on the 3rd | 06-03 | 07-03
on the 11th | 06-11
the 20th | 05-20 | 06-20
on the 31st | 05-31 | 07-31
on the first | 06-01 | 07-01
the twenty-second | 05-22 | 06-22
the 3rd of last month | 05-03
the 15th of next month | 07-15
the 31st of this month | -
in March | 03-01 to 04-01 | 2026-03-01 to 2026-04-01
back in Sept. | 2024-09-01 to 2024-10-01 | 09-01 to 10-01
in June | 06-01 to 07-01
last June | 2024-06-01 to 2024-07-01
next June | 2026-06-01 to 2026-07-01
last December | 2024-12-01 to 01-01
this August | 2024-08-01 to 2024-09-01 | 08-01 to 09-01
in May 2019 | 2019-05-01 to 2019-06-01
March of last year | 2024-03-01 to 2024-04-01
next year in March | 2026-03-01 to 2026-04-01
Feb '21 | 2021-02-01 to 2021-03-01
04/2023 | 2023-04-01 to 2023-05-01
2023-04 | 2023-04-01 to 2023-05-01
in 2019 | 2019-01-01 to 2020-01-01
in '98 | 1998-01-01 to 1999-01-01
on 3 March | 03-03 | 2026-03-03
on March 3rd | 03-03 | 2026-03-03
the third of July | 2024-07-03 | 07-03
May 25 | 05-25 | 2026-05-25
June 11 | 06-11
February 29 | 2024-02-29 | 2028-02-29
Jan. 5, 2020 | 2020-01-05
5-Jan-2020 | 2020-01-05
the 5th of January last year | 2024-01-05
Friday, 13 June 2025 | 06-13
Friday the 13th | - | 06-13
Monday, 13 June 2025 | -
30 February 2024 | -
2024-03-04 | 2024-03-04
2024/3/4 | 2024-03-04
2024年3月4日 | 2024-03-04
on 2024-03-04T09:00:00+02:00 | 2024-03-04 07:00
25/12/2024 | 2024-12-25
12/25/2024 | 2024-12-25
25.12.2024 | 2024-12-25
04/04/2024 | 2024-04-04
12/25 | 2024-12-25 | 12-25
03/04/2025 | -
03/04 | -
25/12/24 | -
the end of the month | 06-30
at the end of last year | 2024-12-31
the start of next week | 06-16
the beginning of March | 03-01 | 2026-03-01
the end of the day | 06-11
at 3pm | 06-11 15:00 | 06-12 15:00
at 5:30 p.m. | 06-10 17:30 | 06-11 17:30
at 18:45 | 06-10 18:45 | 06-11 18:45
at noon | 06-11 12:00 | 06-12 12:00
at midnight | 06-11 | 06-12
12am tomorrow | 06-12
tomorrow at 9am | 06-12 09:00
at 7 pm on Friday | 06-06 19:00 | 06-13 19:00
Friday at midnight | 06-07 | 06-14
tomorrow at 5 | 06-12
yesterday at 5:30 | 06-10
on 3 March at 14:00 | 03-03 14:00 | 2026-03-03 14:00
at 5 | -
at 25:00 | -
at 3pm EST | -
"""
VAGUE = (
    "recently; soon; later; the other day; a while ago; a few days ago; a couple of weeks ago; "
    "years ago; in a few weeks; in 2-3 weeks; over a year ago; last summer; in the spring; Q3; "
    "at Easter; mid-March; late May; early next year; the 90s; 3; 30; 1200; second thoughts; "
    "every Monday; on Mondays; after the wedding; when I was 12; two days later; the next day; "
    "the following week; the day before; March or April; 3-7 July; hier; vor 3 Tagen; the 0th; "
    "in 500 years; 13/13/2024; the past week; the last day; a second time; ;."
)


@pytest.mark.parametrize("past", [True, False])
def test_a_phrase_gives_its_span_or_none(past):
    expected = {row[0]: row[1 if past else -1] for row in rows(SPANS)}
    expected |= dict.fromkeys(VAGUE.split(";"), "-")
    assert {phrase: spanned(phrase, past) for phrase in expected} == expected


def test_the_calendar_gives_the_order_of_day_and_month():
    for phrase in ("on 03/04/2025", "3.4.2025", "03-04-25", "3/4"):
        days = [spanned(phrase, True, Calendar(order=order)) for order in ("dmy", "mdy")]
        assert days == ["04-03", "03-04"]
    assert spanned("12/25/2024", True, Calendar(order="dmy")) == "-"
    with pytest.raises(InvalidInput, match="EVERWAS_DATES"):
        read_span("03/04/2025", NOW, PLAIN, past=True)


def test_days_are_local_and_hours_are_elapsed_time():
    assert spanned("yesterday", True, Calendar(ZoneInfo("Asia/Tokyo"))) == "06-10 15:00"
    york, eve = Calendar(ZoneInfo("America/New_York")), datetime(2025, 3, 8, 17, tzinfo=UTC)
    assert spanned("in a day", False, york, eve) == "03-09 16:00"
    assert spanned("in 24 hours", False, york, eve) == "03-09 17:00"
    start, end, _ = read_span("tomorrow", eve, york, past=False)
    assert end - start == timedelta(hours=23)


def test_a_recurring_phrase_is_the_closest_on_every_day_of_a_leap_year():
    for now in (datetime(2024, 1, 1, 12, tzinfo=UTC) + timedelta(days=n) for n in range(366)):
        for way in (-1, 1):
            days = [now.date() + timedelta(days=way * n) for n in range(370)]
            for phrase, expected in (
                ("the 30th", next(day for day in days if day.day == 30)),
                ("Sunday", next(day for day in days[1:] if day.weekday() == 6)),
                ("31 December", next(day for day in days if (day.month, day.day) == (12, 31))),
            ):
                assert read_span(phrase, now, PLAIN, past=way < 0).start.date() == expected


def test_shuffled_words_give_a_span_or_a_refusal():
    rng, words = random.Random(1), " ".join(row[0] for row in rows(SPANS)).split()
    edges = datetime(1, 1, 2, tzinfo=UTC), NOW, datetime(9999, 12, 30, tzinfo=UTC)
    spans = []
    for _ in range(3_000):
        phrase = " ".join(rng.choices(words, k=rng.randint(1, 4)))
        with suppress(InvalidInput):
            spans.append(read_span(phrase, rng.choice(edges), PLAIN, past=rng.random() < 0.5))
    assert len(spans) > 200 and all(span.start <= span.end for span in spans)


KEPT_WORD_FOR_WORD = """
I'm in Paris for 3 days | 06-14 15:30
I am on holiday for two weeks. | 06-25 15:30
We're away for a fortnight! | 06-25 15:30
I'm away for a week | 06-18 15:30
I'm fasting for 24 hours | 06-12 15:30
I'm working from home for 3 days | 06-14 15:30
I'm staying with Bo for 2 nights | 06-13 15:30
I'm busy for about an hour and a half | 06-11 17:00
I'm here for 2 more days | 06-13 15:30
I'm here for another week | 06-18 15:30
I'm in Berlin for 2 months | 08-11 15:30
I'm vegetarian for the next month | 07-11 15:30
I'm abroad for the next 2 years | 2027-06-11 15:30
I'll be offline for 45 mins | 06-11 16:15
I'm going to be away for 3 days | 06-14 15:30
She's in Rome for 3 days | 06-14 15:30
The server is down for 2 hours | 06-11 17:30
My sister is in town for 5 days | 06-16 15:30
I'll be back in 30 minutes | 06-11 16:00
I am moving to York in 2 weeks
I'll be in York in 2 weeks
I'll be back in Leeds in 2 weeks
My new job starts in 3 days
I'm getting married in a month
The baby is due in 6 weeks
My flight is in 2 hours
I will turn 30 in 5 days
It is the hottest day in 3 months
I'm going to Paris for 3 days
I'm moving to York for 6 months
I'm flying to Rome for a week
I'm in Paris tomorrow for 3 days
I'll be in Paris next week for 3 days
I'm in Paris in July for 3 days
I'm away from the 20th for 3 days
I'm away on Friday for 2 hours
I'm away after the wedding for 2 weeks
In 2 weeks I'm in Paris for 3 days
I'm in Paris for 3 days next month
I'm away for 3 days from Monday
I'm away for a few days
I'm away for a couple of weeks
I'm away for at least 3 days
I'm away for 2-3 days
I'm away for days
I'm here for a minute
I'm at the gym for 2 hours a day
I'm at the gym on Mondays for 2 hours
I'm usually asleep for 8 hours
I'm not away for 3 days
I might be away for 3 days
She's lived here for 3 months
He's been ill for 3 days
I'm living here for 6 months
I'm vegetarian for 6 months
I am in Berlin for 5 years
I'm able to run for 30 minutes
My record is holding my breath for 2 minutes
The trick is to steep it for 3 minutes
The ticket is valid for 3 days
The room is $90 for 2 nights
The rent is 900 for a month
I'm looking for a week off
I'm asking for two weeks
I'm waiting for 2 hours
I'm training for a 3 day race
I'm booked in for 2 nights
This is the plan for 3 days
Bo says he is away for 3 days
"""


def test_a_message_expires_only_if_it_is_a_state_with_its_length():
    def ending(text):
        [write] = verbatim([Turn(1, "user", "Ana", text, {})], "chat", NOW)
        return write["type"], short(write["ttl"] and NOW + write["ttl"])

    expected = {
        text: ("temp_state", end[0]) if end else ("episodic_event", "-")
        for text, *end in rows(KEPT_WORD_FOR_WORD)
    }
    assert {text: ending(text) for text in expected} == expected


# The message, with the model's "from" in [] and its "until" in {}, and the quote in <> if that is
# not all. Then its word on the tense, the start and the end. "?" is a date reported as unread.
EXTRACTED = """
I moved to York [on the 3rd] | past | 06-03 | -
I move to York [on the 20th] | future | 06-20 | -
I moved to York [on Monday] | | 06-09 | -
I'm moving to York [on Monday] | | 06-16 | -
I'm in York [since March] | future | 03-01 | -
I'm in York [as of today] | future | 06-11 | -
I'm in York [starting from next week] | future | 06-16 | -
I'm moving to York [this month] | future | 06-11 15:30 | -
I moved to York [this month] | past | 06-01 | -
I'm moving to York [in 2 weeks] | future | 06-25 15:30 | -
I'm moving to York [in 2 weeks] | past | 06-25 15:30 | -
I'm moving to York in [2 weeks] | future | 06-25 15:30 | -
I'm moving to York in 2 weeks | future | 06-25 15:30 | -
I will live in York in a month's time | future | 07-11 15:30 | -
I'm moving to York {in 2 weeks} | future | - | ?
I'm moving to York in {2 weeks} | future | - | ?
I can walk to York in 2 days | future | - | -
I walked to York [in 2 days] | past | ? | -
My lease in York ends {in 2 weeks} | future | - | 06-25 15:30
I moved to York [2 weeks] ago | past | 05-28 | -
I moved to York in [March] 2019 | past | 2019-03-01 | -
I moved to York last [June] | past | 2024-06-01 | -
I moved to York on [Monday] last week | past | 06-02 | -
I moved to York the day before [yesterday] | past | 06-09 | -
I moved to York [on the 3rd] of May | past | 05-03 | -
I moved to York on the 3rd of [May] | past | 05-03 | -
I moved to York on [May] 3 | past | 05-03 | -
I moved to York on 3 May [2019] | past | 2019-05-03 | -
I moved to York [on Monday] 2 June | past | 06-02 | -
I move to York a week on [Friday] | future | 06-20 | -
The job I start in York [on Friday] may be hard | future | 06-13 | -
I'm moving to York {on Friday} | future | - | ?
I'm in York [from the 3rd] {to the 7th of September} | future | 09-03 | 09-08
I'm in York [from the 20th] {to the 7th of September} | future | 06-20 | 09-08
I was in York [from March] {to May 2019} | past | 2019-03-01 | 2019-05-01
I was in York [from November] {to February 2020} | past | 2019-11-01 | 2020-02-01
I'm in York [from September] {until March 2028} | future | 09-01 | 2028-03-01
I moved to 12 York Road at 30 [last week] | past | 06-02 | -
York came over [yesterday] | past | 06-10 | -
I moved to York over [a year ago] | past | ? | -
I moved to York at the end of [May] | past | 05-31 | -
I moved to York before [2019] | past | ? | -
I go to York every [Monday] | future | ? | -
I moved to York [a few years ago] | past | ? | -
I moved to York [on 03/04/2025] | past | ? | -
Bo left on Friday last week. <I reach York on [Friday]> | future | 06-13 | -
I have lived in York [for 3 years] | past | 2022-06-11 15:30 | -
I've been in York [for the past week] | past | 06-04 15:30 | -
I lived in York [for 3 years] | past | ? | -
I lived in York {for 3 years} | past | - | ?
I lived in York {for 3 years} | future | - | ?
I have lived in York {for 3 years} | future | - | ?
I've known York {for 3 years} | future | - | ?
I'm in York {for 3 days} | future | - | 06-14 15:30
I'm in York for {3 days} | future | - | 06-14 15:30
I'm in York {for the next month} | future | - | 07-11 15:30
I'm in York {for 2 more weeks} | future | - | 06-25 15:30
I'm in York for 3 days | future | - | 06-14 15:30
I'm in York {for a few days} | future | - | ?
I'm in York for at least {3 days} | future | - | ?
I'm in York {for 2 hours} every day | future | - | ?
Next month <I'm in York for 3 days> | future | - | -
Next month I'm in York {for 3 days} | future | - | ?
My York friend is in Oslo for 3 days | future | - | -
I'm in York [next Monday] {for 3 days} | future | 06-16 | 06-19
I'm in York [in 2 weeks] {for a month} | future | 06-25 15:30 | 07-25 15:30
I'm in York [after Easter] {for 3 days} | future | ? | ?
I lived in York [from 2015] {for 3 years} | past | 2015-01-01 | 2018-01-01
I'm in York {until Friday} | future | - | 06-14
I'm in York {till tomorrow} | future | - | 06-13
I'm in York {until 6pm} | future | - | 06-11 18:00
I'm in York {until midnight} | future | - | 06-12
I'm in York {until the 20th} | future | - | 06-21
I'm in York {until September} | future | - | 09-01
I'm in York until {September} | future | - | 09-01
I'm in York {until June} | future | - | 07-01
I'm in York {through September} | future | - | 10-01
I'm in York {until the end of the month} | future | - | 07-01
I'm in York {for the rest of the year} | future | - | 2026-01-01
I'm in York {for the weekend} | future | - | 06-16
I'm in York {for the day} | future | - | 06-12
I'm in York {all week} | future | - | 06-16
I'm in York {this week} | future | - | 06-16
I'm in York {next week} | future | - | 06-23
I'm in York {in August} | future | - | 09-01
I'm in York {for now} | future | - | ?
I'm in York {until further notice} | future | - | ?
I'm in York [from Monday] {until Friday} | future | 06-16 | 06-21
I'm in York [from the 28th] {to the 3rd} | future | 06-28 | 07-04
I'm in York [from November] {to February} | future | 11-01 | 2026-02-01
I'm in York [since March] {until Friday} | future | 03-01 | 06-14
I'm in York [since March] {until Friday} | past | 03-01 | ?
I was in York [from March] {to May} | past | 03-01 | 05-01
I was in York [from 2019] {to 2015} | past | 2019-01-01 | ?
"""


def test_an_extracted_date_is_the_right_one_or_is_reported():
    def dated(marked, tense):
        def inside(marks):
            inner = marked.partition(marks[0])[2].partition(marks[1])[0]
            return inner.translate(dict.fromkeys(map(ord, "[]{}<>"))) or None

        text = marked.translate(dict.fromkeys(map(ord, "[]{}<>")))
        item = {"op": "new", "subject": "I", "predicate": "IN", "object": "York"}
        item |= {"quote": inside("<>") or text, "from": inside("[]"), "until": inside("{}")}
        item["past"] = {"past": True, "future": False}.get(tense)
        turns = [Turn(1, "user", "Ana", text, {})]
        checker = Checker("a", NOW, "m", PLAIN, "english", Vocabulary())
        proposed = checker.check(item, Question(turns, turns, {}, [], [], []))
        read = (proposed.command.valid_from, "from"), (proposed.command.valid_to, "until")
        shown = ["?" if item[name] and not moment else short(moment) for moment, name in read]
        assert len(proposed.caveats) == shown.count("?")
        return shown

    expected = {(marked, tense): dates for marked, tense, *dates in rows(EXTRACTED)}
    assert {case: dated(*case) for case in expected} == expected
