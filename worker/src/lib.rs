//! Pulls jobs from lanes and runs their stages. A worker keeps nothing that it could not fetch again.
//!
//! - `heartbeat` renews leases, and starts and stops one `lane` for each that the coordinator names.
//! - `lane` takes tickets when there is room, and claims their jobs; `keys` says whether it may.
//! - `job` is one job under its lease; `stages` is the work itself.
//! - `children` are the processes of bridged systems: which may run, and how many.
//! - `link` reaches the coordinator, and retries while that is down.

mod cache;
mod children;
mod heartbeat;
mod job;
mod keys;
mod lane;
mod link;
mod stages;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use memsweep_domain::LaneFilter;
use memsweep_gateway::{Gateway, Limiter};
use memsweep_proto::{Client, v1};
use memsweep_queue::Queue;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::Status;

pub use children::Bridges;
pub use keys::{Binding, Keys};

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
    /// Where it says whether its coordinator is answering.
    pub liveness: Liveness,
    pub bridges: Bridges,
}

/// Until when a worker's leases are sure to be its own. Clones share it.
#[derive(Debug, Clone)]
pub struct Liveness(watch::Sender<Instant>);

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

/// Works until `stop` is cancelled. Then it sends nothing new, records the replies that are on
/// their way, gives its unfinished jobs back, and returns. Fails only if it is rejected.
pub async fn run(
    client: Client,
    queue: Arc<dyn Queue>,
    limiter: Arc<dyn Limiter>,
    options: Options,
    stop: CancellationToken,
) -> Result<(), Status> {
    let worker = Worker {
        identity: v1::Worker::new(options.name.clone()),
        renewed_until: options.liveness.0.clone(),
        children: children::Children::new(options.bridges.max_children),
        options,
        link: link::Link::new(client),
        queue,
        gateway: Gateway::new(limiter),
        caches: stages::Caches::default(),
        slots: Mutex::default(),
        leases: Mutex::default(),
        stop,
    };
    let ended = heartbeat::run(Arc::new(worker)).await;
    memsweep_systems::bridge::finish_closing().await;
    ended
}

struct Worker {
    identity: v1::Worker,
    options: Options,
    link: link::Link,
    queue: Arc<dyn Queue>,
    gateway: Gateway,
    caches: stages::Caches,
    children: children::Children,
    slots: Mutex<lane::Slots>,
    /// The leases that it holds. Cancelling one's token interrupts that job.
    leases: Mutex<HashMap<u64, CancellationToken>>,
    /// Until when those leases are sure to be ours.
    renewed_until: watch::Sender<Instant>,
    stop: CancellationToken,
}

impl Worker {
    fn leases(&self) -> std::sync::MutexGuard<'_, HashMap<u64, CancellationToken>> {
        self.leases.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
