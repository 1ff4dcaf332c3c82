//! Reports, comparisons and exports, in two steps.
//!
//! [`query`] runs where the ledger is, and gives owned [`Data`] with its secrets redacted. That can
//! cross the network as JSON. [`render`] then formats it, and needs no ledger.
//!
//! Inside, data flows one way:
//!
//! - `read` loads a revision from the ledger, and parses the files that users supply.
//! - `analysis` computes every figure, with the mathematics in `stats`.
//! - `export` selects rows and files for other tools.
//! - `page` gives the web page its data.
//! - `render` writes text, Markdown, CSV, LaTeX, SVG and JSON.

mod analysis;
mod export;
mod page;
mod query;
mod read;
mod render;
mod stats;

use memsweep_store::{Ledger, Result};

pub use analysis::question::QuestionFilter;
pub use export::reference::ExportedFile;
pub use page::PagePart;
pub use query::{Data, Query, query};
pub use read::{Labels, Need, Ranking, Stopping, read_answers, read_errata, read_labels};
pub use render::{
    CALL_COLUMNS, CALL_PREFIX, chart_files, render, render_with_summary, spreadsheet,
};

/// Both steps at once, for the public JSON report of `NAME` or `NAME@NUMBER`.
pub fn report_json(ledger: &Ledger, sweep: &str) -> Result<String> {
    let revision = read::Revision::find(ledger, sweep)?;
    Ok(render::json(&analysis::report::Report::new(&revision, &Labels::new())?.into_public()))
}
