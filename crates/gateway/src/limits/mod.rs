//! The arithmetic of one provider account's limits, declared and learned. No I/O.
//!
//! A 429 ends up in [`AccountLimits::learn`]: it lowers the account's `concurrency`, and a long
//! `Retry-After` pauses the model. `token_estimator` sizes calls for limits on tokens.

mod concurrency;
mod token_estimator;

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use itertools::izip;
use memsweep_domain::call::{CallRequest, Charge, Outcome, Receipt};
use memsweep_domain::model::{Limits, Provider, TokenRule};

use self::concurrency::AdaptiveConcurrency;
use self::token_estimator::TokenEstimator;

/// A shorter `Retry-After` delays only the call that got it.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_mins(15);
/// A 429 this soon after a rate was learned is put down to calls sent before, and lowers nothing.
const RATE_GRACE: Duration = Duration::from_secs(3);
/// How long before its turn under a rate limit a call is granted; the limiter then gives the exact
/// moment. A granted call is charged as lost if its worker dies, so few should be waiting.
const GRANT_LEAD: Duration = Duration::from_secs(1);
/// The lead of ordinary calls while a job with priority runs. It is less than the limiter's burst,
/// which leaves room for that job's calls to start at once.
const SHORT_GRANT_LEAD: Duration = Duration::from_millis(300);
/// How long after its last call a job with priority is taken to be running.
const PRIORITY_TIMEOUT: Duration = Duration::from_secs(30);
/// The most calls in a row that may have priority.
const MAX_PRIORITY_CALLS: u32 = 16;
/// A minute and a hundredth, for the difference between our clock and the provider's.
const MINUTE_SECONDS: f64 = 60.6;

/// One account's limits, which all of its sweeps and workers share.
#[derive(Debug, Default)]
pub struct AccountLimits {
    declared: Limits,
    rule: TokenRule,
    slots: AdaptiveConcurrency,
    models: BTreeMap<String, ModelState>,
    /// For each bucket, the theoretical arrival time of GCRA: when its next call is due.
    arrival_times: BTreeMap<String, Instant>,
    /// The latest rates that any reply stated, and since when. They stand in for a model's own.
    advertised: Option<(Limits, Instant)>,
    last_priority_call: Option<Instant>,
}

#[derive(Debug, Default)]
struct ModelState {
    declared: Limits,
    advertised: Option<Limits>,
    in_flight: usize,
    /// The buckets that its latest call was charged to. Forgotten when its limits change.
    buckets: Vec<String>,
    /// Calls with priority, less ordinary ones. It is counted by model, or calls to an unlimited
    /// model would earn priority at a limited one.
    priority_calls: u32,
    estimator: TokenEstimator,
    paused_until: Option<Instant>,
}

impl AccountLimits {
    /// Takes the lowest of the limits that the running sweeps declare.
    pub fn declare(&mut self, providers: &[&Provider]) {
        let of_account = providers.iter().map(|p| p.limits).fold(Limits::default(), Limits::lowest);
        for id in providers.iter().flat_map(|provider| provider.model_limits.keys()) {
            self.model(id);
        }
        for (id, model) in &mut self.models {
            let own =
                providers.iter().filter_map(|provider| provider.model_limits.get(id).copied());
            let own = own.fold(Limits::default(), Limits::lowest);
            if (self.declared, model.declared) != (of_account, own) {
                model.buckets.clear();
            }
            model.declared = own;
        }
        self.declared = of_account;
        // The strictest rule is the least.
        self.rule = providers.iter().map(|provider| provider.token_rule).min().unwrap_or_default();
    }

    pub fn declared_concurrency(&self) -> Option<usize> {
        self.declared.concurrency.map(|calls| calls.get() as usize)
    }

    /// The most calls in flight, as declared or learned.
    pub fn cap(&self) -> usize {
        self.slots.cap(self.declared_concurrency())
    }

    pub fn is_full(&self) -> bool {
        self.slots.in_flight >= self.cap()
    }

    /// Whether a call that asks for priority gets it. Ordinary calls still get every other turn.
    pub fn try_prioritize(&mut self, id: &str, now: Instant) -> bool {
        self.last_priority_call = Some(now);
        let priority_calls = &mut self.model(id).priority_calls;
        let allowed = *priority_calls < MAX_PRIORITY_CALLS;
        *priority_calls += u32::from(allowed);
        allowed
    }

    pub fn count_ordinary_call(&mut self, id: &str) {
        let priority_calls = &mut self.model(id).priority_calls;
        *priority_calls = priority_calls.saturating_sub(1);
    }

    fn lead(&self, has_priority: bool, now: Instant) -> Duration {
        let has_priority_job =
            self.last_priority_call.is_some_and(|heard| now < heard + PRIORITY_TIMEOUT);
        if has_priority_job && !has_priority { SHORT_GRANT_LEAD } else { GRANT_LEAD }
    }

    pub fn allows(&self, id: &str, has_priority: bool, now: Instant) -> bool {
        let Some(model) = self.models.get(id) else { return true };
        let cap = model.declared.concurrency.map_or(usize::MAX, |calls| calls.get() as usize);
        let mut turns = model.buckets.iter().filter_map(|bucket| self.arrival_times.get(bucket));
        model.in_flight < cap
            && model.paused_until.is_none_or(|until| until <= now)
            && turns.all(|turn| *turn <= now + self.lead(has_priority, now))
    }

    /// Whether calls are being held to a rate.
    pub fn is_paced(&self, now: Instant) -> bool {
        let buckets = self.models.values().flat_map(|model| &model.buckets);
        buckets
            .filter_map(|bucket| self.arrival_times.get(bucket))
            .any(|turn| *turn > now + self.lead(false, now) / 2)
    }

    pub fn in_flight(&self) -> usize {
        self.slots.in_flight
    }

    /// Notes a granted call, and gives what it has to pay the limiter. `warm` says that its prefix
    /// should be in the provider's cache.
    pub fn charge(
        &mut self,
        account: &str,
        request: &CallRequest,
        warm: bool,
        now: Instant,
    ) -> Vec<Charge> {
        let charges = self.charges(account, request, warm);
        self.arrival_times.retain(|_, turn| *turn > now);
        for Charge { bucket, time } in &charges {
            *self.arrival_times.entry(bucket.clone()).or_insert(now) += *time;
        }
        self.model(&request.model.id).buckets = charges.iter().map(|c| c.bucket.clone()).collect();
        charges
    }

    /// A call's share of each rate limit.
    fn charges(&mut self, account: &str, request: &CallRequest, warm: bool) -> Vec<Charge> {
        let (declared, rule) = (self.declared, self.rule);
        let latest = self.advertised.map(|(limits, _)| limits);
        let model = self.model(&request.model.id);
        let (input, output) = model.estimator.tokens(rule, request, warm);
        let advertised = model.advertised.or(latest).unwrap_or_default();

        let [of_account, of_model, stated] =
            [declared, model.declared, advertised].map(|limits| limits.rates(1.0, input, output));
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
            charges.extend(of_model.map(|limit| charge(&request.model.id, limit)));
            // Headers do not say whom a limit covers, so models that state the same one share it.
            charges.extend(stated.filter(is_lower).map(|limit| charge("stated", limit)));
        }
        charges
    }

    pub fn acquire(&mut self, id: &str) {
        self.slots.in_flight += 1;
        self.model(id).in_flight += 1;
    }

    pub fn release(&mut self, id: &str) {
        self.slots.in_flight -= 1;
        self.model(id).in_flight -= 1;
    }

    /// Learns from a call's outcome, before its slot is released.
    pub fn learn(&mut self, id: &str, prompt_bytes: u32, receipt: &Receipt, now: Instant) {
        let stated = Some(receipt.advertised).filter(|limits| *limits != Limits::default());
        if let Some(limits) = stated.filter(|_| stated != self.model(id).advertised) {
            self.model(id).advertised = stated;
            self.model(id).buckets.clear();
            self.advertised = Some((limits, now));
        }
        let in_grace = self.advertised.is_some_and(|(_, since)| now < since + RATE_GRACE);
        if let Outcome::Served { usage, .. } = receipt.outcome {
            self.slots.served(self.declared_concurrency());
            if let Some(usage) = usage {
                self.model(id).estimator.learn(prompt_bytes, usage);
            }
        }
        let Some(wait) = receipt.outcome.throttled() else { return };
        if !in_grace {
            self.slots.throttled(self.declared_concurrency());
        }
        if wait >= MIN_PAUSE {
            let paused_until = &mut self.model(id).paused_until;
            *paused_until = Some(now + MAX_PAUSE.min(wait)).max(*paused_until);
        }
    }

    fn model(&mut self, id: &str) -> &mut ModelState {
        self.models.entry(id.to_owned()).or_default()
    }
}

#[cfg(test)]
mod tests {
    use memsweep_domain::call::{Bill, CallError, ErrorClass};
    use memsweep_domain::money::Usage;
    use memsweep_domain::{Failure, Key, Reason};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn rates(rpm: u64, tpm: u64) -> Limits {
        Limits { rpm: NonZeroU64::new(rpm), tpm: NonZeroU64::new(tpm), ..Limits::default() }
    }

    fn provider(limits: Limits) -> Provider {
        let (origin, attempts) = ("http://127.0.0.1".parse().unwrap(), std::num::NonZeroU32::MIN);
        Provider {
            origin,
            api_key_env: None,
            limits,
            model_limits: [].into(),
            served_as: [].into(),
            model_options: [].into(),
            token_rule: TokenRule::default(),
            unpriced: false,
            timeout: SECOND,
            index_timeout: SECOND,
            outage_timeout: None,
            attempts,
        }
    }

    fn receipt(advertised: Limits, outcome: Outcome) -> Receipt {
        Receipt { duration: SECOND, waited: SECOND, advertised, outcome }
    }

    fn served(input_tokens: u32) -> Outcome {
        let usage = Some(Usage { input_tokens, ..Usage::default() });
        Outcome::Served { usage, served_by: None, host: None, reply: None }
    }

    fn request(model: &str) -> CallRequest {
        CallRequest::new(Key([0; 32]), format!("p/{model}").parse().unwrap(), 400, 100)
    }

    /// In milliseconds.
    fn charges(account: &mut AccountLimits, model: &str) -> Vec<String> {
        let show =
            |charge: Charge| format!("{}: {:.0}", charge.bucket, charge.time.as_secs_f64() * 1e3);
        account.charges("a", &request(model), false).into_iter().map(show).collect()
    }

    #[test]
    fn the_lowest_declared_limit_wins_while_its_sweep_runs() {
        let (mut account, low, high) =
            (AccountLimits::default(), provider(rates(60, 0)), provider(rates(600, 6000)));
        account.declare(&[&low, &high]);
        assert_eq!(
            charges(&mut account, "m"),
            ["a all 60 requests: 1010", "a all 6000 tokens: 2020"]
        );
        account.declare(&[&high]);
        assert_eq!(charges(&mut account, "m")[0], "a all 600 requests: 101");
    }

    #[test]
    fn rates_and_token_sizes_are_learned_from_replies() {
        let mut account = AccountLimits::default();
        assert!(charges(&mut account, "m").is_empty());
        account.learn("m", 1000, &receipt(rates(0, 6000), served(500)), Instant::now());
        assert_eq!(charges(&mut account, "m"), ["a stated 6000 tokens: 3030"]);
        assert_eq!(charges(&mut account, "untried"), ["a stated 6000 tokens: 2020"]);
    }

    #[test]
    fn a_long_wait_pauses_every_call_to_the_model() {
        let (mut account, now) = (AccountLimits::default(), Instant::now());
        account.learn(
            "m",
            1,
            &receipt(
                rates(0, 0),
                Outcome::Failed(CallError {
                    class: ErrorClass::Throttled,
                    failure: Failure::new(Reason::Quota, ""),
                    bill: Bill::None,
                    wait: 5 * SECOND,
                }),
            ),
            now,
        );
        assert!(!account.allows("m", false, now + 4 * SECOND));
        assert!(account.allows("m", false, now + 5 * SECOND));
    }

    #[test]
    fn priority_calls_find_room_under_a_full_rate_and_starve_nobody() {
        let (mut account, now) = (AccountLimits::default(), Instant::now());
        account.declare(&[&provider(rates(600, 0))]);
        assert!(account.try_prioritize("m", now));
        let mut granted = 0;
        while account.allows("m", false, now) {
            account.charge("a", &request("m"), false, now);
            granted += 1;
        }
        assert_eq!(granted, 3, "of a burst of five");
        assert!(account.allows("m", true, now));

        assert_eq!((0..100).filter(|_| account.try_prioritize("m", now)).count(), 15);
        account.count_ordinary_call("unlimited");
        assert!(!account.try_prioritize("m", now));
        account.count_ordinary_call("m");
        assert!(account.try_prioritize("m", now) && !account.try_prioritize("m", now));
    }

    #[test]
    fn a_call_is_not_granted_long_before_its_turn() {
        let (mut account, now) = (AccountLimits::default(), Instant::now());
        account.declare(&[&provider(rates(6, 0))]);
        account.charge("a", &request("m"), false, now);
        assert!(!account.allows("m", false, now + 9 * SECOND));
        assert!(account.allows("m", false, now + 10 * SECOND));
        account.declare(&[&provider(rates(600, 0))]);
        assert!(account.allows("m", false, now), "a raised limit holds at once");
    }
}
