//! What an answer is judged against.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct Rubric {
    pub(super) gold: String,
    pub(super) answer_type: AnswerType,
    /// Near misses. Only generated worlds name any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) incorrect_answers: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum AnswerType {
    ShortAnswer,
    Abstain,
    Boolean,
    Verbatim,
    Generation,
}

impl AnswerType {
    /// "Unknown" and "No" are conclusions, which no context need spell out.
    pub(super) fn is_quotable(self) -> bool {
        !matches!(self, Self::Abstain | Self::Boolean)
    }
}
