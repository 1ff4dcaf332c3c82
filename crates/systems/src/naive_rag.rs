//! `naive-rag`: the nearest passages by cosine, under any embeddings endpoint.

use std::num::NonZeroUsize;

use async_trait::async_trait;
use memsweep_domain::history::{Hit, Query, Session, SessionId};
use memsweep_domain::model::{ModelName, Options};
use memsweep_domain::plan::Access;
use memsweep_domain::{BadInput, Failure, Reason};
use serde::{Deserialize, Serialize};

use crate::passages::{self, Unit};
use crate::{About, Backend, Configured, Embedder, Local, Memory, System, Writer, options};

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
        let summary = "embedding search over turns or sessions";
        About::local("naive-rag", summary, Access::Ranked)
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

impl Local for NaiveRag {
    fn create(&self, write_options: &Options) -> Result<Box<dyn Writer>, Failure> {
        Ok(Box::new(Pending { settings: options::from_map(write_options)?, passages: Vec::new() }))
    }

    fn open(&self, snapshot: &[u8], _: &Options) -> Result<Box<dyn Memory>, Failure> {
        Ok(Box::new(Index::from_snapshot(snapshot)?))
    }
}

/// Passages wait here so that batches can span sessions.
struct Pending {
    settings: Settings,
    passages: Vec<Hit>,
}

#[async_trait]
impl Writer for Pending {
    async fn add(&mut self, session: Session, _: &dyn Embedder) -> Result<(), Failure> {
        for whole in passages::of(&session, self.settings.unit) {
            for piece in passages::split(&whole.text, self.settings.max_bytes.get()) {
                let (sessions, date) = (whole.sessions.clone(), whole.date.clone());
                self.passages.push(Hit { text: piece.to_owned(), sessions, date, score: None });
            }
        }
        Ok(())
    }

    /// Batches are the same every time, so after a crash the kept replies serve all that came back.
    async fn finalize(self: Box<Self>, model: &dyn Embedder) -> Result<Vec<u8>, Failure> {
        let batches = batches(&self.passages, self.settings.batch_size.get());
        let replies =
            futures::future::join_all(batches.iter().map(|texts| model.embed(texts))).await;
        let vectors = replies.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten();
        let vectors: Vec<_> = vectors.map(unit_length).collect();
        if let Some(odd) = vectors.iter().find(|vector| vector.len() != vectors[0].len()) {
            return Err(changed_size(vectors[0].len(), odd.len()));
        }
        Index { passages: self.passages, numbers: vectors.concat() }.to_snapshot()
    }
}

fn batches(passages: &[Hit], most: usize) -> Vec<Vec<String>> {
    let (mut batches, mut bytes) = (Vec::<Vec<String>>::new(), 0);
    for Hit { text, .. } in passages {
        bytes += text.len();
        match batches.last_mut() {
            Some(batch) if batch.len() < most && bytes <= MAX_BATCH_BYTES => {
                batch.push(text.clone());
            }
            _ => {
                batches.push(vec![text.clone()]);
                bytes = text.len();
            }
        }
    }
    batches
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

struct Index {
    passages: Vec<Hit>,
    /// One vector of unit length for each passage, end to end.
    numbers: Vec<f32>,
}

impl Index {
    /// The passages as one line of JSON, then the numbers, little-endian.
    fn to_snapshot(&self) -> Result<Vec<u8>, Failure> {
        let mut snapshot = serde_json::to_vec(&self.passages).map_err(Failure::internal)?;
        snapshot.push(b'\n');
        snapshot.extend(self.numbers.iter().flat_map(|number| number.to_le_bytes()));
        Ok(snapshot)
    }

    fn from_snapshot(snapshot: &[u8]) -> Result<Self, Failure> {
        let mut parts = snapshot.splitn(2, |byte| *byte == b'\n');
        let (line, numbers) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        Ok(Self {
            passages: serde_json::from_slice(line).map_err(Failure::internal)?,
            numbers: numbers.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
        })
    }
}

#[async_trait]
impl Memory for Index {
    async fn search(
        &self,
        query: &Query,
        top_k: usize,
        model: &dyn Embedder,
    ) -> Result<Vec<Hit>, Failure> {
        let Some(size) = self.numbers.len().checked_div(self.passages.len()) else {
            return Ok(Vec::new());
        };
        let target = unit_length(model.embed(std::slice::from_ref(&query.text)).await?.concat());
        if target.len() != size {
            return Err(changed_size(size, target.len()));
        }
        let scores = self.numbers.chunks(size).map(|vector| dot(vector, &target));
        Ok(passages::best(&self.passages, scores.enumerate().collect(), top_k))
    }

    async fn readback(&self, sessions: Option<&[SessionId]>) -> Result<Vec<Hit>, Failure> {
        Ok(passages::from(&self.passages, sessions))
    }
}
