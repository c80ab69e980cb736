-- Every key starts with the scope. Most tables fall into four groups:
--
--   heads        scopes, branches, tags        where each history stands, and the writer's lock
--   the log      commits, writes, events       immutable and hash-chained; ids, dates and digests
--   content      claims, contents, requests    what people said; only an erasure removes it
--   derived      the tip and the projections   rebuilt from the log by `everwas replay`
--
-- Beside them stand tokens, leases, jobs and a few notes; docs/storage.md lists them all.
--
-- The log has no foreign keys. It is only appended to, under the scope's lock, and `verify` checks
-- every reference.
--
-- All of a table's indexes share their first columns, and to statistics that have not met a scope
-- they look equally good. So the choice is taken from the planner. Each secondary index is partial
-- on the column that it serves, which hides it from statements that do not filter on that column,
-- and the statements that do ask for an order which the primary key cannot give.

CREATE TYPE everwas.op AS ENUM ('remember', 'supersede', 'correct', 'end', 'retract');
CREATE TYPE everwas.kind AS ENUM ('asserted', 'reconfirmed', 'retracted', 'superseded');
CREATE TYPE everwas.cause AS ENUM (
    'remember', 'supersede', 'correct', 'end', 'retract', 'late_arrival', 'revert'
);
CREATE TYPE everwas.closing AS ENUM ('merged', 'discarded');
CREATE TYPE everwas.ending AS ENUM ('expired', 'ended', 'superseded', 'retracted');


-- Heads ------------------------------------------------------------------------------------------

CREATE TABLE everwas.scopes (
    scope        integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name         text COLLATE "C" NOT NULL UNIQUE,
    -- Someone has been told what was known up to here, so every new commit is stamped later.
    read_through timestamptz NOT NULL DEFAULT '-infinity',
    turn         bigint NOT NULL DEFAULT 0,  -- Counts the writers who have had its lock.
    vocabulary   text  -- JSON: what main's live commits declare, kept here for every writer.
);

-- A branch stores only its own commits, which are numbered on from `forked_at`. The earlier ones
-- are those of its `ancestors`, oldest first, each up to the matching entry of `forks`.
CREATE TABLE everwas.branches (
    scope       integer NOT NULL REFERENCES everwas.scopes,
    branch      integer NOT NULL,
    name        text COLLATE "C" NOT NULL,
    parent      integer,
    forked_at   bigint NOT NULL DEFAULT 0,
    ancestors   integer[] NOT NULL DEFAULT '{}',
    forks       bigint[] NOT NULL DEFAULT '{}',
    created_by  text,
    created_at  timestamptz,
    head        bigint NOT NULL DEFAULT 0,
    hash        bytea,
    recorded_at timestamptz NOT NULL DEFAULT '-infinity',
    has_reverts boolean NOT NULL DEFAULT false,  -- If not, every write is live.
    closed      everwas.closing,
    PRIMARY KEY (scope, branch),
    UNIQUE (scope, name),
    -- After a divergence, a branch's parent may be younger than it.
    FOREIGN KEY (scope, parent) REFERENCES everwas.branches DEFERRABLE INITIALLY DEFERRED
);

CREATE TABLE everwas.tags (
    scope      integer NOT NULL,
    name       text COLLATE "C" NOT NULL,
    branch     integer NOT NULL,
    seq        bigint NOT NULL,
    hash       bytea,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (scope, name),
    FOREIGN KEY (scope, branch) REFERENCES everwas.branches
);

-- Only the SHA-256 of a token is kept. A revoked one stays, so that a server stays closed.
CREATE TABLE everwas.tokens (
    id         text COLLATE "C" PRIMARY KEY,
    digest     bytea NOT NULL,
    actor      text NOT NULL,
    scopes     text[] NOT NULL,
    rights     text NOT NULL CHECK (rights IN ('read', 'propose', 'write', 'admin')),
    created_at timestamptz NOT NULL,
    revoked_at timestamptz
);

-- A lease stands until it expires, and while its holder keeps the advisory lock on `token`.
CREATE TABLE everwas.leases (
    scope_name  text COLLATE "C" NOT NULL,
    name        text COLLATE "C" NOT NULL,
    token       bigint NOT NULL,
    actor       text NOT NULL,
    process     text NOT NULL,
    acquired_at timestamptz NOT NULL,
    expires_at  timestamptz NOT NULL,
    PRIMARY KEY (scope_name, name)
);


-- The log ----------------------------------------------------------------------------------------

CREATE TABLE everwas.commits (
    scope       integer NOT NULL,
    branch      integer NOT NULL,
    seq         bigint NOT NULL,
    recorded_at timestamptz NOT NULL,
    imported_at timestamptz,
    format      smallint NOT NULL,
    hash        bytea NOT NULL,
    parent      bytea,
    actor       text NOT NULL,
    step        text COLLATE "C",
    message     bytea,
    source      bytea,
    basis       bytea,
    reverts     bigint[][],  -- Runs of commits, each as its first and last.
    drops       bigint[][],  -- Single writes that it reverts, each as its seq and n.
    merges      text,        -- The name of a branch.
    reverters   text[],      -- Who made the reverts that it carries from there.
    closes      everwas.closing,
    erases      bytea[],     -- Ids of facts, and digests of other content.
    PRIMARY KEY (scope, branch, seq)
);
CREATE INDEX commits_that_undo ON everwas.commits (scope, branch, recorded_at DESC, seq DESC)
    WHERE reverts IS NOT NULL OR drops IS NOT NULL;
CREATE INDEX commits_that_erase ON everwas.commits (scope, recorded_at) WHERE erases IS NOT NULL;
CREATE INDEX commits_by_time ON everwas.commits (scope, branch, recorded_at, seq)
    WHERE recorded_at IS NOT NULL;
CREATE INDEX commits_by_hash ON everwas.commits (scope, branch, hash)
    WHERE hash IS NOT NULL;
CREATE INDEX commits_by_step ON everwas.commits (scope, branch, step, recorded_at, seq)
    WHERE step IS NOT NULL;

CREATE TABLE everwas.writes (
    scope      integer NOT NULL,
    branch     integer NOT NULL,
    seq        bigint NOT NULL,
    n          integer NOT NULL,
    op         everwas.op NOT NULL,
    said_at    timestamptz NOT NULL,
    -- NULL is "not given", which the rules tell apart from any date.
    valid_from timestamptz,
    valid_to   timestamptz,
    slot       uuid NOT NULL,
    fact       uuid NOT NULL,
    old        uuid,
    old_slot   uuid,
    whole_slot boolean NOT NULL,
    exclusive  boolean NOT NULL,
    claim      bytea NOT NULL,
    wording    bytea,
    actor      text NOT NULL,
    message    bytea,
    source     bytea,
    basis      bytea,
    -- For a write that a merge has carried: the time and step of the commit that first held it.
    made_at    timestamptz,
    step       text COLLATE "C",
    PRIMARY KEY (scope, branch, seq, n)
);
CREATE INDEX writes_by_making ON everwas.writes (scope, branch, made_at) WHERE made_at IS NOT NULL;
CREATE INDEX writes_by_step ON everwas.writes (scope, branch, step, made_at) WHERE step IS NOT NULL;
CREATE INDEX writes_drawn_from ON everwas.writes (scope, branch, source, said_at)
    WHERE basis IS NOT NULL;
CREATE INDEX writes_by_slot ON everwas.writes (scope, branch, slot, said_at)
    WHERE slot IS NOT NULL;
CREATE INDEX writes_by_old_slot ON everwas.writes (scope, branch, old_slot, said_at)
    WHERE old_slot IS NOT NULL;
CREATE INDEX writes_that_link ON everwas.writes (scope, branch, slot, old)
    WHERE slot IS NOT NULL AND old_slot IS NOT NULL;

CREATE TABLE everwas.events (
    scope   integer NOT NULL,
    branch  integer NOT NULL,
    seq     bigint NOT NULL,
    n       integer NOT NULL,
    write   integer,  -- NULL where a revert, not a write, is the cause.
    kind    everwas.kind NOT NULL,
    cause   everwas.cause NOT NULL,
    ending  everwas.ending,
    slot    uuid NOT NULL,
    fact    uuid NOT NULL,
    by      uuid,
    spans   tstzmultirange NOT NULL,
    wording bytea,
    PRIMARY KEY (scope, branch, seq, n)
);
CREATE INDEX events_by_fact ON everwas.events (scope, branch, fact, seq, write NULLS FIRST, n)
    WHERE fact IS NOT NULL;


-- Content ----------------------------------------------------------------------------------------

-- `digest` is HMAC-SHA-256 of `body` under `salt`. The log holds only the digest, so once a row is
-- gone nothing confirms a guess at it. Bodies are text because jsonb would not keep their bytes.

CREATE TABLE everwas.claims (
    scope         integer NOT NULL,
    fact          uuid NOT NULL,
    slot          uuid NOT NULL,
    -- Truncated SHA-256, so that a claim of any length can be looked up.
    subject_key   uuid NOT NULL,
    predicate_key uuid NOT NULL,
    value_key     uuid NOT NULL,
    digest        bytea NOT NULL,
    salt          bytea NOT NULL,
    body          text NOT NULL,
    PRIMARY KEY (scope, fact)
);
CREATE INDEX claims_by_keys ON everwas.claims (scope, subject_key, predicate_key, value_key)
    WHERE subject_key IS NOT NULL;

-- Within one database the scope's lock gives each claim and slot one id. A pull can bring in a
-- second, for something that another database came to on its own, and that is noted here.
CREATE TABLE everwas.twins (
    scope         integer NOT NULL,
    subject_key   uuid NOT NULL,
    predicate_key uuid NOT NULL,
    slots         uuid[] NOT NULL,
    PRIMARY KEY (scope, subject_key, predicate_key)
);

CREATE TABLE everwas.contents (
    scope  integer NOT NULL,
    digest bytea NOT NULL,
    salt   bytea NOT NULL,
    body   text NOT NULL,
    PRIMARY KEY (scope, digest)
);

CREATE TABLE everwas.requests (
    scope       integer NOT NULL,
    branch      integer NOT NULL,
    key         text COLLATE "C" NOT NULL,
    seq         bigint NOT NULL,
    fingerprint bytea,  -- An erasure clears it, since it would confirm a guess.
    PRIMARY KEY (scope, branch, key)
);

-- What the commits list in `erases`, in a form that can be looked up.
CREATE TABLE everwas.erased (
    scope integer NOT NULL,
    id    bytea NOT NULL,
    PRIMARY KEY (scope, id)
);


-- The tip: what a writer needs in order to decide, kept in the writer's own transaction -----------

-- A branch with ancestors has rows only for the slots that it has touched.

CREATE TABLE everwas.tip_slots (
    scope   integer NOT NULL,
    branch  integer NOT NULL,
    slot    uuid NOT NULL,
    said_at timestamptz NOT NULL,  -- A write said before this is a late arrival.
    PRIMARY KEY (scope, branch, slot)
);

CREATE TABLE everwas.tip_facts (
    scope     integer NOT NULL,
    branch    integer NOT NULL,
    fact      uuid NOT NULL,
    exclusive boolean NOT NULL,
    corrected boolean NOT NULL,
    ending    everwas.ending,
    wording   bytea,
    worded_at jsonb,  -- When each field of the wording was said.
    PRIMARY KEY (scope, branch, fact)
);

CREATE TABLE everwas.tip_periods (
    scope      integer NOT NULL,
    branch     integer NOT NULL,
    slot       uuid NOT NULL,
    fact       uuid NOT NULL,
    -- '-infinity' for a period. Any other row marks part of a period as a plan until that time.
    plan_until timestamptz NOT NULL,
    valid_from timestamptz NOT NULL,
    valid_to   timestamptz NOT NULL,
    PRIMARY KEY (scope, branch, fact, valid_to, plan_until)
);
CREATE INDEX tip_periods_by_slot ON everwas.tip_periods (scope, branch, slot, valid_to)
    WHERE slot IS NOT NULL;


-- Projections ------------------------------------------------------------------------------------

-- A projection's rows belong to a build. A replay fills a second one while the first serves.
-- A branch's builds hold only what its own commits add, and are read on top of its ancestors'.
CREATE TABLE everwas.builds (
    scope      integer NOT NULL,
    branch     integer NOT NULL,
    build      integer GENERATED ALWAYS AS IDENTITY,
    projection text NOT NULL,
    variant    text NOT NULL,  -- The version of its code, or its model.
    serving    boolean NOT NULL,
    replay     text,  -- Which replay asked for it, until it serves.
    checkpoint bigint NOT NULL DEFAULT 0,  -- A commit, or for vectors a document.
    items      bigint NOT NULL DEFAULT 0,
    dimensions integer,
    PRIMARY KEY (scope, build),
    UNIQUE (scope, branch, projection, variant, serving)
);

-- A row is here while a worker is at the job, with no `error`, and after it has failed.
CREATE TABLE everwas.jobs (
    scope      integer NOT NULL,
    projection text NOT NULL,
    attempts   integer NOT NULL,
    error      text,
    retry_at   timestamptz NOT NULL,
    PRIMARY KEY (scope, projection)
);

-- The source in commit `seq` is to be turned into facts, or has been.
CREATE TABLE everwas.extractions (
    scope    integer NOT NULL,
    branch   integer NOT NULL,
    seq      bigint NOT NULL,
    state    text NOT NULL CHECK (state IN ('pending', 'failed', 'cancelled', 'erased', 'done')),
    model    text,  -- NULL is that of whoever does the work.
    attempts integer NOT NULL DEFAULT 0,
    error    text,
    retry_at timestamptz NOT NULL,
    result   bigint,
    PRIMARY KEY (scope, branch, seq)
);
CREATE INDEX extractions_left ON everwas.extractions (scope, retry_at)
    WHERE state IN ('pending', 'failed');

CREATE TABLE everwas.mirrors (
    scope       integer PRIMARY KEY,
    target      text NOT NULL,
    checkpoint  bigint NOT NULL DEFAULT 0,  -- Counts the commits, branches and tags that it has.
    mirrored_at timestamptz,
    rest_until  timestamptz NOT NULL DEFAULT '-infinity'
);

-- A fact's wording and ending from commit `seq` until its next row.
CREATE TABLE everwas.state_facts (
    scope   integer NOT NULL,
    build   integer NOT NULL,
    fact    uuid NOT NULL,
    seq     bigint NOT NULL,
    ending  everwas.ending,
    wording bytea,
    PRIMARY KEY (scope, build, fact, seq)
);

-- One rectangle on the two clocks: valid over [valid_from, valid_to), believed over
-- [known_from, known_to). While it is still believed, `known_to` is the largest bigint.
CREATE TABLE everwas.state_periods (
    scope      integer NOT NULL,
    build      integer NOT NULL,
    slot       uuid NOT NULL,
    fact       uuid NOT NULL,
    known_from bigint NOT NULL,
    known_to   bigint NOT NULL,
    valid_from timestamptz NOT NULL,
    valid_to   timestamptz NOT NULL,
    PRIMARY KEY (scope, build, fact, known_to, valid_to)
);
CREATE INDEX state_periods_by_slot ON everwas.state_periods (scope, build, slot, known_to, valid_to)
    WHERE slot IS NOT NULL;

-- One wording of one fact, with what the ranking needs to know of it.
CREATE TABLE everwas.documents (
    scope        integer NOT NULL,
    build        integer NOT NULL,
    doc          integer NOT NULL,
    seq          bigint NOT NULL,
    total_length bigint NOT NULL,  -- Of all up to this one, for BM25 as of any commit.
    length       integer NOT NULL,
    fact         uuid NOT NULL,
    wording      bytea,
    subject      text,
    type         text,
    confidence   float8,
    conversation text,
    asks         boolean NOT NULL,
    erased       boolean NOT NULL,  -- It is blank, and stays so that the others keep their numbers.
    PRIMARY KEY (scope, build, doc)
);
CREATE INDEX documents_by_fact ON everwas.documents (scope, build, fact, seq)
    WHERE fact IS NOT NULL;
CREATE INDEX documents_by_seq ON everwas.documents (scope, build, seq, doc)
    WHERE seq IS NOT NULL;

CREATE TABLE everwas.postings (
    scope  integer NOT NULL,
    build  integer NOT NULL,
    doc    integer NOT NULL,
    count  integer NOT NULL,
    length integer NOT NULL,
    term   text COLLATE "C" NOT NULL,
    PRIMARY KEY (scope, build, term, doc) INCLUDE (count, length)
);

CREATE TABLE everwas.confirmations (
    scope   integer NOT NULL,
    build   integer NOT NULL,
    fact    uuid NOT NULL,
    source  uuid NOT NULL,
    seq     bigint NOT NULL,
    write   integer NOT NULL,
    said_at timestamptz NOT NULL,
    PRIMARY KEY (scope, build, fact, seq, write)
);

-- Vectors of any size, each of length 1. A large build gets a partial HNSW index of its own.
CREATE TABLE everwas.vectors (
    scope     integer NOT NULL,
    build     integer NOT NULL,
    doc       integer NOT NULL,
    embedding vector NOT NULL,
    PRIMARY KEY (scope, build, doc)
);
ALTER TABLE everwas.vectors ALTER embedding SET STORAGE MAIN;

-- ANALYZE would keep samples of these, where no erasure reaches them.
ALTER TABLE everwas.claims
    ALTER body SET STATISTICS 0, ALTER salt SET STATISTICS 0, ALTER subject_key SET STATISTICS 0,
    ALTER predicate_key SET STATISTICS 0, ALTER value_key SET STATISTICS 0;
ALTER TABLE everwas.contents ALTER body SET STATISTICS 0, ALTER salt SET STATISTICS 0;
ALTER TABLE everwas.requests ALTER key SET STATISTICS 0, ALTER fingerprint SET STATISTICS 0;
ALTER TABLE everwas.scopes ALTER vocabulary SET STATISTICS 0;
ALTER TABLE everwas.documents
    ALTER subject SET STATISTICS 0, ALTER type SET STATISTICS 0,
    ALTER conversation SET STATISTICS 0;
ALTER TABLE everwas.postings ALTER term SET STATISTICS 0;
ALTER TABLE everwas.confirmations ALTER source SET STATISTICS 0;
ALTER TABLE everwas.vectors ALTER embedding SET STATISTICS 0;
