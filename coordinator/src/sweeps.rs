//! Starting, following and ending revisions.

use std::time::Instant;

use itertools::Itertools;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::Plan;
use memsweep_domain::{BadInput, Failure, Key};
use memsweep_proto::v1::Progress;
use memsweep_store::{JobStatus, Revision, RevisionId};
use tokio::sync::watch;

use crate::scheduler::run::Run;
use crate::state::{Result, State};
use memsweep_planner::budget::{self, Caps};
use memsweep_planner::graph::Graph;
use memsweep_planner::graph::JobState;
use memsweep_planner::tasks::{Order, Tasks};
use memsweep_planner::{Blobs, Estimator};
use memsweep_planner::{RunOptions, rejudging};

impl State {
    /// Starts a plan, in place of any other revision of its sweep. If it is the same plan as the
    /// last, it resumes, and what failed is tried again.
    pub(crate) fn submit(&mut self, mut plan: Plan, run_options: &RunOptions) -> Result<Progress> {
        budget::inherit(&self.ledger, &mut plan, &self.options.ceilings)?;
        let mut tasks = self.tasks_of(plan)?;
        let run_cap = run_options.run_cap(&self.ledger, &tasks.plan, &self.options.ceilings)?;
        let running = self.runs.iter().find(|(_, run)| run.plan().name == tasks.plan.name);
        let running = running.map(|(id, _)| *id);
        if tasks.plan.pilot && running.is_some() {
            let error = BadInput::new("the sweep is running, and a pilot would stop it");
            return Err(error
                .hint("plan it without --pilot, which uses what it has measured")
                .into());
        }
        let Plan { name, systems, answers_from, .. } = &mut tasks.plan;
        for system in systems.iter_mut().filter(|_| answers_from.is_none()) {
            if run_options.fresh.contains(&system.table) {
                self.ledger.put_fresh(name, &system.table, run_options.mark)?;
            }
            system.setup.fresh = self.ledger.fresh(name, &system.table)?;
        }
        let revision = self.ledger.start(&tasks.plan, run_cap)?;
        if let Some(replaced) = running.filter(|id| *id != revision.id) {
            self.end_run(
                replaced,
                Some(format!("it was replaced by revision {}", revision.number)),
            )?;
        }
        self.leases.forgive(revision.id);
        self.begin_run(&revision, tasks)
    }

    pub(crate) fn retry(&mut self, sweep: &str, run_budget: Option<Usd>) -> Result<Progress> {
        let revision = self.ledger.find(sweep)?;
        if self.ledger.find(&revision.plan.name)?.id != revision.id {
            let error = BadInput::new(format!("`{sweep}` is not its sweep's latest revision"));
            return Err(error.hint("run its file to make it the latest again").into());
        }
        self.submit(revision.plan, &RunOptions::new(Vec::new(), run_budget))
    }

    pub(crate) fn cancel(&mut self, sweep: &str) -> Result<()> {
        let revision = self.ledger.find(sweep)?;
        let latest = self.ledger.find(&revision.plan.name)?;
        if latest.id != revision.id && latest.running {
            let error =
                BadInput::new(format!("`{sweep}` is not running; revision {} is", latest.number));
            return Err(error.hint("leave the number out").into());
        }
        self.end_run(revision.id, Some("it was cancelled".into()))
    }

    pub(crate) fn watch(&self, revision_id: RevisionId) -> watch::Receiver<Progress> {
        let ended = || watch::channel(Progress { revision_id, ..Progress::default() }).1;
        self.progress.get(&revision_id).map_or_else(ended, watch::Sender::subscribe)
    }

    pub(crate) fn recover_sweeps(&mut self) -> Result<()> {
        for revision in self.ledger.running()? {
            match self.options.resume.then(|| self.tasks_of(revision.plan.clone())) {
                Some(Ok(tasks)) => _ = self.begin_run(&revision, tasks)?,
                // As when the operator has set a ceiling since. The other sweeps go on.
                Some(Err(error)) => {
                    let (sweep, notices) =
                        (revision.plan.name, vec![format!("it cannot go on: {error}")]);
                    tracing::warn!("{sweep}: {}", notices[0]);
                    let ended = Progress {
                        revision_id: revision.id,
                        sweep,
                        revision: revision.number,
                        notices,
                        ..Progress::default()
                    };
                    self.progress.insert(revision.id, watch::Sender::new(ended));
                    self.ledger.stop(revision.id)?;
                }
                None => self.ledger.stop(revision.id)?,
            }
        }
        Ok(())
    }

    pub(crate) fn end_finished_runs(&mut self) -> Result<()> {
        while let Some((&revision, _)) = self.runs.iter().find(|(_, run)| run.is_over()) {
            self.end_run(revision, None)?;
        }
        Ok(())
    }

    /// Tells a run's watchers where it stands.
    pub(crate) fn announce(&mut self, revision: RevisionId, running: bool) -> Progress {
        let (run, watchers) = (&self.runs[&revision], self.progress[&revision].clone());
        let now = Instant::now();
        let notices = run
            .lanes()
            .iter()
            .flat_map(|lane| self.notices(&lane.name, run, now))
            .chain(run.out_of_budget.as_ref().map(paused))
            .chain(run.served.notices().sorted())
            .chain(run.stopped.clone())
            .unique()
            .collect();
        let (stages, spending) = (run.progress(), Some(run.spent.into()));
        let progress = Progress { running, stages, notices, spending, ..watchers.borrow().clone() };
        for notice in progress.notices.iter().filter(|n| !watchers.borrow().notices.contains(n)) {
            tracing::warn!("{}: {notice}", progress.sweep);
        }
        let latest = progress.clone();
        self.once_durable(move || {
            watchers.send_if_modified(|known| std::mem::replace(known, latest) != *known);
        });
        progress
    }

    /// Checks all that can be wrong with a plan, before anything is written.
    fn tasks_of(&self, plan: Plan) -> Result<Tasks> {
        // Its plan names a stranger's programs and addresses, and its books are theirs.
        if self.ledger.seeded_from(&plan.name)?.is_some() {
            let error =
                BadInput::new(format!("`{}` came from a bundle, and is never run", plan.name));
            return Err(error.hint("give your own sweep another name, or use `rejudge`").into());
        }
        self.options.ceilings.check(&plan)?;
        let needs_data = rejudging::source(&self.ledger, &plan)?.is_none();
        for blob in plan.blobs().filter(|_| needs_data) {
            if !self.ledger.has_blob(blob)? {
                return Err(BadInput::new(format!("blob {blob} has not been put")).into());
            }
        }
        Tasks::new(plan, |questions| self.ledger.document(questions))
    }

    fn begin_run(&mut self, revision: &Revision, mut tasks: Tasks) -> Result<Progress> {
        // Not in the stored plan, so that a new ceiling holds at once and makes no revision.
        self.options.ceilings.apply(&mut tasks.plan);
        let (ledger, id) = (&self.ledger, revision.id);
        let caps = Caps::new(&tasks.plan, revision.run_cap, &self.options.ceilings);
        let new_build = |memory| ledger.new_build(memory, Key::random());
        let order = if caps.is_empty() { Order::BySystem } else { Order::ByQuestion };
        let graph = Graph::current(&tasks, order, ledger, new_build, |cell, jobs| {
            ledger.put_cell(id, cell, jobs)
        })?;
        rejudging::copy_failures(ledger, &tasks, id)?;
        let found = graph.nodes.iter().map(|node| {
            ledger.standing(id, node.key).map(|standing| match standing {
                JobStatus::Done { .. } => JobState::Done,
                JobStatus::Failed { .. } => JobState::Failed,
                JobStatus::Pending => JobState::Waiting,
            })
        });
        let found: Vec<_> = found.collect::<Result<_>>()?;
        let estimator =
            Estimator { ledger, blobs: &Blobs::default(), workers: self.workers.all().count() };
        let (estimate, costs) = estimator.forecast(&tasks, &graph, &found, &caps)?;
        let name = format!("{}@{}", tasks.plan.name, revision.number);
        let run = Run::new(name, tasks, graph, &found, caps, costs);
        let (sweep, running) = (run.plan().name.clone(), !run.is_over());
        tracing::info!("{sweep}@{} is running", revision.number);
        let first =
            Progress { revision_id: id, sweep, revision: revision.number, ..Progress::default() };
        self.progress.entry(id).or_insert_with(|| watch::Sender::new(first));
        run.lanes().iter().for_each(|lane| _ = self.health.remove(&lane.name));
        self.runs.insert(id, run);
        self.follow_runs();
        Ok(Progress { estimate: Some(estimate), ..self.announce(id, running) })
    }

    fn end_run(&mut self, revision: RevisionId, stopped: Option<String>) -> Result<()> {
        if let Some(run) = self.runs.get_mut(&revision) {
            run.stopped = stopped;
            let Progress { sweep, revision: number, .. } = self.announce(revision, false);
            tracing::info!("{sweep}@{number} is no longer running");
            let lanes = self.lane_names();
            self.runs.remove(&revision);
            self.gauge(lanes);
            self.windows.withdraw(revision);
            self.follow_runs();
        }
        self.ledger.stop(revision)
    }

    /// Brings limits, lanes and workers in line with the runs that there now are.
    fn follow_runs(&mut self) {
        self.offered.notify_one();
        self.runs_changed.send_replace(());
        let providers = self.runs.values().flat_map(|run| run.plan().providers.values());
        for (account, providers) in providers.into_group_map_by(|provider| provider.account()) {
            self.accounts.entry(account).or_default().declare(&providers);
        }
        self.post_board();
    }
}

fn paused(refusal: &Failure) -> String {
    format!(
        "the budget stops the sweep: {}. A higher cap, such as --budget-usd gives, resumes it, and a lower `max_output_tokens` \
         reserves less for each call",
        refusal.detail
    )
}
