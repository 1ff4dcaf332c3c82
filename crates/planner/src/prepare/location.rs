//! Where a value is in a sweep file, for error messages, and the checks that many values share.

use std::collections::HashSet;
use std::fmt;

use itertools::Itertools;
use memsweep_domain::sweep::{List, Source};
use memsweep_domain::{BadInput, Result};

const MAX_LABEL_LEN: usize = 200;

/// A path of keys and indexes. It is displayed as `file:line:column`, or as a flag.
#[derive(Clone)]
pub(super) struct Location<'a> {
    pub(super) source: &'a Source,
    path: Vec<String>,
}

impl<'a> Location<'a> {
    pub(super) fn root(source: &'a Source) -> Self {
        Self { source, path: Vec::new() }
    }

    pub(super) fn key(&self, key: impl fmt::Display) -> Self {
        let mut inner = self.clone();
        inner.path.push(key.to_string());
        inner
    }

    /// An error about this value.
    pub(super) fn error(&self, cause: impl Into<String>) -> BadInput {
        BadInput::new(cause).at(self)
    }

    /// Says in an error that it is about this value.
    pub(super) fn annotate(&self, error: BadInput) -> BadInput {
        error.at(self)
    }

    /// Checks a name that reports will show.
    pub(super) fn label(&self, given: &str) -> Result<String> {
        label(given).map_err(|error| self.annotate(error))
    }

    /// Checks an optional list: it cannot be empty or have duplicates.
    pub(super) fn list<'l, T: fmt::Display>(
        &self,
        given: Option<&'l List<T>>,
    ) -> Result<Option<&'l [T]>> {
        let Some(List(items)) = given else { return Ok(None) };
        if items.is_empty() {
            return Err(self.error("the list is empty").hint("leave it out to get the default"));
        }
        self.distinct(items).map(|()| Some(items.as_slice()))
    }

    pub(super) fn distinct<T: fmt::Display>(
        &self,
        items: impl IntoIterator<Item = T>,
    ) -> Result<()> {
        let mut seen = HashSet::new();
        let again = items.into_iter().find_position(|item| !seen.insert(item.to_string()));
        again.map_or(Ok(()), |(at, item)| {
            Err(self.key(at).error(format!("`{item}` is listed twice")))
        })
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source.place(&self.path.iter().map(String::as_str).collect::<Vec<_>>()))
    }
}

pub(crate) fn label(given: &str) -> Result<String> {
    let label = given.trim();
    if (1..=MAX_LABEL_LEN).contains(&label.chars().count()) && !label.contains(char::is_control) {
        return Ok(label.to_owned());
    }
    Err(BadInput::new("a name is one line of 1 to 200 characters"))
}

/// `label@mark` if there are several variants, and otherwise the label alone.
pub(super) fn variant_label(label: &str, siblings: usize, mark: impl fmt::Display) -> String {
    if siblings > 1 { format!("{label}@{mark}") } else { label.to_owned() }
}

/// Checks a sweep's name, wherever it was written.
pub fn sweep_name(given: &str) -> Result<String> {
    let name = label(given)?;
    if name.contains('@') {
        return Err(BadInput::new("a sweep's name cannot hold `@`, which marks a revision"));
    }
    Ok(name)
}
