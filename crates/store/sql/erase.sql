-- Erases the sweep in the temporary table `erased`, but for its blobs. `needed` has the jobs of all
-- other sweeps, each with the first revision that has it.

CREATE TEMP TABLE own_revisions AS SELECT id FROM revisions WHERE sweep IN (SELECT id FROM erased);

CREATE TEMP TABLE own_memories AS
    SELECT substr(jobs, 1, 32) AS job FROM cells WHERE revision IN own_revisions AND length(jobs) > 0
    EXCEPT SELECT job FROM needed;

-- The same data gets new memories if it is run again, and these namespaces are listed for deletion.
INSERT OR IGNORE INTO gone SELECT job FROM own_memories;
UPDATE namespaces SET sweep = (SELECT name FROM erased) WHERE job IN own_memories;

DELETE FROM results WHERE job NOT IN (SELECT job FROM needed);
DELETE FROM reused_results WHERE job NOT IN (SELECT job FROM needed);
INSERT OR IGNORE INTO reused_results SELECT job FROM results WHERE revision IN own_revisions;
UPDATE results SET revision = (SELECT revision FROM needed WHERE needed.job = results.job)
    WHERE revision IN own_revisions;

DELETE FROM leases WHERE revision IN own_revisions;
-- Lease 0 has bridged systems' environments, which are hashes.
DELETE FROM journal WHERE lease != 0 AND job NOT IN (SELECT job FROM needed UNION SELECT job FROM leases);

DELETE FROM failures WHERE revision IN own_revisions;
DELETE FROM cells WHERE revision IN own_revisions;
DELETE FROM logs WHERE job NOT IN (SELECT job FROM needed);
DELETE FROM annotations WHERE revision IN own_revisions;
DELETE FROM progress WHERE revision IN own_revisions;
DELETE FROM revisions WHERE id IN own_revisions;
DELETE FROM fresh WHERE sweep IN (SELECT name FROM erased);
UPDATE calls SET state = 'lost' WHERE state = 'open' AND sweep IN (SELECT id FROM erased);
UPDATE sweeps SET name = name || '@' || id, deleted_at = unixepoch(), last_revision = (SELECT max(id) FROM own_revisions)
    WHERE id IN (SELECT id FROM erased);

-- Of every deleted sweep, since this one may have been the last to need an earlier one's replies.
CREATE TEMP TABLE deleted_calls AS
    SELECT id FROM calls WHERE sweep IN (SELECT id FROM sweeps WHERE deleted_at IS NOT NULL);
DELETE FROM uses WHERE call IN deleted_calls AND job NOT IN (SELECT job FROM needed);
UPDATE calls SET reply = NULL
    WHERE id IN (SELECT id FROM deleted_calls EXCEPT SELECT call FROM uses) AND reply IS NOT NULL;

DROP TABLE erased;
DROP TABLE needed;
DROP TABLE own_revisions;
DROP TABLE own_memories;
DROP TABLE deleted_calls;
