-- An `alias` says that the name in its `fact` is another for that in its `old`. docs/storage.md
-- describes the record.
ALTER TYPE everwas.op ADD VALUE 'alias';

-- No other record is for a whole slot and has an `old`. The condition cannot name the op, since an
-- enum's new value may not be used in the transaction that adds it.
CREATE INDEX writes_that_alias ON everwas.writes (scope, branch, old)
    WHERE whole_slot AND old IS NOT NULL;

-- Leads from the id that a caller holds to the fact that its writes count as now.
CREATE INDEX writes_restated ON everwas.writes (scope, branch, old, restates)
    WHERE restates IS NOT NULL;
