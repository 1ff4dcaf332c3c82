//! One set of declared limits and its use: a sweep's own, or those that all sweeps share. No I/O.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::time::{Duration, Instant};

use itertools::izip;
use memsweep_domain::call::Charge;
use memsweep_domain::model::Limits;

/// How long before its turn under a rate limit a call is granted. It is less than the limiter's
/// burst, so calls wait in admission's queue, where their order is fair, and not in the limiter.
const GRANT_LEAD: Duration = Duration::from_millis(400);
/// A minute and a hundredth, for the difference between our clock and the provider's.
const MINUTE_SECONDS: f64 = 60.6;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Declared {
    pub(super) account: Limits,
    /// For each model that is called, by its id.
    pub(super) models: BTreeMap<String, Limits>,
}

impl Declared {
    /// The higher of each pair of limits. A model that only one calls keeps that one's.
    pub(super) fn highest(mut self, other: Self) -> Self {
        for (id, limits) in other.models {
            self.models.entry(id).and_modify(|it| *it = it.highest(limits)).or_insert(limits);
        }
        Self { account: self.account.highest(other.account), ..self }
    }

    fn of_model(&self, id: &str) -> Limits {
        self.models.get(id).copied().unwrap_or_default()
    }
}

#[derive(Debug, Default)]
pub(super) struct Scope {
    pub(super) declared: Declared,
    /// By model.
    in_flight: BTreeMap<String, usize>,
    /// For each model, the buckets that its latest call was charged to.
    buckets: BTreeMap<String, Vec<String>>,
    /// For each bucket, the theoretical arrival time of GCRA: when its next call is due.
    arrival_times: BTreeMap<String, Instant>,
}

impl Scope {
    pub(super) fn declare(&mut self, declared: Declared) {
        if std::mem::replace(&mut self.declared, declared) != self.declared {
            self.buckets.clear();
        }
    }

    /// Lets a model's next call go at once, since its limits have changed.
    pub(super) fn forget_buckets(&mut self, id: &str) {
        self.buckets.remove(id);
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight.values().sum()
    }

    pub(super) fn has_slot(&self, id: &str) -> bool {
        let is_below =
            |calls, limit: Option<NonZeroU32>| limit.is_none_or(|it| calls < it.get() as usize);
        let of_model = self.in_flight.get(id).copied().unwrap_or(0);
        is_below(self.in_flight(), self.declared.account.concurrency)
            && is_below(of_model, self.declared.of_model(id).concurrency)
    }

    pub(super) fn is_due(&self, id: &str, now: Instant) -> bool {
        self.next_turn(id).is_none_or(|turn| turn <= now + GRANT_LEAD)
    }

    /// Whether a model's calls are being held to a rate.
    pub(super) fn is_paced(&self, id: &str, now: Instant) -> bool {
        self.next_turn(id).is_some_and(|turn| turn > now + GRANT_LEAD / 2)
    }

    /// Charges a call of this many input and output tokens its share of each rate. `stated` has the
    /// limits that the provider's replies give.
    pub(super) fn charge(
        &mut self,
        account: &str,
        id: &str,
        (input, output): (f64, f64),
        stated: Limits,
        now: Instant,
    ) -> Vec<Charge> {
        let [of_account, of_model, stated] =
            [self.declared.account, self.declared.of_model(id), stated]
                .map(|limits| limits.rates(1.0, input, output));
        let mut charges = Vec::new();
        for ((unit, of_account, amount), (_, of_model, _), (_, stated, _)) in
            izip!(of_account, of_model, stated).filter(|(rate, ..)| rate.2 > 0.0)
        {
            let charge = |group: &str, limit: NonZeroU64| Charge {
                // With the limit in its name, a raised limit does not inherit the old one's debt.
                bucket: format!("{account} {group} {limit} {unit}"),
                time: Duration::from_secs_f64(amount * MINUTE_SECONDS / limit.get() as f64),
            };
            let is_lower =
                |stated: &_| of_account.iter().chain(&of_model).all(|limit| stated < limit);
            charges.extend(of_account.map(|limit| charge("all", limit)));
            charges.extend(of_model.map(|limit| charge(id, limit)));
            // Headers do not say whom a limit covers, so models that state the same one share it.
            charges.extend(stated.filter(is_lower).map(|limit| charge("stated", limit)));
        }
        self.arrival_times.retain(|_, turn| *turn > now);
        for Charge { bucket, time } in &charges {
            *self.arrival_times.entry(bucket.clone()).or_insert(now) += *time;
        }
        self.buckets.insert(id.to_owned(), charges.iter().map(|it| it.bucket.clone()).collect());
        charges
    }

    pub(super) fn acquire(&mut self, id: &str) {
        *self.in_flight.entry(id.to_owned()).or_default() += 1;
    }

    pub(super) fn release(&mut self, id: &str) {
        self.in_flight.get_mut(id).into_iter().for_each(|calls| *calls -= 1);
    }

    fn next_turn(&self, id: &str) -> Option<Instant> {
        self.buckets.get(id)?.iter().filter_map(|it| self.arrival_times.get(it)).max().copied()
    }
}
