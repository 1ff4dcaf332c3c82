//! Calls: each is recorded before it is sent, and settled when its outcome is known.

use memsweep_domain::Key;
use memsweep_domain::call::{Bill, CallError, Outcome, Receipt};
use memsweep_domain::model::ModelName;
use memsweep_domain::money::{Price, Usd};
use rusqlite::params;

use crate::sql::{Json, least_number};
use crate::{Ledger, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OpenCall {
    pub sweep: String,
    pub owner: Option<String>,
    pub job: Key,
    /// The token of that job's lease.
    pub lease: u64,
    /// The worker's own number for it.
    pub nonce: u32,
    pub key: Key,
    /// Whose limits it counts against.
    pub account: String,
    pub model: ModelName,
    pub prompt_bytes: u32,
    pub is_batched: bool,
}

/// A call whose receipt has just been booked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settled {
    pub sweep: String,
    pub model: String,
    /// The sweep's new cap for this run, if the call was an earlier run's.
    pub run_cap: Option<Usd>,
}

impl Ledger {
    /// The number and the stored reply of the call with this key. Replies from bundles are never
    /// served, since anyone could have written them.
    pub fn kept_reply(&self, call: Key) -> Result<Option<(u64, Vec<u8>)>> {
        let sql = "SELECT id, reply FROM calls WHERE key = ? AND reply IS NOT NULL
                   AND account != '' ORDER BY id DESC";
        self.first(sql, [call.0], |row| row.try_into())
    }

    /// The same reply, which is then linked to the job.
    pub fn use_kept_reply(&self, job: Key, call: Key) -> Result<Option<Vec<u8>>> {
        let Some((number, reply)) = self.kept_reply(call)? else { return Ok(None) };
        self.note_use(job, number).map(|()| Some(reply))
    }

    pub(crate) fn note_use(&self, job: Key, call: u64) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", (job.0, call)).map(drop)
    }

    /// Books a call as about to be sent, charged at `reserved`, the most that it can cost. Gives its number.
    pub fn open_call(
        &self,
        call: &OpenCall,
        price: Option<&Price>,
        reserved: Usd,
        operators_price: bool,
    ) -> Result<u64> {
        let OpenCall { sweep, owner, job, lease, nonce, key, account, model, prompt_bytes, .. } =
            call;
        let charge = price.map(|_| reserved.0);
        let number = self.insert(
            "INSERT INTO calls
                 (id, sweep, job, lease, nonce, key, account, model, prompt_bytes, price,
                  operators_price, state, charge, owner, tags)
             VALUES (max(?1, coalesce((SELECT max(id) FROM calls), 0) + 1),
                     (SELECT id FROM sweeps WHERE name = ?2), ?, ?, ?, ?, ?, ?, ?, ?, ?, 'open', ?, ?,
                     (SELECT tags FROM sweeps WHERE name = ?2))",
            params![
                least_number(),
                sweep,
                job.0,
                lease,
                nonce,
                key.0,
                account,
                model.to_string(),
                prompt_bytes,
                price.map(Json),
                operators_price,
                charge,
                owner
            ],
        )?;
        if call.is_batched {
            self.execute("INSERT INTO batched_calls (call, key) VALUES (?, ?)", (number, key.0))?;
        }
        self.note_use(*job, number).map(|()| number)
    }

    /// Gives an open call the price of the model that served it, or none if that is not known.
    pub fn reprice_call(&self, call: u64, price: Option<&Price>) -> Result<()> {
        let sql = "UPDATE calls SET price = ?1, charge = iif(?1 IS NULL, NULL, charge)
                   WHERE id = ?2 AND state = 'open'";
        self.execute(sql, (price.map(Json), call)).map(drop)
    }

    /// Settles a call, even one that was given up as lost. A second time it does nothing, and
    /// gives `None`.
    pub fn record_call(&self, call: u64, receipt: &Receipt) -> Result<Option<Settled>> {
        type Unsettled = (String, bool, String, Option<Json<Price>>, u32, Option<bool>);
        // A deleted sweep's reply is kept only if another sweep's job uses it.
        let sql = "SELECT name, deleted_at IS NOT NULL AND NOT EXISTS (SELECT 1 FROM uses WHERE uses.job = calls.job AND call = calls.id),
                       model, price, prompt_bytes, (SELECT resumed FROM batched_calls WHERE call = calls.id)
                   FROM calls JOIN sweeps ON sweeps.id = sweep
                   WHERE calls.id = ? AND seconds IS NULL AND state IN ('open', 'lost') AND settled_at IS NULL";
        let unsettled: Option<Unsettled> = self.first(sql, [call], |row| row.try_into())?;
        let Some((sweep, is_unwanted, model, price, prompt_bytes, was_resumed)) = unsettled else {
            return Ok(None);
        };
        let (usage, price) = (receipt.outcome.usage(), price.map(|price| price.0));
        let (mut served_by, mut host, mut reply) = (None, None, None);
        let (state, charge) = match &receipt.outcome {
            Outcome::Failed(CallError { bill: Bill::InDoubt, .. }) => ("lost", None),
            Outcome::Failed(CallError { bill: Bill::PromptInDoubt, .. }) => {
                ("lost", price.map(|price| price.most(prompt_bytes, 0)))
            }
            Outcome::Failed(CallError { bill: Bill::None, .. }) => {
                ("unbilled", price.map(|_| Usd(0)))
            }
            _ => ("served", usage.and_then(|usage| usage.cost(price.as_ref()))),
        };
        if let Outcome::Served { served_by: by, host: at, reply: kept, .. } = &receipt.outcome {
            (served_by, host, reply) = (by.as_deref(), at.as_deref(), kept.as_deref());
        }
        let mut run_cap = None;
        if let Some(was_resumed) = was_resumed {
            self.execute("DELETE FROM batched_calls WHERE call = ?", [call])?;
            run_cap = charge
                .filter(|_| was_resumed)
                .map_or(Ok(None), |it| self.move_run_cap(call, it))?;
        }
        self.execute(
            "UPDATE calls SET state = ?, charge = coalesce(?, charge), served_by = ?, host = ?,
                 seconds = ?, waited = ?, input_tokens = ?, cached_tokens = ?, written_tokens = ?,
                 output_tokens = ?, reasoning_tokens = ?, request_id = ?, reply = ?
             WHERE id = ?",
            params![
                state,
                charge.map(|charge| charge.min(Usd::MAX).0),
                served_by,
                host,
                receipt.duration.as_secs_f64(),
                receipt.waited.as_secs_f64(),
                usage.map(|usage| usage.input_tokens),
                usage.map(|usage| usage.cached_tokens),
                usage.map(|usage| usage.cache_write_tokens),
                usage.map(|usage| usage.output_tokens),
                usage.map(|usage| usage.reasoning_tokens),
                receipt.request_id,
                reply.filter(|_| !is_unwanted),
                call
            ],
        )?;
        Ok(Some(Settled { sweep, model, run_cap }))
    }

    /// What a call cost, if it was served and that is known.
    pub fn cost_of_call(&self, call: u64) -> Result<Option<Usd>> {
        let sql = "SELECT charge FROM calls WHERE id = ? AND input_tokens IS NOT NULL";
        Ok(self.first(sql, [call], |row| row.get::<_, Option<u64>>(0))?.flatten().map(Usd))
    }

    /// Whether a sweep has ever been served by a model, or by any operation of a service.
    pub fn was_served(&self, sweep: &str, account: &str, target: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM calls JOIN sweeps ON sweeps.id = sweep
                   WHERE name = ? AND account = ? AND instr(model || '/', ? || '/') = 1
                     AND state = 'served' ORDER BY calls.id DESC";
        Ok(self.first(sql, [sweep, account, target], |_| Ok(()))?.is_some())
    }

    /// Settles a call that will get no receipt. Unless it was never sent, it stays charged. Of a
    /// batched call, the journal knows which.
    pub fn abandon_call(&self, call: u64, never_sent: bool) -> Result<()> {
        let sql = "SELECT batch IS NULL FROM batched_calls WHERE call = ?";
        let sql = if self.first(sql, [call], |row| row.get(0))?.unwrap_or(never_sent) {
            self.execute("DELETE FROM batched_calls WHERE call = ?", [call])?;
            "UPDATE calls SET state = 'unbilled', charge = charge * 0 WHERE id = ? AND state = 'open'"
        } else {
            "UPDATE calls SET state = 'lost' WHERE id = ? AND state = 'open'"
        };
        self.execute(sql, [call]).map(drop)
    }

    /// A run's cap is on top of what earlier runs were charged, and so moves when one of their calls
    /// is about to get this charge. Gives the new one.
    pub(crate) fn move_run_cap(&self, call: u64, charge: Usd) -> Result<Option<Usd>> {
        let sql = "UPDATE revisions SET run_cap = max(0, run_cap + ?1 - coalesce(charge, 0)) FROM calls
                   WHERE calls.id = ?2 AND calls.sweep = revisions.sweep AND running AND opened_at < last_run_at + 1
                   RETURNING run_cap";
        let caps: Vec<Option<u64>> =
            self.all(sql, (charge.min(Usd::MAX).0, call), |row| row.get(0))?;
        Ok(caps.into_iter().flatten().next().map(Usd))
    }

    /// All of them, or `only` the one of this number.
    pub fn open_calls(&self, only: Option<u64>) -> Result<Vec<(u64, OpenCall)>> {
        let sql = format!(
            "SELECT calls.id, name, job, lease, nonce, key, account, json_quote(model), prompt_bytes,
                 calls.owner, calls.id IN (SELECT call FROM batched_calls)
             FROM calls JOIN sweeps ON sweeps.id = sweep WHERE state = 'open' AND {}",
            if only.is_some() { "calls.id = ?" } else { "? IS NULL" }
        );
        self.all(&sql, [only], |row| {
            let (
                number,
                sweep,
                job,
                lease,
                nonce,
                key,
                account,
                Json(model),
                prompt_bytes,
                owner,
                is_batched,
            ) = row.try_into()?;
            let (job, key) = (Key(job), Key(key));
            Ok((
                number,
                OpenCall {
                    sweep,
                    owner,
                    job,
                    lease,
                    nonce,
                    key,
                    account,
                    model,
                    prompt_bytes,
                    is_batched,
                },
            ))
        })
    }

    /// The part of a sweep's charges that is reserved for open calls.
    pub fn reserved(&self, sweep: &str) -> Result<Usd> {
        let sql = "SELECT charge FROM calls JOIN sweeps ON sweeps.id = sweep
                   WHERE state = 'open' AND charge IS NOT NULL AND name = ?";
        Ok(self.all(sql, [sweep], |row| row.get(0).map(Usd))?.into_iter().sum())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use memsweep_domain::model::Limits;
    use memsweep_domain::money::{Rates, Usage};

    use super::*;
    use crate::Cost;

    /// A dollar a token, so that amounts read as token counts.
    const DOLLAR: u64 = 1_000_000_000_000;
    const PER_MILLION: Usd = Usd(1_000_000 * DOLLAR);
    const KEY: Key = Key([1; 32]);

    fn tokens(input_tokens: u32) -> Usage {
        Usage { input_tokens, ..Usage::default() }
    }

    fn served(input_tokens: u32, reply: Option<&[u8]>) -> Receipt {
        let (usage, reply) = (Some(tokens(input_tokens)), reply.map(Vec::from));
        let outcome = Outcome::Served { usage, served_by: None, host: None, reply };
        Receipt {
            duration: Duration::ZERO,
            waited: Duration::ZERO,
            advertised: Limits::default(),
            request_id: None,
            outcome,
        }
    }

    fn ledger_with_a_call_of_at_most_ten(folder: &tempfile::TempDir) -> (Ledger, u64) {
        let ledger = Ledger::write(folder.path()).unwrap();
        ledger.execute("INSERT INTO sweeps (name) VALUES ('s')", []).unwrap();
        let call = OpenCall {
            sweep: "s".into(),
            owner: None,
            job: Key([0; 32]),
            lease: 1,
            nonce: 1,
            key: KEY,
            account: "a".into(),
            model: "p/m".parse().unwrap(),
            prompt_bytes: 10,
            is_batched: false,
        };
        let price =
            Price { rates: Rates { input: PER_MILLION, ..Rates::default() }, ..Price::default() };
        let number = ledger.open_call(&call, Some(&price), price.most(10, 0), false).unwrap();
        assert_eq!(ledger.open_calls(None).unwrap(), [(number, call)]);
        (ledger, number)
    }

    #[test]
    fn a_lost_call_stays_charged_until_a_late_receipt_settles_it_once() {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, call) = ledger_with_a_call_of_at_most_ten(&folder);
        ledger.abandon_call(call, false).unwrap();
        assert_eq!(ledger.totals("s").unwrap().charged, Usd(10 * DOLLAR));
        let lost = Cost { usd_unknown_max: 10.0, lost_calls: 1, ..Cost::default() };
        assert_eq!(ledger.cost("s").unwrap(), lost);

        ledger.record_call(call, &served(3, Some(b"first"))).unwrap();
        ledger.record_call(call, &served(7, Some(b"second"))).unwrap();
        assert_eq!(ledger.totals("s").unwrap().charged, Usd(3 * DOLLAR));
        let paid = Cost { usd: 3.0, calls: 1, input_tokens: 3, ..Cost::default() };
        assert_eq!(ledger.cost("s").unwrap(), paid);
        assert_eq!(ledger.use_kept_reply(KEY, KEY).unwrap().unwrap(), b"first");
    }

    #[test]
    fn an_unreadable_reply_is_booked_and_not_kept() {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, call) = ledger_with_a_call_of_at_most_ten(&folder);
        ledger.record_call(call, &served(3, None)).unwrap();
        assert_eq!(ledger.cost("s").unwrap().calls, 1);
        assert_eq!(ledger.use_kept_reply(KEY, KEY).unwrap(), None);
    }

    #[test]
    fn a_call_that_was_never_sent_costs_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, call) = ledger_with_a_call_of_at_most_ten(&folder);
        ledger.abandon_call(call, true).unwrap();
        assert_eq!(ledger.totals("s").unwrap().charged, Usd(0));
        assert_eq!(ledger.cost("s").unwrap(), Cost::default());
    }
}
