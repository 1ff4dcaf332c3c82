//! The layout of a report.

use itertools::Itertools;

use super::blocks::{Block, Cell, section};
use super::{cost, numbers, scores};
use crate::analysis::provenance::Provenance;
use crate::analysis::published::{PublishedScore, PublishedScores};
use crate::analysis::report::Report;
use crate::analysis::series::{Depth, system_name};

/// `full` adds the finer slices and every pair of systems.
pub(super) fn blocks(report: &Report, full: bool) -> Vec<Block> {
    let state = if report.complete { "" } else { " (incomplete)" };
    let mut blocks =
        vec![Block::Heading(format!("{}, revision {}{state}", report.sweep, report.revision))];
    blocks.extend(scores::blocks(report, full));
    blocks.extend(report.published.iter().flat_map(|it| published(it, full)));
    let unscored = report.unscored.iter().flat_map(|u| {
        // A multi-line message, such as a stack trace, keeps its lines.
        let (first, more) = u.example.split_once('\n').unwrap_or((&u.example, ""));
        [format!("{} {}: {first}", u.count, u.reason)]
            .into_iter()
            .chain(more.lines().map(|line| format!("  | {line}")))
    });
    blocks.extend(section("Unscored", unscored.collect()));
    blocks.extend(cost::blocks(report));
    blocks.extend(section("Made with", provenance_lines(&report.provenance)));
    blocks.extend(section("Notes", report.notes.clone()));
    blocks
}

pub(super) fn provenance_lines(provenance: &Provenance) -> Vec<String> {
    let Provenance { memsweep, protocol, repeats, repeat_from, jobs, reused_jobs, .. } = provenance;
    let mut lines = vec![format!(
        "memsweep {memsweep}, {protocol} protocol, {jobs} jobs ({reused_jobs} reused)"
    )];
    lines.extend((*repeats > 1).then(|| format!("{repeats} repeats from {repeat_from} on")));
    lines.extend(provenance.prices_dated.iter().map(|date| format!("list prices of {date}")));
    for benchmark in &provenance.benchmarks {
        let judges = benchmark.judges.iter().map(|judge| format!(", judge {judge}")).join("");
        lines.push(format!(
            "{}: data {:.12} (histories: {}, sessions: {}), prompt {}{judges}",
            benchmark.label,
            benchmark.data_hash,
            benchmark.histories,
            benchmark.sessions,
            benchmark.answer_prompt.name,
        ));
    }
    for (name, model) in &provenance.models {
        if model.served_as.iter().any(|served| !name.ends_with(&format!("/{served}"))) {
            lines.push(format!("{name} was served as {}", model.served_as.iter().join(" and ")));
        }
    }
    lines
}

/// Our scores next to the published ones. Without `full`, only the coarsest published slices.
fn published(scores: &PublishedScores, full: bool) -> Vec<Block> {
    let PublishedScores { benchmark, source, figures, reasons } = scores;
    let coarsest = figures.iter().map(|pair| pair.ours.depth).min().unwrap_or(Depth::All);
    let shown = figures.iter().filter(|pair| full || pair.ours.depth == coarsest);
    let table =
        |pair: &&PublishedScore| (pair.ours.horizon.clone(), pair.ours.answer_model.clone());
    let mut blocks = Vec::new();
    for key in shown.clone().map(|pair| table(&pair)).unique() {
        let (horizon, reader) = &key;
        blocks.push(Block::Heading(format!(
            "{benchmark}, {horizon}: answered by {reader}, beside {source}"
        )));
        let rows = shown.clone().filter(|pair| table(pair) == key).map(published_row);
        blocks.push(Block::table(["", "metric", "slice", "ours", "published", ""], rows));
    }
    blocks.extend(section(&format!("{benchmark}: why ours may differ"), reasons.clone()));
    blocks
}

fn published_row(PublishedScore { ours, published, within, .. }: &PublishedScore) -> Vec<Cell> {
    vec![
        system_name(&ours.system, ours.setting).into(),
        ours.metric.as_str().into(),
        ours.slice.as_str().into(),
        numbers::estimate(ours.value, ours.ci95),
        format!("{published:.2}").into(),
        if *within == Some(false) { "outside our interval" } else { "" }.into(),
    ]
}
