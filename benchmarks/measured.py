"""One long piece of work in a process of its own, so that the peak memory is that work's.

Its arguments are the work's name and a path. It prints the fields of a `Measured`.
"""

import json
import os
import re
import resource
import sys
import time
from pathlib import Path
from typing import NamedTuple

from common import backend_seconds

from everwas import Embedder, Ledger


class Measured(NamedTuple):
    seconds: float
    peak: int  # In bytes.
    done: int  # How many rows, texts or commits.
    # Processor time.
    client: float
    server: float
    git: float


def work(ledger: Ledger, name: str, path: str) -> int:
    memory = ledger.scope("history")
    match name.split():
        case ["import"]:
            return memory.import_file(path).writes
        case ["replay", projection]:
            return ledger.replay(projection=projection).indexed[projection]
        case ["catch", "up"]:
            ledger.catch_up()
            return memory.head()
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
        url = os.environ["EVERWAS_URL"]
        backends, start, before = backend_seconds(url), time.perf_counter(), os.times()
        count = work(ledger, name, path)
        seconds, after = time.perf_counter() - start, os.times()
        client, git = (sum(after[at]) - sum(before[at]) for at in (slice(0, 2), slice(2, 4)))
        server = sum(now - backends.get(pid, 0) for pid, now in backend_seconds(url).items())
        print(json.dumps(Measured(seconds, peak(), count, client, server, git)))


if __name__ == "__main__":
    main()
