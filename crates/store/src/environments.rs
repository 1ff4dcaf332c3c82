//! The environments that each bridged system has run in: what its jobs were seen to use.
//!
//! They are rows of `journal` under the system's key and lease 0, which no job has, one for each number.

use std::collections::BTreeMap;

use memsweep_domain::Key;
use memsweep_domain::bridge::Dependencies;

use crate::sql::{Json, json};
use crate::{Ledger, Result};

impl Ledger {
    /// A system's environments, by their numbers.
    pub fn environments(&self, system: Key) -> Result<BTreeMap<u32, Dependencies>> {
        let sql = "SELECT number, entry FROM journal WHERE job = ?";
        let rows = self.all(sql, [system.0], |row| Ok((row.get(0)?, json(row, 1)?)))?;
        Ok(rows.into_iter().collect())
    }

    pub fn put_environment(&self, system: Key, number: u32, used: &Dependencies) -> Result<()> {
        let sql = "REPLACE INTO journal VALUES (?, 0, ?, ?)";
        self.execute(sql, (system.0, number, Json(used))).map(drop)
    }
}
