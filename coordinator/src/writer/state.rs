//! The writer's commands. Each asks the scheduler or admission, and passes the answer to the other.
//!
//! All of this state can be rebuilt from the ledger.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use memsweep_domain::call::{CallRequest, Receipt, Recorded};
use memsweep_domain::service::Entry;
use memsweep_domain::{BadInput, Key, LaneFilter, State as RunState};
use memsweep_planner::Ceilings;
use memsweep_proto::micros;
use memsweep_proto::v1::{self, Progress};
use memsweep_queue::{Offer, Ticket};
use memsweep_store::{Error, Ledger, LocalRuns, Metadata, Result, Revision, RevisionId};
use tokio::sync::{Notify, oneshot, watch};

use super::overview::Overview;
use super::progress::Watchers;
use super::suspensions::Suspensions;
use crate::admission::{
    AdmissionControl, Answer, Budget, CallContext, Decision, PendingCall, lease_ended,
};
use crate::metrics::{Meters, Metrics};
use crate::scheduler::{Assignment, Claim, Ending, Journaled, ParkedJob, QueueId, Run, Scheduler};
use crate::status::{self, LiveStatus};
use crate::submission::{self, Cluster, Prepared, Submission};

#[derive(Clone)]
pub struct Options {
    /// How long a worker keeps a job without a heartbeat. Too short, and a stall costs the calls in
    /// flight; too long, and a dead worker's jobs wait that long for another.
    pub lease: Duration,
    /// Whether each sweep is run by a process on this machine, and ends with it. Otherwise sweeps
    /// go on until they are over, and leases until they expire.
    pub is_local: bool,
    pub ceilings: Ceilings,
    /// Without them, all sweeps use the process's own meter.
    pub meters: Option<&'static dyn Meters>,
}

pub(crate) struct State {
    pub(crate) ledger: Ledger,
    pub(crate) options: Options,
    scheduler: Scheduler,
    admission: AdmissionControl,
    metrics: Metrics,
    queue_error: Option<String>,
    settings_error: Option<String>,
    /// Counts the runs begun and the bundles seeded, either of which may need what `clean` found unused.
    pub(crate) sweeps_added: u64,
    /// Counts the deletions, which may take results that a plan was prepared with.
    pub(crate) sweeps_deleted: u64,
    suspensions: Suspensions,
    watchers: Watchers,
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
            metrics: Metrics::new(options.meters),
            queue_error: None,
            settings_error: None,
            sweeps_added: 0,
            sweeps_deleted: 0,
            suspensions: Suspensions::default(),
            watchers: Watchers::default(),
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
            let now = Instant::now();
            state.scheduler.recover(&state.ledger, now + state.options.lease)?;
            state
                .admission
                .recover(&state.ledger, |it| call_context(&state.scheduler, it, None))?;
            state.tick(now, Duration::ZERO)
        })?;
        Ok(state)
    }

    /// Makes a group of changes, starts all that they unblock, commits, and only then answers.
    /// After an error the state is ahead of the ledger, and must not be used again.
    pub(super) fn transact(&mut self, changes: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.ledger.begin()?;
        changes(self)?;
        if self.scheduler.open_histories(&self.ledger)? {
            self.jobs_ready.notify_one();
        }
        while let Some(revision) = self.find_run(Run::is_over) {
            self.end_run(revision, self.scheduler.runs()[&revision].final_state(), None)?;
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
        self.end_orphans()?;
        for revision in self.scheduler.runs().keys().copied().collect::<Vec<_>>() {
            self.publish_progress(revision, RunState::Running, None)?;
        }
        self.watchers.forget_ended();
        let is_running =
            |sweep: &str| self.scheduler.runs().values().any(|it| it.plan().name == sweep);
        self.metrics.retain(|sweep| is_running(sweep) || self.admission.has_open_calls(sweep));
        self.publish_status();
        Ok(())
    }

    /// Ends the local runs whose process is gone, and the leases of one that is gone or suspended.
    fn end_orphans(&mut self) -> Result<()> {
        // If the locks cannot be read now, the next tick looks again.
        let found = self.options.is_local.then(|| LocalRuns::find(self.ledger.folder()));
        let Some(Ok(live)) = found else { return Ok(()) };
        let (workers, leases) = (&self.scheduler.workers, || self.scheduler.leases());
        let suspended = self.suspensions.tick(workers, leases().map(|lease| &lease.worker));
        let orphans =
            leases().filter(|it| !live.has_worker(&it.worker) || suspended.contains(&it.worker));
        for token in orphans.map(|lease| lease.token).collect::<Vec<_>>() {
            self.end_lease(token, Ending::Expired)?;
        }
        while let Some(revision) = self.find_run(|run| !live.has_sweep(&run.plan().name)) {
            self.end_run(revision, RunState::Interrupted, None)?;
        }
        Ok(())
    }

    pub(super) fn trim_log(&self) -> Result<()> {
        self.ledger.trim_log(self.scheduler.runs().is_empty())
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
            self.end_run(replaced, RunState::Replaced, Some(why))?;
        }
        self.begin_run(&revision, prepared).map(Some)
    }

    pub(crate) fn cancel(&mut self, sweep: &str) -> Result<()> {
        let revision = self.ledger.find(sweep)?;
        let latest = self.ledger.find(&revision.plan.name)?;
        if latest.id != revision.id && latest.running {
            let cause = format!("`{sweep}` is not running; revision {} is", latest.number);
            return Err(BadInput::new(cause).hint("leave the number out").into());
        }
        self.end_run(revision.id, RunState::Cancelled, Some("it was cancelled".into()))
    }

    pub(crate) fn set_priority(&mut self, sweep: &str, priority: i32) -> Result<()> {
        let revision = self.ledger.find(sweep)?;
        let name = &revision.plan.name;
        self.ledger.put_metadata(name, &Metadata { priority, ..self.ledger.metadata(name)? })?;
        self.update_runs()
    }

    /// Takes new ceilings, or why the settings cannot be read, in which case the old ones stay.
    pub(crate) fn set_ceilings(&mut self, ceilings: Result<Ceilings, String>) -> Result<()> {
        self.settings_error = ceilings.map(|it| self.options.ceilings = it).err();
        self.update_runs()?;
        self.publish_lanes();
        Ok(())
    }

    /// Writes the store anew without a sweep that has been erased. Nothing else is written meanwhile.
    pub(crate) fn compact(&mut self, erased: &str) -> Result<()> {
        self.sweeps_deleted += 1;
        self.watchers.forget(erased);
        self.ledger.commit()?;
        let compacted = self.ledger.compact();
        self.ledger.begin().and(compacted)
    }

    pub(crate) fn watch(&self, revision: RevisionId) -> Result<watch::Receiver<Progress>> {
        self.watchers.subscribe(&self.ledger, revision)
    }

    /// The jobs that are ready or running in these lanes.
    pub(crate) fn demand(&self, lanes: &LaneFilter) -> u64 {
        self.overview().demand(lanes)
    }

    pub(crate) fn lanes_for(&self, worker: &str, only: Option<RevisionId>) -> Vec<v1::Lane> {
        self.overview().lanes_for(worker, only)
    }

    /// Takes a worker's heartbeat. The reply has no dependency checks yet.
    pub(crate) fn renew(
        &mut self,
        worker: v1::Worker,
        leases: Vec<u64>,
        lanes: HashMap<String, String>,
        draining: bool,
        only: Option<RevisionId>,
    ) -> v1::RenewReply {
        let reply = v1::RenewReply {
            term_micros: micros(self.options.lease),
            lost: self.scheduler.renew(leases, Instant::now()),
            lanes: self.lanes_for(&worker.name, only),
            checks: HashMap::new(),
        };
        self.scheduler.workers.heartbeat(worker, lanes, draining, only);
        reply
    }

    pub(crate) fn claim(
        &mut self,
        worker: String,
        ticket: Ticket,
        nonce: Option<u64>,
    ) -> Result<Option<Assignment>> {
        self.jobs_ready.notify_one();
        let lane = self.scheduler.runs().get(&ticket.revision).and_then(|it| it.lane(ticket.job));
        if lane.is_some_and(|lane| {
            self.admission.bars(ticket.revision, &worker, lane, &self.scheduler)
        }) {
            self.scheduler.decline(ticket);
            self.lanes_changed.send_replace(());
            return Ok(None);
        }
        match self.scheduler.claim(&self.ledger, worker, ticket, nonce, Instant::now())? {
            Claim::Leased(assignment) => return Ok(Some(*assignment)),
            Claim::Followed(lease) => {
                let follower = call_context(&self.scheduler, lease, Some(ticket.revision));
                follower.inspect(|follower| self.admission.follow(follower));
            }
            Claim::Parked(parked) => self.count_parked(parked),
            Claim::Stale => {}
        }
        Ok(None)
    }

    /// The job of a lease that has not ended, even if its sweep has.
    pub(crate) fn leased_job(&self, token: u64) -> Option<Key> {
        self.scheduler.leased_job(token)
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
        self.count_parked(parked);
        self.jobs_ready.notify_one();
        Ok(())
    }

    /// The answer comes when the call is admitted or refused.
    pub(crate) fn open_call(
        &mut self,
        lease: u64,
        nonce: u32,
        request: CallRequest,
        worker_slots: Option<usize>,
        reply: oneshot::Sender<Answer>,
    ) -> Result<()> {
        let Some(context) = call_context(&self.scheduler, lease, None) else {
            self.once_durable(move || _ = reply.send(Err(lease_ended())));
            return Ok(());
        };
        let followers = self.scheduler.followers(lease).iter();
        let followers =
            followers.filter_map(|it| call_context(&self.scheduler, lease, Some(*it))).collect();
        let call = PendingCall { context, nonce, request, worker_slots, reply };
        if let Some(decision) =
            self.admission.request(&self.ledger, call, followers, Instant::now())?
        {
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
            self.metrics.of(&call.sweep).call(&call.model, &receipt, recorded.cost);
        }
        Ok(recorded)
    }

    pub(crate) fn fill_queues(&mut self) -> Vec<(QueueId, Vec<Offer>)> {
        let queues = self.overview().queues().into_iter().map(|(queue, slots)| {
            let offers = self.scheduler.fill_queue(&queue, slots);
            (queue, offers)
        });
        queues.filter(|(_, offers)| !offers.is_empty()).collect()
    }

    pub(crate) fn retire_queues(&mut self) -> (Vec<QueueId>, BTreeSet<QueueId>) {
        self.scheduler.retire_queues()
    }

    /// Takes the tickets that were found in each queue, and why the rest could not be read.
    pub(crate) fn audit_queues(
        &mut self,
        found: &[(QueueId, HashSet<Ticket>)],
        error: Option<String>,
    ) {
        self.queue_error = error;
        for (queue, tickets) in found {
            if self.scheduler.requeue_lost(queue, tickets) {
                self.jobs_ready.notify_one();
            }
        }
    }

    fn resume(&mut self, revision: &Revision) -> Result<()> {
        let prepare = || submission::resume(&self.ledger, revision, &self.cluster());
        let is_wanted = !self.options.is_local
            || LocalRuns::find(self.ledger.folder())
                .is_ok_and(|it| it.has_submitted(&revision.plan.name));
        match is_wanted.then(prepare) {
            Some(Ok(prepared)) => return self.begin_run(revision, prepared).map(drop),
            Some(Err(fatal @ Error::Sqlite(_))) => return Err(fatal),
            // As when the operator has set a ceiling since. The other sweeps go on.
            Some(Err(error)) => {
                for summary in self.ledger.summaries(Some(revision.id))? {
                    let notices = vec![format!("it cannot go on: {error}")];
                    self.publish(Progress { notices, ..status::stored_progress(&summary, false) })?;
                }
            }
            None => {}
        }
        self.ledger.stop(revision.id)
    }

    fn begin_run(&mut self, revision: &Revision, prepared: Prepared) -> Result<Progress> {
        let Prepared { tasks, graph, states, costs, estimate, .. } = prepared;
        tracing::info!("{}@{} is running", tasks.plan.name, revision.number);
        let Metadata { owner, priority, .. } = self.ledger.metadata(&tasks.plan.name)?;
        let in_batches = self.ledger.jobs_in_batches()?;
        let mut run = Run::new(revision.number, tasks, graph, &states, costs, &in_batches);
        run.is_rerun =
            self.ledger.summaries(Some(revision.id))?.iter().any(|it| it.progress.is_some());
        self.admission.start(
            revision.id,
            Budget::of_sweep(revision, owner, &self.options.ceilings),
            priority,
        );
        self.scheduler.start(revision.id, run);
        self.scheduler.open_histories(&self.ledger)?;
        let run = &self.scheduler.runs()[&revision.id];
        let state = if run.is_over() { run.final_state() } else { RunState::Running };
        self.sweeps_added += 1;
        let progress = self.publish_progress(revision.id, state, None)?;
        self.publish_lanes();
        Ok(Progress { estimate: Some(estimate), ..progress })
    }

    /// Gives each run today's caps and priority, and ends those that the ceilings do not allow.
    pub(crate) fn update_runs(&mut self) -> Result<()> {
        for revision in self.ledger.running()? {
            let Metadata { owner, priority, .. } = self.ledger.metadata(&revision.plan.name)?;
            let ceilings = &self.options.ceilings;
            match submission::check_countable(&revision, owner.as_deref(), ceilings) {
                Ok(()) => self.admission.update(
                    revision.id,
                    Budget::of_sweep(&revision, owner, ceilings),
                    priority,
                ),
                Err(error) => {
                    self.end_run(
                        revision.id,
                        RunState::Interrupted,
                        Some(format!("it cannot go on: {error}")),
                    )?;
                }
            }
        }
        Ok(())
    }

    /// `why` is set if it has not run to its end.
    fn end_run(
        &mut self,
        revision: RevisionId,
        state: RunState,
        why: Option<String>,
    ) -> Result<()> {
        if self.scheduler.runs().contains_key(&revision) {
            let progress = self.publish_progress(revision, state, why)?;
            tracing::info!("{} is {state}", progress.name());
            self.scheduler.stop(revision);
            self.admission.stop(revision);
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
                let parked = self.scheduler.park_gated(&self.ledger, revision, failure)?;
                self.count_parked(parked);
            } else if self.scheduler.release_gated(revision, budget.left(&self.ledger)?) {
                self.jobs_ready.notify_one();
            }
        }
        Ok(())
    }

    fn count_parked(&mut self, jobs: impl IntoIterator<Item = ParkedJob>) {
        for job in jobs {
            self.metrics.of(&job.sweep).parked(job.stage, job.reason);
        }
    }

    fn publish_progress(
        &mut self,
        id: RevisionId,
        state: RunState,
        why: Option<String>,
    ) -> Result<Progress> {
        let (run, mut progress) =
            (&self.scheduler.runs()[&id], self.overview().progress(id, state));
        progress.notices.extend(why);
        progress.spending = Some(status::spending(self.ledger.totals(&progress.sweep)?));
        for lane in run.lanes() {
            let depth = |state| if progress.running { run.count(&lane.name, state) } else { 0 };
            self.metrics.of(&progress.sweep).lane(&lane.name, depth);
        }
        self.publish(progress.clone()).map(|()| progress)
    }

    fn publish(&mut self, progress: Progress) -> Result<()> {
        let tell_watchers = self.watchers.publish(&self.ledger, progress)?;
        self.once_durable(tell_watchers);
        Ok(())
    }

    fn publish_lanes(&mut self) {
        self.jobs_ready.notify_one();
        self.lanes_changed.send_replace(());
        self.publish_status();
    }

    fn publish_status(&mut self) {
        let latest = LiveStatus {
            progress: self.watchers.subscribe_to_all(),
            ceilings: self.options.ceilings.clone(),
            settings_error: self.settings_error.clone(),
            lanes: self.overview().lanes(),
            workers: self.overview().workers(),
        };
        let status = self.status.clone();
        self.once_durable(move || _ = status.send_replace(latest));
    }

    fn find_run(&self, is_wanted: impl Fn(&Run) -> bool) -> Option<RevisionId> {
        self.scheduler.runs().iter().find(|(_, run)| is_wanted(run)).map(|(id, _)| *id)
    }

    fn overview(&self) -> Overview<'_> {
        let Self { scheduler, admission, queue_error, .. } = self;
        Overview { scheduler, admission, queue_error: queue_error.as_deref() }
    }
}

/// The context of a lease's calls in its own run, or in one that follows it. A follower that would
/// call with another key has none.
fn call_context(
    scheduler: &Scheduler,
    token: u64,
    follower: Option<RevisionId>,
) -> Option<CallContext> {
    let (lease, own) = scheduler.live_lease(token)?;
    let (revision, lane) = (follower.unwrap_or(lease.revision), own.lane(lease.job)?);
    let run = scheduler.runs().get(&revision).filter(|run| run.lane(lease.job) == Some(lane))?;
    (follower != Some(lease.revision)).then(|| CallContext {
        revision,
        job: lease.job,
        lease: token,
        worker: lease.worker.clone(),
        lane: lane.to_owned(),
        kind: run.kind(lease.job),
        is_critical: run.is_critical(lease.job),
    })
}
