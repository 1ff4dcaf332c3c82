//! What an answer is judged against.

use serde::{Deserialize, Serialize};

use crate::text::{abstains, token_f1};

#[derive(Serialize, Deserialize)]
pub(super) struct Rubric {
    pub(super) category: Category,
    /// Empty on nearly all adversarial questions.
    pub(super) gold: String,
    /// The wrong answer that an adversarial question invites.
    pub(super) trap: String,
    /// What was said in each turn of the evidence.
    pub(super) turns: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Category {
    MultiHop,
    Temporal,
    OpenDomain,
    SingleHop,
    Adversarial,
}

impl Rubric {
    /// The reference's score, from 0 to 1.
    pub(super) fn official_score(&self, answer: &str) -> f64 {
        match self.category {
            Category::MultiHop => {
                let best =
                    |gold| answer.split(',').map(|part| token_f1(part, gold)).fold(0.0, f64::max);
                let parts = self.gold.split(',');
                parts.clone().map(best).sum::<f64>() / parts.count() as f64
            }
            // What follows a semicolon is the reason for the answer.
            Category::OpenDomain => {
                token_f1(answer, self.gold.split_once(';').map_or(&self.gold, |(gold, _)| gold))
            }
            Category::Temporal | Category::SingleHop => token_f1(answer, &self.gold),
            Category::Adversarial => abstains(answer).into(),
        }
    }
}
