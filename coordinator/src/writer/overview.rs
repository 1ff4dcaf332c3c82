//! The questions that take both the scheduler and admission to answer. Nothing here changes either.

use std::time::{Duration, Instant};

use itertools::Itertools;
use memsweep_domain::model::Provider;
use memsweep_domain::{LaneFilter, State};
use memsweep_gateway::{AccountLimits, Bottleneck};
use memsweep_planner::graph::JobState::{Ready, Taken, Waiting};
use memsweep_planner::graph::Lane;
use memsweep_proto::{to_json, v1};
use memsweep_store::RevisionId;

use crate::admission::{AdmissionControl, Budget, CallContext, Workers};
use crate::scheduler::{QueueId, Run, Scheduler};

/// Time for workers to hear of a new sweep's lanes, and to say whether they serve them.
const STARTUP_GRACE: Duration = Duration::from_secs(3);

pub(super) struct Overview<'a> {
    pub(super) scheduler: &'a Scheduler,
    pub(super) admission: &'a AdmissionControl,
    pub(super) queue_error: Option<&'a str>,
}

impl Workers for Scheduler {
    /// A worker that is stopping has given up its waiting calls.
    fn wants(&self, call: &CallContext) -> bool {
        self.live_lease(call.lease).is_some() && !self.workers.is_draining(&call.worker)
    }

    fn serving(&self, revision: RevisionId, lane: &str) -> Vec<String> {
        self.workers.able_to_serve(revision, lane).cloned().collect()
    }
}

impl Overview<'_> {
    /// Each queue, and how many calls its provider takes at once. 0 if it has no provider.
    pub(super) fn queues(&self) -> Vec<(QueueId, usize)> {
        let queues = self.scheduler.queues();
        queues
            .map(|(queue, _, lane)| (queue, self.limits(lane).map_or(0, AccountLimits::cap)))
            .collect()
    }

    pub(super) fn demand(&self, filter: &LaneFilter) -> u64 {
        let lanes = self.scheduler.lane_names().into_iter().filter(|lane| filter.takes(lane));
        lanes.map(|it| self.scheduler.count(&it, Ready) + self.scheduler.count(&it, Taken)).sum()
    }

    /// Of `only` one revision, if the worker serves no other.
    pub(super) fn lanes_for(&self, worker: &str, only: Option<RevisionId>) -> Vec<v1::Lane> {
        let message = |(queue, run, Lane { name, provider, bridged, is_batched, .. }): (
            QueueId,
            &Run,
            &Lane,
        )| {
            let account = |provider: &Provider| v1::Account {
                origin: provider.origin.to_string(),
                api_key_env: provider.api_key_env.clone(),
                is_batched: *is_batched,
                concurrency: (self.admission.limits(&provider.account()))
                    .and_then(|limits| limits.concurrency_of(&run.plan().name)),
            };
            v1::Lane {
                name: name.clone(),
                queue: queue.to_string(),
                account: provider.as_ref().filter(|_| bridged.is_none()).map(account),
                runtime_json: bridged.as_ref().map(|(runtime, _)| to_json(runtime)),
                accounts: bridged
                    .iter()
                    .flat_map(|(_, providers)| providers)
                    .map(account)
                    .collect(),
            }
        };
        let is_barred = |it: &QueueId| {
            only.is_some_and(|only| only != it.revision)
                || self.admission.bars(it.revision, worker, &it.lane, self.scheduler)
        };
        self.scheduler.queues().filter(|(queue, ..)| !is_barred(queue)).map(message).collect()
    }

    /// All but its spending, which the ledger has.
    pub(super) fn progress(&self, revision_id: RevisionId, state: State) -> v1::Progress {
        let (run, budget) =
            (&self.scheduler.runs()[&revision_id], self.admission.budget(revision_id));
        let notices =
            run.lanes().iter().flat_map(|lane| self.lane_notices(revision_id, &lane.name, run));
        let stopped = |Lane { name, model, .. }: &Lane| {
            let stopped = self.admission.stopped(revision_id, name, self.scheduler);
            let failure = stopped.or_else(|| budget?.stopped(model.as_ref()?))?;
            Some((name.clone(), failure.reason.to_string()))
        };
        v1::Progress {
            revision_id,
            sweep: run.plan().name.clone(),
            revision: run.number,
            running: state == State::Running,
            state: state.to_string(),
            stages: run.progress(),
            notices: notices
                .chain(run.notices())
                .chain(budget.into_iter().flat_map(Budget::notices))
                .unique()
                .collect(),
            stopped_lanes: run.lanes().iter().filter_map(stopped).collect(),
            out_of_budget: budget.is_some_and(|budget| budget.exhausted().is_some()),
            ..v1::Progress::default()
        }
    }

    pub(super) fn workers(&self) -> Vec<v1::WorkerStatus> {
        let jobs = self.scheduler.leases().counts_by(|lease| &lease.worker);
        let workers = self.scheduler.workers.all().map(|(name, worker)| v1::WorkerStatus {
            name: name.clone(),
            version: worker.version.clone(),
            jobs: jobs.get(name).map_or(0, |jobs| *jobs as u64),
            draining: worker.draining,
            done: worker.done,
        });
        workers.collect()
    }

    pub(super) fn lanes(&self) -> Vec<v1::LaneStatus> {
        let status = |name: String| {
            let lane = v1::LaneStatus {
                waiting: self.scheduler.count(&name, Waiting),
                ready: self.scheduler.count(&name, Ready),
                running: self.scheduler.count(&name, Taken),
                calls: self
                    .scheduler
                    .lane(&name)
                    .and_then(|it| self.limits(it))
                    .map_or(0, |it| it.in_flight() as u64),
                workers: self.scheduler.workers.serving(&name).count() as u64,
                waits_for: String::new(),
                name,
            };
            v1::LaneStatus { waits_for: self.bottleneck(&lane), ..lane }
        };
        self.scheduler.lane_names().into_iter().map(status).collect()
    }

    /// The first thing that would have to change for the lane to go faster.
    fn bottleneck(&self, lane: &v1::LaneStatus) -> String {
        if lane.waiting + lane.ready + lane.running == 0 {
            return String::new();
        }
        if let Some(error) = self.queue_error {
            return format!("the queue ({error})");
        }
        if let Some(why) = self.scheduler.workers.why_unserved(&lane.name) {
            return format!("a worker ({why})");
        }
        if lane.ready + lane.running == 0 {
            return "earlier stages".into();
        }
        let mut runs = self.scheduler.runs().iter();
        if let Some(notice) =
            runs.find_map(|(id, run)| self.provider_notices(*id, &lane.name, run).pop())
        {
            return format!("the provider ({notice})");
        }
        let busy = self.scheduler.queues().filter(|(_, run, it)| {
            it.name == lane.name && run.count(&it.name, Ready) + run.count(&it.name, Taken) > 0
        });
        busy.map(|(_, run, lane)| self.bottleneck_of(run, lane)).unique().join("; ")
    }

    /// The same for one sweep, in a lane that works.
    fn bottleneck_of(&self, run: &Run, lane: &Lane) -> String {
        let (sweep, has_ready) = (&run.plan().name, run.count(&lane.name, Ready) > 0);
        let limits = self.limits(lane).zip(lane.model.as_ref());
        match limits.and_then(|(it, model)| it.bottleneck(sweep, &model.id, Instant::now())) {
            Some(Bottleneck::AccountRate) => "a rate limit of its provider".into(),
            Some(Bottleneck::AccountSlots(most)) => {
                format!("its provider's limit of {most} calls in flight")
            }
            Some(Bottleneck::SweepRate) => {
                format!("the rate limit that {sweep} declares, which binds it alone")
            }
            Some(Bottleneck::SweepSlots) => {
                format!("the concurrency that {sweep} declares, which binds it alone")
            }
            None if limits.is_some() && run.is_gated() && has_ready => {
                format!("earlier questions of {sweep}, since its budget may not cover more")
            }
            None if limits.is_some_and(|(it, _)| it.in_flight() == 0)
                && run.count(&lane.name, Taken) > 0 =>
            {
                "a pause that the provider asked for, or a retry".into()
            }
            None if has_ready => "workers, which are all busy".into(),
            None => "the jobs that are running".into(),
        }
    }

    fn lane_notices(&self, revision: RevisionId, lane: &str, run: &Run) -> Vec<String> {
        let has_work = run.began.elapsed() > STARTUP_GRACE
            && run.count(lane, Ready) + run.count(lane, Taken) > 0;
        let unserved = self.scheduler.workers.why_unserved(lane).filter(|_| has_work);
        let unserved = unserved.map(|why| format!("no worker serves the lane {lane}: {why}"));
        let blocked = self.queue_error.map(str::to_owned).or(unserved);
        blocked.into_iter().chain(self.provider_notices(revision, lane, run)).collect()
    }

    /// They quote the provider, which may quote a request.
    fn provider_notices(&self, revision: RevisionId, lane: &str, run: &Run) -> Vec<String> {
        let notices = self.admission.notices(revision, lane, self.scheduler);
        notices.iter().map(|notice| run.redactor.message(notice)).collect()
    }

    fn limits(&self, lane: &Lane) -> Option<&AccountLimits> {
        self.admission.limits(&lane.provider.as_ref()?.account())
    }
}
