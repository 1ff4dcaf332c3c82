//! What is left to do of a plan, and what that will take. It makes no call.
//!
//! - `blobs` holds the data of a plan that no store has yet.
//! - `dry_run` runs a system on one history, to see how large its contexts are.
//! - `calls` sizes each job's calls from that, its prompts, and what earlier calls were like.
//! - `kept` finds those that have been paid for already.
//! - `work` sums them, and finds the limit that binds. `tiers` prices them in batches and flex too.

mod blobs;
mod calls;
mod dry_run;
mod kept;
mod tiers;
mod work;

use std::cell::Cell;
use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_domain::model::Provider;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::{Plan, Stop};
use memsweep_proto::v1::{Estimate, EstimateLine};
use memsweep_store::{Ledger, Result};

pub use self::blobs::Blobs;
use self::calls::CallEstimator;
use self::work::{Work, bound, round_count};
use crate::budget::{self, Caps};
use crate::ceilings::Ceilings;
use crate::changes;
use crate::graph::{Graph, JobState};
use crate::rereading;
use crate::run_options::RunOptions;
use crate::tasks::{Order, Tasks};

pub struct Estimator<'a> {
    pub ledger: &'a Ledger,
    /// The plan's data that the ledger lacks.
    pub blobs: &'a Blobs,
    pub workers: usize,
}

#[derive(Default)]
struct Line {
    jobs: u64,
    cached_jobs: u64,
    work: Work,
}

impl Estimator<'_> {
    /// For a plan that has not been submitted. Nothing is written.
    pub fn preview(
        &self,
        mut plan: Plan,
        run_options: &RunOptions,
        ceilings: &Ceilings,
    ) -> Result<Estimate> {
        let owner = run_options.owner.as_deref();
        ceilings.check(&plan, owner)?;
        budget::inherit(self.ledger, &mut plan, ceilings)?;
        ceilings.apply(&mut plan);
        run_options.mark_fresh(self.ledger, &mut plan)?;
        let caps =
            Caps::new(&plan, owner, run_options.run_cap(self.ledger, &plan, ceilings)?, ceilings);
        let tasks = Tasks::new(plan, |questions| self.blobs.or_stored(self.ledger, questions))?;
        let rebuilt = Cell::new(0);
        let new_build = |memory| {
            rebuilt.set(rebuilt.get() + usize::from(self.ledger.build(memory)?.is_some()));
            // Any id will do, since a build that has not begun has no results.
            Ok(memory)
        };
        let graph = Graph::current(&tasks, Order::BySystem, self.ledger, new_build)?;
        let state = |done| if done { JobState::Done } else { JobState::Waiting };
        let found = graph.nodes.iter().map(|node| self.ledger.is_done(node.key).map(state));
        let mut found = found.collect::<Result<Vec<_>>>()?;
        let misread = rereading::corrections(self.ledger, &tasks, &graph, &mut found)?.len();
        let mut estimate = self.forecast(&tasks, &graph, &found, &caps)?.0;
        let last = self.ledger.latest(&tasks.plan.name)?.filter(|last| !last.plan.pilot);
        if let Some(last) = last.filter(|_| estimate.cached_jobs < estimate.jobs) {
            estimate.changes = changes::since(&last.plan, &tasks.plan);
        }
        if let count @ 1.. = rebuilt.get() {
            estimate.changes.push(format!("memories that were lost or cleaned: {count}"));
        }
        estimate.changes.extend(graph.damage(self.ledger, &found)?.note());
        if misread > 0 {
            estimate.changes.push(format!("stored results that are now read otherwise: {misread}"));
        }
        Ok(estimate)
    }

    /// Estimates the jobs that are left. Also gives the high estimate of each one's cost.
    pub fn forecast(
        &self,
        tasks: &Tasks,
        graph: &Graph,
        found: &[JobState],
        caps: &Caps,
    ) -> Result<(Estimate, Vec<Option<Usd>>)> {
        let (plan, mut calls) =
            (&tasks.plan, CallEstimator::new(self.ledger, self.blobs, tasks, graph));
        let (mut lines, mut costs) = (BTreeMap::<_, Line>::new(), Vec::new());
        let unmetered = plan.systems.iter().map(|system| plan.unmetered(system)).collect_vec();
        let mut unknowns = Vec::new();
        for (index, node) in graph.nodes.iter().enumerate() {
            let line = lines.entry((node.cell.system, node.stage, node.lane)).or_default();
            line.jobs += 1;
            line.cached_jobs += u64::from(found[index] == JobState::Done);
            let is_waiting = found[index] == JobState::Waiting;
            let lane = &graph.lanes[node.lane];
            let work =
                (is_waiting && lane.model.is_some()).then(|| calls.work(index)).transpose()?;
            line.work = line.work + work.unwrap_or_default();
            let runs_system = is_waiting && lane.bridged.is_some();
            if let Some(why) = unmetered[node.cell.system].as_ref().filter(|_| runs_system)
                && !std::mem::replace(&mut line.work.is_unmetered, true)
            {
                let name = &plan.systems[node.cell.system].table;
                unknowns.push(format!("{name} {why}, so its cost is unknown"));
            }
            costs.push(work.map(|work| work.usd_high));
        }

        let remote = lines.iter().filter(|(_, line)| line.work.calls > 0.0);
        let remote = remote.map(|((_, _, lane), line)| (&graph.lanes[*lane], line.work));
        let tiers = tiers::side_by_side(plan, remote.clone());
        if !caps.is_empty() && graph.lanes.iter().any(|lane| lane.is_batched) {
            unknowns.push("a batch holds only the calls whose highest cost the cap covers, so a tight cap means many rounds of up to a day".into());
        }
        if plan.stop == Stop::Decided {
            unknowns.push("no ranking is decided early, so this is the most that is left".into());
        }
        let by_account =
            remote.into_group_map_by(|(lane, _)| lane.provider.as_ref().map(Provider::account));
        let limits = by_account.values().map(|lanes| bound(lanes, self.workers));
        let limits = limits.sorted_by(|a, b| a.provider.cmp(&b.provider)).collect_vec();
        let longest = limits.iter().try_fold(0.0, |most: f64, b| Some(most.max(b.seconds?)));

        let all = lines.values().fold(Work::default(), |all, line| all + line.work);
        let histories = plan.benchmarks.iter().flat_map(|benchmark| &benchmark.histories);
        let sessions = histories.unique_by(|it| it.sessions).map(|it| it.session_count as u64);
        let estimate = Estimate {
            sampled_histories: plan.sampling.map(|_| sessions.clone().count() as u64),
            sampled_sessions: plan.sampling.map(|_| sessions.sum()),
            sweep: plan.name.clone(),
            jobs: graph.nodes.len() as u64,
            cached_jobs: lines.values().map(|line| line.cached_jobs).sum(),
            calls: round_count(all.calls),
            input_tokens: round_count(all.input_tokens),
            output_tokens: round_count(all.output_tokens),
            usd: all.if_priced(all.usd),
            seconds: longest,
            usd_high: all.if_priced(all.usd_high),
            unpriced_calls: round_count(all.unpriced_calls),
            usd_priced: all.usd.dollars(),
            usd_left: caps.tightest(self.ledger, &plan.name, true)?.map(|room| room.left.dollars()),
            lines: (lines.into_iter())
                .map(|((system, stage, lane), Line { jobs, cached_jobs, work })| EstimateLine {
                    system: plan.systems[system].label.clone(),
                    setting: plan.systems[system].setting.to_string(),
                    stage: stage.to_string(),
                    model: graph.lanes[lane].model.as_ref().map(ToString::to_string),
                    jobs,
                    cached_jobs,
                    calls: round_count(work.calls),
                    input_tokens: round_count(work.input_tokens),
                    output_tokens: round_count(work.output_tokens),
                    usd: work.if_priced(work.usd),
                    seconds: bound(&[(&graph.lanes[lane], work)], self.workers).seconds,
                })
                .collect(),
            limits,
            tiers,
            assumptions: calls.assumptions.into_iter().chain(unknowns).unique().collect(),
            ..Estimate::default()
        };
        Ok((estimate, costs))
    }
}
