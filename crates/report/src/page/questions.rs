//! The page's list of questions, which is short enough to filter in a browser.

use itertools::{Itertools, chain};
use memsweep_domain::Reason;
use memsweep_domain::job::Stage;
use memsweep_store::Result;
use serde_json::{Value, json};

use super::Repeats;
use crate::analysis::attribution::Attribution;
use crate::analysis::series::{NEEDS_MEMORY, failed_without_context};
use crate::read::outcome::{answer_outcomes, over_repeats, retrieval_headline, retrieval_outcomes};
use crate::read::{CellResult, History};

pub(super) fn list(
    history: &History<'_>,
    number: usize,
    cells: &[Vec<Repeats<'_>>],
) -> Result<Vec<Value>> {
    let (needs_memory, mut listed) = (failed_without_context(history), Vec::new());
    for (index, (question, cells)) in history.questions.iter().zip(cells).enumerate() {
        let slices = chain!(
            question.slices.clone(),
            history.benchmark.derived_slices(question),
            needs_memory.contains(&index).then(|| NEEDS_MEMORY.to_owned()),
        );
        let cells: Vec<_> = cells.iter().map(|repeats| summary(history, repeats)).try_collect()?;
        listed.push(json!({
            "benchmark": history.variant.label, "horizon": history.data.horizon, "history": history.data.name,
            "id": question.id, "text": question.query.text, "slices": slices.collect_vec(),
            "at": [number, index], "cells": cells,
        }));
    }
    Ok(listed)
}

/// One question's scores in one column, by the metrics that count it.
pub(super) fn on_each_metric(history: &History<'_>, repeats: &Repeats<'_>) -> Result<Value> {
    let (about, mut all) = (history.benchmark.about(), Vec::new());
    for (result, _) in repeats.iter().filter(|(result, _)| result.excluded.is_none()) {
        all.push([answer_outcomes(history, result), retrieval_outcomes(history, result)?].concat());
    }
    let metrics = chain(about.metrics, about.retrieval_metrics).enumerate();
    let scores = metrics.filter_map(|(index, metric)| {
        Some((metric.name, over_repeats(all.iter().map(|it| it[index])).share()?.ratio()))
    });
    Ok(scores.collect())
}

/// Its repeats' mean score, their first reason for having none, and their first miss.
fn summary(history: &History<'_>, repeats: &Repeats<'_>) -> Result<Value> {
    if repeats.is_empty() {
        return Ok(json!({"reason": Reason::NotNeeded, "score": null, "step": null}));
    }
    let scores: Vec<_> = repeats.iter().map(|(result, _)| score(history, result)).try_collect()?;
    let mut unscored = repeats.iter().zip(&scores).filter(|(_, score)| score.is_none());
    Ok(json!({
        "reason": unscored.find_map(|((result, _), _)| Some(result.shares.as_ref().err()?.reason)),
        "score": scores.iter().copied().sum::<Option<f64>>().map(|sum| sum / scores.len() as f64),
        "step": step(repeats.iter().filter_map(|(_, attribution)| *attribution).min_by_key(|it| it.missed_at.is_none())),
    }))
}

/// Where the waterfall counts it, if it does.
pub(super) fn step(attribution: Option<Attribution>) -> Value {
    json!(attribution.map(|it| it.missed_at.map_or(json!("correct"), |step| json!(step))))
}

/// On the metric that its leaderboard is ranked by.
pub(super) fn score(history: &History<'_>, result: &CellResult) -> Result<Option<f64>> {
    if history.plan.runs(Stage::Judge) || result.context.is_err() {
        return Ok(result.score());
    }
    retrieval_headline(history, result)
}
