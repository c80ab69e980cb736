"""Reading times and durations as people write them, and writing them in one way."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everwas import InvalidInput
from everwas.api.http.view_queries.windows import end_of
from everwas.ledger.base.times import Calendar, read_duration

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
