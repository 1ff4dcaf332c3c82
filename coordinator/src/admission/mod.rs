//! Decides which call may start. It knows nothing of jobs beyond each call's [`CallContext`].
//!
//! A call waits in its account's queue until one of these holds:
//!
//! - its reply is in the ledger already: it gets that;
//! - it has no tries left, its lane has stopped, or it cannot fit the budget: it is refused;
//! - its circuit breaker and the account's limits allow it, no other call is filling the provider's
//!   prompt cache for it, and its highest possible cost fits the budget: that cost is reserved, and
//!   the call is granted.
//!
//! A granted call stays open until it is recorded or abandoned, whatever becomes of its lease.
//! A run's [`RetryPolicy`] says what follows an error. A 429 also slows its account, in [`AccountLimits`].

mod budget;
mod prompt_cache;
mod served_models;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::{Instant, SystemTime};

use itertools::Itertools;
use memsweep_domain::call::{Admission, CallRequest, Grant, Outcome, Receipt, Recorded};
use memsweep_domain::money::Usd;
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::{AccountLimits, Action, Circuit, RetryPolicy};
use memsweep_store::{CallKind, Ledger, OpenCall, Result, RevisionId, Settled};
use tokio::sync::oneshot;

pub(crate) use self::budget::Budget;
use self::budget::Reservation;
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
    /// Closed if the worker has stopped waiting.
    pub(crate) reply: oneshot::Sender<Answer>,
}

/// An answer, to be sent once the ledger's writes are durable.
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
    /// `None` after any restart, which also forgets its earlier tries.
    sent: Option<(Circuit, CallRequest)>,
    reserved: Usd,
    granted_at: SystemTime,
}

/// What admission keeps for one running revision.
#[derive(Debug)]
struct RunState {
    budget: Budget,
    retries: RetryPolicy,
}

/// What admission needs to know of leases and workers.
pub(crate) trait Workers {
    /// Whether anyone still waits for this call.
    fn wants(&self, call: &CallContext) -> bool;

    /// The workers that may take a lane's jobs.
    fn serving(&self, lane: &str) -> Vec<String>;
}

#[derive(Debug)]
struct Queued {
    call: PendingCall,
    circuit: Circuit,
    has_priority: bool,
}

#[derive(Debug, Default)]
pub(crate) struct AdmissionControl {
    runs: HashMap<RevisionId, RunState>,
    accounts: BTreeMap<String, AccountLimits>,
    /// By account: calls with priority first, and otherwise in order of arrival.
    queues: BTreeMap<String, VecDeque<Queued>>,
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
    pub(crate) fn start(&mut self, revision: RevisionId, budget: Budget) {
        self.runs.insert(revision, RunState { budget, retries: RetryPolicy::default() });
        self.declare_limits();
    }

    /// Admits no more of a revision's calls. Those that are open can still be recorded.
    pub(crate) fn stop(&mut self, revision: RevisionId) {
        self.runs.remove(&revision);
        self.declare_limits();
    }

    /// Takes over the calls that the ledger has as open. `context_of` looks up a lease.
    pub(crate) fn recover(
        &mut self,
        ledger: &Ledger,
        context_of: impl Fn(u64) -> Option<CallContext>,
    ) -> Result<()> {
        for (number, entry) in ledger.open_calls()? {
            let (context, granted_at) = (context_of(entry.lease), SystemTime::now());
            self.open(
                number,
                AdmittedCall { entry, context, sent: None, reserved: Usd(0), granted_at },
            );
        }
        Ok(())
    }

    pub(crate) fn budget(&self, revision: RevisionId) -> Option<&Budget> {
        self.runs.get(&revision).map(|run| &run.budget)
    }

    pub(crate) fn limits(&self, account: &str) -> Option<&AccountLimits> {
        self.accounts.get(account)
    }

    /// Whether a worker is to take no job of a lane for now, since others can call its model and it cannot.
    pub(crate) fn bars(&self, worker: &str, lane: &str, workers: &impl Workers) -> bool {
        let mut troubled =
            self.runs.values().map(|run| &run.retries).filter(|it| it.has_breakers());
        troubled.any(|retries| retries.bars(worker, lane, &workers.serving(lane), Instant::now()))
    }

    /// Why a run's calls in a lane are refused until a person acts, if they are.
    pub(crate) fn stopped(
        &self,
        revision: RevisionId,
        lane: &str,
        workers: &impl Workers,
    ) -> Option<&Failure> {
        self.runs.get(&revision)?.retries.stopped(lane, &workers.serving(lane))
    }

    /// What a run's calls in a lane wait for or have given up, for people to read.
    pub(crate) fn notices(
        &self,
        revision: RevisionId,
        lane: &str,
        workers: &impl Workers,
    ) -> Vec<String> {
        let Some(run) = self.runs.get(&revision) else { return Vec::new() };
        let mut notices = run.retries.notices(lane, &workers.serving(lane), Instant::now());
        let oldest = self.open_in(revision, lane).min_by_key(|call| call.granted_at);
        let oldest = oldest.filter(|_| notices.is_empty());
        notices.extend(
            oldest.and_then(|it| run.retries.silence(lane, &it.entry.model, it.granted_at)),
        );
        notices
    }

    /// Answers a call that needs no slot, and queues any other for [`Self::admit`].
    pub(crate) fn request(
        &mut self,
        ledger: &Ledger,
        call: PendingCall,
        now: Instant,
    ) -> Result<Option<Decision>> {
        let (payer, model) =
            (self.budget(call.context.revision).map(|it| &it.payer), &call.request.model);
        let Some((payer, provider)) = payer.and_then(|it| Some((it, it.provider(model)?))) else {
            return Ok(Some(Decision(call.reply, Err(lease_ended()))));
        };
        let account = provider.account();
        let circuit = Circuit {
            lane: call.context.lane.clone(),
            worker: call.context.worker.clone(),
            // A service's calls are booked under its operations, which are no models of the plan.
            target: payer
                .model(model)
                .map_or_else(|| model.provider.clone(), |_| model.to_string()),
        };
        if let Some(admission) = self.earlier_answer(ledger, &account, &call, now)? {
            return Ok(Some(Decision(call.reply, Ok(admission))));
        }
        let has_priority = call.context.is_critical
            && self.account(&account).try_prioritize(&call.request.model.id, now);
        let queue = self.queues.entry(account).or_default();
        let ahead = || queue.iter().take_while(|other| other.has_priority).count();
        queue.insert(
            if has_priority { ahead() } else { queue.len() },
            Queued { call, circuit, has_priority },
        );
        Ok(None)
    }

    /// Goes through each queue while its account has free slots. A call that must wait blocks no
    /// other, and one that nobody wants is refused.
    pub(crate) fn admit(
        &mut self,
        ledger: &Ledger,
        now: Instant,
        workers: &impl Workers,
    ) -> Result<Vec<Decision>> {
        let mut decisions = Vec::new();
        for (account, mut queue) in std::mem::take(&mut self.queues) {
            let mut skipped = Vec::new();
            while !self.account(&account).is_full()
                && let Some(queued) = queue.pop_front()
            {
                let answer =
                    if queued.call.reply.is_closed() || !workers.wants(&queued.call.context) {
                        Some(Err(lease_ended()))
                    } else {
                        self.decide(ledger, &account, &queued, workers, now)?
                    };
                let Some(answer) = answer else {
                    skipped.push(queued);
                    continue;
                };
                if !queued.has_priority && matches!(answer, Ok(Admission::Granted(_))) {
                    self.account(&account).count_ordinary_call(&queued.call.request.model.id);
                }
                decisions.push(Decision(queued.call.reply, answer));
            }
            skipped.into_iter().rev().for_each(|queued| queue.push_front(queued));
            if !queue.is_empty() {
                self.queues.insert(account, queue);
            }
        }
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
        if let Some(AdmittedCall { entry, context, sent, .. }) = self.open.get(&number) {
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
            Some((revision, call.entry.model, &mut self.runs.get_mut(&revision)?.budget))
        });
        if let Some((revision, model, budget)) = &mut paid_by
            && let Outcome::Served { served_by: Some(name), reply, .. } = &mut receipt.outcome
            && let Some(failure) =
                budget.check_served(ledger, number, model, name, |job| has_job(*revision, job))?
        {
            self.failures.insert(number, failure);
            *reply = None;
        }
        let settled = ledger.record_call(number, receipt)?;
        let cost = ledger.cost_of_call(number)?;
        let is_served = matches!(receipt.outcome, Outcome::Served { .. });
        if let Some((_, model, budget)) = paid_by.filter(|_| is_served) {
            budget.learn_cost(&model, receipt.outcome.usage(), cost);
        }
        // By name, since a call that was abandoned, or made by an earlier revision, counts too.
        if let Some(Settled { sweep, .. }) =
            settled.as_ref().filter(|_| is_served || cost.is_some())
            && let Some(run) = self.runs.values_mut().find(|it| it.budget.payer.name == *sweep)
        {
            run.budget.add_spending(cost);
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
        let Some(RunState { budget, retries }) = self.runs.get_mut(&context.revision) else {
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

    fn declare_limits(&mut self) {
        let providers = self.runs.values().flat_map(|run| run.budget.payer.providers.values());
        for (account, providers) in providers.into_group_map_by(|provider| provider.account()) {
            self.accounts.entry(account).or_default().declare(&providers);
        }
    }

    /// The stored reply, or a grant that this call was given and its worker never received.
    fn earlier_answer(
        &mut self,
        ledger: &Ledger,
        account: &str,
        PendingCall { context, nonce, request, .. }: &PendingCall,
        now: Instant,
    ) -> Result<Option<Admission>> {
        let is_same = |number: &u64| {
            let OpenCall { lease, nonce: theirs, .. } = self.open[number].entry;
            (lease, theirs) == (context.lease, *nonce)
        };
        if let Some(number) = self.by_key.get(&request.key).copied().filter(is_same) {
            return Ok(Some(self.grant(number, account, request, now)));
        }
        if request.skip_kept {
            return Ok(None);
        }
        Ok(ledger.use_kept_reply(context.job, request.key)?.map(Admission::Kept))
    }

    /// `None` if the call has to go on waiting.
    fn decide(
        &mut self,
        ledger: &Ledger,
        account: &str,
        Queued { call, circuit, has_priority }: &Queued,
        workers: &impl Workers,
        now: Instant,
    ) -> Result<Option<Answer>> {
        let PendingCall { context, nonce, request, .. } = call;
        let Some(run) = self.runs.get(&context.revision) else {
            return Ok(Some(Err(lease_ended())));
        };
        let action = run.retries.check(circuit, request, || workers.serving(&context.lane), now);
        let must_wait = action == Action::Wait
            || self.prompt_cache.must_wait(request)
            || !self.account(account).allows(&request.model.id, *has_priority, now);
        if must_wait && !matches!(action, Action::Refuse(_)) {
            return Ok(None);
        }
        if let Some(admission) = self.earlier_answer(ledger, account, call, now)? {
            return Ok(Some(Ok(admission)));
        }
        let Some(RunState { budget, retries }) = self.runs.get_mut(&context.revision) else {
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
            job: context.job,
            lease: context.lease,
            nonce: *nonce,
            key: request.key,
            account: account.to_owned(),
            model: request.model.clone(),
            prompt_bytes: request.prompt_bytes,
        };
        let (stage, open) = (context.kind.as_ref().map(|it| it.stage), self.open.values());
        let open = open.map(|it| (&it.entry, it.reserved));
        match budget.reserve(ledger, &entry, request.output_cap, stage, open)? {
            Reservation::Wait => Ok(None),
            Reservation::Refused(failure) => Ok(Some(Err(failure))),
            Reservation::Made(number, reserved) => {
                let sent = CallRequest { is_probe, ..request.clone() };
                if is_probe {
                    retries.probe_sent(circuit);
                }
                self.prompt_cache.opened(number, request, now);
                let (context, sent) = (Some(context.clone()), Some((circuit.clone(), sent)));
                let granted_at = SystemTime::now();
                self.open(number, AdmittedCall { entry, context, sent, reserved, granted_at });
                Ok(Some(Ok(self.grant(number, account, request, now))))
            }
        }
    }

    fn grant(
        &mut self,
        call: u64,
        account: &str,
        request: &CallRequest,
        now: Instant,
    ) -> Admission {
        let warm = self.prompt_cache.is_warm(request, now);
        let charges = self.account(account).charge(account, request, warm, now);
        Admission::Granted(Grant { call, charges })
    }

    fn open(&mut self, number: u64, call: AdmittedCall) {
        self.account(&call.entry.account).acquire(&call.entry.model.id);
        self.by_key.insert(call.entry.key, number);
        self.by_lease.insert((call.entry.lease, number));
        self.open.insert(number, call);
    }

    fn close(&mut self, number: u64) -> Option<AdmittedCall> {
        let call = self.open.remove(&number)?;
        self.by_key.remove(&call.entry.key);
        self.by_lease.remove(&(call.entry.lease, number));
        self.prompt_cache.closed(number);
        self.account(&call.entry.account).release(&call.entry.model.id);
        Some(call)
    }

    fn account(&mut self, name: &str) -> &mut AccountLimits {
        self.accounts.entry(name.to_owned()).or_default()
    }
}

pub(crate) fn lease_ended() -> Failure {
    Failure::new(Reason::Pending, "the job's lease has ended")
}
