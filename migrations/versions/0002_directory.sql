-- The directory leads from a scope's name, or its id, to its number. Every other table of a scope is
-- found by that number, and so can be sharded by it. This one cannot be, since it keeps names unique.
CREATE TABLE everwas.directory (
    name  text COLLATE "C" PRIMARY KEY,
    scope integer GENERATED ALWAYS AS IDENTITY UNIQUE,
    -- How a link names the scope. It is the start of the hash of main's first commit, so a clone in
    -- another database has it too. A clone beside its original gets a random one.
    id    uuid
);
-- Partial, so that setting it takes no stronger lock on the row than any other update.
CREATE UNIQUE INDEX directory_by_id ON everwas.directory (id) WHERE id IS NOT NULL;
ALTER TABLE everwas.directory ALTER name SET STATISTICS 0;

-- Each scope that has a first commit gets its id, as `give_id` does from now on.
INSERT INTO everwas.directory OVERRIDING SYSTEM VALUE
SELECT name, scope,
       CASE WHEN hash IS NULL THEN NULL
            WHEN row_number() OVER (PARTITION BY hash ORDER BY scope) > 1 THEN gen_random_uuid()
            ELSE encode(substr(hash, 1, 16), 'hex')::uuid END
FROM everwas.scopes s LEFT JOIN LATERAL (
    SELECT hash FROM everwas.commits WHERE scope = s.scope AND branch = 0 AND seq = 1) first ON true;
SELECT setval(pg_get_serial_sequence('everwas.directory', 'scope'),
              nextval(pg_get_serial_sequence('everwas.scopes', 'scope')), false);

-- `scopes` keeps the name too, so that a statement on the scope's own server can check it.
ALTER TABLE everwas.scopes ALTER scope DROP IDENTITY, DROP CONSTRAINT scopes_name_key;
CREATE INDEX scopes_by_name ON everwas.scopes (name);

-- Citus cannot shard a table that has an identity column of this size.
CREATE SEQUENCE everwas.build_numbers AS integer;
SELECT setval('everwas.build_numbers',
              nextval(pg_get_serial_sequence('everwas.builds', 'build')), false);
ALTER TABLE everwas.builds ALTER build DROP IDENTITY;
ALTER TABLE everwas.builds ALTER build SET DEFAULT nextval('everwas.build_numbers');
GRANT USAGE ON everwas.build_numbers TO PUBLIC;

CALL everwas.grant_like('everwas.commits', 'SELECT', 'SELECT, INSERT (name)', 'everwas.directory');
CALL everwas.grant_like('everwas.commits', 'SELECT', 'INSERT', 'everwas.scopes');
CALL everwas.grant_like('everwas.commits', 'INSERT', 'UPDATE (id)', 'everwas.directory');
CALL everwas.grant_like('everwas.erased', 'INSERT', 'UPDATE (name), DELETE', 'everwas.directory');

-- The number of the scope with this name, which is created if there is none. That waits for anyone
-- else who is creating it.
CREATE FUNCTION everwas.find_or_create_scope(scope_name text) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    number integer;
    final_until timestamptz;
BEGIN
    LOOP
        SELECT scope INTO number FROM everwas.directory WHERE name = scope_name;
        EXIT WHEN FOUND;
        INSERT INTO everwas.directory (name) VALUES (scope_name)
        ON CONFLICT DO NOTHING RETURNING scope INTO number;
        IF FOUND THEN
            -- After the insert, so that a reader has either raised this mark or will wait for us.
            SELECT read_through INTO final_until FROM everwas.unborn_scopes WHERE only_row;
            INSERT INTO everwas.scopes (scope, name) VALUES (number, scope_name);
            UPDATE everwas.scopes SET read_through = final_until WHERE scope = number;
            EXIT;
        END IF;
    END LOOP;
    RETURN number;
END $$;

-- For a caller that did not find in `scopes` what the directory had told it, and will ask again.
-- The scope has just been created, renamed or dropped. On a cluster, that change reaches the two
-- tables a moment apart, or if a server fails in between, once Citus has recovered the transaction.
CREATE FUNCTION everwas.await_directory(asking_since timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF clock_timestamp() - asking_since
        > coalesce(nullif(current_setting('lock_timeout')::interval, '0'), '1 minute') THEN
        RAISE lock_not_available USING MESSAGE = 'a change to the scope''s name has not finished';
    END IF;
    PERFORM pg_sleep(0.002);
END $$;

CREATE FUNCTION everwas.give_id(in_scope integer, first_hash text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE everwas.directory SET id = left(first_hash, 32)::uuid
    WHERE scope = in_scope AND id IS NULL;
EXCEPTION WHEN unique_violation THEN
    UPDATE everwas.directory SET id = gen_random_uuid() WHERE scope = in_scope;
END $$;
