//! Taking jobs from one lane, no more than can start soon.
//!
//! Each sweep has its own queue, slots and loop in each lane, so its waiting jobs hold back nobody
//! else's. The coordinator decides whose call goes next.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use memsweep_domain::BadInput;
use memsweep_domain::bridge::Runtime;
use memsweep_domain::model::{DEFAULT_CONCURRENCY, Origin};
use memsweep_gateway::{BATCH_SLOTS, Secret};
use memsweep_proto::{from_json, root_cause, v1};
use memsweep_queue::Offer;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;

use crate::state::Worker;

/// A job that calls nothing spends most of its life waiting for two commits, so many are held at once.
const LOCAL_JOBS: usize = 256;
/// Slots for each call in flight. A sweep with no call waiting at the coordinator would lose its turn there.
const SLOTS_PER_CALL: usize = 2;
/// Far above any real figure, and within what a semaphore can count.
const MAX_CALLS: usize = 1 << 20;
const POLL_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Lane {
    pub(crate) worker: Arc<Worker>,
    /// The route to its model. A bridged system's has no origin, and only limits its jobs.
    pub(crate) route: Route,
    /// For a bridged system: how it is run, and the routes to its models.
    pub(crate) bridged: Option<(Runtime, Vec<Route>)>,
    queue: String,
    /// Since when the queue has been unreachable, and why.
    queue_error: Mutex<Option<(Instant, String)>>,
}

/// How a lane's jobs reach one account: its origin, its key and their concurrency limits.
pub(crate) struct Route {
    /// The only origin that may be called by it, since the key is bound to it.
    pub(crate) origin: Option<Origin>,
    pub(crate) variable: Option<String>,
    pub(crate) key: Option<Secret>,
    /// The lane's calls, in flight or waiting.
    pub(crate) slots: Arc<Semaphore>,
    max_jobs: usize,
}

impl Route {
    fn connect(worker: &Worker, account: &v1::Account) -> Result<Self, BadInput> {
        let (origin, variable) = (Origin::of(&account.origin)?, account.api_key_env.clone());
        let key =
            variable.as_deref().map(|name| worker.options.keys.read(name, &origin)).transpose()?;
        let declared = account.concurrency.unwrap_or(DEFAULT_CONCURRENCY) as usize;
        let calls = worker.options.concurrency.map_or(declared, NonZeroUsize::get);
        let slots =
            if account.is_batched { BATCH_SLOTS } else { calls.saturating_mul(SLOTS_PER_CALL) };
        let slots = Self::unconnected(slots);
        Ok(Self { origin: Some(origin), variable, key, ..slots })
    }

    fn unconnected(slots: usize) -> Self {
        let max_jobs = slots.clamp(1, MAX_CALLS);
        let slots = Semaphore::new(max_jobs).into();
        Self { origin: None, variable: None, key: None, slots, max_jobs }
    }
}

impl Lane {
    /// Fails if this worker cannot serve the lane.
    pub(crate) fn new(worker: &Arc<Worker>, lane: &v1::Lane) -> Result<Arc<Self>, BadInput> {
        if !worker.options.lanes.takes(&lane.name) {
            return Err(BadInput::new("it is not among the worker's --lanes"));
        }
        let (route, bridged) = match (&lane.runtime_json, &lane.account) {
            (Some(json), _) => {
                let runtime: Runtime =
                    from_json(json).map_err(|status| BadInput::new(status.message()))?;
                worker.options.bridges.admit(&runtime)?;
                let routes = lane
                    .accounts
                    .iter()
                    .map(|it| Route::connect(worker, it))
                    .collect::<Result<_, _>>()?;
                (
                    Route::unconnected(
                        runtime.processes.min(worker.options.bridges.max_children).get(),
                    ),
                    Some((runtime, routes)),
                )
            }
            (None, Some(account)) => (Route::connect(worker, account)?, None),
            (None, None) => (Route::unconnected(LOCAL_JOBS), None),
        };
        let (worker, queue) = (Arc::clone(worker), lane.queue.clone());
        Ok(Arc::new(Self { worker, route, bridged, queue, queue_error: Mutex::default() }))
    }

    /// Waits until a job that calls nothing may work. Any other is paced by its calls.
    pub(crate) async fn local_permit(&self) -> Option<SemaphorePermit<'_>> {
        if self.route.origin.is_some() || self.bridged.is_some() {
            return None;
        }
        let local_permit = self.worker.local_slots.acquire().await.ok();
        // Or else hundreds would run back to back, while providers' replies went unread.
        yield_now().await;
        local_permit
    }

    /// The routes that its jobs may use.
    pub(crate) fn routes(&self) -> &[Route] {
        self.bridged.as_ref().map_or(std::slice::from_ref(&self.route), |(_, routes)| routes)
    }

    /// One job may make dozens of calls, so there is room only when no call is waiting for a slot.
    pub(crate) async fn take(&self, jobs: &mut JoinSet<()>) -> Vec<Offer> {
        while jobs.try_join_next().is_some() {}
        if jobs.len() >= self.route.max_jobs {
            jobs.join_next().await;
        }
        drop(self.local_permit().await);
        drop(self.route.slots.acquire().await);
        let free =
            (self.route.max_jobs - jobs.len()).min(self.route.slots.available_permits()).max(1);
        let taken = match &self.worker.queue {
            Some(queue) => {
                queue.take(&self.queue, free, POLL_TIMEOUT).await.map_err(|it| it.to_string())
            }
            None => self
                .worker
                .link
                .take(&self.queue, free, POLL_TIMEOUT)
                .await
                .map_err(|it| root_cause(&it)),
        };
        match taken {
            Ok(offers) => {
                *self.queue_error() = None;
                offers
            }
            Err(queue_error) => {
                let since = self.queue_error().take().map_or_else(Instant::now, |(since, _)| since);
                *self.queue_error() = Some((since, queue_error));
                sleep(RETRY_INTERVAL).await;
                Vec::new()
            }
        }
    }

    /// Why no job can be taken, if that has gone on for longer than a new lane takes to appear.
    pub(crate) fn outage(&self) -> Option<String> {
        self.queue_error()
            .clone()
            .filter(|(since, _)| since.elapsed() > 3 * POLL_TIMEOUT)
            .map(|(_, why)| why)
            .or_else(|| {
                self.routes()
                    .iter()
                    .find(|it| it.origin.is_some())
                    .and(self.worker.gateway.limiter_outage())
            })
            .or_else(|| self.worker.children.blockage(&self.bridged.as_ref()?.0))
    }

    fn queue_error(&self) -> MutexGuard<'_, Option<(Instant, String)>> {
        self.queue_error.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
