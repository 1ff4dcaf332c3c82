//! Each question's score on each metric, by system and reader. All scores are computed from these.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use itertools::{Itertools, chain};
use memsweep_benchmarks::{Metric, Reporting, Share};
use memsweep_domain::Key;
use memsweep_domain::job::Stage;
use memsweep_domain::plan::{
    Access, BenchmarkVariant, Protocol, Role, Setting, Stop, SystemVariant,
};
use memsweep_store::Result;
use serde::{Deserialize, Serialize};

use super::context::{ContextShape, ContextShapes};
use crate::read::outcome::{Outcome, answer_outcomes, over_repeats, retrieval_outcomes};
use crate::read::{CellResult, History};
use crate::stats::{Method, Observation};

/// The slice of the questions that `no-context` got wrong.
pub(crate) const NEEDS_MEMORY: &str = "no_context:failed";

/// A question without its answer key.
pub(crate) struct QuestionInfo<'a> {
    pub(crate) horizon: &'a str,
    pub(crate) history: &'a str,
    pub(crate) id: String,
    pub(crate) text: String,
    /// The main slice comes first.
    pub(crate) slices: Vec<String>,
    /// Further slices, which the report works out.
    pub(crate) finer: Vec<String>,
    /// A hash of the question and its answer key, to match it across sweeps.
    pub(crate) content: Key,
    /// The indices of its history and of its main slice.
    groups: (usize, usize),
}

/// How fine a slice is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Depth {
    #[default]
    All,
    Main,
    Finer,
}

/// The slices that a question counts in: `all`, and then its own.
pub(crate) fn slices(own: &[String]) -> impl Iterator<Item = (Depth, &str)> {
    let depths = chain([Depth::All, Depth::Main], std::iter::repeat(Depth::Finer));
    depths.zip(chain(["all"], own.iter().map(String::as_str)))
}

#[derive(Clone)]
pub(crate) struct Sample<'a> {
    pub(crate) question: Rc<QuestionInfo<'a>>,
    /// The mean over its repeats.
    pub(crate) outcome: Outcome,
    /// Set if the question is excluded: what its outcome would have been.
    pub(crate) excluded: Option<Outcome>,
    /// Empty unless there are several repeats.
    pub(crate) repeats: Vec<Outcome>,
    /// Of its first repeat, on the headline metric.
    pub(crate) context: Option<ContextShape>,
}

/// One metric of one system and reader, on all the questions of one benchmark.
pub(crate) struct Series<'a> {
    pub(crate) benchmark: &'a BenchmarkVariant,
    pub(crate) system: &'a SystemVariant,
    /// `None` on a retrieval metric.
    pub(crate) reader: Option<&'a Role>,
    pub(crate) metric: &'static Metric,
    pub(crate) reporting: Reporting,
    pub(crate) is_headline: bool,
    pub(crate) method: Method,
    /// Whether its questions were drawn from more.
    pub(crate) is_sample: bool,
    pub(crate) samples: Vec<Sample<'a>>,
}

impl<'a> Series<'a> {
    pub(crate) fn answer_model(&self) -> Option<String> {
        self.reader.map(|reader| reader.name.clone())
    }

    /// Whether its sweep may have dropped it early. Its horizons then have any weights, and are not combined.
    pub(crate) fn may_stop(&self) -> bool {
        self.method == Method::AnytimeValid
    }

    /// The name of one horizon, or of all of them together.
    pub(crate) fn horizon_name(&self, horizon: Option<&str>) -> String {
        horizon.map_or_else(|| horizons(self.benchmark).join("+"), str::to_owned)
    }

    /// The samples of one horizon, or of all.
    pub(crate) fn at(&self, horizon: Option<&str>) -> Vec<&Sample<'a>> {
        let wanted = |sample: &&Sample<'_>| horizon.is_none_or(|it| it == sample.question.horizon);
        self.samples.iter().filter(wanted).collect()
    }

    /// The metric's value over these questions, from 0 to 1.
    pub(crate) fn pool(&self, shares: &[(&QuestionInfo<'_>, Share)]) -> Option<f64> {
        self.metric.pool(&with_groups(shares))
    }

    pub(crate) fn total(&self, shares: &[(&QuestionInfo<'_>, Share)]) -> Option<Share> {
        self.metric.total(&with_groups(shares))
    }

    /// Each question's score, with its weight in that value.
    pub(crate) fn observations(&self, shares: &[(&QuestionInfo<'_>, Share)]) -> Vec<Observation> {
        let observation = |((question, share), weight): (&(&QuestionInfo<'_>, Share), f64)| {
            let (history, stratum) = question.groups;
            Observation { value: share.ratio(), weight, history, stratum }
        };
        shares.iter().zip(self.metric.weights(&with_groups(shares))).map(observation).collect()
    }
}

fn with_groups(shares: &[(&QuestionInfo<'_>, Share)]) -> Vec<((usize, usize), Share)> {
    shares.iter().map(|(question, share)| (question.groups, *share)).collect()
}

pub(crate) fn contexts(samples: &[&Sample<'_>]) -> Vec<ContextShape> {
    samples.iter().filter_map(|sample| sample.context).collect()
}

pub(crate) fn system_name(label: &str, setting: Setting) -> String {
    match setting {
        Setting::Search => label.to_owned(),
        Setting::Readback => format!("{label} ({setting})"),
    }
}

pub(crate) fn horizons(benchmark: &BenchmarkVariant) -> Vec<&str> {
    benchmark.histories.iter().map(|history| history.horizon.as_str()).dedup().collect()
}

#[derive(Default)]
pub(crate) struct SeriesBuilder<'a> {
    /// By benchmark, system, reader and metric. Retrieval metrics come after every reader's.
    series: BTreeMap<[usize; 4], Series<'a>>,
    strata: HashMap<Option<String>, usize>,
    contexts: ContextShapes,
}

impl<'a> SeriesBuilder<'a> {
    pub(crate) fn add(&mut self, history: &History<'a>) -> Result<()> {
        let (about, plan) = (history.benchmark.about(), history.plan);
        let questions = self.questions(history);
        for repeats in history.results.chunk_by(|_, next| next.cell.repeat > 0) {
            let first = &repeats[0];
            let question = &questions[first.cell.question];
            if plan.runs(Stage::Judge) {
                let outcomes = repeats.iter().map(|it| answer_outcomes(history, it)).collect_vec();
                self.push(history, first, question, (first.cell.reader, about.metrics), &outcomes)?;
            }
            if plan.runs(Stage::Search) && first.cell.reader.unwrap_or(0) == 0 {
                let outcomes = repeats.iter().map(|result| retrieval_outcomes(history, result));
                let outcomes: Vec<_> = outcomes.collect::<Result<_, _>>()?;
                self.push(history, first, question, (None, about.retrieval_metrics), &outcomes)?;
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Vec<Series<'a>> {
        self.series.into_values().collect()
    }

    fn questions(&mut self, history: &History<'a>) -> Vec<Rc<QuestionInfo<'a>>> {
        let (mut asked, needs_memory) = (Vec::new(), failed_without_context(history));
        let cluster = history.cluster();
        for (index, question) in history.questions.iter().enumerate() {
            let mut finer = history.benchmark.derived_slices(question);
            finer.extend(needs_memory.contains(&index).then(|| NEEDS_MEMORY.to_owned()));
            let next = self.strata.len();
            let stratum = *self.strata.entry(question.slices.first().cloned()).or_insert(next);
            asked.push(Rc::new(QuestionInfo {
                horizon: &history.data.horizon,
                history: &history.data.name,
                id: question.id.clone(),
                text: question.query.text.clone(),
                slices: question.slices.clone(),
                finer,
                content: Key::of("question", &(&question.query, &question.rubric)),
                groups: (cluster, stratum),
            }));
        }
        asked
    }

    /// Adds a question to each metric's series. `repeats` is indexed by repeat and then by metric.
    fn push(
        &mut self,
        history: &History<'a>,
        result: &CellResult,
        question: &Rc<QuestionInfo<'a>>,
        (reader, metrics): (Option<usize>, &'static [Metric]),
        repeats: &[Vec<Outcome>],
    ) -> Result<()> {
        let (plan, reporting) = (history.plan, history.benchmark.about().reporting);
        for (index, metric) in metrics.iter().enumerate() {
            let key =
                [result.cell.benchmark, result.cell.system, reader.unwrap_or(usize::MAX), index];
            let is_headline = index == 0 && (reader.is_some() || !plan.runs(Stage::Judge));
            let bootstraps =
                is_headline && reporting.bootstraps && plan.protocol == Protocol::Paper;
            let series = self.series.entry(key).or_insert_with(|| Series {
                benchmark: history.variant,
                system: history.system(result),
                reader: reader.map(|reader| &plan.readers[reader]),
                metric,
                reporting,
                is_headline,
                method: match plan.stop {
                    Stop::Decided => Method::AnytimeValid,
                    Stop::Never if bootstraps => Method::Bootstrap,
                    Stop::Never => Method::ClusteredT,
                },
                is_sample: plan.sampling.is_some(),
                samples: Vec::new(),
            });
            let outcomes = repeats.iter().map(|outcomes| outcomes[index]);
            let each = if repeats.len() > 1 { outcomes.clone().collect() } else { Vec::new() };
            let (question, outcome) = (Rc::clone(question), over_repeats(outcomes));
            let excluded = result.excluded.as_ref().map(|_| outcome);
            let outcome = excluded.map_or(outcome, |_| Outcome::NotApplicable);
            let context = is_headline.then(|| self.contexts.shape(history, result)).transpose()?;
            series.samples.push(Sample {
                question,
                outcome,
                excluded,
                repeats: each,
                context: context.flatten(),
            });
        }
        Ok(())
    }
}

/// The questions for which a system with no memory has scores, none of them full marks.
pub(crate) fn failed_without_context(history: &History<'_>) -> HashSet<usize> {
    let floor = history.results.iter().filter(|it| history.system(it).access == Access::Nothing);
    let best = floor
        .filter_map(|it| Some((it.cell.question, it.score()? >= 1.0)))
        .into_grouping_map()
        .max();
    best.into_iter().filter(|(_, is_right)| !is_right).map(|(question, _)| question).collect()
}
