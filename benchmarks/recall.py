"""Recall@10 of the turns that answer a question, with default settings and no chat model."""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import mean

from common import throwaway
from recall_data import READERS, Case, Question

from everwas import Hit, Memory


def top_tens(memory: Memory, case: Case, question: Question) -> dict[str, list[Hit]]:
    found = {
        mode: memory.search(question.text, mode=mode, valid_at=case.asked_at)
        for mode in ("keyword", "vector", "hybrid")
    }
    if found["hybrid"].mode != "hybrid" or found["hybrid"].pending:
        raise SystemExit(found["hybrid"].notes[0])
    # What the other signals add shows against the same candidates in the order of `match` alone.
    pool = memory.search(question.text, limit=100, valid_at=case.asked_at)
    return {**found, "match alone": sorted(pool, key=lambda hit: -hit.explanation.match)[:10]}


def share(hits: list[Hit], question: Question) -> float:
    """A question about a time may have hundreds of relevant turns, of which ten can be found."""
    found = len({hit.fact.metadata["id"] for hit in hits} & question.evidence)
    return found / (min(len(question.evidence), 10) if question.kind else len(question.evidence))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="LoCoMo's JSON, or another data set as .jsonl.gz")
    parser.add_argument("--data", choices=READERS, help="default: locomo, or for .gz longmemeval")
    given = parser.parse_args()
    read = READERS[given.data or ("longmemeval" if given.file.suffix == ".gz" else "locomo")]
    shares: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with throwaway() as ledger:
        for number, case in enumerate(read(given.file)):
            memory = ledger.scope(f"case {number}")
            for when, messages in case.chats:
                memory.add(messages, extract="verbatim", said_at=when)
            ledger.catch_up()
            for question in case.questions:
                for mode, hits in top_tens(memory, case, question).items():
                    shares[mode][question.kind].append(share(hits, question))
    for mode, kinds in shares.items():
        questions = sum(map(len, kinds.values()))
        print(f"{mode:12} {mean(map(mean, kinds.values())):.3f} over {questions} questions")


if __name__ == "__main__":
    main()
