//! Statistics, as plain functions of numbers. `docs/statistics.md` gives the reason for each.

mod agreement;
mod interval;
mod significance;
#[cfg(test)]
mod tests;

pub(crate) use agreement::Votes;
pub(crate) use interval::{Method, of_difference, of_score, of_sum};
pub(crate) use significance::{holm, mcnemar, permutation};

/// Of the bootstrap and of the permutation test.
pub(crate) const RESAMPLES: usize = 10_000;
/// Of both, too. A report is the same every time that it is made.
pub(crate) const SEED: u64 = 0;
/// The chance of a false alarm that every interval and test allows.
pub(crate) const ALPHA: f64 = 0.05;

/// One question's score, or the difference between two of its scores.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Observation {
    pub(crate) value: f64,
    /// Only its ratio to the others matters.
    pub(crate) weight: f64,
    /// Questions about one history rise and fall together.
    pub(crate) history: usize,
    /// The bootstrap keeps the size of each.
    pub(crate) stratum: usize,
}

pub(crate) fn mean<'a>(observations: impl IntoIterator<Item = &'a Observation>) -> f64 {
    let add = |(sum, weight), o: &Observation| (sum + o.weight * o.value, weight + o.weight);
    let (sum, weight) = observations.into_iter().fold((0.0, 0.0), add);
    sum / weight
}

/// The sample standard deviation, of two values or more.
pub(crate) fn deviation(values: &[f64]) -> f64 {
    statrs::statistics::Statistics::std_dev(values)
}
