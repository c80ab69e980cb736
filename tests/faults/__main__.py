"""The long run: PYTHONPATH=tests .venv/bin/python -m faults --seed 1"""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from .run import run

parser = argparse.ArgumentParser(prog="faults", description=__doc__)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--writes", type=int, default=100_000, help="how many to have acknowledged")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--processes", type=int, default=4, help="of Python clients; half for HTTP")
parser.add_argument("--minutes", type=float, default=120, help="after which it audits what it has")
parser.add_argument("--no-mount", dest="may_mount", action="store_false", help="use no tmpfs")
options = parser.parse_args()

signal.signal(signal.SIGTERM, signal.default_int_handler)
folder, began = Path(tempfile.mkdtemp(prefix="everwas-faults-")), time.monotonic()


def say(line):
    print(f"{time.monotonic() - began:6.0f} s  {line}", file=sys.stderr)


say(f"journals and logs are in {folder}, and stay there if the run fails")
result = run(folder, **vars(options), say=say)
print(f"Seed {options.seed}, {time.monotonic() - began:.0f} s. The full disk was {result.disk}.")
rows = [("faults", result.faults.total())]
rows += [(f"  {name.replace('_', ' ')}", n) for name, n in sorted(result.faults.items())]
for name, n in (*rows, *sorted(result.counts.items())):
    print(f"{name:40}{n:9,}")
if result.problems:
    print(*result.problems[:50], sep="\n")
    sys.exit(f"The audit found {len(result.problems):,} problems.")
print("The audit found nothing wrong.")
shutil.rmtree(folder)
