//! Taking jobs from one lane, no more than can start soon.
//!
//! Each lane has its own jobs and its own loop, so a slow provider or model holds back no other.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use memsweep_domain::BadInput;
use memsweep_domain::bridge::Runtime;
use memsweep_domain::model::{DEFAULT_CONCURRENCY, Origin};
use memsweep_gateway::Secret;
use memsweep_proto::{from_json, v1};
use memsweep_queue::Offer;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{Worker, job};

/// A job that calls nothing spends most of its life waiting for two commits, so many are held at once.
const LOCAL_JOBS: usize = 256;
/// Few of them are at work, since each may have a whole history in memory.
const LOCAL_TURNS: usize = 16;
/// Far above any real figure, and within what a semaphore can count.
const MAX_CALLS: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// For each origin, name of a key and width, the slots that its lanes share.
pub(crate) type Slots = HashMap<(Option<Origin>, Option<String>, usize), Arc<Semaphore>>;

pub(crate) struct Lane {
    pub(crate) worker: Arc<Worker>,
    /// The way to its model. A bridged system's leads nowhere, and only counts its jobs.
    pub(crate) way: Way,
    /// For a bridged system: how it is run, and the ways to its models.
    pub(crate) bridged: Option<(Runtime, Vec<Way>)>,
    name: String,
    /// Since when the queue has been away, and why.
    away: Mutex<Option<(Instant, String)>>,
}

/// One account, as a lane's jobs reach it.
pub(crate) struct Way {
    /// The only origin that may be called by it, since the key is bound to it.
    pub(crate) origin: Option<Origin>,
    pub(crate) variable: Option<String>,
    pub(crate) key: Option<Secret>,
    /// The lane's calls, in flight or waiting. In the local lane, its jobs that are at work.
    pub(crate) places: Semaphore,
    /// This worker's calls in flight to the provider, which that provider's other lanes share.
    pub(crate) slots: Arc<Semaphore>,
    width: usize,
}

impl Way {
    fn to(worker: &Worker, account: &v1::Account) -> Result<Self, BadInput> {
        let (origin, variable) = (Origin::of(&account.origin)?, account.api_key_env.clone());
        let key =
            variable.as_deref().map(|name| worker.options.keys.read(name, &origin)).transpose()?;
        // The coordinator keeps to a declared limit. With a few more calls in its line, each slot is
        // given again in the very commit that frees it.
        let declared = account.concurrency.map(|calls| calls.saturating_add(calls / 8));
        let usual = declared.unwrap_or(DEFAULT_CONCURRENCY) as usize;
        let width = worker.options.concurrency.map_or(usual, NonZeroUsize::get);
        let own = Self { origin: Some(origin), variable, key, ..Self::nowhere(width) };
        let mut accounts = worker.slots.lock().unwrap_or_else(PoisonError::into_inner);
        let shared = accounts.entry((own.origin.clone(), own.variable.clone(), own.width));
        Ok(Self { slots: Arc::clone(shared.or_insert(own.slots)), ..own })
    }

    fn nowhere(width: usize) -> Self {
        let width = width.clamp(1, MAX_CALLS);
        let (places, slots) = (Semaphore::new(width), Semaphore::new(width).into());
        Self { origin: None, variable: None, key: None, places, slots, width }
    }
}

impl Lane {
    /// Fails if this worker cannot serve the lane.
    pub(crate) fn new(worker: &Arc<Worker>, lane: &v1::Lane) -> Result<Arc<Self>, BadInput> {
        if !worker.options.lanes.takes(&lane.name) {
            return Err(BadInput::new("it is not among the worker's --lanes"));
        }
        let (way, bridged) = match (&lane.runtime_json, &lane.account) {
            (Some(json), _) => {
                let runtime: Runtime =
                    from_json(json).map_err(|status| BadInput::new(status.message()))?;
                worker.options.bridges.admit(&runtime)?;
                let ways =
                    lane.accounts.iter().map(|it| Way::to(worker, it)).collect::<Result<_, _>>()?;
                (
                    Way::nowhere(runtime.processes.min(worker.options.bridges.most).get()),
                    Some((runtime, ways)),
                )
            }
            (None, Some(account)) => (Way::to(worker, account)?, None),
            (None, None) => {
                (Way { places: Semaphore::new(LOCAL_TURNS), ..Way::nowhere(LOCAL_JOBS) }, None)
            }
        };
        let (worker, name) = (Arc::clone(worker), lane.name.clone());
        Ok(Arc::new(Self { worker, way, bridged, name, away: Mutex::default() }))
    }

    /// Waits until a job that calls nothing may work. Any other is paced by its calls.
    pub(crate) async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        if self.way.origin.is_some() || self.bridged.is_some() {
            return None;
        }
        let turn = self.way.places.acquire().await.ok();
        // Or else hundreds would run back to back, while providers' replies went unread.
        yield_now().await;
        turn
    }

    /// Each way that its jobs have to a provider.
    pub(crate) fn ways(&self) -> &[Way] {
        self.bridged.as_ref().map_or(std::slice::from_ref(&self.way), |(_, ways)| ways)
    }

    /// Takes jobs until `intake` is cancelled, then waits for those that it took.
    pub(crate) async fn serve(self: Arc<Self>, intake: CancellationToken) {
        let mut jobs = JoinSet::new();
        while let Some(offers) = intake.run_until_cancelled(self.take(&mut jobs)).await {
            for offer in offers {
                let slot = Arc::clone(&self.way.slots).try_acquire_owned().ok();
                jobs.spawn(Arc::clone(&self).claim(offer, slot));
            }
        }
        jobs.join_all().await;
        self.bridged.iter().for_each(|(runtime, _)| self.worker.children.dismiss(runtime));
    }

    /// One job may make dozens of calls, so there is room only when no call is waiting for a slot.
    async fn take(&self, jobs: &mut JoinSet<()>) -> Vec<Offer> {
        while jobs.try_join_next().is_some() {}
        if jobs.len() >= self.way.width {
            jobs.join_next().await;
        }
        drop(self.way.places.acquire().await);
        drop(self.way.slots.acquire().await);
        let room = (self.way.width - jobs.len()).min(self.way.slots.available_permits()).max(1);
        match self.worker.queue.take(&self.name, room, PATIENCE).await {
            Ok(offers) => {
                *self.away() = None;
                offers
            }
            Err(away) => {
                let since = self.away().take().map_or_else(Instant::now, |(since, _)| since);
                *self.away() = Some((since, away.to_string()));
                sleep(RETRY_INTERVAL).await;
                Vec::new()
            }
        }
    }

    /// Why no job can be taken, if that has gone on for longer than a new lane takes to appear.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.away().clone().filter(|(since, _)| since.elapsed() > 3 * PATIENCE).map(|(_, why)| why)
    }

    fn away(&self) -> MutexGuard<'_, Option<(Instant, String)>> {
        self.away.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `slot` stands for the job's first call until the job can ask for a slot itself.
    async fn claim(self: Arc<Self>, offer: Offer, slot: Option<OwnedSemaphorePermit>) {
        let Offer { ticket, traceparent } = offer;
        let request = v1::ClaimRequest {
            worker: Some(self.worker.identity.clone()),
            revision_id: ticket.revision,
            job: ticket.job.0.to_vec(),
        };
        let claimed = self.worker.link.jobs.claim(request).await;
        drop(slot);
        // If the claim was refused outright, so will the next heartbeat be, which says why.
        if let Ok(v1::ClaimReply { job: Some(job) }) = claimed {
            job::run(&self, ticket.job, job, traceparent).await;
        }
    }
}
