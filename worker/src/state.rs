//! What all of a worker's lanes and jobs share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memsweep_domain::saved::Answers;
use memsweep_gateway::Gateway;
use memsweep_proto::v1;
use memsweep_queue::Queue;
use memsweep_systems::{Memory, Remote};
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::cache::Cache;
use crate::children::Children;
use crate::link::Link;
use crate::options::Options;
use crate::window::Context;

pub(crate) struct Worker {
    pub(crate) identity: v1::Worker,
    pub(crate) options: Options,
    pub(crate) link: Arc<Link>,
    pub(crate) queue: Option<Arc<dyn Queue>>,
    pub(crate) gateway: Gateway,
    pub(crate) caches: Caches,
    pub(crate) children: Children,
    /// For the jobs that call nothing, of all sweeps.
    pub(crate) local_slots: Semaphore,
    /// The leases that it holds. Cancelling one's token interrupts that job.
    pub(crate) leases: Mutex<HashMap<u64, CancellationToken>>,
    /// Until when those leases are sure to be ours.
    pub(crate) renewed_until: watch::Sender<Instant>,
    pub(crate) stop: CancellationToken,
}

impl Worker {
    pub(crate) fn leases(&self) -> MutexGuard<'_, HashMap<u64, CancellationToken>> {
        self.leases.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct Caches {
    pub(crate) memories: Cache<Arc<Memory>>,
    pub(crate) remotes: Cache<Arc<Remote>>,
    pub(crate) contexts: Cache<Arc<Context>>,
    pub(crate) saved: Cache<Arc<Answers>>,
}
