"""Signing a scope of a million commits, and dropping it.

The commits are made in bulk in SQL. They have linked hashes and no writes, which is all that
signing reads.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from common import EVERWAS, check, embedded, environment, everwas, machine, sql

from everwas import Ledger

ADD_COMMITS = """
INSERT INTO everwas.commits (scope, branch, seq, recorded_at, format, actor, hash, parent)
SELECT scope, 0, n, recorded_at, 1, 'bench', sha256(int8send(n) || hash),
       CASE n WHEN 2 THEN hash ELSE sha256(int8send(n - 1) || hash) END
FROM everwas.branches, generate_series(2, {size}::bigint) n WHERE head = 1;
UPDATE everwas.branches SET head = {size}, hash = sha256(int8send({size}) || hash) WHERE head = 1
"""


def measured(url: str, *arguments: str) -> tuple[float, float, str]:
    """A whole command's seconds, its peak memory in MB, and its output."""
    start = time.perf_counter()
    with subprocess.Popen(
        [EVERWAS, *arguments], env=environment(url=url), stdout=subprocess.PIPE, text=True
    ) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    check(not status, f"{arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, printed


def run(url: str, folder: Path, size: int) -> dict[str, tuple[float, float, str]]:
    scope, key, proof = f"of {size}", str(folder / f"{size}.key"), folder / "proof"
    with Ledger.open(url, workers=False, embedder="none") as ledger:
        fact = ledger.scope(scope).remember("The one real commit").fact
    sql(url, ADD_COMMITS.format(size=size))
    verifier, signed = everwas("keygen", key, "--name", "bench"), ("--scope", scope, "--sign", key)
    found = {"checkpoint --sign": measured(url, "checkpoint", *signed)}
    check(f"\n{size}\n" in found["checkpoint --sign"][2], "the checkpoint has another size")
    found["prove"] = measured(url, "prove", fact.id, *signed)
    proof.write_text(found["prove"][2])
    found["verify PROOF"] = measured(url, "verify", str(proof), "--verifier", verifier)
    found["rename-scope"] = measured(url, "rename-scope", scope, "renamed")
    found["drop-scope"] = measured(url, "drop-scope", "renamed")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commits", type=int, nargs="?", default=1_000_000)
    size = parser.parse_args().commits
    with embedded() as url, tempfile.TemporaryDirectory() as folder:
        everwas("db", "upgrade", url=url)
        print(machine(url))
        small, large = (run(url, Path(folder), commits) for commits in (size // 10, size))
    for name, (took, peak, _) in large.items():
        tenth, its_peak, _ = small[name]
        print(
            f"{name:18} {took:5.1f} s, {took / tenth:4.1f} times a tenth of the size; "
            f"{peak:.0f} MB, against {its_peak:.0f} MB"
        )
    print(f"The proof has {len(large['prove'][2].encode()):,} bytes.")


if __name__ == "__main__":
    main()
