//! The data behind the HTML report's question explorer.
//!
//! The page reads the short list of questions at once. Details are compressed by history and
//! unpacked when a question is opened, so that a large sweep opens quickly.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use base64::Engine;
use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::{Itertools, iproduct};
use memsweep_benchmarks::Check;
use memsweep_domain::history::{Hit, Question};
use memsweep_domain::input::excerpt;
use memsweep_domain::job::{Stage, Verdict};
use memsweep_domain::plan::{Plan, SystemVariant};
use memsweep_domain::{Failure, Key};
use memsweep_store::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::attribution::{self, Attribution};
use super::outcome::retrieval_headline;
use super::series::system_name;
use crate::read::{CellResult, History, Revision};

/// Without a limit, full-context systems would make the page too large to share.
const MAX_CONTEXT_BYTES: usize = 100_000;
const MAX_GROUNDS_CHARACTERS: usize = 500;

/// The question explorer's data, in the shape that the page's script reads.
#[derive(Serialize, Deserialize)]
pub struct Explorer {
    /// The list of questions, and what the page needs to know about each benchmark.
    pub(crate) index: Map<String, Value>,
    /// Each history's details: JSON, gzipped, in Base64.
    pub(crate) details: Vec<String>,
}

impl Explorer {
    pub(crate) fn new(revision: &Revision<'_>) -> Result<Self> {
        let (mut questions, mut details, mut reporting) = (Vec::new(), Vec::new(), BTreeMap::new());
        for history in revision.histories() {
            let history = history?;
            details.push(pack_history(&history, details.len(), &mut questions)?);
            reporting.insert(&history.variant.label, history.benchmark.about().reporting);
        }
        let judges: BTreeMap<_, _> = (revision.plan.benchmarks.iter())
            .map(|it| (&it.label, it.judges.iter().map(|judge| &judge.name).collect_vec()))
            .collect();
        let index = Map::from_iter([
            ("reporting".into(), json!(reporting)),
            ("judges".into(), json!(judges)),
            ("columns".into(), columns(&revision.plan).into()),
            ("questions".into(), questions.into()),
        ]);
        Ok(Self { index, details })
    }
}

/// Each system and reader, in the order of a question's `cells`.
fn columns(plan: &Plan) -> Vec<Value> {
    let column = |(system, reader): (&SystemVariant, usize)| {
        let reader = plan.readers.get(reader).filter(|_| plan.runs(Stage::Judge));
        json!({"system": system_name(&system.label, system.setting), "answer_model": reader.map(|it| &it.name)})
    };
    iproduct!(&plan.systems, 0..reader_count(plan)).map(column).collect()
}

fn reader_count(plan: &Plan) -> usize {
    if plan.runs(Stage::Answer) { plan.readers.len() } else { 1 }
}

/// Adds a history's questions to `listed`, and packs their details.
fn pack_history(history: &History<'_>, number: usize, listed: &mut Vec<Value>) -> Result<String> {
    let readers = reader_count(history.plan);
    let mut cells =
        vec![vec![Vec::new(); history.plan.systems.len() * readers]; history.questions.len()];
    for (result, attribution) in attribution::all(history)? {
        let column = result.cell.system * readers + result.cell.reader.unwrap_or(0);
        cells[result.cell.question][column].push((result, attribution));
    }
    let sessions = history.revision.stored_sessions(history.data)?.unwrap_or_default();
    let (mut interner, mut details) = (Interner::default(), Vec::new());
    for (index, (question, cells)) in history.questions.iter().zip(&cells).enumerate() {
        let mut shown = Vec::new();
        for repeats in cells {
            let repeats = repeats.iter().map(|it| interner.cell(history, it.0, it.1));
            shown.push(repeats.collect::<Result<Vec<_>, _>>()?);
        }
        listed.push(json!({
            "benchmark": history.variant.label, "horizon": history.data.horizon, "history": history.data.name,
            "id": question.id, "text": question.query.text, "slices": question.slices, "at": [number, index],
            "cells": shown.iter().map(|repeats| summary(repeats)).collect_vec(),
        }));
        let evidence = sessions.iter().filter(|session| question.evidence.contains(&session.id));
        let evidence = evidence.map(|session| session.hit(session.transcript())).collect_vec();
        details.push(json!({
            "date": question.query.date, "caveat": question.caveat, "checks": checks(history, question),
            "evidence": interner.context(&evidence, 0),
            "evidence_ids": question.evidence, "outdated_ids": question.outdated, "cells": shown,
        }));
    }
    let all = json!({"texts": interner.texts, "contexts": interner.contexts, "questions": details});
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(4));
    let packed = encoder.write_all(all.to_string().as_bytes()).and_then(|()| encoder.finish());
    Ok(base64::engine::general_purpose::STANDARD.encode(packed?))
}

/// Summarizes a question's repeats: their mean score, first failure reason and first miss.
fn summary(repeats: &[Value]) -> Value {
    let first = |field: &str| repeats.iter().map(|it| &it[field]).find(|it| !it.is_null());
    let scores: Option<f64> = repeats.iter().map(|it| it["score"].as_f64()).sum();
    let score = scores.map(|sum| sum / repeats.len() as f64);
    json!({"score": score, "reason": first("reason"), "missed_at": first("missed_at")})
}

fn checks(history: &History<'_>, question: &Question) -> Vec<Value> {
    let texts = history.benchmark.describe(&question.rubric).unwrap_or_default();
    let check = |(text, check)| json!({"text": text, "passes_on_no": matches!(check, Check::Ask { passes_on: false, .. })});
    texts.into_iter().zip(history.checks(question, "")).map(check).collect()
}

#[derive(Default)]
struct Interner {
    texts: Vec<String>,
    contexts: Vec<Value>,
    indices: HashMap<Key, usize>,
}

impl Interner {
    fn cell(
        &mut self,
        history: &History<'_>,
        result: &CellResult,
        attribution: Option<Attribution>,
    ) -> Result<Value> {
        let (question, answer) = (history.question(result), result.answer.as_ref().ok());
        let (mut context, mut score) = (None, result.score());
        if let Ok(blob) = result.context {
            let cut = answer.map_or(0, |answer| answer.hits_cut);
            let name = Key::of("context", &(blob, cut));
            if !self.indices.contains_key(&name) {
                let index = self.context(&history.hits(blob)?, cut);
                self.indices.insert(name, index);
            }
            context = Some(self.indices[&name]);
            if !history.plan.runs(Stage::Judge) {
                score = retrieval_headline(history, result)?;
            }
        }
        let checks = answer.and_then(|_| history.benchmark.describe(&question.rubric).ok());
        let mut vote = |vote: Result<&Verdict, Failure>| match vote {
            Ok(it) => json!([it.passed, self.text(&excerpt(&it.grounds, MAX_GROUNDS_CHARACTERS))]),
            Err(failure) => json!([null, self.text(&failure.to_string())]),
        };
        let votes = (0..checks.map_or(0, |all| all.len()))
            .map(|check| result.votes_on(check).map(&mut vote).collect_vec())
            .collect_vec();
        let failure = result.shares.as_ref().err().filter(|_| score.is_none());
        Ok(json!({
            "context": context, "answer": answer.map(|answer| &answer.text), "votes": votes, "score": score,
            "reason": failure.map(|it| it.reason), "detail": failure.map(|it| &it.detail),
            "missed_at": attribution.and_then(|attribution| attribution.missed_at),
        }))
    }

    /// The first `cut` hits did not fit the reader's window.
    fn context(&mut self, hits: &[Hit], cut: usize) -> usize {
        let (read, mut bytes_left) = (hits.get(cut..).unwrap_or_default(), MAX_CONTEXT_BYTES);
        let mut shown = Vec::new();
        for hit in read {
            if bytes_left == 0 {
                break;
            }
            let text = self.text(&excerpt(&hit.text, MAX_CONTEXT_BYTES));
            shown.push(json!([text, hit.sessions, hit.date]));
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
