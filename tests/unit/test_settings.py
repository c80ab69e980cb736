"""Settings, from the environment and from arguments."""

from datetime import UTC, datetime, timedelta

import pytest

from everwas import InvalidInput
from everwas.api.bootstrap.settings import Settings
from everwas.ledger.model.fact_types import Aging, read_types


@pytest.fixture
def load(monkeypatch):
    """Loads the settings with `EVERWAS_*` variables, which are given without the prefix."""

    def with_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"EVERWAS_{name}", value)
        return Settings.load()

    return with_variables


def test_an_argument_wins_over_a_variable_unless_it_is_none(load):
    assert load(LOCK_TIMEOUT="2.5", WORKERS="on").lock_timeout == 2.5
    assert Settings.load(lock_timeout=None).lock_timeout == 2.5
    given = Settings.load(lock_timeout=7, workers=False)
    assert (given.lock_timeout, given.workers) == (7, False)


def test_an_empty_variable_is_as_if_it_were_not_set(load):
    assert Settings.load() == load(LOCK_TIMEOUT="", TIMEZONE="", URL="")


def test_a_flag_is_read_in_its_usual_spellings(load):
    assert all(load(WORKERS=said).workers for said in ("1", "TRUE", " yes ", "on"))
    assert not any(load(WORKERS=said).workers for said in ("0", "False", "no", "off"))


def test_the_zone_and_the_order_of_dates_make_the_calendar(load):
    calendar = load(TIMEZONE="Asia/Tokyo", DATES="dmy").calendar
    assert calendar.read("01/02/2021 09:00", "at") == datetime(2021, 2, 1, tzinfo=UTC)


def test_a_folder_is_made_absolute(load, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert load(BACKUP_DIR="~/a/../b").backup_dir == tmp_path.resolve() / "b"


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("WORKERS", "maybe", "expected true or false"),
        ("LOCK_TIMEOUT", "0", "expected a number from 0.001 to 86400"),
        ("LOCK_TIMEOUT", "nan", "expected a number"),
        ("JOB_ATTEMPTS", "1.5", "expected a whole number from 1 up"),
        ("TIMEZONE", "Mars/Olympus", "no such time zone"),
        ("DATES", "ymd", "expected one of dmy, mdy"),
        ("LANGUAGE", "klingon", "expected one of .*english"),
        ("TYPES", "{note}", "is not valid JSON"),
        ("TYPES", '{"note": 3}', "expected an object"),
        ("LEASES", "[{}]", "it is not as `everwas lock` sets it"),
        ("REDIS_URL", "hunter2", "it is not like redis://"),
        ("OPENAI_URL", "hunter2", "it is not like https://"),
        ("OPENAI_KEY", "hunter2\nmore", "it has a line break"),
    ],
)
def test_a_bad_variable_is_named_and_its_value_is_not_shown(load, name, value, cause):
    with pytest.raises(InvalidInput, match=f"^EVERWAS_{name}: {cause}") as refused:
        load(**{name: value})
    assert "hunter2" not in str(refused.value)


def test_a_bad_argument_is_named_as_an_argument():
    with pytest.raises(InvalidInput, match=r"^actor: expected a string, got int"):
        Settings.load(actor=7)


def test_printing_the_settings_shows_no_secret(load):
    keys = dict.fromkeys(("OPENAI_KEY", "EMBEDDER_KEY", "COHERE_KEY"), "hunter2")
    urls = {"URL": "postgresql://u:hunter2@db.example/d", "REDIS_URL": "redis://:hunter2@r.example"}
    settings = load(**keys, **urls)
    assert settings.openai_key == "hunter2" and "hunter2" not in repr(settings)


def test_a_type_keeps_what_its_setting_leaves_out(load):
    given = load(TYPES='{"task_state": {"lifetime": null}, "note": {"half_life": "2d"}}').types
    types = read_types(given)
    assert types["task_state"] == Aging(None, read_types({})["task_state"].half_life)
    assert types["note"] == Aging(None, timedelta(days=2))
    with pytest.raises(InvalidInput, match="neither lifetime nor half_life"):
        read_types({"note": {"ttl": 5}})
