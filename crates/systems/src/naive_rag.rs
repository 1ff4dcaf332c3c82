//! `naive-rag`: the nearest passages by cosine, under any embeddings endpoint.

use std::num::NonZeroUsize;

use async_trait::async_trait;
use futures::future::join_all;
use memsweep_domain::history::{Hit, Session};
use memsweep_domain::model::{ModelName, Options};
use memsweep_domain::plan::Access;
use memsweep_domain::{BadInput, Failure, Reason};
use serde::{Deserialize, Serialize};

use crate::local::{Embedder, Index, Local, Memory};
use crate::options;
use crate::passages::{self, Unit};
use crate::system::{About, Backend, Configured, System};

/// OpenAI takes 300,000 tokens a request, and no token is shorter than a byte.
const MAX_BATCH_BYTES: usize = 300_000;

pub(crate) struct NaiveRag;

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// Travels apart from the options, with its provider's address.
    #[serde(alias = "embedding_model", skip_serializing)]
    model: ModelName,
    unit: Unit,
    batch_size: NonZeroUsize,
    /// A longer passage is split. The default is safe for a model that takes 8,192 tokens.
    max_bytes: NonZeroUsize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: ModelName { provider: "openai".into(), id: "text-embedding-3-small".into() },
            unit: Unit::Turn,
            batch_size: const { NonZeroUsize::new(128).unwrap() },
            max_bytes: const { NonZeroUsize::new(8000).unwrap() },
        }
    }
}

impl System for NaiveRag {
    fn about(&self) -> About {
        About::local("naive-rag", "embedding search over turns or sessions", Access::Ranked)
    }

    fn configure(&self, given: &Options) -> Result<Configured, BadInput> {
        let settings: Settings = options::parse(given)?;
        let write_options = options::to_map(&settings);
        Ok(Configured { write_options, model: Some(settings.model), ..Configured::default() })
    }

    fn backend(&'static self, _: &Options) -> Result<Backend, Failure> {
        Ok(Backend::Local(self))
    }
}

/// A snapshot is the passages as one line of JSON, then their vectors' numbers, little-endian.
#[async_trait]
impl Local for NaiveRag {
    async fn build(
        &self,
        sessions: Vec<Session>,
        write_options: &Options,
        model: &dyn Embedder,
    ) -> Result<Vec<u8>, Failure> {
        let Settings { unit, batch_size, max_bytes, .. } = options::from_map(write_options)?;
        let mut passages = Vec::new();
        for whole in sessions.into_iter().flat_map(|session| passages::of(&session, unit)) {
            let piece = |text: &str| Hit { text: text.to_owned(), ..whole.clone() };
            passages.extend(passages::split(&whole.text, max_bytes.get()).into_iter().map(piece));
        }
        // Batches are the same every time, so after a crash the stored replies serve all that came back.
        let texts = passages.iter().map(|passage| passage.text.clone());
        let batches = passages::batches(texts, String::len, [batch_size.get(), MAX_BATCH_BYTES]);
        let replies = join_all(batches.iter().map(|texts| model.embed(texts))).await;
        let vectors = replies.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten();
        let vectors: Vec<_> = vectors.map(unit_length).collect();
        if let Some(odd) = vectors.iter().find(|vector| vector.len() != vectors[0].len()) {
            return Err(changed_size(vectors[0].len(), odd.len()));
        }
        let mut snapshot = serde_json::to_vec(&passages).map_err(Failure::internal)?;
        snapshot.push(b'\n');
        snapshot.extend(vectors.iter().flatten().flat_map(|number| number.to_le_bytes()));
        Ok(snapshot)
    }

    fn open(&self, snapshot: &[u8], _: &Options, cutoff: Option<usize>) -> Result<Memory, Failure> {
        let mut parts = snapshot.splitn(2, |byte| *byte == b'\n');
        let (line, numbers) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let mut passages: Vec<Hit> = serde_json::from_slice(line).map_err(Failure::internal)?;
        let numbers = numbers.as_chunks().0;
        let size = numbers.len().checked_div(passages.len()).unwrap_or(0);
        passages.retain(|it| cutoff.is_none_or(|last| it.sessions.iter().all(|id| id.0 <= last)));
        let numbers =
            numbers[..size * passages.len()].iter().copied().map(f32::from_le_bytes).collect();
        let vectors = Vectors { numbers, count: passages.len() };
        Ok(Memory { passages, index: Some(Box::new(vectors)) })
    }
}

fn unit_length(mut vector: Vec<f32>) -> Vec<f32> {
    let length = dot(&vector, &vector).sqrt().max(f32::MIN_POSITIVE);
    for number in &mut vector {
        *number /= length;
    }
    vector
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn changed_size(before: usize, now: usize) -> Failure {
    let detail = format!(
        "the model's vectors had {before} numbers and now have {now}; give its provider a new `version`"
    );
    Failure::new(Reason::BadReply, detail)
}

struct Vectors {
    count: usize,
    /// One vector of unit length for each passage, end to end.
    numbers: Vec<f32>,
}

#[async_trait]
impl Index for Vectors {
    async fn scores(
        &self,
        query: &str,
        model: &dyn Embedder,
    ) -> Result<Vec<(usize, f32)>, Failure> {
        let Some(size) = self.numbers.len().checked_div(self.count) else { return Ok(Vec::new()) };
        let target = unit_length(model.embed(&[query.to_owned()]).await?.concat());
        if target.len() != size {
            return Err(changed_size(size, target.len()));
        }
        Ok(self.numbers.chunks(size).map(|vector| dot(vector, &target)).enumerate().collect())
    }
}
