//! Formats a query's data. It reads no ledger and computes no figure.
//!
//! `report` and `comparison` lay their data out as `blocks`, which `text`, `markdown` and `latex`
//! then write.

mod blocks;
mod calibration;
mod comparison;
mod cost;
mod csv;
mod html;
mod latex;
mod listing;
mod markdown;
mod numbers;
mod question;
mod report;
mod scores;
mod spending;
mod text;

use memsweep_domain::input::printable;
use memsweep_domain::{BadInput, Format};
use serde::Serialize;

pub use self::csv::spreadsheet;
pub use self::spending::{CALL_COLUMNS, CALL_PREFIX};
use crate::export::logs::Log;
use crate::query::Data;

/// Formats data for printing. `full` adds finer slices and every pair of systems to a report's tables.
///
/// Only reports, comparisons, calibrations and spending have a choice of `format`. A question is text, a spreadsheet and calls are CSV,
/// and rows and files are JSON lines.
pub fn render(data: Data, format: Format, full: bool) -> Result<String, BadInput> {
    Ok(match data {
        Data::Report(it, explorer) => match format {
            Format::Text => text::write(report::blocks(&it, full)),
            Format::Markdown => markdown::write(report::blocks(&it, full)),
            Format::Latex => {
                latex::write(report::blocks(&it, true), it.partial_run_note.as_slice())
            }
            Format::Csv => csv::scores(&it),
            Format::Json => json(&it.into_public()),
            Format::Html => {
                let missing = || BadInput::new("an HTML report needs the question explorer's data");
                html::write(&it.into_public(), explorer.ok_or_else(missing)?)
            }
        },
        Data::Comparison(it) => {
            document(&it, comparison::blocks(&it), &it.notes, format, "comparison")?
        }
        Data::Calibration(it) => {
            document(&it, calibration::blocks(&it), &[], format, "calibration")?
        }
        Data::Listing(it) => document(&it, listing::blocks(&it), &[], format, "list")?,
        Data::Log(Log { job, text }) => printable(&format!("--- {job}\n{}\n", text.trim_end())),
        Data::Spending(it) => spending::sums(&it, format)?,
        Data::Calls(calls) => spending::calls(&calls),
        Data::Question(it) => question::write(&it),
        Data::Spreadsheet(rows) => spreadsheet(rows),
        Data::Rows(rows) => json_lines(&rows),
        Data::Files(files) => json_lines(&files),
    })
}

/// Writes what has tables and JSON, and no page or sheet of its own.
fn document(
    data: &impl Serialize,
    blocks: Vec<blocks::Block>,
    warnings: &[String],
    format: Format,
    what: &str,
) -> Result<String, BadInput> {
    Ok(match format {
        Format::Text => text::write(blocks),
        Format::Markdown => markdown::write(blocks),
        Format::Latex => latex::write(blocks, warnings),
        Format::Json => json(data),
        Format::Csv | Format::Html => {
            let error = BadInput::new(format!("a {what} cannot be written as {format}"));
            return Err(error.at("--format").hint("choose from `text`, `json`, `md`, `latex`"));
        }
    })
}

pub(crate) fn json(document: &impl Serialize) -> String {
    serde_json::to_string_pretty(document).expect("plain data serializes") + "\n"
}

fn json_lines(rows: &[impl Serialize]) -> String {
    let line = |row| serde_json::to_string(row).expect("plain data serializes") + "\n";
    rows.iter().map(line).collect()
}
