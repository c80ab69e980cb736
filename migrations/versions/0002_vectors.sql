-- A large build of vectors has a table of its own, `vectors_of_BUILD`, with its HNSW index,
-- `vectors_near_BUILD`. Creating or dropping an index locks its whole table, so on the shared table
-- one scope's index would keep every other scope waiting.

ALTER TABLE everwas.builds
    ADD own_table boolean NOT NULL DEFAULT false,
    -- The documents that the model would not embed: an object from each number to its fact's id.
    ADD refused jsonb NOT NULL DEFAULT '{}';

-- The functions below run as the tables' owner, which a worker should not have to be. Each checks
-- its caller itself, because `pg_restore --no-acl` lets every role execute every function.
CREATE FUNCTION everwas.require_right_to_vectors() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller name := coalesce(nullif(current_setting('role'), 'none'), session_user);
BEGIN
    IF NOT (has_table_privilege(caller, 'everwas.vectors', 'INSERT')
            AND has_table_privilege(caller, 'everwas.vectors', 'DELETE')) THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'permission denied: role %I may not change everwas.vectors', caller);
    END IF;
END $$;

-- Create a build's own table, unless it has one. Either way, give that table the grants that the
-- shared one has now. Like `index_vectors` this touches no row, since on a cluster two roles cannot
-- use one shard in one transaction.
CREATE FUNCTION everwas.provide_vector_table(build integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own text := 'everwas.vectors_of_' || build;
    command text;
BEGIN
    PERFORM everwas.require_right_to_vectors();
    IF to_regclass(own) IS NULL THEN
        PERFORM pg_advisory_xact_lock(1702258041, build);  -- Two callers may want to create it.
    END IF;
    IF NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = 'everwas'::regnamespace
                                          AND relname = ('vectors_of_' || build)::name) THEN
        EXECUTE format('CREATE TABLE %s (LIKE everwas.vectors INCLUDING ALL)', own);
        -- ANALYZE would keep samples, where no erasure reaches them.
        EXECUTE format('ALTER TABLE %s ALTER embedding SET STATISTICS 0', own);
        IF to_regclass('pg_dist_partition') IS NOT NULL THEN
            PERFORM create_distributed_table(own, 'scope', colocate_with => 'everwas.vectors')
            FROM pg_dist_partition WHERE logicalrelid = 'everwas.vectors'::regclass;
        END IF;
    END IF;
    FOR command IN
        SELECT format(
            CASE WHEN bool_or(c.relname = 'vectors') THEN 'GRANT %s ON %s TO %s'
                 ELSE 'REVOKE %s ON %s FROM %s' END,
            privilege_type, own, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM pg_class c, aclexplode(coalesce(c.relacl, acldefault('r', c.relowner)))
        WHERE c.oid IN ('everwas.vectors'::regclass, own::regclass) AND grantee <> c.relowner
        GROUP BY grantee, privilege_type HAVING count(DISTINCT c.oid) = 1
    LOOP
        EXECUTE command;
    END LOOP;
END $$;

-- Give a build that has its own table an HNSW index. With no `dimensions`, drop the table of a build
-- that is gone. If the table is in use, as by pg_dump, it is left for a later call.
CREATE OR REPLACE FUNCTION everwas.index_vectors(build integer, dimensions integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pgvector regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'vector');
BEGIN
    PERFORM everwas.require_right_to_vectors();
    IF dimensions IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(1702258041, build);
        IF to_regclass('everwas.vectors_of_' || build) IS NULL THEN
            RETURN;  -- A replay has replaced the build.
        END IF;
        SET LOCAL maintenance_work_mem = '512MB';
        SET LOCAL max_parallel_maintenance_workers = 0;
        EXECUTE format(
            'CREATE INDEX IF NOT EXISTS vectors_near_%1$s ON everwas.vectors_of_%1$s '
            'USING hnsw ((embedding::%3$s.halfvec(%2$s)) %3$s.halfvec_ip_ops) '
            'WITH (ef_construction = 100)', build, dimensions, pgvector);
        EXECUTE format('ALTER INDEX everwas.vectors_near_%s ALTER 1 SET STATISTICS 0', build);
    ELSIF NOT EXISTS (  -- On a cluster, a NOWAIT that fails would end the transaction.
        SELECT FROM pg_locks WHERE relation = to_regclass('everwas.vectors_of_' || build)
          AND pid <> pg_backend_pid()
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    ) THEN
        BEGIN
            EXECUTE format('LOCK everwas.vectors_of_%s NOWAIT', build);
            EXECUTE format('DROP TABLE everwas.vectors_of_%s', build);
        EXCEPTION WHEN lock_not_available OR undefined_table THEN
            NULL;
        END;
    END IF;
END $$;

CREATE INDEX builds_of_vectors ON everwas.builds (build) WHERE dimensions IS NOT NULL;

-- Format 1 kept these indexes on the shared table. Making one takes too long to do while writers
-- wait, so the workers move each large build and index it. Until then it is searched exactly.
DO $$
DECLARE
    graph regclass;
BEGIN
    FOR graph IN
        SELECT oid FROM pg_class
        WHERE relnamespace = 'everwas'::regnamespace AND relname ^@ 'vectors_near_'
    LOOP
        EXECUTE format('DROP INDEX %s', graph);
    END LOOP;
END $$;

-- Half precision changes a cosine by less than 0.001, and is what the HNSW indexes hold anyway.
-- A long text has a vector for each of its passages, numbered from 0.
ALTER TABLE everwas.vectors
    ALTER embedding TYPE halfvec,
    ALTER embedding SET STORAGE MAIN,
    ADD passage integer NOT NULL DEFAULT 0,
    DROP CONSTRAINT vectors_pkey,
    ADD PRIMARY KEY (scope, build, doc, passage);
