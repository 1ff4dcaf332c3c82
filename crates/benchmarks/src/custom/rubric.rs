//! What an answer is judged against.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Rubric {
    Answer(String),
    Unanswerable,
}
