//! Pooling marks into figures, each with its interval and a count of the questions that it lacks.

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_benchmarks::OverHorizons;
use memsweep_domain::plan::Setting;
use serde::Serialize;

use crate::marks::{self, Depth, Mark, Part, Series, Slice};
use crate::stats::{self, Method};

/// One figure of the report, and what it is of.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Score {
    pub(crate) benchmark: String,
    pub(crate) horizon: String,
    pub(crate) system: String,
    pub(crate) setting: Setting,
    /// `None` on a retrieval metric.
    pub(crate) answer_model: Option<String>,
    /// The system answered for itself, with that model.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    agent: bool,
    pub(crate) slice: String,
    pub(crate) metric: String,
    #[serde(flatten)]
    pub(crate) figure: Figure,
    #[serde(skip)]
    pub(crate) depth: Depth,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Figure {
    /// From 0 to 100. `None` if no question was scored.
    pub(crate) value: Option<f64>,
    pub(crate) ci95: Option<[f64; 2]>,
    pub(crate) ci95_method: Option<Method>,
    pub(crate) n: usize,
    pub(crate) unscored: usize,
    pub(crate) not_applicable: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) repeats: Option<Spread>,
}

/// The same figure, on the same questions, from each repeat alone.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Spread {
    pub(crate) values: Vec<f64>,
    pub(crate) sd: f64,
}

pub(crate) fn percent(share: f64) -> f64 {
    share * 100.0
}

impl Figure {
    pub(crate) fn of(series: &Series<'_>, marks: &[&Mark<'_>]) -> Self {
        let shares =
            marks.iter().filter_map(|m| Some((&*m.question, m.part.share()?))).collect_vec();
        let value = series.pool(&shares);
        let interval = value.map(|_| stats::of_score(&series.observe(&shares), series.method));
        let unscored = marks.iter().filter(|mark| matches!(mark.part, Part::Unscored)).count();
        Self {
            value: value.map(percent),
            ci95: interval.map(|interval| interval.ends.map(percent)),
            ci95_method: interval.map(|interval| interval.method),
            n: shares.len(),
            unscored,
            not_applicable: marks.len() - shares.len() - unscored,
            repeats: Spread::of(series, marks),
        }
    }

    /// A sum that lacked a horizon would pass for a lower score, so it has no value.
    fn sum(figures: &[Self]) -> Self {
        let parts: Option<Vec<_>> = figures.iter().map(|f| f.value.zip(f.ci95)).collect();
        let count = |of: fn(&Self) -> usize| figures.iter().map(of).sum();
        let methods = figures.iter().map(|figure| figure.ci95_method);
        Self {
            value: parts.as_ref().map(|parts| parts.iter().map(|(value, _)| value).sum()),
            ci95: parts.as_deref().map(stats::of_sum),
            ci95_method: parts.and(methods.max_by_key(|m| *m == Some(Method::Questions)).flatten()),
            n: count(|figure| figure.n),
            unscored: count(|figure| figure.unscored),
            not_applicable: count(|figure| figure.not_applicable),
            repeats: None,
        }
    }
}

impl Spread {
    fn of(series: &Series<'_>, marks: &[&Mark<'_>]) -> Option<Self> {
        let scored = || marks.iter().filter(|mark| mark.part.share().is_some());
        let alone = |repeat: usize| {
            let shares = scored().filter_map(|m| Some((&*m.question, m.repeats[repeat].share()?)));
            series.pool(&shares.collect_vec()).map(percent)
        };
        let values = (0..scored().next()?.repeats.len()).filter_map(alone).collect_vec();
        (values.len() > 1).then(|| Self { sd: stats::deviation(&values), values })
    }
}

/// By benchmark, horizon, system, reader, metric and slice.
pub(crate) fn by_horizon(all: &[Series<'_>]) -> Vec<Score> {
    let mut scores = Vec::new();
    for of_benchmark in all.chunk_by(|a, b| std::ptr::eq(a.benchmark, b.benchmark)) {
        for horizon in marks::horizons(of_benchmark[0].benchmark) {
            for series in of_benchmark {
                let figure = |marks: &[&Mark<'_>]| Figure::of(series, marks);
                scores.extend(by_slice(series, Some(horizon), series.metric.name, figure));
            }
        }
    }
    scores
}

/// For each benchmark with several horizons, the figures that its paper makes of them.
pub(crate) fn over_horizons(all: &[Series<'_>]) -> Vec<Score> {
    let mut scores = Vec::new();
    for series in all {
        let (horizons, metric) = (marks::horizons(series.benchmark), series.metric.name);
        let sum = |marks: &[&Mark<'_>]| {
            let at = |horizon: &&str| {
                let marks = marks.iter().filter(|mark| mark.question.horizon == *horizon);
                Figure::of(series, &marks.copied().collect_vec())
            };
            Figure::sum(&horizons.iter().map(at).collect_vec())
        };
        scores.extend(match series.reporting.over_horizons {
            _ if horizons.len() == 1 => continue,
            OverHorizons::Pooled => by_slice(series, None, metric, |m| Figure::of(series, m)),
            OverHorizons::Summed if !series.is_headline => continue,
            OverHorizons::Summed => by_slice(series, None, &format!("{metric}_sum"), sum),
        });
    }
    scores
}

/// What reports call one horizon, or all of them together.
pub(crate) fn horizon_name(series: &Series<'_>, horizon: Option<&str>) -> String {
    horizon.map_or_else(|| marks::horizons(series.benchmark).join("+"), str::to_owned)
}

/// The headline metric is given even where it applies to nothing.
fn by_slice(
    series: &Series<'_>,
    horizon: Option<&str>,
    metric: &str,
    figure: impl Fn(&[&Mark<'_>]) -> Figure,
) -> Vec<Score> {
    let mut slices = BTreeMap::<Slice<'_>, Vec<_>>::new();
    for mark in series.at(horizon) {
        for slice in marks::slices(&mark.question.slices) {
            slices.entry(slice).or_default().push(mark);
        }
    }
    let scores = slices.into_iter().map(|((depth, slice), marks)| Score {
        benchmark: series.benchmark.label.clone(),
        horizon: horizon_name(series, horizon),
        system: series.system.label.clone(),
        setting: series.system.setting,
        answer_model: series.reader.map(|reader| reader.name.clone()),
        agent: series.system.is_agent() && series.reader.is_some(),
        slice: slice.to_owned(),
        metric: metric.to_owned(),
        figure: figure(&marks),
        depth,
    });
    scores.filter(|s| series.is_headline || s.figure.n + s.figure.unscored > 0).collect()
}
