//! The ledger's format: making its tables, and upgrading or reading those of an earlier release.

use rusqlite::Connection;

use crate::totals::{MONTHLY_SUMS, SUMS};
use crate::{Ledger, Result};

/// "mswp", which tells a ledger from any other SQLite file.
pub(crate) const APPLICATION_ID: i64 = 0x6d73_7770;
/// A change to the schema raises this, and needs an upgrade from each released version.
pub(crate) const VERSION: usize = 3;
pub(crate) const FIRST_VERSION: usize = 2;

const SCHEMA: &str = include_str!("../sql/schema.sql");
const SUMMARIES: &str = include_str!("../sql/summaries.sql");
const UPGRADE_2: &str = include_str!("../sql/upgrade_2.sql");
const READ_2: &str = include_str!("../sql/read_2.sql");

/// Leaves a transaction open.
pub(crate) fn create_tables(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch(&format!(
        "PRAGMA auto_vacuum = INCREMENTAL; BEGIN; {SCHEMA}; {SUMMARIES};
         PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}"
    ))?)
}

impl Ledger {
    pub(crate) fn upgrade(&self) -> Result<()> {
        if !self.is_of_first_version()? {
            return Ok(());
        }
        self.atomically(|| {
            let upgrade = format!("{UPGRADE_2}; {SUMMARIES}; PRAGMA user_version = {VERSION}");
            self.connection.execute_batch(&upgrade)?;
            self.recount_all()
        })
    }

    /// A reader changes nothing, since the store may be read-only, or in use by an older memsweep.
    pub(crate) fn read_as_upgraded(&self) -> Result<()> {
        if self.is_of_first_version()? {
            self.connection.execute_batch(&format!(
                "{READ_2}; CREATE TEMP VIEW totals AS {SUMS} GROUP BY sweep;
                 CREATE TEMP VIEW monthly_totals AS {MONTHLY_SUMS}"
            ))?;
        }
        Ok(())
    }

    fn is_of_first_version(&self) -> Result<bool> {
        Ok(self.first("PRAGMA user_version", [], |row| row.get(0))? == Some(FIRST_VERSION))
    }
}
