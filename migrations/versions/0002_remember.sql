-- The first half of a subject's or predicate's key is the same for all its spellings that differ
-- only in letter case, spaces, "-" and "_". So they stand together in `claims_by_keys`, between
-- the two keys that this gives for the `filler` '0000000000000000' and 'ffffffffffffffff'.
CREATE FUNCTION everwas.spelling_bound(key uuid, filler text) RETURNS uuid
LANGUAGE sql IMMUTABLE AS $$ SELECT (left(key::text, 19) || filler)::uuid $$;

-- For a slot that is new: the body of a claim that has its subject in another spelling, if the
-- subject itself is unknown, or else one of that subject that has its predicate in another.
CREATE FUNCTION everwas.spelled_otherwise(in_scope integer, subject uuid, predicate uuid)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    first_key uuid;
    first_body text;
BEGIN
    SELECT subject_key, body INTO first_key, first_body FROM everwas.claims
    WHERE scope = in_scope
      AND subject_key BETWEEN everwas.spelling_bound(subject, '0000000000000000')
                          AND everwas.spelling_bound(subject, 'ffffffffffffffff')
    ORDER BY subject_key, predicate_key LIMIT 1;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    IF first_key <> subject THEN
        PERFORM FROM everwas.claims WHERE scope = in_scope AND subject_key = subject
        ORDER BY predicate_key LIMIT 1;
        IF NOT FOUND THEN
            RETURN first_body;
        END IF;
    END IF;
    RETURN (
        SELECT CASE WHEN predicate_key <> predicate THEN body END FROM everwas.claims
        WHERE scope = in_scope AND subject_key = subject
          AND predicate_key BETWEEN everwas.spelling_bound(predicate, '0000000000000000')
                                AND everwas.spelling_bound(predicate, 'ffffffffffffffff')
        ORDER BY predicate_key, value_key LIMIT 1);
END $$;

-- The commonest commit, whole, in one round trip: a `remember` of a claim that is new, as the newest
-- write in its slot, and with no end. All that the rules can then do is assert it, and if it is
-- exclusive, cut short the one fact that held. If there is any more to it, this stores nothing and
-- gives no seq, and the writer in Python decides.
--
-- It commits by itself, even if its caller has died meanwhile. So it waits only for a moment.
--
-- The caller has spelled the claim by the version `vocabulary_used`. If the branch has another
-- by now, this stores nothing either.
--
-- `lines` are those to be hashed, and `loss` is the line for that other fact. In them, the bytes 1
-- to 6 stand for the seq, the time, the parent, the slot, the other fact and its wording.
CREATE FUNCTION everwas.remember_at_once(
    in_scope integer, revision text, scope_name text, branch_name text, expected bigint, vocabulary_used uuid,
    new_format smallint, has_subject boolean, has_predicate boolean, new_as_said bytea,
    new_fact uuid, new_slot uuid, subject uuid, predicate uuid, value uuid,
    new_claim bytea, new_salt bytea, new_body text, new_contents jsonb,
    new_wording bytea, worded text[], new_actor text, new_step text, new_message bytea,
    new_source bytea, new_key text, new_fingerprint bytea,
    said timestamptz, since timestamptz, is_exclusive boolean, lines text, loss text,
    OUT made_seq bigint, OUT made_at timestamptz, OUT made_hash bytea,
    OUT old_fact uuid, OUT old_claim text, OUT old_wording text)
LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
#variable_conflict use_variable
DECLARE
    shares_slot boolean := has_subject AND has_predicate;
    in_branch integer;
    final_until timestamptz;
    parent_hash bytea;
    inherits boolean;
    vocabulary_now uuid;
    known_slot uuid;
    starts timestamptz;
    fits boolean;
    old_key uuid;
    old_digest bytea;
BEGIN
    UPDATE everwas.scopes SET turn = turn + 1 WHERE scope = in_scope AND name = scope_name
    RETURNING read_through INTO final_until;
    IF NOT FOUND THEN
        RETURN;  -- The caller knew the scope's number from before it was renamed or dropped.
    END IF;

    SELECT branch, head + 1, hash, greatest(recorded_at, final_until), forked_at > 0, vocabulary, (
        SELECT slot FROM everwas.claims
        WHERE scope = in_scope AND subject_key = subject AND predicate_key = predicate
          AND value_key BETWEEN CASE WHEN shares_slot THEN uuid '00000000000000000000000000000000'
                                     ELSE value END
                            AND CASE WHEN shares_slot THEN uuid 'ffffffffffffffffffffffffffffffff'
                                     ELSE value END
        ORDER BY value_key LIMIT 1)
    INTO in_branch, made_seq, parent_hash, final_until, inherits, vocabulary_now, known_slot
    FROM everwas.branches WHERE scope = in_scope AND name = branch_name AND closed IS NULL;

    made_at := everwas.next_time(final_until, final_until);
    said := coalesce(said, made_at);
    starts := coalesce(since, said);
    -- A first commit may have to follow the declarations that were made for a pattern of scopes.
    fits := made_seq > 1
        AND made_seq - 1 = coalesce(expected, made_seq - 1) AND starts <= said AND said <= made_at
        AND (known_slot IS NULL OR (shares_slot AND NOT inherits)) AND everwas.be_durable()
        AND vocabulary_now IS NOT DISTINCT FROM vocabulary_used
        AND (SELECT true FROM everwas.alembic_version WHERE version_num = revision);

    IF fits AND known_slot IS NULL AND has_subject THEN
        -- The receipt is to name the known spelling, which the writer in Python does.
        fits := everwas.spelled_otherwise(in_scope, subject, predicate) IS NULL;
    END IF;

    IF fits AND known_slot IS NOT NULL THEN
        new_slot := known_slot;
        SELECT s.said_at <= said AND rivals.plain IS NOT FALSE AND rivals.count <= 1
               AND (SELECT slot FROM everwas.claims
                    WHERE scope = in_scope AND subject_key = subject AND predicate_key = predicate
                      AND value_key BETWEEN value AND value ORDER BY value_key LIMIT 1) IS NULL
               AND (SELECT slots FROM everwas.twins
                    WHERE scope = in_scope AND subject_key = subject AND predicate_key = predicate)
                   IS NULL,
               rivals.keys[1]
        INTO fits, old_key
        FROM everwas.tip_slots s, (
            SELECT count(*), array_agg(fact_key) AS keys, bool_and(
                plan_until = '-infinity' AND valid_from < starts AND valid_to = 'infinity') AS plain
            FROM (SELECT * FROM everwas.tip_periods
                  WHERE is_exclusive AND scope = in_scope AND branch = in_branch
                    AND slot = new_slot AND valid_to > starts ORDER BY valid_to LIMIT 2) p) rivals
        WHERE s.scope = in_scope AND s.branch = in_branch AND s.slot = new_slot;
    END IF;

    IF fits AND new_key IS NOT NULL THEN
        INSERT INTO everwas.requests VALUES (in_scope, in_branch, new_key, made_seq, new_fingerprint)
        ON CONFLICT DO NOTHING;
        fits := FOUND;
    END IF;
    IF fits IS NOT TRUE THEN
        made_seq := NULL;
        RETURN;
    END IF;

    IF old_key IS NOT NULL THEN
        old_fact := everwas.fact_id(old_key);
        WITH cut AS (
            UPDATE everwas.tip_periods SET valid_to = starts
            WHERE scope = in_scope AND branch = in_branch AND fact_key = old_key AND valid_to = 'infinity'
        ), tip AS (
            UPDATE everwas.tip_facts SET ending = 'superseded'
            WHERE scope = in_scope AND branch = in_branch AND fact_key = old_key RETURNING wording
        )
        INSERT INTO everwas.events
        SELECT in_scope, in_branch, made_seq, 2, 1, 'superseded', 'remember', 'superseded', new_slot,
               old_fact, new_fact, tstzmultirange(tstzrange(starts, 'infinity')), wording
        FROM tip
        RETURNING wording, (SELECT body FROM everwas.claims WHERE scope = in_scope AND fact = old_fact),
                  (SELECT body FROM everwas.contents WHERE scope = in_scope AND digest = events.wording)
        INTO STRICT old_digest, old_claim, old_wording;
        lines := lines || replace(replace(loss,
            E'\005', encode(uuid_send(old_fact), 'hex')),
            E'\006', coalesce(',"wording":"' || encode(old_digest, 'hex') || '"', ''));
    END IF;
    made_hash := sha256(convert_to(replace(replace(replace(replace(lines,
        E'\001', made_seq::text),
        E'\002', everwas.stamp(made_at)),
        E'\003', coalesce('"parent":"' || encode(parent_hash, 'hex') || '",', '')),
        E'\004', encode(uuid_send(new_slot), 'hex')), 'UTF8'));

    IF new_contents IS NOT NULL THEN
        INSERT INTO everwas.contents
        SELECT in_scope, decode(c ->> 0, 'hex'), decode(c ->> 1, 'hex'), c ->> 2
        FROM jsonb_array_elements(new_contents) c;
    END IF;
    INSERT INTO everwas.claims
    VALUES (in_scope, new_fact, new_slot, subject, predicate, value, new_claim, new_salt, new_body);
    INSERT INTO everwas.commits
    VALUES (in_scope, in_branch, made_seq, made_at, NULL, new_format, made_hash, parent_hash, new_actor,
            new_step, new_message, new_source);
    INSERT INTO everwas.writes
    VALUES (in_scope, in_branch, made_seq, 1, 'remember', said, since, NULL, new_slot, new_fact,
            NULL, NULL, false, is_exclusive, new_claim, new_wording, new_actor, new_message,
            new_source, NULL, NULL, NULL, false, new_as_said);
    INSERT INTO everwas.events
    VALUES (in_scope, in_branch, made_seq, 1, 1, 'asserted', 'remember', NULL, new_slot, new_fact,
            NULL, tstzmultirange(tstzrange(starts, 'infinity')), new_wording);
    INSERT INTO everwas.tip_slots VALUES (in_scope, in_branch, new_slot, said)
    ON CONFLICT (scope, branch, slot) DO UPDATE SET said_at = said;
    INSERT INTO everwas.tip_facts
    VALUES (in_scope, in_branch, everwas.fact_key(new_fact), is_exclusive, false, NULL, new_wording,
            jsonb_object(worded, array_fill(everwas.stamp(said), ARRAY[cardinality(worded)])));
    INSERT INTO everwas.tip_periods
    VALUES (in_scope, in_branch, new_slot, everwas.fact_key(new_fact), '-infinity', starts, 'infinity');
    UPDATE everwas.branches SET head = made_seq, hash = made_hash, recorded_at = made_at
    WHERE scope = in_scope AND branch = in_branch;
END $$;
