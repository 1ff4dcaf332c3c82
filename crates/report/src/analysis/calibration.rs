//! How often judges pass an answer that is known to be wrong, or fail one that is known to be right.

use std::collections::{BTreeMap, HashSet};

use itertools::{Itertools, chain};
use memsweep_domain::Reason;
use memsweep_domain::saved::Planted;
use memsweep_store::Result;
use serde::{Deserialize, Serialize};

use super::cost::TotalCost;
use super::report::FORMAT_VERSION;
use super::scores::percent;
use crate::read::{CellResult, History, Revision};
use crate::stats::{self, Method, Observation};

const PANEL: &str = "panel";

#[derive(Serialize, Deserialize)]
pub struct Calibration {
    format_version: u32,
    pub(crate) sweep: String,
    pub(crate) rates: Vec<ErrorRate>,
    pub(crate) cost: TotalCost,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ErrorRate {
    pub(crate) benchmark: String,
    /// A judge's name, or `panel` for several together.
    pub(crate) judge: String,
    pub(crate) kind: Planted,
    pub(crate) error: JudgeError,
    /// From 0 to 100: the score that wrong answers got, or that right ones lost.
    pub(crate) value: Option<f64>,
    pub(crate) ci95: Option<[f64; 2]>,
    pub(crate) n: usize,
    pub(crate) unscored: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum JudgeError {
    FalsePass,
    FalseFail,
    /// Where an answer is judged on criteria, some of which even a wrong one meets.
    ScoreEarned,
}

impl Calibration {
    pub(crate) fn new(revision: &Revision<'_>) -> Result<Self> {
        // By benchmark, judge and kind. The panel comes before its judges.
        let mut errors = BTreeMap::<_, Vec<Option<Observation>>>::new();
        let mut has_partial_marks = HashSet::new();
        for history in revision.histories() {
            let history = history?;
            if history.questions.iter().any(|it| history.checks(it, "").len() > 1) {
                has_partial_marks.insert(&history.variant.name);
            }
            for result in history.results.iter().filter(|it| was_planted(it)) {
                let Ok(kind) = history.system(result).label.parse::<Planted>() else { continue };
                let judges = 0..result.votes.len();
                for judge in chain((judges.len() > 1).then_some(None), judges.map(Some)) {
                    let score =
                        judge.map_or_else(|| result.score(), |it| score_by(it, &history, result));
                    let error =
                        score.map(|score| if kind.is_right() { 1.0 - score } else { score });
                    let error = error.map(|value| Observation {
                        value,
                        weight: 1.0,
                        history: history.index,
                        stratum: 0,
                    });
                    errors.entry((result.cell.benchmark, judge, kind)).or_default().push(error);
                }
            }
        }
        let rates = errors.into_iter().map(|((benchmark, judge, kind), all)| {
            let (benchmark, known) =
                (&revision.plan.benchmarks[benchmark], all.iter().flatten().copied().collect_vec());
            let any = !known.is_empty();
            ErrorRate {
                benchmark: benchmark.label.clone(),
                judge: judge.map_or(PANEL, |it| &benchmark.judges[it].name).to_owned(),
                kind,
                error: match (kind.is_right(), has_partial_marks.contains(&benchmark.name)) {
                    (true, _) => JudgeError::FalseFail,
                    (false, false) => JudgeError::FalsePass,
                    (false, true) => JudgeError::ScoreEarned,
                },
                value: any.then(|| percent(stats::mean(&known))),
                ci95: any
                    .then(|| stats::sample_interval(&known, Method::ClusteredT).ends.map(percent)),
                n: known.len(),
                unscored: all.len() - known.len(),
            }
        });
        let (sweep, cost) = (revision.plan.name.clone(), TotalCost::new(revision)?);
        Ok(Self { format_version: FORMAT_VERSION, sweep, rates: rates.collect(), cost })
    }
}

fn was_planted(result: &CellResult) -> bool {
    let reason = result.shares.as_ref().err().map(|failure| failure.reason);
    !matches!(reason, Some(Reason::NotApplicable | Reason::NotImported))
}

/// The headline score, had this judge decided alone.
fn score_by(judge: usize, history: &History<'_>, result: &CellResult) -> Option<f64> {
    let answer = &result.answer.as_ref().ok()?.text;
    let shares = history.score(history.question(result), answer, &result.votes[judge..=judge])?;
    Some(shares.ok()?.first()?.as_ref()?.ratio())
}
