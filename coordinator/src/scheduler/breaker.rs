//! A circuit breaker for systems that only fail, so that a bug shows at once and costs little. No I/O.
//!
//! One success at a stage keeps it closed for good, since a system that fails on some questions must
//! still be asked the others. A single history may be at fault, so that is given up first.

use std::collections::{BTreeMap, HashMap};

use memsweep_domain::Failure;
use memsweep_domain::job::Stage;
use memsweep_planner::graph::Node;

const MAX_FAILURES_OF_HISTORY: u32 = 5;
/// More than one history can reach with the jobs that it has under way.
const MAX_FAILURES: u32 = 10;

/// By system and stage.
#[derive(Default)]
pub(super) struct Breakers(BTreeMap<(usize, Stage), Breaker>);

enum Breaker {
    Working,
    Failing { first: Failure, by_history: HashMap<(usize, usize), u32> },
}

impl Breakers {
    pub(super) fn succeeded(&mut self, node: &Node) {
        self.0.insert((node.cell.system, node.stage), Breaker::Working);
    }

    pub(super) fn failed(&mut self, node: &Node, failure: &Failure) {
        let new = || Breaker::Failing { first: failure.clone(), by_history: HashMap::new() };
        if let Breaker::Failing { by_history, .. } =
            self.0.entry((node.cell.system, node.stage)).or_insert_with(new)
        {
            *by_history.entry(history(node)).or_default() += 1;
        }
    }

    /// The failure for which a job is not worth running.
    pub(super) fn blocks(&self, node: &Node) -> Option<&Failure> {
        let Breaker::Failing { first, by_history } = self.0.get(&(node.cell.system, node.stage))?
        else {
            return None;
        };
        let is_open = by_history.get(&history(node)) >= Some(&MAX_FAILURES_OF_HISTORY)
            || (by_history.len() > 1 && by_history.values().sum::<u32>() >= MAX_FAILURES);
        is_open.then_some(first)
    }
}

fn history(node: &Node) -> (usize, usize) {
    (node.cell.benchmark, node.cell.history)
}
