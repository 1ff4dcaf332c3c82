//! Batches. One runs and bills after its worker has gone, so its calls outlive their leases: they
//! are lost, until a job asks for the same reply and resumes them.

use std::time::Duration;

use memsweep_domain::Key;
use memsweep_domain::call::{Batch, Delivery};

use crate::sql::{Json, key};
use crate::{Ledger, Result};

impl Ledger {
    /// Notes that a batch of these calls is about to be made. False if one is no longer open: its job
    /// may then buy the reply again.
    pub fn journal_batch(&self, tag: Key, calls: &[u64]) -> Result<bool> {
        let listed = "call IN (SELECT value FROM json_each(?2))";
        let sql = format!(
            "SELECT count(*) FROM batched_calls JOIN calls ON id = call
             WHERE {listed} AND state = 'open' AND coalesce(batch, ?1) = ?1"
        );
        if self.first(&sql, (tag.0, Json(calls)), |row| row.get(0))? != Some(calls.len()) {
            return Ok(false);
        }
        self.execute(
            &format!("UPDATE batched_calls SET batch = ?1 WHERE {listed}"),
            (tag.0, Json(calls)),
        )?;
        let sql = "INSERT INTO batches VALUES (?1, ?2, NULL, unixepoch('subsec'))
                   ON CONFLICT DO UPDATE SET journaled_at = excluded.journaled_at";
        self.execute(sql, (tag.0, calls.len())).map(|_| true)
    }

    pub fn put_batch_id(&self, tag: Key, id: &str) -> Result<()> {
        // So that a call which stays held can be found on an invoice.
        let sql = "UPDATE calls SET request_id = ? WHERE id IN (SELECT call FROM batched_calls WHERE batch = ?)";
        self.execute(sql, (id, tag.0))?;
        self.execute("UPDATE batches SET id = ? WHERE tag = ?", (id, tag.0)).map(drop)
    }

    /// Of a call that was granted for a batch.
    pub fn delivery(&self, call: u64) -> Result<Delivery> {
        let sql = "SELECT tag, lines, id, unixepoch('subsec') - journaled_at
                   FROM batched_calls JOIN batches ON tag = batch WHERE call = ?";
        let batch = self.first(sql, [call], |row| {
            let age = Duration::try_from_secs_f64(row.get(3)?).unwrap_or_default();
            Ok(Batch { tag: key(row, 0)?, lines: row.get(1)?, id: row.get(2)?, age })
        })?;
        Ok(batch.map_or(Delivery::NextBatch, Delivery::InBatch))
    }

    /// The number and the account of a call with this key that is in a batch, and that no job waits for.
    pub fn left_in_batch(&self, call: Key) -> Result<Option<(u64, String)>> {
        let sql = "SELECT call, account FROM batched_calls JOIN calls ON id = call
                   WHERE batched_calls.key = ? AND state = 'lost' AND settled_at IS NULL";
        self.first(sql, [call.0], |row| row.try_into())
    }

    /// Whether a sweep has any such call.
    pub fn has_left_in_batch(&self, sweep: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM batched_calls JOIN calls ON calls.id = call JOIN sweeps ON sweeps.id = sweep
                   WHERE name = ? AND state = 'lost' AND settled_at IS NULL";
        Ok(self.first(sql, [sweep], |_| Ok(()))?.is_some())
    }

    /// The jobs that have a call in a batch, whether or not they wait for it now.
    pub fn jobs_in_batches(&self) -> Result<Vec<Key>> {
        let sql = "SELECT DISTINCT job FROM batched_calls JOIN calls ON id = call
                   WHERE batch IS NOT NULL AND settled_at IS NULL";
        self.all(sql, [], |row| key(row, 0))
    }

    /// Opens such a call again. The sweep that sent it still pays.
    pub fn resume_call(&self, call: u64, job: Key, lease: u64, nonce: u32) -> Result<()> {
        let sql = "UPDATE calls SET state = 'open', job = ?, lease = ?, nonce = ? WHERE id = ?";
        self.execute(sql, (job.0, lease, nonce, call))?;
        self.execute("UPDATE batched_calls SET resumed = true WHERE call = ?", [call])?;
        self.note_use(job, call)
    }
}
