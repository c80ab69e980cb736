"""Whatever a parser is given, it takes it or raises `InvalidInput`, with a message of one line."""

import json
from datetime import UTC, timedelta
from zoneinfo import ZoneInfo

from helpers import day
from mutation import TIMES, fuzz, garbled, reshaped

from everwas import InvalidInput
from everwas.ledger.base.times import Calendar, read_duration
from everwas.ledger.model.conversations import Turn
from everwas.ledger.model.english.durations import passing_state
from everwas.ledger.model.predicates import Vocabulary
from everwas.ledger.model.results import Claim
from everwas.workers.extraction.prompt import Question, Unreadable, read_items
from everwas.workers.extraction.validation import Checker


def test_times_and_durations():
    zones = UTC, ZoneInfo("Pacific/Kiritimati"), ZoneInfo("America/New_York")

    def time(rng):
        calendar = Calendar(rng.choice(zones), rng.choice([None, "dmy"]))
        assert calendar.read(garbled(rng, rng.choice(TIMES)), "at").tzinfo is UTC

    def duration(rng):
        passing_state(garbled(rng, "I'm in Paris for 2 days and 3 hours and a half"))
        text = garbled(rng, rng.choice(["1h 30m", "1.5 hours", "P1W2DT3H4M5.5S", "5400"]))
        assert read_duration(text, "ttl") > timedelta(0)

    assert all(fuzz(3_000, time))
    assert all(fuzz(2_000, duration))


def test_a_models_items():
    text = "Ana moved to Ghent last March, for 3 days. She is there until 31 December 9999."
    known = {"f1": Claim("0" * 32, "Ana lives in Riga", "Ana", "LIVES_IN", "Riga")}
    item = {"subject": "Ana", "predicate": "LIVES_IN"}
    item |= {"op": "supersede", "fact": "f1", "object": "Ghent", "quote": "moved to Ghent"}
    item |= {"from": "last March", "until": "for 3 days", "past": True, "confidence": 0.9}
    phrases = ["31 December 9999", "for 99 years", "1 January 0001", "in 2 weeks", "next Friday"]

    def attempt(rng):
        dates = {name: garbled(rng, rng.choice(phrases)) for name in ("from", "until")}
        dates = {name: rng.choice([said, *phrases]) for name, said in dates.items()}
        dated = rng.random() < 0.15
        reply = json.dumps({"items": [item | dates if dated else reshaped(rng, item, ["text"])]})
        turns = [Turn(1, "user", "Ana", " ".join([text, *dates.values()]), {})]
        question = Question(turns, turns, known, ["Ana"], [], ["profile_fact"])
        checker = Checker("a", day(500), "m", Calendar(), "english", Vocabulary())
        for each in read_items(garbled(rng, reply) if rng.random() < 0.3 else reply):
            assert checker.check(each, question).command.dates(day(500))

    assert all(fuzz(500, attempt, (InvalidInput, Unreadable)))
