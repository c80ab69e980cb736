-- Renaming and dropping scopes.

-- The hashes that dropped scopes had, on all their branches, so that an earlier checkpoint can be
-- told from a forgery. Nothing here names a scope, or confirms a guess at a name.
CREATE TABLE everwas.dropped_commits (
    hash         bytea NOT NULL,
    dropped_at   timestamptz NOT NULL,
    dropped_by   text NOT NULL,
    former_scope integer NOT NULL DEFAULT 0,  -- Its number, or 0 if this row came from a backup.
    PRIMARY KEY (hash, dropped_at, former_scope)
);
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON everwas.dropped_commits
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CALL everwas.grant_like('everwas.commits', 'SELECT', 'SELECT', 'everwas.dropped_commits');
CALL everwas.grant_like('everwas.erased', 'INSERT', 'INSERT', 'everwas.dropped_commits');
CALL everwas.grant_like('everwas.erased', 'INSERT', 'UPDATE (name)', 'everwas.scopes');

ALTER TABLE everwas.retention ALTER error SET STATISTICS 0;  -- It may quote the scope's name.

-- Whether this statement is one of `delete_scope`'s. Anyone can make the setting, but only that
-- function runs as the tables' owner on another role's behalf.
CREATE FUNCTION everwas.is_dropping() RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN pg_catalog.current_setting('everwas.dropping', true) = 'on'
        THEN (SELECT pg_catalog.pg_has_role(relowner, 'USAGE') FROM pg_catalog.pg_class
              WHERE oid = 'everwas.commits'::pg_catalog.regclass)
        ELSE false END
$$;

CREATE OR REPLACE FUNCTION everwas.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND everwas.is_dropping() THEN
        RETURN OLD;
    END IF;
    RAISE restrict_violation USING
        MESSAGE = format('everwas.%s is immutable: %s is refused', TG_TABLE_NAME, TG_OP),
        HINT = 'Record a new write instead.';
END $$;

CREATE OR REPLACE FUNCTION everwas.refuse_unrecorded_erasure() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    gone bytea;
BEGIN
    IF TG_TABLE_NAME ^@ 'claims' THEN  -- A shard has a number after its table's name.
        gone := uuid_send(OLD.fact);
    ELSE
        gone := OLD.digest;
    END IF;
    PERFORM FROM everwas.erased WHERE scope = OLD.scope AND id = gone;
    IF NOT FOUND THEN
        RAISE restrict_violation USING MESSAGE = format(
            'everwas.%s may only lose rows that are recorded as erased', TG_TABLE_NAME);
    END IF;
    RETURN OLD;
END $$;

CREATE OR REPLACE TRIGGER erasable BEFORE DELETE ON everwas.claims
    FOR EACH ROW WHEN (NOT everwas.is_dropping())
    EXECUTE FUNCTION everwas.refuse_unrecorded_erasure();
CREATE OR REPLACE TRIGGER erasable BEFORE DELETE ON everwas.contents
    FOR EACH ROW WHEN (NOT everwas.is_dropping())
    EXECUTE FUNCTION everwas.refuse_unrecorded_erasure();

-- Delete all the rows of a scope, and return the time. It takes every table that has an integer
-- column `scope`, so a table that is added later cannot be forgotten. No role has the right to delete
-- from the log, so this runs as the owner, for a caller who may erase.
CREATE FUNCTION everwas.delete_scope(in_scope integer, by_actor text) RETURNS timestamptz
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller name := coalesce(nullif(current_setting('role'), 'none'), session_user);
    moment timestamptz;
    large integer[];
    part regclass;
BEGIN
    IF NOT has_table_privilege(caller, 'everwas.claims', 'DELETE') THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'permission denied: role %I may not drop a scope', caller);
    END IF;
    -- An older snapshot would miss the rows of a writer for whom this has waited.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE invalid_transaction_state USING MESSAGE = 'a scope is dropped at READ COMMITTED only';
    END IF;
    PERFORM FROM everwas.scopes WHERE scope = in_scope FOR UPDATE;
    PERFORM everwas.refuse_if_held(in_scope);
    moment := everwas.clock();
    large := ARRAY (SELECT build FROM everwas.builds WHERE scope = in_scope AND own_table);

    INSERT INTO everwas.dropped_commits
    SELECT hash, moment, by_actor, scope FROM everwas.commits WHERE scope = in_scope
    ON CONFLICT DO NOTHING;

    PERFORM set_config('everwas.dropping', 'on', true);
    FOR part IN
        SELECT c.oid FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
        WHERE c.relnamespace = 'everwas'::regnamespace AND c.relkind IN ('r', 'p')
          AND NOT c.relispartition AND a.attname = 'scope' AND a.atttypid = 'integer'::regtype
          AND c.relname <> 'directory'
          -- A name that ends in a number is that of a shard, or of one build's own vectors.
          AND (c.relname !~ '_[0-9]+$' OR c.relname IN (SELECT 'vectors_of_' || unnest(large)))
        ORDER BY c.relname = 'scopes', c.relname = 'branches', c.relname  -- Foreign keys go there.
    LOOP
        EXECUTE format('DELETE FROM %s WHERE scope = $1', part) USING in_scope;
    END LOOP;
    PERFORM set_config('everwas.dropping', 'off', true);
    RETURN moment;
END $$;

-- Drop a scope whose lock the caller has, and return the time.
CREATE FUNCTION everwas.drop_scope(in_scope integer, by_actor text) RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    old_name text;
    moment timestamptz;
BEGIN
    PERFORM everwas.hold_builders(in_scope);
    PERFORM pg_advisory_xact_lock(1702258040, in_scope);  -- See `scope_number`.
    SELECT everwas.delete_scope(scope, by_actor) INTO moment FROM everwas.scopes WHERE scope = in_scope;
    DELETE FROM everwas.directory WHERE scope = in_scope RETURNING name INTO STRICT old_name;
    DELETE FROM everwas.leases WHERE scope_name = old_name;
    RETURN moment;
END $$;
