//! What a stand-in service holds, and how a test has told it to behave.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::Request;

/// One write that a service took.
#[derive(Debug, Clone)]
pub struct Stored {
    /// The session that it named.
    pub session: String,
    /// Its messages, without their speakers.
    pub texts: Vec<String>,
    pub(super) id: String,
    /// Its idempotency key, or its document's id.
    pub(super) key: Option<String>,
    /// `None` while it waits for a flush.
    pub(super) ready_at: Option<Instant>,
    pub(super) failed: bool,
    /// How many earlier messages were merged into it.
    pub(super) merged: usize,
}

impl Stored {
    pub(super) fn is_ready(&self) -> bool {
        !self.failed && self.ready_at.is_some_and(|at| at <= Instant::now())
    }
}

/// What becomes of a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It is stored and acknowledged.
    Taken,
    /// It is stored, and the reply waits for [`MemoryService::release`].
    StoredAndHeld,
    /// It is stored, and the reply is a 502.
    StoredAndDenied,
    /// It is not stored, and the reply is a 500.
    Dropped,
    /// It is refused with a 503 that asks for ten minutes.
    TurnedAway,
    /// It is acknowledged, and nothing comes of it. A service that can say so says that it failed.
    Failed,
    /// It is stored, and all earlier messages are merged into it. Mem0 reports that.
    Merges,
    /// It is stored, and all earlier messages are lost without a word.
    LosesEarlier,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) namespaces: BTreeMap<String, Vec<Stored>>,
    /// How long indexing takes.
    pub(super) lag: Duration,
    /// By their number among all writes, from 1.
    pub(super) fates: BTreeMap<usize, Fate>,
    pub(super) writes: usize,
    pub(super) released: bool,
    pub(super) searched: BTreeSet<String>,
    pub(super) searched_early: bool,
    /// How many of its latest sessions a namespace keeps, if not all.
    pub(super) capacity: Option<usize>,
    /// The key of the account that has the namespaces, if any other is to see none.
    pub(super) owner: Option<String>,
}

impl State {
    pub(super) fn evict(&mut self) {
        let Some(capacity) = self.capacity else { return };
        for writes in self.namespaces.values_mut() {
            let sessions = writes.chunk_by_mut(|a, b| a.session == b.session).rev();
            sessions.skip(capacity).flatten().for_each(|write| write.texts.clear());
        }
    }

    pub(super) fn is_hidden_from(&self, request: &Request) -> bool {
        let mut headers = request.headers.values().filter_map(|value| value.to_str().ok());
        self.owner.as_ref().is_some_and(|key| !headers.any(|value| value.ends_with(key)))
    }
}
