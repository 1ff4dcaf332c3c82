//! The card that says how a set was made. Nothing on it depends on when or where that was.

use std::collections::BTreeSet;

use memsweep_domain::Key;
use memsweep_domain::model::ModelName;
use memsweep_domain::money::Usd;
use memsweep_store::Served;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::{PassRate, Prompts, Recipe};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Card {
    format_version: u32,
    memsweep: &'static str,
    benchmark: &'static str,
    seed: u64,
    /// `template` or `model`.
    pub made_by: &'static str,
    note: &'static str,
    settings: Value,
    models: Option<Models>,
    pub counts: Counts,
    pub pass_rates: Vec<PassRate>,
    cost: Cost,
    /// All that the store has recorded for this benchmark and seed, under any settings.
    #[serde(skip)]
    pub paid: Option<memsweep_store::Cost>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// Personas or worlds.
    pub histories: usize,
    pub sessions: usize,
    pub questions: usize,
}

/// Which models made a set, and what they cost.
pub(crate) struct ModelUsage {
    pub(crate) models: Models,
    pub(crate) cost: Cost,
    pub(crate) paid: memsweep_store::Cost,
}

#[derive(Debug, Serialize)]
pub(crate) struct Models {
    pub(crate) writer: ModelName,
    pub(crate) temperature: f64,
    pub(crate) graders: Vec<ModelName>,
    pub(crate) served_by: BTreeSet<String>,
    pub(crate) rewrites: u8,
    #[serde(serialize_with = "digest")]
    pub(crate) prompts: Prompts,
}

/// Of the replies that a set rests on.
#[derive(Debug, Serialize)]
pub(crate) struct Cost {
    /// `None` if any call's is unknown.
    usd: Option<f64>,
    calls: usize,
    input_tokens: u64,
    output_tokens: u64,
}

impl Cost {
    pub(crate) fn of(calls: &[Served]) -> Self {
        let usages = || calls.iter().filter_map(|call| call.usage);
        Self {
            usd: calls.iter().map(|call| call.cost).sum::<Option<Usd>>().map(Usd::dollars),
            calls: calls.len(),
            input_tokens: usages().map(|usage| u64::from(usage.input_tokens)).sum(),
            output_tokens: usages().map(|usage| u64::from(usage.output_tokens)).sum(),
        }
    }
}

impl Card {
    pub(crate) fn new(
        recipe: &Recipe,
        counts: Counts,
        pass_rates: Vec<PassRate>,
        usage: Option<ModelUsage>,
    ) -> Self {
        let (made_by, note) = match usage {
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
        let paid = usage.as_ref().map(|usage| usage.paid);
        let (models, cost) = usage.map(|usage| (usage.models, usage.cost)).unzip();
        Self {
            format_version: FORMAT_VERSION,
            memsweep: env!("CARGO_PKG_VERSION"),
            benchmark: recipe.kind.name(),
            seed: recipe.seed,
            made_by,
            note,
            settings: json!(recipe),
            models,
            counts,
            pass_rates,
            cost: cost.unwrap_or_else(|| Cost::of(&[])),
            paid,
        }
    }
}

/// For `serialize_with`: a hash in place of something large, or private.
pub(crate) fn digest<S: Serializer>(
    value: &impl Serialize,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    Key::of("digest", value).serialize(serializer)
}
