//! 95% intervals.

use std::collections::BTreeMap;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{ALPHA, Observation, RESAMPLES, SEED, mean};

/// The normal distribution's 97.5th percentile.
const Z: f64 = 1.959_963_984_540_054;
/// How often a drop of the detectable size is detected.
const POWER: f64 = 0.8;
/// Fewer questions than this, all going one way, could be a coin's work: 2 / 2⁶ is below 5%.
const MIN_FLIPS: f64 = 6.0;
/// A spread below this is rounding.
const NO_SPREAD: f64 = 1e-12;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Method {
    /// Student's t, with each history as one draw.
    ClusteredT,
    /// Percentiles of questions drawn again within their strata.
    Bootstrap,
    /// The questions taken as independent, where the histories show no spread to go by.
    Questions,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Interval {
    pub(crate) ends: [f64; 2],
    pub(crate) method: Method,
}

/// For scores from 0 to 1. There must be some.
pub(crate) fn of_score(scores: &[Observation], wanted: Method) -> Interval {
    let alone = || Interval { ends: wilson(mean(scores), scores.len()), method: Method::Questions };
    let Interval { ends, method } = by(wanted, scores).unwrap_or_else(alone);
    Interval { ends: ends.map(|end| end.clamp(0.0, 1.0)), method }
}

/// For differences from -1 to 1, of which there must be some. Gives the smallest detectable drop too.
pub(crate) fn of_difference(differences: &[Observation], wanted: Method) -> (Interval, f64) {
    let (centre, count) = (mean(differences), differences.len());
    let of_questions = Error::of(differences, |index, _| index);
    let alone = || {
        // All are alike, but so large a share of unasked questions could still be anything.
        let unseen = wilson(0.0, count)[1];
        let alike = [-1.0, 1.0].map(|extreme| centre + unseen * (extreme - centre));
        let ends = of_questions.map_or(alike, |error| error.around(centre));
        Interval { ends, method: Method::Questions }
    };
    let Interval { ends, method } = by(wanted, differences).unwrap_or_else(alone);
    let of_histories = Error::by_history(differences).filter(|_| method == Method::ClusteredT);
    let detectable = of_histories.or(of_questions).map_or(0.0, Error::detectable);
    let interval = Interval { ends: ends.map(|end| end.clamp(-1.0, 1.0)), method };
    (interval, detectable.max(MIN_FLIPS / count as f64))
}

/// For a sum of independent figures, each with its own interval: errors add as squares.
pub(crate) fn of_sum(figures: &[(f64, [f64; 2])]) -> [f64; 2] {
    let sum: f64 = figures.iter().map(|(value, _)| value).sum();
    let reach =
        |end: usize| figures.iter().fold(0.0, |all: f64, (v, ends)| all.hypot(v - ends[end]));
    [sum - reach(0), sum + reach(1)]
}

/// `None` if the interval would have no width, which would claim certainty.
fn by(method: Method, observations: &[Observation]) -> Option<Interval> {
    let ends = match method {
        Method::ClusteredT => Error::by_history(observations)?.around(mean(observations)),
        Method::Bootstrap => bootstrap(observations),
        Method::Questions => return None,
    };
    (ends[1] - ends[0] > NO_SPREAD).then_some(Interval { ends, method })
}

/// The standard error of a weighted mean.
#[derive(Clone, Copy)]
struct Error {
    size: f64,
    distribution: StudentsT,
}

impl Error {
    fn by_history(observations: &[Observation]) -> Option<Self> {
        Self::of(observations, |_, observation| observation.history)
    }

    /// The sandwich estimator, with G / (G − 1) for G clusters. Where they weigh alike, it is the
    /// plain standard error of their means.
    fn of(
        observations: &[Observation],
        cluster: impl Fn(usize, &Observation) -> usize,
    ) -> Option<Self> {
        let (centre, weight) =
            (mean(observations), observations.iter().map(|o| o.weight).sum::<f64>());
        let mut pulls = BTreeMap::<usize, f64>::new();
        for (index, o) in observations.iter().enumerate() {
            *pulls.entry(cluster(index, o)).or_default() += (o.value - centre) * o.weight / weight;
        }
        let (clusters, squares) = (pulls.len() as f64, pulls.values().map(|p| p * p).sum::<f64>());
        let distribution = StudentsT::new(0.0, 1.0, clusters - 1.0).ok()?;
        let size = (squares * clusters / (clusters - 1.0)).sqrt();
        (size > NO_SPREAD).then_some(Self { size, distribution })
    }

    fn around(self, centre: f64) -> [f64; 2] {
        let reach = self.times(1.0 - ALPHA / 2.0);
        [centre - reach, centre + reach]
    }

    fn detectable(self) -> f64 {
        self.times(1.0 - ALPHA / 2.0) + self.times(POWER)
    }

    fn times(self, quantile: f64) -> f64 {
        self.size * self.distribution.inverse_cdf(quantile)
    }
}

/// Wilson's interval. Scores between 0 and 1 vary less than wins and losses, so it holds for them too.
fn wilson(share: f64, count: usize) -> [f64; 2] {
    let (count, pull) = (count as f64, Z * Z / count as f64);
    let reach = Z * ((share * (1.0 - share)).max(0.0) / count + pull / (4.0 * count)).sqrt();
    let [low, high] = [-reach, reach].map(|reach| (share + pull / 2.0 + reach) / (1.0 + pull));
    [low.min(share), high.max(share)]
}

fn bootstrap(observations: &[Observation]) -> [f64; 2] {
    // Sorted, so that the order in which questions were read makes no difference.
    let mut sorted = observations.to_vec();
    sorted.sort_by(|a, b| a.stratum.cmp(&b.stratum).then(a.value.total_cmp(&b.value)));
    let strata: Vec<_> = sorted.chunk_by(|a, b| a.stratum == b.stratum).collect();
    let mut random = fastrand::Rng::with_seed(SEED);
    let resample = |_| {
        let places = strata.iter().flat_map(|stratum| stratum.iter().map(move |_| stratum));
        mean(places.map(|stratum| &stratum[random.usize(..stratum.len())]))
    };
    let mut means: Vec<_> = (0..RESAMPLES).map(resample).collect();
    means.sort_unstable_by(f64::total_cmp);
    let tail = RESAMPLES / 40;
    [means[tail], means[RESAMPLES - 1 - tail]]
}
