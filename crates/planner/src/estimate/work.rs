//! An amount of work for providers, and the time that their limits make it take. No I/O.

use std::collections::BTreeMap;
use std::ops::Add;

use memsweep_domain::model::{DEFAULT_CONCURRENCY, Limits};
use memsweep_domain::money::Usd;
use memsweep_proto::v1::Bottleneck;

use crate::graph::Lane;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Work {
    pub(super) calls: f64,
    pub(super) input_tokens: f64,
    pub(super) output_tokens: f64,
    pub(super) usd: Usd,
    pub(super) usd_high: Usd,
    /// What the answers and verdicts among them cost as ordinary calls, in flex and in batches.
    pub(super) usd_by_tier: [Usd; 3],
    pub(super) unpriced_calls: f64,
    /// A system may make calls of its own on top.
    pub(super) is_unmetered: bool,
    /// The tokens that count against limits, by the provider's rule.
    pub(super) counted_input: f64,
    pub(super) counted_output: f64,
    /// The calls whose time at the provider is known, and that time.
    pub(super) timed_calls: f64,
    pub(super) seconds: f64,
    /// The longest chain of calls that cannot overlap, in seconds.
    pub(super) longest_chain: f64,
    /// The limits that earlier replies stated.
    pub(super) advertised: Limits,
}

impl Work {
    pub(super) fn if_priced(self, usd: Usd) -> Option<f64> {
        (self.unpriced_calls == 0.0 && !self.is_unmetered).then(|| usd.dollars())
    }

    /// Each limit in words, with the seconds that it dictates.
    fn under(self, limits: Limits) -> impl Iterator<Item = (String, f64)> {
        let rates = limits.rates(self.calls, self.counted_input, self.counted_output);
        let rates = rates.into_iter().filter_map(|(unit, limit, amount)| {
            Some((format!("{} {unit} a minute", limit?), 60.0 * amount / limit?.get() as f64))
        });
        let in_flight = limits.concurrency.filter(|_| self.timed_calls > 0.0).map(|slots| {
            let busy = self.calls * self.seconds / self.timed_calls;
            (format!("{slots} calls in flight"), busy / f64::from(slots.get()))
        });
        rates.chain(in_flight)
    }
}

impl Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            input_tokens: self.input_tokens + other.input_tokens,
            output_tokens: self.output_tokens + other.output_tokens,
            usd: self.usd + other.usd,
            usd_high: self.usd_high + other.usd_high,
            usd_by_tier: [0, 1, 2].map(|at| self.usd_by_tier[at] + other.usd_by_tier[at]),
            unpriced_calls: self.unpriced_calls + other.unpriced_calls,
            is_unmetered: self.is_unmetered || other.is_unmetered,
            counted_input: self.counted_input + other.counted_input,
            counted_output: self.counted_output + other.counted_output,
            timed_calls: self.timed_calls + other.timed_calls,
            seconds: self.seconds + other.seconds,
            longest_chain: self.longest_chain.max(other.longest_chain),
            advertised: self.advertised.lowest(other.advertised),
        }
    }
}

/// The limit that makes some work at one account take longest. Work that calls nothing takes no time.
pub(super) fn bound(work: &[(&Lane, Work)], workers: usize) -> Bottleneck {
    let (mut by_model, mut all) = (BTreeMap::<_, Work>::new(), Work::default());
    for (lane, work) in work.iter().filter(|(_, work)| work.calls > 0.0) {
        let of_model = by_model.entry(lane.model.as_ref()).or_default();
        (*of_model, all) = (*of_model + *work, all + *work);
    }
    let first = work.first().and_then(|(lane, _)| lane.provider.as_ref().zip(lane.model.as_ref()));
    let Some((provider, model)) = first.filter(|_| all.calls > 0.0) else {
        return Bottleneck { seconds: Some(0.0), ..Bottleneck::default() };
    };
    if work.iter().any(|(lane, work)| lane.is_batched && work.calls > 0.0) {
        let limit = Some("batches, each of which may take a day".into());
        return Bottleneck { provider: model.provider.clone(), limit, seconds: None };
    }
    let of_workers =
        DEFAULT_CONCURRENCY.saturating_mul(workers.try_into().unwrap_or(u32::MAX).max(1));
    let concurrency = provider.limits.concurrency.or(of_workers.try_into().ok());
    let mut candidates: Vec<_> = all.under(Limits { concurrency, ..provider.limits }).collect();
    if all.longest_chain > 0.0 {
        candidates.push(("the longest history, written in order".into(), all.longest_chain));
    }
    // As in a run, models that state the same limit are taken to share it.
    for stated in by_model.values().map(|work| work.advertised) {
        let alike = by_model.values().filter(|work| work.advertised == stated);
        let alike = alike.fold(Work::default(), |sum, work| sum + *work).under(stated);
        candidates.extend(alike.map(|(limit, time)| (format!("{limit}, as it has stated"), time)));
    }
    for (model, work) in by_model.iter().filter_map(|(model, work)| Some(((*model)?, work))) {
        let own = work.under(provider.model_limits.get(&model.id).copied().unwrap_or_default());
        candidates.extend(own.map(|(limit, time)| (format!("{limit} for {}", model.id), time)));
    }
    let (limit, seconds) = candidates.into_iter().rev().max_by(|a, b| a.1.total_cmp(&b.1)).unzip();
    Bottleneck { provider: model.provider.clone(), limit, seconds }
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a count, rounded")]
pub(super) fn round_count(count: f64) -> u64 {
    count.round() as u64
}
