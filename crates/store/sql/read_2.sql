-- Has a store of format 2 read as it would after its upgrade. A temporary view hides the table of its name.

CREATE TEMP VIEW sweeps AS
    SELECT id, name, NULL AS owner, '[]' AS tags, 0 AS priority, NULL AS deleted_at, NULL AS last_revision
    FROM main.sweeps;

CREATE TEMP VIEW calls AS
    SELECT *, NULL AS owner, '[]' AS tags, NULL AS request_id, NULL AS settled_at FROM main.calls;

CREATE TEMP VIEW progress AS
    SELECT NULL AS revision, NULL AS document, NULL AS updated_at WHERE false;

CREATE TEMP VIEW annotations AS
    SELECT NULL AS revision, NULL AS note, NULL AS git_commit WHERE false;

CREATE TEMP VIEW logs AS
    SELECT NULL AS job, NULL AS text WHERE false;

CREATE TEMP VIEW batched_calls AS
    SELECT NULL AS call, NULL AS key, NULL AS batch, NULL AS resumed WHERE false;
