"""Public conversations with questions, and the turns that answer them, in one shape."""

import gzip
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple


class Question(NamedTuple):
    text: str
    evidence: set[str]  # The ids of the turns.
    kind: str = ""


class Case(NamedTuple):
    chats: list[tuple[datetime, list[dict[str, Any]]]]
    questions: list[Question]
    asked_at: datetime | None = None


def message(id: object, role: str, content: str, **more: Any) -> dict[str, Any]:
    return {"role": role, "content": content, "metadata": {"id": str(id)}, **more}


def locomo(path: Path) -> Iterator[Case]:
    """Categories 1 to 4, leaving out evidence ids that match no turn."""
    for sample in json.loads(path.read_text()):
        talk, chats, ids = sample["conversation"], [], set()
        for name, turns in talk.items():
            if isinstance(turns, list):
                ids.update(turn["dia_id"] for turn in turns)
                when = _utc(talk[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
                chats.append((when, [_spoken(turn, "dia_id") for turn in turns]))
        asked = [q for q in sample["qa"] if q["category"] <= 4 and ids.intersection(q["evidence"])]
        yield Case(chats, [Question(q["question"], ids.intersection(q["evidence"])) for q in asked])


def dated(path: Path) -> Iterator[Case]:
    """Every kind of question but `content`, asked at the time of the last message."""
    for sample in _lines(path):
        sessions = [turns for turns in sample["conversation"].values() if isinstance(turns, list)]
        form = "%I:%M:%S %p on %A %d %B, %Y"
        chats = [
            (_utc(turns[0]["date_time"], form), [_spoken(t, "response_number") for t in turns])
            for turns in sessions
        ]
        questions = [
            Question(text, set(map(str, group["relevant_docs"])), kind)
            for kind, groups in sample["questions"].items()
            for group in (groups if kind != "content" else ())
            for text in dict.fromkeys(group["questions"])
        ]
        yield Case(chats, questions, _utc(sessions[-1][-1]["date_time"], form))


def beam(path: Path) -> Iterator[Case]:
    """The questions that have sources. Each message is cut at the data set's own marker."""
    for sample in _lines(path):
        chats = []
        for batch in sample["chat"]:
            turns = [turn for exchange in batch["turns"] for turn in exchange]
            when = _utc(next(t["time_anchor"] for t in turns if t.get("time_anchor")), "%B-%d-%Y")
            said = [message(t["id"], t["role"], t["content"].split(" ->-> ")[0]) for t in turns]
            chats.append((when, said))
        questions = [
            Question(question["question"], evidence)
            for group in sample["questions"].values()
            for question in group
            if (evidence := set(_leaves(question.get("source_chat_ids") or [])))
        ]
        yield Case(chats, questions)


def longmemeval(path: Path) -> Iterator[Case]:
    for sample in _lines(path):
        chats, evidence = [], set()
        sessions = zip(sample["haystack_dates"], sample["haystack_sessions"], strict=True)
        for c, (date, turns) in enumerate(sessions):
            evidence |= {f"{c}:{t}" for t, turn in enumerate(turns) if turn.get("has_answer")}
            said = [message(f"{c}:{n}", t["role"], t["content"]) for n, t in enumerate(turns)]
            chats += [(_utc(date, "%Y/%m/%d (%a) %H:%M"), said)] if said else []
        yield Case(chats, [Question(sample["question"], evidence)] if evidence else [])


READERS = {reader.__name__: reader for reader in (locomo, dated, beam, longmemeval)}


def _spoken(turn: dict[str, Any], id_field: str) -> dict[str, Any]:
    content = f"{turn['text']} {turn.get('blip_caption', '')}"
    return message(turn[id_field], "user", content, name=turn["speaker"])


def _lines(path: Path) -> Iterator[Any]:
    with gzip.open(path, "rt") as lines:
        yield from map(json.loads, lines)


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    else:
        yield str(value)


def _utc(text: str, form: str) -> datetime:
    return datetime.strptime(text, form).replace(tzinfo=UTC)
