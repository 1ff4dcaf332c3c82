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
    /// Each on a line of its own if the format allows, and otherwise in parentheses.
    pub(super) below: Vec<String>,
    /// In plain text it is starred.
    pub(super) is_bold: bool,
}

impl Cell {
    pub(super) fn plain(&self) -> String {
        let text = format!("{}{}", self.text, if self.is_bold { "*" } else { "" });
        let below = Some(self.below.join(", ")).filter(|it| !it.is_empty());
        let below = below.map(|it| format!("({it})")).unwrap_or_default();
        [&text, &self.detail, &below].into_iter().filter(|part| !part.is_empty()).join(" ")
    }
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// A heading and what goes under it, or nothing if that is empty.
pub(super) fn section(heading: &str, body: Block) -> Vec<Block> {
    if body.is_empty() { Vec::new() } else { vec![Block::Heading(heading.into()), body] }
}
