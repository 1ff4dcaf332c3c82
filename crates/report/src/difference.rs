//! How two series differ, on the questions that both have a score for.

use std::collections::HashMap;

use itertools::Itertools;
use memsweep_benchmarks::Share;
use serde::Serialize;

use crate::marks::{Asked, Mark, Series};
use crate::scores::percent;
use crate::stats::{self, ALPHA, Method, Observation};

/// Scores closer than this differ by rounding.
const SAME: f64 = 1e-9;

/// One question, with its share on the baseline's side and on the other.
#[derive(Clone, Copy)]
pub(crate) struct Paired<'a> {
    pub(crate) question: &'a Asked<'a>,
    pub(crate) shares: [Share; 2],
}

impl Paired<'_> {
    pub(crate) fn change(&self) -> f64 {
        let change = self.shares[1].ratio() - self.shares[0].ratio();
        if change.abs() < SAME { 0.0 } else { change }
    }
}

/// Each of the baseline's marks, with the other side's for the very same question.
pub(crate) fn match_up<'a>(
    baseline: &[&'a Mark<'a>],
    other: &[&'a Mark<'a>],
) -> Vec<(&'a Mark<'a>, Option<&'a Mark<'a>>)> {
    let name = |Mark { question: q, .. }: &'a Mark<'a>| (q.horizon, q.history, &q.id, q.content);
    let other: HashMap<_, _> = other.iter().map(|mark| (name(mark), *mark)).collect();
    baseline.iter().map(|mark| (*mark, other.get(&name(mark)).copied())).collect()
}

/// Those that are scored on both sides.
pub(crate) fn paired<'a>(matched: &[(&'a Mark<'a>, Option<&'a Mark<'a>>)]) -> Vec<Paired<'a>> {
    let pair = |&(a, b): &(&'a Mark<'a>, Option<&'a Mark<'a>>)| {
        Some(Paired { question: &a.question, shares: [a.part.share()?, b?.part.share()?] })
    };
    matched.iter().filter_map(pair).collect()
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Test {
    Mcnemar,
    Permutation,
}

/// In points. `difference` is `value` less `baseline_value`.
#[derive(Debug, Clone, Serialize)]
#[expect(clippy::struct_field_names, reason = "it is flattened into rows")]
pub(crate) struct Difference {
    pub(crate) n: usize,
    pub(crate) baseline_value: f64,
    pub(crate) value: f64,
    pub(crate) difference: f64,
    pub(crate) ci95: [f64; 2],
    ci95_method: Method,
    /// The smallest true drop that these questions would show four times in five. `None` if even
    /// 100 points would not do.
    pub(crate) detectable: Option<f64>,
    pub(crate) better: u64,
    pub(crate) worse: u64,
    test: Test,
    p: f64,
    pub(crate) p_holm: f64,
    /// The tests take questions as independent, so the interval has to agree.
    pub(crate) significant: bool,
}

impl Difference {
    /// `None` with no questions. It is not significant until [`correct`] has seen its family.
    pub(crate) fn of(series: &Series<'_>, pairs: &[Paired<'_>]) -> Option<Self> {
        let side = |side: usize| pairs.iter().map(|p| (p.question, p.shares[side])).collect_vec();
        let (baseline_value, value) = (series.pool(&side(0))?, series.pool(&side(1))?);
        let changes = series.observe(&side(0)).into_iter().zip(pairs);
        let changes =
            changes.map(|(o, pair)| Observation { value: pair.change(), ..o }).collect_vec();
        let count =
            |wanted: fn(f64) -> bool| changes.iter().filter(|o| wanted(o.value)).count() as u64;
        let (better, worse) = (count(|change| change > 0.0), count(|change| change < 0.0));

        let is_binary = |share: Share| share.ratio().fract() == 0.0;
        let weigh_alike = changes.iter().all(|o| (o.weight - changes[0].weight).abs() < SAME);
        let (test, p) = if weigh_alike && pairs.iter().flat_map(|pair| pair.shares).all(is_binary) {
            (Test::Mcnemar, stats::mcnemar(worse, better))
        } else {
            (Test::Permutation, stats::permutation(changes.iter().map(|o| o.weight * o.value)))
        };
        let (interval, detectable) = stats::of_difference(&changes, series.method);
        let difference = value - baseline_value;
        Some(Self {
            n: pairs.len(),
            baseline_value: percent(baseline_value),
            value: percent(value),
            difference: if difference.abs() < SAME { 0.0 } else { percent(difference) },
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

    /// Why it is not significant, in a few words.
    pub(crate) fn doubt(&self) -> &'static str {
        if self.p_holm < ALPHA { "a tie, across histories" } else { "a tie" }
    }
}

/// Corrects a family of tests for their number, and says which differences stand.
pub(crate) fn correct<'a>(family: impl Iterator<Item = &'a mut Difference>) {
    let family = family.collect_vec();
    let adjusted = stats::holm(&family.iter().map(|difference| difference.p).collect_vec());
    for (difference, p_holm) in family.into_iter().zip(adjusted) {
        let [low, high] = difference.ci95;
        difference.p_holm = p_holm;
        difference.significant = p_holm < ALPHA && (low > 0.0 || high < 0.0);
    }
}
