//! What an answer is judged against.

use serde::{Deserialize, Serialize};

use crate::choice::Choice;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Rubric {
    Answer(String),
    /// Any one of them is right.
    Answers(Vec<String>),
    Unanswerable,
    /// Each is a check of its own.
    Criteria(Vec<String>),
    Choice(Choice),
}

impl Rubric {
    pub(super) fn golds(&self) -> &[String] {
        match self {
            Self::Answer(gold) => std::slice::from_ref(gold),
            Self::Answers(golds) => golds,
            Self::Unanswerable | Self::Criteria(_) | Self::Choice(_) => &[],
        }
    }

    /// The gold answers as a judge sees them.
    pub(super) fn reference(&self) -> String {
        match self {
            Self::Answers(golds) => {
                format!("Any one of these is enough:\n- {}", golds.join("\n- "))
            }
            _ => self.golds().concat(),
        }
    }
}
