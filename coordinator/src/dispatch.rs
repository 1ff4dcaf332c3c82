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
    for (id, offers) in writer.ask(|state| Ok(state.fill_queues())).await? {
        // If the queue is down, the first audit after it returns finds these missing.
        *refused =
            queue.publish(&id.to_string(), &offers).await.err().map(|error| error.to_string());
    }
    Ok(())
}

/// A ticket is lost when the queue is emptied, or when a worker takes it and dies before claiming.
async fn audit(writer: &Handle, queue: &dyn Queue, refused: Option<&str>) -> Result<(), Status> {
    let (retired, live) = writer.ask(|state| Ok(state.retire_queues())).await?;
    for id in retired {
        // At worst it keeps a few stale tickets.
        let _ = queue.remove(&id.to_string()).await;
    }
    let (mut found, mut error) = (Vec::new(), refused.map(str::to_owned));
    for id in live {
        match queue.waiting(&id.to_string()).await {
            Ok(tickets) => found.push((id, tickets.into_iter().collect())),
            Err(cause) => {
                error = Some(cause.to_string());
                break;
            }
        }
    }
    let audited = writer.ask(move |state| {
        state.audit_queues(&found, error);
        Ok(())
    });
    audited.await
}
