//! Systems that run as programs of their own. Paths here are relative to the sweep's folder, or on
//! a cluster to the worker's.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::NonZeroUsize;
use std::slice::from_ref;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use crate::dependencies::{Access, Dependencies, Dependency, Observed};
use crate::model::{Decoding, Model, ModelName};
use crate::service::Capabilities;
use crate::{Key, is_default};

/// The hash of a system's search code is among its read options, so that it enters the keys of
/// searches alone. The system is not given it.
pub const SEARCH_CODE: &str = "memsweep_search_code";

crate::words! {
    Ability as "capability" {
        Search = "search",
        /// It lists what it kept from given sessions.
        Readback = "readback",
        Answer = "answer",
        Dates = "dates",
        /// Its search hits name their sessions.
        Provenance = "provenance",
        /// Reading changes it, so each question gets a fresh copy.
        ReadsWrite = "reads_write",
        /// It is kept at a service, which no snapshot can copy and whose cost is unknown.
        External = "external",
    }
}

pub type Abilities = BTreeSet<Ability>;

impl From<&Abilities> for Capabilities {
    fn from(can: &Abilities) -> Self {
        Self {
            readback: can.contains(&Ability::Readback),
            dates: can.contains(&Ability::Dates),
            provenance: can.contains(&Ability::Provenance),
            idempotent: !can.contains(&Ability::External),
            delete: !can.contains(&Ability::External),
            ..Self::ALL
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub start: Start,
    pub env: BTreeMap<String, String>,
    /// Variables of the worker's that it may see.
    pub pass_env: Vec<String>,
}

impl Program {
    /// Whether it is one of memsweep's own bridges, on the packages that memsweep pins for it.
    pub fn is_pinned(&self) -> bool {
        matches!(self.start, Start::Library { python: None, .. })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Command(Vec<String>),
    Module {
        /// `MODULE[:CLASS]`.
        module: String,
        /// The interpreter, if not `python3`.
        python: Option<String>,
    },
    /// It is already running, and serves HTTP at this address on the worker's machine.
    Url(String),
    /// As one of memsweep's own bridges.
    #[serde(rename = "maker")]
    Library {
        name: String,
        /// The user's own interpreter, in place of a pinned environment.
        python: Option<String>,
        /// The maker's source or plugin.
        path: Option<String>,
    },
}

/// One line that identifies the code that runs. An operator's allow-list is matched against it.
impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Quoted, so that different programs never give the same line.
        let word = |word: &str| {
            let is_plain = |c: char| c.is_alphanumeric() || "-_./:@+".contains(c);
            if !word.is_empty() && word.chars().all(is_plain) {
                word.to_owned()
            } else {
                format!("{word:?}")
            }
        };
        // Variables go first, so that a pattern ending in `*` does not allow them by accident.
        let given = self.env.iter().map(|(name, value)| format!("{}={}", word(name), word(value)));
        let passed = self.pass_env.iter().map(|name| format!("${}", word(name)));
        let mut words: Vec<_> = given.chain(passed).collect();
        let (kind, arguments, python, path) = match &self.start {
            Start::Command(words) => ("command:".into(), &words[..], &None, &None),
            Start::Module { module, python } => ("module:".into(), from_ref(module), python, &None),
            Start::Url(url) => ("url:".into(), from_ref(url), &None, &None),
            Start::Library { name, python, path } => (word(name), &[][..], python, path),
        };
        words.push(kind);
        words.extend(arguments.iter().map(|it| word(it)));
        words.extend(python.iter().map(|it| format!("python={}", word(it))));
        words.extend(path.iter().map(|it| format!("path={}", word(it))));
        f.write_str(&words.join(" "))
    }
}

/// The part of a bridged system that decides what it keeps, and so enters its keys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bridge {
    pub program: Program,
    /// The hash of its source files, less those that only affect search.
    pub code: Key,
    pub can: Abilities,
    /// After so many sessions it is flushed, closed, copied and opened again.
    pub snapshot_every: NonZeroUsize,
    /// The bounds on its chat model's replies, if it has one.
    pub decoding: Option<Decoding>,
    /// The sweep's temperature for that model, in place of the system's own.
    pub temperature: Option<f64>,
    pub embedder: Option<Model>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_models: Vec<OtherModel>,
    /// Which state of its [`Dependencies`] it runs on, as its store numbers them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub environment: u32,
}

/// A chat model that serves only the requests that name it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OtherModel {
    /// As the sweep wrote it, since the system's code knows of no substitute.
    pub name: ModelName,
    pub model: Model,
    pub decoding: Decoding,
    pub temperature: Option<f64>,
}

impl Bridge {
    /// Those that it may call besides its main chat model, which for an agent is the reader.
    pub fn side_models(&self) -> impl Iterator<Item = &Model> {
        self.other_models.iter().map(|other| &other.model).chain(&self.embedder)
    }

    pub fn can(&self, ability: Ability) -> bool {
        self.can.contains(&ability)
    }
}

/// What a worker needs in order to run a bridged system. It enters no key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Runtime {
    pub program: Program,
    /// The hash of each of its source files, which the worker's copy must have.
    pub sources: BTreeMap<String, Key>,
    /// The hash of a built-in bridge's source and pins.
    pub built_in: Option<Key>,
    pub processes: NonZeroUsize,
    /// How long one operation may take, apart from waiting for its model calls.
    pub timeout: Duration,
}

/// A request for the present state of a system's dependencies, to a machine that can run it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DependencyCheck {
    /// A name like those of the system's lanes, for choosing a worker.
    pub lane: String,
    pub runtime: Runtime,
    /// What to look at. With `None`, all that can be known by starting the program.
    pub wanted: Option<Dependencies>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_line_shows_all_that_decides_what_runs() {
        let start = Start::Command(vec!["node".into(), "my system.js".into()]);
        let program = Program {
            start,
            env: [("A".into(), "b c".into())].into(),
            pass_env: vec!["KEY".into()],
        };
        assert_eq!(program.to_string(), r#"A="b c" $KEY command: node "my system.js""#);
    }
}
