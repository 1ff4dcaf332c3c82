//! Which workers can serve which coordinator.

use memsweep_domain::job::Stage;
use tonic::Status;

use crate::v1::Worker;

/// Goes up when a worker that knows only the old contract would misbehave under the new one.
const PROTOCOL: u32 = 8;

impl Worker {
    pub fn new(name: String) -> Self {
        let stages = Stage::ALL.iter().map(|stage| stage.version()).collect();
        Self { name, version: env!("CARGO_PKG_VERSION").to_owned(), protocol: PROTOCOL, stages }
    }

    /// Refuses a worker whose protocol or stage versions differ from this build's.
    pub fn check_version(worker: Option<Self>) -> Result<Self, Status> {
        let (theirs, ours) = (worker.unwrap_or_default(), Self::new(String::new()));
        if (theirs.protocol, &theirs.stages) == (ours.protocol, &ours.stages) {
            return Ok(theirs);
        }
        let [theirs, ours] = [theirs, ours].map(|Self { version, protocol, stages, .. }| {
            format!("memsweep {version} (protocol {protocol}, stages {stages:?})")
        });
        let cause =
            format!("the worker is {theirs}, and cannot serve this coordinator, which is {ours}");
        Err(Status::failed_precondition(cause))
    }
}
