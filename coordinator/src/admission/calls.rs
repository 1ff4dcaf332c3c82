//! Who may call a provider now.
//!
//! A call waits in its account's line until one of these holds:
//!
//! - its reply has been paid for, here or by the same call in flight elsewhere: it gets that;
//! - its model has been given up, or it cannot fit the budget with no other call open: it is refused;
//! - there is a slot, its turn under the rate limits is near, no sibling is filling the provider's
//!   cache for it, and the most that it can cost fits the budget: it is booked and granted.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Instant;

use itertools::Itertools;
use memsweep_domain::call::{Admission, CallRequest, Grant, Outcome, Receipt};
use memsweep_domain::job::Stage;
use memsweep_domain::model::{ModelName, WireFormat};
use memsweep_domain::money::Usd;
use memsweep_domain::{Failure, Key, Reason};
use memsweep_store::{OpenCall, RevisionId};
use tokio::sync::oneshot;

pub(crate) use super::served::ServedModels;
use crate::admission::accounts::Account;
use crate::admission::prefixes::Prefixes;
use crate::scheduler::run::Run;
use crate::state::{Result, State};
use memsweep_planner::budget::Cap;

type Answer = std::result::Result<Admission, Failure>;

/// A worker that waits for leave to make a call.
#[derive(Debug)]
pub(crate) struct PendingCall {
    pub(crate) lease: u64,
    pub(crate) nonce: u32,
    pub(crate) intent: CallRequest,
    /// Whether it has been let pass the others in its line.
    pub(crate) goes_ahead: bool,
    /// Closed if the worker has stopped waiting.
    pub(crate) reply: oneshot::Sender<Answer>,
}

#[derive(Debug, Default)]
pub(crate) struct Calls {
    /// By account, in order of arrival but for those that go ahead.
    lines: BTreeMap<String, VecDeque<PendingCall>>,
    /// By number.
    open: HashMap<u64, OpenCall>,
    by_key: HashMap<Key, u64>,
    by_lease: BTreeSet<(u64, u64)>,
    prefixes: Prefixes,
    /// The calls whose replies must not be used. A worker may hand one in twice.
    discarded: HashMap<u64, Failure>,
}

impl State {
    /// Answers at once if no slot is needed, and otherwise puts the call in line.
    pub(crate) fn apply(&mut self, mut pending: PendingCall) -> Result<()> {
        let found = self.leases.get(pending.lease).and_then(|lease| {
            let run = self.runs.get(&lease.revision)?;
            Some((
                run.plan().provider(&pending.intent.model)?.account(),
                run.is_long_chain(lease.job),
            ))
        });
        let Some((account, is_long_chain)) = found else {
            self.answer(pending, Err(lease_ended()));
            return Ok(());
        };
        if let Some(admission) = self.admitted_before(&account, &pending)? {
            self.answer(pending, Ok(admission));
            return Ok(());
        }
        pending.goes_ahead = is_long_chain
            && self.account(&account).lets_pass(&pending.intent.model.id, Instant::now());
        let line = self.calls.lines.entry(account).or_default();
        let ahead = || line.iter().take_while(|other| other.goes_ahead).count();
        line.insert(if pending.goes_ahead { ahead() } else { line.len() }, pending);
        Ok(())
    }

    /// Goes down each line while its account has slots. One that must wait holds up nobody.
    pub(crate) fn admit_calls(&mut self, now: Instant) -> Result<()> {
        for (account, mut line) in std::mem::take(&mut self.calls.lines) {
            let mut passed_over = Vec::new();
            while !self.account(&account).is_full()
                && let Some(pending) = line.pop_front()
            {
                let Some(answer) = self.decide(&account, &pending, now)? else {
                    passed_over.push(pending);
                    continue;
                };
                if !pending.goes_ahead && matches!(answer, Ok(Admission::Granted(_))) {
                    self.account(&account).took_turn(&pending.intent.model.id);
                }
                self.answer(pending, answer);
            }
            passed_over.into_iter().rev().for_each(|pending| line.push_front(pending));
            if !line.is_empty() {
                self.calls.lines.insert(account, line);
            }
        }
        Ok(())
    }

    /// Gives the call's cost if that is known, and why its reply must not be used if it must not.
    pub(crate) fn record(
        &mut self,
        number: u64,
        mut receipt: Receipt,
    ) -> Result<(Option<Usd>, Option<Failure>)> {
        let open = self.calls.open.get(&number);
        let caller =
            open.and_then(|it| Some((self.leases.get(it.lease)?.revision, it.model.clone())));
        if let (Some(caller), Outcome::Served { served_by: Some(served_by), reply, .. }) =
            (&caller, &mut receipt.outcome)
            && let Some(failure) = self.check_served(number, caller, served_by)?
        {
            self.calls.discarded.insert(number, failure);
            *reply = None;
        }
        let receipt = &receipt;
        self.learn_from(number, receipt, Instant::now())?;
        self.close(number);
        let settled = self.ledger.record_call(number, receipt)?;
        let cost = self.ledger.cost_of_call(number)?;
        if let (Some((revision, model)), Outcome::Served { usage, .. }) = (caller, &receipt.outcome)
            && let Some(run) = self.runs.get_mut(&revision)
        {
            run.served.learn_cost(&run.tasks.plan, &model, *usage, cost);
        }
        if let Some(call) = settled {
            let billed = matches!(receipt.outcome, Outcome::Served { .. }) || cost.is_some();
            let payer = self.runs.values_mut().find(|run| billed && run.plan().name == call.sweep);
            if let Some(run) = payer {
                run.spent.add(cost);
            }
            self.metrics.call(call, receipt, cost);
        }
        Ok((cost, self.calls.discarded.get(&number).cloned()))
    }

    /// Prices a call by the model that its reply names, and gives a failure if that is a new one.
    fn check_served(
        &mut self,
        number: u64,
        (revision, name): &(RevisionId, ModelName),
        served_by: &str,
    ) -> Result<Option<Failure>> {
        let Some(Run { tasks, graph, served, caps, .. }) = self.runs.get_mut(revision) else {
            return Ok(None);
        };
        let Some(model) = tasks.plan.model(name) else { return Ok(None) };
        if let Some(price) = tasks.plan.price(name) {
            let actual = memsweep_data::price_as_served(model, price, served_by);
            if actual != Some(*price) {
                self.ledger.reprice_call(number, actual.as_ref())?;
            }
            // A router states each call's cost, and needs no price.
            if actual.is_none() && !caps.is_empty() && model.kind != WireFormat::OpenRouter {
                served.stop_unpriced(name, served_by);
            }
        }
        served.check_name(&self.ledger, &tasks.plan, model, served_by, |job| {
            graph.find(job).is_some()
        })
    }

    fn learn_from(&mut self, number: u64, receipt: &Receipt, now: Instant) -> Result<()> {
        let Some(call) = self.calls.open.get(&number) else { return Ok(()) };
        let account = self.accounts.entry(call.account.clone()).or_default();
        account.learn(&call.model.id, call.prompt_bytes, receipt, now);
        self.calls.prefixes.learn(number, &call.model, &receipt.outcome, now);

        let Some(lease) = self.leases.get(call.lease) else { return Ok(()) };
        let Some(kind) = self.runs.get(&lease.revision).and_then(|run| run.kind(lease.job)) else {
            return Ok(());
        };
        self.health.entry(kind.lane.clone()).or_default().learn(
            &lease.worker,
            &receipt.outcome,
            now,
        );
        self.ledger.measure(&kind, call.prompt_bytes, receipt)
    }

    /// Settles the calls that a lease leaves open.
    pub(crate) fn abandon_calls(&mut self, lease: u64, never_sent: bool) -> Result<()> {
        let open = self.calls.by_lease.range((lease, 0)..=(lease, u64::MAX));
        for number in open.map(|(_, number)| *number).collect::<Vec<_>>() {
            self.close(number);
            self.ledger.abandon_call(number, never_sent)?;
        }
        Ok(())
    }

    pub(crate) fn recover_calls(&mut self) -> Result<()> {
        for (number, call) in self.ledger.open_calls()? {
            self.open(number, call);
        }
        Ok(())
    }

    /// The kept reply, or the grant that this very applicant was given and did not hear of.
    fn admitted_before(
        &mut self,
        account: &str,
        pending: &PendingCall,
    ) -> Result<Option<Admission>> {
        let PendingCall { lease, nonce, intent, .. } = pending;
        let is_theirs = |number: &u64| {
            self.calls
                .open
                .get(number)
                .is_some_and(|call| (call.lease, call.nonce) == (*lease, *nonce))
        };
        if let Some(call) = self.calls.by_key.get(&intent.key).copied().filter(is_theirs) {
            return Ok(Some(self.grant(call, account, intent)));
        }
        let Some(lease) = self.leases.get(*lease).filter(|_| !intent.skip_kept) else {
            return Ok(None);
        };
        Ok(self.ledger.use_kept_reply(lease.job, intent.key)?.map(Admission::Kept))
    }

    /// `None` if the call has to go on waiting.
    fn decide(
        &mut self,
        account: &str,
        pending: &PendingCall,
        now: Instant,
    ) -> Result<Option<Answer>> {
        let PendingCall { intent, goes_ahead, .. } = pending;
        let holder = self.holder(pending.lease);
        // A worker that is stopping has given up its waiting calls.
        if pending.reply.is_closed() || holder.is_none_or(|(who, _)| self.workers.is_draining(who))
        {
            return Ok(Some(Err(lease_ended())));
        }
        let refusal = holder.and_then(|(who, lane)| self.health.get(lane)?.refusal(who));
        let refusal = refusal.cloned();
        let waits = self.calls.prefixes.must_wait(intent);
        if refusal.is_none()
            && (waits || !self.account(account).admits(&intent.model.id, *goes_ahead, now))
        {
            return Ok(None);
        }
        if let Some(admission) = self.admitted_before(account, pending)? {
            return Ok(Some(Ok(admission)));
        }
        match refusal {
            Some(failure) => Ok(Some(Err(failure))),
            None if self.calls.by_key.contains_key(&intent.key) => Ok(None),
            None => self.book(account, pending),
        }
    }

    fn book(&mut self, account: &str, pending: &PendingCall) -> Result<Option<Answer>> {
        let PendingCall { lease, nonce, ref intent, .. } = *pending;
        let held =
            self.leases.get(lease).and_then(|l| Some((l.job, self.runs.get_mut(&l.revision)?)));
        let Some((job, run)) = held else { return Ok(Some(Err(lease_ended()))) };
        if let Some(failure) = &run.out_of_budget
            && run.stage(job) != Some(Stage::Judge)
        {
            return Ok(Some(Err(failure.clone())));
        }

        if let Some(failure) = run.served.stopped(&intent.model) {
            return Ok(Some(Err(failure.clone())));
        }

        let markup = run.served.markup(&self.ledger, &run.tasks.plan, &intent.model)?;
        let plan = run.plan();
        // Under a cap, one call finds out what the model really costs before others are reserved for.
        let is_trying = |call: &OpenCall| call.sweep == plan.name && call.model == intent.model;
        if markup.is_none() && !run.caps.is_empty() && self.calls.open.values().any(is_trying) {
            return Ok(None);
        }
        let price = plan.price(&intent.model);
        let cost = price.map_or(Usd(0), |price| price.most(intent.prompt_bytes, intent.output_cap));
        let cost = cost.times(markup.unwrap_or(1.0));
        let at_operators_price = plan
            .models()
            .filter(|model| self.options.ceilings.price_of(model, &intent.model).is_some())
            .any(|model| model.names().contains(&intent.model));
        let room = run.caps.tightest(&self.ledger, &plan.name, at_operators_price)?;
        if let Some(room) = room.filter(|room| !room.fits(cost)) {
            // An open call is charged at its most, so recording it may make room.
            let shares_the_cap =
                |call: &OpenCall| room.cap == Cap::Ceiling || call.sweep == plan.name;
            if self.calls.open.values().any(shares_the_cap) {
                return Ok(None);
            }
            if run.out_of_budget.is_none() {
                run.out_of_budget = Some(room.refusal(cost, &self.ledger.cost(&plan.name)?));
            }
            return Ok(run.out_of_budget.clone().map(Err));
        }

        let call = OpenCall {
            sweep: plan.name.clone(),
            job,
            lease,
            nonce,
            key: intent.key,
            account: account.to_owned(),
            model: intent.model.clone(),
            prompt_bytes: intent.prompt_bytes,
        };
        let number = self.ledger.open_call(&call, price, cost, at_operators_price)?;
        self.calls.prefixes.opened(number, intent, Instant::now());
        self.open(number, call);
        Ok(Some(Ok(self.grant(number, account, intent))))
    }

    fn grant(&mut self, call: u64, account: &str, intent: &CallRequest) -> Admission {
        let now = Instant::now();
        let warm = self.calls.prefixes.is_warm(intent, now);
        let charges = self.account(account).charge(account, intent, warm, now);
        Admission::Granted(Grant { call, charges })
    }

    fn open(&mut self, number: u64, call: OpenCall) {
        self.account(&call.account).occupy(&call.model.id);
        self.calls.by_key.insert(call.key, number);
        self.calls.by_lease.insert((call.lease, number));
        self.calls.open.insert(number, call);
    }

    fn close(&mut self, number: u64) {
        if let Some(call) = self.calls.open.remove(&number) {
            self.calls.by_key.remove(&call.key);
            self.calls.by_lease.remove(&(call.lease, number));
            self.calls.prefixes.closed(number);
            self.account(&call.account).vacate(&call.model.id);
        }
    }

    fn account(&mut self, name: &str) -> &mut Account {
        self.accounts.entry(name.to_owned()).or_default()
    }

    fn answer(&mut self, pending: PendingCall, answer: Answer) {
        self.once_durable(move || _ = pending.reply.send(answer));
    }
}

fn lease_ended() -> Failure {
    Failure::new(Reason::Pending, "the job's lease has ended")
}
