//! The client, and its requests about sweeps.

use std::io::Cursor;
use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};
use memsweep_coordinator::Service;
use memsweep_data::Environment;
use memsweep_domain::Key;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::Plan;
use memsweep_planner::prepare::Submission;
use memsweep_planner::{Blobs, Lock, RunOptions};
use memsweep_proto::{
    Client as GrpcClient, from_json, is_unreachable, put_blob, retry_while_unreachable, to_json, v1,
};
use memsweep_systems::bridge::BridgeDirs;
use memsweep_worker::Keys;
use tonic::Status;

use crate::embedded::{Embedded, in_process};
use crate::error::{Error, Result};
use crate::remote::Remote;
use crate::run::Run;

const MAX_CONCURRENT_UPLOADS: usize = 8;
const HASHES_PER_REQUEST: usize = 10_000;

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
            grpc.clone().plan(request(&grpc, submission.plan(), options).await?).await
        };
        Ok(retry_while_unreachable(send).await?.into_inner())
    }

    /// Starts a sweep, or resumes it. In a local store it runs in this process, with its bridged
    /// systems in `dirs`, and holds the store's lock until the run is closed.
    pub async fn submit(
        &self,
        submission: Submission,
        options: &RunOptions,
        dirs: &BridgeDirs,
    ) -> Result<Run> {
        let Target::Store(store) = &self.target else {
            return Ok(Run::new(self.grpc(), submit(&self.grpc, submission, options).await?, None));
        };
        let mut embedded = Embedded::start(store, dirs)?;
        let started = embedded.supervise(submit(&embedded.grpc, submission, options)).await?;
        embedded.start_worker(Keys::unbound(self.environment), dirs);
        Ok(Run::new(embedded.grpc.clone(), started, Some(embedded)))
    }

    pub async fn watch(&self, sweep: &str) -> Result<Run> {
        let progress = self.status(Some(sweep)).await?.sweeps.pop().and_then(|it| it.progress);
        Ok(Run::new(self.grpc(), progress.unwrap_or_default(), None))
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
        Ok(self.grpc().set_priority(request).await.map(drop)?)
    }

    /// Books what some calls of unknown cost were billed together.
    pub async fn settle(&self, calls: Vec<u64>, billed: Usd) -> Result<()> {
        Ok(self.grpc().settle(v1::SettleRequest { calls, billed: billed.0 }).await.map(drop)?)
    }

    pub async fn cancel(&self, sweep: &str) -> Result<()> {
        Ok(self.grpc().cancel(v1::SweepRef { sweep: sweep.into() }).await.map(drop)?)
    }

    /// The state of one sweep or of all, and of a cluster's lanes and workers.
    pub async fn status(&self, sweep: Option<&str>) -> Result<v1::StatusReply> {
        let sweep = sweep.unwrap_or_default().into();
        Ok(self.grpc().status(v1::SweepRef { sweep }).await?.into_inner())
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

/// Consumes the submission, so that its data is not held in memory while the sweep runs.
async fn submit(
    grpc: &GrpcClient,
    submission: Submission,
    options: &RunOptions,
) -> Result<v1::Progress> {
    let send = || async {
        upload(grpc, submission.blobs()).await?;
        let submit = || async {
            grpc.clone().submit(request(grpc, submission.plan(), options).await?).await
        };
        match submit().await {
            // Deleting a sweep takes every blob that no stored plan names yet.
            Err(refused)
                if !is_unreachable(&refused) && upload(grpc, submission.blobs()).await? > 0 =>
            {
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
) -> Result<v1::SubmitRequest, Status> {
    let plan = memsweep_proto::upload(&mut grpc.clone(), to_json(plan).as_bytes()).await?;
    Ok(v1::SubmitRequest { plan: Some(plan), options_json: to_json(options) })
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
