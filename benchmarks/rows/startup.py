"""A whole `everwas log` beside a Python that only imports the libraries under it."""

import sys
from collections.abc import Iterator

from bench import Bench
from common import check, everwas, medians, output
from contenders.ours import Everwas
from corpus import history, triple
from report import Table, at_most, duration

SLOTS, VERSIONS = 50, 4
IMPORT = "import sqlalchemy, psycopg, pydantic"


def log(bench: Bench) -> Iterator[Table]:
    ours, rounds = bench.open(Everwas, workers=False), bench.size(20, 5)
    ours.load({"scope": history(SLOTS, VERSIONS, 1)})
    last = triple(SLOTS - 1, VERSIONS - 1)["object"]

    def command() -> None:
        check(last in everwas("log", "--scope", "scope", url=ours.url), "the log lacks its end")

    calls = {IMPORT: lambda: output([sys.executable, "-c", IMPORT]), "everwas log": command}
    medians(calls, 1, 2)
    taken = medians(calls, rounds, 1)
    table = Table("`everwas log`, warm", f"{rounds} rounds, on {SLOTS * VERSIONS} commits.")
    table.add(f"`{IMPORT}`", duration(taken[IMPORT]))
    ratio = taken["everwas log"] / taken[IMPORT]
    table.add("`everwas log`", duration(taken["everwas log"]), ratio, "times", at_most(1.5))
    yield table
