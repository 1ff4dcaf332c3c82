//! How far a build has got: its journal, read from the start. No I/O.
//!
//! ```text
//!   ┌─ Unsent, Failed, Resent ─┬──────────────┐
//!   ▼                          │              │
//! unsent ── Sending ──▶ in doubt ── Sent ──▶ sent ── Indexed ──▶ the next step
//! ```

use memsweep_domain::service::{Entry, Written};
use serde_json::Value;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Unsent,
    InDoubt,
    Sent(Written),
}

#[derive(Debug, Default)]
pub(super) struct Progress {
    pub(super) namespace: Option<String>,
    pub(super) handle: Option<Value>,
    /// The first step that is not indexed, and how it stands.
    pub(super) step: usize,
    pub(super) phase: Phase,
    pub(super) retries: u32,
    /// By step.
    pub(super) made: Vec<Vec<String>>,
    pub(super) holds_something: bool,
    pub(super) seconds_waited: f64,
    pub(super) resent: u32,
    pub(super) rebuilds: u32,
}

impl Progress {
    pub(super) fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Began(namespace) => {
                let rebuilds = self.rebuilds + u32::from(self.namespace.is_some());
                *self = Self { namespace: Some(namespace), rebuilds, ..Self::default() };
            }
            Entry::Created(handle) => self.handle = Some(handle),
            Entry::Sending => self.phase = Phase::InDoubt,
            Entry::Unsent => self.phase = Phase::Unsent,
            Entry::Sent(written) => self.phase = Phase::Sent(written),
            Entry::Failed | Entry::Resent => {
                self.resent += u32::from(entry == Entry::Resent);
                (self.phase, self.retries) = (Phase::Unsent, self.retries + 1);
            }
            Entry::Indexed { seconds } => {
                self.made.push(match std::mem::take(&mut self.phase) {
                    Phase::Sent(written) => written.made,
                    Phase::Unsent | Phase::InDoubt => Vec::new(),
                });
                (self.step, self.retries) = (self.step + 1, 0);
                self.seconds_waited += seconds;
            }
            Entry::Holds => self.holds_something = true,
            // These are a bridged system's.
            Entry::Started | Entry::Checkpoint { .. } | Entry::Faulted(_) => {}
        }
    }
}
