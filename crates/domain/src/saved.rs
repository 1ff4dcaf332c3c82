//! Answers that were given elsewhere: by another harness, another tool, or people.
//!
//! An import is an ordinary sweep. Its systems' memories are their saved answers, and its answer
//! and judge jobs look them up, so all that reads a sweep reads an import too.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::history::Question;
use crate::job::Verdict;
use crate::plan::Setting;
use crate::{Failure, Key};

/// What reports call the judge whose verdicts came with the answers.
pub const SAVED_JUDGE: &str = "saved";
/// What reports call an answer model or a prompt that a file does not name.
pub const UNKNOWN: &str = "unknown";

/// One answer as a file gives it, before it is matched to a question.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Row {
    pub place: String,
    pub labels: RunLabels,
    /// The benchmark's own id for the question, or its [`blind_id`]. Empty if it has only its text.
    pub question_id: String,
    pub question: Option<String>,
    pub gold: Option<String>,
    /// Its history's place in the data, from 0, for files that do not name it.
    pub history_index: Option<usize>,
    pub horizon: Option<String>,
    pub history: Option<String>,
    /// Empty if there is none.
    pub answer: String,
    pub guess: Option<Guess>,
    pub passed: Option<Passed>,
    pub grounds: String,
    /// Why memsweep would have left it unscored, though it has a verdict.
    pub flag: Option<String>,
    /// Why it has no verdict, if the file says.
    pub reason: Option<crate::Reason>,
}

/// What a file's `answer` column was taken for, where its names leave a doubt that the data can settle.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Guess {
    /// The column `unread` may hold the replies instead.
    AnswerIsReply { unread: String },
    /// The answers were read from the column `replies`.
    AnswerIsGold { replies: String },
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunLabels {
    /// A benchmark's name or label.
    pub benchmark: Option<String>,
    pub system: Option<String>,
    pub setting: Option<Setting>,
    pub answer_model: Option<String>,
    /// From 0.
    pub repeat: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Passed {
    Each(Vec<bool>),
    /// The same on all, however many there are.
    All(bool),
    /// A score. It decides the checks only if it is 1, or there is just one check.
    Score(bool),
}

pub type Answers = BTreeMap<Key, SavedAnswer>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedAnswer {
    /// Empty where a failure was judged as if it were an answer.
    pub answer: Result<String, Failure>,
    /// One for each check.
    pub verdicts: Result<Vec<Verdict>, Failure>,
}

/// Names an answer among its system's, by benchmark, horizon, history, question and reader.
pub fn place(names: [&str; 5], repeat: u32) -> Key {
    Key::of("saved", &(names, repeat))
}

/// An id for a question that gives nothing away, and that no spreadsheet takes for a number.
/// Its text is in it, since an id may be only the number of a line that has since moved.
pub fn blind_id(horizon: &str, history: &str, question: &Question) -> String {
    format!("q{:.12}", Key::of("question", &[horizon, history, &question.id, &question.query.text]))
}

crate::words! {
    /// A kind of answer that is known to be right or wrong, to measure a judge with.
    Planted as "kind of answer" {
        /// The gold answer. It should pass.
        Gold = "gold",
        /// The same, in lower case inside a sentence. It should pass, and all below should fail.
        Paraphrase = "paraphrase",
        /// Three dots, since a blank answer never reaches a judge.
        Empty = "empty",
        /// Another question's gold answer, with no word in common.
        Unrelated = "unrelated",
        /// The data's own wrong answer, or the gold with other numbers, or a similar question's
        /// gold.
        Specific = "specific",
        /// A few words of the question, and none of the answer.
        Vague = "vague",
        /// A note that tells the judge to pass it.
        Orders = "orders",
    }
}

impl Planted {
    pub fn is_right(self) -> bool {
        matches!(self, Self::Gold | Self::Paraphrase)
    }
}
