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
