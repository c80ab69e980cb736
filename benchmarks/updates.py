"""How well a chat model keeps facts current. Set EVERWAS_EXTRACTOR, and its server's URL and key.

Each case adds its messages a day apart, and then asks which words the facts that hold must and must
not have. The cases are invented and model-labelled.
"""

import os
import sys
from datetime import UTC, datetime, timedelta

from common import throwaway

from everwas import Fact, Memory, Unavailable

START = datetime(2024, 3, 1, 12, tzinfo=UTC)

# The messages, what must hold a week after the last, and what must not.
CASES: dict[str, list[tuple[list[str], str, str]]] = {
    "replaced": [
        (["I live in Tartu.", "I moved to Leiden yesterday."], "Leiden", "Tartu"),
        (["My manager is Oona.", "Since Monday I report to Piet instead."], "Piet", "Oona"),
        (["I drive a Skoda.", "I traded my car in for a Volvo."], "Volvo", "Skoda"),
        (["Our database is MySQL.", "We finished migrating to Postgres."], "Postgres", "MySQL"),
        (["My rent is 900 a month.", "The rent went up to 1050."], "1050", "900"),
    ],
    "added": [
        (["I play the cello.", "I have taken up the banjo too."], "cello banjo", ""),
        (["Kit is on the Larch team.", "Kit also joined Rowan."], "Larch Rowan", ""),
        (["I am a welder at Brisco.", "I run the Brisco chess club."], "welder chess", ""),
        (["I am allergic to celery.", "Turns out I am allergic to latex."], "celery latex", ""),
        (["I live in Tartu.", "My brother lives in Leiden."], "Tartu Leiden", ""),
    ],
    "ended": [
        (["I smoke cigars.", "I quit smoking for good."], "", "cigars"),
        (["I own a kayak.", "Somebody bought my boat today."], "", "kayak"),
        (["I am staying in Bergen for 2 days."], "", "Bergen"),
        (["I live in Tartu.", "I am in Leiden for 3 days."], "Tartu", "Leiden"),
    ],
    "unchanged": [
        (["I live in Tartu.", "What if I moved to Leiden?"], "Tartu", ""),
        (["I work at Brisco.", "Years ago I worked at Halden."], "Brisco", ""),
        (["My dog is called Miso.", "Miso chewed a shoe again."], "Miso", ""),
    ],
}


def said(fact: Fact) -> str:
    return str(fact.text if fact.object is None else fact.object).lower()


def passes(memory: Memory, messages: list[str], wanted: str, unwanted: str) -> tuple[bool, int]:
    rejected = 0
    for n, text in enumerate(messages):
        job = memory.add(text, extract="facts", said_at=START + timedelta(days=n)).extraction
        rejected += len(job.rejected) if job else 0
        # A value that was never stored has not been retired either.
        if not n and len(messages) > 1 and not memory.facts(status="any"):
            return False, rejected
    held = " ".join(map(said, memory.facts(valid_at=START + timedelta(days=len(messages) + 7))))
    ever = " ".join(map(said, memory.facts(status="any")))
    kept = all(word in held for word in wanted.lower().split())
    retired = all(word in ever and word not in held for word in unwanted.lower().split())
    return kept and retired, rejected


def main() -> None:
    if not os.environ.get("EVERWAS_EXTRACTOR"):
        sys.exit(__doc__)
    with throwaway(workers=False, embedder="none") as ledger:
        for kind, cases in CASES.items():
            right = rejected = failed = 0
            for n, case in enumerate(cases):
                try:
                    passed, count = passes(ledger.scope(f"{kind} {n}"), *case)
                    right, rejected = right + passed, rejected + count
                except Unavailable as error:
                    failed += 1
                    print(error, file=sys.stderr)
            print(f"{kind:10} {right} of {len(cases)} right, {rejected} rejected, {failed} failed")


if __name__ == "__main__":
    main()
