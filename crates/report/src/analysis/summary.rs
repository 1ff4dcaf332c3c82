//! Systems by benchmarks, over one sweep or several, with the best of each column and its ties.

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_domain::plan::{Access, BenchmarkVariant, Setting};
use memsweep_store::Result;
use serde::{Deserialize, Serialize};

use super::difference::{self, Difference};
use super::notes;
use super::scores::Figure;
use super::series::{self, Series, SeriesBuilder};
use crate::read::Revision;

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub(crate) columns: Vec<Column>,
    /// What a reader must know, such as that a run was of a sample.
    pub(crate) warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Column {
    pub(crate) benchmark: String,
    pub(crate) horizon: String,
    pub(crate) answer_model: Option<String>,
    pub(crate) metric: String,
    /// The sweeps that it is from, if another column has the same heading.
    pub(crate) sweeps: Vec<String>,
    pub(crate) entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) system: String,
    pub(crate) figure: Figure,
    /// It has the highest low bound. The oracle is no competitor.
    pub(crate) is_best: bool,
    /// A paired test does not set it below the best.
    pub(crate) is_tied: bool,
}

/// A system's results in one column.
struct Candidate<'a> {
    name: String,
    /// Its revision.
    origin: String,
    series: &'a Series<'a>,
    horizon: &'a str,
    figure: Figure,
}

impl Summary {
    pub(crate) fn new(revisions: &[Revision<'_>]) -> Result<Self> {
        let all: Vec<_> = revisions.iter().map(headlines).try_collect()?;
        let columns = candidates(revisions, &all);
        // As in one report, the correction is over every pair.
        let pairs = columns.iter().enumerate().flat_map(|(column, candidates)| {
            (0..candidates.len()).array_combinations().filter_map(move |[a, b]| {
                let [first, second] =
                    [a, b].map(|at| candidates[at].series.at(Some(candidates[at].horizon)));
                Some((
                    (column, a, b),
                    Difference::of(candidates[a].series, &difference::join(&first, &second))?,
                ))
            })
        });
        let mut pairs = pairs.collect_vec();
        difference::conclude(pairs.iter_mut().map(|(_, difference)| difference));
        let open =
            pairs.into_iter().filter(|(_, it)| !it.significant).map(|(pair, _)| pair).collect_vec();
        let column = |(index, candidates): (usize, &Vec<Candidate<'_>>)| {
            Column::new(candidates, |a, b| open.contains(&(index, a.min(b), a.max(b))))
        };
        let warning = |it: &Revision<'_>| {
            Some(format!("{}: {}", it.plan.name, notes::partial_run(&it.plan)?))
        };
        let mut columns = columns.iter().enumerate().map(column).collect_vec();
        let heading = |it: &Column| {
            (it.benchmark.clone(), it.horizon.clone(), it.answer_model.clone(), it.metric.clone())
        };
        let repeated = columns.iter().map(heading).duplicates().collect_vec();
        for column in columns.iter_mut().filter(|it| !repeated.contains(&heading(it))) {
            column.sweeps.clear();
        }
        let apart = (!repeated.is_empty()).then(|| {
            "Columns that name their sweeps differ in their questions or their judging, and do not compare.".to_owned()
        });
        let unranked = revisions.iter().zip(&all).filter(|(_, series)| series.is_empty());
        let unranked = unranked.map(|(it, _)| format!("{} has no ranked scores.", it.plan.name));
        let warnings = revisions.iter().filter_map(warning).chain(unranked).chain(apart);
        Ok(Self { columns, warnings: warnings.unique().collect() })
    }
}

fn headlines<'a>(revision: &'a Revision<'_>) -> Result<Vec<Series<'a>>> {
    let mut series = SeriesBuilder::default();
    revision.histories().try_for_each(|history| series.add(&history?))?;
    let is_ranked = |it: &Series<'_>| it.is_headline && it.system.setting == Setting::Search;
    Ok(series.finish().into_iter().filter(is_ranked).collect())
}

/// Sweeps share a column if they have the same benchmark, data, answer model, judging and metric. A system
/// that is in one column twice is named with its revision everywhere.
fn candidates<'a>(
    revisions: &[Revision<'_>],
    all: &'a [Vec<Series<'a>>],
) -> Vec<Vec<Candidate<'a>>> {
    let mut found = Vec::new();
    for (revision, series) in
        revisions.iter().zip(all).flat_map(|(it, all)| all.iter().map(move |one| (it, one)))
    {
        for horizon in series::horizons(series.benchmark) {
            let histories = series.benchmark.histories.iter().filter(|it| it.horizon == horizon);
            let data = histories.map(|it| (it.sessions, it.questions)).sorted().collect_vec();
            let BenchmarkVariant { judges, judge_prompt, excluded, .. } = series.benchmark;
            let judges = judges.iter().map(|it| &it.name).sorted().collect_vec();
            let judging =
                series.reader.map(|_| (judges, &judge_prompt.template, revision.plan.protocol));
            let data = Key::of("column", &(data, judging, excluded));
            let column =
                (&series.benchmark.label, horizon, series.answer_model(), series.metric.name, data);
            found.push((column, revision, series, horizon));
        }
    }
    let labels = found.iter().map(|(column, _, series, _)| (column, &series.system.label));
    let repeated = labels.duplicates().map(|(_, label)| label).collect_vec();
    let candidate =
        |&(_, revision, series, horizon): &(_, &Revision<'_>, &'a Series<'a>, &'a str)| {
            let label = &series.system.label;
            let origin = format!("{}@{}", revision.plan.name, revision.number);
            let figure = Figure::of(series, &series.at(Some(horizon)));
            Candidate {
                name: if repeated.contains(&label) {
                    format!("{label} ({origin})")
                } else {
                    label.clone()
                },
                origin,
                series,
                horizon,
                figure,
            }
        };
    let of_column = |column| found.iter().filter(|it| it.0 == column).map(candidate).collect();
    found.iter().map(|it| it.0.clone()).unique().map(of_column).collect()
}

impl Column {
    /// `are_tied` is given two indices.
    fn new(candidates: &[Candidate<'_>], are_tied: impl Fn(usize, usize) -> bool) -> Self {
        let low = |it: &Candidate<'_>| {
            let competes = it.series.system.access != Access::Evidence;
            it.figure.value.and(it.figure.bounds).filter(|_| competes).map(|[low, _]| low)
        };
        let highest = candidates.iter().filter_map(low).max_by(f64::total_cmp);
        let is_best = |it: &Candidate<'_>| highest.is_some() && low(it) == highest;
        let best = candidates.iter().position(is_best);
        let entry = |(index, it): (usize, &Candidate<'_>)| Entry {
            system: it.name.clone(),
            figure: it.figure.clone(),
            is_best: is_best(it),
            is_tied: !is_best(it) && low(it).and(best).is_some_and(|best| are_tied(index, best)),
        };
        let Candidate { series, horizon, .. } = candidates[0];
        Self {
            benchmark: series.benchmark.label.clone(),
            horizon: horizon.to_owned(),
            answer_model: series.answer_model(),
            metric: series.metric.name.to_owned(),
            sweeps: candidates.iter().map(|it| it.origin.clone()).unique().collect(),
            entries: candidates.iter().enumerate().map(entry).collect(),
        }
    }
}
