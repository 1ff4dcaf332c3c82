//! How much of what a reader can do survives keeping, and then retrieving.
//!
//! With O, R and A the answers that are correct from the oracle, readback and search,
//! `p_preserve` is |O ∩ R| / |O| and `p_retrieve` is |O ∩ R ∩ A| / |O ∩ R|.

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_domain::job::Stage;
use memsweep_domain::plan::Plan;
use memsweep_store::Error;
use serde::Serialize;

use crate::blame::{self, Course, Step};
use crate::marks::{self, Depth};
use crate::scores::percent;
use crate::stats::{self, Method, Observation};
use crate::trace::History;

/// Counts are of answers, so a question counts once for each repeat.
#[derive(Debug, Serialize)]
pub(crate) struct Row {
    pub(crate) benchmark: String,
    pub(crate) horizon: String,
    pub(crate) system: String,
    pub(crate) answer_model: Option<String>,
    pub(crate) slice: String,
    /// What counts as correct.
    pub(crate) correct_if: &'static str,
    /// Those with evidence that lack a score in any of the three, and are in neither rate.
    pub(crate) left_out: usize,
    pub(crate) p_preserve: Rate,
    pub(crate) p_retrieve: Rate,
    pub(crate) correct: usize,
    pub(crate) not_kept: usize,
    pub(crate) not_retrieved: usize,
    pub(crate) not_used: usize,
    pub(crate) undecided: usize,
    #[serde(skip)]
    pub(crate) depth: Depth,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Rate {
    /// From 0 to 100. `None` if `of` is 0.
    pub(crate) value: Option<f64>,
    pub(crate) ci95: Option<[f64; 2]>,
    count: usize,
    pub(crate) of: usize,
}

/// Benchmark, horizon and reader; system; slice.
type Position = ([usize; 3], usize, (Depth, String));

struct Tally {
    correct_if: &'static str,
    answers: usize,
    /// Each with its history and question.
    courses: Vec<([usize; 2], Course)>,
}

#[derive(Default)]
pub(crate) struct Waterfall(BTreeMap<Position, Tally>);

impl Waterfall {
    pub(crate) fn add(&mut self, history: &History<'_>) -> Result<(), Error> {
        let correct_if = history.benchmark.about().reporting.correct;
        let of_horizon =
            history.variant.histories.iter().position(|h| h.horizon == history.data.horizon);
        for (trace, course) in history.traces.iter().zip(blame::courses(history)?) {
            let (cell, question) = (trace.cell, history.question(trace));
            let is_read_back = blame::readback_of(history.plan, history.system(trace)).is_some();
            if !is_read_back || question.evidence.is_empty() || !history.plan.runs(Stage::Judge) {
                continue;
            }
            let board = [cell.benchmark, of_horizon.unwrap_or(0), cell.reader.unwrap_or(0)];
            for (depth, slice) in marks::slices(&question.slices) {
                let tally = self.0.entry((board, cell.system, (depth, slice.to_owned())));
                let tally = tally.or_insert(Tally { correct_if, answers: 0, courses: Vec::new() });
                tally.answers += 1;
                tally.courses.extend(course.map(|course| ([history.index, cell.question], course)));
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self, plan: &Plan) -> Vec<Row> {
        let row =
            |(([benchmark, history, reader], system, (depth, slice)), tally): (Position, Tally)| {
                let count =
                    |step| tally.courses.iter().filter(|(_, it)| it.missed_at == step).count();
                let (scored, [p_preserve, p_retrieve]) = rates(&tally.courses);
                Row {
                    benchmark: plan.benchmarks[benchmark].label.clone(),
                    horizon: plan.benchmarks[benchmark].histories[history].horizon.clone(),
                    system: plan.systems[system].label.clone(),
                    answer_model: plan.readers.get(reader).map(|reader| reader.name.clone()),
                    slice,
                    correct_if: tally.correct_if,
                    left_out: tally.answers - scored,
                    p_preserve,
                    p_retrieve,
                    correct: count(None),
                    not_kept: count(Some(Step::NotKept)),
                    not_retrieved: count(Some(Step::NotRetrieved)),
                    not_used: count(Some(Step::NotUsed)),
                    undecided: count(Some(Step::Undecided)),
                    depth,
                }
            };
        self.0.into_iter().map(row).collect()
    }
}

/// How many have all three scores, and the two rates among those.
fn rates(courses: &[([usize; 2], Course)]) -> (usize, [Rate; 2]) {
    let all_three = |&(question, it): &([usize; 2], Course)| {
        Some((question, [it.oracle?, it.readback?, it.missed_at.is_none()]))
    };
    let scored = courses.iter().filter_map(all_three).collect_vec();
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
        Rate {
            value,
            ci95: value.map(|_| stats::of_score(&questions, Method::ClusteredT).ends.map(percent)),
            count: passes(&reached),
            of: reached.len(),
        }
    };
    (scored.len(), [rate(1), rate(2)])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 1,522 questions with sets of these sizes: |O|, |O ∩ R|, |O ∩ R ∩ A|, |R| and |A|.
    fn published([o, or, ora, r, a]: [usize; 5]) -> [String; 2] {
        let course = |q: usize| {
            let readback = q < or || (o..o + r - or).contains(&q);
            let correct = q < ora || (or..or + a - ora).contains(&q);
            let missed_at = (!correct).then_some(Step::Undecided);
            ([q % 10, q], Course { oracle: Some(q < o), readback: Some(readback), missed_at })
        };
        rates(&(0..1522).map(course).collect_vec())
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
            let course = |n: usize| {
                let missed_at = (n < repeats).then_some(Step::NotUsed);
                ([0, n / repeats], Course { oracle: Some(true), readback: Some(true), missed_at })
            };
            rates(&(0..4 * repeats).map(course).collect_vec()).1.map(|rate| rate.ci95)
        };
        assert_eq!(interval(10), interval(1));
    }

    #[test]
    fn a_rate_of_nothing_has_no_value() {
        let course = |oracle| ([0; 2], Course { oracle, readback: Some(true), missed_at: None });
        let (scored, rates) = rates(&[course(Some(false)), course(None)]);
        assert_eq!((scored, rates.map(|rate| rate.value)), (1, [None, None]));
    }
}
