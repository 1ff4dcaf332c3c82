//! What a bridged system uses besides its sources: packages, files and variables.
//!
//! These are known only once it has run, and only where it runs, so they cannot be in a key. Its
//! jobs report them instead. When one has changed, the system gets a new environment number, which is in its keys.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Key;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dependency {
    /// A variable of the worker's.
    Variable(String),
    File(String),
    /// The code of a Python package, by its top-level name, wherever it is installed.
    Package(String),
    /// A data file, by its package and its path in that.
    PackageFile(String, String),
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "the variable `{name}`"),
            Self::File(path) => write!(f, "the file `{path}`"),
            Self::Package(name) | Self::PackageFile(name, _) => write!(f, "the package `{name}`"),
        }
    }
}

/// How a dependency is known. A later case overrides an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// The system's source names it, or the system looked for it in vain.
    Named,
    /// It is only named, and changed while the system ran, so it is taken for the system's output.
    Volatile,
    Read,
    /// The system wrote it, so a change to it is no change to the system.
    Written,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observed {
    pub access: Access,
    /// Of its content, less any secret. `None` if it did not exist.
    pub hash: Option<Key>,
    /// Where a package was, for programs that cannot say where it is now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

impl Observed {
    pub fn is_input(&self) -> bool {
        matches!(self.access, Access::Named | Access::Read)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(Dependency, Observed)>", into = "Vec<(Dependency, Observed)>")]
pub struct Dependencies(pub BTreeMap<Dependency, Observed>);

impl From<Vec<(Dependency, Observed)>> for Dependencies {
    fn from(pairs: Vec<(Dependency, Observed)>) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl From<Dependencies> for Vec<(Dependency, Observed)> {
    fn from(dependencies: Dependencies) -> Self {
        dependencies.0.into_iter().collect()
    }
}

impl Dependencies {
    /// Adds what a job has seen. Fails with one that the job read in another state than earlier jobs.
    pub fn merge(mut self, seen: &Self) -> Result<Self, Dependency> {
        for (dependency, new) in &seen.0 {
            let old = self.0.entry(dependency.clone()).or_insert_with(|| new.clone());
            match (old.access, new.access) {
                (Access::Read, Access::Read) if old.hash != new.hash => {
                    return Err(dependency.clone());
                }
                (Access::Named, Access::Named) if old.hash != new.hash => {
                    old.access = Access::Volatile;
                }
                _ if new.access > old.access => old.clone_from(new),
                _ => {}
            }
        }
        Ok(self)
    }

    /// The inputs that are different in `current`.
    pub fn changed(&self, current: &Self) -> Vec<&Dependency> {
        let inputs = self.0.iter().filter(|(_, was)| was.is_input());
        let changed =
            inputs.filter(|(it, was)| current.0.get(it).and_then(|now| now.hash) != was.hash);
        changed.map(|(dependency, _)| dependency).collect()
    }
}
