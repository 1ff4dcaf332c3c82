//! The arithmetic of one provider account's limits, declared and learned. No I/O.
//!
//! A sweep's limits bind that sweep. The account as a whole is held to the highest among its running
//! sweeps, and to what the provider states. Each of these is a `scope`.
//!
//! A 429 ends up in [`AccountLimits::learn`]: it lowers the account's `concurrency`, and a long
//! `Retry-After` pauses the model. `token_estimator` sizes calls for limits on tokens.

mod concurrency;
mod scope;
#[cfg(test)]
mod tests;
mod token_estimator;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use memsweep_domain::call::{CallRequest, Charge, Outcome, Receipt};
use memsweep_domain::model::{DEFAULT_CONCURRENCY, Limits, Model, TokenRule};

use self::concurrency::AdaptiveConcurrency;
use self::scope::{Declared, Scope};
use self::token_estimator::TokenEstimator;
use crate::Payer;

/// A shorter `Retry-After` delays only the call that got it.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_mins(15);
/// A 429 this soon after a rate was learned is put down to calls sent before, and lowers nothing.
const RATE_GRACE: Duration = Duration::from_secs(3);

/// One account's limits, over all of its sweeps and workers.
#[derive(Debug, Default)]
pub struct AccountLimits {
    shared: Scope,
    /// By name: the sweeps that are running, or still have calls in flight.
    sweeps: BTreeMap<String, (Scope, TokenRule)>,
    slots: AdaptiveConcurrency,
    /// The calls in flight of each worker that has any.
    workers: BTreeMap<String, usize>,
    /// The most of those, for a worker that sets no limit.
    worker_slots: usize,
    models: BTreeMap<String, ModelState>,
    /// The latest rates that any reply stated, and since when. They stand in for a model's own.
    advertised: Option<(Limits, Instant)>,
}

#[derive(Debug, Default)]
struct ModelState {
    advertised: Option<Limits>,
    estimator: TokenEstimator,
    paused_until: Option<Instant>,
}

/// Whose slots a call takes.
#[derive(Debug, Clone, Copy)]
pub struct Slot<'a> {
    pub sweep: &'a str,
    pub worker: &'a str,
    /// The model's id.
    pub model: &'a str,
}

/// A limit that has been reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bottleneck {
    AccountRate,
    /// With the most calls in flight.
    AccountSlots(usize),
    SweepRate,
    SweepSlots,
}

impl AccountLimits {
    /// Takes the limits that the running sweeps declare for this account.
    pub fn declare<'a>(&mut self, account: &str, payers: impl Iterator<Item = &'a Payer>) {
        let running: Vec<_> =
            payers.filter_map(|it| Some((&it.name, declared(it, account)?))).collect();
        self.sweeps.retain(|name, (scope, _)| {
            scope.in_flight() > 0 || running.iter().any(|it| it.0 == name)
        });
        for (name, (declared, rule)) in &running {
            let own = self.sweeps.entry((*name).clone()).or_default();
            own.0.declare(declared.clone());
            own.1 = *rule;
        }
        let all = running.iter().map(|(_, (declared, _))| declared);
        let slots = all.clone().map(|it| it.account.concurrency.map(|calls| calls.get() as usize));
        self.slots.declare(slots.clone());
        self.worker_slots =
            slots.map(|it| it.unwrap_or(DEFAULT_CONCURRENCY as usize)).max().unwrap_or(0);
        self.shared.declare(all.cloned().reduce(Declared::highest).unwrap_or_default());
    }

    /// The most calls in flight that a sweep has declared.
    pub fn concurrency_of(&self, sweep: &str) -> Option<u32> {
        self.sweeps.get(sweep)?.0.declared.account.concurrency.map(Into::into)
    }

    /// The most calls in flight, as declared or learned.
    pub fn cap(&self) -> usize {
        self.slots.cap()
    }

    pub fn in_flight(&self) -> usize {
        self.slots.in_flight
    }

    pub fn is_full(&self) -> bool {
        self.slots.in_flight >= self.cap()
    }

    /// Whether a call may start, given a free slot of the account. `worker_slots` is its worker's own limit.
    pub fn allows(&self, slot: Slot<'_>, worker_slots: Option<usize>, now: Instant) -> bool {
        let Slot { sweep, worker, model } = slot;
        let allows = |scope: &Scope| scope.has_slot(model) && scope.is_due(model, now);
        let paused_until = || self.models.get(model)?.paused_until;
        self.workers
            .get(worker)
            .is_none_or(|calls| *calls < worker_slots.unwrap_or(self.worker_slots))
            && allows(&self.shared)
            && self.sweeps.get(sweep).is_none_or(|(own, _)| allows(own))
            && paused_until().is_none_or(|until| until <= now)
    }

    /// The limit that holds back a sweep's calls to a model, if one does.
    pub fn bottleneck(&self, sweep: &str, model: &str, now: Instant) -> Option<Bottleneck> {
        let own = self.sweeps.get(sweep).map(|(own, _)| own);
        let reached = [
            (Bottleneck::AccountRate, self.shared.is_paced(model, now)),
            (Bottleneck::AccountSlots(self.cap()), self.is_full()),
            (Bottleneck::SweepRate, own.is_some_and(|own| own.is_paced(model, now))),
            (Bottleneck::SweepSlots, own.is_some_and(|own| !own.has_slot(model))),
        ];
        reached.into_iter().find_map(|(limit, is_reached)| is_reached.then_some(limit))
    }

    /// Notes a granted call, and gives what it has to pay the limiter. `warm` says that its prefix
    /// should be in the provider's cache.
    pub fn charge(
        &mut self,
        account: &str,
        sweep: &str,
        request: &CallRequest,
        warm: bool,
        now: Instant,
    ) -> Vec<Charge> {
        let (id, own) = (&request.model.id, self.sweeps.get_mut(sweep));
        let model = self.models.entry(id.clone()).or_default();
        let rule = own.as_ref().map(|(_, rule)| *rule).unwrap_or_default();
        let tokens = model.estimator.tokens(rule, request, warm);
        // The provider does not enforce a sweep's own limits, so they need no exact pacing.
        if let Some((own, _)) = own {
            own.charge(account, id, tokens, Limits::default(), now);
        }
        let stated = model.advertised.or(self.advertised.map(|(limits, _)| limits));
        self.shared.charge(account, id, tokens, stated.unwrap_or_default(), now)
    }

    pub fn acquire(&mut self, Slot { sweep, worker, model }: Slot<'_>) {
        self.slots.in_flight += 1;
        self.shared.acquire(model);
        self.sweeps.entry(sweep.to_owned()).or_default().0.acquire(model);
        *self.workers.entry(worker.to_owned()).or_default() += 1;
    }

    pub fn release(&mut self, Slot { sweep, worker, model }: Slot<'_>) {
        self.slots.in_flight -= 1;
        self.shared.release(model);
        self.sweeps.get_mut(sweep).into_iter().for_each(|(own, _)| own.release(model));
        self.workers.get_mut(worker).into_iter().for_each(|calls| *calls -= 1);
        self.workers.retain(|_, calls| *calls > 0);
    }

    /// Learns from a call's outcome, before its slot is released.
    pub fn learn(&mut self, id: &str, prompt_bytes: u32, receipt: &Receipt, now: Instant) {
        let model = self.models.entry(id.to_owned()).or_default();
        let stated = Some(receipt.advertised).filter(|limits| *limits != Limits::default());
        if let Some(limits) = stated.filter(|_| stated != model.advertised) {
            model.advertised = stated;
            self.shared.forget_buckets(id);
            self.advertised = Some((limits, now));
        }
        if let Outcome::Served { usage, .. } = receipt.outcome {
            self.slots.served();
            if let Some(usage) = usage {
                model.estimator.learn(prompt_bytes, usage);
            }
        }
        let Some(wait) = receipt.outcome.throttled() else { return };
        if self.advertised.is_none_or(|(_, since)| now >= since + RATE_GRACE) {
            self.slots.throttled();
        }
        if wait >= MIN_PAUSE {
            model.paused_until = Some(now + MAX_PAUSE.min(wait)).max(model.paused_until);
        }
    }
}

/// A payer's limits at an account, if it uses that. Of several tables for one account, the strictest holds.
fn declared(payer: &Payer, account: &str) -> Option<(Declared, TokenRule)> {
    let tables = payer.providers.iter().filter(|(_, provider)| provider.account() == account);
    let rule = tables.clone().map(|(_, provider)| provider.token_rule).min()?;
    let mut declared = Declared::default();
    for (name, provider) in tables {
        declared.account = declared.account.lowest(provider.limits);
        let models = payer.models.iter().filter(|model| model.name.provider == *name);
        for model in models.flat_map(Model::names) {
            let own = provider.model_limits.get(&model.id).copied().unwrap_or_default();
            let limits = declared.models.entry(model.id).or_default();
            *limits = limits.lowest(own);
        }
    }
    Some((declared, rule))
}
