//! What a job gives to a hosted system: a way to call the service, and a journal.

use async_trait::async_trait;
use memsweep_domain::Failure;
use memsweep_domain::model::Model;
use memsweep_domain::service::Entry;
use memsweep_gateway::{Caller, Gateway};

pub(super) type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub gateway: &'a Gateway,
    pub caller: Caller<'a>,
    pub service: &'a Model,
}

/// Where a build's progress is made durable.
#[async_trait]
pub trait Journal: Sync {
    /// Fails once the job is no longer ours, so only one worker ever continues a build.
    async fn append(&self, entry: Entry) -> Result<()>;
}
