-- The schema's revision --------------------------------------------------------------------------

-- Every read and write of a head calls this, so a process stops once the schema has moved on.
CREATE FUNCTION everwas.expect_schema(expected text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    revision text := (SELECT version_num FROM everwas.alembic_version ORDER BY version_num LIMIT 1);
BEGIN
    IF revision IS DISTINCT FROM expected THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the schema is now at %s, and this process works with %s',
                             revision, expected),
            HINT = 'upgrade everwas, and restart this process';
    END IF;
    RETURN true;
END $$;

-- Revision 0001 did not make that call. All its writes start with one of these two functions, and
-- all its reads fail on `scopes.vocabulary`.
CREATE OR REPLACE FUNCTION everwas.open_head(scope_name text, branch_name text, idle_ms integer)
RETURNS TABLE (scope integer, branch integer, head bigint, hash bytea,
               recorded_at timestamptz, now timestamptz, read_through timestamptz,
               ancestors integer[], forks bigint[], has_reverts boolean, closed text,
               vocabulary text)
LANGUAGE plpgsql AS $$ BEGIN PERFORM everwas.expect_schema('0001'); END $$;

DROP FUNCTION everwas.append_in_turn, everwas.remember_new;
CREATE FUNCTION everwas.remember_new(
    text, text, bigint, boolean, boolean, uuid, uuid, uuid, uuid, uuid, bytea, bytea, text, jsonb,
    bytea, text[], text, text, bytea, bytea, text, bytea, timestamptz, timestamptz, boolean, text, text)
RETURNS boolean LANGUAGE sql AS $$ SELECT everwas.expect_schema('0001') $$;


-- Order ------------------------------------------------------------------------------------------

CREATE FUNCTION everwas.microseconds(moment timestamptz) RETURNS bigint LANGUAGE sql IMMUTABLE
    AS 'SELECT (extract(epoch FROM moment) * 1000000)::bigint';

-- The time of the next commit. `read_in_sql` counts milliseconds, in its low 48 bits, since Citus
-- puts the number of the server in the others. The body is parsed, so Citus knows what it needs.
CREATE OR REPLACE FUNCTION everwas.next_time(recorded_at timestamptz, read_through timestamptz)
RETURNS timestamptz LANGUAGE sql VOLATILE
RETURN greatest(everwas.clock(), interval '1 microsecond' + greatest(
    recorded_at, read_through, timestamptz 'epoch' + interval '1 millisecond' * (
        pg_sequence_last_value('everwas.read_in_sql') & 281474976710655)));

-- The functions below read the clock, and make their commit durable, in a query on the scope's row.
-- On a cluster, such a query runs on the server that has the scope.

-- Wait for the scope's writer, if there is one, and keep others out until the transaction ends.
-- A scope that does not exist gets its row here, so that its first writer is waited for too.
CREATE OR REPLACE FUNCTION everwas.lock_scope(scope_name text, idle_ms integer)
RETURNS everwas.scopes LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    number integer;
    locked everwas.scopes;
BEGIN
    PERFORM set_config('idle_in_transaction_session_timeout', idle_ms::text, true),
            everwas.be_durable();
    LOOP
        number := everwas.find_or_create_scope(scope_name);
        UPDATE everwas.scopes SET turn = turn + 1 WHERE scope = number AND name = scope_name
        RETURNING * INTO locked;
        EXIT WHEN FOUND;
        PERFORM everwas.await_directory(began);
    END LOOP;
    RETURN locked;
END $$;

-- Where a branch stands. `now` is the present for a reader, and for a writer the time of its commit.
CREATE TYPE everwas.head AS (
    scope integer, branch integer, seq bigint, hash bytea, recorded_at timestamptz, now timestamptz,
    read_through timestamptz, ancestors integer[], forks bigint[], has_reverts boolean, closed text,
    vocabulary uuid, has_links boolean, has_blocks boolean);

-- Read a branch's head, taking no lock. A scope that does not exist has the number 0.
CREATE FUNCTION everwas.read_head(revision text, scope_name text, branch_name text)
RETURNS everwas.head LANGUAGE plpgsql STABLE AS $$
DECLARE
    number integer := (SELECT scope FROM everwas.directory WHERE name = scope_name);
    head everwas.head;
BEGIN
    PERFORM everwas.expect_schema(revision);
    IF number IS NOT NULL THEN
        SELECT s.scope, b.branch, b.head, b.hash, b.recorded_at,
               greatest(everwas.clock(), b.recorded_at, s.read_through), s.read_through,
               b.ancestors, b.forks, b.has_reverts, b.closed, b.vocabulary, s.has_links, s.has_blocks
        INTO head
        FROM everwas.scopes s LEFT JOIN everwas.branches b ON b.scope = number AND b.name = branch_name
        WHERE s.scope = number AND s.name = scope_name;
    END IF;
    IF head.scope IS NULL THEN
        head.scope := 0;
        head.now := everwas.clock();
    END IF;
    RETURN head;
END $$;

-- Lock the scope, then read the branch's head and the time of its next commit. These are separate
-- statements because one that waited for a lock would still see the head from before the wait.
CREATE FUNCTION everwas.open_head(
    revision text, scope_name text, branch_name text, idle_ms integer)
RETURNS everwas.head LANGUAGE plpgsql AS $$
DECLARE
    locked everwas.scopes := everwas.lock_scope(scope_name, idle_ms);
    number integer := locked.scope;
    began timestamptz;
    head everwas.head;
BEGIN
    PERFORM everwas.expect_schema(revision);
    LOOP
        SELECT b.scope, b.branch, b.head, b.hash, b.recorded_at,
               greatest(everwas.next_time(b.recorded_at, locked.read_through), began),
               locked.read_through, b.ancestors, b.forks, b.has_reverts, b.closed, b.vocabulary,
               locked.has_links, locked.has_blocks
        INTO head
        FROM everwas.branches b WHERE b.scope = number AND b.name = branch_name AND everwas.be_durable();
        EXIT WHEN FOUND OR branch_name <> 'main';
        INSERT INTO everwas.branches (scope, branch, name) VALUES (number, 0, 'main');
        -- No pattern can find this scope yet, so its writer shows itself to `await_first_writers`,
        -- by an advisory lock whose key is the time, negated. Only then does it read their mark.
        began := everwas.clock();
        PERFORM pg_advisory_xact_lock_shared(-everwas.microseconds(began));
        locked.read_through := greatest(
            locked.read_through, (SELECT read_through FROM everwas.unborn_scopes WHERE only_row));
    END LOOP;
    RETURN head;
END $$;

-- Make a scope's past final up to `moment`: no writer is in flight, and none will be stamped in it.
-- If a writer has the scope and `waits` is false, do nothing. Return whether it was done.
DROP FUNCTION everwas.settle;
CREATE FUNCTION everwas.settle(in_scope integer, moment timestamptz, waits boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT waits THEN
        PERFORM FROM everwas.scopes WHERE scope = in_scope FOR NO KEY UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
    END IF;
    SELECT greatest(moment, everwas.clock()) INTO moment
    FROM everwas.scopes WHERE scope = in_scope AND everwas.be_durable();
    UPDATE everwas.scopes SET read_through = greatest(read_through, moment) WHERE scope = in_scope;
    RETURN FOUND;
END $$;

-- Stamp the first commit of every future scope after `moment`. Any role may do this, as it can
-- move the mark no further than the clock's allowed skew.
CREATE FUNCTION everwas.settle_unborn(moment timestamptz) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE everwas.unborn_scopes
    SET read_through = least(moment, everwas.clock() + interval '5 minutes')
    WHERE only_row AND read_through < least(moment, everwas.clock() + interval '5 minutes')
      AND everwas.be_durable()
$$;

-- Wait until each scope whose first commit may get a time up to `moment` can be seen, or is gone.
CREATE FUNCTION everwas.await_first_writers(moment timestamptz) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(key) FROM (
        SELECT classid::bigint << 32 | objid::bigint AS key FROM pg_locks
        WHERE (locktype, mode, objsubid) = ('advisory', 'ShareLock', 1)
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        OFFSET 0) held
    WHERE key BETWEEN -everwas.microseconds(moment) AND -1
$$;

CREATE FUNCTION everwas.raise_read_in_sql(moment timestamptz) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1702258035, 0);
    PERFORM setval(seqrelid, greatest(
        pg_sequence_last_value(seqrelid),
        seqmin + greatest(0, everwas.microseconds(least(moment, everwas.clock())) / 1000)))
    FROM pg_sequence WHERE seqrelid = 'everwas.read_in_sql'::regclass;
END $$;

-- As `settle`, inside another program's transaction, which may stay open for long or roll back.
-- So this keeps no lock, and its mark is a sequence, which no rollback takes back.
CREATE FUNCTION everwas.settle_briefly(in_scope integer, moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_read_only')::boolean
        OR current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('as_of: %s is after the scope''s last commit, and this transaction '
                             'cannot make sure that no commit will come before that time', moment),
            HINT = 'Give NULL for the present, or read in a READ COMMITTED transaction that is not '
                   'read-only.';
    END IF;
    BEGIN
        PERFORM FROM everwas.scopes WHERE scope = in_scope FOR SHARE;
        PERFORM everwas.raise_read_in_sql(moment) FROM everwas.scopes WHERE scope = in_scope;
        RAISE SQLSTATE 'EW000';  -- Leaving the block by an exception gives its locks back.
    EXCEPTION WHEN SQLSTATE 'EW000' THEN
        NULL;
    END;
END $$;


-- Appending --------------------------------------------------------------------------------------

-- `batch` holds arrays of records under the names of their tables. Those of the log are the very
-- lines that were hashed. The caller holds the scope's lock.
CREATE OR REPLACE FUNCTION everwas.append(in_scope integer, in_branch integer, batch jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM everwas.index_lineage(in_scope, in_branch, batch);

    IF batch ? 'claims' THEN
        INSERT INTO everwas.claims
        SELECT in_scope, (r ->> 0)::uuid, (r ->> 1)::uuid, (r ->> 2)::uuid, (r ->> 3)::uuid,
               (r ->> 4)::uuid, decode(r ->> 5, 'hex'), decode(r ->> 6, 'hex'), r ->> 7
        FROM jsonb_array_elements(batch -> 'claims') r;
    END IF;

    IF batch ? 'contents' THEN
        INSERT INTO everwas.contents
        SELECT in_scope, decode(r ->> 0, 'hex'), decode(r ->> 1, 'hex'), r ->> 2
        FROM jsonb_array_elements(batch -> 'contents') r
        ON CONFLICT DO NOTHING;  -- A fact may return to a wording that it had before.
    END IF;

    IF batch ? 'writes' THEN
        INSERT INTO everwas.writes
        SELECT in_scope, in_branch, seq, n, op, said_at, valid_from, valid_to, slot, fact, old,
               old_slot, whole_slot IS TRUE, exclusive IS TRUE, decode(claim, 'hex'),
               decode(wording, 'hex'), actor, decode(message, 'hex'), decode(source, 'hex'),
               decode(basis, 'hex'), made_at, step, lapses IS TRUE, decode(as_said, 'hex'),
               confined_to, restates, replaces, derived_from, run, shown_until, echo IS TRUE,
               blocks IS TRUE, former_ids
        FROM jsonb_to_recordset(batch -> 'writes') AS r (
            seq bigint, n integer, op everwas.op, said_at timestamptz, valid_from timestamptz,
            valid_to timestamptz, slot uuid, fact uuid, old uuid, old_slot uuid,
            whole_slot boolean, exclusive boolean, claim text, wording text, actor text,
            message text, source text, basis text, made_at timestamptz, step text,
            lapses boolean, as_said text, confined_to uuid, restates bigint[], replaces uuid[],
            derived_from text[], run text, shown_until timestamptz, echo boolean, blocks boolean,
            former_ids uuid[]);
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
        FROM jsonb_to_recordset(batch -> 'requests') AS r (key text, seq bigint, fingerprint text)
        ON CONFLICT (scope, branch, key) DO UPDATE SET fingerprint = excluded.fingerprint
        WHERE requests.seq = excluded.seq;  -- A merge's own key goes before its branch's.
    END IF;

    IF batch ? 'commits' THEN
        INSERT INTO everwas.commits
        SELECT in_scope, in_branch, seq, recorded_at, imported_at, format, decode(hash, 'hex'),
               decode(parent, 'hex'), actor, step, decode(message, 'hex'), decode(source, 'hex'),
               decode(basis, 'hex'), reverts, drops, merges, reverters, closes,
               (SELECT array_agg(decode(id, 'hex') ORDER BY n)
                FROM unnest(erases) WITH ORDINALITY listed (id, n))
        FROM jsonb_to_recordset(batch -> 'commits') AS r (
            seq bigint, recorded_at timestamptz, imported_at timestamptz, format smallint,
            hash text, parent text, actor text, step text, message text, source text, basis text,
            reverts bigint[], drops bigint[], merges text, reverters text[],
            closes everwas.closing, erases text[]);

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

CREATE OR REPLACE FUNCTION everwas.save_tip(in_scope integer, in_branch integer, tip jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    stale jsonb := tip -> 'stale';
    unsaid jsonb := tip -> 'unsaid';
BEGIN
    INSERT INTO everwas.tip_slots
    SELECT in_scope, in_branch, key::uuid, value::timestamptz FROM jsonb_each_text(tip -> 'slots')
    ON CONFLICT (scope, branch, slot) DO UPDATE SET said_at = excluded.said_at;

    INSERT INTO everwas.tip_facts
    SELECT in_scope, in_branch, everwas.fact_key((r ->> 0)::uuid), (r -> 1)::boolean,
           (r -> 2)::boolean, (r ->> 3)::everwas.ending, decode(r ->> 4, 'hex'), r -> 5
    FROM jsonb_array_elements(tip -> 'facts') r
    ON CONFLICT (scope, branch, fact_key) DO UPDATE
    SET exclusive = excluded.exclusive, corrected = excluded.corrected, ending = excluded.ending,
        wording = excluded.wording, worded_at = excluded.worded_at;

    -- Row by row, since a join could be planned as a scan of the whole scope.
    FOR n IN 0 .. jsonb_array_length(unsaid) - 1 LOOP
        DELETE FROM everwas.tip_facts
        WHERE (scope, branch, fact_key) = (in_scope, in_branch, everwas.fact_key((unsaid ->> n)::uuid));
    END LOOP;

    FOR n IN 0 .. jsonb_array_length(stale) - 1 LOOP
        DELETE FROM everwas.tip_periods
        WHERE (scope, branch, fact_key, plan_until, valid_to) = (
            in_scope, in_branch, everwas.fact_key((stale -> n ->> 1)::uuid),
            (stale -> n ->> 2)::timestamptz, (stale -> n ->> 4)::timestamptz);
    END LOOP;

    INSERT INTO everwas.tip_periods
    SELECT in_scope, in_branch, (r ->> 0)::uuid, everwas.fact_key((r ->> 1)::uuid),
           (r ->> 2)::timestamptz, (r ->> 3)::timestamptz, (r ->> 4)::timestamptz
    FROM jsonb_array_elements(tip -> 'fresh') r;
END $$;

-- Take a build for the rest of the transaction, once no erasure or pull holds the scope's builders.
-- Its rows and checkpoint commit together, and can be made again, so they need not wait for the disk.
CREATE OR REPLACE FUNCTION everwas.lock_build(in_scope integer, in_build integer, idle_ms integer)
RETURNS SETOF everwas.builds LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL synchronous_commit = off;  -- Unlike `set_config`, this reaches a cluster's workers.
    SET LOCAL lock_timeout = '10min';
    PERFORM set_config('idle_in_transaction_session_timeout', idle_ms::text, true);
    PERFORM pg_advisory_xact_lock_shared(1702258034, in_scope);
    IF in_build > 0 THEN
        RETURN QUERY
        SELECT * FROM everwas.builds WHERE scope = in_scope AND build = in_build FOR UPDATE;
    END IF;
END $$;

-- `commit(within=)` keeps a cursor WITH HOLD open on this while its commit is only partly stored.
-- Postgres runs such a cursor at COMMIT, so the application cannot commit half of the ledger's.
CREATE FUNCTION everwas.refuse_commit() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE invalid_transaction_termination USING
        MESSAGE = 'a transaction cannot commit inside the `with` block of an everwas commit';
END $$;
