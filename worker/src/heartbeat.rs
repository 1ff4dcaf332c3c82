//! The worker's main loop: renew leases, and serve the lanes that the coordinator names.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use memsweep_domain::certificate::{self, TRUST_BY_FLAG};
use memsweep_proto::{is_unreachable, root_cause, v1};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::DropGuard;
use tonic::Status;

use crate::checks::Checks;
use crate::intake;
use crate::lane::Lane;
use crate::state::Worker;

const RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) async fn run(worker: Arc<Worker>) -> Result<(), Status> {
    let mut lanes = Lanes::default();
    let rejected = worker.stop.run_until_cancelled(heartbeat_loop(&worker, &mut lanes)).await;
    // Even a rejected worker, as after an upgrade, may still record the replies that were paid for.
    worker.stop.cancel();
    let renewing = async {
        if rejected.is_none() {
            heartbeat_loop(&worker, &mut Lanes::default()).await;
        }
        std::future::pending::<()>().await;
    };
    tokio::select! {
        _ = lanes.tasks.join_all() => {}
        () = renewing => {}
    }
    rejected.map_or(Ok(()), Err)
}

/// Runs until the coordinator rejects the worker.
async fn heartbeat_loop(worker: &Arc<Worker>, lanes: &mut Lanes) -> Status {
    let (mut connected, mut checks) = (None, Checks::default());
    loop {
        let asked = Instant::now();
        let request = v1::RenewRequest {
            worker: Some(worker.identity.clone()),
            leases: worker.leases().keys().copied().collect(),
            lanes: lanes.reports(),
            queues: lanes.known.iter().map(|(lane, _)| lane.queue.clone()).collect(),
            draining: worker.stop.is_cancelled(),
            checks: checks.results(),
            revision_id: worker.options.revision,
        };
        let reply = match worker.link.client.clone().renew(request).await {
            Ok(reply) => reply.into_inner(),
            Err(status) if is_unreachable(&status) => {
                if connected.replace(false) != Some(false) {
                    let cause = certificate::explained(&root_cause(&status), TRUST_BY_FLAG);
                    tracing::warn!("waiting for the coordinator: {cause}");
                }
                sleep(RETRY_INTERVAL).await;
                continue;
            }
            Err(status) => return status,
        };
        // The lost ones first, so that none of them sees the new term and sends.
        for lease in &reply.lost {
            worker.leases().get(lease).inspect(|job| job.cancel());
        }
        let (term, interval) =
            (Duration::from_micros(reply.term_micros), reply.heartbeat_interval());
        worker.renewed_until.send_replace(asked + term.mul_f64(0.9));
        if !worker.stop.is_cancelled() {
            if connected.replace(true) != Some(true) {
                tracing::info!("in touch with the coordinator, as {}", worker.identity.name);
            }
            lanes.serve(worker, reply.lanes);
            checks.serve(worker, reply.checks);
        }
        sleep(interval.saturating_sub(asked.elapsed())).await;
    }
}

type Served = Result<(Arc<Lane>, DropGuard), String>;

#[derive(Default)]
struct Lanes {
    /// Each is served, or has the reason why it cannot be. Dropping a guard stops that lane's
    /// intake; the jobs that it has begun run on.
    known: Vec<(v1::Lane, Served)>,
    tasks: JoinSet<()>,
}

impl Lanes {
    fn serve(&mut self, worker: &Arc<Worker>, named: Vec<v1::Lane>) {
        while self.tasks.try_join_next().is_some() {}
        // A refused lane is tried again each time, since a system's files may have been fixed.
        let refused: Vec<_> = self.known.extract_if(.., |(_, served)| served.is_err()).collect();
        self.known.retain(|(lane, _)| named.contains(lane));
        for lane in named {
            if self.known.iter().all(|(known, _)| *known != lane) {
                let served = self.start(worker, &lane);
                let is_new = |why: &&String| {
                    !refused.iter().any(|(it, was)| *it == lane && was.as_ref().err() == Some(why))
                };
                if let Some(why) = served.as_ref().err().filter(is_new) {
                    tracing::warn!("cannot serve {}: {why}", lane.name);
                }
                self.known.push((lane, served));
            }
        }
    }

    fn start(&mut self, worker: &Arc<Worker>, lane: &v1::Lane) -> Served {
        let served = Lane::new(worker, lane).map_err(|error| error.inline())?;
        let stop = worker.stop.child_token();
        self.tasks.spawn(intake::serve(Arc::clone(&served), stop.clone()));
        Ok((served, stop.drop_guard()))
    }

    /// For each lane, nothing if it is served, or else why it is not.
    fn reports(&self) -> HashMap<String, String> {
        let report = |known: &Served| match known {
            Ok((lane, _)) => lane.outage().unwrap_or_default(),
            Err(why) => why.clone(),
        };
        self.known.iter().map(|(lane, known)| (lane.name.clone(), report(known))).collect()
    }
}
