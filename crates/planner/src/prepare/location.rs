//! Where a value is in a sweep file, for error messages, and the checks that many values share.

use std::fmt;

use memsweep_domain::BadInput;
use memsweep_domain::sweep::{List, Source};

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

    /// Says in an error that it is about this value.
    pub(super) fn annotate(&self, error: BadInput) -> BadInput {
        error.at(self)
    }

    /// Checks a name that reports will show.
    pub(super) fn label(&self, given: &str) -> Result<String, BadInput> {
        label(given).map_err(|error| self.annotate(error))
    }

    /// Checks an optional list: it cannot be empty or have duplicates.
    pub(super) fn list<'l, T: fmt::Display>(
        &self,
        given: Option<&'l List<T>>,
    ) -> Result<Option<&'l [T]>, BadInput> {
        let Some(List(items)) = given else { return Ok(None) };
        if items.is_empty() {
            let error = BadInput::new("the list is empty").hint("leave it out to get the default");
            return Err(self.annotate(error));
        }
        self.distinct(items).map(|()| Some(items.as_slice()))
    }

    pub(super) fn distinct<T: fmt::Display>(
        &self,
        items: impl IntoIterator<Item = T>,
    ) -> Result<(), BadInput> {
        let mut seen = std::collections::HashSet::new();
        for (index, item) in items.into_iter().enumerate() {
            if !seen.insert(item.to_string()) {
                return Err(self
                    .key(index)
                    .annotate(BadInput::new(format!("`{item}` is listed twice"))));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source.place(&self.path.iter().map(String::as_str).collect::<Vec<_>>()))
    }
}

pub(super) fn label(given: &str) -> Result<String, BadInput> {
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
