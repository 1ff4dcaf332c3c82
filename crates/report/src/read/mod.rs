//! Input: a revision's results from the ledger, and the files that users supply.
//!
//! Nothing else in the crate touches the ledger, so everything downstream is already redacted.

mod answers;
pub(crate) mod defaults;
mod histories;
mod history;
mod labels;
pub(crate) mod outcome;
mod records;
mod revision;
mod selection;
mod stopping;

pub use answers::{read_answers, read_errata};
pub(crate) use history::{CellResult, History};
pub use labels::{Labels, read_labels};
pub(crate) use revision::Revision;
pub(crate) use selection::Selection;
pub use stopping::{Need, Ranking, Stopping};
