//! Scores, each with its confidence interval and a count of the questions that it lacks.

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_benchmarks::OverHorizons;
use memsweep_domain::plan::Setting;
use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use super::series::{self, Depth, NEEDS_MEMORY, Sample, Series};
use crate::stats::{self, Method};

/// The slice of all questions, the excluded ones too.
const WITH_EXCLUDED: &str = "with:excluded";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Score {
    pub(crate) benchmark: String,
    pub(crate) horizon: String,
    pub(crate) system: String,
    pub(crate) setting: Setting,
    /// `None` on a retrieval metric.
    pub(crate) answer_model: Option<String>,
    /// The system wrote the answer itself, using that model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    agent: bool,
    pub(crate) slice: String,
    pub(crate) metric: String,
    #[serde(flatten)]
    pub(crate) figure: Figure,
    #[serde(default, skip_serializing_if = "memsweep_domain::is_default")]
    pub(crate) depth: Depth,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Figure {
    /// From 0 to 100. `None` if no question was scored.
    pub(crate) value: Option<f64>,
    /// The value if every failed question had scored 0, and 1. `None` if no question was asked.
    pub(crate) bounds: Option<[f64; 2]>,
    pub(crate) ci95: Option<[f64; 2]>,
    pub(crate) ci95_method: Option<Method>,
    /// The points earned and possible. `None` if the value is a mean over histories or slices.
    pub(crate) numerator: Option<f64>,
    pub(crate) denominator: Option<f64>,
    pub(crate) n: usize,
    pub(crate) unscored: usize,
    pub(crate) not_applicable: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) repeats: Option<RepeatSpread>,
}

/// The score of each repeat alone, on the same questions.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RepeatSpread {
    pub(crate) values: Vec<f64>,
    pub(crate) sd: f64,
}

pub(crate) fn percent(share: f64) -> f64 {
    share * 100.0
}

impl Figure {
    /// The questions that the metric applies to.
    pub(crate) fn applicable(&self) -> usize {
        self.n + self.unscored
    }

    /// The bounds, if failures have moved them apart.
    pub(crate) fn open_bounds(&self) -> Option<[f64; 2]> {
        self.bounds.filter(|[low, high]| low < high)
    }

    pub(crate) fn of(series: &Series<'_>, samples: &[&Sample<'_>]) -> Self {
        let shares =
            samples.iter().filter_map(|m| Some((&*m.question, m.outcome.share()?))).collect_vec();
        let (value, total) = (series.pool(&shares), series.total(&shares));
        let interval =
            if series.is_sample { stats::sample_interval } else { stats::score_interval };
        let interval = value.map(|_| interval(&series.observations(&shares), series.method));
        let bound = |if_failed| {
            let shares = samples
                .iter()
                .filter_map(|it| Some((&*it.question, it.outcome.share_or(if_failed)?)));
            series.pool(&shares.collect_vec()).map(percent)
        };
        let unscored = samples.iter().filter(|sample| sample.outcome.is_unscored()).count();
        Self {
            value: value.map(percent),
            bounds: bound(0.0).zip(bound(1.0)).map(Into::into),
            ci95: interval.map(|interval| interval.ends.map(percent)),
            ci95_method: interval.map(|interval| interval.method),
            numerator: total.map(|total| total.earned),
            denominator: total.map(|total| total.possible),
            n: shares.len(),
            unscored,
            not_applicable: samples.len() - shares.len() - unscored,
            repeats: RepeatSpread::of(series, samples),
        }
    }

    /// The sum over horizons. It has no value if one is missing, since that would look like a low
    /// score.
    fn sum(figures: &[Self]) -> Self {
        let parts: Option<Vec<_>> = figures.iter().map(|f| f.value.zip(f.ci95)).collect();
        let count = |of: fn(&Self) -> usize| figures.iter().map(of).sum();
        let bound =
            |end: usize| figures.iter().map(|it| Some(it.bounds?[end])).sum::<Option<f64>>();
        let methods = figures.iter().map(|figure| figure.ci95_method);
        Self {
            value: parts.as_ref().map(|parts| parts.iter().map(|(value, _)| value).sum()),
            bounds: bound(0).zip(bound(1)).map(Into::into),
            ci95: parts.as_deref().map(stats::sum_interval),
            ci95_method: parts.and(methods.max_by_key(|m| *m == Some(Method::Questions)).flatten()),
            numerator: None,
            denominator: None,
            n: count(|figure| figure.n),
            unscored: count(|figure| figure.unscored),
            not_applicable: count(|figure| figure.not_applicable),
            repeats: None,
        }
    }
}

impl RepeatSpread {
    fn of(series: &Series<'_>, samples: &[&Sample<'_>]) -> Option<Self> {
        let scored = || samples.iter().filter(|sample| sample.outcome.share().is_some());
        let alone = |repeat: usize| {
            let shares = scored().filter_map(|m| Some((&*m.question, m.repeats[repeat].share()?)));
            series.pool(&shares.collect_vec()).map(percent)
        };
        let values = (0..scored().next()?.repeats.len()).filter_map(alone).collect_vec();
        (values.len() > 1).then(|| Self { sd: (&values).std_dev(), values })
    }
}

/// Sorted by benchmark, horizon, system, reader, metric and slice.
pub(crate) fn by_horizon(all: &[Series<'_>]) -> Vec<Score> {
    let mut scores = Vec::new();
    for of_benchmark in all.chunk_by(|a, b| std::ptr::eq(a.benchmark, b.benchmark)) {
        for horizon in series::horizons(of_benchmark[0].benchmark) {
            for series in of_benchmark {
                let figure = |samples: &[&Sample<'_>]| Figure::of(series, samples);
                scores.extend(by_slice(series, Some(horizon), series.metric.name, figure));
            }
        }
    }
    scores
}

/// Scores over all of a benchmark's horizons, combined as its paper combines them.
pub(crate) fn over_horizons(all: &[Series<'_>]) -> Vec<Score> {
    let mut scores = Vec::new();
    for series in all {
        let (horizons, metric) = (series::horizons(series.benchmark), series.metric.name);
        let sum = |samples: &[&Sample<'_>]| {
            let at = |horizon: &&str| {
                let samples = samples.iter().filter(|sample| sample.question.horizon == *horizon);
                Figure::of(series, &samples.copied().collect_vec())
            };
            Figure::sum(&horizons.iter().map(at).collect_vec())
        };
        scores.extend(match series.reporting.over_horizons {
            _ if horizons.len() == 1 || series.may_stop() => continue,
            OverHorizons::Pooled => by_slice(series, None, metric, |m| Figure::of(series, m)),
            OverHorizons::Summed if !series.is_headline => continue,
            OverHorizons::Summed => by_slice(series, None, &format!("{metric}_sum"), sum),
        });
    }
    scores
}

/// One score for each slice. Only the headline metric is listed where it applies to no question.
fn by_slice<'a>(
    series: &Series<'a>,
    horizon: Option<&str>,
    metric: &str,
    figure: impl Fn(&[&Sample<'_>]) -> Figure,
) -> Vec<Score> {
    let (samples, mut slices) = (series.at(horizon), BTreeMap::<_, Vec<_>>::new());
    for &sample in &samples {
        let depth = |slice| if slice == NEEDS_MEMORY { Depth::Main } else { Depth::Finer };
        let finer =
            sample.question.finer.iter().map(|slice| (depth(slice.as_str()), slice.as_str()));
        for slice in series::slices(&sample.question.slices).chain(finer) {
            slices.entry(slice).or_default().push(sample);
        }
    }
    let included =
        |it: &&Sample<'a>| Sample { outcome: it.excluded.unwrap_or(it.outcome), ..(*it).clone() };
    let has_excluded = samples.iter().any(|sample| sample.excluded.is_some());
    let everything = samples.iter().filter(|_| has_excluded).map(included).collect_vec();
    if has_excluded {
        slices.insert((Depth::Main, WITH_EXCLUDED), everything.iter().collect());
    }
    let scores = slices.into_iter().map(|((depth, slice), samples)| Score {
        benchmark: series.benchmark.label.clone(),
        horizon: series.horizon_name(horizon),
        system: series.system.label.clone(),
        setting: series.system.setting,
        answer_model: series.answer_model(),
        agent: series.system.is_agent() && series.reader.is_some(),
        slice: slice.to_owned(),
        metric: metric.to_owned(),
        figure: figure(&samples),
        depth,
    });
    scores.filter(|s| series.is_headline || s.figure.applicable() > 0).collect()
}
