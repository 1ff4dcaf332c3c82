//! Statistics of earlier calls, for estimates.

use memsweep_domain::Key;
use memsweep_domain::call::Receipt;
use memsweep_domain::job::Stage;
use memsweep_domain::model::Limits;
use rusqlite::params;

use crate::sql::{Json, json};
use crate::{Ledger, Result};

/// A group of calls that are expected to be of similar size and latency.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CallKind {
    /// Names the model at its address.
    pub lane: String,
    pub benchmark: String,
    pub stage: Stage,
    /// The system's registered name, and how hard it has the model think.
    pub system: String,
}

/// The mean of some served calls.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Measure {
    pub calls: u64,
    pub tokens_per_byte: f64,
    pub output_tokens: f64,
    pub reasoning_tokens: f64,
    pub seconds: f64,
    /// The limits that a recent one stated.
    pub advertised: Limits,
    /// The mean prompt size. Set only if the calls were made by the system that was asked about.
    pub prompt_bytes: Option<f64>,
    /// For one step of a build at a service: its calls, and its wait for indexing.
    pub step: Option<(f64, f64)>,
}

/// What a bridged system asks of one model, for each session or question.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct UsagePerStep {
    pub calls: f64,
    pub input_tokens: f64,
    pub output_tokens: f64,
    pub seconds: f64,
}

impl Ledger {
    /// Adds the calls that a bridged system's finished job rests on, over this many sessions or
    /// questions. The kind's `lane` is the name of one of its models.
    pub fn measure_usage_per_step(&self, kind: &CallKind, job: Key, steps: usize) -> Result<()> {
        let sql = "INSERT INTO measures
             SELECT ?1, ?2, ?3, ?4, count(*), 0, coalesce(sum(input_tokens), 0),
                    coalesce(sum(output_tokens), 0), 0, total(seconds), ?6, 0, '{}'
             FROM uses JOIN calls ON calls.id = call WHERE uses.job = ?5 AND model = ?1 AND state = 'served'
             ON CONFLICT DO UPDATE SET calls = calls + excluded.calls, steps = steps + ?6,
                 input_tokens = input_tokens + excluded.input_tokens,
                 output_tokens = output_tokens + excluded.output_tokens, seconds = seconds + excluded.seconds";
        self.execute(
            sql,
            (&kind.lane, &kind.benchmark, kind.stage.as_str(), &kind.system, job.0, steps),
        )
        .map(drop)
    }

    /// The mean of what [`Self::measure_usage_per_step`] was given.
    pub fn usage_per_step(&self, kind: &CallKind) -> Result<Option<UsagePerStep>> {
        let sql = "SELECT 1.0 * calls / steps, 1.0 * input_tokens / steps, 1.0 * output_tokens / steps, seconds / steps
                   FROM measures WHERE lane = ? AND benchmark = ? AND stage = ? AND system = ? AND steps > 0";
        self.first(sql, (&kind.lane, &kind.benchmark, kind.stage.as_str(), &kind.system), |row| {
            let (calls, input_tokens, output_tokens, seconds) = row.try_into()?;
            Ok(UsagePerStep { calls, input_tokens, output_tokens, seconds })
        })
    }

    /// Adds a call to its kind's sums, if it has a usage.
    pub fn measure(&self, kind: &CallKind, prompt_bytes: u32, receipt: &Receipt) -> Result<()> {
        let Some(usage) = receipt.outcome.usage() else { return Ok(()) };
        self.execute(
            "INSERT INTO measures VALUES (?1, ?2, ?3, ?4, 1, ?5, ?6, ?7, ?8, ?9, 0, 0, ?10)
             ON CONFLICT DO UPDATE SET calls = calls + 1, prompt_bytes = prompt_bytes + ?5,
                 input_tokens = input_tokens + ?6, output_tokens = output_tokens + ?7,
                 reasoning_tokens = reasoning_tokens + ?8, seconds = seconds + ?9, advertised = ?10",
            params![
                kind.lane,
                kind.benchmark,
                kind.stage.as_str(),
                kind.system,
                prompt_bytes,
                usage.input_tokens,
                usage.output_tokens,
                usage.reasoning_tokens,
                receipt.duration.as_secs_f64(),
                Json(receipt.advertised)
            ],
        )
        .map(drop)
    }

    /// Adds a step of a build at a service to its kind's sums.
    pub fn measure_step(&self, kind: &CallKind, waited: f64) -> Result<()> {
        let sql = "UPDATE measures SET steps = steps + 1, indexing_seconds = indexing_seconds + ?
                   WHERE lane = ? AND benchmark = ? AND stage = ? AND system = ?";
        self.execute(sql, (waited, &kind.lane, &kind.benchmark, kind.stage.as_str(), &kind.system))
            .map(drop)
    }

    /// The statistics for this kind of call, or else those of the system with the most such calls.
    pub fn measured(&self, kind: &CallKind) -> Result<Option<Measure>> {
        let sql =
            "SELECT calls, 1.0 * input_tokens / max(prompt_bytes, 1), 1.0 * output_tokens / calls,
                          1.0 * reasoning_tokens / calls, seconds / calls, advertised, system = ?4,
                          1.0 * prompt_bytes / calls, 1.0 * calls / steps, indexing_seconds / steps
                   FROM measures WHERE lane = ?1 AND benchmark = ?2 AND stage = ?3
                   ORDER BY system = ?4 DESC, calls DESC";
        self.first(sql, (&kind.lane, &kind.benchmark, kind.stage.as_str(), &kind.system), |row| {
            Ok(Measure {
                calls: row.get(0)?,
                tokens_per_byte: row.get(1)?,
                output_tokens: row.get(2)?,
                reasoning_tokens: row.get(3)?,
                seconds: row.get(4)?,
                advertised: json(row, 5)?,
                prompt_bytes: row.get::<_, bool>(6)?.then(|| row.get(7)).transpose()?,
                step: row.get::<_, Option<f64>>(8)?.zip(row.get(9)?),
            })
        })
    }
}
