//! Systems that run inside memsweep. Their memories travel between workers as snapshots.

use async_trait::async_trait;
use memsweep_domain::Failure;
use memsweep_domain::history::{Hit, Session};
use memsweep_domain::job::Recall;
use memsweep_domain::model::Options;

use crate::passages::{self, Unit};

#[async_trait]
pub trait Local: Sync {
    /// Takes in a history, and gives the snapshot from which any worker can open the memory.
    async fn build(
        &self,
        sessions: Vec<Session>,
        _write_options: &Options,
        _: &dyn Embedder,
    ) -> Result<Vec<u8>, Failure> {
        plain_snapshot(&sessions)
    }

    /// Opens a finished memory, as it would be had it been given only the sessions before a cut-off.
    /// This may take a while, and the result serves many questions.
    fn open(
        &self,
        snapshot: &[u8],
        read_options: &Options,
        cutoff: Option<usize>,
    ) -> Result<Memory, Failure>;
}

/// The sessions as they came. These are the bytes of the history's own blob, so the store holds them once.
pub(crate) fn plain_snapshot(sessions: &[Session]) -> Result<Vec<u8>, Failure> {
    serde_json::to_vec(sessions).map_err(Failure::internal)
}

/// Cuts a [`plain_snapshot`] into passages.
pub(crate) fn read_passages(
    snapshot: &[u8],
    unit: Unit,
    cutoff: Option<usize>,
) -> Result<Vec<Hit>, Failure> {
    let sessions: Vec<Session> = serde_json::from_slice(snapshot).map_err(Failure::internal)?;
    let sessions = sessions.iter().take(cutoff.unwrap_or(usize::MAX));
    Ok(sessions.flat_map(|session| passages::of(session, unit)).collect())
}

/// A finished memory. Reading never changes it.
pub struct Memory {
    /// Oldest first.
    pub(crate) passages: Vec<Hit>,
    pub(crate) index: Option<Box<dyn Index>>,
}

#[async_trait]
pub(crate) trait Index: Send + Sync {
    /// The position and the score of each passage that matches.
    async fn scores(&self, query: &str, model: &dyn Embedder)
    -> Result<Vec<(usize, f32)>, Failure>;
}

impl Memory {
    /// Searches or reads back. A search gives the best first, and of equals the earlier.
    pub async fn recall(&self, recall: &Recall, model: &dyn Embedder) -> Result<Vec<Hit>, Failure> {
        match (recall, &self.index) {
            (Recall::Search { query, top_k }, Some(index)) => {
                let mut scores = index.scores(&query.text, model).await?;
                scores.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
                let hit =
                    |(at, score)| Hit { score: Some(score), ..Hit::clone(&self.passages[at]) };
                Ok(scores.into_iter().take(*top_k).map(hit).collect())
            }
            (Recall::Search { .. }, None) => Err(Failure::internal("this system does not rank")),
            (Recall::Readback(wanted), _) => {
                let is_wanted = |hit: &&Hit| hit.sessions.iter().any(|id| wanted.contains(id));
                Ok(self.passages.iter().filter(is_wanted).cloned().collect())
            }
            (Recall::Everything, _) => Ok(self.passages.clone()),
        }
    }
}

/// A system's own model, behind the gateway: limited, retried, booked and never paid for twice.
#[async_trait]
pub trait Embedder: Sync {
    /// One vector for each text, from one call. Await it to the end, or a paid reply is lost.
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure>;
}
