-- Lineage: what each write rests on, and what each run was shown.

CALL everwas.grant_like(
    'everwas.commits', 'INSERT', 'UPDATE (has_links, has_blocks, reads_since)', 'everwas.scopes');

CREATE INDEX writes_by_run ON everwas.writes (run, shown_until) WHERE shown_until IS NOT NULL;
CREATE INDEX writes_that_block ON everwas.writes (scope, branch, fact, valid_from) WHERE blocks;
-- The few writes that a merge stored under another id than links and reads know them by.
CREATE INDEX writes_respelled ON everwas.writes (scope, branch, said_at)
    WHERE former_ids IS NOT NULL;

-- Where to look for the writes that name a premise: a slot of a scope, on any of its branches.
-- The writes' own `derived_from` decides, so a row stays when its write is reverted or set aside.
CREATE TABLE everwas.links (
    scope   integer NOT NULL,
    slot    uuid NOT NULL,
    premise uuid NOT NULL,
    PRIMARY KEY (scope, slot, premise)
);
CREATE INDEX links_by_premise ON everwas.links (premise) WHERE premise IS NOT NULL;

-- One row for each scope that a call in a run has read. The rows of one call share `run` and `at`.
-- These are outside the hash chain, and are written without the scope's lock.
CREATE TABLE everwas.reads (
    scope     integer NOT NULL,
    at        timestamptz NOT NULL,
    id        uuid NOT NULL,
    run       text COLLATE "C" NOT NULL,
    actor     text NOT NULL,
    may_write boolean NOT NULL,  -- If not, the read exposes only its own actor's writes.
    branch    integer NOT NULL,
    call      text NOT NULL,
    asked     text,  -- JSON: the query, the filters and the limit. An erasure clears it.
    seq       bigint NOT NULL,
    valid_at  timestamptz NOT NULL,
    facts     uuid[] NOT NULL,
    inactive  uuid[] NOT NULL,  -- Those of `facts` that were not shown as active.
    trace_id  uuid,
    PRIMARY KEY (scope, at, id)
);
CREATE INDEX reads_by_run ON everwas.reads (run, at, id) WHERE run IS NOT NULL;
ALTER TABLE everwas.reads ALTER asked SET STATISTICS 0;

-- `reads` by fact. The trigger keeps it.
CREATE TABLE everwas.shown (
    scope integer NOT NULL,
    fact  uuid NOT NULL,
    run   text COLLATE "C" NOT NULL,
    at    timestamptz NOT NULL,
    id    uuid NOT NULL,
    PRIMARY KEY (scope, fact, run, at, id)
);

CREATE FUNCTION everwas.index_read() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    each_fact uuid;
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO everwas.shown SELECT NEW.scope, fact, NEW.run, NEW.at, NEW.id
        FROM unnest(NEW.facts) fact ON CONFLICT DO NOTHING;
    ELSE
        FOREACH each_fact IN ARRAY OLD.facts LOOP
            DELETE FROM everwas.shown
            WHERE (scope, fact, run, at, id) = (OLD.scope, each_fact, OLD.run, OLD.at, OLD.id);
        END LOOP;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER indexed AFTER INSERT OR DELETE ON everwas.reads
    FOR EACH ROW EXECUTE FUNCTION everwas.index_read();

CALL everwas.grant_like('everwas.commits', 'SELECT', 'SELECT', 'everwas.links');
CALL everwas.grant_like('everwas.commits', 'SELECT', 'SELECT', 'everwas.reads');
CALL everwas.grant_like('everwas.commits', 'SELECT', 'SELECT', 'everwas.shown');
CALL everwas.grant_like('everwas.builds', 'INSERT', 'INSERT', 'everwas.reads');
CALL everwas.grant_like('everwas.builds', 'INSERT', 'INSERT', 'everwas.shown');
CALL everwas.grant_like('everwas.commits', 'INSERT', 'INSERT', 'everwas.links');
CALL everwas.grant_like('everwas.erased', 'INSERT', 'UPDATE (asked), DELETE', 'everwas.reads');
CALL everwas.grant_like('everwas.erased', 'INSERT', 'DELETE', 'everwas.shown');

-- A scope's number. One that does not exist gets a row, since that it was empty is worth recording.
-- The advisory lock keeps `drop_scope` from missing the caller's rows. A scope that `had_commits`
-- gets no new row, which would bring back a name that has just been given up.
CREATE FUNCTION everwas.scope_number(scope_name text, had_commits boolean)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    number integer;
BEGIN
    LOOP
        number := CASE WHEN had_commits
            THEN (SELECT scope FROM everwas.directory WHERE name = scope_name)
            ELSE everwas.find_or_create_scope(scope_name) END;
        IF number IS NULL THEN
            RAISE no_data_found USING MESSAGE = 'the scope has just been renamed or dropped';
        END IF;
        PERFORM pg_advisory_xact_lock_shared(1702258040, number);
        PERFORM FROM everwas.scopes WHERE scope = number AND everwas.be_durable();
        EXIT WHEN FOUND;
        PERFORM everwas.await_directory(began);
    END LOOP;
    RETURN number;
END $$;

-- Store what one call has shown of each of `scopes`. Its time is after that of the run's last read.
-- What was asked is left out if a fact that the call showed has been erased since it was read.
CREATE FUNCTION everwas.record_read(
    in_run text, by_actor text, may_write boolean, of_call text, asked text, trace uuid, scopes jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    numbers integer[];
    number integer;
    moment timestamptz;
    gone bytea[];
    given record;
BEGIN
    FOR given IN
        SELECT * FROM jsonb_to_recordset(scopes) r (name text, seq bigint, facts uuid[])
    LOOP
        number := everwas.scope_number(given.name, given.seq > 0);
        numbers := numbers || number;
        gone := ARRAY (SELECT uuid_send(unnest(given.facts)));
        IF EXISTS (SELECT FROM everwas.erased WHERE scope = number AND id = ANY (gone)) THEN
            asked := NULL;
        END IF;
    END LOOP;
    SELECT at INTO moment FROM everwas.reads WHERE run = in_run ORDER BY at DESC, id DESC LIMIT 1;
    moment := greatest(everwas.clock(), moment + interval '1 microsecond');
    PERFORM everwas.be_durable();
    FOR given IN
        SELECT * FROM ROWS FROM (unnest(numbers), jsonb_to_recordset(scopes) AS (
            branch integer, seq bigint, valid_at timestamptz, facts uuid[], inactive uuid[])) r (scope)
    LOOP
        INSERT INTO everwas.reads
        VALUES (given.scope, moment, gen_random_uuid(), in_run, by_actor, may_write, given.branch,
                of_call, asked, given.seq, given.valid_at, given.facts, given.inactive, trace);
    END LOOP;
END $$;

-- The part of `append` that serves lineage.
CREATE FUNCTION everwas.index_lineage(in_scope integer, in_branch integer, batch jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF in_branch = 0 AND batch #>> '{commits,0,seq}' = '1' THEN
        PERFORM everwas.give_id(in_scope, batch #>> '{commits,0,hash}');
    END IF;
    IF batch @? '$.writes[*].derived_from' THEN
        INSERT INTO everwas.links
        SELECT in_scope, slot, right(link, 32)::uuid
        FROM jsonb_to_recordset(batch -> 'writes') AS r (slot uuid, derived_from text[]),
             unnest(derived_from) link
        ON CONFLICT DO NOTHING;
        UPDATE everwas.scopes SET has_links = true WHERE scope = in_scope AND NOT has_links;
    END IF;
    IF batch @? '$.writes[*].blocks' THEN
        UPDATE everwas.scopes SET has_blocks = true WHERE scope = in_scope AND NOT has_blocks;
    END IF;
END $$;
