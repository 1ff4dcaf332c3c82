//! The waterfall: how many of the oracle's correct answers survive storage, and then retrieval.
//!
//! With O, R and A the answers that are correct from the oracle, readback and search,
//! `p_preserve` is |O ∩ R| / |O| and `p_retrieve` is |O ∩ R ∩ A| / |O ∩ R|.

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_domain::job::Stage;
use memsweep_domain::plan::Plan;
use memsweep_store::Result;
use serde::{Deserialize, Serialize};

use super::attribution::{self, Attribution, MissedAt};
use super::scores::percent;
use super::series::{self, Depth};
use crate::read::History;
use crate::stats::{self, Method, Observation};

/// Counts are of answers, so a question counts once for each repeat.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct WaterfallRow {
    pub(crate) benchmark: String,
    pub(crate) horizon: String,
    pub(crate) system: String,
    pub(crate) answer_model: Option<String>,
    pub(crate) slice: String,
    pub(crate) correct_if: String,
    /// Answers that lack an oracle, readback or search score, and so are in neither rate.
    pub(crate) left_out: usize,
    pub(crate) p_preserve: Rate,
    pub(crate) p_retrieve: Rate,
    pub(crate) correct: usize,
    pub(crate) not_kept: usize,
    pub(crate) not_retrieved: usize,
    pub(crate) not_used: usize,
    pub(crate) undecided: usize,
    #[serde(default, skip_serializing_if = "memsweep_domain::is_default")]
    pub(crate) depth: Depth,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Rate {
    /// From 0 to 100. `None` if `of` is 0.
    pub(crate) value: Option<f64>,
    pub(crate) ci95: Option<[f64; 2]>,
    count: usize,
    pub(crate) of: usize,
}

/// The sort key: benchmark, horizon and reader, then system, then slice.
type RowKey = ([usize; 3], usize, (Depth, String));

struct Counts {
    correct_if: &'static str,
    answers: usize,
    /// Each with the indices of its history and question.
    attributions: Vec<([usize; 2], Attribution)>,
}

#[derive(Default)]
pub(crate) struct WaterfallBuilder(BTreeMap<RowKey, Counts>);

impl WaterfallBuilder {
    pub(crate) fn add(&mut self, history: &History<'_>) -> Result<()> {
        let correct_if = history.benchmark.about().reporting.correct;
        for (result, attribution) in attribution::all(history)? {
            let (cell, question) = (result.cell, history.question(result));
            let is_read_back =
                attribution::readback_of(history.plan, history.system(result)).is_some();
            if !is_read_back || question.evidence.is_empty() || !history.plan.runs(Stage::Judge) {
                continue;
            }
            let table = [cell.benchmark, history.horizon_index(), cell.reader.unwrap_or(0)];
            for (depth, slice) in series::slices(&question.slices) {
                let counts = self.0.entry((table, cell.system, (depth, slice.to_owned())));
                let counts =
                    counts.or_insert(Counts { correct_if, answers: 0, attributions: Vec::new() });
                counts.answers += 1;
                let question = [history.index, cell.question];
                counts.attributions.extend(attribution.map(|it| (question, it)));
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self, plan: &Plan) -> Vec<WaterfallRow> {
        let mut rows = Vec::new();
        for (([benchmark, history, reader], system, (depth, slice)), counts) in self.0 {
            let count =
                |step| counts.attributions.iter().filter(|(_, it)| it.missed_at == step).count();
            let (scored, [p_preserve, p_retrieve]) = rates(&counts.attributions);
            rows.push(WaterfallRow {
                benchmark: plan.benchmarks[benchmark].label.clone(),
                horizon: plan.benchmarks[benchmark].histories[history].horizon.clone(),
                system: plan.systems[system].label.clone(),
                answer_model: plan.readers.get(reader).map(|reader| reader.name.clone()),
                slice,
                correct_if: counts.correct_if.to_owned(),
                left_out: counts.answers - scored,
                p_preserve,
                p_retrieve,
                correct: count(None),
                not_kept: count(Some(MissedAt::NotKept)),
                not_retrieved: count(Some(MissedAt::NotRetrieved)),
                not_used: count(Some(MissedAt::NotUsed)),
                undecided: count(Some(MissedAt::Undecided)),
                depth,
            });
        }
        rows
    }
}

/// The number of answers with all three scores, and `p_preserve` and `p_retrieve` among them.
fn rates(attributions: &[([usize; 2], Attribution)]) -> (usize, [Rate; 2]) {
    let all_three = |&(question, it): &([usize; 2], Attribution)| {
        Some((question, [it.oracle?, it.readback?, it.missed_at.is_none()]))
    };
    let scored = attributions.iter().filter_map(all_three).collect_vec();
    let rate = |step: usize| {
        let reached = scored.iter().filter(|(_, correct)| correct[..step].iter().all(|it| *it));
        let reached = reached.map(|(question, correct)| (*question, correct[step])).collect_vec();
        let passes = |answers: &[([usize; 2], bool)]| answers.iter().filter(|it| it.1).count();
        // A question's repeats are one observation, or they would narrow the interval.
        let observe = |repeats: &[([usize; 2], bool)]| {
            let (weight, [history, _]) = (repeats.len() as f64, repeats[0].0);
            Observation { value: passes(repeats) as f64 / weight, weight, history, stratum: 0 }
        };
        let questions = reached.chunk_by(|a, b| a.0 == b.0).map(observe).collect_vec();
        let value = (!reached.is_empty()).then(|| percent(stats::mean(&questions)));
        let interval = value.map(|_| stats::score_interval(&questions, Method::ClusteredT));
        let ci95 = interval.map(|interval| interval.ends.map(percent));
        Rate { value, ci95, count: passes(&reached), of: reached.len() }
    };
    (scored.len(), [rate(1), rate(2)])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 1,522 questions with sets of these sizes: |O|, |O ∩ R|, |O ∩ R ∩ A|, |R| and |A|.
    fn published([o, or, ora, r, a]: [usize; 5]) -> [String; 2] {
        let attribution = |q: usize| {
            let readback = q < or || (o..o + r - or).contains(&q);
            let correct = q < ora || (or..or + a - ora).contains(&q);
            let missed_at = (!correct).then_some(MissedAt::Undecided);
            ([q % 10, q], Attribution { oracle: Some(q < o), readback: Some(readback), missed_at })
        };
        rates(&(0..1522).map(attribution).collect_vec())
            .1
            .map(|rate| format!("{:.2}", rate.value.unwrap()))
    }

    #[test]
    fn subtlememorys_published_rates_follow_from_its_sets() {
        assert_eq!(published([1300, 1215, 982, 1254, 1065]), ["93.46", "80.82"]);
        assert_eq!(published([1300, 508, 384, 558, 489]), ["39.08", "75.59"]);
    }

    #[test]
    fn repeats_do_not_narrow_an_interval() {
        let interval = |repeats: usize| {
            let attribution = |n: usize| {
                let missed_at = (n < repeats).then_some(MissedAt::NotUsed);
                (
                    [0, n / repeats],
                    Attribution { oracle: Some(true), readback: Some(true), missed_at },
                )
            };
            rates(&(0..4 * repeats).map(attribution).collect_vec()).1.map(|rate| rate.ci95)
        };
        assert_eq!(interval(10), interval(1));
    }

    #[test]
    fn a_rate_of_nothing_has_no_value() {
        let attribution =
            |oracle| ([0; 2], Attribution { oracle, readback: Some(true), missed_at: None });
        let (scored, rates) = rates(&[attribution(Some(false)), attribution(None)]);
        assert_eq!((scored, rates.map(|rate| rate.value)), (1, [None, None]));
    }
}
