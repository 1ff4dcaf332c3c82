//! A document of headings, tables and lists, independent of the output format.

use itertools::{Itertools, chain};

pub(super) enum Block {
    Heading(String),
    /// The first row is the header.
    Table(Vec<Vec<Cell>>),
    List(Vec<String>),
}

impl Block {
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

pub(super) fn section(heading: &str, items: Vec<String>) -> Vec<Block> {
    if items.is_empty() {
        Vec::new()
    } else {
        vec![Block::Heading(heading.into()), Block::List(items)]
    }
}
