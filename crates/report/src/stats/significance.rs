//! Two-sided paired tests, and Holm's correction for multiple comparisons.

use itertools::Itertools;
use statrs::distribution::{Binomial, DiscreteCDF};

use super::observation::{RESAMPLES, SEED};

/// Up to this many differences, the permutation test is exact.
const MAX_EXACT: usize = 16;

/// The p-value of the exact `McNemar` test, from the counts of discordant pairs.
pub(crate) fn mcnemar(only_first: u64, only_second: u64) -> f64 {
    let tosses = Binomial::new(0.5, only_first + only_second).expect("a half is a probability");
    (2.0 * tosses.cdf(only_first.min(only_second))).min(1.0)
}

/// The p-value of a sign-flip permutation test on the sum of these differences.
pub(crate) fn permutation(differences: impl Iterator<Item = f64>) -> f64 {
    let differences = differences.filter(|d| *d != 0.0).collect_vec();
    let sizes: f64 = differences.iter().map(|d| d.abs()).sum();
    // A sum that equals the observed one must count, however it was rounded.
    let observed = differences.iter().sum::<f64>().abs() - sizes * 1e-12;
    // One byte of signs looks up the sum of eight differences.
    let tables = differences.chunks(8).map(signed_sums).collect_vec();
    let is_as_extreme = |signs: &[u8]| {
        let sum: f64 = tables.iter().zip(signs).map(|(sums, byte)| sums[usize::from(*byte)]).sum();
        sum.abs() >= observed
    };
    if differences.len() <= MAX_EXACT {
        let patterns = 1_u32 << differences.len();
        return (0..patterns).filter(|p| is_as_extreme(&p.to_le_bytes())).count() as f64
            / f64::from(patterns);
    }
    // Resampling cannot resolve a p below 1 / RESAMPLES, which Holm's correction may need.
    // Hoeffding's inequality gives an upper bound there.
    let squares: f64 = differences.iter().map(|d| d * d).sum();
    let bound = 2.0 * (-observed * observed / (2.0 * squares)).exp();
    if bound * (RESAMPLES as f64) < 1.0 {
        return bound;
    }
    let (mut random, mut signs) = (fastrand::Rng::with_seed(SEED), vec![0; tables.len()]);
    let as_extreme = (0..RESAMPLES).filter(|_| {
        random.fill(&mut signs);
        is_as_extreme(&signs)
    });
    (as_extreme.count() + 1) as f64 / (RESAMPLES + 1) as f64
}

fn signed_sums(differences: &[f64]) -> [f64; 256] {
    let signed =
        |signs: usize, (bit, d): (usize, &f64)| if signs >> bit & 1 == 1 { -d } else { *d };
    std::array::from_fn(|signs| differences.iter().enumerate().map(|d| signed(signs, d)).sum())
}

/// Holm's adjusted p-values, in the order given.
pub(crate) fn holm(family: &[f64]) -> Vec<f64> {
    let (mut adjusted, mut highest) = (vec![0.0; family.len()], 0.0_f64);
    let ascending = (0..family.len()).sorted_by(|a, b| family[*a].total_cmp(&family[*b]));
    for (smaller, index) in ascending.enumerate() {
        highest = highest.max((family.len() - smaller) as f64 * family[index]).min(1.0);
        adjusted[index] = highest;
    }
    adjusted
}
