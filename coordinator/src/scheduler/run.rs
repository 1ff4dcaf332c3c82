//! One running revision: the state of its jobs, and the order in which they are offered.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, HashSet};
use std::iter::successors;
use std::time::Instant;

use memsweep_domain::job::{Stage, Task};
use memsweep_domain::money::Usd;
use memsweep_domain::plan::Plan;
use memsweep_domain::redact::Redactor;
use memsweep_domain::{Failure, Key, Reason, State};
use memsweep_planner::graph::{Graph, JobState, Lane, Node};
use memsweep_planner::tasks::Tasks;
use memsweep_proto::v1::StageProgress;
use memsweep_store::{CallKind, Ledger, Result};

use super::breaker::Breakers;
use super::budget_gate::BudgetGate;
use super::history_gate::{Changes, HistoryGate};
use super::states::{JobStates, Transition};
use super::traces::Traces;

pub(crate) struct Run {
    tasks: Tasks,
    graph: Graph,
    states: JobStates,
    /// For each lane, the ready jobs that have not been offered yet, by priority and then by index.
    ready: Vec<BinaryHeap<(usize, Reverse<usize>)>>,
    /// For each lane, the number of its jobs in each state.
    counts: Vec<[u64; 6]>,
    /// The sessions of its longest history.
    max_sessions: usize,
    /// One for each stage.
    progress: Vec<StageProgress>,
    pub(super) attempts: HashMap<Key, u32>,
    is_capped: bool,
    pub(super) gate: BudgetGate,
    histories: Option<HistoryGate>,
    in_batches: HashSet<usize>,
    breakers: Breakers,
    /// Set if this revision has run before. No system is then stopped early, since that would skip
    /// the same questions each time.
    pub(crate) is_rerun: bool,
    /// Whether a service's memory is asked questions in mid-history.
    pub(super) has_remote_parts: bool,
    /// Why systems were stopped early.
    notices: BTreeSet<String>,
    traces: Traces,
    /// The revision's number within its sweep.
    pub(crate) number: u32,
    pub(crate) began: Instant,
    pub(crate) redactor: Redactor,
}

impl Run {
    /// `stored` has each job as done, failed or waiting. Under a cap on spending, `costs` has a high
    /// estimate for each job that will call a provider. The jobs `in_batches` have calls that are
    /// billed already, so neither the cap nor an early stop keeps them from their replies.
    pub(crate) fn new(
        number: u32,
        tasks: Tasks,
        graph: Graph,
        stored: &[JobState],
        mut costs: Option<Vec<Option<Usd>>>,
        in_batches: &[Key],
    ) -> Self {
        let is_done = |index: usize| stored[index] == JobState::Done;
        let in_batches = in_batches.iter().filter_map(|job| graph.find(*job));
        let in_batches: HashSet<_> =
            in_batches.filter(|it| graph.dag.dependencies(*it).all(is_done)).collect();
        if let Some(costs) = &mut costs {
            for index in &in_batches {
                costs[*index] = None;
            }
        }
        let stage =
            |stage: &Stage| StageProgress { stage: stage.to_string(), ..Default::default() };
        let histories = tasks.plan.benchmarks.iter().flat_map(|benchmark| &benchmark.histories);
        let mut run = Self {
            has_remote_parts: histories.clone().any(|history| !history.cutoffs.is_empty())
                && tasks.plan.systems.iter().any(|system| system.setup.is_remote()),
            max_sessions: histories.map(|history| history.session_count).max().unwrap_or(0),
            states: JobStates::new(graph.nodes.len()),
            ready: vec![BinaryHeap::new(); graph.lanes.len()],
            counts: vec![[0; 6]; graph.lanes.len()],
            progress: Stage::ALL.iter().map(stage).collect(),
            attempts: HashMap::new(),
            histories: HistoryGate::new(&tasks, &graph),
            breakers: Breakers::default(),
            in_batches,
            is_rerun: false,
            notices: BTreeSet::new(),
            is_capped: costs.is_some(),
            gate: costs.map(|it| BudgetGate::new(graph.questions(&tasks), it)).unwrap_or_default(),
            traces: Traces::new(format!("{}@{number}", tasks.plan.name), &graph),
            number,
            began: Instant::now(),
            redactor: Redactor::of(&tasks.plan),
            tasks,
            graph,
        };
        for node in &run.graph.nodes {
            run.counts[node.lane][JobState::Waiting as usize] += 1;
            run.progress[node.stage as usize].jobs += 1;
        }
        for (index, &state) in stored.iter().enumerate() {
            if state != JobState::Waiting {
                run.set(index, state);
            }
        }
        if run.histories.is_none() {
            (0..stored.len()).for_each(|index| run.release(index));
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

    pub(crate) fn count(&self, lane: &str, state: JobState) -> u64 {
        self.lane_index(lane).map_or(0, |lane| self.counts[lane][state as usize])
    }

    pub(crate) fn stage(&self, job: Key) -> Option<Stage> {
        Some(self.node(job)?.stage)
    }

    pub(crate) fn lane(&self, job: Key) -> Option<&str> {
        Some(&self.graph.lanes[self.node(job)?.lane].name)
    }

    pub(crate) fn kind(&self, job: Key) -> Option<CallKind> {
        Some(self.graph.kind(&self.tasks, self.graph.find(job)?))
    }

    pub(crate) fn progress(&self) -> Vec<StageProgress> {
        self.progress.iter().filter(|stage| stage.jobs > 0).cloned().collect()
    }

    pub(crate) fn notices(&self) -> impl Iterator<Item = String> {
        self.notices.iter().cloned()
    }

    pub(crate) fn is_over(&self) -> bool {
        self.progress.iter().all(|stage| stage.done + stage.failed == stage.jobs)
    }

    /// Its state once it is over.
    pub(crate) fn final_state(&self) -> State {
        if self.progress.iter().any(|stage| stage.failed > 0) {
            State::Incomplete
        } else {
            State::Finished
        }
    }

    pub(crate) fn is_gated(&self) -> bool {
        self.gate.holds_any()
    }

    /// Whether a job is an injection at least half as long as the sweep's longest.
    pub(crate) fn is_critical(&self, job: Key) -> bool {
        let sessions = self.node(job).and_then(|node| self.sessions_to_inject(node));
        sessions.is_some_and(|sessions| 2 * sessions >= self.max_sessions)
    }

    pub(super) fn task(&self, job: Key) -> Option<Task> {
        Some(self.graph.task(&self.tasks, self.graph.find(job)?))
    }

    /// The injections that carry on from a job's.
    pub(super) fn later_parts(&self, job: Key) -> Vec<Key> {
        let parts = successors(self.graph.find(job), |part| self.graph.next_part(*part));
        parts.skip(1).map(|part| self.graph.nodes[part].key).collect()
    }

    /// For a job that reads a memory at a service, the injection that would take it past the question.
    pub(super) fn next_write(&self, task: &Task) -> Option<Key> {
        task.system().filter(|system| system.is_remote() && task.stage() != Stage::Inject)?;
        let next = self.graph.next_part(self.graph.find(task.input()?)?)?;
        Some(self.graph.nodes[next].key)
    }

    /// The steps of a bridged system's job, for each kind of call. `None` for any other job.
    pub(super) fn step_counts(&self, job: Key) -> Option<Vec<(CallKind, usize)>> {
        let node = self.node(job)?;
        self.graph.lanes[node.lane].bridged.as_ref()?;
        Some(self.tasks.step_counts(node.cell, &self.task(job)?))
    }

    /// The next job to offer in a lane, with its stage and its trace. `None` while that is an
    /// injection and none is wanted.
    pub(super) fn next_for(
        &mut self,
        lane: &str,
        wants_injection: bool,
    ) -> Option<(Key, Stage, Option<String>)> {
        let lane = self.lane_index(lane)?;
        let ready = &mut self.ready[lane];
        loop {
            let (_, Reverse(index)) = *ready.peek().filter(|top| !self.gate.holds(top.1.0))?;
            let Node { key, stage, .. } = self.graph.nodes[index];
            let is_ready = self.states.get(index) == JobState::Ready;
            if is_ready && stage == Stage::Inject && !wants_injection {
                return None;
            }
            ready.pop();
            if is_ready {
                let traceparent = self.traces.traceparent(&self.tasks, &self.graph, index);
                return Some((key, stage, traceparent));
            }
        }
    }

    /// Empties the budget gate. Gives the jobs that it held, less those that depend on another of them.
    pub(super) fn drain_gate(&mut self) -> Vec<Key> {
        let held = self.gate.drain();
        let is_first = |index: &&usize| {
            self.graph.parent(**index).is_none_or(|it| held.binary_search(&it).is_err())
        };
        held.iter().filter(is_first).map(|index| self.graph.nodes[*index].key).collect()
    }

    /// False if nothing has changed.
    pub(super) fn open_histories(&mut self, ledger: &Ledger) -> Result<bool> {
        let Some(gate) = &mut self.histories else { return Ok(false) };
        let revision = format!("{}@{}", self.tasks.plan.name, self.number);
        let Changes { mut released, skipped } =
            gate.advance(ledger, &revision, |job| self.states.has_ended(job))?;
        for index in skipped {
            // One that a worker has taken is paid for by now.
            if self.in_batches.contains(&index) {
                released.push(index);
            } else if self.states.get(index) != JobState::Taken {
                self.set(index, JobState::Skipped);
            }
        }
        for index in &released {
            self.release(*index);
        }
        Ok(!released.is_empty())
    }

    /// Takes a job and gives its task, unless it is not ready.
    pub(super) fn take(&mut self, job: Key) -> Option<Task> {
        let index = self.graph.find(job).filter(|it| self.states.get(*it) == JobState::Ready)?;
        self.set(index, JobState::Taken);
        Some(self.graph.task(&self.tasks, index))
    }

    pub(super) fn count_failure(&mut self, job: Key, failure: &Failure) {
        if let Some(index) = self.graph.find(job).filter(|_| failure.reason == Reason::SystemFailed)
        {
            self.breakers.failed(&self.graph.nodes[index], failure);
        }
    }

    /// Gives a failure for a job that is not worth running, and tells the user of it. That is a job whose
    /// system has only failed at it, or at all that its result is for.
    pub(super) fn skip(&mut self, job: Key) -> Option<Failure> {
        let index = self.graph.find(job).filter(|_| !self.is_rerun)?;
        let blocks = |index: usize| self.breakers.blocks(&self.graph.nodes[index]);
        let dependents = || self.graph.dag.dependents(index);
        let blocked = match blocks(index) {
            Some(_) => index,
            None if dependents().all(|it| blocks(it).is_some()) => dependents().next()?,
            None => return None,
        };
        let (Node { cell, stage, .. }, first) = (&self.graph.nodes[blocked], blocks(blocked)?);
        let (system, cause) = (&self.tasks.plan.systems[cell.system].label, &first.detail);
        let detail = format!(
            "{system} was stopped early, since every `{stage}` job of it had failed. Run it again \
             unchanged to ask it everything. The first failure: {cause}"
        );
        self.notices.insert(self.redactor.message(&detail));
        Some(Failure::new(first.reason, detail))
    }

    /// Offers a job again that was taken, or whose ticket was lost.
    pub(super) fn requeue(&mut self, job: Key) {
        let index = self.graph.find(job).filter(|it| self.states.get(*it) != JobState::Waiting);
        if let Some(index) = index {
            self.set(index, JobState::Ready);
        }
    }

    /// Marks a job as done or as failed.
    pub(super) fn finish(&mut self, job: Key, state: JobState) {
        if let Some(index) = self.graph.find(job) {
            self.set(index, state);
        }
    }

    fn release(&mut self, index: usize) {
        if self.states.release(&self.graph.dag, index) {
            self.set(index, JobState::Ready);
        }
    }

    fn set(&mut self, index: usize, state: JobState) {
        for Transition { job, from, to } in self.states.set(&self.graph.dag, index, state) {
            let node = &self.graph.nodes[job];
            self.counts[node.lane][from as usize] -= 1;
            self.counts[node.lane][to as usize] += 1;
            if to == JobState::Ready {
                // Later stages go first, so that readers and judges have work while other memories
                // are built. Injections follow, the longest first, since the sweep ends with it.
                // Ahead of all are those in batches, since nothing is offered past a gated job.
                let later = usize::MAX - usize::from(!self.in_batches.contains(&job));
                let priority = self.sessions_to_inject(node).unwrap_or(later);
                self.ready[node.lane].push((priority, Reverse(job)));
            } else if to != JobState::Taken {
                if to == JobState::Done {
                    self.breakers.succeeded(node);
                }
                self.gate.finished(job);
                self.traces.finished(node);
                let progress = &mut self.progress[node.stage as usize];
                match to {
                    JobState::Done => progress.done += 1,
                    JobState::Skipped => progress.jobs -= 1,
                    _ => progress.failed += 1,
                }
            }
        }
    }

    /// `None` for other stages, and under a cap, where every job keeps its place in the plan's order.
    fn sessions_to_inject(&self, node: &Node) -> Option<usize> {
        (node.stage == Stage::Inject && !self.is_capped)
            .then(|| self.tasks.history(node.cell).session_count)
    }

    fn node(&self, job: Key) -> Option<&Node> {
        Some(&self.graph.nodes[self.graph.find(job)?])
    }

    fn lane_index(&self, lane: &str) -> Option<usize> {
        self.graph.lanes.iter().position(|known| known.name == lane)
    }
}
