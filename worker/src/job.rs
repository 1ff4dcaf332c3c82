//! A job as its stage sees it: its calls, its journal, its blobs and its time.

use std::collections::HashMap;
use std::io::Cursor;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use memsweep_benchmarks::stages::Request;
use memsweep_domain::call::{Admission, CallRequest, Receipt, Recorded};
use memsweep_domain::job::Asked;
use memsweep_domain::model::{Model, Origin, Provider};
use memsweep_domain::service::Entry;
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::{CallLedger, Caller, Completion};
use memsweep_proto::{MAX_ENCLOSED_BYTES, from_json, micros, to_json, v1};
use memsweep_systems::Journal;
use memsweep_systems::bridge::{Log, Silence};
use serde::Serialize;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::lane::{Lane, Route};
use crate::link::failure;
use crate::state::Worker;

/// What a job leaves besides its output, even if it fails.
#[derive(Default)]
pub(crate) struct Remains {
    pub(crate) own_micros: AtomicU64,
    /// A blob that is to go with its output.
    pub(crate) to_enclose: OnceLock<Vec<u8>>,
    pub(crate) log: Log,
}

pub(crate) struct Job<'a> {
    pub(crate) worker: &'a Worker,
    pub(crate) key: Key,
    pub(crate) lane: &'a Lane,
    lease: u64,
    /// By name. Only a bridged system has more than one.
    providers: HashMap<&'a str, Provider>,
    journal: &'a [String],
    /// For a third judge: on which checks the first two agree.
    pub(crate) agreed: &'a [bool],
    calls_opened: AtomicU32,
    entries_made: AtomicU32,
    /// The blob that came with the job.
    enclosed: Option<&'a [u8]>,
    pub(crate) remains: &'a Remains,
    /// Cancelled when the lease is lost, the worker stops, or its child has to make room.
    pub(crate) interrupt: CancellationToken,
    pub(crate) silence: Silence,
}

impl<'a> Job<'a> {
    pub(crate) fn new(
        lane: &'a Lane,
        key: Key,
        claimed: &'a v1::Job,
        interrupt: CancellationToken,
        remains: &'a Remains,
    ) -> Result<Self, Failure> {
        let providers =
            claimed.providers_json.iter().map(|(name, json)| Ok((&**name, from_json(json)?)));
        let providers = providers.collect::<Result<_, _>>().map_err(failure)?;

        Ok(Self {
            worker: &lane.worker,
            key,
            providers,
            lane,
            lease: claimed.lease,
            journal: &claimed.journal_json,
            agreed: &claimed.agreed,
            calls_opened: 0.into(),
            entries_made: 0.into(),
            enclosed: claimed.enclosed.as_deref(),
            remains,
            interrupt,
            silence: Silence::default(),
        })
    }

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
        self.remains
            .to_enclose
            .set(content)
            .map_err(|_| Failure::internal("the job has two outputs"))?;
        Ok(hash)
    }

    /// Adds to the time of the system under test, which leaves out ours and providers'.
    pub(crate) fn count(&self, time: Duration) {
        self.remains.own_micros.fetch_add(micros(time), Ordering::Relaxed);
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

    /// Sends a request through the gateway, and reads the reply.
    pub(crate) async fn ask<T>(&self, request: Request<'_, T>) -> Result<T, Failure> {
        let Request { asked: Asked { model, decoding, .. }, prompt, variation, read } = request;
        let read = |Completion { text, served_by }| read(text, served_by);
        self.worker
            .gateway
            .chat_deferred(self.caller(&variation)?, model, &prompt, *decoding, read)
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

    fn caller_on<'b>(
        &'b self,
        route: &'b Route,
        provider: &'b Provider,
        variation: Key,
    ) -> Caller<'b> {
        let Route { key, slots, .. } = route;
        Caller { ledger: self, provider, key: key.as_ref(), slots, variation }
    }
}

#[async_trait]
impl CallLedger for Job<'_> {
    async fn open(&self, request: &CallRequest) -> Result<Admission, Failure> {
        let nonce = self.calls_opened.fetch_add(1, Ordering::Relaxed);
        let worker_slots = self.worker.options.concurrency.map(|calls| calls.get() as u64);
        let request = v1::OpenCallRequest {
            lease: self.lease,
            nonce,
            request_json: to_json(request),
            worker_slots,
        };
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
