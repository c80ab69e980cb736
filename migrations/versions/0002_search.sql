-- A long text has a vector for each of its passages, numbered from 0.
ALTER TABLE everwas.vectors
    ADD passage integer NOT NULL DEFAULT 0,
    DROP CONSTRAINT vectors_pkey,
    ADD PRIMARY KEY (scope, build, doc, passage);

-- Format 1 embedded only the start of a text. A build that may have a longer one is marked as
-- outdated, and answers until a new one is whole. The other builds stay as they are.
UPDATE everwas.builds v SET variant = variant || ' (starts only)'
WHERE projection = 'vectors' AND EXISTS (
    SELECT FROM everwas.builds k
    JOIN everwas.documents d ON (d.scope, d.build) = (k.scope, k.build)
    JOIN everwas.claims c ON (c.scope, c.fact) = (d.scope, d.fact)
    LEFT JOIN everwas.contents w ON (w.scope, w.digest) = (d.scope, d.wording)
    WHERE (k.scope, k.branch, k.projection) = (v.scope, v.branch, 'keywords')
      AND d.doc <= v.checkpoint
      AND octet_length(c.body) + coalesce(octet_length(w.body), 0) > 1000);

-- Bits for what kind of statement the text is, such as the report of a change.
ALTER TABLE everwas.documents ADD cues smallint NOT NULL DEFAULT 0;

CREATE INDEX confirmations_by_time ON everwas.confirmations (scope, build, said_at)
    WHERE said_at IS NOT NULL;
