//! How many calls a provider will take at once, which no header reveals.
//!
//! The cap grows by one after a run of served calls that filled it, and each such run is half as
//! long as the last. A refusal drops the cap below what was in flight, and makes the next run long.
//!
//! Against a hidden limit of 10: the cap starts at 16, six refusals bring it to 10, and from then
//! on one call in fifty tries for 11 and is refused.

const FIRST_CAP: usize = 16;
/// The calls to be served after a refusal before trying for more. Its inverse is the share of
/// calls that are refused in the long run.
const CAUTION: usize = 50;

#[derive(Debug, Default)]
pub(crate) struct AdaptiveConcurrency {
    pub(crate) in_flight: usize,
    /// `None` until the provider has been tried.
    learned: Option<usize>,
    run: usize,
    run_needed: usize,
}

impl AdaptiveConcurrency {
    /// A declared limit is trusted until a refusal, and is never exceeded.
    pub(crate) fn cap(&self, declared: Option<usize>) -> usize {
        match (self.learned, declared) {
            (Some(learned), Some(declared)) => learned.min(declared),
            (learned, declared) => learned.or(declared).unwrap_or(FIRST_CAP),
        }
    }

    /// Call this while the served call still counts as in flight.
    pub(crate) fn served(&mut self, declared: Option<usize>) {
        let cap = self.cap(declared);
        if self.in_flight >= cap && Some(cap) != declared {
            self.run += 1;
            if self.run >= self.run_needed {
                (self.learned, self.run, self.run_needed) = (Some(cap + 1), 0, self.run_needed / 2);
            }
        }
    }

    /// Call this while the refused call still counts as in flight.
    pub(crate) fn refused(&mut self, declared: Option<usize>) {
        let cap = self.cap(declared).min(self.in_flight.saturating_sub(1)).max(1);
        (self.learned, self.run, self.run_needed) = (Some(cap), 0, CAUTION);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Keeps every slot filled against a hidden limit. Gives the refusals and the last cap.
    fn press(hidden: usize, declared: Option<usize>, calls: usize) -> (usize, usize) {
        let (mut slots, mut refusals) = (AdaptiveConcurrency::default(), 0);
        for _ in 0..calls {
            slots.in_flight = slots.cap(declared);
            while slots.in_flight > hidden {
                slots.refused(declared);
                (slots.in_flight, refusals) = (slots.in_flight - 1, refusals + 1);
            }
            slots.served(declared);
        }
        (refusals, slots.cap(declared))
    }

    #[test]
    fn finds_a_hidden_limit_with_few_refusals() {
        for hidden in [1, 4, 10, 16, 100, 500] {
            let (refusals, cap) = press(hidden, None, 1010);
            assert!(refusals <= 35, "{refusals} refusals at {hidden}");
            assert!((hidden..=hidden + 1).contains(&cap), "{cap} at {hidden}");
        }
    }

    #[test]
    fn never_tries_for_more_than_was_declared() {
        assert_eq!(press(100, Some(3), 1000), (0, 3));
    }
}
