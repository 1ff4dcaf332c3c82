//! The table that every paper has: systems by benchmarks.

use itertools::{Itertools, chain};

use super::blocks::{Block, Cell};
use super::numbers;
use crate::analysis::summary::{Column, Summary};

/// `best` says how this format marks the best.
pub(super) fn blocks(Summary { columns, .. }: &Summary, best: &str) -> Vec<Block> {
    let reader = |it: &Column| {
        it.answer_model.as_ref().map_or("retrieval".into(), |it| format!("answered by {it}"))
    };
    let common = columns.iter().map(reader).all_equal_value().ok();
    let header = |it: &Column| {
        let horizon = (it.horizon != "full").then(|| it.horizon.clone());
        let below = chain([it.metric.replace('_', " ")], common.is_none().then(|| reader(it)));
        let below = below.chain(it.sweeps.iter().cloned());
        let text = chain([it.benchmark.clone()], horizon).join(" ");
        Cell { text, below: below.collect(), ..Cell::default() }
    };
    let systems = columns.iter().flat_map(|it| &it.entries).map(|it| &it.system).unique();
    let row = |system: &String| {
        chain([system.as_str().into()], columns.iter().map(|it| cell(it, system))).collect()
    };
    let title = chain(["Scores".to_owned()], common.clone()).join(", ");
    vec![
        Block::Heading(format!("{title}. The best is {best}, and † is not significantly below it")),
        Block::table(chain(["System".into()], columns.iter().map(header)), systems.map(row)),
    ]
}

fn cell(column: &Column, system: &str) -> Cell {
    let Some(entry) = column.entries.iter().find(|it| it.system == system) else {
        return "-".into();
    };
    let score = numbers::score(&entry.figure, 0, false);
    Cell {
        text: score.text + if entry.is_tied { "†" } else { "" },
        is_bold: entry.is_best,
        ..score
    }
}
