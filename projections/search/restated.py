"""The writes that a declaration or an alias has moved to another fact, and so confirm that."""

from collections.abc import Iterator
from functools import cache

from ...ledger.db.session import Session
from ...ledger.format.records import WriteRecord
from ...ledger.store.contents import erased_among
from ...ledger.store.heads import Head
from ...ledger.store.log import IN_BRANCH, PAGE, WRITE_COLUMNS, writes_at
from ...ledger.store.reverts import read_reverts, undone_by

_SELECT_RESTATEMENTS = f"""
SELECT {WRITE_COLUMNS} FROM everwas.writes
WHERE {IN_BRANCH} AND (seq, n) > (%(seq)s, %(n)s) AND seq <= %(end)s AND op = 'restate'
ORDER BY seq, n LIMIT {PAGE}
"""


def moved_writes(
    session: Session, head: Head, start: int, end: int
) -> Iterator[list[tuple[WriteRecord, WriteRecord]]]:
    """Yield, in pages, the branch's own restatements in `(start, end]`, each with its write.

    These are only for writes that were live then, and gave a fact other than they were stored as.
    """
    if not head.vocabulary:
        return
    reverts, after = read_reverts(session, head), {"seq": start + 1, "n": 0}
    dead_at = cache(lambda seq: undone_by(reverts, seq))
    while rows := session.rows(_SELECT_RESTATEMENTS, head.params(**after, end=end)):
        records = [WriteRecord(*row) for row in rows]
        writes = {w.position: w for w in writes_at(session, head, {r.target for r in records})}
        erased = erased_among(session, head, {record.fact for record in records})
        yield [
            (record, write)
            for record in records
            if (write := writes[record.target]).gives
            and record.fact not in (record.old, write.fact)
            and record.fact not in erased
            and not dead_at(record.seq).has(*record.target)
        ]
        after = {"seq": records[-1].seq, "n": records[-1].n}
