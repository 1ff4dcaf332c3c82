//! `bm25`: keyword search, with English stemming and stop words.

use async_trait::async_trait;
use bm25::{EmbedderBuilder, Language, Scorer};
use memsweep_domain::model::Options;
use memsweep_domain::plan::Access;
use memsweep_domain::{BadInput, Failure};
use serde::{Deserialize, Serialize};

use crate::local::{Embedder, Index, Local, Memory, read_passages};
use crate::options;
use crate::passages::Unit;
use crate::system::{About, Backend, Configured, System};

pub(crate) struct Bm25;

/// The index is made when a memory is opened, so all of these are read options.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    unit: Unit,
    k1: f32,
    b: f32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { unit: Unit::Turn, k1: 1.2, b: 0.75 }
    }
}

impl System for Bm25 {
    fn about(&self) -> About {
        About::local("bm25", "keyword search over turns or sessions", Access::Ranked)
    }

    fn configure(&self, given: &Options) -> Result<Configured, BadInput> {
        let settings: Settings = options::parse(given)?;
        if !(0.0..=100.0).contains(&settings.k1) || !(0.0..=1.0).contains(&settings.b) {
            return Err(BadInput::new("`k1` must be from 0 to 100, and `b` from 0 to 1"));
        }
        Ok(Configured { read_options: options::to_map(&settings), ..Configured::default() })
    }

    fn backend(&'static self, _: &Options) -> Result<Backend, Failure> {
        Ok(Backend::Local(self))
    }
}

impl Local for Bm25 {
    fn open(
        &self,
        snapshot: &[u8],
        read_options: &Options,
        cutoff: Option<usize>,
    ) -> Result<Memory, Failure> {
        let Settings { unit, k1, b } = options::from_map(read_options)?;
        let passages = read_passages(snapshot, unit, cutoff)?;
        let texts: Vec<&str> = passages.iter().map(|passage| passage.text.as_str()).collect();
        let terms =
            EmbedderBuilder::with_fit_to_corpus(Language::English, &texts).k1(k1).b(b).build();
        let mut scorer = Scorer::new();
        for (index, text) in texts.iter().enumerate() {
            scorer.upsert(&index, terms.embed(text));
        }
        Ok(Memory { passages, index: Some(Box::new(Keywords { terms, scorer })) })
    }
}

struct Keywords {
    /// Terms are hashed. At 64 bits, no two of a history's collide.
    terms: bm25::Embedder<u64>,
    scorer: Scorer<usize, u64>,
}

#[async_trait]
impl Index for Keywords {
    async fn scores(&self, query: &str, _: &dyn Embedder) -> Result<Vec<(usize, f32)>, Failure> {
        let matches = self.scorer.matches(&self.terms.embed(query));
        Ok(matches.iter().map(|it| (it.id, it.score)).collect())
    }
}
