//! A pilot: a little of a sweep, to measure what its calls are like.
//!
//! Its questions are the sweep's own on the sweep's own memories, so the sweep finds them done. The
//! exception is a system that pays to take sessions in, which gets only a history's opening.

use memsweep_domain::history::{Question, Session};
use memsweep_domain::plan::{HistoryRef, Plan};
use memsweep_domain::{BadInput, Key};
use serde::de::DeserializeOwned;

use super::Submission;
use crate::estimate::Blobs;

const QUESTIONS: usize = 3;
const SESSIONS: usize = 10;

impl Submission {
    /// A few questions from the first history of each benchmark, once each.
    pub fn pilot(&self) -> Result<Self, BadInput> {
        let plan = Plan { pilot: true, repeats: 1, ..self.plan.clone() };
        let mut pilot = Self { plan, blobs: Blobs::default() };
        for (index, variant) in self.plan.benchmarks.iter().enumerate() {
            let Some(history) = variant.histories.first() else { continue };
            let (sessions, questions): (Vec<Session>, Vec<Question>) =
                (self.document(history.sessions)?, self.document(history.questions)?);
            // Spread out, since questions come grouped by their kind.
            let step = questions.len().div_ceil(QUESTIONS).max(1);
            let questions: Vec<_> = questions.into_iter().step_by(step).collect();
            let opening = &sessions[..sessions.len().min(SESSIONS)];
            let few = HistoryRef {
                sessions: pilot.blobs.put(&sessions)?,
                questions: pilot.blobs.put(&questions)?,
                opening: Some((pilot.blobs.put(&opening)?, opening.len())),
                ..history.clone()
            };
            pilot.plan.benchmarks[index].histories = vec![few];
        }
        Ok(pilot)
    }

    fn document<T: DeserializeOwned>(&self, hash: Key) -> Result<T, BadInput> {
        Ok(self.blobs.document(hash)?.expect("it was put there"))
    }
}
