//! The paired difference between two series, and what can be concluded from it.

use std::collections::HashMap;

use itertools::{Itertools, izip};
use memsweep_benchmarks::Share;
use serde::{Deserialize, Serialize};

use super::scores::percent;
use super::series::{QuestionInfo, Sample, Series};
use crate::stats::{self, ALPHA, MIN_FLIPS, Method, Observation};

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

/// A baseline's sample, and the other series' sample of the same question if it has one.
pub(crate) type Matched<'a> = (&'a Sample<'a>, Option<&'a Sample<'a>>);

pub(crate) fn join<'a>(baseline: &[&'a Sample<'a>], other: &[&'a Sample<'a>]) -> Vec<Matched<'a>> {
    let name =
        |Sample { question: q, .. }: &'a Sample<'a>| (q.horizon, q.history, &q.id, q.content);
    let other: HashMap<_, _> = other.iter().map(|sample| (name(sample), *sample)).collect();
    baseline.iter().map(|sample| (*sample, other.get(&name(sample)).copied())).collect()
}

/// The questions that both series have scored.
pub(crate) fn paired<'a>(matched: &[Matched<'a>]) -> Vec<Paired<'a>> {
    let pair = |&(a, b): &Matched<'a>| {
        Some(Paired { question: &a.question, shares: [a.outcome.share()?, b?.outcome.share()?] })
    };
    matched.iter().filter_map(pair).collect()
}

/// The questions that both were asked, with these scores for each side's failures.
fn filled<'a>(matched: &[Matched<'a>], [for_a, for_b]: [f64; 2]) -> Vec<Paired<'a>> {
    let pair = |&(a, b): &Matched<'a>| {
        let shares = [a.outcome.share_or(for_a)?, b?.outcome.share_or(for_b)?];
        Some(Paired { question: &a.question, shares })
    };
    matched.iter().filter_map(pair).collect()
}

fn side<'a>(pairs: &[Paired<'a>], side: usize) -> Vec<(&'a QuestionInfo<'a>, Share)> {
    pairs.iter().map(|pair| (pair.question, pair.shares[side])).collect()
}

/// The other's value less the baseline's, in points.
fn gap(series: &Series<'_>, pairs: &[Paired<'_>]) -> Option<f64> {
    let gap = series.pool(&side(pairs, 1))? - series.pool(&side(pairs, 0))?;
    Some(if gap.abs() < EPSILON { 0.0 } else { percent(gap) })
}

fn changes(series: &Series<'_>, pairs: &[Paired<'_>]) -> Vec<Observation> {
    let observations = series.observations(&side(pairs, 0)).into_iter().zip(pairs);
    observations.map(|(it, pair)| Observation { value: pair.change(), ..it }).collect()
}

/// The questions on which the other is better, and worse.
fn flips(pairs: &[Paired<'_>]) -> [u64; 2] {
    [1.0, -1.0].map(|sign| pairs.iter().filter(|pair| pair.change() * sign > 0.0).count() as u64)
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Test {
    Mcnemar,
    Permutation,
    EValue,
}

/// A difference in points, with its interval and its test.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Tested {
    pub(crate) difference: f64,
    pub(crate) ci95: [f64; 2],
    pub(crate) ci95_method: Method,
    /// The minimum detectable drop, at 80% power. `None` if that is over 100 points.
    pub(crate) detectable: Option<f64>,
    test: Test,
    p: f64,
    pub(crate) p_holm: f64,
}

impl Tested {
    fn of(series: &Series<'_>, pairs: &[Paired<'_>]) -> Option<Self> {
        let (difference, changes) = (gap(series, pairs)?, changes(series, pairs));
        let is_binary = |share: Share| share.ratio().fract() == 0.0;
        let equal_weights = changes.iter().all(|o| (o.weight - changes[0].weight).abs() < EPSILON);
        let (test, p) = if series.may_stop() {
            (Test::EValue, stats::anytime_p(&changes, difference))
        } else if equal_weights && pairs.iter().flat_map(|pair| pair.shares).all(is_binary) {
            let [better, worse] = flips(pairs);
            (Test::Mcnemar, stats::mcnemar(worse, better))
        } else {
            (Test::Permutation, stats::permutation(changes.iter().map(|o| o.weight * o.value)))
        };
        let (interval, detectable) = stats::difference_interval(&changes, series.method);
        Some(Self {
            difference,
            ci95: interval.ends.map(percent),
            ci95_method: interval.method,
            detectable: (detectable <= 1.0).then(|| percent(detectable)),
            test,
            p,
            p_holm: 1.0,
        })
    }

    /// A test that assumes independent questions also needs the clustered interval to exclude 0.
    fn shows(&self, sign: f64) -> bool {
        let is_by_history = matches!(self.test, Test::EValue) && self.difference * sign > 0.0;
        self.p_holm < ALPHA && (is_by_history || self.is_beyond_zero(sign))
    }

    fn is_beyond_zero(&self, sign: f64) -> bool {
        self.ci95.iter().all(|end| end * sign > 0.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Conclusion {
    Significant,
    /// Whether it is significant depends on what the failed questions would have scored.
    DependsOnFailures,
    /// The questions show it, and the histories are too few to.
    TooFewHistories,
    /// No outcome of so few could be significant.
    TooFewQuestions,
    Tie,
}

/// `value` against `baseline_value`, on the questions that both have scored. All are in points.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Difference {
    pub(crate) n: usize,
    pub(crate) baseline_value: f64,
    pub(crate) value: f64,
    #[serde(flatten)]
    pub(crate) observed: Tested,
    pub(crate) better: u64,
    pub(crate) worse: u64,
    /// If questions failed: with the leader's scored 0, and the other's 1.
    pub(crate) worst_case: Option<Tested>,
    /// The difference if failures on both sides had scored 0.
    pub(crate) between_low_bounds: f64,
    /// Whether the failed questions could hide a difference.
    #[serde(skip)]
    may_hide_one: bool,
    pub(crate) significant: bool,
    pub(crate) conclusion: Conclusion,
    /// Set if there are too few.
    pub(crate) histories_needed: Option<u16>,
}

impl Difference {
    /// `None` if no question is scored on both sides. It is a tie until [`conclude`] has seen it.
    pub(crate) fn of(series: &Series<'_>, matched: &[Matched<'_>]) -> Option<Self> {
        let pairs = paired(matched);
        let (observed, [better, worse]) = (Tested::of(series, &pairs)?, flips(&pairs));
        let [worst, best] = [true, false].map(|is_worst| {
            let against_other = is_worst == (observed.difference > 0.0);
            let all = filled(matched, if against_other { [1.0, 0.0] } else { [0.0, 1.0] });
            (all.len() > pairs.len()).then(|| Tested::of(series, &all)).flatten()
        });
        let may_hide_one =
            worst.iter().chain(&best).any(|it| it.p < ALPHA && it.is_beyond_zero(it.difference));
        let lacks_histories = observed.ci95_method == Method::ClusteredT && observed.p < ALPHA;
        Some(Self {
            n: pairs.len(),
            baseline_value: percent(series.pool(&side(&pairs, 0))?),
            value: percent(series.pool(&side(&pairs, 1))?),
            better,
            worse,
            may_hide_one,
            worst_case: worst,
            between_low_bounds: gap(series, &filled(matched, [0.0; 2]))?,
            significant: false,
            conclusion: Conclusion::Tie,
            histories_needed: lacks_histories
                .then(|| stats::histories_needed(&changes(series, &pairs)))
                .flatten(),
            observed,
        })
    }

    fn conclusion(&self) -> Conclusion {
        let sign = self.observed.difference;
        match &self.worst_case {
            Some(worst) if self.observed.shows(sign) && !worst.shows(sign) => {
                Conclusion::DependsOnFailures
            }
            _ if self.observed.shows(sign) => Conclusion::Significant,
            _ if self.observed.p_holm < ALPHA && self.histories_needed.is_some() => {
                Conclusion::TooFewHistories
            }
            _ if self.may_hide_one => Conclusion::DependsOnFailures,
            _ if self.n < MIN_FLIPS => Conclusion::TooFewQuestions,
            _ => Conclusion::Tie,
        }
    }

    pub(crate) fn conclusion_in_words(&self) -> String {
        match (self.conclusion, self.histories_needed) {
            (Conclusion::Significant, _) => "significant".into(),
            (Conclusion::DependsOnFailures, _) => "depends on the failed questions".into(),
            (_, Some(needed)) => format!("too few histories: about {needed} would do"),
            (Conclusion::TooFewQuestions, _) => "too few questions".into(),
            _ => "a tie".into(),
        }
    }
}

/// Applies Holm's correction to a family of differences, and draws a conclusion from each.
pub(crate) fn conclude<'a>(family: impl Iterator<Item = &'a mut Difference>) {
    let family = family.collect_vec();
    let holm =
        |p: fn(&Difference) -> f64| stats::holm(&family.iter().map(|it| p(it)).collect_vec());
    let (observed, worst) =
        (holm(|it| it.observed.p), holm(|it| it.worst_case.as_ref().unwrap_or(&it.observed).p));
    for (it, observed, worst) in izip!(family, observed, worst) {
        it.observed.p_holm = observed;
        if let Some(worst_case) = &mut it.worst_case {
            worst_case.p_holm = worst;
        }
        it.conclusion = it.conclusion();
        it.significant = it.conclusion == Conclusion::Significant;
        it.histories_needed.take_if(|_| it.conclusion != Conclusion::TooFewHistories);
    }
}
