//! The calls that were or may have been billed, over all sweeps, and settling those of unknown cost.

use memsweep_domain::money::{Usage, Usd};
use memsweep_domain::{BadInput, input};
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use crate::spending::usage;
use crate::sql::{Json, json};
use crate::{Ledger, Result};

/// What an owner who is not known is called.
pub const UNKNOWN_OWNER: &str = "unknown";

/// A call that was not refused, and has no reported usage. One that was settled can be settled again.
const CAN_BE_SETTLED: &str =
    "state IN ('lost', 'served') AND (input_tokens IS NULL OR settled_at IS NOT NULL)";

/// Chooses calls. Names match in any letter case, and the default takes all.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CallFilter {
    /// In seconds since 1970.
    pub since: Option<i64>,
    pub before: Option<i64>,
    pub sweep: Option<String>,
    pub owner: Option<String>,
    pub tag: Option<String>,
    pub provider: Option<String>,
    /// If there are any, only the calls with these numbers.
    pub calls: Vec<u64>,
    /// Only those that have ended and still hold money, since their cost is not known.
    pub held: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BilledCall {
    pub number: u64,
    /// RFC 3339, in UTC.
    pub time: String,
    pub sweep: String,
    pub owner: Option<String>,
    pub tags: Vec<String>,
    pub account: String,
    /// As `provider/model`.
    pub model: String,
    pub served_by: Option<String>,
    pub request_id: Option<String>,
    /// `open`, `served` or `lost`.
    pub state: String,
    pub is_settled: bool,
    /// `None` if no reply gave it.
    pub usage: Option<Usage>,
    /// `None` if it is not known.
    pub cost: Option<Usd>,
    /// With no known cost, the most that it can be. `None` too if it has no price.
    pub held: Option<Usd>,
}

impl Ledger {
    /// Visits the calls that this store's sweeps made, oldest first. Those of bundles were paid elsewhere.
    pub fn each_billed_call(
        &self,
        filter: &CallFilter,
        mut visit: impl FnMut(BilledCall) -> Result<()>,
    ) -> Result<()> {
        let CallFilter { since, before, sweep, owner, tag, provider, calls, held } = filter;
        let names = [self.sweeps()?, self.deleted_sweeps()?].concat();
        let sweep = sweep.as_deref().map(|it| input::pick("sweep", it, &names, String::as_str));
        let sql = format!(
            "SELECT calls.id, strftime('%Y-%m-%dT%H:%M:%fZ', opened_at, 'unixepoch'),
                 substr(name, 1, instr(name || '@', '@') - 1) AS called, calls.owner, calls.tags, account, model,
                 served_by, request_id, state, settled_at IS NOT NULL, charge,
                 input_tokens, cached_tokens, written_tokens, output_tokens, reasoning_tokens
             FROM calls JOIN sweeps ON sweeps.id = sweep
             WHERE state != 'unbilled' AND account != '' AND calls.id NOT IN (SELECT call FROM reused_calls)
                 AND (?1 IS NULL OR opened_at >= ?1) AND (?2 IS NULL OR opened_at < ?2)
                 AND (?3 IS NULL OR called = ?3)
                 AND (?4 IS NULL OR coalesce(calls.owner, '{UNKNOWN_OWNER}') = ?4)
                 AND (?5 IS NULL OR ?5 IN (SELECT value FROM json_each(calls.tags)))
                 AND (?6 IS NULL OR instr(model, ?6 || '/') = 1)
                 AND (?7 = '[]' OR calls.id IN (SELECT value FROM json_each(?7)))
                 AND (NOT ?8 OR {CAN_BE_SETTLED} AND settled_at IS NULL AND charge > 0)
             ORDER BY calls.id"
        );
        let mut statement = self.connection.prepare(&sql)?;
        let sweep = sweep.transpose()?;
        let [owner, tag, provider] =
            [owner, tag, provider].map(|it| Some(it.as_ref()?.trim().to_lowercase()));
        let mut rows = statement.query(params![
            since,
            before,
            sweep,
            owner,
            tag,
            provider,
            Json(calls),
            held
        ])?;
        while let Some(row) = rows.next()? {
            visit(billed_call(row)?)?;
        }
        Ok(())
    }

    /// Books what some calls of unknown cost were billed together, each in proportion to its charge.
    pub fn settle(&self, calls: &[u64], billed: Usd) -> Result<()> {
        let sql = format!(
            "SELECT max(coalesce(charge, 0), 1) FROM calls WHERE id = ? AND {CAN_BE_SETTLED}"
        );
        let weight = |call: &u64| -> Result<u128> {
            let cause =
                format!("call {call} is still open, or its provider has reported its usage");
            let weight: Option<u64> = self.first(&sql, [call], |row| row.get(0))?;
            Ok(weight.ok_or(BadInput::new(cause))?.into())
        };
        let weights: Vec<_> = calls.iter().map(weight).collect::<Result<_>>()?;
        let (mut amount_left, mut weight_left) =
            (u128::from(billed.0), weights.iter().sum::<u128>());
        for (call, weight) in calls.iter().zip(weights) {
            let share = amount_left * weight / weight_left;
            (amount_left, weight_left) = (amount_left - share, weight_left - weight);
            let share = u64::try_from(share).unwrap_or(billed.0);
            self.move_run_cap(*call, Usd(share))?;
            // A usage, even of nothing, marks a charge as known.
            self.execute(
                "UPDATE calls SET charge = ?, settled_at = unixepoch(), input_tokens = 0, cached_tokens = 0,
                     written_tokens = 0, output_tokens = 0, reasoning_tokens = 0 WHERE id = ?",
                (share, call),
            )?;
        }
        Ok(())
    }
}

fn billed_call(row: &Row<'_>) -> rusqlite::Result<BilledCall> {
    let (is_settled, usage) = (row.get::<_, bool>(10)?, usage(row, 12)?);
    let charge = row.get::<_, Option<u64>>(11)?.map(Usd);
    Ok(BilledCall {
        number: row.get(0)?,
        time: row.get(1)?,
        sweep: row.get(2)?,
        owner: row.get(3)?,
        tags: json(row, 4)?,
        account: row.get(5)?,
        model: row.get(6)?,
        served_by: row.get(7)?,
        request_id: row.get(8)?,
        state: row.get(9)?,
        is_settled,
        usage: usage.filter(|_| !is_settled),
        cost: charge.filter(|_| usage.is_some()),
        held: charge.filter(|_| usage.is_none()),
    })
}
