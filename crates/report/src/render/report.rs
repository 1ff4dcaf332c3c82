//! The layout of a report.

use itertools::{Itertools, chain};

use super::blocks::{Block, Cell, section};
use super::{cost, numbers, scores};
use crate::analysis::provenance::{Benchmark, Provenance};
use crate::analysis::published::{PublishedScore, PublishedScores, ReferenceRow};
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
        let more = more.lines().map(|line| format!("  | {line}"));
        chain([format!("{} {}: {first}", u.count, u.reason)], more)
    });
    blocks.extend(section("Unscored", Block::List(unscored.collect())));
    blocks.extend(cost::blocks(report));
    blocks.extend(section("Made with", Block::List(provenance_lines(&report.provenance))));
    blocks.extend(section("Notes", Block::List(report.notes.clone())));
    blocks
}

pub(crate) fn provenance_lines(provenance: &Provenance) -> Vec<String> {
    let Provenance { memsweep, protocol, repeats, repeat_from, jobs, reused_jobs, .. } = provenance;
    let mut lines = vec![format!(
        "memsweep {memsweep}, {protocol} protocol, {jobs} jobs ({reused_jobs} reused)"
    )];
    lines.extend((*repeats > 1).then(|| format!("{repeats} repeats from {repeat_from} on")));
    let source = provenance.prices_source.iter().map(|source| format!(", from {source}")).join("");
    lines.extend(
        provenance.prices_dated.iter().map(|date| format!("list prices of {date}{source}")),
    );
    for it @ Benchmark { label, data_hash, histories, sessions, .. } in &provenance.benchmarks {
        let data = format!("data {data_hash:.12} (histories: {histories}, sessions: {sessions})");
        let judges = it.judges.iter().map(|judge| format!(", judge {judge}")).join("");
        lines.push(format!("{label}: {data}, prompt {}{judges}", it.answer_prompt.name));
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
    let PublishedScores { benchmark, source, figures, reasons, reference } = scores;
    let coarsest = figures.iter().map(|pair| pair.ours.depth).min().unwrap_or(Depth::All);
    let shown = figures.iter().filter(|pair| full || pair.ours.depth == coarsest);
    let mut blocks = Vec::new();
    for key in shown.clone().map(|it| (&it.ours.horizon, &it.ours.answer_model)).unique() {
        let heading = format!("{benchmark}, {}: answered by {}, beside {source}", key.0, key.1);
        let rows = shown.clone().filter(|it| (&it.ours.horizon, &it.ours.answer_model) == key);
        let header = ["", "metric", "slice", "scored", "ours", "published", ""];
        blocks.extend(section(&heading, Block::table(header, rows.map(published_row))));
    }
    for horizon in reference.iter().map(|row| &row.horizon).unique() {
        let rows = reference.iter().filter(|row| row.horizon == *horizon);
        let slices = rows.clone().flat_map(|row| row.values.keys()).unique().collect_vec();
        let row = |row: &ReferenceRow| {
            let value = |slice: &&String| {
                row.values.get(*slice).map(|it| format!("{it:.2}")).unwrap_or_default()
            };
            let names = [&row.system, &row.answer_model, &row.metric].map(String::clone);
            chain(names, slices.iter().map(value)).map(Cell::from).collect()
        };
        let header = chain(["", "answered by", "metric"], slices.iter().map(|it| it.as_str()));
        blocks.extend(section(
            &format!("{benchmark}, {horizon}: for reference, {source}"),
            Block::table(header, rows.map(row)),
        ));
    }
    let heading = format!("{benchmark}: why ours may differ");
    blocks.extend(section(&heading, Block::List(reasons.clone())));
    blocks
}

fn published_row(
    PublishedScore { ours, published, published_n, within, .. }: &PublishedScore,
) -> Vec<Cell> {
    let questions = published_n.unwrap_or(0).max(ours.n + ours.unscored);
    let verdict = match within {
        Some(true) => "",
        Some(false) => "outside our interval",
        None => "ours is partial",
    };
    vec![
        system_name(&ours.system, ours.setting).into(),
        ours.metric.as_str().into(),
        ours.slice.as_str().into(),
        format!("{} of {questions}", ours.n).into(),
        numbers::estimate(ours.value, ours.ci95),
        format!("{published:.2}").into(),
        verdict.into(),
    ]
}
