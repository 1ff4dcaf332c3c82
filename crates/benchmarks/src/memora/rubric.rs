//! What an answer is judged against.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct Rubric {
    /// Equal criteria each count.
    pub(super) criteria: Vec<Criterion>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Criterion {
    /// A yes-or-no question about the answer.
    pub(super) text: String,
    pub(super) kind: Kind,
    pub(super) passes_on: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    #[serde(rename = "memory_presence")]
    Presence,
    #[serde(rename = "forgetting_absence")]
    Forgetting,
}
