//! Running sums over the calls, which triggers keep, so that a budget is checked without reading them.

use memsweep_domain::money::Usd;

use crate::{Ledger, Result};

/// The rows of `totals`, from the calls themselves. `total` cannot overflow, as `sum` can.
pub(crate) const SUMS: &str = "
    SELECT sweep, sum(state = 'served') AS calls,
        sum(state = 'served' AND (charge IS NULL OR input_tokens IS NULL)) AS unpriced_calls,
        CAST(min(total(iif(input_tokens IS NULL, 0, charge)), 9e18) AS INTEGER) AS paid,
        CAST(min(total(charge), 9e18) AS INTEGER) AS charged
    FROM calls WHERE id NOT IN (SELECT call FROM reused_calls)";

pub(crate) const MONTHLY_SUMS: &str = "
    SELECT coalesce(owner, '') AS owner, strftime('%Y-%m', opened_at, 'unixepoch') AS month,
        CAST(min(total(charge), 9e18) AS INTEGER) AS charged
    FROM calls WHERE operators_price GROUP BY 1, 2";

/// What a sweep has spent, over all its revisions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    pub calls: u64,
    /// Served calls with no price or no usage.
    pub unpriced_calls: u64,
    pub paid: Usd,
    /// What counts against its budget: what was paid, and the most that the rest can cost.
    pub charged: Usd,
}

impl Totals {
    /// Reads the columns of `totals` from this one on. A sweep with no call has nulls.
    pub(crate) fn read(row: &rusqlite::Row<'_>, first: usize) -> rusqlite::Result<Self> {
        let sum = |offset| row.get::<_, Option<u64>>(first + offset).map(Option::unwrap_or_default);
        let (paid, charged) = (Usd(sum(2)?), Usd(sum(3)?));
        Ok(Self { calls: sum(0)?, unpriced_calls: sum(1)?, paid, charged })
    }
}

impl Ledger {
    pub fn totals(&self, sweep: &str) -> Result<Totals> {
        let sql = "SELECT calls, unpriced_calls, paid, charged FROM totals
                   WHERE sweep = (SELECT id FROM sweeps WHERE name = ?)";
        Ok(self.first(sql, [sweep], |row| Totals::read(row, 0))?.unwrap_or_default())
    }

    /// What is charged for the calls at the operator's prices: one owner's or everyone's, in this
    /// month of UTC or over all time.
    pub fn charged_at_operators_prices(
        &self,
        owner: Option<&str>,
        this_month: bool,
    ) -> Result<Usd> {
        let sql = "SELECT charged FROM monthly_totals
                   WHERE (?1 IS NULL OR owner = ?1) AND (NOT ?2 OR month = strftime('%Y-%m'))";
        Ok(self.all(sql, (owner, this_month), |row| row.get(0).map(Usd))?.into_iter().sum())
    }

    /// The owners of those calls. An unknown one is empty.
    pub fn charged_owners(&self) -> Result<Vec<String>> {
        self.all("SELECT DISTINCT owner FROM monthly_totals", [], |row| row.get(0))
    }

    /// For a sweep whose calls were copied in, and not made.
    pub(crate) fn recount(&self, sweep: u64) -> Result<()> {
        self.execute("DELETE FROM totals WHERE sweep = ?", [sweep])?;
        let sql = format!("INSERT INTO totals {SUMS} AND sweep = ? GROUP BY sweep");
        self.execute(&sql, [sweep]).map(drop)
    }

    pub(crate) fn recount_all(&self) -> Result<()> {
        Ok(self.connection.execute_batch(&format!(
            "DELETE FROM totals; INSERT INTO totals {SUMS} GROUP BY sweep;
             DELETE FROM monthly_totals; INSERT INTO monthly_totals {MONTHLY_SUMS}"
        ))?)
    }
}
