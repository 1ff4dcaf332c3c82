//! 95% confidence intervals.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::observation::{ALPHA, Observation, RESAMPLES, SEED, mean};
use super::sequential::critical_value;

/// The normal distribution's 97.5th percentile.
const Z: f64 = 1.959_963_984_540_054;
/// The statistical power at the minimum detectable drop.
const POWER: f64 = 0.8;
/// The fewest changed questions that a sign test can find significant: 2 / 2⁶ is below 5%.
pub(crate) const MIN_FLIPS: usize = 6;
/// Needing more histories than this, a difference is as good as none.
const MAX_HISTORIES: u16 = 1000;
/// A smaller spread is rounding error.
const EPSILON: f64 = 1e-12;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Method {
    ClusteredT,
    Bootstrap,
    /// Clustered too, and wide enough to hold wherever the sweep stops.
    AnytimeValid,
    /// Treats questions as independent. Used when there is no variance between histories.
    Questions,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Interval {
    pub(crate) ends: [f64; 2],
    pub(crate) method: Method,
}

/// The interval for the mean of one or more scores from 0 to 1.
pub(crate) fn score_interval(scores: &[Observation], wanted: Method) -> Interval {
    let fallback =
        || Interval { ends: wilson(mean(scores), scores.len()), method: Method::Questions };
    let Interval { ends, method } = interval_by(wanted, scores).unwrap_or_else(fallback);
    Interval { ends: ends.map(|end| end.clamp(0.0, 1.0)), method }
}

/// A few drawn questions can vary little by chance, so their interval is never narrower than Wilson's.
pub(crate) fn sample_interval(scores: &[Observation], wanted: Method) -> Interval {
    let Interval { ends: [low, high], method } = score_interval(scores, wanted);
    let [least, most] = wilson(mean(scores), scores.len());
    Interval { ends: [low.min(least).max(0.0), high.max(most).min(1.0)], method }
}

/// How many histories like these would show their mean difference, at the usual power.
pub(crate) fn histories_needed(differences: &[Observation]) -> Option<u16> {
    let error = StandardError::by_history(differences)?;
    let (effect, histories) = (mean(differences).abs(), error.distribution.freedom() + 1.0);
    let is_enough = |count: f64| {
        let size = error.size * (histories / count).sqrt();
        // The first test is the normal distribution's, which is quick and never stricter.
        count > histories
            && size * Z <= effect
            && StudentsT::new(0.0, 1.0, count - 1.0).is_ok_and(|distribution| {
                StandardError { size, distribution }.detectable() <= effect
            })
    };
    (2..=MAX_HISTORIES).find(|count| is_enough(f64::from(*count)))
}

/// The interval for the mean of one or more differences from -1 to 1, and the minimum detectable
/// drop.
pub(crate) fn difference_interval(differences: &[Observation], wanted: Method) -> (Interval, f64) {
    let (centre, count) = (mean(differences), differences.len());
    let of_questions = StandardError::of(differences, |index, _| index);
    let fallback = || {
        // If all differences are equal, allow for the share of unseen questions that could differ.
        let unseen = wilson(0.0, count)[1];
        let all_equal = [-1.0, 1.0].map(|extreme| centre + unseen * (extreme - centre));
        let ends = of_questions.map_or(all_equal, |error| error.around(centre));
        Interval { ends, method: Method::Questions }
    };
    let Interval { ends, method } = interval_by(wanted, differences).unwrap_or_else(fallback);
    let of_histories = StandardError::by_history(differences)
        .filter(|_| matches!(method, Method::ClusteredT | Method::AnytimeValid));
    let detectable = of_histories.or(of_questions).map_or(0.0, StandardError::detectable);
    let interval = Interval { ends: ends.map(|end| end.clamp(-1.0, 1.0)), method };
    (interval, detectable.max(MIN_FLIPS as f64 / count as f64))
}

/// The interval for a sum of independent figures, whose errors add in quadrature.
pub(crate) fn sum_interval(figures: &[(f64, [f64; 2])]) -> [f64; 2] {
    let sum: f64 = figures.iter().map(|(value, _)| value).sum();
    let half_width =
        |end: usize| figures.iter().fold(0.0, |all: f64, (v, ends)| all.hypot(v - ends[end]));
    [sum - half_width(0), sum + half_width(1)]
}

/// `None` if the interval would have no width, which would claim certainty.
fn interval_by(method: Method, observations: &[Observation]) -> Option<Interval> {
    let ends = match method {
        Method::ClusteredT => StandardError::by_history(observations)?.around(mean(observations)),
        Method::Bootstrap => bootstrap(observations),
        Method::AnytimeValid => {
            let StandardError { size, distribution } = StandardError::by_history(observations)?;
            let half_width = size * critical_value(distribution.freedom() + 1.0);
            [-half_width, half_width].map(|it| mean(observations) + it)
        }
        Method::Questions => return None,
    };
    (ends[1] - ends[0] > EPSILON).then_some(Interval { ends, method })
}

#[derive(Clone, Copy)]
struct StandardError {
    size: f64,
    distribution: StudentsT,
}

impl StandardError {
    fn by_history(observations: &[Observation]) -> Option<Self> {
        Self::of(observations, |_, observation| observation.history)
    }

    /// The cluster-robust (sandwich) estimator, with the G / (G − 1) correction for G clusters.
    fn of(
        observations: &[Observation],
        cluster: impl Fn(usize, &Observation) -> usize,
    ) -> Option<Self> {
        let (centre, weight) =
            (mean(observations), observations.iter().map(|o| o.weight).sum::<f64>());
        let mut residuals = BTreeMap::<usize, f64>::new();
        for (index, o) in observations.iter().enumerate() {
            *residuals.entry(cluster(index, o)).or_default() +=
                (o.value - centre) * o.weight / weight;
        }
        let (clusters, squares) =
            (residuals.len() as f64, residuals.values().map(|p| p * p).sum::<f64>());
        let distribution = StudentsT::new(0.0, 1.0, clusters - 1.0).ok()?;
        let size = (squares * clusters / (clusters - 1.0)).sqrt();
        (size > EPSILON).then_some(Self { size, distribution })
    }

    fn around(self, centre: f64) -> [f64; 2] {
        let half_width = self.scaled_quantile(1.0 - ALPHA / 2.0);
        [centre - half_width, centre + half_width]
    }

    fn detectable(self) -> f64 {
        self.scaled_quantile(1.0 - ALPHA / 2.0) + self.scaled_quantile(POWER)
    }

    fn scaled_quantile(self, quantile: f64) -> f64 {
        self.size * self.distribution.inverse_cdf(quantile)
    }
}

/// The Wilson score interval. Fractional scores vary less than binary ones, so it covers them too.
fn wilson(share: f64, count: usize) -> [f64; 2] {
    let (count, z2_over_n) = (count as f64, Z * Z / count as f64);
    let half_width =
        Z * ((share * (1.0 - share)).max(0.0) / count + z2_over_n / (4.0 * count)).sqrt();
    let [low, high] = [-half_width, half_width]
        .map(|half_width| (share + z2_over_n / 2.0 + half_width) / (1.0 + z2_over_n));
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
