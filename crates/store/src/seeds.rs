//! Moving a revision between stores: reading its calls from this one, and writing another's into it.

use memsweep_domain::Key;
use memsweep_domain::money::{Price, Usage, Usd};
use memsweep_domain::plan::Plan;
use rusqlite::params;
use rusqlite::types::Value;

use crate::revisions::NEXT_REVISION;
use crate::spending::{IS_OURS, usage};
use crate::sql::{Json, key, least_number};
use crate::{Error, Ledger, Result, RevisionId};

/// A call that was or may have been billed.
#[derive(Debug, Clone, PartialEq)]
pub struct Booked {
    pub key: Key,
    /// The model called, as `provider/model`.
    pub model: String,
    /// Whether the sweep in question paid for it.
    pub ours: bool,
    /// False if its outcome is not known.
    pub served: bool,
    /// The model's price at the time.
    pub price: Option<Price>,
    /// Its cost, or with no usage the most that this can be.
    pub charge: Option<Usd>,
    /// `None` if the reply did not say.
    pub usage: Option<Usage>,
    pub host: Option<String>,
    pub seconds: f64,
    /// Seconds spent waiting for limits.
    pub waited: f64,
    /// `None` if the reply was unusable, and empty if it was not exported.
    pub reply: Option<Vec<u8>>,
}

/// A sweep that is being imported from a bundle. The importer numbers its calls.
#[derive(Debug, Clone, Copy)]
pub struct Seed {
    pub revision: RevisionId,
    sweep: u64,
    first_call: u64,
}

impl Ledger {
    /// The numbers of the calls that make up a sweep's cost.
    pub fn calls_of(&self, sweep: &str) -> Result<Vec<u64>> {
        let sql = format!(
            "SELECT calls.id FROM calls JOIN sweeps ON sweeps.id = sweep
             WHERE {IS_OURS} AND state != 'unbilled'"
        );
        self.all(&sql, [sweep], |row| row.get(0))
    }

    pub fn booked(&self, sweep: &str, call: u64, with_reply: bool) -> Result<Booked> {
        let sql = format!(
            "SELECT key, model, {IS_OURS}, state = 'served', price, charge, host,
                    coalesce(seconds, 0), coalesce(waited, 0),
                    CASE WHEN ?3 THEN reply WHEN reply IS NOT NULL THEN x'' END,
                    input_tokens, cached_tokens, written_tokens, output_tokens, reasoning_tokens
             FROM calls JOIN sweeps ON sweeps.id = sweep WHERE calls.id = ?2"
        );
        let booked = self.first(&sql, (sweep, call, with_reply), |row| {
            Ok(Booked {
                key: key(row, 0)?,
                model: row.get(1)?,
                ours: row.get(2)?,
                served: row.get(3)?,
                price: row.get::<_, Option<Json<Price>>>(4)?.map(|price| price.0),
                charge: row.get::<_, Option<u64>>(5)?.map(Usd),
                host: row.get(6)?,
                seconds: row.get(7)?,
                waited: row.get(8)?,
                reply: row.get(9)?,
                usage: usage(row, 10)?,
            })
        })?;
        booked.ok_or_else(|| Error::Damaged(format!("call {call} is missing")))
    }

    /// The stored replies that a job used, by call key.
    pub fn replies_to(&self, job: Key) -> Result<Vec<(Key, Vec<u8>)>> {
        let sql = "SELECT key, reply FROM uses JOIN calls ON calls.id = call
                   WHERE uses.job = ? AND reply IS NOT NULL AND state = 'served'";
        self.all(sql, [job.0], |row| Ok((key(row, 0)?, row.get(1)?)))
    }

    /// The digest of the bundle that a sweep came from, if it came from one.
    pub fn seeded_from(&self, sweep: &str) -> Result<Option<Key>> {
        let sql = "SELECT digest FROM seeds JOIN sweeps ON sweeps.id = sweep WHERE name = ?";
        self.first(sql, [sweep], |row| key(row, 0))
    }

    /// Adds a sweep that ran elsewhere, as yet with no cells. Its name must be free.
    pub fn seed(&self, plan: &Plan, number: u32, version: &str, digest: Key) -> Result<Seed> {
        let sweep = self.insert("INSERT INTO sweeps (name) VALUES (?)", [&plan.name])?;
        self.execute("INSERT INTO seeds VALUES (?, ?)", (sweep, digest.0))?;
        let revision = self.insert(
            &format!("INSERT INTO revisions (id, sweep, number, plan, version, running) VALUES ({NEXT_REVISION}, ?, ?, ?, ?, false)"),
            (sweep, number, Json(plan), version),
        )?;
        let sql = "SELECT max(?, coalesce(max(id), 0) + 1) FROM calls";
        let first_call = self.first(sql, [least_number()], |row| row.get(0))?.unwrap_or(1);
        Ok(Seed { revision, sweep, first_call })
    }

    /// Fills it, blobs aside, from a scratch ledger that holds only the same sweep, seeded there as `staged`.
    pub fn copy_seed(&self, seed: Seed, scratch: &Self, staged: Seed) -> Result<()> {
        let shift = seed.first_call.cast_signed() - staged.first_call.cast_signed();
        let renumber = |column: &str, value| match (column, value) {
            ("revision", _) => Value::Integer(seed.revision.cast_signed()),
            ("sweep", _) => Value::Integer(seed.sweep.cast_signed()),
            ("id" | "call", Value::Integer(call)) => Value::Integer(call + shift),
            (_, value) => value,
        };
        for table in
            ["cells", "calls", "reused_calls", "uses", "results", "reused_results", "failures"]
        {
            self.copy_rows(scratch, table, "true", renumber)?;
        }
        self.recount(seed.sweep)
    }

    /// Adds one of its calls. None is at the operator's prices, so no ceiling counts it.
    pub fn seed_call(&self, seed: Seed, number: u32, call: &Booked) -> Result<()> {
        let (id, usage) = (seed.first_call + u64::from(number), call.usage);
        self.execute(
            "INSERT INTO calls
                 (id, sweep, job, lease, nonce, key, account, model, prompt_bytes, price,
                  operators_price, state, charge, input_tokens, cached_tokens, written_tokens,
                  output_tokens, reasoning_tokens, host, seconds, waited, reply)
             VALUES (?, ?, zeroblob(32), 0, 0, ?, '', ?, 0, ?, false, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                id,
                seed.sweep,
                call.key.0,
                call.model,
                call.price.map(Json),
                if call.served { "served" } else { "lost" },
                call.charge.map(|charge| charge.min(Usd::MAX).0),
                usage.map(|usage| usage.input_tokens),
                usage.map(|usage| usage.cached_tokens),
                usage.map(|usage| usage.cache_write_tokens),
                usage.map(|usage| usage.output_tokens),
                usage.map(|usage| usage.reasoning_tokens),
                call.host,
                call.seconds,
                call.waited,
                call.reply
            ],
        )?;
        if !call.ours {
            self.execute("INSERT INTO reused_calls VALUES (?)", [id])?;
        }
        Ok(())
    }

    pub fn seed_use(&self, seed: Seed, job: Key, call: u32) -> Result<()> {
        self.note_use(job, seed.first_call + u64::from(call))
    }

    pub fn seed_reuse(&self, job: Key) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO reused_results VALUES (?)", [job.0]).map(drop)
    }
}
