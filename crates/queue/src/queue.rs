//! What every kind of queue offers.

use std::time::Duration;

use async_trait::async_trait;
use memsweep_domain::Key;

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

/// Only a queue in Redis can fail. Nothing is lost by trying again later.
pub(crate) type Result<T> = std::result::Result<T, memsweep_redis::Error>;

/// Any number of lanes, each first in, first out.
#[async_trait]
pub trait Queue: Send + Sync {
    async fn publish(&self, lane: &str, offers: &[Offer]) -> Result<()>;

    /// Removes up to `most` tickets from the front of a lane. Waits for the first, up to `timeout`.
    async fn take(&self, lane: &str, most: usize, timeout: Duration) -> Result<Vec<Offer>>;

    /// The tickets in a lane that nobody has taken.
    async fn waiting(&self, lane: &str) -> Result<Vec<Ticket>>;

    /// Forgets a lane and its tickets. Publishing to it makes it anew.
    async fn remove(&self, lane: &str) -> Result<()>;
}
