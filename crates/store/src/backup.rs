//! A copy of a live store, made safe to carry on from.

use std::path::{Path, PathBuf};

use memsweep_domain::BadInput;
use rusqlite::Connection;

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

impl Ledger {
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
