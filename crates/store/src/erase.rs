//! Deleting a sweep: all of its text that no other sweep needs, and then every trace of that in the files.
//!
//! Its calls stay, without their replies, so that what it spent is still accounted for.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use memsweep_domain::Key;
use memsweep_domain::plan::Plan;

use crate::revisions::CELL_JOBS;
use crate::sql::json;
use crate::{Error, Ledger, Result};

const ERASE: &str = include_str!("../sql/erase.sql");
/// How long readers are given to finish. Nothing is written meanwhile.
const READER_TIMEOUT: Duration = Duration::from_secs(10);

impl Ledger {
    /// The other sweeps that have some of this one's data.
    pub fn sharing_data_with(&self, sweep: &str) -> Result<BTreeSet<String>> {
        let (own, others): (Vec<_>, Vec<_>) =
            self.all_revisions()?.into_iter().map(|it| it.plan).partition(|it| it.name == sweep);
        let own: HashSet<_> = own.iter().flat_map(Plan::blobs).collect();
        let sharing = others.into_iter().filter(|plan| plan.blobs().any(|it| own.contains(&it)));
        Ok(sharing.map(|plan| plan.name).collect())
    }

    /// Deletes the rows of a sweep that is not running. Their bytes remain until [`Self::compact`].
    pub fn erase(&self, sweep: &str) -> Result<()> {
        self.atomically(|| {
            self.execute("CREATE TEMP TABLE erased AS SELECT id, name FROM sweeps WHERE name = ?", [sweep])?;
            self.connection.execute_batch(&format!(
                "CREATE TEMP TABLE needed (job BLOB PRIMARY KEY, revision INTEGER) WITHOUT ROWID;
                 INSERT INTO needed SELECT job, min(revision) FROM ({CELL_JOBS})
                     WHERE revision IN (SELECT id FROM revisions WHERE sweep NOT IN (SELECT id FROM erased))
                     GROUP BY job;
                 {ERASE}"
            ))?;
            let named = self.named_blobs()?;
            let blobs = self.blob_sizes()?.into_iter().map(|(hash, _)| hash);
            self.delete_blobs(blobs.filter(|hash| !named.contains(hash)))
        })
    }

    /// Between transactions, writes the file anew and empties the log. Nothing less removes the
    /// copies of a row that SQLite leaves in the unused parts of its pages.
    pub fn compact(&self) -> Result<()> {
        // The store is as it was, so this is no reason for its writer to stop.
        let unfinished = |cause: &str| {
            Error::Unfinished(format!("deleted text may still be in the store's files: {cause}"))
        };
        if let Err(error) = self.connection.execute_batch("VACUUM") {
            self.empty_log(Duration::ZERO)?;
            let needs = "the store's disk and TMPDIR each need as much room as the store takes";
            return Err(unfinished(&format!("{error}; {needs}")));
        }
        if !self.empty_log(READER_TIMEOUT)? {
            return Err(unfinished("a report, an export or a backup is still reading it"));
        }
        Ok(())
    }

    /// The blobs that a plan, a result or a journal names.
    pub(crate) fn named_blobs(&self) -> Result<HashSet<Key>> {
        let sql = "SELECT entry -> '$.checkpoint.snapshot' AS snapshot FROM journal WHERE snapshot IS NOT NULL";
        let mut named: HashSet<_> = self.all(sql, [], |row| json(row, 0))?.into_iter().collect();
        named.extend(self.all_revisions()?.iter().flat_map(|revision| revision.plan.blobs()));
        named.extend(self.results_with_blobs()?.iter().filter_map(|(_, output)| output.blob()));
        Ok(named)
    }
}
