//! The report for people: laid out once as blocks, then written as `text`, `markdown` or `latex`.
//!
//! `tables` has the scores, `bill` the cost and latency, and `figures` how a number is shown.

mod bill;
pub(crate) mod figures;
pub(crate) mod latex;
pub(crate) mod markdown;
mod published;
mod tables;
pub(crate) mod text;

use itertools::Itertools;
use memsweep_domain::plan::Setting;

use crate::Report;
use crate::provenance::Provenance;

pub(crate) enum Block {
    Heading(String),
    /// The first row is the header.
    Table(Vec<Vec<Cell>>),
    List(Vec<String>),
}

impl Block {
    pub(crate) fn table(
        header: impl IntoIterator<Item = impl Into<Cell>>,
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Self {
        Self::Table(
            [header.into_iter().map(Into::into).collect()].into_iter().chain(rows).collect(),
        )
    }
}

#[derive(Clone, Default)]
pub(crate) struct Cell {
    text: String,
    /// Goes after it, in smaller type where there is any.
    aside: String,
}

impl Cell {
    fn plain(&self) -> String {
        [&self.text, &self.aside].into_iter().filter(|part| !part.is_empty()).join(" ")
    }
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { text: text.into(), aside: String::new() }
    }
}

pub(crate) fn section(heading: &str, items: Vec<String>) -> Vec<Block> {
    if items.is_empty() {
        Vec::new()
    } else {
        vec![Block::Heading(heading.into()), Block::List(items)]
    }
}

pub(crate) fn system_name(label: &str, setting: Setting) -> String {
    match setting {
        Setting::Search => label.to_owned(),
        Setting::Readback => format!("{label} ({setting})"),
    }
}

/// `full` adds the finer slices and every pair of systems.
pub(crate) fn blocks(report: &Report, full: bool) -> Vec<Block> {
    let state = if report.complete { "" } else { " (incomplete)" };
    let mut blocks =
        vec![Block::Heading(format!("{}, revision {}{state}", report.sweep, report.revision))];
    blocks.extend(tables::blocks(report, full));
    blocks.extend(report.published.iter().flat_map(|beside| published::blocks(beside, full)));
    let unscored = report.unscored.iter().flat_map(|u| {
        // A program's last lines are easier to read as lines.
        let (first, more) = u.example.split_once('\n').unwrap_or((&u.example, ""));
        [format!("{} {}: {first}", u.count, u.reason)]
            .into_iter()
            .chain(more.lines().map(|line| format!("  | {line}")))
    });
    blocks.extend(section("Unscored", unscored.collect()));
    blocks.extend(bill::blocks(report));
    blocks.extend(section("Made with", made_with(&report.provenance)));
    blocks.extend(section("Notes", report.notes.clone()));
    blocks
}

pub(crate) fn made_with(provenance: &Provenance) -> Vec<String> {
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
