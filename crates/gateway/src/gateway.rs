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

use crate::http::{Http, HttpRequest, Response};
use crate::retry::{CallError, ErrorClass, RetryState};
use crate::span::CallSpan;
use crate::{CallLedger, Limiter, Secret, wire};

/// How long a call that waits for admission keeps its slot.
const ADMISSION_SLOT_HOLD: Duration = Duration::from_millis(200);
/// The same for a call that waits under a rate limit. It is longer than most such waits, because
/// calls that have to get a slot again start late, and in bursts.
const PACING_SLOT_HOLD: Duration = Duration::from_secs(2);

pub struct Gateway {
    http: Http,
    limiter: Arc<dyn Limiter>,
}

/// The job that a call is made for.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub ledger: &'a dyn CallLedger,
    pub provider: &'a Provider,
    pub key: Option<&'a Secret>,
    /// This process's share of calls to the model. A call holds its slot while it backs off, so a
    /// failing model gets fewer calls.
    pub model_slots: &'a Semaphore,
    /// This process's share of calls in flight to the provider, which its models have in common.
    pub slots: &'a Semaphore,
    /// Enters each call's key, to make the same request a new call: for a repeat, say.
    pub variation: Key,
}

/// What differs between a call to a model and a call to a memory service.
pub(crate) trait Exchange {
    type Value;

    /// Done only once the call has a model slot, since a prompt may be large.
    fn prepare(&self, caller: Caller<'_>) -> Result<Prepared, Failure>;

    fn span(&self) -> CallSpan;

    fn read_stored(&self, bytes: &[u8]) -> Option<Self::Value>;

    /// What to record of a served request, and what it gives.
    fn read(
        &self,
        response: &Response,
        span: &CallSpan,
    ) -> Result<(Outcome, Result<Self::Value, Failure>), CallError>;
}

pub(crate) struct Prepared {
    pub(crate) outgoing: HttpRequest,
    pub(crate) request: CallRequest,
    /// Whether it may be sent again when nobody knows what became of it.
    pub(crate) repeatable: bool,
}

impl Gateway {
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
        let _model_slot = unless_interrupted(ledger, caller.model_slots.acquire()).await?;
        let Prepared { outgoing, mut request, repeatable } = exchange.prepare(caller)?;
        let name = request.model.clone();
        let sanitize = |failure| sanitize(failure, &name, caller.key);
        let (mut retries, began) = (RetryState::default(), Instant::now());
        loop {
            let slot = unless_interrupted(ledger, caller.slots.acquire()).await?.ok();
            let opening = release_slot_if_slow(
                caller.slots,
                slot,
                ADMISSION_SLOT_HOLD,
                ledger.open(&request),
            );
            let (admission, slot) = unless_interrupted(ledger, opening).await?;
            let grant = match admission? {
                Admission::Granted(grant) => grant,
                Admission::Kept(bytes) => {
                    if let Some(value) = exchange.read_stored(&bytes) {
                        return Ok(value);
                    }
                    request.skip_kept = true;
                    continue;
                }
            };
            let turn = release_slot_if_slow(
                caller.slots,
                slot,
                PACING_SLOT_HOLD,
                self.pace(&grant.charges),
            );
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
                    (outcome, Break(value.map_err(sanitize).inspect_err(|why| span.failed(why))))
                }
                Err(mut call_error) => {
                    if call_error.bill == Bill::InDoubt && !repeatable {
                        (call_error.class, call_error.failure.reason) =
                            (ErrorClass::Permanent, Reason::InDoubt);
                    }
                    call_error.failure = sanitize(call_error.failure);
                    let (outcome, next) =
                        retries.after(call_error, provider.attempts.get(), began.elapsed());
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
            // A 429 and the pause after it count as waiting for a limit. Other backoff does not.
            waiting_since = if throttled { sent } else { Instant::now() };
        }
    }
}

/// Holds a slot during a wait, so that the call can go at once afterwards. A long wait, as under one
/// model's rate limit, frees the slot for the provider's other models.
async fn release_slot_if_slow<'a, T>(
    slots: &'a Semaphore,
    slot: Option<SemaphorePermit<'a>>,
    hold_for: Duration,
    wait: impl Future<Output = T>,
) -> (T, Option<SemaphorePermit<'a>>) {
    let mut wait = std::pin::pin!(wait);
    if let Ok(value) = timeout(hold_for, &mut wait).await {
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
fn sanitize(failure: Failure, model: &ModelName, key: Option<&Secret>) -> Failure {
    let Failure { reason, detail } = failure;
    let detail = key.map(|key| key.redact(&detail)).unwrap_or(detail);
    Failure::new(reason, format!("{model}: {}", excerpt(&detail, 400)))
}
