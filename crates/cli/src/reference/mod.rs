//! The manual's generated pages. The test fails if one is stale, and with `UPDATE_DOCS=1` writes them.

mod commands;
mod lists;
mod sweep_file;

use std::fs;
use std::path::Path;

use itertools::{Itertools, chain};

use crate::commands::init::schema;

const NOTICE: &str =
    "<!-- Generated from the code by `UPDATE_DOCS=1 cargo test --bin memsweep`. -->";

#[test]
fn the_generated_pages_are_current() {
    let pages = [
        ("commands.md", commands::page()),
        ("sweep-file.md", sweep_file::page(schema().as_value())),
        ("systems.md", lists::systems()),
        ("metrics.md", lists::metrics()),
        ("codes.md", lists::codes()),
    ];
    let pages =
        pages.map(|(name, blocks)| (name, format!("{NOTICE}\n\n{}\n", blocks.join("\n\n"))));
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference");
    for (name, text) in
        chain(pages, [("sweep.schema.json", format!("{:#}\n", schema().as_value()))])
    {
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(folder.join(name), &text).unwrap();
        }
        let is_current = fs::read_to_string(folder.join(name)).is_ok_and(|kept| kept == text);
        assert!(is_current, "{name} is stale: run this test with UPDATE_DOCS=1");
    }
}

fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let cell = |text: &String| one_line(text).replace('|', "\\|");
    let rows = rows.into_iter().map(|row| format!("| {} |", row.iter().map(cell).join(" | ")));
    chain([format!("| {} |", header.join(" | ")), "|---".repeat(N) + "|"], rows).join("\n")
}

fn one_line(text: &str) -> String {
    text.split_whitespace().join(" ")
}

fn code(text: impl std::fmt::Display) -> String {
    format!("`{text}`")
}
