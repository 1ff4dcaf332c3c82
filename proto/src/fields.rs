//! Single fields, to and from the wire.

use std::time::Duration;

use memsweep_domain::money::Usd;
use memsweep_domain::{BadInput, Failure, Key, Reason};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use crate::v1;

const HINT: &str = "memsweep-hint-bin";

pub fn key(bytes: &[u8]) -> Result<Key, Status> {
    Key::try_from(bytes).map_err(|_| Status::invalid_argument("a key is 32 bytes"))
}

pub fn money(pico_dollars: u64) -> Usd {
    Usd(pico_dollars).min(Usd::MAX)
}

pub fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

pub fn to_json(document: &impl Serialize) -> String {
    serde_json::to_string(document).expect("plain data serializes")
}

pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, Status> {
    serde_json::from_str(json)
        .map_err(|error| Status::invalid_argument(format!("a document cannot be read: {error}")))
}

/// Converts bad input to a status, with its hint. [`bad_input`] converts it back.
pub fn refusal(bad: &BadInput) -> Status {
    let mut status = Status::invalid_argument(bad.to_string());
    if let Some(hint) = &bad.hint {
        status.metadata_mut().insert_bin(HINT, MetadataValue::from_bytes(hint.as_bytes()));
    }
    status
}

/// The bad input that a request was refused for, if that was the reason.
pub fn bad_input(status: &Status) -> Option<BadInput> {
    let hint = status.metadata().get_bin(HINT).and_then(|hint| hint.to_bytes().ok());
    let hint = hint.map(|hint| String::from_utf8_lossy(&hint).into_owned());
    matches!(status.code(), Code::InvalidArgument | Code::Unauthenticated)
        .then(|| BadInput { hint, ..BadInput::new(status.message()) })
}

impl v1::RenewReply {
    /// The time between heartbeats. It is short even under a long lease, since heartbeats are also
    /// how a worker hears of a cancelled sweep, and how it is known to be alive.
    pub fn heartbeat_interval(&self) -> Duration {
        Duration::from_micros(self.term_micros / 4).min(Duration::from_millis(500))
    }
}

impl v1::Progress {
    /// The revision, as `NAME@NUMBER`.
    pub fn name(&self) -> String {
        format!("{}@{}", self.sweep, self.revision)
    }
}

impl From<Failure> for v1::Failure {
    fn from(Failure { reason, detail }: Failure) -> Self {
        Self { reason: reason.to_string(), detail }
    }
}

impl From<v1::Failure> for Failure {
    /// An unknown reason, as from a later version, becomes `Internal`.
    fn from(v1::Failure { reason, detail }: v1::Failure) -> Self {
        Self { reason: reason.parse().unwrap_or(Reason::Internal), detail }
    }
}
