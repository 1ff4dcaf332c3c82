//! Lanes: how ready jobs get from the coordinator to workers.
//!
//! ```text
//! coordinator ──publish──▶ lane ──take──▶ worker ──claim──▶ coordinator
//! ```
//!
//! A lane carries only [`Ticket`]s, and promises little. It may lose one: the coordinator compares
//! [`Queue::waiting`] with what it published, and publishes the rest again. It may deliver one
//! twice: only the first claim is granted. Who holds a job is the ledger's business alone.

mod in_process;
mod streams;

use std::time::Duration;

use async_trait::async_trait;
use memsweep_domain::Key;

pub use in_process::InProcess;
pub use streams::RedisStreams;

/// A notice that a job is ready to be claimed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ticket {
    pub revision: u64,
    pub job: Key,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Offer {
    pub ticket: Ticket,
    /// The W3C context of the trace that its job belongs to, if it is traced.
    pub traceparent: Option<String>,
}

/// The queue cannot be reached. Nothing is lost by trying again later.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(String);

/// Any number of lanes, each first in, first out.
#[async_trait]
pub trait Queue: Send + Sync {
    async fn publish(&self, lane: &str, offers: &[Offer]) -> Result<(), Unavailable>;

    /// Removes up to `most` tickets from the front of a lane. Waits for the first, up to `timeout`.
    async fn take(
        &self,
        lane: &str,
        most: usize,
        timeout: Duration,
    ) -> Result<Vec<Offer>, Unavailable>;

    /// The tickets in a lane that nobody has taken.
    async fn waiting(&self, lane: &str) -> Result<Vec<Ticket>, Unavailable>;

    /// Forgets a lane and its tickets. Publishing to it makes it anew.
    async fn remove(&self, lane: &str) -> Result<(), Unavailable>;
}
