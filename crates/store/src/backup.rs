//! A copy of a live store, or of one sweep in it, made safe to carry on from.

use std::path::{Path, PathBuf};

use memsweep_domain::{BadInput, Key};
use rusqlite::Connection;

use crate::revisions::CELL_JOBS;
use crate::{Ledger, Result};

/// Detaches a copy from the running original: drops its leases, and restarts its unfinished
/// builds, whose namespaces the original still writes to.
const DETACH_COPY: &str = "
    BEGIN;
    DELETE FROM leases;
    UPDATE calls SET state = 'lost' WHERE state = 'open';
    INSERT OR IGNORE INTO gone
        SELECT substr(jobs, 1, 32) FROM cells WHERE length(jobs) > 0 EXCEPT SELECT job FROM results;
    DELETE FROM journal WHERE lease != 0;
    COMMIT";

/// The rows that belong to the sweep in `own`, whose revisions, jobs and other keys are in `own_*`.
const OWN_ROWS: [(&str, &str); 16] = [
    ("sweeps", "id IN (SELECT id FROM own)"),
    ("seeds", "sweep IN (SELECT id FROM own)"),
    ("fresh", "sweep IN (SELECT name FROM own)"),
    ("revisions", "id IN own_revisions"),
    ("progress", "revision IN own_revisions"),
    ("annotations", "revision IN own_revisions"),
    ("logs", "job IN own_jobs"),
    ("cells", "revision IN own_revisions"),
    ("failures", "revision IN own_revisions"),
    ("builds", "memory IN own_keys"),
    ("journal", "job IN own_keys"),
    ("gone", "job IN own_jobs"),
    ("namespaces", "job IN own_jobs"),
    ("results", "job IN own_jobs"),
    (
        "calls",
        "sweep IN (SELECT id FROM own) OR id IN (SELECT call FROM uses WHERE job IN own_jobs)",
    ),
    ("uses", "job IN own_jobs"),
];

/// Keeps what the only sweep had from others as reused, and forgets whose it was.
const FORGET_OTHERS: &str = "
    INSERT OR IGNORE INTO reused_results SELECT job FROM results WHERE revision NOT IN (SELECT id FROM revisions);
    UPDATE results SET revision = (SELECT min(id) FROM revisions) WHERE revision NOT IN (SELECT id FROM revisions);
    DELETE FROM reused_calls WHERE call NOT IN (SELECT id FROM calls);
    INSERT OR IGNORE INTO reused_calls SELECT id FROM calls WHERE sweep != (SELECT id FROM sweeps);
    UPDATE calls SET sweep = (SELECT id FROM sweeps), owner = NULL, tags = '[]', request_id = NULL, operators_price = false
        WHERE id IN reused_calls;
    UPDATE namespaces SET sweep = (SELECT name FROM sweeps)";

impl Ledger {
    /// A scratch ledger with one sweep, and nothing else. `keys` has those of its memories and its
    /// bridged systems, by which their builds and environments are found.
    pub fn only(&self, sweep: &str, keys: impl IntoIterator<Item = Key>) -> Result<Self> {
        self.execute(
            "CREATE TEMP TABLE own AS SELECT id, name FROM sweeps WHERE name = ?",
            [sweep],
        )?;
        self.connection.execute_batch(&format!(
            "CREATE TEMP TABLE own_revisions AS SELECT id FROM revisions WHERE sweep IN (SELECT id FROM own);
             CREATE TEMP TABLE own_jobs AS SELECT DISTINCT job FROM ({CELL_JOBS}) WHERE revision IN own_revisions;
             CREATE TEMP TABLE own_keys (key BLOB);
             CREATE TEMP TABLE own_blobs (hash BLOB)"
        ))?;
        for key in keys {
            self.execute("INSERT INTO own_keys VALUES (?)", [key.0])?;
        }
        let part = Self::scratch()?;
        part.connection.execute_batch("PRAGMA defer_foreign_keys = true")?;
        let reused = [("reused_results", "job IN own_jobs"), ("reused_calls", "true")];
        for (table, condition) in OWN_ROWS.into_iter().chain(reused) {
            part.copy_rows(self, table, condition, |_, value| value)?;
        }
        part.connection.execute_batch(FORGET_OTHERS)?;
        part.recount_all()?;
        for blob in part.named_blobs()? {
            self.execute("INSERT INTO own_blobs VALUES (?)", [blob.0])?;
        }
        part.copy_rows(self, "blobs", "hash IN own_blobs", |_, value| value).map(|()| part)
    }

    /// Copies a store that is open for reading into an empty folder. Gives the copy's one file.
    pub fn copy(&self, folder: &Path) -> Result<PathBuf> {
        let file = Self::file(folder);
        let unusable = || BadInput::new("this path is not valid text").at(folder.display());
        self.commit()?;
        self.execute("VACUUM INTO ?", [file.to_str().ok_or_else(unusable)?])?;
        Connection::open(&file)?.execute_batch(DETACH_COPY)?;
        Ok(file)
    }
}
