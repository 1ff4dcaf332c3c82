//! What an answer is judged against.

use serde::{Deserialize, Serialize};

/// Each field is also a variable of the judge's template. What the data leaves out is empty.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Rubric {
    pub(super) correct_answers: Vec<String>,
    pub(super) incorrect_answers: Vec<String>,
    pub(super) facts: Vec<String>,
    pub(super) case: String,
    pub(super) relation_type: String,
    pub(super) relation_subtype: String,
    pub(super) topic: String,
    pub(super) source: String,
    /// The user's profile, on cases about the user.
    pub(super) persona: String,
}

/// Letter case and spacing do not tell answers apart. Punctuation does.
pub(super) fn normalize(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}
