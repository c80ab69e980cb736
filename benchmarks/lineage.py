"""What recording costs a read, `impact` among many recorded reads, and a large cascade."""

import argparse
import statistics
from collections.abc import Callable

from common import check, expect, seconds, sql, throwaway

from everwas import Ledger
from everwas.api.client.internals import runtime_of

SLOT = {"subject": "Acme", "predicate": "IBAN"}
# Making a million reads through the client would take most of an hour, so they are made in SQL.
OTHER_READS = """
INSERT INTO everwas.reads (scope, at, id, run, actor, may_write, branch, call, seq, valid_at,
                           facts, inactive)
SELECT scope, now() - n * interval '1 ms', gen_random_uuid(), 'other ' || n / 10, 'agent', true, 0,
       'get', 1, now(), ARRAY[md5((n % 50000)::text)::uuid], '{{}}'
FROM everwas.scopes, generate_series({first}, {last}) n WHERE name = 'team' RETURNING 1
"""


def median_ms(work: Callable[[], object], rounds: int) -> float:
    return 1000 * statistics.median(seconds(work) for _ in range(rounds))


def recording(ledger: Ledger) -> None:
    plain, agent = ledger.scope("reads"), ledger.scope("reads", run="timed")
    plain.remember(**SLOT, object="DE89")
    for name, call in (
        ("a slot read", lambda memory: memory.facts(**SLOT)),
        ("a keyword search", lambda memory: memory.search("Acme", mode="keyword")),
    ):
        pairs = [[seconds(lambda m=m, c=call: c(m)) for m in (plain, agent)] for _ in range(500)]
        without, with_run = (1000 * statistics.median(each) for each in zip(*pairs, strict=True))
        print(f"{name}: {without:.2f} ms, and {with_run:.2f} ms in a run")


def impact(ledger: Ledger, url: str, reads: int) -> None:
    team, facts = ledger.scope("team"), {}
    for runs in (10, 100):
        facts[runs] = fact = team.remember(f"Read by {runs}").fact
        for n in range(runs):
            agent = ledger.scope("team", run=f"{runs}-{n}")
            agent.remember(f"Made by {runs}-{n}", derived_from=[agent.get(fact)])
    for first, last in ((1, reads // 1000), (reads // 1000 + 1, reads)):
        sql(url, f"WITH r AS ({OTHER_READS.format(first=first, last=last)}) SELECT count(*) FROM r")
        for runs, fact in facts.items():
            expect(len(team.impact(fact).reads), runs, "reads in the impact")
            took = median_ms(lambda fact=fact: team.impact(fact), 21)
            print(f"an impact of {runs} reads and facts, among {last:,} reads: {took:.1f} ms")


def cascade(ledger: Ledger, scopes: int, each: int, *, singly: bool) -> None:
    prefix = f"cascade {singly}"
    bad = (origin := ledger.scope(f"{prefix}/origin")).remember(**SLOT, object="DE89").fact

    def write() -> None:
        for n in range(scopes):
            memory = ledger.scope(f"{prefix}/{n}")
            if singly:
                for k in range(each):
                    memory.remember(f"Plan {k}", derived_from=[bad])
                continue
            with memory.commit() as tx:
                for k in range(each):
                    tx.remember(f"Plan {k}", derived_from=[bad])

    writing, taking = seconds(write), seconds(lambda: origin.retract(bad, cascade="derived"))
    check(not ledger.facts(f"{prefix}/*"), "the cascade left a fact")
    print(
        f"{scopes * each:,} derived facts in {scopes} scopes, one commit for each "
        f"{'fact' if singly else 'scope'}: written in {writing:.1f} s, and taken back in "
        f"{taking:.1f} s, or {taking / writing:.2f} times that"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="0.1 gives a tenth of the size.")
    scale = parser.parse_args().scale
    with throwaway(workers=False, embedder="none") as ledger:
        url = runtime_of(ledger).settings.url or ""
        recording(ledger)
        for singly in (False, True):
            cascade(ledger, int(200 * scale), 50, singly=singly)
        impact(ledger, url, int(1_000_000 * scale))


if __name__ == "__main__":
    main()
