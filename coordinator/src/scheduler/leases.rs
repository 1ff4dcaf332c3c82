//! Who holds which job.
//!
//! A claim starts a lease, heartbeats extend it, and it ends when its worker completes the job or
//! stays silent for a whole term. Only the holder of a live lease can open a call or give a result.
//! A job that two sweeps want runs once: the second follows the first's lease, and looks again
//! when that ends.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use itertools::Itertools;
use memsweep_domain::job::{Answer, Inject, Output, Search, Task};
use memsweep_domain::model::Model;
use memsweep_domain::service::Entry;
use memsweep_domain::{Failure, Key, Reason};
use memsweep_proto::{MAX_ENCLOSED_BYTES, to_json, v1};
use memsweep_queue::Ticket;
use memsweep_store::{Blob, Lease, RevisionId};

use crate::state::{Result, State};
use memsweep_planner::environments::note_use;
use memsweep_planner::graph::JobState;

/// How often a job is tried again for a fault that seems its worker's. It may be the job's after all.
const MAX_ATTEMPTS: u32 = 8;

/// How a lease ends.
#[derive(Debug)]
pub(crate) enum Ending {
    /// With the time that it took apart from its calls.
    Output(Output, Duration),
    Failure(Failure),
    /// Its worker gave the job back.
    Released,
    /// Its worker fell silent.
    Lapsed,
}

#[derive(Debug, Default)]
pub(crate) struct Leases {
    held: HashMap<u64, Held>,
    by_job: HashMap<Key, u64>,
    attempts: HashMap<Ticket, u32>,
}

#[derive(Debug)]
struct Held {
    lease: Lease,
    expires: Instant,
    followers: Vec<RevisionId>,
}

impl Leases {
    pub(crate) fn get(&self, token: u64) -> Option<&Lease> {
        self.held.get(&token).map(|held| &held.lease)
    }

    pub(crate) fn count(&self) -> usize {
        self.held.len()
    }

    pub(crate) fn by_worker(&self) -> HashMap<&str, usize> {
        self.held.values().map(|held| held.lease.worker.as_str()).counts()
    }

    pub(crate) fn extend_all(&mut self, by: Duration) {
        self.held.values_mut().for_each(|held| held.expires += by);
    }

    /// Gives a revision's jobs their attempts back.
    pub(crate) fn forgive(&mut self, revision: RevisionId) {
        self.attempts.retain(|ticket, _| ticket.revision != revision);
    }

    fn hold(&mut self, lease: Lease, expires: Instant) {
        self.by_job.insert(lease.job, lease.token);
        self.held.insert(lease.token, Held { lease, expires, followers: Vec::new() });
    }
}

impl State {
    /// Gives the job, and a blob that is to go with it.
    pub(crate) fn claim(
        &mut self,
        worker: String,
        ticket: Ticket,
    ) -> Result<Option<(v1::Job, Option<Blob>)>> {
        let Ticket { revision, job } = ticket;
        self.windows.claimed(ticket);
        self.offered.notify_one();
        let lane = self.runs.get(&revision).and_then(|run| run.lane(job));
        let barred = lane.is_some_and(|lane| self.is_barred(&worker, lane));
        let Some(run) = self.runs.get_mut(&revision) else { return Ok(None) };
        if barred {
            run.offer_again(job);
            self.runs_changed.send_replace(());
            return Ok(None);
        }
        let Some(task) = run.take(job) else { return Ok(None) };
        if self.ledger.is_done(job)? {
            run.settle(job, JobState::Done);
            return Ok(None);
        }
        if let Some(held) = self.leases.by_job.get(&job).and_then(|t| self.leases.held.get_mut(t)) {
            held.followers.push(revision);
            return Ok(None);
        }
        let input = task.input().map(|input| self.ledger.result(input)).transpose()?.flatten();
        // A context that is fitted is a whole history, which the worker fetches once for all questions.
        let enclosed = match (&task, &input) {
            (Task::Answer(Answer { fit: false, .. }), Some(Output::Context(hits))) => {
                self.ledger.small_blob(*hits, MAX_ENCLOSED_BYTES)?
            }
            _ => None,
        };
        let provider = |model: &Model| {
            Some((model.name.provider.clone(), to_json(run.plan().provider(&model.name)?)))
        };
        let (mut providers, is_bridged) =
            (task.models().filter_map(provider), task.bridge().is_some());
        let lease = self.ledger.lease(revision, job, worker)?;
        let job = v1::Job {
            lease: lease.token,
            task_json: to_json(&task),
            input_json: input.as_ref().map(to_json),
            provider_json: if is_bridged { None } else { providers.next().map(|(_, json)| json) },
            providers_json: providers.collect(),
            journal_json: if input.is_none() || is_bridged {
                self.ledger.journal_of(job)?
            } else {
                Vec::new()
            },
            enclosed: None,
        };
        self.leases.hold(lease, Instant::now() + self.options.lease);
        Ok(Some((job, enclosed)))
    }

    /// Gives each lease a full term, and returns those whose jobs the worker should drop.
    pub(crate) fn renew(&mut self, mut tokens: Vec<u64>) -> Vec<u64> {
        let expires = Instant::now() + self.options.lease;
        tokens.retain(|token| {
            self.leases.held.get_mut(token).is_none_or(|held| {
                held.expires = expires;
                !self.runs.contains_key(&held.lease.revision)
            })
        });
        tokens
    }

    /// Says false if the lease has ended.
    pub(crate) fn journal(&mut self, token: u64, number: u32, entry: &Entry) -> Result<bool> {
        let Some(lease) = self.leases.get(token) else { return Ok(false) };
        // A sweep that has been stopped may still say what became of its last write, but start nothing.
        let run = self.runs.get(&lease.revision);
        if run.is_none() && matches!(entry, Entry::Began(_) | Entry::Sending) {
            return Ok(false);
        }
        if let Entry::Used(used) = entry {
            let task = run.and_then(|run| run.task(lease.job));
            let Some(system) = task.as_ref().and_then(Task::system) else { return Ok(false) };
            let Some(failure) = note_use(&self.ledger, system, used)? else { return Ok(true) };
            return self.end_lease(token, Ending::Failure(failure)).map(|()| false);
        }
        let (true, Some(run)) = (self.ledger.journal(lease, number, entry)?, run) else {
            return Ok(true);
        };
        match entry {
            Entry::Began(name)
                if let Some(Task::Inject(Inject { system, .. })) = run.task(lease.job) =>
            {
                let provider =
                    system.model.as_ref().and_then(|model| run.plan().provider(&model.name));
                let Some(provider) = provider else { return Ok(false) };
                self.ledger.put_namespace(name, lease.job, &run.plan().name, &system, provider)?;
            }
            Entry::Indexed { seconds } if let Some(kind) = run.kind(lease.job) => {
                self.ledger.measure_step(&kind, seconds.max(0.0))?;
            }
            _ => {}
        }
        Ok(true)
    }

    pub(crate) fn end_lease(&mut self, token: u64, ending: Ending) -> Result<()> {
        let Some(Held { lease, followers, .. }) = self.leases.held.remove(&token) else {
            return Ok(());
        };
        let ticket = Ticket { revision: lease.revision, job: lease.job };
        self.leases.by_job.remove(&ticket.job);
        self.ledger.end_lease(token)?;
        // A worker records all that it sent before it gives a job back.
        self.abandon_calls(token, matches!(ending, Ending::Released))?;
        let failed = match ending {
            Ending::Output(output, own_time) => {
                let shortfall = output.shortfalls().next().cloned();
                if shortfall.is_none() {
                    self.workers.credit(&lease.worker);
                    self.keep(ticket, &output, own_time)?;
                }
                shortfall.map(|failure| (failure, Some(output)))
            }
            Ending::Failure(failure) => Some((failure, None)),
            Ending::Released => None,
            Ending::Lapsed => {
                tracing::warn!(
                    "worker {} fell silent, and has lost job {:.12}",
                    lease.worker,
                    lease.job
                );
                let detail = format!(
                    "{MAX_ATTEMPTS} workers took it and fell silent, last {}",
                    lease.worker
                );
                Some((Failure::new(Reason::WorkerLost, detail), None))
            }
        };
        if let Some((failure, partial)) = failed
            && !self.earns_another_attempt(&lease, &failure)
        {
            self.park(ticket, &failure, partial.as_ref())?;
        }
        for revision in followers.into_iter().chain([ticket.revision]) {
            self.runs.entry(revision).and_modify(|run| run.offer_again(ticket.job));
        }
        self.offered.notify_one();
        Ok(())
    }

    pub(crate) fn expire_leases(&mut self, now: Instant) -> Result<()> {
        let lapsed = self.leases.held.iter().filter(|(_, held)| held.expires <= now);
        let tokens: Vec<_> = lapsed.map(|(token, _)| *token).collect();
        tokens.into_iter().try_for_each(|token| self.end_lease(token, Ending::Lapsed))
    }

    /// Their workers may be alive, and could not renew while there was no coordinator.
    pub(crate) fn recover_leases(&mut self) -> Result<()> {
        let now = Instant::now();
        for lease in self.ledger.leases()? {
            self.leases
                .hold(lease, if self.options.resume { now + self.options.lease } else { now });
        }
        self.expire_leases(now)
    }

    /// The worker that holds a lease, and the lane of its job.
    pub(crate) fn holder(&self, token: u64) -> Option<(&str, &str)> {
        let lease = self.leases.get(token)?;
        Some((&lease.worker, self.runs.get(&lease.revision)?.lane(lease.job)?))
    }

    fn earns_another_attempt(&mut self, lease: &Lease, failure: &Failure) -> bool {
        let Lease { revision, job, ref worker, .. } = *lease;
        let lane = self.runs.get(&revision).and_then(|run| run.lane(job)).unwrap_or_default();
        if failure.reason != Reason::WorkerLost && !self.may_be_the_workers(failure, worker, lane) {
            return false;
        }
        let attempts = self.leases.attempts.entry(Ticket { revision, job }).or_default();
        *attempts += 1;
        *attempts < MAX_ATTEMPTS
    }

    fn keep(
        &mut self,
        Ticket { revision, job }: Ticket,
        output: &Output,
        own_time: Duration,
    ) -> Result<()> {
        self.runs.entry(revision).and_modify(|run| run.settle(job, JobState::Done));
        let step_counts = self.runs.get(&revision).and_then(|run| run.step_counts(job));
        for (kind, steps) in step_counts.iter().flatten() {
            self.ledger.measure_usage_per_step(kind, job, *steps)?;
        }
        if step_counts.is_some() || matches!(output, Output::Hosted(_)) {
            self.ledger.end_journal(job)?;
        }
        self.ledger.put_result(revision, job, output, own_time)
    }

    pub(crate) fn park(
        &mut self,
        ticket: Ticket,
        failure: &Failure,
        partial: Option<&Output>,
    ) -> Result<()> {
        let Ticket { revision, job } = ticket;
        let run = self.runs.get_mut(&revision);
        let Some((stage, run)) = run.and_then(|run| Some((run.stage(job)?, run))) else {
            return Ok(());
        };
        run.settle(job, JobState::Failed);
        self.metrics.parked(&run.plan().name, stage, failure.reason);
        if failure.reason == Reason::Vanished {
            match run.task(job) {
                Some(Task::Search(Search { after, .. })) => self.ledger.mark_gone(after)?,
                Some(Task::Answer(Answer { agent: Some(agent), .. })) => {
                    self.ledger.mark_gone(agent.memory)?;
                }
                // Its last checkpoint is what has lost items, so it cannot be carried on from.
                Some(Task::Inject(Inject { system, .. })) if system.bridge.is_some() => {
                    self.ledger.end_journal(job)?;
                }
                _ => {}
            }
        }
        self.ledger.park(revision, job, stage, failure, partial)
    }
}
