-- Keys and hashes are 32 bytes. Money is in pico-dollars. Documents are JSON.

CREATE TABLE sweeps (
    id         INTEGER PRIMARY KEY,
    -- A deleted sweep keeps its row for its calls, as NAME@ID, which frees the name.
    name       TEXT NOT NULL UNIQUE,
    -- Null if it is not known.
    owner      TEXT,
    tags       TEXT NOT NULL DEFAULT '[]',
    priority   INTEGER NOT NULL DEFAULT 0,
    deleted_at INTEGER,
    -- A deleted sweep's highest revision id. None is given out twice, since a client may still follow it.
    last_revision INTEGER
) STRICT;

CREATE TABLE revisions (
    id           INTEGER PRIMARY KEY,
    sweep        INTEGER NOT NULL REFERENCES sweeps,
    number       INTEGER NOT NULL,
    plan         TEXT NOT NULL,
    -- The version of memsweep that last ran it.
    version      TEXT NOT NULL,
    running      INTEGER NOT NULL,
    -- What `totals.charged` may reach in its latest run, if that has a budget of its own.
    run_cap      INTEGER,
    submitted_at INTEGER NOT NULL DEFAULT (unixepoch()),
    last_run_at  INTEGER NOT NULL DEFAULT (unixepoch()),
    UNIQUE (sweep, number)
) STRICT;

-- Which jobs make up each row of a revision's export. Reports follow these and work out no key,
-- so a revision stays readable after a stage's version has gone up.
CREATE TABLE cells (
    revision  INTEGER NOT NULL REFERENCES revisions,
    benchmark INTEGER NOT NULL,
    history   INTEGER NOT NULL,
    system    INTEGER NOT NULL,
    question  INTEGER NOT NULL,
    -- -1 if the sweep stops before answering.
    reader    INTEGER NOT NULL,
    repeat    INTEGER NOT NULL,
    -- Keys, end to end: inject, search, answer, then each judge. Empty if not applicable.
    jobs      BLOB NOT NULL,
    PRIMARY KEY (revision, benchmark, history, system, question, reader, repeat)
) STRICT, WITHOUT ROWID;

-- The latest `--fresh` of each system of a sweep.
CREATE TABLE fresh (
    sweep  TEXT NOT NULL,
    system TEXT NOT NULL,
    mark   BLOB NOT NULL,
    PRIMARY KEY (sweep, system)
) STRICT, WITHOUT ROWID;

-- The current build of each memory, written before anything is injected.
CREATE TABLE builds (
    memory BLOB PRIMARY KEY,
    build  BLOB NOT NULL
) STRICT, WITHOUT ROWID;

-- The inject jobs whose memories have vanished or been cleaned away. The results that came from them
-- stand, and a search that is yet to be made needs a new build.
CREATE TABLE gone (
    job BLOB PRIMARY KEY
) STRICT, WITHOUT ROWID;

-- How far each unfinished build at a service has got.
CREATE TABLE journal (
    job    BLOB NOT NULL,
    lease  INTEGER NOT NULL,
    number INTEGER NOT NULL,
    entry  TEXT NOT NULL,
    PRIMARY KEY (job, lease, number)
) STRICT, WITHOUT ROWID;

-- Every namespace that this store has made at a service and not deleted. Of a job's, all but the
-- last were abandoned.
CREATE TABLE namespaces (
    id        INTEGER PRIMARY KEY,
    name      TEXT NOT NULL UNIQUE,
    job       BLOB NOT NULL,
    sweep     TEXT NOT NULL,
    system    TEXT NOT NULL,
    provider  TEXT NOT NULL,
    handle    TEXT,
    abandoned INTEGER NOT NULL DEFAULT false
) STRICT;

CREATE INDEX namespaces_of_jobs ON namespaces (job);

CREATE TABLE results (
    job      BLOB NOT NULL UNIQUE,
    output   TEXT NOT NULL,
    -- The revision that ran it.
    revision INTEGER NOT NULL REFERENCES revisions,
    -- What a system, or a built-in reader or judge, took apart from its calls.
    seconds  REAL NOT NULL
) STRICT;

CREATE TABLE failures (
    revision INTEGER NOT NULL REFERENCES revisions,
    job      BLOB NOT NULL,
    stage    TEXT NOT NULL,
    failure  TEXT NOT NULL,
    -- The part of the output that did come: some of a judge's votes.
    partial  TEXT,
    UNIQUE (revision, job)
) STRICT;

CREATE TABLE leases (
    -- The fencing token. AUTOINCREMENT never gives one out twice.
    token    INTEGER PRIMARY KEY AUTOINCREMENT,
    revision INTEGER NOT NULL REFERENCES revisions,
    job      BLOB NOT NULL,
    worker   TEXT NOT NULL
) STRICT;

CREATE TABLE calls (
    id               INTEGER PRIMARY KEY,
    sweep            INTEGER NOT NULL REFERENCES sweeps,
    job              BLOB NOT NULL,
    lease            INTEGER NOT NULL,
    -- The worker's own number for the call, so that asking twice opens it once.
    nonce            INTEGER NOT NULL,
    key              BLOB NOT NULL,
    -- Empty if it came from a bundle.
    account          TEXT NOT NULL,
    model            TEXT NOT NULL,
    prompt_bytes     INTEGER NOT NULL,
    price            TEXT,
    operators_price  INTEGER NOT NULL,
    opened_at        REAL NOT NULL DEFAULT (unixepoch('subsec')),
    -- open: granted. served: billed. unbilled: refused, or never sent. lost: it may have been billed.
    state            TEXT NOT NULL CHECK (state IN ('open', 'served', 'unbilled', 'lost')),
    -- The cost once usage is known, and until then the most that it can be. Null with no price.
    charge           INTEGER,
    input_tokens     INTEGER,
    cached_tokens    INTEGER,
    written_tokens   INTEGER,
    output_tokens    INTEGER,
    reasoning_tokens INTEGER,
    served_by        TEXT,
    host             TEXT,
    -- At the provider, and before that on limits.
    seconds          REAL,
    waited           REAL,
    -- Those that the sweep had when the call was made.
    owner            TEXT,
    tags             TEXT NOT NULL DEFAULT '[]',
    request_id       TEXT,
    -- When the operator gave it a cost from an invoice. Its tokens are then 0.
    settled_at       INTEGER,
    -- Null if the reply was of no use, or has been deleted.
    reply            BLOB
) STRICT;

CREATE INDEX kept_replies ON calls (key) WHERE reply IS NOT NULL;
CREATE INDEX open_calls ON calls (lease) WHERE state = 'open';

-- The calls that each job made, and those whose kept replies it was given.
CREATE TABLE uses (
    job  BLOB NOT NULL,
    call INTEGER NOT NULL REFERENCES calls,
    PRIMARY KEY (job, call)
) STRICT, WITHOUT ROWID;

-- Sums over the calls that were served and metered, for estimates.
CREATE TABLE measures (
    lane             TEXT NOT NULL,
    benchmark        TEXT NOT NULL,
    stage            TEXT NOT NULL,
    -- With its reasoning effort, if it sets one.
    system           TEXT NOT NULL,
    calls            INTEGER NOT NULL,
    prompt_bytes     INTEGER NOT NULL,
    input_tokens     INTEGER NOT NULL,
    output_tokens    INTEGER NOT NULL,
    reasoning_tokens INTEGER NOT NULL,
    seconds          REAL NOT NULL,
    -- For a service: the steps of builds that it has indexed, and how long that was waited for.
    steps            INTEGER NOT NULL,
    indexing_seconds REAL NOT NULL,
    -- The limits that the latest reply stated.
    advertised       TEXT NOT NULL,
    PRIMARY KEY (lane, benchmark, stage, system)
) STRICT, WITHOUT ROWID;

-- A blob is one zstd frame, in parts, named by the hash of its content.
CREATE TABLE blobs (
    hash  BLOB NOT NULL,
    part  INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    UNIQUE (hash, part)
) STRICT;

-- The sweeps that came from bundles. They are never run, and their replies are served to no job.
CREATE TABLE seeds (
    sweep  INTEGER PRIMARY KEY REFERENCES sweeps,
    digest BLOB NOT NULL
) STRICT;

-- The calls and results that those sweeps, where they ran, had from other sweeps or revisions.
CREATE TABLE reused_calls (
    call INTEGER PRIMARY KEY REFERENCES calls
) STRICT;

CREATE TABLE reused_results (
    job BLOB PRIMARY KEY
) STRICT, WITHOUT ROWID;
