"""One long piece of work in a process of its own, so that the peak memory is that work's.

Its arguments are the work's name and a path. It prints the seconds, the peak bytes and a count.
"""

import json
import re
import resource
import sys
import time
from pathlib import Path

from everwas import Embedder, Ledger


def work(ledger: Ledger, name: str, path: str) -> int:
    memory = ledger.scope("history")
    match name.split():
        case ["import"]:
            return memory.import_file(path).writes
        case ["replay", projection]:
            return ledger.replay(projection=projection).indexed[projection]
        case ["verify"]:
            verification = memory.verify()
            return verification.commits if verification.ok else 0
        case ["export"]:
            return memory.export(path).head
    raise ValueError(name)


def peak() -> int:
    """Of this process or of its largest child, such as git."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    if sys.platform == "darwin":
        return max(children, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    # Linux starts a process's `ru_maxrss` at its parent's.
    [own] = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * max(children, int(own))


def main() -> None:
    name, path = sys.argv[1:]
    embedder: Embedder | str = "none"
    if name == "replay vectors":
        from corpus import Corpus  # NumPy would count towards the other work's memory.

        embedder = Embedder("corpus", Corpus().embed)
    with Ledger.open(workers=False, embedder=embedder) as ledger:
        ledger.scopes()  # This connects.
        start = time.perf_counter()
        count = work(ledger, name, path)
        print(json.dumps([time.perf_counter() - start, peak(), count]))


if __name__ == "__main__":
    main()
