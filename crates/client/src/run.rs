//! Follows a sweep that has started.

use std::time::Duration;

use memsweep_proto::v1::{Progress, WatchRequest};
use memsweep_proto::{Client as GrpcClient, is_unreachable, root_cause};
use tonic::Streaming;

use crate::client::Client;
use crate::embedded::Embedded;
use crate::error::Result;

const RECONNECT_INTERVAL: Duration = Duration::from_millis(500);

/// A revision that was submitted. If this is dropped, it goes on only if it is on a cluster.
pub struct Run {
    watch: Watch,
    embedded: Option<Embedded>,
    /// Set if another process on this machine runs it. Its coordinator may move, so it is polled.
    polled: Option<Client>,
}

pub enum Update {
    /// [`Run::progress`] has changed.
    Progress,
    /// The coordinator cannot be reached, for this reason. The next call tries again.
    Unreachable(String),
}

struct Watch {
    grpc: GrpcClient,
    latest: Progress,
    stream: Option<Streaming<Progress>>,
}

impl Run {
    pub(crate) fn new(grpc: GrpcClient, latest: Progress, embedded: Option<Embedded>) -> Self {
        Self { watch: Watch { grpc, latest, stream: None }, embedded, polled: None }
    }

    pub(crate) fn polling(client: Client, latest: Progress) -> Self {
        let run = Self::new(client.grpc(), latest, None);
        Self { polled: Some(client), ..run }
    }

    pub fn progress(&self) -> &Progress {
        &self.watch.latest
    }

    /// Waits for news. Returns `None` once the revision is no longer running.
    pub async fn next(&mut self) -> Result<Option<Update>> {
        if let Some(client) = self.polled.as_ref().filter(|_| self.watch.latest.running) {
            tokio::time::sleep(RECONNECT_INTERVAL).await;
            self.watch.latest = client.progress(&self.watch.latest.name()).await?;
            return Ok(Some(Update::Progress));
        }
        match &self.embedded {
            Some(embedded) => embedded.supervise(self.watch.next()).await,
            None => self.watch.next().await,
        }
    }

    /// Stops a run in this process, once its calls in flight are recorded or `abort` resolves. Any
    /// other is left alone.
    pub async fn close(self, abort: impl Future) -> Result<()> {
        match self.embedded {
            Some(embedded) => embedded.stop(self.watch.latest.name(), abort).await,
            None => Ok(()),
        }
    }
}

impl Watch {
    async fn next(&mut self) -> Result<Option<Update>> {
        while self.latest.running {
            if let Some(stream) = &mut self.stream
                && let Ok(Some(progress)) = stream.message().await
            {
                // A coordinator that restarted after the revision ended no longer knows its name.
                let (sweep, revision) = (self.latest.sweep.clone(), self.latest.revision);
                self.latest = Progress { sweep, revision, ..progress };
                return Ok(Some(Update::Progress));
            }
            // A proxy may accept every stream and then break it.
            if self.stream.take().is_some() {
                tokio::time::sleep(RECONNECT_INTERVAL).await;
            }
            match self.grpc.watch(WatchRequest { revision_id: self.latest.revision_id }).await {
                Ok(stream) => self.stream = Some(stream.into_inner()),
                Err(status) if is_unreachable(&status) => {
                    tokio::time::sleep(RECONNECT_INTERVAL).await;
                    return Ok(Some(Update::Unreachable(root_cause(&status))));
                }
                Err(status) => return Err(status.into()),
            }
        }
        Ok(None)
    }
}
