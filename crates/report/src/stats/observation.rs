//! What the intervals and the tests share.

/// Resamples for the bootstrap and the permutation test.
pub(crate) const RESAMPLES: usize = 10_000;
pub(crate) const SEED: u64 = 0;
/// The significance level of every interval and test.
pub(crate) const ALPHA: f64 = 0.05;

/// One question's score, or the difference between two of its scores.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Observation {
    pub(crate) value: f64,
    /// Relative to the other observations' weights.
    pub(crate) weight: f64,
    /// The cluster: scores on one history are correlated.
    pub(crate) history: usize,
    /// The bootstrap resamples within each stratum.
    pub(crate) stratum: usize,
}

pub(crate) fn mean<'a>(observations: impl IntoIterator<Item = &'a Observation>) -> f64 {
    let add = |(sum, weight), o: &Observation| (sum + o.weight * o.value, weight + o.weight);
    let (sum, weight) = observations.into_iter().fold((0.0, 0.0), add);
    sum / weight
}
