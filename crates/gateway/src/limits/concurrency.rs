//! Adaptive concurrency: how many calls a provider takes at once, which no header reveals.
//!
//! The cap grows by one after enough calls have succeeded at the cap, and each step needs half as
//! many as the last. A 429 drops the cap below what was in flight, and slows its growth again.
//!
//! Against a hidden limit of 10: the cap starts at 16, six 429s bring it to 10, and from then on
//! one call in fifty tries for 11 and is throttled.

const INITIAL_CAP: usize = 16;
/// Before the cap grows again. Its inverse is the share of calls throttled in the long run.
const SUCCESSES_AFTER_THROTTLE: usize = 50;

#[derive(Debug, Default)]
pub(crate) struct AdaptiveConcurrency {
    pub(crate) in_flight: usize,
    /// `None` until the provider has been tried.
    learned: Option<usize>,
    /// The highest limit that a running sweep declares. It is trusted until a refusal.
    trusted: Option<usize>,
    /// Set if every running sweep declares one.
    max: Option<usize>,
    successes: usize,
    successes_needed: usize,
}

impl AdaptiveConcurrency {
    /// Takes each running sweep's limit, if it has one.
    pub(crate) fn declare(&mut self, limits: impl Iterator<Item = Option<usize>> + Clone) {
        self.trusted = limits.clone().map(|limit| limit.unwrap_or(INITIAL_CAP)).max();
        self.max = limits.reduce(|a, b| Some(a?.max(b?))).flatten();
    }

    pub(crate) fn cap(&self) -> usize {
        self.learned.or(self.trusted).unwrap_or(INITIAL_CAP).min(self.max.unwrap_or(usize::MAX))
    }

    /// Call this while the served call still counts as in flight.
    pub(crate) fn served(&mut self) {
        let cap = self.cap();
        if self.in_flight >= cap && Some(cap) != self.max {
            self.successes += 1;
            if self.successes >= self.successes_needed {
                (self.learned, self.successes, self.successes_needed) =
                    (Some(cap + 1), 0, self.successes_needed / 2);
            }
        }
    }

    /// Call this while the refused call still counts as in flight.
    pub(crate) fn throttled(&mut self) {
        let cap = self.cap().min(self.in_flight.saturating_sub(1)).max(1);
        (self.learned, self.successes, self.successes_needed) =
            (Some(cap), 0, SUCCESSES_AFTER_THROTTLE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Keeps every slot filled against a hidden limit. Gives the refusals and the last cap.
    fn saturate(hidden: usize, declared: Option<usize>, calls: usize) -> (usize, usize) {
        let (mut slots, mut refusals) = (AdaptiveConcurrency::default(), 0);
        slots.declare([declared].into_iter());
        for _ in 0..calls {
            slots.in_flight = slots.cap();
            while slots.in_flight > hidden {
                slots.throttled();
                (slots.in_flight, refusals) = (slots.in_flight - 1, refusals + 1);
            }
            slots.served();
        }
        (refusals, slots.cap())
    }

    #[test]
    fn finds_a_hidden_limit_with_few_refusals() {
        for hidden in [1, 4, 10, 16, 100, 500] {
            let (refusals, cap) = saturate(hidden, None, 1010);
            assert!(refusals <= 35, "{refusals} refusals at {hidden}");
            assert!((hidden..=hidden + 1).contains(&cap), "{cap} at {hidden}");
        }
    }

    #[test]
    fn never_tries_for_more_than_was_declared() {
        assert_eq!(saturate(100, Some(3), 1000), (0, 3));
    }
}
