//! Every call to a provider goes through here.
//!
//! - `gateway`: the life of a call, from asking the [`CallLedger`] to handing in the receipt.
//! - `model` and `service`: what is sent to a model or a memory service, and how it is read.
//! - `relay`: a chat request that a bridged system wrote.
//! - `retry`: what to do after a setback, as a plain function.
//! - `wire`: the wire formats. They classify errors, and never sleep.
//! - `span`: what telemetry is told of a call.
//! - `limiter`: pacing under rate limits.

mod gateway;
mod http;
mod kept;
mod limiter;
mod model;
mod relay;
mod retry;
mod secret;
mod service;
mod span;
mod unbooked;
mod wire;

use async_trait::async_trait;
use memsweep_domain::Failure;
use memsweep_domain::call::{Admission, CallRequest, Receipt, Recorded};

pub use gateway::{Caller, Gateway};
pub use kept::Completion;
pub use limiter::{InProcessLimiter, Limiter, RedisLimiter};
pub use model::chat_key;
pub use relay::Relayed;
pub use secret::Secret;
pub use service::{Api, Request};
pub use span::{captures_text, record_failure};
pub use unbooked::DirectClient;

/// Where calls are booked. The gateway's user supplies it, for one job.
#[async_trait]
pub trait CallLedger: Send + Sync {
    /// Waits for leave to make a call, or gives the reply that was kept under its key.
    async fn open(&self, intent: &CallRequest) -> Result<Admission, Failure>;

    /// Resolves once it is safe to send: the job is still ours, and nobody has said to stop.
    async fn may_send(&self) -> Result<(), Failure>;

    /// Makes a call's outcome durable. Its reply is not used until this has succeeded.
    async fn record(&self, call: u64, receipt: Receipt) -> Result<Recorded, Failure>;

    /// Resolves when the job should stop. Waits end at once; a request in flight is seen through.
    async fn interrupted(&self) -> Failure;
}
