//! What bridged systems printed.

use memsweep_domain::Key;

use crate::{Ledger, Result};

impl Ledger {
    /// Replaces the log of any earlier attempt at the job.
    pub fn put_log(&self, job: Key, text: &str) -> Result<()> {
        if text.is_empty() {
            return self.execute("DELETE FROM logs WHERE job = ?", [job.0]).map(drop);
        }
        self.execute("REPLACE INTO logs VALUES (?, ?)", (job.0, text)).map(drop)
    }

    pub fn log(&self, job: Key) -> Result<Option<String>> {
        self.first("SELECT text FROM logs WHERE job = ?", [job.0], |row| row.get(0))
    }
}
