//! Every call to a provider goes through here.
//!
//! - `gateway`: the life of a call, from its admission by the [`CallLedger`] to its receipt.
//! - `model` and `service`: what is sent to a model or a memory service, and how it is read.
//! - `relay`: a chat request that a bridged system wrote. `direct`: calls outside any sweep.
//! - `wire`: the wire formats. `wire::errors` classifies each HTTP status, such as a 429.
//! - `batch`: calls that go together through a provider's batch API, at half price.
//! - `retry`: what follows an error: another try, a wait behind a circuit breaker, or a failure.
//! - `limits`: an account's limits, declared and learned. `limiter`: pacing under them.
//! - `span`: a call's telemetry.

mod batch;
mod clock;
mod direct;
mod gateway;
mod http;
mod limiter;
mod limits;
mod model;
mod relay;
mod retry;
mod secret;
mod service;
mod span;
mod stored_reply;
mod wire;

use std::collections::BTreeMap;

use async_trait::async_trait;
use memsweep_domain::Failure;
use memsweep_domain::call::{Admission, CallRequest, Receipt, Recorded};
use memsweep_domain::model::{Model, ModelName, Provider};
use memsweep_domain::money::Price;

pub use batch::{BATCH_SLOTS, BatchJournal};
pub use clock::Stopwatch;
pub use direct::DirectClient;
pub use gateway::{Caller, Gateway};
pub use limiter::{InProcessLimiter, Limiter, RedisLimiter};
pub use limits::{AccountLimits, Bottleneck, Slot};
pub use model::chat_key;
pub use relay::Relayed;
pub use retry::{Action, Circuit, RetryPolicy};
pub use secret::Secret;
pub use service::{Api, Request};
pub use span::{captures_text, record_failure};
pub use stored_reply::Completion;

/// Where calls are recorded. The gateway's user supplies it, for one job.
#[async_trait]
pub trait CallLedger: Send + Sync {
    /// Waits until a call is admitted, or gives the reply that was kept under its key.
    async fn open(&self, request: &CallRequest) -> Result<Admission, Failure>;

    /// Resolves once it is safe to send: the job is still ours, and nobody has said to stop.
    async fn may_send(&self) -> Result<(), Failure> {
        Ok(())
    }

    /// Makes a call's outcome durable. Its reply is not used until this has succeeded.
    async fn record(&self, call: u64, receipt: Receipt) -> Result<Recorded, Failure>;

    /// Resolves when the job should stop. Waits end at once; a request in flight is finished.
    async fn interrupted(&self) -> Failure;

    /// Releases the calls that were granted and never sent. No call may be in flight.
    fn close(&self) -> Result<(), Failure> {
        Ok(())
    }
}

#[derive(Debug)]
pub struct Payer {
    /// A sweep's name, or another under which calls are recorded.
    pub name: String,
    pub models: Vec<Model>,
    pub providers: BTreeMap<String, Provider>,
    /// The prices that are known, by model name.
    pub prices: BTreeMap<String, Price>,
}

impl Payer {
    pub fn model(&self, name: &ModelName) -> Option<&Model> {
        self.models.iter().find(|model| model.name == *name)
    }

    pub fn provider(&self, model: &ModelName) -> Option<&Provider> {
        self.providers.get(&model.provider)
    }

    pub fn price(&self, model: &ModelName) -> Option<&Price> {
        self.prices.get(&model.to_string())
    }
}
