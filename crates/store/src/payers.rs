//! Paying for calls that belong to no sweep, as those that generate data do.

use crate::{Ledger, Result};

impl Ledger {
    /// Makes a name one that calls can be booked under. It has no revision, so it belongs in a
    /// store that holds no sweeps.
    pub fn add_payer(&self, name: &str) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO sweeps (name) VALUES (?)", [name]).map(drop)
    }
}
