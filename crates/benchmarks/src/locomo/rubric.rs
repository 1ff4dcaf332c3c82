//! What an answer is judged against.

use serde::{Deserialize, Serialize};

use crate::text::{abstains, token_f1};

#[derive(Serialize, Deserialize)]
pub(super) struct Rubric {
    pub(super) category: Category,
    /// Empty on nearly all adversarial questions.
    pub(super) gold: String,
    /// Other answers that are as right.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) alternatives: Vec<String>,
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
    pub(super) fn golds(&self) -> impl Iterator<Item = &String> {
        [&self.gold].into_iter().chain(&self.alternatives)
    }

    /// The gold answers as a judge is shown them.
    pub(super) fn reference(&self) -> String {
        itertools::join(self.golds(), "\nOr, just as right: ")
    }

    /// The reference's score, from 0 to 1, against the gold answer that gives the highest.
    pub(super) fn official_score(&self, answer: &str) -> f64 {
        self.golds().map(|gold| self.category.score(answer, gold)).fold(0.0, f64::max)
    }
}

impl Category {
    fn score(self, answer: &str, gold: &str) -> f64 {
        match self {
            Self::MultiHop => {
                let best =
                    |gold| answer.split(',').map(|part| token_f1(part, gold)).fold(0.0, f64::max);
                let parts = gold.split(',');
                parts.clone().map(best).sum::<f64>() / parts.count() as f64
            }
            // What follows a semicolon is the reason for the answer.
            Self::OpenDomain => {
                token_f1(answer, gold.split_once(';').map_or(gold, |(gold, _)| gold))
            }
            Self::Temporal | Self::SingleHop => token_f1(answer, gold),
            Self::Adversarial => abstains(answer).into(),
        }
    }
}
