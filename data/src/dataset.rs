//! The manifest of pinned datasets.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use memsweep_domain::Key;
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dataset {
    pub name: String,
    /// As in `owner/name`.
    pub repository: String,
    pub commit: String,
    /// An SPDX identifier.
    pub license: String,
    /// Where in the repository the data folders are.
    #[serde(default)]
    pub(crate) root: PathBuf,
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) check: Check,
}

/// How a dataset is recognised. `datasets.toml` explains both ways.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Check {
    Blake3(Key),
    Counts(Vec<Count>),
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Count {
    pub(crate) of: String,
    pub(crate) file: String,
    pub(crate) path: Vec<String>,
    pub(crate) is: usize,
}

impl Dataset {
    /// Whether a path below the root is data. Only data is checked, so a `.DS_Store` does no harm.
    pub(crate) fn is_data(&self, path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == "json")
            && self.folders.iter().any(|folder| path.starts_with(folder))
    }
}

pub fn datasets() -> &'static [Dataset] {
    #[derive(Deserialize)]
    struct Manifest {
        datasets: Vec<Dataset>,
    }

    static MANIFEST: LazyLock<Manifest> = LazyLock::new(|| {
        toml::from_str(include_str!("../datasets.toml")).expect("datasets.toml is valid")
    });
    &MANIFEST.datasets
}
