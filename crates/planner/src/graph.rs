//! A plan's jobs, and which waits for which.
//!
//! ```text
//! inject ─┬─ search ─┬─ answer ─┬─ judge
//!         └─ …       └─ …       └─ …
//! ```
//!
//! A third judge that breaks ties also waits for the first two, whether or not they succeed.
//!
//! Where questions are asked in mid-history, each part's `inject` follows the last part's. At a service
//! it also waits for the questions about that part, since it changes the memory which they read.
//!
//! Cells whose tasks are equal meet in one node, which is how variants come to share a memory.
//! A node holds no task, only what is needed to make it again, so a million of them stay small.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::iter::successors;
use std::ops::Range;

use hashbrown::HashTable;
use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_domain::bridge::Runtime;
use memsweep_domain::job::{Output, Stage, Task};
use memsweep_domain::model::{ModelName, Provider};
use memsweep_domain::plan::{Cell, Plan, SystemVariant};
use memsweep_store::{CallKind, Damage, Ledger, Result, RevisionId};

use crate::dag::{Dag, Lists, narrow};
use crate::rejudging;
use crate::tasks::{Order, Step, Tasks};

/// The lane of the jobs that call no provider.
pub const LOCAL_LANE: &str = "local";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobState {
    Waiting,
    /// It is in its lane, or in line for it.
    Ready,
    /// It is under a lease, its own or another sweep's.
    Taken,
    Done,
    /// It failed, or one of its dependencies did.
    Failed,
    /// The sweep has stopped short of it, since the ranking is decided.
    Skipped,
}

#[derive(Debug)]
pub struct Node {
    pub key: Key,
    pub stage: Stage,
    /// The first cell that asked for it.
    pub cell: Cell,
    /// An index into the graph's lanes.
    pub lane: usize,
    /// Its index among the judges, if it is a judge's.
    judge: u32,
}

/// The jobs that need one model or one bridged system.
#[derive(Debug)]
pub struct Lane {
    pub name: String,
    /// `None` for the local lane.
    pub provider: Option<Provider>,
    /// `None` for the local lane.
    pub model: Option<ModelName>,
    /// For a bridged system: how it is run, and the providers of all its models.
    pub bridged: Option<(Runtime, Vec<Provider>)>,
    /// Whether it has answers or verdicts that go in batches.
    pub is_batched: bool,
}

impl Lane {
    fn of(plan: &Plan, system: &SystemVariant, task: &Task) -> Self {
        let remotes = task.models().filter_map(|model| Some((plan.provider(&model.name)?, model)));
        let remotes: Vec<_> = remotes.collect();
        let (provider, model) =
            remotes.first().map(|(p, m)| ((*p).clone(), m.name.clone())).unzip();
        let runtime = system.runtime.clone().filter(|_| task.bridge().is_some());
        let bridged =
            runtime.map(|runtime| (runtime, remotes.iter().map(|(p, _)| (*p).clone()).collect()));
        Self { name: Self::name(plan, system, task), provider, model, bridged, is_batched: false }
    }

    /// A bridged system has a lane for each state of its code, since a worker may have only one.
    fn name(plan: &Plan, system: &SystemVariant, task: &Task) -> String {
        let mut lanes =
            task.models().filter_map(|model| Some(plan.provider(&model.name)?.lane(model)));
        if task.bridge().is_none() {
            return lanes.next().unwrap_or_else(|| LOCAL_LANE.to_owned());
        }
        let needs = Key::of("lane", &(&system.runtime, lanes.collect::<Vec<_>>()));
        format!("system:{}#{needs:.12}", system.setup.name)
    }
}

/// A node always comes after its dependencies.
#[derive(Debug)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub dag: Dag,
    pub lanes: Vec<Lane>,
    /// Indices alone, since the nodes have the keys.
    by_key: HashTable<u32>,
    /// Each injection's build, and for a judge with no dependency, another revision's answer.
    roots: HashMap<usize, Key>,
    order: Order,
    /// Each cell's jobs, in `order`: indices into `nodes`, or from `u32::MAX` down into `foreign`.
    cells: Lists,
    /// The jobs of a rejudging's cells that it does not run.
    foreign: Vec<Key>,
}

impl Graph {
    /// The graph on each memory's current build. `new_build` gives one to a memory that has none, or
    /// needs another.
    pub fn current(
        tasks: &Tasks,
        order: Order,
        ledger: &Ledger,
        new_build: impl Fn(Key) -> Result<Key>,
    ) -> Result<Self> {
        if let Some(source) = rejudging::source(ledger, &tasks.plan)? {
            return Self::new(tasks, order, |it, cell| it.add_judges(tasks, cell, ledger, source));
        }
        let mut builds = HashMap::new();
        let build = |builds: &mut HashMap<Key, Key>| {
            Self::new(tasks, order, |graph, cell| {
                if !tasks.applies(cell) {
                    return Ok(Vec::new());
                }
                let memory = tasks.memory(cell);
                if let Entry::Vacant(place) = builds.entry(memory) {
                    place.insert(ledger.build(memory)?.map_or_else(|| new_build(memory), Ok)?);
                }
                Ok(chain(tasks, cell, builds[&memory], |step| graph.add(tasks, cell, step)))
            })
        };
        let (graph, mut renewed) = (build(&mut builds)?, HashSet::new());
        let (gone, inherited) = (ledger.gone()?, ledger.inherited()?);
        for &inject in graph.roots.keys() {
            let memory = tasks.memory(graph.nodes[inject].cell);
            let is_lost = gone.contains(&graph.nodes[inject].key)
                || graph.may_have_moved_on(tasks, inject, &inherited);
            if !renewed.contains(&memory)
                && graph.needs_new_build(tasks, inject, is_lost, ledger)?
            {
                builds.insert(memory, new_build(memory)?);
                renewed.insert(memory);
            }
        }
        if renewed.is_empty() {
            return Ok(graph);
        }
        drop(graph);
        build(&mut builds)
    }

    /// Whether a service kept nothing of a memory, or the memory has work to do in a state that is lost.
    fn needs_new_build(
        &self,
        tasks: &Tasks,
        inject: usize,
        is_lost: bool,
        ledger: &Ledger,
    ) -> Result<bool> {
        let is_bridged = |node: &usize| self.lanes[self.nodes[*node].lane].bridged.is_some();
        let job = self.nodes[inject].key;
        if let Some(Output::Hosted(built)) = ledger.result(job)?
            && built.stats.is_empty
            && !is_bridged(&inject)
        {
            return Ok(true);
        }
        if !is_lost && !self.has_moved_on(tasks, inject, ledger)? {
            return Ok(false);
        }
        let next = self.next_part(inject).filter(|_| is_lost);
        let jobs = self.questions_to(inject).chain([inject]).chain(next);
        let done = jobs.map(|node| ledger.is_done(self.nodes[node].key));
        Ok(done.collect::<Result<Vec<_>, _>>()?.contains(&false))
    }

    /// Whether a service has been sent sessions that come after an injection's.
    pub fn has_moved_on(&self, tasks: &Tasks, inject: usize, ledger: &Ledger) -> Result<bool> {
        let next = self.next_part(inject).filter(|_| self.is_remote(tasks, inject));
        next.map_or(Ok(false), |next| ledger.has_begun(self.nodes[next].key))
    }

    /// Whether the store that this is a copy of may have done that, in the same namespace.
    fn may_have_moved_on(&self, tasks: &Tasks, inject: usize, inherited: &HashSet<Key>) -> bool {
        let mut parts = successors(Some(inject), |part| self.parent(*part));
        self.is_remote(tasks, inject)
            && self.next_part(inject).is_some()
            && parts.any(|part| inherited.contains(&self.nodes[part].key))
    }

    fn is_remote(&self, tasks: &Tasks, node: usize) -> bool {
        tasks.plan.systems[self.nodes[node].cell.system].setup.is_remote()
    }

    /// The injection that carries on from this one.
    pub fn next_part(&self, inject: usize) -> Option<usize> {
        let is_next = |it: &usize| self.nodes[*it].stage == Stage::Inject;
        self.dag.dependents(inject).filter(is_next).find(|it| self.parent(*it) == Some(inject))
    }

    /// The jobs that read an injection's memory: searches, and an agent's answers.
    fn questions_to(&self, inject: usize) -> impl Iterator<Item = usize> {
        let of_stage = move |node, stage| {
            self.dag.dependents(node).filter(move |it| self.nodes[*it].stage == stage)
        };
        let answers =
            of_stage(inject, Stage::Search).flat_map(move |it| of_stage(it, Stage::Answer));
        let of_agents = answers.filter(|it| self.lanes[self.nodes[*it].lane].bridged.is_some());
        of_stage(inject, Stage::Search).chain(of_agents)
    }

    /// `jobs_of` adds the jobs of a cell that are to run, and gives the keys of all its jobs.
    fn new(
        tasks: &Tasks,
        order: Order,
        mut jobs_of: impl FnMut(&mut Self, Cell) -> Result<Vec<Key>>,
    ) -> Result<Self> {
        let (nodes, dag, lanes, by_key, roots, cells, foreign) = <_>::default();
        let mut graph = Self { nodes, dag, lanes, by_key, roots, order, cells, foreign };
        for cell in tasks.cells(order) {
            let mut indices = Vec::new();
            for job in jobs_of(&mut graph, cell)? {
                let node = graph.find(job);
                indices.push(node.map_or(u32::MAX - narrow(graph.foreign.len()), narrow));
                graph.foreign.extend(node.is_none().then_some(job));
            }
            graph.cells.push(indices);
        }
        Ok(graph)
    }

    /// A cell's jobs in another revision as far as its answer, and then its judges, which alone are added.
    fn add_judges(
        &mut self,
        tasks: &Tasks,
        cell: Cell,
        ledger: &Ledger,
        source: RevisionId,
    ) -> Result<Vec<Key>> {
        let mut jobs = rejudging::kept_jobs(ledger, source, cell)?;
        let Some(&after) = jobs.last() else { return Ok(jobs) };
        let is_answered = ledger.is_done(after)?;
        let key = |step| {
            if is_answered { self.add(tasks, cell, step) } else { tasks.task(cell, step).key() }
        };
        jobs.extend(judges(tasks, cell, after, key));
        Ok(jobs)
    }

    /// Every cell with the keys of its jobs. One that is not applicable has none.
    pub fn cells(&self, tasks: &Tasks) -> impl Iterator<Item = (Cell, Vec<Key>)> {
        let key = |index: &u32| match self.nodes.get(*index as usize) {
            Some(node) => node.key,
            None => self.foreign[(u32::MAX - index) as usize],
        };
        let cells = tasks.cells(self.order).enumerate();
        cells.map(move |(number, cell)| (cell, self.cells.get(number).iter().map(key).collect()))
    }

    /// What is damaged of all that the finished jobs have stored.
    pub fn damage(&self, ledger: &Ledger, states: &[JobState]) -> Result<Damage> {
        let done = self.nodes.iter().zip(states).filter(|(_, state)| **state == JobState::Done);
        ledger.find_damage(done.map(|(node, _)| node.key))
    }

    pub fn find(&self, job: Key) -> Option<usize> {
        let found = self.by_key.find(hash(job), |index| self.nodes[*index as usize].key == job);
        found.map(|index| *index as usize)
    }

    /// The node whose output is another's input.
    pub fn parent(&self, index: usize) -> Option<usize> {
        self.dag.parent(index)
    }

    pub fn task(&self, tasks: &Tasks, index: usize) -> Task {
        let (Node { stage, cell, judge, .. }, parent) = (&self.nodes[index], self.parent(index));
        let (cell, judge) = (*cell, *judge as usize);
        let after = parent.map_or_else(|| self.roots[&index], |parent| self.nodes[parent].key);
        let step = match stage {
            Stage::Inject => Step::Inject { build: self.roots[&index] },
            Stage::Search => Step::Search { after },
            Stage::Answer => {
                let inject = parent.and_then(|search| self.parent(search));
                let memory = inject.map_or(after, |inject| self.nodes[inject].key);
                Step::Answer { after, reader: cell.reader.unwrap_or_default(), memory }
            }
            Stage::Judge => {
                let others = self.dag.dependencies(index).filter(|it| Some(*it) != parent);
                let breaks_ties_of = others.map(|it| self.nodes[it].key).collect_array();
                Step::Judge { after, judge, breaks_ties_of }
            }
        };
        tasks.task(cell, step)
    }

    /// The kind of call that a job makes, by which estimates are looked up.
    pub fn kind(&self, tasks: &Tasks, index: usize) -> CallKind {
        let Node { stage, cell, lane, .. } = self.nodes[index];
        let system = &tasks.plan.systems[cell.system];
        let effort = system.reasoning.map(|effort| format!(" {effort}")).unwrap_or_default();
        CallKind {
            lane: self.lanes[lane].name.clone(),
            benchmark: tasks.plan.benchmarks[cell.benchmark].name.clone(),
            stage,
            system: format!("{}{effort}", system.setup.name),
        }
    }

    /// The runs of nodes that belong to one question of one history.
    pub fn questions(&self, tasks: &Tasks) -> impl Iterator<Item = Range<usize>> {
        let subject = |node: &Node| (tasks.history(node.cell).questions, node.cell.question);
        self.nodes.chunk_by(move |a, b| subject(a) == subject(b)).scan(0, |end, nodes| {
            let start = std::mem::replace(end, *end + nodes.len());
            Some(start..*end)
        })
    }

    fn add(&mut self, tasks: &Tasks, cell: Cell, step: Step) -> Key {
        let task = tasks.task(cell, step);
        let (key, index) = (task.key(), self.nodes.len());
        if self.find(key).is_some() {
            return key;
        }
        let (plan, system) = (&tasks.plan, &tasks.plan.systems[cell.system]);
        let name = Lane::name(plan, system, &task);
        let lane = self.lanes.iter().position(|lane| lane.name == name).unwrap_or_else(|| {
            self.lanes.push(Lane::of(plan, system, &task));
            self.lanes.len() - 1
        });
        let Lane { provider, bridged, is_batched, .. } = &mut self.lanes[lane];
        *is_batched |= task.stage() >= Stage::Answer
            && bridged.is_none()
            && provider.as_ref().is_some_and(|it| it.batch_poll.is_some());
        let (after, judge, first_two) = match step {
            Step::Inject { build } => (build, 0, None),
            Step::Search { after } | Step::Answer { after, .. } => (after, 0, None),
            Step::Judge { after, judge, breaks_ties_of } => (after, judge, breaks_ties_of),
        };
        let dependency = task.after().and_then(|after| self.find(after));
        let is_inject = task.stage() == Stage::Inject;
        if is_inject || dependency.is_none() {
            self.roots.insert(index, after);
        }
        let last_part = dependency.filter(|_| is_inject && system.setup.is_remote());
        let first_two = first_two.into_iter().flatten().filter_map(|job| self.find(job));
        let questions = last_part.into_iter().flat_map(|part| self.questions_to(part));
        let others = first_two.chain(questions).collect_vec();
        self.dag.push(dependency, others);
        self.nodes.push(Node { key, stage: task.stage(), cell, lane, judge: narrow(judge) });
        let rehash = |index: &u32| hash(self.nodes[*index as usize].key);
        self.by_key.insert_unique(hash(key), narrow(index), rehash);
        key
    }
}

/// A key is a hash already.
fn hash(key: Key) -> u64 {
    u64::from_le_bytes(key.0.as_chunks().0[0])
}

/// The keys of an applicable cell's jobs, in order. `key_of` names each step, for the next to follow.
pub fn chain(
    tasks: &Tasks,
    cell: Cell,
    build: Key,
    mut key_of: impl FnMut(Step) -> Key,
) -> Vec<Key> {
    let memory = key_of(Step::Inject { build });
    let mut jobs = vec![memory];
    if tasks.plan.runs(Stage::Search) {
        jobs.push(key_of(Step::Search { after: memory }));
    }
    if let Some(reader) = cell.reader {
        jobs.push(key_of(Step::Answer { after: jobs[jobs.len() - 1], reader, memory }));
    }
    jobs.extend(judges(tasks, cell, jobs[jobs.len() - 1], key_of));
    jobs
}

fn judges(tasks: &Tasks, cell: Cell, after: Key, mut key_of: impl FnMut(Step) -> Key) -> Vec<Key> {
    let (plan, mut jobs) = (&tasks.plan, Vec::new());
    let panel = &plan.benchmarks[cell.benchmark].judges;
    for judge in (0..panel.len()).filter(|_| plan.runs(Stage::Judge)) {
        let breaks_ties_of = jobs[..].try_into().ok().filter(|_| plan.has_tie_breaker(panel));
        jobs.push(key_of(Step::Judge { after, judge, breaks_ties_of }));
    }
    jobs
}
