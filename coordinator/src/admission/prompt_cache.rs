//! Sends one call first, to fill the provider's prompt cache for the rest. No I/O.
//!
//! A provider has a prefix in its cache only once a call with it has been served. Fifteen questions
//! on one history, sent together, would each pay for all of it; so one goes first and the rest wait.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use memsweep_domain::Key;
use memsweep_domain::call::{CallRequest, Outcome};
use memsweep_domain::model::ModelName;

/// The shortest time for which any provider caches a prefix after its last use.
const LIFETIME: Duration = Duration::from_mins(3);
/// Warm calls in a row that read nothing from a cache, before a model is taken to have none.
const MAX_MISSES: u32 = 32;

#[derive(Debug, Default)]
pub(super) struct PromptCache {
    /// When each was last served.
    warm: HashMap<Key, Instant>,
    /// The open calls that have a prefix, by number, and whether it was warm when they began.
    open: HashMap<u64, (Key, bool)>,
    /// The prefixes whose first call is open.
    leaders: HashMap<Key, u64>,
    misses: HashMap<ModelName, u32>,
}

impl PromptCache {
    pub(super) fn is_warm(&self, request: &CallRequest, now: Instant) -> bool {
        let served = request.prefix.and_then(|prefix| self.warm.get(&prefix));
        served.is_some_and(|served| now < *served + LIFETIME)
    }

    pub(super) fn must_wait(&self, request: &CallRequest) -> bool {
        request.prefix.is_some_and(|prefix| self.leaders.contains_key(&prefix))
            && self.misses.get(&request.model).is_none_or(|misses| *misses < MAX_MISSES)
    }

    pub(super) fn opened(&mut self, call: u64, request: &CallRequest, now: Instant) {
        let Some(prefix) = request.prefix else { return };
        let warm = self.is_warm(request, now);
        self.open.insert(call, (prefix, warm));
        if !warm {
            self.warm.retain(|_, served| now < *served + LIFETIME);
            self.leaders.entry(prefix).or_insert(call);
        }
    }

    pub(super) fn learn(&mut self, call: u64, model: &ModelName, outcome: &Outcome, now: Instant) {
        let Some(&(prefix, was_warm)) = self.open.get(&call) else { return };
        if let Outcome::Served { usage, .. } = outcome {
            self.warm.insert(prefix, now);
            let misses = self.misses.entry(model.clone()).or_default();
            let hit = usage.is_some_and(|usage| usage.cached_tokens > 0);
            *misses = if hit { 0 } else { misses.saturating_add(was_warm.into()) };
        }
    }

    pub(super) fn closed(&mut self, call: u64) {
        if let Some((prefix, _)) = self.open.remove(&call)
            && self.leaders.get(&prefix) == Some(&call)
        {
            self.leaders.remove(&prefix);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVED: Outcome =
        Outcome::Served { usage: None, served_by: None, host: None, reply: None };

    fn request(prefix: u8) -> CallRequest {
        let request = CallRequest::new(Key([0; 32]), "p/m".parse().unwrap(), 0, 0);
        CallRequest { prefix: Some(Key([prefix; 32])), ..request }
    }

    /// Whether a sibling has to wait for this call.
    fn leads(cache: &mut PromptCache, prefix: u8, outcome: &Outcome, now: Instant) -> bool {
        cache.opened(1, &request(prefix), now);
        let leads = cache.must_wait(&request(prefix));
        assert!(!cache.must_wait(&request(prefix + 1)));
        cache.learn(1, &request(prefix).model, outcome, now);
        cache.closed(1);
        leads
    }

    #[test]
    fn siblings_wait_until_one_has_been_served_lately() {
        let (mut cache, now) = (PromptCache::default(), Instant::now());
        let refused = crate::admission::tests::throttled(Duration::ZERO);
        assert!(leads(&mut cache, 1, &refused, now));
        assert!(leads(&mut cache, 1, &SERVED, now));
        assert!(!leads(&mut cache, 1, &SERVED, now));
        assert!(leads(&mut cache, 1, &SERVED, now + LIFETIME));
    }

    #[test]
    fn nobody_waits_for_a_model_that_has_no_cache() {
        let (mut cache, now) = (PromptCache::default(), Instant::now());
        (0..=MAX_MISSES).for_each(|_| _ = leads(&mut cache, 1, &SERVED, now));
        assert!(!leads(&mut cache, 5, &SERVED, now));
    }
}
