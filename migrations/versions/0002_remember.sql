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
    SELECT CASE WHEN predicate_key <> predicate THEN body END INTO first_body FROM everwas.claims
    WHERE scope = in_scope AND subject_key = subject
      AND predicate_key BETWEEN everwas.spelling_bound(predicate, '0000000000000000')
                            AND everwas.spelling_bound(predicate, 'ffffffffffffffff')
    ORDER BY predicate_key, value_key LIMIT 1;
    RETURN first_body;
END $$;

-- The commonest commit, whole, in one round trip: a `remember` of a claim that is new, as the newest
-- write in its slot, and with no end. All that the rules can then do is assert it, and if it is
-- exclusive, cut short the one fact that held. If there is any more to it, this stores nothing and
-- returns NULL, and the writer in Python decides.
--
-- It commits by itself, even if its caller has died meanwhile. So it waits only for a moment.
--
-- `lines` are those to be hashed, and `loss` is the line for that other fact. They are templates
-- for `format`, with gaps for the seq, the time, the parent, the slot, the other fact and its
-- wording. `worded_at` has a gap for the time.
--
-- The result has a line each for the seq, the time and the hash, and then for the other fact's id,
-- claim and wording. It is one value, so that a cluster can hand the call to the scope's server.
--
-- Postgres sets up each statement and expression anew in each transaction, and that takes longer
-- than running it. So whatever the caller can work out comes as an argument. Each statement is on
-- one table and has no subquery, since Citus plans any other kind anew for each call.
CREATE FUNCTION everwas.remember_at_once(
    in_scope integer, revision text, scope_name text, branch_name text, expected bigint,
    vocabulary_used uuid, new_format smallint, has_subject boolean, shares_slot boolean,
    new_fact uuid, new_slot uuid, subject uuid, predicate uuid, value uuid,
    new_claim bytea, new_salt bytea, new_body text, new_contents jsonb,
    new_wording bytea, worded_at text, new_as_said bytea, new_actor text, new_step text,
    new_message bytea, new_source bytea, new_key text, new_fingerprint bytea,
    said timestamptz, since timestamptz, is_exclusive boolean, lines text, loss text)
RETURNS text LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
#variable_conflict use_variable
DECLARE
    final_until timestamptz;
    in_branch integer;
    inherits boolean;
    parent_hash bytea;
    made_seq bigint;
    made_at timestamptz;
    made_stamp text;
    made_hash bytea;
    known_slot uuid;
    starts timestamptz;
    fits boolean;
    rival record;
    old_key uuid;
    old_fact uuid;
    old_wording bytea;
    old_claim_body text;
    old_wording_body text;
    content jsonb;
BEGIN
    -- The caller may know the scope's number from before it was renamed or dropped.
    UPDATE everwas.scopes SET turn = turn + 1 WHERE scope = in_scope AND name = scope_name
    RETURNING read_through INTO final_until;
    PERFORM FROM everwas.alembic_version WHERE version_num = revision;
    fits := FOUND AND final_until IS NOT NULL;

    SELECT branch, forked_at > 0, hash, head + 1, recorded_at
    INTO in_branch, inherits, parent_hash, made_seq, made_at
    FROM everwas.branches
    WHERE scope = in_scope AND name = branch_name AND closed IS NULL
      -- A first commit may have to follow the declarations that were made for a pattern of scopes.
      AND head > 0 AND head = coalesce(expected, head)
      AND vocabulary IS NOT DISTINCT FROM vocabulary_used;  -- The claim was spelled by that one.

    made_at := everwas.next_time(made_at, final_until);
    said := coalesce(said, made_at);
    starts := coalesce(since, said);
    IF NOT (fits AND FOUND AND starts <= said AND said <= made_at AND everwas.be_durable()) THEN
        RETURN NULL;
    END IF;

    SELECT slot INTO known_slot FROM everwas.claims
    WHERE scope = in_scope AND subject_key = subject AND predicate_key = predicate
      AND value_key BETWEEN CASE WHEN shares_slot THEN uuid '00000000000000000000000000000000'
                                 ELSE value END
                        AND CASE WHEN shares_slot THEN uuid 'ffffffffffffffffffffffffffffffff'
                                 ELSE value END
    ORDER BY value_key LIMIT 1;

    IF NOT FOUND THEN
        -- The receipt is to name a known spelling, which the writer in Python does.
        fits := NOT has_subject OR everwas.spelled_otherwise(in_scope, subject, predicate) IS NULL;
    ELSE
        new_slot := known_slot;
        PERFORM FROM everwas.claims
        WHERE scope = in_scope AND subject_key = subject AND predicate_key = predicate
          AND value_key BETWEEN value AND value ORDER BY value_key LIMIT 1;
        fits := shares_slot AND NOT inherits AND NOT FOUND;
        PERFORM FROM everwas.twins
        WHERE scope = in_scope AND subject_key = subject AND predicate_key = predicate;
        fits := fits AND NOT FOUND;
        PERFORM FROM everwas.tip_slots
        WHERE scope = in_scope AND branch = in_branch AND slot = new_slot AND said_at <= said;
        fits := fits AND FOUND;
        IF is_exclusive THEN
            FOR rival IN
                SELECT fact_key, plan_until = '-infinity' AND valid_from < starts
                                 AND valid_to = 'infinity' AS is_plain
                FROM everwas.tip_periods
                WHERE scope = in_scope AND branch = in_branch AND slot = new_slot AND valid_to > starts
                ORDER BY valid_to LIMIT 2
            LOOP
                fits := fits AND rival.is_plain AND old_key IS NULL;
                old_key := rival.fact_key;
            END LOOP;
        END IF;
    END IF;

    IF fits AND new_key IS NOT NULL THEN
        INSERT INTO everwas.requests VALUES (in_scope, in_branch, new_key, made_seq, new_fingerprint)
        ON CONFLICT DO NOTHING;
        fits := FOUND;
    END IF;
    IF fits IS NOT TRUE THEN
        RETURN NULL;
    END IF;

    IF old_key IS NOT NULL THEN
        old_fact := everwas.fact_id(old_key);
        UPDATE everwas.tip_periods SET valid_to = starts
        WHERE scope = in_scope AND branch = in_branch AND fact_key = old_key AND valid_to = 'infinity';
        UPDATE everwas.tip_facts SET ending = 'superseded'
        WHERE scope = in_scope AND branch = in_branch AND fact_key = old_key
        RETURNING wording INTO STRICT old_wording;
        INSERT INTO everwas.events
        VALUES (in_scope, in_branch, made_seq, 2, 1, 'superseded', 'remember', 'superseded', new_slot,
                old_fact, new_fact, tstzmultirange(tstzrange(starts, 'infinity')), old_wording);
        SELECT body INTO old_claim_body FROM everwas.claims WHERE scope = in_scope AND fact = old_fact;
        IF old_wording IS NOT NULL THEN
            SELECT body INTO old_wording_body FROM everwas.contents
            WHERE scope = in_scope AND digest = old_wording;
        END IF;
        lines := lines || loss;
    END IF;
    made_stamp := everwas.stamp(made_at);
    made_hash := sha256(convert_to(format(
        lines, made_seq, made_stamp, encode(parent_hash, 'hex'), encode(uuid_send(new_slot), 'hex'),
        encode(uuid_send(old_fact), 'hex'), ',"wording":"' || encode(old_wording, 'hex') || '"'),
        'UTF8'));

    IF new_contents IS NOT NULL THEN
        FOR n IN 0 .. jsonb_array_length(new_contents) - 1 LOOP
            content := new_contents -> n;
            INSERT INTO everwas.contents VALUES (
                in_scope, decode(content ->> 0, 'hex'), decode(content ->> 1, 'hex'), content ->> 2);
        END LOOP;
    END IF;
    IF known_slot IS NULL THEN
        INSERT INTO everwas.tip_slots VALUES (in_scope, in_branch, new_slot, said);
    ELSE
        UPDATE everwas.tip_slots SET said_at = said
        WHERE scope = in_scope AND branch = in_branch AND slot = new_slot;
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
    INSERT INTO everwas.tip_facts
    VALUES (in_scope, in_branch, everwas.fact_key(new_fact), is_exclusive, false, NULL, new_wording,
            coalesce(format(worded_at, NULL, made_stamp)::jsonb, '{}'));
    INSERT INTO everwas.tip_periods
    VALUES (in_scope, in_branch, new_slot, everwas.fact_key(new_fact), '-infinity', starts, 'infinity');
    UPDATE everwas.branches SET head = made_seq, hash = made_hash, recorded_at = made_at
    WHERE scope = in_scope AND branch = in_branch;
    RETURN concat_ws(E'\n', made_seq, made_stamp, encode(made_hash, 'hex'),
        encode(uuid_send(old_fact), 'hex') || format(E'\n%s\n%s', old_claim_body, old_wording_body));
END $$;
