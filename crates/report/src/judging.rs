//! The checks that judges were asked, and how far they agree: with each other, and with labels.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use memsweep_benchmarks::{Check, decide};
use memsweep_domain::plan::Plan;
use memsweep_domain::{BadInput, Key};
use serde::Serialize;

use crate::Labels;
use crate::scores::percent;
use crate::stats::Votes;
use crate::trace::History;

/// One check of one answer.
pub(crate) struct Item<'a> {
    /// Made of what was judged alone, so a label holds for any system, judge and revision. The
    /// letter keeps a spreadsheet from reading it as a number.
    pub(crate) id: String,
    pub(crate) question: &'a memsweep_domain::history::Question,
    pub(crate) answer: &'a str,
    pub(crate) check: usize,
    passes_on: bool,
    /// Whether each judge passed it.
    votes: Vec<Option<bool>>,
}

impl Item<'_> {
    pub(crate) fn decision(&self) -> Option<bool> {
        decide(&self.votes)
    }
}

/// Each once, however many systems gave that answer. Those that a rule settled are left out, since
/// no judges could differ on them.
pub(crate) fn items<'a>(history: &'a History<'_>) -> impl Iterator<Item = Item<'a>> {
    let answered = history.traces.iter().filter_map(|t| Some((t, &t.answer.as_ref().ok()?.text)));
    let items = answered.flat_map(|(trace, answer)| {
        let question = history.question(trace);
        let judged = Key::of("judged", &(&question.query.text, &question.rubric, answer));
        let checks = history.benchmark.checks(&question.query.text, &question.rubric, answer);
        checks.into_iter().flatten().enumerate().filter_map(move |(check, it)| {
            let Check::Ask { passes_on, .. } = it else { return None };
            let votes = trace.votes_on(check).map(|vote| Some(vote.ok()?.passed)).collect();
            let id = format!("v{judged:.16}-{}", check + 1);
            Some(Item { id, question, answer, check, passes_on, votes })
        })
    });
    items.unique_by(|item| item.id.clone())
}

#[derive(Debug, Serialize)]
pub(crate) struct Agreement {
    pub(crate) benchmark: String,
    /// Judges by name, `panel` or `labels`.
    pub(crate) between: [String; 2],
    /// Checks on which both have a vote.
    pub(crate) n: usize,
    /// From 0 to 100.
    #[expect(clippy::struct_field_names, reason = "it is the word for it")]
    pub(crate) agreement: f64,
    pub(crate) kappa: Option<f64>,
}

pub(crate) struct Judging<'a> {
    labels: &'a Labels,
    /// By benchmark and two raters: the judges, then the panel, then the labels.
    votes: BTreeMap<[usize; 3], Votes>,
    used: HashSet<(usize, String)>,
}

impl<'a> Judging<'a> {
    pub(crate) fn new(labels: &'a Labels) -> Self {
        Self { labels, votes: BTreeMap::new(), used: HashSet::new() }
    }

    pub(crate) fn add(&mut self, history: &History<'_>) {
        let judges = history.variant.judges.len();
        let Some(benchmark) = history.traces.first().map(|trace| trace.cell.benchmark) else {
            return;
        };
        if judges < 2 && self.labels.is_empty() {
            return;
        }
        for item in items(history) {
            let label = self
                .labels
                .get(&item.id)
                .filter(|_| self.used.insert((benchmark, item.id.clone())));
            let label = label.map(|said| *said == item.passes_on);
            // A panel agrees with its own judges by construction, and one judge is its own panel.
            let panel = item.decision().filter(|_| judges > 1);
            let raters = [&item.votes[..], &[panel, label]].concat();
            for (first, second) in (0..raters.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
                if let (Some(a), Some(b), true) = (raters[first], raters[second], second != judges)
                {
                    self.votes.entry([benchmark, first, second]).or_default().add(a, b);
                }
            }
        }
    }

    /// The agreements, and a note if some labels are about nothing here.
    pub(crate) fn finish(self, plan: &Plan) -> Result<(Vec<Agreement>, Option<String>), BadInput> {
        let used = self.used.iter().map(|(_, id)| id).unique().count();
        if used == 0 && !self.labels.is_empty() {
            let error = BadInput::new("none of the labels is about an answer of this revision");
            return Err(error
                .at("--labels")
                .hint("name the revision that the sheet was exported from"));
        }
        let agreement = |([benchmark, first, second], votes): ([usize; 3], Votes)| {
            let benchmark = &plan.benchmarks[benchmark];
            let names = benchmark.judges.iter().map(|judge| judge.name.as_str());
            let names = names.chain(["panel", "labels"]).collect_vec();
            Agreement {
                benchmark: benchmark.label.clone(),
                between: [first, second].map(|rater| names[rater].to_owned()),
                n: votes.count(),
                agreement: percent(votes.agreement()),
                kappa: votes.kappa(),
            }
        };
        let (unused, all) = (self.labels.len() - used, self.labels.len());
        let note = format!("{unused} of the {all} labels are about no answer of this revision.");
        Ok((self.votes.into_iter().map(agreement).collect(), (unused > 0).then_some(note)))
    }
}
