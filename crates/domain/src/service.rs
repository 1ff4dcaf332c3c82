//! Hosted memory systems: what they can do, what they are asked, and the journal of a build.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Key;
use crate::dependencies::Dependencies;

/// The id in the [`Model`](crate::model::Model) that stands for a whole service.
pub const WHOLE_SERVICE: &str = "api";

crate::words! {
    /// What a request to a service is for. Calls are booked and priced as `provider/operation`.
    Operation as "operation" {
        Create = "create",
        /// Write a session, or a part of one.
        Add = "add",
        Flush = "flush",
        /// Ask whether that has been done.
        Status = "status",
        Search = "search",
        List = "list",
        Delete = "delete",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Capabilities {
    /// It can list what it kept from given sessions.
    pub readback: bool,
    /// It can be told when a session took place.
    pub dates: bool,
    /// Its search hits say which sessions they came from.
    pub provenance: bool,
    /// A write that is sent twice is kept once.
    pub idempotent: bool,
    pub delete: bool,
    pub max_messages: Option<usize>,
    pub max_message_bytes: Option<usize>,
    pub max_write_bytes: Option<usize>,
    pub max_hits: Option<usize>,
}

impl Capabilities {
    pub const ALL: Self = Self {
        readback: true,
        dates: true,
        provenance: true,
        idempotent: true,
        delete: true,
        max_messages: None,
        max_message_bytes: None,
        max_write_bytes: None,
        max_hits: None,
    };
}

/// One line of the journal from which any worker can carry on with a build.
///
/// A build is a fixed list of steps, one at a time. Every entry after `Created` is about the first
/// step that is not yet `Indexed`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// All before this is abandoned, and the build starts again in the namespace of this name.
    Began(String),
    /// The namespace exists, and this is what the service gave to address it by.
    Created(Value),
    /// A request that must not be sent twice is about to leave.
    Sending,
    /// The request was not sent, or was certainly refused.
    Unsent,
    Sent(Written),
    /// The service reports that the step failed, so it is retried.
    Failed,
    /// The step's outcome is unknown, and it is retried anyway.
    Resent,
    /// It had not finished with the step within `index_timeout`.
    TimedOut,
    Indexed {
        /// How long that was waited for, apart from calls.
        seconds: f64,
    },
    /// The namespace has been seen to hold something.
    Holds,
    /// By the service's receipts and lists so far, the namespace holds at least this many items.
    Counted(usize),
    /// The namespace must not be searched, and the next run starts again in a new one.
    Broken {
        /// Its count fell, at a service that may have merged items without saying so.
        shrank: bool,
    },
    /// From here on, writes are sent with the API key that has this fingerprint.
    KeyUsed(Key),
    /// Sessions are about to be added: to a bridged system from its last checkpoint on, or to a
    /// hosted memory after its previous part.
    Started,
    /// A bridged system has taken in some sessions, and can resume from this snapshot.
    Checkpoint {
        /// The blob, which nothing else names.
        snapshot: Key,
        sessions: usize,
        /// The model calls that went into it.
        calls: u32,
    },
    /// It failed at the step of this name, perhaps for a reply that it was given. Those replies
    /// are not served to it again.
    Faulted(String),
    /// It has used these. They are kept with its system's environment, and not in the job's journal.
    Used(Dependencies),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    /// The task to poll, if the write has not finished yet.
    pub task: Option<String>,
    /// The ids of what it made, where nothing else will tie those to their session.
    pub made: Vec<String>,
    /// What the write did to the namespace's items, if the service says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
}

/// How many items a write added and removed, by the service's own account.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    pub added: usize,
    /// Items that were deleted, or merged into others.
    pub removed: usize,
}

impl Changes {
    pub fn added(added: usize) -> Self {
        Self { added, removed: 0 }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Built {
    /// The blob from which any worker can address it.
    pub snapshot: Key,
    #[serde(rename = "remarks")]
    pub stats: BuildStats,
}

/// What a report has to say about how a build went.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BuildStats {
    pub is_empty: bool,
    pub rebuilds: u32,
    /// How many writes it may hold twice.
    pub resent: u32,
    /// For a bridged system, the model calls that went into it. Any more were for work that was lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calls: Option<u32>,
}
