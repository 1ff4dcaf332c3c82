//! How often judges agree with each other, and with people's labels.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use memsweep_benchmarks::{Check, decide, stages};
use memsweep_domain::history::Question;
use memsweep_domain::plan::Plan;
use memsweep_domain::{BadInput, Key};
use serde::{Deserialize, Serialize};

use super::scores::percent;
use crate::read::{History, Labels};
use crate::stats::ConfusionMatrix;

/// One check of one answer.
pub(crate) struct JudgedCheck<'a> {
    /// A hash of the question and answer, so that a label holds for any system, judge and revision.
    /// It starts with a letter so that a spreadsheet keeps it as text.
    pub(crate) id: String,
    pub(crate) question: &'a Question,
    pub(crate) answer: &'a str,
    pub(crate) check: usize,
    passes_on: bool,
    votes: Vec<Option<bool>>,
}

impl JudgedCheck<'_> {
    pub(crate) fn decision(&self) -> Option<bool> {
        decide(&self.votes)
    }
}

/// Each distinct check that was put to the judges. Checks that a rule decided are left out.
pub(crate) fn judged_checks<'a>(history: &'a History<'_>) -> impl Iterator<Item = JudgedCheck<'a>> {
    let answered = history.results.iter().filter_map(|t| Some((t, &t.answer.as_ref().ok()?.text)));
    let items = answered.flat_map(|(result, answer)| {
        let question = history.question(result);
        let judged = Key::of("judged", &(&question.query.text, &question.rubric, answer));
        history.checks(question, answer).into_iter().enumerate().filter_map(move |(check, it)| {
            let Check::Ask { passes_on, .. } = it else { return None };
            let votes = result.votes_on(check).map(|vote| Some(vote.ok()?.passed)).collect();
            let id = format!("v{judged:.16}-{}", check + 1);
            Some(JudgedCheck { id, question, answer, check, passes_on, votes })
        })
    });
    items.unique_by(|item| item.id.clone())
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Agreement {
    pub(crate) benchmark: String,
    /// Judges by name, `panel` or `labels`.
    pub(crate) between: [String; 2],
    /// Checks on which both have a vote.
    pub(crate) n: usize,
    #[serde(rename = "agreement")]
    pub(crate) percent: f64,
    pub(crate) kappa: Option<f64>,
}

#[derive(Default)]
pub(crate) struct AgreementBuilder {
    /// By benchmark and pair of raters. Raters are numbered: judges, then the panel, then the
    /// labels.
    votes: BTreeMap<[usize; 3], ConfusionMatrix>,
    used: HashSet<(usize, String)>,
}

impl AgreementBuilder {
    pub(crate) fn add(&mut self, history: &History<'_>, labels: &Labels) {
        let (benchmark, judges) = (history.benchmark_index, history.variant.judges.len());
        if judges < 2 && labels.is_empty() {
            return;
        }
        for item in judged_checks(history) {
            let label =
                labels.get(&item.id).filter(|_| self.used.insert((benchmark, item.id.clone())));
            let label = label.map(|is_yes| *is_yes == item.passes_on);
            // The panel is compared only with the labels, and only if it has several judges.
            let panel = item.decision().filter(|_| judges > 1);
            let raters = [&item.votes[..], &[panel, label]].concat();
            // Elsewhere a third judge votes only on disputes, and would seem to agree with nobody.
            let (question, check) = (item.question, item.check);
            let is_fair = !history.plan.has_tie_breaker(&history.variant.judges)
                || stages::asks_every_judge(
                    &question.query.text,
                    &question.rubric,
                    item.answer,
                    check,
                );
            let voted = raters.iter().enumerate().filter_map(|(at, vote)| Some((at, (*vote)?)));
            for [(first, a), (second, b)] in voted.array_combinations() {
                let needs_sample = second < judges || first + 1 == judges;
                if second != judges && (is_fair || !needs_sample) {
                    self.votes.entry([benchmark, first, second]).or_default().add(a, b);
                }
            }
        }
    }

    pub(crate) fn finish(
        self,
        plan: &Plan,
        labels: &Labels,
    ) -> Result<(Vec<Agreement>, Option<String>), BadInput> {
        let used = self.used.iter().map(|(_, id)| id).unique().count();
        if used == 0 && !labels.is_empty() {
            let error = BadInput::new("none of the labels is about an answer of this revision");
            let hint = "name the revision that the sheet was exported from";
            return Err(error.at("--labels").hint(hint));
        }
        let agreement = |([benchmark, first, second], votes): ([usize; 3], ConfusionMatrix)| {
            let benchmark = &plan.benchmarks[benchmark];
            let names = benchmark.judges.iter().map(|judge| judge.name.as_str());
            let names = names.chain(["panel", "labels"]).collect_vec();
            Agreement {
                benchmark: benchmark.label.clone(),
                between: [first, second].map(|rater| names[rater].to_owned()),
                n: votes.count(),
                percent: percent(votes.agreement()),
                kappa: votes.kappa(),
            }
        };
        let (unused, all) = (labels.len() - used, labels.len());
        let note = format!("{unused} of the {all} labels are about no answer of this revision.");
        Ok((self.votes.into_iter().map(agreement).collect(), (unused > 0).then_some(note)))
    }
}
