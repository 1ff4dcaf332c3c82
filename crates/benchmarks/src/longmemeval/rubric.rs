//! What an answer is judged against.

use serde::{Deserialize, Serialize};

/// Each field is also a variable of the judge's template.
#[derive(Serialize, Deserialize)]
pub(super) struct Rubric {
    /// On a preference, what a good answer does. On an abstention, why there is no answer.
    pub(super) gold: String,
    pub(super) question_type: Kind,
    pub(super) abstention: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    SingleSessionUser,
    SingleSessionAssistant,
    SingleSessionPreference,
    MultiSession,
    TemporalReasoning,
    KnowledgeUpdate,
}
