//! Decides which call may start. It knows nothing of jobs beyond each call's [`CallContext`].
//!
//! A call waits in its account's queue, where sweeps take turns, until one of these holds:
//!
//! - its reply is in the ledger already: it gets that;
//! - it has no tries left, its lane has stopped, or it cannot fit the budget: it is refused;
//! - its circuit breaker and the account's limits allow it, no other call is filling the provider's
//!   prompt cache for it, and its highest possible cost fits the budget: that cost is reserved, and
//!   the call is granted.
//!
//! The call of a job that several sweeps want waits in the turns of each, and the first to reach it pays.
//! A granted call stays open until it is recorded or abandoned, whatever becomes of its lease.
//! A call for a batch needs only the budget. If an earlier lease has left it in one, it is resumed.
//! A run's [`RetryPolicy`] says what follows an error. A 429 also slows its account, in [`AccountLimits`].

mod batches;
mod budget;
mod fair_queue;
mod prompt_cache;
mod served_models;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::{Instant, SystemTime};

use itertools::Itertools;
use memsweep_domain::call::{Admission, CallRequest, Delivery, Grant, Outcome, Receipt, Recorded};
use memsweep_domain::model::ModelName;
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::{AccountLimits, Action, Circuit, RetryPolicy, Slot};
use memsweep_store::{CallKind, Ledger, OpenCall, Result, RevisionId, Settled};
use tokio::sync::oneshot;

pub(crate) use self::budget::Budget;
use self::budget::{Reservation, Reserved};
use self::fair_queue::{FairQueue, Position};
use self::prompt_cache::PromptCache;

pub(crate) type Answer = std::result::Result<Admission, Failure>;

#[derive(Debug, Clone)]
pub(crate) struct CallContext {
    /// Names the [`Budget`] that pays.
    pub(crate) revision: RevisionId,
    pub(crate) job: Key,
    pub(crate) lease: u64,
    pub(crate) worker: String,
    pub(crate) lane: String,
    /// What its usage is averaged under, for later estimates.
    pub(crate) kind: Option<CallKind>,
    /// Whether its job is a long series of calls, which decides when the sweep ends.
    pub(crate) is_critical: bool,
}

#[derive(Debug)]
pub(crate) struct PendingCall {
    pub(crate) context: CallContext,
    /// Numbers the calls under one lease, so that asking twice opens one call.
    pub(crate) nonce: u32,
    pub(crate) request: CallRequest,
    /// Its worker's own limit on calls in flight to one account.
    pub(crate) worker_slots: Option<usize>,
    /// Closed if the worker has stopped waiting.
    pub(crate) reply: oneshot::Sender<Answer>,
}

/// An answer, to be sent once the ledger's writes are durable.
#[derive(Debug)]
#[must_use]
pub(crate) struct Decision(oneshot::Sender<Answer>, Answer);

impl Decision {
    pub(crate) fn send(self) {
        let _ = self.0.send(self.1);
    }
}

#[derive(Debug)]
struct AdmittedCall {
    /// Its sweep and account. The ledger's row of the same number holds its reservation.
    entry: OpenCall,
    /// `None` if it was found at a restart, and its sweep has not resumed.
    context: Option<CallContext>,
    /// `None` after any restart, which also forgets its earlier tries, and in a batch.
    sent: Option<(Circuit, CallRequest)>,
    reserved: Reserved,
    granted_at: SystemTime,
}

impl AdmittedCall {
    /// One that this process did not grant.
    fn taken_over(entry: OpenCall, context: Option<CallContext>) -> Self {
        Self {
            entry,
            context,
            sent: None,
            reserved: Reserved::default(),
            granted_at: SystemTime::now(),
        }
    }

    /// A batch draws on no ordinary limit.
    fn slot(&self) -> Option<Slot<'_>> {
        let worker = self.context.as_ref().map_or("", |context| &context.worker);
        (!self.entry.is_batched).then_some(Slot {
            sweep: &self.entry.sweep,
            worker,
            model: &self.entry.model.id,
        })
    }
}

/// What admission keeps for one running revision.
#[derive(Debug)]
struct RunState {
    budget: Budget,
    retries: RetryPolicy,
    priority: i32,
}

/// What admission needs to know of leases and workers.
pub(crate) trait Workers {
    /// Whether anyone still waits for this call.
    fn wants(&self, call: &CallContext) -> bool;

    /// The workers that may take a lane's jobs.
    fn serving(&self, revision: RevisionId, lane: &str) -> Vec<String>;
}

/// A waiting call's place in the turns of one sweep.
#[derive(Debug)]
struct Queued {
    /// Its key in `waiting`.
    number: u64,
    context: CallContext,
    circuit: Circuit,
}

#[derive(Debug, Default)]
pub(crate) struct AdmissionControl {
    runs: HashMap<RevisionId, RunState>,
    accounts: BTreeMap<String, AccountLimits>,
    /// By account.
    queues: BTreeMap<String, FairQueue<Queued>>,
    /// In order of arrival.
    waiting: BTreeMap<u64, PendingCall>,
    arrivals: u64,
    /// The lanes in which a call for a batch has to wait just now. Thousands behind it would too.
    stalled: HashSet<(RevisionId, String)>,
    /// Answers that are owed to the calls of runs that have ended.
    refusals: Vec<Decision>,
    prompt_cache: PromptCache,
    /// By call number, with an index by call key and one by lease.
    open: HashMap<u64, AdmittedCall>,
    by_key: HashMap<Key, u64>,
    by_lease: BTreeSet<(u64, u64)>,
    /// The calls that ended their requests with a failure. A worker may record one twice.
    failures: HashMap<u64, Failure>,
}

impl AdmissionControl {
    /// Admits a revision's calls from now on, and forgets its errors: someone may have fixed a key.
    pub(crate) fn start(&mut self, revision: RevisionId, budget: Budget, priority: i32) {
        self.runs.insert(revision, RunState { budget, retries: RetryPolicy::default(), priority });
        self.share_accounts();
    }

    /// Changes a running revision's caps, limits, prices and priority.
    pub(crate) fn update(&mut self, revision: RevisionId, budget: Budget, priority: i32) {
        if let Some(run) = self.runs.get_mut(&revision) {
            run.budget.update(budget);
            run.priority = priority;
            self.share_accounts();
        }
    }

    /// Admits no more of a revision's calls. Those that are open can still be recorded.
    pub(crate) fn stop(&mut self, revision: RevisionId) {
        self.runs.remove(&revision);
        let ended = self.waiting.extract_if(.., |_, call| call.context.revision == revision);
        self.refusals.extend(ended.map(|(_, call)| Decision(call.reply, Err(lease_ended()))));
        self.share_accounts();
    }

    /// Takes over the calls that the ledger has as open. `context_of` looks up a lease.
    pub(crate) fn recover(
        &mut self,
        ledger: &Ledger,
        context_of: impl Fn(u64) -> Option<CallContext>,
    ) -> Result<()> {
        for (number, entry) in ledger.open_calls(None)? {
            let context = context_of(entry.lease);
            self.open(number, AdmittedCall::taken_over(entry, context));
        }
        Ok(())
    }

    pub(crate) fn budget(&self, revision: RevisionId) -> Option<&Budget> {
        self.runs.get(&revision).map(|run| &run.budget)
    }

    pub(crate) fn has_open_calls(&self, sweep: &str) -> bool {
        self.open.values().any(|call| call.entry.sweep == sweep)
    }

    pub(crate) fn limits(&self, account: &str) -> Option<&AccountLimits> {
        self.accounts.get(account)
    }

    /// Whether a worker is to take none of a run's jobs in a lane for now, since others can call its
    /// model and it cannot.
    pub(crate) fn bars(
        &self,
        revision: RevisionId,
        worker: &str,
        lane: &str,
        workers: &impl Workers,
    ) -> bool {
        let troubled =
            self.runs.get(&revision).map(|run| &run.retries).filter(|it| it.has_breakers());
        troubled.is_some_and(|it| {
            it.bars(worker, lane, &workers.serving(revision, lane), Instant::now())
        })
    }

    /// Why a run's calls in a lane are refused until a person acts, if they are.
    pub(crate) fn stopped(
        &self,
        revision: RevisionId,
        lane: &str,
        workers: &impl Workers,
    ) -> Option<&Failure> {
        self.runs.get(&revision)?.retries.stopped(lane, &workers.serving(revision, lane))
    }

    /// What a run's calls in a lane wait for or have given up, for people to read.
    pub(crate) fn notices(
        &self,
        revision: RevisionId,
        lane: &str,
        workers: &impl Workers,
    ) -> Vec<String> {
        let Some(run) = self.runs.get(&revision) else { return Vec::new() };
        let mut notices =
            run.retries.notices(lane, &workers.serving(revision, lane), Instant::now());
        let (batched, ordinary): (Vec<_>, Vec<_>) =
            self.open_in(revision, lane).partition(|it| it.entry.is_batched);
        notices.extend(batched.first().map(|it| {
            format!("waiting for a batch of {}, which may take a day; if you stop, the next run picks it up", it.entry.model)
        }));
        let oldest = ordinary.into_iter().min_by_key(|call| call.granted_at);
        let oldest = oldest.filter(|_| notices.is_empty());
        notices.extend(
            oldest.and_then(|it| run.retries.silence(lane, &it.entry.model, it.granted_at)),
        );
        notices
    }

    /// Answers a call that needs no slot, and queues any other for [`Self::admit`]. `followers` are
    /// the contexts of its job in the other sweeps that want it.
    pub(crate) fn request(
        &mut self,
        ledger: &Ledger,
        call: PendingCall,
        followers: Vec<CallContext>,
        now: Instant,
    ) -> Result<Option<Decision>> {
        let payer = self.budget(call.context.revision).map(|it| &it.payer);
        if payer.and_then(|it| it.provider(&call.request.model)).is_none() {
            return Ok(Some(Decision(call.reply, Err(lease_ended()))));
        }
        if let Some(admission) = self.earlier_answer(ledger, &call, now)? {
            return Ok(Some(Decision(call.reply, Ok(admission))));
        }
        self.arrivals += 1;
        for context in [call.context.clone()].into_iter().chain(followers) {
            self.enqueue(self.arrivals, &call.request.model, context);
        }
        self.waiting.insert(self.arrivals, call);
        Ok(None)
    }

    /// Gives the waiting calls of a lease a place in the turns of another sweep that wants its job.
    pub(crate) fn follow(&mut self, follower: &CallContext) {
        let of_lease = self.waiting.iter().filter(|(_, call)| call.context.lease == follower.lease);
        for (number, model) in
            of_lease.map(|(at, it)| (*at, it.request.model.clone())).collect_vec()
        {
            self.enqueue(number, &model, follower.clone());
        }
    }

    /// Goes through each queue while its account has free slots. A call that must wait blocks no
    /// other, and one that nobody wants is refused.
    pub(crate) fn admit(
        &mut self,
        ledger: &Ledger,
        now: Instant,
        workers: &impl Workers,
    ) -> Result<Vec<Decision>> {
        let (mut decisions, mut queues) =
            (std::mem::take(&mut self.refusals), std::mem::take(&mut self.queues));
        self.stalled.clear();
        for (account, queue) in &mut queues {
            let mut skipped = Vec::new();
            while !self.accounts[account].is_full()
                && let Some((position, queued)) = queue.pop()
            {
                // It is gone if another sweep's turn has come first.
                let Some(call) = self.waiting.remove(&queued.number) else { continue };
                match self.decide(ledger, account, &call, &queued, workers, now)? {
                    None => {
                        self.waiting.insert(queued.number, call);
                        skipped.push((position, queued));
                    }
                    // What a follower cannot do, the job's own sweep still may.
                    Some(Err(_)) if position.revision != call.context.revision => {
                        self.waiting.insert(queued.number, call);
                    }
                    Some(answer) => {
                        if matches!(answer, Ok(Admission::Granted(_))) {
                            queue.served(position);
                        }
                        decisions.push(Decision(call.reply, answer));
                    }
                }
            }
            queue.put_back(skipped);
        }
        self.queues = queues;
        Ok(decisions)
    }

    /// Settles a call, and also gives it as settled unless it was before. `has_job` says whether a
    /// job belongs to a revision.
    pub(crate) fn record(
        &mut self,
        ledger: &Ledger,
        number: u64,
        receipt: &mut Receipt,
        now: Instant,
        has_job: impl Fn(RevisionId, Key) -> bool,
    ) -> Result<(Recorded, Option<Settled>)> {
        let ordinary = self.open.get(&number).filter(|it| !it.entry.is_batched);
        if let Some(AdmittedCall { entry, context, sent, .. }) = ordinary {
            let limits = self.accounts.entry(entry.account.clone()).or_default();
            limits.learn(&entry.model.id, entry.prompt_bytes, receipt, now);
            self.prompt_cache.learn(number, &entry.model, &receipt.outcome, now);
            // A probe may be far smaller than the calls that are to be estimated.
            let is_probe = sent.as_ref().is_some_and(|(_, request)| request.is_probe);
            let kind = context.as_ref().and_then(|it| it.kind.as_ref()).filter(|_| !is_probe);
            kind.into_iter().try_for_each(|it| ledger.measure(it, entry.prompt_bytes, receipt))?;
        }
        let call = self.close(number);
        if let Some(failure) =
            call.as_ref().map_or(Ok(None), |it| self.learn(ledger, it, receipt, now))?
        {
            self.failures.insert(number, failure);
        }
        let mut paid_by = call.and_then(|call| {
            let revision = call.context?.revision;
            Some((revision, call.entry, &mut self.runs.get_mut(&revision)?.budget))
        });
        if let Some((revision, entry, budget)) = &mut paid_by
            && let Outcome::Served { served_by: Some(name), reply, .. } = &mut receipt.outcome
            && let Some(failure) =
                budget.check_served(ledger, number, entry, name, |job| has_job(*revision, job))?
        {
            self.failures.insert(number, failure);
            *reply = None;
        }
        let settled = ledger.record_call(number, receipt)?;
        let cost = ledger.cost_of_call(number)?;
        let is_served = matches!(receipt.outcome, Outcome::Served { .. });
        if let Some((_, entry, budget)) = paid_by.filter(|_| is_served) {
            budget.learn_cost(&entry.model, receipt.outcome.usage(), cost);
        }
        if let Some(Settled { sweep, run_cap: Some(cap), .. }) = &settled {
            let own = self.runs.values_mut().filter(|run| run.budget.payer.name == *sweep);
            own.for_each(|run| run.budget.caps.move_run_cap(*cap));
        }
        Ok((Recorded { cost, failure: self.failures.get(&number).cloned() }, settled))
    }

    /// Gives up a lease's open calls. Unless they were never sent, their reservations stay charged.
    pub(crate) fn abandon(&mut self, ledger: &Ledger, lease: u64, never_sent: bool) -> Result<()> {
        let open = self.by_lease.range((lease, 0)..=(lease, u64::MAX));
        for number in open.map(|(_, number)| *number).collect_vec() {
            if let Some(AdmittedCall {
                context: Some(context), sent: Some((circuit, request)), ..
            }) = self.close(number)
                && let Some(run) = self.runs.get_mut(&context.revision).filter(|_| request.is_probe)
            {
                run.retries.probe_lost(&circuit, Instant::now());
            }
            ledger.abandon_call(number, never_sent)?;
        }
        Ok(())
    }

    /// Tells the retry policy how a call went. Gives a failure if its request has no tries left.
    fn learn(
        &mut self,
        ledger: &Ledger,
        AdmittedCall { entry, context, sent, .. }: &AdmittedCall,
        receipt: &Receipt,
        now: Instant,
    ) -> Result<Option<Failure>> {
        let (Some(context), Some((circuit, request))) = (context, sent) else { return Ok(None) };
        let has_failed = matches!(receipt.outcome, Outcome::Failed(_));
        let is_busy = has_failed
            && self
                .open_in(context.revision, &circuit.lane)
                .any(|it| it.entry.model == entry.model);
        let Some(RunState { budget, retries, .. }) = self.runs.get_mut(&context.revision) else {
            return Ok(None);
        };
        if has_failed
            && !retries.has_served(circuit)
            && ledger.was_served(&entry.sweep, &entry.account, &circuit.target)?
        {
            retries.mark_served(circuit);
        }
        let provider = budget.payer.provider(&entry.model);
        Ok(provider.and_then(|it| retries.learn(circuit, request, receipt, it, is_busy, now)))
    }

    fn open_in(&self, revision: RevisionId, lane: &str) -> impl Iterator<Item = &AdmittedCall> {
        let is_in = move |it: &CallContext| it.revision == revision && it.lane == lane;
        self.open.values().filter(move |call| call.context.as_ref().is_some_and(is_in))
    }

    fn enqueue(&mut self, number: u64, model: &ModelName, context: CallContext) {
        let payer = self.runs.get(&context.revision).map(|run| &run.budget.payer);
        let Some((payer, provider)) = payer.and_then(|it| Some((it, it.provider(model)?))) else {
            return;
        };
        let circuit = Circuit {
            lane: context.lane.clone(),
            worker: context.worker.clone(),
            // A service's calls are booked under its operations, which are no models of the plan.
            target: payer
                .model(model)
                .map_or_else(|| model.provider.clone(), |_| model.to_string()),
        };
        let position = Position { revision: context.revision, is_urgent: context.is_critical };
        let queue = self.queues.entry(provider.account()).or_default();
        queue.push(position, Queued { number, context, circuit });
    }

    /// Tells each account which sweeps use it, with their limits and priorities.
    fn share_accounts(&mut self) {
        let mut users: BTreeMap<_, BTreeMap<_, _>> =
            self.queues.keys().map(|account| (account.clone(), BTreeMap::new())).collect();
        for (revision, run) in &self.runs {
            for provider in run.budget.payer.providers.values() {
                users.entry(provider.account()).or_default().insert(*revision, run.priority);
            }
        }
        for (account, priorities) in users {
            let payers = priorities.keys().map(|revision| &self.runs[revision].budget.payer);
            self.accounts.entry(account.clone()).or_default().declare(&account, payers);
            self.queues.entry(account).or_default().share_among(&priorities);
        }
    }

    /// The stored reply, a call that was left in a batch, or a grant that its worker never received.
    fn earlier_answer(
        &mut self,
        ledger: &Ledger,
        call @ PendingCall { context, nonce, request, .. }: &PendingCall,
        now: Instant,
    ) -> Result<Option<Admission>> {
        let is_same = |number: &u64| {
            let OpenCall { lease, nonce: theirs, .. } = self.open[number].entry;
            (lease, theirs) == (context.lease, *nonce)
        };
        if let Some(number) = self.by_key.get(&request.key).copied().filter(is_same) {
            return self.grant(ledger, number, request, now).map(Some);
        }
        if !request.skip_kept
            && let Some(reply) = ledger.use_kept_reply(context.job, request.key)?
        {
            return Ok(Some(Admission::Kept(reply)));
        }
        let resumed = self.resume(ledger, call)?;
        resumed.map(|number| self.grant(ledger, number, request, now)).transpose()
    }

    /// `None` if the call has to go on waiting.
    fn decide(
        &mut self,
        ledger: &Ledger,
        account: &str,
        call: &PendingCall,
        queued @ Queued { context, circuit, .. }: &Queued,
        workers: &impl Workers,
        now: Instant,
    ) -> Result<Option<Answer>> {
        let PendingCall { nonce, request, worker_slots, .. } = call;
        if call.reply.is_closed()
            || !workers.wants(context)
            || !self.runs.contains_key(&context.revision)
        {
            return Ok(Some(Err(lease_ended())));
        }
        // Thousands may wait a day for another job's batch, so the ledger is not asked about each.
        let twin = self.by_key.get(&request.key).map(|number| &self.open[number].entry);
        if twin.is_some_and(|it| it.is_batched && (it.lease, it.nonce) != (context.lease, *nonce)) {
            return Ok(None);
        }
        let may_batch = request.may_batch && !request.is_probe;
        let goes_in_batch =
            if may_batch { self.goes_in_batch(ledger, account, queued)? } else { Some(false) };
        let (Some(is_batched), run) = (goes_in_batch, &self.runs[&context.revision]) else {
            return Ok(None);
        };
        let serving = || workers.serving(context.revision, &context.lane);
        let action = match run.retries.check(circuit, request, serving, now) {
            refusal @ Action::Refuse(_) => refusal,
            _ if is_batched => Action::Send,
            action => action,
        };
        // Only a job's own sweep probes with it.
        let is_follower = context.revision != call.context.revision;
        let slot = Slot {
            sweep: &run.budget.payer.name,
            worker: &context.worker,
            model: &request.model.id,
        };
        let must_wait = action == Action::Wait
            || (is_follower && (action != Action::Send || request.is_probe))
            || !self.accounts[account].allows(slot, *worker_slots, now)
            || self.prompt_cache.must_wait(request);
        if must_wait && !is_batched && !matches!(action, Action::Refuse(_)) {
            return Ok(None);
        }
        if let Some(admission) = self.earlier_answer(ledger, call, now)? {
            return Ok(Some(Ok(admission)));
        }
        let Some(RunState { budget, retries, .. }) = self.runs.get_mut(&context.revision) else {
            return Ok(None);
        };
        let is_probe = action == Action::SendAsProbe;
        match action {
            Action::Refuse(failure) => return Ok(Some(Err(failure))),
            Action::RequestProbe => {
                retries.probe_requested(circuit, now);
                return Ok(Some(Ok(Admission::Probe)));
            }
            // The same request is in flight for another job, and its reply will serve both.
            _ if self.by_key.contains_key(&request.key) => return Ok(None),
            _ => {}
        }
        let entry = OpenCall {
            sweep: budget.payer.name.clone(),
            owner: budget.owner.clone(),
            job: context.job,
            lease: context.lease,
            nonce: *nonce,
            key: request.key,
            account: account.to_owned(),
            model: request.model.clone(),
            prompt_bytes: request.prompt_bytes,
            is_batched,
        };
        let (stage, open) = (context.kind.as_ref().map(|it| it.stage), self.open.values());
        let open = open.map(|it| (&it.entry, it.reserved));
        match budget.reserve(ledger, &entry, request.output_cap, stage, open)? {
            Reservation::Wait => {
                self.stalled.extend(is_batched.then(|| (context.revision, context.lane.clone())));
                Ok(None)
            }
            Reservation::Refused(failure) => Ok(Some(Err(failure))),
            Reservation::Made(number, reserved) => {
                if is_probe {
                    retries.probe_sent(circuit);
                }
                let sent = (!is_batched).then(|| {
                    self.prompt_cache.opened(number, request, now);
                    (circuit.clone(), CallRequest { is_probe, ..request.clone() })
                });
                let (context, granted_at) = (Some(context.clone()), SystemTime::now());
                self.open(number, AdmittedCall { entry, context, sent, reserved, granted_at });
                Ok(Some(Ok(self.grant(ledger, number, request, now)?)))
            }
        }
    }

    fn grant(
        &mut self,
        ledger: &Ledger,
        call: u64,
        request: &CallRequest,
        now: Instant,
    ) -> Result<Admission> {
        let OpenCall { account, sweep, is_batched, .. } = &self.open[&call].entry;
        let (charges, delivery) = if *is_batched {
            (Vec::new(), ledger.delivery(call)?)
        } else {
            let is_warm = self.prompt_cache.is_warm(request, now);
            let limits = self.accounts.entry(account.clone()).or_default();
            (limits.charge(account, sweep, request, is_warm, now), Delivery::Direct)
        };
        Ok(Admission::Granted(Grant { call, charges, delivery }))
    }

    fn open(&mut self, number: u64, call: AdmittedCall) {
        if let Some(slot) = call.slot() {
            self.account(&call.entry.account).acquire(slot);
        }
        self.by_key.insert(call.entry.key, number);
        self.by_lease.insert((call.entry.lease, number));
        self.open.insert(number, call);
    }

    fn close(&mut self, number: u64) -> Option<AdmittedCall> {
        let call = self.open.remove(&number)?;
        self.by_key.remove(&call.entry.key);
        self.by_lease.remove(&(call.entry.lease, number));
        self.prompt_cache.closed(number);
        if let Some(slot) = call.slot() {
            self.account(&call.entry.account).release(slot);
        }
        Some(call)
    }

    fn account(&mut self, name: &str) -> &mut AccountLimits {
        self.accounts.entry(name.to_owned()).or_default()
    }
}

pub(crate) fn lease_ended() -> Failure {
    Failure::new(Reason::Pending, "the job's lease has ended")
}
