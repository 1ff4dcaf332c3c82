//! The connection to the coordinator. Every request is idempotent, so it is retried through an outage.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use async_trait::async_trait;
use memsweep_domain::{Failure, Key};
use memsweep_gateway::BatchJournal;
use memsweep_proto::{
    Client, Pipeline, get_blob, key, micros, put_blob, retry_while_unreachable, v1,
};
use memsweep_queue::{Offer, Ticket};
use tokio::sync::Semaphore;
use tonic::Status;

/// Each takes a thread of the coordinator, and files there.
const MAX_TRANSFERS: usize = 8;

pub(crate) struct Link {
    /// For a caller that has its own way of waiting.
    pub(crate) client: Client,
    pub(crate) jobs: Pipeline,
    transfers: Semaphore,
}

impl Link {
    pub(crate) fn new(client: Client) -> Self {
        let transfers = Semaphore::new(MAX_TRANSFERS);
        Self { jobs: Pipeline::new(client.clone()), client, transfers }
    }

    /// As [`memsweep_queue::Queue::take`] does. It is not retried.
    pub(crate) async fn take(
        &self,
        queue: &str,
        most: usize,
        timeout: Duration,
    ) -> Result<Vec<Offer>, Status> {
        let request = v1::TakeRequest {
            queue: queue.into(),
            most: most as u64,
            timeout_micros: micros(timeout),
        };
        let offer = |v1::Offer { revision_id, job, traceparent }| {
            Ok(Offer { ticket: Ticket { revision: revision_id, job: key(&job)? }, traceparent })
        };
        self.client
            .clone()
            .take(request)
            .await?
            .into_inner()
            .offers
            .into_iter()
            .map(offer)
            .collect()
    }

    pub(crate) async fn blob(&self, hash: Key) -> Result<Vec<u8>, Failure> {
        self.transfer(|| Ok(Vec::new()), |client, out| get_blob(client, hash, out)).await
    }

    /// The same in a nameless file, for a blob that may not fit in memory.
    pub(crate) async fn blob_file(&self, hash: Key) -> Result<File, Failure> {
        self.transfer(tempfile::tempfile, |client, out| get_blob(client, hash, out)).await
    }

    /// `open` gives the content from its start, each time.
    pub(crate) async fn put_blob<R: Read + Send + 'static>(
        &self,
        open: impl Fn() -> io::Result<R>,
    ) -> Result<Key, Failure> {
        let content = open();
        let hash = tokio::task::spawn_blocking(|| Key::of_reader(content?)).await;
        let hash = hash.map_err(Failure::internal)?.map_err(Failure::internal)?;
        self.transfer(open, |client, content| put_blob(client, hash, content)).await.map(|()| hash)
    }

    async fn transfer<End, T, F: Future<Output = Result<T, Status>>>(
        &self,
        open: impl Fn() -> io::Result<End>,
        send: impl Fn(Client, End) -> F,
    ) -> Result<T, Failure> {
        let _permit = self.transfers.acquire().await;
        let unusable = |why| Status::aborted(format!("a temporary file cannot be used: {why}"));
        let attempt = || async { send(self.client.clone(), open().map_err(unusable)?).await };
        retry_while_unreachable(attempt).await.map_err(failure)
    }
}

#[async_trait]
impl BatchJournal for Link {
    async fn sending(&self, tag: Key, calls: &[u64]) -> Result<bool, Failure> {
        let request = v1::JournalBatchRequest { tag: tag.0.into(), calls: calls.into(), id: None };
        Ok(self.jobs.journal_batch(request).await.map_err(failure)?.accepted)
    }

    async fn made(&self, tag: Key, id: &str) -> Result<(), Failure> {
        let request =
            v1::JournalBatchRequest { tag: tag.0.into(), calls: Vec::new(), id: Some(id.into()) };
        self.jobs.journal_batch(request).await.map(drop).map_err(failure)
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is made for `map_err`")]
pub(crate) fn failure(status: Status) -> Failure {
    Failure::internal(status.message())
}
