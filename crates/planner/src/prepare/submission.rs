//! A plan with its data, and the pilot that can be cut from it.

use std::path::Path;

use memsweep_benchmarks::Selection;
use memsweep_domain::history::{History, Question, Session};
use memsweep_domain::job::Stage;
use memsweep_domain::plan::{Cutoff, HistoryRef, Plan, Stop, SystemVariant};
use memsweep_domain::{BadInput, Key, Result};
use serde::de::DeserializeOwned;

use super::benchmarks::BenchmarkSpec;
use super::models::RULES;
use crate::estimate::Blobs;

const PILOT_QUESTIONS: usize = 3;
const PILOT_SESSIONS: usize = 10;

pub struct Submission {
    pub(super) plan: Plan,
    pub(super) blobs: Blobs,
}

impl Submission {
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn blobs(&self) -> &Blobs {
        &self.blobs
    }

    /// A few questions from the first history of each benchmark, once each, to measure the size and
    /// speed of calls. Its jobs are the sweep's own, so the sweep reuses their results. The exception
    /// is a system that pays for each session that it stores, which gets only the first sessions.
    pub fn pilot(&self) -> Result<Self> {
        let plan = Plan { pilot: true, repeats: 1, stop: Stop::Never, ..self.plan.clone() };
        let mut pilot = Self { plan, blobs: Blobs::default() };
        for (index, variant) in self.plan.benchmarks.iter().enumerate() {
            let Some(history) = variant.histories.first() else { continue };
            let (sessions, questions): (Vec<Session>, Vec<Question>) =
                (self.document(history.sessions)?, self.document(history.questions)?);
            // Spread out, since questions come grouped by their kind.
            let step = questions.len().div_ceil(PILOT_QUESTIONS).max(1);
            let questions: Vec<_> = questions.into_iter().step_by(step).collect();
            let opening = &sessions[..sessions.len().min(PILOT_SESSIONS)];
            let few = HistoryRef {
                sessions: pilot.blobs.put(&sessions)?,
                questions: pilot.blobs.put(&questions)?,
                cutoffs: Cutoff::of(&questions, sessions.len()),
                opening: Some((pilot.blobs.put(&opening)?, opening.len())),
                ..history.clone()
            };
            pilot.plan.benchmarks[index].histories = vec![few];
        }
        Ok(pilot)
    }

    pub(super) fn document<T: DeserializeOwned>(&self, hash: Key) -> Result<T> {
        Ok(self.blobs.document(hash)?.expect("it was put there"))
    }

    pub(super) fn read(&mut self, spec: &BenchmarkSpec, root: &Path) -> Result<Vec<HistoryRef>> {
        let (sampling, mut histories) = (self.plan.sampling, Vec::new());
        let load = |selection: &Selection, each: &mut dyn FnMut(History)| {
            spec.benchmark.load(root, selection, each)
        };
        let keep = &mut |history| {
            histories.push(self.check(spec, &history).and_then(|()| self.keep(history)));
        };
        match sampling {
            Some(sampling) => memsweep_benchmarks::sample(load, &spec.selection, sampling, keep)?,
            None => load(&spec.selection, keep)?,
        }
        histories.into_iter().collect()
    }

    /// Refuses what would be paid for and could give no result.
    fn check(&self, spec: &BenchmarkSpec, History { questions, .. }: &History) -> Result<()> {
        let remote = self.plan.systems.iter().find(|system| system.setup.is_remote());
        let only_injects =
            !self.plan.runs(Stage::Search) && questions.iter().any(|it| it.cutoff.is_some());
        if let Some(SystemVariant { table, .. }) = remote.filter(|_| only_injects) {
            let cause = format!(
                "`{table}` must be searched as it is built, since questions are asked in mid-history"
            );
            return Err(BadInput::new(cause).at(&spec.location).hint("add `search` to `stages`"));
        }
        let has_rules = spec.judges.iter().any(|judge| judge.name == RULES);
        for question in questions.iter().filter(|_| has_rules) {
            spec.benchmark.apply_rules(&question.rubric, "").map_err(|failure| {
                let error =
                    BadInput::new(format!("question `{}`: {}", question.id, failure.detail));
                error.at(&spec.location).hint("name a model in `judges`, or with --judge")
            })?;
        }
        Ok(())
    }

    fn keep(&mut self, history: History) -> Result<HistoryRef> {
        let History { horizon, name, sessions, questions } = history;
        Ok(HistoryRef {
            horizon,
            name,
            session_count: sessions.len(),
            bytes: sessions.iter().flat_map(|s| &s.turns).map(|turn| turn.text.len()).sum(),
            sessions: self.blobs.put(&sessions)?,
            questions: self.blobs.put(&questions)?,
            opening: None,
            cutoffs: Cutoff::of(&questions, sessions.len()),
        })
    }
}
