//! The paired difference between two series, on the questions that both have scored.

use std::collections::HashMap;

use itertools::Itertools;
use memsweep_benchmarks::Share;
use serde::{Deserialize, Serialize};

use super::scores::percent;
use super::series::{QuestionInfo, Sample, Series};
use crate::stats::{self, ALPHA, Method, Observation};

/// A smaller difference is rounding error.
const EPSILON: f64 = 1e-9;

/// One question, with the baseline's score and then the other's.
#[derive(Clone, Copy)]
pub(crate) struct Paired<'a> {
    pub(crate) question: &'a QuestionInfo<'a>,
    pub(crate) shares: [Share; 2],
}

impl Paired<'_> {
    pub(crate) fn change(&self) -> f64 {
        let change = self.shares[1].ratio() - self.shares[0].ratio();
        if change.abs() < EPSILON { 0.0 } else { change }
    }
}

/// Joins each baseline sample to the other series' sample of the same question, if it has one.
pub(crate) fn join<'a>(
    baseline: &[&'a Sample<'a>],
    other: &[&'a Sample<'a>],
) -> Vec<(&'a Sample<'a>, Option<&'a Sample<'a>>)> {
    let name =
        |Sample { question: q, .. }: &'a Sample<'a>| (q.horizon, q.history, &q.id, q.content);
    let other: HashMap<_, _> = other.iter().map(|sample| (name(sample), *sample)).collect();
    baseline.iter().map(|sample| (*sample, other.get(&name(sample)).copied())).collect()
}

/// Keeps the questions that both series have scored.
pub(crate) fn paired<'a>(matched: &[(&'a Sample<'a>, Option<&'a Sample<'a>>)]) -> Vec<Paired<'a>> {
    let pair = |&(a, b): &(&'a Sample<'a>, Option<&'a Sample<'a>>)| {
        Some(Paired { question: &a.question, shares: [a.outcome.share()?, b?.outcome.share()?] })
    };
    matched.iter().filter_map(pair).collect()
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Test {
    Mcnemar,
    Permutation,
}

/// All values are in points. `difference` is `value` minus `baseline_value`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[expect(clippy::struct_field_names, reason = "it is flattened into rows")]
pub(crate) struct Difference {
    pub(crate) n: usize,
    pub(crate) baseline_value: f64,
    pub(crate) value: f64,
    pub(crate) difference: f64,
    pub(crate) ci95: [f64; 2],
    ci95_method: Method,
    /// The minimum detectable drop, at 80% power. `None` if that is over 100 points.
    pub(crate) detectable: Option<f64>,
    pub(crate) better: u64,
    pub(crate) worse: u64,
    test: Test,
    p: f64,
    pub(crate) p_holm: f64,
    /// The tests assume independent questions, so the clustered interval must also exclude 0.
    pub(crate) significant: bool,
}

impl Difference {
    /// `None` if there are no questions. `significant` is false until [`correct_p_values`] sets it.
    pub(crate) fn of(series: &Series<'_>, pairs: &[Paired<'_>]) -> Option<Self> {
        let [baseline, other] =
            [0, 1].map(|side| pairs.iter().map(|it| (it.question, it.shares[side])).collect_vec());
        let (baseline_value, value) = (series.pool(&baseline)?, series.pool(&other)?);
        let changes = series.observations(&baseline).into_iter().zip(pairs);
        let changes =
            changes.map(|(o, pair)| Observation { value: pair.change(), ..o }).collect_vec();
        let count =
            |wanted: fn(f64) -> bool| changes.iter().filter(|o| wanted(o.value)).count() as u64;
        let (better, worse) = (count(|change| change > 0.0), count(|change| change < 0.0));

        let is_binary = |share: Share| share.ratio().fract() == 0.0;
        let equal_weights = changes.iter().all(|o| (o.weight - changes[0].weight).abs() < EPSILON);
        let (test, p) = if equal_weights && pairs.iter().flat_map(|pair| pair.shares).all(is_binary)
        {
            (Test::Mcnemar, stats::mcnemar(worse, better))
        } else {
            (Test::Permutation, stats::permutation(changes.iter().map(|o| o.weight * o.value)))
        };
        let (interval, detectable) = stats::difference_interval(&changes, series.method);
        let difference = value - baseline_value;
        Some(Self {
            n: pairs.len(),
            baseline_value: percent(baseline_value),
            value: percent(value),
            difference: if difference.abs() < EPSILON { 0.0 } else { percent(difference) },
            ci95: interval.ends.map(percent),
            ci95_method: interval.method,
            detectable: (detectable <= 1.0).then(|| percent(detectable)),
            better,
            worse,
            test,
            p,
            p_holm: 1.0,
            significant: false,
        })
    }

    /// How to describe a difference that is not significant.
    pub(crate) fn tie_label(&self) -> &'static str {
        if self.p_holm < ALPHA { "a tie, across histories" } else { "a tie" }
    }
}

/// Applies Holm's correction to a family of tests, and decides which are significant.
pub(crate) fn correct_p_values<'a>(family: impl Iterator<Item = &'a mut Difference>) {
    let family = family.collect_vec();
    let adjusted = stats::holm(&family.iter().map(|difference| difference.p).collect_vec());
    for (difference, p_holm) in family.into_iter().zip(adjusted) {
        let [low, high] = difference.ci95;
        difference.p_holm = p_holm;
        difference.significant = p_holm < ALPHA && (low > 0.0 || high < 0.0);
    }
}
