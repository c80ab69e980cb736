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

ALTER TABLE everwas.documents
    -- Bits for what kind of statement the text is, such as the report of a change.
    ADD cues smallint NOT NULL DEFAULT 0,
    -- The confirmation that came with the document, if any. `confirmations` has a fact's others.
    ADD said_at timestamptz,
    ADD write integer,
    ADD source uuid,
    ALTER source SET STATISTICS 0,
    -- A hint: by that write the fact holds from `said_at` on, and nothing else has happened to it.
    -- So a search need not look the fact up. False is always safe.
    ADD said_once boolean NOT NULL DEFAULT false,
    -- Its terms, each ended by NUL, which lead an erasure to its postings. Format 1 has NULL.
    ADD terms bytea,
    ALTER terms SET STATISTICS 0;

DROP INDEX everwas.documents_by_seq;
CREATE INDEX documents_by_time ON everwas.documents (scope, build, said_at)
    WHERE said_at IS NOT NULL;

-- A row is now a block of postings, as projections/search/postings.py describes.
ALTER TABLE everwas.postings ADD later bytea NOT NULL DEFAULT '', ALTER later SET STATISTICS 0;

CREATE INDEX confirmations_by_time ON everwas.confirmations (scope, build, said_at)
    WHERE said_at IS NOT NULL;
