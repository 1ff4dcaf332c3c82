//! The writer's commands. Each asks the scheduler or admission, and passes the answer to the other.
//!
//! All of this state can be rebuilt from the ledger.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use memsweep_domain::call::{CallRequest, Receipt, Recorded};
use memsweep_domain::service::Entry;
use memsweep_domain::{BadInput, LaneFilter};
use memsweep_planner::Ceilings;
use memsweep_proto::micros;
use memsweep_proto::v1::{self, Progress};
use memsweep_queue::{Offer, Ticket};
use memsweep_store::{Error, Ledger, Result, Revision, RevisionId};
use tokio::sync::{Notify, oneshot, watch};

use super::overview::Overview;
use crate::admission::{
    AdmissionControl, Answer, Budget, CallContext, Decision, PendingCall, lease_ended,
};
use crate::metrics::Metrics;
use crate::scheduler::{Assignment, Ending, Journaled, Run, Scheduler};
use crate::status::{self, LiveStatus};
use crate::submission::{self, Cluster, Prepared, Submission};

#[derive(Debug, Clone)]
pub struct Options {
    /// How long a worker keeps a job without a heartbeat. Too short, and a stall costs the calls in
    /// flight; too long, and a dead worker's jobs wait that long for another.
    pub lease: Duration,
    /// Whether to carry on with the sweeps and leases that were live when the last coordinator
    /// ended. Without it they are taken to have ended with it.
    pub resume: bool,
    pub ceilings: Ceilings,
}

pub(crate) struct State {
    pub(crate) ledger: Ledger,
    pub(crate) options: Options,
    scheduler: Scheduler,
    admission: AdmissionControl,
    metrics: Metrics,
    queue_error: Option<String>,
    /// Counts the runs begun and the bundles seeded, either of which may need what `clean` found unused.
    pub(crate) sweeps_added: u64,
    /// Kept after a run has ended, for late watchers.
    progress: HashMap<RevisionId, watch::Sender<Progress>>,
    pub(crate) status: watch::Sender<LiveStatus>,
    pub(crate) jobs_ready: Arc<Notify>,
    pub(crate) lanes_changed: watch::Sender<()>,
    /// What must not be sent until the writes so far are durable.
    outbox: Vec<Box<dyn FnOnce() + Send>>,
}

impl State {
    /// Picks up where the last coordinator of this store ended, however it ended.
    pub(crate) fn recover(ledger: Ledger, options: Options) -> Result<Self> {
        let mut state = Self {
            scheduler: Scheduler::new(options.lease),
            admission: AdmissionControl::default(),
            metrics: Metrics::new(),
            queue_error: None,
            sweeps_added: 0,
            progress: HashMap::new(),
            status: watch::Sender::default(),
            jobs_ready: Arc::default(),
            lanes_changed: watch::Sender::new(()),
            outbox: Vec::new(),
            ledger,
            options,
        };
        state.transact(|state| {
            state.ledger.running()?.iter().try_for_each(|revision| state.resume(revision))?;
            // The workers may be alive, and could not renew while there was no coordinator.
            let Options { lease, resume, .. } = state.options;
            let now = Instant::now();
            state.scheduler.recover(&state.ledger, if resume { now + lease } else { now })?;
            state.admission.recover(&state.ledger, |it| call_context(&state.scheduler, it))?;
            state.tick(now, Duration::ZERO)
        })?;
        Ok(state)
    }

    /// Makes a group of changes, starts all that they unblock, commits, and only then answers.
    /// After an error the state is ahead of the ledger, and must not be used again.
    pub(super) fn transact(&mut self, changes: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.ledger.begin()?;
        changes(self)?;
        while let Some(revision) = self.find_run(Run::is_over) {
            self.end_run(revision, None)?;
        }
        let decisions = self.admission.admit(&self.ledger, Instant::now(), &self.scheduler)?;
        self.release_gated_jobs()?;
        self.ledger.commit()?;
        self.outbox.drain(..).for_each(|send| send());
        decisions.into_iter().for_each(Decision::send);
        Ok(())
    }

    pub(super) fn once_durable(&mut self, send: impl FnOnce() + Send + 'static) {
        self.outbox.push(Box::new(send));
    }

    /// Does what falls due with time. `stalled` is time in which the coordinator could hear nobody,
    /// as on a paused machine or a stuck disk, and does not count against any lease.
    pub(super) fn tick(&mut self, now: Instant, stalled: Duration) -> Result<()> {
        for lease in self.scheduler.expired_leases(now, stalled) {
            self.end_lease(lease, Ending::Expired)?;
        }
        self.scheduler.workers.remove_silent(now);
        self.record_lane_depths(&self.scheduler.lane_names());
        for revision in self.scheduler.runs().keys().copied().collect::<Vec<_>>() {
            self.publish_progress(revision, true, None);
        }
        self.publish_status();
        Ok(())
    }

    pub(super) fn running_jobs(&self) -> usize {
        self.scheduler.leases().len()
    }

    pub(crate) fn cluster(&self) -> Cluster {
        let workers = self.scheduler.workers.all().count();
        Cluster { workers, ceilings: self.options.ceilings.clone() }
    }

    /// Starts a plan in place of any other revision of its sweep. The same plan as the last resumes,
    /// and what failed is tried again. `None` if it has to be prepared again.
    pub(crate) fn submit(
        &mut self,
        submission: &Submission,
        prepared: Prepared,
    ) -> Result<Option<Progress>> {
        let running = self.find_run(|run| run.plan().name == prepared.plan.name);
        if prepared.plan.pilot && running.is_some() {
            let error = BadInput::new("the sweep is running, and a pilot would stop it");
            return Err(error
                .hint("plan it without --pilot, which uses what it has measured")
                .into());
        }
        let committed = submission.commit(&self.ledger, &prepared, &self.options.ceilings)?;
        let Some(revision) = committed else { return Ok(None) };
        if let Some(replaced) = running.filter(|id| *id != revision.id) {
            let why = format!("it was replaced by revision {}", revision.number);
            self.end_run(replaced, Some(why))?;
        }
        Ok(Some(self.begin_run(&revision, prepared)))
    }

    pub(crate) fn cancel(&mut self, sweep: &str) -> Result<()> {
        let revision = self.ledger.find(sweep)?;
        let latest = self.ledger.find(&revision.plan.name)?;
        if latest.id != revision.id && latest.running {
            let cause = format!("`{sweep}` is not running; revision {} is", latest.number);
            return Err(BadInput::new(cause).hint("leave the number out").into());
        }
        self.end_run(revision.id, Some("it was cancelled".into()))
    }

    pub(crate) fn watch(&self, revision_id: RevisionId) -> watch::Receiver<Progress> {
        let ended = || watch::channel(Progress { revision_id, ..Progress::default() }).1;
        self.progress.get(&revision_id).map_or_else(ended, watch::Sender::subscribe)
    }

    /// The jobs that are ready or running in these lanes.
    pub(crate) fn demand(&self, lanes: &LaneFilter) -> u64 {
        self.overview().demand(lanes)
    }

    pub(crate) fn lanes_for(&self, worker: &str) -> Vec<v1::Lane> {
        self.overview().lanes_for(worker)
    }

    /// Takes a worker's heartbeat. The reply has no dependency checks yet.
    pub(crate) fn renew(
        &mut self,
        worker: v1::Worker,
        leases: Vec<u64>,
        lanes: HashMap<String, String>,
        draining: bool,
    ) -> v1::RenewReply {
        let reply = v1::RenewReply {
            term_micros: micros(self.options.lease),
            lost: self.scheduler.renew(leases, Instant::now()),
            lanes: self.lanes_for(&worker.name),
            checks: HashMap::new(),
        };
        self.scheduler.workers.heartbeat(worker, lanes, draining);
        reply
    }

    pub(crate) fn claim(&mut self, worker: String, ticket: Ticket) -> Result<Option<Assignment>> {
        self.jobs_ready.notify_one();
        let lane = self.scheduler.runs().get(&ticket.revision).and_then(|it| it.lane(ticket.job));
        if lane.is_some_and(|lane| self.admission.bars(&worker, lane, &self.scheduler)) {
            self.scheduler.decline(ticket);
            self.lanes_changed.send_replace(());
            return Ok(None);
        }
        self.scheduler.claim(&self.ledger, worker, ticket, Instant::now())
    }

    /// False if the lease has ended.
    pub(crate) fn journal(&mut self, lease: u64, number: u32, entry: &Entry) -> Result<bool> {
        match self.scheduler.journal(&self.ledger, lease, number, entry)? {
            Journaled::Accepted => Ok(true),
            Journaled::Refused => Ok(false),
            Journaled::FailsJob(why) => self.end_lease(lease, Ending::Failure(why)).map(|()| false),
        }
    }

    pub(crate) fn end_lease(&mut self, token: u64, ending: Ending) -> Result<()> {
        // Only its worker could record these calls, and it records all that it has sent before it
        // gives a job back.
        self.admission.abandon(&self.ledger, token, matches!(ending, Ending::Released))?;
        let parked = self.scheduler.end_lease(&self.ledger, token, ending)?;
        if let Some(job) = parked {
            self.metrics.parked(job.sweep, job.stage, job.reason);
        }
        self.jobs_ready.notify_one();
        Ok(())
    }

    /// The answer comes when the call is admitted or refused.
    pub(crate) fn open_call(
        &mut self,
        lease: u64,
        nonce: u32,
        request: CallRequest,
        reply: oneshot::Sender<Answer>,
    ) -> Result<()> {
        let Some(context) = call_context(&self.scheduler, lease) else {
            self.once_durable(move || _ = reply.send(Err(lease_ended())));
            return Ok(());
        };
        let call = PendingCall { context, nonce, request, reply };
        if let Some(decision) = self.admission.request(&self.ledger, call, Instant::now())? {
            self.once_durable(move || decision.send());
        }
        Ok(())
    }

    pub(crate) fn record_call(&mut self, call: u64, mut receipt: Receipt) -> Result<Recorded> {
        let runs = self.scheduler.runs();
        let has_job = |revision, job| runs.get(&revision).is_some_and(|it| it.stage(job).is_some());
        let (recorded, settled) =
            self.admission.record(&self.ledger, call, &mut receipt, Instant::now(), has_job)?;
        if let Some(call) = settled {
            self.metrics.call(call, &receipt, recorded.cost);
        }
        Ok(recorded)
    }

    pub(crate) fn fill_lanes(&mut self) -> Vec<(String, Vec<Offer>)> {
        let lanes = self.scheduler.lane_names().into_iter().map(|lane| {
            let slots = self.overview().slots(&lane);
            let offers = self.scheduler.fill_lane(&lane, slots);
            (lane, offers)
        });
        lanes.filter(|(_, offers)| !offers.is_empty()).collect()
    }

    pub(crate) fn retire_lanes(&mut self) -> (Vec<String>, BTreeSet<String>) {
        self.scheduler.retire_lanes()
    }

    /// Takes what the queue holds of a lane, or why it does not work.
    pub(crate) fn audit_lane(
        &mut self,
        lane: &str,
        in_lane: Option<&HashSet<Ticket>>,
        error: Option<String>,
    ) {
        self.queue_error = error;
        if in_lane.is_some_and(|tickets| self.scheduler.requeue_lost(lane, tickets)) {
            self.jobs_ready.notify_one();
        }
    }

    fn resume(&mut self, revision: &Revision) -> Result<()> {
        let prepare = || submission::resume(&self.ledger, revision, &self.cluster());
        match self.options.resume.then(prepare) {
            Some(Ok(prepared)) => _ = self.begin_run(revision, prepared),
            Some(Err(fatal @ Error::Sqlite(_))) => return Err(fatal),
            // As when the operator has set a ceiling since. The other sweeps go on.
            Some(Err(error)) => {
                let notice = format!("it cannot go on: {error}");
                tracing::warn!("{}: {notice}", revision.plan.name);
                let ended = Progress { notices: vec![notice], ..no_progress(revision) };
                self.progress.insert(revision.id, watch::Sender::new(ended));
                self.ledger.stop(revision.id)?;
            }
            None => self.ledger.stop(revision.id)?,
        }
        Ok(())
    }

    fn begin_run(&mut self, revision: &Revision, prepared: Prepared) -> Progress {
        let Prepared { tasks, graph, states, costs, estimate, .. } = prepared;
        let (id, name) = (revision.id, format!("{}@{}", tasks.plan.name, revision.number));
        tracing::info!("{name} is running");
        let budget = Budget::of_sweep(&tasks.plan, revision.run_cap, &self.options.ceilings);
        let run = Run::new(name, tasks, graph, &states, costs);
        let running = !run.is_over();
        self.admission.start(id, budget);
        self.scheduler.start(id, run);
        self.sweeps_added += 1;
        status::post_notices(&self.ledger, id, &[]);
        self.progress.entry(id).or_insert_with(|| watch::Sender::new(no_progress(revision)));
        // Before the status lists it, or else it would seem to have ended.
        let progress = self.publish_progress(id, running, None);
        self.publish_lanes();
        Progress { estimate: Some(estimate), ..progress }
    }

    /// `why` is set if it has not run to its end.
    fn end_run(&mut self, revision: RevisionId, why: Option<String>) -> Result<()> {
        if self.scheduler.runs().contains_key(&revision) {
            let Progress { sweep, revision: number, .. } =
                self.publish_progress(revision, false, why);
            tracing::info!("{sweep}@{number} is no longer running");
            let lanes = self.scheduler.lane_names();
            self.scheduler.stop(revision);
            self.admission.stop(revision);
            self.record_lane_depths(&lanes);
            self.publish_lanes();
        }
        self.ledger.stop(revision)
    }

    /// Starts as many jobs as each capped run's budget now covers, and parks the rest once it is spent.
    fn release_gated_jobs(&mut self) -> Result<()> {
        let gated = self.scheduler.runs().iter().filter(|(_, run)| run.is_gated());
        for revision in gated.map(|(revision, _)| *revision).collect::<Vec<_>>() {
            let Some(budget) = self.admission.budget(revision) else { continue };
            if let Some(failure) = budget.exhausted() {
                for job in self.scheduler.park_gated(&self.ledger, revision, failure)? {
                    self.metrics.parked(job.sweep, job.stage, job.reason);
                }
            } else if self.scheduler.release_gated(revision, budget.left(&self.ledger)?) {
                self.jobs_ready.notify_one();
            }
        }
        Ok(())
    }

    fn publish_progress(&mut self, id: RevisionId, running: bool, why: Option<String>) -> Progress {
        let watchers = self.progress[&id].clone();
        let before = Progress { running, ..watchers.borrow().clone() };
        let mut progress = self.overview().progress(before);
        progress.notices.extend(why);
        for notice in progress.notices.iter().filter(|n| !watchers.borrow().notices.contains(n)) {
            tracing::warn!("{}: {notice}", progress.sweep);
        }
        if progress.notices != watchers.borrow().notices || !running {
            status::post_notices(&self.ledger, id, if running { &progress.notices } else { &[] });
        }
        let latest = progress.clone();
        self.once_durable(move || {
            watchers.send_if_modified(|known| std::mem::replace(known, latest) != *known);
        });
        progress
    }

    fn publish_lanes(&mut self) {
        self.jobs_ready.notify_one();
        self.lanes_changed.send_replace(());
        self.publish_status();
    }

    fn publish_status(&mut self) {
        let latest = LiveStatus {
            progress: self.progress.iter().map(|(id, live)| (*id, live.subscribe())).collect(),
            lanes: self.overview().lanes(),
            workers: self.overview().workers(),
        };
        let status = self.status.clone();
        self.once_durable(move || _ = status.send_replace(latest));
    }

    fn record_lane_depths(&self, lanes: &BTreeSet<String>) {
        for lane in lanes {
            self.metrics.lane(lane, |state| self.scheduler.count(lane, state));
        }
    }

    fn find_run(&self, is_wanted: impl Fn(&Run) -> bool) -> Option<RevisionId> {
        self.scheduler.runs().iter().find(|(_, run)| is_wanted(run)).map(|(id, _)| *id)
    }

    fn overview(&self) -> Overview<'_> {
        let Self { scheduler, admission, queue_error, .. } = self;
        Overview { scheduler, admission, queue_error: queue_error.as_deref() }
    }
}

fn call_context(scheduler: &Scheduler, token: u64) -> Option<CallContext> {
    let (lease, run) = scheduler.live_lease(token)?;
    Some(CallContext {
        revision: lease.revision,
        job: lease.job,
        lease: token,
        worker: lease.worker.clone(),
        lane: run.lane(lease.job)?.to_owned(),
        kind: run.kind(lease.job),
        is_critical: run.is_critical(lease.job),
    })
}

fn no_progress(revision: &Revision) -> Progress {
    let Revision { id, number, plan, .. } = revision;
    Progress { revision_id: *id, sweep: plan.name.clone(), revision: *number, ..<_>::default() }
}
