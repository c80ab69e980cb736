"""Reading times and durations as people write them, and writing them in one way."""

from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everwas import InvalidInput
from everwas.api.http.view_queries.windows import end_of
from everwas.ledger.base.times import (
    BEGINNING,
    FOREVER,
    TICK,
    Calendar,
    format_short,
    format_timestamp,
    parse_timestamp,
    read_duration,
)

NOON = datetime(2021, 3, 15, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        *("2021-03-15T12:00:00Z", "2021-03-15 12:00", "2021/03/15 12:00:00", "20210315T120000Z"),
        *(
            "15 March 2021 12:00",
            "Mar 15, 2021 12:00 PM",
            "15-Mar-2021 12:00 UTC",
            "15.03.2021 12:00",
        ),
        *(
            "3/15/2021 12:00",
            "Mon, 15 Mar 2021 13:00:00 +0100",
            "2021-03-15 14:00 GMT+2",
            "2021-03-15 13:00 CET+1",
        ),
    ],
)
def test_spellings_of_one_time(text):
    assert Calendar().read(text, "at") == NOON


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2021", "day first or month first"),
        ("01 02 2021", "day first or month first"),
        ("1/2 2021", "day first or month first"),
        ("15/03/21", "not a time"),
        ("March 15", "not a time"),
        ("2021", "not a time"),
        ("44270", "not a time"),
        ("2021-02-30", "day"),
        ("2021/15/03", "not a time"),
        ("2021-03-15 12:00 CST", "zone CST"),
        ("0001-01-01T00:00+05:00", "outside the years"),
    ],
)
def test_a_time_is_never_guessed(text, cause):
    with pytest.raises(InvalidInput, match=f"^at: .*{cause}"):
        Calendar().read(text, "at")


def test_a_stated_order_and_zone_settle_what_they_can():
    assert Calendar(order="dmy").read("01/02/2021", "at").date() == date(2021, 2, 1)
    assert Calendar(order="mdy").read("01/02/2021", "at").date() == date(2021, 1, 2)
    with pytest.raises(InvalidInput, match="clock change"):
        Calendar(ZoneInfo("Europe/Berlin")).read("2021-10-31 02:30", "at")


@pytest.mark.parametrize("given", [5400, "5400", "90m", "1h 30m", "1.5 hours", "PT1H30M"])
def test_spellings_of_one_duration(given):
    assert read_duration(given, "ttl") == timedelta(minutes=90)


@given(st.text("0123456789-/.:+ TZMarchpm", max_size=30) | st.text(max_size=30))
def test_any_text_is_a_time_or_is_refused(text):
    try:
        assert Calendar().read(text, "at").tzinfo is UTC
    except InvalidInput as error:
        assert str(error).startswith("at: ")


@pytest.mark.parametrize(
    ("typed", "last"),
    [
        ("2024-03-31", "2024-03-31T21:59:59.999999"),
        ("31 March 2024", "2024-03-31T21:59:59.999999"),
        ("2024-03-30 UTC+1", "2024-03-30T22:59:59.999999"),
        ("2024-02", "2024-02-29T22:59:59.999999"),
        ("2024-07-01 14:30", "2024-07-01T12:30:59.999999"),
        ("2024-07-01 2pm", "2024-07-01T12:00:00"),
        ("2024-07-01T14:30+05:30", "2024-07-01T09:00:59.999999"),
        ("2024-07-01 14:30:15 UTC-4", "2024-07-01T18:30:15.999999"),
        ("2024-07-01 14:30:15 UTC+5:30", "2024-07-01T09:00:15.999999"),
        ("2024-07-01T14:30:15.25Z", "2024-07-01T14:30:15.250000"),
        ("9999-12-31", "9999-12-31T23:59:59.999999"),
    ],
)
def test_a_typed_end_takes_in_all_of_what_it_names(typed, last):
    berlin = Calendar(ZoneInfo("Europe/Berlin"))
    assert end_of(berlin, typed, "to") == datetime.fromisoformat(last).replace(tzinfo=UTC)


BERLIN = Calendar(ZoneInfo("Europe/Berlin"))


@pytest.mark.parametrize(
    ("given", "next_day"),
    [
        ("2024-03-30", "2024-03-31"),
        ("2024-03-31", "2024-04-01"),  # It has 23 hours.
        ("27 October 2024", "2024-10-28"),  # It has 25.
        (date(2024, 12, 31), "2025-01-01"),
        ("2024-01", "2024-02-01"),
        (" 2024-02 ", "2024-03-01"),
        ("2023-02", "2023-03-01"),
        ("2024-12", "2025-01-01"),
    ],
)
def test_a_bare_date_or_month_as_an_end_is_its_last_instant(given, next_day):
    assert BERLIN.read_end(given, "to") + TICK == BERLIN.read(next_day, "from")


@pytest.mark.parametrize("given", ["2024-03-30 00:00", "20240330T1200", "30 Mar 2024 2pm", NOON])
def test_an_end_with_a_time_of_day_is_that_instant(given):
    assert BERLIN.read_end(given, "to") == BERLIN.read(given, "to")


@pytest.mark.parametrize("given", ["9999-12-31", "9999-12"])
def test_the_last_day_ends_at_the_end_of_time(given):
    assert Calendar().read_end(given, "to") == FOREVER


def test_a_stated_offset_wins_over_the_calendars_zone():
    assert BERLIN.read("2021-03-15 13:00", "at") == BERLIN.read("2021-03-15T12:00Z", "at") == NOON


@pytest.mark.parametrize("given", [None, 20210315, b"2021-03-15", "", NOON.replace(tzinfo=None)])
def test_what_is_no_instant_is_refused_by_the_name_of_its_field(given):
    with pytest.raises(InvalidInput, match=r"^valid_to: "):
        Calendar().read_end(given, "valid_to")


@pytest.mark.parametrize("given", [0, -1, True, "", "1 month", "P1M", "1h 30", 1e300, float("nan")])
def test_a_duration_is_positive_and_has_a_fixed_length(given):
    with pytest.raises(InvalidInput, match=r"^ttl: .* is not a positive duration"):
        read_duration(given, "ttl")


@pytest.mark.parametrize(
    ("moment", "stored"),
    [
        (NOON, "2021-03-15T12:00:00.000000Z"),
        (NOON.replace(tzinfo=timezone(timedelta(hours=5.5))), "2021-03-15T06:30:00.000000Z"),
        (BEGINNING + TICK, "0001-01-01T00:00:00.000001Z"),
        (FOREVER - TICK, "9999-12-31T23:59:59.999998Z"),
        (BEGINNING, "-infinity"),
        (FOREVER, "infinity"),
    ],
)
def test_an_instant_has_one_stored_spelling(moment, stored):
    assert (format_timestamp(moment), parse_timestamp(stored)) == (stored, moment)


def test_the_short_form_drops_fractions_and_midnight():
    assert format_short(NOON + TICK) == "2021-03-15 12:00:00"
    assert format_short(NOON.replace(hour=0)) == "2021-03-15"
