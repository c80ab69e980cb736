-- Give each role that has `needs` on the table `model` these `privileges` on a new table, so that
-- the roles of an existing ledger go on working. The migration drops this again.
CREATE PROCEDURE everwas.grant_like(model regclass, needs text, privileges text, new regclass)
LANGUAGE plpgsql AS $$
DECLARE
    role text;
BEGIN
    FOR role IN
        SELECT coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC')
        FROM pg_class, aclexplode(relacl) WHERE oid = model AND privilege_type = needs
    LOOP
        EXECUTE format('GRANT %s ON %s TO %s', privileges, new, role);
    END LOOP;
END $$;


-- Declarations -----------------------------------------------------------------------------------

-- A `restate` says that an earlier write now counts under another spelling. It is never reverted;
-- a later one takes its place. docs/storage.md describes each of these columns.
ALTER TYPE everwas.op ADD VALUE 'restate';
ALTER TABLE everwas.writes
    ADD lapses      boolean NOT NULL DEFAULT false,
    ADD as_said     bytea,
    ADD confined_to uuid,
    ADD restates    bigint[],
    ADD replaces    uuid[];

-- Each branch has the declarations of its own history. Processes cache them under this random
-- version, which is replaced whenever they may have changed. NULL means that there never was one.
ALTER TABLE everwas.scopes DROP vocabulary;
ALTER TABLE everwas.branches ADD vocabulary uuid;
UPDATE everwas.branches SET vocabulary = gen_random_uuid()
WHERE scope IN (SELECT scope FROM everwas.commits WHERE step = 'vocabulary' AND basis IS NOT NULL);

-- Declarations for a pattern of scopes, which each new scope that fits gets as its first commits.
CREATE TABLE everwas.standing_declarations (
    pattern     text COLLATE "C" NOT NULL,
    name_key    uuid NOT NULL,  -- The same for the spellings of a name that differ in case or spacing.
    predicate   text NOT NULL,  -- JSON, as in a commit's basis.
    actor       text NOT NULL,
    declared_at timestamptz NOT NULL,
    PRIMARY KEY (pattern, name_key)
);
CALL everwas.grant_like('everwas.commits', 'SELECT', 'SELECT', 'everwas.standing_declarations');
CALL everwas.grant_like('everwas.tokens', 'INSERT', 'INSERT, DELETE', 'everwas.standing_declarations');

-- Revision 0001 could list a slot twice here, and a read then gave its facts twice.
UPDATE everwas.twins SET slots = ARRAY (SELECT DISTINCT unnest(slots));


-- Lineage ----------------------------------------------------------------------------------------

ALTER TABLE everwas.writes
    ADD derived_from text[],
    ADD run          text COLLATE "C",
    ADD shown_until  timestamptz,
    ADD echo         boolean NOT NULL DEFAULT false,
    ADD blocks       boolean NOT NULL DEFAULT false,
    ADD former_ids   uuid[];

ALTER TABLE everwas.scopes
    -- These spare a scope that has never used a feature from looking for it.
    ADD has_links   boolean NOT NULL DEFAULT false,
    ADD has_blocks  boolean NOT NULL DEFAULT false,
    ADD reads_since timestamptz;  -- Its recorded reads from before then have been aged out.


-- Scopes that do not exist -----------------------------------------------------------------------

-- One row: `scopes.read_through` for all the scopes that have no row yet. A read of a scope that
-- does not exist must stay empty for good, and must not leave the name behind.
CREATE TABLE everwas.unborn_scopes (
    only_row     boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    read_through timestamptz NOT NULL
);
GRANT SELECT ON everwas.unborn_scopes TO PUBLIC;

WITH only_read AS (
    DELETE FROM everwas.scopes s
    WHERE NOT EXISTS (SELECT FROM everwas.branches WHERE scope = s.scope)
    RETURNING read_through
)
INSERT INTO everwas.unborn_scopes (read_through)
SELECT coalesce(max(read_through), '-infinity') FROM only_read;

-- A scope's name must go when the scope is renamed or dropped, and ANALYZE would keep samples of it.
-- Setting a column's type, even to the one that it has, deletes the samples that are there already.
ALTER TABLE everwas.scopes ALTER name TYPE text COLLATE "C", ALTER name SET STATISTICS 0;
ALTER TABLE everwas.tokens ALTER scopes TYPE text[], ALTER scopes SET STATISTICS 0;
ALTER TABLE everwas.leases
    ALTER scope_name TYPE text COLLATE "C", ALTER scope_name SET STATISTICS 0;
ALTER TABLE everwas.mirrors ALTER target TYPE text, ALTER target SET STATISTICS 0;
ALTER TABLE everwas.jobs ALTER error TYPE text, ALTER error SET STATISTICS 0;
ALTER TABLE everwas.extractions ALTER error TYPE text, ALTER error SET STATISTICS 0;

-- Every new commit is stamped after the time that this stands for. `settle_briefly` raises it.
CREATE SEQUENCE everwas.read_in_sql;
GRANT SELECT ON everwas.read_in_sql TO PUBLIC;


-- Indexes that are filled at one place -----------------------------------------------------------

-- Postgres logs a page whole when it first changes after a checkpoint. With random keys, that is a
-- page of each index for nearly every write to a large ledger. So a write's keys follow the time,
-- but for the two by which people ask for a claim: the start of its id, and what it says.

-- A fact's id ends in the time at which it was made, and its key is the id with the halves swapped.
-- The argument is used only once, so that Postgres always inlines the function.
CREATE FUNCTION everwas.fact_key(id uuid) RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN substr(repeat(id::text, 2), 20, 35)::uuid;
CREATE FUNCTION everwas.fact_id(key uuid) RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN everwas.fact_key(key);

DROP INDEX everwas.events_by_fact;
CREATE INDEX events_by_fact ON everwas.events
    (scope, branch, everwas.fact_key(fact), seq, write NULLS FIRST, n) WHERE fact IS NOT NULL;
CREATE INDEX writes_by_fact ON everwas.writes (scope, branch, everwas.fact_key(fact), said_at)
    WHERE fact IS NOT NULL;

-- A primary key cannot have an expression, so these tables store the key in place of the id. The
-- room in each page lets an update stay there, and leave the index alone.
ALTER TABLE everwas.tip_slots SET (fillfactor = 97);
ALTER TABLE everwas.tip_facts SET (fillfactor = 97), ALTER fact TYPE uuid USING everwas.fact_key(fact);
ALTER TABLE everwas.tip_facts RENAME fact TO fact_key;
ALTER TABLE everwas.tip_periods ALTER fact TYPE uuid USING everwas.fact_key(fact);
ALTER TABLE everwas.tip_periods RENAME fact TO fact_key;

-- Hashes are sorted within each run of 1,024 commits, and a look-up descends once for each run.
-- Two bytes are enough to tell a run's commits apart, and are the shortest prefix that is accepted.
DROP INDEX everwas.commits_by_hash;
CREATE INDEX commits_by_hash ON everwas.commits (scope, branch, (seq / 1024), substr(hash, 1, 2))
    WHERE hash IS NOT NULL;


-- Keys and leases --------------------------------------------------------------------------------

-- Finds the proposal that was made under a key.
CREATE INDEX requests_off_main ON everwas.requests (scope, key) WHERE branch > 0;

-- The two names together may be longer than a B-tree entry.
ALTER TABLE everwas.leases DROP CONSTRAINT leases_pkey, ADD PRIMARY KEY (token);
CREATE UNIQUE INDEX leases_by_name ON everwas.leases (scope_name, hashtextextended(name, 0));
-- A lease that was taken over HTTP has no connection to show that its holder lives.
ALTER TABLE everwas.leases ADD detached boolean NOT NULL DEFAULT false;


-- Followers ---------------------------------------------------------------------------------------

-- The runs of commit numbers that pulls have moved off the branch, oldest first. Other commits have
-- taken those numbers since, so a follower that resumes from one of them may have missed some.
-- This is about one database's past, and so is in no export or backup.
ALTER TABLE everwas.branches ADD set_aside int8range[] NOT NULL DEFAULT '{}';


-- Pages of facts ----------------------------------------------------------------------------------

-- A row of `state_facts` has a `sort_key` if its commit gave the fact a new place in
-- the order in which facts are listed; projections/state/ordering.py says how the key is made.
-- Builds from before this revision have no keys, and are replaced by builds of a newer variant.
ALTER TABLE everwas.state_facts ADD sort_key bytea;
CREATE INDEX state_facts_in_order ON everwas.state_facts (scope, build, sort_key)
    WHERE sort_key IS NOT NULL;

-- A key holds the start of what a fact says. ANALYZE would keep samples, where no erasure reaches.
ALTER TABLE everwas.state_facts ALTER sort_key SET STATISTICS 0;
