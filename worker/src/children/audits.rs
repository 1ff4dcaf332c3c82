//! Whether a child may serve another question.
//!
//! One that cannot say whether reading has changed it is replaced, unless it is slow to start. Then
//! it is reused, and its 1st, 2nd, 4th, 8th, … such reply is compared with a new child's.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use memsweep_domain::Key;
use memsweep_systems::bridge::{Child, Effect};

const SLOW_STARTUP: Duration = Duration::from_secs(1);

/// By system.
#[derive(Default)]
pub(crate) struct Audits(Mutex<HashMap<Key, Audit>>);

#[derive(Default)]
struct Audit {
    reuses: u64,
    has_failed: bool,
}

impl Audits {
    pub(crate) fn allow_reuse(&self, system: Key, child: &Child) -> bool {
        let has_failed = || self.lock().get(&system).is_some_and(|audit| audit.has_failed);
        match child.effect {
            Effect::Unchanged => true,
            Effect::Unknown => child.startup > SLOW_STARTUP && !has_failed(),
            Effect::Changed => false,
        }
    }

    /// Counts a reuse, and says whether its reply has to be compared.
    pub(crate) fn is_due(&self, system: Key) -> bool {
        let mut audits = self.lock();
        let audit = audits.entry(system).or_default();
        audit.reuses += 1;
        audit.reuses.is_power_of_two()
    }

    /// From now on each of the system's questions gets a new child.
    pub(crate) fn fail(&self, system: Key) {
        self.lock().entry(system).or_default().has_failed = true;
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Key, Audit>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
