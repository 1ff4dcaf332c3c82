//! A pilot: a small part of a sweep, run to measure the size and speed of its calls.
//!
//! Its jobs are the sweep's own, so the sweep reuses their results. The exception is a system that
//! pays for each session that it stores, which gets only the first sessions of a history.

use memsweep_domain::history::{Question, Session};
use memsweep_domain::plan::{HistoryRef, Plan};
use memsweep_domain::{BadInput, Key};
use serde::de::DeserializeOwned;

use super::submission::Submission;
use crate::estimate::Blobs;

const MAX_QUESTIONS: usize = 3;
const MAX_SESSIONS: usize = 10;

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
            let step = questions.len().div_ceil(MAX_QUESTIONS).max(1);
            let questions: Vec<_> = questions.into_iter().step_by(step).collect();
            let opening = &sessions[..sessions.len().min(MAX_SESSIONS)];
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
