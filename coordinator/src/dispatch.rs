//! Publishes the scheduler's tickets to the queue, and finds those that the queue has lost.

use std::time::Duration;

use memsweep_queue::Queue;
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval};
use tonic::Status;

use crate::writer::Handle;

const AUDIT_INTERVAL: Duration = Duration::from_secs(1);

/// Runs until the writer has stopped.
pub(crate) async fn keep_lanes_filled(writer: &Handle, queue: &dyn Queue, jobs_ready: &Notify) {
    let mut audits = interval(AUDIT_INTERVAL);
    audits.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // A Redis that is out of memory refuses tickets, and yet answers audits.
    let mut refused = None;
    loop {
        let step = tokio::select! {
            () = jobs_ready.notified() => publish(writer, queue, &mut refused).await,
            _ = audits.tick() => audit(writer, queue, refused.as_deref()).await,
        };
        if step.is_err() {
            return;
        }
    }
}

async fn publish(
    writer: &Handle,
    queue: &dyn Queue,
    refused: &mut Option<String>,
) -> Result<(), Status> {
    for (lane, offers) in writer.ask(|state| Ok(state.fill_lanes())).await? {
        // If the queue is down, the first audit after it returns finds these missing.
        *refused = queue.publish(&lane, &offers).await.err().map(|error| error.to_string());
    }
    Ok(())
}

/// A ticket is lost when the queue is emptied, or when a worker takes it and dies before claiming.
async fn audit(writer: &Handle, queue: &dyn Queue, refused: Option<&str>) -> Result<(), Status> {
    let (retired, live) = writer.ask(|state| Ok(state.retire_lanes())).await?;
    for lane in retired {
        // At worst it keeps a few stale tickets.
        let _ = queue.remove(&lane).await;
    }
    for lane in live {
        let waiting = queue.waiting(&lane).await;
        let error = waiting.as_ref().err().map(ToString::to_string).or(refused.map(str::to_owned));
        let in_lane = waiting.ok().map(|tickets| tickets.into_iter().collect());
        let audited = writer.ask(move |state| {
            state.audit_lane(&lane, in_lane.as_ref(), error);
            Ok(())
        });
        audited.await?;
    }
    Ok(())
}
