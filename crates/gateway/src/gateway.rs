//! The life of a call.
//!
//! ```text
//! slot ─▶ open ─┬─ kept ──────────────────────────────────▶ reply
//!          ▲    └─ granted ─▶ pace ─▶ send ─▶ record ─┬───▶ reply or failure
//!          └────────────────── back off ◀─────────────┘
//! ```

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use memsweep_domain::call::{Admission, Bill, CallRequest, Charge, Outcome, Receipt, Recorded};
use memsweep_domain::input::excerpt;
use memsweep_domain::model::{ModelName, Provider};
use memsweep_domain::{Failure, Key, Reason};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout};

use crate::http::{Http, Outgoing, Response};
use crate::retry::{Class, Setback, Tries};
use crate::span::CallSpan;
use crate::{CallLedger, Limiter, Secret, wire};

/// How long a call that waits for leave keeps its slot.
const KEPT_FOR_LEAVE: Duration = Duration::from_millis(200);
/// And one that waits for its turn. Longer than such waits usually are, because a call that has to
/// get a slot again starts late, and late calls come in bunches.
const KEPT_FOR_TURN: Duration = Duration::from_secs(2);

/// One process's way out to providers.
pub struct Gateway {
    http: Http,
    limiter: Arc<dyn Limiter>,
}

/// The job that a call is made for.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// Where its calls are booked.
    pub ledger: &'a dyn CallLedger,
    /// The provider that it calls.
    pub provider: &'a Provider,
    /// That provider's key.
    pub key: Option<&'a Secret>,
    /// This process's share of calls to the model. A call keeps its place while it waits and backs
    /// off, so a failing model is pressed less, not more.
    pub places: &'a Semaphore,
    /// This process's share of calls in flight to the provider, which its models have in common.
    pub slots: &'a Semaphore,
    /// Enters each call's key, to make the same request a new call: for a repeat, say.
    pub variation: Key,
}

/// What differs between a call to a model and a call to a memory service.
pub(crate) trait Exchange {
    type Value;

    /// Done only once the call has a place, since a prompt may be large.
    fn prepare(&self, caller: Caller<'_>) -> Result<Prepared, Failure>;

    fn span(&self) -> CallSpan;

    /// What a kept reply gives, if it can be read.
    fn kept(&self, bytes: &[u8]) -> Option<Self::Value>;

    /// What to book of a served request, and what it gives.
    fn read(
        &self,
        response: &Response,
        span: &CallSpan,
    ) -> Result<(Outcome, Result<Self::Value, Failure>), Setback>;
}

pub(crate) struct Prepared {
    pub(crate) outgoing: Outgoing,
    pub(crate) intent: CallRequest,
    /// Whether it may be sent again when nobody knows what became of it.
    pub(crate) repeatable: bool,
}

impl Gateway {
    /// A gateway that paces its calls by this limiter.
    pub fn new(limiter: Arc<dyn Limiter>) -> Self {
        Self { http: Http::default(), limiter }
    }

    async fn pace(&self, charges: &[Charge]) {
        if !charges.is_empty() {
            sleep(self.limiter.reserve(charges).await).await;
        }
    }

    pub(crate) async fn call<E: Exchange>(
        &self,
        caller: Caller<'_>,
        exchange: E,
    ) -> Result<E::Value, Failure> {
        let Caller { ledger, provider, .. } = caller;
        let (mut waiting_since, mut waited) = (Instant::now(), Duration::ZERO);
        let _place = unless_interrupted(ledger, caller.places.acquire()).await?;
        let Prepared { outgoing, mut intent, repeatable } = exchange.prepare(caller)?;
        let name = intent.model.clone();
        let fit_to_keep = |failure| fit_to_keep(failure, &name, caller.key);
        let (mut tries, began) = (Tries::default(), Instant::now());
        loop {
            let slot = unless_interrupted(ledger, caller.slots.acquire()).await?.ok();
            let opening = lend_if_slow(caller.slots, slot, KEPT_FOR_LEAVE, ledger.open(&intent));
            let (admission, slot) = unless_interrupted(ledger, opening).await?;
            let grant = match admission? {
                Admission::Granted(grant) => grant,
                Admission::Kept(bytes) => {
                    if let Some(value) = exchange.kept(&bytes) {
                        return Ok(value);
                    }
                    intent.skip_kept = true;
                    continue;
                }
            };
            let turn = lend_if_slow(caller.slots, slot, KEPT_FOR_TURN, self.pace(&grant.charges));
            let ((), slot) = unless_interrupted(ledger, turn).await?;
            unless_interrupted(ledger, ledger.may_send()).await??;

            let (span, sent) = (exchange.span(), Instant::now());
            waited += sent - waiting_since;
            let response = self.http.send(&outgoing, provider.timeout).await;
            let duration = sent.elapsed();
            let advertised = response.as_ref().map(wire::advertised_limits).unwrap_or_default();

            let (outcome, next) = match response
                .and_then(|response| exchange.read(&response, &span))
            {
                Ok((outcome, value)) => {
                    (outcome, Break(value.map_err(fit_to_keep).inspect_err(|why| span.failed(why))))
                }
                Err(mut setback) => {
                    if setback.bill == Bill::InDoubt && !repeatable {
                        (setback.class, setback.failure.reason) =
                            (Class::Permanent, Reason::InDoubt);
                    }
                    setback.failure = fit_to_keep(setback.failure);
                    let (outcome, next) =
                        tries.after(setback, provider.attempts.get(), began.elapsed());
                    if let Outcome::Failed { failure, .. } = &outcome {
                        span.failed(failure);
                    }
                    (outcome, next.map_or_else(|failure| Break(Err(failure)), Continue))
                }
            };
            let throttled = matches!(outcome, Outcome::Throttled { .. });
            let receipt = Receipt { duration, waited, advertised, outcome };
            span.receipt(&receipt);
            let Recorded { cost, discarded } = ledger.record(grant.call, receipt).await?;
            span.end(cost);
            discarded.map_or(Ok(()), Err)?;
            drop(slot);
            match next {
                Break(value) => return value,
                Continue(pause) => unless_interrupted(ledger, sleep(pause)).await?,
            }
            // A refusal and the pause after it are a wait for a limit. Backing off a fault is not.
            waiting_since = if throttled { sent } else { Instant::now() };
        }
    }
}

/// Waits with a slot in hand, so that the call can go at once afterwards. If the wait is long, as
/// under one model's rate limit, the provider's other models have the slot meanwhile.
async fn lend_if_slow<'a, T>(
    slots: &'a Semaphore,
    slot: Option<SemaphorePermit<'a>>,
    kept_for: Duration,
    wait: impl Future<Output = T>,
) -> (T, Option<SemaphorePermit<'a>>) {
    let mut wait = std::pin::pin!(wait);
    if let Ok(value) = timeout(kept_for, &mut wait).await {
        return (value, slot);
    }
    drop(slot);
    (wait.await, slots.acquire().await.ok())
}

async fn unless_interrupted<T>(
    ledger: &dyn CallLedger,
    wait: impl Future<Output = T>,
) -> Result<T, Failure> {
    tokio::select! {
        biased;
        failure = ledger.interrupted() => Err(failure),
        value = wait => Ok(value),
    }
}

/// Names the model, takes out the key, and keeps it short.
fn fit_to_keep(failure: Failure, model: &ModelName, key: Option<&Secret>) -> Failure {
    let Failure { reason, detail } = failure;
    let detail = key.map(|key| key.redact(&detail)).unwrap_or(detail);
    Failure::new(reason, format!("{model}: {}", excerpt(&detail, 400)))
}
