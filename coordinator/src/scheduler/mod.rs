//! Decides which job runs where. It knows nothing of calls, limits or gRPC streams.
//!
//! - `states` follows the job graph, and `run` orders the ready jobs of one revision.
//! - `budget_gate` holds jobs back under a cap on spending, and `breaker` those of a system that only fails.
//! - `history_gate` holds back the histories that a ranking may turn out not to need.
//! - `windows` says which of them are on offer, and `leases` and `workers` say who has what.
//! - `records` is what the ledger is told, and `traces` what telemetry is.

mod breaker;
mod budget_gate;
mod history_gate;
mod leases;
mod records;
mod run;
mod states;
#[cfg(test)]
mod tests;
mod traces;
mod windows;
mod workers;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use memsweep_domain::job::Output;
use memsweep_domain::money::Usd;
use memsweep_domain::service::Entry;
use memsweep_domain::{Failure, Key, Reason};
use memsweep_planner::graph::{JobState, Lane};
use memsweep_proto::v1;
use memsweep_queue::{Offer, Ticket};
use memsweep_store::{Lease, Ledger, Result, RevisionId};

use self::leases::Leases;
pub(crate) use self::records::{Assignment, Journaled, ParkedJob};
pub(crate) use self::run::Run;
pub(crate) use self::windows::QueueId;
use self::windows::Window;
pub(crate) use self::workers::Workers;

/// How many workers in turn may fall silent on one job. It may be what kills them.
const MAX_ATTEMPTS: u32 = 8;

#[derive(Debug)]
pub(crate) enum Ending {
    /// With the time that the job took apart from its calls.
    Output(Output, Duration),
    Failure(Failure),
    Released,
    Expired,
}

pub(crate) enum Claim {
    Leased(Box<Assignment>),
    /// The job is under this lease already, which the ticket's sweep now follows.
    Followed(u64),
    /// The job is not worth running.
    Parked(Option<ParkedJob>),
    /// The job is done or no longer wanted.
    Stale,
}

#[derive(Default)]
pub(crate) struct Scheduler {
    lease_term: Duration,
    runs: BTreeMap<RevisionId, Run>,
    leases: Leases,
    /// By lease, [`Run::next_write`] of its job. It outlasts a run that is stopped.
    next_writes: HashMap<u64, Key>,
    windows: BTreeMap<QueueId, Window>,
    pub(crate) workers: Workers,
}

impl Scheduler {
    pub(crate) fn new(lease_term: Duration) -> Self {
        Self { lease_term, ..Self::default() }
    }

    /// Takes over the leases that the ledger has.
    pub(crate) fn recover(&mut self, ledger: &Ledger, expires: Instant) -> Result<()> {
        ledger.leases()?.into_iter().for_each(|lease| self.leases.insert(lease, None, expires));
        Ok(())
    }

    /// Runs a revision, in place of an earlier run of it.
    pub(crate) fn start(&mut self, revision: RevisionId, run: Run) {
        self.runs.insert(revision, run);
    }

    /// Its tickets stay in their queues until those are removed.
    pub(crate) fn stop(&mut self, revision: RevisionId) {
        self.runs.remove(&revision);
        for window in self.windows.values_mut() {
            window.tickets.retain(|ticket, _| ticket.revision != revision);
        }
    }

    pub(crate) fn runs(&self) -> &BTreeMap<RevisionId, Run> {
        &self.runs
    }

    pub(crate) fn leases(&self) -> impl ExactSizeIterator<Item = &Lease> {
        self.leases.all()
    }

    pub(crate) fn leased_job(&self, token: u64) -> Option<Key> {
        Some(self.leases.get(token)?.job)
    }

    /// A lease that has not ended, if its sweep is still running.
    pub(crate) fn live_lease(&self, token: u64) -> Option<(&Lease, &Run)> {
        let lease = self.leases.get(token)?;
        Some((lease, self.runs.get(&lease.revision)?))
    }

    /// The other revisions that wait for a lease's job.
    pub(crate) fn followers(&self, token: u64) -> &[RevisionId] {
        self.leases.followers(token)
    }

    /// The queues of all runs, each with its run and its lane.
    pub(crate) fn queues(&self) -> impl Iterator<Item = (QueueId, &Run, &Lane)> {
        self.runs.iter().flat_map(|(&revision, run)| {
            run.lanes()
                .iter()
                .map(move |lane| (QueueId { revision, lane: lane.name.clone() }, run, lane))
        })
    }

    pub(crate) fn lane_names(&self) -> BTreeSet<String> {
        self.runs.values().flat_map(Run::lanes).map(|lane| lane.name.clone()).collect()
    }

    pub(crate) fn lane(&self, name: &str) -> Option<&Lane> {
        self.runs.values().flat_map(Run::lanes).find(|lane| lane.name == name)
    }

    pub(crate) fn count(&self, lane: &str, state: JobState) -> u64 {
        self.runs.values().map(|run| run.count(lane, state)).sum()
    }

    /// The tickets to publish in a queue whose provider takes `slots` calls at once.
    pub(crate) fn fill_queue(&mut self, queue: &QueueId, slots: usize) -> Vec<Offer> {
        let Some(run) = self.runs.get_mut(&queue.revision) else { return Vec::new() };
        let workers = self.workers.serving(&queue.lane).count();
        self.windows.entry(queue.clone()).or_default().fill(queue, run, slots, workers)
    }

    /// The queues that no run needs any more, each once, and the queues in use.
    pub(crate) fn retire_queues(&mut self) -> (Vec<QueueId>, BTreeSet<QueueId>) {
        let live: BTreeSet<_> = self.queues().map(|(queue, ..)| queue).collect();
        // Auditing a queue creates it, so each needs a window for its end to be noticed.
        for queue in &live {
            self.windows.entry(queue.clone()).or_default();
        }
        let retired = self.windows.extract_if(.., |queue, _| !live.contains(queue));
        (retired.map(|(queue, _)| queue).collect(), live)
    }

    /// Offers the tickets again that a queue has lost, and says whether there were any. One whose claim
    /// is on its way is published twice, which does no harm.
    pub(crate) fn requeue_lost(&mut self, queue: &QueueId, in_queue: &HashSet<Ticket>) -> bool {
        let Some(window) = self.windows.get_mut(queue) else { return false };
        let lost: Vec<_> = window.tickets.extract_if(|it, _| !in_queue.contains(it)).collect();
        for (ticket, _) in &lost {
            self.requeue(*ticket);
        }
        !lost.is_empty()
    }

    /// Takes a ticket back from a worker that must not have its job.
    pub(crate) fn decline(&mut self, ticket: Ticket) {
        self.remove_ticket(ticket);
        self.requeue(ticket);
    }

    pub(crate) fn claim(
        &mut self,
        ledger: &Ledger,
        worker: String,
        ticket @ Ticket { revision, job }: Ticket,
        nonce: Option<u64>,
        now: Instant,
    ) -> Result<Claim> {
        self.remove_ticket(ticket);
        let Some(run) = self.runs.get_mut(&revision) else { return Ok(Claim::Stale) };
        if let Some(lease) = self.leases.claimed_with(job, nonce)
            && let Some(task) = run.task(job)
        {
            let (message, enclosed) = records::assignment(ledger, run, ticket, &task)?;
            return Ok(Claim::Leased((v1::Job { lease, ..message }, enclosed).into()));
        }
        let Some(task) = run.take(job) else { return Ok(Claim::Stale) };
        if ledger.is_done(job)? {
            run.finish(job, JobState::Done);
            return Ok(Claim::Stale);
        }
        if let Some(token) = self.leases.follow(job, revision) {
            return Ok(Claim::Followed(token));
        }
        if let Some(failure) = task.bridge().and_then(|_| run.skip(job)) {
            return records::park(ledger, run, ticket, &failure, None).map(Claim::Parked);
        }
        let (mut message, enclosed) = records::assignment(ledger, run, ticket, &task)?;
        let lease = ledger.lease(revision, job, worker)?;
        message.lease = lease.token;
        self.next_writes.extend(run.next_write(&task).map(|inject| (lease.token, inject)));
        self.leases.insert(lease, nonce, now + self.lease_term);
        Ok(Claim::Leased((message, enclosed).into()))
    }

    /// Gives each lease a full term, and returns those whose jobs the worker should drop.
    pub(crate) fn renew(&mut self, mut tokens: Vec<u64>, now: Instant) -> Vec<u64> {
        tokens.retain(|token| {
            let lease = self.leases.renew(*token, now + self.lease_term);
            lease.is_none_or(|lease| !self.runs.contains_key(&lease.revision))
        });
        tokens
    }

    /// The leases that should now end. `stalled` is time in which no renewal could be heard.
    pub(crate) fn expired_leases(&mut self, now: Instant, stalled: Duration) -> Vec<u64> {
        self.leases.expired(now, stalled)
    }

    pub(crate) fn journal(
        &self,
        ledger: &Ledger,
        token: u64,
        number: u32,
        entry: &Entry,
    ) -> Result<Journaled> {
        let Some(lease) = self.leases.get(token) else { return Ok(Journaled::Refused) };
        records::journal(ledger, lease, self.runs.get(&lease.revision), number, entry)
    }

    /// Stores the job's result, parks it, or offers it again.
    pub(crate) fn end_lease(
        &mut self,
        ledger: &Ledger,
        token: u64,
        ending: Ending,
    ) -> Result<Option<ParkedJob>> {
        let Some((Lease { revision, job, worker, .. }, followers)) = self.leases.remove(token)
        else {
            return Ok(None);
        };
        ledger.end_lease(token)?;
        let ticket = Ticket { revision, job };
        let is_missing = |blob| ledger.has_blob(blob).map(|is_there| !is_there);
        // A lease from before a restart has no entry, and its run knows the same.
        let run = self.runs.get(&revision).filter(|run| run.has_remote_parts);
        let next_write =
            self.next_writes.remove(&token).or_else(|| run?.next_write(&run?.task(job)?));
        let failed = match ending {
            // Another sweep that shares the memory has gone ahead, so the output may hold later words.
            Ending::Output(..) if next_write.map_or(Ok(false), |it| ledger.has_begun(it))? => {
                let detail =
                    "another sweep has added later sessions to its memory; run again to rebuild it";
                Some((Failure::new(Reason::Vanished, detail), None))
            }
            // `delete` takes every blob that nothing names, and so one whose result is still on its way.
            Ending::Output(output, _) if output.blob().map_or(Ok(false), is_missing)? => {
                Some((Failure::new(Reason::WorkerLost, "its output did not reach the store"), None))
            }
            Ending::Output(output, own_time) => {
                let shortfall = output.shortfalls().next().cloned();
                if shortfall.is_none() {
                    self.workers.count_done(&worker);
                    let run = self.runs.get_mut(&revision);
                    records::complete(ledger, run, ticket, &output, own_time)?;
                }
                shortfall.map(|failure| (failure, Some(output)))
            }
            Ending::Failure(failure) => Some((failure, None)),
            Ending::Released => None,
            Ending::Expired => {
                tracing::warn!("worker {worker} fell silent, and has lost job {job:.12}");
                let detail =
                    format!("{MAX_ATTEMPTS} workers took it and fell silent, last {worker}");
                Some((Failure::new(Reason::WorkerLost, detail), None))
            }
        };
        let mut parked = None;
        if let Some(((failure, partial), run)) = failed.zip(self.runs.get_mut(&revision)) {
            run.count_failure(job, &failure);
            let is_lost = failure.reason == Reason::WorkerLost;
            let attempts = is_lost.then(|| run.attempts.entry(job).and_modify(|n| *n += 1));
            if attempts.is_none_or(|attempts| *attempts.or_insert(1) >= MAX_ATTEMPTS) {
                parked = records::park(ledger, run, ticket, &failure, partial.as_ref())?;
            }
        }
        for revision in followers.into_iter().chain([revision]) {
            self.requeue(Ticket { revision, job });
        }
        Ok(parked)
    }

    /// Opens the next histories of the runs that stop once decided, and skips what they do not need.
    /// False if nothing has changed.
    pub(crate) fn open_histories(&mut self, ledger: &Ledger) -> Result<bool> {
        self.runs
            .values_mut()
            .try_fold(false, |changed, run| Ok(run.open_histories(ledger)? || changed))
    }

    /// Lets as many of a run's gated jobs start as this much money covers. False if that is none.
    pub(crate) fn release_gated(&mut self, revision: RevisionId, left: Usd) -> bool {
        self.runs.get_mut(&revision).is_some_and(|run| run.gate.release(left))
    }

    /// Parks a run's gated jobs. If they ran, they would find stored replies for only some systems.
    pub(crate) fn park_gated(
        &mut self,
        ledger: &Ledger,
        revision: RevisionId,
        failure: &Failure,
    ) -> Result<Vec<ParkedJob>> {
        let Some(run) = self.runs.get_mut(&revision) else { return Ok(Vec::new()) };
        let jobs = run.drain_gate().into_iter();
        let park = |job| records::park(ledger, run, Ticket { revision, job }, failure, None);
        jobs.map(park).filter_map(Result::transpose).collect()
    }

    fn remove_ticket(&mut self, ticket: Ticket) {
        self.windows.values_mut().for_each(|window| _ = window.tickets.remove(&ticket));
    }

    fn requeue(&mut self, Ticket { revision, job }: Ticket) {
        self.runs.entry(revision).and_modify(|run| run.requeue(job));
    }
}
