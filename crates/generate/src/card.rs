//! The card that says how a set was made. Nothing on it depends on when or where that was.

use memsweep_domain::history::History;
use memsweep_domain::money::Usd;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::difficulty::Difficulty;
use crate::filter_stats::PassRate;
use crate::models::ModelUsage;
use crate::recipe::{Kind, Recipe};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug)]
pub struct Card {
    /// `template` or `model`.
    pub made_by: &'static str,
    pub counts: Counts,
    pub difficulty: Difficulty,
    pub pass_rates: Vec<PassRate>,
    /// All that the store has recorded for this benchmark and seed, under any settings.
    pub paid: Option<memsweep_store::Cost>,
    /// As it is written.
    pub(crate) json: Value,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// Personas or worlds.
    pub histories: usize,
    pub sessions: usize,
    pub questions: usize,
}

impl Counts {
    pub(crate) fn of(histories: &[History]) -> Self {
        Self {
            histories: histories.len(),
            sessions: histories.iter().map(|it| it.sessions.len()).sum(),
            questions: histories.iter().map(|it| it.questions.len()).sum(),
        }
    }
}

impl Card {
    pub(crate) fn new(
        recipe: &Recipe,
        counts: Counts,
        difficulty: Difficulty,
        pass_rates: Vec<PassRate>,
        usage: Option<ModelUsage>,
    ) -> Self {
        let (made_by, note) = match usage {
            Some(_) if matches!(recipe.kind, Kind::SubtleMemory { .. }) => (
                "model",
                "A model wrote the facts, dialogue, questions and answers, from cases that the seed \
                 drew, and the pass rates are model-labelled. Every user in it is invented.",
            ),
            Some(_) => (
                "model",
                "A model wrote the dialogue, and the pass rates are model-labelled. Facts, questions \
                 and answers are from the seed. Everyone in it is invented.",
            ),
            None => (
                "template",
                "Templates wrote the dialogue, which is plainer than real chat, and no model checked \
                 it. Facts, questions and answers are from the seed. Everyone in it is invented.",
            ),
        };
        let calls = usage.as_ref().map_or(&[][..], |usage| &usage.calls);
        let tokens = || calls.iter().filter_map(|call| call.usage);
        let json = json!({
            "format_version": FORMAT_VERSION,
            "memsweep": env!("CARGO_PKG_VERSION"),
            "benchmark": recipe.kind.name(),
            "seed": recipe.seed,
            "made_by": made_by,
            "note": note,
            "settings": recipe,
            "models": usage.as_ref().map(|usage| &usage.models),
            "counts": counts,
            "difficulty": difficulty,
            "pass_rates": pass_rates,
            "cost": {
                "usd": calls.iter().map(|call| call.cost).sum::<Option<Usd>>().map(Usd::dollars),
                "calls": calls.len(),
                "input_tokens": tokens().map(|it| u64::from(it.input_tokens)).sum::<u64>(),
                "output_tokens": tokens().map(|it| u64::from(it.output_tokens)).sum::<u64>(),
            },
        });
        Self { made_by, counts, difficulty, pass_rates, paid: usage.map(|usage| usage.paid), json }
    }
}
