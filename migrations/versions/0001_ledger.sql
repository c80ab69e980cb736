-- Every key starts with the scope. The tables fall into four groups:
--
--   heads        scopes, branches, tags        where each history stands, and the writer's lock
--   the log      commits, writes, events       immutable and hash-chained; ids, dates and digests
--   content      claims, contents, requests    what people said; only an erasure removes it
--   derived      all the others                rebuilt from the log by `everwas replay`
--
-- The log has no foreign keys. One function appends to it under the scope's lock, nothing is ever
-- deleted from it, and `verify` checks every reference.
--
-- All of a table's indexes share their first columns, and to statistics that have not met a scope
-- they look equally good. So the choice is taken from the planner. Each secondary index is partial
-- on the column that it serves, which hides it from statements that do not filter on that column,
-- and the statements that do ask for an order which the primary key cannot give.

CREATE TYPE everwas.op AS ENUM ('remember', 'supersede', 'correct', 'end', 'retract');
CREATE TYPE everwas.kind AS ENUM ('asserted', 'reconfirmed', 'retracted', 'superseded');
CREATE TYPE everwas.cause AS ENUM (
    'remember', 'supersede', 'correct', 'end', 'retract', 'late_arrival', 'revert'
);
CREATE TYPE everwas.closing AS ENUM ('merged', 'discarded');
CREATE TYPE everwas.ending AS ENUM ('expired', 'ended', 'superseded', 'retracted');


-- Heads ------------------------------------------------------------------------------------------

CREATE TABLE everwas.scopes (
    scope        integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name         text COLLATE "C" NOT NULL UNIQUE,
    -- Someone has been told what was known up to here, so every new commit is stamped later.
    read_through timestamptz NOT NULL DEFAULT '-infinity'
);

-- A branch stores only its own commits, which are numbered on from `forked_at`. The earlier ones
-- are those of its `ancestors`, oldest first, each up to the matching entry of `forks`.
CREATE TABLE everwas.branches (
    scope       integer NOT NULL REFERENCES everwas.scopes,
    branch      integer NOT NULL,
    name        text COLLATE "C" NOT NULL,
    parent      integer,
    forked_at   bigint NOT NULL DEFAULT 0,
    ancestors   integer[] NOT NULL DEFAULT '{}',
    forks       bigint[] NOT NULL DEFAULT '{}',
    created_by  text,
    created_at  timestamptz,
    head        bigint NOT NULL DEFAULT 0,
    hash        bytea,
    recorded_at timestamptz NOT NULL DEFAULT '-infinity',
    has_reverts boolean NOT NULL DEFAULT false,  -- If not, every write is live.
    closed      everwas.closing,
    PRIMARY KEY (scope, branch),
    UNIQUE (scope, name),
    FOREIGN KEY (scope, parent) REFERENCES everwas.branches
);

CREATE TABLE everwas.tags (
    scope      integer NOT NULL,
    name       text COLLATE "C" NOT NULL,
    branch     integer NOT NULL,
    seq        bigint NOT NULL,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (scope, name),
    FOREIGN KEY (scope, branch) REFERENCES everwas.branches
);

-- A lease stands until it expires, and while its holder keeps the advisory lock on `token`.
CREATE TABLE everwas.leases (
    scope_name  text COLLATE "C" NOT NULL,
    name        text COLLATE "C" NOT NULL,
    token       bigint NOT NULL,
    actor       text NOT NULL,
    process     text NOT NULL,
    acquired_at timestamptz NOT NULL,
    expires_at  timestamptz NOT NULL,
    PRIMARY KEY (scope_name, name)
);


-- The log ----------------------------------------------------------------------------------------

CREATE TABLE everwas.commits (
    scope       integer NOT NULL,
    branch      integer NOT NULL,
    seq         bigint NOT NULL,
    recorded_at timestamptz NOT NULL,
    imported_at timestamptz,
    format      smallint NOT NULL,
    hash        bytea NOT NULL,
    parent      bytea,
    actor       text NOT NULL,
    step        text COLLATE "C",
    message     bytea,
    source      bytea,
    reverts     bigint[][],  -- Runs of commits, each as its first and last.
    drops       bigint[][],  -- Single writes that it reverts, each as its seq and n.
    merges      text,        -- The name of a branch.
    closes      everwas.closing,
    erases      bytea[],
    PRIMARY KEY (scope, branch, seq)
);
CREATE INDEX commits_that_undo ON everwas.commits (scope, branch, recorded_at DESC, seq DESC)
    WHERE reverts IS NOT NULL OR drops IS NOT NULL;
CREATE INDEX commits_by_time ON everwas.commits (scope, branch, recorded_at, seq)
    WHERE recorded_at IS NOT NULL;
CREATE INDEX commits_by_hash ON everwas.commits (scope, branch, hash)
    WHERE hash IS NOT NULL;
CREATE INDEX commits_by_step ON everwas.commits (scope, branch, step, recorded_at, seq)
    WHERE step IS NOT NULL;

CREATE TABLE everwas.writes (
    scope      integer NOT NULL,
    branch     integer NOT NULL,
    seq        bigint NOT NULL,
    n          integer NOT NULL,
    op         everwas.op NOT NULL,
    said_at    timestamptz NOT NULL,
    -- NULL is "not given", which the rules tell apart from any date.
    valid_from timestamptz,
    valid_to   timestamptz,
    slot       uuid NOT NULL,
    fact       uuid NOT NULL,
    old        uuid,
    old_slot   uuid,
    whole_slot boolean NOT NULL,
    exclusive  boolean NOT NULL,
    claim      bytea NOT NULL,
    wording    bytea,
    actor      text NOT NULL,
    message    bytea,
    source     bytea,
    PRIMARY KEY (scope, branch, seq, n)
);
CREATE INDEX writes_by_slot ON everwas.writes (scope, branch, slot, said_at)
    WHERE slot IS NOT NULL;
CREATE INDEX writes_by_old_slot ON everwas.writes (scope, branch, old_slot, said_at)
    WHERE old_slot IS NOT NULL;
CREATE INDEX writes_that_link ON everwas.writes (scope, branch, slot, old)
    WHERE slot IS NOT NULL AND old_slot IS NOT NULL;

CREATE TABLE everwas.events (
    scope   integer NOT NULL,
    branch  integer NOT NULL,
    seq     bigint NOT NULL,
    n       integer NOT NULL,
    write   integer,  -- NULL where a revert, not a write, is the cause.
    kind    everwas.kind NOT NULL,
    cause   everwas.cause NOT NULL,
    ending  everwas.ending,
    slot    uuid NOT NULL,
    fact    uuid NOT NULL,
    by      uuid,
    spans   tstzmultirange NOT NULL,
    wording bytea,
    PRIMARY KEY (scope, branch, seq, n)
);
CREATE INDEX events_by_fact ON everwas.events (scope, branch, fact, seq, write NULLS FIRST, n)
    WHERE fact IS NOT NULL;


-- Content ----------------------------------------------------------------------------------------

-- `digest` is HMAC-SHA-256 of `body` under `salt`. The log holds only the digest, so once a row is
-- gone nothing confirms a guess at it. Bodies are text because jsonb would not keep their bytes.

CREATE TABLE everwas.claims (
    scope         integer NOT NULL,
    fact          uuid NOT NULL,
    slot          uuid NOT NULL,
    -- Truncated SHA-256, so that a claim of any length can be looked up.
    subject_key   uuid NOT NULL,
    predicate_key uuid NOT NULL,
    value_key     uuid NOT NULL,
    digest        bytea NOT NULL,
    salt          bytea NOT NULL,
    body          text NOT NULL,
    PRIMARY KEY (scope, fact)
);
CREATE UNIQUE INDEX claims_by_keys ON everwas.claims (scope, subject_key, predicate_key, value_key)
    WHERE subject_key IS NOT NULL;

CREATE TABLE everwas.contents (
    scope  integer NOT NULL,
    digest bytea NOT NULL,
    salt   bytea NOT NULL,
    body   text NOT NULL,
    PRIMARY KEY (scope, digest)
);

CREATE TABLE everwas.requests (
    scope       integer NOT NULL,
    branch      integer NOT NULL,
    key         text COLLATE "C" NOT NULL,
    seq         bigint NOT NULL,
    fingerprint bytea NOT NULL,
    PRIMARY KEY (scope, branch, key)
);


-- The tip: what a writer needs in order to decide, kept in the writer's own transaction -----------

-- A branch with ancestors has rows only for the slots that it has touched.

CREATE TABLE everwas.tip_slots (
    scope   integer NOT NULL,
    branch  integer NOT NULL,
    slot    uuid NOT NULL,
    said_at timestamptz NOT NULL,  -- A write said before this is a late arrival.
    PRIMARY KEY (scope, branch, slot)
);

CREATE TABLE everwas.tip_facts (
    scope     integer NOT NULL,
    branch    integer NOT NULL,
    fact      uuid NOT NULL,
    exclusive boolean NOT NULL,
    corrected boolean NOT NULL,
    ending    everwas.ending,
    wording   bytea,
    worded_at jsonb,  -- When each field of the wording was said.
    PRIMARY KEY (scope, branch, fact)
);

CREATE TABLE everwas.tip_periods (
    scope      integer NOT NULL,
    branch     integer NOT NULL,
    slot       uuid NOT NULL,
    fact       uuid NOT NULL,
    -- '-infinity' for a period. Any other row marks part of a period as a plan until that time.
    plan_until timestamptz NOT NULL,
    valid_from timestamptz NOT NULL,
    valid_to   timestamptz NOT NULL,
    PRIMARY KEY (scope, branch, fact, valid_to, plan_until)
);
CREATE INDEX tip_periods_by_slot ON everwas.tip_periods (scope, branch, slot, valid_to)
    WHERE slot IS NOT NULL;


-- Projections ------------------------------------------------------------------------------------

-- A projection's rows belong to a build. A replay fills a second one while the first serves.
-- A branch's builds hold only what its own commits add, and are read on top of its ancestors'.
CREATE TABLE everwas.builds (
    scope      integer NOT NULL,
    branch     integer NOT NULL,
    build      integer GENERATED ALWAYS AS IDENTITY,
    projection text NOT NULL,
    variant    text NOT NULL,  -- The version of its code, or its model.
    serving    boolean NOT NULL,
    replay     text,  -- Which replay asked for it, until it serves.
    checkpoint bigint NOT NULL DEFAULT 0,  -- A commit, or for vectors a document.
    items      bigint NOT NULL DEFAULT 0,
    dimensions integer,
    PRIMARY KEY (scope, build),
    UNIQUE (scope, branch, projection, variant, serving)
);

-- A row is here while a worker is at the job, with no `error`, and after it has failed.
CREATE TABLE everwas.jobs (
    scope      integer NOT NULL,
    projection text NOT NULL,
    attempts   integer NOT NULL,
    error      text,
    retry_at   timestamptz NOT NULL,
    PRIMARY KEY (scope, projection)
);

-- A fact's wording and ending from commit `seq` until its next row.
CREATE TABLE everwas.state_facts (
    scope   integer NOT NULL,
    build   integer NOT NULL,
    fact    uuid NOT NULL,
    seq     bigint NOT NULL,
    ending  everwas.ending,
    wording bytea,
    PRIMARY KEY (scope, build, fact, seq)
);

-- One rectangle on the two clocks: valid over [valid_from, valid_to), believed over
-- [known_from, known_to). While it is still believed, `known_to` is the largest bigint.
CREATE TABLE everwas.state_periods (
    scope      integer NOT NULL,
    build      integer NOT NULL,
    slot       uuid NOT NULL,
    fact       uuid NOT NULL,
    known_from bigint NOT NULL,
    known_to   bigint NOT NULL,
    valid_from timestamptz NOT NULL,
    valid_to   timestamptz NOT NULL,
    PRIMARY KEY (scope, build, fact, known_to, valid_to)
);
CREATE INDEX state_periods_by_slot ON everwas.state_periods (scope, build, slot, known_to, valid_to)
    WHERE slot IS NOT NULL;

-- One wording of one fact, with what the ranking needs to know of it.
CREATE TABLE everwas.documents (
    scope        integer NOT NULL,
    build        integer NOT NULL,
    doc          integer NOT NULL,
    seq          bigint NOT NULL,
    total_length bigint NOT NULL,  -- Of all up to this one, for BM25 as of any commit.
    length       integer NOT NULL,
    fact         uuid NOT NULL,
    wording      bytea,
    subject      text,
    type         text,
    confidence   float8,
    conversation text,
    asks         boolean NOT NULL,
    PRIMARY KEY (scope, build, doc)
);
CREATE INDEX documents_by_fact ON everwas.documents (scope, build, fact, seq)
    WHERE fact IS NOT NULL;
CREATE INDEX documents_by_seq ON everwas.documents (scope, build, seq, doc)
    WHERE seq IS NOT NULL;

CREATE TABLE everwas.postings (
    scope  integer NOT NULL,
    build  integer NOT NULL,
    doc    integer NOT NULL,
    count  integer NOT NULL,
    length integer NOT NULL,
    term   text COLLATE "C" NOT NULL,
    PRIMARY KEY (scope, build, term, doc) INCLUDE (count, length)
);

CREATE TABLE everwas.confirmations (
    scope   integer NOT NULL,
    build   integer NOT NULL,
    fact    uuid NOT NULL,
    source  uuid NOT NULL,
    seq     bigint NOT NULL,
    write   integer NOT NULL,
    said_at timestamptz NOT NULL,
    PRIMARY KEY (scope, build, fact, seq, write)
);

-- Vectors of any size, each of length 1. A large build gets a partial HNSW index of its own.
CREATE TABLE everwas.vectors (
    scope     integer NOT NULL,
    build     integer NOT NULL,
    doc       integer NOT NULL,
    embedding vector NOT NULL,
    PRIMARY KEY (scope, build, doc)
);
ALTER TABLE everwas.vectors ALTER embedding SET STORAGE MAIN;


-- Immutability -----------------------------------------------------------------------------------

CREATE FUNCTION everwas.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE restrict_violation USING
        MESSAGE = format('everwas.%s is immutable: %s is refused', TG_TABLE_NAME, TG_OP),
        HINT = 'Record a new write instead.';
END $$;

CREATE FUNCTION everwas.refuse_unrecorded_erasure() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT scope, digest FROM gone
        EXCEPT
        SELECT scope, unnest(erases) FROM everwas.commits
        WHERE scope IN (SELECT scope FROM gone) AND erases IS NOT NULL
    ) THEN
        RAISE restrict_violation USING MESSAGE = format(
            'everwas.%s may only lose rows that a commit lists as erased', TG_TABLE_NAME);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON everwas.commits
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON everwas.writes
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON everwas.events
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON everwas.tags
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR TRUNCATE ON everwas.claims
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR TRUNCATE ON everwas.contents
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER erasable AFTER DELETE ON everwas.claims REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_unrecorded_erasure();
CREATE TRIGGER erasable AFTER DELETE ON everwas.contents REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_unrecorded_erasure();


-- Order ------------------------------------------------------------------------------------------

-- The ledger's only clock. now() would be the start of the transaction, which is before the lock.
CREATE FUNCTION everwas.clock() RETURNS timestamptz LANGUAGE sql VOLATILE
    AS 'SELECT clock_timestamp()';

-- Wait for the scope's writer, if there is one, and keep others out until the transaction ends.
-- A scope that does not exist gets its row here, so that its first writer is waited for too.
CREATE FUNCTION everwas.lock_scope(scope_name text, idle_ms integer)
RETURNS everwas.scopes LANGUAGE plpgsql AS $$
DECLARE
    locked everwas.scopes;
BEGIN
    PERFORM set_config('idle_in_transaction_session_timeout', idle_ms::text, true);
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    LOOP
        SELECT * INTO locked FROM everwas.scopes WHERE name = scope_name FOR NO KEY UPDATE;
        IF FOUND THEN
            RETURN locked;
        END IF;
        INSERT INTO everwas.scopes (name) VALUES (scope_name) ON CONFLICT DO NOTHING;
    END LOOP;
END $$;

-- Lock the scope, then read the branch's head and the time of its next commit. These are separate
-- statements because one that waited for a lock would still see the head from before the wait.
CREATE FUNCTION everwas.open_head(scope_name text, branch_name text, idle_ms integer)
RETURNS TABLE (scope integer, branch integer, head bigint, hash bytea,
               recorded_at timestamptz, now timestamptz, read_through timestamptz,
               ancestors integer[], forks bigint[], has_reverts boolean, closed text)
LANGUAGE plpgsql AS $$
DECLARE
    locked everwas.scopes := everwas.lock_scope(scope_name, idle_ms);
BEGIN
    LOOP
        RETURN QUERY
        SELECT b.scope, b.branch, b.head, b.hash, b.recorded_at,
               greatest(everwas.clock(),
                        greatest(b.recorded_at, locked.read_through) + interval '1 microsecond'),
               locked.read_through, b.ancestors, b.forks, b.has_reverts, b.closed::text
        FROM everwas.branches b WHERE b.scope = locked.scope AND b.name = branch_name;
        EXIT WHEN FOUND OR branch_name <> 'main';
        INSERT INTO everwas.branches (scope, branch, name) VALUES (locked.scope, 0, 'main');
    END LOOP;
END $$;

-- Make the past up to `moment` final: no writer is in flight, and none will be stamped in it.
CREATE FUNCTION everwas.settle(scope_name text, moment timestamptz, idle_ms integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    locked everwas.scopes := everwas.lock_scope(scope_name, idle_ms);
BEGIN
    UPDATE everwas.scopes SET read_through = greatest(read_through, moment, everwas.clock())
    WHERE scope = locked.scope;
END $$;


-- Appending --------------------------------------------------------------------------------------

-- `batch` holds arrays of records under the names of their tables. Those of the log are the very
-- lines that were hashed. The caller holds the scope's lock.
CREATE FUNCTION everwas.append(in_scope integer, in_branch integer, batch jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF batch ? 'claims' THEN
        INSERT INTO everwas.claims
        SELECT in_scope, fact, slot, subject_key, predicate_key, value_key,
               decode(digest, 'hex'), decode(salt, 'hex'), body
        FROM jsonb_to_recordset(batch -> 'claims') AS r (
            fact uuid, slot uuid, subject_key uuid, predicate_key uuid, value_key uuid,
            digest text, salt text, body text);
    END IF;

    IF batch ? 'contents' THEN
        INSERT INTO everwas.contents
        SELECT in_scope, decode(digest, 'hex'), decode(salt, 'hex'), body
        FROM jsonb_to_recordset(batch -> 'contents') AS r (digest text, salt text, body text)
        ON CONFLICT DO NOTHING;  -- A fact may return to a wording that it had before.
    END IF;

    IF batch ? 'writes' THEN
        INSERT INTO everwas.writes
        SELECT in_scope, in_branch, seq, n, op, said_at, valid_from, valid_to, slot, fact, old,
               old_slot, whole_slot IS TRUE, exclusive IS TRUE, decode(claim, 'hex'),
               decode(wording, 'hex'), actor, decode(message, 'hex'), decode(source, 'hex')
        FROM jsonb_to_recordset(batch -> 'writes') AS r (
            seq bigint, n integer, op everwas.op, said_at timestamptz, valid_from timestamptz,
            valid_to timestamptz, slot uuid, fact uuid, old uuid, old_slot uuid,
            whole_slot boolean, exclusive boolean, claim text, wording text, actor text,
            message text, source text);
    END IF;

    IF batch ? 'events' THEN
        INSERT INTO everwas.events
        SELECT in_scope, in_branch, seq, n, write, kind, cause, ending, slot, fact, by,
               (SELECT coalesce(range_agg(tstzrange((span ->> 0)::timestamptz,
                                                    (span ->> 1)::timestamptz)), '{}')
                FROM jsonb_array_elements(spans) span),
               decode(wording, 'hex')
        FROM jsonb_to_recordset(batch -> 'events') AS r (
            seq bigint, n integer, write integer, kind everwas.kind, cause everwas.cause,
            ending everwas.ending, slot uuid, fact uuid, by uuid, spans jsonb, wording text);
    END IF;

    IF batch ? 'requests' THEN
        INSERT INTO everwas.requests
        SELECT in_scope, in_branch, key, seq, decode(fingerprint, 'hex')
        FROM jsonb_to_recordset(batch -> 'requests') AS r (key text, seq bigint, fingerprint text);
    END IF;

    IF batch ? 'commits' THEN
        INSERT INTO everwas.commits
        SELECT in_scope, in_branch, seq, recorded_at, imported_at, format, decode(hash, 'hex'),
               decode(parent, 'hex'), actor, step, decode(message, 'hex'), decode(source, 'hex'),
               reverts, drops, merges, closes
        FROM jsonb_to_recordset(batch -> 'commits') AS r (
            seq bigint, recorded_at timestamptz, imported_at timestamptz, format smallint,
            hash text, parent text, actor text, step text, message text, source text,
            reverts bigint[], drops bigint[], merges text, closes everwas.closing);

        UPDATE everwas.branches b
        SET head = (batch #>> '{commits,-1,seq}')::bigint,
            hash = decode(batch #>> '{commits,-1,hash}', 'hex'),
            recorded_at = (batch #>> '{commits,-1,recorded_at}')::timestamptz,
            closed = (batch #>> '{commits,-1,closes}')::everwas.closing,
            has_reverts = b.has_reverts
                OR batch @? '$.commits[*].reverts' OR batch @? '$.commits[*].drops'
        WHERE b.scope = in_scope AND b.branch = in_branch AND b.closed IS NULL
          AND b.head + 1 = (batch #>> '{commits,0,seq}')::bigint
          AND b.hash IS NOT DISTINCT FROM decode(batch #>> '{commits,0,parent}', 'hex')
          AND b.recorded_at <= (batch #>> '{commits,0,recorded_at}')::timestamptz;
        IF NOT FOUND THEN
            RAISE check_violation USING MESSAGE = 'the commit does not continue from the head';
        END IF;
    END IF;
END $$;

CREATE FUNCTION everwas.save_tip(in_scope integer, in_branch integer, tip jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    stale record;
    unsaid uuid;
BEGIN
    INSERT INTO everwas.tip_slots
    SELECT in_scope, in_branch, key::uuid, value::timestamptz FROM jsonb_each_text(tip -> 'slots')
    ON CONFLICT (scope, branch, slot) DO UPDATE SET said_at = excluded.said_at;

    INSERT INTO everwas.tip_facts
    SELECT in_scope, in_branch, fact, exclusive, corrected, ending, decode(wording, 'hex'), worded_at
    FROM jsonb_to_recordset(tip -> 'facts') AS r (
        fact uuid, exclusive boolean, corrected boolean, ending everwas.ending, wording text,
        worded_at jsonb)
    ON CONFLICT (scope, branch, fact) DO UPDATE
    SET exclusive = excluded.exclusive, corrected = excluded.corrected, ending = excluded.ending,
        wording = excluded.wording, worded_at = excluded.worded_at;

    -- Row by row, since a join could be planned as a scan of the whole scope.
    FOR unsaid IN SELECT jsonb_array_elements_text(tip -> 'unsaid') LOOP
        DELETE FROM everwas.tip_facts WHERE (scope, branch, fact) = (in_scope, in_branch, unsaid);
    END LOOP;

    FOR stale IN
        SELECT * FROM jsonb_to_recordset(tip -> 'stale') AS r (
            fact uuid, plan_until timestamptz, valid_to timestamptz)
    LOOP
        DELETE FROM everwas.tip_periods
        WHERE (scope, branch, fact, valid_to, plan_until)
            = (in_scope, in_branch, stale.fact, stale.valid_to, stale.plan_until);
    END LOOP;

    INSERT INTO everwas.tip_periods
    SELECT in_scope, in_branch, r.* FROM jsonb_to_recordset(tip -> 'fresh') AS r (
        slot uuid, fact uuid, plan_until timestamptz, valid_from timestamptz, valid_to timestamptz);
END $$;
