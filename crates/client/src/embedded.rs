//! One sweep's worker in this process, with no Redis and no port.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use memsweep_domain::Key;
use memsweep_gateway::InProcessLimiter;
use memsweep_proto::{Client as GrpcClient, retry_while_unreachable, v1};
use memsweep_store::RunLock;
use memsweep_systems::bridge::BridgeDirs;
use memsweep_worker::{Bridges, Keys};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::Status;

use crate::error::{Error, Result};
use crate::local_coordinator::LocalCoordinator;

/// The process that has the store may be suspended. It ends this run anyway once the lock is gone.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Embedded {
    pub(crate) grpc: GrpcClient,
    coordinator: Arc<LocalCoordinator>,
    worker: Option<JoinHandle<Result<(), Status>>>,
    stop_worker: CancellationToken,
    _stop_all: DropGuard,
    lock: RunLock,
}

impl Embedded {
    /// Joins the store's coordinator, or else starts it. Creates the store if there is none.
    pub(crate) async fn start(store: &Path, lock: RunLock) -> Result<Self> {
        let stop_all = CancellationToken::new();
        let coordinator = LocalCoordinator::join_or_start(store, stop_all.child_token()).await?;
        Ok(Self {
            grpc: Arc::clone(&coordinator).client(),
            coordinator,
            worker: None,
            stop_worker: stop_all.child_token(),
            _stop_all: stop_all.drop_guard(),
            lock,
        })
    }

    /// Each process runs its own sweep, since the keys, files and terminal for that are its own.
    pub(crate) fn start_worker(
        &mut self,
        revision: u64,
        keys: Keys,
        dirs: &BridgeDirs,
    ) -> Result<()> {
        let name = format!("local-{}-{:.6}", std::process::id(), Key::random());
        self.lock.name_worker(&name)?;
        // The user wrote the sweep, so any system in it may run, with any number of processes.
        let bridges = Bridges {
            dirs: dirs.clone(),
            allowed: vec!["*".into()],
            max_children: NonZeroUsize::MAX,
        };
        let options = memsweep_worker::Options {
            lanes: <_>::default(),
            revision: Some(revision),
            liveness: <_>::default(),
            name,
            concurrency: None,
            keys,
            bridges,
        };
        // Admission keeps all processes within a burst of the limits, so the limiter need not be shared.
        let (limiter, stop) = (Arc::new(InProcessLimiter::default()), self.stop_worker.clone());
        self.worker = Some(tokio::spawn(memsweep_worker::run(
            self.grpc.clone(),
            None,
            limiter,
            options,
            stop,
        )));
        Ok(())
    }

    /// Awaits `work`, unless this process's coordinator fails first. Any error stops that.
    pub(crate) async fn supervise<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            ended = self.coordinator.ended() => ended.and(Err(Error::other("the coordinator stopped"))),
        };
        if outcome.is_err() {
            // If the store failed, that is the real cause, so its error comes first.
            self.coordinator.stop().await?;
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
            let cancel = || async {
                self.grpc.clone().cancel(v1::SweepRef { sweep: revision.clone() }).await
            };
            Ok(timeout(CANCEL_TIMEOUT, retry_while_unreachable(cancel)).await.ok().transpose()?)
        };
        self.supervise(drain).await?;
        self.coordinator.stop().await
    }
}
