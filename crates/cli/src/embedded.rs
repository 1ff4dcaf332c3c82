//! A coordinator and one worker in this process, with no Redis and no port.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use memsweep_gateway::InProcessLimiter;
use memsweep_planner::prepare::Submission;
use memsweep_planner::{Ceilings, RunOptions};
use memsweep_proto::{Client, v1};
use memsweep_queue::InProcess;
use memsweep_store::Ledger;
use memsweep_systems::bridge::Site;
use memsweep_worker::{Bridges, Keys};
use tokio_util::sync::CancellationToken;

use crate::dotenv::environment;
use crate::outcome::Error;
use crate::output::say;
use crate::signals::Signals;
use crate::{progress, systems};

/// The worker cannot die alone, so its leases need never lapse, not even under Ctrl-Z.
const LEASE: Duration = Duration::from_hours(24 * 365);

/// Runs a sweep until it ends or is interrupted, and gives its revision as `NAME@NUMBER`.
pub(crate) async fn run(
    ledger: Ledger,
    submission: Submission,
    run_options: &RunOptions,
    site: &Site,
) -> Result<String, Error> {
    // Whoever wrote the sweep is the one running it, so each system has the processes that it asks for.
    let bridges =
        Bridges { site: site.clone(), allowed: vec!["*".into()], most: NonZeroUsize::MAX };
    if submission.plan().answers_from.is_none() {
        systems::prepare_for(&submission.plan().systems, site).await?;
    }
    let (queue, done) = (Arc::new(InProcess::default()), CancellationToken::new());
    let options = memsweep_coordinator::Options {
        lease: LEASE,
        resume: false,
        ceilings: Ceilings::default(),
    };
    let (service, coordinator) = memsweep_coordinator::start(
        ledger,
        queue.clone(),
        options,
        done.clone().cancelled_owned(),
    )?;
    let mut coordinator = tokio::spawn(coordinator);
    let outcome = tokio::select! {
        outcome = work(memsweep_proto::client(service.at_site(site.clone()).into_server(), None), queue, submission, run_options, bridges) => outcome,
        failed = &mut coordinator => {
            failed.map_err(Error::other)??;
            return Err(Error::other("the coordinator stopped"));
        }
    };
    done.cancel();
    // If the store failed, that is the cause of whatever else went wrong.
    coordinator.await.map_err(Error::other)??;
    outcome
}

async fn work(
    mut client: Client,
    queue: Arc<InProcess>,
    submission: Submission,
    run_options: &RunOptions,
    bridges: Bridges,
) -> Result<String, Error> {
    let mut signals = Signals::listen()?;
    let started = submission.send(client.clone(), run_options).await?;
    let revision = progress::revision(&started);

    let stop = CancellationToken::new();
    let options = memsweep_worker::Options {
        lanes: <_>::default(),
        liveness: <_>::default(),
        name: "embedded".into(),
        concurrency: None,
        keys: Keys::unbound(environment()),
        bridges,
    };
    let limiter = Arc::new(InProcessLimiter::default());
    let mut worker =
        tokio::spawn(memsweep_worker::run(client.clone(), queue, limiter, options, stop.clone()));
    let interrupted = tokio::select! {
        ended = progress::follow(client.clone(), started) => ended.map(|()| false)?,
        () = signals.next() => true,
    };
    stop.cancel();
    if interrupted {
        say("Stopping once the calls in flight are kept. Press Ctrl-C again to drop them.");
    }
    tokio::select! {
        drained = &mut worker => drained.map_err(Error::other)??,
        () = signals.next() => worker.abort(),
    }
    client.cancel(v1::SweepRef { sweep: revision.clone() }).await?;
    Ok(revision)
}
