//! The life of a call.
//!
//! ```text
//! slot ─▶ open ─┬─ kept ──────────────────────────────────▶ reply
//!          ▲    └─ granted ─▶ pace ─▶ send ─▶ record ─┬───▶ reply or failure
//!          └────────────────── back off ◀─────────────┘
//! ```
//!
//! The ledger decides when a call may start, and when it has been tried enough. In an outage it holds
//! calls back, and has one of them send a cheap probe in place of its own request.
//!
//! A grant may also say that the call goes in a batch, which changes only how it is sent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use memsweep_domain::call::{
    Admission, Bill, CallError, CallRequest, Charge, Delivery, ErrorClass, Grant, Outcome, Receipt,
    Recorded,
};
use memsweep_domain::input::excerpt;
use memsweep_domain::model::{Model, ModelName, Provider, WireOptions};
use memsweep_domain::{Failure, Key, Reason};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use crate::batch::{self, BatchJournal, Batches};
use crate::http::{Http, HttpRequest, Response};
use crate::span::CallSpan;
use crate::{CallLedger, Limiter, Secret, wire};

const INITIAL_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// A provider that asks for a longer wait is asked again after this, since a limit may lift early.
const MAX_WAIT: Duration = Duration::from_mins(15);
/// A probe asks for a word, so a provider that takes longer than this is not back yet.
const PROBE_TIMEOUT: Duration = Duration::from_mins(1);
/// A call that fails in this many batches is then sent alone.
const MAX_BATCH_FAILURES: u32 = 2;
/// How long the batches ahead of a call can keep a provider's queue full.
const BATCH_WINDOW: Duration = Duration::from_hours(24);

pub struct Gateway {
    http: Arc<Http>,
    batches: Option<Batches>,
    limiter: Arc<dyn Limiter>,
    /// By lane, the latest listing that a memory service has served. It is that service's probe.
    pub(crate) service_probes: Mutex<HashMap<String, Prepared>>,
}

/// The job that a call is made for.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub ledger: &'a dyn CallLedger,
    pub provider: &'a Provider,
    pub key: Option<&'a Secret>,
    /// Bounds this process's calls to the model, sent or waiting. A call holds its slot while it
    /// backs off, so a failing model gets fewer calls.
    pub slots: &'a Semaphore,
    /// Enters each call's key, to make the same request a new call: for a repeat, say.
    pub variation: Key,
}

/// What differs between a call to a model and a call to a memory service.
pub(crate) trait Exchange {
    type Value;

    /// Done only once the call has a slot, since a prompt may be large.
    fn prepare(&self, caller: Caller<'_>) -> Result<Prepared, Failure>;

    /// The size of its prompt, if it would go in a batch.
    fn batch_bytes(&self, _: Caller<'_>) -> Option<usize> {
        None
    }

    /// The request as a batch holds it.
    fn batch_line(&self, _: Caller<'_>) -> Result<(&Model, HttpRequest), Failure> {
        Err(Failure::internal("only a model's calls go in a batch"))
    }

    /// A cheap request that shows whether the provider is up. With `None`, this one has to.
    fn probe(&self, caller: Caller<'_>) -> Result<Option<Prepared>, Failure>;

    fn span(&self) -> CallSpan;

    fn read_stored(&self, bytes: &[u8]) -> Option<Self::Value>;

    /// What to record of a served request, and what it gives.
    fn read(
        &self,
        response: &Response,
        options: &WireOptions,
        span: &CallSpan,
    ) -> Result<(Outcome, Result<Self::Value, Failure>), CallError>;
}

#[derive(Clone)]
pub(crate) struct Prepared {
    pub(crate) outgoing: HttpRequest,
    pub(crate) request: CallRequest,
    /// Whether it may be sent again when nobody knows what became of it.
    pub(crate) repeatable: bool,
}

impl Gateway {
    pub fn new(limiter: Arc<dyn Limiter>) -> Self {
        Self { http: Arc::default(), batches: None, limiter, service_probes: Mutex::default() }
    }

    pub fn with_batches(self, journal: Arc<dyn BatchJournal>) -> Self {
        Self { batches: Some(Batches::new(Arc::clone(&self.http), journal)), ..self }
    }

    /// Why calls under a rate limit cannot be sent, if they cannot.
    pub fn limiter_outage(&self) -> Option<String> {
        self.limiter.outage()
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
        let ledger = caller.ledger;
        let (mut waiting_since, mut waited) = (Instant::now(), Duration::ZERO);
        let batch_bytes = exchange.batch_bytes(caller);
        let slots = caller.slots.acquire_many(batch_bytes.map_or(1, batch::slots_for));
        let _slots = unless_interrupted(ledger, slots).await?;
        let mut own = exchange.prepare(caller)?;
        let (began, mut retries, mut batch_failures) = (Instant::now(), 0, 0);
        loop {
            own.request.may_batch = batch_bytes.is_some() && batch_failures < MAX_BATCH_FAILURES;
            let admission = self.admit(ledger, &own.request).await?;
            own.request.is_probe = false;
            let grant = match admission {
                Admission::Granted(grant) => grant,
                Admission::Kept(bytes) => {
                    if let Some(value) = exchange.read_stored(&bytes) {
                        return Ok(value);
                    }
                    own.request.skip_kept = true;
                    continue;
                }
                Admission::Probe => {
                    match exchange.probe(caller)? {
                        Some(probe) => self.probe(caller, &exchange, probe).await?,
                        None => own.request.is_probe = true,
                    }
                    continue;
                }
            };
            unless_interrupted(ledger, ledger.may_send()).await??;
            let sent = Instant::now();
            waited += sent - waiting_since;
            let error = match self.send(caller, &exchange, &own, &grant, Some(waited)).await? {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            if error.class == ErrorClass::Request || error.failure.reason == Reason::InDoubt {
                return Err(error.failure);
            }
            // The ledger's retry policy is of ordinary calls alone.
            if grant.delivery != Delivery::Direct {
                batch_failures += u32::from(error.class != ErrorClass::Throttled);
                if batch_failures == MAX_BATCH_FAILURES {
                    static WARNED: Once = Once::new();
                    WARNED.call_once(|| {
                        tracing::warn!(
                            "calls that have failed in two batches now go at the full price"
                        );
                    });
                }
                let queue_time = if error.failure.reason == Reason::Quota {
                    BATCH_WINDOW
                } else {
                    Duration::ZERO
                };
                let patience = caller.provider.max_outage().saturating_add(queue_time);
                if error.class == ErrorClass::Throttled && began.elapsed() > patience {
                    return Err(error.failure);
                }
            }
            let pause = backoff(retries).max(error.wait.min(MAX_WAIT));
            unless_interrupted(ledger, sleep(pause)).await?;
            retries += 1;
            // A 429 and the pause after it count as waiting for a limit. Other backoff does not.
            waiting_since =
                if error.class == ErrorClass::Throttled { sent } else { Instant::now() };
        }
    }

    /// Waits for the ledger's answer and, if that is a grant, for the call's turn under the rates.
    async fn admit(
        &self,
        ledger: &dyn CallLedger,
        request: &CallRequest,
    ) -> Result<Admission, Failure> {
        let admission = unless_interrupted(ledger, ledger.open(request)).await??;
        if let Admission::Granted(Grant { charges, .. }) = &admission {
            unless_interrupted(ledger, self.pace(charges)).await?;
        }
        Ok(admission)
    }

    /// Only the ledger has a use for a probe's outcome.
    async fn probe(
        &self,
        caller: Caller<'_>,
        exchange: &impl Exchange,
        mut probe: Prepared,
    ) -> Result<(), Failure> {
        (probe.request.is_probe, probe.request.skip_kept) = (true, true);
        probe.request.key = Key::of("probe", &fastrand::u128(..));
        if let Admission::Granted(grant) = self.admit(caller.ledger, &probe.request).await? {
            drop(self.send(caller, exchange, &probe, &grant, None).await?);
        }
        Ok(())
    }

    /// Sends a granted call and records its outcome. It fails if the ledger ends the request there.
    /// `waited` is `None` for a probe, whose reply is not kept.
    async fn send<E: Exchange>(
        &self,
        caller @ Caller { ledger, provider, key, .. }: Caller<'_>,
        exchange: &E,
        Prepared { outgoing, request, repeatable }: &Prepared,
        grant: &Grant,
        waited: Option<Duration>,
    ) -> Result<Result<E::Value, CallError>, Failure> {
        let (span, sent, is_probe) = (exchange.span(), Instant::now(), waited.is_none());
        let timeout = provider.timeout.min(if is_probe { PROBE_TIMEOUT } else { Duration::MAX });
        let sanitize = |failure| sanitize(failure, &request.model, key);
        let (response, duration) = if grant.delivery == Delivery::Direct {
            (self.http.send(outgoing, timeout).await, sent.elapsed())
        } else {
            // The batch goes on if the job stops here, and the ledger keeps the call for the next.
            let batches =
                self.batches.as_ref().ok_or_else(|| Failure::internal("batches need a journal"))?;
            let (model, line) = exchange.batch_line(caller)?;
            let reply =
                Box::pin(batches.send(model, provider, key, (line, request.output_cap), grant));
            (unless_interrupted(ledger, reply).await?.map_err(sanitize)?, Duration::ZERO)
        };
        let options = provider.options(&request.model);
        let mut advertised = response.as_ref().map(wire::advertised_limits).unwrap_or_default();
        advertised.rpm = advertised.rpm.filter(|_| !options.states_daily_requests);
        let request_id = response.as_ref().ok().and_then(wire::request_id);
        let request_id = request_id.filter(|id| key.is_none_or(|key| key.redact(id) == *id));
        let (mut outcome, value) = match response.and_then(|it| exchange.read(&it, &options, &span))
        {
            Ok((outcome, value)) => (outcome, value.map_err(|why| request_error(sanitize(why)))),
            Err(mut error) => {
                if error.bill == Bill::InDoubt && !repeatable {
                    error.failure.reason = Reason::InDoubt;
                }
                error.failure = sanitize(error.failure);
                (Outcome::Failed(error.clone()), Err(error))
            }
        };
        if let (Outcome::Served { reply, .. }, true) = (&mut outcome, is_probe) {
            *reply = None;
        } else if let (Err(error), None) = (&value, outcome.throttled()) {
            span.failed(&error.failure);
        }
        let receipt = Receipt {
            duration,
            waited: waited.unwrap_or_default()
                + if duration.is_zero() { sent.elapsed() } else { Duration::ZERO },
            advertised,
            request_id,
            outcome,
        };
        span.receipt(&receipt);
        let Recorded { cost, failure } = ledger.record(grant.call, receipt).await?;
        span.end(cost);
        failure.map_or(Ok(value), Err)
    }
}

/// A reply that was served and is of no use, such as an empty one.
fn request_error(failure: Failure) -> CallError {
    CallError { class: ErrorClass::Request, failure, bill: Bill::None, wait: Duration::ZERO }
}

/// Exponential, with jitter of up to half, so that calls that failed together retry apart.
fn backoff(retries: u32) -> Duration {
    let doubled = INITIAL_BACKOFF.saturating_mul(2u32.saturating_pow(retries));
    doubled.min(MAX_BACKOFF).mul_f64(1.0 - fastrand::f64() / 2.0)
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
