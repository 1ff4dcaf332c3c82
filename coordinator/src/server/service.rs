//! The gRPC service: a request becomes a command to the writer, or reads the store beside it.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use futures::executor::block_on_stream;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use memsweep_bundle as bundle;
use memsweep_domain::LaneFilter;
use memsweep_domain::plan::Plan;
use memsweep_planner::environments::{self, EnvironmentCheck};
use memsweep_planner::{Blobs, Ceilings, Estimator, RunOptions};
use memsweep_proto::v1::coordinator_server::{Coordinator, CoordinatorServer};
use memsweep_proto::{from_json, key, money, refusal, to_json, v1};
use memsweep_store::{Ledger, Upload};
use memsweep_systems::bridge::{BridgeDirs, check_dependencies};
use tokio::sync::watch;
use tokio::time::timeout;
use tonic::{Request, Response, Status, Streaming};

use crate::clean::Cleanup;
use crate::server::checks::Checks;
use crate::server::{commands, transfer, work};
use crate::status::LiveStatus;
use crate::submission::{Source, Submission};
use crate::writer::{self, Handle, off_thread};

type Reply<T> = Result<Response<T>, Status>;
type Chunks = BoxStream<'static, Result<v1::Chunk, Status>>;

#[derive(Clone)]
pub struct Service {
    /// `None` if no coordinator is running behind it.
    writer: Option<Handle>,
    store: PathBuf,
    live: watch::Receiver<LiveStatus>,
    ceilings: Ceilings,
    checks: Checks,
    /// Set if bridged systems run in this process's own worker.
    dirs: Option<BridgeDirs>,
    /// Data that an estimate may read and the store may lack.
    blobs: Blobs,
}

impl Service {
    pub(crate) fn new(
        writer: Handle,
        store: PathBuf,
        live: watch::Receiver<LiveStatus>,
        ceilings: Ceilings,
    ) -> Self {
        Self { writer: Some(writer), live, ceilings, ..Self::without_writer(store) }
    }

    /// Serves a store without running its sweeps. It creates no store, and only `Clean` takes the
    /// lock, so it can read a backup or a store that another process is writing.
    pub fn without_writer(store: PathBuf) -> Self {
        Self {
            writer: None,
            store,
            live: watch::channel(LiveStatus::default()).1,
            ceilings: Ceilings::default(),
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

    /// Shows `observe` the progress of every revision, at each tick and whenever one starts or ends.
    pub async fn watch_all(mut self, observe: impl Fn(&v1::Progress)) {
        while self.live.changed().await.is_ok() {
            self.live.borrow().progress.values().for_each(|progress| observe(&progress.borrow()));
        }
    }

    /// Gives each of a plan's bridged systems the environment that it is in now.
    async fn choose_environments(&self, plan: Plan) -> Result<(Plan, EnvironmentCheck), Status> {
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

    /// Sends what is read in that way, as it is read.
    fn stream(
        &self,
        read: impl FnOnce(&Ledger, &mut dyn Write) -> memsweep_store::Result<()> + Send + 'static,
    ) -> Response<Chunks> {
        let store = self.store.clone();
        Response::new(transfer::send(move |out| read(&Ledger::read(&store)?, out)).boxed())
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

    async fn put_blob(&self, request: Request<Streaming<v1::Chunk>>) -> Reply<v1::BlobRef> {
        let chunks = request.into_inner().map_ok(|chunk| chunk.data).map_err(io::Error::other);
        let (writer, store) = (self.writer()?, self.store.clone());
        let upload = off_thread(move || Upload::pack(&store, block_on_stream(chunks))).await?;
        let hash = writer.ask(move |state| state.ledger.put_upload(upload)).await?;
        Ok(Response::new(v1::BlobRef { hash: hash.0.to_vec() }))
    }

    async fn get_blob(&self, request: Request<v1::BlobRef>) -> Reply<Chunks> {
        let hash = key(&request.get_ref().hash)?;
        Ok(self.stream(move |ledger, out| ledger.read_blob(hash, out)))
    }

    async fn plan(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::Estimate> {
        let (plan, run_options) = RunOptions::read(request.into_inner())?;
        let (plan, checked) = self.choose_environments(plan).await?;
        let workers = self.live.borrow().workers.len();
        let (blobs, ceilings) = (self.blobs.clone(), self.ceilings.clone());
        let estimate = self.with_ledger(Ledger::read_or_empty, move |ledger| {
            Estimator { ledger, blobs: &blobs, workers }.preview(plan, &run_options, &ceilings)
        });
        let mut estimate = estimate.await?;
        estimate.assumptions.extend(checked.notes);
        Ok(Response::new(estimate))
    }

    async fn submit(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::Progress> {
        let (plan, run_options) = RunOptions::read(request.into_inner())?;
        let (plan, checked) = self.choose_environments(plan).await?;
        let submission = Submission { source: Source::Plan(plan.into()), options: run_options };
        commands::submit(self.writer()?, submission, checked).await.map(Response::new)
    }

    async fn watch(&self, request: Request<v1::WatchRequest>) -> Reply<Self::WatchStream> {
        let revision = request.get_ref().revision_id;
        let mut updates = self.writer()?.ask(move |state| Ok(state.watch(revision))).await?;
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
        let v1::RetryRequest { sweep, run_budget } = request.into_inner();
        let options = RunOptions::new(Vec::new(), run_budget.map(money));
        let submission = Submission { source: Source::Retry(sweep), options };
        commands::submit(self.writer()?, submission, EnvironmentCheck::default())
            .await
            .map(Response::new)
    }

    async fn status(&self, request: Request<v1::SweepRef>) -> Reply<v1::StatusReply> {
        let (sweep, live) = (request.into_inner().sweep, self.live.borrow().clone());
        self.read(move |ledger| live.status(ledger, &sweep)).await.map(Response::new)
    }

    async fn report(&self, request: Request<v1::ReportRequest>) -> Reply<Chunks> {
        let v1::ReportRequest { sweep, query_json } = request.into_inner();
        let query = from_json(&query_json)?;
        Ok(self.stream(move |ledger, out| {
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
            // Reading first fails where there is no store, instead of making one.
            let lock =
                |store: &Path| Ledger::read(store).map(drop).and_then(|()| Ledger::write(store));
            let clean = move |ledger: &Ledger| {
                ledger.atomically(|| Cleanup::find(ledger, &request, false)?.apply(ledger))
            };
            self.with_ledger(lock, clean).await
        };
        reply.map(Response::new)
    }

    async fn check(&self, _: Request<v1::Empty>) -> Reply<v1::Empty> {
        let check = |ledger: &Ledger| ledger.check_file().and_then(|()| ledger.check_blobs());
        self.with_ledger(Ledger::read_or_empty, check).await.map(empty)
    }

    async fn backup(&self, _: Request<v1::Empty>) -> Reply<Chunks> {
        Ok(self.stream(transfer::backup))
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
        Ok(self.stream(move |ledger, out| bundle::pack(ledger, &sweep, out)))
    }

    async fn seed(&self, request: Request<Streaming<v1::SeedRequest>>) -> Reply<v1::SweepRef> {
        let (file, name) = transfer::receive(&self.store, request.into_inner()).await?;
        Ok(Response::new(v1::SweepRef { sweep: commands::seed(self.writer()?, file, name).await? }))
    }

    async fn renew(&self, request: Request<v1::RenewRequest>) -> Reply<v1::RenewReply> {
        let v1::RenewRequest { worker, leases, lanes, draining, checks } = request.into_inner();
        let worker = v1::Worker::check_version(worker)
            .inspect_err(|why| tracing::warn!("{}", why.message()))?;
        let checks = self.checks.exchange(&checks);
        let (name, known) = (worker.name.clone(), lanes.keys().cloned().collect::<HashSet<_>>());
        let renewed = self.writer()?.ask(move |state| {
            let reply = v1::RenewReply { checks, ..state.renew(worker, leases, lanes, draining) };
            Ok((reply, state.lanes_changed.subscribe()))
        });
        let (mut reply, mut runs) = renewed.await?;
        // With no news, the answer waits out the beat here, so that a new lane is heard of at once.
        let no_news =
            reply.lost.is_empty() && known == reply.lanes.iter().map(|l| l.name.clone()).collect();
        if no_news && timeout(reply.heartbeat_interval(), runs.changed()).await.is_ok() {
            reply.lanes = self.writer()?.ask(move |state| Ok(state.lanes_for(&name))).await?;
        }
        Ok(Response::new(reply))
    }

    async fn work(&self, request: Request<Streaming<v1::WorkRequest>>) -> Reply<Self::WorkStream> {
        Ok(Response::new(work::serve(self.writer()?.clone(), request.into_inner()).boxed()))
    }
}

fn empty((): ()) -> Response<v1::Empty> {
    Response::new(v1::Empty {})
}
