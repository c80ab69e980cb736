-- Holds ------------------------------------------------------------------------------------------

-- The holds that are in force in this database. Each was placed by the commit `hash`, which may have
-- come from another database. A release that comes from one leaves the row.
CREATE TABLE everwas.holds (
    scope     integer NOT NULL,
    name      text COLLATE "C" NOT NULL,
    seq       bigint NOT NULL,
    hash      bytea NOT NULL,
    actor     text NOT NULL,
    placed_at timestamptz NOT NULL,
    message   bytea,
    PRIMARY KEY (scope, name)
);
ALTER TABLE everwas.holds ALTER name SET STATISTICS 0;
CALL everwas.grant_like('everwas.commits', 'SELECT', 'SELECT', 'everwas.holds');
CALL everwas.grant_like('everwas.erased', 'INSERT', 'INSERT, DELETE', 'everwas.holds');

-- everwas turns the SQLSTATE EW001 into a `Conflict`.
CREATE FUNCTION everwas.refuse_if_held(in_scope integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    names text[] := ARRAY (
        SELECT '''' || name || '''' FROM everwas.holds WHERE scope = in_scope ORDER BY name);
BEGIN
    IF cardinality(names) > 0 THEN
        RAISE SQLSTATE 'EW001' USING MESSAGE = format(
            'scope ''%s'' is under the %s %s, so nothing in it can be erased',
            (SELECT name FROM everwas.scopes WHERE scope = in_scope),
            CASE cardinality(names) WHEN 1 THEN 'hold' ELSE 'holds' END,
            array_to_string(names, ', '));
    END IF;
END $$;

CREATE FUNCTION everwas.refuse_under_hold() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM everwas.holds WHERE scope = coalesce(OLD.scope, NEW.scope)) THEN
        PERFORM everwas.refuse_if_held(coalesce(OLD.scope, NEW.scope));
    END IF;
    RETURN OLD;
END $$;

-- Content can be deleted only once it is listed in `erased`, so this one trigger guards all of it.
-- It fires after the insert, since a pull may list again what was erased before the hold.
CREATE TRIGGER held AFTER INSERT ON everwas.erased
    FOR EACH ROW EXECUTE FUNCTION everwas.refuse_under_hold();
CREATE TRIGGER held BEFORE DELETE ON everwas.requests
    FOR EACH ROW EXECUTE FUNCTION everwas.refuse_under_hold();
CREATE TRIGGER held AFTER UPDATE OR DELETE ON everwas.reads
    FOR EACH ROW EXECUTE FUNCTION everwas.refuse_under_hold();
CREATE TRIGGER immutable BEFORE TRUNCATE ON everwas.reads
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();
CREATE TRIGGER held BEFORE DELETE ON everwas.scopes
    FOR EACH ROW EXECUTE FUNCTION everwas.refuse_under_hold();

CREATE FUNCTION everwas.refuse_unrecorded_release() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.name IS DISTINCT FROM (
        SELECT body::jsonb ->> 'releases' FROM everwas.contents
        WHERE scope = OLD.scope AND digest = (
            SELECT basis FROM everwas.commits WHERE scope = OLD.scope AND branch = 0
            ORDER BY seq DESC LIMIT 1)
    ) THEN
        RAISE restrict_violation USING
            MESSAGE = 'everwas.holds may only lose the hold that the last commit releases';
    END IF;
    RETURN OLD;
END $$;

CREATE TRIGGER releasable BEFORE DELETE ON everwas.holds
    FOR EACH ROW EXECUTE FUNCTION everwas.refuse_unrecorded_release();
CREATE TRIGGER immutable BEFORE UPDATE OR TRUNCATE ON everwas.holds
    FOR EACH STATEMENT EXECUTE FUNCTION everwas.refuse_change();


-- Erasing under a short lock ---------------------------------------------------------------------

-- Finds the keys that were stored while an erasure was looking. Only it says `seq >= 0`.
CREATE INDEX requests_by_seq ON everwas.requests (scope, branch, seq) WHERE seq >= 0;

-- From this document on, `total_length` has not been summed again since an erasure.
ALTER TABLE everwas.builds ADD stale_from integer;


-- Retention --------------------------------------------------------------------------------------

-- A scope's policy in this database, with its ages in seconds, and how the workers are getting on.
CREATE TABLE everwas.retention (
    scope      integer PRIMARY KEY,
    sources    float8,
    ended      float8,
    facts      float8,
    reads      float8,
    actor      text NOT NULL,
    set_at     timestamptz NOT NULL,
    due_at     timestamptz NOT NULL DEFAULT '-infinity',
    applied_at timestamptz,
    error      text
);
CREATE INDEX retention_by_due ON everwas.retention (due_at) WHERE due_at IS NOT NULL;
CALL everwas.grant_like('everwas.commits', 'SELECT', 'SELECT', 'everwas.retention');
CALL everwas.grant_like('everwas.erased', 'INSERT', 'INSERT, UPDATE, DELETE', 'everwas.retention');
