//! A lane's loop: it claims the job of each ticket, and runs that as a task of its own.

use std::sync::Arc;

use memsweep_proto::v1;
use memsweep_queue::Offer;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::execute;
use crate::lane::Lane;

/// Takes jobs until `stop` is cancelled, then waits for those that it took.
pub(crate) async fn serve(lane: Arc<Lane>, stop: CancellationToken) {
    let mut jobs = JoinSet::new();
    while let Some(offers) = stop.run_until_cancelled(lane.take(&mut jobs)).await {
        for offer in offers {
            let slot = Arc::clone(&lane.route.slots).try_acquire_owned().ok();
            jobs.spawn(claim(Arc::clone(&lane), offer, slot));
        }
    }
    jobs.join_all().await;
    lane.bridged.iter().for_each(|(runtime, _)| lane.worker.children.stop_idle(runtime));
}

/// `slot` is held for the job's first call, until the job can take one itself.
async fn claim(lane: Arc<Lane>, offer: Offer, slot: Option<OwnedSemaphorePermit>) {
    let Offer { ticket, traceparent } = offer;
    let request = v1::ClaimRequest {
        worker: Some(lane.worker.identity.clone()),
        revision_id: ticket.revision,
        job: ticket.job.0.to_vec(),
        nonce: Some(fastrand::u64(..)),
    };
    let claimed = lane.worker.link.jobs.claim(request).await;
    drop(slot);
    // If the claim was rejected, the next heartbeat will be too, and reports why.
    if let Ok(v1::ClaimReply { job: Some(job) }) = claimed {
        execute::run(&lane, ticket.job, job, traceparent).await;
    }
}
