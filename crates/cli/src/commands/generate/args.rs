//! The flags of `memsweep generate`, and the recipe that they describe.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, value_parser};
use memsweep_domain::BadInput;
use memsweep_generate::{Kind, Pools, Recipe, Records};

use super::models::ModelFlags;
use crate::output::say;
use crate::sweep;

const MAX_WARNINGS: usize = 5;

#[derive(Subcommand)]
pub(crate) enum GenerateArgs {
    /// Preferences, tasks, documents and goals that keep changing, over any number of days
    Memora {
        /// How long each history is. The published horizons have 7, 28 and 92
        #[arg(long, env = "MEMSWEEP_DAYS", default_value_t = 7, value_parser = value_parser!(u16).range(1..=3660))]
        days: u16,
        /// The percentage of operations that update or delete, where they could add
        #[arg(long, env = "MEMSWEEP_CHANGE", value_name = "PERCENT", default_value_t = 55, value_parser = value_parser!(u8).range(0..=100))]
        change: u8,
        #[command(flatten)]
        common: Common,
    },
    /// Worlds of linked facts, with probes for six pillars
    Atlas {
        /// The sizes of world to make
        #[arg(long, value_delimiter = ',', default_value = "simple,complex")]
        horizon: Vec<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Facts that complement, qualify or contradict one another
    Subtlememory {
        /// Cases about each user. Each gets up to as many that are not about them
        #[arg(long, env = "MEMSWEEP_CASES", value_name = "N", default_value_t = 18, value_parser = value_parser!(u16).range(1..))]
        cases: u16,
        /// Seeds for those others: records, or a file of MuSiQue, FanOutQA, AmbigQA or QACC. Give it again for more [default: invented ones]
        #[arg(long, env = "MEMSWEEP_RECORDS", value_name = "FILE")]
        records: Vec<PathBuf>,
        /// The embedding model that drops those too like a case about the user [default: shared words do]
        #[arg(long, value_name = "MODEL", requires = "model")]
        embedder: Option<String>,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Args)]
pub(crate) struct Common {
    /// The same seed gives the same set. For a private one, take a large number and keep it private
    #[arg(long, value_name = "N")]
    seed: u64,
    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    pub(super) out: PathBuf,
    /// Personas or worlds, for each horizon
    #[arg(long, env = "MEMSWEEP_HISTORIES", value_name = "N", default_value_t = 10, value_parser = value_parser!(u16).range(1..))]
    histories: u16,
    /// Pads each history with distractors to about this length, such as 100k or 1m. Its questions stay the same
    #[arg(long, env = "MEMSWEEP_TOKENS", value_name = "N", value_parser = parse_tokens)]
    tokens: Option<usize>,
    /// Your own personas, values and templates, laid over the built-in ones. Give it again for more
    #[arg(long, env = "MEMSWEEP_POOLS", value_name = "TOML")]
    pools: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) models: ModelFlags,
}

impl GenerateArgs {
    pub(super) fn common(&self) -> &Common {
        let (Self::Memora { common, .. }
        | Self::Atlas { common, .. }
        | Self::Subtlememory { common, .. }) = self;
        common
    }

    pub(super) fn embedder(&self) -> Option<&str> {
        if let Self::Subtlememory { embedder, .. } = self { embedder.as_deref() } else { None }
    }

    pub(crate) fn providers(&self) -> Option<&Path> {
        self.common().models.providers.as_deref()
    }

    pub(super) fn recipe(&self) -> Result<Recipe, BadInput> {
        let kind = match self {
            Self::Memora { days, change, .. } => {
                Kind::Memora { days: *days, change_percent: *change }
            }
            Self::Atlas { horizon, .. } => Kind::Atlas { horizons: horizon.clone() },
            Self::Subtlememory { cases, records, .. } => {
                let records = (!records.is_empty()).then(|| Records::read(records)).transpose()?;
                let set_aside = records.as_ref().map_or(&[][..], |it| &it.set_aside);
                for record in set_aside.iter().take(MAX_WARNINGS) {
                    say(format!("warning: {record}, so the record is left out"));
                }
                if set_aside.len() > MAX_WARNINGS {
                    say(format!("warning: {} records in all are left out", set_aside.len()));
                }
                Kind::SubtleMemory { cases: (*cases).into(), records }
            }
        };
        let Common { seed, histories, tokens, pools, .. } = self.common();
        let own = pools.iter().map(|file| sweep::source(file)).collect::<Result<Vec<_>, _>>()?;
        Ok(Recipe {
            seed: *seed,
            histories: (*histories).into(),
            tokens: *tokens,
            kind,
            pools: Pools::read(&own)?,
        })
    }
}

fn parse_tokens(given: &str) -> Result<usize, String> {
    let text = given.trim().to_lowercase().replace(['_', ' '], "");
    let number = text.replace('k', "e3").replace('m', "e6").parse::<f64>().ok();
    let tokens = number.and_then(|number| format!("{number:.0}").parse().ok());
    tokens
        .filter(|it| (1_000..=10_000_000).contains(it))
        .ok_or("give a length from 1k to 10m".into())
}
