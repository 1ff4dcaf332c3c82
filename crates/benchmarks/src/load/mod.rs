//! What the loaders share. Their one rule: forgive how files were saved, but never drop or double
//! anything real in silence.
//!
//! A loader finds its histories with [`Folder`], lets the [`Selection`] choose among them, reads
//! each with [`json`], and numbers its sessions with a [`Timeline`]. Where one file holds many
//! histories, it reads them one by one as [`records`], and the selection chooses as they pass.

mod folder;
pub(crate) mod json;
pub(crate) mod records;
mod selection;
pub mod spreadsheet;
mod timeline;

pub(crate) use folder::{Entry, Folder, data_file, no_data};
pub(crate) use selection::{Catalog, HistoryPath, Layout, SharedFiles, Sink};
pub use selection::{Names, Selection};
pub(crate) use timeline::{
    Content, Conversation, Message, Position, Role, Timeline, missing_evidence, parse_day,
    parse_time,
};

/// A question's main slice, then each finer one that is not blank, as `dimension:name`.
pub(crate) fn slices(main: &str, finer: &[(&str, &str)]) -> Vec<String> {
    let named = finer.iter().filter(|(_, name)| !name.is_empty());
    let finer = named.map(|(dimension, name)| format!("{dimension}:{name}"));
    std::iter::once(main.to_owned()).chain(finer).collect()
}
