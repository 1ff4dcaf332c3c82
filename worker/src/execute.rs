//! One job, from its claim to the end of its lease.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use memsweep_domain::job::{Output, Stage, Task};
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::{CallLedger, record_failure};
use memsweep_proto::v1::complete_request::Ending;
use memsweep_proto::{continue_trace, from_json, to_json, v1};
use tracing::{Instrument, Span};

use crate::job::{Job, Remains};
use crate::lane::Lane;
use crate::link::failure;
use crate::stages;
use crate::state::Worker;

pub(crate) async fn run(lane: &Lane, key: Key, claimed: v1::Job, traceparent: Option<String>) {
    let (worker, lease) = (&*lane.worker, claimed.lease);
    let interrupt = worker.stop.child_token();
    worker.leases().insert(lease, interrupt.clone());
    let task = from_json::<Task>(&claimed.task_json).map_err(failure);
    let span = task.as_ref().map_or(Span::none(), |task| span(worker, key, task, traceparent));
    let remains = Remains::default();
    let work = async {
        let task = task?;
        check(lane, key, &task)?;
        let input = claimed.input_json.as_deref().map(from_json).transpose().map_err(failure)?;

        let job = Job::new(lane, key, &claimed, interrupt, &remains)?;
        let _permit = lane.local_permit().await;
        if job.interrupt.is_cancelled() {
            return Err(job.interrupted().await);
        }
        Box::pin(stages::run(&job, task, input)).await
    };
    // A bug in one job must not keep its lease alive for ever, or take other jobs with it.
    let outcome = AssertUnwindSafe(work).catch_unwind().instrument(span.clone()).await;
    let outcome = outcome.unwrap_or_else(|_| Err(Failure::internal("the job panicked")));
    if let Some(failure) = outcome.as_ref().map_or_else(Some, |output| output.shortfalls().next()) {
        record_failure(&span, failure);
    }
    let request = v1::CompleteRequest {
        lease,
        own_micros: remains.own_micros.into_inner(),
        ending: Some(ending(outcome)),
        enclosed: remains.to_enclose.into_inner(),
        log: lane.bridged.is_some().then(|| remains.log.into_text()),
        traceparent: memsweep_proto::traceparent(&span),
    };
    if let Err(refusal) = worker.link.jobs.complete(request).instrument(span).await {
        let why =
            format!("the coordinator refused the result of job {key:.12}: {}", refusal.message());
        tracing::warn!("{why}");
        // Or the job would wait for its lease to expire, which in a local run is never.
        let ending = Some(ending(Err(Failure::internal(why))));
        let failed = v1::CompleteRequest { lease, ending, ..v1::CompleteRequest::default() };
        let _ = worker.link.jobs.complete(failed).await;
    }
    worker.leases().remove(&lease);
}

fn span(worker: &Worker, key: Key, task: &Task, traceparent: Option<String>) -> Span {
    let span = tracing::info_span!(
        parent: None,
        "job",
        otel.name = task.stage().as_str(),
        otel.kind = "consumer",
        openinference.span.kind = match task.stage() {
            Stage::Search => "RETRIEVER",
            Stage::Judge => "EVALUATOR",
            Stage::Inject | Stage::Answer => "CHAIN",
        },
        memsweep.job = %key,
        memsweep.worker = worker.identity.name,
    );
    traceparent.inspect(|parent| continue_trace(&span, parent));
    span
}

/// Refuses a task that is not what its ticket and its lane say.
fn check(lane: &Lane, key: Key, task: &Task) -> Result<(), Failure> {
    // A setting that this version does not know has been dropped, and the result would be wrong.
    if task.key() != key {
        let v1::Worker { name, version, .. } = &lane.worker.identity;
        return Err(Failure::internal(format!(
            "worker {name} is memsweep {version}, too old for this job"
        )));
    }
    // The lane's key is bound to the lane's origin, whatever address a plan gives a model.
    let origins = || lane.routes().iter().filter_map(|route| route.origin.as_ref());
    if !task.models().all(|model| origins().any(|origin| origin.has(&model.base_url))) {
        return Err(Failure::internal("the job calls another origin than its lane's"));
    }
    // And the lane's program is the one that the operator has allowed.
    if task.bridge().map(|it| &it.program) != lane.bridged.as_ref().map(|(it, _)| &it.program) {
        return Err(Failure::internal("the job runs another program than its lane's"));
    }
    Ok(())
}

fn ending(outcome: Result<Output, Failure>) -> Ending {
    let interrupted = |failure: &Failure| failure.reason == Reason::Pending;
    match outcome {
        Ok(output) if !output.shortfalls().any(interrupted) => Ending::OutputJson(to_json(&output)),
        Err(failure) if !interrupted(&failure) => Ending::Failure(failure.into()),
        _ => Ending::Released(v1::Empty {}),
    }
}
