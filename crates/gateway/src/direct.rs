//! Calls outside any sweep, as `doctor` and `clean` make.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use memsweep_domain::call::{
    Admission, CallRequest, ErrorClass, Grant, Outcome, Receipt, Recorded,
};
use memsweep_domain::model::Provider;
use memsweep_domain::{Failure, Key, Reason};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use crate::{CallLedger, Caller, Gateway, InProcessLimiter, Secret};

const ATTEMPTS: u32 = 3;

/// One provider, called one request at a time with no ledger.
pub struct DirectClient {
    pub gateway: Gateway,
    provider: Provider,
    key: Option<Secret>,
    slots: Semaphore,
    time_limit: Duration,
    began: Instant,
    last: Mutex<Option<Receipt>>,
    /// The latest calls in a row that have failed.
    failures: AtomicU32,
}

impl DirectClient {
    /// A person is waiting, so a call gets few attempts, and after `time_limit` nothing more is sent.
    pub fn new(provider: Provider, key: Option<Secret>, time_limit: Duration) -> Self {
        let provider = Provider { timeout: provider.timeout.min(time_limit), ..provider };
        Self {
            gateway: Gateway::new(Arc::new(InProcessLimiter::default())),
            provider,
            key,
            slots: Semaphore::new(1),
            time_limit,
            began: Instant::now(),
            last: Mutex::default(),
            failures: 0.into(),
        }
    }

    pub fn caller(&self) -> Caller<'_> {
        let Self { provider, key, slots, .. } = self;
        Caller { ledger: self, provider, key: key.as_ref(), slots, variation: Key([0; 32]) }
    }

    pub fn last_receipt(&self) -> Option<Receipt> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[async_trait]
impl CallLedger for DirectClient {
    async fn open(&self, _: &CallRequest) -> Result<Admission, Failure> {
        Ok(Admission::Granted(Grant::default()))
    }

    async fn record(&self, _: u64, receipt: Receipt) -> Result<Recorded, Failure> {
        let has_tries_left = |class| match class {
            ErrorClass::Throttled => receipt.outcome.throttled() < Some(self.time_limit),
            ErrorClass::Transient => {
                self.failures.fetch_add(1, Relaxed) + 1 < self.provider.attempts.get().min(ATTEMPTS)
            }
            _ => false,
        };
        let failure = match &receipt.outcome {
            Outcome::Failed(error) if has_tries_left(error.class) => return Ok(Recorded::default()),
            Outcome::Failed(error) => Some(error.failure.clone()),
            Outcome::Served { .. } => None,
        };
        self.failures.store(0, Relaxed);
        *self.last.lock().unwrap_or_else(PoisonError::into_inner) = Some(receipt);
        Ok(Recorded { cost: None, failure })
    }

    async fn interrupted(&self) -> Failure {
        sleep_until(self.began + self.time_limit).await;
        let time_limit = humantime::format_duration(self.time_limit);
        Failure::new(
            Reason::Timeout,
            format!("it was still slow, rate-limited or failing after {time_limit}"),
        )
    }
}
