//! Ranks systems by score, with their cost, latency and pairwise differences.

use std::collections::HashSet;
use std::num::NonZeroUsize;

use itertools::Itertools;
use memsweep_benchmarks::OverHorizons;
use memsweep_domain::job::Stage;
use memsweep_domain::plan::{Access, Plan, Setting, Stop};
use serde::{Deserialize, Serialize};

use super::context;
use super::cost::{CostRow, GroupBy};
use super::difference::{self, Difference};
use super::scores::Figure;
use super::series::{self, Sample, Series};

/// The systems of one benchmark, horizon and reader, in the `search` setting.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Leaderboard {
    pub(crate) benchmark: String,
    pub(crate) horizon: String,
    pub(crate) answer_model: Option<String>,
    pub(crate) metric: String,
    /// By the low bound of their scores, so that failing earns no place.
    pub(crate) systems: Vec<Entry>,
    /// Each system against each below it.
    pub(crate) pairs: Vec<Pair>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) system: String,
    pub(crate) access: Access,
    pub(crate) agent: bool,
    #[serde(flatten)]
    pub(crate) figure: Figure,
    /// The best and worst rank that are consistent with the significant differences.
    pub(crate) rank: Option<[usize; 2]>,
    /// The cost of one repeat without reuse. Judging is left out, as a cost of the benchmark.
    pub(crate) usd: Option<f64>,
    /// The same for one question. Each stage is divided by the questions that have been through it.
    pub(crate) usd_per_question: Option<f64>,
    /// Its three parts, and then that of judging.
    pub(crate) usd_by_stage: Vec<Option<f64>>,
    /// What the reader is shown, as a mean for a question.
    pub(crate) context_tokens: Option<f64>,
    pub(crate) context_budget: Option<NonZeroUsize>,
    /// Whether its hits come with their sessions or dates. `None` if it has none.
    pub(crate) has_headers: Option<bool>,
    /// The median search plus the median answer.
    pub(crate) seconds: Option<f64>,
    pub(crate) on_usd_frontier: bool,
    pub(crate) on_seconds_frontier: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Pair {
    pub(crate) system: String,
    pub(crate) baseline: String,
    /// Questions that only one of them has a score for.
    pub(crate) left_out: usize,
    #[serde(flatten)]
    pub(crate) difference: Difference,
}

pub(crate) fn all(plan: &Plan, series: &[Series<'_>], costs: &[CostRow]) -> Vec<Leaderboard> {
    let ranked = series.iter().filter(|s| s.is_headline && s.system.setting == Setting::Search);
    let mut boards = Vec::new();
    for all in ranked.collect_vec().chunk_by(|a, b| std::ptr::eq(a.benchmark, b.benchmark)) {
        let horizons = series::horizons(all[0].benchmark);
        let pools = horizons.len() > 1
            && !all[0].may_stop()
            && all[0].reporting.over_horizons == OverHorizons::Pooled;
        for horizon in horizons.into_iter().map(Some).chain(pools.then_some(None)) {
            for reader in all.iter().map(|series| series.reader).unique_by(|r| r.map(|r| &r.name)) {
                let ranked = all.iter().copied().filter(|series| series.reader == reader);
                let ranked = ranked
                    .filter(|series| horizon.is_some() || has_every_horizon(series))
                    .collect_vec();
                boards.extend(
                    (!ranked.is_empty()).then(|| Leaderboard::new(plan, &ranked, horizon, costs)),
                );
            }
        }
    }
    let pairs = boards.iter_mut().flat_map(|board| &mut board.pairs);
    difference::conclude(pairs.map(|pair| &mut pair.difference));
    for board in &mut boards {
        board.rank();
        // Scores over different histories do not order systems. Their pairs do.
        if plan.stop == Stop::Decided {
            board.systems.sort_by_key(|entry| entry.rank.unwrap_or([usize::MAX; 2]));
        }
    }
    boards
}

/// An import that lacks the hard horizon must not be ranked on the easy one alone.
fn has_every_horizon(series: &Series<'_>) -> bool {
    let Some(imported) = &series.system.setup.imported else { return true };
    let (label, reader) = (&series.benchmark.label, series.answer_model().unwrap_or_default());
    series::horizons(series.benchmark).into_iter().all(|horizon| {
        imported.covers.contains(&[label.clone(), horizon.to_owned(), reader.clone()])
    })
}

impl Leaderboard {
    fn new(plan: &Plan, ranked: &[&Series<'_>], horizon: Option<&str>, costs: &[CostRow]) -> Self {
        let low = |entry: &Entry| {
            entry.figure.value.and(entry.figure.bounds).map_or(-1.0, |[low, _]| low)
        };
        let entries =
            ranked.iter().map(|series| (*series, Entry::new(plan, series, horizon, costs)));
        let entries = entries.sorted_by(|(_, a), (_, b)| low(b).total_cmp(&low(a))).collect_vec();
        let mut pairs = Vec::new();
        for [(above, entry), (below, baseline)] in entries.iter().array_combinations() {
            let matched = difference::join(&below.at(horizon), &above.at(horizon));
            pairs.extend(Difference::of(below, &matched).map(|difference| Pair {
                system: entry.system.clone(),
                baseline: baseline.system.clone(),
                left_out: entry.figure.n + baseline.figure.n - 2 * difference.n,
                difference,
            }));
        }
        let mut systems = entries.into_iter().map(|(_, entry)| entry).collect_vec();
        let [cheap, quick] = [|e: &Entry| e.usd_per_question, |e: &Entry| e.seconds]
            .map(|cost| pareto_frontier(&systems.iter().map(|e| e.point(cost(e))).collect_vec()));
        for (entry, on) in systems.iter_mut().zip(cheap.into_iter().zip(quick)) {
            (entry.on_usd_frontier, entry.on_seconds_frontier) = on;
        }
        Self {
            benchmark: ranked[0].benchmark.label.clone(),
            horizon: ranked[0].horizon_name(horizon),
            answer_model: ranked[0].answer_model(),
            metric: ranked[0].metric.name.to_owned(),
            systems,
            pairs,
        }
    }

    fn rank(&mut self) {
        let decided = self.pairs.iter().filter(|pair| pair.difference.significant);
        let decided = decided.map(|Pair { system, baseline, difference, .. }| {
            if difference.observed.difference > 0.0 {
                (system, baseline)
            } else {
                (baseline, system)
            }
        });
        let (winners, losers): (Vec<_>, Vec<_>) = decided.unzip();
        let places = self.systems.iter().filter(|entry| entry.figure.value.is_some()).count();
        for entry in &mut self.systems {
            let times = |among: &[&String]| among.iter().filter(|it| ***it == entry.system).count();
            entry.rank = entry.figure.value.map(|_| [1 + times(&losers), places - times(&winners)]);
        }
    }
}

impl Entry {
    fn new(plan: &Plan, series: &Series<'_>, horizon: Option<&str>, costs: &[CostRow]) -> Self {
        let (system, reader) = (series.system, series.reader.map(|reader| &reader.name));
        let side_models =
            system.setup.side_models().map(|it| Some(it.name.to_string())).collect_vec();
        let is_own = |row: &&CostRow| {
            row.by == [GroupBy::Horizon, GroupBy::System, GroupBy::Stage, GroupBy::Model]
                && row.benchmark.as_ref() == Some(&series.benchmark.label)
                && horizon.is_none_or(|horizon| row.horizon.as_deref() == Some(horizon))
                && (row.system.as_ref(), row.setting) == (Some(&system.label), Some(system.setting))
                && match row.stage {
                    Some(Stage::Answer) => {
                        row.model.as_ref() == reader
                            || side_models.contains(&row.model)
                            || (side_models.is_empty() && row.model.is_none())
                    }
                    _ => true,
                }
        };
        let with_judging = costs.iter().filter(is_own).collect_vec();
        let own = with_judging
            .iter()
            .copied()
            .filter(|row| row.stage != Some(Stage::Judge))
            .collect_vec();
        let medians = own.iter().filter_map(|row| Some(row.question_seconds?.p50));
        // Lines of a batch are not timed, and the few other calls would stand for them all.
        let is_timed =
            |row: &&CostRow| row.stage != Some(Stage::Answer) || 2 * row.batched_calls <= row.calls;
        let once = |row: &&CostRow| {
            let times = if row.stage >= Some(plan.repeat_from) { plan.repeats } else { 1 };
            Some(row.usd_without_reuse? / f64::from(times))
        };
        let samples = series.at(horizon);
        let (figure, contexts) = (Figure::of(series, &samples), series::contexts(&samples));
        let has_cost = figure.value.is_some() && !system.is_imported();
        let per_question = |stage: &Stage| {
            let rows = with_judging.iter().copied().filter(|row| row.stage == Some(*stage));
            cost_per_question(plan, series, &samples, rows).filter(|_| has_cost)
        };
        let usd_by_stage = Stage::ALL.iter().map(per_question).collect_vec();
        Self {
            usd_per_question: usd_by_stage[..Stage::Judge as usize].iter().copied().sum(),
            usd_by_stage,
            system: system.label.clone(),
            access: system.access,
            agent: system.is_agent(),
            rank: None,
            usd: own.iter().map(once).sum::<Option<f64>>().filter(|_| has_cost),
            context_tokens: context::mean_tokens(&contexts),
            context_budget: system.context_tokens,
            has_headers: context::has_headers(&contexts),
            // Medians cannot be pooled.
            seconds: horizon
                .and(figure.value)
                .filter(|_| own.iter().all(is_timed))
                .and(medians.reduce(|a, b| a + b)),
            on_usd_frontier: false,
            on_seconds_frontier: false,
            figure,
        }
    }

    /// Cost and score. `None` for the oracle, which is not a real system, and for an unfinished
    /// system, which looks cheaper than it is.
    fn point(&self, cost: Option<f64>) -> Option<(f64, f64)> {
        let competes = self.access != Access::Evidence && self.figure.unscored == 0;
        cost.zip(self.figure.value).filter(|_| competes)
    }
}

/// What one stage costs for one question, from its `rows`. Work that is still to do does not lower it.
fn cost_per_question<'a>(
    plan: &Plan,
    series: &Series<'_>,
    samples: &[&Sample<'_>],
    rows: impl Iterator<Item = &'a CostRow>,
) -> Option<f64> {
    let asked: HashSet<_> =
        samples.iter().map(|it| (it.question.horizon, it.question.history)).collect();
    let histories = series.benchmark.histories.iter();
    let histories = histories.filter(|it| asked.contains(&(&*it.horizon, &*it.name)));
    let sessions: usize = histories.map(|it| it.given_to(&series.system.setup).1).sum();
    let builds = if plan.repeat_from == Stage::Inject { plan.repeats } else { 1 };
    let is_whole = samples.iter().all(|it| !it.outcome.is_unscored());
    let of_model = |rows: &[&CostRow]| {
        let total =
            |count: fn(&CostRow) -> usize| rows.iter().copied().map(count).sum::<usize>() as f64;
        let questions = match rows[0].stage {
            Some(Stage::Inject) if is_whole => samples.len() as f64 * f64::from(builds),
            Some(Stage::Inject) => {
                samples.len() as f64 * total(|row| row.sessions) / sessions.max(1) as f64
            }
            _ => total(|row| row.questions),
        };
        let usd = rows.iter().map(|row| row.usd_without_reuse).sum::<Option<f64>>()?;
        Some(if questions > 0.0 { usd / questions } else { 0.0 })
    };
    let rows = rows.sorted_by_key(|row| &row.model).collect_vec();
    rows.chunk_by(|a, b| a.model == b.model)
        .map(of_model)
        .try_fold(0.0, |sum, usd| Some(sum + usd?))
}

fn pareto_frontier(points: &[Option<(f64, f64)>]) -> Vec<bool> {
    let dominates = |a: (f64, f64), b: (f64, f64)| a.0 <= b.0 && a.1 >= b.1 && a != b;
    let unbeaten = |point| !points.iter().flatten().any(|other| dominates(*other, point));
    points.iter().map(|point| point.is_some_and(unbeaten)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_frontier_has_the_unbeaten_and_no_unknown_cost() {
        let points =
            [Some((1.0, 50.0)), Some((2.0, 50.0)), Some((3.0, 70.0)), None, Some((1.0, 50.0))];
        assert_eq!(super::pareto_frontier(&points), [true, false, true, false, true]);
    }
}
