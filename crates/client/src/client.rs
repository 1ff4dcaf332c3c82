//! The client, and its requests about sweeps.

use std::io::Cursor;
use std::path::PathBuf;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use memsweep_coordinator::Service;
use memsweep_data::Environment;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::Plan;
use memsweep_domain::{BadInput, Key};
use memsweep_planner::prepare::Submission;
use memsweep_planner::{Blobs, Lock, RunOptions};
use memsweep_proto::{
    Client as GrpcClient, from_json, is_unreachable, put_blob, retry_while_unreachable, to_json, v1,
};
use memsweep_store::RunLock;
use memsweep_systems::bridge::BridgeDirs;
use memsweep_worker::Keys;
use tokio::time::{sleep, timeout};
use tonic::Status;

use crate::embedded::Embedded;
use crate::error::{Error, Result};
use crate::remote::Remote;
use crate::run::Run;
use crate::socket;

const MAX_CONCURRENT_UPLOADS: usize = 8;
const HASHES_PER_REQUEST: usize = 10_000;
/// A run in another terminal may be suspended.
const PING_TIMEOUT: Duration = Duration::from_secs(5);
const LOCK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub enum Target {
    /// A store's folder on this machine. It need not exist yet.
    Store(PathBuf),
    Coordinator(Remote),
}

/// A connection to one [`Target`]. A `sweep` argument is `NAME@NUMBER`, or `NAME` for its latest revision.
#[derive(Clone)]
pub struct Client {
    grpc: GrpcClient,
    target: Target,
    pub(crate) environment: &'static Environment,
}

impl Client {
    /// Connects to a coordinator, or serves a store in this process. API keys are read from
    /// `environment`.
    pub async fn connect(target: Target, environment: &'static Environment) -> Result<Self> {
        let grpc = match &target {
            Target::Store(store) => in_process(Service::without_writer(store.clone())),
            Target::Coordinator(remote) => remote.connect().await?,
        };
        Ok(Self { grpc, target, environment })
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Whether submitted sweeps run in this process, and so end with it.
    pub fn is_local(&self) -> bool {
        matches!(self.target, Target::Store(_))
    }

    pub(crate) fn grpc(&self) -> GrpcClient {
        self.grpc.clone()
    }

    /// For what a writer knows or has to do: in a local store, the run that has it, if one does.
    pub(crate) async fn writer(&self) -> GrpcClient {
        self.join().await.ok().flatten().unwrap_or_else(|| self.grpc())
    }

    /// `None` if no local run has the store.
    async fn join(&self) -> Result<Option<GrpcClient>> {
        let Target::Store(store) = &self.target else { return Ok(None) };
        let Some(channel) = socket::connect(store).await else { return Ok(None) };
        let mut grpc = memsweep_proto::client(channel, None);
        let Ok(reply) = timeout(PING_TIMEOUT, grpc.missing_blobs(v1::Hashes::default())).await
        else {
            let error =
                BadInput::new("the run that has this store does not answer").at(store.display());
            return Err(error.hint("if it is suspended, resume it with `fg`").into());
        };
        Ok(reply.is_ok().then_some(grpc))
    }

    /// For a change to a running sweep.
    async fn coordinator(&self) -> Result<GrpcClient> {
        let idle = || BadInput::new("no sweep is running in this store").into();
        if self.is_local() { self.join().await?.ok_or_else(idle) } else { Ok(self.grpc()) }
    }

    /// Estimates what is left to do of a sweep. Nothing is run, and a local store is not written.
    pub async fn estimate(
        &self,
        submission: &Submission,
        options: &RunOptions,
        dirs: &BridgeDirs,
    ) -> Result<v1::Estimate> {
        let (grpc, to_upload) = match &self.target {
            Target::Store(store) => {
                let service = Service::without_writer(store.clone()).with_bridge_dirs(dirs.clone());
                (in_process(service.with_blobs(submission.blobs().clone())), None)
            }
            Target::Coordinator(_) => (self.grpc(), Some(submission.blobs())),
        };
        let send = || async {
            if let Some(blobs) = to_upload {
                upload(&grpc, blobs).await?;
            }
            grpc.clone().plan(request(&grpc, submission.plan(), options, None).await?).await
        };
        Ok(retry_while_unreachable(send).await?.into_inner())
    }

    /// Waits until no other process runs this sweep in a local store, and calls `on_wait` if one does.
    /// A cluster needs no lock.
    pub async fn lock_sweep(&self, name: &str, on_wait: impl Fn()) -> Result<Option<RunLock>> {
        let Target::Store(store) = &self.target else { return Ok(None) };
        let mut tries = 0;
        loop {
            if let Some(lock) = RunLock::try_acquire(store, name)? {
                return Ok(Some(lock));
            }
            tries += 1;
            // Whoever looks at a lock holds it for an instant.
            if tries == 3 {
                on_wait();
            }
            sleep(LOCK_INTERVAL).await;
        }
    }

    /// Starts a sweep, or resumes it. With the `lock` of a local store it runs in this process, with
    /// its bridged systems in `dirs`, until the run is closed.
    pub async fn submit(
        &self,
        submission: Submission,
        options: &RunOptions,
        dirs: &BridgeDirs,
        lock: Option<RunLock>,
    ) -> Result<Run> {
        let (Target::Store(store), Some(lock)) = (&self.target, lock) else {
            let started =
                submit(&self.grpc, submission.plan(), submission.blobs(), options, None).await?;
            return Ok(Run::new(self.grpc(), started, None));
        };
        self.join().await?;
        let mut embedded = Embedded::start(store, lock).await?;
        let start = async {
            // The coordinator may be in another process, whose files and variables are not ours.
            let here = Service::without_writer(store.clone()).with_bridge_dirs(dirs.clone());
            let (plan, checked) = here.choose_environments(submission.plan().clone()).await?;
            submit(&embedded.grpc, &plan, submission.blobs(), options, Some(&to_json(&checked)))
                .await
        };
        let started = embedded.supervise(Box::pin(start)).await?;
        embedded.start_worker(started.revision_id, Keys::unbound(self.environment), dirs)?;
        Ok(Run::new(embedded.grpc.clone(), started, Some(embedded)))
    }

    pub async fn watch(&self, sweep: &str) -> Result<Run> {
        let progress = self.progress(sweep).await?;
        Ok(if self.is_local() {
            Run::polling(self.clone(), progress)
        } else {
            Run::new(self.grpc(), progress, None)
        })
    }

    pub(crate) async fn progress(&self, sweep: &str) -> Result<v1::Progress> {
        Ok(self
            .status(Some(sweep))
            .await?
            .sweeps
            .pop()
            .and_then(|it| it.progress)
            .unwrap_or_default())
    }

    /// `budget` is a new cap for the sweep.
    pub async fn retry(
        &self,
        sweep: &str,
        options: &RunOptions,
        budget: Option<Usd>,
    ) -> Result<Run> {
        let (options_json, budget) = (to_json(options), budget.map(|usd| usd.0));
        let request = v1::RetryRequest { sweep: sweep.into(), options_json, budget };
        Ok(Run::new(self.grpc(), self.grpc().retry(request).await?.into_inner(), None))
    }

    pub async fn set_priority(&self, sweep: &str, priority: i32) -> Result<()> {
        let request = v1::PriorityRequest { sweep: sweep.into(), priority };
        Ok(self.coordinator().await?.set_priority(request).await.map(drop)?)
    }

    /// Books what some calls of unknown cost were billed together.
    pub async fn settle(&self, calls: Vec<u64>, billed: Usd) -> Result<()> {
        Ok(self
            .writer()
            .await
            .settle(v1::SettleRequest { calls, billed: billed.0 })
            .await
            .map(drop)?)
    }

    pub async fn cancel(&self, sweep: &str) -> Result<()> {
        Ok(self
            .coordinator()
            .await?
            .cancel(v1::SweepRef { sweep: sweep.into() })
            .await
            .map(drop)?)
    }

    /// The state of one sweep or of all, and of the lanes and workers that run them.
    pub async fn status(&self, sweep: Option<&str>) -> Result<v1::StatusReply> {
        let request = v1::SweepRef { sweep: sweep.unwrap_or_default().into() };
        // A local run may end at any moment, and then the store alone tells.
        if let Ok(Some(mut run)) = self.join().await
            && let Ok(status) = run.status(request.clone()).await
        {
            return Ok(status.into_inner());
        }
        Ok(self.grpc().status(request).await?.into_inner())
    }

    pub async fn stored_plan(&self, sweep: &str) -> Result<(Plan, u32)> {
        let stored = self.grpc().get_plan(v1::SweepRef { sweep: sweep.into() }).await?.into_inner();
        Ok((from_json(&stored.plan_json)?, stored.revision))
    }

    /// The defaults that a sweep's next revision inherits. A new sweep has none.
    pub async fn lock(&self, sweep: &str, upgrade: bool) -> Result<Lock> {
        match self.stored_plan(sweep).await {
            Ok((last, _)) if last.name == sweep => Ok(Lock::of(&last, upgrade)),
            Ok(_) | Err(Error::BadInput(_)) => Ok(Lock::default()),
            Err(error) => Err(error),
        }
    }
}

/// A gRPC client whose transport is the service itself.
fn in_process(service: Service) -> GrpcClient {
    memsweep_proto::client(service.into_server(), None)
}

async fn submit(
    grpc: &GrpcClient,
    plan: &Plan,
    blobs: &Blobs,
    options: &RunOptions,
    environment_check: Option<&str>,
) -> Result<v1::Progress> {
    let send = || async {
        upload(grpc, blobs).await?;
        let submit = || async {
            grpc.clone().submit(request(grpc, plan, options, environment_check).await?).await
        };
        match submit().await {
            // Deleting a sweep takes every blob that no stored plan names yet.
            Err(refused) if !is_unreachable(&refused) && upload(grpc, blobs).await? > 0 => {
                submit().await
            }
            outcome => outcome,
        }
    };
    Ok(retry_while_unreachable(send).await?.into_inner())
}

async fn request(
    grpc: &GrpcClient,
    plan: &Plan,
    options: &RunOptions,
    environment_check: Option<&str>,
) -> Result<v1::SubmitRequest, Status> {
    let plan = memsweep_proto::upload(&mut grpc.clone(), to_json(plan).as_bytes()).await?;
    Ok(v1::SubmitRequest {
        plan: Some(plan),
        options_json: to_json(options),
        environment_check_json: environment_check.map(str::to_owned),
    })
}

/// Uploads the blobs that the coordinator lacks or finds damaged. Each is read only when its turn comes.
/// Gives their number.
async fn upload(grpc: &GrpcClient, blobs: &Blobs) -> Result<usize, Status> {
    let hashes: Vec<_> = blobs.hashes().map(|hash| hash.0.to_vec()).collect();
    let mut missing = Vec::new();
    for hashes in hashes.chunks(HASHES_PER_REQUEST) {
        let request = v1::Hashes { hashes: hashes.into() };
        missing.extend(grpc.clone().missing_blobs(request).await?.into_inner().hashes);
    }
    let missing = missing.iter().filter_map(|hash| Key::try_from(&hash[..]).ok());
    let put = |hash| async move {
        match blobs.get(hash).map_err(|error| Status::data_loss(error.inline()))? {
            Some(json) => put_blob(grpc.clone(), hash, Cursor::new(json)).await,
            None => Ok(()),
        }
    };
    let uploads: Vec<_> = missing.map(put).collect();
    let done = stream::iter(uploads).buffer_unordered(MAX_CONCURRENT_UPLOADS);
    done.try_collect::<Vec<()>>().await.map(|done| done.len())
}
