"""How often `duplicates` groups what is not one, and how much of what is one it finds.

The cases in duplicate_cases.txt are invented and model-labelled. Each is a scope of its own. A hash
of its line puts it in the half that the rules may be designed on, or in the half that is kept aside
to report on. `--misses` lists the mistakes, in the first half only.
"""

import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from common import throwaway

from everwas import Memory


class Case(NamedTuple):
    of: str  # `names` or `facts`.
    same: bool
    kind: str
    parts: list[str]  # The two that are compared, and any others that the scope has.
    aside: bool


def cases() -> Iterator[Case]:
    of = label = kind = ""
    for line in Path(__file__).with_name("duplicate_cases.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            of, label, kind = line.strip("[]").split(": ")
        elif line and not line.startswith("#"):
            aside = bool(zlib.crc32(line.encode()) % 2)
            yield Case(of, label == "same", kind, line.split(" | "), aside)


def is_grouped(memory: Memory, case: Case) -> bool:
    if case.of == "facts":
        for part in case.parts:
            if part.count(" > ") == 2:
                subject, predicate, value = part.split(" > ")
                memory.remember(subject=subject, predicate=predicate, object=value)
            else:
                memory.remember(part)
        return any(group.kind == "fact" for group in memory.duplicates())
    names: list[str] = []
    for n, part in enumerate(case.parts):
        name, _, said = part.partition(" > ")
        names.append(name)
        for predicate, _, value in (s.partition("=") for s in (said or f"NOTE={n}").split("; ")):
            memory.remember(subject=name, predicate=predicate, object=value)
    groups = (group.members for group in memory.duplicates() if group.kind == "subject")
    return any(names[0] in members and names[1] in members for members in groups)


def main() -> None:
    grouped, total = Counter[tuple[str, bool, str, bool]](), Counter[tuple[str, bool, str, bool]]()
    with throwaway(workers=False, embedder="none") as ledger:
        for n, case in enumerate(cases()):
            found = is_grouped(ledger.scope(f"case {n}"), case)
            for kind in (case.kind, "ALL"):
                total[case.of, case.same, kind, case.aside] += 1
                grouped[case.of, case.same, kind, case.aside] += found
            if "--misses" in sys.argv and not case.aside and found != case.same:
                print("missed:" if case.same else "FALSE MERGE:", " | ".join(case.parts))
    halves = [False] if "--misses" in sys.argv else [False, True]
    print(f"{'Grouped':44}{'designed on':>14}{'kept aside':>14}")
    for of, same, kind in sorted({key[:3] for key in total}):
        keys = [(of, same, kind, aside) for aside in halves]
        shares = "".join(f"{f'{grouped[key]} of {total[key]}':>14}" for key in keys)
        print(f"{of:7}{'same' if same else 'different':11}{kind:26}{shares}")


if __name__ == "__main__":
    main()
