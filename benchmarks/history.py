"""Import, replay, verify and export of one history file, each beside parsing the file."""

import argparse
import json
import tempfile
from pathlib import Path

from common import seconds, throwaway


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path, help="a history file in JSON Lines")
    path = parser.parse_args().history
    lines = path.read_text().splitlines()
    with throwaway(workers=False) as (ledger, _), tempfile.TemporaryDirectory() as folder:
        memory = ledger.scope("history")
        parsing = min(seconds(lambda: list(map(json.loads, lines))) for _ in range(5))
        for name, work in {
            "import": lambda: memory.import_file(path),
            "replay state": lambda: ledger.replay(projection="state"),
            "replay keywords": lambda: ledger.replay(projection="keywords"),
            "replay vectors": lambda: ledger.replay(projection="vectors"),
            "verify": memory.verify,
            "export": lambda: memory.export(folder),
        }.items():
            taken = seconds(work)
            print(
                f"{name:16} {taken:5.1f} s  {len(lines) / taken:7,.0f} writes/s  "
                f"{taken / parsing:4.0f} times json.loads"
            )


if __name__ == "__main__":
    main()
