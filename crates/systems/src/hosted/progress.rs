//! How far a build has got: its journal, read from the start. No I/O.
//!
//! ```text
//!   ┌─ Unsent, Failed, Resent ─┬──────────────┐
//!   ▼                          │              │
//! unsent ── Sending ──▶ in doubt ── Sent ──▶ sent ── Indexed ──▶ the next step
//! ```

use memsweep_domain::Key;
use memsweep_domain::service::{Changes, Entry, Written};
use serde_json::Value;

use super::recall::Remote;
use super::steps::Step;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Unsent,
    InDoubt,
    Sent(Written),
}

#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(super) struct Progress {
    pub(super) namespace: Option<String>,
    pub(super) handle: Option<Value>,
    /// The first step that is not indexed, and how it stands.
    pub(super) step: usize,
    pub(super) phase: Phase,
    pub(super) retries: u32,
    /// Whether a run has given up waiting for what was last sent.
    pub(super) has_timed_out: bool,
    /// The ids that each step created.
    pub(super) made: Vec<Vec<String>>,
    pub(super) holds_something: bool,
    /// The fewest items that the namespace should hold.
    pub(super) expected: usize,
    /// Whether a receipt has gone into `expected` since the last count.
    pub(super) has_receipts: bool,
    pub(super) is_broken: bool,
    /// Whether this namespace or an earlier one was given up because its count fell.
    pub(super) has_shrunk: bool,
    /// The fingerprint of the API key that the last write was sent with.
    pub(super) key: Option<Key>,
    pub(super) seconds_waited: f64,
    pub(super) resent: u32,
    pub(super) rebuilds: u32,
}

impl Progress {
    /// That of a build whose first steps have made this memory.
    pub(super) fn after(mut memory: Remote, steps: &[Step<'_>]) -> Self {
        let made = steps.iter().map_while(|step| {
            let session = memory.sessions.get_mut(step.session().0.checked_sub(1)?)?;
            Some(std::mem::take(&mut session.made))
        });
        let made: Vec<_> = made.collect();
        Self {
            namespace: Some(memory.namespace),
            handle: Some(memory.handle),
            step: made.len(),
            made,
            holds_something: !memory.is_empty,
            expected: memory.items,
            ..Self::default()
        }
    }

    pub(super) fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Began(namespace) => {
                let rebuilds = self.rebuilds + u32::from(self.namespace.is_some());
                let has_shrunk = self.has_shrunk;
                *self =
                    Self { namespace: Some(namespace), rebuilds, has_shrunk, ..Self::default() };
            }
            Entry::Created(handle) => self.handle = Some(handle),
            Entry::Sending => self.phase = Phase::InDoubt,
            Entry::Unsent => self.phase = Phase::Unsent,
            Entry::Sent(written) => {
                (self.phase, self.has_timed_out) = (Phase::Sent(written), false);
            }
            Entry::TimedOut => self.has_timed_out = true,
            Entry::Failed | Entry::Resent => {
                self.resent += u32::from(entry == Entry::Resent);
                (self.phase, self.retries) = (Phase::Unsent, self.retries + 1);
            }
            Entry::Indexed { seconds } => {
                let written = match std::mem::take(&mut self.phase) {
                    Phase::Sent(written) => written,
                    Phase::Unsent | Phase::InDoubt => Written::default(),
                };
                self.made.push(written.made);
                if let Some(Changes { added, removed }) = written.changes {
                    self.expected = self.expected.saturating_add(added).saturating_sub(removed);
                    self.has_receipts = true;
                }
                (self.step, self.retries) = (self.step + 1, 0);
                self.seconds_waited += seconds;
            }
            Entry::Holds => self.holds_something = true,
            Entry::Counted(items) => (self.expected, self.has_receipts) = (items, false),
            Entry::Broken { shrank } => {
                self.is_broken = true;
                self.has_shrunk |= shrank;
            }
            Entry::KeyUsed(key) => self.key = Some(key),
            // These change nothing of a hosted memory.
            Entry::Started | Entry::Checkpoint { .. } | Entry::Faulted(_) | Entry::Used(_) => {}
        }
    }
}
