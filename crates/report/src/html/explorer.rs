//! What the page's explorer shows of each question.
//!
//! The list is small and read at once. The rest is packed history by history, each text once, and
//! unpacked only when a question is opened, so that a large sweep opens as fast as a small one.

use std::collections::HashMap;
use std::io::Write;

use base64::Engine;
use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::{Itertools, iproduct};
use memsweep_benchmarks::Check;
use memsweep_domain::Key;
use memsweep_domain::history::{Hit, Question, Session, SessionId};
use memsweep_domain::input::excerpt;
use memsweep_domain::job::Stage;
use memsweep_domain::plan::{Plan, SystemVariant};
use memsweep_store::Error;
use serde_json::{Value, json};

use crate::blame::{self, Course};
use crate::page::system_name;
use crate::trace::{History, Trace};

/// Of one context. A whole history for each system would make a page that nobody could send.
const MAX_CONTEXT_BYTES: usize = 100_000;
const MAX_GROUNDS_CHARACTERS: usize = 500;

/// A system and a reader, in the order of each question's `cells`.
pub(super) fn columns(plan: &Plan) -> Vec<Value> {
    let column = |(system, reader): (&SystemVariant, usize)| {
        let reader = plan.readers.get(reader).filter(|_| plan.runs(Stage::Judge));
        json!({"system": system_name(&system.label, system.setting), "answer_model": reader.map(|it| &it.name)})
    };
    iproduct!(&plan.systems, 0..readers_of(plan)).map(column).collect()
}

fn readers_of(plan: &Plan) -> usize {
    if plan.runs(Stage::Answer) { plan.readers.len() } else { 1 }
}

/// Its questions for the list, and all else about them: JSON, in gzip, in Base64.
pub(super) fn read(history: &History<'_>, number: usize) -> Result<(Vec<Value>, String), Error> {
    let readers = readers_of(history.plan);
    let mut cells =
        vec![vec![Vec::new(); history.plan.systems.len() * readers]; history.questions.len()];
    for (trace, course) in history.traces.iter().zip(blame::courses(history)?) {
        let column = trace.cell.system * readers + trace.cell.reader.unwrap_or(0);
        cells[trace.cell.question][column].push((trace, course));
    }
    // `clean` takes a sweep's copy of the data, and leaves its report.
    let (ledger, blob) = (history.ledger, history.data.sessions);
    let sessions: Vec<Session> =
        if ledger.has_blob(blob)? { ledger.document(blob)? } else { Vec::new() };
    let (mut shelf, mut listed, mut details) = (Shelf::default(), Vec::new(), Vec::new());
    for (index, (question, cells)) in history.questions.iter().zip(&cells).enumerate() {
        let mut shown = Vec::new();
        for repeats in cells {
            let repeats = repeats.iter().map(|(trace, course)| shelf.cell(history, trace, *course));
            shown.push(repeats.collect::<Result<Vec<_>, _>>()?);
        }
        listed.push(json!({
            "benchmark": history.variant.label, "horizon": history.data.horizon, "history": history.data.name,
            "id": question.id, "text": question.query.text, "slices": question.slices, "at": [number, index],
            "cells": shown.iter().map(|repeats| summary(repeats)).collect_vec(),
        }));
        details.push(json!({
            "date": question.query.date, "caveat": question.caveat, "checks": checks(history, question),
            "evidence": shelf.context(&transcripts(&sessions, &question.evidence), 0),
            "evidence_ids": question.evidence, "outdated_ids": question.outdated, "cells": shown,
        }));
    }
    let all = json!({"texts": shelf.texts, "contexts": shelf.contexts, "questions": details});
    let mut packer = GzEncoder::new(Vec::new(), Compression::new(4));
    let packed = packer.write_all(all.to_string().as_bytes()).and_then(|()| packer.finish());
    Ok((listed, base64::engine::general_purpose::STANDARD.encode(packed.expect("memory"))))
}

/// The mean score of a question's repeats, or the first reason for none, and the first miss.
fn summary(repeats: &[Value]) -> Value {
    let first = |field: &str| repeats.iter().map(|it| &it[field]).find(|it| !it.is_null());
    let scores: Option<f64> = repeats.iter().map(|it| it["score"].as_f64()).sum();
    let score = scores.map(|sum| sum / repeats.len() as f64);
    json!({"score": score, "reason": first("reason"), "missed_at": first("missed_at")})
}

fn checks(history: &History<'_>, question: &Question) -> Vec<Value> {
    let (benchmark, rubric) = (history.benchmark, &question.rubric);
    let checks = benchmark.checks(&question.query.text, rubric, "").unwrap_or_default();
    let check = |(text, check)| json!({"text": text, "passes_on_no": matches!(check, Check::Ask { passes_on: false, .. })});
    benchmark.describe(rubric).unwrap_or_default().into_iter().zip(checks).map(check).collect()
}

fn transcripts(sessions: &[Session], wanted: &[SessionId]) -> Vec<Hit> {
    let hit = |session: &Session| Hit {
        text: session.transcript(),
        sessions: vec![session.id],
        date: session.date.clone(),
        score: None,
    };
    sessions.iter().filter(|session| wanted.contains(&session.id)).map(hit).collect()
}

/// Texts and contexts, each kept once and named by its place.
#[derive(Default)]
struct Shelf {
    texts: Vec<String>,
    contexts: Vec<Value>,
    places: HashMap<Key, usize>,
}

impl Shelf {
    fn cell(
        &mut self,
        history: &History<'_>,
        trace: &Trace,
        course: Option<Course>,
    ) -> Result<Value, Error> {
        let (question, answer) = (history.question(trace), trace.answer.as_ref().ok());
        let (mut context, mut score) = (None, trace.score());
        if let Ok(blob) = trace.context {
            let cut = answer.map_or(0, |answer| answer.hits_cut);
            let name = Key::of("context", &(blob, cut));
            if !self.places.contains_key(&name) {
                let place = self.context(&history.hits(blob)?, cut);
                self.places.insert(name, place);
            }
            context = Some(self.places[&name]);
            if !history.plan.runs(Stage::Judge) {
                score = crate::marks::retrieval_headline(history, trace)?;
            }
        }
        let checks = if answer.is_some() {
            history.benchmark.describe(&question.rubric).map_or(0, |all| all.len())
        } else {
            0
        };
        let mut votes = |check| {
            let votes = trace.votes_on(check).map(|vote| match vote {
                Ok(verdict) => json!([
                    verdict.passed,
                    self.text(&excerpt(&verdict.grounds, MAX_GROUNDS_CHARACTERS))
                ]),
                Err(failure) => json!([null, self.text(&failure.to_string())]),
            });
            votes.collect_vec()
        };
        let votes = (0..checks).map(&mut votes).collect_vec();
        let failure = trace.shares.as_ref().err().filter(|_| score.is_none());
        Ok(json!({
            "context": context, "answer": answer.map(|answer| &answer.text), "votes": votes, "score": score,
            "reason": failure.map(|it| it.reason), "detail": failure.map(|it| &it.detail),
            "missed_at": course.and_then(|course| course.missed_at),
        }))
    }

    /// The first `cut` hits did not fit the reader's window.
    fn context(&mut self, hits: &[Hit], cut: usize) -> usize {
        let (read, mut room) = (hits.get(cut..).unwrap_or_default(), MAX_CONTEXT_BYTES);
        let mut shown = Vec::new();
        for hit in read {
            if room == 0 {
                break;
            }
            shown.push(json!([
                self.text(&excerpt(&hit.text, MAX_CONTEXT_BYTES)),
                hit.sessions,
                hit.date
            ]));
            room = room.saturating_sub(hit.text.len());
        }
        self.contexts.push(json!({"more": read.len() - shown.len(), "cut": cut, "hits": shown}));
        self.contexts.len() - 1
    }

    fn text(&mut self, text: &str) -> usize {
        *self.places.entry(Key::of_bytes(text.as_bytes())).or_insert_with(|| {
            self.texts.push(text.to_owned());
            self.texts.len() - 1
        })
    }
}
