//! Compares two systems, sweeps or revisions, question by question. A is the baseline.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use memsweep_domain::{BadInput, input};
use memsweep_store::Result;
use serde::{Deserialize, Serialize};

use super::difference::{self, Difference, Matched, Paired};
use super::report::FORMAT_VERSION;
use super::series::{self, Sample, Series, SeriesBuilder, system_name};
use super::{context, notes, setup};
use crate::read::outcome::Outcome;
use crate::read::{CellResult, Selection};
use crate::stats::Method;

/// How B differs from the baseline A.
#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub(crate) format_version: u32,
    pub(crate) a: String,
    pub(crate) b: String,
    pub(crate) margin: f64,
    /// Some score dropped by more than the margin.
    pub(crate) regressed: bool,
    /// B lacks a score that A has or had an outage, A's failures explain a drop, or nothing could be compared.
    pub(crate) incomplete: bool,
    /// B's rows that an outage or a stop left unscored, whether or not A has them.
    pub(crate) outages: usize,
    pub(crate) notes: Vec<String>,
    pub(crate) rows: Vec<ComparisonRow>,
    pub(crate) differences: Vec<setup::SetupDifference>,
}

/// One of A's series at one horizon.
#[derive(Serialize, Deserialize)]
pub(crate) struct ComparisonRow {
    pub(crate) benchmark: String,
    pub(crate) horizon: String,
    pub(crate) metric: String,
    pub(crate) a: Candidate,
    /// `None` if B has no matching series.
    pub(crate) b: Option<Candidate>,
    /// B minus A, on the questions that both have scored.
    pub(crate) overall: Option<Difference>,
    pub(crate) slices: BTreeMap<String, Difference>,
    /// What A and B show the reader, as means for a question.
    context_tokens: [Option<f64>; 2],
    /// Scored in A, and failed or pending in B.
    pub(crate) became_unscored: usize,
    /// Scored in A, but in B not asked, no longer applicable, or changed in wording or answer key.
    pub(crate) missing: usize,
    pub(crate) only_in_b: usize,
    /// The largest drop first.
    pub(crate) flipped: Vec<ChangedQuestion>,
}

#[derive(Serialize, Deserialize, PartialEq)]
pub(crate) struct Candidate {
    pub(crate) system: String,
    pub(crate) answer_model: Option<String>,
}

/// A question whose score changed. Scores are from 0 to 1.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChangedQuestion {
    pub(crate) history: String,
    pub(crate) question_id: String,
    pub(crate) question: String,
    pub(crate) a: f64,
    pub(crate) b: f64,
}

pub(crate) fn compare(
    [a, b]: &[Selection<'_>; 2],
    margin: f64,
    metric: Option<&str>,
) -> Result<Comparison> {
    let ((mut of_a, _), (mut of_b, outages)) = (selected_series(a, b)?, selected_series(b, a)?);
    let metric = metric
        .map(|given| find_metric(given, &of_a).map_err(|error| error.at("--metric")))
        .transpose()?;
    for series in [&mut of_a, &mut of_b] {
        series.retain(|it| metric.map_or(it.is_headline, |name| it.metric.name == name));
    }
    let pairs = of_a.iter().map(|a| (a, counterpart(a, &of_a, &of_b))).collect_vec();
    if pairs.iter().all(|(_, b)| b.is_none()) && (!of_b.is_empty() || of_a.is_empty()) {
        let cause =
            format!("`{a}` and `{b}` have no benchmark, metric, system and answer model in common");
        return Err(BadInput::new(cause)
            .hint("name a system on each side, as in SWEEP:SYSTEM")
            .into());
    }

    let rows = pairs.iter().flat_map(|&(a, b)| {
        series::horizons(a.benchmark).into_iter().map(move |it| ComparisonRow::new(a, b, it))
    });
    let mut rows = rows.collect_vec();
    let note = |name, it: &Selection<'_>| {
        notes::partial_run(&it.revision.plan).map(|it| format!("{name}: {it}"))
    };
    difference::conclude(rows.iter_mut().filter_map(|row| row.overall.as_mut()));
    difference::conclude(rows.iter_mut().flat_map(|row| row.slices.values_mut()));
    let mut overall = rows.iter().flat_map(|row| &row.overall);
    let is_independent =
        overall.any(|it| it.significant && it.observed.ci95_method == Method::Questions);
    Ok(Comparison {
        format_version: FORMAT_VERSION,
        a: a.to_string(),
        b: b.to_string(),
        margin,
        regressed: rows.iter().any(|row| row.drops_beyond(margin)),
        incomplete: rows.iter().any(|row| row.became_unscored + row.missing > 0)
            || rows.iter().any(|row| row.is_lower(margin) && !row.drops_beyond(margin))
            || outages > 0
            || of_b.iter().any(has_no_score)
            || rows.iter().all(|row| row.overall.is_none()),
        outages,
        notes: chain!(
            note("A", a),
            note("B", b),
            rows.iter().find_map(ComparisonRow::size_warning),
            is_independent.then(|| notes::INDEPENDENT.to_owned())
        )
        .collect(),
        differences: setup::differences([&a.revision, &b.revision], &pairs),
        rows,
    })
}

fn find_metric(given: &str, series: &[Series<'_>]) -> Result<&'static str, BadInput> {
    let metrics = series.iter().map(|it| it.metric).unique_by(|it| it.name).collect_vec();
    let metric = input::pick("metric", given, &metrics, |it| it.name)?;
    if metric.measures_errors {
        return Err(BadInput::new(format!(
            "a higher `{}` is not better, so it cannot be compared",
            metric.name
        )));
    }
    Ok(metric.name)
}

/// The selected systems' series, and how many of their rows an outage left unscored.
fn selected_series<'a>(
    selection: &'a Selection<'_>,
    other: &Selection<'_>,
) -> Result<(Vec<Series<'a>>, usize)> {
    let is_selected = selection.filter(other)?;
    let (mut series, mut outages) = (SeriesBuilder::default(), 0);
    for history in selection.revision.histories() {
        let history = history?;
        series.add(&history)?;
        let results = history.results.iter().filter(|result| is_selected(history.system(result)));
        outages +=
            results.filter_map(CellResult::failure).filter(|it| !it.reason.may_last()).count();
    }
    let series = series.finish().into_iter();
    Ok((series.filter(|it| is_selected(it.system)).collect(), outages))
}

/// Finds B's series for one of A's. Benchmarks, systems and readers are matched by name, but where
/// A and B each have only one, those two match: that is the thing being compared.
fn counterpart<'a>(
    a: &Series<'_>,
    of_a: &[Series<'_>],
    of_b: &'a [Series<'a>],
) -> Option<&'a Series<'a>> {
    let names: [fn(&Series<'_>) -> String; 3] = [
        |series| series.benchmark.label.clone(),
        |series| system_name(&series.system.label, series.system.setting),
        |series| series.answer_model().unwrap_or_default(),
    ];
    let same_metric =
        |b: &&Series<'_>| (&b.benchmark.name, b.metric) == (&a.benchmark.name, a.metric);
    let (of_a, mut of_b) = (of_a.iter().filter(same_metric), of_b.iter().filter(same_metric));
    let is_only =
        names.map(|name| of_a.clone().map(name).all_equal() && of_b.clone().map(name).all_equal());
    of_b.find(|b| names.iter().zip(is_only).all(|(name, only)| only || name(a) == name(b)))
}

fn has_no_score(Series { samples, .. }: &Series<'_>) -> bool {
    samples.iter().any(|sample| sample.outcome.is_unscored())
        && samples.iter().all(|sample| sample.outcome.share().is_none())
}

impl ComparisonRow {
    fn new(a: &Series<'_>, b: Option<&Series<'_>>, horizon: &str) -> Self {
        let of_b = b.map(|b| b.at(Some(horizon))).unwrap_or_default();
        let matched = difference::join(&a.at(Some(horizon)), &of_b);
        let pairs = difference::paired(&matched);
        let scored_in_a = || matched.iter().filter(|(a, _)| a.outcome.share().is_some());
        let is_unscored = |b: &Sample<'_>| b.outcome.is_unscored();
        // A different system may be unable to serve a question, but the same one has lost it.
        let is_same = b.is_some_and(|b| Candidate::from(b) == a.into());
        let is_lost = |b: &Sample<'_>| is_same && b.outcome == Outcome::NotApplicable;

        let of_main = |it: &Matched<'_>| it.0.question.slices.first().cloned();
        let slices = matched.iter().filter_map(|it| Some((of_main(it)?, *it))).into_group_map();
        let slices =
            slices.into_iter().filter_map(|(name, it)| Some((name, Difference::of(a, &it)?)));
        let flipped = pairs.iter().filter(|pair| pair.change() != 0.0);
        let flipped = flipped.sorted_by(|x, y| x.change().total_cmp(&y.change()));
        let flipped = flipped.map(|Paired { question, shares: [a, b] }| ChangedQuestion {
            history: question.history.to_owned(),
            question_id: question.id.clone(),
            question: question.text.clone(),
            a: a.ratio(),
            b: b.ratio(),
        });
        Self {
            benchmark: a.benchmark.label.clone(),
            horizon: horizon.to_owned(),
            metric: a.metric.name.to_owned(),
            a: a.into(),
            b: b.map(Candidate::from),
            overall: Difference::of(a, &matched),
            slices: slices.collect(),
            context_tokens: [&a.at(Some(horizon)), &of_b]
                .map(|it| context::mean_tokens(&series::contexts(it))),
            became_unscored: scored_in_a().filter(|(_, b)| b.is_some_and(is_unscored)).count(),
            missing: scored_in_a().filter(|(_, b)| b.is_none_or(is_lost)).count(),
            only_in_b: of_b.iter().filter_map(|it| it.outcome.share()).count() - pairs.len(),
            flipped: flipped.collect(),
        }
    }

    /// Whether B is lower on the questions that both have scored. A drop of exactly the margin is
    /// allowed, whatever the rounding error.
    fn is_lower(&self, margin: f64) -> bool {
        self.overall.as_ref().is_some_and(|it| -it.observed.difference > margin + 1e-9)
    }

    /// A baseline that fails its hard questions leads on the rest, so the drop must also remain with
    /// failures counted against their side.
    pub(crate) fn drops_beyond(&self, margin: f64) -> bool {
        self.is_lower(margin)
            && self.overall.iter().all(|it| -it.between_low_bounds > margin + 1e-9)
    }

    fn size_warning(&self) -> Option<String> {
        let sizes = ["A", "B"].into_iter().zip(self.context_tokens);
        let place = format!("{} {}", self.benchmark, self.horizon);
        context::size_warning(&place, sizes.filter_map(|(name, tokens)| Some((name, tokens?))))
    }
}

impl From<&Series<'_>> for Candidate {
    fn from(series: &Series<'_>) -> Self {
        let system = system_name(&series.system.label, series.system.setting);
        Self { system, answer_model: series.answer_model() }
    }
}
