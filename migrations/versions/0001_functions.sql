-- What the database itself enforces: immutability, the order of commits, and appending.


-- Immutability -----------------------------------------------------------------------------------

CREATE FUNCTION everwas.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE restrict_violation USING
        MESSAGE = format('everwas.%s is immutable: %s is refused', TG_TABLE_NAME, TG_OP),
        HINT = 'Record a new write instead.';
END $$;

-- The one change that a row may undergo: when a pull finds that a branch has diverged, its last
-- commits are set aside, as they are, on a new branch that forks from where it now ends.
CREATE FUNCTION everwas.refuse_update() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF to_jsonb(NEW) - 'branch' = to_jsonb(OLD) - 'branch' AND EXISTS (
        SELECT FROM everwas.branches aside, everwas.branches parent
        WHERE (aside.scope, aside.branch, aside.parent) = (NEW.scope, NEW.branch, OLD.branch)
          AND (parent.scope, parent.branch) = (OLD.scope, OLD.branch)
          AND parent.head = aside.forked_at AND NEW.seq BETWEEN parent.head + 1 AND aside.head
    ) THEN
        RETURN NEW;
    END IF;
    RAISE restrict_violation USING
        MESSAGE = format('everwas.%s is immutable: UPDATE is refused', TG_TABLE_NAME),
        HINT = 'Record a new write instead.';
END $$;

CREATE FUNCTION everwas.refuse_unrecorded_erasure() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    gone bytea;
BEGIN
    IF TG_TABLE_NAME = 'claims' THEN
        gone := uuid_send(OLD.fact);
    ELSE
        gone := OLD.digest;
    END IF;
    IF NOT EXISTS (SELECT FROM everwas.erased WHERE scope = OLD.scope AND id = gone) THEN
        RAISE restrict_violation USING MESSAGE = format(
            'everwas.%s may only lose rows that are recorded as erased', TG_TABLE_NAME);
    END IF;
    RETURN OLD;
END $$;

CREATE TRIGGER immutable BEFORE DELETE OR TRUNCATE ON everwas.commits
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER unchanging BEFORE UPDATE ON everwas.commits
    FOR EACH ROW EXECUTE FUNCTION everwas.refuse_update();
CREATE TRIGGER immutable BEFORE DELETE OR TRUNCATE ON everwas.writes
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER unchanging BEFORE UPDATE ON everwas.writes
    FOR EACH ROW EXECUTE FUNCTION everwas.refuse_update();
CREATE TRIGGER immutable BEFORE DELETE OR TRUNCATE ON everwas.events
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER unchanging BEFORE UPDATE ON everwas.events
    FOR EACH ROW EXECUTE FUNCTION everwas.refuse_update();
CREATE TRIGGER immutable BEFORE DELETE OR TRUNCATE ON everwas.tags
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER unchanging BEFORE UPDATE ON everwas.tags
    FOR EACH ROW EXECUTE FUNCTION everwas.refuse_update();
CREATE TRIGGER immutable BEFORE UPDATE OR TRUNCATE ON everwas.claims
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR TRUNCATE ON everwas.contents
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER erasable BEFORE DELETE ON everwas.claims
    FOR EACH ROW EXECUTE FUNCTION everwas.refuse_unrecorded_erasure();
CREATE TRIGGER erasable BEFORE DELETE ON everwas.contents
    FOR EACH ROW EXECUTE FUNCTION everwas.refuse_unrecorded_erasure();
CREATE TRIGGER immutable BEFORE DELETE OR TRUNCATE ON everwas.erased
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER unchanging BEFORE UPDATE ON everwas.erased
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();


-- Order ------------------------------------------------------------------------------------------

-- The ledger's only clock. now() would be the start of the transaction, which is before the lock.
CREATE FUNCTION everwas.clock() RETURNS timestamptz LANGUAGE sql VOLATILE
    AS 'SELECT clock_timestamp()';

-- A time as the hashed lines spell it.
CREATE FUNCTION everwas.stamp(moment timestamptz) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce(to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), moment::text)
$$;

-- A commit that has been acknowledged is on disk, whatever the server's own setting.
CREATE FUNCTION everwas.be_durable() RETURNS boolean LANGUAGE sql VOLATILE AS $$
    SELECT current_setting('synchronous_commit') <> 'off'
        OR set_config('synchronous_commit', 'on', true) IS NOT NULL
$$;

-- Wait for the scope's writer, if there is one, and keep others out until the transaction ends.
-- A scope that does not exist gets its row here, so that its first writer is waited for too.
CREATE FUNCTION everwas.lock_scope(scope_name text, idle_ms integer)
RETURNS everwas.scopes LANGUAGE plpgsql AS $$
DECLARE
    locked everwas.scopes;
BEGIN
    PERFORM set_config('idle_in_transaction_session_timeout', idle_ms::text, true),
            everwas.be_durable();
    LOOP
        UPDATE everwas.scopes SET turn = turn + 1 WHERE name = scope_name RETURNING * INTO locked;
        IF FOUND THEN
            RETURN locked;
        END IF;
        INSERT INTO everwas.scopes (name) VALUES (scope_name) ON CONFLICT DO NOTHING;
    END LOOP;
END $$;

-- The time of the next commit.
CREATE FUNCTION everwas.next_time(recorded_at timestamptz, read_through timestamptz)
RETURNS timestamptz LANGUAGE sql VOLATILE AS $$
    SELECT greatest(everwas.clock(), greatest(recorded_at, read_through) + interval '1 microsecond')
$$;

-- Lock the scope, then read the branch's head and the time of its next commit. These are separate
-- statements because one that waited for a lock would still see the head from before the wait.
CREATE FUNCTION everwas.open_head(scope_name text, branch_name text, idle_ms integer)
RETURNS TABLE (scope integer, branch integer, head bigint, hash bytea,
               recorded_at timestamptz, now timestamptz, read_through timestamptz,
               ancestors integer[], forks bigint[], has_reverts boolean, closed text,
               vocabulary text)
LANGUAGE plpgsql AS $$
DECLARE
    locked everwas.scopes := everwas.lock_scope(scope_name, idle_ms);
BEGIN
    LOOP
        RETURN QUERY
        SELECT b.scope, b.branch, b.head, b.hash, b.recorded_at,
               everwas.next_time(b.recorded_at, locked.read_through),
               locked.read_through, b.ancestors, b.forks, b.has_reverts, b.closed::text,
               locked.vocabulary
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
               decode(basis, 'hex'), made_at, step
        FROM jsonb_to_recordset(batch -> 'writes') AS r (
            seq bigint, n integer, op everwas.op, said_at timestamptz, valid_from timestamptz,
            valid_to timestamptz, slot uuid, fact uuid, old uuid, old_slot uuid,
            whole_slot boolean, exclusive boolean, claim text, wording text, actor text,
            message text, source text, basis text, made_at timestamptz, step text);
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

CREATE FUNCTION everwas.save_tip(in_scope integer, in_branch integer, tip jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    stale jsonb := tip -> 'stale';
    unsaid jsonb := tip -> 'unsaid';
BEGIN
    INSERT INTO everwas.tip_slots
    SELECT in_scope, in_branch, key::uuid, value::timestamptz FROM jsonb_each_text(tip -> 'slots')
    ON CONFLICT (scope, branch, slot) DO UPDATE SET said_at = excluded.said_at;

    INSERT INTO everwas.tip_facts
    SELECT in_scope, in_branch, (r ->> 0)::uuid, (r -> 1)::boolean, (r -> 2)::boolean,
           (r ->> 3)::everwas.ending, decode(r ->> 4, 'hex'), r -> 5
    FROM jsonb_array_elements(tip -> 'facts') r
    ON CONFLICT (scope, branch, fact) DO UPDATE
    SET exclusive = excluded.exclusive, corrected = excluded.corrected, ending = excluded.ending,
        wording = excluded.wording, worded_at = excluded.worded_at;

    -- Row by row, since a join could be planned as a scan of the whole scope.
    FOR n IN 0 .. jsonb_array_length(unsaid) - 1 LOOP
        DELETE FROM everwas.tip_facts
        WHERE (scope, branch, fact) = (in_scope, in_branch, (unsaid ->> n)::uuid);
    END LOOP;

    FOR n IN 0 .. jsonb_array_length(stale) - 1 LOOP
        DELETE FROM everwas.tip_periods
        WHERE (scope, branch, fact, plan_until, valid_to) = (
            in_scope, in_branch, (stale -> n ->> 1)::uuid, (stale -> n ->> 2)::timestamptz,
            (stale -> n ->> 4)::timestamptz);
    END LOOP;

    INSERT INTO everwas.tip_periods
    SELECT in_scope, in_branch, (r ->> 0)::uuid, (r ->> 1)::uuid, (r ->> 2)::timestamptz,
           (r ->> 3)::timestamptz, (r ->> 4)::timestamptz
    FROM jsonb_array_elements(tip -> 'fresh') r;
END $$;

-- For a commit that was decided without the lock: it stands only if nobody has had that since.
--
-- This commits by itself, even if its caller has died meanwhile. So it waits only for a moment.
CREATE FUNCTION everwas.append_in_turn(
    in_scope integer, in_branch integer, seen bigint, batch jsonb, tip jsonb)
RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
BEGIN
    UPDATE everwas.scopes SET turn = turn + 1
    WHERE scope = in_scope AND turn = seen AND everwas.be_durable();
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM everwas.append(in_scope, in_branch, batch), everwas.save_tip(in_scope, in_branch, tip);
    RETURN true;
END $$;


-- Projections ------------------------------------------------------------------------------------

-- Take a build for the rest of the transaction, once no erasure or pull holds the scope's builders.
-- Its rows and checkpoint commit together, and can be made again, so they need not wait for the disk.
CREATE FUNCTION everwas.lock_build(in_scope integer, in_build integer, idle_ms integer)
RETURNS SETOF everwas.builds LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true), set_config('lock_timeout', '10min', true),
            set_config('idle_in_transaction_session_timeout', idle_ms::text, true);
    PERFORM pg_advisory_xact_lock_shared(1702258034, in_scope);
    RETURN QUERY SELECT * FROM everwas.builds WHERE (scope, build) = (in_scope, in_build) FOR UPDATE;
END $$;

CREATE FUNCTION everwas.hold_builders(in_scope integer) RETURNS void LANGUAGE sql
    AS 'SELECT pg_advisory_xact_lock(1702258034, in_scope)';

-- Give a build its HNSW index, or with no `dimensions` take it away. That takes the table's owner,
-- which a worker should not have to be.
CREATE FUNCTION everwas.index_vectors(build integer, dimensions integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET maintenance_work_mem = '512MB' SET max_parallel_maintenance_workers = 0 AS $$
DECLARE
    pgvector regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'vector');
BEGIN
    IF dimensions IS NULL THEN
        EXECUTE format('DROP INDEX IF EXISTS everwas.vectors_near_%s', build);
    ELSE
        EXECUTE format(
            'CREATE INDEX vectors_near_%1$s ON everwas.vectors '
            'USING hnsw ((embedding::%3$s.halfvec(%2$s)) %3$s.halfvec_ip_ops) '
            'WITH (ef_construction = 100) WHERE build = %1$s', build, dimensions, pgvector);
    END IF;
END $$;
REVOKE EXECUTE ON FUNCTION everwas.index_vectors FROM PUBLIC;
