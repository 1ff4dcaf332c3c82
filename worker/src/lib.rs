//! Pulls jobs from lanes and runs their stages. A worker keeps nothing that it could not fetch again.
//!
//! - `heartbeat` renews leases, and starts and stops one `lane` for each that the coordinator names.
//! - `lane` takes tickets when there is room, and `intake` claims their jobs; `keys` says whether it may.
//! - `execute` runs one job under its lease; `stages` is the work itself, and `job` what they work with.
//! - `children` are the processes of bridged systems: which may run, and how many.
//! - `link` reaches the coordinator, and retries while that is down.
//! - `state` is what all of these share.

mod blocking;
mod cache;
mod checks;
mod children;
mod execute;
mod heartbeat;
mod intake;
mod job;
mod keys;
mod lane;
mod link;
mod options;
mod stages;
mod state;
mod window;

use std::sync::{Arc, Mutex};

use memsweep_gateway::{Gateway, Limiter};
use memsweep_proto::{Client, v1};
use memsweep_queue::Queue;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tonic::Status;

pub use self::children::Bridges;
pub use self::keys::{Binding, Keys};
pub use self::options::{Liveness, Options};
use self::state::{Caches, Worker};

/// Few jobs that call nothing run at once, since each may have a whole history in memory.
const LOCAL_RUNNING: usize = 16;

/// Works until `stop` is cancelled. Then it sends nothing new, records the replies that are on
/// their way, gives its unfinished jobs back, and returns. Fails only if it is rejected.
///
/// With no `queue`, it takes its tickets through the coordinator.
pub async fn run(
    client: Client,
    queue: Option<Arc<dyn Queue>>,
    limiter: Arc<dyn Limiter>,
    options: Options,
    stop: CancellationToken,
) -> Result<(), Status> {
    let link = Arc::new(link::Link::new(client));
    let worker = Worker {
        identity: v1::Worker::new(options.name.clone()),
        renewed_until: options.liveness.0.clone(),
        children: children::Children::new(options.bridges.max_children),
        options,
        queue,
        gateway: Gateway::new(limiter).with_batches(Arc::clone(&link) as _),
        link,
        caches: Caches::default(),
        local_slots: Semaphore::new(LOCAL_RUNNING),
        leases: Mutex::default(),
        stop,
    };
    let ended = heartbeat::run(Arc::new(worker)).await;
    memsweep_systems::bridge::finish_closing().await;
    ended
}
