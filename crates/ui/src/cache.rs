//! A revision's report and questions, computed no more often than they are worth.
//!
//! They are kept until the revision has changed. While it runs it always has, so then they are kept
//! for a multiple of the time that they took, and watching takes little from the run.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use memsweep_client::{Client, Error};
use memsweep_report::{Data, PagePart, Query};
use serde_json::{Value, json};
use tokio::sync::Mutex;

const MAX_REVISIONS: NonZeroUsize = NonZeroUsize::new(4).unwrap();
/// So that a page's two caches take about 3% of one core.
const KEPT_TIMES_COST: u32 = 60;
const MIN_KEPT: Duration = Duration::from_secs(1);

pub(crate) struct Cache {
    part: PagePart,
    /// Whoever computes holds the lock, so that others wait for the same result.
    revisions: Mutex<LruCache<String, Entry>>,
}

struct Entry {
    data: Arc<Value>,
    /// The revision's status before `data` was computed.
    status: Value,
    due: Instant,
}

impl Cache {
    pub(crate) fn new(part: PagePart) -> Self {
        Self { part, revisions: LruCache::new(MAX_REVISIONS).into() }
    }

    pub(crate) async fn get(&self, client: &Client, sweep: &str) -> Result<Arc<Value>, Error> {
        let mut revisions = self.revisions.lock().await;
        let status = client.status(Some(sweep)).await?.sweeps.pop().unwrap_or_default();
        let (name, is_running) =
            status.progress.as_ref().map(|it| (it.name(), it.running)).unwrap_or_default();
        let (status, began) = (json!(status), Instant::now());
        let is_fresh = |it: &&Entry| it.status == status || (is_running && began < it.due);
        if let Some(entry) = revisions.get(&name).filter(is_fresh) {
            return Ok(Arc::clone(&entry.data));
        }
        let data = Arc::new(fetch(client, &name, self.part.clone()).await?);
        let due = Instant::now() + MIN_KEPT.max(began.elapsed() * KEPT_TIMES_COST);
        revisions.put(name, Entry { data: Arc::clone(&data), status, due });
        Ok(data)
    }
}

pub(crate) async fn fetch(client: &Client, sweep: &str, part: PagePart) -> Result<Value, Error> {
    match client.report(sweep, &Query::Page(part)).await? {
        Data::Page(data) => Ok(data),
        _ => Err(Error::other("the coordinator sent other data than was asked for")),
    }
}
