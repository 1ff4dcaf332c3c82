//! Formats a query's data. It reads no ledger and computes no figure.
//!
//! `report` and `comparison` lay their data out as `blocks`, which `text`, `markdown` and `latex`
//! then write.

mod blocks;
mod calibration;
mod charts;
mod comparison;
mod cost;
mod csv;
mod latex;
mod listing;
mod markdown;
mod numbers;
mod question;
mod report;
mod scores;
mod spending;
mod summary;
mod text;

use memsweep_domain::input::printable;
use memsweep_domain::{BadInput, Format};
use serde::Serialize;

pub use self::charts::chart_files;
pub(crate) use self::charts::plots;
pub use self::csv::spreadsheet;
pub(crate) use self::report::provenance_lines;
pub use self::spending::{CALL_COLUMNS, CALL_PREFIX};
use crate::export::logs::Log;
use crate::query::Data;

/// Formats data for printing. `full` adds finer slices and every pair of systems to a report's tables.
///
/// Only reports, comparisons, calibrations and spending have a choice of `format`. A question is text, a spreadsheet and calls are CSV,
/// and rows and files are JSON lines.
pub fn render(data: Data, format: Format, full: bool) -> Result<String, BadInput> {
    Ok(match data {
        Data::Report(it) if format == Format::Csv => csv::scores(&it),
        Data::Report(it) => {
            let (blocks, warnings) = (report::blocks(&it, full), it.partial_run_note.clone());
            document(&it.into_public(), blocks, warnings.as_slice(), format, "report")?
        }
        Data::Summary(it) => {
            let mut blocks = summary::blocks(&it, "starred");
            blocks.extend(
                (!it.warnings.is_empty()).then(|| blocks::Block::List(it.warnings.clone())),
            );
            document(&it, blocks, &[], format, "summary")?
        }
        Data::Page(it) => json(&it),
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

/// A summary and then its sweeps' reports, as text, Markdown or LaTeX. LaTeX may be cut down to one `table`.
pub fn render_with_summary(
    all: Vec<Data>,
    format: Format,
    full: bool,
    table: Option<&str>,
) -> Result<String, BadInput> {
    if format != Format::Latex {
        let parts: Vec<_> =
            all.into_iter().map(|it| render(it, format, full)).collect::<Result<_, _>>()?;
        return Ok(parts.join("\n"));
    }
    let mut document = latex::Document::default();
    for data in all {
        match data {
            Data::Summary(it) if it.columns.is_empty() && table == Some("main") => {
                return Err(BadInput::new(it.warnings.join(" ")).at("--table"));
            }
            Data::Summary(it) => {
                document.add(summary::blocks(&it, "in bold"), &it.warnings, Some("main"));
            }
            Data::Report(it) => {
                document.add(report::blocks(&it, true), it.partial_run_note.as_slice(), None);
            }
            _ => {}
        }
    }
    document.write(table).map_err(|error| error.at("--table"))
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
        Format::Latex => {
            let mut document = latex::Document::default();
            document.add(blocks, warnings, None);
            document.write(None)?
        }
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
