//! The gRPC service: a request becomes a command to the writer, or reads the store beside it.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use memsweep_bundle as bundle;
use memsweep_domain::LaneFilter;
use memsweep_domain::plan::Plan;
use memsweep_planner::environments::{self, EnvironmentCheck};
use memsweep_planner::{Blobs, Ceilings, Estimator, RunOptions};
use memsweep_proto::v1::coordinator_server::{Coordinator, CoordinatorServer};
use memsweep_proto::{from_json, key, money, refusal, to_json, v1};
use memsweep_queue::{Offer, Queue};
use memsweep_store::{Ledger, LocalRuns, Upload};
use memsweep_systems::bridge::{BridgeDirs, check_dependencies};
use tokio::sync::watch;
use tokio::time::timeout;
use tonic::{Request, Response, Status, Streaming};

use crate::clean::Cleanup;
use crate::delete::delete;
use crate::server::checks::Checks;
use crate::server::uploads::{self, Uploads};
use crate::server::{commands, transfer, work};
use crate::status::LiveStatus;
use crate::submission::{Source, Submission};
use crate::writer::{self, Handle, off_thread};

const MAX_POLL: Duration = Duration::from_secs(10);

type Reply<T> = Result<Response<T>, Status>;
type Chunks = BoxStream<'static, Result<v1::Chunk, Status>>;

#[derive(Clone)]
pub struct Service {
    /// `None` if no coordinator is running behind it.
    writer: Option<Handle>,
    queue: Option<Arc<dyn Queue>>,
    store: PathBuf,
    live: watch::Receiver<LiveStatus>,
    checks: Checks,
    uploads: Uploads,
    /// Set if bridged systems would run in this process.
    dirs: Option<BridgeDirs>,
    /// Data that an estimate may read and the store may lack.
    blobs: Blobs,
}

impl Service {
    pub(crate) fn new(
        writer: Handle,
        queue: Arc<dyn Queue>,
        store: PathBuf,
        live: watch::Receiver<LiveStatus>,
    ) -> Self {
        Self { writer: Some(writer), queue: Some(queue), live, ..Self::without_writer(store) }
    }

    /// Serves a store without running its sweeps. It creates no store, and only a change takes the
    /// lock, so it can read a backup or a store that another process is writing.
    pub fn without_writer(store: PathBuf) -> Self {
        Self {
            writer: None,
            queue: None,
            uploads: Uploads::new(store.clone()),
            store,
            live: watch::channel(LiveStatus::default()).1,
            checks: Checks::default(),
            dirs: None,
            blobs: Blobs::default(),
        }
    }

    /// Checks bridged systems' dependencies in this process, instead of asking a worker.
    #[must_use]
    pub fn with_bridge_dirs(self, dirs: BridgeDirs) -> Self {
        Self { dirs: Some(dirs), ..self }
    }

    /// Lets `Plan` read these blobs without their being stored.
    #[must_use]
    pub fn with_blobs(self, blobs: Blobs) -> Self {
        Self { blobs, ..self }
    }

    pub fn into_server(self) -> CoordinatorServer<Self> {
        CoordinatorServer::new(self).max_decoding_message_size(memsweep_proto::MAX_MESSAGE_BYTES)
    }

    /// The jobs that are ready or running in these lanes. At 0, they need no worker.
    pub async fn demand(&self, lanes: LaneFilter) -> Result<u64, Status> {
        let checks = self.checks.demand(&lanes);
        self.writer()?.ask(move |state| Ok(state.demand(&lanes) + checks)).await
    }

    /// Applies new ceilings to running sweeps too. With an error, the old ones stay and `status` shows it.
    pub async fn set_ceilings(&self, ceilings: Result<Ceilings, String>) -> Result<(), Status> {
        self.writer()?.ask(move |state| state.set_ceilings(ceilings)).await
    }

    /// Shows `observe` the progress of every revision, at each tick and whenever one starts or ends.
    pub async fn watch_all(mut self, observe: impl Fn(&v1::Progress)) {
        while self.live.changed().await.is_ok() {
            self.live.borrow().progress.values().for_each(|progress| observe(&progress.borrow()));
        }
    }

    async fn read_submission(
        &self,
        request: v1::SubmitRequest,
    ) -> Result<(Plan, RunOptions), Status> {
        let plan = self.uploads.bytes(request.plan).await?;
        Ok((from_json(&String::from_utf8_lossy(&plan))?, from_json(&request.options_json)?))
    }

    /// Gives each of a plan's bridged systems the environment that it is in now.
    pub async fn choose_environments(
        &self,
        plan: Plan,
    ) -> Result<(Plan, EnvironmentCheck), Status> {
        let known = self.with_ledger(Ledger::read_or_empty, move |ledger| {
            environments::known_systems(ledger, &plan).map(|known| (plan, known))
        });
        let (mut plan, known) = known.await?;
        let run_check = |check| async move {
            match &self.dirs {
                Some(dirs) => check_dependencies(&check, dirs).await.map_err(|it| it.detail),
                None => self.checks.ask(check).await,
            }
        };
        let checked = environments::choose(&mut plan, known, run_check).await;
        Ok((plan, checked.map_err(|bad| refusal(&bad))?))
    }

    fn writer(&self) -> Result<&Handle, Status> {
        let missing = || Status::failed_precondition("no coordinator is running this store");
        self.writer.as_ref().ok_or_else(missing)
    }

    /// Reads through a connection of its own, so that neither it nor the writer holds up the other.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Ledger) -> memsweep_store::Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        self.with_ledger(Ledger::read, read).await
    }

    async fn with_ledger<T: Send + 'static>(
        &self,
        open: fn(&Path) -> memsweep_store::Result<Ledger>,
        work: impl FnOnce(&Ledger) -> memsweep_store::Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        let store = self.store.clone();
        off_thread(move || work(&open(&store)?)).await
    }

    /// Changes a store that no coordinator is running, as its only writer.
    async fn write_alone<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Ledger) -> memsweep_store::Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        // Reading first fails where there is no store, instead of making one.
        let lock = |store: &Path| {
            let ledger = Ledger::read(store).map(drop).and_then(|()| Ledger::write(store))?;
            // A run may be about to take the store over from one that has just ended.
            if LocalRuns::find(store)?.is_empty() {
                Ok(ledger)
            } else {
                Err(Ledger::in_use(store).into())
            }
        };
        self.with_ledger(lock, change).await
    }

    /// Sends what is read through a connection of its own, as it is read.
    fn stream(
        &self,
        open: fn(&Path) -> memsweep_store::Result<Ledger>,
        read: impl FnOnce(&Ledger, &mut dyn Write) -> memsweep_store::Result<()> + Send + 'static,
    ) -> Response<Chunks> {
        let store = self.store.clone();
        Response::new(transfer::send(move |out| read(&open(&store)?, out)).boxed())
    }
}

#[tonic::async_trait]
impl Coordinator for Service {
    type BackupStream = Chunks;
    type BundleStream = Chunks;
    type GetBlobStream = Chunks;
    type ReportStream = Chunks;
    type WatchStream = BoxStream<'static, Result<v1::Progress, Status>>;
    type WorkStream = BoxStream<'static, Result<v1::WorkReply, Status>>;

    async fn missing_blobs(&self, request: Request<v1::Hashes>) -> Reply<v1::Hashes> {
        let asked: Vec<_> =
            request.get_ref().hashes.iter().map(|h| key(h)).collect::<Result<_, _>>()?;
        let missing = self.read(move |ledger| ledger.damaged_blobs(asked)).await?;
        Ok(Response::new(v1::Hashes { hashes: missing.iter().map(|it| it.0.to_vec()).collect() }))
    }

    async fn put_part(&self, request: Request<v1::Part>) -> Reply<v1::Empty> {
        self.uploads.add(request.into_inner()).await.map(empty)
    }

    async fn put_blob(&self, request: Request<v1::Part>) -> Reply<v1::BlobRef> {
        let (writer, store) = (self.writer()?, self.store.clone());
        let content = self.uploads.finish(Some(request.into_inner())).await?;
        let upload = off_thread(move || Upload::pack(&store, content)).await?;
        let hash = writer.ask(move |state| state.ledger.put_upload(upload)).await?;
        Ok(Response::new(v1::BlobRef { hash: hash.0.to_vec() }))
    }

    async fn get_blob(&self, request: Request<v1::BlobRef>) -> Reply<Chunks> {
        let hash = key(&request.get_ref().hash)?;
        Ok(self.stream(Ledger::read, move |ledger, out| ledger.read_blob(hash, out)))
    }

    async fn plan(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::Estimate> {
        let (plan, run_options) = self.read_submission(request.into_inner()).await?;
        let (plan, checked) = self.choose_environments(plan).await?;
        let LiveStatus { workers, ceilings, .. } = self.live.borrow().clone();
        let (blobs, workers) = (self.blobs.clone(), workers.len());
        let estimate = self.with_ledger(Ledger::read_or_empty, move |ledger| {
            Estimator { ledger, blobs: &blobs, workers }.preview(plan, &run_options, &ceilings)
        });
        let mut estimate = estimate.await?;
        estimate.assumptions.extend(checked.notes);
        Ok(Response::new(estimate))
    }

    async fn submit(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::Progress> {
        let checked =
            request.get_ref().environment_check_json.as_deref().map(from_json).transpose()?;
        let (plan, run_options) = self.read_submission(request.into_inner()).await?;
        let (plan, checked) = match checked {
            Some(checked) => (plan, checked),
            None => self.choose_environments(plan).await?,
        };
        let submission = Submission { source: Source::Plan(plan.into()), options: run_options };
        commands::submit(self.writer()?, submission, checked).await.map(Response::new)
    }

    async fn watch(&self, request: Request<v1::WatchRequest>) -> Reply<Self::WatchStream> {
        let revision = request.get_ref().revision_id;
        let mut updates = self.writer()?.ask(move |state| state.watch(revision)).await?;
        updates.mark_changed();
        let until_it_ends = stream::unfold(Some(updates), |updates| async {
            let mut updates = updates?;
            let changed = updates.changed().await;
            let progress = updates.borrow_and_update().clone();
            Some(match (progress.running, changed) {
                (false, _) => (Ok(progress), None),
                (true, Ok(())) => (Ok(progress), Some(updates)),
                (true, Err(_)) => (Err(writer::stopped()), None),
            })
        });
        Ok(Response::new(until_it_ends.boxed()))
    }

    async fn cancel(&self, request: Request<v1::SweepRef>) -> Reply<v1::Empty> {
        let sweep = request.into_inner().sweep;
        self.writer()?.ask(move |state| state.cancel(&sweep)).await.map(empty)
    }

    async fn retry(&self, request: Request<v1::RetryRequest>) -> Reply<v1::Progress> {
        let v1::RetryRequest { sweep, options_json, budget } = request.into_inner();
        let source = Source::Retry { sweep, budget: budget.map(money) };
        let submission = Submission { source, options: from_json(&options_json)? };
        commands::submit(self.writer()?, submission, EnvironmentCheck::default())
            .await
            .map(Response::new)
    }

    async fn set_priority(&self, request: Request<v1::PriorityRequest>) -> Reply<v1::Empty> {
        let v1::PriorityRequest { sweep, priority } = request.into_inner();
        self.writer()?.ask(move |state| state.set_priority(&sweep, priority)).await.map(empty)
    }

    async fn status(&self, request: Request<v1::SweepRef>) -> Reply<v1::StatusReply> {
        let (sweep, live) = (request.into_inner().sweep, self.live.borrow().clone());
        self.read(move |ledger| live.status(ledger, &sweep)).await.map(Response::new)
    }

    async fn report(&self, request: Request<v1::ReportRequest>) -> Reply<Chunks> {
        let v1::ReportRequest { sweep, query_json } = request.into_inner();
        let query = from_json(&query_json)?;
        Ok(self.stream(Ledger::read_in_turn, move |ledger, out| {
            let mut send = |page| Ok(out.write_all((to_json(&page) + "\n").as_bytes())?);
            memsweep_report::query(ledger, &sweep, &query, |page| send(Some(page)))?;
            send(None)
        }))
    }

    async fn clean(&self, request: Request<v1::CleanRequest>) -> Reply<v1::CleanReply> {
        let request = request.into_inner();
        let reply = if let Some(writer) = &self.writer {
            commands::clean(writer, request).await
        } else {
            let clean = move |ledger: &Ledger| {
                ledger.atomically(|| Cleanup::find(ledger, &request, false)?.apply(ledger))
            };
            self.write_alone(clean).await
        };
        reply.map(Response::new)
    }

    async fn delete(&self, request: Request<v1::DeleteRequest>) -> Reply<v1::DeleteReply> {
        let (request, is_live) = (request.into_inner(), self.writer.is_some());
        let reply = if !request.erase {
            self.read(move |ledger| delete(ledger, &request, is_live)).await
        } else if let Some(writer) = &self.writer {
            let erase = writer.ask(move |state| {
                let reply = delete(&state.ledger, &request, is_live)?;
                if reply.jobs == 0 {
                    state.compact(&reply.sweep)?;
                }
                Ok(reply)
            });
            erase.await
        } else {
            let erase = self.write_alone(move |ledger| {
                let reply = delete(ledger, &request, is_live)?;
                ledger.compact().map(|()| reply)
            });
            erase.await
        };
        reply.map(Response::new)
    }

    async fn settle(&self, request: Request<v1::SettleRequest>) -> Reply<v1::Empty> {
        let v1::SettleRequest { calls, billed } = request.into_inner();
        let settle =
            move |ledger: &Ledger| ledger.atomically(|| ledger.settle(&calls, money(billed)));
        let settled = match &self.writer {
            Some(writer) => {
                writer
                    .ask(move |state| settle(&state.ledger).and_then(|()| state.update_runs()))
                    .await
            }
            None => self.write_alone(settle).await,
        };
        settled.map(empty)
    }

    async fn check(&self, _: Request<v1::Empty>) -> Reply<v1::Empty> {
        let check = |ledger: &Ledger| ledger.check_file().and_then(|()| ledger.check_blobs());
        self.with_ledger(Ledger::read_or_empty, check).await.map(empty)
    }

    async fn backup(&self, request: Request<v1::SweepRef>) -> Reply<Chunks> {
        let sweep = Some(request.into_inner().sweep).filter(|sweep| !sweep.is_empty());
        Ok(self.stream(Ledger::read, move |ledger, out| {
            transfer::backup(ledger, sweep.as_deref(), out)
        }))
    }

    async fn get_plan(&self, request: Request<v1::SweepRef>) -> Reply<v1::StoredPlan> {
        let sweep = request.into_inner().sweep;
        let found = self.read(move |ledger| ledger.find(&sweep)).await?;
        Ok(Response::new(v1::StoredPlan {
            plan_json: to_json(&found.plan),
            revision: found.number,
        }))
    }

    async fn bundle(&self, request: Request<v1::SweepRef>) -> Reply<Chunks> {
        let sweep = request.into_inner().sweep;
        Ok(self.stream(Ledger::read_in_turn, move |ledger, out| bundle::pack(ledger, &sweep, out)))
    }

    async fn seed(&self, request: Request<v1::SeedRequest>) -> Reply<v1::SweepRef> {
        let v1::SeedRequest { bundle, name } = request.into_inner();
        let file = self.uploads.finish(bundle).await?.into_file().map_err(uploads::unusable)?;
        Ok(Response::new(v1::SweepRef { sweep: commands::seed(self.writer()?, file, name).await? }))
    }

    async fn renew(&self, request: Request<v1::RenewRequest>) -> Reply<v1::RenewReply> {
        let v1::RenewRequest { worker, leases, lanes, draining, checks, queues, revision_id } =
            request.into_inner();
        let worker = v1::Worker::check_version(worker)
            .inspect_err(|why| tracing::warn!("{}", why.message()))?;
        let checks = self.checks.exchange(&checks);
        let (name, known) = (worker.name.clone(), HashSet::<String>::from_iter(queues));
        let renewed = self.writer()?.ask(move |state| {
            let reply = v1::RenewReply {
                checks,
                ..state.renew(worker, leases, lanes, draining, revision_id)
            };
            Ok((reply, state.lanes_changed.subscribe()))
        });
        let (mut reply, mut runs) = renewed.await?;
        // With no news, the answer waits out the beat here, so that a new lane is heard of at once.
        let no_news =
            reply.lost.is_empty() && known == reply.lanes.iter().map(|l| l.queue.clone()).collect();
        if no_news && timeout(reply.heartbeat_interval(), runs.changed()).await.is_ok() {
            reply.lanes =
                self.writer()?.ask(move |state| Ok(state.lanes_for(&name, revision_id))).await?;
        }
        Ok(Response::new(reply))
    }

    async fn take(&self, request: Request<v1::TakeRequest>) -> Reply<v1::TakeReply> {
        let v1::TakeRequest { queue: name, most, timeout_micros } = request.into_inner();
        let (queue, most) = (self.queue.as_ref().ok_or_else(writer::stopped)?, most.try_into());
        let wait = Duration::from_micros(timeout_micros).min(MAX_POLL);
        let taken = queue.take(&name, most.unwrap_or(usize::MAX), wait).await;
        let offers = taken.map_err(|error| Status::unavailable(error.to_string()))?.into_iter();
        let message = |Offer { ticket, traceparent }| v1::Offer {
            revision_id: ticket.revision,
            job: ticket.job.0.to_vec(),
            traceparent,
        };
        Ok(Response::new(v1::TakeReply { offers: offers.map(message).collect() }))
    }

    async fn work(&self, request: Request<Streaming<v1::WorkRequest>>) -> Reply<Self::WorkStream> {
        Ok(Response::new(
            work::serve(self.writer()?.clone(), self.uploads.clone(), request.into_inner()).boxed(),
        ))
    }
}

fn empty((): ()) -> Response<v1::Empty> {
    Response::new(v1::Empty {})
}
