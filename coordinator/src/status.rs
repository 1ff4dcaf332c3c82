//! How things stand, and what each lane waits for.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use itertools::iproduct;
use memsweep_domain::LaneFilter;
use memsweep_domain::redact::Redactor;
use memsweep_proto::v1;
use memsweep_store::{Error, Ledger, Parked, Revision, RevisionId};
use tokio::sync::watch;

use crate::scheduler::run::Run;
use crate::state::State;
use memsweep_planner::graph::JobState;

/// Time for workers to hear of a new sweep's lanes, and to say whether they serve them.
const GRACE: Duration = Duration::from_secs(3);

/// What the ledger alone can tell: one sweep, or with an empty name the latest revision of each.
fn stored(ledger: &Ledger, sweep: &str) -> Result<v1::StatusReply, Error> {
    let names = if sweep.is_empty() { ledger.sweeps()? } else { vec![sweep.to_owned()] };
    let status = |name: &String| {
        let Revision { id, number, plan, running, .. } = ledger.find(name)?;
        let redactor = Redactor::of(&plan);
        let progress = v1::Progress {
            revision_id: id,
            sweep: plan.name,
            revision: number,
            running,
            ..Default::default()
        };
        let parked = |Parked { stage, failure, jobs }| v1::Parked {
            stage: stage.to_string(),
            reason: failure.reason.to_string(),
            jobs,
            detail: redactor.message(&failure.detail),
        };
        let parked = ledger.parked(id)?.into_iter().map(parked).collect();
        Ok(v1::SweepStatus { progress: Some(progress), parked })
    };
    let sweeps = names.iter().map(status).collect::<Result<_, Error>>()?;
    Ok(v1::StatusReply { sweeps, ..Default::default() })
}

/// What the ledger cannot tell, as of the last tick. It is posted so that `status` need not wait for
/// the writer, which a large plan keeps busy for seconds.
#[derive(Debug, Clone, Default)]
pub(crate) struct Board {
    progress: HashMap<RevisionId, watch::Receiver<v1::Progress>>,
    lanes: Vec<v1::LaneStatus>,
    pub(crate) workers: Vec<v1::WorkerStatus>,
}

impl Board {
    pub(crate) fn status(self, ledger: &Ledger, sweep: &str) -> Result<v1::StatusReply, Error> {
        let mut sweeps = stored(ledger, sweep)?.sweeps;
        for progress in sweeps.iter_mut().filter_map(|sweep| sweep.progress.as_mut()) {
            if let Some(live) = self.progress.get(&progress.revision_id) {
                // Ended only once both say so, since the two are not read at one moment.
                let live = live.borrow().clone();
                *progress = v1::Progress { running: progress.running || live.running, ..live };
            }
        }
        Ok(v1::StatusReply { sweeps, lanes: self.lanes, workers: self.workers })
    }
}

impl State {
    pub(crate) fn post_board(&mut self) {
        let jobs = self.leases.by_worker();
        let workers = self.workers.all().map(|(name, worker)| v1::WorkerStatus {
            name: name.clone(),
            version: worker.version.clone(),
            jobs: jobs.get(name.as_str()).map_or(0, |jobs| *jobs as u64),
            draining: worker.draining,
            done: worker.done,
        });
        let latest = Board {
            progress: self.progress.iter().map(|(id, live)| (*id, live.subscribe())).collect(),
            lanes: self.lane_names().into_iter().map(|name| self.lane_status(name)).collect(),
            workers: workers.collect(),
        };
        let board = self.board.clone();
        self.once_durable(move || _ = board.send_replace(latest));
    }

    /// What a run's watchers should be told about one of its lanes.
    pub(crate) fn notices(&self, lane: &str, run: &Run, now: Instant) -> Vec<String> {
        let stuck = now > run.began + GRACE && run.load(lane).of(JobState::Ready) > 0;
        let unserved = self.workers.why_unserved(lane).filter(|_| stuck);
        let unserved = unserved.map(|why| format!("no worker serves the lane {lane}: {why}"));
        let trouble = self.queue_trouble.clone().or(unserved);
        trouble.into_iter().chain(self.provider_notices(lane, now)).collect()
    }

    /// They quote the provider, which may quote any sweep's request.
    fn provider_notices(&self, lane: &str, now: Instant) -> Vec<String> {
        let redact =
            |notice| self.runs.values().fold(notice, |it: String, run| run.redactor.message(&it));
        let notices = self.health.get(lane).into_iter().flat_map(|health| health.notices(now));
        notices.map(redact).collect()
    }

    pub(crate) fn gauge(&self, lanes: BTreeSet<String>) {
        let states = [
            (JobState::Waiting, "waiting"),
            (JobState::Ready, "ready"),
            (JobState::Taken, "running"),
        ];
        for (lane, (state, word)) in iproduct!(lanes, states) {
            self.metrics.lane(&lane, word, self.jobs_in(&lane, state));
        }
    }

    pub(crate) fn demand(&self, lanes: &LaneFilter) -> u64 {
        let jobs = |lane: &String| {
            self.jobs_in(lane, JobState::Ready) + self.jobs_in(lane, JobState::Taken)
        };
        self.lane_names().iter().filter(|lane| lanes.takes(lane)).map(jobs).sum()
    }

    fn jobs_in(&self, lane: &str, state: JobState) -> u64 {
        self.runs.values().map(|run| run.load(lane).of(state)).sum()
    }

    fn lane_status(&self, name: String) -> v1::LaneStatus {
        let jobs = |state| self.jobs_in(&name, state);
        let mut lane = v1::LaneStatus {
            waiting: jobs(JobState::Waiting),
            ready: jobs(JobState::Ready),
            running: jobs(JobState::Taken),
            calls: self.account_of(&name).map_or(0, |account| account.in_flight() as u64),
            workers: self.workers.serving(&name).count() as u64,
            waits_for: String::new(),
            name,
        };
        lane.waits_for = self.waits_for(&lane, Instant::now());
        lane
    }

    /// The first thing that would have to change for the lane to go faster.
    fn waits_for(&self, lane: &v1::LaneStatus, now: Instant) -> String {
        if lane.waiting + lane.ready + lane.running == 0 {
            return String::new();
        }
        if let Some(trouble) = &self.queue_trouble {
            return format!("the queue ({trouble})");
        }
        if let Some(why) = self.workers.why_unserved(&lane.name) {
            return format!("a worker ({why})");
        }
        if lane.ready + lane.running == 0 {
            return "earlier stages".into();
        }
        if let Some(notice) = self.provider_notices(&lane.name, now).pop() {
            return format!("the provider ({notice})");
        }
        if let Some(account) = self.account_of(&lane.name) {
            if account.is_paced(now) {
                return "a rate limit of its provider".into();
            }
            if account.is_full() {
                return format!("its provider's limit of {} calls in flight", account.cap());
            }
            let frugal = |run: &Run| {
                run.tranches.holds_any() && run.load(&lane.name).of(JobState::Ready) > 0
            };
            if self.runs.values().any(frugal) {
                return "earlier questions, since the budget may not cover more".into();
            }
            if account.in_flight() == 0 && lane.running > 0 {
                return "a pause that the provider asked for, or a retry".into();
            }
        }
        if lane.ready > 0 { "workers, which are all busy" } else { "the jobs that are running" }
            .into()
    }
}
