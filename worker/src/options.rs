//! What a worker is started with.

use std::num::NonZeroUsize;

use memsweep_domain::LaneFilter;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::children::Bridges;
use crate::keys::Keys;

#[derive(Clone)]
pub struct Options {
    /// What the coordinator calls it. No two live workers should share a name.
    pub name: String,
    /// Its most calls in flight to each provider. The default is what the sweep declares for the
    /// provider, or else 32. Limits that hold for all workers together come on top.
    pub concurrency: Option<NonZeroUsize>,
    /// Where the keys in its environment may be sent.
    pub keys: Keys,
    pub lanes: LaneFilter,
    /// Set if it serves this revision alone.
    pub revision: Option<u64>,
    /// Where it says whether its coordinator is answering.
    pub liveness: Liveness,
    pub bridges: Bridges,
}

/// Until when a worker's leases are sure to be its own. Clones share it.
#[derive(Debug, Clone)]
pub struct Liveness(pub(crate) watch::Sender<Instant>);

impl Default for Liveness {
    fn default() -> Self {
        Self(watch::Sender::new(Instant::now()))
    }
}

impl Liveness {
    /// Whether the coordinator has answered within the term of a lease.
    pub fn is_connected(&self) -> bool {
        *self.0.borrow() > Instant::now()
    }
}
