//! One job, from its claim to the end of its lease.

use std::collections::HashMap;
use std::io::Cursor;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use memsweep_domain::call::{Admission, CallRequest, Receipt, Recorded};
use memsweep_domain::job::{Output, Stage, Task};
use memsweep_domain::model::{Model, Origin, Provider};
use memsweep_domain::service::Entry;
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::{CallLedger, Caller, record_failure};
use memsweep_proto::v1::complete_request::Ending;
use memsweep_proto::{MAX_ENCLOSED_BYTES, continue_trace, from_json, micros, to_json, v1};
use memsweep_systems::Journal;
use memsweep_systems::bridge::Silence;
use serde::Serialize;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use crate::lane::{Lane, Route};
use crate::link::failure;
use crate::{Worker, stages};

pub(crate) struct Job<'a> {
    pub(crate) worker: &'a Worker,
    pub(crate) key: Key,
    pub(crate) lane: &'a Lane,
    lease: u64,
    /// By name. Only a bridged system has more than one.
    providers: HashMap<&'a str, Provider>,
    journal: &'a [String],
    calls_opened: AtomicU32,
    entries_made: AtomicU32,
    own_micros: &'a AtomicU64,
    /// The blob that came with the job, and the one that is to go with its output.
    enclosed: Option<&'a [u8]>,
    to_enclose: &'a OnceLock<Vec<u8>>,
    /// Cancelled when the lease is lost, the worker stops, or its child has to make room.
    pub(crate) interrupt: CancellationToken,
    pub(crate) silence: Silence,
}

pub(crate) async fn run(lane: &Lane, key: Key, claimed: v1::Job, traceparent: Option<String>) {
    let (worker, lease) = (&*lane.worker, claimed.lease);
    let interrupt = worker.stop.child_token();
    worker.leases().insert(lease, interrupt.clone());
    let task = from_json::<Task>(&claimed.task_json).map_err(failure);
    let span = task.as_ref().map_or(Span::none(), |task| span(worker, key, task, traceparent));
    let (own_micros, to_enclose) = (AtomicU64::new(0), OnceLock::new());
    let work = async {
        let task = task?;
        check(lane, key, &task)?;
        let input = claimed.input_json.as_deref().map(from_json).transpose().map_err(failure)?;

        let providers =
            claimed.providers_json.iter().map(|(name, json)| Ok((&**name, from_json(json)?)));
        let providers = providers.collect::<Result<_, _>>().map_err(failure)?;

        let job = Job {
            worker,
            key,
            providers,
            lane,
            lease,
            journal: &claimed.journal_json,
            calls_opened: 0.into(),
            entries_made: 0.into(),
            own_micros: &own_micros,
            enclosed: claimed.enclosed.as_deref(),
            to_enclose: &to_enclose,
            interrupt,
            silence: Silence::default(),
        };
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
        own_micros: own_micros.into_inner(),
        ending: Some(ending(outcome)),
        enclosed: to_enclose.into_inner(),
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

impl Job<'_> {
    /// What earlier holders of the job have journaled.
    pub(crate) fn past(&self) -> Result<Vec<Entry>, Failure> {
        self.journal.iter().map(|entry| from_json(entry).map_err(failure)).collect()
    }

    /// The blob that its input names, if that came with it.
    pub(crate) fn enclosed(&self, hash: Key) -> Option<&[u8]> {
        self.enclosed.filter(|content| Key::of_bytes(content) == hash)
    }

    /// Has a blob stored by the time that the job's output is, and gives its hash.
    pub(crate) async fn output_blob(&self, content: Vec<u8>) -> Result<Key, Failure> {
        if content.len() > MAX_ENCLOSED_BYTES {
            let content = Arc::<[u8]>::from(content);
            return self.worker.link.put_blob(|| Ok(Cursor::new(Arc::clone(&content)))).await;
        }
        let hash = Key::of_bytes(&content);
        self.to_enclose.set(content).map_err(|_| Failure::internal("the job has two outputs"))?;
        Ok(hash)
    }

    /// Adds to the time of the system under test, which leaves out ours and providers'.
    pub(crate) fn count(&self, time: Duration) {
        self.own_micros.fetch_add(micros(time), Ordering::Relaxed);
    }

    /// Counts the time in which a future works. What it awaits, such as a call, is left out.
    pub(crate) async fn timed<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        std::future::poll_fn(|context| {
            let began = Instant::now();
            let progress = work.as_mut().poll(context);
            self.count(began.elapsed());
            progress
        })
        .await
    }

    /// The job as the gateway sees it. Equal requests with an equal `variation` are one call.
    pub(crate) fn caller(&self, variation: &impl Serialize) -> Result<Caller<'_>, Failure> {
        let provider = self.providers.values().next().filter(|_| self.lane.bridged.is_none());
        let provider = provider.ok_or_else(|| Failure::internal("the job has no provider"))?;
        Ok(self.caller_on(&self.lane.route, provider, Key::of("variation", variation)))
    }

    /// The same for one of a bridged system's models. Its meter gives each call its variation.
    pub(crate) fn caller_of(&self, model: &Model) -> Result<Caller<'_>, Failure> {
        let found = self.providers.get(&*model.name.provider).and_then(|provider| {
            let account = (Origin::of(&model.base_url).ok(), &provider.api_key_env);
            let route = self
                .lane
                .routes()
                .iter()
                .find(|route| (route.origin.clone(), &route.variable) == account)?;
            Some(self.caller_on(route, provider, self.key))
        });
        found.ok_or_else(|| Failure::internal(format!("the job has no route to {}", model.name)))
    }

    fn caller_on<'a>(
        &'a self,
        route: &'a Route,
        provider: &'a Provider,
        variation: Key,
    ) -> Caller<'a> {
        let Route { key, model_slots, slots, .. } = route;
        Caller { ledger: self, provider, key: key.as_ref(), model_slots, slots, variation }
    }
}

#[async_trait]
impl CallLedger for Job<'_> {
    async fn open(&self, request: &CallRequest) -> Result<Admission, Failure> {
        let nonce = self.calls_opened.fetch_add(1, Ordering::Relaxed);
        let request =
            v1::OpenCallRequest { lease: self.lease, nonce, request_json: to_json(request) };
        self.worker.link.jobs.open_call(request).await.map_err(failure)?.answer()
    }

    async fn may_send(&self) -> Result<(), Failure> {
        let mut renewals = self.worker.renewed_until.subscribe();
        renewals.wait_for(|until| *until > Instant::now()).await.map_err(Failure::internal)?;
        if self.interrupt.is_cancelled() { Err(self.interrupted().await) } else { Ok(()) }
    }

    async fn record(&self, call: u64, receipt: Receipt) -> Result<Recorded, Failure> {
        let request = v1::RecordCallRequest::new(call, receipt);
        let reply = self.worker.link.jobs.record_call(request).await.map_err(failure)?;
        from_json(&reply.recorded_json).map_err(failure)
    }

    async fn interrupted(&self) -> Failure {
        self.interrupt.cancelled().await;
        Failure::new(Reason::Pending, "the job was interrupted")
    }
}

#[async_trait]
impl Journal for Job<'_> {
    async fn append(&self, entry: Entry) -> Result<(), Failure> {
        let number = self.entries_made.fetch_add(1, Ordering::Relaxed);
        let request = v1::JournalRequest { lease: self.lease, number, entry_json: to_json(&entry) };
        let reply = self.worker.link.jobs.journal(request).await;
        let ended = || Failure::new(Reason::Pending, "the job's lease has ended");
        reply.map_err(failure)?.accepted.then_some(()).ok_or_else(ended)
    }
}
