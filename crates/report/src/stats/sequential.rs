//! A t-test and an interval that stay valid however often they are looked at.
//!
//! Both come from one e-value, for g histories whose paired t statistic is T, with ν = g − 1:
//!
//! ```text
//! E = (1 + g)^(-1/2) · [(1 + T²/ν) / (1 + T²/(ν(1 + g)))]^(g/2)
//! ```

use statrs::statistics::Statistics;

use super::observation::{ALPHA, Observation, mean};

/// With fewer, the spread is too uncertain for scores that are not normal.
pub(crate) const MIN_HISTORIES: usize = 5;
/// A smaller spread is rounding error.
const EPSILON: f64 = 1e-9;

/// The evidence that these histories' differences have a mean other than 0. It is 0 while they are too
/// few, or all equal.
pub(crate) fn e_value(differences: &[f64]) -> f64 {
    let (g, spread) = (differences.len() as f64, differences.std_dev());
    if differences.len() < MIN_HISTORIES || spread < EPSILON {
        return 0.0;
    }
    let ratio = (differences.mean() / spread).powi(2) * g / (g - 1.0);
    ((1.0 + ratio) / (1.0 + ratio / (1.0 + g))).powf(g / 2.0) / (1.0 + g).sqrt()
}

/// One over the highest e-value so far in favour of this `sign`. The histories are in the order in which they ran.
pub(crate) fn anytime_p(differences: &[Observation], sign: f64) -> f64 {
    let means: Vec<_> = differences.chunk_by(|a, b| a.history == b.history).map(mean).collect();
    let prefixes =
        (1..=means.len()).map(|g| &means[..g]).filter(|it| it.iter().sum::<f64>() * sign > 0.0);
    prefixes.map(e_value).fold(1.0, f64::max).recip()
}

/// The |T| at which E reaches 1 / α. It is infinite while no T would do.
pub(super) fn critical_value(histories: f64) -> f64 {
    let base = ((1.0 + histories).sqrt() / ALPHA).powf(2.0 / histories);
    let ratio = (base - 1.0) / (1.0 - base / (1.0 + histories));
    if ratio > 0.0 { (ratio * (histories - 1.0)).sqrt() } else { f64::INFINITY }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_e_value_is_the_formulas_and_the_interval_is_its_inverse() {
        // The mean is 3 and the variance 2.5, so T² = 18.
        let expected = (5.5_f64 / 1.75).powf(2.5) / 6_f64.sqrt();
        assert!((e_value(&[1.0, 2.0, 3.0, 4.0, 5.0]) - expected).abs() < 1e-9);
        assert!(e_value(&[0.5; 30]) + e_value(&[9.0, 9.1, 9.2, 9.3]) == 0.0);

        let shift = critical_value(5.0) * (2.5_f64 / 5.0).sqrt();
        assert!(
            (e_value(&[-2.0, -1.0, 0.0, 1.0, 2.0].map(|it| it + shift)) - 1.0 / ALPHA).abs() < 1e-9
        );
        assert!(critical_value(3.0).is_infinite());
    }

    /// Each history has its own difficulty, and a look is taken after every one.
    #[test]
    fn equal_systems_are_falsely_decided_at_most_one_time_in_twenty() {
        const RUNS: usize = 1000;
        let mut random = fastrand::Rng::with_seed(26);
        for (questions, histories, hardest) in
            [(12, 50, 0.4), (15, 10, 0.4), (1, 200, 0.0), (3, 50, 0.9)]
        {
            let mut lead = || {
                let chance = hardest + (1.0 - hardest) * random.f64();
                let mut score = || (0..questions).filter(|_| random.f64() < chance).count() as f64;
                (score() - score()) / f64::from(questions)
            };
            let is_decided = |_: &usize| {
                let leads: Vec<_> = (0..histories).map(|_| lead()).collect();
                (1..=histories).any(|g| e_value(&leads[..g]) >= 1.0 / ALPHA)
            };
            let decided = (0..RUNS).filter(is_decided).count();
            assert!((1..=RUNS / 20).contains(&decided), "{decided} with {questions} questions");
        }
    }
}
