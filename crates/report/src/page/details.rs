//! What the page shows of an open question. Texts and contexts are listed once, and named by number.

use std::collections::HashMap;

use itertools::Itertools;
use memsweep_benchmarks::Check;
use memsweep_domain::history::{Hit, Question, Session};
use memsweep_domain::input::excerpt;
use memsweep_domain::job::{Stage, Verdict};
use memsweep_domain::money::Usd;
use memsweep_domain::{Failure, Key};
use memsweep_store::Result;
use serde_json::{Value, json};

use super::{Repeats, questions};
use crate::analysis::attribution::Attribution;
use crate::analysis::cost::CostBuilder;
use crate::analysis::question::prompt;
use crate::read::{CellResult, History};

/// Without a limit, full-context systems would make the single file too large to share.
const MAX_CONTEXT_BYTES: usize = 100_000;
const MAX_GROUNDS_CHARACTERS: usize = 500;

pub(super) struct Details<'a> {
    history: &'a History<'a>,
    sessions: Vec<Session>,
    is_whole: bool,
    texts: Vec<String>,
    contexts: Vec<Value>,
    indices: HashMap<Key, usize>,
}

impl<'a> Details<'a> {
    /// With prompts and calls.
    pub(super) fn whole(history: &'a History<'a>) -> Result<Self> {
        let sessions = history.revision.stored_sessions(history.data)?.unwrap_or_default();
        let (texts, contexts, indices) = (Vec::new(), Vec::new(), HashMap::new());
        Ok(Self { history, sessions, is_whole: true, texts, contexts, indices })
    }

    /// Without those, and with long texts cut.
    pub(super) fn cut(history: &'a History<'a>) -> Result<Self> {
        Ok(Self { is_whole: false, ..Self::whole(history)? })
    }

    /// Takes questions' numbers, each with its results.
    pub(super) fn of<'b>(
        mut self,
        questions: impl IntoIterator<Item = (usize, &'b Vec<Repeats<'b>>)>,
    ) -> Result<Value> {
        let all = questions.into_iter().map(|(index, cells)| self.question(index, cells));
        let questions: Vec<_> = all.try_collect()?;
        Ok(json!({"texts": self.texts, "contexts": self.contexts, "questions": questions}))
    }

    fn question(&mut self, index: usize, columns: &[Repeats<'_>]) -> Result<Value> {
        let (history, mut cells) = (self.history, Vec::new());
        let question = &history.questions[index];
        for repeats in columns {
            let repeats =
                repeats.iter().map(|(result, attribution)| self.cell(result, *attribution));
            cells.push(repeats.collect::<Result<Vec<_>>>()?);
        }
        let evidence =
            self.sessions.iter().filter(|session| question.evidence.contains(&session.id));
        let evidence = evidence.map(|session| session.hit(session.transcript())).collect_vec();
        Ok(json!({
            "date": question.query.date, "caveat": question.caveat, "checks": checks(history, question),
            "evidence": self.context(&evidence, 0),
            "evidence_ids": question.evidence, "outdated_ids": question.outdated, "cells": cells,
        }))
    }

    fn cell(&mut self, result: &CellResult, attribution: Option<Attribution>) -> Result<Value> {
        let (history, answer) = (self.history, result.answer.as_ref().ok());
        let mut context = None;
        if let Ok(blob) = result.context {
            let cut = answer.map_or(0, |answer| answer.hits_cut);
            let name = Key::of("context", &(blob, cut));
            if !self.indices.contains_key(&name) {
                let index = self.context(&history.hits(blob)?, cut);
                self.indices.insert(name, index);
            }
            context = Some(self.indices[&name]);
        }
        let checks =
            answer.and_then(|_| history.benchmark.describe(&history.question(result).rubric).ok());
        let max_grounds = if self.is_whole { usize::MAX } else { MAX_GROUNDS_CHARACTERS };
        let mut vote = |vote: Result<&Verdict, Failure>| match vote {
            Ok(it) => json!([it.passed, self.text(&excerpt(&it.grounds, max_grounds))]),
            Err(failure) => json!([failure.reason, self.text(&failure.to_string())]),
        };
        let votes = (0..checks.map_or(0, |all| all.len()))
            .map(|check| result.votes_on(check).map(&mut vote).collect_vec())
            .collect_vec();
        let score = questions::score(history, result)?;
        let failure = result.shares.as_ref().err().filter(|_| score.is_none());
        let mut cell = json!({
            "context": context, "answer": answer.map(|answer| &answer.text), "votes": votes, "score": score,
            "reason": failure.map(|it| it.reason), "detail": failure.map(|it| &it.detail),
            "step": questions::step(attribution),
        });
        if self.is_whole {
            let hits = result.context.as_ref().ok().map(|blob| history.hits(*blob)).transpose()?;
            cell["prompt"] =
                json!(hits.zip(answer).and_then(|(hits, it)| prompt(history, result, &hits, it)));
            cell["cost"] = json!(CostBuilder::of_question(history, result)?);
            cell["calls"] = calls(history, result)?.into();
        }
        Ok(cell)
    }

    /// The first `cut` hits did not fit the reader's window.
    fn context(&mut self, hits: &[Hit], cut: usize) -> usize {
        let max_bytes = if self.is_whole { usize::MAX } else { MAX_CONTEXT_BYTES };
        let (read, mut bytes_left, mut shown) =
            (hits.get(cut..).unwrap_or_default(), max_bytes, Vec::new());
        for hit in read {
            if bytes_left == 0 {
                break;
            }
            shown.push(json!([self.text(&excerpt(&hit.text, max_bytes)), hit.sessions, hit.date]));
            bytes_left = bytes_left.saturating_sub(hit.text.len());
        }
        self.contexts.push(json!({"more": read.len() - shown.len(), "cut": cut, "hits": shown}));
        self.contexts.len() - 1
    }

    fn text(&mut self, text: &str) -> usize {
        *self.indices.entry(Key::of_bytes(text.as_bytes())).or_insert_with(|| {
            self.texts.push(text.to_owned());
            self.texts.len() - 1
        })
    }
}

fn checks(history: &History<'_>, question: &Question) -> Vec<Value> {
    let texts = history.benchmark.describe(&question.rubric).unwrap_or_default();
    let check = |(text, check)| json!({"text": text, "passes_on_no": matches!(check, Check::Ask { passes_on: false, .. })});
    texts.into_iter().zip(history.checks(question, "")).map(check).collect()
}

/// Those of its search, answer and verdicts, oldest first.
fn calls(history: &History<'_>, result: &CellResult) -> Result<Vec<Value>> {
    let mut calls = Vec::new();
    for (at, job) in result.jobs.iter().enumerate().skip(Stage::Search as usize) {
        for call in history.revision.calls(job.key)?.into_iter().rev() {
            calls.push(json!({
                "stage": Stage::ALL[at.min(Stage::Judge as usize)], "model": call.model,
                "input_tokens": call.usage.map(|it| it.input_tokens), "output_tokens": call.usage.map(|it| it.output_tokens),
                "usd": call.cost.map(Usd::dollars), "seconds": call.latency(), "reused": !call.ours,
            }));
        }
    }
    Ok(calls)
}
