//! One running revision: where each of its jobs stands. No I/O.
//!
//! ```text
//! waiting ──▶ ready ──▶ taken ──▶ done
//!    │          ▲─────────┤
//!    └─────▶ failed ◀─────┘
//! ```

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::time::Instant;

use memsweep_domain::job::{Stage, Task};
use memsweep_domain::money::Usd;
use memsweep_domain::plan::Plan;
use memsweep_domain::redact::Redactor;
use memsweep_domain::{Failure, Key};
use memsweep_proto::v1::{Spending, StageProgress};
use memsweep_store::CallKind;

use crate::admission::calls::ServedModels;
use crate::scheduler::traces::Traces;
use crate::scheduler::tranches::Tranches;
use memsweep_planner::budget::Caps;
use memsweep_planner::graph::{Graph, JobState, Lane, Node};
use memsweep_planner::tasks::Tasks;

/// A count of jobs for each [`JobState`].
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Load([u64; 5]);

impl Load {
    pub(crate) fn of(self, state: JobState) -> u64 {
        self.0[state as usize]
    }
}

/// What the calls that were served since a run began have cost.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Spent {
    known: Usd,
    calls: u64,
    unpriced_calls: u64,
}

impl Spent {
    pub(crate) fn add(&mut self, cost: Option<Usd>) {
        self.known = self.known + cost.unwrap_or_default();
        self.calls += 1;
        self.unpriced_calls += u64::from(cost.is_none());
    }
}

impl From<Spent> for Spending {
    fn from(Spent { known, calls, unpriced_calls }: Spent) -> Self {
        Self { calls, usd: known.dollars(), unpriced_calls }
    }
}

pub(crate) struct Run {
    pub(crate) tasks: Tasks,
    pub(crate) graph: Graph,
    states: Vec<JobState>,
    /// For each lane, the ready jobs that it has not been given yet, most urgent on top.
    lines: Vec<BinaryHeap<(usize, Reverse<usize>)>>,
    /// For each lane, how many of its jobs are in each state.
    loads: Vec<Load>,
    /// Of any of its histories.
    most_sessions: usize,
    /// One for each stage.
    progress: Vec<StageProgress>,
    pub(crate) began: Instant,
    pub(crate) caps: Caps,
    pub(crate) tranches: Tranches,
    pub(crate) spent: Spent,
    pub(crate) served: ServedModels,
    pub(crate) redactor: Redactor,
    traces: Traces,
    /// Why it was stopped before its end, if it was.
    pub(crate) stopped: Option<String>,
    /// Set once a call has not fitted the budget. What is left then goes to judging the answers
    /// that were bought, and not to buying more.
    pub(crate) out_of_budget: Option<Failure>,
}

impl Run {
    /// `found` says where the ledger has each job: done, failed, or else waiting. `costs` has a
    /// generous estimate for each that is to call a provider.
    pub(crate) fn new(
        revision: String,
        tasks: Tasks,
        graph: Graph,
        found: &[JobState],
        caps: Caps,
        costs: Vec<Option<Usd>>,
    ) -> Self {
        let tranches = if caps.is_empty() {
            Tranches::default()
        } else {
            Tranches::new(graph.questions(&tasks), costs)
        };
        let stage =
            |stage: &Stage| StageProgress { stage: stage.to_string(), ..Default::default() };
        let histories = tasks.plan.benchmarks.iter().flat_map(|benchmark| &benchmark.histories);
        let mut run = Self {
            most_sessions: histories.map(|history| history.session_count).max().unwrap_or(0),
            states: vec![JobState::Waiting; graph.nodes.len()],
            lines: vec![BinaryHeap::new(); graph.lanes.len()],
            loads: vec![Load::default(); graph.lanes.len()],
            began: Instant::now(),
            caps,
            tranches,
            spent: Spent::default(),
            served: ServedModels::default(),
            redactor: Redactor::of(&tasks.plan),
            traces: Traces::new(revision, &graph),
            stopped: None,
            out_of_budget: None,
            progress: Stage::ALL.iter().map(stage).collect(),
            tasks,
            graph,
        };
        for node in &run.graph.nodes {
            run.loads[node.lane].0[JobState::Waiting as usize] += 1;
        }
        for (index, found) in found.iter().enumerate() {
            let stage = run.graph.nodes[index].stage;
            run.progress[stage as usize].jobs += 1;
            match *found {
                state @ (JobState::Done | JobState::Failed) => run.settle_node(index, state),
                _ if run.graph.parent(index).is_none() => run.line_up(index),
                _ => {}
            }
        }
        for stage in &mut run.progress {
            stage.kept = stage.done;
        }
        run
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.tasks.plan
    }

    pub(crate) fn lanes(&self) -> &[Lane] {
        &self.graph.lanes
    }

    pub(crate) fn load(&self, lane: &str) -> Load {
        self.lanes()
            .iter()
            .position(|known| known.name == lane)
            .map(|at| self.loads[at])
            .unwrap_or_default()
    }

    pub(crate) fn stage(&self, job: Key) -> Option<Stage> {
        Some(self.graph.nodes[self.graph.find(job)?].stage)
    }

    pub(crate) fn lane(&self, job: Key) -> Option<&str> {
        Some(&self.graph.lanes[self.graph.nodes[self.graph.find(job)?].lane].name)
    }

    pub(crate) fn kind(&self, job: Key) -> Option<CallKind> {
        Some(self.graph.kind(&self.tasks, self.graph.find(job)?))
    }

    /// What a bridged system's job has to be measured as. `None` for any other.
    pub(crate) fn step_counts(&self, job: Key) -> Option<Vec<(CallKind, usize)>> {
        let node = &self.graph.nodes[self.graph.find(job)?];
        self.graph.lanes[node.lane].bridged.as_ref()?;
        Some(self.tasks.step_counts(node.cell, &self.task(job)?))
    }

    pub(crate) fn progress(&self) -> Vec<StageProgress> {
        self.progress.iter().filter(|stage| stage.jobs > 0).cloned().collect()
    }

    pub(crate) fn is_over(&self) -> bool {
        self.progress.iter().all(|stage| stage.done + stage.failed == stage.jobs)
    }

    /// Whether a job is an injection at least half as long as the sweep's longest.
    pub(crate) fn is_long_chain(&self, job: Key) -> bool {
        let sessions = self.graph.find(job).and_then(|index| self.chain(index));
        sessions.is_some_and(|sessions| 2 * sessions >= self.most_sessions)
    }

    /// The most urgent ready job that this lane has not been given yet, with its stage and its trace.
    /// None while that is an injection, unless one is wanted.
    pub(crate) fn next_for(
        &mut self,
        lane: &str,
        wants_injection: bool,
    ) -> Option<(Key, Stage, Option<String>)> {
        let line = &mut self.lines[self.graph.lanes.iter().position(|known| known.name == lane)?];
        loop {
            let (_, Reverse(index)) = *line.peek().filter(|top| !self.tranches.holds(top.1.0))?;
            let Node { key, stage, .. } = self.graph.nodes[index];
            let is_ready = self.states[index] == JobState::Ready;
            if is_ready && stage == Stage::Inject && !wants_injection {
                return None;
            }
            line.pop();
            if is_ready {
                return Some((
                    key,
                    stage,
                    self.traces.traceparent(&self.tasks, &self.graph, index),
                ));
            }
        }
    }

    /// Stops holding jobs back, and gives the first paid one of each chain, to be parked.
    pub(crate) fn give_up_held(&mut self) -> Vec<Key> {
        let held = self.tranches.give_up();
        let mut follows: HashSet<usize> = HashSet::new();
        let mut first = Vec::new();
        for index in held {
            let node = &self.graph.nodes[index];
            first.extend((!follows.contains(&index)).then_some(node.key));
            follows.extend(self.graph.children(index));
        }
        first
    }

    /// Takes a job and gives its task, unless it is not ready.
    pub(crate) fn take(&mut self, job: Key) -> Option<Task> {
        let index = self.graph.find(job).filter(|index| self.states[*index] == JobState::Ready)?;
        self.set(index, JobState::Taken);
        self.task(job)
    }

    pub(crate) fn task(&self, job: Key) -> Option<Task> {
        Some(self.graph.task(&self.tasks, self.graph.find(job)?))
    }

    /// Puts a job that was taken, or whose ticket was lost, back in line.
    pub(crate) fn offer_again(&mut self, job: Key) {
        let unsettled =
            |index: &usize| matches!(self.states[*index], JobState::Ready | JobState::Taken);
        if let Some(index) = self.graph.find(job).filter(unsettled) {
            self.line_up(index);
        }
    }

    /// Marks a job as done, which readies those after it, or as failed, which fails them.
    pub(crate) fn settle(&mut self, job: Key, state: JobState) {
        if let Some(index) = self.graph.find(job) {
            self.settle_node(index, state);
        }
    }

    fn settle_node(&mut self, index: usize, state: JobState) {
        if matches!(self.states[index], JobState::Done | JobState::Failed) {
            return;
        }
        self.set(index, state);
        self.tranches.settled(index);
        self.traces.settled(&self.graph.nodes[index]);
        let progress = &mut self.progress[self.graph.nodes[index].stage as usize];
        *if state == JobState::Done { &mut progress.done } else { &mut progress.failed } += 1;
        for child in self.graph.children(index).collect::<Vec<_>>() {
            match state {
                JobState::Done if self.states[child] == JobState::Failed => {}
                JobState::Done => self.line_up(child),
                _ => self.settle_node(child, state),
            }
        }
    }

    /// What is begun is finished before more is: the plan's order holds, so that readers and judges
    /// have work while other memories are built. Injections come after that, the longest first, since
    /// the sweep cannot end before it does. Under a budget they too keep their places.
    fn line_up(&mut self, index: usize) {
        let node = &self.graph.nodes[index];
        let urgency = self.chain(index).unwrap_or(usize::MAX);
        self.lines[node.lane].push((urgency, Reverse(index)));
        self.set(index, JobState::Ready);
    }

    /// The sessions of an injection, if the sweep is to end as soon as it can.
    fn chain(&self, index: usize) -> Option<usize> {
        let node = &self.graph.nodes[index];
        (node.stage == Stage::Inject && self.caps.is_empty())
            .then(|| self.tasks.history(node.cell).session_count)
    }

    fn set(&mut self, index: usize, state: JobState) {
        let load = &mut self.loads[self.graph.nodes[index].lane].0;
        load[std::mem::replace(&mut self.states[index], state) as usize] -= 1;
        load[state as usize] += 1;
    }
}
