"""Branching and reverting, each at a tenth of its size and at its full size."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from common import load, seconds, throwaway

from everwas import Ledger

Work = dict[str, Callable[[], object]]
START = datetime(2020, 1, 1, tzinfo=UTC)


def claim(subject: object, value: object) -> dict:
    return {"subject": f"s{subject}", "predicate": "IS", "object": value, "exclusive": True}


def branching(ledger: Ledger, facts: int) -> Work:
    memory = ledger.scope(f"wide {facts}")
    load(memory, (claim(n, n) | {"step": f"part {n // 1000}"} for n in range(facts)))
    ledger.catch_up()
    side = ledger.scope(f"wide {facts}", branch="side")
    return {
        "branch a scope of {} facts": lambda: memory.branch("side"),
        "  its first write": lambda: side.remember(**claim(7, "other")),
        "  its first read of a slot": lambda: side.facts(subject="s7", predicate="IS"),
        "  its first keyword search": lambda: side.search("s7", mode="keyword"),
        "  merge it": lambda: memory.merge("side"),
        "  restore to half of them": lambda: memory.restore(facts // 2000),
    }


def long_slot(ledger: Ledger, changes: int) -> Work:
    memory = ledger.scope(f"deep {changes}")
    times = ((START + timedelta(minutes=n)).isoformat() for n in range(changes))
    load(memory, (claim(0, n) | {"recorded_at": at} for n, at in enumerate(times)))
    return {"revert one of {} changes to a slot": lambda: memory.revert(changes // 2)}


def incident(ledger: Ledger, scopes: int) -> Work:
    for n in range(scopes):
        name = f"customer {scopes}/{n}"
        load(ledger.scope(name), (claim(k, "true") for k in range(50)))
        for k in range(3):
            ledger.scope(name, actor="agent-7").remember(**claim(k, "false"))
    pattern = f"customer {scopes}/*"
    return {"revert an actor in {} scopes": lambda: ledger.revert(pattern, by_actor="agent-7")}


def main() -> None:
    with throwaway(workers=False, embedder="none") as ledger:
        for prepare, size in ((long_slot, 20_000), (incident, 300), (branching, 100_000)):
            small, large = prepare(ledger, size // 10), prepare(ledger, size)
            for name in small:
                tenth, whole = seconds(small[name]), seconds(large[name])
                print(
                    f"{name.format(f'{size:,}'):42} {whole * 1000:7,.0f} ms  "
                    f"{whole / tenth:4.1f} times a tenth of the size"
                )


if __name__ == "__main__":
    main()
