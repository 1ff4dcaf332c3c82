//! Makes fresh benchmark data from a seed, in each benchmark's own layout.
//!
//! Every kind takes the same steps. The answers follow from the facts, so no model writes any.
//!
//! 1. Facts: `memora`, `atlas` or `subtlememory` draws them from the [`Pools`], with `rng` and `templates`.
//! 2. Dialogue: each session has a `script`, which `pipeline` has templates or `models` write out.
//! 3. Filters: the pipeline rewrites or drops what fails, and `filter_stats` counts what passes.
//! 4. Questions: each kind asks only about the sessions that were kept.
//! 5. Assembly: `folder` writes the files, with the `review` sheet and the [`Card`].
//!
//! Calls go through the gateway, and are admitted by the call ledger that the caller supplies.

mod atlas;
mod card;
mod filter_stats;
mod folder;
mod ledger;
mod memora;
mod models;
mod pipeline;
mod pools;
mod review;
mod rng;
mod script;
mod subtlememory;
mod templates;

use std::path::Path;

use memsweep_domain::{BadInput, Failure};
use serde::Serialize;

pub use crate::card::{Card, Counts};
pub use crate::filter_stats::PassRate;
pub use crate::folder::{check_free, counts_on_card};
pub use crate::ledger::OpenLedger;
pub use crate::models::{ModelOptions, Prompts, RemoteModel};
use crate::pipeline::Pipeline;
pub use crate::pipeline::Progress;
pub use crate::pools::Pools;
use crate::rng::Rng;
pub use crate::subtlememory::Records;

/// A set is held in memory until it is whole.
const MAX_SESSIONS: usize = 500_000;

/// All that decides a set's facts.
#[derive(Debug, Serialize)]
pub struct Recipe {
    #[serde(skip)]
    pub seed: u64,
    /// Personas or worlds, for each horizon. The first ones are the same however many follow.
    pub histories: usize,
    /// The benchmark, with its own settings.
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(serialize_with = "card::digest")]
    pub pools: Pools,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Kind {
    /// A life of small facts that keep changing.
    Memora {
        days: u16,
        /// How many in a hundred operations update or delete, where they could add.
        change_percent: u8,
    },
    /// Worlds of linked facts.
    Atlas {
        /// `simple`, `complex` or both.
        horizons: Vec<String>,
    },
    /// Facts that complement, qualify or contradict one another.
    SubtleMemory {
        /// Cases about each user. Each gets up to as many that are not about them.
        cases: usize,
        /// The seeds of those others. Without any, they are invented.
        records: Option<Records>,
    },
}

impl Kind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Memora { .. } => "memora",
            Self::Atlas { .. } => "atlas",
            Self::SubtleMemory { .. } => "subtlememory",
        }
    }

    /// About how many sessions each of [`Recipe::histories`] has.
    fn sessions(&self) -> usize {
        match self {
            Self::Memora { days, .. } => 22 * usize::from(*days),
            Self::Atlas { horizons } => 30 * horizons.len(),
            Self::SubtleMemory { cases, .. } => cases.saturating_mul(5),
        }
    }
}

/// Why there is no set. Whatever was paid for is kept.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    BadInput(#[from] BadInput),
    /// A call failed, the budget is spent, or someone said to stop.
    #[error(transparent)]
    Stopped(#[from] Failure),
    /// The filters left nothing to ask.
    #[error("no question passed the filters")]
    NothingPassed(Vec<PassRate>),
    #[error(transparent)]
    Store(#[from] memsweep_store::Error),
    #[error("cannot write the set: {0}")]
    Io(#[from] std::io::Error),
}

/// Makes a set in a folder that is new or empty. With no models, templates write the dialogue.
///
/// Await it to the end: if it is dropped, the replies in flight are lost.
pub async fn generate(
    recipe: &Recipe,
    models: Option<ModelOptions>,
    out: &Path,
    progress: &Progress,
) -> Result<Card, Error> {
    let sessions = recipe.kind.sessions().saturating_mul(recipe.histories);
    if sessions > MAX_SESSIONS {
        let cause =
            format!("that is about {sessions} sessions, and a set has at most {MAX_SESSIONS}");
        return Err(BadInput::new(cause).hint("make several sets, from several seeds").into());
    }
    let staging = folder::Staging::open(out)?;
    let pipeline = Pipeline::open(recipe, models, progress)?;
    let rng = Rng::new(recipe.seed).fork(recipe.kind.name());
    let files = match &recipe.kind {
        Kind::Memora { days, change_percent } => {
            memora::make(recipe, *days, *change_percent, &rng, &pipeline).await
        }
        Kind::Atlas { horizons } => atlas::make(recipe, horizons, &rng, &pipeline).await,
        Kind::SubtleMemory { cases, records } => {
            subtlememory::make(recipe, *cases, records.as_ref(), &rng, &pipeline).await
        }
    };
    let (pass_rates, usage) = pipeline.close()?;
    let files = files?;
    if files.is_empty() {
        return Err(Error::NothingPassed(pass_rates));
    }
    let withdrawals = memora::withdrawals(&files);
    staging.write(files)?;
    let (counts, sheet) =
        review::read_back(recipe.kind.name(), staging.path(), &withdrawals, rng.fork("review"))?;
    let card = Card::new(recipe, counts, pass_rates, usage);
    staging.finish(&sheet, &card)?;
    Ok(card)
}
