//! Decides which call may start. It knows nothing of jobs beyond each call's [`CallContext`].
//!
//! A call waits in its account's queue until one of these holds:
//!
//! - its reply is in the ledger already: it gets that;
//! - its lane's circuit breaker is open, or it cannot fit the budget: it is refused;
//! - the account's limits allow it, no other call is filling the provider's prompt cache for it, and
//!   its highest possible cost fits the budget: that cost is reserved, and the call is granted.
//!
//! A granted call stays open until it is recorded or abandoned, whatever becomes of its lease.
//! The arithmetic of limits, and so the reaction to a 429, is in [`AccountLimits`].

mod breaker;
mod budget;
mod prompt_cache;
mod served_models;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Instant;

use itertools::Itertools;
use memsweep_domain::call::{Admission, CallRequest, Grant, Outcome, Receipt, Recorded};
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::AccountLimits;
use memsweep_store::{CallKind, Ledger, OpenCall, Result, RevisionId, Settled};
use tokio::sync::oneshot;

use self::breaker::CircuitBreaker;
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
}

#[derive(Debug)]
struct Queued {
    call: PendingCall,
    has_priority: bool,
}

#[derive(Debug, Default)]
pub(crate) struct AdmissionControl {
    budgets: HashMap<RevisionId, Budget>,
    accounts: BTreeMap<String, AccountLimits>,
    /// By account: calls with priority first, and otherwise in order of arrival.
    queues: BTreeMap<String, VecDeque<Queued>>,
    /// By lane.
    breakers: HashMap<String, CircuitBreaker>,
    prompt_cache: PromptCache,
    /// By call number, with an index by call key and one by lease.
    open: HashMap<u64, AdmittedCall>,
    by_key: HashMap<Key, u64>,
    by_lease: BTreeSet<(u64, u64)>,
    /// The calls whose replies must not be used. A worker may record one twice.
    discarded: HashMap<u64, Failure>,
}

impl AdmissionControl {
    /// Admits a revision's calls from now on.
    pub(crate) fn start(&mut self, revision: RevisionId, budget: Budget) {
        self.budgets.insert(revision, budget);
        self.declare_limits();
    }

    /// Admits no more of a revision's calls. Those that are open can still be recorded.
    pub(crate) fn stop(&mut self, revision: RevisionId) {
        self.budgets.remove(&revision);
        self.declare_limits();
    }

    /// Takes over the calls that the ledger has as open. `context_of` looks up a lease.
    pub(crate) fn recover(
        &mut self,
        ledger: &Ledger,
        context_of: impl Fn(u64) -> Option<CallContext>,
    ) -> Result<()> {
        for (number, entry) in ledger.open_calls()? {
            self.open(number, AdmittedCall { context: context_of(entry.lease), entry });
        }
        Ok(())
    }

    pub(crate) fn budget(&self, revision: RevisionId) -> Option<&Budget> {
        self.budgets.get(&revision)
    }

    pub(crate) fn limits(&self, account: &str) -> Option<&AccountLimits> {
        self.accounts.get(account)
    }

    pub(crate) fn breaker(&self, lane: &str) -> Option<&CircuitBreaker> {
        self.breakers.get(lane)
    }

    pub(crate) fn reset_breaker(&mut self, lane: &str) {
        self.breakers.remove(lane);
    }

    /// Answers a call that needs no slot, and queues any other for [`Self::admit`].
    pub(crate) fn request(
        &mut self,
        ledger: &Ledger,
        call: PendingCall,
        now: Instant,
    ) -> Result<Option<Decision>> {
        let budget = self.budgets.get(&call.context.revision);
        let Some(provider) = budget.and_then(|it| it.payer.provider(&call.request.model)) else {
            return Ok(Some(Decision(call.reply, Err(lease_ended()))));
        };
        let account = provider.account();
        if let Some(admission) = self.earlier_answer(ledger, &account, &call, now)? {
            return Ok(Some(Decision(call.reply, Ok(admission))));
        }
        let has_priority = call.context.is_critical
            && self.account(&account).try_prioritize(&call.request.model.id, now);
        let queue = self.queues.entry(account).or_default();
        let ahead = || queue.iter().take_while(|other| other.has_priority).count();
        queue.insert(
            if has_priority { ahead() } else { queue.len() },
            Queued { call, has_priority },
        );
        Ok(None)
    }

    /// Goes through each queue while its account has free slots. A call that must wait blocks no
    /// other, and one that `is_wanted` rejects is refused.
    pub(crate) fn admit(
        &mut self,
        ledger: &Ledger,
        now: Instant,
        is_wanted: impl Fn(&CallContext) -> bool,
    ) -> Result<Vec<Decision>> {
        let mut decisions = Vec::new();
        for (account, mut queue) in std::mem::take(&mut self.queues) {
            let mut skipped = Vec::new();
            while !self.account(&account).is_full()
                && let Some(queued) = queue.pop_front()
            {
                let answer = if queued.call.reply.is_closed() || !is_wanted(&queued.call.context) {
                    Some(Err(lease_ended()))
                } else {
                    self.decide(ledger, &account, &queued, now)?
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
        if let Some(AdmittedCall { entry, context }) = self.open.get(&number) {
            let limits = self.accounts.entry(entry.account.clone()).or_default();
            limits.learn(&entry.model.id, entry.prompt_bytes, receipt, now);
            self.prompt_cache.learn(number, &entry.model, &receipt.outcome, now);
            if let Some(CallContext { lane, worker, kind, .. }) = context {
                self.breakers.entry(lane.clone()).or_default().learn(worker, &receipt.outcome, now);
                kind.iter().try_for_each(|it| ledger.measure(it, entry.prompt_bytes, receipt))?;
            }
        }
        let mut paid_by = self.close(number).and_then(|call| {
            let revision = call.context?.revision;
            Some((revision, call.entry.model, self.budgets.get_mut(&revision)?))
        });
        if let Some((revision, model, budget)) = &mut paid_by
            && let Outcome::Served { served_by: Some(name), reply, .. } = &mut receipt.outcome
            && let Some(failure) =
                budget.check_served(ledger, number, model, name, |job| has_job(*revision, job))?
        {
            self.discarded.insert(number, failure);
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
            && let Some(budget) = self.budgets.values_mut().find(|it| it.payer.name == *sweep)
        {
            budget.add_spending(cost);
        }
        Ok((Recorded { cost, discarded: self.discarded.get(&number).cloned() }, settled))
    }

    /// Gives up a lease's open calls. Unless they were never sent, their reservations stay charged.
    pub(crate) fn abandon(&mut self, ledger: &Ledger, lease: u64, never_sent: bool) -> Result<()> {
        let open = self.by_lease.range((lease, 0)..=(lease, u64::MAX));
        for number in open.map(|(_, number)| *number).collect_vec() {
            self.close(number);
            ledger.abandon_call(number, never_sent)?;
        }
        Ok(())
    }

    fn declare_limits(&mut self) {
        let providers = self.budgets.values().flat_map(|budget| budget.payer.providers.values());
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
        Queued { call, has_priority }: &Queued,
        now: Instant,
    ) -> Result<Option<Answer>> {
        let PendingCall { context, nonce, request, .. } = call;
        let breaker = self.breakers.get(&context.lane);
        let refusal = breaker.and_then(|it| it.refusal(&context.worker)).cloned();
        let must_wait = self.prompt_cache.must_wait(request)
            || !self.account(account).allows(&request.model.id, *has_priority, now);
        if must_wait && refusal.is_none() {
            return Ok(None);
        }
        if let Some(admission) = self.earlier_answer(ledger, account, call, now)? {
            return Ok(Some(Ok(admission)));
        }
        // The same request is in flight for another job, and its reply will serve both.
        if refusal.is_some() || self.by_key.contains_key(&request.key) {
            return Ok(refusal.map(Err));
        }
        let Some(budget) = self.budgets.get_mut(&context.revision) else {
            return Ok(Some(Err(lease_ended())));
        };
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
        match budget.reserve(ledger, &entry, request.output_cap, stage, open.map(|it| &it.entry))? {
            Reservation::Wait => Ok(None),
            Reservation::Refused(failure) => Ok(Some(Err(failure))),
            Reservation::Made(number) => {
                self.prompt_cache.opened(number, request, now);
                self.open(number, AdmittedCall { entry, context: Some(context.clone()) });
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
