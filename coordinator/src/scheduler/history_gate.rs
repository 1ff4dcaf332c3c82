//! For a sweep that stops once decided: lets a few histories run ahead of its ranking, and no more.
//!
//! `memsweep_report::Stopping` makes the decision from stored results. So a restart, a rerun and every
//! report come to the same one.

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_planner::graph::Graph;
use memsweep_planner::tasks::Tasks;
use memsweep_report::{Need, Ranking, Stopping};
use memsweep_store::{Error, Ledger, Result};

pub(super) struct HistoryGate {
    stopping: Stopping,
    /// By benchmark, history and system, until that system is dropped.
    jobs: BTreeMap<[usize; 3], Jobs>,
    /// For each job, how many of those have it. Variants share some.
    users: Vec<u32>,
    has_begun: bool,
}

#[derive(Default)]
struct Jobs {
    nodes: Vec<usize>,
    are_released: bool,
}

#[derive(Default)]
pub(super) struct Changes {
    pub(super) released: Vec<usize>,
    pub(super) skipped: Vec<usize>,
}

impl HistoryGate {
    /// `None` if the sweep runs to its end.
    pub(super) fn new(tasks: &Tasks, graph: &Graph) -> Option<Self> {
        let (stopping, mut jobs) = (Stopping::new(&tasks.plan)?, BTreeMap::<_, Jobs>::new());
        for (cell, keys) in graph.cells(tasks) {
            let own = jobs.entry([cell.benchmark, cell.history, cell.system]).or_default();
            own.nodes.extend(keys.into_iter().filter_map(|job| graph.find(job)));
        }
        let mut users = vec![0; graph.nodes.len()];
        for Jobs { nodes, .. } in jobs.values_mut() {
            *nodes = nodes.iter().copied().sorted().dedup().collect();
            for node in nodes {
                users[*node] += 1;
            }
        }
        Some(Self { stopping, jobs, users, has_begun: false })
    }

    /// Takes in the histories whose jobs have ended. Nothing is released until it has caught up, so
    /// a finished sweep makes no call.
    pub(super) fn advance(
        &mut self,
        ledger: &Ledger,
        revision: &str,
        has_ended: impl Fn(usize) -> bool,
    ) -> Result<Changes> {
        let (mut changes, is_first) =
            (Changes::default(), !std::mem::replace(&mut self.has_begun, true));
        for ranking in &mut self.stopping.rankings {
            let is_finished = |ranking: &Ranking, history| {
                let own = self
                    .jobs
                    .range([ranking.benchmark, history, 0]..[ranking.benchmark, history + 1, 0]);
                let needed =
                    own.filter(|([.., system], _)| ranking.need(history, *system) != Need::Never);
                needed.flat_map(|(_, jobs)| jobs.nodes.iter().rev()).all(|node| has_ended(*node))
            };
            let mut has_news = is_first;
            while ranking.next().is_some_and(|history| is_finished(ranking, history)) {
                has_news = true;
                // After any other error, the ranking decides nothing more and all of it runs.
                if let Err(fatal @ Error::Sqlite(_)) = ranking.advance(ledger, revision) {
                    return Err(fatal);
                }
            }
            if !has_news {
                continue;
            }
            let own = [ranking.benchmark, ranking.histories.start, 0]
                ..[ranking.benchmark, ranking.histories.end, 0];
            let dropped = self.jobs.extract_if(own, |[_, history, system], jobs| {
                let need = ranking.need(*history, *system);
                if need == Need::Now && !std::mem::replace(&mut jobs.are_released, true) {
                    changes.released.extend(&jobs.nodes);
                }
                need == Need::Never
            });
            for node in dropped.flat_map(|(_, jobs)| jobs.nodes).collect_vec() {
                self.users[node] -= 1;
                changes.skipped.extend((self.users[node] == 0).then_some(node));
            }
        }
        Ok(changes)
    }
}
