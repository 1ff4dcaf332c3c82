//! Makes fresh benchmark data from a seed, in each benchmark's own layout.
//!
//! Every kind takes the same steps.
//!
//! 1. Facts: `memora`, `atlas` or `subtlememory` draws them from the [`Pools`], with `rng` and `templates`.
//! 2. Dialogue: each session has a `script`, which `pipeline` has templates or `models` write out.
//! 3. Filters: the pipeline rewrites or drops what fails, and `filter_stats` counts what passes.
//! 4. Questions: each kind asks only about the sessions that were kept.
//! 5. Assembly: `padding` lengthens a history, and `folder` writes the files, with the `review` sheet
//!    and the [`Card`], which has the set's `difficulty`.
//!
//! Calls go through the gateway, and are admitted by the call ledger that the caller supplies.

mod atlas;
mod card;
mod difficulty;
mod entries;
mod filter_stats;
mod folder;
mod ledger;
mod memora;
mod models;
mod padding;
mod pipeline;
mod pools;
mod recipe;
mod review;
mod rng;
mod script;
mod subtlememory;
mod templates;

use std::path::Path;

use memsweep_benchmarks::{Selection, find};
use memsweep_domain::BadInput;

pub use crate::card::{Card, Counts};
pub use crate::difficulty::Difficulty;
use crate::filter_stats::FilterStats;
pub use crate::filter_stats::PassRate;
pub use crate::folder::{check_free, counts_on_card};
pub use crate::ledger::OpenLedger;
use crate::models::ModelClient;
pub use crate::models::{ModelOptions, Prompts, RemoteModel};
use crate::pipeline::Pipeline;
pub use crate::pipeline::Progress;
pub use crate::pools::Pools;
pub use crate::recipe::{Error, Kind, Recipe};
use crate::rng::Rng;
pub use crate::subtlememory::records::Records;

/// A set is held in memory until it is whole.
const MAX_SESSIONS: usize = 500_000;

/// Makes a set in a folder that is new or empty. With no models, templates write the dialogue.
///
/// Await it to the end: if it is dropped, the replies in flight are lost.
pub async fn generate(
    recipe: &Recipe,
    models: Option<ModelOptions>,
    out: &Path,
    progress: &Progress,
) -> Result<Card, Error> {
    let sessions = recipe.sessions();
    if sessions > MAX_SESSIONS {
        let cause =
            format!("that is about {sessions} sessions, and a set has at most {MAX_SESSIONS}");
        return Err(BadInput::new(cause).hint("make several sets, from several seeds").into());
    }
    let staging = folder::Staging::open(out)?;
    let models = models.map(|options| ModelClient::start(options, recipe)).transpose()?;
    let pipeline = Pipeline { models, stats: FilterStats::default(), progress };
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
    let usage = pipeline.models.map(ModelClient::finish).transpose()?;
    let (files, pass_rates) = (files?, pipeline.stats.rates());
    if files.is_empty() {
        return Err(Error::NothingPassed(pass_rates));
    }
    let withdrawals = memora::withdrawals(&files);
    staging.write(files)?;
    // Read back through the loader, so that the card and the sheet show what a sweep will see.
    let (benchmark, mut histories) = (find(recipe.kind.name())?, Vec::new());
    benchmark.load(staging.path(), &Selection::default(), &mut |it| histories.push(it))?;
    let sheet = review::sheet(benchmark, &histories, &withdrawals, rng.fork("review"))?;
    let difficulty = difficulty::measure(benchmark, &histories).await?;
    let card = Card::new(recipe, Counts::of(&histories), difficulty, pass_rates, usage);
    staging.finish(&sheet, &card)?;
    Ok(card)
}
