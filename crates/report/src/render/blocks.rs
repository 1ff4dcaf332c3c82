//! A document of headings, tables and lists, independent of the output format.

use itertools::{Itertools, chain};

pub(super) enum Block {
    Heading(String),
    /// The first row is the header.
    Table(Vec<Vec<Cell>>),
    List(Vec<String>),
}

impl Block {
    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::List(items) if items.is_empty())
            || matches!(self, Self::Table(rows) if rows.len() == 1)
    }

    pub(super) fn table(
        header: impl IntoIterator<Item = impl Into<Cell>>,
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Self {
        Self::Table(chain([header.into_iter().map(Into::into).collect()], rows).collect())
    }
}

#[derive(Clone, Default)]
pub(super) struct Cell {
    pub(super) text: String,
    /// Follows the text, in smaller type if the format allows.
    pub(super) detail: String,
}

impl Cell {
    pub(super) fn plain(&self) -> String {
        [&self.text, &self.detail].into_iter().filter(|part| !part.is_empty()).join(" ")
    }
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { text: text.into(), detail: String::new() }
    }
}

/// A heading and what goes under it, or nothing if that is empty.
pub(super) fn section(heading: &str, body: Block) -> Vec<Block> {
    if body.is_empty() { Vec::new() } else { vec![Block::Heading(heading.into()), body] }
}
