//! Writes blocks as plain text, for a terminal.

use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;
use memsweep_domain::input::printable;

use super::blocks::Block;

pub(super) fn write(blocks: Vec<Block>) -> String {
    let one_line = |text: &str| printable(text).replace(['\n', '\t'], " ");
    let mut after_heading = false;
    let write = |block| {
        let gap = if after_heading { "" } else { "\n" };
        after_heading = matches!(block, Block::Heading(_));
        match block {
            Block::Heading(heading) => format!("\n{}\n", one_line(&heading)),
            Block::List(items) => {
                items.iter().map(|item| format!("  {}\n", one_line(item))).join("")
            }
            Block::Table(rows) => {
                let mut table = Table::new();
                let rows = rows.iter().map(|row| row.iter().map(|cell| one_line(&cell.plain())));
                table.load_style(presets::NOTHING).add_rows(rows);
                for column in table.column_iter_mut().skip(1) {
                    column.set_cell_alignment(CellAlignment::Right);
                }
                gap.to_owned() + &table.trim_fmt().lines().map(|line| format!(" {line}\n")).join("")
            }
        }
    };
    blocks.into_iter().map(write).join("").trim_start().to_owned()
}
