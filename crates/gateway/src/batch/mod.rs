//! Calls that go through a provider's batch API.
//!
//! ```text
//! gather ─▶ upload ─▶ journal ─▶ create ─┬─────────────▶ poll ─▶ each call's own response
//!                                        └─ lost ─▶ find ─┘
//! ```
//!
//! This file gathers calls, `life` sees one batch through, and `api` is what differs between providers.
//! A batch is a future that its calls share, so it is left alone once none of them waits.

mod anthropic;
mod api;
mod gemini;
mod life;
mod openai;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use lru::LruCache;
use memsweep_domain::call::{Batch, CallError, Delivery, Grant};
use memsweep_domain::model::{Model, Provider};
use memsweep_domain::{Failure, Key};
use tokio::sync::{Notify, RwLock};
use tokio::time::{sleep, timeout};

use self::api::{Ended, Endpoint, line_id};
use crate::Secret;
use crate::http::{Http, HttpRequest, Response};

/// A lane's calls that can be in batches at once, if they are small. Their jobs stay in memory.
pub const BATCH_SLOTS: usize = 8192;
const BYTES_PER_SLOT: usize = 16 << 10;
/// About two million tokens, which the lowest usage tiers can queue.
const MAX_BYTES: usize = 8 << 20;
const MAX_LINES: usize = 4096;
/// So that the results fit in one reply, however long each is.
const MAX_OUTPUT_TOKENS: u64 = 20_000_000;
/// Batches whose results are kept for the calls that resume them later.
const MAX_KEPT: NonZeroUsize = NonZeroUsize::new(16).unwrap();
/// How many polls a provider's full queue is left alone.
const POLLS_WHEN_FULL: u32 = 5;

#[async_trait]
pub trait BatchJournal: Send + Sync {
    /// Makes it durable that these calls are about to be sent. False if they must not be.
    async fn sending(&self, tag: Key, calls: &[u64]) -> Result<bool, Failure>;

    async fn made(&self, tag: Key, id: &str) -> Result<(), Failure>;
}

/// It fails if nobody can tell what became of the batch. Its calls then stay in it.
type Results = BoxFuture<'static, Result<Arc<Ended>, Failure>>;

pub(crate) struct Batches {
    http: Arc<Http>,
    journal: Arc<dyn BatchJournal>,
    queues: Mutex<HashMap<Key, Arc<Queue>>>,
    /// By tag: the batches that other leases began, while they are waited for and then for a while.
    resumed: Mutex<HashMap<Key, WeakShared<Results>>>,
    kept: Mutex<LruCache<Key, Arc<Ended>>>,
}

/// The batches of one model and account.
struct Queue {
    endpoint: Endpoint,
    journal: Arc<dyn BatchJournal>,
    gathering: Mutex<Option<(Arc<Draft>, WeakShared<Results>)>>,
    /// Batches are made one at a time, so that only one finds the provider's queue full.
    making: tokio::sync::Mutex<()>,
    /// Each batch at the provider holds a read lock.
    at_provider: RwLock<()>,
    max_bytes: AtomicUsize,
}

struct Draft {
    tag: Key,
    lines: Mutex<Lines>,
    is_full: Notify,
}

#[derive(Default)]
struct Lines {
    calls: Vec<u64>,
    /// As JSON lines.
    text: String,
    /// The sum of their output caps.
    output_tokens: u64,
    is_closed: bool,
}

pub(crate) fn slots_for(prompt_bytes: usize) -> u32 {
    u32::try_from(prompt_bytes.div_ceil(BYTES_PER_SLOT).clamp(1, BATCH_SLOTS)).unwrap_or(1)
}

impl Batches {
    pub(crate) fn new(http: Arc<Http>, journal: Arc<dyn BatchJournal>) -> Self {
        let (queues, resumed) = <_>::default();
        Self { http, journal, queues, resumed, kept: LruCache::new(MAX_KEPT).into() }
    }

    /// Gives the response to one call. It fails if that is not known, and the call must not be recorded.
    pub(crate) async fn send(
        &self,
        model: &Model,
        provider: &Provider,
        key: Option<&Secret>,
        (line, output_cap): (HttpRequest, u32),
        Grant { call, delivery, .. }: &Grant,
    ) -> Result<Result<Response, CallError>, Failure> {
        let new = || Queue {
            endpoint: Endpoint::new(Arc::clone(&self.http), model, provider, key, &line),
            journal: Arc::clone(&self.journal),
            gathering: Mutex::default(),
            making: <_>::default(),
            at_provider: RwLock::default(),
            max_bytes: MAX_BYTES.into(),
        };
        let name = Key::of("queue", &(model, provider));
        let queue = Arc::clone(lock(&self.queues).entry(name).or_insert_with(|| new().into()));
        let (tag, ended) = if let Delivery::InBatch(batch) = delivery {
            drop(line);
            (batch.tag, self.resume(queue, batch).await?)
        } else {
            let (tag, results) = queue.join(*call, &line.body.unwrap_or_default(), output_cap);
            (tag, results.await?)
        };
        Ok(ended.response(&line_id(tag, *call)))
    }

    async fn resume(&self, queue: Arc<Queue>, batch: &Batch) -> Result<Arc<Ended>, Failure> {
        if let Some(ended) = lock(&self.kept).get(&batch.tag) {
            return Ok(Arc::clone(ended));
        }
        let results = {
            let mut resumed = lock(&self.resumed);
            resumed.retain(|_, results| results.upgrade().is_some());
            resumed.get(&batch.tag).and_then(WeakShared::upgrade).unwrap_or_else(|| {
                let own = batch.clone();
                let results = async move { queue.follow(own).await }.boxed().shared();
                resumed.extend(results.downgrade().map(|weak| (batch.tag, weak)));
                results
            })
        };
        results.await.inspect(|ended| _ = lock(&self.kept).put(batch.tag, Arc::clone(ended)))
    }
}

impl Queue {
    /// Adds a call to the batch that is being gathered, or begins the next.
    fn join(self: &Arc<Self>, call: u64, body: &[u8], output_cap: u32) -> (Key, Shared<Results>) {
        let mut gathering = lock(&self.gathering);
        if let Some((draft, results)) = &*gathering
            && let Some(results) = results.upgrade()
            && self.add(draft, call, body, output_cap)
        {
            return (draft.tag, results);
        }
        let draft =
            Arc::new(Draft { tag: Key::random(), lines: Mutex::default(), is_full: Notify::new() });
        self.add(&draft, call, body, output_cap);
        let results = Arc::clone(self).run(Arc::clone(&draft)).boxed().shared();
        let tag = draft.tag;
        *gathering = results.downgrade().map(|weak| (draft, weak));
        (tag, results)
    }

    /// False if it takes no more. It takes its first line whatever the size.
    fn add(&self, draft: &Draft, call: u64, body: &[u8], output_cap: u32) -> bool {
        let mut lines = lock(&draft.lines);
        let output_tokens = lines.output_tokens + u64::from(output_cap);
        let is_too_large = lines.text.len() + body.len() > self.max_bytes.load(Relaxed)
            || output_tokens > MAX_OUTPUT_TOKENS;
        if lines.is_closed
            || (is_too_large && !lines.calls.is_empty())
            || lines.calls.len() == MAX_LINES
        {
            draft.is_full.notify_one();
            return false;
        }
        lines.calls.push(call);
        lines.output_tokens = output_tokens;
        lines.text +=
            &self.endpoint.line(&line_id(draft.tag, call), &String::from_utf8_lossy(body));
        true
    }

    async fn run(self: Arc<Self>, draft: Arc<Draft>) -> Result<Arc<Ended>, Failure> {
        let (endpoint, poll) = (&self.endpoint, self.endpoint.poll);
        let _ = timeout(poll, draft.is_full.notified()).await;
        let making = self.making.lock().await;
        let closed = Lines { is_closed: true, ..Lines::default() };
        let Lines { calls, text, .. } = std::mem::replace(&mut *lock(&draft.lines), closed);
        let bytes = text.len();
        let batch = match life::make(endpoint, &*self.journal, draft.tag, &calls, text).await? {
            Ok(batch) => batch,
            Err(error) => return Ok(Ended::without_lines(error).into()),
        };
        // OpenAI accepts a batch that its queue has no room for, and then fails it.
        if let Some(id) = &batch.id {
            sleep(poll).await;
            if let Some(ended) = life::poll(endpoint, id).await? {
                if ended.found_queue_full() {
                    if self.at_provider.try_write().is_ok() {
                        self.max_bytes.store(bytes / 2, Relaxed);
                    }
                    sleep(poll * POLLS_WHEN_FULL).await;
                }
                return Ok(ended.into());
            }
        }
        // The queue may have been full for somebody else's sake, so the size creeps back.
        let grown = self.max_bytes.load(Relaxed).max(bytes) * 5 / 4;
        self.max_bytes.store(grown.min(MAX_BYTES), Relaxed);
        drop(making);
        self.follow(batch).await
    }

    async fn follow(&self, batch: Batch) -> Result<Arc<Ended>, Failure> {
        let _at_provider = self.at_provider.read().await;
        life::follow(&self.endpoint, &*self.journal, batch).await.map(Arc::new)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
