//! A queue's window: the tickets that have been published and not yet claimed. No I/O.
//!
//! It is short, so that a job which becomes ready, such as a search, does not wait behind a backlog.

use std::collections::HashMap;
use std::fmt;

use memsweep_domain::job::Stage;
use memsweep_planner::graph::LOCAL_LANE;
use memsweep_queue::{Offer, Ticket};
use memsweep_store::RevisionId;

use super::run::Run;

const MIN_SIZE: usize = 64;
/// Local jobs are over in a moment, and are taken by the hundred.
const MIN_LOCAL_SIZE: usize = 512;
/// Injections are slow, and a search has to wait for all that are ahead of it in its queue. So a
/// window holds only this many, or one for each worker if that is more.
const MAX_INJECTIONS: usize = 2;

/// One run's part of a lane. Each has its own, so that no sweep's jobs wait behind another's.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueId {
    pub(crate) revision: RevisionId,
    pub(crate) lane: String,
}

impl fmt::Display for QueueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.lane, self.revision)
    }
}

#[derive(Debug, Default)]
pub(super) struct Window {
    pub(super) tickets: HashMap<Ticket, Stage>,
}

impl Window {
    /// Tops the window up, and gives the new tickets. `slots` is how many calls the lane's provider
    /// takes at once, and `workers` how many workers serve the lane.
    pub(super) fn fill(
        &mut self,
        QueueId { revision, lane }: &QueueId,
        run: &mut Run,
        slots: usize,
        workers: usize,
    ) -> Vec<Offer> {
        let size = slots.max(if lane == LOCAL_LANE { MIN_LOCAL_SIZE } else { MIN_SIZE });
        let mut injections = self.tickets.values().filter(|it| **it == Stage::Inject).count();
        let mut offers = Vec::new();
        while self.tickets.len() < size
            && let Some((job, stage, traceparent)) =
                run.next_for(lane, injections < workers.max(MAX_INJECTIONS))
        {
            let ticket = Ticket { revision: *revision, job };
            if self.tickets.insert(ticket, stage).is_none() {
                injections += usize::from(stage == Stage::Inject);
                offers.push(Offer { ticket, traceparent });
            }
        }
        offers
    }
}
