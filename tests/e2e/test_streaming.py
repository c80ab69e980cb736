"""Long histories go a piece at a time, and the size of the pieces changes nothing."""

import json
import tracemalloc

import pytest
from helpers import git

from everwas import Ledger, verify_export
from everwas.ledger.base import disk_cache
from everwas.projections.git.format import commit_files


def test_an_export_is_the_same_in_tiny_pieces(memory, tmp_path, monkeypatch):
    slot = {"predicate": "IS", "exclusive": True}
    rows = [
        {"subject": f"s{n % 9}", "object": n, "source": f"w{n % 20}", **slot} for n in range(90)
    ]
    (tmp_path / "rows").write_text(json.dumps(rows))
    memory.import_file(tmp_path / "rows")
    memory.revert(memory.revert(1).seq)
    memory.export(tmp_path / "whole")
    monkeypatch.setattr(commit_files, "_RECORDS_AT_ONCE", 45)
    monkeypatch.setattr(commit_files, "_BYTES_IN_MEMORY", 100)
    start = disk_cache.DiskCache.__init__
    monkeypatch.setattr(
        disk_cache.DiskCache, "__init__", lambda self, size, *rest: start(self, 3, *rest)
    )
    memory.export(tmp_path / "pieces")
    assert git(tmp_path / "whole", "rev-parse", "main") == git(
        tmp_path / "pieces", "rev-parse", "main"
    )
    assert verify_export(tmp_path / "pieces").ok and not memory.export(tmp_path / "pieces").added


@pytest.mark.slow
def test_large_sources_are_never_all_in_memory(private, make_database, tmp_path):
    with (tmp_path / "rows").open("w") as file:
        for n in range(120):
            print(
                json.dumps({"text": f"t{n}", "source": f"{n} " + "x" * 10**6, "step": n}), file=file
            )
    ledger, memory = private.ledger, private.ledger.scope("s")
    with Ledger.open(make_database()) as other:
        tracemalloc.start()
        try:
            memory.import_file(tmp_path / "rows")
            ledger.replay()
            assert memory.verify().ok and memory.export(tmp_path / "out").added == 120
            assert other.load(ledger.backup(tmp_path).path).commits == 120
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 70e6
