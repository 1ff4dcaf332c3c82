//! Finding the question that an imported row is about: by its id, or else by its text.

use std::collections::HashMap;

use itertools::Itertools;
use memsweep_benchmarks::Benchmark;
use memsweep_domain::BadInput;
use memsweep_domain::history::Question;
use memsweep_domain::input::excerpt;
use memsweep_domain::saved::{Row, blind_id};

const OTHER_DATA: &str =
    "--path names the data that the answers are about, as it was when they were given";

/// The index of a history, and of a question within it.
pub(super) type Position = (usize, usize);

pub(super) struct Index<'a> {
    benchmark: &'a dyn Benchmark,
    label: &'a str,
    /// Each history's horizon and name.
    histories: Vec<[String; 2]>,
    questions: &'a [Vec<Question>],
    /// In lower case.
    by_id: HashMap<String, Vec<Position>>,
    by_text: HashMap<String, Vec<Position>>,
}

/// Letter case, spacing and punctuation do not tell texts apart, since editors change them.
fn letters(text: &str) -> String {
    text.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase()
}

impl<'a> Index<'a> {
    pub(super) fn new(
        benchmark: &'a dyn Benchmark,
        label: &'a str,
        histories: Vec<[String; 2]>,
        questions: &'a [Vec<Question>],
    ) -> Self {
        let [mut by_id, mut by_text] = <[HashMap<_, Vec<_>>; 2]>::default();
        for (at, ([horizon, history], questions)) in histories.iter().zip(questions).enumerate() {
            for (number, question) in questions.iter().enumerate() {
                let blind = blind_id(horizon, history, question);
                // As EverMemOS names a question that has no id of its own.
                let by_position = format!("{}_{at}_qa{number}", benchmark.about().name);
                for id in [question.id.to_lowercase(), blind, by_position].into_iter().unique() {
                    by_id.entry(id).or_default().push((at, number));
                }
                by_text.entry(letters(&question.query.text)).or_default().push((at, number));
            }
        }
        Self { benchmark, label, histories, questions, by_id, by_text }
    }

    /// The row's question. There are several only if a history repeats it, with the same gold answer.
    pub(super) fn find(&self, row: &Row) -> Result<Vec<Position>, BadInput> {
        let (label, text) = (self.label, row.question.as_deref());
        let by_text = text.filter(|_| row.question_id.is_empty());
        let (what, given, all) = match by_text {
            Some(text) => ("text", text, self.by_text.get(&letters(text))),
            None => ("id", &*row.question_id, self.by_id.get(&row.question_id.to_lowercase())),
        };
        let agrees = |given: &Option<String>, known: &str| {
            given.as_ref().is_none_or(|given| given.to_lowercase() == known.to_lowercase())
        };
        let in_history = |(at, _): &Position| {
            let [horizon, history] = &self.histories[*at];
            agrees(&row.horizon, horizon)
                && agrees(&row.history, history)
                && by_text.and(row.history_index).is_none_or(|index| index == *at)
        };
        let (given, mut found) = (
            excerpt(given, 200),
            all.into_iter().flatten().copied().filter(in_history).collect_vec(),
        );
        let Some(&first) = found.first() else {
            let cause = format!("the data of {label} has no such question: `{given}`");
            return Err(BadInput::new(cause).hint(OTHER_DATA));
        };
        if let Some(text) = text {
            found.retain(|&it| letters(&self.question(it).query.text) == letters(text));
            if found.is_empty() {
                let [ours, theirs] =
                    [&self.question(first).query.text, text].map(|it| excerpt(it, 200));
                let cause = format!("the row asks \"{theirs}\", but `{given}` is \"{ours}\"");
                return Err(BadInput::new(cause).hint(OTHER_DATA));
            }
        }
        if let Some(gold) = &row.gold
            && found.iter().any(|&it| self.is_gold(it, gold))
        {
            found.retain(|&it| self.is_gold(it, gold));
        }
        if !found.iter().map(|&it| (it.0, self.golds(it))).all_equal() {
            let cause = format!("{} questions of {label} have the {what} `{given}`", found.len());
            return Err(
                BadInput::new(cause).hint("say which with `question_id`, `horizon` and `history`")
            );
        }
        Ok(found)
    }

    pub(super) fn is_gold(&self, question: Position, text: &str) -> bool {
        self.golds(question).iter().any(|gold| letters(gold) == letters(text))
    }

    fn golds(&self, question: Position) -> Vec<String> {
        self.benchmark.references(&self.question(question).rubric).unwrap_or_default().right
    }

    fn question(&self, (at, number): Position) -> &Question {
        &self.questions[at][number]
    }
}
