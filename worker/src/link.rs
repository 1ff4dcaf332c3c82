//! The connection to the coordinator. Every request is idempotent, so it is retried through an outage.

use std::sync::Arc;

use memsweep_domain::{Failure, Key};
use memsweep_proto::{Client, Pipeline, get_blob, put_blob, retry_while_unreachable};
use tonic::Status;

pub(crate) struct Link {
    /// For a caller that has its own way of waiting.
    pub(crate) client: Client,
    pub(crate) jobs: Pipeline,
}

impl Link {
    pub(crate) fn new(client: Client) -> Self {
        Self { jobs: Pipeline::new(client.clone()), client }
    }

    pub(crate) async fn blob(&self, hash: Key) -> Result<Vec<u8>, Failure> {
        retry_while_unreachable(|| get_blob(self.client.clone(), hash)).await.map_err(failure)
    }

    pub(crate) async fn put_blob(&self, content: Vec<u8>) -> Result<Key, Failure> {
        let content: Arc<[u8]> = content.into();
        retry_while_unreachable(|| put_blob(self.client.clone(), Arc::clone(&content)))
            .await
            .map_err(failure)
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is made for `map_err`")]
pub(crate) fn failure(status: Status) -> Failure {
    Failure::internal(status.message())
}
