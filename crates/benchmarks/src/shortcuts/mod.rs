//! Tests of whether a set can be answered by wording, length and position, with no memory.

mod classifier;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, chain};
use memsweep_domain::history::{Question, Session, SessionId};
use serde::Serialize;

use self::classifier::Examples;
use crate::benchmark::Benchmark;
use crate::text::searchable;

const OPTION: &str = "option";
const SHOWN_CUES: usize = 5;
/// A longer option is a sentence, which no history says word for word.
const MAX_MENTION_BYTES: usize = 80;

/// How well one cheap rule does.
#[derive(Debug, Clone, Serialize)]
pub struct Shortcut {
    /// `classifier`, `longest_option` or `latest_mention`.
    pub rule: &'static str,
    /// What it tries to tell: `relation`, `abstention`, `update` or `option`.
    pub target: &'static str,
    pub n: usize,
    /// In percent, as is `chance`.
    pub accuracy: f64,
    pub chance: f64,
    /// The features that tell a classifier most.
    pub cues: Vec<String>,
}

/// Takes in a set's histories one at a time.
#[derive(Default)]
pub struct ShortcutTests {
    histories: usize,
    examples: BTreeMap<&'static str, Examples>,
    /// By rule, what it and a guess would earn on each question.
    picks: BTreeMap<&'static str, Vec<(f64, f64)>>,
}

/// One of the answers to choose from.
struct Candidate {
    text: String,
    is_right: bool,
    /// Among the others, if a reader is shown them in an order.
    position: Option<usize>,
    /// The session that last says it, and where.
    last_mention: Option<(usize, usize)>,
}

impl ShortcutTests {
    pub fn add(&mut self, benchmark: &dyn Benchmark, sessions: &[Session], questions: &[Question]) {
        self.histories += 1;
        let fifth = |id: &SessionId| 5 * (id.0 - 1) / sessions.len();
        // Lazy, since most tests read only the evidence, and a history may have a million tokens.
        let texts = sessions.iter().map(|it| LazyCell::new(|| searchable(&it.transcript())));
        let texts = texts.collect_vec();
        for question in questions {
            if let Some((target, label)) = benchmark.hidden_label(question) {
                let evidence = question.evidence.iter().map(|id| texts[id.0 - 1].as_str()).join("");
                let all = searchable(&question.query.text) + &evidence;
                self.learn(target, &label, &all, question.evidence.last().map(fifth));
            }
            let last_mention = |option: &str| {
                let option = searchable(option);
                let mut before =
                    texts.iter().take(question.cutoff.unwrap_or(usize::MAX)).enumerate().rev();
                before.find_map(|(session, text)| Some((session, text.rfind(&option)?)))
            };
            self.add_options(&candidates(benchmark, question, last_mention));
        }
        let outdated: BTreeSet<_> = questions.iter().flat_map(|it| &it.outdated).collect();
        let with_updates = questions.iter().filter(|it| !it.outdated.is_empty());
        for id in chain(with_updates.flat_map(|it| &it.evidence), outdated.clone()).unique() {
            let label = if outdated.contains(id) { "outdated" } else { "current" };
            self.learn("update", label, &texts[id.0 - 1], Some(fifth(id)));
        }
    }

    /// The tests that the set has enough for.
    pub fn results(&self) -> Vec<Shortcut> {
        let percent = |share: f64| (1000.0 * share).round() / 10.0;
        let classifiers = self.examples.iter().filter_map(|(target, examples)| {
            let outcome = examples.cross_validate()?;
            Some(Shortcut {
                rule: "classifier",
                target,
                n: outcome.examples,
                accuracy: percent(outcome.accuracy),
                chance: percent(1.0 / outcome.labels as f64),
                cues: outcome.features.into_iter().take(SHOWN_CUES).collect(),
            })
        });
        let rules = self.picks.iter().map(|(rule, picks)| {
            let mean = |sum: f64| percent(sum / picks.len() as f64);
            let accuracy = mean(picks.iter().map(|(earned, _)| earned).sum());
            let chance = mean(picks.iter().map(|(_, chance)| chance).sum());
            Shortcut { rule, target: OPTION, n: picks.len(), accuracy, chance, cues: Vec::new() }
        });
        classifiers.chain(rules).collect()
    }

    /// The features are the words of a [`searchable`] text, its length in steps of about 40%, and its position.
    fn learn(&mut self, target: &'static str, label: &str, text: &str, position: Option<usize>) {
        let steps = (2.0 * (text.len() as f64).log2()).floor();
        let length = format!("length:{:.0}", (steps / 2.0).exp2());
        let position = position.map(|at| format!("position:{}", at + 1));
        let features = chain!(text.split_whitespace(), [&*length], position.as_deref());
        self.examples.entry(target).or_default().add(self.histories, label, features);
    }

    fn add_options(&mut self, options: &[Candidate]) {
        if options.len() < 2 || !options.iter().any(|it| it.is_right) {
            return;
        }
        for Candidate { text, is_right, position, .. } in options {
            self.learn(
                OPTION,
                if *is_right { "right" } else { "wrong" },
                &searchable(text),
                *position,
            );
        }
        let longest = options.iter().max_set_by_key(|it| it.text.chars().count());
        let latest = options.iter().max_set_by_key(|it| it.last_mention);
        let latest = latest[0].last_mention.map(|_| ("latest_mention", latest));
        for (rule, picked) in chain([("longest_option", longest)], latest) {
            // A tie is a guess among those tied.
            let earned =
                picked.iter().filter(|it| it.is_right).count() as f64 / picked.len() as f64;
            self.picks.entry(rule).or_default().push((earned, 1.0 / options.len() as f64));
        }
    }
}

/// A question's options, or else those of its right and wrong answers that the history says.
fn candidates(
    benchmark: &dyn Benchmark,
    question: &Question,
    find: impl Fn(&str) -> Option<(usize, usize)>,
) -> Vec<Candidate> {
    let candidate = |text: String, is_right, position| {
        let is_short = text.len() <= MAX_MENTION_BYTES && text.contains(char::is_alphanumeric);
        Candidate {
            last_mention: is_short.then(|| find(&text)).flatten(),
            text,
            is_right,
            position,
        }
    };
    if let Some(choice) = benchmark.choice(question) {
        let options = choice.options.into_iter().enumerate();
        return options.map(|(at, text)| candidate(text, at == choice.right, Some(at))).collect();
    }
    let references = benchmark.references(&question.rubric).unwrap_or_default();
    let right = references.right.into_iter().next().filter(|_| !references.wrong.is_empty());
    let wrong = references.wrong.into_iter().map(|text| candidate(text, false, None));
    let all = chain(right.map(|text| candidate(text, true, None)), wrong);
    all.filter(|it| it.last_mention.is_some()).collect()
}
