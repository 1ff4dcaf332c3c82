//! A lane's window: the tickets that have been published and not yet claimed. No I/O.
//!
//! It is short, so that a new sweep's first job waits behind one window and not behind another
//! sweep's whole backlog. Sweeps fill it in turn, so none is starved.

use std::collections::{BTreeMap, HashMap, VecDeque};

use itertools::Itertools;
use memsweep_domain::job::Stage;
use memsweep_planner::graph::LOCAL_LANE;
use memsweep_queue::{Offer, Ticket};
use memsweep_store::RevisionId;

use super::run::Run;

const MIN_SIZE: usize = 64;
/// Local jobs are over in a moment, and are taken by the hundred.
const MIN_LOCAL_SIZE: usize = 512;
/// Injections are slow, and a search has to wait for all that are ahead of it in its lane. So a
/// window holds only this many, or one for each worker if that is more.
const MAX_INJECTIONS: usize = 2;

#[derive(Debug, Default)]
pub(super) struct Window {
    pub(super) tickets: HashMap<Ticket, Stage>,
    served_last: RevisionId,
}

impl Window {
    /// Tops the window up, and gives the new tickets. `slots` is how many calls the lane's provider
    /// takes at once, and `workers` how many workers serve the lane.
    pub(super) fn fill(
        &mut self,
        lane: &str,
        slots: usize,
        workers: usize,
        runs: &mut BTreeMap<RevisionId, Run>,
    ) -> Vec<Offer> {
        let size = slots.max(if lane == LOCAL_LANE { MIN_LOCAL_SIZE } else { MIN_SIZE });
        let mut injections = self.tickets.values().filter(|it| **it == Stage::Inject).count();
        let runs = runs.iter_mut().map(|(revision, run)| (*revision, run));
        let mut turns: VecDeque<_> =
            runs.sorted_by_key(|(revision, _)| *revision <= self.served_last).collect();
        let mut offers = Vec::new();
        while self.tickets.len() < size
            && let Some(&mut (revision, ref mut run)) = turns.front_mut()
        {
            let next = run.next_for(lane, injections < workers.max(MAX_INJECTIONS));
            let Some((job, stage, traceparent)) = next else {
                turns.pop_front();
                continue;
            };
            let ticket = Ticket { revision, job };
            if self.tickets.insert(ticket, stage).is_none() {
                injections += usize::from(stage == Stage::Inject);
                offers.push(Offer { ticket, traceparent });
            }
            self.served_last = revision;
            turns.rotate_left(1);
        }
        offers
    }
}
