//! A coordinator and one worker in this process, with no Redis and no port.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use memsweep_coordinator::{Options, Service};
use memsweep_gateway::InProcessLimiter;
use memsweep_planner::Ceilings;
use memsweep_proto::{Client as GrpcClient, v1};
use memsweep_queue::InProcess;
use memsweep_store::Ledger;
use memsweep_systems::bridge::BridgeDirs;
use memsweep_worker::{Bridges, Keys};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::Status;

use crate::error::{Error, Result};

/// The worker cannot die without the coordinator, so leases need not expire, even under Ctrl-Z.
const LEASE: Duration = Duration::from_hours(24 * 365);

/// A gRPC client whose transport is the service itself.
pub(crate) fn in_process(service: Service) -> GrpcClient {
    memsweep_proto::client(service.into_server(), None)
}

/// Holds the store's lock until it is stopped or dropped.
pub(crate) struct Embedded {
    pub(crate) grpc: GrpcClient,
    queue: Arc<InProcess>,
    coordinator: Shared<BoxFuture<'static, Result<()>>>,
    worker: Option<JoinHandle<Result<(), Status>>>,
    stop_all: DropGuard,
    stop_worker: CancellationToken,
}

impl Embedded {
    /// Starts the coordinator, and creates the store if there is none.
    pub(crate) fn start(store: &Path, dirs: &BridgeDirs) -> Result<Self> {
        let (queue, stop_all) = (Arc::new(InProcess::default()), CancellationToken::new());
        let options =
            Options { lease: LEASE, resume: false, ceilings: Ceilings::default(), meters: None };
        let stop = stop_all.clone().cancelled_owned();
        let (service, work) =
            memsweep_coordinator::start(Ledger::write(store)?, queue.clone(), options, stop)?;
        let coordinator = tokio::spawn(work).map(|joined| Ok(joined.map_err(Error::other)??));
        Ok(Self {
            grpc: in_process(service.with_bridge_dirs(dirs.clone())),
            queue,
            coordinator: coordinator.boxed().shared(),
            worker: None,
            stop_worker: stop_all.child_token(),
            stop_all: stop_all.drop_guard(),
        })
    }

    pub(crate) fn start_worker(&mut self, keys: Keys, dirs: &BridgeDirs) {
        // The user wrote the sweep, so any system in it may run, with any number of processes.
        let bridges = Bridges {
            dirs: dirs.clone(),
            allowed: vec!["*".into()],
            max_children: NonZeroUsize::MAX,
        };
        let options = memsweep_worker::Options {
            lanes: <_>::default(),
            liveness: <_>::default(),
            name: "embedded".into(),
            concurrency: None,
            keys,
            bridges,
        };
        let (grpc, queue, stop) = (self.grpc.clone(), self.queue.clone(), self.stop_worker.clone());
        let limiter = Arc::new(InProcessLimiter::default());
        self.worker = Some(tokio::spawn(memsweep_worker::run(grpc, queue, limiter, options, stop)));
    }

    /// Awaits `work`, unless the coordinator fails first. Any error stops the coordinator.
    pub(crate) async fn supervise<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            _ = self.coordinator.clone() => Err(Error::other("the coordinator stopped")),
        };
        if outcome.is_err() {
            // If the store failed, that is the real cause, so its error comes first.
            self.stop_coordinator().await?;
        }
        outcome
    }

    /// Lets the worker record its calls in flight, unless `abort` resolves first. Then ends the
    /// revision, and releases the store.
    pub(crate) async fn stop(mut self, revision: String, abort: impl Future) -> Result<()> {
        self.stop_worker.cancel();
        let worker = self.worker.take();
        let drain = async {
            if let Some(mut worker) = worker {
                tokio::select! {
                    drained = &mut worker => drained.map_err(Error::other)??,
                    _ = abort => worker.abort(),
                }
            }
            Ok(self.grpc.clone().cancel(v1::SweepRef { sweep: revision }).await?)
        };
        self.supervise(drain).await?;
        self.stop_coordinator().await
    }

    async fn stop_coordinator(&self) -> Result<()> {
        self.stop_all.token().cancel();
        self.coordinator.clone().await
    }
}
