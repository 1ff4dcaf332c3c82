//! Starting a revision in two steps, so that a large plan stalls no other sweep.
//!
//! [`Submission::prepare`] builds the job graph and the estimate on a read connection. The writer
//! then checks that what this relied on has not changed, and stores the revision.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use memsweep_domain::job::Stage;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::{Cell, Plan};
use memsweep_domain::{BadInput, Failure, Key};
use memsweep_planner::budget::{self, Caps};
use memsweep_planner::graph::{Graph, JobState};
use memsweep_planner::rereading::{self, Correction};
use memsweep_planner::tasks::{Order, Tasks};
use memsweep_planner::{Blobs, Ceilings, Estimator, RunOptions, rejudging};
use memsweep_proto::v1::Estimate;
use memsweep_store::{Damage, JobStatus, Ledger, Metadata, Result, Revision, RevisionId};

pub(crate) struct Submission {
    pub(crate) source: Source,
    pub(crate) options: RunOptions,
}

pub(crate) enum Source {
    Plan(Box<Plan>),
    /// A sweep's latest revision again, with a new cap if one is given.
    Retry {
        sweep: String,
        budget: Option<Usd>,
    },
}

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(crate) workers: usize,
    pub(crate) ceilings: Ceilings,
}

/// All that a run needs, none of which has been written yet.
pub(crate) struct Prepared {
    /// As it is stored: without the ceilings, so that a new ceiling makes no revision.
    pub(crate) plan: Plan,
    pub(crate) tasks: Tasks,
    pub(crate) graph: Graph,
    pub(crate) states: Vec<JobState>,
    pub(crate) estimate: Estimate,
    /// A high estimate for each job that will call a provider. `None` if there is no cap.
    pub(crate) costs: Option<Vec<Option<Usd>>>,
    /// It must be discarded before the run can start.
    pub(crate) damage: Damage,
    /// For each memory that needs a new build: the one that it had, and the new one.
    builds: HashMap<Key, (Option<Key>, Key)>,
    /// The memories that were gone.
    gone: HashSet<Key>,
    /// Why the answers that a rejudging lacks have failed.
    failures: Vec<(Key, Stage, Failure)>,
    corrections: Vec<Correction>,
    /// The sessions that its memories are to be built from.
    data: HashSet<Key>,
}

impl Submission {
    pub(crate) fn prepare(&self, ledger: &Ledger, cluster: &Cluster) -> Result<Prepared> {
        let (plan, metadata, run_cap) = self.resolve(ledger, &cluster.ceilings)?;
        let caps = Caps::new(&plan, metadata.owner.as_deref(), run_cap, &cluster.ceilings);
        let prepared = Prepared::new(ledger, plan, &caps, None, cluster)?;
        Ok(Prepared { damage: prepared.graph.damage(ledger, &prepared.states)?, ..prepared })
    }

    /// Starts the plan as its sweep's latest revision. `None` if it has to be prepared again.
    pub(crate) fn commit(
        &self,
        ledger: &Ledger,
        prepared: &Prepared,
        ceilings: &Ceilings,
    ) -> Result<Option<Revision>> {
        if !prepared.damage.is_empty() {
            ledger.discard(&prepared.damage, &prepared.plan.blobs().collect())?;
            return Ok(None);
        }
        let (plan, metadata, run_cap) = self.resolve(ledger, ceilings)?;
        if plan != prepared.plan || prepared.memories_have_changed(ledger)? {
            return Ok(None);
        }
        check_data(ledger, questions(&plan).chain(prepared.data.iter().copied()))?;
        for system in plan.systems.iter().filter(|_| plan.answers_from.is_none()) {
            if self.options.fresh.contains(&system.table) {
                ledger.put_fresh(&plan.name, &system.table, self.options.mark)?;
            }
        }
        let revision = ledger.start(&plan, run_cap)?;
        ledger.put_metadata(&plan.name, &metadata)?;
        ledger.annotate(revision.id, &self.options.annotation)?;
        prepared.store(ledger, revision.id)?;
        Ok(Some(revision))
    }

    /// The plan with what it inherits from its sweep, and the cap on this run. This is quick.
    fn resolve(
        &self,
        ledger: &Ledger,
        ceilings: &Ceilings,
    ) -> Result<(Plan, Metadata, Option<Usd>)> {
        let mut plan = match &self.source {
            Source::Plan(plan) => Plan::clone(plan),
            Source::Retry { sweep, budget } => latest_plan(ledger, sweep, *budget)?,
        };
        let metadata = self.options.metadata(ledger, &plan.name)?;
        budget::inherit(ledger, &mut plan, ceilings)?;
        check_runnable(ledger, &plan)?;
        ceilings.check(&plan, metadata.owner.as_deref())?;
        if plan.answers_from.is_none() {
            self.options.mark_fresh(ledger, &mut plan)?;
        }
        let run_cap = self.options.run_cap(ledger, &plan, ceilings)?;
        Ok((plan, metadata, run_cap))
    }
}

/// Prepares a revision that was running when the last coordinator ended. Its failures stand.
pub(crate) fn resume(ledger: &Ledger, revision: &Revision, cluster: &Cluster) -> Result<Prepared> {
    let Revision { id, plan, run_cap, .. } = revision;
    let owner = ledger.metadata(&plan.name)?.owner;
    check_runnable(ledger, plan)?;
    check_countable(revision, owner.as_deref(), &cluster.ceilings)?;
    let caps = Caps::new(plan, owner.as_deref(), *run_cap, &cluster.ceilings);
    let prepared = Prepared::new(ledger, plan.clone(), &caps, Some(*id), cluster)?;
    prepared.store(ledger, *id)?;
    Ok(prepared)
}

/// Refuses a revision that has costs which its caps could not count under other ceilings than it began with.
pub(crate) fn check_countable(
    Revision { plan, run_cap, .. }: &Revision,
    owner: Option<&str>,
    ceilings: &Ceilings,
) -> Result<(), BadInput> {
    if plan.budget.or(*run_cap).is_some() {
        budget::check_countable(plan, ceilings)?;
    }
    ceilings.check(plan, owner)
}

impl Prepared {
    fn new(
        ledger: &Ledger,
        plan: Plan,
        caps: &Caps,
        resumed: Option<RevisionId>,
        Cluster { workers, ceilings }: &Cluster,
    ) -> Result<Self> {
        check_data(ledger, questions(&plan))?;
        let mut tasks = Tasks::new(plan.clone(), |questions| ledger.document(questions))?;
        ceilings.apply(&mut tasks.plan);
        let order = if caps.is_empty() { Order::BySystem } else { Order::ByQuestion };
        let builds = RefCell::new(HashMap::new());
        let graph = Graph::current(&tasks, order, ledger, |memory| {
            let build = Key::random();
            builds.borrow_mut().insert(memory, (ledger.build(memory)?, build));
            Ok(build)
        })?;
        let states = graph.nodes.iter().map(|node| stored_state(ledger, resumed, node.key));
        let mut states: Vec<_> = states.collect::<Result<_>>()?;
        let corrections = rereading::corrections(ledger, &tasks, &graph, &mut states)?;
        // `clean` takes a sweep's sessions, and only a memory that is still to be built needs them.
        let to_build =
            graph.nodes.iter().zip(&states).filter(|(node, state)| {
                node.stage == Stage::Inject && **state == JobState::Waiting
            });
        let sessions =
            |cell: Cell| tasks.history(cell).given_to(&tasks.plan.systems[cell.system].setup).0;
        let data: HashSet<_> = to_build.map(|(node, _)| sessions(node.cell)).collect();
        check_data(ledger, data.iter().copied())?;
        let estimator = Estimator { ledger, blobs: &Blobs::default(), workers: *workers };
        let (estimate, costs) = estimator.forecast(&tasks, &graph, &states, caps)?;
        Ok(Self {
            costs: (!caps.is_empty()).then_some(costs),
            damage: Damage::default(),
            builds: builds.into_inner(),
            gone: ledger.gone()?,
            failures: rejudging::failures(ledger, &tasks)?,
            corrections,
            data,
            plan,
            tasks,
            graph,
            states,
            estimate,
        })
    }

    /// Whether another sweep has begun one of its new builds, or one of its memories has gone. A job
    /// that has been done meanwhile is no such change, since its claim finds the result.
    fn memories_have_changed(&self, ledger: &Ledger) -> Result<bool> {
        for (memory, (before, _)) in &self.builds {
            if ledger.build(*memory)? != *before {
                return Ok(true);
            }
        }
        Ok(ledger.gone()?.difference(&self.gone).any(|job| self.graph.find(*job).is_some()))
    }

    fn store(&self, ledger: &Ledger, revision: RevisionId) -> Result<()> {
        for (memory, (_, build)) in &self.builds {
            ledger.new_build(*memory, *build)?;
        }
        for (cell, jobs) in self.graph.cells(&self.tasks) {
            ledger.put_cell(revision, cell, &jobs)?;
        }
        for (job, stage, failure) in &self.failures {
            ledger.park(revision, *job, *stage, failure, None)?;
        }
        rereading::store(ledger, revision, &self.corrections)
    }
}

fn stored_state(ledger: &Ledger, resumed: Option<RevisionId>, job: Key) -> Result<JobState> {
    if ledger.is_done(job)? {
        return Ok(JobState::Done);
    }
    Ok(match resumed.map(|revision| ledger.job_status(revision, job)).transpose()? {
        Some(JobStatus::Failed { .. }) => JobState::Failed,
        _ => JobState::Waiting,
    })
}

fn latest_plan(ledger: &Ledger, sweep: &str, budget: Option<Usd>) -> Result<Plan> {
    let Revision { id, mut plan, .. } = ledger.find(sweep)?;
    if ledger.find(&plan.name)?.id != id {
        let error = BadInput::new(format!("`{sweep}` is not its sweep's latest revision"));
        return Err(error.hint("run its file to make it the latest again").into());
    }
    if budget.is_some_and(|cap| Some(cap) != plan.budget) {
        // As `--budget-usd` does to the sweep's file.
        let before = std::mem::replace(&mut plan.budget, budget);
        plan.overridden_budget = plan.overridden_budget.or(before);
    }
    Ok(plan)
}

fn check_runnable(ledger: &Ledger, plan: &Plan) -> Result<()> {
    // Such a plan names someone else's programs and addresses.
    if ledger.seeded_from(&plan.name)?.is_some() {
        let error = BadInput::new(format!("`{}` came from a bundle, and is never run", plan.name));
        return Err(error.hint("give your own sweep another name, or use `rejudge`").into());
    }
    rejudging::source(ledger, plan).map(drop)
}

/// The blobs that a plan cannot be read without.
fn questions(plan: &Plan) -> impl Iterator<Item = Key> {
    let histories = plan.benchmarks.iter().flat_map(|benchmark| &benchmark.histories);
    let imports = plan.systems.iter().flat_map(|system| &system.setup.imported);
    histories.map(|history| history.questions).chain(imports.map(|imported| imported.answers))
}

fn check_data(ledger: &Ledger, blobs: impl Iterator<Item = Key>) -> Result<()> {
    for blob in blobs {
        if !ledger.has_blob(blob)? {
            let cause = "the sweep has memories left to build, and `clean` has removed its data from the store";
            return Err(BadInput::new(cause)
                .hint("`run` its file, which uploads the data again")
                .into());
        }
    }
    Ok(())
}

#[cfg(test)]
pub(crate) mod tests {
    use memsweep_domain::service::Capabilities;
    use memsweep_proto::{from_json, to_json};
    use memsweep_store::Blob;

    use super::*;

    /// A sweep of one history with one question: an injection, a search and an answer.
    pub(crate) fn submission(ledger: &Ledger, name: &str) -> Submission {
        let put = |json: &str| to_json(&ledger.put_blob(&Blob::pack(json.as_bytes())).unwrap());
        let (sessions, can) = (put("[]"), to_json(&Capabilities::ALL));
        let questions = put(r#"[{"id": "q", "query": {"text": "?"}, "slices": [],
            "evidence": [], "outdated": [], "rubric": {}}]"#);
        let plan = format!(
            r#"{{"name": "{name}", "protocol": "standard", "last_stage": "answer", "repeats": 1,
            "repeat_from": "answer", "pilot": false, "providers": {{}}, "prices": {{}},
            "readers": [{{"name": "builtin/extractive"}}],
            "benchmarks": [{{"name": "atlas", "label": "atlas", "judges": [],
                "answer_prompt": {{"name": "a", "template": ""}},
                "judge_prompt": {{"name": "j", "template": ""}},
                "histories": [{{"horizon": "simple", "name": "h", "session_count": 0, "bytes": 0,
                    "sessions": {sessions}, "questions": {questions}}}]}}],
            "systems": [{{"label": "bm25", "table": "bm25", "setting": "search",
                "access": "ranked", "can": {can}, "read_options": {{}},
                "setup": {{"name": "bm25", "write_options": {{}}}}}}]}}"#
        );
        let source = Source::Plan(from_json(&plan).unwrap());
        Submission { source, options: RunOptions::default() }
    }

    pub(crate) fn prepare(ledger: &Ledger, submission: &Submission) -> Prepared {
        submission.prepare(ledger, &Cluster { workers: 1, ceilings: Ceilings::default() }).unwrap()
    }

    pub(crate) fn commit(ledger: &Ledger, it: &Submission, with: &Prepared) -> Option<Revision> {
        it.commit(ledger, with, &Ceilings::default()).unwrap()
    }

    #[test]
    fn two_sweeps_that_are_prepared_at_once_come_to_share_a_memory() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::write(folder.path()).unwrap();
        let beside = |it| prepare(&Ledger::read(folder.path()).unwrap(), it);
        let (a, b) = (submission(&ledger, "a"), submission(&ledger, "b"));
        let (for_a, for_b) = (beside(&a), beside(&b));
        let first = commit(&ledger, &a, &for_a).unwrap();
        assert!(commit(&ledger, &b, &for_b).is_none());
        assert_eq!(ledger.sweeps().unwrap(), ["a"]);

        let second = commit(&ledger, &b, &beside(&b)).unwrap();
        let [first, second] = [first, second].map(|it| ledger.cells(it.id, 0, 0).unwrap());
        assert!(first[0].1.iter().eq(for_a.graph.nodes.iter().map(|node| &node.key)));
        assert_eq!(first, second);
    }

    #[test]
    fn a_plan_is_prepared_again_if_its_memory_or_its_sweep_has_changed_meanwhile() {
        let ledger = Ledger::scratch().unwrap();
        let sweep = submission(&ledger, "a");
        commit(&ledger, &sweep, &prepare(&ledger, &sweep)).unwrap();

        let prepared = prepare(&ledger, &sweep);
        ledger.mark_gone(Key::random()).unwrap();
        assert!(commit(&ledger, &sweep, &prepared).is_some());
        ledger.mark_gone(prepared.graph.nodes[0].key).unwrap();
        assert!(commit(&ledger, &sweep, &prepared).is_none());

        let prepared = prepare(&ledger, &sweep);
        ledger.put_fresh("a", "bm25", Key::random()).unwrap();
        assert!(commit(&ledger, &sweep, &prepared).is_none());
    }
}
