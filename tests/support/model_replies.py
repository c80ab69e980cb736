"""Replies for the stand-in chat model to give when it is asked to extract facts."""

import json
from datetime import UTC, datetime

JUNE = datetime(2021, 6, 10, 15, 30, tzinfo=UTC)


def item(quote, value=None, op="new", predicate="LIVES_IN", subject="Ana", **more):
    claim = {"subject": subject, "predicate": predicate, "object": value}
    return {"op": op, "quote": quote, "type": "profile_fact", "confidence": 0.9} | claim | more


def about(known, *arguments, **more):
    """A reply that names the shown fact whose object is `known`."""

    def reply(question):
        [label] = [fact["fact"] for fact in question["known"] if fact.get("object") == known]
        return [item(*arguments, fact=label, **more)]

    return reply


GOOD = json.dumps({"items": [item("lives in Ghent", "Ghent")]})
