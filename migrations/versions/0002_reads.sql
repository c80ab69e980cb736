-- Filters ------------------------------------------------------------------------------------------

-- Whether a JSON document passes a test. ledger/model/metadata_filters.py describes the tests.
CREATE FUNCTION everwas.matches(document jsonb, test jsonb) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    op text := test ->> 'op';
    operand jsonb := test -> 'value';
    path jsonb := test -> 'path';
    actual jsonb := document;
    spells_number constant text :=
        '^\s*[-+]?([0-9]{1,255}\.?[0-9]{0,255}|\.[0-9]{1,255})([eE][-+]?[0-9]{1,3})?\s*$';
    difference integer;
BEGIN
    IF op IN ('and', 'or', 'not') THEN
        FOR n IN 0 .. jsonb_array_length(operand) - 1 LOOP
            -- A false part decides `and`, and a true one the other two.
            IF everwas.matches(document, operand -> n) = (op <> 'and') THEN
                RETURN op = 'or';
            END IF;
        END LOOP;
        RETURN op <> 'or';
    END IF;

    FOR n IN 0 .. jsonb_array_length(path) - 1 LOOP
        actual := CASE WHEN jsonb_typeof(path -> n) = 'string' THEN actual -> (path ->> n)
                       WHEN jsonb_typeof(actual) = 'array' THEN actual -> (path -> n)::integer END;
    END LOOP;
    IF actual IS NULL OR op = 'present' THEN
        RETURN actual IS NOT NULL;
    END IF;

    IF op = 'eq' THEN
        RETURN actual = operand;
    ELSIF op = 'type' THEN
        RETURN jsonb_typeof(actual) = operand #>> '{}';
    ELSIF op = 'in' THEN
        RETURN EXISTS (SELECT FROM jsonb_array_elements(operand) item WHERE item = actual);
    ELSIF op = 'contains' AND jsonb_typeof(actual) = 'array' THEN
        RETURN EXISTS (SELECT FROM jsonb_array_elements(actual) item WHERE item = operand);
    ELSIF op = 'icontains' AND jsonb_typeof(actual) = 'array' THEN
        RETURN EXISTS (
            SELECT FROM jsonb_array_elements(actual) item WHERE jsonb_typeof(item) = 'string'
            AND translate(item #>> '{}', test #>> '{fold,0}', test #>> '{fold,1}') = operand #>> '{}');
    ELSIF op IN ('contains', 'icontains') THEN
        RETURN jsonb_typeof(actual) = 'string' AND jsonb_typeof(operand) = 'string' AND 0 < strpos(
            coalesce(translate(actual #>> '{}', test #>> '{fold,0}', test #>> '{fold,1}'),
                     actual #>> '{}'),
            operand #>> '{}');
    END IF;

    IF jsonb_typeof(actual) = 'number' AND jsonb_typeof(operand) = 'number' THEN
        difference := sign(actual::numeric - operand::numeric);
    ELSIF test ? 'numeric' AND actual #>> '{}' ~ spells_number AND operand #>> '{}' ~ spells_number THEN
        difference := sign((actual #>> '{}')::numeric - (operand #>> '{}')::numeric);
    ELSIF jsonb_typeof(actual) = 'string' AND jsonb_typeof(operand) = 'string' THEN
        -- In UTF-8, the order of the bytes is that of the code points.
        difference := bttextcmp((actual #>> '{}') COLLATE "C", operand #>> '{}');
    ELSE
        RETURN false;
    END IF;
    RETURN CASE op WHEN 'gt' THEN difference > 0 WHEN 'gte' THEN difference >= 0
                   WHEN 'lt' THEN difference < 0 ELSE difference <= 0 END;
END $$;

-- Whether a fact has a live write by `by_actor` and in `in_step`, either of which may be NULL.
-- The history is each of `branches` up to its entry in `ends`. The commits in `reverted` and the
-- writes in `dropped` are not live. `open_step` is the step of a commit that is still being made.
CREATE FUNCTION everwas.has_live_write(
    in_scope integer, branches integer[], ends bigint[], reverted int8multirange, dropped text[],
    of_fact uuid, by_actor text, in_step text, open_step text)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM unnest(branches, ends) segment (id, last), LATERAL (
            -- A restatement stands for the write that it restates.
            SELECT coalesce(restates[1], seq) AS seq, coalesce(restates[2], n) AS n
            FROM everwas.writes
            WHERE scope = in_scope AND branch = segment.id AND seq <= segment.last
              AND everwas.fact_key(fact) = everwas.fact_key(of_fact)
            ORDER BY said_at OFFSET 0) listed,
        unnest(branches, ends) its (id, last), LATERAL (
            SELECT FROM everwas.writes w
            WHERE (scope, branch, seq, n) = (in_scope, its.id, listed.seq, listed.n)
              AND seq <= its.last AND actor = coalesce(by_actor, actor)
              AND (in_step IS NULL OR step = in_step OR coalesce(
                  (SELECT step IS NOT DISTINCT FROM in_step FROM everwas.commits
                   WHERE (scope, branch, seq) = (in_scope, its.id, w.seq)),
                  open_step = in_step))
            OFFSET 0) said
        WHERE NOT listed.seq <@ reverted AND listed.seq || ' ' || listed.n <> ALL (dropped));
END $$;


-- Reading the log without a projection -------------------------------------------------------------

-- The periods of a fact of main, as commit `upto` left them.
CREATE FUNCTION everwas.periods_at(in_scope integer, of_fact uuid, upto bigint)
RETURNS tstzmultirange LANGUAGE plpgsql STABLE AS $$
DECLARE
    held tstzmultirange := '{}';
    event record;
BEGIN
    FOR event IN
        SELECT kind, spans FROM everwas.events
        WHERE scope = in_scope AND branch = 0 AND seq <= upto
          AND everwas.fact_key(fact) = everwas.fact_key(of_fact)
        ORDER BY seq, write NULLS FIRST, n
    LOOP
        held := CASE WHEN event.kind IN ('retracted', 'superseded') THEN held - event.spans
                     ELSE held + event.spans END;
    END LOOP;
    RETURN held;
END $$;


-- For other programs -------------------------------------------------------------------------------

-- The view and the function below are public interface. They run with their caller's rights.

-- A fact's text, from the bodies of its claim and its wording. One that was given none has its
-- subject, predicate and object, the last with a space after each comma and colon of its JSON.
CREATE FUNCTION everwas.text_of(claim json, wording json) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(wording ->> 'text', claim ->> 'text', concat_ws(
        ' ', claim ->> 'subject', claim ->> 'predicate',
        CASE WHEN json_typeof(claim -> 'object') IN ('array', 'object')
             THEN left(regexp_replace((claim ->> 'object') || ',',
                                      '((?:"(?:[^"\\]|\\.)*"|[^",:])*[,:])', '\1 ', 'g'), -2)
             ELSE nullif(claim ->> 'object', '') END))
$$;

-- What holds now on main. It reads the write model, so it is never behind and needs no worker.
CREATE VIEW everwas.current_facts WITH (security_invoker) AS
SELECT s.name AS scope, encode(uuid_send(c.fact), 'hex') AS id,
       c.body::jsonb ->> 'subject' AS subject, c.body::jsonb ->> 'predicate' AS predicate,
       c.body::jsonb -> 'object' AS object, everwas.text_of(c.body::json, w.body::json) AS text,
       w.body::jsonb ->> 'type' AS type, (w.body::jsonb ->> 'confidence')::float8 AS confidence,
       coalesce(w.body::jsonb -> 'metadata', '{}') AS metadata,
       nullif(p.valid_from, '-infinity') AS valid_from, nullif(p.valid_to, 'infinity') AS valid_to
FROM everwas.scopes s
JOIN everwas.branches b ON b.scope = s.scope AND b.branch = 0
JOIN everwas.tip_periods p ON p.scope = s.scope AND p.branch = 0 AND p.plan_until = '-infinity'
-- Each LIMIT makes a look-up by key, whatever the statistics say.
CROSS JOIN LATERAL (
    SELECT fact, body FROM everwas.claims
    WHERE scope = s.scope AND fact = everwas.fact_id(p.fact_key) LIMIT 1) c
LEFT JOIN LATERAL (
    SELECT body FROM everwas.contents WHERE scope = s.scope AND digest = (
        SELECT wording FROM everwas.tip_facts
        WHERE scope = s.scope AND branch = 0 AND fact_key = p.fact_key)
    LIMIT 1) w ON true
WHERE tstzrange(p.valid_from, p.valid_to)
   @> greatest((SELECT everwas.clock()), b.recorded_at, s.read_through);
GRANT SELECT ON everwas.current_facts TO PUBLIC;

-- What held on main at `valid_at`, as it was known at `as_of`. `as_of` defaults to now, and
-- `valid_at` to `as_of`. It reads the log, so it needs no worker either.
CREATE FUNCTION everwas.facts_at(
    scope text, as_of timestamptz DEFAULT NULL, valid_at timestamptz DEFAULT NULL)
RETURNS SETOF everwas.current_facts LANGUAGE plpgsql SET jit = off AS $$
#variable_conflict use_column
DECLARE
    in_scope integer;
    final_until timestamptz;
    present timestamptz;
    upto bigint;
BEGIN
    in_scope := (SELECT scope FROM everwas.directory WHERE name = facts_at.scope);
    SELECT b.head, greatest(b.recorded_at, s.read_through), everwas.clock()
    INTO upto, final_until, present
    FROM everwas.scopes s JOIN everwas.branches b ON b.scope = s.scope AND b.branch = 0
    WHERE s.scope = in_scope AND s.name = facts_at.scope;
    IF NOT FOUND THEN
        RAISE no_data_found USING MESSAGE = format('there is no scope %L', facts_at.scope);
    END IF;
    present := greatest(present, final_until);
    IF as_of > present THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('as_of: %s is in the future, where what is known can still change', as_of),
            HINT = 'To see what is planned for then, use valid_at.';
    ELSIF as_of > final_until THEN
        PERFORM everwas.settle_briefly(in_scope, as_of);
    END IF;
    IF as_of IS NOT NULL THEN
        upto := (SELECT seq FROM everwas.commits
                 WHERE scope = in_scope AND branch = 0 AND recorded_at <= as_of
                 ORDER BY recorded_at DESC, seq DESC LIMIT 1);
    END IF;

    RETURN QUERY
    SELECT facts_at.scope COLLATE "C", encode(uuid_send(c.fact), 'hex'),
           c.body::jsonb ->> 'subject', c.body::jsonb ->> 'predicate', c.body::jsonb -> 'object',
           everwas.text_of(c.body::json, w.body::json), w.body::jsonb ->> 'type',
           (w.body::jsonb ->> 'confidence')::float8, coalesce(w.body::jsonb -> 'metadata', '{}'),
           nullif(lower(period), '-infinity'), nullif(upper(period), 'infinity')
    FROM everwas.claims c
    CROSS JOIN unnest(everwas.periods_at(in_scope, c.fact, upto)) period
    LEFT JOIN LATERAL (
        SELECT body FROM everwas.contents WHERE scope = in_scope AND digest = (
            SELECT wording FROM everwas.events
            WHERE scope = in_scope AND branch = 0 AND seq <= upto
              AND everwas.fact_key(fact) = everwas.fact_key(c.fact)
            ORDER BY seq DESC, write DESC NULLS LAST, n DESC LIMIT 1)
        LIMIT 1) w ON true
    WHERE c.scope = in_scope AND period @> coalesce(valid_at, as_of, present);
END $$;
