//! What a set is made from, and why making it may fail.

use memsweep_domain::{BadInput, Failure};
use serde::Serialize;

use crate::filter_stats::PassRate;
use crate::pools::Pools;
use crate::subtlememory::records::Records;

const TOKENS_A_SESSION: usize = 250;

/// All that decides a set's facts.
#[derive(Debug, Serialize)]
pub struct Recipe {
    #[serde(skip)]
    pub seed: u64,
    /// Personas or worlds, for each horizon. The first ones are the same however many follow.
    pub histories: usize,
    /// The length to which each history is padded.
    pub tokens: Option<usize>,
    /// The benchmark, with its own settings.
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(serialize_with = "crate::entries::digest")]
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
}

impl Recipe {
    /// About how many sessions the set has.
    pub(crate) fn sessions(&self) -> usize {
        let (horizons, unpadded) = match &self.kind {
            Kind::Memora { days, .. } => (1, 22 * usize::from(*days)),
            Kind::Atlas { horizons } => (horizons.len(), 30),
            Kind::SubtleMemory { cases, .. } => (1, cases.saturating_mul(10)),
        };
        let each = unpadded.max(self.tokens.unwrap_or(0) / TOKENS_A_SESSION);
        each.saturating_mul(horizons).saturating_mul(self.histories)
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
