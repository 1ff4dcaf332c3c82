//! What a sweep has paid, and the calls behind one job.

use memsweep_domain::Key;
use memsweep_domain::model::ModelName;
use memsweep_domain::money::{Price, Usage, Usd};
use rusqlite::Row;
use serde::{Deserialize, Serialize};

use crate::sql::{Json, key};
use crate::{Ledger, Result, RevisionId};

/// Whether the sweep that the first parameter names paid for a call.
pub(crate) const IS_OURS: &str = "(name = ?1 AND calls.id NOT IN (SELECT call FROM reused_calls))";

/// Reads a usage from five consecutive columns.
pub(crate) fn usage(row: &Row<'_>, first: usize) -> rusqlite::Result<Option<Usage>> {
    let Some(input_tokens) = row.get(first)? else { return Ok(None) };
    Ok(Some(Usage {
        input_tokens,
        cached_tokens: row.get(first + 1)?,
        cache_write_tokens: row.get(first + 2)?,
        output_tokens: row.get(first + 3)?,
        reasoning_tokens: row.get(first + 4)?,
        stated_cost: None,
        tier: None,
    }))
}

/// What is known to have been paid under a sweep's name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Dollars for the calls whose usage and price are both known.
    pub usd: f64,
    /// The most that priced calls of unknown usage or outcome can have cost on top.
    pub usd_unknown_max: f64,
    /// Served calls to models with no price. Their cost is unknown, not zero.
    pub unpriced_calls: u64,
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Served calls whose reply gave no usage. Their tokens are in neither sum.
    pub unmetered_calls: u64,
    /// Calls with no known outcome: in flight, timed out, or open at a crash. They may be billed.
    pub lost_calls: u64,
}

/// A served call that a job made, or whose kept reply it was given.
#[derive(Debug, Clone, PartialEq)]
pub struct Served {
    pub number: u64,
    /// Calls with one key are one request, made again.
    pub key: Key,
    /// The model called, as `provider/model`.
    pub model: String,
    /// Whether the sweep that was asked about paid for it.
    pub ours: bool,
    pub useful: bool,
    /// `None` if the reply did not say.
    pub usage: Option<Usage>,
    /// `None` if it is not known.
    pub cost: Option<Usd>,
    pub seconds: f64,
    /// Seconds spent waiting for limits.
    pub waited: f64,
    pub host: Option<String>,
}

impl Served {
    /// `None` for a line of a batch, which has no time of its own.
    pub fn latency(&self) -> Option<f64> {
        (self.seconds > 0.0).then_some(self.seconds)
    }
}

/// A name that a provider's replies gave for a model.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ServedName {
    pub name: String,
    pub called: ModelName,
    pub job: Key,
    /// The revision that finished that job, if any has.
    pub finished_by: Option<RevisionId>,
}

impl Ledger {
    pub fn cost(&self, sweep: &str) -> Result<Cost> {
        let sql = "SELECT state = 'served', charge, input_tokens, output_tokens FROM calls
                   WHERE sweep = (SELECT id FROM sweeps WHERE name = ?) AND state != 'unbilled'
                   AND id NOT IN (SELECT call FROM reused_calls)";
        let (mut cost, mut known, mut unknown) = (Cost::default(), Usd(0), Usd(0));
        self.all(sql, [sweep], |row| {
            let (served, charge, input, output): (bool, Option<u64>, Option<u64>, Option<u64>) =
                row.try_into()?;
            cost.calls += u64::from(served);
            cost.lost_calls += u64::from(!served && input.is_none());
            cost.unpriced_calls += u64::from(served && charge.is_none());
            cost.unmetered_calls += u64::from(served && input.is_none());
            cost.input_tokens += input.unwrap_or(0);
            cost.output_tokens += output.unwrap_or(0);
            let sum = if input.is_some() { &mut known } else { &mut unknown };
            *sum = *sum + Usd(charge.unwrap_or(0));
            Ok(())
        })?;
        Ok(Cost { usd: known.dollars(), usd_unknown_max: unknown.dollars(), ..cost })
    }

    /// The highest ratio of real cost to this price, among a sweep's latest calls to a model.
    /// `None` if none was served.
    pub fn markup(&self, sweep: &str, model: &ModelName, price: &Price) -> Result<Option<f64>> {
        let sql = "SELECT charge, input_tokens, cached_tokens, written_tokens, output_tokens, reasoning_tokens
                   FROM calls WHERE sweep = (SELECT id FROM sweeps WHERE name = ?) AND model = ?
                   AND state = 'served' ORDER BY id DESC LIMIT 200";
        let markups = self.all(sql, (sweep, model.to_string()), |row| {
            let known = usage(row, 1)?.zip(row.get::<_, Option<u64>>(0)?);
            Ok(known.map_or(1.0, |(usage, cost)| price.markup(usage, Usd(cost))))
        })?;
        Ok(markups.into_iter().reduce(f64::max))
    }

    /// The names other than `except` that the kept replies for a model's id give.
    pub fn served_names(&self, id: &str, except: &str) -> Result<Vec<ServedName>> {
        let sql = "SELECT served_by, json_quote(model), job, revision
                   FROM calls LEFT JOIN results USING (job)
                   WHERE served_by != ? AND substr(model, instr(model, '/') + 1) = ? AND reply IS NOT NULL
                   GROUP BY served_by, model, coalesce(revision, job)";
        self.all(sql, (except, id), |row| {
            let (name, Json(called), job, finished_by) = row.try_into()?;
            Ok(ServedName { name, called, job: Key(job), finished_by })
        })
    }

    /// The calls behind a job, latest first, as one sweep sees them.
    pub fn served_to(&self, job: Key, sweep: &str) -> Result<Vec<Served>> {
        let sql = format!("SELECT call, key, {IS_OURS}, reply IS NOT NULL, charge, seconds, waited, host,
                          input_tokens, cached_tokens, written_tokens, output_tokens, reasoning_tokens, model
                   FROM uses JOIN calls ON calls.id = call JOIN sweeps ON sweeps.id = sweep
                   WHERE uses.job = ?2 AND state = 'served' ORDER BY call DESC");
        self.all(&sql, (sweep, job.0), |row| {
            let usage = usage(row, 8)?;
            // With no usage, the charge is only the most that it can be. That is exact if it is 0.
            let charge = row.get::<_, Option<u64>>(4)?;
            Ok(Served {
                number: row.get(0)?,
                key: key(row, 1)?,
                model: row.get(13)?,
                ours: row.get(2)?,
                useful: row.get(3)?,
                cost: charge.filter(|charge| usage.is_some() || *charge == 0).map(Usd),
                usage,
                seconds: row.get(5)?,
                waited: row.get(6)?,
                host: row.get(7)?,
            })
        })
    }
}
