"""Measure the space of searchable facts, and their search, beside another checkout.

Each checkout gets a database of its own on one new server, and a process that runs its code. The
server's processor time is read from /proc, so this needs Linux.
"""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from common import backend_seconds, embedded, environment, expect, load, machine, sql, turns
from corpus import Corpus
from psycopg.conninfo import make_conninfo
from report import duration, markdown

from everwas import Embedder, Ledger

MODES, ROUNDS, QUERIES = ("hybrid", "keyword", "vector"), 10, 200

# A large scope's own table of vectors counts as `vectors`.
_SELECT_SIZES = """
SELECT regexp_replace(relname, '_of_[0-9]+$', ''), pg_total_relation_size(relid)
FROM pg_stat_user_tables
"""


def serve() -> None:
    """Take orders from the input. Answer each with its processor time and the texts it found."""
    corpus = Corpus()
    with Ledger.open(workers=False, embedder=Embedder("corpus", corpus.embed)) as ledger:
        for line in sys.stdin:
            call, work = json.loads(line)
            found, start = [], time.process_time()
            for scope, given in work:
                if call == "fill":
                    load(ledger.scope(scope), ({"text": text} for text in given))
                    ledger.catch_up(scope)
                else:
                    hits = ledger.scope(scope).search(given, mode=call)
                    expect((hits.mode, hits.pending), (call, 0), "the mode and the pending texts")
                    found.append([hit.fact.text for hit in hits])
            print(json.dumps([time.process_time() - start, found]), flush=True)


class Side:
    """One checkout, with its database and its process."""

    def __init__(self, parent: Path, url: str, cleanup: ExitStack) -> None:
        self.url, settings = url, environment(url=url) | {"PYTHONPATH": str(parent)}
        # With -P, Python does not look for everwas in the current folder.
        upgrade = [sys.executable, "-P", "-m", "everwas", "db", "upgrade"]
        subprocess.run(upgrade, env=settings, check=True, capture_output=True)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen([sys.executable, __file__, "--serve"], env=settings, **pipes)
        self._process = cleanup.enter_context(process)

    def order(self, call: str, work: list[Any]) -> tuple[float, float, list[list[str]]]:
        """Return the seconds taken in the client and in the server, and each search's texts."""
        before = backend_seconds(self.url)
        print(json.dumps([call, work]), file=self._process.stdin, flush=True)
        client, found = json.loads(self._process.stdout.readline())
        after = backend_seconds(self.url)
        return client, sum(seconds - before.get(pid, 0) for pid, seconds in after.items()), found

    def sizes(self) -> Counter[str]:
        """The bytes of each table, with its indexes."""
        sql(self.url, "VACUUM ANALYZE")
        sizes = Counter[str]()
        for table, size in sql(self.url, _SELECT_SIZES):
            sizes[table] += size
        return sizes


def space(sides: list[Side], scopes: dict[str, list[str]]) -> str:
    """Fill the scopes, and make a table of what that took for each fact."""
    facts, grown, taken = sum(map(len, scopes.values())), [], []
    for side in sides:
        empty = side.sizes()
        taken.append(sum(side.order("fill", list(scopes.items()))[:2]) / facts)
        grown.append(side.sizes() - empty)
    this, other = grown
    rows = [(f"`{name}`", this[name], other[name]) for name, _ in (this + other).most_common()]
    lines = [
        [name, f"{a / facts:,.0f}", f"{b / facts:,.0f}", f"{a / b:.2f}" if b else ""]
        for name, a, b in [("All tables", this.total(), other.total()), *rows]
        if max(a, b) >= 10 * facts
    ]
    lines.append(["Processor time to fill", *map(duration, taken), f"{taken[0] / taken[1]:.2f}"])
    return markdown(["Bytes a fact", "This", "The other", "Ratio"], lines)


def searches(sides: list[Side], corpus: Corpus, scopes: dict[str, list[str]]) -> str:
    """Make a table of the processor time of a search in each mode, and of what it finds."""
    names = list(scopes)
    asked = [(names[n % len(names)], query) for n, query in enumerate(corpus.queries(QUERIES))]
    exact: dict[str, set[str]] = {}
    for scope, texts in scopes.items():
        queries = [query for name, query in asked if name == scope]
        exact.update(zip(queries, corpus.nearest(texts, queries), strict=True))
    lines = []
    for mode in MODES:
        found = [side.order(mode, asked)[2] for side in sides]  # This also warms up.
        taken: list[list[tuple[float, float]]] = [[], []]
        for turn, which in enumerate(turns("01", ROUNDS)):
            client, server, _ = sides[int(which)].order(mode, part := asked[turn // 2 :: ROUNDS])
            taken[int(which)].append((client / len(part), server / len(part)))
        medians = [
            " against ".join(duration(statistics.median(t[n] for t in side)) for side in taken)
            for n in range(2)
        ]
        ratio = statistics.median(sum(a) / sum(b) for a, b in zip(*taken, strict=True))
        recalls = (f"{_share(each, [exact[query] for _, query in asked]):.3f}" for each in found)
        recall = " against ".join(recalls) if mode == "vector" else ""
        lines.append([mode, *medians, f"{ratio:.2f}", f"{_share(*found):.3f}", recall])
    headings = ["Search", "Client", "Server", "Ratio in processor time", "Of the other's top 10"]
    return markdown([*headings, "Of the exact top 10"], lines)


def _share(found: list[Any], wanted: list[Any]) -> float:
    common = sum(len({*a} & {*b}) for a, b in zip(found, wanted, strict=True))
    return common / sum(map(len, wanted))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "other", type=Path, help="a folder that has the other checkout as `everwas`"
    )
    parser.add_argument("--facts", type=int, default=20_000, help="in all the scopes together")
    parser.add_argument("--scopes", type=int, default=1)
    given = parser.parse_args()
    if not (given.other / "everwas" / "__init__.py").is_file():
        parser.error(f"{given.other} has no checkout under the name everwas")
    parents = {"this": Path(sys.modules["everwas"].__path__[0]).parent, "other": given.other}
    corpus = Corpus()
    scopes = {f"s{n}": corpus.texts(given.facts // given.scopes) for n in range(given.scopes)}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the server is stopped.
    with embedded() as url, ExitStack() as cleanup:
        print(f"{machine(url)}.\n")
        sides = []
        for name, parent in parents.items():
            sql(url, f"CREATE DATABASE {name}")
            sides.append(Side(parent.resolve(), make_conninfo(url, dbname=name), cleanup))
        print(space(sides, scopes), searches(sides, corpus, scopes), sep="\n\n")


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main()
