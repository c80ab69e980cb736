"""Recall@10 of the turns that answer a question, with default settings and no chat model."""

import argparse
import gzip
import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from common import throwaway

from everwas import Hit, Memory


class Case(NamedTuple):
    chats: list[tuple[datetime, list[dict[str, Any]]]]
    questions: list[tuple[str, set[str]]]


def locomo(path: Path) -> Iterator[Case]:
    """Categories 1 to 4, leaving out evidence ids that match no turn."""
    for sample in json.loads(path.read_text()):
        talk, chats, ids = sample["conversation"], [], set()
        for name, turns in talk.items():
            if isinstance(turns, list):
                when = datetime.strptime(
                    f"{talk[f'{name}_date_time']} Z", "%I:%M %p on %d %B, %Y %z"
                )
                ids.update(turn["dia_id"] for turn in turns)
                chats.append((when, list(map(locomo_message, turns))))
        asked = [q for q in sample["qa"] if q["category"] <= 4 and ids.intersection(q["evidence"])]
        yield Case(chats, [(q["question"], ids.intersection(q["evidence"])) for q in asked])


def locomo_message(turn: dict[str, Any]) -> dict[str, Any]:
    content = f"{turn['text']} {turn.get('blip_caption', '')}"
    metadata = {"id": turn["dia_id"]}
    return {"role": "user", "name": turn["speaker"], "content": content, "metadata": metadata}


def longmemeval(path: Path) -> Iterator[Case]:
    with gzip.open(path, "rt") as lines:
        for sample in map(json.loads, lines):
            chats, evidence = [], set()
            dated = zip(sample["haystack_dates"], sample["haystack_sessions"], strict=True)
            for c, (date, turns) in enumerate(dated):
                when = datetime.strptime(date, "%Y/%m/%d (%a) %H:%M").replace(tzinfo=UTC)
                evidence |= {f"{c}:{t}" for t, turn in enumerate(turns) if turn.get("has_answer")}
                messages = [
                    {
                        "role": turn["role"],
                        "content": turn["content"],
                        "metadata": {"id": f"{c}:{t}"},
                    }
                    for t, turn in enumerate(turns)
                ]
                chats += [(when, messages)] if messages else []
            yield Case(chats, [(sample["question"], evidence)] if evidence else [])


def top_tens(memory: Memory, question: str) -> dict[str, list[Hit]]:
    found = {mode: memory.search(question, mode=mode) for mode in ("keyword", "vector", "hybrid")}
    if notes := found["hybrid"].notes:
        raise SystemExit(notes[0])
    # What the other signals add shows against the same candidates in the order of `match` alone.
    pool = memory.search(question, limit=100)
    return {**found, "match alone": sorted(pool, key=lambda hit: -hit.explanation.match)[:10]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="LoCoMo's JSON, or LongMemEval as .jsonl.gz")
    path = parser.parse_args().file
    shares: dict[str, list[float]] = defaultdict(list)
    with throwaway() as ledger:
        for number, case in enumerate((longmemeval if path.suffix == ".gz" else locomo)(path)):
            memory = ledger.scope(f"case {number}")
            for when, messages in case.chats:
                memory.add(messages, extract="verbatim", said_at=when)
            ledger.catch_up()
            for question, evidence in case.questions:
                for mode, hits in top_tens(memory, question).items():
                    found = {hit.fact.metadata["id"] for hit in hits}
                    shares[mode].append(len(found & evidence) / len(evidence))
    for mode, each in shares.items():
        print(f"{mode:12} {mean(each):.3f} over {len(each)} questions")


if __name__ == "__main__":
    main()
