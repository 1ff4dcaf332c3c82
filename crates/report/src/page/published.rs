//! The papers' figures beside ours.

use itertools::Itertools;

use super::{Block, Cell, figures, section, system_name};
use crate::marks::Depth;
use crate::published::{Beside, Pair};

/// Unless it is `full`, a table has only the coarsest slices that were published.
pub(super) fn blocks(beside: &Beside, full: bool) -> Vec<Block> {
    let Beside { benchmark, source, figures, reasons } = beside;
    let coarsest = figures.iter().map(|pair| pair.ours.depth).min().unwrap_or(Depth::All);
    let shown = figures.iter().filter(|pair| full || pair.ours.depth == coarsest);
    let table = |pair: &&Pair| (pair.ours.horizon.clone(), pair.ours.answer_model.clone());
    let mut blocks = Vec::new();
    for place in shown.clone().map(|pair| table(&pair)).unique() {
        let (horizon, reader) = &place;
        blocks.push(Block::Heading(format!(
            "{benchmark}, {horizon}: answered by {reader}, beside {source}"
        )));
        let rows = shown.clone().filter(|pair| table(pair) == place).map(row);
        blocks.push(Block::table(["", "metric", "slice", "ours", "published", ""], rows));
    }
    blocks.extend(section(&format!("{benchmark}: why ours may differ"), reasons.clone()));
    blocks
}

fn row(Pair { ours, published, within, .. }: &Pair) -> Vec<Cell> {
    vec![
        system_name(&ours.system, ours.setting).into(),
        ours.metric.as_str().into(),
        ours.slice.as_str().into(),
        figures::estimate(ours.value, ours.ci95),
        format!("{published:.2}").into(),
        if *within == Some(false) { "outside our interval" } else { "" }.into(),
    ]
}
